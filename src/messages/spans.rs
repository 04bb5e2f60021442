//! The place of each message, packed into two or three bytes, so that a capture of any size can keep them all.

use std::ops::Range;

use super::{MessageKind, MessageKinds};
use crate::base::ids::PacketId;

/// A stretch of one packet's payload that belongs to one message.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Span {
    pub packet: PacketId,
    pub kind: MessageKind,
    /// With the message's own header. For [`MessageKind::HEADERS`], only the length has meaning.
    pub bits: Range<u32>,
    /// Where that header ends.
    pub body_bit: u32,
    /// The bits of the whole message if it starts here and is not sent again, and otherwise 0.
    pub message_bits: u32,
    pub is_reliable: bool,
    /// Its body is that of the last message of its kind.
    pub is_unchanged: bool,
}

// A record starts with a varint of its kind and these three bits. What they call for follows, in this order.
const HAS_STEP: u32 = 1;
const HAS_LEN: u32 = 2;
const HAS_FLAGS: u32 = 4;
const KIND_SHIFT: u32 = 3;

// The flags. The first three call for a varint each.
const HAS_GAP: u8 = 1;
const HAS_HEADER_LEN: u8 = 2;
const HAS_MESSAGE_BITS: u8 = 4;
/// The message is just this span.
const IS_WHOLE: u8 = 8;
const IS_RELIABLE: u8 = 16;
const IS_UNCHANGED: u8 = 32;

/// Reading can start only at a block, which costs some 40 bytes. Finding one packet unpacks half of one.
const SPANS_IN_A_BLOCK: u32 = 256;

/// What a record need not repeat from the last one like it.
#[derive(Clone, Copy, Default)]
struct SpanPattern {
    /// From the end of the packet's last span.
    gap: u32,
    len: u32,
    header_len: u32,
    /// Only those that describe the span.
    flags: u8,
}

/// What the writer and the reader both know of a block's records so far.
#[derive(Clone, Default)]
struct SpanContext {
    packet: PacketId,
    end: u32,
    /// By the kind's low bits, and by whether it is its packet's first span.
    patterns: [SpanPattern; 16],
}

impl SpanContext {
    /// Goes on by so many packet ids, and returns the pattern for a span of this kind.
    #[inline(always)]
    fn advance(&mut self, step: u32, kind: MessageKind) -> &mut SpanPattern {
        self.packet.0 += step;
        if step > 0 {
            self.end = 0;
        }
        &mut self.patterns[kind.index() % 8 * 2 + usize::from(step > 0)]
    }
}

/// Whole packets' records, from `at` up to the next block.
#[derive(Clone, Copy)]
struct SpanBlock {
    first: PacketId,
    at: usize,
}

/// The spans of one direction of a conversation.
#[derive(Clone, Default)]
pub struct SpanList {
    blocks: Vec<SpanBlock>,
    records: Vec<u8>,
    /// The newest block's context and its number of spans, until the list is finished.
    writing: Option<Box<(SpanContext, u32)>>,
    /// Spans of earlier packets, such as fragments whose message has only now come whole.
    late: Vec<Span>,
    /// By the kind that was recorded, the one that it turned out to be. Later kinds are themselves.
    true_kinds: Vec<MessageKind>,
}

/// Most lengths are whole bytes, and then take three bits less.
#[inline]
fn put_bits(records: &mut Vec<u8>, bits: u32) {
    put(records, bits.rotate_right(3));
}

#[inline(always)]
fn take_bits(records: &mut &[u8]) -> Option<u32> {
    Some(take(records)?.rotate_left(3))
}

#[inline]
fn put(records: &mut Vec<u8>, mut value: u32) {
    while value >= 0x80 {
        records.push(value as u8 | 0x80);
        value >>= 7;
    }
    records.push(value as u8);
}

#[inline(always)]
fn take(records: &mut &[u8]) -> Option<u32> {
    let (mut value, mut shift) = (0, 0);
    loop {
        let byte = *records.split_off_first()?;
        value |= u32::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
        shift += 7;
    }
}

