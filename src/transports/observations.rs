//! Where a decoder writes what each packet shows.

use crate::base::ids::PacketId;
use crate::base::show;
use crate::base::units::{MICROSECOND, Nanos, SECOND};
use crate::messages::Ledger;

/// A longer wait is an outage or a key that came round again, and says nothing of the path.
const MAX_ROUND_TRIP: Nanos = 10 * SECOND;

bitflags::bitflags! {
    /// What a transport says of one packet.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Marks: u8 {
        /// Arrived after a packet that was sent later.
        const LATE = 1;
        /// Carries data that already passed the capture point.
        const RESEND = 2;
        /// Carries new data that the sender repeats if, and only if, it seems lost.
        const RELIABLE = 4;
        /// Carries only acknowledgements or other upkeep of the transport.
        const UPKEEP = 8;
        /// Passed the capture point, but the receiver says that it never came.
        const LOST_LATER = 16;
        /// Asks for a connection, or grants one.
        const HANDSHAKE = 32;
        /// Ends the connection in good order.
        const GOODBYE = 64;
        /// Turns a connection down.
        const REFUSAL = 128;
    }
}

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

/// What is found out about one conversation, packet by packet.
#[derive(Default)]
pub struct Observations {
    /// The packet being tracked, and what has been found out about it.
    pub packet: u32,
    pub delivery: Delivery,
    /// Earlier packets that counted one datagram as lost which has now turned up.
    pub found: Vec<u32>,
    /// Earlier packets of the other side that this one says never came.
    pub missed: Vec<u32>,
    pub ledger: Ledger,
    pub close_reasons: Vec<CloseReason>,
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
        if self.close_reasons.len() < MOST_REASONS
            && !self.close_reasons.last().is_some_and(is_repeat)
        {
            let text = String::from_utf8_lossy(&text[..text.len().min(LONGEST_TEXT)]);
            let text = (!text.is_empty()).then(|| show::inert(&text));
            self.close_reasons.push(CloseReason { time, code, text });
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
        }
    }
}
