//! `[protocols.messages]`: a run of messages.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    ByteOrder, DeclaredTransport, MOST_OFFSET, Mistake, ProtocolEntry, check_condition, check_name,
    is_big_endian, names, number_key, require,
};
use crate::profile::Problem;
use crate::transports::declared::{
    BitOrder, Carrier, FieldCondition, FieldSize, Length, MessageRun, RunField, RunRole,
};

/// A profile's description of the messages that follow each other in a payload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RunEntry {
    #[serde(default)]
    pub offset: usize,
    pub bit_order: Option<BitOrder>,
    pub when: Option<FieldCondition>,
    pub fields: Vec<RunFieldEntry>,
    #[serde(default)]
    pub sizes: BTreeMap<String, u64>,
}

/// A field of a message's header, as a profile writes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RunFieldEntry {
    pub name: String,
    pub bits: Option<usize>,
    pub width: Option<usize>,
    pub varint: Option<bool>,
    pub byte_order: Option<ByteOrder>,
    pub role: Option<RoleEntry>,
    pub unit: Option<LengthUnit>,
    pub includes_header: Option<bool>,
    pub includes_later_fields: Option<bool>,
    pub always: Option<bool>,
    #[serde(default)]
    pub names: BTreeMap<String, String>,
}

/// What a field of a message's header means.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum RoleEntry {
    Type,
    Length,
}

/// What a message's length field counts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum LengthUnit {
    Bytes,
    Bits,
}

/// A length in bits shares its bytes with other fields, so it is usually there whatever the type.
pub(super) fn is_usually_present(size: FieldSize) -> bool {
    matches!(size, FieldSize::Bits(_))
}

fn largest_value(size: FieldSize) -> u64 {
    match size {
        FieldSize::Varint => u64::MAX,
        _ => u64::MAX >> (64 - size.bits()),
    }
}

impl RunEntry {
    pub(super) fn declare(&self, protocol: &ProtocolEntry) -> Result<MessageRun, Problem> {
        let declare = |(at, field): (usize, &RunFieldEntry)| {
            let declared = field.declare(protocol, &self.fields[..at]);
            declared.map_err(|(key, message)| Problem::at(&[&"fields", &at, &key], message))
        };
        let fields = self.fields.iter().enumerate().map(declare);
        self.with_fields(fields.collect::<Result<_, _>>()?, protocol)
            .map_err(|(key, message)| Problem::at(&[&key], message))
    }

    fn with_fields(
        &self,
        fields: Vec<RunField>,
        protocol: &ProtocolEntry,
    ) -> Result<MessageRun, Mistake> {
        require(
            !fields.is_empty(),
            "fields",
            "a message needs a field, such as its type or its length",
        )?;
        require(
            self.offset <= MOST_OFFSET,
            "offset",
            "the offset is in bytes, at most 65,000",
        )?;
        check_condition(&self.when)?;
        let is_in_bits = |field: &RunField| matches!(field.role, Some(RunRole::Length(length)) if length.is_in_bits);
        let has_bits = fields
            .iter()
            .any(|field| matches!(field.size, FieldSize::Bits(_)) || is_in_bits(field));
        require(
            self.bit_order.is_some() || !has_bits,
            "fields",
            "with fields in bits, set `bit_order` to \"low-first\" or \"high-first\"",
        )?;
        let typed = fields
            .iter()
            .find(|field| field.role == Some(RunRole::Type));
        require(
            typed.is_some() || self.sizes.is_empty(),
            "sizes",
            "sizes need a field with the role \"type\"",
        )?;
        let largest = typed.map_or(0, |field| largest_value(field.size));
        let sized =
            |(value, &size): (&String, &u64)| Ok((number_key(value, "sizes", largest)?, size));
        let run = MessageRun {
            offset: self.offset,
            bit_order: self.bit_order.unwrap_or_default(),
            sizes: self
                .sizes
                .iter()
                .map(sized)
                .collect::<Result<_, Mistake>>()?,
            when: self.when.clone(),
            fields,
        };
        let is_on_stream = protocol.inside.map_or(
            protocol.transport == Some(DeclaredTransport::Tcp),
            Carrier::is_stream,
        );
        if is_on_stream {
            require(
                protocol.fields.is_empty() && run.when.is_none(),
                "fields",
                "messages on TCP ignore segments, so the protocol has no header fields and no `when`. Declare the fields in the messages",
            )?;
            require(
                run.frames(),
                "fields",
                "on TCP and other streams, a message needs a length or a size",
            )?;
        }
        require(
            run.has_whole_bytes() || !is_on_stream && protocol.inside.is_none(),
            "fields",
            "on TCP and inside a transport, a message's fields and its length must come to whole bytes",
        )?;
        Ok(run)
    }
}

impl RunFieldEntry {
    fn size(&self, protocol: &ProtocolEntry) -> Result<FieldSize, Mistake> {
        match (self.bits, self.width, self.varint.unwrap_or(false)) {
            (Some(bits), None, false) => {
                require((1..=64).contains(&bits), "bits", "a field has 1 to 64 bits")?;
                Ok(FieldSize::Bits(bits))
            }
            (None, Some(width), false) => Ok(FieldSize::Bytes {
                width,
                is_big_endian: is_big_endian(width, self.byte_order.or(protocol.byte_order))?,
            }),
            (None, None, true) => Ok(FieldSize::Varint),
            _ => Err((
                "name",
                "give the field one of `bits`, `width` in bytes, and `varint = true`".to_owned(),
            )),
        }
    }

    fn declare(&self, protocol: &ProtocolEntry, earlier: &[Self]) -> Result<RunField, Mistake> {
        check_name(&self.name)?;
        let mut others = (earlier.iter().map(|other| &other.name))
            .chain(protocol.fields.iter().map(|other| &other.name));
        require(
            others.all(|name| *name != self.name),
            "name",
            "another field has this name",
        )?;
        require(
            self.role.is_none() || earlier.iter().all(|other| other.role != self.role),
            "role",
            "another field has this role",
        )?;
        require(
            self.role == Some(RoleEntry::Length)
                || (
                    self.unit,
                    self.includes_header,
                    self.includes_later_fields,
                    self.always,
                ) == (None, None, None, None),
            "name",
            "`unit`, `includes_header`, `includes_later_fields` and `always` are for the field with the role \"length\"",
        )?;
        let size = self.size(protocol)?;
        let role = self.role.map(|role| match role {
            RoleEntry::Type => RunRole::Type,
            RoleEntry::Length => RunRole::Length(Length {
                is_in_bits: self.unit == Some(LengthUnit::Bits),
                includes_header: self.includes_header.unwrap_or(false),
                includes_later_fields: self.includes_later_fields.unwrap_or(false),
                is_always_present: self.always.unwrap_or(is_usually_present(size)),
            }),
        });
        Ok(RunField {
            name: self.name.clone(),
            size,
            role,
            names: names(&self.names, largest_value(size))?,
        })
    }
}
