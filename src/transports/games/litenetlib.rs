//! LiteNetLib 1 and 2. Version 2 put a new kind of packet in third place, and moved the others up by one.

use crate::messages::engines::choice;
use crate::transports::declared::Carrier;
use crate::transports::declared_decoders::declared_or;
use std::ops::Range;

use crate::base::bytes::{Field, le16, le32, within};
use crate::base::side::Side;
use crate::messages::engines::{self, fishnet::FishNet};
use crate::messages::{Engine, MessageKind, MessageReader, UnitFragment, UnitPiece};
use crate::transports::tracking::{Channels, Unacknowledged, distance};
use crate::transports::{
    Body, Decoder, Description, Flow, FlowPacket, Marks, Observations, Protocol,
};

const IS_FRAGMENT: u8 = 0x80;
const CHANNELED_HEADER_LEN: usize = 4;
const FRAGMENT_HEADER_LEN: usize = 10;
const NUMBER_BITS: u32 = 15;
const PROTOCOL_ID: u32 = 13;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Property {
    Unreliable,
    Channeled,
    ReliableMerged,
    Ack,
    Ping,
    Pong,
    Connect,
    Accept,
    Disconnect,
    PeerNotFound,
    InvalidProtocol,
    Merged,
    Other,
}

#[derive(Clone, Copy, PartialEq)]
enum LiteNetLibVersion {
    One,
    Two,
}

/// One of the library's packets, of which a datagram may hold several.
struct LitePacket {
    property: Property,
    /// With its length, in a merged packet.
    header_at: usize,
    bytes: Range<usize>,
}

/// Parts that each follow their length, from `at` to `end`. `None` unless they fill it.
fn merged(
    payload: &[u8],
    mut at: usize,
    end: usize,
    mut each: impl FnMut(Range<usize>) -> Option<()>,
) -> Option<()> {
    while at < end {
        let part = at + 2..at + 2 + usize::from(le16(payload, at).filter(|&len| len > 0)?);
        at = Some(part.end).filter(|&at| at <= end)?;
        each(part)?;
    }
    Some(())
}

impl LiteNetLibVersion {
    fn property(self, payload: &[u8], bytes: &Range<usize>) -> Option<Property> {
        let first = *payload.get(bytes.start)?;
        let id = first & 0x1f;
        let id = if self == Self::One && id >= 2 {
            id + 1
        } else {
            id
        };
        Some(match (id, bytes.len()) {
            (1, FRAGMENT_HEADER_LEN..) => Property::Channeled,
            _ if first & IS_FRAGMENT != 0 => return None,
            (0, 2..) => Property::Unreliable,
            (1, CHANNELED_HEADER_LEN..) => Property::Channeled,
            (2, CHANNELED_HEADER_LEN..) => Property::ReliableMerged,
            (3, 4 | 13) => Property::Ack,
            (4, 3) => Property::Ping,
            (5, 11) => Property::Pong,
            (6, 18..) if le32(payload, bytes.start + 1) == Some(PROTOCOL_ID) => Property::Connect,
            (7, 15) => Property::Accept,
            (8, 9..) => Property::Disconnect,
            // Probes of the MTU, and what shares the socket: unconnected messages, discovery and NAT punching.
            (10 | 11, 500..) | (14 | 18, 1) | (9 | 12 | 17, _) => Property::Other,
            (15, 1..=2) => Property::PeerNotFound,
            (16, 1) => Property::InvalidProtocol,
            (13, 4..) => Property::Merged,
            _ => return None,
        })
    }

    /// `None` if the datagram stops making sense.
    fn each_packet(self, seen: &FlowPacket, mut each: impl FnMut(LitePacket)) -> Option<()> {
        let property = self.property(seen.payload, &(0..seen.len))?;
        if property != Property::Merged {
            each(LitePacket {
                property,
                header_at: 0,
                bytes: 0..seen.len,
            });
            return Some(());
        }
        merged(seen.payload, 1, seen.len, |bytes| {
            each(LitePacket {
                property: self.property(seen.payload, &bytes)?,
                header_at: bytes.start - 2,
                bytes,
            });
            Some(())
        })
    }
}

