//! Godot's Variants, in a call's arguments and a synchronizer's properties.

use crate::base::bytes::{ByteReader, le};
use crate::fields::tree::{Key, Leaf, Tree, ValueType};
use crate::messages::{Encoding, WholeMessage};

/// What follows a Variant's header.
#[derive(Clone, Copy)]
enum Contents {
    Nothing,
    Bool,
    Int,
    Float,
    Text,
    Floats(usize),
    /// So many words of four bytes that are no floats.
    Words(usize),
    NodePath,
    Dictionary,
    Array,
    Bytes,
    /// A count, and then bare items of that type.
    Packed(u8),
}

const IS_WIDE: u64 = 1 << 16;

fn contents_3(kind: u8) -> Option<Contents> {
    use Contents::*;
    const ALL: [Contents; 27] = [
        Nothing,
        Bool,
        Int,
        Float,
        Text,
        Floats(2),
        Floats(4),
        Floats(3),
        Floats(6),
        Floats(4),
        Floats(4),
        Floats(6),
        Floats(9),
        Floats(12),
        Floats(4),
        NodePath,
        Nothing,
        Words(2),
        Dictionary,
        Array,
        Bytes,
        Packed(2),
        Packed(3),
        Packed(4),
        Packed(5),
        Packed(7),
        Packed(14),
    ];
    ALL.get(usize::from(kind)).copied()
}

fn contents_4(kind: u8) -> Option<Contents> {
    use Contents::*;
    const ALL: [Contents; 39] = [
        Nothing,
        Bool,
        Int,
        Float,
        Text,
        Floats(2),
        Words(2),
        Floats(4),
        Words(4),
        Floats(3),
        Words(3),
        Floats(6),
        Floats(4),
        Words(4),
        Floats(4),
        Floats(4),
        Floats(6),
        Floats(9),
        Floats(12),
        Floats(16),
        Floats(4),
        Text,
        NodePath,
        Words(2),
        Words(2),
        Nothing,
        Nothing,
        Dictionary,
        Array,
        Bytes,
        Packed(2),
        Packed(2),
        Packed(3),
        Packed(3),
        Packed(4),
        Packed(5),
        Packed(9),
        Packed(20),
        Packed(12),
    ];
    ALL.get(usize::from(kind)).copied()
}

struct Variants<'a> {
    tree: Tree<'a>,
    reader: ByteReader<'a>,
    is_godot_4: bool,
}

