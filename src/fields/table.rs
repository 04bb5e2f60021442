//! The fields of one type of message: each place in its tree, with every value that was sent there.

use crate::messages::names::{Meaning, meaning};
use foldhash::HashMap;

use super::tree::{Key, Node, Tree, ValueType, children, place_name};
use crate::messages::names::{Word, WordClass, WordPosition, as_word, is_collection, look};

/// Of one type. Past them, values count toward their container.
const MOST_FIELDS: usize = 2048;

/// A message among those of its type, and a node in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeAt {
    pub message: u32,
    pub node: u32,
}

/// How a field is reached from its container.
#[derive(Clone)]
pub(super) enum Step {
    Root,
    Name(String),
    /// A key from the payload, which may yet turn out to be somebody's name.
    Word(Word),
    /// One place of a list whose places each have a meaning.
    Index(u32),
    Items,
    /// Any key of a table by id.
    Any,
    /// Keys that are no words.
    Other,
}

/// One place in a type of message.
pub struct Field {
    pub parent: usize,
    pub(super) step: Step,
    /// As it may be shown. These two are set once all keys have been ruled on.
    pub path: String,
    pub key: Option<String>,
    /// The widest among its values.
    pub kind: ValueType,
    /// In the order in which they were sent.
    pub values: Vec<NodeAt>,
    /// It is found by its place, so that leaving it out needs a mask.
    pub(super) is_positional: bool,
}

impl Field {
    /// By its own key, or for an item by that of its list.
    pub fn is_named_as_event(&self) -> bool {
        let key = self
            .path
            .trim_end_matches(['[', ']', '*', '.'])
            .rsplit('.')
            .next();
        key.and_then(meaning) == Some(Meaning::Event)
    }

    /// In lower case. It may be private.
    pub(super) fn plain_name(&self, trees: &[Tree]) -> String {
        match self.step {
            Step::Name(_) | Step::Word(_) | Step::Index(_) => trees
                [self.values[0].message as usize]
                .key_name(self.values[0].node as usize)
                .to_lowercase(),
            _ => String::new(),
        }
    }

    pub(super) fn repeats(&self) -> bool {
        matches!(self.step, Step::Items | Step::Any)
    }
}

pub(super) fn node<'a>(trees: &'a [Tree], at: NodeAt) -> &'a Node {
    &trees[at.message as usize].nodes[at.node as usize]
}

/// The values under one key, before it is known whether that key is a field.
struct Column<'a> {
    key: Key<'a>,
    kind: ValueType,
    values: Vec<NodeAt>,
}

/// Sets each node's field too. A tree with no nodes is a message that did not fit.
pub(super) fn fields(trees: &mut [Tree], are_names_sent: bool) -> Vec<Field> {
    let roots = (0..).zip(&*trees).filter(|it| !it.1.nodes.is_empty());
    let values: Vec<NodeAt> = roots
        .map(|(message, _)| NodeAt { message, node: 0 })
        .collect();
    let Some(kind) = values.first().map(|&it| node(trees, it).kind) else {
        return Vec::new();
    };
    let mut fields = vec![Field {
        parent: 0,
        step: Step::Root,
        path: String::new(),
        key: None,
        kind,
        values,
        is_positional: false,
    }];
    let mut next = 0;
    while next < fields.len() {
        let inner = if fields[next].kind.is_container() {
            inner_fields(trees, &fields[next], next, are_names_sent)
        } else {
            Vec::new()
        };
        let has_room = fields.len() + inner.len() <= MOST_FIELDS;
        for at in &fields[next].values {
            let nodes = &mut trees[at.message as usize].nodes;
            let end = if has_room {
                at.node + 1
            } else {
                nodes[at.node as usize].after
            };
            nodes[at.node as usize..end as usize]
                .iter_mut()
                .for_each(|it| it.field = next as u32);
        }
        fields.extend(inner.into_iter().filter(|_| has_room));
        next += 1;
    }
    fields
}

