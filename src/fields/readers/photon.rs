//! The parameters of Photon's operations and events.

use crate::base::bytes::ByteReader;
use crate::fields::tree::{Key, Leaf, Tree, ValueType};
use crate::messages::engines::photon_values::{ItemType, PhotonSerialization, PhotonValue};

/// Only the right protocol reads to the end.
pub(super) fn read(text: &[u8], body: usize) -> Option<Tree<'_>> {
    let with = |protocol: PhotonSerialization| {
        let (mut tree, mut reader) = (Tree::new(text), ByteReader::new(text, body));
        tree.open(Key::Name(""), body, body, ValueType::Record)?;
        for _ in 0..protocol.parameters(&mut reader)? {
            let start = reader.at;
            let key = match reader.byte()? {
                244 => Key::Name("code"),
                245 => Key::Name("data"),
                254 => Key::Name("actor"),
                other => Key::Place(other.into()),
            };
            value(protocol, None, &mut tree, key, start, &mut reader)?;
        }
        tree.close(reader.at)?;
        reader.rest().is_empty().then_some(tree)
    };
    with(PhotonSerialization::V18).or_else(|| with(PhotonSerialization::V16))
}

fn value<'a>(
    protocol: PhotonSerialization,
    kind: ItemType,
    tree: &mut Tree<'a>,
    key: Key<'a>,
    start: usize,
    reader: &mut ByteReader<'a>,
) -> Option<()> {
    let at = reader.at;
    let leaf = match protocol.token(kind, reader)? {
        PhotonValue::Null => Leaf::NULL,
        PhotonValue::Bool(value) => Leaf::bool(value),
        PhotonValue::Number(number) => Leaf::int(number),
        PhotonValue::Float(number, width) => Leaf::Number(ValueType::Float(width as u8), number),
        // PUN writes its own types with the older protocol's byte order, in both.
        PhotonValue::Floats(len) => Leaf::vector(len, true),
        PhotonValue::Text(text) => Leaf::Text(text),
        PhotonValue::Bytes => Leaf::BYTES,
        PhotonValue::List(count, kind) => {
            tree.open(key, start, at, ValueType::List)?;
            for place in 0..count as u32 {
                value(protocol, kind, tree, Key::Item(place), reader.at, reader)?;
            }
            return tree.close(reader.at);
        }
        PhotonValue::Table(count, [keys, values]) => {
            tree.open(key, start, at, ValueType::Record)?;
            for _ in 0..count {
                let start = reader.at;
                let key = match protocol.token(keys, reader)? {
                    PhotonValue::Number(number) => Key::SentNumber(number),
                    PhotonValue::Text(name) => Key::Sent(name),
                    _ => return None,
                };
                value(protocol, values, tree, key, start, reader)?;
            }
            return tree.close(reader.at);
        }
    };
    tree.leaf(key, start, at..reader.at, leaf)
}