impl<'a> Variants<'a> {
    fn padded(&mut self) -> Option<&'a [u8]> {
        let len = self.reader.le(4)? as usize;
        Some(&self.reader.take(len.next_multiple_of(4))?[..len])
    }

    /// Outside a container, Godot 4 has short forms of a bool and an int.
    fn outermost(&mut self, key: Key<'a>) -> Option<()> {
        let (start, first) = (self.reader.at, *self.reader.rest().first()?);
        let leaf = match first & 0x3f {
            1 if self.is_godot_4 => Leaf::bool(self.reader.byte()? >= 0x80),
            2 if self.is_godot_4 => {
                let width = 1 << (self.reader.byte()? >> 6);
                let unused = 64 - 8 * width;
                Leaf::int((self.reader.le(width)? << unused) as i64 >> unused)
            }
            _ => return self.variant(key, start),
        };
        self.tree.leaf(key, start, start..self.reader.at, leaf)
    }

    fn variant(&mut self, key: Key<'a>, start: usize) -> Option<()> {
        let (at, header) = (self.reader.at, self.reader.le(4)?);
        self.value(key, start, at, header)
    }

    fn value(&mut self, key: Key<'a>, start: usize, at: usize, header: u64) -> Option<()> {
        let (kind, is_wide) = (header as u8, header & IS_WIDE != 0);
        let leaf = match if self.is_godot_4 {
            contents_4(kind)
        } else {
            contents_3(kind)
        }? {
            Contents::Nothing => Leaf::NULL,
            Contents::Bool => Leaf::bool(self.reader.le(4)? > 0),
            Contents::Int if is_wide => Leaf::int(self.reader.le(8)? as i64),
            Contents::Int => Leaf::int((self.reader.le(4)? as i32).into()),
            Contents::Float if is_wide => Leaf::float(self.reader.le(8)?, 8),
            Contents::Float => Leaf::float(self.reader.le(4)?, 4),
            Contents::Text => Leaf::Text(self.padded()?),
            Contents::Floats(len) if is_wide => self.reader.take(8 * len).map(|_| Leaf::BYTES)?,
            Contents::Floats(len) => self
                .reader
                .take(4 * len)
                .map(|_| Leaf::vector(len, false))?,
            Contents::Words(len) => self.reader.take(4 * len).map(|_| Leaf::BYTES)?,
            Contents::Bytes => self.padded().map(|_| Leaf::BYTES)?,
            Contents::NodePath => {
                let (names, subnames, _flags) = (
                    self.reader.le(4)? & 0x7fff_ffff,
                    self.reader.le(4)?,
                    self.reader.le(4)?,
                );
                (0..names + subnames).try_for_each(|_| self.padded().map(drop))?;
                Leaf::BYTES
            }
            container => {
                let is_dictionary = matches!(container, Contents::Dictionary);
                self.tree.open(
                    key,
                    start,
                    at,
                    if is_dictionary {
                        ValueType::Record
                    } else {
                        ValueType::List
                    },
                )?;
                self.items(container, header)?;
                return self.tree.close(self.reader.at);
            }
        };
        self.tree.leaf(key, start, at..self.reader.at, leaf)
    }

    fn items(&mut self, container: Contents, header: u64) -> Option<()> {
        const WIDE_ARRAYS: [u8; 2] = [31, 33];
        // A typed container names the type of its items, or of its keys and values.
        for typing in [header >> 16 & 3, header >> 18 & 3]
            .into_iter()
            .filter(|_| !matches!(container, Contents::Packed(_)))
        {
            match typing {
                0 => {}
                1 => _ = self.reader.le(4)?,
                _ => _ = self.padded()?,
            }
        }
        for place in 0..self.reader.le(4)? as u32 & 0x7fff_ffff {
            let start = self.reader.at;
            match container {
                Contents::Packed(kind) => {
                    let width = if WIDE_ARRAYS.contains(&(header as u8)) {
                        IS_WIDE
                    } else {
                        header & IS_WIDE
                    };
                    self.value(Key::Item(place), start, start, u64::from(kind) | width)?
                }
                Contents::Dictionary => {
                    let key = self.key()?;
                    self.variant(key, start)?
                }
                _ => self.variant(Key::Item(place), start)?,
            }
        }
        Some(())
    }

    fn key(&mut self) -> Option<Key<'a>> {
        let (start, position) = (self.reader.at, self.tree.nodes.len());
        self.variant(Key::Name(""), start)?;
        let (node, text) = (self.tree.nodes[position], self.tree.text);
        self.tree.nodes.truncate(position);
        self.tree.keys.truncate(position);
        Some(match node.kind {
            ValueType::Int => Key::SentNumber(node.number(text, 0)? as i64),
            _ => node.text(text).map_or_else(
                || Key::Id(twox_hash::XxHash32::oneshot(0, node.value(text)).into()),
                Key::Sent,
            ),
        })
    }
}

/// `names` are those of the properties, where a scene gives them.
pub(super) fn read<'a>(message: &'a WholeMessage, names: &'a [String]) -> Option<Tree<'a>> {
    /// In place of a scene's number, for a node that the game's own function makes.
    const CUSTOM_SPAWN: u8 = 0xff;
    /// A delta's mask and size come just before its values.
    const MASK_BEFORE_BODY: usize = 12;
    let (text, body) = (&message.text[..], message.body);
    let is_godot_4 = !matches!(message.encoding, Encoding::Godot3Call | Encoding::Godot3Set);
    let mut variants = Variants {
        tree: Tree::new(text),
        reader: ByteReader::new(text, body),
        is_godot_4,
    };
    variants
        .tree
        .open(Key::Name(""), body, body, ValueType::Record)?;
    // A bit for each place that has a value. A node's path may follow the last.
    let places = match message.encoding {
        Encoding::Godot3Call | Encoding::Godot4Call => {
            !u64::MAX.unbounded_shl(variants.reader.byte()?.into())
        }
        Encoding::Godot3Set => 1,
        Encoding::Godot4Delta => le(text, body.checked_sub(MASK_BEFORE_BODY)?, 8)?,
        _ => u64::MAX,
    };
    if message.encoding == Encoding::Godot4Spawn && text.get(1) == Some(&CUSTOM_SPAWN) {
        variants.reader.le(4)?;
        variants.outermost(Key::Name("argument"))?;
    }
    for place in (0..u64::BITS).filter(|place| places >> place & 1 == 1) {
        if variants.reader.rest().is_empty() {
            break;
        }
        variants.outermost(
            names
                .get(place as usize)
                .map_or(Key::Place(place), |name| Key::Name(name)),
        )?;
    }
    variants.tree.close(variants.reader.at)?;
    Some(variants.tree)
}
