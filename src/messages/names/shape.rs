//! What a message is like apart from its values. Damaged messages give odd shapes, and never a fault.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::FixedState;

use crate::base::bytes::ByteReader;
use crate::messages::json;

/// Of a message. Its start tells it from others, and its length costs no time.
const MOST_BYTES: usize = 1024;

/// A hash of a message's layout, or of a node's script.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LayoutHash(u64);

impl LayoutHash {
    pub fn of(layout: impl Hash) -> Self {
        Self(FixedState::with_seed(0).hash_one(layout))
    }
}

/// The shapes of a few of the messages that bear one word. Optional fields make several.
#[derive(Clone, Default)]
pub struct LayoutHashes {
    seen: Vec<LayoutHash>,
    offered: u32,
}

impl LayoutHashes {
    /// `shape` is called for the first few messages, and then for ever fewer.
    #[inline]
    pub fn offer(&mut self, shape: impl FnOnce() -> LayoutHash) {
        const FIRST_MESSAGES: u32 = 8;
        self.offered = self.offered.saturating_add(1);
        if self.offered <= FIRST_MESSAGES || self.offered.is_power_of_two() {
            let shape = shape();
            if !self.seen.contains(&shape) {
                self.seen.push(shape);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.seen.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = LayoutHash> {
        self.seen.iter().copied()
    }
}

impl From<LayoutHash> for LayoutHashes {
    fn from(shape: LayoutHash) -> Self {
        Self {
            seen: vec![shape],
            offered: 1,
        }
    }
}

/// Whether a JSON value is an object, a list, a string, a truth value or a number, by its first byte.
pub(crate) fn json_class(first: u8) -> u8 {
    match first {
        b'{' | b'[' | b'"' => first,
        b't' | b'f' => b't',
        _ => b'0',
    }
}

/// A message's features: each ordinary key and each class of value, by its depth. Order and repeats do not count,
/// so neither does a list's length. Other keys may be ids, so they count all alike unless they are outermost.
#[derive(Default)]
struct Features(Vec<LayoutHash>);

impl Features {
    fn value(&mut self, depth: usize, class: u8) {
        self.0.push(LayoutHash::of((depth, class)));
    }

    fn key(&mut self, depth: usize, key: &[u8]) {
        /// A message's own keys, or those of the object that is its argument.
        const OUTERMOST: usize = 2;
        let counts = |key: &&str| match super::look(key) {
            super::WordClass::Ordinary => true,
            super::WordClass::Doubtful => depth <= OUTERMOST,
            super::WordClass::Secret => false,
        };
        let key = std::str::from_utf8(key).ok().filter(counts);
        self.0.push(LayoutHash::of((depth, key)));
    }

    fn shape(mut self) -> LayoutHash {
        self.0.sort_unstable();
        self.0.dedup();
        LayoutHash::of(self.0)
    }
}

/// Of JSON text, from its first bracket.
pub(crate) fn of_json(text: &[u8]) -> LayoutHash {
    let text = &text[..text.len().min(MOST_BYTES)];
    let (mut features, mut depth, mut at) = (Features::default(), 0_usize, 0);
    while let Some(&byte) = text.get(at) {
        at += 1;
        match byte {
            b'{' | b'[' => {
                features.value(depth, byte);
                depth += 1;
            }
            b'}' | b']' => depth = depth.saturating_sub(1),
            b'"' => {
                let Some(end) = json::string_end(text, at) else {
                    break;
                };
                if text[end + 1..].trim_ascii_start().starts_with(b":") {
                    features.key(depth, &text[at..end]);
                } else {
                    features.value(depth, byte);
                }
                at = end + 1;
            }
            b't' | b'f' | b'0'..=b'9' if depth > 0 => features.value(depth, json_class(byte)),
            _ => {}
        }
    }
    features.shape()
}

/// Of MessagePack values in a row.
pub(crate) fn of_message_pack(bytes: &[u8]) -> LayoutHash {
    let mut reader = ByteReader::new(&bytes[..bytes.len().min(MOST_BYTES)], 0);
    let mut features = Features::default();
    while pack_value(&mut reader, 0, false, &mut features).is_some() {}
    features.shape()
}

/// Passes over one MessagePack value.
pub(crate) fn skip_message_pack(reader: &mut ByteReader) -> Option<()> {
    pack_value(reader, 0, false, &mut Features::default())
}

fn pack_value(
    reader: &mut ByteReader,
    depth: usize,
    is_key: bool,
    into: &mut Features,
) -> Option<()> {
    /// Real values nest a few deep.
    const DEEPEST: usize = 8;
    let first = reader.byte().filter(|_| depth <= DEEPEST)?;
    // The classes are JSON's, and `b` for bytes. A length is in items, pairs or bytes.
    let (class, len) = match first {
        0x80..=0x8f => (b'{', u64::from(first & 0x0f)),
        0x90..=0x9f => (b'[', u64::from(first & 0x0f)),
        0xa0..=0xbf => (b'"', u64::from(first & 0x1f)),
        0xc2 | 0xc3 => (b't', 0),
        0xc4..=0xc6 => (b'b', reader.be(1 << (first - 0xc4))?),
        0xc7..=0xc9 => (b'b', reader.be(1 << (first - 0xc7))? + 1),
        0xca | 0xcb => (b'0', 4 << (first - 0xca)),
        0xcc..=0xd3 => (b'0', 1 << (first & 3)),
        0xd4..=0xd8 => (b'b', 1 + (1 << (first - 0xd4))),
        0xd9..=0xdb => (b'"', reader.be(1 << (first - 0xd9))?),
        0xdc | 0xdd => (b'[', reader.be(2 << (first - 0xdc))?),
        0xde | 0xdf => (b'{', reader.be(2 << (first - 0xde))?),
        _ => (b'0', 0),
    };
    if !is_key {
        into.value(depth, class);
    }
    match class {
        b'[' => (0..len).try_for_each(|_| pack_value(reader, depth + 1, false, into)),
        b'{' => (0..2 * len).try_for_each(|at| pack_value(reader, depth + 1, at % 2 == 0, into)),
        _ => {
            let bytes = reader.take(len)?;
            if is_key {
                into.key(depth, bytes);
            }
            Some(())
        }
    }
}
