//! Packets as a decoder sees them, and the tests that recognising a protocol is made of.

use super::declared::Declaration;
use crate::base::side::Side;
use crate::base::units::{Nanos, share};
use crate::headers::{Endpoint, Tcp, Transport};
use crate::messages::Vocabulary;

/// One packet of a conversation.
#[derive(Clone, Copy, Default)]
pub struct FlowPacket<'a> {
    pub side: Side,
    pub time: Nanos,
    /// As much of the payload as the capture kept.
    pub payload: &'a [u8],
    /// The payload's length on the wire.
    pub len: usize,
    pub tcp: Tcp,
}

impl FlowPacket<'_> {
    /// A stretch of its payload, as a datagram of its own.
    pub(super) fn part(&self, place: std::ops::Range<usize>) -> Self {
        Self {
            len: place.len(),
            payload: crate::base::bytes::within(self.payload, place),
            ..*self
        }
    }

    pub(super) fn is_whole(&self) -> bool {
        self.payload.len() == self.len
    }
}

/// A conversation's first packets and a few runs of later ones, in time order.
pub struct Flow<'a> {
    pub ends: [Endpoint; 2],
    pub transport: Transport,
    pub packets: &'a [FlowPacket<'a>],
    pub vocabulary: &'a Vocabulary,
    pub declarations: &'a [Declaration],
    /// The ids of the RTP streams that all its packets have shown, in or out of the sample.
    pub rtp_streams: &'a [u32],
    /// How many wrappers lie around these packets.
    pub depth: u8,
}

/// Fewer packets than this can agree on a header by chance.
pub(super) const MIN_EVIDENCE: usize = 6;

impl<'a> Flow<'a> {
    pub(super) fn side(&self, side: Side) -> impl Iterator<Item = &'a FlowPacket<'a>> + Clone {
        self.packets.iter().filter(move |seen| seen.side == side)
    }

    /// The same with only these packets.
    pub(super) fn with<'b>(&'b self, packets: &'b [FlowPacket<'b>]) -> Flow<'b> {
        Flow { packets, ..*self }
    }

    pub(super) fn has_port(&self, ports: std::ops::RangeInclusive<u16>) -> bool {
        self.ends
            .iter()
            .any(|end| end.port.is_some_and(|port| ports.contains(&port)))
    }

    /// Whether enough packets, and at least `least_share` of all, pass the test.
    pub(super) fn agrees(&self, least_share: f64, test: impl Fn(&FlowPacket) -> bool) -> bool {
        let passing = self.packets.iter().filter(|seen| test(seen)).count();
        passing >= MIN_EVIDENCE && share(passing, self.packets.len()) >= least_share
    }

    /// Whether a side's numbers go up as a datagram counter does: mostly by one.
    /// `None` where the side has too few packets to tell.
    pub(super) fn counts_up(
        &self,
        side: Side,
        bits: u32,
        number: impl Fn(&FlowPacket) -> Option<u64>,
    ) -> Option<bool> {
        /// Loss and reordering move a number by no more than this.
        const SMALL_STEP: i64 = 8;
        /// Low enough for a lossy path, and for the leaps between the sample's runs.
        const FEWEST_BY_ONE: usize = 4;
        const LEAST_BY_ONE: f64 = 0.45;
        const LEAST_SMALL: f64 = 0.7;
        let mut numbers: Vec<u64> = self.side(side).filter_map(number).collect();
        let packets = numbers.len();
        numbers.dedup();
        let steps = || {
            numbers
                .windows(2)
                .map(|pair| distance(pair[0], pair[1], bits))
        };
        let (by_one, small) = (
            steps().filter(|&step| step == 1).count(),
            steps().filter(|step| step.abs() <= SMALL_STEP).count(),
        );
        // A byte that says what kind a packet is goes down by one as often as up.
        let falls = steps().filter(|&step| step < 0).count();
        let pairs = numbers.len().saturating_sub(1);
        (packets >= MIN_EVIDENCE).then(|| {
            by_one >= FEWEST_BY_ONE.max(falls * 3 / 2)
                && share(by_one, pairs) >= LEAST_BY_ONE
                && share(small, pairs) >= LEAST_SMALL
        })
    }

    /// Whether some side counts up, and none that can be judged fails to.
    pub(super) fn is_numbered(
        &self,
        bits: u32,
        number: impl Fn(&FlowPacket) -> Option<u64> + Copy,
    ) -> bool {
        let verdicts = Side::BOTH.map(|side| self.counts_up(side, bits, number));
        verdicts.contains(&Some(true)) && !verdicts.contains(&Some(false))
    }

    /// The value that nearly all of a side's packets share.
    pub(super) fn constant(
        &self,
        side: Side,
        value: impl Fn(&FlowPacket) -> Option<u64>,
    ) -> Option<u64> {
        let mut values: Vec<u64> = self.side(side).filter_map(value).collect();
        let usual = crate::base::units::median(&mut values)?;
        (share(
            values.iter().filter(|&&value| value == usual).count(),
            values.len(),
        ) >= 0.8)
            .then_some(usual)
    }
}

/// How far `to` is ahead of `from` on a counter that wraps at `bits`.
#[inline]
pub(super) fn distance(from: u64, to: u64, bits: u32) -> i64 {
    (to.wrapping_sub(from) << (64 - bits)) as i64 >> (64 - bits)
}
