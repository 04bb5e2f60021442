//! Which entity each value belongs to, and whether it changed since that entity's last send to the same player.

use foldhash::{HashMap, HashSet};

use super::source::Sent;
use super::table::{Field, NodeAt, Step, node};
use super::tree::{Change, Key, Tree, ValueType, children};
use crate::base::units::{Nanos, median, share};
use crate::capture::LinkId;
use crate::game::BURST_GAP;

/// One thing in the game, as one player is told of it.
pub struct Entity {
    pub link: LinkId,
    pub group: usize,
    /// It comes from a payload, so it is private.
    pub id: String,
}

/// Records that each tell of one entity. The first group is the messages themselves.
pub struct EntityGroup {
    /// The field of its records, and the one in them that holds the id.
    pub field: usize,
    pub id_field: Option<usize>,
    /// Its entities come again in most sends, so a record replaces the one before. Events do not.
    pub is_state: bool,
}

/// What is known of one field through time.
#[derive(Clone, Copy, Default)]
pub struct History {
    pub group: usize,
    /// It lies in a list whose items have no id, so nothing can be compared with it.
    pub is_listed: bool,
    /// It is compared as a whole: a plain value, or such a list.
    pub is_atomic: bool,
    /// Between sends of one entity, however far apart.
    pub compared: u32,
    pub changed: u32,
    /// The comparisons of the entities for which it changes at all.
    pub compared_where_changing: u32,
}

/// All that follows entities through the messages of one type.
pub struct Entities {
    pub all: Vec<Entity>,
    pub groups: Vec<EntityGroup>,
    /// By field.
    pub histories: Vec<History>,
    /// By message, the game's own time in ticks.
    pub ticks: Vec<u32>,
    pub tick: Nanos,
}

/// The number of each message's send. Messages that leave together are one.
fn sends(messages: &[Sent]) -> Vec<u32> {
    let starts = |at: usize| {
        at == 0
            || messages[at].link != messages[at - 1].link
            || messages[at].whole.time - messages[at - 1].whole.time > BURST_GAP
    };
    (0..messages.len())
        .scan(0, |send, at| {
            Some(*send + u32::from(starts(at))).inspect(|&it| *send = it)
        })
        .collect()
}

fn is_id_name(name: &str) -> bool {
    const NAMES: [&str; 14] = [
        "id",
        "i",
        "uid",
        "eid",
        "nid",
        "uuid",
        "guid",
        "key",
        "netid",
        "networkid",
        "entityid",
        "objectid",
        "playerid",
        "sessionid",
    ];
    NAMES.contains(&name.replace(['_', '-'], "").as_str())
}

/// The field of a record that does not repeat within a send, and by which records are most alike.
fn find_id(trees: &[Tree], messages: &[Sent], fields: &[Field], record: usize) -> Option<usize> {
    const MOST_RECORDS: usize = 600;
    const MOST_REPEATED: f64 = 0.05;
    const LEAST_PAIRED: f64 = 0.5;
    const LEAST_PER_SEND: f64 = 1.5;
    let (sends, is_root) = (sends(messages), record == 0);
    let candidates = || {
        let inner = fields
            .iter()
            .enumerate()
            .skip(1)
            .filter(|(_, it)| it.parent == record && !it.repeats());
        inner.filter(|(_, it)| {
            matches!(it.kind, ValueType::Int | ValueType::Text)
                && it.values.len() * 20 >= fields[record].values.len() * 19
        })
    };
    let likeness = |(position, field): (usize, &Field)| {
        let values = &field.values[field.values.len().saturating_sub(MOST_RECORDS) / 2..];
        let values = &values[..values.len().min(MOST_RECORDS)];
        // A stalled stream delivers several snapshots at once.
        let send = |at: NodeAt| {
            if is_root {
                sends[at.message as usize]
            } else {
                at.message
            }
        };
        let (mut last, mut pairs, mut repeated, mut alike) = (HashMap::default(), 0, 0, 0);
        for &at in values {
            let text = trees[at.message as usize].text;
            let own =
                fields[record].values[fields[record].values.partition_point(|it| *it < at) - 1];
            let bytes = node(trees, own).value(text);
            if let Some((earlier, old)) = last.insert(
                (
                    messages[at.message as usize].link,
                    node(trees, at).value(text),
                ),
                (at, bytes),
            ) {
                (pairs, repeated) = (pairs + 1, repeated + usize::from(send(earlier) == send(at)));
                alike += old.iter().zip(bytes).filter(|(a, b)| a == b).count().pow(2);
            }
        }
        let is_named = is_id_name(&field.plain_name(trees));
        let per_send = share(
            values.len(),
            values.chunk_by(|a, b| send(*a) == send(*b)).count(),
        );
        let recurs = share(pairs, values.len()) >= LEAST_PAIRED;
        let holds = if is_named {
            recurs || !is_root
        } else {
            recurs && per_send >= LEAST_PER_SEND
        };
        (holds && share(repeated, values.len()) <= MOST_REPEATED).then_some((
            is_named,
            alike,
            std::cmp::Reverse(position),
        ))
    };
    candidates().filter_map(likeness).max().map(|it| it.2.0)
}

