//! Unity Transport 1 and 2. A pipeline's stages are not on the wire, so they are read only as Netcode for GameObjects
//! sets them up.

use foldhash::HashMap;

use crate::base::bytes::{Field, le16, le64, within};
use crate::base::side::Side;
use crate::base::units::MILLISECOND;
use crate::messages::engines::ngo::{self, Ngo};
use crate::messages::{InOrder, MessageKind, MessageReader, ReassemblyBuffer, UnitPiece};
use crate::transports::tracking::{Channels, Unacknowledged, distance};
use crate::transports::{
    Body, Decoder, Description, Flow, FlowPacket, Marks, Observations, Protocol,
};

const HANDSHAKE: &[u8] = b"UTP\x01";
const FRAGMENTED: u8 = 1;
const SEQUENCED: u8 = 2;
const RELIABLE: u8 = 3;
/// Before the mask of acknowledgements.
const RELIABLE_HEADER_LEN: usize = 8;
/// For NGO's window of 64 packets. From version 2.6, a larger window states the mask's length in the second byte.
const USUAL_MASK_LEN: usize = 8;
const FIRST_FRAGMENT: u16 = 0x8000;
const LAST_FRAGMENT: u16 = 0x4000;

#[derive(Clone, Copy, PartialEq)]
enum Generation {
    One,
    Two,
}

impl Generation {
    fn token(self, seen: &FlowPacket) -> Option<u64> {
        match (self, seen.payload) {
            (Self::One, [0..=6, 0..=3, ..]) => le64(seen.payload, 2),
            (Self::Two, [1..=5, ..]) => le64(seen.payload, 1),
            _ => None,
        }
    }

    /// What a packet that holds no data does to the connection.
    fn marks(self, seen: &FlowPacket) -> Marks {
        match (self, seen.payload) {
            (Self::One, [0 | 2, ..]) => Marks::HANDSHAKE,
            (Self::Two, payload) if payload.starts_with(HANDSHAKE) => Marks::HANDSHAKE,
            (Self::One, [1, ..]) => Marks::REFUSAL,
            (Self::One, [3, ..]) | (Self::Two, [2, ..]) => Marks::GOODBYE,
            _ => Marks::empty(),
        }
    }

    /// A data packet's pipeline, and where its stages start.
    fn data(self, seen: &FlowPacket) -> Option<(u8, usize)> {
        const HAS_PIPELINE: u8 = 2;
        match (self, seen.payload) {
            (Self::One, [4, flags, ..]) if flags & HAS_PIPELINE == 0 => Some((0, 10)),
            (Self::One, [4, ..]) => Some((*seen.payload.get(10)?, 11)),
            (Self::Two, [1, ..]) => Some((*seen.payload.get(9)?, 10)),
            _ => None,
        }
        .filter(|&(_, at)| at <= seen.len)
    }

    /// Where a data packet's batches would start.
    fn body_at(self, seen: &FlowPacket) -> Option<usize> {
        let (pipeline, at) = self.data(seen)?;
        let mask_len = match seen.payload.get(at + 1) {
            Some(&len @ 1..) => len.into(),
            _ => USUAL_MASK_LEN,
        };
        Some(at + *[0, 2, 4, RELIABLE_HEADER_LEN + mask_len].get(usize::from(pipeline))?)
            .filter(|&at| at <= seen.len)
    }
}

/// One direction of one connection. A host on a relay has several on one socket.
#[derive(Default)]
struct Peer {
    channels: Channels,
    waiting: Unacknowledged,
    order: InOrder,
    stream: ReassemblyBuffer,
    /// By unreliable pipeline, the fragments so far and the number of the next.
    fragments: [(ReassemblyBuffer, u16); 2],
}

impl Peer {
    /// Takes a packet of an unreliable pipeline, whose body is `piece`.
    fn take_fragment(
        &mut self,
        seen: &FlowPacket,
        pipeline: u8,
        piece: UnitPiece,
        reader: &mut MessageReader,
        out: &mut Observations,
    ) -> Option<()> {
        // Each stage puts its header before the last one's, so every fragment starts with the sequence number.
        let fragment = le16(seen.payload, piece.at - 2)?;
        let number = fragment & !(FIRST_FRAGMENT | LAST_FRAGMENT);
        self.channels
            .arrive(pipeline.into(), number.into(), 14, false, out);
        self.channels.end_datagram(out);
        let (joined, expected) = &mut self.fragments[usize::from(pipeline - 1)];
        if fragment & FIRST_FRAGMENT != 0 && fragment & LAST_FRAGMENT != 0 {
            reader.whole(seen.side, seen.payload, piece, &mut out.ledger);
            return Some(());
        }
        if fragment & FIRST_FRAGMENT != 0
            || *expected != number
            || joined.bytes().len() > ReassemblyBuffer::MOST_BYTES
        {
            joined.clear();
        }
        joined.push(
            within(seen.payload, piece.at..seen.len),
            out.ledger.claim(piece.at..seen.len),
        );
        *expected = (number + 1) % LAST_FRAGMENT;
        if fragment & LAST_FRAGMENT != 0 {
            reader.streamed(
                seen.side,
                joined,
                joined.bytes().len(),
                false,
                &mut out.ledger,
            );
        }
        Some(())
    }
}