impl LitePacket {
    /// The unit that it holds whole, if it holds just one.
    fn piece(&self, payload: &[u8]) -> Option<UnitPiece> {
        let header_len = match self.property {
            Property::Unreliable => 1,
            Property::Channeled if payload[self.bytes.start] & IS_FRAGMENT == 0 => {
                CHANNELED_HEADER_LEN
            }
            _ => return None,
        };
        Some(UnitPiece {
            header_at: self.header_at,
            at: self.bytes.start + header_len,
            end: self.bytes.end,
            ..UnitPiece::default()
        })
    }
}

struct LiteNetLib {
    version: LiteNetLibVersion,
    is_whole: bool,
    channels: [Channels; 2],
    /// By side: datagrams with data, and those of them that had a number.
    with_data: [u64; 2],
    numbered: [u64; 2],
    pings: [Unacknowledged; 2],
    reader: MessageReader,
}

pub(crate) const PROTOCOL: Protocol = Protocol::new(&["litenetlib", "fishnet"], recognise);

fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    // A zero byte first proves nothing, so what only this library sends must show too.
    let misfits = |version: LiteNetLibVersion| {
        let (mut marks, mut misfits) = (0, 0);
        for seen in flow.packets {
            let mut count = |packet: LitePacket| {
                marks += match packet.property {
                    Property::Connect => 2,
                    Property::Pong => 1,
                    Property::Ack => usize::from(packet.bytes.len() > CHANNELED_HEADER_LEN),
                    _ => usize::from(packet.header_at > 1),
                };
            };
            misfits +=
                usize::from(version.each_packet(seen, &mut count).is_none() && seen.is_whole());
        }
        // One odd datagram must not cost the connection.
        let is_likely = marks >= 3
            && flow.packets.len() >= crate::transports::MIN_EVIDENCE
            && misfits * 20 <= flow.packets.len();
        is_likely.then_some((misfits, version))
    };
    let (_, version) = [LiteNetLibVersion::One, LiteNetLibVersion::Two]
        .into_iter()
        .filter_map(misfits)
        .min_by_key(|it| it.0)?;
    let mut units = Vec::new();
    for seen in flow.packets {
        version.each_packet(seen, |packet| {
            units.extend(
                packet
                    .piece(seen.payload)
                    .map(|piece| piece.unit(seen.side, seen.payload)),
            )
        });
    }
    let engine: Box<dyn Engine> =
        if FishNet::is_marked(&units) && engines::fits(&mut FishNet, &units) {
            Box::new(FishNet)
        } else {
            choice::best_engine(&units, flow.vocabulary)
        };
    let is_whole = flow.packets.iter().all(FlowPacket::is_whole);
    Some(Box::new(LiteNetLib {
        version,
        is_whole,
        channels: Default::default(),
        with_data: [0; 2],
        numbered: [0; 2],
        pings: Default::default(),
        reader: MessageReader::new(declared_or(flow, Carrier::Litenetlib, || engine)),
    }))
}

/// An acknowledgement has a window's start, a channel, and a bit for each number in the window, modulo its size. That
/// of a channel which repeats only its last message has just the number.
fn acknowledge(ack: &[u8], out: &mut Observations) {
    const WINDOW: u64 = 64;
    let [_, low, high, channel, ref bits @ ..] = *ack else {
        return;
    };
    let start = u16::from_le_bytes([low, high]).into();
    let has_arrived = |key: u64| {
        let ahead = distance(start, key, NUMBER_BITS);
        let is_set = bits
            .get((key % WINDOW / 8) as usize)
            .map_or(ahead == 0, |byte| byte >> (key % 8) & 1 == 1);
        key >> 32 == u64::from(channel) && (ahead < 0 || ahead < WINDOW as i64 && is_set)
    };
    out.acknowledge(|sent, now| sent.acknowledged_keys(has_arrived, now));
}

