//! Where no engine is known: a unit is one message.

use super::{Engine, MessageParts, Unit};
use crate::base::side::Side;

/// The reader that takes a unit's channel for its type, and its first byte too where that behaves like one.
pub(crate) struct ByChannel;

impl Engine for ByChannel {
    fn layer(&self) -> Option<&'static str> {
        None
    }

    fn split(&mut self, unit: &Unit, parts: &mut MessageParts) -> Option<()> {
        let channel = || format!("channel {}", unit.channel);
        let kind = match unit.bytes.first() {
            Some(first) => parts
                .kinds
                .guess_finer((unit.side, unit.channel, first), || {
                    (
                        format!("{} type {first}", channel()),
                        apart(channel(), unit.side),
                    )
                }),
            None => parts.kinds.get(unit.channel, channel),
        };
        parts.all(kind, 0)
    }
}

/// One direction may have a type byte where the other has none. A space, trimmed later, keeps them apart.
pub(super) fn apart(name: String, side: Side) -> String {
    name + &" ".repeat(side as usize)
}

/// For pieces of a stream whose messages cannot be told apart.
pub(crate) struct Unframed;

impl Engine for Unframed {
    fn layer(&self) -> Option<&'static str> {
        None
    }

    fn split(&mut self, _: &Unit, parts: &mut MessageParts) -> Option<()> {
        let kind = parts.kinds.named("stream data");
        parts.all(kind, 0)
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
