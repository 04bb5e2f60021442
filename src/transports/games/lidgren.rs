//! Lidgren: no datagram header, only a run of messages, each with a delivery type and a number.

use crate::base::bytes::{ByteReader, Field, le16, within};
use crate::base::side::Side;
use crate::messages::Engine;
use crate::messages::engines::choice;
use crate::messages::{MessageKind, MessageReader, UnitFragment, UnitPiece};
use crate::transports::declared::Carrier;
use crate::transports::declared_decoders::declared_or;
use crate::transports::tracking::{Channels, Unacknowledged, distance, message_key};
use crate::transports::{
    Body, Decoder, Description, Flow, FlowPacket, Marks, Observations, Protocol,
};

const HEADER_LEN: usize = 5;
const NUMBER_BITS: u32 = 10;
const FIRST_RELIABLE: u8 = 34;
const LAST_OF_GAME: u8 = 98;
const PING: u8 = 129;
const PONG: u8 = 130;
const CONNECT: u8 = 131;
const ESTABLISHED: u8 = 133;
const ACKS: u8 = 134;
const DISCONNECT: u8 = 135;
const LAST_OF_LIBRARY: u8 = 143;

struct LidgrenMessage {
    kind: u8,
    is_fragment: bool,
    number: u64,
    at: usize,
    end: usize,
}

impl LidgrenMessage {
    fn is_games(&self) -> bool {
        self.kind <= LAST_OF_GAME
    }
}

fn messages<'a>(seen: &'a FlowPacket) -> impl Iterator<Item = LidgrenMessage> + 'a {
    let mut end = 0;
    std::iter::from_fn(move || {
        let at = end;
        let kind = *seen
            .payload
            .get(at)
            .filter(|kind| matches!(kind, 1..=LAST_OF_GAME | PING..=LAST_OF_LIBRARY))?;
        let word = le16(seen.payload, at + 1).filter(|word| word >> (NUMBER_BITS + 1) == 0)?;
        end = at + HEADER_LEN + usize::from(le16(seen.payload, at + 3)?).div_ceil(8);
        (end <= seen.len).then_some(LidgrenMessage {
            kind,
            is_fragment: word & 1 == 1,
            number: (word >> 1).into(),
            at,
            end,
        })
    })
}

struct Lidgren {
    is_whole: bool,
    channels: [Channels; 2],
    pings: [Unacknowledged; 2],
    reader: MessageReader,
}

pub(crate) const PROTOCOL: Protocol = Protocol::new(&["lidgren"], recognise);

fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    if !flow.agrees(0.95, |seen| {
        messages(seen)
            .last()
            .is_some_and(|last| last.end == seen.len)
    }) {
        return None;
    }
    // A constant header can add up by chance, but its numbers would not step.
    let mut numbers: Vec<_> = flow
        .packets
        .iter()
        .flat_map(|seen| messages(seen).map(|message| (seen.side, message.kind, message.number)))
        .collect();
    numbers.sort_unstable();
    let steps = numbers.windows(2).filter(|pair| {
        (pair[0].0, pair[0].1) == (pair[1].0, pair[1].1)
            && distance(pair[0].2, pair[1].2, NUMBER_BITS) == 1
    });
    let is_whole = flow.packets.iter().all(FlowPacket::is_whole);
    (steps.count() >= crate::transports::MIN_EVIDENCE).then(|| {
        Box::new(Lidgren {
            is_whole,
            channels: Default::default(),
            pings: Default::default(),
            reader: MessageReader::new(declared_or(flow, Carrier::Lidgren, || engine(flow))),
        }) as _
    })
}

fn engine(flow: &Flow) -> Box<dyn Engine> {
    let mut units = Vec::new();
    for seen in flow.packets {
        let whole = messages(seen).filter(|it| it.is_games() && !it.is_fragment);
        units.extend(whole.map(|it| {
            UnitPiece {
                at: it.at + HEADER_LEN,
                end: it.end,
                ..UnitPiece::default()
            }
            .unit(seen.side, seen.payload)
        }));
    }
    choice::best_engine(&units, flow.vocabulary)
}

