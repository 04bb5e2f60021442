//! What browser games send over WebSocket: Socket.IO, SignalR, Colyseus, and plain JSON, MessagePack and Protobuf.

use std::borrow::Cow;

use super::json_search::{TYPE_KEYS, json_field, json_word};
use super::json_types::{JsonTypes, UNTYPED};
use super::plain::ByFirstByte;
use super::typed::TypeCandidates;
use super::{Engine, MessageParts, Unit};
use crate::base::bytes::ByteReader;
use crate::messages::names::{as_word, shape};
use crate::messages::{MessageKind, json};

/// A unit's channel.
pub(crate) const TEXT: u8 = 1;
/// What SignalR puts after each message.
pub(crate) const RECORD_END: u8 = 0x1e;

/// The reader of WebSocket messages: Socket.IO, SignalR, Colyseus or plain JSON.
pub(crate) struct Web {
    library: Library,
    json_types: JsonTypes,
    /// By side: the last Socket.IO event, and how many of its attachments are still to come.
    attached: [(MessageKind, u8); 2],
}

#[derive(Clone, Copy, PartialEq)]
enum Library {
    SocketIo,
    SignalR,
    Colyseus,
    /// Each message is judged by itself.
    Plain,
}

impl Web {
    /// By the opening request, or else by the messages.
    pub(crate) fn recognise(request: &[u8], units: &[Unit]) -> Self {
        Self {
            library: Library::recognise(request, units),
            json_types: JsonTypes::new(),
            attached: [(MessageKind::UNKNOWN, 0); 2],
        }
    }
}

impl Library {
    fn recognise(request: &[u8], units: &[Unit]) -> Self {
        let asks_for = |word: &[u8]| memchr::memmem::find(request, word).is_some();
        let mostly = |test: &dyn Fn(&[u8]) -> bool| {
            units.len() >= 2
                && units.iter().filter(|unit| test(unit.bytes)).count() * 2 > units.len()
        };
        if asks_for(b"EIO=")
            || mostly(&|bytes| {
                bytes.starts_with(b"42[") || bytes.starts_with(b"42/") || bytes.starts_with(b"451-")
            })
            || mostly(&|bytes| packed_packet(bytes).is_some_and(|it| it.has_namespace))
        {
            Self::SocketIo
        } else if mostly(&|bytes| bytes.starts_with(b"{") && bytes.ends_with(&[RECORD_END])) {
            Self::SignalR
        } else if asks_for(b"?sessionId=")
            && units
                .iter()
                .all(|it| it.channel != TEXT && colyseus_code(it.bytes).is_some())
            || mostly(&|bytes| matches!(colyseus_code(bytes), Some(13 | 15 | 19 | 20)))
                && units.iter().any(|it| {
                    colyseus_code(it.bytes) == Some(15) || matches!(it.bytes, [13, 0xa1..=0xbf, ..])
                })
                && units.iter().any(|it| {
                    matches!(it.bytes, [13, 0xa1..=0xbf, ..] | [19 | 20, 0x80..=0x8f, ..])
                })
        {
            Self::Colyseus
        } else {
            Self::Plain
        }
    }
}

/// The type of a JSON array: its first item, or else its second.
fn json_array(array: &[u8], otherwise: &'static str, parts: &mut MessageParts) -> MessageKind {
    let items = array.get(1..).unwrap_or_default();
    let second = || {
        let after_first = match items.trim_ascii_start() {
            [b'"', rest @ ..] => &rest[json::string_end(rest, 0)?..],
            [b'0'..=b'9', rest @ ..] => rest,
            _ => return None,
        };
        let second = after_first[memchr::memchr(b',', after_first)? + 1..].trim_ascii_start();
        json_word(second).filter(|_| second.starts_with(b"\""))
    };
    let typed = TypeCandidates::by(json_word(items), otherwise).or_item(&second);
    typed.kind(parts.kinds, || shape::of_json(array))
}

