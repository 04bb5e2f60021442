//! What the transports share: following a counter, and timing acknowledgements.

use std::collections::VecDeque;

pub(super) use super::flow::distance;
use super::{Marks, Observations};
use crate::base::side::Side;
use crate::base::units::{Nanos, SECOND};

/// A jump past this is a new session, not loss.
pub(super) const MAX_GAP: i64 = 3000;

/// What a number is to the counter that follows it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Arrival {
    /// With this many numbers skipped.
    New(u64),
    /// Skipped earlier.
    Late(Gap),
    Repeat,
}

/// The packet that showed a number missing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Gap {
    pub packet: u32,
    pub time: Nanos,
}

impl Arrival {
    /// Logs a reliable message that arrived so, as [`Observations::reliable`] does.
    #[inline]
    pub(super) fn log_reliable(self, key: u64, stamp: Option<u64>, out: &mut Observations) {
        if let Self::Late(gap) = self {
            out.fills_gap(gap.time);
        }
        out.reliable(key, stamp, self == Self::Repeat);
    }
}

/// Tells a reliable message from the others of its sender.
#[inline]
pub(super) fn message_key(channel: impl Into<u64>, number: impl Into<u64>) -> u64 {
    channel.into() << 32 | number.into()
}

/// Follows one sender's counter.
#[derive(Default)]
pub(super) struct Counter {
    highest: Option<u64>,
    /// Recently skipped numbers, each with the packet that showed the gap.
    missing: VecDeque<(u64, Gap)>,
    /// The last number that was neither new nor missing, and how many such came in a row.
    strays: (u64, u32),
}

impl Counter {
    const REMEMBERED: usize = 256;
    /// So many old numbers in rising order mean that the sender started again.
    const RESTART_RUN: u32 = 8;

    #[inline]
    pub(super) fn arrive(&mut self, number: u64, bits: u32, out: &Observations) -> Arrival {
        let ahead = self
            .highest
            .map_or(1, |highest| distance(highest, number, bits));
        if !(-MAX_GAP..=0).contains(&ahead) {
            let skipped = if (1..=MAX_GAP).contains(&ahead) {
                ahead as u64 - 1
            } else {
                0
            };
            for back in (1..=skipped.min(Self::REMEMBERED as u64)).rev() {
                let gap = Gap {
                    packet: out.packet,
                    time: out.time,
                };
                self.missing.push_back((number.wrapping_sub(back), gap));
            }
            // A number that is half a cycle old would be mistaken for a new one.
            let is_stale = |old: u64| !(0..MAX_GAP).contains(&distance(old, number, bits));
            while self.missing.len() > Self::REMEMBERED
                || self.missing.front().is_some_and(|&(old, _)| is_stale(old))
            {
                self.missing.pop_front();
            }
            (self.highest, self.strays) = (Some(number), (number, 0));
            return Arrival::New(skipped);
        }
        let position = self
            .missing
            .iter()
            .rposition(|&(missing, _)| distance(missing, number, bits) == 0);
        if let Some((_, gap)) = position.and_then(|position| self.missing.remove(position)) {
            return Arrival::Late(gap);
        }
        let continues_run = distance(self.strays.0, number, bits) == 1;
        self.strays = (number, if continues_run { self.strays.1 + 1 } else { 1 });
        if self.strays.1 >= Self::RESTART_RUN && ahead < -2 * i64::from(Self::RESTART_RUN) {
            *self = Self {
                highest: Some(number),
                ..Self::default()
            };
        }
        Arrival::Repeat
    }

    /// Takes `number` as the next, whatever was skipped before it.
    pub(super) fn resume_at(&mut self, number: u64) {
        self.highest = Some(number.wrapping_sub(1));
    }

    pub(super) fn is_missing(&self, number: u64, bits: u32) -> bool {
        self.missing
            .iter()
            .any(|&(missing, _)| distance(missing, number, bits) == 0)
    }

