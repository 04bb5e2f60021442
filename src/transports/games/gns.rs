//! Valve's GameNetworkingSockets over plain UDP: flags, a connection id, a 16-bit number, then ciphertext.

use crate::base::bytes::{ByteReader, Field, le};
use crate::base::side::Side;
use crate::transports::tracking::Counter;
use crate::transports::{
    Decoder, Description, Flow, FlowPacket, Marks, Observations, Protocol, present,
};

const DATA: u8 = 0x80;
/// Announce statistics and the time since the last packet, which both follow the number.
const OPTIONAL_PARTS: u8 = 0x03;
const CHALLENGE_REQUEST: u8 = 32;
const CONNECT_OK: u8 = 35;
const CONNECTION_CLOSED: u8 = 36;

#[derive(Default)]
struct Gns([Counter; 2]);

fn number(seen: &FlowPacket) -> Option<u64> {
    (seen.payload.first()? & !OPTIONAL_PARTS == DATA).then(|| le(seen.payload, 5, 2))?
}

/// The code and the text of a goodbye: fields 3 and 2 of a protobuf, which follows the kind and a length.
fn close_reason(payload: &[u8]) -> Option<(u64, &[u8])> {
    const TEXT: u64 = 2 << 3 | 2;
    const CODE: u64 = 3 << 3;
    let mut reader = ByteReader::new(payload, 3);
    let text = match reader.le(1)? {
        TEXT => reader.varint().and_then(|len| reader.take(len))?,
        CODE => return Some((reader.varint()?, &[])),
        _ => return None,
    };
    reader.le(1).filter(|&tag| tag == CODE)?;
    Some((reader.varint()?, text))
}

pub(crate) const PROTOCOL: Protocol = Protocol::new(&["gns"], recognise);

fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    let has_one_id = |side| {
        let id = |seen: &FlowPacket| number(seen).and(le(seen.payload, 1, 4));
        flow.side(side).all(|seen| id(seen).is_none()) || flow.constant(side, id).is_some()
    };
    let agrees = flow.agrees(0.7, |seen| number(seen).is_some())
        && has_one_id(Side::First)
        && has_one_id(Side::Second);
    (agrees && flow.is_numbered(16, number)).then(|| Box::<Gns>::default() as _)
}

impl Decoder for Gns {
    fn describe(&self) -> Description {
        Description {
            is_encrypted: true,
            ..Description::of("gns")
        }
    }

    fn track(&mut self, seen: &FlowPacket, out: &mut Observations) {
        let Some(number) = number(seen) else {
            match (seen.payload.first(), close_reason(seen.payload)) {
                (Some(CHALLENGE_REQUEST..=CONNECT_OK), _) => out.mark(Marks::HANDSHAKE),
                (Some(&CONNECTION_CLOSED), Some((code, text))) => {
                    out.close(Marks::GOODBYE, seen.time, format!("code {code}"), text)
                }
                (Some(&CONNECTION_CLOSED), None) => out.mark(Marks::GOODBYE),
                _ => {}
            }
            return out.mark(Marks::UPKEEP);
        };
        self.0[seen.side].track(number, 16, out);
    }

    fn fields(&self, seen: &FlowPacket) -> Vec<Field> {
        match number(seen) {
            Some(number) => present([
                Some(Field::new("Sequence", 5, 2, number)),
                Field::le("Connection", seen.payload, 1, 4),
            ]),
            None => present([Field::le("Control message", seen.payload, 0, 1)]),
        }
    }
}
