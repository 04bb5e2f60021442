//! Netcode for GameObjects: batches of messages, each with a type and a size.

use foldhash::HashMap;

use super::mirror::short_name;
use super::{AfterHeader, Engine, MessageParts, Unit};
use crate::base::bytes::{ByteReader, le16, le32, within};
use crate::messages::{Encoding, MessageKind, NgoVersion, Vocabulary};

const MAGIC: u16 = 0x1160;
const BATCH_HEADER_LEN: usize = 16;
/// Each batch follows its length.
const LENGTH_LEN: usize = 4;

/// The same in every version.
const FIRST_TYPES: [&str; 2] = ["ConnectionApproved", "ConnectionRequest"];
/// Version 1 numbers the rest by the alphabet, so each new type moves those after it. These came with 1.8 and 1.9.
const NEW_IN_1_8: [&str; 4] = ["ClientConnected", "ClientDisconnected", "Proxy", "Rpc"];
const NEW_IN_1_9: [&str; 2] = ["AnticipationPing", "AnticipationPong"];
/// In this order from 1.8 on.
const MIDDLE_TYPES: [&str; 7] = [
    "ChangeOwnership",
    "ClientConnected",
    "ClientDisconnected",
    "ClientRpc",
    "CreateObject",
    "DestroyObject",
    "DisconnectReason",
];
/// `NetworkTransform` came with 1.9.
const LATER_IN_1_9: [&str; 11] = [
    "Named",
    "NetworkTransform",
    "NetworkVariableDelta",
    "ParentSync",
    "Proxy",
    "Rpc",
    "SceneEvent",
    "ServerLog",
    "ServerRpc",
    "TimeSync",
    "Unnamed",
];
const LATER_IN_2: [&str; 16] = [
    "ForwardClientRpc",
    "ForwardServerRpc",
    "Named",
    "NetworkTransform",
    "NetworkVariableDelta",
    "ParentSync",
    "Proxy",
    "Rpc",
    "SceneEvent",
    "ServerLog",
    "ServerRpc",
    "SessionOwner",
    "TimeSync",
    "Unnamed",
    "AnticipationPing",
    "AnticipationPong",
];

/// The reader of Netcode for GameObjects' batches.
pub(crate) struct Ngo {
    /// By number.
    types: Vec<Option<&'static str>>,
    methods: HashMap<u64, String>,
}

/// The low `tag_bits` of the first byte count the bytes. One more than `width` means that a plain value follows.
pub(crate) fn packed(reader: &mut ByteReader, tag_bits: u32, width: usize) -> Option<u64> {
    let len = usize::from({ *reader }.byte()?) & ((1 << tag_bits) - 1);
    match len {
        0 => None,
        _ if len == width + 1 => reader.byte().and_then(|_| reader.le(width)),
        _ if len <= width => Some(reader.le(len)? >> tag_bits),
        _ => None,
    }
}

/// The hash of the method that a message of this type calls.
fn method(name: &str, reader: &mut ByteReader) -> Option<u64> {
    if name == "Proxy" {
        // The players that it is for, after their count, which is packed in later versions. Then how it is delivered.
        let plain = { *reader }.le(4).filter(|&count| count <= u16::MAX.into());
        let count = if plain.is_some() {
            reader.le(4)?
        } else {
            packed(reader, 3, 4)?
        };
        reader.take(count * 8)?;
        packed(reader, 3, 4)?;
    }
    match name {
        "Proxy" | "Rpc" => _ = packed(reader, 4, 8)?,
        "ClientRpc" | "ServerRpc" => {}
        _ => return None,
    }
    // The object, and the behaviour on it.
    packed(reader, 4, 8)?;
    packed(reader, 2, 2)?;
    packed(reader, 3, 4)
}

/// Where the batches start in a data packet of Unity Transport 2, after the header of any of its pipelines.
fn first_batch(packet: &[u8]) -> Option<usize> {
    [10, 12, 14, 26]
        .into_iter()
        .find(|&at| packet.get(at..).and_then(batch_len).is_some())
}

/// The length of the batch at the start of `bytes`, with its length field.
pub(crate) fn batch_len(bytes: &[u8]) -> Option<usize> {
    let len = le32(bytes, 0)?;
    let is_batch = le16(bytes, LENGTH_LEN)? == MAGIC
        && le32(bytes, LENGTH_LEN + 4)? == len
        && len as usize >= BATCH_HEADER_LEN;
    is_batch.then_some(LENGTH_LEN + len as usize)
}