impl LiteNetLib {
    fn channeled(
        &mut self,
        seen: &FlowPacket,
        packet: &LitePacket,
        out: &mut Observations,
    ) -> Option<()> {
        const SEQUENCED: u8 = 1;
        let (payload, start) = (seen.payload, packet.bytes.start);
        let channel = *payload.get(start + 3)?;
        let is_reliable = channel % 4 != SEQUENCED;
        let is_resend = self.channels[seen.side].arrive(
            channel.into(),
            le16(payload, start + 1)?.into(),
            NUMBER_BITS,
            is_reliable,
            out,
        );
        let piece = UnitPiece {
            header_at: packet.header_at,
            at: start + CHANNELED_HEADER_LEN,
            end: packet.bytes.end,
            channel,
            is_reliable,
            is_resend,
        };
        if packet.property == Property::ReliableMerged {
            return merged(payload, piece.at, piece.end, |part| {
                self.reader.whole(
                    seen.side,
                    payload,
                    UnitPiece {
                        header_at: part.start - 2,
                        at: part.start,
                        end: part.end,
                        ..piece
                    },
                    &mut out.ledger,
                );
                Some(())
            });
        }
        if payload[start] & IS_FRAGMENT == 0 {
            self.reader
                .whole(seen.side, payload, piece, &mut out.ledger);
        } else {
            let fragment = UnitFragment {
                group: le16(payload, start + 4)?.into(),
                index: le16(payload, start + 6)?.into(),
                count: le16(payload, start + 8)?.into(),
            };
            self.reader.fragment(
                seen.side,
                payload,
                UnitPiece {
                    at: start + FRAGMENT_HEADER_LEN,
                    ..piece
                },
                fragment,
                &mut out.ledger,
            );
        }
        Some(())
    }
}

impl Decoder for LiteNetLib {
    fn describe(&self) -> Description {
        // Plain unreliable packets have no number, so a link that has many of them would seem to lose too little.
        let counts_loss = Side::BOTH
            .map(|side| self.is_whole && self.numbered[side] * 10 > self.with_data[side] * 8);
        Description {
            reads_messages: true,
            counts_loss,
            gaps_are_loss: counts_loss,
            numbers_upkeep: false,
            ..Description::of("litenetlib").carrying(self.reader.layer())
        }
    }

    fn track(&mut self, seen: &FlowPacket, out: &mut Observations) {
        let (mut has_data, mut has_number, mut end) = (false, false, 0);
        let outcome = self.version.each_packet(seen, |packet| {
            end = packet.bytes.end;
            let number = le16(seen.payload, packet.bytes.start + 1)
                .unwrap_or(0)
                .into();
            match packet.property {
                Property::Channeled | Property::ReliableMerged => {
                    has_number |= self.channeled(seen, &packet, out).is_some()
                }
                Property::Ack => acknowledge(within(seen.payload, packet.bytes.clone()), out),
                Property::Ping => self.pings[seen.side].sent(number, seen.time),
                Property::Pong => {
                    out.round_trip(self.pings[!seen.side].acknowledged(number, seen.time))
                }
                Property::Connect | Property::Accept => out.mark(Marks::HANDSHAKE),
                Property::Disconnect => out.mark(Marks::GOODBYE),
                Property::PeerNotFound => {
                    out.close(Marks::GOODBYE, seen.time, "unknown peer".into(), &[])
                }
                Property::InvalidProtocol => out.close(
                    Marks::REFUSAL,
                    seen.time,
                    "another protocol version".into(),
                    &[],
                ),
                _ => {}
            }
            match (packet.property, packet.piece(seen.payload)) {
                (Property::Channeled | Property::ReliableMerged, _) => {}
                (_, Some(piece)) => {
                    has_data = true;
                    self.reader
                        .whole(seen.side, seen.payload, piece, &mut out.ledger);
                }
                (Property::Ack, _) => out.ledger.charge(MessageKind::ACKS, packet.header_at..end),
                _ => out
                    .ledger
                    .charge(MessageKind::UPKEEP, packet.header_at..end),
            }
        });
        self.channels[seen.side].end_datagram(out);
        self.with_data[seen.side] += u64::from(has_data || has_number);
        self.numbered[seen.side] += u64::from(has_number);
        if outcome.is_none() {
            out.ledger.claim(end..seen.len);
        } else if !has_data && !has_number {
            out.mark(Marks::UPKEEP);
        }
    }

    fn fields(&self, seen: &FlowPacket) -> Vec<Field> {
        let mut fields = Vec::new();
        self.version.each_packet(seen, |packet| {
            fields.push(Field::new(
                &format!("{:?}", packet.property),
                packet.bytes.start,
                packet.bytes.len(),
                format!("{} bytes", packet.bytes.len()),
            ));
        });
        fields
    }

    fn body<'a>(&self, seen: &FlowPacket<'a>) -> Body<'a> {
        let mut first = None;
        self.version
            .each_packet(seen, |packet| first = first.or(packet.piece(seen.payload)));
        let header_len = first.map_or(CHANNELED_HEADER_LEN, |piece| piece.at);
        Body::after(header_len, seen)
    }
}
