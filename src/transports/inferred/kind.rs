//! Looks through a sample for the byte that says what type a packet is.

use super::place::NumberPosition;
use super::search::{HeaderLayout, SenderSample};
use crate::base::units::median;

impl SenderSample<'_> {
    /// The byte that tells numbered packets from others. Or else the first with a few values that come and go,
    /// each with its own size of packet.
    pub(super) fn kind(&self, layout: &HeaderLayout) -> Option<NumberPosition> {
        /// A type follows the counters closely, or comes before them.
        const REACH: usize = 5;
        if let Some(when) = layout
            .when
            .as_ref()
            .filter(|when| self.comes_and_goes(when.offset))
        {
            return Some(NumberPosition::byte(when.offset));
        }
        let counters = || {
            [layout.sequence, layout.ack, layout.ack_bits]
                .into_iter()
                .flatten()
        };
        let end = counters().map(|place| place.low + REACH).max()?;
        (0..=end)
            .filter(|&offset| counters().all(|place| !place.covers(offset)))
            .find(|&offset| self.is_kind(offset))
            .map(NumberPosition::byte)
    }

    /// Whether the byte goes back to a value that it has left, as one that a handshake settles does not.
    fn comes_and_goes(&self, offset: usize) -> bool {
        let pairs = self.packets.windows(2);
        let changes =
            pairs.filter(|pair| pair[0].payload.get(offset) != pair[1].payload.get(offset));
        self.values_at(offset)
            .is_some_and(|values| changes.count() > values.len())
    }

    fn is_kind(&self, offset: usize) -> bool {
        let Some(values) = self.values_at(offset).filter(|values| values.len() > 1) else {
            return false;
        };
        let sized = || {
            self.packets
                .iter()
                .filter_map(|seen| Some((*seen.payload.get(offset)?, seen.len)))
        };

        let scatter = |value: Option<u8>| {
            let mut lens: Vec<usize> = sized()
                .filter(|it| value.is_none_or(|value| value == it.0))
                .map(|it| it.1)
                .collect();
            let usual = median(&mut lens).unwrap_or(0);
            lens.iter().map(|len| len.abs_diff(usual)).sum::<usize>()
        };
        let within_kinds: usize = values.iter().map(|&value| scatter(Some(value))).sum();
        // A length, or a count of entries, puts the sizes in its own order, each the same way from the next.
        let mut pairs: Vec<_> = sized()
            .map(|(value, len)| (i64::from(value), len as i64))
            .collect();
        pairs.sort_unstable();
        pairs.dedup();
        let rises = || {
            pairs
                .windows(2)
                .map(|it| (it[1].0 - it[0].0, it[1].1 - it[0].1))
        };
        let is_length = rises().all(|(value, len)| value == len)
            || pairs.len() > 2
                && rises()
                    .zip(rises().skip(1))
                    .all(|(a, b)| a.0 * b.1 == a.1 * b.0);
        self.comes_and_goes(offset) && within_kinds * 2 < scatter(None) && !is_length
    }
}
