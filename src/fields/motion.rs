//! Which of an entity's numbers are its position, and which its velocity.

use super::message_fields::{MessageFields, with_role};
use super::table::{NodeAt, Step};
use super::tree::ValueType;
use crate::base::units::{seconds, share};
use crate::messages::schemas::ValueRole;

/// A field, and one of its numbers.
pub(super) type Component = (usize, usize);

/// How the entities of one group move.
#[derive(Clone, Default)]
pub struct Motion {
    /// Two or three, or none.
    pub position: Vec<Component>,
    /// As many, or none.
    pub velocity: Vec<Component>,
    /// What a velocity of one adds to the position in a tick.
    pub per_tick: f64,
}

const POSITION_NAMES: [&str; 8] = [
    "",
    "p",
    "pos",
    "position",
    "loc",
    "location",
    "origin",
    "translation",
];
const VELOCITY_NAMES: [&str; 7] = [
    "v",
    "d",
    "vel",
    "velocity",
    "speed",
    "linvel",
    "linearvelocity",
];

/// Two sends of one entity: the numbers of each, and the ticks between them.
type Move = (Vec<f64>, Vec<f64>, f64);

/// What a velocity adds to a position in a tick, if four in five moves agree on it within 5%.
fn ratio(moves: &[Move], position: usize, velocity: usize) -> Option<f64> {
    const FEWEST: usize = 20;
    const LEAST_AGREEING: f64 = 0.75;
    /// From a thousand ticks a second to one in a few seconds, or a velocity that is by the tick.
    const USUAL: std::ops::RangeInclusive<f64> = 5e-4..=10.0;
    let with = |speed: &dyn Fn(&Move) -> f64| {
        let of_move = |it: &Move| {
            Some((it.1[position] - it.0[position]) / it.2 / speed(it)).filter(|it| it.is_normal())
        };
        let mut ratios: Vec<f64> = moves.iter().filter_map(of_move).collect();
        let middle = Some(ratios.len() / 2).filter(|_| ratios.len() >= FEWEST)?;
        let usual = *ratios.select_nth_unstable_by(middle, f64::total_cmp).1;
        let agreeing = ratios
            .iter()
            .filter(|&it| (it / usual - 1.0).abs() <= 0.05)
            .count();
        (USUAL.contains(&usual) && share(agreeing, ratios.len()) >= LEAST_AGREEING).then_some(usual)
    };
    // A counter beside a constant would pass.
    let varies = moves
        .iter()
        .any(|it| it.1[velocity].is_normal() && it.1[velocity] < 0.0)
        || moves
            .windows(2)
            .filter(|it| it[0].1[velocity] != it[1].1[velocity])
            .count()
            * 2
            > moves.len();
    // A game applies the new velocity, or the old one.
    (varies && position != velocity)
        .then(|| with(&|it| it.1[velocity]).or_else(|| with(&|it| it.0[velocity])))?
}

impl MessageFields {
    /// The numbers of a record, or NaN for those that it lacks.
    pub fn numbers(&self, record: NodeAt, components: &[Component]) -> impl Iterator<Item = f64> {
        let inside = &self.nodes[record.message as usize]
            [record.node as usize..self.node(record).after as usize];
        let text = &self.whole(record).text;
        components.iter().map(move |&(field, component)| {
            inside
                .iter()
                .find(|it| it.field as usize == field)
                .and_then(|it| it.number(text, component))
                .unwrap_or(f64::NAN)
        })
    }

    fn components(&self, group: usize) -> Vec<Component> {
        const MOST: usize = 32;
        let is_own = |&field: &usize| {
            let history = self.entities.histories[field];
            history.group == group
                && history.is_atomic
                && !self.is_id(field)
                && self.fields[field].kind != ValueType::Bool
        };
        let mut fields: Vec<usize> = (0..self.fields.len()).filter(is_own).collect();
        fields.sort_by_key(|&it| self.fields[it].values[0]);
        fields
            .into_iter()
            .flat_map(|field| (0..self.fields[field].kind.components()).map(move |it| (field, it)))
            .take(MOST)
            .collect()
    }

    /// Those that are declared to have the role, or else those that are named like `pos.x`, `posX` or `pos[0]`.
    fn named(&self, all: &[Component], role: ValueRole, stems: &[&str]) -> Vec<Component> {
        let declared = with_role(&self.format, role);
        let is_declared = |field: usize| matches!(&self.fields[field].step, Step::Name(name) if declared.contains(&name.as_str()));
        let stem = |&(field, _): &Component| {
            let (own, name) = (
                &self.fields[field],
                self.plain_names[field].replace(['_', '-'], ""),
            );
            let is_in_record = self.entities.groups.iter().any(|it| it.field == own.parent);
            let outer = if is_in_record {
                ""
            } else {
                &self.plain_names[own.parent]
            };
            match (own.kind, &own.step, name.strip_suffix(['x', 'y', 'z'])) {
                _ if is_declared(field) || is_declared(own.parent) => Some(stems[0].to_owned()),
                (ValueType::Vector { .. }, ..) => Some(name),
                (_, Step::Index(_), _) if !outer.is_empty() => Some(outer.to_owned()),
                (_, _, Some("")) => Some(outer.to_owned()),
                (_, _, stem) => stem.map(str::to_owned),
            }
        };
        let with_stem = |wanted: &&str| {
            Some(
                all.iter()
                    .copied()
                    .filter(|it| stem(it).as_deref() == Some(wanted))
                    .collect::<Vec<_>>(),
            )
        };
        stems
            .iter()
            .filter_map(with_stem)
            .find(|it| (2..=3).contains(&it.len()))
            .unwrap_or_default()
    }

