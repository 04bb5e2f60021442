//! WebSocket frames on a TCP stream.

use std::borrow::Cow;

use super::tracking::distance;
use super::{Decoder, Flow, Log, Marks, Purpose, Seen};
use crate::units::bytes::{Field, array, be};

#[derive(Default)]
struct WebSocket {
    /// The TCP sequence number at which each side's next frame starts, once known.
    next_frame: [Option<u32>; 2],
}

struct WebSocketFrame {
    opcode: u8,
    mask: Option<[u8; 4]>,
    body_at: usize,
    end: usize,
}

fn frame(payload: &[u8], at: usize) -> Option<WebSocketFrame> {
    const MAX_FRAME: u64 = 1 << 24;
    let [first, second] = array(payload, at)?;
    let opcode = Some(first & 0x3f).filter(|opcode| matches!(opcode, 0..=2 | 8..=10))?;
    let (len, mask_at) = match second & 0x7f {
        126 => (be(payload, at + 2, 2).filter(|&len| len > 125)?, at + 4),
        127 => (be(payload, at + 2, 8).filter(|len| (65_536..MAX_FRAME).contains(len))?, at + 10),
        short => (short.into(), at + 2),
    };
    let mask = if second & 0x80 != 0 { Some(array(payload, mask_at)?) } else { None };
    let body_at = mask_at + if mask.is_some() { 4 } else { 0 };
    Some(WebSocketFrame { opcode, mask, body_at, end: body_at + len as usize })
}

fn frames(payload: &[u8], start: usize) -> impl Iterator<Item = (usize, WebSocketFrame)> {
    let mut next = start;
    std::iter::from_fn(move || {
        let frame = frame(payload, next)?;
        Some((std::mem::replace(&mut next, frame.end), frame))
    })
}

/// Whether a segment starts with a text or binary message, judged without the rest of the stream.
fn starts_message(seen: &Seen) -> bool {
    const LEAST_FULL_SEGMENT: usize = 500;
    matches!(seen.payload.first(), Some(0x81 | 0x82 | 0xc1 | 0xc2))
        && frames(seen.payload, 0).last().is_some_and(|(_, last)| {
            last.end == seen.len || !seen.is_whole() || last.end > seen.len && seen.len >= LEAST_FULL_SEGMENT
        })
}

pub fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    let upgrades = |seen: &Seen| {
        seen.payload.starts_with(b"HTTP/1.1 101")
            && seen.payload.windows(9).any(|word| word.eq_ignore_ascii_case(b"websocket"))
    };
    let with_data: Vec<Seen> = flow.packets.iter().filter(|seen| seen.len > 0).copied().collect();
    let is_framed = Flow { packets: &with_data, ..*flow }.agrees(0.4, starts_message);
    (is_framed || with_data.iter().any(upgrades)).then(|| Box::<WebSocket>::default() as _)
}

impl Decoder for WebSocket {
    fn name(&self) -> Option<&str> {
        Some("websocket")
    }

    fn purpose(&self) -> Purpose {
        Purpose::Unknown
    }

    fn track(&mut self, seen: &Seen, log: &mut Log) {
        let sequence = seen.tcp.sequence;
        let expected = self.next_frame[seen.side]
            .and_then(|next| usize::try_from(distance(sequence.into(), next.into(), 32)).ok());
        let Some(mut next) = expected.or(starts_message(seen).then_some(0)) else { return };
        let mut is_control = next < seen.len;
        for (_, frame) in frames(seen.payload, next) {
            log.delivery.messages_started =
                log.delivery.messages_started.saturating_add(matches!(frame.opcode, 1 | 2).into());
            is_control &= frame.opcode >= 8 && expected.unwrap_or(0) == 0;
            next = frame.end;
        }
        if is_control && next == seen.len {
            log.mark(Marks::UPKEEP);
        }
        self.next_frame[seen.side] = (next >= seen.len).then(|| sequence.wrapping_add(next as u32));
    }

    fn fields(&self, seen: &Seen) -> Vec<Field> {
        if !starts_message(seen) {
            return Vec::new();
        }
        let field = |(at, frame): (usize, WebSocketFrame)| {
            let kind = ["Continuation", "Text", "Binary"].get(usize::from(frame.opcode)).unwrap_or(&"Control");
            let masked = if frame.mask.is_some() { ", masked" } else { "" };
            Field::new(kind, at, frame.body_at - at, format!("{} bytes{masked}", frame.end - frame.body_at))
        };
        frames(seen.payload, 0).map(field).collect()
    }

    /// Clients mask what they send, which would make JSON look random.
    fn plain<'a>(&self, seen: &Seen<'a>) -> Cow<'a, [u8]> {
        let mut plain = Cow::Borrowed(seen.payload);
        for (_, frame) in frames(seen.payload, 0).take_while(|_| starts_message(seen)) {
            if let Some(mask) = frame.mask {
                let body = &mut plain.to_mut()[frame.body_at..frame.end.min(seen.payload.len())];
                body.iter_mut().zip(mask.iter().cycle()).for_each(|(byte, mask)| *byte ^= mask);
            }
        }
        plain
    }
}
