//! SignalR's calls, in JSON or MessagePack.

use super::json_search::{json_field, json_word};
use super::packed_types::word;
use super::typed::TypeCandidates;
use super::{MessageParts, RECORD_END, Unit};
use crate::base::bytes::{ByteReader, within};
use crate::messages::MessageKind;
use crate::messages::names::{LayoutHash, shape};
use crate::messages::packed::{Packing, Token};

fn is_json(bytes: &[u8]) -> bool {
    bytes.starts_with(b"{") && bytes.ends_with(&[RECORD_END])
}

/// A packed message is its length, and a list of its type and its headers, and more.
pub(super) fn is_message(bytes: &[u8]) -> bool {
    let mut reader = ByteReader::new(bytes, 0);
    let fits = reader
        .varint()
        .is_some_and(|len| len <= reader.rest().len() as u64);
    is_json(bytes) || fits && matches!(reader.rest(), [0x93..=0x96, 1..=5, 0x80, ..] | [0x91, 6])
}

fn kind(
    number: Option<&str>,
    target: Option<&str>,
    shape: impl FnOnce() -> LayoutHash,
    parts: &mut MessageParts,
) -> MessageKind {
    match number {
        Some("1" | "4") => TypeCandidates::by(target, "other calls").kind(parts.kinds, shape),
        Some("2") => parts.kinds.named("stream item"),
        Some("3") => parts.kinds.named("completion"),
        _ => MessageKind::UPKEEP,
    }
}

/// The handshake is JSON with either protocol.
pub(super) fn split(unit: &Unit, parts: &mut MessageParts) -> Option<()> {
    let mut start = 0;
    while start < unit.len {
        let rest = unit.bytes.get(start..)?;
        let (kind, body, len) = match rest {
            [b'{', b'"' | b'}', ..] => {
                let text = &rest[..memchr::memchr(RECORD_END, rest)?];
                let field = |name: &[u8]| json_field(text, |key| key == name).and_then(json_word);
                (
                    kind(
                        field(b"type"),
                        field(b"target"),
                        || shape::of_json(text),
                        parts,
                    ),
                    0,
                    text.len() + 1,
                )
            }
            _ => {
                let mut reader = ByteReader::new(rest, 0);
                let len = reader.varint().filter(|&len| len <= unit.len as u64)? as usize;
                let (body, packing) = (reader.at, Packing::MessagePack);
                packing
                    .token(&mut reader)
                    .filter(|it| matches!(it, Token::List(_)))?;
                let [number, _headers, _id, target] =
                    [(); 4].map(|()| packing.skip(&mut reader).and_then(word));
                let shape = || shape::of_packed(packing, within(rest, body..body + len));
                (
                    kind(number.as_deref(), target.as_deref(), shape, parts),
                    body,
                    body + len,
                )
            }
        };
        parts.add(kind, start, start + body, start + len)?;
        start += len;
    }
    Some(())
}
