//! A declared protocol whose every packet starts with its header.

use std::ops::Range;

use crate::base::bytes::{Field, within};
use crate::base::side::Side;
use crate::headers::Transport;
use crate::messages::{Ledger, MessageKind, Span};
use crate::transports::ack_bits::{AckBits, AckWindow};
use crate::transports::declared::{
    Declaration, DeclaredField, FieldRole, MessageRun, Sender, TypeField, holds, text,
};
use crate::transports::tracking::{Arrival, Counter, NumberAndAck};
use crate::transports::{Body, Decoder, Description, FlowPacket, Observations, Purpose};

/// The decoder of a UDP protocol that a profile declares.
pub(crate) struct DeclaredDatagrams {
    declaration: Declaration,
    server_side: Side,
    /// For a sender's first sequence field, which is the one that is acknowledged.
    numbers: NumberAndAck,
    /// For its further ones, by their position among the fields. Each numbers other kinds of packet.
    other_counters: Vec<[Counter; 2]>,
    /// By the side whose packets are confirmed, where its peer sends such bits.
    ack_bits: [Option<AckBits>; 2],
    /// By side, whether any packet held a sequence number.
    has_numbers: [bool; 2],
    /// The capture cut a packet off before a field that has a role.
    is_cut: bool,
}

impl DeclaredDatagrams {
    pub(crate) fn new(declaration: Declaration, server_side: Side) -> Self {
        let mut numbered = declaration
            .fields
            .iter()
            .filter(|it| it.role == Some(FieldRole::Sequence));
        let has_kinds = numbered.any(|it| it.when.is_some());
        let is_confirmed = |side: Side| {
            let mut peers = declaration
                .fields
                .iter()
                .filter(|it| it.is_sent_by(Sender::of(!side, server_side)));
            peers.any(|it| it.role == Some(FieldRole::AckBits))
        };
        Self {
            other_counters: declaration
                .fields
                .iter()
                .filter(|_| has_kinds)
                .map(|_| Default::default())
                .collect(),
            ack_bits: Side::BOTH.map(|side| is_confirmed(side).then(AckBits::default)),
            declaration,
            server_side,
            numbers: NumberAndAck::default(),
            has_numbers: [false; 2],
            is_cut: false,
        }
    }

    fn sent_by(&self, side: Side) -> impl Iterator<Item = &DeclaredField> {
        let sender = Sender::of(side, self.server_side);
        let fields = self.declaration.fields.iter();
        fields.filter(move |field| field.is_sent_by(sender))
    }

    fn has(&self, role: FieldRole) -> bool {
        let mut fields = self.declaration.fields.iter();
        fields.any(|field| field.role == Some(role))
    }

    fn run_in(&self, seen: &FlowPacket) -> Option<&MessageRun> {
        let run = self.declaration.messages.as_ref();
        run.filter(|run| run.applies_to(seen.payload))
    }

    /// Where the last of the packet's fields ends, of those whose role passes the test.
    fn end_of(&self, seen: &FlowPacket, test: fn(FieldRole) -> bool) -> usize {
        self.sent_by(seen.side)
            .filter(|field| {
                field.role.is_some_and(test) && holds(field.when.as_ref(), seen.payload)
            })
            .map(DeclaredField::end)
            .max()
            .unwrap_or(0)
    }
}

/// `bits` are the message's, and its body starts at `body_bit`.
#[inline]
fn record(
    kind: MessageKind,
    bits: Range<usize>,
    body_bit: usize,
    seen: &FlowPacket,
    ledger: &mut Ledger,
) {
    let body = within(seen.payload, body_bit.div_ceil(8)..bits.end / 8);
    let is_unchanged = bits.end <= seen.payload.len() * 8 && ledger.repeats(kind, body);
    ledger.message(Span {
        kind,
        body_bit: body_bit as u32,
        message_bits: (bits.len() as u32).max(1),
        bits: bits.start as u32..bits.end as u32,
        is_unchanged,
        ..Span::default()
    });
}

/// The messages end at byte `end`. From the first that does not fit, the bytes are unknown.
fn record_run(run: &MessageRun, seen: &FlowPacket, end: usize, ledger: &mut Ledger) {
    let (mut at, mut rest) = (run.offset * 8, MessageKind::PADDING);
    for head in run.heads(seen.payload, run.offset, end) {
        let Ok(head) = head else {
            rest = MessageKind::UNKNOWN;
            break;
        };
        let kind = run.kind(&head, &mut ledger.kinds);
        record(kind, head.start..head.end, head.body, seen, ledger);
        at = head.end;
    }
    if at < end * 8 {
        ledger.message(Span {
            kind: rest,
            bits: at as u32..end as u32 * 8,
            body_bit: at as u32,
            ..Span::default()
        });
    }
}

