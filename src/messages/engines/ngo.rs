//! Netcode for GameObjects: batches of messages, each with a type and a size.

use foldhash::HashMap;

use super::mirror::short_name;
use super::{Engine, MessageParts, Unit};
use crate::base::bytes::{ByteReader, le16, le32};
use crate::messages::{MessageKind, NgoVersion, Vocabulary};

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
const LATER_IN_1_8: [&str; 10] = [
    "Named",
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
const LATER_IN_2_1: [&str; 16] = [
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
    types: Vec<&'static str>,
    methods: HashMap<u64, String>,
}

/// The low `tag_bits` of the first byte count the bytes. One more than `width` means that a plain value follows.
fn packed(reader: &mut ByteReader, tag_bits: u32, width: usize) -> Option<u64> {
    let len = usize::from({ *reader }.byte()?) & ((1 << tag_bits) - 1);
    match len {
        0 => None,
        _ if len == width + 1 => reader.byte().and_then(|_| reader.le(width)),
        _ if len <= width => Some(reader.le(len)? >> tag_bits),
        _ => None,
    }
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
        let in_1_8 = [&MIDDLE_TYPES[..], &LATER_IN_1_8].concat();
        let rest = match vocabulary.ngo_version {
            Some(NgoVersion::V1_7) => in_1_8
                .into_iter()
                .filter(|name| !NEW_IN_1_8.contains(name))
                .collect(),
            Some(NgoVersion::V1_8) => in_1_8,
            Some(NgoVersion::V1_9) => [&NEW_IN_1_9[..], &in_1_8].concat(),
            Some(NgoVersion::V2_1) => [&MIDDLE_TYPES[..], &LATER_IN_2_1].concat(),
            None => Vec::new(),
        };
        Self {
            types: [&FIRST_TYPES[..], &rest].concat(),
            methods: vocabulary.hashed.iter().map(method).collect(),
        }
    }

    fn message(&self, reader: &mut ByteReader, parts: &mut MessageParts) -> Option<()> {
        let start = reader.at;
        let id = packed(reader, 3, 4)? as usize;
        let end = packed(reader, 3, 4)? as usize + reader.at;
        let name = self.types.get(id).copied();
        let mut method = None;
        if let Some("ClientRpc" | "ServerRpc" | "Rpc") = name {
            if name == Some("Rpc") {
                packed(reader, 4, 8)?;
            }
            packed(reader, 4, 8)?;
            packed(reader, 2, 2)?;
            method = Some(packed(reader, 3, 4)?);
        }
        let kind = parts.kinds.get((id, method), || match (name, method) {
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
                self.message(&mut reader, parts)?;
            }
            if reader.at != end {
                parts.add(MessageKind::PADDING, reader.at, reader.at, end)?;
            }
            at = end;
        }
        Some(())
    }
}
