//! Two runs side by side.

use std::cmp::Reverse;

use super::messages::MessageChange;
use crate::base::show;
use crate::page::brief::{Section, fit};
use crate::page::parts::{MAX_ROWS, from_to, push_table};
use crate::render::{Block, Cell, Chart, Page, Series, Table, Tint};
use crate::tools::compare::{ComparedRow, Comparison, Difference, Figures, RunSummary};

fn scope(run: &RunSummary) -> String {
    let cuts = [("from", run.from_s), ("to", run.to_s)]
        .into_iter()
        .filter_map(|(word, seconds)| Some(format!("{word} {} s", show::brief(seconds?))));
    let parts: Vec<String> = cuts.chain(run.filter.clone()).collect();
    if parts.is_empty() {
        "whole".to_owned()
    } else {
        parts.join(" ")
    }
}

fn headline(comparison: &Comparison) -> Block {
    let change = match comparison.change_percent {
        Some(percent) if percent.abs() < 0.05 => "Game bandwidth is unchanged".to_owned(),
        Some(_) => format!(
            "Game bandwidth changed by {}",
            show::change(comparison.change_percent)
        ),
        None => "The runs' bandwidth cannot be compared".to_owned(),
    };
    let words = match (comparison.failures.len(), comparison.doubts.first()) {
        (0, Some(doubt)) if comparison.limits.is_some() => {
            format!("{}. {change}", show::capitalised(doubt.kind.summary()))
        }
        (0, _) => change,
        (broken, _) => format!("{} broken", show::counted(broken, "limit")),
    };
    Block::Headline(
        comparison.limits.as_ref().map(|_| comparison.verdict),
        words,
    )
}

fn doubts(comparison: &Comparison) -> impl Iterator<Item = Block> {
    comparison
        .doubts
        .iter()
        .map(|it| Block::Doubt(it.message.clone()))
}

/// What fits on one screen. The rows that changed most stay longest.
pub(crate) fn brief(comparison: &Comparison) -> Page {
    let rise = |it: &ComparedRow| {
        let [before, after] = [it.before, it.after].map(|it| it.map_or(0.0, |it| it.kbit_s));
        Reverse((1000.0 * (after - before).abs()) as u64)
    };
    let mut messages = Vec::from_iter(&comparison.messages);
    messages.retain(|it| it.before_kbit_s.max(it.after_kbit_s) >= 0.05);
    let hosts = |rows: Vec<&ComparedRow>| pairs_table(rows, "Host", HOST_FIGURES);
    let mut sections = vec![
        Section::whole(vec![headline(comparison)]),
        Section::of_blocks(
            comparison.failures.iter().cloned().map(Block::Remark),
            "broken limit",
        )
        .weighing(4),
        Section::of_blocks(doubts(comparison), "doubt").weighing(4),
        Section::whole(totals(comparison)),
        Section::of_rows(&Vec::from_iter(&comparison.hosts), "row", rise, hosts),
        Section::of_rows(&messages, "type", |_| (), messages_table),
    ];
    for (heading, findings) in findings(comparison) {
        let by_kind = findings.chunk_by(|a, b| (&a.rule, a.severity) == (&b.rule, b.severity));
        let lines = by_kind.map(|same| finding(same[0], same.len() - 1));
        sections.push(Section::of_blocks(lines, "kind").headed(heading));
    }
    sections.push(Section::whole(vec![Block::Paragraph(
        "`--full` gives the rest.".to_owned(),
    )]));
    fit(sections)
}

pub(crate) fn full(comparison: &Comparison) -> Page {
    let mut page = vec![headline(comparison)];
    page.extend(
        comparison
            .failures
            .iter()
            .take(MAX_ROWS)
            .cloned()
            .map(Block::Paragraph),
    );
    page.extend(doubts(comparison).chain(totals(comparison)));
    let [before, after] = comparison.curves.clone();
    let series = vec![
        Series::new("before", Tint::Before, before),
        Series::new("after", Tint::After, after),
    ];
    let title = "All game links, from the first game packet";
    page.push(Block::Charts(vec![Chart::new(
        title, None, "kbit/s", series,
    )]));
    for (rows, subject, noun, figures) in [
        (&comparison.hosts, "Host", "row", HOST_FIGURES),
        (&comparison.links, "Link", "link", LINK_FIGURES),
    ] {
        let table = pairs_table(rows.iter().take(MAX_ROWS).collect(), subject, figures);
        push_table(&mut page, table, rows.len(), noun);
    }
    if !comparison.messages.is_empty() {
        let table = messages_table(comparison.messages.iter().take(MAX_ROWS).collect());
        push_table(&mut page, table, comparison.messages.len(), "type");
    }
    for (heading, findings) in findings(comparison) {
        page.push(Block::Heading(heading));
        page.extend(findings.into_iter().take(MAX_ROWS).map(|it| finding(it, 0)));
    }
    page
}