impl SpanList {
    #[inline]
    pub fn push(&mut self, span: &Span) {
        /// No record is longer.
        const LONGEST_RECORD: usize = 32;
        let writing = self.writing.get_or_insert_default();
        let (context, count) = &mut **writing;
        if span.packet < context.packet {
            return self.push_late(span);
        }
        if self.blocks.is_empty() || *count >= SPANS_IN_A_BLOCK && span.packet > context.packet {
            let (first, at) = (span.packet, self.records.len());
            self.blocks.push(SpanBlock { first, at });
            (*context, *count) = (SpanContext::default(), 0);
            context.packet = first;
        }
        *count += 1;
        let records = &mut self.records;
        if records.capacity() - records.len() < LONGEST_RECORD {
            // By a quarter and not by double, since thousands of lists grow at once.
            records.reserve_exact(records.len() / 4 + 4 * LONGEST_RECORD);
        }
        write(span, context, records);
    }

    #[cold]
    fn push_late(&mut self, span: &Span) {
        /// Sorting them in costs a pass over the list, so it waits until they take as much room as that.
        const FEWEST: usize = 4096;
        self.late.push(span.clone());
        if self.late.len() > FEWEST.max(self.records.len() / size_of::<Span>()) {
            self.sort_in_late();
        }
    }

    fn sort_in_late(&mut self) {
        if !self.late.is_empty() {
            *self = self.repacked(PacketId(0));
        }
    }

    /// A copy of the spans from the packet `first` on, in order, with ids that count from there.
    pub(super) fn repacked(&self, first: PacketId) -> Self {
        let mut late: Vec<&Span> = self.late.iter().filter(|it| it.packet >= first).collect();
        late.sort_by_key(|span| span.packet);
        let mut late = late.into_iter().cloned().peekable();
        let mut list = Self::default();
        let mut push = |span: Span| {
            let packet = PacketId(span.packet.0 - first.0);
            list.push(&Span { packet, ..span });
        };
        for span in self.all().between(first, PacketId(u32::MAX)).iter() {
            while let Some(earlier) = late.next_if(|late| late.packet < span.packet) {
                push(earlier);
            }
            push(span);
        }
        late.for_each(push);
        list
    }

    /// From now on, the spans of `kind` are of `true_kind`. The list must be finished.
    pub(super) fn replace(&mut self, kind: MessageKind, true_kind: MessageKind) {
        let known = self.true_kinds.len();
        self.true_kinds
            .extend((known..=kind.index()).map(|it| MessageKind(it as u16)));
        self.true_kinds[kind.index()] = true_kind;
    }

    /// No more may be pushed after this.
    pub(super) fn finish(&mut self) {
        self.sort_in_late();
        self.writing = None;
        self.blocks.shrink_to_fit();
        self.records.shrink_to_fit();
    }

    /// Frees most of what lies before the packet.
    pub(super) fn forget_before(&mut self, first: PacketId) {
        self.late.retain(|span| span.packet >= first);
        let earlier = self.blocks.partition_point(|block| block.first <= first);
        self.blocks.drain(..earlier.saturating_sub(1));
        let unused = self.blocks.first().map_or(0, |block| block.at);
        self.records.drain(..unused);
        self.blocks.iter_mut().for_each(|block| block.at -= unused);
    }

    /// It must be finished.
    pub fn all(&self) -> Spans<'_> {
        Spans {
            blocks: &self.blocks,
            records: &self.records,
            true_kinds: &self.true_kinds,
            first: PacketId(0),
            last: PacketId(u32::MAX),
        }
    }
}