/// Reads the header that a fragment's body starts with.
fn fragment(reader: &mut ByteReader) -> Option<UnitFragment> {
    let (group, bits, chunk_len) = (reader.varint()?, reader.varint()?, reader.varint()?);
    Some(UnitFragment {
        group,
        count: bits.div_ceil(8).div_ceil(chunk_len.max(1)) as u32,
        index: reader.varint()? as u32,
    })
}

impl Decoder for Lidgren {
    fn describe(&self) -> Description {
        Description {
            reads_messages: true,
            counts_loss: Side::BOTH.map(|side| self.is_whole && self.channels[side].has_numbers()),
            numbers_upkeep: false,
            ..Description::of("lidgren").carrying(self.reader.layer())
        }
    }

    fn track(&mut self, seen: &FlowPacket, out: &mut Observations) {
        let mut has_data = false;
        for message in messages(seen) {
            let mut reader = ByteReader::new(
                within(seen.payload, 0..message.end),
                message.at + HEADER_LEN,
            );
            if !message.is_games() {
                match (message.kind, reader.le(1)) {
                    (PING, Some(number)) => self.pings[seen.side].sent(number, seen.time),
                    (PONG, Some(number)) => {
                        out.round_trip(self.pings[!seen.side].acknowledged(number, seen.time))
                    }
                    // Each is a kind of message and its number.
                    (ACKS, _) => {
                        for ack in within(seen.payload, message.at + HEADER_LEN..message.end)
                            .chunks_exact(3)
                        {
                            let key = message_key(ack[0], u16::from_le_bytes([ack[1], ack[2]]));
                            out.acknowledge(|sent, now| {
                                sent.acknowledged_keys(|it| it == key, now)
                            });
                        }
                    }
                    (CONNECT..=ESTABLISHED, _) => out.mark(Marks::HANDSHAKE),
                    // Its reason is a string, after a length that takes one byte below 128.
                    (DISCONNECT, Some(len @ 1..128)) => {
                        let text = reader.take(len).unwrap_or_default();
                        out.close(Marks::GOODBYE, seen.time, "with a message".into(), text)
                    }
                    (DISCONNECT, _) => out.mark(Marks::GOODBYE),
                    _ => {}
                }
                out.ledger.charge(
                    if message.kind == ACKS {
                        MessageKind::ACKS
                    } else {
                        MessageKind::UPKEEP
                    },
                    message.at..message.end,
                );
                continue;
            }
            has_data = true;
            let is_reliable = message.kind >= FIRST_RELIABLE;
            let is_resend = self.channels[seen.side].arrive(
                message.kind.into(),
                message.number,
                NUMBER_BITS,
                is_reliable,
                out,
            ) && is_reliable;
            let piece = UnitPiece {
                header_at: message.at,
                at: reader.at,
                end: message.end,
                channel: 0,
                is_reliable,
                is_resend,
            };
            if !message.is_fragment {
                self.reader
                    .whole(seen.side, seen.payload, piece, &mut out.ledger);
            } else if let Some(fragment) = fragment(&mut reader) {
                self.reader.fragment(
                    seen.side,
                    seen.payload,
                    UnitPiece {
                        at: reader.at,
                        ..piece
                    },
                    fragment,
                    &mut out.ledger,
                );
            }
        }
        self.channels[seen.side].end_datagram(out);
        if !has_data {
            out.mark(Marks::UPKEEP);
        }
    }

    fn fields(&self, seen: &FlowPacket) -> Vec<Field> {
        let field = |message: LidgrenMessage| {
            let name = match message.kind {
                ..FIRST_RELIABLE => "Unreliable",
                FIRST_RELIABLE..=LAST_OF_GAME => "Reliable",
                ACKS => "Acks",
                _ => "Upkeep",
            };
            Field::new(
                name,
                message.at,
                message.end - message.at,
                format!("type {}, no. {}", message.kind, message.number),
            )
        };
        messages(seen).map(field).collect()
    }

    fn body<'a>(&self, seen: &FlowPacket<'a>) -> Body<'a> {
        let header_len = messages(seen)
            .find(LidgrenMessage::is_games)
            .map_or(seen.len, |first| first.at + HEADER_LEN);
        Body::after(header_len, seen)
    }
}
