//! Colyseus: a code, and then a state, a patch or a named message.

use super::socket_io::packed_name;
use super::typed::TypeCandidates;
use super::{MessageParts, TEXT, Unit};
use crate::base::bytes::ByteReader;
use crate::messages::names::shape;
use crate::messages::packed::Packing;
use crate::messages::{Encoding, MessageKind};

pub(crate) const JOIN: u8 = 10;
const MESSAGE: u8 = 13;
pub(crate) const FULL_STATE: u8 = 14;
const PATCH: u8 = 15;
const RAW_MESSAGE: u8 = 17;
const INPUT: u8 = 19;
const UNRELIABLE_INPUT: u8 = 20;

/// From 0.18 on, the first byte's top three bits are flags.
pub(crate) fn code(bytes: &[u8]) -> Option<u8> {
    Some(bytes.first()? & 0x1f).filter(|code| (9..=22).contains(code))
}

/// Other servers have `?sessionId=` in their URLs too, so the messages must agree.
pub(super) fn is_marked(has_session_id: bool, units: &[Unit]) -> bool {
    let is_named = |it: &Unit| matches!(it.bytes, [MESSAGE, 0xa1..=0xbf, ..]);
    let is_input = |it: &Unit| matches!(it.bytes, [INPUT | UNRELIABLE_INPUT, 0x80..=0x8f, ..]);
    let of_play = units.iter().filter(|it| {
        matches!(
            code(it.bytes),
            Some(MESSAGE | PATCH | INPUT | UNRELIABLE_INPUT)
        )
    });
    let has_patch = units.iter().any(|it| code(it.bytes) == Some(PATCH));
    has_session_id
        && units
            .iter()
            .all(|it| it.channel != TEXT && code(it.bytes).is_some())
        || of_play.count() * 2 > units.len().max(2)
            && (units.iter().any(is_named) || has_patch && units.iter().any(is_input))
}

pub(super) fn split(unit: &Unit, parts: &mut MessageParts) -> Option<()> {
    let code = code(unit.bytes)?;
    let kind = match code {
        MESSAGE | RAW_MESSAGE => {
            let name = Packing::MessagePack
                .token(&mut ByteReader::new(unit.bytes, 1))
                .and_then(packed_name);
            let shape = || shape::of_packed(Packing::MessagePack, &unit.bytes[1..]);
            TypeCandidates::by(name.as_deref(), "other messages").kind(parts.kinds, shape)
        }
        FULL_STATE => parts.kinds.named("full state"),
        PATCH => parts.kinds.named("state patch"),
        INPUT => parts.kinds.named("input"),
        UNRELIABLE_INPUT => parts.kinds.named("unreliable input"),
        21 => parts.kinds.named("request"),
        22 => parts.kinds.named("response"),
        _ => MessageKind::UPKEEP,
    };
    parts.all(kind, 0)?;
    let is_state = matches!(code, JOIN | FULL_STATE | PATCH);
    parts.encoded(
        if is_state {
            Encoding::Colyseus
        } else {
            Encoding::Unknown
        },
        0,
    )
}
