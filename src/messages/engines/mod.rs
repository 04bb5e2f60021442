//! What game engines put into a transport's units.

pub(crate) mod choice;
pub(crate) mod colyseus;
pub(crate) mod fishnet;
pub(crate) mod godot3;
pub(crate) mod godot4;
mod json_search;
mod json_types;
pub(crate) mod leading;
pub(crate) mod minecraft;
pub(crate) mod mirror;
pub(crate) mod ngo;
mod packed_types;
pub(crate) mod photon;
pub(crate) mod photon_values;
pub(crate) mod plain;
mod signal_r;
mod socket_io;
mod typed;
pub(crate) mod web;

use super::{Encoding, MessageKind, MessageKinds};
use crate::base::side::Side;

/// The channel of WebSocket's text messages.
const TEXT: u8 = 1;
/// What SignalR puts after each message.
const RECORD_END: u8 = 0x1e;

/// What the game gave its transport to send.
#[derive(Clone, Copy)]
pub struct Unit<'a> {
    pub side: Side,
    pub channel: u8,
    /// As much as the capture holds, of `len`.
    pub bytes: &'a [u8],
    pub len: usize,
}

/// A reader that splits a unit into one engine's messages, and names them.
pub trait Engine: Send + Sync {
    /// `None` where no engine is known, and messages are told apart by custom.
    fn layer(&self) -> Option<&'static str>;

    /// The name of the profile's protocol that it reads.
    fn declared_name(&self) -> Option<&str> {
        None
    }

    /// Adds the unit's messages in order. `None` where it stops making sense, which leaves the rest unknown.
    fn split(&mut self, unit: &Unit, parts: &mut MessageParts) -> Option<()>;
}

/// A message in a unit: where its header starts, where its body does, and where it ends.
#[derive(Clone, Copy)]
pub struct MessagePart {
    pub kind: MessageKind,
    pub start: usize,
    pub body: usize,
    pub end: usize,
    /// Its message goes on in the stream's next unit, and counts there.
    pub has_more: bool,
    pub encoding: Encoding,
    /// The object that its header names, or 0.
    pub object: u32,
}

/// The list into which an engine writes a unit's messages.
pub struct MessageParts<'a> {
    pub kinds: &'a mut MessageKinds,
    list: &'a mut Vec<MessagePart>,
    len: usize,
}

impl MessageParts<'_> {
    /// Returns whether the whole unit made sense.
    #[inline]
    pub(super) fn fill(
        list: &mut Vec<MessagePart>,
        kinds: &mut MessageKinds,
        engine: &mut dyn Engine,
        unit: &Unit,
    ) -> bool {
        let mut parts = MessageParts {
            kinds,
            list,
            len: unit.len,
        };
        let makes_sense = engine.split(unit, &mut parts).is_some();
        if !makes_sense {
            let at = parts.end();
            parts.add(MessageKind::UNKNOWN, at, at, unit.len);
        }
        makes_sense
    }

    fn end(&self) -> usize {
        self.list.last().map_or(0, |last| last.end)
    }

    /// `None` if it does not lie within the unit, after the last.
    #[inline]
    pub fn add(&mut self, kind: MessageKind, start: usize, body: usize, end: usize) -> Option<()> {
        let fits = self.end() <= start && start < end && end <= self.len;
        fits.then(|| {
            self.list.push(MessagePart {
                kind,
                start,
                body: body.clamp(start, end),
                end,
                has_more: false,
                encoding: Encoding::Unknown,
                object: 0,
            })
        })
    }

    /// The whole unit is one message.
    #[inline]
    pub fn all(&mut self, kind: MessageKind, body: usize) -> Option<()> {
        self.add(kind, 0, body, self.len)
    }

    /// Says how the body of the message that was just added is written, and which object it is about.
    #[inline]
    fn encoded(&mut self, encoding: Encoding, object: u64) -> Option<()> {
        self.list
            .last_mut()
            .map(|last| (last.encoding, last.object) = (encoding, object as u32))
    }

    /// The whole unit is a piece of a message that goes on in the next.
    fn all_and_more(&mut self, kind: MessageKind) -> Option<()> {
        self.all(kind, 0)?;
        self.list.last_mut().map(|last| last.has_more = true)
    }
}

/// An engine behind a header that its carrier puts before each unit. A message that fills the unit pays for that too.
pub(crate) struct AfterHeader<F> {
    pub header_len: F,
    pub inner: Box<dyn Engine>,
}

impl<F: Fn(&[u8]) -> Option<usize> + Send + Sync> Engine for AfterHeader<F> {
    fn layer(&self) -> Option<&'static str> {
        self.inner.layer()
    }

    fn split(&mut self, unit: &Unit, parts: &mut MessageParts) -> Option<()> {
        let at = (self.header_len)(unit.bytes)?;
        if at == unit.len {
            return parts.all(MessageKind::UPKEEP, at);
        }
        let inner = Unit {
            bytes: unit.bytes.get(at..)?,
            len: unit.len - at,
            ..*unit
        };
        parts.len = inner.len;
        let outcome = self.inner.split(&inner, parts);
        parts.len = unit.len;
        for part in parts.list.iter_mut() {
            let is_all = part.end - part.start == inner.len;
            (part.start, part.body, part.end) = (
                if is_all { 0 } else { part.start + at },
                part.body + at,
                part.end + at,
            );
        }
        outcome
    }
}

fn makes_sense(engine: &mut dyn Engine, unit: &Unit) -> bool {
    MessageParts::fill(&mut Vec::new(), &mut MessageKinds::default(), engine, unit)
}

/// Whether an engine makes sense of nearly all of a sample, and of enough to rule out chance.
pub(crate) fn fits(engine: &mut dyn Engine, units: &[Unit]) -> bool {
    const FEWEST: usize = 6;
    let (mut kinds, mut list, mut failures) = (MessageKinds::default(), Vec::new(), 0);
    for unit in units {
        list.clear();
        failures += usize::from(!MessageParts::fill(&mut list, &mut kinds, engine, unit));
        if failures * 10 > units.len() {
            return false;
        }
    }
    units.len() >= FEWEST
}

/// Text from the wire. To be shown, it must become a [`Word`](super::names::Word).
fn name_in(bytes: &[u8]) -> Option<&str> {
    std::str::from_utf8(bytes)
        .ok()
        .filter(|text| !text.is_empty() && !text.contains(char::is_control))
}
