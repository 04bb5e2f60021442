//! Finds the least bandwidth, or the most loss, that a game survives, by halving.

use serde::Serialize;

use super::{Reaction, Run, ladder};
use crate::analysis::Verdict;
use crate::base::show;
use crate::profile::ReactionLimits;
use crate::relay::{Schedule, Setting};

/// Each is a whole playtest. They narrow the answer to a few percent of the range.
const MOST_RUNS: usize = 6;
/// Where the profile limits nothing, a game that is so far behind is not being played.
const UNPLAYABLE_S: f64 = 1.0;
/// A few seconds of a game that fits its cap may be so much above it by chance.
const OVER_CAP: f64 = 0.03;
/// Little gets through beyond this, in percent.
const MOST_LOSS: f64 = 64.0;

/// What `--find` looks for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Sought {
    Bandwidth,
    Loss,
}

/// The outcome of a search, in kbit/s or percent.
#[derive(Serialize)]
pub struct Found {
    pub sought: Sought,
    /// The worst that was tried and survived, and the best that was not.
    pub survives: Option<f64>,
    pub fails: Option<f64>,
    pub verdict: Verdict,
}

/// A search that is under way.
pub struct Search {
    found: Found,
    /// The answer lies between these.
    good: f64,
    bad: f64,
    runs: usize,
}

impl Search {
    pub fn new(sought: Sought, clean: &Reaction) -> Self {
        /// Resends and bursts may need more than the clean run's peak.
        const MARGIN: f64 = 2.0;
        let peak = clean
            .links
            .iter()
            .map(|it| it.peak_kbit_s)
            .fold(1.0, f64::max);
        let (good, bad) = if sought == Sought::Loss {
            (0.0, MOST_LOSS)
        } else {
            (MARGIN * peak, 0.0)
        };
        Self {
            found: Found {
                sought,
                survives: None,
                fails: None,
                verdict: Verdict::Pass,
            },
            good,
            bad,
            runs: 0,
        }
    }

    fn value(&self) -> f64 {
        self.good.midpoint(self.bad).round()
    }

    /// The name and the network of the next run, unless the search is over.
    pub fn next(&self, clean: &Reaction) -> Option<(String, Schedule)> {
        let (value, (name, setting)) = (
            self.value(),
            if self.found.sought == Sought::Loss {
                ("loss", Setting::Loss)
            } else {
                ("cap", Setting::Link)
            },
        );
        let goes_on = self.runs < MOST_RUNS
            && self.found.verdict == Verdict::Pass
            && value != self.good
            && value != self.bad;
        goes_on.then(|| {
            (
                format!("{name}-{value}"),
                ladder::with_setting(setting, value, clean),
            )
        })
    }

    pub fn take(&mut self, run: &mut Run, limits: ReactionLimits) {
        let behind = [run.longest_wait_s, run.behind_s, run.longest_queue_s]
            .into_iter()
            .flatten()
            .fold(0.0, f64::max);
        if limits.max_wait_s.is_none() && behind > UNPLAYABLE_S {
            run.faults
                .push(format!("The game fell {behind:.1} s behind."));
            run.verdict = Verdict::Fail;
        }
        let value = self.value();
        // Its queue was still growing when the cap was lifted.
        let most = run
            .links
            .iter()
            .map(|it| it.settled_kbit_s)
            .fold(0.0, f64::max);
        if self.found.sought == Sought::Bandwidth
            && run.verdict == Verdict::Pass
            && most > (1.0 + OVER_CAP) * value
        {
            run.faults
                .push(format!("The game went on sending {most:.0} kbit/s."));
            run.verdict = Verdict::Fail;
        }
        match run.verdict {
            Verdict::Pass => (self.good, self.found.survives) = (value, Some(value)),
            Verdict::Fail => (self.bad, self.found.fails) = (value, Some(value)),
            Verdict::Inconclusive => self.found.verdict = Verdict::Inconclusive,
        }
        self.runs += 1;
    }

    pub fn finish(mut self) -> Found {
        if self.found.survives.is_none()
            && self.found.fails.is_some()
            && self.found.verdict == Verdict::Pass
        {
            self.found.verdict = Verdict::Fail;
        }
        self.found
    }
}

impl Found {
    /// "it survives 66 kbit/s, and not 62".
    pub fn words(&self) -> String {
        let unit = if self.sought == Sought::Loss {
            "% loss"
        } else {
            " kbit/s"
        };
        match [self.survives, self.fails].map(|it| it.map(show::brief)) {
            [Some(good), Some(bad)] => format!("it survives {good}{unit}, and not {bad}{unit}"),
            [Some(good), None] => format!("it survives {good}{unit}, the worst that was tried"),
            [None, Some(bad)] => format!("it does not survive even {bad}{unit}"),
            [None, None] => "the search found nothing".to_owned(),
        }
    }
}
