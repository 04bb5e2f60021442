//! MessagePack and CBOR.

use crate::base::bytes::ByteReader;
use crate::fields::tree::{Key, Leaf, Tree, ValueType};
use crate::messages::packed::{Packing, Token};

/// One map or list, which fills the text from `at` on.
pub(super) fn read(packing: Packing, text: &[u8], at: usize) -> Option<Tree<'_>> {
    let (mut tree, mut reader) = (Tree::new(text), ByteReader::new(text, at));
    value(
        packing,
        &mut Vec::new(),
        &mut tree,
        Key::Name(""),
        at,
        &mut reader,
    )?;
    (reader.at == text.len() && tree.nodes[0].kind.is_container()).then_some(tree)
}

/// The keys of the records that a message has defined, by their number. msgpackr writes these, and so do Colyseus's clients.
type Records<'a> = Vec<(i64, Vec<&'a [u8]>)>;

/// What starts such a definition: an extension of one byte, with the type `r`.
const DEFINES_RECORD: u8 = b'r';

fn record_keys<'a>(packing: Packing, reader: &mut ByteReader<'a>) -> Option<Vec<&'a [u8]>> {
    let Token::List(Some(count)) = packing.token(reader)? else {
        return None;
    };
    (0..count)
        .map(|_| {
            if let Token::Text(key) = packing.token(reader)? {
                Some(key)
            } else {
                None
            }
        })
        .collect()
}

fn value<'a>(
    packing: Packing,
    records: &mut Records<'a>,
    tree: &mut Tree<'a>,
    key: Key<'a>,
    start: usize,
    reader: &mut ByteReader<'a>,
) -> Option<()> {
    let at = reader.at;
    let mut token = packing.token(reader)?;
    if let (Token::Bytes(&[DEFINES_RECORD, number]), 0xd4) = (token, tree.text[at]) {
        records.retain(|it| it.0 != i64::from(number));
        records.push((number.into(), record_keys(packing, reader)?));
        token = Token::Integer(number.into());
    }
    let is_short = tree.text[at] < 0x80 || tree.text[at] == 0xd4;
    if let Some((_, keys)) = records
        .iter()
        .find(|it| is_short && token == Token::Integer(it.0))
        .cloned()
    {
        tree.open(key, start, at, ValueType::Record)?;
        for key in keys {
            value(packing, records, tree, Key::Sent(key), reader.at, reader)?;
        }
        return tree.close(reader.at);
    }
    let leaf = match token {
        Token::Map(count) | Token::List(count) => {
            let is_map = matches!(token, Token::Map(_));
            tree.open(
                key,
                start,
                at,
                if is_map {
                    ValueType::Record
                } else {
                    ValueType::List
                },
            )?;
            for place in 0..count.unwrap_or(u64::MAX) {
                let (start, mut after_key) = (reader.at, *reader);
                let key = match packing.token(&mut after_key)? {
                    Token::End if count.is_none() => {
                        *reader = after_key;
                        break;
                    }
                    _ if !is_map => Key::Item(place as u32),
                    Token::Text(name) | Token::Bytes(name) => Key::Sent(name),
                    Token::Integer(number) => Key::SentNumber(number),
                    _ => return None,
                };
                if is_map {
                    *reader = after_key;
                }
                value(packing, records, tree, key, start, reader)?;
            }
            return tree.close(reader.at);
        }
        Token::End => return None,
        Token::Text(text) => Leaf::Text(text),
        Token::Bytes(_) => Leaf::BYTES,
        Token::Integer(number) => Leaf::int(number),
        Token::Float(number) => {
            Leaf::Number(ValueType::Float((reader.at - at - 1).min(8) as u8), number)
        }
        Token::Bool(value) => Leaf::bool(value),
        Token::Null => Leaf::NULL,
    };
    tree.leaf(key, start, at..reader.at, leaf)
}
