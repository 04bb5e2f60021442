//! The monitor and the list of interfaces, as pages.

use super::{HostMeter, LiveSummary, NetworkInterface};
use crate::analysis::Verdict;
use crate::base::show;
use crate::render::{Block, Cell, Page, Table};
use crate::rules::Severity;

impl LiveSummary {
    /// What follows the verdict.
    pub fn cause(&self) -> String {
        let count = |severity: Severity| {
            let own = self
                .findings
                .iter()
                .filter(|noted| noted.severity == severity);
            let count = own
                .map(|noted| (noted.rule, noted.roles))
                .collect::<foldhash::HashSet<_>>()
                .len();
            (count > 0).then(|| show::counted(count, severity.name()))
        };
        let counts: Vec<String> = [Severity::Error, Severity::Warning]
            .into_iter()
            .filter_map(count)
            .collect();
        match self.doubt.filter(|_| self.verdict == Verdict::Inconclusive) {
            Some(doubt) => doubt.to_owned(),
            None if counts.is_empty() => "no warnings".to_owned(),
            None => counts.join(", "),
        }
    }
}

impl HostMeter {
    /// Of its budget now, in the direction that has less left.
    pub fn load(&self) -> Option<f64> {
        (0..2)
            .filter_map(|way| Some(self.kbit_s[way] / self.budget[way]?))
            .reduce(f64::max)
    }
}

/// With no more than `most_rows` hosts: those nearest to their budgets.
pub fn monitor(standing: &LiveSummary, most_rows: usize) -> Page {
    const MOST_FINDINGS: usize = 3;
    let mut meters: Vec<&HostMeter> = standing.meters.iter().collect();
    if meters.len() > most_rows {
        meters.sort_by(|a, b| b.load().unwrap_or(0.0).total_cmp(&a.load().unwrap_or(0.0)));
        meters.truncate(most_rows);
    }
    let row = |meter: &&HostMeter| {
        let mark = if meter.is_inferred { "~" } else { "" };
        let marked = |figure: Option<String>| {
            Cell::Figures(figure.map_or(show::NOT_MEASURED.to_owned(), |figure| {
                format!("{mark}{figure}")
            }))
        };
        vec![
            Cell::text(&meter.name),
            Cell::decimal(meter.kbit_s[0]),
            Cell::decimal(meter.peak_kbit_s[0]),
            Cell::decimal(meter.kbit_s[1]),
            Cell::decimal(meter.peak_kbit_s[1]),
            Cell::Load(meter.load()),
            marked(meter.rtt_ms.map(show::brief)),
            marked(meter.lost.map(show::count)),
        ]
    };
    let mut page = vec![Block::Headline(
        Some(standing.verdict),
        format!(
            "so far, at {}: {}",
            show::clock(standing.now, 0),
            standing.cause()
        ),
    )];
    if !meters.is_empty() {
        let headers = [
            "Host",
            "Out\nkbit/s",
            "Peak",
            "In\nkbit/s",
            "Peak",
            "Of budget",
            "Round trip\nms",
            "Lost\nin 2 s",
        ];
        page.push(Block::Table(Table::new(&headers, meters.iter().map(row))));
    }
    let left_out = standing.meters.len() - meters.len();
    page.extend((left_out > 0).then(|| {
        Block::Remark(format!(
            "{} further from their budgets",
            show::counted(left_out, "more host")
        ))
    }));
    page.extend(
        meters
            .iter()
            .any(|meter| meter.is_inferred)
            .then(|| Block::Remark("~ rests on an inferred header".to_owned())),
    );
    let told = standing
        .findings
        .iter()
        .filter(|noted| noted.severity > Severity::Info)
        .take(MOST_FINDINGS);
    page.extend(told.map(|noted| {
        Block::Remark(format!(
            "{} [{}] {}",
            noted.severity.name(),
            noted.rule,
            noted.message
        ))
    }));
    page
}

pub fn interfaces(interfaces: &[NetworkInterface]) -> Page {
    let row = |interface: &NetworkInterface| {
        vec![
            Cell::text(&interface.name),
            Cell::text(interface.description.as_deref().unwrap_or_default()),
            Cell::text(interface.addresses.first().map_or("", String::as_str)),
            Cell::Figure(interface.pkt_s.unwrap_or(f64::NAN), 0),
            Cell::decimal(interface.kbit_s),
        ]
    };
    vec![Block::Table(Table::new(
        &["Interface", "Description", "Address", "pkt/s", "kbit/s"],
        interfaces.iter().map(row),
    ))]
}
