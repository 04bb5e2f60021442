//! Colyseus's state. The join tells its types, and each patch is read by the objects that earlier ones made.

use foldhash::HashMap;

use super::layout;
use crate::base::bytes::ByteReader;
use crate::fields::tree::{Key, Leaf, Tree, ValueType};
use crate::messages::WholeMessage;
use crate::messages::engines::colyseus::{JOIN, code};
use crate::messages::schemas::{ByteOrder, Scalar};

const SWITCH: u8 = 255;
const OTHER_TYPE: u8 = 213;
const ADD: u8 = 0x80;
const DELETE: u8 = 0x40;
const CLEAR: u8 = 10;
const REVERSE: u8 = 15;
const DELETE_BY_OBJECT: u8 = 33;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Item {
    Number,
    Text,
    Bare(Scalar),
    /// By its type's id.
    Object(u64),
}

/// What a field holds, and so what an object is.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    One(Item),
    Map(Item),
    Array(Item),
}

/// The types of one room's state.
#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::fields) struct StateTypes {
    fields: HashMap<u64, Vec<(String, Shape)>>,
    root: u64,
}

fn number<'a>(reader: &mut ByteReader<'a>) -> Option<Leaf<'a>> {
    use Scalar::*;
    match reader.byte()? {
        small @ (..0x80 | 0xe0..) => Some(Leaf::int((small as i8).into())),
        first => {
            let kind = [F32, F64, U8, U16, U32, U64, I8, I16, I32, I64]
                .get(usize::from(first.checked_sub(0xca)?))?;
            layout::scalar(*kind, None, ByteOrder::Little, reader)
        }
    }
}

fn index(reader: &mut ByteReader) -> Option<u64> {
    match number(reader)? {
        Leaf::Number(_, number) => Some(number as u64),
        _ => None,
    }
}

fn string<'a>(reader: &mut ByteReader<'a>) -> Option<&'a [u8]> {
    let len = match reader.byte()? {
        first @ 0xa0..0xc0 => u64::from(first & 0x1f),
        first @ 0xd9..=0xdb => reader.le(1 << (first - 0xd9))?,
        _ => return None,
    };
    reader.take(len)
}

fn shape(name: &str, child: u64) -> Option<Shape> {
    let item = |name: &str| {
        Some(Item::Bare(match name {
            "ref" => return Some(Item::Object(child)),
            "number" => return Some(Item::Number),
            "string" => return Some(Item::Text),
            "boolean" => Scalar::Bool,
            "uint8" => Scalar::U8,
            "uint16" => Scalar::U16,
            "uint32" => Scalar::U32,
            "uint64" | "biguint64" => Scalar::U64,
            "int8" => Scalar::I8,
            "int16" => Scalar::I16,
            "int32" => Scalar::I32,
            "int64" | "bigint64" => Scalar::I64,
            "float32" => Scalar::F32,
            "float64" => Scalar::F64,
            _ => return None,
        }))
    };
    Some(match name.split_once(':').unwrap_or((name, "ref")) {
        ("map", inner) => Shape::Map(item(inner)?),
        ("array" | "collection" | "set", inner) => Shape::Array(item(inner)?),
        _ => Shape::One(item(name)?),
    })
}

/// One connection's objects, each with its shape and its path.
pub(in crate::fields) struct State<'a> {
    types: &'a StateTypes,
    objects: HashMap<u64, (Shape, Vec<Key<'a>>)>,
    /// By a collection and an index in it, the object there.
    members: HashMap<(u64, u64), u64>,
}

impl<'a> State<'a> {
    pub(in crate::fields) fn new(types: &'a StateTypes) -> Self {
        let root = (Shape::One(Item::Object(types.root)), Vec::new());
        Self {
            types,
            objects: [(0, root)].into_iter().collect(),
            members: HashMap::default(),
        }
    }

