//! Holds a guessed sequence number against every packet, since a sample can mislead.

use super::acks::{FEWEST_SLIPS, LONGEST_LAG, is_far, mostly_shift, shifts_on};
use super::place::NumberPosition;
use super::search::HeaderLayout;
use crate::base::units::{Nanos, share};
use crate::transports::tracking::distance;
use crate::transports::{Delivery, FlowPacket, Marks};

/// A side with fewer numbered packets is not worth a guess.
const FEWEST_NUMBERED: u64 = 20;
/// Of the packets, so many may repeat a number or leap to a far one.
const MOST_ODD: f64 = 0.01;
/// Each lost packet should have left a silence. On the whole, this much of it must show.
const LEAST_SILENCE: f64 = 0.45;
/// A gap of so many numbers is judged by itself, since one such mistake would be a large one.
const LONG_GAP: u64 = 8;
/// Its silence may be so many times longer or shorter than its numbers would have taken.
const SILENCE_TOLERANCE: f64 = 4.0;
/// A tick number that skips looks just like loss. Past this share, a sender that skips is the likelier cause.
const MOST_LOST: f64 = 0.12;
/// The same for a number that is vouched for, or that waits when its sender does, which a tick number does not.
const MOST_LOST_IF_NO_TICK: f64 = 0.35;
/// A wait is a step of one that took so many usual gaps, and so many of the steps must be waits.
const GAPS_IN_A_WAIT: Nanos = 3;
const LEAST_WAITS: f64 = 0.02;
const FEWEST_TELLING_GAPS: u64 = 30;
const MOST_RIVALS: usize = 3;

/// What one side's numbers have shown so far.
#[derive(Default)]
pub(super) struct Audit {
    /// The highest number, and when it came.
    newest: Option<(u64, Nanos)>,
    rivals: [Option<u64>; MOST_RIVALS],
    /// A running mean of the time from one number to the next.
    usual_gap: Nanos,
    numbered: u64,
    unnumbered: u64,
    odd: u64,
    waits: u64,
    /// Steps of one that took half or one and a half times the usual gap.
    uneven: u64,
    /// The numbers on both sides of the last gap.
    last_gap: Option<[u64; 2]>,
    lost: u64,
    gaps: u64,
    /// Gaps across which another counter went up by one.
    contradicted: u64,
    /// The silence at all gaps and at the last one, in usual gaps beyond the one that any packet takes.
    silence: f64,
    last_silence: f64,
    /// Numbers that cannot have been an echo of the peer's.
    independent: u64,
    /// A packet that was left out held the next number.
    is_next_left_out: bool,
    /// One was left out since the last number, and so it was at so many steps of one, and at so many gaps.
    has_left_out: bool,
    steps_with_others: u64,
    gaps_with_others: u64,
    is_refuted: bool,
}

impl Audit {
    pub(super) fn new(layout: &HeaderLayout) -> Self {
        Self {
            usual_gap: layout.usual_gap.max(1),
            ..Self::default()
        }
    }

    /// Takes a packet that is of another kind, or too short.
    pub(super) fn pass_over(&mut self, place: NumberPosition, seen: &FlowPacket) {
        self.unnumbered += 1;
        self.has_left_out = true;
        if let Some(((newest, _), number)) = self.newest.zip(place.read(seen.payload)) {
            self.is_next_left_out |= distance(newest, number, place.bits) == 1;
        }
    }

    /// Takes a numbered packet, and what tracking made of it.
    #[inline]
    pub(super) fn take(
        &mut self,
        layout: &HeaderLayout,
        bits: u32,
        number: u64,
        seen: &FlowPacket,
        delivery: Delivery,
    ) {
        self.numbered += 1;
        if delivery.marks.contains(Marks::RESEND) {
            self.odd += 1;
            return;
        }
        if delivery.marks.contains(Marks::LATE) {
            (self.lost, self.last_gap) = (self.lost.saturating_sub(1), None);
            self.silence -= std::mem::take(&mut self.last_silence).min(1.0);
            return;
        }
        let mut has_rival_counted_on = false;
        for (rival, last) in layout.rivals.iter().zip(&mut self.rivals) {
            let now = rival.read(seen.payload);
            has_rival_counted_on |= std::mem::replace(last, now)
                .zip(now)
                .is_some_and(|(last, now)| distance(last, now, rival.bits) == 1);
        }
        let has_left_out = u64::from(std::mem::take(&mut self.has_left_out));
        let was_next_left_out = std::mem::take(&mut self.is_next_left_out);
        let Some((newest, time)) = self.newest.replace((number, seen.time)) else {
            return;
        };
        let (elapsed, skipped) = (seen.time - time, u64::from(delivery.lost));
        if distance(newest, number, bits) == 1 {
            let wait = self.usual_gap.saturating_mul(GAPS_IN_A_WAIT);
            self.uneven += u64::from((elapsed - self.usual_gap).abs() > self.usual_gap / 2);
            self.steps_with_others += has_left_out;
            self.waits += u64::from(elapsed > wait);
            self.usual_gap = (self.usual_gap
                + (elapsed.min(wait.saturating_mul(3)) - self.usual_gap) / 16)
                .max(1);
        } else if skipped == 0 {
            self.odd += 1;
        } else {
            self.contradicted += u64::from(has_rival_counted_on);
            self.gaps_with_others += has_left_out;
            self.is_refuted |= was_next_left_out;
            self.last_gap = Some([newest, number]);
            self.take_gap(bits, number, skipped, elapsed);
        }
    }

