//! The NetworkTransform of Mirror, and that of Netcode for GameObjects.

use crate::base::bytes::{ByteReader, unzigzag};
use crate::fields::tree::{Key, Leaf, Tree, ValueType};
use crate::messages::engines::{mirror, ngo};

const AXES: [&str; 4] = ["x", "y", "z", "w"];
const ALL_THREE: u64 = 0b111;
const ALL_FOUR: u64 = 0b1111;

struct Transform<'a> {
    tree: Tree<'a>,
    reader: ByteReader<'a>,
}

impl<'a> Transform<'a> {
    fn new(text: &'a [u8], body: usize) -> Option<Self> {
        let mut tree = Tree::new(text);
        tree.open(Key::Name(""), body, body, ValueType::Record)?;
        Some(Self {
            tree,
            reader: ByteReader::new(text, body),
        })
    }

    fn leaf(
        &mut self,
        key: Key<'a>,
        read: impl FnOnce(&mut ByteReader) -> Option<Leaf<'a>>,
    ) -> Option<()> {
        let (start, leaf) = (self.reader.at, read(&mut self.reader)?);
        self.tree.leaf(key, start, start..self.reader.at, leaf)
    }

    fn number(
        &mut self,
        name: &'a str,
        read: impl FnOnce(&mut ByteReader) -> Option<u64>,
    ) -> Option<u64> {
        let mut number = 0;
        self.leaf(Key::Name(name), |reader| {
            read(reader)
                .inspect(|&it| number = it)
                .map(|it| Leaf::int(it as i64))
        })?;
        Some(number)
    }

    fn bytes(&mut self, key: Key<'a>, len: usize) -> Option<()> {
        self.leaf(key, |reader| reader.take(len).map(|_| Leaf::BYTES))
    }

    /// A value for each of the lowest bits that is set.
    fn axes(
        &mut self,
        name: &'a str,
        bits: u64,
        read: impl Fn(&mut ByteReader) -> Option<Leaf<'a>>,
    ) -> Option<()> {
        if bits == 0 {
            return Some(());
        }
        self.tree.open(
            Key::Name(name),
            self.reader.at,
            self.reader.at,
            ValueType::Record,
        )?;
        for (_, axis) in AXES
            .iter()
            .enumerate()
            .filter(|(bit, _)| bits >> bit & 1 == 1)
        {
            self.leaf(Key::Name(axis), &read)?;
        }
        self.tree.close(self.reader.at)
    }

    fn floats(&mut self, name: &'a str, bits: u64, width: usize) -> Option<()> {
        self.axes(name, bits, |reader| {
            Some(Leaf::float(reader.le(width)?, width))
        })
    }

    /// The settings are not on the wire, so a reading stands only if it fills the message.
    fn finish(mut self) -> Option<Tree<'a>> {
        self.tree.close(self.reader.at)?;
        self.reader.rest().is_empty().then_some(self.tree)
    }
}

pub(super) fn mirror_unreliable(text: &[u8], body: usize) -> Option<Tree<'_>> {
    const IS_PACKED: u64 = 1 << 3;
    const HAS_SCALE: u64 = 1 << 7;
    let mut it = Transform::new(text, body)?;
    let changed = it.number("changed", |reader| reader.le(1))?;
    it.floats("position", changed & ALL_THREE, 4)?;
    match changed >> 4 & ALL_THREE {
        1.. if changed & IS_PACKED != 0 => it.bytes(Key::Name("packed_rotation"), 4)?,
        turned => it.floats("rotation", turned, 4)?,
    }
    it.floats(
        "scale",
        if changed & HAS_SCALE != 0 {
            ALL_THREE
        } else {
            0
        },
        4,
    )?;
    it.finish()
}

/// Each changed component has its size. One that reads as the reliable NetworkTransform is split.
pub(super) fn mirror_state(text: &[u8], body: usize) -> Option<Tree<'_>> {
    /// A packed one, or four floats.
    const ROTATION_LENS: [usize; 2] = [4, 16];
    let mut it = Transform::new(text, body)?;
    it.number("id", mirror::varint)?;
    it.number("length", mirror::varint)?;
    let changed = it.number("components", mirror::varint)?;
    for place in (0..u64::BITS).filter(|place| changed >> place & 1 == 1) {
        let (start, len) = (it.reader.at, usize::from(it.reader.byte()?));
        let mut after_steps = ByteReader::new({ it.reader }.take(len)?, 0);
        let has_steps = (0..3).all(|_| mirror::varint(&mut after_steps).is_some());
        let rotation_len = after_steps.rest().len();
        it.tree
            .open(Key::Place(place), start, start + 1, ValueType::Record)?;
        // Without a rotation, three small numbers could be anything.
        if has_steps && ROTATION_LENS.contains(&rotation_len) {
            it.axes("position_step", ALL_THREE, |reader| {
                Some(Leaf::int(unzigzag(mirror::varint(reader)?)))
            })?;
            match rotation_len {
                4 => it.bytes(Key::Name("packed_rotation"), 4)?,
                _ => it.floats("rotation", ALL_FOUR, 4)?,
            }
        } else {
            it.bytes(Key::Name("data"), len)?;
        }
        it.tree.close(it.reader.at)?;
    }
    it.finish()
}

pub(super) fn ngo_transform(text: &[u8], body: usize) -> Option<Tree<'_>> {
    const IS_TELEPORT: u64 = 1 << 10;
    const IS_QUATERNION: u64 = 1 << 12;
    const IS_PACKED: u64 = 1 << 13;
    const HAS_HALVES: u64 = 1 << 14;
    const IS_JOINING: u64 = 1 << 15;
    const HAS_NEW_BASE: u64 = 1 << 18;
    const HAS_STATE_ID: u64 = 1 << 28;
    let mut it = Transform::new(text, body)?;
    let word = |reader: &mut ByteReader| ngo::packed(reader, 3, 4);
    it.number("id", |reader| ngo::packed(reader, 4, 8))?;
    it.number("behaviour", |reader| Some(unzigzag(word(reader)?) as u64))?;
    let flags = it.number("flags", word)?;
    it.number("tick", |reader| Some(unzigzag(word(reader)?) as u64))?;
    if flags & (IS_TELEPORT | IS_JOINING) != 0 {
        it.bytes(Key::Name("teleport"), it.reader.rest().len())?;
        return it.finish();
    }
    if flags & HAS_STATE_ID != 0 {
        it.number("state_id", |reader| reader.le(4))?;
    }
    let [moved, turned, scaled] = [1, 4, 7].map(|shift| flags >> shift & ALL_THREE);
    let width = if flags & HAS_HALVES != 0 { 2 } else { 4 };
    if width == 4 {
        it.floats("position", moved, 4)?;
    } else if flags & HAS_NEW_BASE != 0 && moved != 0 {
        it.floats("position_offset", ALL_THREE, 4)?;
        it.floats("position_base", ALL_THREE, 4)?;
    } else {
        it.floats("position_offset", moved, 2)?;
    }
    match turned {
        0 => {}
        _ if flags & IS_QUATERNION == 0 => it.floats("rotation", turned, width)?,
        _ if flags & IS_PACKED != 0 => it.bytes(Key::Name("packed_rotation"), 4)?,
        _ => it.floats("rotation", ALL_FOUR, width)?,
    }
    it.floats("scale", scaled, width)?;
    it.finish()
}
