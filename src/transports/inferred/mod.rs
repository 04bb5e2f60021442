//! The header of a transport that is neither known nor declared: guessed from a sample, then held against every packet.

mod acks;
mod audit;
mod kind;
mod place;
mod search;

use super::declared::layouts::FoundLayout;
use super::declared::{self, Declaration, DeclaredField, FieldRole, MessageRun, Sender, holds};
use super::declared_decoders::DeclaredDatagrams;
use super::{Decoder, Description, Flow, FlowPacket, Marks, Observations, Protocol};
use crate::base::bytes::Field;
use crate::base::side::Side;
use crate::base::units::Nanos;
use crate::headers::{Endpoint, Transport};
use audit::{AckAudit, Audit};
use place::{Carries, NumberPosition};
use search::HeaderLayout;

/// A byte with more values than this is no type.
const MOST_TYPES: u32 = 32;
/// An acknowledgement must time one packet in so many, of the side that sends fewer.
const PACKETS_PER_ROUND_TRIP: u64 = 4;

/// A number that never names a later packet than this is more likely to match by chance than a path is to be so slow,
/// unless it is far from its sender's own number or has ack bits.
const SLOWEST_PATH_MICROS: u32 = 600_000;

pub(super) const PROTOCOL: Protocol = Protocol::new(&[], recognise);

fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    let layouts = search::layouts(flow)?;
    // Roles are found later. The lower port is the likelier to be the same in every run.
    let server_side = if flow.ends[1].port <= flow.ends[0].port {
        Side::Second
    } else {
        Side::First
    };
    Some(decoder(flow.ends, server_side, layouts, None))
}

/// The header of all conversations on one port.
pub struct PortHeader {
    /// The player's, then the port's.
    layouts: [HeaderLayout; 2],
    /// Where its packets hold several.
    messages: Option<MessageRun>,
}

impl PortHeader {
    /// The sample's second side is the port's.
    pub fn infer(sample: &Flow) -> Option<Self> {
        /// Enough to show a game's common types.
        const MOST_TRIED: usize = 400;
        let whole = sample
            .packets
            .iter()
            .filter(|it| it.is_whole() && it.len > 0);
        let payloads: Vec<&[u8]> = whole.map(|it| it.payload).take(MOST_TRIED).collect();
        let messages = declared::layouts::find(&payloads, false)
            .filter(FoundLayout::splits_packets)
            .map(|it| it.run);
        let layouts = search::layouts(sample);
        (layouts.is_some() || messages.is_some()).then(|| Self {
            layouts: layouts.unwrap_or_default(),
            messages,
        })
    }

    fn by_side(&self, server_side: Side) -> [&HeaderLayout; 2] {
        Side::BOTH.map(|side| &self.layouts[usize::from(side == server_side)])
    }

    /// Whether a conversation's own guess has found the same fields of these roles, and they have held.
    pub fn agrees_with(
        &self,
        own: Option<&Description>,
        ends: [Endpoint; 2],
        server_side: Side,
        roles: &[FieldRole],
    ) -> bool {
        let numbers = |header: &Declaration, side: Side| {
            let sender = Sender::of(
                side,
                header
                    .server_side(ends, Transport::UDP)
                    .unwrap_or(server_side),
            );
            let fields = header.fields.iter().filter(move |it| {
                it.is_sent_by(sender) && it.role.is_some_and(|role| roles.contains(&role))
            });
            fields
                .map(|it| (it.role, it.lowest_bit()))
                .collect::<Vec<_>>()
        };
        let port = declaration(ends, server_side, self.by_side(server_side), "type");
        let own = own.and_then(|it| it.inferred.as_deref());
        own.filter(|_| self.messages.is_none()).is_some_and(|own| {
            Side::BOTH
                .into_iter()
                .all(|side| numbers(own, side) == numbers(&port, side))
        })
    }

    /// `mean_gaps` are between the packets of each side, since one player may send far more seldom than the others.
    pub fn decoder(
        &self,
        ends: [Endpoint; 2],
        server_side: Side,
        mean_gaps: [Nanos; 2],
    ) -> Box<dyn Decoder> {
        let mut layouts = self.by_side(server_side).map(HeaderLayout::clone);
        for (layout, gap) in layouts.iter_mut().zip(mean_gaps) {
            let pace = |it: &mut HeaderLayout| {
                it.usual_gap = (gap as f64 / it.numbered_share.max(0.01)) as Nanos
            };
            pace(layout);
            layout.others.iter_mut().for_each(pace);
        }
        decoder(ends, server_side, layouts, self.messages.clone())
    }
}

