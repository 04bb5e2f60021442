//! One type of message in one direction, read into its fields.

use std::sync::Arc;

use rayon::prelude::*;

use super::detect::{self, Detected};
use super::entities::Entities;
use super::readers::{Format, State, StateTypes};
use super::source::Sent;
use super::table::{self, Field, NodeAt};
use super::tree::{Node, Tree};
use crate::capture::LinkId;
use crate::game::Heading;
use crate::messages::schemas::{Layout, LayoutField, Schemas, ValueRole};
use crate::messages::{Encoding, WholeMessage};

/// A sample of one type's messages, with their values by field and by entity.
pub struct MessageFields {
    pub heading: Heading,
    pub name: Arc<str>,
    pub(super) format: Format,
    /// Its structure is a guess, which must decide no verdict.
    pub is_inferred: bool,
    /// By link, then by time.
    pub messages: Vec<Sent>,
    /// By message. Empty for one that did not fit.
    pub nodes: Vec<Vec<Node>>,
    /// Each comes after its container. The first is the message itself.
    pub fields: Vec<Field>,
    pub entities: Entities,
    /// By field, in lower case. They may be private.
    pub(super) plain_names: Vec<String>,
}

/// The types that each link's join described. Only Colyseus has them.
pub(super) type Joins = Vec<(LinkId, StateTypes)>;

pub(super) fn joins(messages: &[Sent]) -> Joins {
    let joins = messages
        .iter()
        .filter(|it| it.whole.encoding == Encoding::Colyseus && !it.whole.kind.is_message());
    joins
        .filter_map(|it| Some((it.link, StateTypes::of_join(&it.whole)?)))
        .collect()
}

/// The trees of Colyseus's messages, by their positions among all. Each needs those before it, whatever their type.
pub(super) fn state_trees<'a>(messages: &'a [Sent], joins: &'a Joins) -> Vec<Option<Tree<'a>>> {
    let mut states: Vec<(LinkId, State)> = joins
        .iter()
        .map(|(link, types)| (*link, State::new(types)))
        .collect();
    let read = |it: &'a Sent| {
        let is_state = it.whole.encoding == Encoding::Colyseus && it.whole.kind.is_message();
        states
            .iter_mut()
            .find(|state| is_state && state.0 == it.link)?
            .1
            .read(&it.whole.text, 1)?
            .finish()
    };
    messages.iter().map(read).collect()
}

/// `messages` are of one type. A struct is inferred from the link that has most of them.
pub(super) fn find_format(
    messages: &[&Sent],
    schemas: &Schemas,
    may_infer: bool,
) -> Option<Detected> {
    let all: Vec<&WholeMessage> = messages.iter().map(|it| &it.whole).collect();
    let busiest = messages
        .chunk_by(|a, b| a.link == b.link)
        .max_by_key(|it| it.len())
        .filter(|_| may_infer);
    let of_one_link: Vec<&WholeMessage> =
        busiest.into_iter().flatten().map(|it| &it.whole).collect();
    detect::format(&messages.first()?.name, &all, &of_one_link, schemas)
}

/// The names of a layout's fields that have this role.
pub(super) fn with_role(format: &Format, role: ValueRole) -> Vec<&str> {
    fn add<'a>(fields: &'a [LayoutField], role: ValueRole, names: &mut Vec<&'a str>) {
        for field in fields {
            names.extend((field.role == Some(role)).then_some(field.name.as_str()));
            add(&field.fields, role, names);
        }
    }
    let mut names = Vec::new();
    if let Format::Layout(layout) = format {
        add(&layout.fields, role, &mut names);
    }
    names
}

impl MessageFields {
    /// Each message comes with its tree, if that could not be read by itself.
    pub(super) fn read(
        heading: Heading,
        given: Vec<(&Sent, Option<Tree>)>,
        schemas: &Schemas,
        may_infer: bool,
    ) -> Option<Self> {
        let (sent, read): (Vec<&Sent>, Vec<Option<Tree>>) = given.into_iter().unzip();
        let Detected {
            format,
            is_inferred,
        } = find_format(&sent, schemas, may_infer)?;
        let tree = |(tree, message): (_, _)| {
            Option::or_else(tree, || format.read(message)).unwrap_or_else(|| Tree::new(&[]))
        };
        let wholes: Vec<&WholeMessage> = sent.iter().map(|it| &it.whole).collect();
        let mut trees: Vec<Tree> = read
            .into_par_iter()
            .zip(wholes)
            .with_min_len(64)
            .map(tree)
            .collect();
        let are_names_sent = matches!(format, Format::Protobuf { .. })
            || matches!(format.encoding(), Encoding::Colyseus | Encoding::Photon);
        let fields = Some(table::fields(&mut trees, are_names_sent)).filter(|it| it.len() > 1)?;
        let messages: Vec<Sent> = sent.into_iter().cloned().collect();
        let entities = Entities::follow(
            &mut trees,
            &messages,
            &fields,
            &with_role(&format, ValueRole::Id),
        );
        let plain_names = fields.iter().map(|it| it.plain_name(&trees)).collect();
        let nodes = trees.into_iter().map(|it| it.nodes).collect();
        Some(Self {
            heading,
            name: messages[0].name.clone(),
            format,
            is_inferred,
            messages,
            nodes,
            fields,
            entities,
            plain_names,
        })
    }

    pub fn encoding_name(&self) -> &'static str {
        self.format.name()
    }

    pub fn is_json(&self) -> bool {
        matches!(self.format, Format::Json)
    }

    pub fn layout(&self) -> Option<&Layout> {
        match &self.format {
            Format::Layout(layout) => Some(layout),
            _ => None,
        }
    }

    pub fn node(&self, at: NodeAt) -> &Node {
        &self.nodes[at.message as usize][at.node as usize]
    }

    pub fn whole(&self, at: NodeAt) -> &WholeMessage {
        &self.messages[at.message as usize].whole
    }

    pub fn is_id(&self, field: usize) -> bool {
        self.entities.groups[self.entities.histories[field].group].id_field == Some(field)
    }

    /// Whether a group tells of several things. The messages themselves may be about just one.
    pub fn has_entities(&self, group: usize) -> bool {
        let mut own = self.entities.all.iter().filter(|it| it.group == group);
        group > 0
            || own
                .next()
                .is_some_and(|first| own.next().is_some_and(|it| it.link == first.link))
    }
}
