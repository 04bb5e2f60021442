//! One conversation's account of its bytes.

use std::hash::BuildHasher;
use std::ops::Range;

use super::{MessageKind, MessageKinds, MessageLog, Plaintext, Span, SpanList};
use crate::base::ids::PacketId;
use crate::base::side::Side;
use crate::base::units::Nanos;

/// A stretch of one packet's payload.
#[derive(Clone, Copy, Debug)]
pub struct PayloadRange {
    pub packet: PacketId,
    pub at: u32,
    pub len: u32,
    /// Bytes before `at` that only this piece needs, and so count with its message.
    pub header_len: u32,
}

impl PayloadRange {
    /// With its header.
    #[inline]
    pub(super) fn bits(self) -> Range<u32> {
        (self.at - self.header_len) * 8..(self.at + self.len) * 8
    }
}

/// The sums of one kind's spans.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct MessageTally {
    pub bits: u64,
    /// Without resends.
    pub first_bits: u64,
    pub count: u32,
    pub packets: u32,
    pub reliable: u32,
    pub unchanged: u32,
    pub largest_bits: u32,
    /// The last packet's id, plus one.
    last_packet: u32,
    last_body: u32,
}

impl MessageTally {
    #[inline]
    pub fn add(&mut self, span: &Span) {
        let starts = span.message_bits > 0;
        self.bits += span.bits.len() as u64;
        self.count += u32::from(starts);
        self.first_bits += u64::from(span.message_bits);
        self.reliable += u32::from(starts & span.is_reliable);
        self.unchanged += u32::from(starts & span.is_unchanged);
        self.largest_bits = self.largest_bits.max(span.message_bits);
        self.packets += u32::from(self.last_packet != span.packet.0 + 1);
        self.last_packet = span.packet.0 + 1;
    }

    pub fn merge(&mut self, other: &Self) {
        self.bits += other.bits;
        self.count += other.count;
        self.first_bits += other.first_bits;
        self.packets += other.packets;
        self.reliable += other.reliable;
        self.unchanged += other.unchanged;
        self.largest_bits = self.largest_bits.max(other.largest_bits);
    }

    /// Takes a part of itself off. The largest message stays what it was.
    pub fn remove(&mut self, part: &Self) {
        self.bits = self.bits.saturating_sub(part.bits);
        self.first_bits = self.first_bits.saturating_sub(part.first_bits);
        self.count = self.count.saturating_sub(part.count);
        self.packets = self.packets.saturating_sub(part.packets);
        self.reliable = self.reliable.saturating_sub(part.reliable);
        self.unchanged = self.unchanged.saturating_sub(part.unchanged);
    }

    /// Only its bytes and packets.
    pub fn without_messages(self) -> Self {
        Self {
            bits: self.bits,
            packets: self.packets,
            ..Self::default()
        }
    }

    pub fn bytes(&self) -> f64 {
        self.bits as f64 / 8.0
    }
}

/// One conversation's messages: their types, each type's sums, and each message's place.
#[derive(Clone, Default)]
pub struct Ledger {
    pub kinds: MessageKinds,
    /// By side, then by kind.
    pub tallies: [Vec<MessageTally>; 2],
    /// By side.
    pub spans: [SpanList; 2],
    /// Its messages came through a reader, so they may be split, masked or compressed in their packets.
    pub has_units: bool,
    pub text: Plaintext,
    /// Copying messages costs too much to do unasked, so there are none unless an empty log is put here first.
    pub log: Option<Box<MessageLog>>,
    /// The packet that is being read.
    packet: PacketId,
    side: Side,
    /// Bytes of outer protocols before the one that is being read.
    pub offset: usize,
    claimed_bits: usize,
}

impl Ledger {
    #[inline]
    pub fn begin(&mut self, packet: PacketId, side: Side, time: Nanos) {
        if let Some(log) = &mut self.log {
            log.time = time;
        }
        self.packet = packet;
        self.side = side;
        self.offset = 0;
        self.claimed_bits = 0;
    }

    /// What nobody claimed is the transport's headers, as far as the capture holds it.
    #[inline]
    pub fn end(&mut self, stored_len: usize) {
        let unclaimed = (stored_len * 8).saturating_sub(self.claimed_bits) as u32;
        if unclaimed > 0 {
            self.record(Span {
                packet: self.packet,
                kind: MessageKind::HEADERS,
                bits: 0..unclaimed,
                ..Span::default()
            });
        }
    }

    /// Takes bytes of this packet, to be charged later. Those that never are count as unknown.
    #[inline]
    pub fn claim(&mut self, bytes: Range<usize>) -> PayloadRange {
        self.claimed_bits += bytes.len() * 8;
        PayloadRange {
            packet: self.packet,
            at: (self.offset + bytes.start) as u32,
            len: bytes.len() as u32,
            header_len: 0,
        }
    }

