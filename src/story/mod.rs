//! What happened in a match: its phases, its incidents, and what changed at any moment.

mod backlog;
mod explain;
mod incidents;
mod phases;
mod series;
mod signals;

use crate::rules::RuleId;
use rayon::prelude::*;

use crate::analysis::Analysis;
use crate::base::units::{SECOND, TimeRange};
pub use explain::{Explanation, RateChange, explain};
pub use incidents::Incident;
pub use phases::{IdleFloor, Phase};
pub use signals::SignalKind;

/// The phases and incidents of a match.
#[derive(Default)]
pub struct Story {
    /// End to end over the game's time in the range. There are none without a game.
    pub phases: Vec<Phase>,
    pub idle_floor: Option<IdleFloor>,
    /// In order of time.
    pub incidents: Vec<Incident>,
}

impl Story {
    /// The phases, and then the profile's named ranges.
    pub fn stretches(&self, analysis: &Analysis) -> Vec<(String, TimeRange)> {
        let named = analysis
            .study
            .profile
            .file
            .ranges
            .iter()
            .map(|named| (crate::base::show::inert(&named.name), named.range()));
        self.phases
            .iter()
            .map(|phase| (phase.label.clone(), phase.range))
            .chain(named)
            .collect()
    }
    /// The rules must have been checked.
    pub fn of(analysis: &Analysis) -> Self {
        if analysis.require_game().is_err() {
            return Self::default();
        }
        let links: Vec<_> = analysis
            .game_links()
            .filter(|&link| analysis.game().joins_cast(link))
            .collect();
        // Other traffic before or after the game is no part of its story.
        let spans = analysis
            .game_links()
            .map(|link| analysis.rates.link(link).span);
        let span = spans.reduce(TimeRange::union).unwrap_or(analysis.range);
        let whole_seconds = TimeRange::new(
            span.start / SECOND * SECOND,
            (span.end / SECOND + 1) * SECOND,
        );
        let grid = series::Grid::over(whole_seconds.intersection(analysis.range));
        let look = |(mut levels, mut found): (phases::Levels, Vec<signals::Signal>), &link| {
            let pulse = series::LinkSeries::of(analysis, link, grid);
            levels.add(analysis, &pulse);
            found.extend(signals::on_link(analysis, &pulse));
            (levels, found)
        };
        let none = || (phases::Levels::new(grid), Vec::new());
        let (levels, mut found) = links
            .par_iter()
            .fold(none, look)
            .reduce(none, |a, b| (a.0.plus(&b.0), [a.1, b.1].concat()));
        found.extend(signals::stalls(analysis));
        found.extend(signals::starving(analysis));
        found.extend(signals::disconnects(analysis));
        Self {
            phases: levels.phases(analysis),
            idle_floor: levels.idle_floor(analysis, &links),
            incidents: incidents::gather(analysis, found),
        }
    }
}

/// The rules whose findings a story tells or heeds.
pub const RULES_READ: &[RuleId] = &[
    RuleId::Stall,
    RuleId::Disconnected,
    RuleId::FailedConnection,
    RuleId::GrowingTraffic,
    RuleId::TickDrop,
];
