//! Mirror: a batch is a timestamp, then messages, each with its size and the hash of its type's name.

use foldhash::HashMap;

use super::{Engine, MessageParts, Unit};
use crate::base::bytes::ByteReader;
use crate::messages::Vocabulary;

/// Each is `Mirror.<name>Message`.
const BUILT_IN: [&str; 16] = [
    "Command",
    "Rpc",
    "EntityState",
    "TimeSnapshot",
    "NetworkPing",
    "NetworkPong",
    "Spawn",
    "ObjectDestroy",
    "ObjectHide",
    "Ready",
    "NotReady",
    "AddPlayer",
    "Scene",
    "ChangeOwner",
    "ObjectSpawnStarted",
    "ObjectSpawnFinished",
];
/// Each is `Mirror.EntityStateMessage<name>`.
const UNRELIABLE_STATES: [&str; 2] = ["UnreliableBaseline", "UnreliableDelta"];
const COMMAND: u16 = 0x98d4;
const RPC: u16 = 0x9d2e;
/// kcp2k's byte before each batch.
const BATCH_AT: usize = 1;
const TIMESTAMP_LEN: usize = 8;

/// The reader of Mirror's batches.
pub(crate) struct Mirror {
    names: HashMap<u16, String>,
}

/// FNV-1a, folded in half.
fn hash(name: &str) -> u16 {
    let hash = name.encode_utf16().fold(0x811c_9dc5_u32, |hash, letter| {
        (hash ^ u32::from(letter as u8)).wrapping_mul(0x0100_0193)
    });
    (hash >> 16 ^ hash) as u16
}

fn varint(reader: &mut ByteReader) -> Option<u64> {
    Some(match u64::from(reader.byte()?) {
        small @ ..=240 => small,
        first @ ..=248 => 240 + 256 * (first - 241) + reader.le(1)?,
        249 => 2288 + reader.be(2)?,
        first => reader.le(first as usize - 247)?,
    })
}

/// `Player::Fire` from `System.Void Player::Fire(System.Int32)`.
pub(super) fn short_name(signature: &str) -> &str {
    let before_arguments = signature.split('(').next().unwrap_or(signature);
    before_arguments
        .rsplit(' ')
        .next()
        .unwrap_or(before_arguments)
}

impl Mirror {
    pub(crate) fn new(vocabulary: &Vocabulary) -> Self {
        let built_in = BUILT_IN
            .iter()
            .map(|name| (hash(&format!("Mirror.{name}Message")), (*name).to_owned()));
        let states = UNRELIABLE_STATES.map(|name| {
            (
                hash(&format!("Mirror.EntityStateMessage{name}")),
                format!("EntityState{name}"),
            )
        });
        let own = vocabulary
            .hashed
            .iter()
            .map(|name| (hash(name), short_name(name).to_owned()));
        Self {
            names: built_in.chain(states).chain(own).collect(),
        }
    }

    fn name(&self, hash: u16) -> String {
        self.names
            .get(&hash)
            .cloned()
            .unwrap_or_else(|| format!("0x{hash:04X}"))
    }
}

impl Engine for Mirror {
    fn layer(&self) -> Option<&'static str> {
        Some("mirror")
    }

    fn split(&mut self, unit: &Unit, parts: &mut MessageParts) -> Option<()> {
        let mut reader = ByteReader::new(unit.bytes, BATCH_AT + TIMESTAMP_LEN);
        loop {
            let start = reader.at;
            let size = varint(&mut reader).filter(|&size| (2..=unit.len as u64).contains(&size))?;
            let end = reader.at + size as usize;
            let id = reader.le(2)? as u16;
            let kind = if [COMMAND, RPC].contains(&id) {
                varint(&mut reader)?;
                reader.byte()?;
                let method = reader.le(2)? as u16;
                varint(&mut reader)?;
                parts.kinds.get((id, method), || {
                    format!("{} {}", self.name(id), self.name(method))
                })
            } else {
                parts.kinds.get(id, || {
                    if self.names.contains_key(&id) {
                        self.name(id)
                    } else {
                        format!("message {}", self.name(id))
                    }
                })
            };
            parts.add(kind, start, reader.at, end)?;
            if end == unit.len {
                return Some(());
            }
            reader.at = end;
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn unreliable_states_are_named() {
        let mirror = super::Mirror::new(&Default::default());
        let hash = super::hash("Mirror.EntityStateMessageUnreliableDelta");
        assert_eq!(mirror.name(hash), "EntityStateUnreliableDelta");
    }

    #[test]
    fn hashes_are_those_on_the_wire() {
        assert_eq!(
            [
                "Mirror.CommandMessage",
                "Mirror.RpcMessage",
                "Mirror.EntityStateMessage"
            ]
            .map(super::hash),
            [0x98d4, 0x9d2e, 0x3033]
        );
    }
}
