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
            || mostly(&|bytes| bytes.starts_with(b"42[") || bytes.starts_with(b"42/"))
        {
            Self::SocketIo
        } else if mostly(&|bytes| bytes.starts_with(b"{") && bytes.ends_with(&[RECORD_END])) {
            Self::SignalR
        } else if asks_for(b"?sessionId=")
            || mostly(&|bytes| matches!(bytes, [13, 0xa1..=0xbf, ..] | [15, ..]))
                && units
                    .iter()
                    .any(|unit| matches!(unit.bytes, [13, 0xa1..=0xbf, ..]))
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

fn socket_io(unit: &Unit, parts: &mut MessageParts) -> MessageKind {
    match unit.bytes {
        _ if unit.channel != TEXT => parts.kinds.named("binary attachment"),
        [b'4', b'2' | b'5', rest @ ..] => {
            // A namespace may come first. It is often a room's or a player's, and is left out.
            let at = memchr::memchr(b'[', rest).unwrap_or(rest.len());
            json_array(&rest[at..], "other events", parts)
        }
        [b'4', b'3' | b'6', ..] => parts.kinds.named("event reply"),
        _ => MessageKind::UPKEEP,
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

fn colyseus(unit: &Unit, parts: &mut MessageParts) -> Option<MessageKind> {
    let mut reader = ByteReader::new(unit.bytes, 0);
    Some(match reader.byte()? {
        13 | 17 => TypeCandidates::by(pack_word(&mut reader).as_deref(), "other messages")
            .kind(parts.kinds, || shape::of_message_pack(&unit.bytes[1..])),
        14 => parts.kinds.named("full state"),
        15 => parts.kinds.named("state patch"),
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
            (Library::SocketIo, _) => socket_io(unit, parts),
            (Library::SignalR, _) => return signal_r(unit, parts),
            (Library::Colyseus, _) => colyseus(unit, parts)?,
            (_, [b'{', ..]) => self.json_types.kind(unit.bytes, parts),
            (_, [b'[', ..]) => json_array(unit.bytes, UNTYPED, parts),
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
