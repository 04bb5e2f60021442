//! Loss and round trips from one sender's QUIC packet numbers, and its peer's acknowledgements.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use crate::base::units::Nanos;
use crate::transports::tracking::{Arrival, Counter};
use crate::transports::{Marks, Observations};

struct SentPacket {
    number: u64,
    time: Nanos,
    packet: u32,
    /// Only such a packet is acknowledged without waiting for another.
    asks_for_ack: bool,
}

/// The packets of one number space that wait for their acknowledgement, in rising order.
#[derive(Default)]
pub(super) struct InFlight(VecDeque<SentPacket>);

impl InFlight {
    const REMEMBERED: usize = 1024;
    /// A packet that so many later ones have overtaken is lost. QUIC itself gives up after three.
    const OVERTAKEN_BY: u64 = 16;

    pub(super) fn sent(
        &mut self,
        number: u64,
        time: Nanos,
        asks_for_ack: bool,
        out: &Observations,
    ) {
        if self.0.len() == Self::REMEMBERED {
            self.0.pop_front();
        }
        if self.0.back().is_none_or(|last| last.number < number) {
            self.0.push_back(SentPacket {
                number,
                time,
                packet: out.packet,
                asks_for_ack,
            });
        }
    }

    /// `ranges` fall. `delay` is how long the peer says that it held the acknowledgement back.
    pub(super) fn acknowledged(
        &mut self,
        ranges: &[RangeInclusive<u64>],
        delay: Nanos,
        time: Nanos,
        out: &mut Observations,
    ) {
        let Some(&largest) = ranges.first().map(RangeInclusive::end) else {
            return;
        };
        let covered = self.0.partition_point(|sent| sent.number <= largest);
        let mut still_waiting = Vec::new();
        for sent in self.0.drain(..covered) {
            let range = ranges.get(ranges.partition_point(|range| *range.start() > sent.number));
            if sent.number == largest && sent.asks_for_ack {
                let waited = time - sent.time;
                out.round_trip(Some(if delay <= waited {
                    waited - delay
                } else {
                    waited
                }));
            } else if range.is_some_and(|range| range.contains(&sent.number)) {
                continue;
            } else if sent.number + Self::OVERTAKEN_BY <= largest {
                out.amend_peers(sent.packet, Marks::LOST_LATER, true);
            } else {
                still_waiting.push(sent);
            }
        }
        still_waiting
            .into_iter()
            .rev()
            .for_each(|sent| self.0.push_front(sent));
    }

    /// For when an acknowledgement may have gone by unread.
    pub(super) fn forget(&mut self) {
        self.0.clear();
    }
}

/// Gaps in the numbers of the packets that carry the application's data.
#[derive(Default)]
pub(super) struct Gaps {
    counter: Counter,
    /// The last packet could not be read, or was of the handshake, which some senders number from the same counter.
    pub may_skip: bool,
    /// There are more than a sender leaves on purpose.
    pub are_loss: bool,
    /// The bit length of the last number that followed a gap, and how many such had that length.
    latest: (u32, u32),
}

impl Gaps {
    /// `is_highest`: no packet so far had a higher number. Returns whether it was seen before.
    pub(super) fn track(&mut self, number: u64, is_highest: bool, out: &mut Observations) -> bool {
        const NUMBER_BITS: u32 = 62;
        if is_highest && std::mem::take(&mut self.may_skip) {
            self.counter.resume_at(number);
        }
        let arrival = self.counter.track(number, NUMBER_BITS, out);
        if let Arrival::New(skipped @ 1..) = arrival {
            self.take_gap(number, skipped);
        }
        arrival == Arrival::Repeat
    }

    /// To catch a peer that acknowledges blindly, Quinn, quic-go and others skip one number now and then, each time
    /// after about twice as many packets.
    fn take_gap(&mut self, number: u64, skipped: u64) {
        const MOST_IN_A_DOUBLING: u32 = 2;
        let doublings = number.max(32).ilog2();
        self.latest = (
            doublings,
            if self.latest.0 == doublings {
                self.latest.1 + 1
            } else {
                1
            },
        );
        self.are_loss |= skipped > 1 || self.latest.1 > MOST_IN_A_DOUBLING;
    }
}
