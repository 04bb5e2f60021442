//! netcode.io: a prefix byte, a number of 1 to 8 bytes, then ciphertext.

use crate::base::bytes::{Field, le};
use crate::transports::tracking::Counter;
use crate::transports::{Decoder, Description, Flow, FlowPacket, Marks, Observations, Protocol};

const KINDS: [&str; 7] = [
    "request",
    "denied",
    "challenge",
    "response",
    "keep-alive",
    "payload",
    "disconnect",
];
const DENIED: u8 = 1;
const KEEP_ALIVE: u8 = 4;
const PAYLOAD: u8 = 5;
const DISCONNECT: u8 = 6;
const TAG_LEN: usize = 16;

#[derive(Default)]
struct Netcode([Counter; 2]);

/// The kind, the number's width and the number.
fn header(seen: &FlowPacket) -> Option<(u8, usize, u64)> {
    let prefix = *seen.payload.first()?;
    let (kind, width) = (prefix & 0x0f, usize::from(prefix >> 4));
    let fits = (1..=6).contains(&kind) && (1..=8).contains(&width) && seen.len > width + TAG_LEN;
    fits.then(|| Some((kind, width, le(seen.payload, 1, width)?)))?
}

/// The server numbers its handshake packets from another counter.
fn number(seen: &FlowPacket) -> Option<u64> {
    header(seen)
        .filter(|&(kind, ..)| kind >= KEEP_ALIVE)
        .map(|(.., number)| number)
}

pub(crate) const PROTOCOL: Protocol = Protocol::new(&["netcode"], recognise);

fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    let agrees = flow.agrees(0.85, |seen| {
        header(seen).is_some() || seen.payload.starts_with(b"\0NETCODE")
    });
    (agrees && flow.is_numbered(64, number)).then(|| Box::<Netcode>::default() as _)
}

impl Decoder for Netcode {
    fn describe(&self) -> Description {
        Description {
            is_encrypted: true,
            ..Description::of("netcode")
        }
    }

    fn track(&mut self, seen: &FlowPacket, out: &mut Observations) {
        if let Some(number) = number(seen) {
            self.0[seen.side].track(number, 64, out);
        }
        out.mark(match header(seen).map(|(kind, ..)| kind) {
            Some(PAYLOAD) => Marks::empty(),
            Some(DENIED) => Marks::UPKEEP | Marks::REFUSAL,
            Some(DISCONNECT) => Marks::UPKEEP | Marks::GOODBYE,
            Some(KEEP_ALIVE) => Marks::UPKEEP,
            None if seen.payload.first() != Some(&0) => Marks::UPKEEP,
            _ => Marks::UPKEEP | Marks::HANDSHAKE,
        });
    }

    fn fields(&self, seen: &FlowPacket) -> Vec<Field> {
        match header(seen) {
            Some((kind, width, number)) => {
                vec![
                    Field::new("Kind", 0, 1, KINDS[usize::from(kind)]),
                    Field::new("Sequence", 1, width, number),
                ]
            }
            None => vec![Field::new("Kind", 0, 1, KINDS[0])],
        }
    }
}
