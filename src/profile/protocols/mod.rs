//! `[[protocols]]`: a studio's own protocol, checked and turned into a declaration.

mod messages;
mod write;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Problem;
use crate::base::show;
use crate::headers::{Transport, parse_network};
use crate::transports::declared::{
    Carrier, Declaration, DeclaredField, FieldCondition, FieldRole, Sender, ValueNames, full_mask,
};
pub(super) use write::put_fields_on_lines;

/// No payload is longer.
const MOST_OFFSET: usize = 65_000;

/// A declared protocol, as a profile writes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProtocolEntry {
    pub(super) name: String,
    transport: Option<DeclaredTransport>,
    #[serde(default)]
    ports: Vec<u16>,
    network: Option<String>,
    inside: Option<Carrier>,
    byte_order: Option<ByteOrder>,
    #[serde(default)]
    fields: Vec<FieldEntry>,
    messages: Option<messages::RunEntry>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum DeclaredTransport {
    Udp,
    Tcp,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ByteOrder {
    Big,
    Little,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct FieldEntry {
    name: String,
    offset: usize,
    width: usize,
    byte_order: Option<ByteOrder>,
    mask: Option<u64>,
    role: Option<FieldRole>,
    sender: Option<Sender>,
    when: Option<FieldCondition>,
    #[serde(default)]
    names: BTreeMap<String, String>,
}

/// The key at fault, and what is wrong.
type Mistake = (&'static str, String);

fn require(holds: bool, key: &'static str, message: &str) -> Result<(), Mistake> {
    if holds {
        Ok(())
    } else {
        Err((key, message.to_owned()))
    }
}

/// Filters use these names, so they must be single words.
fn check_name(name: &str) -> Result<(), Mistake> {
    let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    require(
        is_word,
        "name",
        "a name starts with a letter, and holds only letters, digits, `_` and `-`",
    )
}

/// What a profile would make of it, or the first mistake in it.
pub fn checked(declaration: &Declaration) -> Result<Declaration, String> {
    let declared = declare(&[declaration.into()]).map_err(|problem| problem.message)?;
    Ok(declared
        .into_iter()
        .next()
        .unwrap_or_else(|| declaration.clone()))
}

pub(super) fn declare(entries: &[ProtocolEntry]) -> Result<Vec<Declaration>, Problem> {
    let declare = |(position, entry): (usize, &ProtocolEntry)| {
        let mut declaration = header(entry, &entries[..position])
            .map_err(|(key, message)| Problem::at(&[&"protocols", &position, &key], message))?;
        for (at, field) in entry.fields.iter().enumerate() {
            let blame = |(key, message): Mistake| {
                Problem::at(&[&"protocols", &position, &"fields", &at, &key], message)
            };
            declaration
                .fields
                .push(self::field(field, entry, &entry.fields[..at]).map_err(blame)?);
        }
        if let Some(run) = &entry.messages {
            let place = [
                "protocols".to_owned(),
                position.to_string(),
                "messages".to_owned(),
            ];
            declaration.messages = Some(run.declare(entry).map_err(|mut problem| {
                problem.path.splice(0..0, place);
                problem
            })?);
        }
        Ok(declaration)
    };
    entries.iter().enumerate().map(declare).collect()
}

fn header(entry: &ProtocolEntry, earlier: &[ProtocolEntry]) -> Result<Declaration, Mistake> {
    check_name(&entry.name)?;
    require(
        earlier.iter().all(|other| other.name != entry.name),
        "name",
        "another protocol has this name",
    )?;
    require(
        !entry.ports.is_empty() || entry.network.is_some(),
        "name",
        "say which flows use this protocol, with `ports` or `network`",
    )?;
    let stated = entry.transport.map(|it| {
        if it == DeclaredTransport::Tcp {
            Transport::TCP
        } else {
            Transport::UDP
        }
    });
    let transport = entry
        .inside
        .map(Carrier::transport)
        .or(stated)
        .unwrap_or(Transport::UDP);
    require(
        stated.is_none_or(|it| it == transport),
        "transport",
        "what it is `inside` runs on the other transport",
    )?;
    require(
        entry.fields.is_empty() || !entry.inside.is_some_and(Carrier::is_stream),
        "fields",
        "a stream has no header. Declare the fields in [protocols.messages]",
    )?;
    let network = |text: &String| {
        parse_network(text).ok_or_else(|| {
            (
                "network",
                format!("`{text}` is not an address or a network like 10.0.0.0/24"),
            )
        })
    };
    Ok(Declaration {
        name: entry.name.clone(),
        transport,
        inside: entry.inside,
        ports: entry.ports.clone(),
        network: entry.network.as_ref().map(network).transpose()?,
        fields: Vec::new(),
        messages: None,
    })
}

fn field(
    field: &FieldEntry,
    protocol: &ProtocolEntry,
    earlier: &[FieldEntry],
) -> Result<DeclaredField, Mistake> {
    check_name(&field.name)?;
    require(
        earlier.iter().all(|other| other.name != field.name),
        "name",
        "another field has this name",
    )?;
    require(
        field.offset <= MOST_OFFSET,
        "offset",
        "the offset is in bytes from the start of the payload, at most 65,000",
    )?;
    let is_big_endian = is_big_endian(field.width, field.byte_order.or(protocol.byte_order))?;
    check_condition(&field.when)?;
    let all_bits = full_mask(field.width);
    let mask = field.mask.unwrap_or(all_bits);
    require(
        mask != 0 && mask & !all_bits == 0,
        "mask",
        "the mask must set some bits, all within the field's width",
    )?;
    require(
        mask.count_ones() == 64 - mask.leading_zeros() - mask.trailing_zeros(),
        "mask",
        "the mask's bits must be side by side",
    )?;
    require(
        protocol.inside.is_none() || matches!(field.role, None | Some(FieldRole::Type)),
        "role",
        "inside a transport, which counts the loss itself, the only role is \"type\"",
    )?;
    let shares_sender =
        |other: &FieldEntry| other.sender.zip(field.sender).is_none_or(|(a, b)| a == b);
    // Each kind of packet may have a counter of its own.
    let numbers_other_kinds = |other: &FieldEntry| {
        let conditions = other.when.as_ref().zip(field.when.as_ref());
        field.role == Some(FieldRole::Sequence)
            && conditions.is_some_and(|(a, b)| {
                (a.offset, a.mask) == (b.offset, b.mask)
                    && !a.values.iter().any(|it| b.values.contains(it))
            })
    };
    require(
        field.role.is_none()
            || !earlier.iter().any(|other| {
                other.role == field.role && shares_sender(other) && !numbers_other_kinds(other)
            }),
        "role",
        "another field has this role",
    )?;
    let has_sequence = protocol
        .fields
        .iter()
        .any(|other| other.role == Some(FieldRole::Sequence));
    require(
        field.role != Some(FieldRole::Ack) || has_sequence,
        "role",
        "an ack needs a field with the role \"sequence\"",
    )?;
    let is_own_ack =
        |other: &FieldEntry| other.role == Some(FieldRole::Ack) && shares_sender(other);
    require(
        field.role != Some(FieldRole::AckBits) || protocol.fields.iter().any(is_own_ack),
        "role",
        "ack bits need a field with the role \"ack\" from the same sender",
    )?;
    require(
        field.role != Some(FieldRole::Sequence) || mask.count_ones() >= 4,
        "role",
        "a sequence number needs 4 bits or more",
    )?;
    Ok(DeclaredField {
        name: field.name.clone(),
        offset: field.offset,
        width: field.width,
        is_big_endian,
        mask,
        role: field.role,
        names: names(&field.names, mask >> mask.trailing_zeros())?,
        sender: field.sender,
        when: field.when.clone(),
    })
}

/// Checks a field's width in bytes too.
fn is_big_endian(width: usize, byte_order: Option<ByteOrder>) -> Result<bool, Mistake> {
    require(
        (1..=8).contains(&width),
        "width",
        "the width is in bytes, from 1 to 8",
    )?;
    require(
        byte_order.is_some() || width == 1,
        "width",
        "set `byte_order` to \"big\" or \"little\", here or on the protocol",
    )?;
    Ok(byte_order == Some(ByteOrder::Big))
}

fn check_condition(when: &Option<FieldCondition>) -> Result<(), Mistake> {
    let can_hold = |when: &FieldCondition| {
        when.offset <= MOST_OFFSET
            && !when.values.is_empty()
            && when.values.iter().all(|value| value & !when.mask == 0)
    };
    require(
        when.as_ref().is_none_or(can_hold),
        "when",
        "`when` needs an offset in the payload, and values that set only bits of its mask",
    )
}

/// A key of the table `table`, which is a field's value.
fn number_key(text: &str, table: &'static str, largest: u64) -> Result<u64, Mistake> {
    let number = text
        .strip_prefix("0x")
        .map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16));
    let example = if table == "names" {
        "\"snapshot\""
    } else {
        "4"
    };
    let number = number.map_err(|_| {
        (
            table,
            format!("`{text}` is not a number. Write {table} like {{ 1 = {example} }}"),
        )
    })?;
    require(
        number <= largest,
        table,
        &format!("{text} does not fit in the field"),
    )?;
    Ok(number)
}

fn names(written: &BTreeMap<String, String>, largest: u64) -> Result<ValueNames, Mistake> {
    let named = |(value, name): (&String, &String)| {
        Ok((number_key(value, "names", largest)?, show::inert(name)))
    };
    written.iter().map(named).collect()
}