    /// Keeps the decrypted text that starts at the protocol being read.
    pub fn reveal(&mut self, text: &[u8]) {
        self.text.push(self.packet, self.offset as u32, text);
    }

    /// Bytes of this packet that are no message.
    #[inline]
    pub fn charge(&mut self, kind: MessageKind, bytes: Range<usize>) {
        let origin = self.claim(bytes);
        self.charge_earlier(kind, origin);
    }

    #[inline]
    pub fn charge_earlier(&mut self, kind: MessageKind, origin: PayloadRange) {
        let bits = origin.bits();
        if !bits.is_empty() {
            self.record(Span {
                packet: origin.packet,
                kind,
                bits,
                body_bit: origin.at * 8,
                ..Span::default()
            });
        }
    }

    /// A message, or a part of one, in this packet. `span` has its bits from the start of the protocol being read.
    #[inline]
    pub fn message(&mut self, span: Span) {
        let shift = self.offset as u32 * 8;
        self.claimed_bits += span.bits.len();
        self.record(Span {
            packet: self.packet,
            bits: shift + span.bits.start..shift + span.bits.end,
            body_bit: shift + span.body_bit,
            ..span
        });
    }

    /// Whether a new message's body is the same as the last of its kind.
    #[inline]
    pub fn repeats(&mut self, kind: MessageKind, body: &[u8]) -> bool {
        /// A shorter body is the same by chance, and costs less than saying that it is.
        const SHORTEST: usize = 8;
        let hash = foldhash::fast::FixedState::with_seed(0).hash_one(body) as u32;
        std::mem::replace(&mut self.tally(kind).last_body, hash) == hash && body.len() >= SHORTEST
    }

    #[inline]
    fn tally(&mut self, kind: MessageKind) -> &mut MessageTally {
        let tallies = &mut self.tallies[self.side];
        if tallies.len() <= kind.index() {
            tallies.resize(kind.index() + 1, MessageTally::default());
        }
        &mut tallies[kind.index()]
    }

    #[inline(always)]
    pub(super) fn record(&mut self, span: Span) {
        self.tally(span.kind).add(&span);
        self.spans[self.side].push(&span);
        if let Some(log) = &mut self.log {
            log.place(self.side, &span);
        }
    }

    /// Moves what was charged to each stand-in to the kind that it stands for.
    fn replace_stand_ins(&mut self) {
        let stand_ins = &self.kinds.stand_ins;
        if stand_ins.is_empty() {
            return;
        }
        for tallies in &mut self.tallies {
            for (stand_in, kind) in stand_ins {
                if let Some(tally) = tallies.get_mut(stand_in.index()).map(std::mem::take) {
                    tallies.resize(tallies.len().max(kind.index() + 1), MessageTally::default());
                    tallies[kind.index()].merge(&tally);
                }
            }
        }
        for spans in &mut self.spans {
            for (&stand_in, &kind) in stand_ins {
                spans.replace(stand_in, kind);
            }
        }
    }

    /// Of both sides.
    pub fn total(&self, kind: MessageKind) -> MessageTally {
        let mut sum = MessageTally::default();
        self.tallies
            .iter()
            .filter_map(|it| it.get(kind.index()))
            .for_each(|it| sum.merge(it));
        sum
    }

    pub fn finish(&mut self) {
        self.finish_spans();
        self.replace_stand_ins();
        let mut kinds = std::mem::take(&mut self.kinds);
        kinds.settle(|kind| {
            let total = self.total(kind);
            (total.count, total.first_bits)
        });
        self.kinds = kinds;
        self.tallies.iter_mut().for_each(Vec::shrink_to_fit);
    }

    /// The slow part of finishing, which may be done ahead.
    pub fn finish_spans(&mut self) {
        self.spans.iter_mut().for_each(SpanList::finish);
    }

    pub fn forget_spans_before(&mut self, first: PacketId) {
        for spans in &mut self.spans {
            spans.forget_before(first);
        }
        self.text = self.text.tail(first, 0);
    }

    /// A finished account of the packets from `first` on, with ids that count from there. Its names rest on all packets.
    pub fn tail(&self, first: PacketId) -> Self {
        let mut tail = Self {
            kinds: self.kinds.clone(),
            tallies: self.tallies.clone(),
            spans: self.spans.each_ref().map(|spans| spans.repacked(first)),
            log: self.log.as_ref().map(|log| log.tail(first)),
            text: self.text.tail(first, first.0),
            ..*self
        };
        tail.finish();
        for (spans, tallies) in tail.spans.iter().zip(&mut tail.tallies) {
            tallies.fill(MessageTally::default());
            for span in spans.all().iter() {
                tallies[span.kind.index()].add(&span);
            }
        }
        tail
    }

    pub fn has_messages(&self) -> bool {
        self.tallies
            .iter()
            .any(|tallies| MessageKind(tallies.len().saturating_sub(1) as u16).is_message())
    }
}