/// The two runs, and what their comparison rests on.
fn totals(comparison: &Comparison) -> Page {
    let runs = &comparison.runs;
    let mut page = vec![Block::Table(runs_table(runs))];
    let of_totals = crate::tools::change_percent(comparison.before.kbit_s, comparison.after.kbit_s);
    if show::change(of_totals) != show::change(comparison.change_percent) {
        page.push(Block::Remark("The change is for each second that a player played, so who joins late or leaves early does not move it.".to_owned()));
    }
    if let [Some(before), Some(after)] = [runs[0].join, runs[1].join] {
        let [before, after] = [before, after].map(|it| {
            format!(
                "{} s and {} kB",
                show::decimal(it.seconds),
                show::decimal(it.bytes as f64 / 1000.0)
            )
        });
        if before != after {
            page.push(Block::Remark(format!(
                "The median join went from {before} to {after}."
            )));
        }
    }
    if let Some(limits) = &comparison.limits {
        let of_messages = limits.max_message_increases.iter();
        let of_messages = of_messages.map(|it| {
            (
                Some(it.percent),
                it.name.as_deref().unwrap_or("any message"),
            )
        });
        let means: String = [
            (limits.max_increase, "these means"),
            (limits.max_packet_increase, "packets"),
        ]
        .into_iter()
        .chain(of_messages)
        .filter_map(|(most, what)| Some(format!("{} in {what}, ", show::change(Some(most?)))))
        .collect();
        let peaks = show::change(Some(limits.max_peak_increase));
        page.push(Block::Remark(format!(
            "The limits are {means}{peaks} in a host's busiest second, and no new {}.",
            limits.fail_on.name()
        )));
    }
    if !comparison.by_play {
        page.push(Block::Remark("A report from wiregrove 0.2.0 or before has no sessions, so whole links are compared, joins and all. Save it again to compare play alone.".to_owned()));
    }
    page
}

fn runs_table(runs: &[RunSummary; 2]) -> Table {
    let outline = |(run, word): (&RunSummary, &str)| {
        let play = run.play;
        let rates = [play.kbit_s, play.player_out_kbit_s, play.player_in_kbit_s].map(Cell::decimal);
        let facts = [
            Cell::text(word),
            Cell::text(&run.name),
            Cell::Text(scope(run)),
            Cell::Figure(play.seconds, 0),
            Cell::count(play.players),
        ];
        facts.into_iter().chain(rates).collect()
    };
    let headers = [
        "Run",
        "File",
        "Scope",
        "Play\ns",
        "Players\nat once",
        "Total\nkbit/s",
        "Player out\nkbit/s",
        "Player in\nkbit/s",
    ];
    Table::new(&headers, runs.iter().zip(["before", "after"]).map(outline))
}

/// A column's header, and its figure.
type FigureColumn = (&'static str, fn(Figures) -> Option<f64>);

const HOST_FIGURES: [FigureColumn; 2] = [
    ("Peak\nkbit/s", |it| it.peak_kbit_s),
    ("Mean\npkt/s", |it| Some(it.pkt_s)),
];
const LINK_FIGURES: [FigureColumn; 2] = [
    ("Mean payload\nbytes", |it| Some(it.mean_payload)),
    ("Tick\nHz", |it| it.tick_hz),
];

fn pairs_table(pairs: Vec<&ComparedRow>, subject: &str, more: [FigureColumn; 2]) -> Table {
    let row = |pair: &ComparedRow| {
        let both = |figure: fn(Figures) -> Option<f64>| {
            from_to(pair.before.and_then(figure), pair.after.and_then(figure))
        };
        vec![
            Cell::text(&pair.name),
            both(|it| Some(it.kbit_s)),
            Cell::Change(pair.change_percent),
            both(more[0].1),
            both(more[1].1),
        ]
    };
    let headers = [subject, "Mean\nkbit/s", "Change", more[0].0, more[1].0];
    Table::new(&headers, pairs.into_iter().map(row))
}

fn messages_table(changes: Vec<&MessageChange>) -> Table {
    let headers = [
        "Sent",
        "Message",
        "On the mean link\nkbit/s",
        "Change",
        "Mostly in the field",
    ];
    let columns = headers.len() - usize::from(changes.iter().all(|it| it.field.is_none()));
    let row = |it: &MessageChange| {
        let cells = [
            Cell::text(it.direction),
            Cell::text(&it.name),
            from_to(it.before_kbit_s, it.after_kbit_s),
            Cell::Change(it.change_percent),
            Cell::text(it.field.as_deref().unwrap_or_default()),
        ];
        cells[..columns].to_vec()
    };
    Table::new(&headers[..columns], changes.into_iter().map(row))
}

/// Each kind of difference that there is, under its heading, with those of one rule together.
fn findings(comparison: &Comparison) -> Vec<(String, Vec<&Difference>)> {
    let is_alone = |it: &&Difference| it.other_severity.is_none();
    let (new, changed) = comparison.new.iter().partition(is_alone);
    let kinds: [(&str, Vec<&Difference>); 4] = [
        ("New findings", new),
        ("Findings with another severity", changed),
        ("Fixed findings", comparison.fixed.iter().collect()),
        (
            "Not shown to be fixed",
            comparison.not_shown.iter().filter(is_alone).collect(),
        ),
    ];
    let mut kinds =
        Vec::from(kinds.map(|(name, all)| (format!("{name}: {}", show::count(all.len())), all)));
    kinds.retain(|it| !it.1.is_empty());
    for (_, all) in &mut kinds {
        all.sort_by_key(|it| (Reverse(it.severity), &it.rule));
    }
    kinds
}

/// `more` others are like it.
fn finding(it: &Difference, more: usize) -> Block {
    let was = it
        .other_severity
        .map_or(String::new(), |it| format!(", was {}", it.name()));
    let mut line = format!("{} ({}{was}). {}", it.rule, it.severity.name(), it.message);
    line.extend((more > 0).then(|| format!(" And {} more like it.", show::count(more))));
    line.extend(
        it.reason
            .map(|reason| format!(" {}.", show::capitalised(reason))),
    );
    Block::Remark(line)
}
