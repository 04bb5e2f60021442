//! RakNet: numbered datagrams of frames, and acknowledgements that list ranges.

use crate::transports::declared::Carrier;
use crate::transports::declared_decoders::declared_or;
use std::ops::RangeInclusive;

use crate::base::bytes::within;
use crate::base::bytes::{Field, be16, be32, le};
use crate::base::side::Side;
use crate::messages::engines::plain::ByRakNetId;
use crate::messages::{MessageKind, MessageReader, UnitFragment, UnitPiece};
use crate::transports::tracking::{Arrival, Counter, NumberAndAck};
use crate::transports::{
    Body, Decoder, Description, Flow, FlowPacket, Marks, Observations, Protocol,
};

const BITS: u32 = 24;
/// Every handshake message carries this.
const OFFLINE_MAGIC: [u8; 8] = [0x00, 0xff, 0xff, 0x00, 0xfe, 0xfe, 0xfe, 0xfe];

struct RakNet {
    reader: MessageReader,
    datagrams: NumberAndAck,
    reliable: [Counter; 2],
}

enum RakNetDatagram {
    Data {
        number: u64,
    },
    /// With the last number listed.
    Ack(u64),
    Nak(u64),
}

struct RakNetFrame {
    at: usize,
    body_at: usize,
    end: usize,
    reliable_number: Option<u64>,
    is_split: bool,
}

/// Gives `each` the ranges of numbers in an acknowledgement. Returns the last number, if the list fills the datagram.
fn listed(seen: &FlowPacket, mut each: impl FnMut(RangeInclusive<u64>)) -> Option<u64> {
    // This kind also states the receiver's bandwidth.
    let count_at = if seen.payload.first() == Some(&0xe0) {
        5
    } else {
        1
    };
    let (mut at, mut last) = (count_at + 2, None);
    for _ in 0..be16(seen.payload, count_at)? {
        let is_single = *seen.payload.get(at).filter(|&&flag| flag <= 1)? == 1;
        let first = le(seen.payload, at + 1, 3)?;
        at += if is_single { 4 } else { 7 };
        last = le(seen.payload, at - 3, 3);
        each(first..=last?);
    }
    last.filter(|_| at == seen.len)
}

fn datagram(seen: &FlowPacket) -> Option<RakNetDatagram> {
    match seen.payload.first()? {
        0xc0 | 0xe0 => listed(seen, drop).map(RakNetDatagram::Ack),
        0xa0 => listed(seen, drop).map(RakNetDatagram::Nak),
        0x80..=0x9f => Some(RakNetDatagram::Data {
            number: le(seen.payload, 1, 3)?,
        }),
        _ => None,
    }
}

fn frames<'a>(seen: &'a FlowPacket) -> impl Iterator<Item = RakNetFrame> + 'a {
    let mut end = 4;
    std::iter::from_fn(move || {
        let at = end;
        let flags = *seen.payload.get(at).filter(|&&flags| flags & 0x0f == 0)?;
        let (reliability, is_split) = (flags >> 5, flags & 0x10 != 0);
        let is_reliable = matches!(reliability, 2..=4 | 6 | 7);
        let parts = [
            (is_reliable, 3),
            (matches!(reliability, 1 | 4), 3),
            (matches!(reliability, 1 | 3 | 4 | 7), 4),
            (is_split, 10),
        ];
        let body_at = at
            + 3
            + parts
                .iter()
                .filter(|(is_there, _)| *is_there)
                .map(|(_, len)| len)
                .sum::<usize>();
        end = body_at + usize::from(be16(seen.payload, at + 1)?).div_ceil(8);
        let reliable_number = le(seen.payload, at + 3, 3).filter(|_| is_reliable);
        (end <= seen.len).then_some(RakNetFrame {
            at,
            body_at,
            end,
            reliable_number,
            is_split,
        })
    })
}

/// The last ten bytes of a split frame's header.
fn fragment(payload: &[u8], body_at: usize) -> Option<UnitFragment> {
    Some(UnitFragment {
        count: be32(payload, body_at - 10)?,
        group: be16(payload, body_at - 6)?.into(),
        index: be32(payload, body_at - 4)?,
    })
}

fn number(seen: &FlowPacket) -> Option<u64> {
    match datagram(seen)? {
        RakNetDatagram::Data { number } => Some(number),
        _ => None,
    }
}

/// Marks those of RakNet's own messages that open or end a connection.
fn mark_message(id: Option<&u8>, seen: &FlowPacket, out: &mut Observations) {
    let refusal = match id {
        Some(0x05..=0x08) => return out.mark(Marks::HANDSHAKE),
        Some(0x15) => return out.mark(Marks::GOODBYE),
        Some(0x11) => "the attempt failed",
        Some(0x12) => "already connected",
        Some(0x14) => "the server is full",
        Some(0x17) => "banned",
        Some(0x18) => "wrong password",
        Some(0x19) => "another protocol version",
        Some(0x1a) => "connected too recently",
        _ => return,
    };
    out.close(Marks::REFUSAL, seen.time, refusal.into(), &[]);
}