struct Unity {
    generation: Generation,
    /// `None` where it is not Netcode for GameObjects.
    reader: Option<MessageReader>,
    peers: HashMap<(Side, u64), Peer>,
    /// By side: data packets, and those of them that had a number.
    counts: [(u64, u64); 2],
}

pub(crate) const PROTOCOL: Protocol = Protocol::new(&["unity-transport", "ngo"], recognise);

fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    let shakes_hands = flow
        .packets
        .iter()
        .any(|seen| seen.payload.starts_with(HANDSHAKE));
    let has_batches = |generation: Generation| {
        let is_batch = |seen: &&FlowPacket| {
            generation
                .body_at(seen)
                .and_then(|at| ngo::batch_len(seen.payload.get(at..)?))
                .is_some()
        };
        flow.packets.iter().filter(is_batch).count() >= 2
    };
    let fits = |generation: Generation| {
        if !flow.agrees(0.9, |seen| {
            generation.token(seen).is_some() || seen.payload.starts_with(HANDSHAKE)
        }) {
            return false;
        }
        // A token is random, unlike the constant bytes of a game's own header.
        let is_random = |token: u64| {
            token
                .to_le_bytes()
                .iter()
                .filter(|&&byte| byte == 0 || byte == 0xff)
                .count()
                <= 1
        };
        let tokens = Side::BOTH.map(|side| {
            flow.constant(side, |seen| generation.token(seen))
                .filter(|&token| is_random(token))
        });
        let has_tokens = tokens[0].is_some()
            && tokens[1].is_some()
            && (generation == Generation::Two) == (tokens[0] == tokens[1]);
        let has_pipelines = flow.agrees(0.5, |seen| {
            generation
                .data(seen)
                .is_some_and(|(pipeline, _)| pipeline < 8)
        });
        has_batches(generation)
            || has_tokens && has_pipelines
            || shakes_hands && generation == Generation::Two
    };
    let generation = [Generation::Two, Generation::One]
        .into_iter()
        .find(|&generation| fits(generation))?;
    let reader =
        has_batches(generation).then(|| MessageReader::new(Box::new(Ngo::new(flow.vocabulary))));
    Some(Box::new(Unity {
        generation,
        reader,
        peers: HashMap::default(),
        counts: [(0, 0); 2],
    }))
}

