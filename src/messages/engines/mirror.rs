//! Mirror: a batch is a timestamp, then messages, each with its size and the hash of its type's name.

use foldhash::HashMap;

use super::{Engine, MessageParts, Unit};
use crate::base::bytes::ByteReader;
use crate::messages::{Encoding, Vocabulary};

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
const ENTITY_STATE: u16 = 0x3033;
/// The Rpc and the Command of the unreliable NetworkTransform.
const TRANSFORM_METHODS: [u16; 2] = [0xe068, 0x5b01];
const TIMESTAMP_LEN: usize = 8;

/// The reader of Mirror's batches.
pub(crate) struct Mirror {
    names: HashMap<u16, String>,
    /// What the transport puts before each batch.
    batch_at: usize,
}

fn fnv_1a(name: &str) -> u32 {
    name.encode_utf16().fold(0x811c_9dc5, |hash, letter| {
        (hash ^ u32::from(letter as u8)).wrapping_mul(0x0100_0193)
    })
}

/// Folded in half. Up to 96.9.20, a method's is only the low half.
fn hash(name: &str) -> u16 {
    let hash = fnv_1a(name);
    (hash >> 16 ^ hash) as u16
}

/// Reads an object, a component, a method and the length of its arguments. That is one more than their bytes, which
/// tells how the first and the last are written: as varints, or before 90.1 as four plain bytes.
fn method(reader: &mut ByteReader, end: usize) -> Option<u16> {
    type Number = fn(&mut ByteReader) -> Option<u64>;
    let read = |number: Number| {
        let mut reader = *reader;
        let (_, _, method, len) = (
            number(&mut reader)?,
            reader.byte()?,
            reader.le(2)?,
            number(&mut reader)?,
        );
        Some((
            len.saturating_sub(1) == end.checked_sub(reader.at)? as u64,
            method as u16,
            reader,
        ))
    };
    let forms: [Number; 2] = [varint, |reader| reader.le(4)];
    let (_, method, after) = forms.into_iter().filter_map(read).min_by_key(|it| !it.0)?;
    *reader = after;
    Some(method)
}

pub(crate) fn varint(reader: &mut ByteReader) -> Option<u64> {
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
    /// On kcp2k, which puts a byte before each batch.
    pub(crate) fn new(vocabulary: &Vocabulary) -> Self {
        Self {
            batch_at: 1,
            ..Self::bare(vocabulary)
        }
    }

    /// Whether batches with nothing before them start with Mirror's own messages, which rules out chance.
    pub(crate) fn is_marked(units: &[Unit]) -> bool {
        let own = Self::bare(&Vocabulary::default());
        let starts_with_own = |unit: &&Unit| {
            let mut reader = ByteReader::new(unit.bytes, TIMESTAMP_LEN);
            varint(&mut reader)
                .and_then(|_| reader.le(2))
                .is_some_and(|id| own.names.contains_key(&(id as u16)))
        };
        units.iter().filter(starts_with_own).count() >= (units.len() / 4).max(2)
    }

    pub(crate) fn bare(vocabulary: &Vocabulary) -> Self {
        let built_in = BUILT_IN
            .iter()
            .map(|name| (hash(&format!("Mirror.{name}Message")), (*name).to_owned()));
        let states = UNRELIABLE_STATES.map(|name| {
            (
                hash(&format!("Mirror.EntityStateMessage{name}")),
                format!("EntityState{name}"),
            )
        });
        let methods = vocabulary.hashed.iter().filter(|name| name.contains('('));
        let older = methods.map(|name| (fnv_1a(name) as u16, short_name(name).to_owned()));
        let own = vocabulary
            .hashed
            .iter()
            .map(|name| (hash(name), short_name(name).to_owned()));
        Self {
            names: older.chain(built_in).chain(states).chain(own).collect(),
            batch_at: 0,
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
        let mut reader = ByteReader::new(unit.bytes, self.batch_at + TIMESTAMP_LEN);
        loop {
            let start = reader.at;
            let size = varint(&mut reader).filter(|&size| (2..=unit.len as u64).contains(&size))?;
            let end = reader.at + size as usize;
            let id = reader.le(2)? as u16;
            let mut after_id = reader;
            let mut encoding = if id == ENTITY_STATE {
                Encoding::MirrorState
            } else {
                Encoding::Unknown
            };
            let kind = if [COMMAND, RPC].contains(&id) {
                let method = method(&mut reader, end)?;
                if TRANSFORM_METHODS.contains(&method) {
                    encoding = Encoding::MirrorTransform;
                }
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
            if encoding != Encoding::Unknown {
                parts.encoded(encoding, varint(&mut after_id).unwrap_or(0))?;
            }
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
