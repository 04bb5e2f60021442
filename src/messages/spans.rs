//! The place of each message, packed. A message may be a single byte, so its record must not be much more.

use std::ops::Range;

use super::{Kind, Kinds};
use crate::units::ids::PacketId;

/// A stretch of one packet's payload that belongs to one message.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Span {
    pub packet: PacketId,
    pub kind: Kind,
    /// With the message's own header. For [`Kind::HEADERS`], only the length has meaning.
    pub bits: Range<u32>,
    /// Where that header ends.
    pub body_bit: u32,
    /// The bits of the whole message if it starts here and is not sent again, and otherwise 0.
    pub message_bits: u32,
    pub is_reliable: bool,
    /// Its body is that of the last message of its kind.
    pub is_unchanged: bool,
}

// A record starts with a varint of its kind and a bit that says whether a byte of these flags follows. Without them,
// the span follows the one before and is like it. The varints that the flags call for come next, in this order.
const HAS_START: u8 = 1;
const HAS_LEN: u8 = 2;
const HAS_HEADER_LEN: u8 = 4;
const HAS_MESSAGE_BITS: u8 = 8;
/// The message is just this span.
const IS_WHOLE: u8 = 16;
const IS_RELIABLE: u8 = 32;
const IS_UNCHANGED: u8 = 64;

/// What a record need not repeat from the one before it.
#[derive(Clone, Copy, Default)]
struct Previous {
    end: u32,
    len: u32,
    header_len: u32,
    /// Only those that describe the span.
    flags: u8,
}

/// The records of one packet that were written in a row.
#[derive(Clone, Copy)]
struct Group {
    packet: PacketId,
    len: u32,
    at: usize,
}

/// The spans of one direction of a conversation.
#[derive(Clone, Default)]
pub struct SpanList {
    groups: Vec<Group>,
    records: Vec<u8>,
    previous: Previous,
    /// By the kind that was recorded, the one that it turned out to be. Later kinds are themselves.
    true_kinds: Vec<Kind>,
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
        let at = self.records.len();
        let continues =
            |last: &Group| last.packet == span.packet && last.at + last.len as usize == at;
        if !self.groups.last().is_some_and(continues) {
            self.groups.push(Group {
                packet: span.packet,
                len: 0,
                at,
            });
            self.previous = Previous::default();
        }
        let flag = |is_set: bool, flag: u8| if is_set { flag } else { 0 };
        let len = span.bits.end.wrapping_sub(span.bits.start);
        let is_whole = span.message_bits == len;
        let now = Previous {
            end: span.bits.end,
            len,
            header_len: span.body_bit.wrapping_sub(span.bits.start),
            flags: flag(is_whole, IS_WHOLE)
                | flag(span.is_reliable, IS_RELIABLE)
                | flag(span.is_unchanged, IS_UNCHANGED),
        };
        let before = std::mem::replace(&mut self.previous, now);
        let flags = now.flags
            | flag(span.bits.start != before.end, HAS_START)
            | flag(len != before.len, HAS_LEN)
            | flag(now.header_len != before.header_len, HAS_HEADER_LEN)
            | flag(!is_whole && span.message_bits > 0, HAS_MESSAGE_BITS);
        let has_flags = flags != before.flags;
        put(
            &mut self.records,
            u32::from(span.kind.0) << 1 | u32::from(has_flags),
        );
        if has_flags {
            self.records.push(flags);
            for (flag, value) in [
                (HAS_START, span.bits.start),
                (HAS_LEN, len),
                (HAS_HEADER_LEN, now.header_len),
                (HAS_MESSAGE_BITS, span.message_bits),
            ] {
                if flags & flag != 0 {
                    put(&mut self.records, value);
                }
            }
        }
        if let Some(group) = self.groups.last_mut() {
            group.len += (self.records.len() - at) as u32;
        }
    }

    /// From now on, the spans of `kind` are of `true_kind`.
    pub(super) fn replace(&mut self, kind: Kind, true_kind: Kind) {
        let known = self.true_kinds.len();
        self.true_kinds
            .extend((known..=kind.index()).map(|it| Kind(it as u16)));
        self.true_kinds[kind.index()] = true_kind;
    }

    /// Puts the packets in order.
    pub(super) fn finish(&mut self) {
        self.groups.sort_by_key(|group| group.packet);
        self.groups.shrink_to_fit();
        self.records.shrink_to_fit();
    }

    pub(super) fn forget_before(&mut self, first: PacketId) {
        self.groups.retain(|group| group.packet >= first);
        let starts = self.groups.iter().map(|group| group.at);
        let unused = starts.min().unwrap_or(self.records.len());
        self.records.drain(..unused);
        self.groups.iter_mut().for_each(|group| group.at -= unused);
        self.groups.shrink_to(2 * self.groups.len());
        self.records.shrink_to(2 * self.records.len());
    }

    /// Counts the packets from `first`, before which there must be none.
    pub(super) fn count_from(&mut self, first: PacketId) {
        (self.groups.iter_mut()).for_each(|group| group.packet.0 -= first.0);
    }

    /// It must be finished.
    pub fn all(&self) -> Spans<'_> {
        Spans {
            groups: &self.groups,
            records: &self.records,
            true_kinds: &self.true_kinds,
        }
    }
}

