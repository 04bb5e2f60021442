//! How many players were there, stretch by stretch.

use std::collections::BTreeMap;

use crate::base::ids::HostId;
use crate::base::units::{MILLISECOND, Nanos, TimeRange, merge_ranges};

/// One player leaves as the next joins. They were there at one time only if for this long.
const SHORTEST_OVERLAP: Nanos = 100 * MILLISECOND;

/// The stretches in which anybody was there, in order, each with how many.
#[derive(Clone, Default)]
pub struct Headcount(Vec<(TimeRange, u32)>);

impl Headcount {
    /// A player counts once, however its stretches overlap.
    pub fn of(stretches: impl IntoIterator<Item = (HostId, TimeRange)>) -> Self {
        let mut by_player: BTreeMap<HostId, Vec<TimeRange>> = BTreeMap::new();
        for (player, stretch) in stretches {
            by_player.entry(player).or_default().push(stretch);
        }
        let merged = by_player.into_values().flat_map(|own| merge_ranges(own, 0));
        let mut changes: Vec<(Nanos, i32)> = merged
            .flat_map(|it| [(it.start, 1), (it.end.max(it.start + 1), -1)])
            .collect();
        changes.sort_unstable();
        let (mut stretches, mut present) = (Vec::new(), 0);
        for pair in changes.windows(2) {
            present += pair[0].1;
            if present > 0 && pair[1].0 > pair[0].0 {
                stretches.push((TimeRange::new(pair[0].0, pair[1].0), present as u32));
            }
        }
        Self(stretches)
    }

    pub fn stretches(&self) -> &[(TimeRange, u32)] {
        &self.0
    }

    pub fn most_at_once(&self) -> u32 {
        let needed = SHORTEST_OVERLAP.min(self.time_with(1) / 4);
        let mut fullest_first = self.0.clone();
        fullest_first.sort_by_key(|&(_, players)| std::cmp::Reverse(players));
        let mut time = 0;
        let has_lasted = |(stretch, _): &&(TimeRange, u32)| {
            time += stretch.len();
            time >= needed
        };
        fullest_first.iter().find(has_lasted).map_or(0, |it| it.1)
    }

    /// The stretches with at least so many.
    pub fn with(&self, players: u32) -> Vec<TimeRange> {
        let enough = self.0.iter().filter(|it| it.1 >= players);
        merge_ranges(enough.map(|it| it.0), 0)
    }

    pub fn time_with(&self, players: u32) -> Nanos {
        self.with(players).into_iter().map(TimeRange::len).sum()
    }

    /// The sum of all players' times.
    pub fn player_time(&self) -> f64 {
        let times = self
            .0
            .iter()
            .map(|&(it, players)| it.len() as f64 * f64::from(players));
        times.sum()
    }
}
