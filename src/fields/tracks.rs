//! One link's entities through time: where each was, and what one of its fields held.

use std::collections::BTreeMap;

use super::read_type::ReadType;
use super::tree::ValueType;
use crate::base::units::{Nanos, SECOND, seconds};

/// An entity's positions as they were sent.
pub struct EntityTrack {
    /// The position of its type in the sample.
    pub of_type: usize,
    /// It comes from a payload, so it is private.
    pub id: String,
    /// `None` from when it was deleted.
    pub points: Vec<(Nanos, Option<[f64; 3]>)>,
    /// How long a position stands without another.
    lasts: Nanos,
}

impl EntityTrack {
    /// As the player knew it then.
    pub fn at(&self, time: Nanos) -> Option<[f64; 3]> {
        let (sent, point) = *self.points.get(
            self.points
                .partition_point(|it| it.0 <= time)
                .checked_sub(1)?,
        )?;
        point.filter(|_| time - sent <= self.lasts)
    }
}

/// Each of one entity's numbers in a field, by seconds. A NaN stands for what the sample leaves out.
pub type FieldLines = Vec<Vec<[f64; 2]>>;

impl ReadType {
    pub fn tracks(&self, of_type: usize) -> Vec<EntityTrack> {
        let mut tracks = BTreeMap::<u32, EntityTrack>::new();
        for (group, own) in self.entities.groups.iter().enumerate() {
            // A spawn tells where something starts, and not where it is.
            let is_told_again = own.is_state || self.format.sends_changes();
            let position = Some(&self.motion(group).position)
                .filter(|it| !it.is_empty() && (is_told_again || group > 0));
            let lasts = if self.format.sends_changes() {
                Nanos::MAX
            } else if own.is_state {
                3 * self.entities.tick
            } else {
                2 * SECOND
            };
            for (&at, position) in self.fields[own.field]
                .values
                .iter()
                .filter_map(|at| Some((at, position?)))
            {
                let node = self.node(at);
                let track = tracks.entry(node.entity).or_insert_with(|| EntityTrack {
                    of_type,
                    id: self.entities.all[node.entity as usize].id.clone(),
                    points: Vec::new(),
                    lasts,
                });
                // An axis that is not sent is as it was.
                let (mut point, mut is_sent) = (
                    track.points.last().and_then(|it| it.1).unwrap_or_default(),
                    false,
                );
                for (axis, number) in point
                    .iter_mut()
                    .zip(self.numbers(at, position))
                    .filter(|it| it.1.is_finite())
                {
                    (*axis, is_sent) = (number, true);
                }
                if is_sent || node.kind == ValueType::Null {
                    track
                        .points
                        .push((self.whole(at).time, is_sent.then_some(point)));
                }
            }
        }
        tracks.into_values().collect()
    }

    /// The entities that have the field, those for which it changes most first. Each comes with its number.
    pub fn holders(&self, field: usize) -> Vec<u32> {
        let mut counts = BTreeMap::<u32, (u32, u32)>::new();
        for node in self.fields[field].values.iter().map(|&at| self.node(at)) {
            let (changes, sends) = counts.entry(node.entity).or_default();
            (*changes, *sends) = (
                *changes + u32::from(node.change == super::tree::Change::Changed),
                *sends + 1,
            );
        }
        let mut all: Vec<u32> = counts.keys().copied().collect();
        all.sort_by_key(|it| std::cmp::Reverse(counts[it]));
        all
    }

    pub fn lines(&self, field: usize, entity: u32) -> FieldLines {
        let line = |component: usize| {
            let (mut points, mut last_run) = (Vec::new(), None);
            for &at in self.fields[field]
                .values
                .iter()
                .filter(|&&at| self.node(at).entity == entity)
            {
                let whole = self.whole(at);
                let gap = last_run
                    .replace(whole.run)
                    .filter(|&it| it != whole.run)
                    .map(|_| f64::NAN);
                points.extend(
                    gap.into_iter()
                        .chain(self.node(at).number(&whole.text, component))
                        .map(|it| [seconds(whole.time), it]),
                );
            }
            points
        };
        (0..self.fields[field].kind.components())
            .map(line)
            .collect()
    }
}