impl Decoder for DeclaredDatagrams {
    fn describe(&self) -> Description {
        Description {
            purpose: Purpose::Declared,
            reads_messages: self.has(FieldRole::Type) || self.declaration.messages.is_some(),
            counts_loss: self.has_numbers.map(|has| has && !self.is_cut),
            counts_later_loss: Side::BOTH.map(|side| {
                self.ack_bits[side]
                    .as_ref()
                    .is_some_and(AckBits::covers_all)
                    && self.has_numbers[side]
                    && !self.is_cut
            }),
            splits_voice: !self.is_cut && self.has(FieldRole::GameLength),
            ..Description::of(self.declaration.name.clone())
        }
    }

    fn track(&mut self, seen: &FlowPacket, out: &mut Observations) {
        let sender = Sender::of(seen.side, self.server_side);
        let (mut typed, mut ack, mut history, mut sequence_fields) = (None, None, None, 0);
        for (position, field) in self.declaration.fields.iter().enumerate() {
            let Some(role) = field.role.filter(|_| field.is_sent_by(sender)) else {
                continue;
            };
            sequence_fields += usize::from(role == FieldRole::Sequence);
            let Some(value) = field.value(seen.payload) else {
                let needed = field.when.as_ref().map_or(0, |when| when.offset + 1);
                let needed = needed.max(field.end());
                self.is_cut |= seen.payload.len() < needed && needed <= seen.len;
                continue;
            };
            let bits = field.mask.count_ones();
            match role {
                // A segment may hold several messages, and TCP delivers them all.
                FieldRole::Sequence if self.declaration.transport == Transport::TCP => {}
                FieldRole::Sequence if sequence_fields > 1 => {
                    if let Some(counters) = self.other_counters.get_mut(position) {
                        counters[seen.side].track(value, bits, out);
                    }
                }
                FieldRole::Sequence => {
                    self.has_numbers[seen.side] = true;
                    let arrival = self.numbers.number(seen.side, seen.time, value, bits, out);
                    if let (Arrival::New(_), Some(sent)) = (arrival, &mut self.ack_bits[seen.side])
                    {
                        sent.sent(value, out.packet);
                    }
                }
                FieldRole::Ack => {
                    self.numbers.ack(seen.side, seen.time, value, out);
                    ack = Some((value, bits));
                }
                FieldRole::AckBits => history = Some((value, bits)),
                FieldRole::Type => typed = Some((field, value)),
                FieldRole::GameLength => {
                    let after_field = (seen.len - field.end()) as u64;
                    out.delivery.voice_len = after_field.saturating_sub(value) as u16;
                }
            }
        }
        if let (Some((ack, number_bits)), Some((history, history_bits)), Some(sent)) =
            (ack, history, &mut self.ack_bits[!seen.side])
        {
            sent.acknowledged(
                AckWindow {
                    ack,
                    number_bits,
                    history,
                    history_bits,
                },
                out,
            );
        }
        let end = seen.len - usize::from(out.delivery.voice_len);
        let ledger = &mut out.ledger;
        ledger.charge(MessageKind::VOICE, end..seen.len);
        if let Some(run) = self.run_in(seen) {
            return record_run(run, seen, end, ledger);
        }
        let start = self.body(seen).at.min(end);
        let Some((DeclaredField { name, names, .. }, value)) = typed else {
            ledger.claim(start..end);
            return;
        };
        let kind = TypeField { name, names }.kind(value, &mut ledger.kinds);
        let body = self.end_of(seen, |_| true).clamp(start, end);
        record(kind, start * 8..end * 8, body * 8, seen, ledger);
    }

    fn fields(&self, seen: &FlowPacket) -> Vec<Field> {
        let read = |field: &DeclaredField| {
            let value = text(&field.names, field.value(seen.payload)?);
            Some(Field::new(&field.name, field.offset, field.width, value))
        };
        let mut fields: Vec<Field> = self.sent_by(seen.side).filter_map(read).collect();
        if let Some(run) = self.run_in(seen) {
            run.describe(seen.payload, run.offset, seen.len, &mut fields);
        }
        fields
    }

    fn body<'a>(&self, seen: &FlowPacket<'a>) -> Body<'a> {
        let is_counter = |role| {
            matches!(
                role,
                FieldRole::Sequence | FieldRole::Ack | FieldRole::AckBits
            )
        };
        let header_len = self
            .run_in(seen)
            .map_or_else(|| self.end_of(seen, is_counter), |run| run.offset);
        Body::after(header_len, seen)
    }
}
