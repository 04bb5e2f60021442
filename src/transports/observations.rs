//! Where a decoder writes what each packet shows.

use super::Marks;
use super::resends::{Resends, Transmission};
use crate::base::ids::PacketId;
use crate::base::show;
use crate::base::side::Side;
use crate::base::units::{MICROSECOND, Nanos, SECOND, TimeRange};
use crate::messages::Ledger;

/// A longer wait is an outage or a key that came round again, and says nothing of the path.
const MAX_ROUND_TRIP: Nanos = 10 * SECOND;

/// What one packet shows of loss, resends and round trips.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Delivery {
    /// The time since the packet that this one acknowledges, or 0.
    pub round_trip_micros: u32,
    pub marks: Marks,
    /// Datagrams missing just before this one.
    pub lost: u16,
    pub voice_len: u16,
}

/// What a goodbye or a refusal gives as its reason.
#[derive(Clone, Debug, PartialEq)]
pub struct CloseReason {
    pub time: Nanos,
    /// In our own words, such as "code 4001".
    pub code: String,
    /// The sender's words, which are private.
    pub text: Option<String>,
}

/// What a conversation has shown that belongs to no one packet. Pairs are by side.
#[derive(Clone, Default)]
pub struct ConversationLog {
    pub close_reasons: Vec<CloseReason>,
    /// The times for which a reliable message, and all behind it, waited for a resend.
    pub waits: [Vec<TimeRange>; 2],
    /// The acknowledgements of its reliable messages were read, so a needless resend shows.
    pub judges_resends: [bool; 2],
}

/// A change to the marks of a packet that has passed.
pub struct Amendment {
    pub side: Side,
    pub packet: u32,
    pub marks: Marks,
    pub is_set: bool,
}

/// One copy of a reliable message.
pub struct ReliableSend {
    pub packet: u32,
    /// Its channel in the upper half, and its number in the lower.
    pub key: u64,
    pub is_repeat: bool,
    /// How much of the game's data it is: its bytes where the transport may pack several messages into one, and else 1.
    pub size: usize,
}

/// What is found out about one conversation, packet by packet.
#[derive(Default)]
pub struct Observations {
    /// The packet being tracked, and what has been found out about it.
    pub packet: u32,
    pub(super) side: Side,
    pub(super) time: Nanos,
    pub delivery: Delivery,
    /// Earlier packets that counted one datagram as lost which has now turned up.
    pub found: Vec<u32>,
    pub amendments: Vec<Amendment>,
    pub ledger: Ledger,
    pub log: ConversationLog,
    /// Only if they are asked for.
    pub reliable_sends: Option<Vec<ReliableSend>>,
    /// By side. Most conversations have no reliable messages.
    resends: Option<Box<[Resends; 2]>>,
    pub(super) reads_messages: bool,
}

impl Observations {
    /// `None` if no message was read.
    pub fn into_ledger(mut self) -> Option<Ledger> {
        self.ledger.finish();
        (self.reads_messages && self.ledger.has_messages()).then_some(self.ledger)
    }

    /// The same for the packets from `first` on, while reading goes on.
    pub fn ledger_from(&self, first: PacketId) -> Option<Ledger> {
        self.reads_messages
            .then(|| self.ledger.tail(first))
            .filter(Ledger::has_messages)
    }

    #[inline]
    pub(super) fn mark(&mut self, marks: Marks) {
        self.delivery.marks |= marks;
    }

    /// Marks a goodbye or a refusal that gives a reason.
    #[cold]
    pub(super) fn close(&mut self, mark: Marks, time: Nanos, code: String, text: &[u8]) {
        /// A socket is seldom used for a second session, but a goodbye is often repeated.
        const MOST_REASONS: usize = 64;
        const LONGEST_TEXT: usize = 120;
        self.mark(mark);
        let is_repeat = |last: &CloseReason| time - last.time < SECOND;
        if self.log.close_reasons.len() < MOST_REASONS
            && !self.log.close_reasons.last().is_some_and(is_repeat)
        {
            let text = String::from_utf8_lossy(&text[..text.len().min(LONGEST_TEXT)]);
            let text = (!text.is_empty()).then(|| show::inert(&text));
            self.log
                .close_reasons
                .push(CloseReason { time, code, text });
        }
    }

    /// This datagram was counted as lost at the packet `gap`. It is found once, however many of its messages show that.
    #[inline]
    pub(super) fn came_late(&mut self, gap: Option<u32>) {
        if !self.delivery.marks.contains(Marks::LATE) {
            self.found.extend(gap);
        }
        self.mark(Marks::LATE);
    }

