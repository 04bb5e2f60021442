//! The frames of WebSocket, as RFC 6455 lays them out.

use crate::base::bytes::{array, be, within};
use crate::messages::ReassemblyBuffer;

pub(super) const CONTINUATION: u8 = 0;
pub(super) const FIRST_CONTROL: u8 = 8;
pub(super) const CLOSE: u8 = 8;

/// One frame's header.
pub(super) struct WebSocketFrame {
    pub is_last: bool,
    pub is_compressed: bool,
    pub opcode: u8,
    pub mask: Option<[u8; 4]>,
    pub body_at: usize,
    pub end: usize,
}

impl WebSocketFrame {
    /// As much of it as `bytes` holds.
    pub(super) fn unmasked_body(&self, bytes: &[u8]) -> Vec<u8> {
        let mut body = within(bytes, self.body_at..self.end).to_vec();
        self.unmask(&mut body);
        body
    }

    pub(super) fn unmask(&self, body: &mut [u8]) {
        if let Some(mask) = self.mask {
            for chunk in body.chunks_mut(mask.len()) {
                chunk
                    .iter_mut()
                    .zip(mask)
                    .for_each(|(byte, mask)| *byte ^= mask);
            }
        }
    }
}

/// The longest header of a frame.
pub(super) const MAX_HEADER_LEN: usize = 14;

pub(super) fn frame(payload: &[u8], at: usize) -> Option<WebSocketFrame> {
    let [first, second] = array(payload, at)?;
    let opcode = Some(first & 0x3f).filter(|opcode| matches!(opcode, 0..=2 | 8..=10))?;
    let (len, mask_at) = match second & 0x7f {
        126 => (be(payload, at + 2, 2).filter(|&len| len > 125)?, at + 4),
        127 => (
            be(payload, at + 2, 8)
                .filter(|len| (65_536..ReassemblyBuffer::MOST_BYTES as u64).contains(len))?,
            at + 10,
        ),
        short => (short.into(), at + 2),
    };
    let mask = if second & 0x80 != 0 {
        Some(array(payload, mask_at)?)
    } else {
        None
    };
    let body_at = mask_at + if mask.is_some() { 4 } else { 0 };
    Some(WebSocketFrame {
        is_last: first & 0x80 != 0,
        is_compressed: first & 0x40 != 0,
        opcode,
        mask,
        body_at,
        end: body_at + len as usize,
    })
}

pub(super) fn frames(payload: &[u8]) -> impl Iterator<Item = (usize, WebSocketFrame)> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let frame = frame(payload, next)?;
        Some((std::mem::replace(&mut next, frame.end), frame))
    })
}

/// Whether a segment of `len` bytes starts with a text or binary message, judged without the rest of the stream.
pub(super) fn starts_message(payload: &[u8], len: usize) -> bool {
    const LEAST_FULL_SEGMENT: usize = 500;
    matches!(payload.first(), Some(0x81 | 0x82 | 0xc1 | 0xc2))
        && frames(payload).last().is_some_and(|(_, last)| {
            // Some senders write a header by itself.
            last.end == len
                || last.body_at == len
                || payload.len() < len
                || last.end > len && len >= LEAST_FULL_SEGMENT
        })
}
