//! `[[protocols]]`: a studio's own header, checked and turned into a declaration.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Problem;
use crate::headers::{Transport, parse_network};
use crate::transports::declared::{Declaration, DeclaredField, FieldRole};
use crate::units::show;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProtocolEntry {
    name: String,
    transport: Option<DeclaredTransport>,
    #[serde(default)]
    ports: Vec<u16>,
    network: Option<String>,
    byte_order: Option<ByteOrder>,
    fields: Vec<FieldEntry>,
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
        transport: if entry.transport == Some(DeclaredTransport::Tcp) {
            Transport::TCP
        } else {
            Transport::UDP
        },
        ports: entry.ports.clone(),
        network: entry.network.as_ref().map(network).transpose()?,
        fields: Vec::new(),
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
        (1..=8).contains(&field.width),
        "width",
        "the width is in bytes, from 1 to 8",
    )?;
    require(
        field.offset <= 65_000,
        "offset",
        "the offset is in bytes from the start of the payload, at most 65,000",
    )?;
    let byte_order = field.byte_order.or(protocol.byte_order);
    require(
        byte_order.is_some() || field.width == 1,
        "width",
        "set `byte_order` to \"big\" or \"little\", here or on the protocol",
    )?;
    let all_bits = u64::MAX >> (64 - 8 * field.width);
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
        field.role.is_none() || earlier.iter().all(|other| other.role != field.role),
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
    require(
        field.role != Some(FieldRole::Sequence) || mask.count_ones() >= 4,
        "role",
        "a sequence number needs 4 bits or more",
    )?;
    let named = |(value, name): (&String, &String)| {
        let number = value
            .strip_prefix("0x")
            .map_or_else(|| value.parse(), |hex| u64::from_str_radix(hex, 16));
        let number = number.map_err(|_| {
            (
                "names",
                format!("`{value}` is not a number. Write names like {{ 1 = \"snapshot\" }}"),
            )
        })?;
        require(
            number <= mask >> mask.trailing_zeros(),
            "names",
            &format!("{value} does not fit in the field"),
        )?;
        Ok((number, show::inert(name)))
    };
    Ok(DeclaredField {
        name: field.name.clone(),
        offset: field.offset,
        width: field.width,
        is_big_endian: byte_order == Some(ByteOrder::Big),
        mask,
        role: field.role,
        names: field.names.iter().map(named).collect::<Result<_, _>>()?,
    })
}