    fn moves(&self, group: usize, all: &[Component]) -> Vec<Move> {
        const MOST: usize = 500;
        let (mut last, mut pairs) = (vec![None::<NodeAt>; self.entities.all.len()], Vec::new());
        for &at in &self.fields[self.entities.groups[group].field].values {
            let earlier = last[self.node(at).entity as usize].replace(at);
            pairs.extend(
                earlier
                    .filter(|&it| self.whole(it).run == self.whole(at).run)
                    .map(|it| (it, at)),
            );
        }
        let tick = |at: NodeAt| f64::from(self.entities.ticks[at.message as usize]);
        // By a hash, since every nth record may be of one entity.
        let stride = pairs.len().div_ceil(MOST).max(1) as u32;
        let chosen = (0_u32..)
            .zip(pairs)
            .filter(|it| (it.0.wrapping_mul(0x9e37_79b9) >> 8) % stride == 0);
        chosen
            .map(|(_, (old, new))| {
                (
                    self.numbers(old, all).collect(),
                    self.numbers(new, all).collect(),
                    tick(new) - tick(old),
                )
            })
            .collect()
    }

    /// The run of numbers that each follow the number a fixed distance away. One of three may not: it stays on the ground, or falls.
    fn by_pairs(&self, all: &[Component], moves: &[Move]) -> Option<Motion> {
        let pairs: Vec<(usize, usize, f64)> = (0..all.len())
            .flat_map(|a| (0..all.len()).filter_map(move |b| Some((a, b, ratio(moves, a, b)?))))
            .collect();
        let span = |at: usize| {
            let values = || moves.iter().map(|it| it.1[at]).filter(|it| it.is_finite());
            values().fold(f64::MIN, f64::max) - values().fold(f64::MAX, f64::min)
        };
        let is_angle = |at: usize| (3.0..=2.01 * std::f64::consts::TAU).contains(&span(at));
        let &(widest, follows, per_tick) = pairs
            .iter()
            .max_by(|a, b| span(a.0).total_cmp(&span(b.0)))?;
        let distance = follows as isize - widest as isize;
        let velocity_of = |at: usize| at.checked_add_signed(distance).filter(|&it| it < all.len());
        let is_paired = |at: usize| {
            pairs
                .iter()
                .any(|it| it.0 == at && Some(it.1) == velocity_of(at))
        };
        let kind = |at: usize| self.fields[all[at].0].kind;
        let may_be_axis = |at: usize| {
            velocity_of(at).is_some_and(|it| kind(it) == kind(follows))
                && kind(at) == kind(widest)
                && (at == widest || !is_angle(at) || span(widest) < 20.0)
        };
        let runs = (2..=distance.unsigned_abs().min(3)).rev().flat_map(|len| {
            (widest.saturating_sub(len - 1)..=widest).map(move |start| start..start + len)
        });
        let runs = runs.filter(|run| run.end <= all.len() && run.clone().all(may_be_axis));
        let run = runs
            .map(|run| (run.clone().filter(|&it| is_paired(it)).count(), run))
            .filter(|it| it.0 >= 2)
            .min_by_key(|it| std::cmp::Reverse(it.0))?
            .1;
        Some(Motion {
            position: all[run.clone()].to_vec(),
            velocity: run.filter_map(velocity_of).map(|it| all[it]).collect(),
            per_tick,
        })
    }

    pub(super) fn find_motion(&self, group: usize) -> Motion {
        let all = self.components(group);
        let position = self.named(&all, ValueRole::Position, &POSITION_NAMES);
        let moves = self.moves(group, &all);
        if position.is_empty() {
            let first_vector = all
                .iter()
                .find(|it| matches!(self.fields[it.0].kind, ValueType::Vector { len: 2 | 3, .. }));
            let is_unnamed = |field: usize| {
                self.has_entities(group) && self.plain_names[field].starts_with("vector")
                    || self.plain_names[field].parse::<u8>().is_ok()
            };
            let of_vector = all
                .iter()
                .copied()
                .filter(|it| first_vector.is_some_and(|first| first.0 == it.0) && is_unnamed(it.0));
            return self.by_pairs(&all, &moves).unwrap_or_else(|| Motion {
                position: of_vector.collect(),
                ..Motion::default()
            });
        }
        let velocity = Some(self.named(&all, ValueRole::Velocity, &VELOCITY_NAMES))
            .filter(|it| it.len() == position.len());
        let Some(velocity) = velocity else {
            let paired = self
                .by_pairs(&all, &moves)
                .filter(|it| it.position == position);
            return paired.unwrap_or(Motion {
                position,
                ..Motion::default()
            });
        };
        let at = |component: &Component| all.iter().position(|it| it == component);
        let measured = position
            .iter()
            .zip(&velocity)
            .find_map(|(a, b)| ratio(&moves, at(a)?, at(b)?));
        Motion {
            position,
            velocity,
            per_tick: measured.unwrap_or(seconds(self.entities.tick)),
        }
    }
}
