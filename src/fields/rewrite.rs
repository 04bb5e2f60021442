//! Writes one link's messages again as a sender with some levers would. It keeps what the player was last sent of each entity.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use super::costs::{Costs, write_rounded};
use super::levers::FieldLever;
use super::pattern::FieldPattern;
use super::read_type::ReadType;
use super::stats::bits_for;
use super::table::{NodeAt, Step};
use super::tree::{Node, ValueType, children};
use crate::base::units::{Nanos, SECOND, seconds};
use crate::messages::Encoding;
use crate::messages::schemas::ValueRole;

/// An entity that was not sent for this long is gone, and is new if it comes back.
const FORGOTTEN_AFTER: Nanos = SECOND;
/// Godot's "on change" has a mask of eight bytes in each entry, on top of what "always" has.
const GODOT_MASK_LEN: usize = 8;

/// What the levers do to one field.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct FieldPlan {
    /// Its step, and the bytes that a number of steps takes.
    rounding: Option<(f64, usize)>,
    is_numbered: bool,
    saved_on_key: usize,
    is_left_out_if_same: bool,
    /// Dead reckoning sends its entity when it changes.
    forces_send: bool,
}

/// What the levers do to one type.
#[derive(PartialEq)]
pub(super) struct Plan {
    pub fields: Vec<FieldPlan>,
    sends_changes: bool,
    sends_constants_once: bool,
    /// The distance, and the seconds between refreshes.
    pub reckoning: Option<(f64, f64)>,
    pub radius: Option<f64>,
}

impl Plan {
    /// `None` where the levers change nothing.
    pub(super) fn new(read: &ReadType, levers: &[&FieldLever]) -> Option<Self> {
        let has = |lever: FieldLever| levers.contains(&&lever);
        let moves = || read.moving_groups().next().is_some();
        let reckoning = levers.iter().find_map(|it| match **it {
            FieldLever::DeadReckon {
                distance,
                refresh_seconds,
            } => moves().then_some((distance, refresh_seconds)),
            _ => None,
        });
        let radius = levers.iter().find_map(|it| {
            if let FieldLever::Interest(radius, _) = **it {
                moves().then_some(radius)
            } else {
                None
            }
        });
        let (sends_changes, sends_constants_once) =
            (has(FieldLever::ChangedOnly), has(FieldLever::ConstantsOnce));
        let plan = |field: usize| {
            let own = &read.fields[field];
            let step = levers.iter().rev().find_map(|it| match it {
                FieldLever::Quantise(pattern, step)
                    if own.kind.is_fractional() && read.is_named(field, pattern) =>
                {
                    Some(*step)
                }
                _ => None,
            });
            let width = |step: f64| {
                Some(
                    bits_for(
                        read.range(field)
                            .limits
                            .map(|[low, high]| (high - low) / step + 1.0)?,
                    )
                    .div_ceil(8)
                    .max(1) as usize,
                )
            };
            let letters = if matches!(own.step, Step::Word(_)) && has(FieldLever::ShortKeys) {
                read.plain_names[field].len()
            } else {
                0
            };
            FieldPlan {
                rounding: step.and_then(|step| Some((step, width(step)?))),
                is_numbered: has(FieldLever::TextAsNumbers) && read.is_name(field),
                saved_on_key: Costs::of(&read.format).saved_on_key(letters),
                is_left_out_if_same: sends_changes && read.may_omit(field)
                    || sends_constants_once && read.is_constant(field),
                forces_send: reckoning.is_some()
                    && read.entities.histories[field].is_atomic
                    && read.role(field).is_none()
                    && !read.changes_often(field),
            }
        };
        let fields: Vec<FieldPlan> = (0..read.fields.len()).map(plan).collect();
        let is_idle = reckoning.is_none()
            && radius.is_none()
            && fields.iter().all(|it| *it == FieldPlan::default());
        (!is_idle).then_some(Self {
            fields,
            sends_changes,
            sends_constants_once,
            reckoning,
            radius,
        })
    }
}

