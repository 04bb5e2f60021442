//! Bytes that arrive in several packets, and where each came from.

use std::collections::VecDeque;

use super::engines::MessagePart;
use super::{Ledger, MessageKind, PayloadRange, Span};

/// Bytes of a stream that are not yet read, with the packets that they came from.
#[derive(Default)]
pub struct ReassemblyBuffer {
    bytes: Vec<u8>,
    /// So many of `bytes` are done with.
    taken: usize,
    origins: VecDeque<PayloadRange>,
    /// Of a message whose last piece is yet to come.
    unfinished_bits: u32,
}

impl ReassemblyBuffer {
    /// Larger messages are left unknown.
    pub const MOST_BYTES: usize = 4 << 20;

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[self.taken..]
    }

    /// `bytes` must be as long as the origin.
    pub fn push(&mut self, bytes: &[u8], origin: PayloadRange) {
        self.bytes.drain(..std::mem::take(&mut self.taken));
        self.bytes.extend_from_slice(bytes);
        if origin.len > 0 {
            self.origins.push_back(origin);
        }
    }

    pub fn clear(&mut self) {
        *self = Self::default();
    }

    /// Takes `len` bytes off the front, and tells where each stretch of them came from.
    pub fn take(&mut self, len: usize, mut each: impl FnMut(PayloadRange)) {
        let mut left = len.min(self.bytes().len()) as u32;
        self.taken += left as usize;
        while left > 0
            && let Some(origin) = self.origins.front_mut()
        {
            let used = origin.len.min(left);
            each(PayloadRange {
                len: used,
                ..*origin
            });
            left -= used;
            *origin = PayloadRange {
                at: origin.at + used,
                len: origin.len - used,
                header_len: 0,
                ..*origin
            };
            if origin.len == 0 {
                self.origins.pop_front();
            }
        }
    }

    /// The same with each stretch's bytes.
    pub fn take_pieces(&mut self, len: usize, mut each: impl FnMut(&[u8], PayloadRange)) {
        let mut left = len.min(self.bytes().len());
        while left > 0
            && let Some(first) = self.origins.front()
        {
            let (start, len) = (self.taken, left.min(first.len as usize));
            let mut origin = *first;
            self.take(len, |taken| origin = taken);
            each(&self.bytes[start..start + len], origin);
            left -= len;
        }
    }

    /// Keeps `text` as what the bytes from `start` on stand for.
    pub fn reveal(&self, start: usize, mut text: &[u8], ledger: &mut Ledger) {
        let mut skipped = start as u32;
        for origin in &self.origins {
            let within = skipped.min(origin.len);
            skipped -= within;
            let (piece, rest) = text.split_at(text.len().min((origin.len - within) as usize));
            if !piece.is_empty() {
                ledger.text.push(origin.packet, origin.at + within, piece);
            }
            text = rest;
        }
    }

    pub fn charge(&mut self, kind: MessageKind, len: usize, ledger: &mut Ledger) {
        self.take(len, |origin| ledger.charge_earlier(kind, origin));
    }

    /// Takes the first `len` bytes, in which `parts` lie in order. What lies between them is headers.
    pub fn charge_parts(
        &mut self,
        parts: &[MessagePart],
        len: usize,
        is_reliable: bool,
        ledger: &mut Ledger,
    ) {
        let mut at = 0;
        for part in parts {
            self.charge(MessageKind::HEADERS, part.start - at, ledger);
            let is_unchanged = ledger.repeats(
                part.kind,
                crate::base::bytes::within(
                    self.bytes(),
                    part.body - part.start..part.end - part.start,
                ),
            );
            self.unfinished_bits = self
                .unfinished_bits
                .saturating_add((part.end - part.start) as u32 * 8);
            let mut message_bits = if part.has_more {
                0
            } else {
                std::mem::take(&mut self.unfinished_bits)
            };
            let mut header_left = (part.body - part.start) as u32;
            self.take(part.end - part.start, |origin| {
                let header_here = header_left.min(origin.len);
                header_left -= header_here;
                ledger.record(Span {
                    packet: origin.packet,
                    kind: part.kind,
                    bits: origin.bits(),
                    body_bit: (origin.at + header_here) * 8,
                    message_bits: std::mem::take(&mut message_bits),
                    is_reliable,
                    is_unchanged,
                });
            });
            at = part.end;
        }
        self.charge(MessageKind::HEADERS, len - at, ledger);
    }
}

/// Puts a stream's pieces in order. Positions are 32 bits wide, and wrap.
#[derive(Default)]
pub struct InOrder {
    next: Option<u32>,
    early: Vec<(u32, u32, Vec<u8>, PayloadRange)>,
}

impl InOrder {
    /// If so many pieces wait for a missing one, the capture lacks it.
    const MOST_EARLY: usize = 64;

    /// A piece lies at `position`, and the next one `step` further: its length where bytes are numbered. `deliver` gets each
    /// piece in its turn, and whether it follows the one before with no hole. Returns the part that had been seen before.
    pub fn push(
        &mut self,
        position: u32,
        step: u32,
        bytes: &[u8],
        origin: PayloadRange,
        mut deliver: impl FnMut(&[u8], PayloadRange, bool),
    ) -> Option<PayloadRange> {
        let next = *self.next.get_or_insert(position);
        if position.wrapping_sub(next) as i32 <= 0 {
            let old = self.deliver(position, step, bytes, origin, true, &mut deliver);
            self.release(true, &mut deliver);
            return old;
        }
        if self
            .early
            .iter()
            .any(|early| (early.0, early.1) == (position, step))
        {
            return Some(origin);
        }
        self.early.push((position, step, bytes.to_vec(), origin));
        self.early
            .sort_by_key(|early| std::cmp::Reverse(early.0.wrapping_sub(next)));
        if self.early.len() > Self::MOST_EARLY {
            self.next = self.early.last().map(|early| early.0);
            self.release(false, &mut deliver);
        }
        None
    }

    fn release(&mut self, mut follows: bool, deliver: &mut impl FnMut(&[u8], PayloadRange, bool)) {
        while let next = self.next.unwrap_or(0)
            && let Some((position, step, bytes, origin)) = self
                .early
                .pop_if(|early| early.0.wrapping_sub(next) as i32 <= 0)
        {
            self.deliver(position, step, &bytes, origin, follows, deliver);
            follows = true;
        }
    }

    fn deliver(
        &mut self,
        position: u32,
        step: u32,
        bytes: &[u8],
        origin: PayloadRange,
        follows: bool,
        deliver: &mut impl FnMut(&[u8], PayloadRange, bool),
    ) -> Option<PayloadRange> {
        let seen = self.next.unwrap_or(position).wrapping_sub(position);
        if seen >= step {
            return Some(origin);
        }
        self.next = Some(position.wrapping_add(step));
        let seen = seen.min(origin.len);
        deliver(
            bytes.get(seen as usize..).unwrap_or_default(),
            PayloadRange {
                at: origin.at + seen,
                len: origin.len - seen,
                header_len: if seen > 0 { 0 } else { origin.header_len },
                ..origin
            },
            follows,
        );
        (seen > 0).then_some(PayloadRange {
            len: seen,
            ..origin
        })
    }
}
