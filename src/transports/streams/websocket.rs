//! WebSocket frames on a stream: joined, unmasked and inflated.

use std::borrow::Cow;

use super::inflating::Inflater;
use crate::base::bytes::{Field, array, be, within};
use crate::base::side::Side;
use crate::messages::engines::{mirror::Mirror, ngo::Ngo, web::Web};
use crate::messages::{
    Engine, InOrder, Ledger, MessageKind, MessageReader, PayloadRange, ReassemblyBuffer, Unit,
    Vocabulary,
};
use crate::transports::{
    Body, Decoder, Description, Flow, FlowPacket, Marks, Observations, Protocol, Purpose,
};

const CONTINUATION: u8 = 0;
const FIRST_CONTROL: u8 = 8;
const CLOSE: u8 = 8;

struct WebSocketFrame {
    is_last: bool,
    is_compressed: bool,
    opcode: u8,
    mask: Option<[u8; 4]>,
    body_at: usize,
    end: usize,
}

impl WebSocketFrame {
    /// As much of it as `bytes` holds.
    fn unmasked_body(&self, bytes: &[u8]) -> Vec<u8> {
        let mut body = within(bytes, self.body_at..self.end).to_vec();
        self.unmask(&mut body);
        body
    }

    fn unmask(&self, body: &mut [u8]) {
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
const MAX_HEADER_LEN: usize = 14;

fn frame(payload: &[u8], at: usize) -> Option<WebSocketFrame> {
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

fn frames(payload: &[u8]) -> impl Iterator<Item = (usize, WebSocketFrame)> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let frame = frame(payload, next)?;
        Some((std::mem::replace(&mut next, frame.end), frame))
    })
}

/// Whether a segment of `len` bytes starts with a text or binary message, judged without the rest of the stream.
fn starts_message(payload: &[u8], len: usize) -> bool {
    const LEAST_FULL_SEGMENT: usize = 500;
    matches!(payload.first(), Some(0x81 | 0x82 | 0xc1 | 0xc2))
        && frames(payload).last().is_some_and(|(_, last)| {
            last.end == len || payload.len() < len || last.end > len && len >= LEAST_FULL_SEGMENT
        })
}

fn is_upgrade(payload: &[u8]) -> bool {
    payload.starts_with(b"HTTP/1.1 101")
        && payload
            .windows(9)
            .any(|word| word.eq_ignore_ascii_case(b"websocket"))
}

/// Whether it is either half of the exchange that opens a WebSocket.
pub(crate) fn is_handshake(text: &[u8]) -> bool {
    const KEY: &[u8] = b"sec-websocket-key";
    is_upgrade(text)
        || text.starts_with(b"GET ")
            && text
                .windows(KEY.len())
                .any(|word| word.eq_ignore_ascii_case(KEY))
}

/// One direction of the stream.
#[derive(Default)]
struct WebSocketDirection {
    stream: ReassemblyBuffer,
    /// Whether `stream` starts with a frame.
    is_in_step: bool,
    /// The message so far: its bytes in `stream`, and the same unmasked.
    wire_len: usize,
    message: Vec<u8>,
    /// Nothing has been missed since the handshake.
    is_from_start: bool,
    inflater: Option<Inflater>,
}

impl WebSocketDirection {
    fn lose_step(&mut self) {
        self.stream.clear();
        self.message.clear();
        self.wire_len = 0;
        (self.is_in_step, self.is_from_start, self.inflater) = (false, false, None);
    }
}

/// Reads the messages of both directions, from bytes that are in order.
pub(crate) struct WebSocketMessages {
    halves: [WebSocketDirection; 2],
    reader: MessageReader,
    /// The body of a close frame that has not yet been told of.
    close: Option<Vec<u8>>,
}

