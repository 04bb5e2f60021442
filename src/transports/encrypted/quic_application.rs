//! The account of the streams and datagrams on a QUIC connection.

use std::collections::BTreeMap;

use super::quic_packets::varint;
use crate::base::bytes::ByteReader;
use crate::base::side::Side;
use crate::messages::engines::choice;
use crate::messages::engines::leading::ByLeadingNumber;
use crate::messages::{InOrder, MessageKind, MessageReader, PayloadRange, Span, Unit, UnitPiece};
use crate::transports::declared::Carrier;
use crate::transports::declared_decoders::declared_or;
use crate::transports::streams::framed::FramedStreams;
use crate::transports::streams::reader::{StreamPiece, StreamReader};
use crate::transports::{Description, Flow, FlowPacket, Marks, Observations};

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
    order: [InOrder; 2],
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
    /// `None` where the streams' messages cannot be told apart.
    framed: Option<FramedStreams>,
    /// While what runs here is being recognised: the datagrams, and the pieces of the game's streams.
    samples: Option<[Samples; 2]>,
}

type Samples = Vec<(Side, Vec<u8>)>;

impl Application {
    pub(super) fn new() -> Self {
        Self {
            is_http3: true,
            has_webtransport: false,
            streams: BTreeMap::new(),
            datagrams: MessageReader::new(Box::new(ByLeadingNumber::FIRST_BYTE)),
            framed: None,
            samples: None,
        }
    }

    pub(super) fn sampling() -> Self {
        Self {
            samples: Some(Default::default()),
            ..Self::new()
        }
    }

    /// A new one, with the readers that this one's samples call for.
    pub(super) fn recognised(&self, flow: &Flow) -> Self {
        let [datagrams, pieces] = self.samples.clone().unwrap_or_default();
        let units: Vec<Unit> = datagrams
            .iter()
            .map(|(side, bytes)| Unit {
                side: *side,
                channel: 0,
                bytes,
                len: bytes.len(),
            })
            .collect();
        let pieces: Vec<FlowPacket> = pieces
            .iter()
            .map(|(side, bytes)| FlowPacket {
                side: *side,
                payload: bytes,
                len: bytes.len(),
                ..FlowPacket::default()
            })
            .collect();
        let recognise = || choice::best_engine(&units, flow.vocabulary);
        Self {
            datagrams: MessageReader::new(declared_or(flow, Carrier::QuicDatagrams, recognise)),
            framed: FramedStreams::inside(&flow.with(&pieces), Carrier::QuicStreams),
            ..Self::new()
        }
    }

    /// Adds what is read here to the connection's own description.
    pub(super) fn describe(&self, quic: Description) -> Description {
        let streams = self
            .framed
            .as_ref()
            .map_or_else(Description::unknown, StreamReader::describe);
        let quic = quic
            .carrying(self.has_webtransport.then_some("webtransport"))
            .carrying(self.datagrams.layer());
        Description {
            framing: streams.framing,
            ..quic.carrying(streams.layers)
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
        if let Some([datagrams, _]) = &mut self.samples {
            datagrams.push((side, text[piece.at..piece.end].to_vec()));
        }
        self.datagrams.whole(side, text, piece, &mut out.ledger);
    }

    /// Where it is not known how a stream's messages end, each frame counts as one.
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
        // A WebTransport stream starts with its kind and its session.
        let mut after_opening = ByteReader::new(data, 0);
        if !self.is_http3 {
            stream.content = StreamContent::Application;
        } else if offset == 0 && stream.content == StreamContent::Unknown {
            stream.content = match (is_one_way, varint(&mut after_opening)) {
                (true, Some(WEBTRANSPORT_UNIDIRECTIONAL))
                | (false, Some(WEBTRANSPORT_BIDIRECTIONAL)) => StreamContent::Application,
                (true, Some(0 | 2 | 3)) => StreamContent::Control,
                _ => StreamContent::Unknown,
            };
            varint(&mut after_opening);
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
            StreamContent::Application if let Some(framed) = &mut self.framed => {
                let (opening, rest) = (after_opening.at, after_opening.rest());
                let header_len = (piece.at + opening - piece.header_at) as u32;
                let claimed = out.ledger.claim(bytes);
                let origin = PayloadRange {
                    at: claimed.at + header_len,
                    len: rest.len() as u32,
                    header_len,
                    ..claimed
                };
                if offset == 0 {
                    framed.start(id, side);
                }
                let position = (offset + opening as u64) as u32;
                let order = &mut stream.order[side];
                let old = order.push(
                    position,
                    origin.len,
                    rest,
                    origin,
                    |bytes, origin, follows| {
                        framed.feed(
                            StreamPiece {
                                stream: id,
                                side,
                                bytes,
                                origin,
                                follows,
                            },
                            &mut out.ledger,
                        )
                    },
                );
                old.into_iter()
                    .for_each(|it| out.ledger.charge_earlier(MessageKind::RESENT, it));
            }
            StreamContent::Application => {
                if let Some([_, pieces]) = self
                    .samples
                    .as_mut()
                    .filter(|_| !after_opening.rest().is_empty())
                {
                    pieces.push((side, after_opening.rest().to_vec()));
                }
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
