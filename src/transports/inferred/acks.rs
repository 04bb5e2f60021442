//! Looks through a sample for the number that acknowledges the peer's, and for the bits that go with it.

use super::place::NumberPosition;
use super::search::{HeaderLayout, SEARCHED, SenderSample};
use crate::base::units::share;
use crate::transports::declared::{FieldCondition, full_mask, holds};
use crate::transports::tracking::distance;

/// An acknowledgement trails the newest number by no more than this: a second at 60 Hz.
pub(super) const LONGEST_LAG: i64 = 64;
/// The same for a wide number that is far from its sender's own, and so cannot match the peer's by chance.
const LONGEST_SURE_LAG: i64 = 250;
/// A number that moves against its sender's own sequence number so often follows something else.
pub(super) const FEWEST_SLIPS: usize = 3;

/// Whether `new` is `old` moved up by `step`, or `None` if that says nothing, since all those bits are set.
#[inline]
pub(super) fn shifts_on(old: u64, new: u64, step: i64, bits: u32) -> Option<bool> {
    let step = u32::try_from(step)
        .ok()
        .filter(|step| (1..bits).contains(step))?;
    let kept = full_mask(bits as usize / 8) >> step;
    (old & new >> step != kept).then_some(old & kept == new >> step)
}

/// Whether so many of those that say something are enough. A packet that comes late sets a bit out of turn.
pub(super) fn mostly_shift(shifted: usize, telling: usize) -> bool {
    shifted * 4 >= telling * 3
}

impl HeaderLayout {
    /// How far the number at `place` is ahead of the packet's own sequence number.
    #[inline]
    pub(super) fn lead(&self, place: NumberPosition, payload: &[u8]) -> Option<i64> {
        let own = self.sequence?;
        Some(distance(
            own.read(payload)?,
            place.read(payload)?,
            own.bits.min(place.bits),
        ))
    }
}

/// Whether an acknowledgement that leads its packet's own number by so much cannot be a second counter that began with it.
pub(super) fn is_far(lead: i64) -> bool {
    lead.abs() > 4 * LONGEST_LAG
}