impl WebSocketMessages {
    /// `samples` are stretches of the stream, each with its side.
    pub(crate) fn new<'a>(
        samples: impl Iterator<Item = (Side, &'a [u8])> + Clone,
        vocabulary: &Vocabulary,
    ) -> Self {
        let request = samples
            .clone()
            .map(|(_, bytes)| bytes)
            .find(|bytes| bytes.starts_with(b"GET "))
            .unwrap_or_default();
        let first_body = |(side, bytes): (Side, &[u8])| {
            let frame = frame(bytes, 0)
                .filter(|frame| starts_message(bytes, bytes.len()) && !frame.is_compressed)?;
            Some((side, frame.opcode, frame.unmasked_body(bytes)))
        };
        let bodies: Vec<_> = samples.filter_map(first_body).collect();
        let units: Vec<Unit> = bodies
            .iter()
            .map(|(side, opcode, bytes)| Unit {
                side: *side,
                channel: *opcode,
                bytes,
                len: bytes.len(),
            })
            .collect();
        let engine: Box<dyn Engine> = if Ngo::is_in_packets(&units) {
            Ngo::in_packets(vocabulary)
        } else if Mirror::is_marked(&units) {
            Box::new(Mirror::bare(vocabulary))
        } else {
            Box::new(Web::recognise(request, &units))
        };
        Self {
            halves: Default::default(),
            close: None,
            reader: MessageReader::new(engine),
        }
    }

    /// Marks the packet that completed a close frame.
    #[inline]
    pub(crate) fn tell_close(&mut self, seen: &FlowPacket, out: &mut Observations) {
        match self.close.take().as_deref() {
            Some([high, low, text @ ..]) => {
                let code = format!("code {}", u16::from_be_bytes([*high, *low]));
                out.close(Marks::GOODBYE, seen.time, code, text)
            }
            Some(_) => out.mark(Marks::GOODBYE),
            None => {}
        }
    }

    pub(crate) fn layers(&self) -> impl Iterator<Item = &'static str> {
        ["websocket"].into_iter().chain(self.reader.layer())
    }

    /// `follows` is false after a hole in the stream.
    pub(crate) fn feed(
        &mut self,
        side: Side,
        bytes: &[u8],
        origin: PayloadRange,
        follows: bool,
        ledger: &mut Ledger,
    ) {
        let half = &mut self.halves[side];
        if !follows || bytes.len() < origin.len as usize {
            half.lose_step();
        }
        if bytes.len() < origin.len as usize {
            return self.feed_cut(side, bytes, origin, ledger);
        }
        if !half.is_in_step && (bytes.starts_with(b"GET ") || bytes.starts_with(b"HTTP/1.1 ")) {
            let head_len = memchr::memmem::find(bytes, b"\r\n\r\n").map(|at| at + 4);
            half.stream.push(bytes, origin);
            half.is_in_step =
                head_len.is_some() && (is_upgrade(bytes) || bytes.starts_with(b"GET "));
            half.is_from_start = true;
            half.stream.charge(
                MessageKind::UPKEEP,
                head_len.filter(|_| half.is_in_step).unwrap_or(bytes.len()),
                ledger,
            );
        } else if half.is_in_step || starts_message(bytes, bytes.len()) {
            half.is_in_step = true;
            half.stream.push(bytes, origin);
        }
        while self.read_frame(side, ledger) {}
    }

    /// Of a segment that the capture cut off, only a first message can be counted.
    fn feed_cut(&mut self, side: Side, bytes: &[u8], origin: PayloadRange, ledger: &mut Ledger) {
        if let Some(frame) = frame(bytes, 0).filter(|_| starts_message(bytes, origin.len as usize))
        {
            let body = frame.unmasked_body(bytes);
            let len = frame.end.min(origin.len as usize);
            // Filler that differs by packet, so that the message does not count as unchanged.
            let mut stream = ReassemblyBuffer::default();
            stream.push(
                &(0..origin.len)
                    .map(|at| (at ^ origin.packet.0) as u8)
                    .collect::<Vec<_>>(),
                origin,
            );
            self.reader.disguised(
                &Unit {
                    side,
                    channel: frame.opcode,
                    bytes: &body,
                    len: len.saturating_sub(frame.body_at),
                },
                &mut stream,
                len,
                ledger,
            );
        }
    }

    /// Returns whether there was a whole frame.
    fn read_frame(&mut self, side: Side, ledger: &mut Ledger) -> bool {
        let half = &mut self.halves[side];
        let Some(frame) = frame(half.stream.bytes(), half.wire_len) else {
            if half.stream.bytes().len() >= half.wire_len + MAX_HEADER_LEN {
                half.lose_step();
            }
            return false;
        };
        let Some(body) = half.stream.bytes().get(frame.body_at..frame.end) else {
            return false;
        };
        if frame.opcode == CLOSE {
            frame.unmask(self.close.insert(body.to_vec()));
        }
        if half.wire_len == 0 && (frame.opcode >= FIRST_CONTROL || frame.opcode == CONTINUATION) {
            half.stream.charge(
                if frame.opcode == CONTINUATION {
                    MessageKind::UNKNOWN
                } else {
                    MessageKind::UPKEEP
                },
                frame.end,
                ledger,
            );
            return true;
        }
        half.wire_len = frame.end;
        if frame.opcode >= FIRST_CONTROL {
            return true;
        }
        let start = half.message.len();
        half.message.extend_from_slice(body);
        frame.unmask(&mut half.message[start..]);
        if half.wire_len > ReassemblyBuffer::MOST_BYTES {
            half.lose_step();
        } else if frame.is_last
            && let Some(first) = self::frame(half.stream.bytes(), 0)
        {
            let (len, bytes) = match first.is_compressed {
                true => half
                    .inflater
                    .get_or_insert_with(|| Inflater::new(half.is_from_start))
                    .message(&mut half.message),
                false => (half.message.len(), &half.message[..]),
            };
            let unit = Unit {
                side,
                channel: first.opcode,
                bytes,
                len: len.max(1),
            };
            self.reader.disguised(
                &unit,
                &mut half.stream,
                std::mem::take(&mut half.wire_len),
                ledger,
            );
            half.message.clear();
        }
        true
    }
}

