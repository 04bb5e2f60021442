//! A rehearsal as people and programs read it.

use std::io::Write;

use anyhow::Result;

use super::{Rehearsal, Run};
use crate::analysis::Verdict;
use crate::base::show;
use crate::game::HostColour;
use crate::page::relay::TOLERATED_LATE_MS;
use crate::render::{self, Block, Cell, Chart, Page, Series, Table, Tint};
use crate::report::junit::{self, Case, CaseResult};
use crate::report::{ReportFormat, csv, json};

const FEEL: &str = "Packets cannot show how steady delay feels. For that, play through `wiregrove relay` yourself.";

impl Rehearsal {
    /// Text has colour codes only with `is_styled`.
    pub fn write(&self, format: ReportFormat, is_styled: bool, out: &mut dyn Write) -> Result<()> {
        match format {
            ReportFormat::Text => {
                out.write_all(render::text(&self.page(), is_styled).as_bytes())?
            }
            ReportFormat::Markdown => out.write_all(render::markdown(&self.page()).as_bytes())?,
            ReportFormat::Html => {
                out.write_all(render::html("Rehearsal", &self.page()).as_bytes())?
            }
            ReportFormat::Json => json::write(out, self)?,
            ReportFormat::Csv => self.write_csv(out)?,
            ReportFormat::Junit => self.write_junit(out)?,
        }
        Ok(())
    }

    fn cause(&self) -> String {
        let named = |verdict: Verdict| {
            self.runs
                .iter()
                .filter(|it| it.verdict == verdict)
                .map(|it| it.network.clone())
                .collect::<Vec<_>>()
        };
        match (&self.found, named(self.verdict)) {
            (Some(found), _) if self.runs[0].verdict == Verdict::Pass => found.words(),
            (_, names) if self.verdict == Verdict::Pass => {
                format!("on {}", show::counted(names.len(), "network"))
            }
            (_, names) if names.is_empty() => self
                .doubts
                .first()
                .map_or("", |it| it.kind.summary())
                .to_owned(),
            (_, names) => format!("on {}", show::listed(&names)),
        }
    }

    fn page(&self) -> Page {
        let mut page = crate::page::parts::lead(self.verdict, self.cause(), &self.doubts);
        let headers = [
            "Network",
            "Verdict",
            "Reaction",
            "Play\nkbit/s",
            "Peak,\ntimes usual",
            "Queue\ns",
            "Reliable\nwait s",
            "Recovery\ns",
            "Dis-\nconnects",
        ];
        page.push(Block::Table(Table::new(
            &headers,
            self.runs.iter().map(row),
        )));
        let line = |(run, at): (&Run, u32)| {
            Some(Series::new(
                &run.network,
                at.checked_sub(1)
                    .map_or(Tint::Before, |it| Tint::Host(HostColour::Player(it))),
                run.measured.as_ref()?.curve.clone(),
            ))
        };
        let series: Vec<Series> = self.runs.iter().zip(0..).filter_map(line).collect();
        page.extend((!series.is_empty()).then(|| {
            Block::Charts(vec![Chart::new(
                "What the game sent",
                Some("s of steady play"),
                "kbit/s",
                series,
            )])
        }));
        let mut remarks = Page::new();
        for run in &self.runs {
            let sentences = sentences(run);
            let late = run.late_ms.filter(|&it| it > TOLERATED_LATE_MS).map(|it| {
                format!(" The machine was busy, and the relay was up to {it:.0} ms late.")
            });
            let words = format!(
                "{}: {}. {}",
                run.network,
                run.conditions,
                sentences.join(" ")
            )
            .trim_end()
            .to_owned()
                + &late.unwrap_or_default();
            (if sentences.is_empty() {
                &mut remarks
            } else {
                &mut page
            })
            .push(if sentences.is_empty() {
                Block::Remark(words)
            } else {
                Block::Paragraph(words)
            });
        }
        page.extend(remarks);
        page.push(Block::Remark(FEEL.to_owned()));
        page
    }

    fn write_csv(&self, out: &mut dyn Write) -> Result<()> {
        let headers = [
            "network",
            "verdict",
            "reaction",
            "kbit_s",
            "amplification",
            "longest_queue_s",
            "longest_wait_s",
            "recovery_s",
            "disconnects",
        ];
        let plain = |run: &Run| {
            let mut cells = row(run);
            (cells[1], cells[7]) = (Cell::text(run.verdict.name()), figure(run.recovery_s));
            cells
        };
        csv::write_table(&headers, self.runs.iter().map(plain), out)
    }

    fn write_junit(&self, out: &mut dyn Write) -> std::io::Result<()> {
        let case = |name: &str, verdict: Verdict, message: String, lines: String| Case {
            name: name.to_owned(),
            result: match verdict {
                Verdict::Pass => CaseResult::Passed,
                Verdict::Fail => CaseResult::Failed(message),
                Verdict::Inconclusive => CaseResult::Doubted(message),
            },
            lines,
        };
        let of_run = |run: &Run| {
            case(
                &run.network,
                run.verdict,
                sentences(run).join(" "),
                run.conditions.clone(),
            )
        };
        let mut cases: Vec<Case> = self.doubts.iter().map(Case::from).collect();
        cases.extend(
            self.runs
                .iter()
                .take(if self.found.is_some() { 1 } else { usize::MAX })
                .map(of_run),
        );
        cases.extend(
            self.found
                .iter()
                .map(|it| case("find", it.verdict, it.words(), it.words())),
        );
        junit::write_suite(
            "rehearsal",
            vec![("verdict", self.verdict.name().to_owned())],
            &cases,
            FEEL,
            out,
        )
    }
}

fn sentences(run: &Run) -> Vec<String> {
    let behind = run
        .behind_s
        .map(|it| format!("Against the clean run, reliable messages fell about {it:.1} s behind. Their sender held them back, or left some out."));
    let doubts = run.doubts.iter().map(|it| it.message.clone());
    run.faults
        .iter()
        .cloned()
        .chain(behind)
        .chain(doubts)
        .collect()
}

fn figure(value: Option<f64>) -> Cell {
    Cell::Figure(value.unwrap_or(f64::NAN), 2)
}

fn row(run: &Run) -> Vec<Cell> {
    vec![
        Cell::text(&run.network),
        Cell::Judged(run.verdict, run.verdict.name()),
        Cell::text(run.reaction.unwrap_or_default()),
        Cell::decimal(run.kbit_s),
        figure(run.amplification),
        figure(run.longest_queue_s),
        figure(run.longest_wait_s),
        if run.recovered == Some(false) {
            Cell::Figures("not yet".to_owned())
        } else {
            figure(run.recovery_s)
        },
        Cell::count(run.disconnects),
    ]
}