fn decoder(
    ends: [Endpoint; 2],
    server_side: Side,
    mut layouts: [HeaderLayout; 2],
    messages: Option<MessageRun>,
) -> Box<dyn Decoder> {
    layouts
        .iter_mut()
        .for_each(|it| it.kind = it.kind.filter(|_| messages.is_none()));
    let sides = layouts.map(|layout| InferredSender {
        audit: Audit::new(&layout),
        other_audits: layout.others.iter().map(Audit::new).collect(),
        layout,
        ..InferredSender::default()
    });
    // Types are named after their field, which marks them wherever they are shown.
    const TYPE_NAME: &str = "inferred type";
    let guess = Declaration {
        messages: messages.clone().map(|it| it.with_type_named(TYPE_NAME)),
        ..declaration(
            ends,
            server_side,
            [&sides[0].layout, &sides[1].layout],
            TYPE_NAME,
        )
    };
    Box::new(Inferred {
        reader: DeclaredDatagrams::new(guess, server_side),
        ends,
        server_side,
        sides,
        messages,
    })
}

struct Inferred {
    /// Reads the guess just as it would be read from a profile.
    reader: DeclaredDatagrams,
    ends: [Endpoint; 2],
    server_side: Side,
    sides: [InferredSender; 2],
    messages: Option<MessageRun>,
}

#[derive(Default)]
struct InferredSender {
    layout: HeaderLayout,
    audit: Audit,
    other_audits: Vec<Audit>,
    ack_audit: AckAudit,
    sequence_carries: Carries,
    ack_carries: Carries,
    packets: u64,
    round_trips: u64,
    has_quick_trip: bool,
    /// A bit for each value of the type byte.
    types: [u64; 4],
}

impl Inferred {
    fn has_sequence(&self, side: Side) -> bool {
        let (own, peer) = (&self.sides[side], &self.sides[!side]);
        let may_be_ack = peer.layout.sequence.is_some() && !self.acknowledges(side);
        own.layout.sequence.is_some()
            && self.reader.describe().counts_loss[side]
            && own.audit.holds(&own.layout, may_be_ack)
            && own
                .other_audits
                .iter()
                .zip(&own.layout.others)
                .all(|(audit, other)| !audit.has_gaps() || audit.holds(other, false))
    }

    fn acknowledges(&self, side: Side) -> bool {
        let (own, peer) = (&self.sides[side], &self.sides[!side]);
        (own.has_quick_trip || own.ack_audit.is_far() || own.layout.ack_bits.is_some())
            && own.ack_audit.holds(&own.layout)
            && own.round_trips * PACKETS_PER_ROUND_TRIP >= own.packets.min(peer.audit.numbered())
    }

    fn has_later_loss(&self, side: Side) -> bool {
        self.has_sequence(side)
            && self.acknowledges(!side)
            && self.sides[!side].ack_audit.bits_hold()
            && self.reader.describe().counts_later_loss[side]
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
            layouts[side].others = own.layout.others.clone();
            layouts[!side].ack_bits = peer.layout.ack_bits.filter(|_| self.has_later_loss(side));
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
    let roles: [(&str, FieldRole, Pick); 4] = [
        ("sequence", FieldRole::Sequence, |layout| layout.sequence),
        ("ack", FieldRole::Ack, |layout| layout.ack),
        ("ack_bits", FieldRole::AckBits, |layout| layout.ack_bits),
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
    for (layout, sender) in [(server, Sender::Server), (client, Sender::Client)] {
        for other in &layout.others {
            let name = format!("sequence_{}", fields.len() + 3);
            fields.extend(
                other.sequence.map(|it| {
                    it.field(name, FieldRole::Sequence, Some(sender), other.when.clone())
                }),
            );
        }
    }
    let is_port_ambiguous =
        ends[0].port == ends[1].port && fields.iter().any(|field| field.sender.is_some());
    Declaration {
        name: "inferred".to_owned(),
        transport: Transport::UDP,
        ports: ends[server_side].port.into_iter().collect(),
        network: is_port_ambiguous.then(|| ends[server_side].address.ip().into()),
        inside: None,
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
            Box::new(Declaration {
                messages: self.messages.clone(),
                ..declaration(self.ends, self.server_side, [&first, &second], "type")
            })
        };
        Description {
            may_change: true,
            is_guess: true,
            reads_messages: self.reader.describe().reads_messages,
            counts_loss: Side::BOTH.map(|side| self.has_sequence(side) || may_count(side)),
            gaps_are_loss: Side::BOTH.map(|side| self.has_sequence(side)),
            counts_later_loss: Side::BOTH.map(|side| self.has_later_loss(side)),
            inferred: (first.sequence.or(second.sequence).is_some() || self.messages.is_some())
                .then(header),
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
        own.has_quick_trip |= (1..=SLOWEST_PATH_MICROS).contains(&delivery.round_trip_micros);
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
            own.ack_audit
                .take(&own.layout, ack, seen.payload, &peer.audit);
        }
        let Some(place) = own.layout.sequence else {
            return;
        };
        for (audit, other) in own.other_audits.iter_mut().zip(&own.layout.others) {
            let place = other
                .sequence
                .filter(|_| holds(other.when.as_ref(), seen.payload));
            if let Some((place, number)) = place.and_then(|it| Some((it, it.read(seen.payload)?))) {
                return audit.take(other, place.bits, number, seen, delivery);
            }
        }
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
