//! A declaration as a user would have typed it.

use std::collections::BTreeMap;

use toml_edit::{DocumentMut, Item, Table, Value};

use super::messages::{LengthUnit, RoleEntry, RunEntry, RunFieldEntry, is_usually_present};
use super::{ByteOrder, DeclaredTransport, FieldEntry, ProtocolEntry};
use crate::headers::Transport;
use crate::transports::declared::{
    Declaration, FieldSize, MessageRun, RunField, RunRole, full_mask,
};

fn by_text<V: Clone>(by_value: &BTreeMap<u64, V>) -> BTreeMap<String, V> {
    let keyed = |(value, item): (&u64, &V)| (value.to_string(), item.clone());
    by_value.iter().map(keyed).collect()
}

/// `None` for a single byte.
fn order_of(width: usize, is_big_endian: bool) -> Option<ByteOrder> {
    (width > 1).then_some(if is_big_endian {
        ByteOrder::Big
    } else {
        ByteOrder::Little
    })
}

fn order_in_message(field: &RunField) -> Option<ByteOrder> {
    match field.size {
        FieldSize::Bytes {
            width,
            is_big_endian,
        } => order_of(width, is_big_endian),
        _ => None,
    }
}

impl From<&Declaration> for ProtocolEntry {
    fn from(declaration: &Declaration) -> Self {
        let in_messages = declaration.messages.iter().flat_map(|run| &run.fields);
        let usual = (declaration.fields.iter())
            .find_map(|field| order_of(field.width, field.is_big_endian))
            .or_else(|| in_messages.clone().find_map(order_in_message));
        let fields = declaration.fields.iter().map(|field| FieldEntry {
            name: field.name.clone(),
            offset: field.offset,
            width: field.width,
            byte_order: order_of(field.width, field.is_big_endian)
                .filter(|&own| Some(own) != usual),
            mask: Some(field.mask).filter(|&mask| mask != full_mask(field.width)),
            role: field.role,
            sender: field.sender,
            when: field.when.clone(),
            names: by_text(&field.names),
        });
        Self {
            name: declaration.name.clone(),
            transport: (declaration.transport == Transport::TCP && declaration.inside.is_none())
                .then_some(DeclaredTransport::Tcp),
            inside: declaration.inside,
            ports: declaration.ports.clone(),
            network: declaration.network.map(|network| network.to_string()),
            byte_order: usual,
            fields: fields.collect(),
            messages: declaration
                .messages
                .as_ref()
                .map(|run| run_entry(run, usual)),
        }
    }
}

fn run_entry(run: &MessageRun, usual: Option<ByteOrder>) -> RunEntry {
    let entry = |field: &RunField| {
        let mut entry = RunFieldEntry {
            name: field.name.clone(),
            byte_order: order_in_message(field).filter(|&own| Some(own) != usual),
            names: by_text(&field.names),
            ..RunFieldEntry::default()
        };
        match field.size {
            FieldSize::Bits(bits) => entry.bits = Some(bits),
            FieldSize::Bytes { width, .. } => entry.width = Some(width),
            FieldSize::Varint => entry.varint = Some(true),
        }
        match field.role {
            Some(RunRole::Type) => entry.role = Some(RoleEntry::Type),
            Some(RunRole::Length(length)) => {
                entry.role = Some(RoleEntry::Length);
                entry.unit = length.is_in_bits.then_some(LengthUnit::Bits);
                entry.includes_header = length.includes_header.then_some(true);
                entry.includes_later_fields =
                    (length.includes_later_fields && !length.includes_header).then_some(true);
                entry.always = Some(length.is_always_present).filter(|&always| {
                    always != is_usually_present(field.size) && !run.sizes.is_empty()
                });
            }
            None => {}
        }
        entry
    };
    let fields: Vec<RunFieldEntry> = run.fields.iter().map(entry).collect();
    let has_bits = fields
        .iter()
        .any(|field| field.bits.is_some() || field.unit.is_some());
    RunEntry {
        offset: run.offset,
        bit_order: has_bits.then_some(run.bit_order),
        when: run.when.clone(),
        fields,
        sizes: by_text(&run.sizes),
    }
}

/// Lays each protocol out with a line for a field, where the TOML library would give it a section.
pub(crate) fn put_fields_on_lines(document: &mut DocumentMut) {
    let protocols = document
        .get_mut("protocols")
        .and_then(Item::as_array_of_tables_mut);
    for protocol in protocols.into_iter().flat_map(|all| all.iter_mut()) {
        fold(protocol);
        if let Some(run) = protocol.get_mut("messages").and_then(Item::as_table_mut) {
            fold(run);
        }
    }
}

fn fold(table: &mut Table) {
    for (mut key, item) in table.iter_mut().filter(|(key, _)| key.get() != "messages") {
        item.make_value();
        key.fmt();
        let Some(fields) = item.as_array_mut().filter(|_| key.get() == "fields") else {
            continue;
        };
        for field in fields.iter_mut() {
            field.decor_mut().set_prefix("\n  ");
            if let Some(mask) = field
                .as_inline_table_mut()
                .and_then(|it| it.get_mut("mask"))
                && let Some(bits) = mask.as_integer()
                && let Ok(in_hex) = format!("{bits:#x}").parse::<Value>()
            {
                *mask = in_hex;
            }
        }
        fields.set_trailing_comma(true);
        fields.set_trailing("\n");
    }
}
