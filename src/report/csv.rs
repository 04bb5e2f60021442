//! CSV that a spreadsheet opens without running any of it.

use std::io::Write;
use std::sync::LazyLock;

use anyhow::Result;

use super::Report;
use crate::analysis::Analysis;
use crate::base::units::{TimeRange, seconds};
use crate::capture::LinkId;
use crate::game::{Game, HostId, Session};
use crate::metrics::{Direction, Traffic};
use crate::render::Cell;
use crate::rules::Finding;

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
    let headers = headers.iter().map(|it| it.as_ref().replace('\n', " "));
    writer.write_record(headers).map_err(io_cause)?;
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
    game_out_kbit_s game_in_kbit_s why inferred play_s join_bytes ending";

static COLUMN_NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| COLUMNS.split_whitespace().collect());

/// One row of the report, filled from left to right.
struct CsvRow(Vec<Cell>);

impl CsvRow {
    fn new(record: &str, name: impl Into<String>) -> Self {
        Self(vec![Cell::text(record), Cell::Text(name.into())])
    }

    /// Puts `cells` in the column of that name and those after it.
    fn at(mut self, column: &str, cells: impl IntoIterator<Item = Cell>) -> Self {
        let start = COLUMN_NAMES.iter().position(|name| *name == column);
        self.0
            .resize(start.unwrap_or(self.0.len()), Cell::Count(None));
        self.0.extend(cells);
        self
    }

    fn finished(mut self) -> Vec<Cell> {
        self.0.resize(COLUMN_NAMES.len(), Cell::Count(None));
        self.0
    }
}

fn said(record: &str, name: &str, message: &str) -> CsvRow {
    CsvRow::new(record, name).at("message", [Cell::text(message)])
}

fn rates(traffic: &Traffic) -> [Cell; 3] {
    [traffic.pkt_s(), traffic.kbit_s(), traffic.peak_kbit_s()].map(Cell::decimal)
}

fn times(range: TimeRange) -> [Cell; 2] {
    [range.start, range.end].map(|time| Cell::decimal(seconds(time)))
}

fn host(analysis: &Analysis, id: HostId) -> CsvRow {
    let host = analysis.game().host(id);
    let [out, r#in] = Direction::BOTH.map(|direction| analysis.rates.host(id, direction));
    let voice = [out, r#in].map(|traffic| Cell::decimal(traffic.voice_kbit_s()));
    let in_game = Direction::BOTH.map(|way| Some(analysis.rates.game(id, way)?.kbit_s()));
    let is_inferred = analysis.healths.is_round_trip_inferred(id);
    CsvRow::new("host", host.name())
        .at("address", [Cell::text(host.end)])
        .at("role", [Cell::text(host.role.name())])
        .at("out_pkt_s", rates(&out))
        .at("in_pkt_s", rates(&r#in))
        .at("voice_out_kbit_s", voice)
        .at("rtt_ms", [Cell::decimal(analysis.rtt_ms(id))])
        .at("game_out_kbit_s", in_game.map(Cell::decimal))
        .at("why", [Cell::text(host.why), Cell::text(is_inferred)])
}

fn link(analysis: &Analysis, id: LinkId) -> CsvRow {
    let (capture, game, health) = (analysis.capture(), analysis.game(), analysis.health(id));
    let link = capture.link(id);
    let why = game.classification(capture, id).evidence.words();
    CsvRow::new("link", game.link_name(id))
        .at("from", [link.from, link.to].map(Cell::text))
        .at("class", [Cell::text(game.route(id).class.name())])
        .at("protocol", [Cell::Text(capture.protocol_name(id))])
        .at("pkt_s", rates(analysis.rates.link(id)))
        .at("tick_hz", [Cell::decimal(health.tick.map(|tick| tick.hz))])
        .at("lost", [Cell::Count(health.lost)])
        .at("rtt_ms", [Cell::decimal(health.rtt_ms)])
        .at("why", [Cell::Text(why), Cell::text(health.is_inferred)])
}

fn session(game: &Game, it: &Session) -> CsvRow {
    CsvRow::new("session", game.name(it.player))
        .at("address", [Cell::text(it.socket)])
        .at(
            "start_s",
            times(TimeRange::new(it.span.start, it.outcome.end)),
        )
        .at("message", [Cell::Text(it.ending_words())])
        .at("play_s", [Cell::decimal(it.play_start().map(seconds))])
        .at(
            "join_bytes",
            [Cell::Count(it.join.as_ref().map(|join| join.bytes))],
        )
        .at("ending", [Cell::text(<&str>::from(it.outcome.ending))])
}

fn finding(game: &Game, it: &Finding) -> CsvRow {
    let fault = &it.fault;
    CsvRow::new("finding", it.subject.name(game))
        .at("rule", [Cell::text(it.rule.id)])
        .at("severity", [Cell::text(it.severity.name())])
        .at("start_s", times(fault.range))
        .at("measured", [fault.measured, fault.limit].map(Cell::decimal))
        .at("unit", [Cell::text(it.rule.unit)])
        .at("saving_kbit_s", [Cell::decimal(fault.saving_kbit_s)])
        .at("message", [Cell::Text(it.message(game))])
        .at("inferred", [Cell::text(fault.is_inferred)])
}

pub(super) fn write_report(report: &Report, out: &mut dyn Write) -> Result<()> {
    let (analysis, judgement) = (&report.analysis, &report.analysis.judgement);
    let ranges = report.ranges.iter().map(|it| {
        let total = [it.total.pkt_s, it.total.kbit_s].map(Cell::decimal);
        CsvRow::new("range", &it.name)
            .at("pkt_s", total)
            .at("start_s", times(it.range))
    });
    let markers = report.markers.iter().map(|it| {
        CsvRow::new("marker", &it.name).at("start_s", times(TimeRange::new(it.time(), it.time())))
    });
    let (doubts, findings) = (report.doubts.iter(), judgement.findings.iter());
    let (unchecked, notes) = (judgement.unchecked.iter(), analysis.notes());
    let basis = std::iter::once(("capture", analysis.capture().name.clone())).chain(report.basis());
    let rows = std::iter::once(said("report", "verdict", report.verdict.name()))
        .chain(doubts.map(|doubt| said("doubt", doubt.kind.name(), &doubt.message)))
        .chain(analysis.hosts().map(|id| host(analysis, id)))
        .chain(analysis.links().map(|id| link(analysis, id)))
        .chain(
            analysis
                .sessions()
                .map(|(_, it)| session(analysis.game(), it)),
        )
        .chain(findings.map(|it| finding(analysis.game(), it)))
        .chain(ranges)
        .chain(markers)
        .chain(unchecked.map(|it| said("not-checked", it.rule.id.name(), it.blind_spot.reason())))
        .chain(notes.iter().map(|note| said("note", "", &note.message)))
        .chain(basis.map(|(name, value)| said("report", name, &value)));
    write_table(&COLUMN_NAMES, rows.map(CsvRow::finished), out)
}
