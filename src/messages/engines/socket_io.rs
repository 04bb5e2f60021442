//! Socket.IO's events, with its JSON parser or its MessagePack one.

use super::json_search::json_word;
use super::json_types::json_array;
use super::typed::TypeCandidates;
use super::{MessageParts, TEXT, Unit};
use crate::base::bytes::ByteReader;
use crate::messages::MessageKind;
use crate::messages::names::{as_word, shape};
use crate::messages::packed::{Packing, Token};

/// The reader of Socket.IO's packets.
#[derive(Default)]
pub(super) struct SocketIo {
    /// By side: the last event, and how many of its attachments are still to come.
    attached: [(MessageKind, u8); 2],
}

pub(super) fn is_event(bytes: &[u8]) -> bool {
    matches!(
        bytes,
        [b'4', b'2', b'[' | b'/', ..] | [b'4', b'5', b'1', b'-', ..]
    ) || packed_packet(bytes).is_some_and(|it| it.has_namespace)
}

/// An event's name may hold single spaces.
fn event_name(bytes: &[u8]) -> Option<&str> {
    const MOST_WORDS: usize = 4;
    let words = || bytes.split(|&byte| byte == b' ');
    let is_name = words().count() <= MOST_WORDS && words().all(|word| as_word(word).is_some());
    std::str::from_utf8(bytes).ok().filter(|_| is_name)
}

/// The same in MessagePack, where it may be a number.
pub(super) fn packed_name(token: Token<'_>) -> Option<std::borrow::Cow<'_, str>> {
    match token {
        Token::Text(name) => event_name(name).map(Into::into),
        other => super::packed_types::word(other),
    }
}

/// A packet of the MessagePack parser.
#[derive(Default)]
struct PackedPacket<'a> {
    kind: i64,
    event: Option<Token<'a>>,
    has_namespace: bool,
}

fn packed_packet(bytes: &[u8]) -> Option<PackedPacket<'_>> {
    let (mut reader, mut packet, packing) = (
        ByteReader::new(bytes, 0),
        PackedPacket::default(),
        Packing::MessagePack,
    );
    let Token::Map(Some(pairs @ 2..=6)) = packing.token(&mut reader)? else {
        return None;
    };
    for _ in 0..pairs {
        let (key, mut value) = (packing.token(&mut reader)?, reader);
        match (key, packing.token(&mut value)?) {
            (Token::Text(b"type"), Token::Integer(kind)) => packet.kind = kind,
            (Token::Text(b"nsp"), _) => packet.has_namespace = true,
            (Token::Text(b"data"), Token::List(_)) => packet.event = packing.token(&mut value),
            (Token::Text(b"data" | b"id" | b"options"), _) => {}
            _ => return None,
        }
        if packet.event.is_some() && packet.has_namespace || packing.skip(&mut reader).is_none() {
            break;
        }
    }
    Some(packet)
}

impl SocketIo {
    pub(super) fn split(&mut self, unit: &Unit, parts: &mut MessageParts) -> Option<()> {
        const OTHERWISE: &str = "other events";
        let (last, to_come) = &mut self.attached[unit.side];
        if unit.channel != TEXT && *to_come > 0 {
            *to_come -= 1;
        } else {
            *last = match unit.bytes {
                [] => return None,
                _ if unit.channel != TEXT => match packed_packet(unit.bytes) {
                    Some(PackedPacket { kind: 2, event, .. }) => {
                        TypeCandidates::by(event.and_then(packed_name).as_deref(), OTHERWISE)
                            .kind(parts.kinds, || {
                                shape::of_packed(Packing::MessagePack, unit.bytes)
                            })
                    }
                    Some(PackedPacket { kind: 3, .. }) => parts.kinds.named("event reply"),
                    Some(_) => MessageKind::UPKEEP,
                    None => parts.kinds.named("binary attachment"),
                },
                [b'4', b'2' | b'5', rest @ ..] => {
                    // A namespace may come first. It is often a room's or a player's, and is left out.
                    let array = &rest[memchr::memchr(b'[', rest).unwrap_or(rest.len())..];
                    let quoted = array
                        .strip_prefix(b"[\"")
                        .and_then(|it| event_name(&it[..memchr::memchr(b'"', it)?]));
                    match quoted.filter(|name| name.contains(' ')) {
                        Some(name) => TypeCandidates::by(Some(name), OTHERWISE)
                            .kind(parts.kinds, || shape::of_json(array)),
                        None => json_array(array, OTHERWISE, parts),
                    }
                }
                [b'4', b'3' | b'6', ..] => parts.kinds.named("event reply"),
                _ => MessageKind::UPKEEP,
            };
            // A binary event says how many attachments follow.
            let counted = unit
                .bytes
                .strip_prefix(b"45")
                .or(unit.bytes.strip_prefix(b"46"));
            *to_come = counted
                .and_then(|rest| json_word(rest)?.parse().ok())
                .unwrap_or(0);
        }
        if *to_come > 0 {
            parts.all_and_more(*last)
        } else {
            parts.all(*last, 0)
        }
    }
}