#[inline(always)]
fn write(span: &Span, context: &mut SpanContext, records: &mut Vec<u8>) {
    let step = span.packet.0 - context.packet.0;
    let end = if step > 0 { 0 } else { context.end };
    let len = span.bits.end.wrapping_sub(span.bits.start);
    let has_place = span.kind != MessageKind::HEADERS;
    let is_whole = span.message_bits == len;
    let flag = |is_set: bool, flag: u8| if is_set { flag } else { 0 };
    let now = SpanPattern {
        gap: u32::from(has_place) * span.bits.start.wrapping_sub(end),
        len,
        header_len: u32::from(has_place) * span.body_bit.wrapping_sub(span.bits.start),
        flags: flag(is_whole, IS_WHOLE)
            | flag(span.is_reliable, IS_RELIABLE)
            | flag(span.is_unchanged, IS_UNCHANGED),
    };
    let before = std::mem::replace(context.advance(step, span.kind), now);
    if has_place {
        context.end = span.bits.end;
    }
    let flags = now.flags
        | flag(now.gap != before.gap, HAS_GAP)
        | flag(now.header_len != before.header_len, HAS_HEADER_LEN)
        | flag(!is_whole && span.message_bits > 0, HAS_MESSAGE_BITS);
    let (has_len, has_flags) = (len != before.len, flags != before.flags);
    let head = u32::from(span.kind.0) << KIND_SHIFT
        | (u32::from(step > 0) * HAS_STEP)
        | (u32::from(has_len) * HAS_LEN)
        | (u32::from(has_flags) * HAS_FLAGS);
    put(records, head);
    if step > 0 {
        put(records, step);
    }
    if has_len {
        put_bits(records, len);
    }
    if has_flags {
        records.push(flags);
        let values = [now.gap, now.header_len, span.message_bits];
        for (flag, value) in [HAS_GAP, HAS_HEADER_LEN, HAS_MESSAGE_BITS]
            .into_iter()
            .zip(values)
        {
            if flags & flag != 0 {
                put_bits(records, value);
            }
        }
    }
}

#[inline(always)]
fn read(context: &mut SpanContext, records: &mut &[u8]) -> Option<Span> {
    let head = take(records)?;
    let kind = MessageKind((head >> KIND_SHIFT) as u16);
    let step = if head & HAS_STEP == 0 {
        0
    } else {
        take(records)?
    };
    let pattern = context.advance(step, kind);
    if head & HAS_LEN != 0 {
        pattern.len = take_bits(records)?;
    }
    let mut message_bits = 0;
    if head & HAS_FLAGS != 0 {
        let flags = *records.split_off_first()?;
        pattern.flags = flags & (IS_WHOLE | IS_RELIABLE | IS_UNCHANGED);
        let values = [&mut pattern.gap, &mut pattern.header_len, &mut message_bits];
        for (flag, value) in [HAS_GAP, HAS_HEADER_LEN, HAS_MESSAGE_BITS]
            .into_iter()
            .zip(values)
        {
            if flags & flag != 0 {
                *value = take_bits(records)?;
            }
        }
    }
    let SpanPattern {
        gap,
        len,
        header_len,
        flags,
    } = *pattern;
    let mut start = 0;
    if kind != MessageKind::HEADERS {
        start = context.end.wrapping_add(gap);
        context.end = start.wrapping_add(len);
    }
    Some(Span {
        packet: context.packet,
        kind,
        bits: start..start.wrapping_add(len),
        body_bit: start.wrapping_add(header_len),
        message_bits: if flags & IS_WHOLE == 0 {
            message_bits
        } else {
            len
        },
        is_reliable: flags & IS_RELIABLE != 0,
        is_unchanged: flags & IS_UNCHANGED != 0,
    })
}

/// Some packets' part of a [`SpanList`].
#[derive(Clone, Copy, Default)]
pub struct Spans<'a> {
    /// From the one that may hold `first`.
    blocks: &'a [SpanBlock],
    records: &'a [u8],
    true_kinds: &'a [MessageKind],
    first: PacketId,
    last: PacketId,
}

impl<'a> Spans<'a> {
    pub fn is_empty(self) -> bool {
        self.iter().next().is_none()
    }

