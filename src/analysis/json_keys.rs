//! What each key of JSON messages costs over several links, by direction and type.

use std::collections::BTreeMap;

use super::{Heading, Measurement, MessageType};
use crate::base::units::kbit;
use crate::capture::LinkId;
use crate::messages::OTHER_KEYS;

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
    /// Scaled from a sample, or from the whole connection to a range or a filter.
    pub is_estimate: bool,
    pub is_compressed: bool,
}

impl JsonKey {
    pub fn kbit_s(&self) -> f64 {
        self.key_kbit_s + self.value_kbit_s
    }
}

impl Measurement {
    /// In the order of `types`, which are those of the same links, and then the costliest first.
    pub fn json_keys(&self, links: &[LinkId], types: &[MessageType]) -> Vec<JsonKey> {
        let (capture, seconds) = (self.capture(), self.seconds_of(links));
        let mut sums: BTreeMap<(Heading, &str), BTreeMap<&str, JsonKey>> = BTreeMap::new();
        for &link in links {
            let side = capture.link(link).side;
            let samples = capture.json_keys(link).map(|keys| keys.of_side(side));
            let Some(samples) = samples.filter(|samples| !samples.is_empty()) else {
                continue;
            };
            let direction = self.heading_of(link);
            let in_play = self.play_message_rows(link);
            for row in self.message_rows(link) {
                let Some((name, sample)) = samples.get_key_value(&row.name) else {
                    continue;
                };
                let bytes = row.tally.bytes();
                let scaled = |sum: u64| {
                    (sum as f64 * bytes / sample.wire_bytes.max(1) as f64).round() as u64
                };
                let kbit_s = in_play
                    .iter()
                    .find(|it| it.name == row.name)
                    .map_or(0.0, |it| kbit(it.tally.bytes()) / seconds);
                let rate = |sum: u64| kbit_s * sum as f64 / sample.plain_bytes.max(1) as f64;
                let keys = sums.entry((direction, name)).or_default();
                for (key, tally) in &sample.keys {
                    let sum = keys.entry(key).or_default();
                    sum.count += scaled(tally.count);
                    sum.key_bytes += scaled(tally.key_bytes);
                    sum.value_bytes += scaled(tally.value_bytes);
                    sum.key_kbit_s += rate(tally.key_bytes);
                    sum.value_kbit_s += rate(tally.value_bytes);
                    sum.is_estimate |= sample.is_partial || row.tally.bits != sample.wire_bytes * 8;
                    sum.is_compressed |= sample.plain_bytes > sample.wire_bytes;
                }
            }
        }
        let mut all = Vec::new();
        for it in types {
            let start = all.len();
            let keys = sums
                .get(&(it.direction, it.name.as_str()))
                .into_iter()
                .flatten();
            all.extend(keys.map(|(&key, sum)| JsonKey {
                direction: it.direction,
                message: it.name.clone(),
                key: key.to_owned(),
                share_percent: 100.0 * sum.kbit_s() / it.kbit_s.max(f64::MIN_POSITIVE),
                ..sum.clone()
            }));
            all[start..].sort_by(|a, b| {
                let by_rest = (a.key == OTHER_KEYS).cmp(&(b.key == OTHER_KEYS));
                by_rest.then(b.kbit_s().total_cmp(&a.kbit_s()))
            });
        }
        all
    }
}
