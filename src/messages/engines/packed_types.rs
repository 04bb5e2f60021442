//! The type of a message in MessagePack or CBOR, which stands where it would in JSON.

use std::borrow::Cow;

use super::MessageParts;
use super::json_search::TYPE_KEYS;
use super::typed::TypeCandidates;
use crate::base::bytes::ByteReader;
use crate::messages::MessageKind;
use crate::messages::names::{as_word, shape};
use crate::messages::packed::{Packing, Token};

/// A string that is a word, or a small number.
pub(super) fn word(token: Token<'_>) -> Option<Cow<'_, str>> {
    match token {
        Token::Integer(number @ 0..0x1_0000) => Some(number.to_string().into()),
        Token::Text(text) => as_word(text).map(Cow::from),
        _ => None,
    }
}

pub(super) fn untyped(packing: Packing) -> &'static str {
    match packing {
        Packing::MessagePack => "other MessagePack",
        Packing::Cbor => "other CBOR",
    }
}

/// `None` unless it is a list that starts with a word, or a map with a type's key or with just one.
pub(super) fn kind(
    packing: Packing,
    bytes: &[u8],
    parts: &mut MessageParts,
) -> Option<MessageKind> {
    /// Canonical CBOR sorts its keys, so the type need not be first.
    const MOST_KEYS: u64 = 8;
    let otherwise = untyped(packing);
    let mut reader = ByteReader::new(bytes, 0);
    let shape = || shape::of_packed(packing, bytes);
    match packing.token(&mut reader)? {
        Token::List(_) => {
            // A larger number is a count, a time, or the id of one of cbor-x's records.
            let first = word(
                packing
                    .token(&mut reader)
                    .filter(|it| !matches!(it, Token::Integer(0x100..)))?,
            )?;
            let second = packing
                .token(&mut reader)
                .filter(|it| matches!(it, Token::Text(_)))
                .and_then(word);
            let item = || second.as_deref();
            Some(
                TypeCandidates::by(Some(&first), otherwise)
                    .or_item(&item)
                    .kind(parts.kinds, shape),
            )
        }
        Token::Map(Some(1))
            if let (Some(Token::Text(key)), Some(Token::Map(_) | Token::List(_))) = {
                let mut inside = reader;
                (packing.token(&mut inside), packing.token(&mut inside))
            } =>
        {
            Some(TypeCandidates::by(as_word(key), otherwise).kind(parts.kinds, shape))
        }
        Token::Map(pairs) => {
            let mut pair = || Some((packing.token(&mut reader)?, packing.skip(&mut reader)?));
            let typed = |(key, value)| match key {
                Token::Text(key) if TYPE_KEYS.contains(&key) => Some((key, word(value)?)),
                _ => None,
            };
            let mut pairs = (0..pairs.unwrap_or(MOST_KEYS).min(MOST_KEYS)).map_while(|_| pair());
            let (key, first) = pairs.find_map(typed)?;
            // Beside a one-letter key, the next may be the real type's.
            let second = pairs.take(usize::from(key != b"type")).find_map(typed);
            let field = || second.as_ref().map(|(key, word)| (*key, &**word));
            Some(
                TypeCandidates::by(Some(&first), otherwise)
                    .or_field(key, &field)
                    .kind(parts.kinds, shape),
            )
        }
        _ => None,
    }
}