impl Entities {
    /// Sets each node's entity and change too. `declared_ids` are the names of fields that are known to be ids.
    pub(super) fn follow(
        trees: &mut [Tree],
        messages: &[Sent],
        fields: &[Field],
        declared_ids: &[&str],
    ) -> Self {
        let (mut groups, mut histories) = (Vec::<EntityGroup>::new(), Vec::<History>::new());
        for (position, field) in fields.iter().enumerate() {
            let outer = histories.get(field.parent).copied().unwrap_or_default();
            let mut history = History {
                group: outer.group,
                is_listed: outer.is_listed || outer.is_atomic,
                ..History::default()
            };
            if position == 0 || field.repeats() && !history.is_listed {
                let is_declared = |it: &Field| {
                    it.parent == position
                        && matches!(&it.step, Step::Name(name) if declared_ids.contains(&name.as_str()))
                };
                let by_key = matches!(field.step, Step::Any)
                    || position == 0 && messages[0].whole.object != 0;
                let id_field = fields
                    .iter()
                    .position(is_declared)
                    .or_else(|| (!by_key).then(|| find_id(trees, messages, fields, position))?);
                if position == 0 || by_key || id_field.is_some() {
                    history.group = groups.len();
                    groups.push(EntityGroup {
                        field: position,
                        id_field,
                        is_state: false,
                    });
                } else {
                    history.is_listed = true;
                    histories[field.parent].is_atomic = field.parent > 0
                        && fields
                            .iter()
                            .skip(1)
                            .filter(|it| it.parent == field.parent)
                            .count()
                            == 1;
                }
            }
            history.is_atomic = !history.is_listed && !field.kind.is_container();
            histories.push(history);
        }
        let mut entities = Self {
            all: Vec::new(),
            groups,
            histories,
            ticks: Vec::new(),
            tick: 0,
        };
        entities.assign(trees, messages);
        entities.count_ticks(trees, messages, fields);
        entities.compare(trees, messages, fields);
        entities
    }

    fn assign(&mut self, trees: &mut [Tree], messages: &[Sent]) {
        let mut known: HashMap<(LinkId, usize, u32, Key), u32> = HashMap::default();
        for (tree, message) in trees.iter_mut().zip(messages) {
            for at in 0..tree.nodes.len() {
                let own = tree.nodes[at];
                let group = self.histories[own.field as usize].group;
                let EntityGroup {
                    field, id_field, ..
                } = self.groups[group];
                if field != own.field as usize || at > 0 && field == 0 {
                    continue;
                }
                let holder = children(&tree.nodes, at)
                    .find(|&it| Some(tree.nodes[it].field as usize) == id_field);
                let (key, outer) = match holder {
                    Some(holder) => (Key::Sent(tree.nodes[holder].value(tree.text)), own.entity),
                    None if at == 0 => (Key::Id(message.whole.object.into()), 0),
                    None => (tree.keys[at], own.entity),
                };
                let entity = *known
                    .entry((message.link, group, outer, key))
                    .or_insert_with(|| {
                        let id = match holder {
                            Some(holder) => tree.nodes[holder].shown(tree.text),
                            None if at == 0 => message.whole.object.to_string(),
                            None => tree.key_name(at),
                        };
                        self.all.push(Entity {
                            link: message.link,
                            group,
                            id,
                        });
                        self.all.len() as u32 - 1
                    });

                tree.nodes[at..own.after as usize]
                    .iter_mut()
                    .for_each(|it| it.entity = entity);
            }
        }
    }