impl SenderSample<'_> {
    /// Whether the number at `place` keeps naming one that the peer has lately sent.
    pub(super) fn echoes(
        &self,
        place: NumberPosition,
        when: Option<&FieldCondition>,
        peer: &SenderSample,
        theirs: (NumberPosition, Option<&FieldCondition>),
    ) -> bool {
        self.trails(place, when, peer, theirs, LONGEST_LAG)
    }

    fn trails(
        &self,
        place: NumberPosition,
        when: Option<&FieldCondition>,
        peer: &SenderSample,
        (peer_place, peer_when): (NumberPosition, Option<&FieldCondition>),
        longest_lag: i64,
    ) -> bool {
        const LEAST_SHARE: f64 = 0.85;
        const FEWEST_RISES: usize = 4;
        let (bits, theirs) = (
            place.bits.min(peer_place.bits),
            peer.numbers(peer_place, peer_when),
        );
        let own = self.numbers(place, when);
        // A run of the peer's may have ended while this side's goes on, so only what lies within one is judged.
        let lags: Vec<i64> = own
            .iter()
            .filter_map(|&(time, number)| {
                let next = theirs.partition_point(|&(sent, _)| sent <= time);
                let (before, after) = (theirs[next.checked_sub(1)?], theirs.get(next)?);
                (after.0 - before.0 <= peer.longest_gap).then(|| distance(number, before.1, bits))
            })
            .collect();
        let longest = longest_lag.min(1 << (bits - 2));
        let trailing = lags
            .iter()
            .filter(|lag| (0..=longest).contains(lag))
            .count();
        let steps = || {
            own.windows(2)
                .map(|pair| distance(pair[0].1, pair[1].1, bits))
        };
        let rises = steps()
            .filter(|step| (1..=LONGEST_LAG).contains(step))
            .count();
        let falls = steps().filter(|step| *step < 0).count();
        trailing >= crate::transports::MIN_EVIDENCE
            && share(trailing, lags.len()) >= LEAST_SHARE
            && rises >= FEWEST_RISES.max(2 * falls)
    }

    /// The acknowledgement, and whether it was seen to move apart from the sender's own number. A second counter does not.
    pub(super) fn ack(
        &self,
        own: &HeaderLayout,
        peer: &SenderSample,
        theirs: &HeaderLayout,
    ) -> Option<(NumberPosition, bool)> {
        let sequence = theirs.sequence?;
        let places = (0..SEARCHED)
            .filter(|&low| own.sequence.is_none_or(|own| !own.covers(low)))
            .map(|low| NumberPosition { low, ..sequence });
        let echoing = places.filter(|&place| {
            let is_sure = self
                .packets
                .last()
                .and_then(|it| own.lead(place, it.payload))
                .is_some_and(is_far);
            let longest = if is_sure {
                LONGEST_SURE_LAG
            } else {
                LONGEST_LAG
            };
            self.trails(
                place,
                own.when.as_ref(),
                peer,
                (sequence, theirs.when.as_ref()),
                longest,
            )
        });
        echoing
            .map(|place| (place, self.slips(place, own)))
            .min_by_key(|it| !it.1)
    }

    fn slips(&self, place: NumberPosition, own: &HeaderLayout) -> bool {
        let slips = self
            .pairs(own.when.as_ref())
            .filter(|[a, b]| own.lead(place, a) != own.lead(place, b));
        own.sequence.is_none() || slips.count() >= FEWEST_SLIPS
    }

    /// The payloads of each two packets that follow each other in a run.
    fn pairs<'a>(
        &'a self,
        when: Option<&'a FieldCondition>,
    ) -> impl Iterator<Item = [&'a [u8]; 2]> {
        let held = self
            .packets
            .iter()
            .filter(move |it| holds(when, it.payload));
        let pairs = held.clone().zip(held.skip(1));
        pairs
            .filter(|(a, b)| b.time - a.time <= self.longest_gap)
            .map(|(a, b)| [a.payload, b.payload])
    }

    /// The widest field whose bits are mostly set, and move up as the acknowledgement does. Only loss shows that.
    pub(super) fn ack_bits(&self, own: &HeaderLayout) -> Option<NumberPosition> {
        const FEWEST_SHIFTS: usize = 6;
        const LEAST_SET: f64 = 0.55;
        let (ack, when) = (own.ack?, own.when.as_ref());
        let is_free = |offset: usize| {
            [own.sequence, own.ack]
                .iter()
                .flatten()
                .all(|it| !it.covers(offset))
        };
        let fits = |place: &NumberPosition| {
            let values = self.numbers(*place, when);
            let set: usize = values.iter().map(|it| it.1.count_ones() as usize).sum();
            let shift = |[old, new]: [&[u8]; 2]| {
                let step = distance(ack.read(old)?, ack.read(new)?, ack.bits);
                shifts_on(place.read(old)?, place.read(new)?, step, place.bits)
            };
            share(set, values.len() * place.bits as usize) >= LEAST_SET && {
                let telling: Vec<bool> = self.pairs(when).filter_map(shift).collect();
                let shifted = telling.iter().filter(|&&it| it).count();
                shifted >= FEWEST_SHIFTS && mostly_shift(shifted, telling.len())
            }
        };
        let mut places = [8, 4, 2, 1].into_iter().flat_map(|width: usize| {
            let free = (0..SEARCHED).filter(move |&start| (start..start + width).all(is_free));
            free.flat_map(move |start| {
                [(start, false), (start + width - 1, true)].map(|(low, is_big_endian)| {
                    NumberPosition::byte(low).resized(8 * width as u32, is_big_endian)
                })
            })
        });
        places.find(fits)
    }
}
