//! Where no engine is known: a unit is one message.

use super::{Engine, MessageParts, Unit};

/// The reader that takes a unit's channel for its type.
pub(crate) struct ByChannel;

impl Engine for ByChannel {
    fn layer(&self) -> Option<&'static str> {
        None
    }

    fn split(&mut self, unit: &Unit, parts: &mut MessageParts) -> Option<()> {
        let kind = parts
            .kinds
            .get(unit.channel, || format!("channel {}", unit.channel));
        parts.all(kind, 0)
    }
}

/// By custom, a message starts with its type.
pub(crate) struct ByFirstByte;

impl Engine for ByFirstByte {
    fn layer(&self) -> Option<&'static str> {
        None
    }

    fn split(&mut self, unit: &Unit, parts: &mut MessageParts) -> Option<()> {
        let first = *unit.bytes.first()?;
        // One direction may have a type byte where the other has none. A space, trimmed later, keeps them apart.
        let kind = parts.kinds.guess((unit.side, first), || {
            (
                format!("type {first}"),
                format!("untyped{}", " ".repeat(unit.side as usize)),
            )
        });
        parts.all(kind, 1)
    }
}

/// RakNet's own messages and the game's all start with an id, or with a timestamp and then an id.
pub(crate) struct ByRakNetId;

impl Engine for ByRakNetId {
    fn layer(&self) -> Option<&'static str> {
        None
    }

    fn split(&mut self, unit: &Unit, parts: &mut MessageParts) -> Option<()> {
        const TIMESTAMP: u8 = 27;
        const TIMESTAMP_LEN: usize = 9;
        /// Ping, pong, and connecting and leaving.
        const UPKEEP: [u8; 7] = [0, 3, 4, 9, 16, 19, 21];
        let at = if unit.bytes.first() == Some(&TIMESTAMP) {
            TIMESTAMP_LEN
        } else {
            0
        };
        let id = *unit.bytes.get(at)?;
        let kind = if UPKEEP.contains(&id) {
            crate::messages::MessageKind::UPKEEP
        } else {
            parts.kinds.get(id, || format!("id {id}"))
        };
        parts.all(kind, at + 1)
    }
}