    /// Those of the packets from `first` to `last`.
    pub fn between(self, first: PacketId, last: PacketId) -> Self {
        let earlier = self.blocks.partition_point(|block| block.first <= first);
        Self {
            blocks: &self.blocks[earlier.saturating_sub(1)..],
            first: self.first.max(first),
            last: self.last.min(last),
            ..self
        }
    }

    /// Those that start a message of the type with this name.
    pub fn starting(
        self,
        kinds: &MessageKinds,
        name: &str,
    ) -> impl Iterator<Item = Span> + Clone + use<'a> {
        let named = kinds.messages().filter(|&(_, own)| own == name);
        let named: Vec<MessageKind> = named.map(|(kind, _)| kind).collect();
        (self.iter())
            .filter(move |span| span.message_bits > 0 && named.binary_search(&span.kind).is_ok())
    }

    /// In the order of their bits. For many packets in a row, [`Self::iter`] is far quicker.
    pub fn of_packet(self, packet: PacketId) -> Vec<Span> {
        let mut spans: Vec<Span> = self.between(packet, packet).iter().collect();
        spans.sort_by_key(|span| span.bits.start);
        spans
    }

    /// In the order of their packets, and within one in the order in which they were read.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Span> + Clone + use<'a> {
        Unpacking {
            rest: self,
            records: &[],
            context: SpanContext::default(),
        }
    }
}

#[derive(Clone)]
struct Unpacking<'a> {
    /// The blocks that have not been begun.
    rest: Spans<'a>,
    /// What is left of the current block.
    records: &'a [u8],
    context: SpanContext,
}

impl Iterator for Unpacking<'_> {
    type Item = Span;

    #[inline(always)]
    fn next(&mut self) -> Option<Span> {
        let rest = &mut self.rest;
        loop {
            if self.records.is_empty() {
                let block = rest.blocks.split_off_first()?;
                let end = rest
                    .blocks
                    .first()
                    .map_or(rest.records.len(), |next| next.at);
                self.records = &rest.records[block.at..end];
                self.context = SpanContext::default();
                self.context.packet = block.first;
            }
            let span = read(&mut self.context, &mut self.records)?;
            if span.packet > rest.last {
                return None;
            }
            if span.packet >= rest.first {
                let kind = *rest.true_kinds.get(span.kind.index()).unwrap_or(&span.kind);
                return Some(Span { kind, ..span });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_spans_come_back_as_they_were() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut list, mut expected, mut end) = (SpanList::default(), Vec::new(), 0);
        for step in 0..50_000 {
            let mut number =
                |likely: u32| [likely, likely, 0, random.u32(..1 << 20)][random.usize(..4)];
            let (start, len) = (number(end), number(8));
            end = start + len;
            let span = Span {
                kind: MessageKind((number(9) as u16).max(2)),
                bits: start..end,
                body_bit: number(start),
                message_bits: number(len),
                is_reliable: number(0) > 0,
                is_unchanged: number(0) > 0,
                packet: PacketId(step / 20 + number(0) % 3),
            };
            list.push(&span);
            expected.push(span);
            if step == 2500 {
                list.forget_before(PacketId(100));
            }
        }
        list.finish();
        expected.sort_by_key(|span| span.packet);
        for (first, last) in [(100, u32::MAX), (777, 777), (1000, 1900)] {
            let wanted = |span: &&Span| (first..=last).contains(&span.packet.0);
            let spans = list.all().between(PacketId(first), PacketId(last));
            assert!(spans.iter().eq(expected.iter().filter(wanted).cloned()));
        }
    }

    #[test]
    fn a_one_byte_message_takes_about_two_bytes_whatever_its_type() {
        let mut list = SpanList::default();
        for at in 0..100_000 {
            let start = at % 100 * 8;
            list.push(&Span {
                packet: PacketId(at / 100),
                kind: MessageKind(at as u16 % 256),
                bits: start..start + 8,
                body_bit: start + 8,
                message_bits: 8,
                ..Span::default()
            });
        }
        assert!(list.records.len() + size_of_val(&list.blocks[..]) < 240_000);
    }
}
