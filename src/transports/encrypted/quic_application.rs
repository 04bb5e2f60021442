//! The account of the streams and datagrams on a QUIC connection.

use std::collections::BTreeMap;

use super::quic_packets::varint;
use crate::base::bytes::ByteReader;
use crate::base::side::Side;
use crate::messages::engines::plain::ByFirstByte;
use crate::messages::{MessageKind, MessageReader, Span, UnitPiece};
use crate::transports::{Marks, Observations};

const UNIDIRECTIONAL: u64 = 2;

#[derive(Clone, Copy, Default, PartialEq)]
enum StreamContent {
    /// Requests and responses, or a stream whose start has not been seen.
    #[default]
    Unknown,
    /// HTTP/3's settings and header tables.
    Control,
    Application,
}

#[derive(Default)]
struct QuicStream {
    content: StreamContent,
    /// By side: the offset after the last byte so far, and the stretches before it that have not been seen.
    ends: [u64; 2],
    holes: [Vec<(u64, u64)>; 2],
}

impl QuicStream {
    /// Whether bytes from `start` on pass here for the first time.
    fn arrive(&mut self, side: Side, start: u64, end: u64) -> bool {
        const MOST_HOLES: usize = 32;
        let (next, holes) = (self.ends[side], &mut self.holes[side]);
        self.ends[side] = next.max(end);
        let filled = holes
            .iter()
            .position(|&(from, to)| start < to && from < end)
            .map(|at| holes.remove(at));
        let left = filled.map_or([(next, start), (0, 0)], |(from, to)| {
            [(from, start), (end, to)]
        });
        holes.extend(left.into_iter().filter(|(from, to)| from < to));
        holes.drain(..holes.len().saturating_sub(MOST_HOLES));
        end > next || filled.is_some()
    }
}

/// What runs on a connection: HTTP/3, perhaps with WebTransport, or else the game's own protocol.
pub(super) struct Application {
    pub is_http3: bool,
    pub has_webtransport: bool,
    /// By id, so that the oldest comes first.
    streams: BTreeMap<u64, QuicStream>,
    datagrams: MessageReader,
}

impl Application {
    pub(super) fn new() -> Self {
        Self {
            is_http3: true,
            has_webtransport: false,
            streams: BTreeMap::new(),
            datagrams: MessageReader::new(Box::new(ByFirstByte)),
        }
    }

    pub(super) fn forget_streams(&mut self) {
        self.streams.clear();
    }

    /// `piece` is the frame's place in the text, with `at` where its data starts.
    pub(super) fn datagram(
        &mut self,
        side: Side,
        text: &[u8],
        mut piece: UnitPiece,
        out: &mut Observations,
    ) {
        if self.is_http3 {
            // It starts with the number of its session (RFC 9297).
            let mut reader = ByteReader::new(&text[..piece.end], piece.at);
            varint(&mut reader);
            piece.at = reader.at;
            self.has_webtransport = true;
        }
        self.datagrams.whole(side, text, piece, &mut out.ledger);
    }

    /// Only the game knows where a stream's messages end, so each frame counts as one.
    pub(super) fn stream(
        &mut self,
        side: Side,
        (id, offset): (u64, u64),
        data: &[u8],
        piece: UnitPiece,
        out: &mut Observations,
    ) {
        /// Some games open a stream for each message. The first few streams are the ones that last.
        const MOST_STREAMS: usize = 1024;
        const LASTING_IDS: u64 = 256;
        const WEBTRANSPORT_UNIDIRECTIONAL: u64 = 0x54;
        const WEBTRANSPORT_BIDIRECTIONAL: u64 = 0x41;
        let streams = &mut self.streams;
        if streams.len() > MOST_STREAMS
            && let Some((&oldest, _)) = streams.range(LASTING_IDS..).next()
        {
            streams.remove(&oldest);
        }
        let stream = streams.entry(id).or_default();
        let is_one_way = id & UNIDIRECTIONAL != 0;
        if !self.is_http3 {
            stream.content = StreamContent::Application;
        } else if offset == 0 && stream.content == StreamContent::Unknown {
            stream.content = match (is_one_way, varint(&mut ByteReader::new(data, 0))) {
                (true, Some(WEBTRANSPORT_UNIDIRECTIONAL))
                | (false, Some(WEBTRANSPORT_BIDIRECTIONAL)) => StreamContent::Application,
                (true, Some(0 | 2 | 3)) => StreamContent::Control,
                _ => StreamContent::Unknown,
            };
            self.has_webtransport |= stream.content == StreamContent::Application;
        }
        let bytes = piece.header_at..piece.end;
        if data.is_empty() {
            return out.ledger.charge(MessageKind::UPKEEP, bytes);
        }
        if !stream.arrive(side, offset, offset + data.len() as u64) {
            out.mark(Marks::RESEND);
            return out.ledger.charge(MessageKind::RESENT, bytes);
        }
        out.mark(Marks::RELIABLE);
        match stream.content {
            StreamContent::Unknown => out.ledger.charge(MessageKind::UNKNOWN, bytes),
            StreamContent::Control => out.ledger.charge(MessageKind::UPKEEP, bytes),
            StreamContent::Application => {
                let kind = out.ledger.kinds.named(if is_one_way {
                    "one-way streams"
                } else {
                    "two-way streams"
                });
                out.ledger.message(Span {
                    kind,
                    bits: bytes.start as u32 * 8..bytes.end as u32 * 8,
                    body_bit: piece.at as u32 * 8,
                    message_bits: bytes.len() as u32 * 8,
                    is_reliable: true,
                    ..Span::default()
                });
            }
        }
    }
}
