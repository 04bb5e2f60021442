//! Godot 4's scene multiplayer: one command to a unit.

use foldhash::HashMap;
use md5::{Digest, Md5};

use super::{Engine, MessageParts, Unit, name_in};
use crate::base::bytes::ByteReader;
use crate::base::side::Side;
use crate::messages::names::{LayoutHash, MessageLabel, Word, WordPosition};
use crate::messages::{Encoding, MessageKind, Vocabulary};

const RPC: u8 = 0;
const PATH: u8 = 1;
const PATH_CONFIRMED: u8 = 2;
const RAW: u8 = 3;
const SPAWN: u8 = 4;
const DESPAWN: u8 = 5;
const SYNC: u8 = 6;
const IS_DELTA: u8 = 0x10;
const HAS_NO_ARGUMENT_COUNT: u8 = 0x80;
/// Set in an RPC's node id that is the offset of its path, and in the id of a synchronizer that was not spawned.
const TOP_BIT: u64 = 1 << 31;
const CHECKSUM_LEN: usize = 32;

#[derive(Clone)]
struct SceneNode {
    path: String,
    /// Of its RPC names. For a node that is known from its spawn, the spawner and the scene.
    checksum: String,
}

impl SceneNode {
    /// Nodes that share a script are instances of one thing.
    fn after(&self, start: &str) -> MessageLabel {
        MessageLabel::own(start).then_shaped(node_word(&self.path), LayoutHash::of(&self.checksum))
    }
}

/// The reader of Godot 4's high-level multiplayer.
#[derive(Default)]
pub(crate) struct Godot4 {
    /// Each script's RPC names in order, by their checksum.
    scripts: HashMap<String, Vec<String>>,
    /// By sender and id.
    nodes: HashMap<(Side, u64), SceneNode>,
    synchronizers: HashMap<u64, SceneNode>,
}

/// Spawned nodes are often named by a peer's or an instance's number, which would make a type of each.
fn without_numbers(path: &str) -> String {
    let segment = |segment: &str| {
        let stem = segment.trim_end_matches(|letter: char| letter.is_ascii_digit());
        if stem.len() < segment.len() {
            format!("{stem}#")
        } else {
            stem.to_owned()
        }
    };
    path.split('/').map(segment).collect::<Vec<_>>().join("/")
}

pub(super) fn node_word(path: &str) -> Word {
    Word::new(WordPosition::Node, &without_numbers(path))
}

impl Godot4 {
    pub(crate) fn new(vocabulary: &Vocabulary) -> Self {
        let script = |names: &Vec<String>| {
            let mut names = names.clone();
            names.sort();
            (const_hex::encode(Md5::digest(names.concat())), names)
        };
        Self {
            scripts: vocabulary.godot_scripts.iter().map(script).collect(),
            ..Self::default()
        }
    }

    /// Whether a sample holds what only Godot sends. Short RPCs alone look like many a game's messages.
    pub(crate) fn is_marked(units: &[Unit]) -> bool {
        let is_path = |unit: &Unit| {
            unit.bytes.first() == Some(&PATH) && path(&mut ByteReader::new(unit.bytes, 1)).is_some()
        };
        let is_sync = |unit: &&Unit| {
            unit.bytes.first() == Some(&SYNC) && super::makes_sense(&mut Self::default(), unit)
        };
        let starts = |test: fn(u8) -> bool| {
            units
                .iter()
                .filter(|unit| unit.bytes.first().is_some_and(|&first| test(first)))
                .count()
        };
        units.iter().any(is_path)
            || units.iter().filter(is_sync).count() >= 2
            || starts(|first| first == HAS_NO_ARGUMENT_COUNT) * 2 >= units.len()
                && units.iter().any(|unit| unit.channel == 1)
    }

    fn rpc(
        &self,
        unit: &Unit,
        flags: u8,
        reader: &mut ByteReader,
        parts: &mut MessageParts,
    ) -> Option<()> {
        let id = reader.le(*[1, 2, 4].get(usize::from(flags >> 4 & 3))?)?;
        let method = reader.le(if flags & 0x40 == 0 { 1 } else { 2 })?;
        let node = if id & TOP_BIT == 0 {
            self.nodes.get(&(unit.side, id))
        } else {
            let path = name_in(ByteReader::new(unit.bytes, (id ^ TOP_BIT) as usize).until_zero()?)?;
            self.nodes
                .values()
                .filter(|node| node.path == path)
                .max_by_key(|node| &node.checksum)
        };
        let label = || {
            let names = node.and_then(|node| self.scripts.get(&node.checksum));
            let method = names
                .and_then(|names| names.get(method as usize).cloned())
                .unwrap_or_else(|| format!("method {method}"));
            node.map_or_else(
                || MessageLabel::own(format!("RPC node {id}")),
                |node| node.after("RPC "),
            )
            .then_own(format!(":{method}"))
        };
        let key = (
            RPC,
            node.map(|node| &node.path).ok_or((unit.side, id)),
            method,
        );
        let kind = parts.kinds.labelled(key, label);
        parts.all(kind, reader.at)?;
        // Without a count, the one argument is raw bytes.
        let encoding = if flags & HAS_NO_ARGUMENT_COUNT == 0 {
            Encoding::Godot4Call
        } else {
            Encoding::Unknown
        };
        parts.encoded(encoding, kind.0.into())
    }

