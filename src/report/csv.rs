//! CSV that a spreadsheet opens without running any of it.

use std::io::Write;

use anyhow::Result;

use super::Report;
use crate::metrics::{Direction, Traffic};
use crate::page::Cell;
use crate::units::seconds;

fn field(cell: &Cell) -> String {
    match cell {
        Cell::Text(text)
        | Cell::Sentence(text)
        | Cell::Host(_, _, text)
        | Cell::Private(text, _)
        | Cell::Figures(text) => {
            let starts_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
            format!("{}{text}", if starts_formula { "'" } else { "" })
        }
        Cell::Figure(value, places) if *places > 3 && value.is_finite() => {
            format!("{value:.places$}")
        }
        _ => cell
            .number()
            .map(|number| ((number * 1000.0).round() / 1000.0 + 0.0).to_string())
            .unwrap_or_default(),
    }
}

/// What cannot be measured is left empty.
pub fn write_table(
    headers: &[impl AsRef<str>],
    rows: impl Iterator<Item = Vec<Cell>>,
    out: &mut dyn Write,
) -> Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    writer
        .write_record(
            headers
                .iter()
                .map(|header| header.as_ref().replace('\n', " ")),
        )
        .map_err(io_cause)?;
    rows.into_iter()
        .try_for_each(|row| writer.write_record(row.iter().map(field)))
        .map_err(io_cause)?;
    Ok(writer.flush()?)
}

/// So that a closed pipe is recognised as one.
fn io_cause(error: csv::Error) -> anyhow::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error.into(),
        other => anyhow::anyhow!("{other:?}"),
    }
}

/// One table, in which `record` says what each row is about.
const COLUMNS: &str = "record name address role out_pkt_s out_kbit_s out_peak_kbit_s in_pkt_s in_kbit_s in_peak_kbit_s voice_out_kbit_s voice_in_kbit_s \
                       from to class protocol pkt_s kbit_s peak_kbit_s tick_hz lost rtt_ms \
                       rule severity start_s end_s measured limit unit saving_kbit_s message \
    game_out_kbit_s game_in_kbit_s why inferred";

pub(super) fn write_report(report: &Report, out: &mut dyn Write) -> Result<()> {
    let analysis = &report.analysis;
    let (capture, game) = (analysis.capture(), analysis.game());
    let columns: Vec<&str> = COLUMNS.split_whitespace().collect();
    // Each run of cells starts at its named column.
    let row = |record: &str, name: String, runs: &[(&str, &[Cell])]| {
        let mut row = vec![Cell::text(record), Cell::Text(name)];
        for (start, cells) in runs {
            row.resize(
                columns
                    .iter()
                    .position(|column| column == start)
                    .unwrap_or(row.len()),
                Cell::Count(None),
            );
            row.extend_from_slice(cells);
        }
        row.resize(columns.len(), Cell::Count(None));
        row
    };
    let said = |record: &str, name: &str, message: &str| {
        row(
            record,
            name.to_owned(),
            &[("message", &[Cell::text(message)])],
        )
    };
    let rates = |traffic: &Traffic| {
        [traffic.pkt_s(), traffic.kbit_s(), traffic.peak_kbit_s()].map(Cell::decimal)
    };
    let times = |range: crate::units::TimeRange| {
        [range.start, range.end].map(|time| Cell::decimal(seconds(time)))
    };

    let hosts = analysis.hosts().map(|id| {
        let (host, [out, r#in]) = (
            game.host(id),
            Direction::BOTH.map(|direction| analysis.rates.host(id, direction)),
        );
        let voice = [out, r#in].map(|traffic| Cell::decimal(traffic.voice_kbit_s()));
        let in_game = Direction::BOTH.map(|direction| {
            Cell::decimal(
                analysis
                    .rates
                    .game(id, direction)
                    .map(|traffic| traffic.kbit_s()),
            )
        });
        let who = [Cell::text(host.end), Cell::text(host.role.name())];
        row(
            "host",
            host.name(),
            &[
                ("address", &who),
                ("out_pkt_s", &rates(&out)),
                ("in_pkt_s", &rates(&r#in)),
                ("voice_out_kbit_s", &voice),
                ("rtt_ms", &[Cell::decimal(analysis.rtt_ms(id))]),
                ("game_out_kbit_s", &in_game),
                (
                    "why",
                    &[
                        Cell::text(host.why),
                        Cell::text(analysis.healths.is_round_trip_inferred(id)),
                    ],
                ),
            ],
        )
    });
    let links = analysis.links().map(|id| {
        let (link, health) = (capture.link(id), analysis.health(id));
        let what = [
            link.from.to_string(),
            link.to.to_string(),
            game.route(id).class.name().to_owned(),
            capture.protocol_name(id),
        ]
        .map(Cell::Text);
        let health = [
            Cell::decimal(health.tick.map(|tick| tick.hz)),
            Cell::Count(health.lost),
            Cell::decimal(health.rtt_ms),
        ];
        row(
            "link",
            game.link_name(id),
            &[
                ("from", &what),
                ("pkt_s", &rates(analysis.rates.link(id))),
                ("tick_hz", &health),
                (
                    "why",
                    &[
                        Cell::Text(game.classing(capture, id).evidence.words()),
                        Cell::text(analysis.health(id).is_inferred),
                    ],
                ),
            ],
        )
    });
    let findings = analysis.judgement.findings.iter().map(|it| {
        let figures = [
            Cell::decimal(it.fault.measured),
            Cell::decimal(it.fault.limit),
            Cell::text(it.rule.unit),
            Cell::decimal(it.fault.saving_kbit_s),
            Cell::Text(it.message(game)),
        ];
        row(
            "finding",
            it.subject.name(game),
            &[
                (
                    "rule",
                    &[it.rule.id.name(), it.severity.name()].map(Cell::text),
                ),
                ("start_s", &times(it.fault.range)),
                ("measured", &figures),
                ("inferred", &[Cell::text(it.fault.is_inferred)]),
            ],
        )
    });
    let ranges = report.ranges.iter().map(|it| {
        row(
            "range",
            it.name.clone(),
            &[
                (
                    "pkt_s",
                    &[it.total.pkt_s, it.total.kbit_s].map(Cell::decimal),
                ),
                ("start_s", &times(it.range)),
            ],
        )
    });
    let markers = report.markers.iter().map(|it| {
        let moment = times(crate::units::TimeRange::new(it.time(), it.time()));
        row("marker", it.name.clone(), &[("start_s", &moment)])
    });
    let unchecked = analysis
        .judgement
        .unchecked
        .iter()
        .map(|it| said("not-checked", it.rule.id.name(), it.reason));
    let notes = analysis
        .notes()
        .into_iter()
        .map(|note| said("note", "", &note.message));
    let doubts = report
        .doubts
        .iter()
        .map(|doubt| said("doubt", doubt.kind.name(), &doubt.message));
    let verdict = [said("report", "verdict", report.verdict.name())]
        .into_iter()
        .chain(doubts);
    let basis = [("capture", capture.name.clone())]
        .into_iter()
        .chain(report.basis())
        .map(|(name, value)| said("report", name, &value));
    write_table(
        &columns,
        verdict
            .chain(hosts)
            .chain(links)
            .chain(findings)
            .chain(ranges)
            .chain(markers)
            .chain(unchecked)
            .chain(notes)
            .chain(basis),
        out,
    )
}
