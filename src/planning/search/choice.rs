//! Chooses the steps of a plan.
//!
//! For each direction that is over budget, it adds the fixes that delay nothing in the order of their kinds, until they are
//! enough. If they are not, it allows more and more delay. Then it takes out again each costly fix that is not needed.

use std::collections::{BTreeSet, VecDeque};

use anyhow::Result;

use super::{PlanSearch, Score};
use crate::analysis::Heading;
use crate::fixes::Fix;
use crate::planning::{FixKind, LinkSelection, PlanStep};
use crate::rules::Severity;

/// The delays that are allowed in turn, in ms. They lie just above whole frames and ticks at the usual rates.
const ALLOWANCES: [f64; 11] = [
    2.0, 5.0, 10.0, 17.0, 25.0, 34.0, 50.0, 67.0, 100.0, 200.0, 500.0,
];
/// Long enough to gather the packets of one tick.
const ONE_TICK_MS: f64 = 2.0;
/// A step must save this share of its direction, unless it is the one that reaches the budget.
const LEAST_SHARE: f64 = 0.01;
/// These lose nothing and take the waste out at its source, so a codec does not make them needless.
const LAST_PLAIN_KIND: FixKind = FixKind::ChangedFields;

fn kind(step: &PlanStep) -> FixKind {
    FixKind::of(&step.fix)
}

impl PlanSearch<'_> {
    fn is_in_time(&self, score: Score) -> bool {
        score.delay_ms <= self.wanted.max_delay_ms
    }

    /// The steps, with `fixed` among them, that bring a direction within budget or nearest to it.
    fn within_budget(&mut self, direction: Heading, fixed: &[PlanStep]) -> Result<Vec<PlanStep>> {
        let (before, mut steps) = (self.score(direction, fixed)?, fixed.to_vec());
        if before.excess == 0.0 {
            return Ok(steps);
        }
        let step = |fix: Fix| PlanStep {
            fix,
            reach: LinkSelection::Direction(direction),
        };
        let least = LEAST_SHARE * before.kbit_s;
        let is_worthwhile = |old: Score, new: Score| {
            new.excess < old.excess
                && (new.excess == 0.0
                    || old.kbit_s - new.kbit_s >= least
                    || old.excess - new.excess >= 0.25 * old.excess)
        };
        let mut best = before;
        for fix in self.free_fixes(direction) {
            steps.push(step(fix));
            match self.score(direction, &steps)? {
                score if is_worthwhile(best, score) => best = score,
                _ => _ = steps.pop(),
            }
            if best.excess == 0.0 {
                break;
            }
        }
        let (free, most) = (steps.clone(), self.wanted.max_delay_ms);
        let thinnable = if best.excess > 0.0 {
            self.thinnable(direction)
        } else {
            Vec::new()
        };
        let mut tried = Vec::new();
        for allowance in ALLOWANCES.into_iter().filter(|&ms| ms < most).chain([most]) {
            if best.excess == 0.0 {
                break;
            }
            for hold_ms in BTreeSet::from([0, allowance.min(ONE_TICK_MS) as u32, allowance as u32])
                .into_iter()
                .map(f64::from)
            {
                let fixes = self.timed_fixes(&thinnable, hold_ms, allowance - hold_ms);
                if fixes.is_empty() || tried.contains(&fixes) {
                    continue;
                }
                let all: Vec<PlanStep> = free
                    .iter()
                    .cloned()
                    .chain(fixes.iter().cloned().map(step))
                    .collect();
                tried.push(fixes);
                let score = self.score(direction, &all)?;
                if self.is_in_time(score)
                    && (score.excess, score.delay_ms) < (best.excess, best.delay_ms)
                {
                    (best, steps) = (score, all);
                }
            }
        }
        // The costliest to the game are the first to be tried without.
        for at in (fixed.len()..steps.len()).rev() {
            if kind(&steps[at]) > LAST_PLAIN_KIND {
                let taken = steps.remove(at);
                match self.score(direction, &steps)? {
                    without if is_worthwhile(without, best) => steps.insert(at, taken),
                    without => best = without,
                }
            }
        }
        steps.sort_by_key(kind);
        Ok(steps)
    }

    /// The fixes of the direction's warnings, each if it still saves more than `least_share` of the direction after those before it.
    fn of_warnings(
        &mut self,
        direction: Heading,
        least: Severity,
        least_share: f64,
    ) -> Result<Vec<PlanStep>> {
        let before = self.score(direction, &[])?;
        let mut offers = Vec::new();
        for group in self.groups(direction).filter(|it| it.severity >= least) {
            for PlanStep { fix, reach } in PlanStep::fixing(self.analysis, group) {
                let step = PlanStep {
                    fix: self.with_one_codec(direction, fix),
                    reach,
                };
                if self.is_allowed(direction, &step.fix) {
                    let alone = self.score(direction, std::slice::from_ref(&step))?;
                    offers.push((
                        (before.kbit_s - alone.kbit_s)
                            / (1.0 + alone.delay_ms / super::USUAL_MAX_DELAY_MS),
                        step,
                    ));
                }
            }
        }
        offers.sort_by(|a, b| kind(&a.1).cmp(&kind(&b.1)).then(b.0.total_cmp(&a.0)));
        let (mut steps, mut current) = (Vec::new(), before);
        for (_, step) in offers {
            steps.push(step);
            let score = self.score(direction, &steps)?;
            if self.is_in_time(score) && current.kbit_s - score.kbit_s > least_share * before.kbit_s
            {
                current = score;
            } else {
                steps.pop();
            }
        }
        Ok(steps)
    }

    pub(super) fn steps(&mut self) -> Result<Vec<PlanStep>> {
        /// In a game that passes, a fix that saves less of its direction is not worth the work.
        const LEAST_SHARE: f64 = 0.03;
        let (analysis, fail_on) = (self.analysis, self.wanted.fail_on);
        let links = self.trials.iter().map(|trial| trial.link);
        let directions: BTreeSet<Heading> = links.map(|link| analysis.heading_of(link)).collect();
        let mut queues = Vec::new();
        for direction in directions {
            let steps = if self.goals.is_empty() && analysis.judgement.worst() < Some(fail_on) {
                self.of_warnings(direction, Severity::Warning, LEAST_SHARE)?
            } else {
                let required = self.of_warnings(direction, fail_on, 0.0)?;
                self.within_budget(direction, &required)?
            };
            queues.push(steps);
        }
        // Steps for different directions do not bear on each other, so each can move up past those of its kind that save less.
        let answers = self.tell(&queues.concat()).0;
        let mut savings = answers.iter().map(|answer| answer.saving_kbit_s);
        let priced = |steps: Vec<PlanStep>| steps.into_iter().zip(&mut savings).collect();
        let mut queues: Vec<VecDeque<(PlanStep, f64)>> = queues.into_iter().map(priced).collect();
        let next = || {
            let fronts = queues.iter_mut().filter(|it| !it.is_empty());
            fronts
                .min_by(|a, b| {
                    kind(&a[0].0)
                        .cmp(&kind(&b[0].0))
                        .then(b[0].1.total_cmp(&a[0].1))
                })?
                .pop_front()
        };
        Ok(std::iter::from_fn(next).map(|(step, _)| step).collect())
    }
}
