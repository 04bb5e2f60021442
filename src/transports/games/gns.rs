//! Valve's GameNetworkingSockets over plain UDP: flags, a connection id, a 16-bit number, then ciphertext.

use crate::base::bytes::{Field, le};
use crate::base::side::Side;
use crate::transports::tracking::Counter;
use crate::transports::{
    Decoder, Description, Flow, FlowPacket, Marks, Observations, Protocol, present,
};

const DATA: u8 = 0x80;
/// Announce statistics and the time since the last packet, which both follow the number.
const OPTIONAL_PARTS: u8 = 0x03;

#[derive(Default)]
struct Gns([Counter; 2]);

fn number(seen: &FlowPacket) -> Option<u64> {
    (seen.payload.first()? & !OPTIONAL_PARTS == DATA).then(|| le(seen.payload, 5, 2))?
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
