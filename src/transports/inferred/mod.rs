//! The header of a transport that is neither known nor declared: guessed from a sample, then held against every packet.

mod audit;
mod kind;
mod place;
mod search;

use super::declared::{Declaration, DeclaredField, FieldRole, Sender, holds};
use super::declared_decoders::DeclaredDatagrams;
use super::{Decoder, Description, Flow, FlowPacket, Marks, Observations, Protocol};
use crate::base::bytes::Field;
use crate::base::side::Side;
use crate::headers::{Endpoint, Transport};
use audit::Audit;
use place::{Carries, NumberPosition};
use search::HeaderLayout;

/// A byte with more values than this is no type.
const MOST_TYPES: u32 = 32;
/// An acknowledgement must time one packet in so many, of the side that sends fewer.
const PACKETS_PER_ROUND_TRIP: u64 = 4;

pub(super) const PROTOCOL: Protocol = Protocol::new(&[], recognise);

fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    let layouts = search::layouts(flow)?;
    // Roles are found later. The lower port is the likelier to be the same in every run.
    let server_side = if flow.ends[1].port <= flow.ends[0].port {
        Side::Second
    } else {
        Side::First
    };
    let sides = layouts.map(|layout| InferredSender {
        audit: Audit::new(&layout),
        layout,
        ..InferredSender::default()
    });
    // Types are named after their field, which marks them wherever they are shown.
    let guess = declaration(
        flow.ends,
        server_side,
        [&sides[0].layout, &sides[1].layout],
        "inferred type",
    );
    Some(Box::new(Inferred {
        reader: DeclaredDatagrams::new(guess, server_side),
        ends: flow.ends,
        server_side,
        sides,
    }))
}

struct Inferred {
    /// Reads the guess just as it would be read from a profile.
    reader: DeclaredDatagrams,
    ends: [Endpoint; 2],
    server_side: Side,
    sides: [InferredSender; 2],
}

#[derive(Default)]
struct InferredSender {
    layout: HeaderLayout,
    audit: Audit,
    sequence_carries: Carries,
    ack_carries: Carries,
    packets: u64,
    round_trips: u64,
    /// A bit for each value of the type byte.
    types: [u64; 4],
}

impl Inferred {
    fn has_sequence(&self, side: Side) -> bool {
        let (own, peer) = (&self.sides[side], &self.sides[!side]);
        let may_be_ack = peer.layout.sequence.is_some() && !self.acknowledges(side);
        own.layout.sequence.is_some()
            && self.reader.describe().counts_loss[side]
            && own.audit.holds(may_be_ack)
    }

    fn acknowledges(&self, side: Side) -> bool {
        let (own, peer) = (&self.sides[side], &self.sides[!side]);
        own.round_trips > 0
            && own.round_trips * PACKETS_PER_ROUND_TRIP >= own.packets.min(peer.audit.numbered())
    }

    /// What held up over all packets, each number as wide as it was seen to be.
    fn proven(&self) -> [HeaderLayout; 2] {
        let has_types = self
            .sides
            .iter()
            .all(|side| side.types.iter().map(|bits| bits.count_ones()).sum::<u32>() <= MOST_TYPES);
        let mut layouts = Side::BOTH.map(|side| HeaderLayout {
            when: self.sides[side].layout.when.clone(),
            kind: self.sides[side].layout.kind.filter(|_| has_types),
            ..HeaderLayout::default()
        });
        for side in Side::BOTH
            .into_iter()
            .filter(|&side| self.has_sequence(side))
        {
            let (own, peer) = (&self.sides[side], &self.sides[!side]);
            let Some(narrow) = own.layout.sequence else {
                continue;
            };
            let wide = own.sequence_carries.widened(narrow);
            let ack = peer.layout.ack.filter(|_| self.acknowledges(!side));
            // The two are compared, so they widen together or not at all.
            let is_ack_as_wide = ack.is_none_or(|ack| {
                peer.ack_carries.sound_bits(ack, wide.is_big_endian) >= wide.bits
            });
            let sequence = if is_ack_as_wide { wide } else { narrow };
            layouts[side].sequence = Some(sequence);
            layouts[!side].ack = ack.map(|ack| ack.resized(sequence.bits, sequence.is_big_endian));
        }
        layouts
    }
}

