//! A studio's own protocol, as declared in a profile.

mod carrier;
pub mod layouts;
mod run;

use std::collections::BTreeMap;

use crate::base::bytes::{be, le};
use crate::base::side::Side;
use crate::headers::{Endpoint, Transport};
use crate::messages::{MessageKind, MessageKinds};
pub use carrier::Carrier;
pub use run::{
    BitOrder, FieldSize, FramingError, Length, MessageHeader, MessageRun, RunField, RunRole,
};

/// A protocol as a profile declares it: where it runs, its header, and its messages.
#[derive(Clone, Debug, PartialEq)]
pub struct Declaration {
    pub name: String,
    pub transport: Transport,
    /// A flow matches if one of its ends has one of the ports and lies in the network. Empty means any.
    pub ports: Vec<u16>,
    pub network: Option<ipnet::IpNet>,
    /// Where it is set, the offsets are from the start of each message that this transport delivers.
    pub inside: Option<Carrier>,
    pub fields: Vec<DeclaredField>,
    pub messages: Option<MessageRun>,
}

/// By a field's value.
pub type ValueNames = BTreeMap<u64, String>;

/// One field of a declared header.
#[derive(Clone, Debug, PartialEq)]
pub struct DeclaredField {
    pub name: String,
    pub offset: usize,
    pub width: usize,
    pub is_big_endian: bool,
    /// The value is the masked bits, shifted down.
    pub mask: u64,
    pub role: Option<FieldRole>,
    pub names: ValueNames,
    /// `None` where both ends send it.
    pub sender: Option<Sender>,
    pub when: Option<FieldCondition>,
}

/// What a field of a declared header means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FieldRole {
    /// Goes up by one with each datagram.
    Sequence,
    /// The last sequence number received from the other end.
    Ack,
    /// A bit for each of the packets before the acknowledged one, the latest lowest: whether it was received.
    AckBits,
    /// The kind of message.
    Type,
    /// The bytes of game data that follow the field. The rest is voice, as in Xbox 360 VDP.
    GameLength,
}

/// The end that sends a declared field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sender {
    /// The end that has the declaration's port and network.
    Server,
    Client,
}

/// Holds for the packets whose masked byte is one of the values.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FieldCondition {
    pub offset: usize,
    #[serde(default = "whole_byte")]
    pub mask: u8,
    pub values: Vec<u8>,
}

fn whole_byte() -> u8 {
    u8::MAX
}

/// No condition always holds.
#[inline]
pub(super) fn holds(condition: Option<&FieldCondition>, payload: &[u8]) -> bool {
    condition.is_none_or(|when| {
        payload
            .get(when.offset)
            .is_some_and(|byte| when.values.contains(&(byte & when.mask)))
    })
}

/// Every bit of so many bytes, from 1 to 8.
pub fn full_mask(width: usize) -> u64 {
    u64::MAX >> (64 - 8 * width.clamp(1, 8))
}

impl DeclaredField {
    #[inline]
    pub fn value(&self, payload: &[u8]) -> Option<u64> {
        let read = if self.is_big_endian { be } else { le };
        let whole =
            read(payload, self.offset, self.width).filter(|_| holds(self.when.as_ref(), payload));
        (whole? & self.mask).checked_shr(self.mask.trailing_zeros())
    }

    #[inline]
    pub fn is_sent_by(&self, sender: Sender) -> bool {
        self.sender.is_none_or(|only| only == sender)
    }

    /// Its byte and the bit in that. A short conversation may not show a number's width, but it shows this.
    pub fn lowest_bit(&self) -> (usize, u32) {
        let low = if self.is_big_endian {
            self.end() - 1
        } else {
            self.offset
        };
        (low, self.mask.trailing_zeros())
    }

    pub fn end(&self) -> usize {
        self.offset + self.width
    }
}

/// A value as the inspector shows it.
pub(super) fn text(names: &ValueNames, value: u64) -> String {
    names
        .get(&value)
        .cloned()
        .unwrap_or_else(|| value.to_string())
}

/// The field that tells types of message apart.
#[derive(Clone, Copy)]
pub struct TypeField<'a> {
    pub name: &'a str,
    pub names: &'a ValueNames,
}

impl TypeField<'_> {
    #[inline]
    pub(crate) fn kind(self, value: u64, kinds: &mut MessageKinds) -> MessageKind {
        // A header and its messages may each have a type, but no two fields have one name.
        kinds.get((self.name, value), || {
            let unnamed = || format!("{} {value}", self.name);
            self.names.get(&value).cloned().unwrap_or_else(unnamed)
        })
    }

    /// The value of the type that has this name in reports.
    pub fn value_of(self, type_name: &str) -> Option<u64> {
        let named = self.names.iter().find(|(_, name)| *name == type_name);
        named.map(|(&value, _)| value).or_else(|| {
            let number = type_name.strip_prefix(self.name)?.strip_prefix(' ')?;
            number.parse().ok()
        })
    }
}

impl Declaration {
    /// Which of a flow's ends is the server, if the flow uses this protocol. Where both could be, the second is.
    pub fn server_side(&self, ends: [Endpoint; 2], transport: Transport) -> Option<Side> {
        let is_server = |end: &Endpoint| {
            (self.ports.is_empty() || end.port.is_some_and(|port| self.ports.contains(&port)))
                && self
                    .network
                    .is_none_or(|network| network.contains(&end.address.ip()))
        };
        Side::BOTH
            .into_iter()
            .rfind(|&side| is_server(&ends[side]))
            .filter(|_| transport == self.transport)
    }

    /// Whether its messages run on across packets.
    pub fn is_on_stream(&self) -> bool {
        self.inside
            .map_or(self.transport == Transport::TCP, Carrier::is_stream)
    }

    /// That of its messages, or else that of its header.
    pub fn type_field(&self) -> Option<TypeField<'_>> {
        let in_header = || {
            let DeclaredField { name, names, .. } = self
                .fields
                .iter()
                .find(|field| field.role == Some(FieldRole::Type))?;
            Some(TypeField { name, names })
        };
        self.messages
            .as_ref()
            .and_then(MessageRun::type_field)
            .or_else(in_header)
    }
}

impl Sender {
    #[inline]
    pub fn of(side: Side, server_side: Side) -> Self {
        if side == server_side {
            Self::Server
        } else {
            Self::Client
        }
    }
}
