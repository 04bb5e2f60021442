//! The JSON report's account of the relay.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::analysis::{Analysis, RelayedLink};
use crate::base::units::millis;

/// What the relay did, in the report's range.
#[derive(Clone, Serialize)]
pub(super) struct RelayRecord {
    late_ms: Option<f64>,
    median_late_ms: Option<f64>,
    links: Vec<RelayedRecord>,
}

#[derive(Clone, Serialize)]
struct RelayedRecord {
    from: String,
    to: String,
    player: u32,
    direction: crate::formats::Way,
    offered: u64,
    delivered: u64,
    dropped: u64,
    dropped_by: BTreeMap<String, u64>,
    duplicated: u64,
    delay_ms: Option<f64>,
    longest_queue_ms: f64,
}

pub(super) fn record(analysis: &Analysis) -> Option<RelayRecord> {
    let capture = analysis.capture();
    let record = |link: RelayedLink| RelayedRecord {
        from: link.ends()[0].to_string(),
        to: link.ends()[1].to_string(),
        player: link.socket.player,
        direction: link.way,
        offered: link.offered,
        delivered: link.offered - link.dropped(),
        dropped: link.dropped(),
        dropped_by: link
            .drops
            .iter()
            .map(|(cause, count)| (cause.to_string(), *count))
            .collect(),
        duplicated: link.copies,
        delay_ms: link.median_delay.map(millis),
        longest_queue_ms: millis(link.longest_queue),
    };
    let [late_ms, median_late_ms] = [0.99, 0.5].map(|it| capture.relay.late(it).map(millis));
    capture.is_relayed().then(|| RelayRecord {
        late_ms,
        median_late_ms,
        links: analysis.relayed_links().into_iter().map(record).collect(),
    })
}