/// A MessagePack string that is a word, or a small number. It passes over any other value.
fn pack_word<'a>(reader: &mut ByteReader<'a>) -> Option<Cow<'a, str>> {
    let mut value = *reader;
    let len = match value.byte()? {
        number @ ..0x80 => {
            *reader = value;
            return Some(number.to_string().into());
        }
        first @ 0xa0..=0xbf => first & 0x1f,
        0xd9 => value.byte()?,
        _ => {
            shape::skip_message_pack(reader);
            return None;
        }
    };
    *reader = value;
    as_word(reader.take(len)?).map(Cow::from)
}

/// The type of a MessagePack array, as of a JSON one, or of a map whose first key is a type's.
fn pack_kind(bytes: &[u8], parts: &mut MessageParts) -> Option<MessageKind> {
    const OTHERWISE: &str = "other MessagePack";
    let mut reader = ByteReader::new(bytes, 0);
    let is_type_key = |key: &Cow<str>| TYPE_KEYS.contains(&key.as_bytes());
    let head = reader.byte()?;
    let first_key = match head {
        0x91..=0x9f => None,
        0x81..=0x8f => Some(pack_word(&mut reader).filter(is_type_key)?),
        _ => return None,
    };
    let first = pack_word(&mut reader)?;
    let mut second_key = None;
    let second = match head {
        0x92..=0x9f if matches!(bytes.get(reader.at), Some(0xa0..=0xbf)) => pack_word(&mut reader),
        0x82..=0x8f => {
            second_key = pack_word(&mut reader).filter(is_type_key);
            second_key.as_ref().and_then(|_| pack_word(&mut reader))
        }
        _ => None,
    };
    let item = || second.as_deref();
    let field = || Some((second_key.as_deref()?.as_bytes(), second.as_deref()?));
    let typed = TypeCandidates::by(Some(&first), OTHERWISE);
    let typed = match &first_key {
        Some(key) => typed.or_field(key.as_bytes(), &field),
        None => typed.or_item(&item),
    };
    Some(typed.kind(parts.kinds, || shape::of_message_pack(bytes)))
}

/// The field number of an envelope with a oneof: one field that fills the message.
fn protobuf_field(unit: &Unit) -> Option<u64> {
    const LENGTH_DELIMITED: u64 = 2;
    let mut reader = ByteReader::new(unit.bytes, 0);
    let (tag, len) = (reader.varint()?, reader.varint()?);
    (tag & 7 == LENGTH_DELIMITED && len == (unit.len - reader.at) as u64).then_some(tag >> 3)
}

/// An event's name may hold single spaces.
fn event_name(bytes: &[u8]) -> Option<&str> {
    const MOST_WORDS: usize = 4;
    let words = || bytes.split(|&byte| byte == b' ');
    let is_name = words().count() <= MOST_WORDS && words().all(|word| as_word(word).is_some());
    std::str::from_utf8(bytes).ok().filter(|_| is_name)
}

/// A packet of Socket.IO's MessagePack parser.
#[derive(Default)]
struct PackedPacket<'a> {
    kind: u8,
    event: Option<&'a [u8]>,
    has_namespace: bool,
}

fn packed_packet(bytes: &[u8]) -> Option<PackedPacket<'_>> {
    let (mut reader, mut packet) = (ByteReader::new(bytes, 0), PackedPacket::default());
    for _ in 0x80..reader.byte().filter(|head| (0x82..=0x86).contains(head))? {
        let key = pack_word(&mut reader)?;
        match (&*key, bytes.get(reader.at..)?) {
            ("type", [kind, ..]) => packet.kind = *kind,
            ("nsp", _) => packet.has_namespace = true,
            ("data", [0x91..=0x9f, head @ 0xa1..=0xbf, rest @ ..]) => {
                packet.event = rest.get(..usize::from(head & 0x1f))
            }
            ("data", [0x91..=0x9f, 0xd9, len, rest @ ..]) => {
                packet.event = rest.get(..usize::from(*len))
            }
            ("data" | "id" | "options", _) => {}
            _ => return None,
        }
        let before = reader.at;
        shape::skip_message_pack(&mut reader);
        if reader.at == before
            || reader.at >= bytes.len()
            || packet.event.is_some() && packet.has_namespace
        {
            break;
        }
    }
    Some(packet)
}