    /// Capture times hold a busy sender's jitter, so a gap is one tick unless it is long and the next is not short.
    fn count_ticks(&mut self, trees: &[Tree], messages: &[Sent], fields: &[Field]) {
        /// Of a group's records, this share follow one of the same entity by a tick or two.
        const LEAST_RECURRING: f64 = 0.7;
        let main = self
            .groups
            .iter()
            .max_by_key(|it| fields[it.field].values.len())
            .map_or(0, |it| it.field);
        let (sends, mut sent, mut starts) = (sends(messages), HashSet::default(), Vec::new());
        for (at, tree) in trees.iter().enumerate() {
            let first = tree
                .nodes
                .iter()
                .find(|it| it.field as usize == main)
                .map(|it| it.entity);
            if at == 0 || sends[at] != sends[at - 1] || main > 0 && sent.contains(&first) {
                sent.clear();
                starts.push(at);
            }
            sent.insert(first);
        }
        let gap = |send: usize| {
            Some(messages[*starts.get(send + 1)?].whole.time - messages[starts[send]].whole.time)
        };
        self.tick = median(&mut (0..starts.len()).filter_map(gap).collect::<Vec<_>>())
            .unwrap_or(0)
            .max(1);
        let (mut tick, length) = (0_u32, self.tick as f64);
        for (send, &start) in starts.iter().enumerate() {
            let end = starts.get(send + 1).copied().unwrap_or(messages.len());
            self.ticks.extend((start..end).map(|_| tick));
            let is_made_up = gap(send + 1).is_some_and(|it| it as f64 <= 0.75 * length);
            let passed = gap(send)
                .filter(|_| !is_made_up)
                .map_or(1, |it| (it as f64 / length + 0.25) as u32);
            tick = tick.saturating_add(passed.max(1));
        }
        let mut last = vec![None; self.all.len()];
        for group in &mut self.groups {
            let (mut recurring, mut all) = (0, 0);
            for &at in &fields[group.field].values {
                let now = (
                    messages[at.message as usize].whole.run,
                    self.ticks[at.message as usize],
                );
                let before: Option<(u32, u32)> = last[node(trees, at).entity as usize].replace(now);
                recurring +=
                    usize::from(before.is_some_and(|it| (1..=2).contains(&(now.1 - it.1))));
                all += usize::from(before.is_none_or(|it| it.0 == now.0));
            }
            group.is_state = share(recurring, all) >= LEAST_RECURRING
                && !fields[group.field].is_named_as_event();
        }
    }

    fn compare(&mut self, trees: &mut [Tree], messages: &[Sent], fields: &[Field]) {
        // By entity: its last value, its comparisons and its changes.
        let mut last: Vec<(Option<NodeAt>, u32, u32)> = Vec::new();
        for (field, history) in fields
            .iter()
            .zip(&mut self.histories)
            .filter(|it| it.1.is_atomic)
        {
            last.clear();
            last.resize(self.all.len(), (None, 0, 0));
            for &at in &field.values {
                let value = |at: NodeAt| node(trees, at).value(trees[at.message as usize].text);
                let (earlier, compared, changed) = &mut last[node(trees, at).entity as usize];
                let Some(earlier) = earlier.replace(at) else {
                    continue;
                };
                let is_same = value(earlier) == value(at);
                (*compared, *changed) = (*compared + 1, *changed + u32::from(!is_same));
                if messages[earlier.message as usize].whole.run
                    == messages[at.message as usize].whole.run
                {
                    trees[at.message as usize].nodes[at.node as usize].change = if is_same {
                        Change::Same
                    } else {
                        Change::Changed
                    };
                }
            }
            for &(_, compared, changed) in &last {
                history.compared += compared;
                history.changed += changed;
                history.compared_where_changing += compared * u32::from(changed > 0);
            }
        }
    }
}