    fn spawn(&mut self, reader: &mut ByteReader, parts: &mut MessageParts) -> Option<()> {
        let (scene, spawner) = (reader.byte()?, reader.le(4)?);
        let object = reader.le(4)?;
        let (synchronizers, name_len) = (reader.le(4)?, reader.le(4)?);
        let ids = reader.take(synchronizers * 4)?;
        let node = SceneNode {
            path: without_numbers(name_in(reader.take(name_len)?.strip_suffix(b"\0")?)?),
            checksum: format!("{spawner} {scene}"),
        };
        for id in ids.as_chunks().0 {
            self.synchronizers
                .insert(u32::from_le_bytes(*id).into(), node.clone());
        }
        let kind = parts
            .kinds
            .labelled((SPAWN, &node.path), || node.after("spawn "));
        parts.all(kind, reader.at)?;
        parts.encoded(Encoding::Godot4Spawn, object)
    }

    fn sync(
        &self,
        unit: &Unit,
        is_delta: bool,
        reader: &mut ByteReader,
        parts: &mut MessageParts,
    ) -> Option<()> {
        reader.take(if is_delta { 0 } else { 2 })?;
        loop {
            let (start, id) = (reader.at, reader.le(4)?);
            reader.take(if is_delta { 8 } else { 0 })?;
            let end = reader.le(4)? as usize + reader.at;
            let node = if id & TOP_BIT == 0 {
                self.synchronizers.get(&id)
            } else {
                self.nodes.get(&(unit.side, id ^ TOP_BIT))
            };
            let label = || {
                let start = if is_delta { "delta " } else { "sync " };
                let unknown = || MessageLabel::own(start).then_own("(spawned earlier)");
                node.map_or_else(unknown, |node| node.after(start))
            };
            let key = (SYNC, is_delta, node.map(|node| &node.path));
            let kind = parts.kinds.labelled(key, label);
            parts.add(kind, start, reader.at, end)?;
            parts.encoded(
                if is_delta {
                    Encoding::Godot4Delta
                } else {
                    Encoding::Godot4Sync
                },
                id,
            )?;
            if end == unit.len {
                return Some(());
            }
            reader.at = end;
        }
    }
}

fn path(reader: &mut ByteReader) -> Option<(u64, SceneNode)> {
    let checksum = name_in(reader.until_zero()?)
        .filter(|text| text.len() == CHECKSUM_LEN)?
        .to_owned();
    Some((
        reader.le(4)?,
        SceneNode {
            path: name_in(reader.until_zero()?)?.to_owned(),
            checksum,
        },
    ))
}

impl Engine for Godot4 {
    fn layer(&self) -> Option<&'static str> {
        Some("godot")
    }

    fn split(&mut self, unit: &Unit, parts: &mut MessageParts) -> Option<()> {
        const SYSTEM: u8 = 7;
        let mut reader = ByteReader::new(unit.bytes, 0);
        let first = reader.byte()?;
        let kind = match (first & 0x0f, first) {
            (RPC, _) => return self.rpc(unit, first, &mut reader, parts),
            (SYNC, _) if first & !IS_DELTA == SYNC => {
                return self.sync(unit, first != SYNC, &mut reader, parts);
            }
            (_, SPAWN) => return self.spawn(&mut reader, parts),
            (_, PATH) => {
                let (id, node) = path(&mut reader)?;
                self.nodes.insert((unit.side, id), node);
                MessageKind::UPKEEP
            }
            (_, PATH_CONFIRMED) => MessageKind::UPKEEP,
            (_, DESPAWN) if unit.len == 5 => parts.kinds.named("despawn"),
            (_, RAW) => parts.kinds.named("raw bytes"),
            (_, SYSTEM) => match reader.byte()? {
                0..=2 => MessageKind::UPKEEP,
                3 => parts.kinds.named("relayed between peers"),
                _ => return None,
            },
            _ => return None,
        };
        parts.all(kind, 1)
    }
}