impl ReadType {
    /// `position` also stands for whatever was found to be one.
    pub fn is_named(&self, field: usize, pattern: &str) -> bool {
        let has_role = |role: ValueRole| {
            pattern.eq_ignore_ascii_case(&role.to_string()) && self.role(field) == Some(role)
        };
        FieldPattern::new(pattern).covers(&self.fields[field].path)
            || has_role(ValueRole::Position)
            || has_role(ValueRole::Velocity)
    }

    /// With zeros for the axes that it lacks.
    pub fn point(
        &self,
        record: NodeAt,
        components: &[super::motion::Component],
    ) -> Option<[f64; 3]> {
        let mut point = [0.0; 3];
        point
            .iter_mut()
            .zip(self.numbers(record, components))
            .for_each(|(axis, number)| *axis = number);
        Some(point).filter(|it| !components.is_empty() && it.iter().all(|it| it.is_finite()))
    }
}

pub(super) fn distance(a: [f64; 3], b: [f64; 3]) -> f64 {
    a.iter()
        .zip(b)
        .map(|(a, b)| (a - b).powi(2))
        .sum::<f64>()
        .sqrt()
}

/// What the player knows of one entity.
#[derive(Clone, Copy)]
struct Known {
    seen: Nanos,
    /// As last sent: the tick, the position, and its change in a tick.
    tick: u32,
    position: [f64; 3],
    drift: [f64; 3],
}

/// The sender of one link.
pub(super) struct Rewriter<'a> {
    read: &'a ReadType,
    plan: &'a Plan,
    costs: Costs,
    /// By group.
    may_skip: Vec<bool>,
    known: HashMap<u32, Known>,
    /// By entity and field, a hash of the value that was last sent.
    sent: HashMap<(u32, u32), u64>,
    /// Of the message that is being written.
    message: usize,
    player: Option<[f64; 3]>,
    out: Vec<u8>,
}

impl<'a> Rewriter<'a> {
    pub(super) fn new(read: &'a ReadType, plan: &'a Plan) -> Self {
        let may_skip = (0..read.entities.groups.len())
            .map(|it| read.may_skip(it))
            .collect();
        Self {
            read,
            plan,
            costs: Costs::of(&read.format),
            may_skip,
            known: HashMap::default(),
            sent: HashMap::default(),
            message: 0,
            player: None,
            out: Vec::new(),
        }
    }

    /// Empty if the message need not be sent. `player` is where the player's own entity is.
    pub(super) fn message(&mut self, message: usize, player: Option<[f64; 3]>) -> &[u8] {
        (self.message, self.player) = (message, player);
        self.out.clear();
        self.node(0, false);
        &self.out
    }

