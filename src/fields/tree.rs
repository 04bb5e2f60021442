//! One message's values, each with its bytes. Every reader fills one of these.

use std::ops::Range;

use crate::base::bytes::{be, le};
use crate::base::show;

/// Real values nest a few deep.
const DEEPEST: usize = 24;
/// Of one message. A snapshot of ten thousand entities has fewer.
const MOST_NODES: usize = 1 << 18;

/// What a value is, on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ValueType {
    Null,
    Bool,
    Int,
    /// With its width in bytes.
    Float(u8),
    /// A number in text that is not whole.
    Decimal,
    /// It ends with so many 32-bit floats.
    Vector {
        len: u8,
        is_big_endian: bool,
    },
    Text,
    Bytes,
    Record,
    /// Its items may each have a meaning of their own, as in `[id, x, y]`.
    List,
    /// Its items are all alike.
    Repeated,
}

impl ValueType {
    pub fn is_container(self) -> bool {
        self >= Self::Record
    }

    pub fn is_fractional(self) -> bool {
        matches!(self, Self::Float(_) | Self::Decimal | Self::Vector { .. })
    }

    /// How many numbers it holds.
    pub fn components(self) -> usize {
        match self {
            Self::Vector { len, .. } => len.into(),
            Self::Bool | Self::Int | Self::Float(_) | Self::Decimal => 1,
            _ => 0,
        }
    }

    pub fn name(self) -> String {
        match self {
            Self::Float(width) => return format!("f{}", 8 * width),
            Self::Vector { len, .. } => return format!("vector{len}"),
            Self::Null => "null",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Decimal => "number",
            Self::Text => "string",
            Self::Bytes => "bytes",
            Self::Record => "object",
            Self::List | Self::Repeated => "list",
        }
        .to_owned()
    }
}

/// What a value goes by in its container.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Key<'a> {
    /// Text from the payload, which may be a field's name or somebody's.
    Sent(&'a [u8]),
    /// The same for a number.
    SentNumber(i64),
    /// From a schema or an engine.
    Name(&'a str),
    /// A place that has no name, such as an argument's.
    Place(u32),
    /// In a list.
    Item(u32),
    /// An entity's.
    Id(u64),
}

/// A value that holds no others.
#[derive(Clone, Copy)]
pub(super) enum Leaf<'a> {
    Number(ValueType, f64),
    Text(&'a [u8]),
    Other(ValueType),
}

impl Leaf<'_> {
    pub(super) const BYTES: Self = Self::Other(ValueType::Bytes);
    pub(super) const NULL: Self = Self::Other(ValueType::Null);

    pub(super) fn int(number: i64) -> Self {
        Self::Number(ValueType::Int, number as f64)
    }

    pub(super) fn bool(value: bool) -> Self {
        Self::Number(ValueType::Bool, u8::from(value).into())
    }

    /// From its bits. The width is 2, 4 or 8.
    pub(super) fn float(bits: u64, width: usize) -> Self {
        Self::Number(ValueType::Float(width as u8), float(bits, width))
    }

    pub(super) fn vector(len: usize, is_big_endian: bool) -> Self {
        Self::Other(ValueType::Vector {
            len: len as u8,
            is_big_endian,
        })
    }
}

pub(super) fn float(bits: u64, width: usize) -> f64 {
    match width {
        2 => half::f16::from_bits(bits as u16).into(),
        4 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    }
}

/// How a value compares with its last send for the same entity and player.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Unknown,
    Same,
    Changed,
}

/// A value in a message. Its offsets are into the message's text.
#[derive(Clone, Copy)]
pub struct Node {
    pub kind: ValueType,
    /// With its key or tag, and the comma after it.
    pub start: u32,
    pub end: u32,
    /// Without them.
    pub value_at: u32,
    pub value_end: u32,
    /// The position of the first node that is not inside it.
    pub after: u32,
    /// For text, its length and where it starts.
    number: f64,
    text_at: u32,
    /// These three are set once all messages of its type are read.
    pub field: u32,
    pub entity: u32,
    pub change: Change,
}

impl Node {
    pub fn bytes(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// As it is written, with any header of its own.
    pub fn value<'a>(&self, text: &'a [u8]) -> &'a [u8] {
        &text[self.value_at as usize..self.value_end as usize]
    }

    pub fn text<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        (self.kind == ValueType::Text)
            .then(|| &text[self.text_at as usize..][..self.number as usize])
    }

    pub fn number(&self, text: &[u8], component: usize) -> Option<f64> {
        let number = match self.kind {
            _ if component >= self.kind.components() => return None,
            ValueType::Vector { len, is_big_endian } => {
                let at = self.value_end as usize - 4 * (usize::from(len) - component);
                float(
                    if is_big_endian {
                        be(text, at, 4)
                    } else {
                        le(text, at, 4)
                    }?,
                    4,
                )
            }
            _ => self.number,
        };
        number.is_finite().then_some(number)
    }

    pub fn numbers(&self, text: &[u8]) -> impl Iterator<Item = f64> {
        (0..self.kind.components()).filter_map(move |component| self.number(text, component))
    }

    /// The value in words. It comes from a payload, so it is private.
    pub fn shown(&self, text: &[u8]) -> String {
        match self.kind {
            ValueType::Null => "null".to_owned(),
            ValueType::Bool => (self.number != 0.0).to_string(),
            ValueType::Int | ValueType::Decimal | ValueType::Float(8) => self.number.to_string(),
            ValueType::Float(_) | ValueType::Vector { .. } => self
                .numbers(text)
                .map(|it| (it as f32).to_string())
                .collect::<Vec<_>>()
                .join(", "),
            ValueType::Text => show::inert(&String::from_utf8_lossy(
                self.text(text).unwrap_or_default(),
            )),
            _ => show::counted(self.value(text).len(), "byte"),
        }
    }
}

