//! What a message is like apart from its values. Damaged messages give odd shapes, and never a fault.

use crate::messages::packed::{Packing, Token};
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
    fn add(&mut self, feature: LayoutHash) {
        // A list repeats its few features, and each digit of a number adds the same one.
        if !self.0.contains(&feature) {
            self.0.push(feature);
        }
    }

    fn value(&mut self, depth: usize, class: u8) {
        self.add(LayoutHash::of((depth, class)));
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
        self.add(LayoutHash::of((depth, key)));
    }

    fn shape(mut self) -> LayoutHash {
        self.0.sort_unstable();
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

/// Of MessagePack or CBOR values in a row.
pub(crate) fn of_packed(packing: Packing, bytes: &[u8]) -> LayoutHash {
    let mut reader = ByteReader::new(&bytes[..bytes.len().min(MOST_BYTES)], 0);
    let mut features = Features::default();
    // The classes are JSON's, and `b` for bytes.
    let mut note = |token, depth, is_key| match token {
        Token::Text(key) if is_key => features.key(depth, key),
        _ if is_key => features.key(depth, &[]),
        Token::Map(_) => features.value(depth, b'{'),
        Token::List(_) => features.value(depth, b'['),
        Token::Text(_) => features.value(depth, b'"'),
        Token::Bytes(_) => features.value(depth, b'b'),
        Token::Bool(_) => features.value(depth, b't'),
        _ => features.value(depth, b'0'),
    };
    while packing.walk(&mut reader, &mut note).is_some() {}
    features.shape()
}
