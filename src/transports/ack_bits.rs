//! Loss past the capture point, from the bits that say which packets before an acknowledged one have arrived.

use std::collections::VecDeque;

use super::flow::distance;
use super::{Marks, Observations};

/// More than a game sends in the longest round trip.
const MOST_UNCONFIRMED: usize = 512;

/// An acknowledgement, and its bits.
#[derive(Clone, Copy)]
pub(super) struct AckWindow {
    pub ack: u64,
    pub number_bits: u32,
    pub history: u64,
    pub history_bits: u32,
}

struct Unconfirmed {
    number: u64,
    packet: u32,
    is_marked: bool,
}

/// One sender's packets that its peer has not confirmed.
#[derive(Default)]
pub(super) struct AckBits {
    unconfirmed: VecDeque<Unconfirmed>,
    last_ack: Option<u64>,
    /// The lowest bit is that of the packet before the acknowledged one in most games, and in some, such as those on
    /// `reliable`, that of the acknowledged one itself. Then it is never clear.
    was_lowest_clear: bool,
    starts_at_ack: bool,
    /// The packets that were settled, and those of them that no bit reached.
    settled: u64,
    passed_over: u64,
}

impl AckBits {
    /// A peer that answers too seldom says nothing of some packets.
    pub(super) fn covers_all(&self) -> bool {
        self.passed_over * 100 <= self.settled
    }

    #[inline]
    pub(super) fn sent(&mut self, number: u64, packet: u32) {
        if self.unconfirmed.len() == MOST_UNCONFIRMED {
            self.unconfirmed.pop_front();
        }
        self.unconfirmed.push_back(Unconfirmed {
            number,
            packet,
            is_marked: false,
        });
    }

    #[inline]
    pub(super) fn acknowledged(&mut self, window: AckWindow, out: &mut Observations) {
        let age = |number: u64| distance(number, window.ack, window.number_bits);
        let bit = |at: i64| {
            (0..window.history_bits.into())
                .contains(&at)
                .then(|| window.history >> at & 1 == 1)
        };
        // Before its first packet has come, a receiver has nothing to name.
        if self.last_ack.is_none() && window.history == 0 {
            return;
        }
        let step = self.last_ack.map_or(0, age);
        if step < 0 && step > -i64::from(window.history_bits) {
            return;
        }
        let is_first = self.last_ack.replace(window.ack).is_none();
        self.was_lowest_clear |= window.history & 1 == 0;
        // The packet that was acknowledged last has arrived, so its bit cannot be clear.
        let is_contradicted = bit(step - 1) == Some(false);
        let starts_at_ack = (self.starts_at_ack || is_contradicted) && !self.was_lowest_clear;
        if std::mem::replace(&mut self.starts_at_ack, starts_at_ack) != starts_at_ack {
            // Each of these stands for its neighbour, which has been settled.
            self.unconfirmed.retain(|it| !it.is_marked);
        }
        let first = i64::from(!self.starts_at_ack);
        let mut at = 0;
        while let Some(sent) = self
            .unconfirmed
            .get_mut(at)
            .filter(|it| age(it.number) >= 0)
        {
            let has_arrived = if age(sent.number) == 0 {
                Some(true)
            } else {
                bit(age(sent.number) - first)
            };
            match has_arrived {
                Some(false) if sent.is_marked => {}
                Some(false) => out.amend_peers(sent.packet, Marks::LOST_LATER, true),
                Some(true) if sent.is_marked => {
                    out.amend_peers(sent.packet, Marks::LOST_LATER, false)
                }
                Some(true) => {}
                // The receiver passed over more than its bits reach, which it does only when all of those are lost.
                None if !sent.is_marked && !is_first && window.history >> (1 - first) == 0 => {
                    out.amend_peers(sent.packet, Marks::LOST_LATER, true)
                }
                None => self.passed_over += u64::from(!sent.is_marked && !is_first),
            }
            if has_arrived == Some(false) {
                sent.is_marked = true;
                at += 1;
            } else {
                self.unconfirmed.remove(at);
                self.settled += 1;
            }
        }
    }
}