pub(crate) const PROTOCOL: Protocol = Protocol::new(&["raknet"], recognise);

fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    let is_connected = |seen: &FlowPacket| match datagram(seen) {
        Some(RakNetDatagram::Data { .. }) => frames(seen)
            .last()
            .is_some_and(|last| last.end == seen.len || !seen.is_whole()),
        other => other.is_some(),
    };
    let is_handshake = |seen: &FlowPacket| {
        memchr::memmem::find(seen.payload, &OFFLINE_MAGIC).is_some_and(|at| at <= 17)
    };
    let agrees = flow.agrees(0.85, |seen| is_connected(seen) || is_handshake(seen))
        && flow.agrees(0.0, is_connected);
    let contradicts = Side::BOTH
        .iter()
        .any(|&side| flow.counts_up(side, BITS, number) == Some(false));
    (agrees && !contradicts).then(|| {
        Box::new(RakNet {
            reader: MessageReader::new(declared_or(flow, Carrier::Raknet, || Box::new(ByRakNetId))),
            datagrams: Default::default(),
            reliable: Default::default(),
        }) as _
    })
}

impl Decoder for RakNet {
    fn describe(&self) -> Description {
        Description {
            reads_messages: true,
            numbers_upkeep: false,
            ..Description::of("raknet").carrying(self.reader.layer())
        }
    }

    fn track(&mut self, seen: &FlowPacket, out: &mut Observations) {
        match datagram(seen) {
            Some(RakNetDatagram::Data { number }) => {
                self.datagrams
                    .number(seen.side, seen.time, number, BITS, out);
                // A resent frame goes out in a datagram with a new number.
                for frame in frames(seen) {
                    let arrival = frame.reliable_number.map(|key| {
                        let arrival = self.reliable[seen.side].arrive(key, BITS, out);
                        arrival.log_reliable(key, Some(number), out);
                        arrival
                    });
                    let is_resend = arrival == Some(Arrival::Repeat);
                    if arrival.is_some() {
                        out.mark(if is_resend {
                            Marks::RESEND
                        } else {
                            Marks::RELIABLE
                        });
                    }
                    let piece = UnitPiece {
                        header_at: frame.at,
                        at: frame.body_at,
                        end: frame.end,
                        channel: 0,
                        is_reliable: arrival.is_some(),
                        is_resend,
                    };
                    if !frame.is_split {
                        // Inside a connection only these two are sent: the goodbye, and a wrong password with a GUID.
                        if let id @ ([0x15] | [0x18, _, _, _, _, _, _, _, _]) =
                            within(seen.payload, frame.body_at..frame.end)
                            && seen.is_whole()
                        {
                            mark_message(id.first(), seen, out);
                        }
                        self.reader
                            .whole(seen.side, seen.payload, piece, &mut out.ledger);
                    } else if let Some(fragment) = fragment(seen.payload, frame.body_at) {
                        self.reader.fragment(
                            seen.side,
                            seen.payload,
                            piece,
                            fragment,
                            &mut out.ledger,
                        );
                    }
                }
            }
            other => {
                if let Some(RakNetDatagram::Ack(number)) = other {
                    self.datagrams.ack(seen.side, seen.time, number, out);
                    listed(seen, |range| {
                        out.acknowledge(|sent, now| {
                            sent.acknowledged_stamps(|it| range.contains(&it), now)
                        })
                    });
                } else if other.is_none() {
                    mark_message(seen.payload.first(), seen, out);
                }
                out.ledger.charge(
                    if other.is_some() {
                        MessageKind::ACKS
                    } else {
                        MessageKind::UPKEEP
                    },
                    0..seen.len,
                );
                out.mark(Marks::UPKEEP);
            }
        }
    }

    fn fields(&self, seen: &FlowPacket) -> Vec<Field> {
        match datagram(seen) {
            Some(RakNetDatagram::Data { number }) => {
                let field = |frame: RakNetFrame| {
                    let kind = frame
                        .reliable_number
                        .map_or("unreliable".to_owned(), |number| {
                            format!("reliable no. {number}")
                        });
                    Field::new(
                        "Frame",
                        frame.at,
                        frame.end - frame.at,
                        format!("{kind}, {} bytes", frame.end - frame.body_at),
                    )
                };
                [Field::new("Sequence", 1, 3, number)]
                    .into_iter()
                    .chain(frames(seen).map(field))
                    .collect()
            }
            Some(RakNetDatagram::Ack(last)) => vec![Field::new(
                "Acknowledges",
                0,
                seen.len,
                format!("up to {last}"),
            )],
            Some(RakNetDatagram::Nak(last)) => {
                vec![Field::new("Misses", 0, seen.len, format!("up to {last}"))]
            }
            None => vec![Field::new("Kind", 0, 1, "handshake")],
        }
    }

    fn body<'a>(&self, seen: &FlowPacket<'a>) -> Body<'a> {
        let header_len = number(seen)
            .and(frames(seen).next())
            .map_or(seen.len, |first| first.body_at);
        Body::after(header_len, seen)
    }
}
