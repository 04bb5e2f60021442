//! STUN, and TURN, which relays data inside STUN indications or numbered channels.

use std::ops::Range;

use super::demux::{STUN_HEADER_LEN as HEADER_LEN, is_stun};
use crate::base::bytes::{Field, be, be16};
use crate::transports::tracking::Unacknowledged;
use crate::transports::{
    Body, Decoder, Description, Flow, FlowPacket, Marks, Observations, Protocol, Purpose, present,
    relay,
};

const SEND_INDICATION: u16 = 0x16;
const DATA_INDICATION: u16 = 0x17;
const CLASS_BITS: u16 = 0x110;
const REQUEST: u16 = 0;
const INDICATION: u16 = 0x10;

#[derive(Default)]
struct Stun {
    relays: bool,
    checks: Checks,
}

/// Times requests by their answers. WebRTC sends one every few seconds, on the socket of its media and data.
#[derive(Default)]
pub(crate) struct Checks {
    requests: [Unacknowledged; 2],
    /// By side, the latest transactions, to tell a request that is sent again.
    latest: [[u64; 4]; 2],
}

impl Checks {
    /// Passes over what is not STUN.
    pub(crate) fn track(&mut self, seen: &FlowPacket, out: &mut Observations) {
        let (true, Some(kind), Some(transaction)) = (
            is_stun(seen),
            be16(seen.payload, 0),
            be(seen.payload, 12, 8),
        ) else {
            return;
        };
        let latest = &mut self.latest[seen.side];
        match kind & CLASS_BITS {
            REQUEST if latest.contains(&transaction) => self.requests[seen.side].forget(),
            REQUEST => {
                latest.rotate_right(1);
                latest[0] = transaction;
                self.requests[seen.side].sent(transaction, seen.time);
            }
            INDICATION => {}
            _ => out.round_trip(self.requests[!seen.side].acknowledged(transaction, seen.time)),
        }
    }
}

/// The channel, and where the relayed datagram lies.
fn channel_data(seen: &FlowPacket) -> Option<(u16, Range<usize>)> {
    let channel = be16(seen.payload, 0).filter(|channel| (0x4000..0x8000).contains(channel))?;
    let end = 4 + usize::from(be16(seen.payload, 2)?);
    let fits = [end, end.next_multiple_of(4)].contains(&seen.len);
    fits.then_some((channel, 4..end))
}

fn is_indication(seen: &FlowPacket) -> bool {
    is_stun(seen)
        && matches!(
            be16(seen.payload, 0),
            Some(SEND_INDICATION | DATA_INDICATION)
        )
}

fn is_relayed_data(seen: &FlowPacket) -> bool {
    channel_data(seen).is_some() || is_indication(seen)
}

/// Where the relayed datagram lies: after a channel's header, or among an indication's attributes.
fn relayed(seen: &FlowPacket) -> Option<Range<usize>> {
    const DATA: u16 = 0x13;
    if !is_indication(seen) {
        return Some(channel_data(seen)?.1);
    }
    let mut at = HEADER_LEN;
    loop {
        let end = at + 4 + usize::from(be16(seen.payload, at + 2)?);
        if be16(seen.payload, at)? == DATA {
            return (end <= seen.len).then_some(at + 4..end);
        }
        at = end.next_multiple_of(4);
    }
}

pub(crate) const PROTOCOL: Protocol = Protocol::new(&["stun", "turn"], recognise);

fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    if !flow.agrees(0.95, |seen| is_stun(seen) || channel_data(seen).is_some()) {
        return None;
    }
    let bare = Stun {
        relays: flow.agrees(0.2, is_relayed_data),
        ..Stun::default()
    };
    relay::decoder("turn", relayed, flow).or_else(|| Some(Box::new(bare)))
}

impl Decoder for Stun {
    fn describe(&self) -> Description {
        Description {
            purpose: if self.relays {
                Purpose::Unknown
            } else {
                Purpose::Service
            },
            may_change: true,
            counts_loss: [false; 2],
            is_relayed: self.relays,
            ..Description::of(if self.relays { "turn" } else { "stun" })
        }
    }

    fn track(&mut self, seen: &FlowPacket, out: &mut Observations) {
        if is_relayed_data(seen) {
            return;
        }
        out.mark(Marks::UPKEEP);
        self.checks.track(seen, out);
    }

    fn fields(&self, seen: &FlowPacket) -> Vec<Field> {
        if let Some((channel, inner)) = channel_data(seen) {
            return vec![
                Field::new("Channel", 0, 2, format!("0x{channel:04x}")),
                Field::new("Length", 2, 2, inner.len()),
            ];
        }
        let class = |kind: u16| match kind & CLASS_BITS {
            REQUEST => "request",
            INDICATION => "indication",
            0x100 => "success",
            _ => "error",
        };
        present([
            be16(seen.payload, 0).map(|kind| {
                Field::new(
                    "Kind",
                    0,
                    2,
                    format!("{}, method {}", class(kind), kind & 0xf),
                )
            }),
            seen.payload
                .get(8..HEADER_LEN)
                .map(|id| Field::new("Transaction", 8, 12, const_hex::encode(id))),
        ])
    }

    fn body<'a>(&self, seen: &FlowPacket<'a>) -> Body<'a> {
        let header_len = if is_stun(seen) { HEADER_LEN } else { 4 };
        Body::after(header_len, seen)
    }
}