    fn take_gap(&mut self, bits: u32, number: u64, skipped: u64, elapsed: Nanos) {
        let (silence, expected) = (elapsed as f64 / self.usual_gap as f64 - 1.0, skipped as f64);
        let is_timely =
            (expected / SILENCE_TOLERANCE..expected * SILENCE_TOLERANCE).contains(&silence);
        let may_have_restarted = number <= 1;
        let may_have_gone_round = silence >= f64::from(1 << (bits - 1));
        self.is_refuted |=
            may_have_gone_round || skipped >= LONG_GAP && (!is_timely || may_have_restarted);
        self.last_silence = silence.min(2.0 * expected);
        self.silence += self.last_silence;
        self.lost += skipped;
        self.gaps += 1;
    }

    /// Notes whether the newest number could be the peer's, sent back.
    #[inline]
    pub(super) fn compare(&mut self, peer: &Self, bits: u32) {
        if let Some(((own, _), (theirs, _))) = self.newest.zip(peer.newest) {
            let never_came = peer.last_gap.is_some_and(|[before, after]| {
                distance(before, own, bits) > 0 && distance(own, after, bits) > 0
            });
            self.independent +=
                u64::from(never_came || !(0..=LONGEST_LAG).contains(&distance(own, theirs, bits)));
        }
    }

    /// Whether the number goes up by one with each datagram, so that its gaps are loss.
    /// `may_be_ack`: the peer has a sequence number, and no other field here acknowledges it.
    pub(super) fn holds(&self, layout: &HeaderLayout, may_be_ack: bool) -> bool {
        let of_numbered = |count: u64| share(count as usize, self.numbered as usize);
        let is_irregular = of_numbered(self.waits) >= LEAST_WAITS;
        let most_lost = if is_irregular || layout.is_vouched_for {
            MOST_LOST_IF_NO_TICK
        } else {
            MOST_LOST
        };
        // The gaps in an acknowledgement are the other direction's loss.
        let is_echo = may_be_ack && self.independent < 2 && !layout.is_independent;
        // Where packets come at any time, a few silences prove nothing either way.
        let is_unclear = layout.is_vouched_for
            && self.uneven * 4 > self.numbered
            && self.gaps < FEWEST_TELLING_GAPS;
        let is_loss = (self.silence >= LEAST_SILENCE * self.lost as f64
            || is_unclear && self.lost <= 2 * self.gaps)
            && share(self.lost as usize, (self.lost + self.numbered) as usize) <= most_lost
            && self.contradicted * 2 < self.gaps
            && !is_echo
            && !self.others_fill_gaps();
        !self.is_refuted
            && self.numbered >= FEWEST_NUMBERED.max(self.unnumbered / 3)
            && of_numbered(self.odd) <= MOST_ODD
            && (self.lost == 0 || is_loss)
    }

    /// Whether packets of other kinds come at the gaps more often than their rate explains. They then hold the missing
    /// numbers somewhere else, as when two messages are merged.
    fn others_fill_gaps(&self) -> bool {
        let per_step = share(
            self.steps_with_others as usize,
            (self.numbered - self.gaps) as usize,
        );
        let expected = (per_step * (self.lost + self.gaps) as f64).min(self.gaps as f64);
        self.gaps_with_others as f64 > expected + 3.0 * expected.sqrt() + 2.0
    }

    pub(super) fn is_refuted(&self) -> bool {
        self.is_refuted
    }

    pub(super) fn numbered(&self) -> u64 {
        self.numbered
    }

    pub(super) fn has_gaps(&self) -> bool {
        self.lost > 0
    }
}

/// What one side's acknowledgements, and their bits, have shown so far.
#[derive(Default)]
pub(super) struct AckAudit {
    acks: usize,
    /// Those that named no number which the peer had lately sent.
    strays: usize,
    /// How far the last one was from its packet's own number, and how often that changed.
    lead: Option<i64>,
    slips: usize,
    last: Option<(u64, u64)>,
    telling: usize,
    shifted: usize,
}

impl AckAudit {
    #[inline]
    pub(super) fn take(
        &mut self,
        layout: &HeaderLayout,
        place: NumberPosition,
        payload: &[u8],
        peer: &Audit,
    ) {
        let Some(ack) = place.read(payload) else {
            return;
        };
        self.acks += 1;
        let lag = peer
            .newest
            .map_or(0, |(newest, _)| distance(ack, newest, place.bits));
        // Behind a full queue, a wide number may trail by far more than usual.
        self.strays += usize::from(!(-2..1 << (place.bits - 2).min(10)).contains(&lag));
        if layout.sequence.is_some() {
            let lead = layout.lead(place, payload);
            self.slips += usize::from(
                std::mem::replace(&mut self.lead, lead).is_some_and(|last| Some(last) != lead),
            );
        }
        if let Some((bits, new)) = layout
            .ack_bits
            .and_then(|it| Some((it.bits, it.read(payload)?)))
            && let Some((last, old)) = self.last.replace((ack, new))
            && let Some(has_shifted) = shifts_on(old, new, distance(last, ack, place.bits), bits)
        {
            self.telling += 1;
            self.shifted += usize::from(has_shifted);
        }
    }

    /// A number in step with its sender's own may be a second counter that merely began at about the same time as the
    /// peer's. Unless both are wide and far apart: then it does not match the peer's by chance.
    pub(super) fn holds(&self, layout: &HeaderLayout) -> bool {
        const MOST_STRAY: f64 = 0.1;
        share(self.strays, self.acks) <= MOST_STRAY
            && (layout.is_ack_proven || self.slips >= FEWEST_SLIPS || self.is_far())
    }

    pub(super) fn is_far(&self) -> bool {
        self.lead.is_some_and(is_far)
    }

    pub(super) fn bits_hold(&self) -> bool {
        mostly_shift(self.shifted, self.telling)
    }
}