/// Some packets' part of a [`SpanList`].
#[derive(Clone, Copy, Default)]
pub struct Spans<'a> {
    groups: &'a [Group],
    records: &'a [u8],
    true_kinds: &'a [Kind],
}

impl<'a> Spans<'a> {
    pub fn is_empty(self) -> bool {
        self.groups.is_empty()
    }

    /// Those of the packets from `first` to `last`.
    pub fn between(self, first: PacketId, last: PacketId) -> Self {
        let later = &self.groups[self.groups.partition_point(|it| it.packet < first)..];
        Self {
            groups: &later[..later.partition_point(|it| it.packet <= last)],
            ..self
        }
    }

    /// Those that start a message of the type with this name.
    pub fn starting(
        self,
        kinds: &Kinds,
        name: &str,
    ) -> impl Iterator<Item = Span> + Clone + use<'a> {
        let named = kinds.messages().filter(|&(_, own)| own == name);
        let named: Vec<Kind> = named.map(|(kind, _)| kind).collect();
        (self.iter())
            .filter(move |span| span.message_bits > 0 && named.binary_search(&span.kind).is_ok())
    }

    /// In the order of their bits.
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
            packet: PacketId::default(),
            records: &[],
            previous: Previous::default(),
        }
    }
}

#[derive(Clone)]
struct Unpacking<'a> {
    /// The groups that have not been begun.
    rest: Spans<'a>,
    packet: PacketId,
    /// What is left of the packet's group.
    records: &'a [u8],
    previous: Previous,
}

impl Iterator for Unpacking<'_> {
    type Item = Span;

    #[inline(always)]
    fn next(&mut self) -> Option<Span> {
        if self.records.is_empty() {
            let group = self.rest.groups.split_off_first()?;
            self.records = &self.rest.records[group.at..][..group.len as usize];
            (self.packet, self.previous) = (group.packet, Previous::default());
        }
        let (records, before) = (&mut self.records, &mut self.previous);
        let head = take(records)?;
        let flags = match head & 1 {
            0 => before.flags,
            _ => *records.split_off_first()?,
        };
        let mut field = |flag: u8, otherwise: u32| match flags & flag {
            0 => Some(otherwise),
            _ => take(records),
        };
        let start = field(HAS_START, before.end)?;
        let len = field(HAS_LEN, before.len)?;
        let header_len = field(HAS_HEADER_LEN, before.header_len)?;
        let message_bits = field(
            HAS_MESSAGE_BITS,
            if flags & IS_WHOLE == 0 { 0 } else { len },
        )?;
        *before = Previous {
            end: start.wrapping_add(len),
            len,
            header_len,
            flags: flags & (IS_WHOLE | IS_RELIABLE | IS_UNCHANGED),
        };
        let kind = Kind((head >> 1) as u16);
        Some(Span {
            packet: self.packet,
            kind: *self.rest.true_kinds.get(kind.index()).unwrap_or(&kind),
            bits: start..before.end,
            body_bit: start.wrapping_add(header_len),
            message_bits,
            is_reliable: flags & IS_RELIABLE != 0,
            is_unchanged: flags & IS_UNCHANGED != 0,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_spans_come_back_as_they_were() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut list, mut expected, mut end) = (SpanList::default(), Vec::new(), 0);
        for step in 0..5000 {
            let mut number =
                |likely: u32| [likely, likely, 0, random.u32(..1 << 20)][random.usize(..4)];
            let (start, len) = (number(end), number(8));
            end = start + len;
            let span = Span {
                kind: Kind(number(9) as u16),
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
                expected.retain(|span| span.packet.0 >= 100);
            }
        }
        list.finish();
        expected.sort_by_key(|span| span.packet);
        assert_eq!(list.all().iter().collect::<Vec<_>>(), expected);
    }

    #[test]
    fn a_one_byte_message_takes_about_two_bytes_whatever_its_type() {
        let mut list = SpanList::default();
        for at in 0..100_000 {
            let start = at % 100 * 8;
            list.push(&Span {
                packet: PacketId(at / 100),
                kind: Kind(at as u16 % 256),
                bits: start..start + 8,
                body_bit: start + 8,
                message_bits: 8,
                ..Span::default()
            });
        }
        assert!(list.records.len() + size_of_val(&list.groups[..]) < 2 * 100_000);
    }
}
