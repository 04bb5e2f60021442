//! Protobuf, by a schema that is the game's or is inferred.

use super::layout;
use crate::base::bytes::ByteReader;
use crate::fields::tree::{Key, Leaf, Tree, ValueType};
use crate::messages::schemas::{ByteOrder, ProtoField, ProtoMessage, ProtoValue, Scalar};

pub(in crate::fields) const VARINT: u64 = 0;
pub(in crate::fields) const EIGHT_BYTES: u64 = 1;
pub(in crate::fields) const DELIMITED: u64 = 2;
pub(in crate::fields) const FOUR_BYTES: u64 = 5;

/// One field as the wire has it.
pub(in crate::fields) struct WireField {
    pub number: u64,
    pub wire_type: u64,
    /// Where its tag starts and ends, and where its contents do.
    start: usize,
    value_at: usize,
    pub contents: std::ops::Range<usize>,
}

pub(in crate::fields) fn wire_field(reader: &mut ByteReader) -> Option<WireField> {
    let (start, tag) = (reader.at, reader.varint()?);
    let value_at = reader.at;
    let contents_at = match tag & 7 {
        VARINT => reader.varint().map(|_| value_at)?,
        EIGHT_BYTES => reader.take(8).map(|_| value_at)?,
        FOUR_BYTES => reader.take(4).map(|_| value_at)?,
        DELIMITED => reader
            .varint()
            .and_then(|len| reader.take(len))
            .map(|it| reader.at - it.len())?,
        _ => return None,
    };
    (tag >> 3 > 0).then_some(WireField {
        number: tag >> 3,
        wire_type: tag & 7,
        start,
        value_at,
        contents: contents_at..reader.at,
    })
}

fn wire_type(value: ProtoValue) -> u64 {
    match value {
        ProtoValue::Scalar(Scalar::Varint | Scalar::Zigzag | Scalar::Bool) => VARINT,
        ProtoValue::Scalar(Scalar::F64 | Scalar::U64 | Scalar::I64) => EIGHT_BYTES,
        ProtoValue::Scalar(Scalar::Text | Scalar::Bytes) | ProtoValue::Message(_) => DELIMITED,
        ProtoValue::Scalar(_) => FOUR_BYTES,
    }
}

/// A field that the schema lacks is kept under its place, as bytes.
pub(super) fn read<'a>(
    schema: &'a [ProtoMessage],
    root: usize,
    text: &'a [u8],
    at: usize,
) -> Option<Tree<'a>> {
    let mut tree = Tree::new(text);
    tree.open(Key::Name(""), at, at, ValueType::Record)?;
    members(schema, root, &mut tree, at..text.len())?;
    Some(tree)
}

/// Fills the container that is open, and closes it.
fn members<'a>(
    schema: &'a [ProtoMessage],
    message: usize,
    tree: &mut Tree<'a>,
    bytes: std::ops::Range<usize>,
) -> Option<()> {
    let known = &schema[message].fields;
    let mut reader = ByteReader::new(&tree.text[..bytes.end], bytes.start);
    // The repeated field whose list is open, with its items so far.
    let (mut seen, mut list) = (0_u128, None::<(u64, u32)>);
    while !reader.rest().is_empty() {
        let sent = wire_field(&mut reader)?;
        if list.take_if(|it| it.0 != sent.number).is_some() {
            tree.close(sent.start)?;
        }
        let Some(position) = known.iter().position(|it| it.number == sent.number) else {
            tree.leaf(
                Key::Place(sent.number as u32),
                sent.start,
                sent.value_at..reader.at,
                Leaf::BYTES,
            )?;
            continue;
        };
        seen |= 1_u128.unbounded_shl(position as u32);
        let field = &known[position];
        if sent.wire_type != wire_type(field.value) {
            packed(field, &sent, tree)?;
            continue;
        }
        let mut key = Key::Name(&field.name);
        if field.is_repeated {
            if list.is_none() {
                tree.open(key, sent.start, sent.start, ValueType::Repeated)?;
            }
            let (_, count) = list.get_or_insert((sent.number, 0));
            (key, *count) = (Key::Item(*count), *count + 1);
        }
        match field.value {
            ProtoValue::Message(inner) => {
                tree.open(key, sent.start, sent.value_at, ValueType::Record)?;
                members(schema, inner, tree, sent.contents)?;
            }
            ProtoValue::Scalar(kind) => {
                let contents = &mut ByteReader::new(tree.text, sent.contents.start);
                let leaf =
                    layout::scalar(kind, Some(sent.contents.len()), ByteOrder::Little, contents)?;
                tree.leaf(key, sent.start, sent.value_at..reader.at, leaf)?;
            }
        }
    }
    if list.is_some() {
        tree.close(bytes.end)?;
    }
    // What is left out is a zero, and not an unchanged value.
    for (position, field) in known.iter().enumerate().take(u128::BITS as usize) {
        if let (ProtoValue::Scalar(kind), true) =
            (field.value, field.omits_zero && seen >> position & 1 == 0)
        {
            let zero = layout::scalar(
                kind,
                Some(0),
                ByteOrder::Little,
                &mut ByteReader::new(&[0; 8], 0),
            )?;
            tree.leaf(
                Key::Name(&field.name),
                bytes.end,
                bytes.end..bytes.end,
                zero,
            )?;
        }
    }
    tree.close(bytes.end)
}

/// Numbers side by side, under one tag.
fn packed<'a>(field: &'a ProtoField, sent: &WireField, tree: &mut Tree<'a>) -> Option<()> {
    let (ProtoValue::Scalar(kind), true, DELIMITED) =
        (field.value, field.is_repeated, sent.wire_type)
    else {
        return None;
    };
    tree.open(
        Key::Name(&field.name),
        sent.start,
        sent.value_at,
        ValueType::List,
    )?;
    let mut reader = ByteReader::new(&tree.text[..sent.contents.end], sent.contents.start);
    for place in 0.. {
        if reader.rest().is_empty() {
            break;
        }
        let (start, leaf) = (
            reader.at,
            layout::scalar(kind, None, ByteOrder::Little, &mut reader)?,
        );
        tree.leaf(Key::Item(place), start, start..reader.at, leaf)?;
    }
    tree.close(sent.contents.end)
}
