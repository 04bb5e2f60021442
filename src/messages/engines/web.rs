//! What browser games send: Socket.IO, SignalR, Colyseus, and plain JSON, MessagePack, CBOR and Protobuf.

use super::json_types::{JsonTypes, UNTYPED, json_array};
use super::leading::ByLeadingNumber;
use super::socket_io::{self, SocketIo};
use super::{Engine, MessageParts, TEXT, Unit, colyseus, packed_types, signal_r};
use crate::base::bytes::ByteReader;
use crate::messages::packed::Packing;

/// The reader of a web library's messages, or of those that describe themselves.
pub(crate) struct Web {
    library: Library,
    json_types: JsonTypes,
    /// A unit's channel is WebSocket's opcode.
    has_opcodes: bool,
    /// Most of the sample was whole MessagePack or CBOR.
    is_packed: bool,
    /// For messages that do not describe themselves.
    otherwise: ByLeadingNumber,
}

enum Library {
    SocketIo(SocketIo),
    SignalR,
    Colyseus,
    /// Each message is judged by itself. One that is packed has this encoding.
    Plain(Packing),
}

fn mostly(units: &[Unit], test: impl Fn(&[u8]) -> bool) -> bool {
    units.len() >= 2 && units.iter().filter(|unit| test(unit.bytes)).count() * 2 > units.len()
}

fn likelier_packing(units: &[Unit]) -> Packing {
    let fitting = |packing: Packing| units.iter().filter(|it| packing.fills(it.bytes)).count();
    if fitting(Packing::Cbor) > fitting(Packing::MessagePack) {
        Packing::Cbor
    } else {
        Packing::MessagePack
    }
}

impl Web {
    /// By the opening request, or else by the messages.
    pub(crate) fn on_websocket(request: &[u8], units: &[Unit]) -> Self {
        let packing = likelier_packing(units);
        let asks_for = |word: &[u8]| memchr::memmem::find(request, word).is_some();
        let library = if asks_for(b"EIO=") || mostly(units, socket_io::is_event) {
            Library::SocketIo(SocketIo::default())
        } else if mostly(units, signal_r::is_message) {
            Library::SignalR
        } else if colyseus::is_marked(asks_for(b"?sessionId="), units) {
            Library::Colyseus
        } else {
            Library::Plain(packing)
        };
        Self {
            library,
            json_types: JsonTypes::new(),
            has_opcodes: true,
            is_packed: mostly(units, |bytes| packing.fills(bytes)),
            otherwise: ByLeadingNumber::find(
                &units
                    .iter()
                    .copied()
                    .filter(|it| it.channel != TEXT)
                    .collect::<Vec<_>>(),
            ),
        }
    }

    pub(crate) fn of_json() -> Self {
        Self {
            library: Library::Plain(Packing::MessagePack),
            json_types: JsonTypes::new(),
            has_opcodes: false,
            is_packed: false,
            otherwise: ByLeadingNumber::FIRST_BYTE,
        }
    }

    /// On any other carrier, if most messages are JSON, MessagePack or CBOR.
    pub(super) fn if_self_describing(units: &[Unit]) -> Option<Self> {
        let packing = likelier_packing(units);
        let is_json = |bytes: &[u8]| {
            matches!(
                bytes.trim_ascii_end(),
                [b'{', b'"' | b' ', .., b'}'] | [b'[', _, .., b']']
            ) && std::str::from_utf8(bytes).is_ok()
        };
        mostly(units, |bytes| is_json(bytes) || packing.fills(bytes)).then(|| Self {
            library: Library::Plain(packing),
            is_packed: true,
            ..Self::of_json()
        })
    }
}

/// The field number of an envelope with a oneof: one field that fills the message.
fn protobuf_field(unit: &Unit) -> Option<u64> {
    const LENGTH_DELIMITED: u64 = 2;
    let mut reader = ByteReader::new(unit.bytes, 0);
    let (tag, len) = (reader.varint()?, reader.varint()?);
    (tag & 7 == LENGTH_DELIMITED && len == (unit.len - reader.at) as u64).then_some(tag >> 3)
}

impl Engine for Web {
    fn layer(&self) -> Option<&'static str> {
        match self.library {
            Library::SocketIo(_) => Some("socketio"),
            Library::SignalR => Some("signalr"),
            Library::Colyseus => Some("colyseus"),
            Library::Plain(_) => None,
        }
    }

    fn split(&mut self, unit: &Unit, parts: &mut MessageParts) -> Option<()> {
        let kind = match (&mut self.library, unit.bytes) {
            (Library::SocketIo(reader), _) => return reader.split(unit, parts),
            (Library::SignalR, _) => return signal_r::split(unit, parts),
            (Library::Colyseus, _) => return colyseus::split(unit, parts),
            (_, [b'{', ..]) => self.json_types.kind(unit.bytes, parts),
            // A batch goes by its first message.
            (_, [b'[', first @ ..]) if first.starts_with(b"{") => {
                self.json_types.kind(first, parts)
            }
            (_, [b'[', ..]) => json_array(unit.bytes, UNTYPED, parts),
            (_, []) => return None,
            _ if self.has_opcodes && unit.channel == TEXT => parts.kinds.named("text"),
            (&mut Library::Plain(Packing::Cbor), _)
                if let Some(kind) = packed_types::kind(Packing::Cbor, unit.bytes, parts) =>
            {
                kind
            }
            _ if let Some(field) = protobuf_field(unit) => {
                parts.kinds.get(field, || format!("field {field}"))
            }
            _ if let Some(kind) = packed_types::kind(Packing::MessagePack, unit.bytes, parts) => {
                kind
            }
            // Its first byte is then a marker of the encoding, and no type.
            (&mut Library::Plain(packing), bytes) if self.is_packed && packing.fills(bytes) => {
                parts.kinds.named(packed_types::untyped(packing))
            }
            _ => return self.otherwise.split(unit, parts),
        };
        parts.all(kind, 0)
    }
}