impl Unity {
    /// `None` for a packet that is not one of NGO's pipelines'.
    fn track_pipeline(&mut self, seen: &FlowPacket, out: &mut Observations) -> Option<()> {
        const MOST_PEERS: usize = 1024;
        let ((pipeline, stages_at), body_at) =
            (self.generation.data(seen)?, self.generation.body_at(seen)?);
        let reader = self.reader.as_mut().filter(|_| seen.is_whole())?;
        // In version 1 each direction has its own token, so acknowledgements cannot be paired by it.
        let token = self.generation.token(seen)?;
        let pair = if self.generation == Generation::Two {
            token
        } else {
            0
        };
        let word = |at: usize| le16(seen.payload, stages_at + at);
        if self.peers.len() > MOST_PEERS {
            self.peers.clear();
        }
        if pipeline == RELIABLE {
            let waiting = &mut self.peers.entry((!seen.side, pair)).or_default().waiting;
            let held = i64::from(word(2)?) * MILLISECOND;
            out.round_trip(
                waiting
                    .acknowledged(word(6)?.into(), seen.time)
                    .map(|time| (time - held).max(0)),
            );
            // Bit `i` of the mask is that of the packet `i` before the acknowledged one.
            let (newest, mask) = (
                word(6)?.into(),
                within(seen.payload, stages_at + RELIABLE_HEADER_LEN..body_at),
            );
            let has_arrived = |key: u64| {
                usize::try_from(distance(key, newest, 16)).is_ok_and(|age| {
                    mask.get(age / 8)
                        .is_none_or(|byte| age == 0 || byte >> (age % 8) & 1 == 1)
                })
            };
            out.acknowledge(|sent, now| sent.acknowledged_keys(has_arrived, now));
            if seen.payload[stages_at] != 0 {
                out.ledger.charge(MessageKind::ACKS, stages_at..seen.len);
                out.mark(Marks::UPKEEP);
                return Some(());
            }
        }
        self.counts[seen.side].0 += 1;
        self.counts[seen.side].1 += u64::from(pipeline > 0);
        let peer = self.peers.entry((seen.side, token)).or_default();
        let whole_body = UnitPiece {
            header_at: body_at,
            at: body_at,
            end: seen.len,
            ..UnitPiece::default()
        };
        match pipeline {
            RELIABLE => {
                let number = word(4)?;
                let is_resend = peer
                    .channels
                    .arrive(RELIABLE.into(), number.into(), 16, true, out);
                let origin = out.ledger.claim(body_at..seen.len);
                let old = peer.order.push(
                    u32::from(number) << 16,
                    1 << 16,
                    within(seen.payload, body_at..seen.len),
                    origin,
                    |bytes, origin, follows| {
                        if !follows || peer.stream.bytes().len() > ReassemblyBuffer::MOST_BYTES {
                            peer.stream.clear();
                        }
                        peer.stream.push(bytes, origin);
                        read_batches(reader, seen.side, &mut peer.stream, &mut out.ledger);
                    },
                );
                old.into_iter()
                    .for_each(|old| out.ledger.charge_earlier(MessageKind::RESENT, old));
                peer.channels.end_datagram(out);
                let waiting = &mut self.peers.entry((seen.side, pair)).or_default().waiting;
                if is_resend {
                    waiting.forget()
                } else {
                    waiting.sent(number.into(), seen.time)
                }
            }
            FRAGMENTED | SEQUENCED => {
                peer.take_fragment(seen, pipeline, whole_body, reader, out)?
            }
            _ => reader.whole(seen.side, seen.payload, whole_body, &mut out.ledger),
        }
        Some(())
    }
}

/// Takes every whole batch off the stream, and finds its step again after a hole.
fn read_batches(
    reader: &mut MessageReader,
    side: Side,
    stream: &mut ReassemblyBuffer,
    ledger: &mut crate::messages::Ledger,
) {
    const ENOUGH_TO_TELL: usize = 12;
    while stream.bytes().len() >= ENOUGH_TO_TELL {
        match ngo::batch_len(stream.bytes()) {
            Some(len) if len <= stream.bytes().len() => {
                reader.streamed(side, stream, len, true, ledger)
            }
            Some(_) => return,
            None => stream.take(1, |_| {}),
        }
    }
}

impl Decoder for Unity {
    fn describe(&self) -> Description {
        Description {
            may_change: self.reader.is_none(),
            reads_messages: true,
            // The default pipeline has no numbers, so a link that uses it much would seem to lose too little.
            counts_loss: self.counts.map(|(all, numbered)| numbered * 10 > all * 8),
            numbers_upkeep: false,
            ..Description::of("unity-transport")
                .carrying(self.reader.as_ref().and_then(MessageReader::layer))
        }
    }

    fn track(&mut self, seen: &FlowPacket, out: &mut Observations) {
        let Some((pipeline, at)) = self.generation.data(seen) else {
            out.ledger.charge(MessageKind::UPKEEP, 0..seen.len);
            return out.mark(Marks::UPKEEP | self.generation.marks(seen));
        };
        if self.track_pipeline(seen, out).is_none() {
            let kind = out
                .ledger
                .kinds
                .get(("pipeline", pipeline), || format!("pipeline {pipeline}"));
            let bits = at as u32 * 8..seen.len as u32 * 8;
            out.ledger.message(crate::messages::Span {
                kind,
                body_bit: bits.start,
                message_bits: bits.len() as u32,
                bits,
                ..Default::default()
            });
        }
    }

    fn fields(&self, seen: &FlowPacket) -> Vec<Field> {
        match self.generation.data(seen) {
            Some((pipeline, at)) => vec![Field::new("Data", 0, at, format!("pipeline {pipeline}"))],
            None => vec![Field::new("Kind", 0, 1, "upkeep")],
        }
    }

    fn body<'a>(&self, seen: &FlowPacket<'a>) -> Body<'a> {
        let header_len = self.generation.data(seen).map_or(seen.len, |(_, at)| at);
        Body::after(header_len, seen)
    }
}