struct WebSocket {
    order: [InOrder; 2],
    messages: WebSocketMessages,
}

pub(crate) const PROTOCOL: Protocol =
    Protocol::new(&["websocket", "socketio", "signalr", "colyseus"], recognise);

fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    let with_data: Vec<FlowPacket> = flow
        .packets
        .iter()
        .filter(|seen| seen.len > 0)
        .copied()
        .collect();
    let is_framed = Flow {
        packets: &with_data,
        ..*flow
    }
    .agrees(0.4, |seen| starts_message(seen.payload, seen.len));
    if !is_framed && !with_data.iter().any(|seen| is_upgrade(seen.payload)) {
        return None;
    }
    Some(Box::new(WebSocket {
        order: Default::default(),
        messages: WebSocketMessages::new(
            with_data.iter().map(|seen| (seen.side, seen.payload)),
            flow.vocabulary,
        ),
    }))
}

impl Decoder for WebSocket {
    fn describe(&self) -> Description {
        Description {
            purpose: Purpose::Unknown,
            reads_messages: true,
            ..Description::of("websocket").carrying(self.messages.layers().skip(1))
        }
    }

    fn track(&mut self, seen: &FlowPacket, out: &mut Observations) {
        let is_control = frame(seen.payload, 0)
            .is_some_and(|frame| frame.opcode >= FIRST_CONTROL && frame.end == seen.len);
        if is_control && self.messages.halves[seen.side].stream.bytes().is_empty() {
            out.mark(Marks::UPKEEP);
        }
        super::tcp_stream::feed(
            &mut self.order[seen.side],
            seen,
            &mut out.ledger,
            |bytes, origin, follows, ledger| {
                self.messages
                    .feed(seen.side, bytes, origin, follows, ledger)
            },
        );
        self.messages.tell_close(seen, out);
    }

    fn fields(&self, seen: &FlowPacket) -> Vec<Field> {
        if !starts_message(seen.payload, seen.len) {
            return Vec::new();
        }
        let field = |(at, frame): (usize, WebSocketFrame)| {
            let kind = ["Continuation", "Text", "Binary"]
                .get(usize::from(frame.opcode))
                .unwrap_or(&"Control");
            let masked = if frame.mask.is_some() { ", masked" } else { "" };
            Field::new(
                kind,
                at,
                frame.body_at - at,
                format!("{} bytes{masked}", frame.end - frame.body_at),
            )
        };
        frames(seen.payload).map(field).collect()
    }

    /// Clients mask what they send, which would make JSON look random.
    fn body<'a>(&self, seen: &FlowPacket<'a>) -> Body<'a> {
        let mut plain = Cow::Borrowed(seen.payload);
        if starts_message(seen.payload, seen.len) {
            for (_, frame) in frames(seen.payload).filter(|(_, frame)| frame.mask.is_some()) {
                frame.unmask(&mut plain.to_mut()[frame.body_at..frame.end.min(seen.payload.len())]);
            }
        }
        Body {
            payload: plain,
            at: 0,
        }
    }
}
