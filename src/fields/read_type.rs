//! A type's fields, with what takes long to find out about them. Each is worked out once, when it is first asked for.

use std::sync::OnceLock;

use super::message_fields::MessageFields;
use super::motion::Motion;
use super::stats::{MOST_NAMES, ValueRange};
use super::tree::ValueType;
use crate::base::units::share;
use crate::game::Heading;
use crate::messages::schemas::{Layout, LayoutField, ValueRole};

/// One type of message in one direction.
pub struct ReadType {
    read: MessageFields,
    /// By group, and by field.
    motions: Vec<OnceLock<Motion>>,
    ranges: Vec<OnceLock<ValueRange>>,
    /// By the kind of waste that they mend.
    pub(super) fixes: [OnceLock<Vec<super::levers::FieldFix>>; 3],
}

impl std::ops::Deref for ReadType {
    type Target = MessageFields;

    fn deref(&self) -> &MessageFields {
        &self.read
    }
}

impl From<MessageFields> for ReadType {
    fn from(read: MessageFields) -> Self {
        Self {
            motions: vec![OnceLock::new(); read.entities.groups.len()],
            ranges: vec![OnceLock::new(); read.fields.len()],
            fixes: Default::default(),
            read,
        }
    }
}

impl ReadType {
    pub fn motion(&self, group: usize) -> &Motion {
        self.motions[group].get_or_init(|| self.find_motion(group))
    }

    pub fn range(&self, field: usize) -> ValueRange {
        *self.ranges[field].get_or_init(|| self.find_range(field))
    }

    pub fn role(&self, field: usize) -> Option<ValueRole> {
        let motion = self.motion(self.entities.histories[field].group);
        let roles = [
            (ValueRole::Position, &motion.position),
            (ValueRole::Velocity, &motion.velocity),
        ];
        let of_motion = roles
            .into_iter()
            .find(|(_, components)| components.iter().any(|it| it.0 == field));
        self.is_id(field)
            .then_some(ValueRole::Id)
            .or(of_motion.map(|it| it.0))
    }

    /// The first text of a message that never changes is its type, which must stay.
    pub(super) fn is_type_tag(&self, field: usize) -> bool {
        let is_tag = |&it: &usize| {
            self.fields[it].parent == 0
                && self.entities.histories[it].changed == 0
                && !self.fields[it].kind.is_container()
        };
        let has_header = self.messages[0].whole.body > 0;
        !has_header
            && (1..self.fields.len())
                .filter(is_tag)
                .min_by_key(|&it| self.fields[it].kind != ValueType::Text)
                == Some(field)
    }

    /// Whether a sender could leave the field out while it stays the same. A struct's header would need a mask of its own.
    pub fn may_omit(&self, field: usize) -> bool {
        let (history, groups) = (self.entities.histories[field], &self.entities.groups);
        let is_in_header =
            history.group == 0 && groups.len() > 1 && self.fields[field].is_positional;
        let is_of_state = groups[history.group].is_state;
        history.is_atomic
            && is_of_state
            && !is_in_header
            && !self.format.sends_changes()
            && !self.is_id(field)
            && !self.is_type_tag(field)
    }

    /// Whether a record that says nothing new can be left out whole. What a player sends may be input, of which each counts.
    pub(super) fn may_skip(&self, group: usize) -> bool {
        self.entities.groups[group].is_state
            && self.has_entities(group)
            && self.heading != Heading::FromPlayers
            && !self.format.sends_changes()
    }

    /// The groups of entities that have a position, and whose records can be left out.
    pub fn moving_groups(&self) -> impl Iterator<Item = usize> {
        (0..self.entities.groups.len())
            .filter(|&it| self.may_skip(it) && !self.motion(it).position.is_empty())
    }

    pub fn is_constant(&self, field: usize) -> bool {
        const FEWEST_COMPARED: u32 = 20;
        let history = self.entities.histories[field];
        // A flag or a number that is not an entity's may be that of an idle player.
        let may_be_constant =
            self.has_entities(history.group) || self.fields[field].kind == ValueType::Text;
        may_be_constant
            && self.may_omit(field)
            && history.changed == 0
            && history.compared >= FEWEST_COMPARED
    }

    /// Such as an angle: where it changes at all, it does so in many sends.
    pub(super) fn changes_often(&self, field: usize) -> bool {
        // A float that moves at all is seldom a switch, so it needs less to count.
        let least_share = if self.fields[field].kind.is_fractional() {
            0.1
        } else {
            0.33
        };
        let history = self.entities.histories[field];
        history.changed > 0
            && share(
                history.changed as usize,
                history.compared_where_changing as usize,
            ) >= least_share
    }

    /// Whether it is text from a short list, for which a small number would do.
    pub fn is_name(&self, field: usize) -> bool {
        const LEAST_REPEATS: usize = 8;
        let own = &self.fields[field];
        own.kind == ValueType::Text
            && self.range(field).distinct <= MOST_NAMES.min(own.values.len() / LEAST_REPEATS)
    }

    /// Whether a list or an object in it is called as events are. Two that are equal then both count.
    pub fn names_events(&self) -> bool {
        self.fields
            .iter()
            .any(|it| it.kind.is_container() && it.is_named_as_event())
    }

    /// Whether a field is there, or true, for one send at a time.
    fn is_momentary(&self, field: usize) -> bool {
        let (own, history) = (&self.fields[field], self.entities.histories[field]);
        let parent = &self.fields[own.parent];
        // Protobuf and structs leave out a zero or a whole field by rules of their own, and a kind of entity may have fields that others lack.
        let is_seldom_there = own.values.len() * 4 < parent.values.len()
            && (history.group == 0
                || history.compared as usize * 2 < own.values.len()
                || own.repeats());
        let times_true = || {
            own.values
                .iter()
                .filter(|&&at| self.node(at).number(&self.whole(at).text, 0) == Some(1.0))
                .count()
        };
        is_seldom_there && !own.is_positional
            || own.kind == ValueType::Bool && (1..=history.changed as usize).contains(&times_true())
    }

    /// Whether something would be lost with a message: events beside the entities or inside them, or a change that is sent once.
    pub fn holds_events(&self) -> bool {
        let (histories, groups) = (&self.entities.histories, &self.entities.groups);
        let is_list = |field: usize| {
            self.fields[field].repeats()
                && histories[field].is_listed
                && histories[field].group == 0
                && histories[self.fields[field].parent].changed > 0
        };
        let comes_once = |group: usize| self.has_entities(group) && !groups[group].is_state;
        self.format.sends_changes()
            || self.names_events()
            || (1..self.fields.len()).any(|it| is_list(it) || self.is_momentary(it))
            || (0..groups.len()).any(comes_once)
    }

    /// Whether it tells of entities again and again, or of one that moves.
    pub fn is_state(&self) -> bool {
        (0..self.entities.groups.len()).any(|it| self.may_skip(it))
            || !self.motion(0).velocity.is_empty()
    }

    /// An inferred layout as a profile would declare it, with the roles that were found.
    pub fn layout_to_declare(&self) -> Option<Layout> {
        fn set_roles(fields: &mut [LayoutField], start: &str, read: &ReadType) {
            for field in fields {
                let path = format!("{start}{}", field.name);
                field.role = read
                    .fields
                    .iter()
                    .position(|it| it.path == path)
                    .and_then(|it| read.role(it));
                set_roles(&mut field.fields, &format!("{path}[]."), read);
            }
        }
        let mut layout = self.layout().filter(|_| self.is_inferred)?.clone();
        set_roles(&mut layout.fields, "", self);
        Some(layout)
    }
}