/// What a container's instances hold.
struct Contents<'a> {
    columns: Vec<Column<'a>>,
    /// The fewest and the most values in one instance.
    lens: [usize; 2],
    /// Its containers are like a call's arguments, and not like the things in a list.
    are_arguments: bool,
}

impl<'a> Contents<'a> {
    fn of(trees: &[Tree<'a>], container: &Field) -> Self {
        /// Places past this are never a tuple's.
        const LONGEST_TUPLE: u32 = 48;
        let (mut columns, mut positions, mut lens) =
            (Vec::<Column>::new(), HashMap::default(), [usize::MAX, 0]);
        for at in container
            .values
            .iter()
            .filter(|&&it| node(trees, it).kind.is_container())
        {
            let (tree, mut len) = (&trees[at.message as usize], 0);
            for child in children(&tree.nodes, at.node as usize) {
                let kind = tree.nodes[child].kind;
                let (key, variant) = match tree.keys[child] {
                    Key::Id(_) => (Key::Id(0), None),
                    Key::Item(place) => (
                        Key::Item(place.min(LONGEST_TUPLE)),
                        Some(kind.is_container().then_some(ValueType::List)),
                    ),
                    // Types of two scenes may share a row, and then a place.
                    key @ Key::Place(_) => (
                        key,
                        Some(Some(if matches!(kind, ValueType::Float(_)) {
                            ValueType::Decimal
                        } else {
                            kind
                        })),
                    ),
                    key => (key, None),
                };
                let position = *positions.entry((key, variant)).or_insert_with(|| {
                    columns.push(Column {
                        key,
                        kind,
                        values: Vec::new(),
                    });
                    columns.len() - 1
                });
                columns[position].kind = columns[position].kind.max(kind);
                columns[position].values.push(NodeAt {
                    node: child as u32,
                    ..*at
                });
                len += 1;
            }
            lens = [lens[0].min(len), lens[1].max(len)];
        }
        if lens[1] > LONGEST_TUPLE as usize {
            lens[0] = 0;
        }
        let are_arguments = Self::are_arguments(trees, &columns, container);
        Self {
            columns,
            lens,
            are_arguments,
        }
    }

    /// A few containers that follow a message's name, that start differently, or among which is a list of records.
    fn are_arguments(trees: &[Tree], columns: &[Column], container: &Field) -> bool {
        const MOST_ARGUMENTS: usize = 10;
        let start = |column: &Column| {
            column.values.iter().find_map(|at| {
                let tree = &trees[at.message as usize];
                let first = children(&tree.nodes, at.node as usize).next()?;
                Some((
                    tree.keys[first],
                    tree.nodes[first].kind == ValueType::Record,
                ))
            })
        };
        if columns.len() > MOST_ARGUMENTS {
            return false;
        }
        let containers = columns.iter().filter(|it| it.kind.is_container());
        let starts: Vec<(Key, bool)> = containers.filter_map(start).collect();
        let is_call = matches!(container.step, Step::Root)
            && columns.first().is_some_and(|it| it.kind == ValueType::Text);
        is_call
            || starts.contains(&(Key::Item(0), true))
            || starts.iter().any(|it| it.0 != starts[0].0)
    }

    fn holds_only(&self, test: impl Fn(ValueType) -> bool) -> bool {
        self.columns
            .iter()
            .all(|it| it.kind == ValueType::Null || test(it.kind))
    }

    /// A list of one length is a tuple, unless it holds like records. In any other, values beside records keep their places.
    fn step_of_item(&self, column: &Column, place: u32, container: ValueType) -> Step {
        let is_mixed =
            !self.holds_only(ValueType::is_container) && !self.holds_only(|it| !it.is_container());
        let containers = self
            .columns
            .iter()
            .filter(|it| it.kind.is_container())
            .count();
        let is_tuple = match column.kind.is_container() {
            true => self.lens[0] == self.lens[1] && (containers == 1 || self.are_arguments),
            false => self.lens[0] == self.lens[1] || is_mixed,
        };
        if is_tuple && container != ValueType::Repeated {
            Step::Index(place)
        } else {
            Step::Items
        }
    }

    /// Whether its keys are those of a table of like things, such as players by their ids.
    fn is_table(&self, trees: &[Tree], container: &Field) -> bool {
        /// No record has so many fields.
        const MOST_KEYS: usize = 256;
        let first_key = |column: &Column| {
            let (tree, at) = (
                &trees[column.values[0].message as usize],
                column.values[0].node as usize,
            );
            children(&tree.nodes, at)
                .next()
                .map(|child| tree.keys[child])
        };
        let first_keys: Vec<Key> = self.columns.iter().filter_map(first_key).collect();
        let are_alike = first_keys
            .iter()
            .filter(|&it| Some(it) == first_keys.first())
            .count()
            * 2
            > first_keys.len();
        let come_and_go = self.columns.len() > self.lens[1];
        let is_odd = |it: &&Column| match it.key {
            Key::Sent(key) => as_word(key).is_none_or(|it| {
                look(it) != WordClass::Ordinary || it.contains(|it: char| it.is_ascii_digit())
            }),
            _ => true,
        };
        let are_odd = self.columns.iter().filter(is_odd).count() * 2 > self.columns.len();
        let holds_records = self.holds_only(|it| it == ValueType::Record)
            || come_and_go && self.holds_only(ValueType::is_container);
        let is_listed = is_collection(&container.plain_name(trees))
            && self
                .columns
                .iter()
                .all(|it| it.kind.is_container() == self.columns[0].kind.is_container());
        self.columns.len() > MOST_KEYS || are_odd && (is_listed || holds_records && are_alike)
    }
}

fn inner_fields(
    trees: &[Tree],
    container: &Field,
    parent: usize,
    are_names_sent: bool,
) -> Vec<Field> {
    /// Small numbers that are always there are the keys of a record.
    const MOST_NUMBERED: usize = 32;
    let contents = Contents::of(trees, container);
    let is_table = contents.is_table(trees, container);
    let step = |column: &Column| match column.key {
        Key::Item(place) => contents.step_of_item(column, place, container.kind),
        Key::Name(name) => Step::Name(crate::base::show::inert(name)),
        Key::Place(place) => Step::Name(place_name(column.kind, place)),
        Key::SentNumber(number @ 0..256)
            if !is_table && contents.columns.len() <= MOST_NUMBERED =>
        {
            Step::Name(number.to_string())
        }
        Key::Sent(key) if !is_table && !key.iter().all(u8::is_ascii_digit) => match as_word(key) {
            Some(word) if look(word) == WordClass::Secret => Step::Any,
            Some(word) => Step::Word(Word::new(WordPosition::Key, word)),
            None => Step::Other,
        },
        _ => Step::Any,
    };
    let steps: Vec<Step> = contents.columns.iter().map(step).collect();
    let mut fields: Vec<Field> = Vec::new();
    for (
        Column {
            key,
            kind,
            mut values,
        },
        step,
    ) in contents.columns.into_iter().zip(steps)
    {
        let is_shared = matches!(step, Step::Items | Step::Any | Step::Other);
        match fields.iter_mut().find(|it| {
            is_shared && std::mem::discriminant(&it.step) == std::mem::discriminant(&step)
        }) {
            Some(field) => {
                field.kind = field.kind.max(kind);
                field.values.append(&mut values);
            }
            None => {
                let is_positional = matches!(step, Step::Index(_))
                    || matches!(key, Key::Name(_) | Key::Place(_)) && !are_names_sent;
                fields.push(Field {
                    parent,
                    step,
                    path: String::new(),
                    key: None,
                    kind,
                    values,
                    is_positional,
                });
            }
        }
    }
    fields.iter_mut().for_each(|it| it.values.sort());
    fields
}
