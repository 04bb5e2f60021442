//! WebSockets on the streams of HTTP/2, as RFC 8441 has them. A stream is told by its data, so no header is unpacked.

use super::reader::{StreamPiece, StreamReader};
use super::websocket::WebSocketMessages;
use super::websocket_frames::starts_message;
use crate::base::bytes::{be, be32};
use crate::base::side::Side;
use crate::messages::{Ledger, MessageKind, ReassemblyBuffer};
use crate::transports::{Description, Flow, FlowPacket, Observations};

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const HEADER_LEN: usize = 9;
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const IS_PADDED: u8 = 8;

struct Http2Frame {
    kind: u8,
    stream: u64,
    data: std::ops::Range<usize>,
    end: usize,
}

/// The frame at the start of `bytes`, of which only the header need be there. `None` if that is none.
fn frame(bytes: &[u8]) -> Option<Http2Frame> {
    /// Later types are extensions, which a browser sends with a few bytes at most.
    const LAST_KIND: u8 = 16;
    const LONGEST_OF_OTHERS: usize = 256;
    if bytes.starts_with(PREFACE) {
        return Some(Http2Frame {
            kind: u8::MAX,
            stream: 0,
            data: 0..0,
            end: PREFACE.len(),
        });
    }
    let (len, stream) = (be(bytes, 0, 3)? as usize, be32(bytes, 5)?);
    let (kind, end) = (bytes[3], HEADER_LEN + len);
    let padding = bytes.get(HEADER_LEN).filter(|_| bytes[4] & IS_PADDED != 0);
    let data = HEADER_LEN + usize::from(padding.is_some())
        ..end.checked_sub(padding.map_or(0, |&it| it.into()))?;
    let is_sound = len < ReassemblyBuffer::MOST_BYTES
        && (kind <= LAST_KIND || len <= LONGEST_OF_OTHERS)
        && data.start <= data.end;
    is_sound.then_some(Http2Frame {
        kind,
        stream: stream.into(),
        data,
        end,
    })
}

pub(super) fn is_opened(flow: &Flow) -> bool {
    flow.packets
        .iter()
        .any(|seen| seen.payload.starts_with(PREFACE))
}

/// The reader of HTTP/2's frames.
pub(super) struct Http2 {
    halves: [ReassemblyBuffer; 2],
    /// By side: bytes went missing since its last data.
    has_hole: [bool; 2],
    websockets: WebSocketMessages,
}

impl Http2 {
    /// `None` if no stream has WebSocket's frames.
    pub(super) fn recognise(flow: &Flow) -> Option<Self> {
        /// A page's own files can start like a frame by chance.
        const FEWEST_MESSAGES: usize = 4;
        let both = Side::BOTH.map(|side| {
            flow.side(side)
                .flat_map(|it| it.payload)
                .copied()
                .collect::<Vec<u8>>()
        });
        let mut messages = Vec::new();
        for side in Side::BOTH {
            let mut rest = &both[side][..];
            while let Some(frame) = frame(rest).filter(|it| it.end <= rest.len()) {
                let payload = &rest[frame.data];
                if frame.kind == DATA && starts_message(payload, payload.len()) {
                    messages.push(FlowPacket {
                        side,
                        payload,
                        len: payload.len(),
                        ..FlowPacket::default()
                    });
                }
                rest = &rest[frame.end..];
            }
        }
        (messages.len() >= FEWEST_MESSAGES).then(|| Self {
            halves: Default::default(),
            has_hole: [false; 2],
            websockets: WebSocketMessages::new(&flow.with(&messages)),
        })
    }

    fn read_frame(&mut self, side: Side, frame: Http2Frame, ledger: &mut Ledger) {
        let (half, stream) = (&mut self.halves[side], frame.stream);
        if frame.kind != DATA {
            if frame.kind == HEADERS {
                self.websockets.start(stream, side);
            }
            return half.charge(MessageKind::UPKEEP, frame.end, ledger);
        }
        half.charge(MessageKind::HEADERS, frame.data.start, ledger);
        half.take_pieces(frame.data.len(), |bytes, origin| {
            let follows = !std::mem::take(&mut self.has_hole[side]);
            self.websockets.feed(
                StreamPiece {
                    stream,
                    side,
                    bytes,
                    origin,
                    follows,
                },
                ledger,
            );
        });
        half.charge(MessageKind::PADDING, frame.end - frame.data.end, ledger);
    }
}

impl StreamReader for Http2 {
    fn describe(&self) -> Description {
        let mut inside = self.websockets.describe();
        inside.layers.insert(0, "http2".into());
        inside
    }

    fn feed(&mut self, piece: StreamPiece, ledger: &mut Ledger) {
        let side = piece.side;
        if !piece.follows || piece.is_cut() {
            self.halves[side].clear();
            self.has_hole[side] = true;
        }
        // After a hole, reading resumes at a piece that is one whole frame.
        let is_frame = || frame(piece.bytes).is_some_and(|it| it.end == piece.bytes.len());
        if piece.is_cut()
            || self.has_hole[side] && self.halves[side].bytes().is_empty() && !is_frame()
        {
            return;
        }
        self.halves[side].push(piece.bytes, piece.origin);
        while let bytes = self.halves[side].bytes()
            && bytes.len() >= HEADER_LEN
        {
            match frame(bytes) {
                Some(frame) if frame.end > bytes.len() => break,
                Some(frame) => self.read_frame(side, frame, ledger),
                None => {
                    self.halves[side].clear();
                    self.has_hole[side] = true;
                }
            }
        }
    }

    fn mark(&mut self, seen: &FlowPacket, out: &mut Observations) {
        self.websockets.mark(seen, out);
    }
}
