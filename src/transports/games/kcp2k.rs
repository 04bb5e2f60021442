//! kcp2k, Mirror's transport: a channel and a cookie, then KCP or one unreliable message.

use super::kcp::{HEADER_LEN as KCP_HEADER_LEN, Kcp, is_kcp};
use crate::base::bytes::{Field, le, within};
use crate::base::side::Side;
use crate::messages::engines::{self, leading::ByLeadingNumber, mirror::Mirror};
use crate::messages::{Engine, MessageKind, Unit, UnitPiece};
use crate::transports::{
    Body, Decoder, Description, Flow, FlowPacket, Marks, Observations, Protocol,
};

const RELIABLE: u8 = 1;
const UNRELIABLE: u8 = 2;
const HEADER_LEN: usize = 5;
/// The first byte of a message that is the game's.
const RELIABLE_DATA: u8 = 3;
const UNRELIABLE_DATA: u8 = 4;
/// The first byte of kcp2k's own.
const HELLO: u8 = 1;
const DISCONNECT: u8 = 5;

struct Kcp2k(Kcp);

fn inner<'a>(seen: &FlowPacket<'a>) -> FlowPacket<'a> {
    FlowPacket {
        payload: within(seen.payload, HEADER_LEN..seen.len),
        len: seen.len.saturating_sub(HEADER_LEN),
        ..*seen
    }
}

fn is_reliable(seen: &FlowPacket) -> bool {
    seen.payload.first() == Some(&RELIABLE) && is_kcp(&inner(seen))
}

fn is_unreliable_data(seen: &FlowPacket) -> bool {
    matches!(seen.payload, [UNRELIABLE, _, _, _, _, UNRELIABLE_DATA, ..])
}

pub(crate) const PROTOCOL: Protocol = Protocol::new(&["kcp", "mirror"], recognise);

fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    if !flow.agrees(0.9, |seen| is_reliable(seen) || is_unreliable_data(seen)) {
        return None;
    }
    let cookies = Side::BOTH.map(|side| {
        flow.constant(side, |seen| {
            le(seen.payload, 1, 4).filter(|&cookie| cookie != 0)
        })
    });
    let mut units = Vec::new();
    for seen in flow.packets.iter().filter(|seen| seen.is_whole()) {
        let body = inner(seen).payload;
        let alone = body.get(KCP_HEADER_LEN..).filter(|data| {
            body[5] == 0
                && data.first() == Some(&RELIABLE_DATA)
                && le(body, 20, 4) == Some(data.len() as u64)
        });
        let data = if is_unreliable_data(seen) {
            Some(body)
        } else {
            alone
        };
        units.extend(data.map(|bytes| Unit {
            side: seen.side,
            channel: 0,
            bytes,
            len: bytes.len(),
        }));
    }
    let is_mirror = engines::fits(&mut Mirror::new(flow.vocabulary), &units);
    if cookies[0].is_none()
        || cookies[0] != cookies[1]
        || !is_mirror && !flow.packets.iter().any(is_reliable)
    {
        return None;
    }
    let engine: Box<dyn Engine> = if is_mirror {
        Box::new(Mirror::new(flow.vocabulary))
    } else {
        Box::new(ByLeadingNumber::FIRST_BYTE)
    };
    Some(Box::new(Kcp2k(Kcp::new(flow, engine, |message| {
        message.first().is_some_and(|&first| first != RELIABLE_DATA)
    }))))
}

impl Decoder for Kcp2k {
    fn describe(&self) -> Description {
        Description {
            may_change: self.0.reader.layer().is_none(),
            reads_messages: true,
            counts_loss: [false; 2],
            ..Description::of("kcp").carrying(self.0.reader.layer())
        }
    }

    fn track(&mut self, seen: &FlowPacket, out: &mut Observations) {
        match (seen.payload.first(), inner(seen).payload) {
            (Some(&UNRELIABLE), [DISCONNECT, ..]) => out.mark(Marks::GOODBYE),
            // The hello is the first segment of all.
            (Some(&RELIABLE), body)
                if le(body, 12, 4) == Some(0)
                    && le(body, 20, 4) > Some(0)
                    && body.get(KCP_HEADER_LEN) == Some(&HELLO) =>
            {
                out.mark(Marks::HANDSHAKE)
            }
            _ => {}
        }
        if is_unreliable_data(seen) {
            let piece = UnitPiece {
                header_at: HEADER_LEN,
                at: HEADER_LEN,
                end: seen.len,
                ..UnitPiece::default()
            };
            self.0
                .reader
                .whole(seen.side, seen.payload, piece, &mut out.ledger);
        } else if seen.payload.first() == Some(&RELIABLE) {
            out.ledger.offset += HEADER_LEN;
            self.0.track(&inner(seen), out);
            // Only what KCP numbers can be seen to be lost, which is too little to give a rate.
            out.delivery.lost = 0;
            out.found.clear();
        } else {
            out.ledger.charge(MessageKind::UPKEEP, 0..seen.len);
            out.mark(Marks::UPKEEP);
        }
    }

    fn fields(&self, seen: &FlowPacket) -> Vec<Field> {
        let channel = Field::new(
            "Channel",
            0,
            1,
            if is_reliable(seen) {
                "reliable"
            } else {
                "unreliable"
            },
        );
        let segments = if is_reliable(seen) {
            self.0.fields(&inner(seen))
        } else {
            Vec::new()
        };
        [channel]
            .into_iter()
            .chain(segments.into_iter().map(|field| field.shifted(HEADER_LEN)))
            .collect()
    }

    fn body<'a>(&self, seen: &FlowPacket<'a>) -> Body<'a> {
        let header_len = HEADER_LEN
            + if is_reliable(seen) {
                self.0.body(&inner(seen)).at
            } else {
                1
            };
        Body::after(header_len, seen)
    }
}