fn declaration(
    ends: [Endpoint; 2],
    server_side: Side,
    layouts: [&HeaderLayout; 2],
    type_name: &str,
) -> Declaration {
    let (server, client) = (layouts[server_side], layouts[!server_side]);
    let mut fields: Vec<DeclaredField> = Vec::new();
    type Pick = fn(&HeaderLayout) -> Option<NumberPosition>;
    let roles: [(&str, FieldRole, Pick); 3] = [
        ("sequence", FieldRole::Sequence, |layout| layout.sequence),
        ("ack", FieldRole::Ack, |layout| layout.ack),
        (type_name, FieldRole::Type, |layout| layout.kind),
    ];
    for (name, role, pick) in roles {
        let field = |layout: &HeaderLayout, sender: Option<Sender>| {
            let when = layout.when.clone().filter(|_| role != FieldRole::Type);
            Some(pick(layout)?.field(name.to_owned(), role, sender, when))
        };
        if field(server, None) == field(client, None) {
            fields.extend(field(server, None));
            continue;
        }
        let mut each = [
            field(server, Some(Sender::Server)),
            field(client, Some(Sender::Client)),
        ];
        // A profile needs a name for each field. The reader's own types are told apart by their direction.
        if let [Some(_), Some(second)] = &mut each
            && !name.contains(' ')
        {
            second.name += "_2";
        }
        fields.extend(each.into_iter().flatten());
    }
    let is_port_ambiguous =
        ends[0].port == ends[1].port && fields.iter().any(|field| field.sender.is_some());
    Declaration {
        name: "inferred".to_owned(),
        transport: Transport::UDP,
        ports: ends[server_side].port.into_iter().collect(),
        network: is_port_ambiguous.then(|| ends[server_side].address.ip().into()),
        fields,
        messages: None,
    }
}

impl Decoder for Inferred {
    fn describe(&self) -> Description {
        let is_untried = self.sides.iter().all(|side| side.packets == 0);
        let may_count = |side: Side| is_untried && self.sides[side].layout.sequence.is_some();
        let [first, second] = self.proven();
        let header = || {
            Box::new(declaration(
                self.ends,
                self.server_side,
                [&first, &second],
                "type",
            ))
        };
        Description {
            may_change: true,
            is_guess: true,
            reads_messages: self.reader.describe().reads_messages,
            counts_loss: Side::BOTH.map(|side| self.has_sequence(side) || may_count(side)),
            gaps_are_loss: Side::BOTH.map(|side| self.has_sequence(side)),
            inferred: first.sequence.or(second.sequence).map(|_| header()),
            ..Description::unknown()
        }
    }

    fn track(&mut self, seen: &FlowPacket, out: &mut Observations) {
        self.reader.track(seen, out);
        let delivery = out.delivery;
        // The tick and the payload rules leave resends out, and a guess must not move them.
        out.delivery.marks.remove(Marks::RESEND);
        let (own, peer) = seen.side.own_and_peer(&mut self.sides);
        own.packets += 1;
        own.round_trips += u64::from(delivery.round_trip_micros > 0);
        if let Some(kind) = own.layout.kind.and_then(|kind| kind.read(seen.payload)) {
            own.types[kind as usize / 64] |= 1 << (kind % 64);
        }
        let is_numbered = holds(own.layout.when.as_ref(), seen.payload);
        if let Some(ack) = own
            .layout
            .ack
            .filter(|ack| is_numbered && ack.low < seen.len)
        {
            own.ack_carries.watch(ack, seen.payload);
        }
        let Some(place) = own.layout.sequence else {
            return;
        };
        let Some(number) = place.read(seen.payload).filter(|_| is_numbered) else {
            return own.audit.pass_over(place, seen);
        };
        own.sequence_carries.watch(place, seen.payload);
        own.audit
            .take(&own.layout, place.bits, number, seen, delivery);
        if own.audit.is_refuted() {
            out.delivery.marks.remove(Marks::LATE);
        }
        if let Some(theirs) = peer.layout.sequence {
            own.audit.compare(&peer.audit, place.bits.min(theirs.bits));
        }
    }

    fn fields(&self, _: &FlowPacket) -> Vec<Field> {
        Vec::new()
    }
}
