//! The fields in a saved report, by which two runs tell which one grew.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::analysis::{Analysis, Heading};
use crate::fields::{FRAMING, row_of};

/// Of each type. The rest cost too little to explain its growth.
const MOST_FIELDS: usize = 24;

/// One field's share of its type's bytes, in a small sample.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FieldRecord {
    pub direction: Heading,
    pub message: String,
    pub path: String,
    pub share_percent: f64,
}

pub(super) fn records(analysis: &Analysis) -> Vec<FieldRecord> {
    let (sample, mut all) = (analysis.scope().field_sample(), Vec::new());
    for (position, read) in sample.types.iter().enumerate() {
        let whole: usize = read
            .messages
            .iter()
            .map(|it| it.whole.text.len().max(it.whole.wire_len as usize))
            .sum();
        let mut bytes: BTreeMap<&str, usize> = BTreeMap::new();
        (0..read.fields.len())
            .for_each(|it| *bytes.entry(&read.fields[it].path).or_default() += read.own_bytes(it));
        let mut costliest: Vec<(&str, usize)> = bytes
            .into_iter()
            .filter(|it| it.0 != FRAMING && it.1 > 0)
            .collect();
        costliest.sort_by_key(|it| std::cmp::Reverse(it.1));
        let share = 100.0 * sample.share_of_row(position) / whole as f64;
        all.extend(
            costliest
                .into_iter()
                .take(MOST_FIELDS)
                .map(|(path, bytes)| FieldRecord {
                    direction: read.heading,
                    message: row_of(&read.name).to_owned(),
                    path: path.to_owned(),
                    share_percent: (share * bytes as f64 * 100.0).round() / 100.0,
                }),
        );
    }
    all
}

/// The field, or the innermost container, that makes up most of a type's change. Each run has its fields and the type's rate.
pub(crate) fn most_changed(
    direction: Heading,
    message: &str,
    runs: [(&[FieldRecord], f64); 2],
) -> Option<String> {
    const LEAST_PART: f64 = 0.6;
    /// A smaller change is lost in the samples' noise.
    const LEAST_CHANGE: f64 = 0.03;
    let [(_, before), (_, after)] = runs;
    let is_own = |it: &&FieldRecord| it.direction == direction && it.message == message;
    runs.iter()
        .all(|run| run.0.iter().any(|it| is_own(&it)))
        .then_some(())
        .filter(|()| (after - before).abs() >= LEAST_CHANGE * before)?;
    let mut parts: BTreeMap<&str, f64> = BTreeMap::new();
    for ((fields, kbit_s), sign) in runs.into_iter().zip([-1.0, 1.0]) {
        for field in fields.iter().filter(is_own) {
            let ends = field
                .path
                .match_indices('.')
                .map(|it| it.0)
                .chain([field.path.len()]);
            ends.for_each(|end| {
                *parts.entry(&field.path[..end]).or_default() +=
                    sign * kbit_s * field.share_percent / 100.0 / (after - before)
            });
        }
    }
    let enough = parts.into_iter().filter(|it| it.1 >= LEAST_PART);
    enough
        .max_by(|a, b| {
            a.0.matches('.')
                .count()
                .cmp(&b.0.matches('.').count())
                .then(a.1.total_cmp(&b.1))
        })
        .map(|it| crate::base::show::inert(it.0))
}