impl Web {
    fn socket_io(&mut self, unit: &Unit, parts: &mut MessageParts) -> Option<()> {
        const OTHERWISE: &str = "other events";
        let (last, to_come) = &mut self.attached[unit.side];
        if unit.channel != TEXT && *to_come > 0 {
            *to_come -= 1;
        } else {
            *last = match unit.bytes {
                [] => return None,
                _ if unit.channel != TEXT => match packed_packet(unit.bytes) {
                    Some(PackedPacket { kind: 2, event, .. }) => {
                        TypeCandidates::by(event.and_then(event_name), OTHERWISE)
                            .kind(parts.kinds, || shape::of_message_pack(unit.bytes))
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

fn signal_r(unit: &Unit, parts: &mut MessageParts) -> Option<()> {
    let mut start = 0;
    for end in memchr::memchr_iter(RECORD_END, unit.bytes) {
        let field = |name: &[u8]| {
            json_field(&unit.bytes[start..end], |key| key == name).and_then(json_word)
        };
        let kind = match field(b"type") {
            Some("1" | "4") => TypeCandidates::by(field(b"target"), "other calls")
                .kind(parts.kinds, || shape::of_json(&unit.bytes[start..end])),
            Some("2") => parts.kinds.named("stream item"),
            Some("3") => parts.kinds.named("completion"),
            _ => MessageKind::UPKEEP,
        };
        parts.add(kind, start, start, end + 1)?;
        start = end + 1;
    }
    (start == unit.len).then_some(())
}

/// From 0.18 on, the first byte's top three bits are flags.
fn colyseus_code(bytes: &[u8]) -> Option<u8> {
    Some(bytes.first()? & 0x1f).filter(|code| (9..=22).contains(code))
}

fn colyseus(unit: &Unit, parts: &mut MessageParts) -> Option<MessageKind> {
    let mut reader = ByteReader::new(unit.bytes, 0);
    reader.byte()?;
    Some(match colyseus_code(unit.bytes)? {
        13 | 17 => TypeCandidates::by(pack_word(&mut reader).as_deref(), "other messages")
            .kind(parts.kinds, || shape::of_message_pack(&unit.bytes[1..])),
        14 => parts.kinds.named("full state"),
        15 => parts.kinds.named("state patch"),
        19 => parts.kinds.named("input"),
        20 => parts.kinds.named("unreliable input"),
        21 => parts.kinds.named("request"),
        22 => parts.kinds.named("response"),
        _ => MessageKind::UPKEEP,
    })
}

impl Engine for Web {
    fn layer(&self) -> Option<&'static str> {
        match self.library {
            Library::SocketIo => Some("socketio"),
            Library::SignalR => Some("signalr"),
            Library::Colyseus => Some("colyseus"),
            Library::Plain => None,
        }
    }

    fn may_send_json(&self) -> bool {
        self.library != Library::Colyseus
    }

    fn split(&mut self, unit: &Unit, parts: &mut MessageParts) -> Option<()> {
        let kind = match (self.library, unit.bytes) {
            (Library::SocketIo, _) => return self.socket_io(unit, parts),
            (Library::SignalR, _) => return signal_r(unit, parts),
            (Library::Colyseus, _) => colyseus(unit, parts)?,
            (_, [b'{', ..]) => self.json_types.kind(unit.bytes, parts),
            (_, [b'[', ..]) => json_array(unit.bytes, UNTYPED, parts),
            (_, []) => return None,
            _ if unit.channel == TEXT => parts.kinds.named("text"),
            _ if let Some(field) = protobuf_field(unit) => {
                parts.kinds.get(field, || format!("field {field}"))
            }
            _ if let Some(kind) = pack_kind(unit.bytes, parts) => kind,
            _ => return ByFirstByte.split(unit, parts),
        };
        parts.all(kind, 0)
    }
}
