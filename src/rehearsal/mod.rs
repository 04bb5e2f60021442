//! How a game reacts to bad networks: one playtest through the relay for each, set against one on a clean network.

mod judge;
mod ladder;
mod pace;
pub mod page;
mod reaction;
mod search;
mod waits;

use serde::Serialize;

use crate::analysis::{Doubt, DoubtKind, Verdict};
use crate::base::show;
use crate::profile::RehearsalLimits;
use crate::relay::Preset;
pub use judge::{PlaytestEnding, Run};
pub use ladder::{CLEAN, LADDER, Network};
pub use reaction::{Reaction, RelayFacts};
pub use search::{Found, Search, Sought};

/// All runs of one playtest. The first is the clean one.
#[derive(Serialize)]
pub struct Rehearsal {
    pub verdict: Verdict,
    /// Those that belong to no one run.
    pub doubts: Vec<Doubt>,
    pub runs: Vec<Run>,
    pub found: Option<Found>,
}

impl Rehearsal {
    /// The runs of a search are meant to fail at some point, so there only the clean one counts, and what was found.
    pub fn new(
        runs: Vec<Run>,
        found: Option<Found>,
        limits: &RehearsalLimits,
        is_cut_off: bool,
    ) -> Self {
        let names: Vec<&str> = LADDER
            .into_iter()
            .chain(runs.iter().map(|it| it.network.as_str()))
            .collect();
        let is_unknown = |name: &&String| {
            Preset::named(name).is_none() && !names.iter().any(|it| it.eq_ignore_ascii_case(name))
        };
        let unmatched = |name: &String| {
            Doubt::new(
                DoubtKind::Unmatched,
                &format!(
                    "The profile has limits for a network `{name}`, and there is none. {}",
                    show::suggestion(name, &names)
                ),
            )
        };
        let mut doubts: Vec<Doubt> = limits
            .networks
            .keys()
            .filter(is_unknown)
            .map(unmatched)
            .collect();
        doubts.extend(is_cut_off.then(|| {
            Doubt::new(
                DoubtKind::Incomplete,
                "The rehearsal was stopped before its last run had ended.",
            )
        }));
        let counted = runs
            .iter()
            .take(if found.is_some() { 1 } else { runs.len() })
            .map(|it| it.verdict);
        let verdicts: Vec<Verdict> = counted.chain(found.as_ref().map(|it| it.verdict)).collect();
        let verdict = match verdicts.contains(&Verdict::Inconclusive) {
            true if !verdicts.contains(&Verdict::Fail) => Verdict::Inconclusive,
            _ => Verdict::of(verdicts.contains(&Verdict::Fail), &doubts),
        };
        Self {
            verdict,
            doubts,
            runs,
            found,
        }
    }
}