    /// For a counter that numbers every datagram once.
    #[inline]
    pub(super) fn track(&mut self, number: u64, bits: u32, out: &mut Observations) -> Arrival {
        let arrival = self.arrive(number, bits, out);
        match arrival {
            Arrival::New(skipped) => out.lost(skipped),
            Arrival::Late(gap) => {
                out.found.push(gap.packet);
                out.mark(Marks::LATE);
            }
            Arrival::Repeat => out.mark(Marks::RESEND),
        }
        arrival
    }
}

/// Packets that wait for their acknowledgement.
#[derive(Default)]
pub(super) struct Unacknowledged {
    waiting: VecDeque<(u64, Nanos)>,
    /// How many were acknowledged, and how many were passed over by a later acknowledgement.
    pub answered: u64,
    pub unanswered: u64,
}

impl Unacknowledged {
    const REMEMBERED: usize = 256;

    #[inline]
    pub(super) fn sent(&mut self, key: u64, time: Nanos) {
        if self.waiting.back().is_some_and(|&(last, _)| last == key) {
            return;
        }
        if self.waiting.len() == Self::REMEMBERED {
            self.waiting.pop_front();
        }
        self.waiting.push_back((key, time));
    }

    /// The time since `key` was sent, once. Older packets are given up.
    #[inline]
    pub(super) fn acknowledged(&mut self, key: u64, time: Nanos) -> Option<Nanos> {
        let position = self.waiting.iter().position(|&(sent, _)| sent == key)?;
        let sent_at = self.waiting[position].1;
        self.answered += 1;
        self.unanswered += position as u64;
        self.waiting.drain(..=position);
        Some(time - sent_at)
    }

    /// After a resend, an acknowledgement could be for either copy, so it times neither.
    pub(super) fn forget(&mut self) {
        self.waiting.clear();
    }
}

/// Loss on a transport that numbers messages, of which a datagram may hold several.
#[derive(Default)]
pub(super) struct Packing {
    datagrams: u64,
    messages: u64,
}

impl Packing {
    /// Takes a datagram with so many new messages, before which so many are missing.
    #[inline]
    pub(super) fn track(&mut self, new: u64, missing: u64, out: &mut Observations) {
        self.datagrams += new.min(1);
        self.messages += new;
        if missing > 0 {
            out.lost(
                ((missing * self.datagrams + self.messages / 2) / self.messages.max(1)).max(1),
            );
        }
    }

    pub(super) fn datagrams(&self) -> u64 {
        self.datagrams
    }
}

/// One sender's counters, one for each channel, and what one datagram shows on them.
#[derive(Default)]
pub(super) struct Channels {
    counters: Vec<(u16, Counter)>,
    packing: Packing,
    /// What tells this datagram's copy of a message from others, if an acknowledgement names that.
    pub stamp: Option<u64>,
    /// In this datagram, the most new messages on one channel, the current run of them, and the longest gap.
    most_new: u64,
    run: (u16, u64),
    missing: u64,
}

impl Channels {
    /// Returns whether the message has been seen before. A reliable one is logged under [`message_key`].
    pub(super) fn arrive(
        &mut self,
        channel: u16,
        number: u64,
        bits: u32,
        is_reliable: bool,
        out: &mut Observations,
    ) -> bool {
        let position = self
            .counters
            .iter()
            .position(|(known, _)| *known == channel)
            .unwrap_or_else(|| {
                self.counters.push((channel, Counter::default()));
                self.counters.len() - 1
            });
        let arrival = self.counters[position].1.arrive(number, bits, out);
        if is_reliable {
            arrival.log_reliable(message_key(channel, number), self.stamp, out);
        }
        match arrival {
            Arrival::New(skipped) => {
                self.missing = self.missing.max(skipped);
                self.run = (
                    channel,
                    if self.run.0 == channel {
                        self.run.1 + 1
                    } else {
                        1
                    },
                );
                self.most_new = self.most_new.max(self.run.1);
                out.mark(if is_reliable {
                    Marks::RELIABLE
                } else {
                    Marks::empty()
                });
            }
            // A reliable message that fills a gap was sent again, so its first copy stays lost.
            Arrival::Late(_) if is_reliable => out.mark(Marks::RESEND),
            Arrival::Late(gap) => out.came_late(Some(gap.packet)),
            Arrival::Repeat => {
                out.mark(if is_reliable {
                    Marks::RESEND
                } else {
                    Marks::empty()
                });
                return true;
            }
        }
        false
    }

