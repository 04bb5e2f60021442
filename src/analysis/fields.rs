//! What each field costs over several links, by direction and type.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::{Heading, Measurement, MessageType};
use crate::capture::LinkId;
use crate::fields::{Change, Depth, FieldSample, ReadType, Sent, ValueType, own_len, row_of};
use crate::messages::schemas::ValueRole;

/// One field of one type of message in one direction.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct FieldRow {
    pub direction: Heading,
    pub message: String,
    pub path: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub role: Option<ValueRole>,
    pub count: u64,
    /// With its key, before any compression, and without the fields inside it.
    pub bytes: u64,
    pub key_bytes: u64,
    /// Of play, on the wire. A compressed message's bytes are shared out by the length of its text.
    pub kbit_s: f64,
    /// Of its type's bytes.
    pub share_percent: f64,
    pub changed_percent: Option<f64>,
    pub min: Option<f64>,
    pub max: Option<f64>,
    /// A step that suits it, and the bits that its range needs at that step.
    pub step: Option<f64>,
    pub bits: Option<u32>,
    pub inferred: bool,
    /// Scaled from a sample.
    pub is_estimate: bool,
    pub is_compressed: bool,
    /// Its range could tell an id or a secret.
    #[serde(skip)]
    pub is_range_private: bool,
    /// Its type's position in the sample, and its own among that type's fields.
    #[serde(skip)]
    pub place: (usize, usize),
}

impl FieldRow {
    pub fn forget_private(&mut self) {
        if self.is_range_private {
            (self.min, self.max) = (None, None);
        }
    }
}

/// A measurement moves. A number that stays with its entity, or has six digits, may be an account's or a password.
fn is_range_private(read: &ReadType, field: usize) -> bool {
    const LEAST_SECRET: f64 = 100_000.0;
    let (kind, history) = (read.fields[field].kind, read.entities.histories[field]);
    let is_long = read
        .range(field)
        .limits
        .is_some_and(|[low, high]| high.max(-low) >= LEAST_SECRET);
    let is_placed = matches!(
        read.role(field),
        Some(ValueRole::Position | ValueRole::Velocity)
    );
    kind != ValueType::Bool && !is_placed && (is_long || history.changed == 0)
}

impl Measurement {
    pub fn sample_fields(&self, links: &[LinkId], depth: Depth) -> FieldSample {
        FieldSample::read(self.capture(), self.game(), links, self.range, depth)
    }

    /// In the order of `types`, which are those of the sample's links, and then the costliest first.
    pub fn field_rows(&self, sample: &FieldSample, types: &[MessageType]) -> Vec<FieldRow> {
        let of_type = |of_row: &MessageType| {
            let is_own = |it: &(usize, &ReadType)| {
                it.1.heading == of_row.direction && row_of(&it.1.name) == of_row.name
            };
            let mut own: Vec<_> = sample
                .types
                .iter()
                .enumerate()
                .filter(is_own)
                .map(|it| (sample.share_of_row(it.0), it))
                .collect();
            own.sort_by(|a, b| b.0.total_cmp(&a.0));
            own.into_iter()
                .flat_map(|(share, (position, read))| {
                    self.rows_of_type(position, read, of_row, share)
                })
                .collect::<Vec<_>>()
        };
        types.par_iter().flat_map_iter(of_type).collect()
    }

    /// The type takes `share` of the row of messages.
    fn rows_of_type(
        &self,
        position: usize,
        read: &ReadType,
        of_row: &MessageType,
        share: f64,
    ) -> Vec<FieldRow> {
        let is_in_scope =
            |it: &Sent| self.range.contains(it.whole.time) && self.scope().shows(it.whole.packet);
        let has_any = read.messages.iter().any(is_in_scope);
        let is_counted: Vec<bool> = read
            .messages
            .iter()
            .map(|it| !has_any || is_in_scope(it))
            .collect();
        let counted = || {
            read.messages
                .iter()
                .zip(&is_counted)
                .filter(|it| *it.1)
                .map(|it| &it.0.whole)
        };
        let wire: f64 = counted().map(|it| f64::from(it.wire_len)).sum();
        let plain: f64 = counted()
            .map(|it| it.text.len().max(it.wire_len as usize) as f64)
            .sum();
        // A row's bytes hold resends, and its count does not.
        let scale = of_row
            .mean_bytes
            .map_or(of_row.bytes as f64 * share, |mean| {
                mean * f64::from(of_row.count)
            })
            / wire;
        let is_compressed = counted().any(|it| it.is_compressed);
        let row = |field: usize| {
            let [
                mut count,
                mut bytes,
                mut key_bytes,
                mut compared,
                mut changed,
            ] = [0; 5];
            for at in read.fields[field]
                .values
                .iter()
                .filter(|it| is_counted[it.message as usize])
            {
                let (node, len) = (
                    read.node(*at),
                    own_len(&read.nodes[at.message as usize], at.node as usize),
                );
                (count, bytes) = (count + usize::from(len > 0), bytes + len);
                key_bytes += (node.value_at - node.start) as usize * usize::from(field > 0);
                compared += usize::from(node.change != Change::Unknown);
                changed += usize::from(node.change == Change::Changed);
            }
            let (range, scaled) = (read.range(field), |sum: usize| {
                (sum as f64 * scale).round() as u64
            });
            FieldRow {
                direction: read.heading,
                message: read.name.to_string(),
                path: read.fields[field].path.clone(),
                kind: read.fields[field].kind.name(),
                role: read.role(field),
                count: scaled(count),
                bytes: scaled(bytes),
                key_bytes: scaled(key_bytes),
                kbit_s: of_row.kbit_s * share * bytes as f64 / plain,
                share_percent: 100.0 * bytes as f64 / plain,
                changed_percent: (compared > 0).then(|| 100.0 * changed as f64 / compared as f64),
                min: range.limits.map(|it| it[0]),
                max: range.limits.map(|it| it[1]),
                step: range.step,
                bits: range.bits,
                inferred: read.is_inferred,
                is_estimate: !has_any || (scale - 1.0).abs() > 1e-6,
                is_compressed,
                is_range_private: is_range_private(read, field),
                place: (position, field),
            }
        };
        // Keys that are hidden share a path.
        let mut by_path: BTreeMap<String, FieldRow> = BTreeMap::new();
        for row in (0..read.fields.len())
            .into_par_iter()
            .map(row)
            .filter(|it| it.bytes > 0)
            .collect::<Vec<_>>()
        {
            by_path
                .entry(row.path.clone())
                .and_modify(|sum| sum.add(&row))
                .or_insert(row);
        }
        let mut rows: Vec<FieldRow> = by_path.into_values().collect();
        rows.sort_by_key(|it| (std::cmp::Reverse(it.bytes), it.place));
        rows
    }
}

impl FieldRow {
    fn add(&mut self, other: &Self) {
        self.count += other.count;
        self.bytes += other.bytes;
        self.key_bytes += other.key_bytes;
        self.kbit_s += other.kbit_s;
        self.share_percent += other.share_percent;
        (
            self.changed_percent,
            self.min,
            self.max,
            self.step,
            self.bits,
        ) = (None, None, None, None, None);
    }
}