impl Ngo {
    pub(crate) fn new(vocabulary: &Vocabulary) -> Self {
        let method = |name: &String| {
            (
                twox_hash::XxHash32::oneshot(0, name.as_bytes()).into(),
                short_name(name).to_owned(),
            )
        };
        let in_1_9 = [&NEW_IN_1_9[..], &MIDDLE_TYPES, &LATER_IN_1_9].concat();
        let in_1_8 = || {
            in_1_9[NEW_IN_1_9.len()..]
                .iter()
                .copied()
                .filter(|&name| name != "NetworkTransform")
        };
        let rest = match vocabulary.ngo_version {
            Some(NgoVersion(1, ..=7)) => {
                in_1_8().filter(|name| !NEW_IN_1_8.contains(name)).collect()
            }
            Some(NgoVersion(1, 8)) => in_1_8().collect(),
            Some(NgoVersion(1, _)) => in_1_9,
            Some(_) => [&MIDDLE_TYPES[..], &LATER_IN_2].concat(),
            None => Vec::new(),
        };
        Self {
            types: FIRST_TYPES.into_iter().chain(rest).map(Some).collect(),
            methods: vocabulary.hashed.iter().map(method).collect(),
        }
    }

    /// Each message of a WebSocket is one packet of Unity Transport.
    pub(crate) fn in_packets(vocabulary: &Vocabulary) -> Box<dyn Engine> {
        Box::new(AfterHeader {
            header_len: first_batch,
            inner: Box::new(Self::new(vocabulary)),
        })
    }

    pub(crate) fn is_in_packets(units: &[Unit]) -> bool {
        units
            .iter()
            .filter(|it| first_batch(it.bytes).is_some())
            .count()
            >= 2
    }

    /// A connection request lists the hash of each type's full name, in the order of their numbers.
    fn learn_types(&mut self, request: &[u8]) {
        let place = |name: &str| {
            let full = format!(
                "Unity.Netcode.{}Message",
                name.replace("Anticipation", "AnticipationCounterSync")
            );
            memchr::memmem::find(
                request,
                &twox_hash::XxHash32::oneshot(0, full.as_bytes()).to_le_bytes(),
            )
        };
        let [Some(first), Some(second)] = FIRST_TYPES.map(place) else {
            return;
        };
        let Some(stride @ 5..=8) = second.checked_sub(first) else {
            return;
        };
        self.types = vec![None; (request.len() / stride).min(u8::MAX.into())];
        for name in FIRST_TYPES
            .into_iter()
            .chain(MIDDLE_TYPES)
            .chain(LATER_IN_2)
        {
            let number = place(name)
                .and_then(|at| at.checked_sub(first))
                .filter(|at| at % stride == 0);
            if let Some(known) = number.and_then(|at| self.types.get_mut(at / stride)) {
                *known = Some(name);
            }
        }
    }

    fn message(
        &mut self,
        bytes: &[u8],
        reader: &mut ByteReader,
        parts: &mut MessageParts,
    ) -> Option<()> {
        let start = reader.at;
        let id = packed(reader, 3, 4)? as usize;
        let end = packed(reader, 3, 4)? as usize + reader.at;
        let name = self.types.get(id).copied().flatten();
        if name == Some("ConnectionRequest") {
            self.learn_types(within(bytes, reader.at..end));
        }
        let mut header = ByteReader::new(within(bytes, 0..end), reader.at);
        let method = name.and_then(|name| method(name, &mut header));
        reader.at = method.map_or(reader.at, |_| header.at);
        let kind = parts
            .kinds
            .get((id, name, method), || match (name, method) {
                (Some(name), Some(method)) => {
                    format!(
                        "{name} {}",
                        self.methods
                            .get(&method)
                            .cloned()
                            .unwrap_or_else(|| format!("0x{method:08X}"))
                    )
                }
                (Some(name), None) => name.to_owned(),
                (None, _) => format!("message {id}"),
            });
        parts.add(kind, start, reader.at, end)?;
        if name == Some("NetworkTransform") {
            parts.encoded(
                Encoding::NgoTransform,
                packed(&mut header, 4, 8).unwrap_or(0),
            )?;
        }
        reader.at = end;
        Some(())
    }
}

impl Engine for Ngo {
    fn layer(&self) -> Option<&'static str> {
        Some("ngo")
    }

    fn split(&mut self, unit: &Unit, parts: &mut MessageParts) -> Option<()> {
        let mut at = 0;
        while at < unit.len {
            let batch = unit.bytes.get(at..)?;
            let end = at + batch_len(batch)?;
            let mut reader = ByteReader::new(unit.bytes, at + LENGTH_LEN + BATCH_HEADER_LEN);
            for _ in 0..le16(batch, LENGTH_LEN + 2)? {
                self.message(unit.bytes, &mut reader, parts)?;
            }
            if reader.at != end {
                parts.add(MessageKind::PADDING, reader.at, reader.at, end)?;
            }
            at = end;
        }
        Some(())
    }
}
