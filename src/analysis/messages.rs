//! Each type of message over several links, by direction.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::Measurement;
use crate::base::units::{kbit, mean_seconds, merge_ranges};
use crate::capture::LinkId;
use crate::game::Heading;
use crate::messages::MessageTally;

/// What one type of message costs in one direction. A row in brackets has no count and no sizes.
#[derive(Clone, Debug, serde::Serialize)]
pub struct MessageType {
    pub direction: Heading,
    pub name: String,
    pub count: u32,
    pub bytes: u64,
    /// These are of play, over the one stretch of the game's total. The count and the bytes include the joins.
    pub kbit_s: f64,
    pub per_second: f64,
    /// Of its direction.
    pub share_percent: f64,
    pub mean_bytes: Option<f64>,
    pub largest_bytes: Option<u32>,
    pub reliable_percent: Option<f64>,
    #[serde(skip)]
    pub is_message: bool,
}

impl Measurement {
    pub fn heading_of(&self, link: LinkId) -> Heading {
        self.game().heading(link)
    }

    /// The time in which any of the links played. For all of the game's, that of its total.
    pub(super) fn seconds_of(&self, links: &[LinkId]) -> f64 {
        let stretches = links
            .iter()
            .flat_map(|&link| self.rates.link_play(link).stretches.clone());
        self.capture()
            .epoch
            .map_or(f64::NAN, |_| mean_seconds(&merge_ranges(stretches, 0)))
    }

    /// By direction, then messages before the rest, then the costliest first.
    pub fn message_types(&self, links: &[LinkId]) -> Vec<MessageType> {
        const LINKS_AT_ONCE: usize = 256;
        let of_link = |&link: &LinkId| (self.message_rows(link), self.play_message_rows(link));
        // A few links at a time, since a server box has thousands, and in order, so that the sums come out the same.
        let rows = links
            .chunks(LINKS_AT_ONCE)
            .flat_map(|some| some.par_iter().map(of_link).collect::<Vec<_>>());
        let seconds = self.seconds_of(links);
        let mut sums: BTreeMap<(Heading, bool, String), (MessageTally, f64, f64)> = BTreeMap::new();
        let mut totals: BTreeMap<Heading, f64> = BTreeMap::new();
        for (&link, (all, in_play)) in links.iter().zip(rows) {
            let direction = self.heading_of(link);
            *totals.entry(direction).or_default() +=
                kbit(self.rates.link_play(link).ip_bytes as f64) / seconds;
            for row in all {
                sums.entry((direction, !row.is_message, row.name))
                    .or_default()
                    .0
                    .merge(&row.tally);
            }
            for row in in_play {
                let (_, kbit_s, per_second) = sums
                    .entry((direction, !row.is_message, row.name))
                    .or_default();
                *kbit_s += kbit(row.tally.bytes()) / seconds;
                *per_second += f64::from(row.tally.count) / seconds;
            }
        }
        // Where nothing at all was seen to be reliable, the header that says so is not read.
        let tells_reliability = sums.values().any(|it| it.0.reliable > 0);
        let mut types = Vec::new();
        for ((direction, is_rest, name), (tally, kbit_s, per_second)) in sums {
            let count = Some(f64::from(tally.count)).filter(|&count| count > 0.0);
            types.push(MessageType {
                direction,
                name,
                count: tally.count,
                bytes: tally.bytes().round() as u64,
                kbit_s,
                per_second,
                share_percent: 100.0 * kbit_s / totals[&direction].max(f64::MIN_POSITIVE),
                mean_bytes: count.map(|count| tally.first_bits as f64 / 8.0 / count),
                largest_bytes: count.map(|_| tally.largest_bits.div_ceil(8)),
                reliable_percent: count
                    .filter(|_| tells_reliability)
                    .map(|count| 100.0 * f64::from(tally.reliable) / count),
                is_message: !is_rest,
            });
        }
        let group = |it: &MessageType| (it.direction, !it.is_message);
        types.sort_by(|a, b| group(a).cmp(&group(b)).then(b.kbit_s.total_cmp(&a.kbit_s)));
        types
    }
}