/// The positions of the nodes that lie directly inside one.
pub(super) fn children(nodes: &[Node], parent: usize) -> impl Iterator<Item = usize> + Clone {
    let end = nodes[parent].after as usize;
    let inside = move |at: usize| (at < end).then_some(at);
    std::iter::successors(inside(parent + 1), move |&at| {
        inside(nodes[at].after as usize)
    })
}

/// A node's bytes without those of the nodes inside it.
pub fn own_len(nodes: &[Node], at: usize) -> usize {
    children(nodes, at).fold(nodes[at].bytes().len(), |left, child| {
        left.saturating_sub(nodes[child].bytes().len())
    })
}

/// A message's nodes in the order of their bytes, each before those inside it. The first is the whole message.
pub(super) struct Tree<'a> {
    pub text: &'a [u8],
    pub nodes: Vec<Node>,
    pub keys: Vec<Key<'a>>,
    open: Vec<usize>,
}

impl<'a> Tree<'a> {
    pub(super) fn new(text: &'a [u8]) -> Self {
        Self {
            text,
            nodes: Vec::new(),
            keys: Vec::new(),
            open: Vec::new(),
        }
    }

    /// Starts a container. `None` past the limits.
    pub(super) fn open(
        &mut self,
        key: Key<'a>,
        start: usize,
        value_at: usize,
        kind: ValueType,
    ) -> Option<()> {
        self.leaf(key, start, value_at..value_at, Leaf::Other(kind))?;
        self.open.push(self.nodes.len() - 1);
        (self.open.len() <= DEEPEST).then_some(())
    }

    pub(super) fn depth(&self) -> usize {
        self.open.len()
    }

    pub(super) fn close(&mut self, end: usize) -> Option<()> {
        let (after, node) = (self.nodes.len() as u32, &mut self.nodes[self.open.pop()?]);
        (node.value_end, node.end, node.after) = (end as u32, end as u32, after);
        (node.value_at <= node.end && end <= self.text.len()).then_some(())
    }

    /// Its key starts at `start`.
    #[inline]
    pub(super) fn leaf(
        &mut self,
        key: Key<'a>,
        start: usize,
        value: Range<usize>,
        leaf: Leaf,
    ) -> Option<()> {
        if self.nodes.len() >= MOST_NODES || value.end > self.text.len() {
            return None;
        }
        let (kind, number, text_at) = match leaf {
            Leaf::Number(kind, number) => (kind, number, 0),
            Leaf::Text([]) => (ValueType::Text, 0.0, 0),
            Leaf::Text(text) => (
                ValueType::Text,
                text.len() as f64,
                self.text.element_offset(&text[0])?,
            ),
            Leaf::Other(kind) => (kind, 0.0, 0),
        };
        self.keys.push(key);
        self.nodes.push(Node {
            kind,
            start: start as u32,
            end: value.end as u32,
            value_at: value.start as u32,
            value_end: value.end as u32,
            after: self.nodes.len() as u32 + 1,
            number,
            text_at: text_at as u32,
            field: 0,
            entity: 0,
            change: Change::Unknown,
        });
        Some(())
    }

    /// The first node takes the bytes around the values too, such as the message's header.
    pub(super) fn finish(mut self) -> Option<Self> {
        let root = self.nodes.first_mut()?;
        (root.start, root.end) = (0, self.text.len() as u32);
        self.open.is_empty().then_some(self)
    }

    /// What the node's key is called. It may come from a payload.
    pub(super) fn key_name(&self, at: usize) -> String {
        match self.keys[at] {
            Key::Sent(bytes) => show::inert(&String::from_utf8_lossy(bytes)),
            Key::SentNumber(number) => number.to_string(),
            Key::Name(name) => show::inert(name),
            Key::Place(place) => place_name(self.nodes[at].kind, place),
            Key::Item(place) => place.to_string(),
            Key::Id(id) => id.to_string(),
        }
    }
}

/// Such as `vector2_0`. One place may hold a float of either width.
pub(super) fn place_name(kind: ValueType, place: u32) -> String {
    let kind = if matches!(kind, ValueType::Float(_)) {
        "float".to_owned()
    } else {
        kind.name()
    };
    format!("{kind}_{place}")
}
