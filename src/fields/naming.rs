//! Gives each field its path. A key from a payload is shown only if the census of words finds that it is no id.

use foldhash::{HashMap, HashSet};

use super::message_fields::MessageFields;
use super::table::Step;
use super::tree::ValueType;
use crate::capture::{Capture, LinkId};
use crate::messages::names::{ID, LayoutHash, WordCensus, is_collection};

/// The keys that are rare, or are no words.
pub const OTHER_KEYS: &str = "(other keys)";
/// The bytes around a message's values: its header, brackets and counts.
pub const FRAMING: &str = "(framing)";
/// A key in fewer messages may be something that a player wrote.
const LEAST_MESSAGES: usize = 3;

/// A key is compared with its neighbours only if they hold the same class of value.
fn class(kind: ValueType) -> ValueType {
    if kind.is_fractional() {
        ValueType::Int
    } else {
        kind
    }
}

impl MessageFields {
    /// A key that the records of several entities have is part of their type, and nobody's name.
    fn is_member_of_entities(&self, field: usize) -> bool {
        const FEWEST_ENTITIES: usize = 3;
        let (own, group) = (&self.fields[field], self.entities.histories[field].group);
        let mut ids = HashSet::default();
        let mut enough = own
            .values
            .iter()
            .map(|&at| &self.entities.all[self.node(at).entity as usize].id)
            .filter(|&id| ids.insert(id));
        self.entities.groups[group].field == own.parent && enough.nth(FEWEST_ENTITIES - 1).is_some()
    }

    /// Marks the keys whose place shows that they are ids, and gives a shape to those that may be. Many a field shares its
    /// class of value with the next, so they have one only if at least half of the keys with such values are not ordinary.
    fn find_tables(&mut self) -> Vec<Option<LayoutHash>> {
        let mut leads: HashMap<_, i32> = HashMap::default();
        for field in &self.fields[1..] {
            let is_ordinary = matches!(&field.step, Step::Word(word) if word.is_ordinary());
            *leads.entry((field.parent, class(field.kind))).or_default() +=
                if is_ordinary { -1 } else { 1 };
        }
        let count = self.fields.len();
        let shape = |position: usize| {
            let parent = self.fields[position].parent;
            let is_member = matches!(self.fields[position].step, Step::Word(_))
                && self.is_member_of_entities(position);
            let holds_only_records = leads
                .keys()
                .all(|it| it.0 != parent || it.1 == ValueType::Record);
            let field = &mut self.fields[position];
            let (Step::Word(word), false) = (&mut field.step, is_member) else {
                return None;
            };
            if holds_only_records || is_collection(&self.plain_names[parent]) {
                word.take_for_id();
            }
            let is_open = !word.is_ordinary() && leads[&(parent, class(field.kind))] >= 0;
            is_open.then(|| LayoutHash::of((&*self.name, parent, class(field.kind))))
        };
        (0..count).map(shape).collect()
    }

    /// The links on which a field was sent, each with its number of messages.
    fn uses(&self, field: usize) -> Vec<(LinkId, usize)> {
        let link = |message: u32| self.messages[message as usize].link;
        let by_link = self.fields[field]
            .values
            .chunk_by(|a, b| link(a.message) == link(b.message));
        by_link
            .map(|it| {
                (
                    link(it[0].message),
                    it.chunk_by(|a, b| a.message == b.message).count(),
                )
            })
            .collect()
    }
}

pub(super) fn name_fields(capture: &Capture, links: &[LinkId], types: &mut [MessageFields]) {
    let shapes: Vec<Vec<Option<LayoutHash>>> =
        types.iter_mut().map(MessageFields::find_tables).collect();
    let (speakers, mut census, mut users) = (
        capture.speakers_of(links),
        WordCensus::default(),
        HashMap::default(),
    );
    for (position, (of_type, shapes)) in types.iter().zip(&shapes).enumerate() {
        for (at, field) in of_type.fields.iter().enumerate() {
            if let Step::Word(word) = &field.step {
                let uses = of_type.uses(at);
                uses.iter().for_each(|(link, count)| {
                    census.add(speakers[link], word, shapes[at].into_iter(), *count as u64)
                });
                users.extend(
                    uses.iter()
                        .find(|it| it.1 >= LEAST_MESSAGES)
                        .map(|it| ((position, at), speakers[&it.0])),
                );
            }
        }
    }
    let ruling = capture.rule_on(census);
    for (position, of_type) in types.iter_mut().enumerate() {
        for at in 0..of_type.fields.len() {
            let (field, outer) = (
                &of_type.fields[at],
                &of_type.fields[of_type.fields[at].parent],
            );
            let key = match &field.step {
                Step::Name(name) => Some(name.clone()),
                Step::Word(word) => Some(
                    users
                        .get(&(position, at))
                        .map_or(OTHER_KEYS.to_owned(), |&by| {
                            crate::base::show::inert(&ruling.word(by, word))
                        }),
                ),
                Step::Any => Some(ID.to_owned()),
                Step::Other => Some(OTHER_KEYS.to_owned()),
                Step::Root | Step::Index(_) | Step::Items => None,
            };
            let start = if field.parent == 0 { "" } else { &outer.path };
            let path = match (&field.step, &key) {
                (Step::Root, _) => FRAMING.to_owned(),
                (Step::Index(place), _) => format!("{start}[{place}]"),
                (_, None) => format!("{start}[]"),
                (_, Some(key)) if start.is_empty() => key.clone(),
                (_, Some(key)) => format!("{start}.{key}"),
            };
            let key = key.or(outer.key.clone());
            (of_type.fields[at].path, of_type.fields[at].key) = (path, key);
        }
    }
}