    /// Several counters in one datagram may each show the same gap, so the largest stands.
    #[inline]
    pub(super) fn lost(&mut self, datagrams: u64) {
        self.delivery.lost = self
            .delivery
            .lost
            .max(datagrams.min(u16::MAX.into()) as u16);
    }

    #[inline]
    pub(super) fn round_trip(&mut self, time: Option<Nanos>) {
        if let Some(time @ 0..MAX_ROUND_TRIP) = time {
            self.delivery.round_trip_micros =
                ((time + MICROSECOND / 2) / MICROSECOND).max(1) as u32;
            if let Some(resends) = &mut self.resends {
                resends[!self.side].timed(time);
            }
        }
    }

    /// Sets or clears marks on an earlier packet of the other side.
    pub(super) fn amend_peers(&mut self, packet: u32, marks: Marks, is_set: bool) {
        let side = !self.side;
        self.amendments.push(Amendment {
            side,
            packet,
            marks,
            is_set,
        });
    }

    /// Takes a reliable message of this packet. `key` tells it from the sender's others, and `stamp` from its other copies.
    #[inline]
    pub(super) fn reliable(&mut self, key: u64, stamp: Option<u64>, is_repeat: bool) {
        if let Some(sends) = &mut self.reliable_sends {
            sends.push(ReliableSend {
                packet: self.packet,
                key,
                is_repeat,
                size: 1,
            });
        }
        let copy = Transmission {
            time: self.time,
            packet: self.packet,
            stamp,
        };
        let resends = &mut self.resends.get_or_insert_default()[self.side];
        if is_repeat {
            resends.resent(key, copy);
            self.take_fates(self.side);
        } else {
            resends.sent(key, copy);
        }
    }

    /// Gives the latest reliable message its [size](ReliableSend::size) in bytes.
    #[inline]
    pub(super) fn size_reliable(&mut self, bytes: usize) {
        if let Some(send) = self.reliable_sends.as_mut().and_then(|it| it.last_mut()) {
            send.size = bytes;
        }
    }

    /// This side's reliable messages so far.
    pub(super) fn own_resends(&self) -> Option<&Resends> {
        Some(&self.resends.as_ref()?[self.side])
    }

    /// Takes what this packet says of the other side's reliable messages. `read` gets those, and the time.
    #[inline]
    pub(super) fn acknowledge(&mut self, read: impl FnOnce(&mut Resends, Nanos)) {
        if let Some(resends) = &mut self.resends {
            let peers = &mut resends[!self.side];
            read(peers, self.time);
            self.log.judges_resends[!self.side] = peers.has_read_ack;
            if !peers.fates.marks.is_empty() || !peers.fates.waits.is_empty() {
                self.take_fates(!self.side);
            }
        }
    }

    #[cold]
    fn take_fates(&mut self, side: Side) {
        let fates = self
            .resends
            .as_mut()
            .map(|it| std::mem::take(&mut it[side].fates))
            .unwrap_or_default();
        for (packet, marks) in fates.marks {
            if packet == self.packet {
                self.mark(marks);
            } else {
                self.amendments.push(Amendment {
                    side,
                    packet,
                    marks,
                    is_set: true,
                });
            }
        }
        let cleared = fates.cleared.into_iter().map(|(packet, marks)| Amendment {
            side,
            packet,
            marks,
            is_set: false,
        });
        self.amendments.extend(cleared);
        fates
            .waits
            .into_iter()
            .for_each(|wait| self.log.add_wait(side, wait));
    }

    /// This packet brings a reliable message that those behind it have waited for since `gap_time`.
    pub(super) fn fills_gap(&mut self, gap_time: Nanos) {
        /// What comes sooner was only overtaken.
        const SOONEST_RESEND: Nanos = SECOND / 50;
        if self.time - gap_time < SOONEST_RESEND {
            return;
        }
        self.mark(Marks::FILLS_GAP);
        self.log
            .add_wait(self.side, TimeRange::new(gap_time, self.time));
    }
}

impl ConversationLog {
    fn add_wait(&mut self, side: Side, wait: TimeRange) {
        match self.waits[side].last_mut() {
            Some(last) if wait.start >= last.start && wait.end <= last.end => {}
            Some(last) if wait.start <= last.start && wait.end >= last.end => *last = wait,
            _ => self.waits[side].push(wait),
        }
    }
}