    pub(super) fn end_datagram(&mut self, out: &mut Observations) {
        self.run.1 = 0;
        self.packing.track(
            std::mem::take(&mut self.most_new),
            std::mem::take(&mut self.missing),
            out,
        );
    }

    pub(super) fn has_numbers(&self) -> bool {
        self.packing.datagrams() > 0
    }
}

/// Both ends of a transport whose datagrams carry a number and the last number received.
#[derive(Default)]
pub(super) struct NumberAndAck {
    pub counters: [Counter; 2],
    waiting: [Unacknowledged; 2],
    paces: [Pace; 2],
    /// Each side's first acknowledgement, until it sends another. It may be a default, from before anything had come.
    first_acks: [Option<Option<u64>>; 2],
}

/// When a sender last sent, and a running mean of its gaps.
#[derive(Default)]
struct Pace {
    last: Option<Nanos>,
    usual_gap: Nanos,
}

impl Pace {
    /// How many packets would usually have been sent since the last.
    #[inline]
    fn due_since_last(&mut self, time: Nanos) -> i64 {
        let gap = self.last.replace(time).map_or(0, |last| time - last);
        let usual = self.usual_gap;
        self.usual_gap = usual + (gap.min(SECOND) - usual) / 16;
        if gap < SECOND / 4 {
            0
        } else {
            gap / usual.max(1)
        }
    }
}

impl NumberAndAck {
    pub(super) fn number(
        &mut self,
        side: Side,
        time: Nanos,
        number: u64,
        bits: u32,
        out: &mut Observations,
    ) -> Arrival {
        const NARROW_BITS: u32 = 10;
        let counter = &mut self.counters[side];
        // A narrow counter can go half way round during an outage, after which a new number would look old.
        if bits <= NARROW_BITS
            && self.paces[side].due_since_last(time) >= 1 << (bits - 2)
            && let Some(highest) = counter.highest
            && let ahead @ ..0 = distance(highest, number, bits)
        {
            out.lost((ahead + (1 << bits) - 1) as u64);
            *counter = Counter::default();
        }
        let arrival = counter.track(number, bits, out);
        if let Arrival::New(_) = arrival {
            self.waiting[side].sent(number, time);
        }
        arrival
    }

    pub(super) fn ack(&mut self, side: Side, time: Nanos, number: u64, out: &mut Observations) {
        let first = self.first_acks[side].get_or_insert(Some(number));
        *first = first.filter(|&it| it == number);
        if first.is_none() {
            out.round_trip(self.waiting[!side].acknowledged(number, time));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transports::Delivery;

    fn lost(numbers: impl IntoIterator<Item = u64>, bits: u32) -> usize {
        let (mut counter, mut out, mut lost) = (Counter::default(), Observations::default(), 0);
        for number in numbers {
            out.delivery = Delivery::default();
            counter.track(number, bits, &mut out);
            lost += usize::from(out.delivery.lost);
        }
        lost - out.found.len()
    }

    #[test]
    fn wrapping_and_reordering_are_not_loss() {
        assert_eq!(lost([254, 255, 1, 0, 2], 8), 0);
        assert_eq!(lost([254, 255, 2], 8), 2);
    }

    #[test]
    fn loss_is_counted_after_a_restart() {
        assert_eq!(
            lost((500..600).chain((1..50).filter(|&number| number != 40)), 16),
            1
        );
    }
}
