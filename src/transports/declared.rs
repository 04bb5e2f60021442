//! A studio's own header, as declared in a profile.

use std::collections::BTreeMap;

use super::tracking::NumberAndAck;
use super::{Decoder, Flow, Log, Purpose, Seen};
use crate::headers::Transport;
use crate::messages::{Kind, Span};
use crate::units::bytes::{Field, be, le};

#[derive(Clone, Debug, PartialEq)]
pub struct Declaration {
    pub name: String,
    pub transport: Transport,
    /// A flow matches if one of its ends has one of the ports and lies in the network. Empty means any.
    pub ports: Vec<u16>,
    pub network: Option<ipnet::IpNet>,
    pub fields: Vec<DeclaredField>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeclaredField {
    pub name: String,
    pub offset: usize,
    pub width: usize,
    pub is_big_endian: bool,
    /// The value is the masked bits, shifted down.
    pub mask: u64,
    pub role: Option<FieldRole>,
    pub names: BTreeMap<u64, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FieldRole {
    /// Goes up by one with each datagram.
    Sequence,
    /// The last sequence number received from the other end.
    Ack,
    /// The kind of message.
    Type,
    /// The bytes of game data that follow the field. The rest is voice, as in Xbox 360 VDP.
    GameLength,
}

impl DeclaredField {
    pub fn value(&self, payload: &[u8]) -> Option<u64> {
        let read = if self.is_big_endian { be } else { le };
        Some((read(payload, self.offset, self.width)? & self.mask) >> self.mask.trailing_zeros())
    }

    fn text(&self, value: u64) -> String {
        self.names
            .get(&value)
            .cloned()
            .unwrap_or_else(|| value.to_string())
    }
}

impl Declaration {
    pub fn matches(&self, ends: [crate::headers::Endpoint; 2], transport: Transport) -> bool {
        transport == self.transport
            && ends.iter().any(|end| {
                (self.ports.is_empty() || end.port.is_some_and(|port| self.ports.contains(&port)))
                    && self
                        .network
                        .is_none_or(|network| network.contains(&end.address.ip()))
            })
    }

    fn field(&self, role: FieldRole) -> Option<&DeclaredField> {
        self.fields.iter().find(|field| field.role == Some(role))
    }

    pub(super) fn decoder(&self, flow: &Flow) -> Option<Box<dyn Decoder>> {
        let declared = || Declared {
            declaration: self.clone(),
            numbers: NumberAndAck::default(),
            is_cut: false,
        };
        self.matches(flow.ends, flow.transport)
            .then(|| Box::new(declared()) as _)
    }
}

struct Declared {
    declaration: Declaration,
    numbers: NumberAndAck,
    /// The capture cut a packet off before a field that has a role.
    is_cut: bool,
}

impl Decoder for Declared {
    fn name(&self) -> Option<&str> {
        Some(&self.declaration.name)
    }

    fn purpose(&self) -> Purpose {
        Purpose::Declared
    }

    fn reads_messages(&self) -> bool {
        self.declaration.field(FieldRole::Type).is_some()
    }

    fn track(&mut self, seen: &Seen, log: &mut Log) {
        let mut kind = None;
        for field in &self.declaration.fields {
            let Some(role) = field.role else { continue };
            let Some(value) = field.value(seen.payload) else {
                self.is_cut |= field.offset + field.width <= seen.len;
                continue;
            };
            match role {
                // A segment may hold several messages, and TCP delivers them all.
                FieldRole::Sequence if self.declaration.transport == Transport::TCP => {}
                FieldRole::Sequence => {
                    self.numbers
                        .number(seen.side, seen.time, value, field.mask.count_ones(), log)
                }
                FieldRole::Ack => self.numbers.ack(seen.side, seen.time, value, log),
                FieldRole::Type => {
                    kind = Some(log.ledger.kinds.get(value, || {
                        field
                            .names
                            .get(&value)
                            .cloned()
                            .unwrap_or_else(|| format!("{} {value}", field.name))
                    }))
                }
                FieldRole::GameLength => {
                    let after_field = (seen.len - field.offset - field.width) as u64;
                    log.delivery.voice_len = after_field.saturating_sub(value) as u16;
                }
            }
        }
        let end = seen.len - usize::from(log.delivery.voice_len);
        log.ledger.charge(Kind::VOICE, end..seen.len);
        let start = self.header_len(seen).min(end);
        let Some(kind) = kind else {
            log.ledger.claim(start..end);
            return;
        };
        let body = self
            .declaration
            .fields
            .iter()
            .filter(|field| field.role.is_some())
            .map(|field| field.offset + field.width)
            .fold(start, usize::max)
            .min(end);
        let is_unchanged = seen.is_whole() && log.ledger.repeats(kind, &seen.payload[body..end]);
        let bits = start as u32 * 8..end as u32 * 8;
        log.ledger.message(Span {
            kind,
            body_bit: body as u32 * 8,
            message_bits: (bits.len() as u32).max(1),
            bits,
            is_unchanged,
            ..Span::default()
        });
    }

    fn counts_loss(&self, _: usize) -> bool {
        !self.is_cut && self.declaration.field(FieldRole::Sequence).is_some()
    }

    fn fields(&self, seen: &Seen) -> Vec<Field> {
        let read = |field: &DeclaredField| {
            Some(Field::new(
                &field.name,
                field.offset,
                field.width,
                field.text(field.value(seen.payload)?),
            ))
        };
        self.declaration.fields.iter().filter_map(read).collect()
    }

    fn header_len(&self, _: &Seen) -> usize {
        let counters = [FieldRole::Sequence, FieldRole::Ack]
            .into_iter()
            .filter_map(|role| self.declaration.field(role));
        counters
            .map(|field| field.offset + field.width)
            .max()
            .unwrap_or(0)
    }

    fn splits_voice(&self) -> bool {
        !self.is_cut && self.declaration.field(FieldRole::GameLength).is_some()
    }
}
