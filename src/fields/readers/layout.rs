//! A plain struct, by a layout that is declared or inferred.

use crate::base::bytes::{ByteReader, unzigzag};
use crate::fields::tree::{Key, Leaf, Tree, ValueType, children};
use crate::messages::schemas::{Amount, ByteOrder, Layout, LayoutField, Scalar};

/// Text and bytes take `width`. Without one, text ends at a zero and bytes take the rest.
pub(super) fn scalar<'a>(
    scalar: Scalar,
    width: Option<usize>,
    order: ByteOrder,
    reader: &mut ByteReader<'a>,
) -> Option<Leaf<'a>> {
    let mut bits = |width: usize| {
        if order == ByteOrder::Big {
            reader.be(width)
        } else {
            reader.le(width)
        }
    };
    let unsigned = |bits: u64| Leaf::Number(ValueType::Int, bits as f64);
    Some(match scalar {
        Scalar::U8 => unsigned(bits(1)?),
        Scalar::U16 => unsigned(bits(2)?),
        Scalar::U32 => unsigned(bits(4)?),
        Scalar::U64 => unsigned(bits(8)?),
        Scalar::I8 => Leaf::int((bits(1)? as i8).into()),
        Scalar::I16 => Leaf::int((bits(2)? as i16).into()),
        Scalar::I32 => Leaf::int((bits(4)? as i32).into()),
        Scalar::I64 => Leaf::int(bits(8)? as i64),
        Scalar::F16 => Leaf::float(bits(2)?, 2),
        Scalar::F32 => Leaf::float(bits(4)?, 4),
        Scalar::F64 => Leaf::float(bits(8)?, 8),
        Scalar::Bool => Leaf::bool(bits(1)? > 0),
        Scalar::Varint => Leaf::int(reader.varint()? as i64),
        Scalar::Zigzag => Leaf::int(unzigzag(reader.varint()?)),
        Scalar::Text => {
            let text = width
                .map_or_else(|| { *reader }.until_zero().map(|it| it.len() + 1), Some)
                .and_then(|len| reader.take(len))?;
            Leaf::Text(&text[..memchr::memchr(0, text).unwrap_or(text.len())])
        }
        Scalar::Bytes => reader
            .take(width.unwrap_or(reader.rest().len()))
            .map(|_| Leaf::BYTES)?,
    })
}

pub(super) fn read<'a>(layout: &'a Layout, text: &'a [u8], body: usize) -> Option<Tree<'a>> {
    let (mut tree, mut reader) = (
        Tree::new(text),
        ByteReader::new(text, layout.offset.unwrap_or(body)),
    );
    record(
        &layout.fields,
        layout.byte_order,
        &mut tree,
        Key::Name(""),
        &mut reader,
    )?;
    Some(tree)
}

fn record<'a>(
    fields: &'a [LayoutField],
    order: ByteOrder,
    tree: &mut Tree<'a>,
    key: Key<'a>,
    reader: &mut ByteReader<'a>,
) -> Option<()> {
    let own = tree.nodes.len();
    tree.open(key, reader.at, reader.at, ValueType::Record)?;
    for field in fields {
        tree.nodes[own].after = tree.nodes.len() as u32;
        let amount = |amount: &Option<Amount>| match amount {
            None => Some(None),
            Some(Amount::Fixed(number)) => Some(Some(*number)),
            Some(Amount::Field(name)) => {
                let holder =
                    children(&tree.nodes, own).find(|&it| tree.keys[it] == Key::Name(name))?;
                Some(Some(tree.nodes[holder].number(tree.text, 0)? as usize))
            }
        };
        let (width, count) = (amount(&field.width)?, amount(&field.count)?);
        let item =
            |tree: &mut Tree<'a>, key: Key<'a>, reader: &mut ByteReader<'a>| match field.scalar {
                Some(kind) => {
                    let (start, leaf) = (reader.at, scalar(kind, width, order, reader)?);
                    tree.leaf(key, start, start..reader.at, leaf)
                }
                None => record(&field.fields, order, tree, key, reader),
            };
        if field.scalar.is_some() && count.is_none() {
            item(tree, Key::Name(&field.name), reader)?;
            continue;
        }
        let kind = if field.scalar.is_some() {
            ValueType::List
        } else {
            ValueType::Repeated
        };
        tree.open(Key::Name(&field.name), reader.at, reader.at, kind)?;
        let mut shortest = usize::MAX;
        for place in 0..count.unwrap_or(usize::MAX) {
            let (start, left) = (reader.at, reader.rest().len());
            if count.is_none() && (left == 0 || place > 0 && left < shortest) {
                break;
            }
            item(tree, Key::Item(place as u32), reader)?;
            shortest = shortest.min(reader.at - start);
        }
        tree.close(reader.at)?;
    }
    tree.close(reader.at)
}
