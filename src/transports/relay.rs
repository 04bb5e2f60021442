//! A game's transport inside a relay's header: TURN's, or Unity Relay's.

use super::{Body, Decoder, Description, Flow, FlowPacket, Marks, Observations, Protocol};
use crate::base::bytes::{Field, be16};
use crate::messages::MessageKind;

/// Finds where the relayed datagram lies in a payload. `None` for the relay's own upkeep.
type Unwrap = fn(&FlowPacket) -> Option<std::ops::Range<usize>>;

struct Relay {
    name: &'static str,
    unwrap: Unwrap,
    inner: Box<dyn Decoder>,
}

/// `None` unless what the relay carries is known.
pub(super) fn decoder(name: &'static str, unwrap: Unwrap, flow: &Flow) -> Option<Box<dyn Decoder>> {
    let relayed = |seen| Some(FlowPacket::part(seen, unwrap(seen)?));
    let packets: Vec<FlowPacket> = flow.packets.iter().filter_map(relayed).collect();
    let inner = super::recognise_inside(flow, &packets)?;
    Some(Box::new(Relay {
        name,
        unwrap,
        inner,
    }))
}

pub(super) const UNITY_RELAY: Protocol = Protocol::new(&["unity-relay"], recognise_unity_relay);
const UNITY_SIGNATURE: [u8; 3] = [0xda, 0x72, 0];

fn unity_relayed(seen: &FlowPacket) -> Option<std::ops::Range<usize>> {
    const RELAY: u8 = 10;
    const INNER_AT: usize = 38;
    let end = INNER_AT + usize::from(be16(seen.payload, INNER_AT - 2)?);
    (seen.payload.starts_with(&UNITY_SIGNATURE) && seen.payload[3] == RELAY && end <= seen.len)
        .then_some(INNER_AT..end)
}

fn recognise_unity_relay(flow: &Flow) -> Option<Box<dyn Decoder>> {
    let agrees = flow.agrees(1.0, |seen| seen.payload.starts_with(&UNITY_SIGNATURE));
    agrees.then(|| decoder("unity-relay", unity_relayed, flow))?
}

impl Decoder for Relay {
    fn describe(&self) -> Description {
        Description {
            // The relay's own upkeep takes no number of the game's.
            numbers_upkeep: false,
            is_relayed: true,
            ..self.inner.describe().inside(self.name)
        }
    }

    fn track(&mut self, seen: &FlowPacket, out: &mut Observations) {
        let Some(place) = (self.unwrap)(seen) else {
            out.ledger.charge(MessageKind::UPKEEP, 0..seen.len);
            return out.mark(Marks::UPKEEP);
        };
        out.ledger.offset += place.start;
        self.inner.track(&seen.part(place.clone()), out);
        // Where a whole datagram is voice, so is the header that it needs.
        let voice_len = &mut out.delivery.voice_len;
        if usize::from(*voice_len) > place.len() {
            *voice_len = voice_len.saturating_add((seen.len - place.len()) as u16);
        }
    }

    fn fields(&self, seen: &FlowPacket) -> Vec<Field> {
        let Some(place) = (self.unwrap)(seen) else {
            return vec![Field::new("Relay", 0, seen.len, "upkeep")];
        };
        let own = Field::new("Relay", 0, place.start, format!("{} bytes", place.len()));
        let inner = self.inner.fields(&seen.part(place.clone()));
        let inner = inner.into_iter().map(|field| field.shifted(place.start));
        [own].into_iter().chain(inner).collect()
    }

    fn body<'a>(&self, seen: &FlowPacket<'a>) -> Body<'a> {
        let header_len = (self.unwrap)(seen).map_or(seen.len, |place| {
            place.start + self.inner.body(&seen.part(place)).at
        });
        Body::after(header_len, seen)
    }
}
