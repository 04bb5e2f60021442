//! WebSocket messages on a stream: joined, unmasked and inflated.

use super::joining::JoinedSample;
use std::borrow::Cow;

use super::inflating::Inflater;
use super::reader::{ByStream, StreamPiece, StreamReader};
use super::websocket_frames::{
    CLOSE, CONTINUATION, FIRST_CONTROL, MAX_HEADER_LEN, WebSocketFrame, frame, frames,
    starts_message,
};
use crate::base::bytes::Field;
use crate::base::side::Side;
use crate::messages::engines::{choice, web::Web};
use crate::messages::{Ledger, MessageKind, MessageReader, ReassemblyBuffer, Unit};
use crate::transports::declared::Carrier;
use crate::transports::declared_decoders::declared_or;
use crate::transports::{Body, Description, Flow, FlowPacket, Marks, Observations};

fn is_upgrade(payload: &[u8]) -> bool {
    payload.starts_with(b"HTTP/1.1 101")
        && payload
            .windows(9)
            .any(|word| word.eq_ignore_ascii_case(b"websocket"))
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

/// The reader of a connection's WebSockets.
pub(super) struct WebSocketMessages {
    halves: ByStream<WebSocketDirection>,
    reader: MessageReader,
    /// The body of a close frame that has not yet been told of.
    close: Option<Vec<u8>>,
    /// The last piece was one control frame, such as a ping.
    was_control: bool,
}

impl WebSocketMessages {
    /// The flow's packets are stretches of its stream.
    pub(super) fn recognise(flow: &Flow) -> Option<Self> {
        const LEAST_FRAMED: f64 = 0.4;
        let is_framed = flow.agrees(LEAST_FRAMED, |seen| starts_message(seen.payload, seen.len));
        (is_framed || flow.packets.iter().any(|seen| is_upgrade(seen.payload)))
            .then(|| Self::new(flow))
    }

    pub(super) fn new(flow: &Flow) -> Self {
        let mut requests = flow.packets.iter().map(|it| it.payload);
        let request = requests
            .rfind(|it| it.starts_with(b"GET "))
            .unwrap_or_default();
        let (mut bodies, mut inflaters) = (Vec::new(), [(); 2].map(|()| None));
        let (sample, mut unfinished) = (JoinedSample::of(flow), [None, None]);
        let whole = sample.whole_runs(|bytes| Some(frame(bytes, 0)?.end));
        let cut = flow
            .packets
            .iter()
            .filter(|it| !it.is_whole() && starts_message(it.payload, it.len));
        for (side, run) in whole
            .runs
            .into_iter()
            .chain(cut.map(|it| (it.side, it.payload)))
        {
            for (_, frame) in frames(run).filter(|(_, it)| it.opcode < FIRST_CONTROL) {
                let (more, is_last) = (frame.unmasked_body(run), frame.is_last);
                match &mut unfinished[side] {
                    Some((_, body)) if frame.opcode == CONTINUATION => Vec::extend(body, more),
                    slot => *slot = (frame.opcode != CONTINUATION).then_some((frame, more)),
                }
                if let Some((first, mut body)) = unfinished[side].take_if(|_| is_last) {
                    if first.is_compressed {
                        body = inflaters[side]
                            .get_or_insert_with(|| Inflater::new(false))
                            .message(&mut body)
                            .1
                            .to_vec();
                    }
                    bodies.extend((!body.is_empty()).then_some((side, first.opcode, body)));
                }
            }
        }
        let units: Vec<Unit> = bodies
            .iter()
            .map(|(side, opcode, bytes)| Unit {
                side: *side,
                channel: *opcode,
                bytes,
                len: bytes.len(),
            })
            .collect();
        let recognise = || {
            choice::game_engine(&units, flow.vocabulary)
                .unwrap_or_else(|| Box::new(Web::on_websocket(request, &units)))
        };
        Self {
            halves: ByStream::default(),
            reader: MessageReader::new(declared_or(flow, Carrier::Websocket, recognise)),
            close: None,
            was_control: false,
        }
    }

    /// Of a segment that the capture cut off, only a first message can be counted.
    fn feed_cut(&mut self, piece: StreamPiece, ledger: &mut Ledger) {
        let StreamPiece {
            side,
            bytes,
            origin,
            ..
        } = piece;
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
    fn read_frame(&mut self, stream: u64, side: Side, ledger: &mut Ledger) -> bool {
        let half = self.halves.of(stream, side);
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
        if frame.mask.is_some() && !ledger.text.is_empty() {
            half.stream
                .reveal(frame.body_at, &half.message[start..], ledger);
        }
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

impl StreamReader for WebSocketMessages {
    fn describe(&self) -> Description {
        Description::of("websocket").carrying(self.reader.layer())
    }

    fn start(&mut self, stream: u64, side: Side) {
        *self.halves.of(stream, side) = WebSocketDirection {
            is_from_start: true,
            ..Default::default()
        };
    }

    fn feed(&mut self, piece: StreamPiece, ledger: &mut Ledger) {
        let StreamPiece {
            stream,
            side,
            bytes,
            origin,
            ..
        } = piece;
        let half = self.halves.of(stream, side);
        self.was_control = half.stream.bytes().is_empty()
            && frame(bytes, 0)
                .is_some_and(|it| it.opcode >= FIRST_CONTROL && it.end == origin.len as usize);
        if !piece.follows || piece.is_cut() {
            half.lose_step();
        }
        if piece.is_cut() {
            return self.feed_cut(piece, ledger);
        }
        let is_http = bytes.starts_with(b"GET ")
            || bytes.starts_with(b"POST ")
            || bytes.starts_with(b"HTTP/1.1 ");
        if is_http && half.stream.bytes().is_empty() {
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
        while self.read_frame(stream, side, ledger) {}
    }

    #[inline]
    fn mark(&mut self, seen: &FlowPacket, out: &mut Observations) {
        if std::mem::take(&mut self.was_control) {
            out.mark(Marks::UPKEEP);
        }
        match self.close.take().as_deref() {
            Some([high, low, text @ ..]) => {
                let code = format!("code {}", u16::from_be_bytes([*high, *low]));
                out.close(Marks::GOODBYE, seen.time, code, text)
            }
            Some(_) => out.mark(Marks::GOODBYE),
            None => {}
        }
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