    pub(in crate::fields) fn read(&mut self, text: &'a [u8], at: usize) -> Option<Tree<'a>> {
        let (mut tree, mut reader, mut object) = (Tree::new(text), ByteReader::new(text, at), 0);
        tree.open(Key::Name(""), at, at, ValueType::Record)?;
        loop {
            let (start, first) = (reader.at, reader.byte());
            while first.is_none_or(|it| it == SWITCH) && tree.depth() > 1 {
                tree.close(start)?;
            }
            match first {
                None => return tree.close(start).map(|()| tree),
                Some(SWITCH) => {
                    object = index(&mut reader)?;
                    self.objects
                        .get(&object)?
                        .1
                        .iter()
                        .try_for_each(|&key| tree.open(key, start, start, ValueType::Record))?;
                }
                Some(first) => self.operation(object, first, &mut reader, &mut tree)?,
            }
        }
    }

    fn operation(
        &mut self,
        object: u64,
        first: u8,
        reader: &mut ByteReader<'a>,
        tree: &mut Tree<'a>,
    ) -> Option<()> {
        let (start, owner) = (reader.at - 1, self.objects.get(&object)?.0);
        let (mut key, shape, operation, place) = match owner {
            Shape::One(Item::Object(kind)) => {
                let (name, shape) = self
                    .types
                    .fields
                    .get(&kind)?
                    .get(usize::from(first & 0x3f))?;
                (Key::Name(name), *shape, first & (ADD | DELETE), None)
            }
            Shape::One(_) => return None,
            _ if matches!(first, CLEAR | REVERSE) => return Some(()),
            Shape::Map(item) | Shape::Array(item) => {
                let place = index(reader)?;
                if matches!(owner, Shape::Map(_)) && first & ADD != 0 {
                    string(reader)?;
                }
                let member = self
                    .members
                    .get(&(object, place))
                    .filter(|_| first != DELETE_BY_OBJECT);
                (
                    Key::Id(*member.unwrap_or(&place)),
                    Shape::One(item),
                    first,
                    Some(place),
                )
            }
        };
        let value_at = reader.at;
        let leaf = match shape {
            _ if matches!(operation, DELETE | DELETE_BY_OBJECT) => Leaf::NULL,
            Shape::One(Item::Number) => number(reader)?,
            Shape::One(Item::Text) => Leaf::Text(string(reader)?),
            Shape::One(Item::Bare(kind)) => layout::scalar(kind, None, ByteOrder::Little, reader)?,
            mut shape => {
                let child = index(reader)?;
                if matches!(shape, Shape::One(_))
                    && operation & ADD != 0
                    && reader.rest().first() == Some(&OTHER_TYPE)
                {
                    reader.at += 1;
                    shape = Shape::One(Item::Object(index(reader)?));
                }
                if let Some(place) = place {
                    self.members.insert((object, place), child);
                    key = Key::Id(child);
                }
                let path = [&self.objects[&object].1[..], &[key]].concat();
                if operation & ADD != 0 || !self.objects.contains_key(&child) {
                    self.objects.insert(child, (shape, path));
                }
                Leaf::Other(ValueType::Record)
            }
        };
        tree.leaf(key, start, value_at..reader.at, leaf)
    }
}

impl StateTypes {
    /// The types in which a join describes the game's own. Schema 2 has no parent.
    fn of_descriptions(has_parent: bool) -> Self {
        let named = |fields: &[(&str, Shape)]| {
            fields
                .iter()
                .map(|&(name, shape)| (name.to_owned(), shape))
                .collect::<Vec<_>>()
        };
        let (number, text) = (Shape::One(Item::Number), Shape::One(Item::Text));
        let root = named(&[("types", Shape::Array(Item::Object(1))), ("root", number)]);
        let mut kind = named(&[
            ("id", number),
            ("parent", number),
            ("fields", Shape::Array(Item::Object(2))),
        ]);
        kind.retain(|it| has_parent || it.0 != "parent");
        let field = named(&[("name", text), ("type", text), ("child", number)]);
        Self {
            fields: (0..).zip([root, kind, field]).collect(),
            root: 0,
        }
    }

    pub(in crate::fields) fn of_join(join: &WholeMessage) -> Option<Self> {
        let mut reader = ByteReader::new(&join.text, 1);
        // A token and the serializer's name come first.
        for _ in 0..2 {
            reader
                .byte()
                .and_then(|len| reader.take(len))
                .filter(|_| code(&join.text) == Some(JOIN))?;
        }
        // From 0.18 on, the description has a length, and more may follow it.
        let mut after_length = reader;
        let measured = index(&mut after_length)
            .and_then(|len| join.text.get(..after_length.at.checked_add(len as usize)?));
        let places = [
            Some((&join.text[..], reader.at)),
            measured.map(|text| (text, after_length.at)),
        ];
        places.into_iter().flatten().find_map(|(text, at)| {
            [true, false].into_iter().find_map(|has_parent| {
                Self::described(&State::new(&Self::of_descriptions(has_parent)).read(text, at)?)
            })
        })
    }

    fn described(tree: &Tree) -> Option<Self> {
        type Values<'a> = HashMap<&'a str, usize>;
        type OfFields<'a> = Vec<(u64, Values<'a>)>;
        // By the object's number, in the order in which they came: its own values, and those of its fields.
        let mut kinds: Vec<(u64, Values, OfFields)> = Vec::new();
        let (mut root, mut path) = (0, Vec::<usize>::new());
        for (at, node) in tree.nodes.iter().enumerate() {
            path.retain(|&outer| tree.nodes[outer].after as usize > at);
            path.push(at);
            let ids: Vec<u64> = path
                .iter()
                .filter_map(|&it| {
                    if let Key::Id(id) = tree.keys[it] {
                        Some(id)
                    } else {
                        None
                    }
                })
                .collect();
            let Some(&kind) = ids.first() else {
                root = node.number(tree.text, 0).map_or(root, |it| it as u64);
                continue;
            };
            if kinds.iter().all(|it| it.0 != kind) {
                kinds.push((kind, Values::default(), Vec::new()));
            }
            let (_, own, fields) = kinds.iter_mut().find(|it| it.0 == kind)?;
            let values = match ids.get(1) {
                Some(&field) => {
                    if fields.iter().all(|it| it.0 != field) {
                        fields.push((field, Values::default()));
                    }
                    &mut fields.iter_mut().find(|it| it.0 == field)?.1
                }
                None => own,
            };
            if let Key::Name(name) = tree.keys[at] {
                values.insert(name, at);
            }
        }
        let number = |values: &Values, name: &str| {
            Some(
                tree.nodes[*values.get(name)?]
                    .number(tree.text, 0)
                    .filter(|&it| it >= 0.0)? as u64,
            )
        };
        let text = |values: &Values, name: &str| {
            std::str::from_utf8(tree.nodes[*values.get(name)?].text(tree.text)?).ok()
        };
        let mut types = Self {
            root,
            ..Self::default()
        };
        for (_, own, fields) in &kinds {
            // A parent is described before its children.
            let mut all = number(own, "parent")
                .and_then(|it| types.fields.get(&it))
                .cloned()
                .unwrap_or_default();
            for (_, field) in fields {
                all.push((
                    text(field, "name")?.to_owned(),
                    shape(text(field, "type")?, number(field, "child").unwrap_or(0))?,
                ));
            }
            types.fields.insert(number(own, "id")?, all);
        }
        types.fields.contains_key(&root).then_some(types)
    }
}
