//! The fields of JSON messages, added up by their keys.

use std::collections::BTreeMap;

use super::{Heading, Measurement, MessageType};
use crate::capture::LinkId;
use crate::fields::{Depth, OTHER_KEYS};

/// One key in one type of message in one direction.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct JsonKey {
    pub direction: Heading,
    pub message: String,
    pub key: String,
    pub count: u64,
    /// Of text, before any compression.
    pub key_bytes: u64,
    pub value_bytes: u64,
    /// On the wire, where a compressed message's bytes are shared out by the length of the text.
    pub key_kbit_s: f64,
    pub value_kbit_s: f64,
    /// Of its type's bytes, for the key and its values together.
    pub share_percent: f64,
    /// Scaled from a sample.
    pub is_estimate: bool,
    pub is_compressed: bool,
}

impl Measurement {
    /// In the order of `types`, which are those of the same links, and then the costliest first.
    pub fn json_keys(&self, links: &[LinkId], types: &[MessageType]) -> Vec<JsonKey> {
        // A glance tells whether there is any JSON, which spares all other games the reading.
        if !self
            .sample_fields(links, Depth::Glance)
            .types
            .iter()
            .any(|it| it.is_json())
        {
            return Vec::new();
        }
        let sample = self.sample_fields(links, Depth::Pricing);
        let mut rows = self.field_rows(&sample, types);
        rows.retain(|it| sample.types[it.place.0].is_json());
        let mut all = Vec::new();
        for of_type in rows.chunk_by(|a, b| a.place.0 == b.place.0) {
            let mut sums: BTreeMap<&str, JsonKey> = BTreeMap::new();
            for row in of_type {
                let Some(key) = &sample.types[row.place.0].fields[row.place.1].key else {
                    continue;
                };
                let sum = sums.entry(key).or_insert_with(|| JsonKey {
                    direction: row.direction,
                    message: row.message.clone(),
                    key: key.clone(),
                    is_estimate: row.is_estimate,
                    is_compressed: row.is_compressed,
                    ..JsonKey::default()
                });
                // A list's items have no key of their own, and count toward the list's value.
                sum.count += row.count * u64::from(row.key_bytes > 0);
                sum.key_bytes += row.key_bytes;
                sum.value_bytes += row.bytes - row.key_bytes;
                sum.key_kbit_s += row.kbit_s * row.key_bytes as f64 / row.bytes as f64;
                sum.value_kbit_s +=
                    row.kbit_s * (row.bytes - row.key_bytes) as f64 / row.bytes as f64;
                sum.share_percent += row.share_percent;
            }
            let start = all.len();
            all.extend(sums.into_values());
            all[start..].sort_by(|a, b| {
                (a.key == OTHER_KEYS)
                    .cmp(&(b.key == OTHER_KEYS))
                    .then(b.share_percent.total_cmp(&a.share_percent))
            });
        }
        all
    }
}
