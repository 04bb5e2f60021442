//! Godot 3's high-level multiplayer, whose calls carry their method's name.

use foldhash::HashMap;

use super::godot4::node_word;
use super::{AfterHeader, Engine, MessageParts, Unit, name_in};
use crate::base::bytes::ByteReader;
use crate::messages::names::{LayoutHash, MessageLabel, Word, WordPosition};
use crate::messages::{Encoding, MessageKind};

/// After the sender's and the target's peer id.
const COMMAND_AT: usize = 8;
const CALL: u8 = 0;
const SET: u8 = 1;
const PATH: u8 = 2;
const PATH_CONFIRMED: u8 = 3;
const RAW: u8 = 4;
/// Set in a node id that is the offset of its path.
const TOP_BIT: u64 = 1 << 31;

/// The reader of Godot 3's high-level multiplayer.
#[derive(Default)]
pub(crate) struct Godot3 {
    /// By the sender's peer id and its id for the node.
    paths: HashMap<(u64, u64), String>,
}

/// On WebSocket, a byte comes first that is zero for the game's messages. Others tell of peers that come and go.
pub(crate) struct Godot3OnWebSocket(AfterHeader<HeaderLen>);

type HeaderLen = fn(&[u8]) -> Option<usize>;

impl Godot3OnWebSocket {
    pub(crate) fn new() -> Self {
        let header_len = |bytes: &[u8]| match bytes {
            [0, ..] => Some(1),
            [1..=3, rest @ ..] if rest.len() == COMMAND_AT + 4 => Some(bytes.len()),
            _ => None,
        };
        Self(AfterHeader {
            header_len,
            inner: Box::new(Godot3::default()),
        })
    }

    pub(crate) fn is_marked(units: &[Unit]) -> bool {
        units.iter().any(|it| {
            it.bytes.first() == Some(&0)
                && matches!(it.bytes.get(1 + COMMAND_AT), Some(&(CALL | SET)))
        })
    }
}

impl Engine for Godot3OnWebSocket {
    fn layer(&self) -> Option<&'static str> {
        self.0.layer()
    }

    fn split(&mut self, unit: &Unit, parts: &mut MessageParts) -> Option<()> {
        self.0.split(
            &Unit {
                channel: 1,
                ..*unit
            },
            parts,
        )
    }
}

impl Engine for Godot3 {
    fn layer(&self) -> Option<&'static str> {
        Some("godot")
    }

    fn split(&mut self, unit: &Unit, parts: &mut MessageParts) -> Option<()> {
        // Channel 0 tells of peers that come and go.
        if unit.channel == 0 {
            return parts
                .all(MessageKind::UPKEEP, 0)
                .filter(|()| unit.len == COMMAND_AT);
        }
        let mut reader = ByteReader::new(unit.bytes, 0);
        let sender = reader.le(4)?;
        reader.at = COMMAND_AT;
        let kind = match reader.byte()? {
            command @ (CALL | SET) => {
                let id = reader.le(4)?;
                let member = name_in(reader.until_zero()?).filter(|name| {
                    name.chars()
                        .all(|letter| letter.is_alphanumeric() || letter == '_')
                })?;
                let trailing = || {
                    name_in(
                        ByteReader::new(unit.bytes, COMMAND_AT + (id ^ TOP_BIT) as usize)
                            .until_zero()?,
                    )
                };
                let path = if id & TOP_BIT == 0 {
                    self.paths.get(&(sender, id)).map(String::as_str)
                } else {
                    trailing()
                };
                let label = || {
                    let start = MessageLabel::own(if command == CALL { "RPC " } else { "set " });
                    // No script is on the wire, but nodes that share one have the same members.
                    let node = match path {
                        Some(path) => start.then_shaped(node_word(path), LayoutHash::of(member)),
                        None => start.then_own(format!("node {id}")),
                    };
                    node.then_own(":")
                        .then(Word::new(WordPosition::Code, member))
                };
                let kind = parts
                    .kinds
                    .labelled((command, path.ok_or(id), member), label);
                // The size of its arguments stands for their layout.
                let shape = || LayoutHash::of(unit.len.saturating_sub(reader.at));
                parts.kinds.offer_shape(kind, shape);
                parts.all(kind, reader.at)?;
                let encoding = if command == CALL {
                    Encoding::Godot3Call
                } else {
                    Encoding::Godot3Set
                };
                return parts.encoded(encoding, kind.0.into());
            }
            PATH => {
                self.paths.insert(
                    (sender, reader.le(4)?),
                    name_in(reader.until_zero()?)?.to_owned(),
                );
                MessageKind::UPKEEP
            }
            PATH_CONFIRMED => name_in(reader.until_zero()?).map(|_| MessageKind::UPKEEP)?,
            RAW => parts.kinds.named("raw bytes"),
            _ => return None,
        };
        parts.all(kind, reader.at)
    }
}