    fn nodes(&self) -> &'a [Node] {
        &self.read.nodes[self.message]
    }

    fn copy(&mut self, from: u32, to: u32) {
        self.out.extend(crate::base::bytes::within(
            &self.read.messages[self.message].whole.text,
            from as usize..to as usize,
        ));
    }

    /// Returns whether it tells the player anything new.
    fn node(&mut self, at: usize, is_new: bool) -> bool {
        let field = self.nodes()[at].field as usize;
        let group = self.read.entities.histories[field].group;
        match self.read.entities.groups[group].field == field && (field > 0 || at == 0) {
            true => self.record(at, group),
            false => self.value(at, is_new),
        }
    }

    fn record(&mut self, at: usize, group: usize) -> bool {
        let (read, plan, entity) = (self.read, self.plan, self.nodes()[at].entity);
        let (time, tick) = (
            read.messages[self.message].whole.time,
            read.entities.ticks[self.message],
        );
        let (here, may_skip) = (
            NodeAt {
                message: self.message as u32,
                node: at as u32,
            },
            self.may_skip[group],
        );
        let position = (may_skip && (plan.reckoning.is_some() || plan.radius.is_some()))
            .then(|| read.point(here, &read.motion(group).position))
            .flatten();
        if let Some(((position, player), radius)) = position.zip(self.player).zip(plan.radius)
            && distance(position, player) > radius
        {
            self.known.remove(&entity);
            return false;
        }
        let last = self
            .known
            .get(&entity)
            .copied()
            .filter(|it| time - it.seen <= FORGOTTEN_AFTER.max(2 * read.entities.tick));
        if let Some((last, position)) = last.zip(position)
            && self.is_predicted(at, last, position, tick)
        {
            self.known.insert(entity, Known { seen: time, ..last });
            return false;
        }
        let position = position.unwrap_or_default();
        let drift = match plan
            .reckoning
            .and_then(|_| read.point(here, &read.motion(group).velocity))
        {
            Some(velocity) => velocity.map(|it| it * read.motion(group).per_tick),
            // Without a velocity, the player goes by the last two positions.
            None => std::array::from_fn(|axis| {
                last.map_or(0.0, |it| {
                    (position[axis] - it.position[axis]) / f64::from((tick - it.tick).max(1))
                })
            }),
        };
        self.known.insert(
            entity,
            Known {
                seen: time,
                tick,
                position,
                drift,
            },
        );
        let start = self.out.len();
        if !self.value(at, last.is_none()) && plan.sends_changes && may_skip {
            self.out.truncate(start);
            return false;
        }
        self.add_overheads(at, group, last.is_none());
        true
    }

    fn is_predicted(&self, at: usize, last: Known, position: [f64; 3], tick: u32) -> bool {
        let Some((most, refresh_seconds)) = self.plan.reckoning else {
            return false;
        };
        let (ticks, text) = (
            f64::from(tick - last.tick),
            &self.read.messages[self.message].whole.text,
        );
        let predicted = std::array::from_fn(|axis| last.position[axis] + last.drift[axis] * ticks);
        let has_changed = |it: &Node| {
            self.plan.fields[it.field as usize].forces_send
                && self.sent.get(&(it.entity, it.field)) != Some(&self.hash(it, text))
        };
        (ticks + 0.5) * seconds(self.read.entities.tick) < refresh_seconds
            && distance(predicted, position) <= most
            && !self.nodes()[at..self.nodes()[at].after as usize]
                .iter()
                .any(has_changed)
    }

    /// A mask for fields that go by their place, and for a new entity the id that will one day say that it is gone.
    fn add_overheads(&mut self, at: usize, group: usize, is_new: bool) {
        let (read, plan, nodes) = (self.read, self.plan, self.nodes());
        let inside = || nodes[at + 1..nodes[at].after as usize].iter();
        let is_masked = |it: &&Node| {
            read.fields[it.field as usize].is_positional
                && plan.fields[it.field as usize].is_left_out_if_same
        };
        let masked = inside()
            .filter(|it| it.entity == nodes[at].entity)
            .filter(is_masked)
            .count();
        let id =
            inside().find(|it| Some(it.field as usize) == read.entities.groups[group].id_field);
        let id_len = id.map_or(nodes[at].value_at - nodes[at].start, |it| {
            it.value_end - it.value_at
        }) as usize;
        let is_sync = read.format.encoding() == Encoding::Godot4Sync;
        let mask_len = match masked {
            1.. if plan.sends_changes && is_sync => GODOT_MASK_LEN,
            // In text, a byte takes up to three digits and a comma.
            1.. if plan.sends_changes => {
                masked.div_ceil(8) * if self.costs == Costs::Json { 3 } else { 1 }
            }
            // Constants go in a record of their own, with the id again.
            1.. if is_new && plan.sends_constants_once && !is_sync => id_len,
            _ => 0,
        };
        let needs_farewell = is_new
            && group > 0
            && self.may_skip[group]
            && (plan.sends_changes || plan.reckoning.is_some());
        self.out.resize(
            self.out.len() + mask_len + if needs_farewell { id_len + 1 } else { 0 },
            b'0',
        );
    }

    /// Of the value as it would be sent, so that what rounds to the same is the same.
    fn hash(&self, node: &Node, text: &[u8]) -> u64 {
        let hasher = FixedState::with_seed(0);
        match self.plan.fields[node.field as usize].rounding {
            Some((step, _)) => node.numbers(text).fold(0, |hash, it| {
                hasher.hash_one((hash, (it / step).round() as i64))
            }),
            None => hasher.hash_one(node.value(text)),
        }
    }

    fn value(&mut self, at: usize, is_new: bool) -> bool {
        let (node, read) = (&self.nodes()[at], self.read);
        let (plan, text) = (
            self.plan.fields[node.field as usize],
            &read.messages[self.message].whole.text,
        );
        let mut is_news = !read.is_id(node.field as usize)
            && read.entities.histories[node.field as usize].is_atomic;
        if plan.is_left_out_if_same || plan.forces_send {
            let hash = self.hash(node, text);
            is_news = self.sent.insert((node.entity, node.field), hash) != Some(hash) || is_new;
            if plan.is_left_out_if_same && !is_news {
                return false;
            }
            // Protobuf leaves a zero out, but a change to zero must be told.
            if node.bytes().is_empty() && plan.is_left_out_if_same && !is_new {
                self.out.extend([0, 0]);
            }
        } else if node.field > 0
            && self.plan.sends_changes
            && read.entities.histories[node.field as usize].group == 0
        {
            is_news &= !read.is_type_tag(node.field as usize);
        }
        let start = self.out.len();
        self.copy(node.start, node.value_at);
        if plan.saved_on_key > 0 && self.out.len() > start {
            // The key's end stays, with a letter that tells it from the others.
            self.out
                .drain(start..(start + plan.saved_on_key).min(self.out.len()));
            self.out
                .get_mut(start)
                .into_iter()
                .for_each(|it| *it = node.field as u8);
        }
        if node.kind.is_container() {
            is_news |= self.members(at, is_new) || is_new;
            let is_emptied = !is_news && node.after as usize > at + 1 && self.is_needless(at);
            if is_emptied {
                self.out.truncate(start);
                return false;
            }
        } else {
            self.leaf(node, plan, text);
        }
        self.copy(node.value_end, node.end);
        is_news || is_new
    }

    /// Whether a container inside a record holds only fields that were left out.
    fn is_needless(&self, at: usize) -> bool {
        let (nodes, groups) = (self.nodes(), &self.read.entities.groups);
        let is_left_out = |it: &Node| {
            it.kind.is_container() || self.plan.fields[it.field as usize].is_left_out_if_same
        };
        let inside = &nodes[at..nodes[at].after as usize];
        groups.iter().all(|it| it.field != nodes[at].field as usize)
            && inside
                .iter()
                .all(|it| it.entity == nodes[at].entity && is_left_out(it))
    }

    fn members(&mut self, container: usize, is_new: bool) -> bool {
        let nodes = self.nodes();
        let (mut done, mut has_news) = (nodes[container].value_at, false);
        for child in children(nodes, container) {
            self.copy(done, nodes[child].start);
            has_news |= self.node(child, is_new)
                || self.read.entities.histories[nodes[child].field as usize].is_listed;
            done = done.max(nodes[child].end);
        }
        self.out
            .pop_if(|last| self.costs == Costs::Json && *last == b',');
        self.copy(done, nodes[container].value_end);
        has_news
    }

    fn leaf(&mut self, node: &Node, plan: FieldPlan, text: &[u8]) {
        let (start, old) = (self.out.len(), node.value(text));
        let is_outermost = self.read.fields[node.field as usize].parent == 0;
        match (plan.rounding, node.number(text, 0)) {
            (Some((step, _)), Some(number)) if self.costs == Costs::Json => {
                write_rounded(number, step, &mut self.out)
            }
            (Some((step, width)), Some(_)) if node.kind != ValueType::Bool => {
                let steps: Vec<i64> = node
                    .numbers(text)
                    .map(|it| (it / step).round() as i64)
                    .collect();
                self.costs
                    .write_numbers(&steps, width, is_outermost, &mut self.out);
            }
            _ if plan.is_numbered && node.kind == ValueType::Text => {
                let number = self.hash(node, text)
                    % self.read.range(node.field as usize).distinct.max(1) as u64;
                self.costs
                    .write_numbers(&[number as i64], 1, is_outermost, &mut self.out);
            }
            _ => return self.out.extend(old),
        }
        // Nobody would take a form that is longer.
        if self.out.len() - start > old.len() {
            self.out.truncate(start);
            self.out.extend(old);
        }
    }
}
