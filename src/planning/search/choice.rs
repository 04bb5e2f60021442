//! Chooses the steps of a plan.
//!
//! For each direction that is over budget, it allows more and more delay, and tries every fix that this much permits
//! at once. At the first allowance that is enough, it takes out again each fix that is not needed.

use std::collections::{BTreeSet, VecDeque};

use anyhow::Result;

use super::{PlanSearch, Score, USUAL_MAX_DELAY_MS};
use crate::analysis::Heading;
use crate::base::units::{Nanos, from_seconds, millis, seconds};
use crate::capture::LinkId;
use crate::fixes::Fix;
use crate::fixes::messages::MessageLever;
use crate::metrics::messages;
use crate::planning::{LinkSelection, PlanStep};
use crate::rules::{FindingGroup, Severity};

/// The delays that are allowed in turn, in ms. They lie just above whole frames and ticks at the usual rates.
const ALLOWANCES: [f64; 12] = [
    0.0, 2.0, 5.0, 10.0, 17.0, 25.0, 34.0, 50.0, 67.0, 100.0, 200.0, 500.0,
];
/// Long enough to gather the packets of one tick.
const ONE_TICK_MS: f64 = 2.0;
/// Of each direction's types, the costliest are tried.
const MOST_TYPES: usize = 8;

/// A step that a plan may keep, and how it does by itself.
struct CandidateStep {
    step: PlanStep,
    adds_delay: bool,
    saving_kbit_s: f64,
}

fn joined(fixed: &[PlanStep], candidates: &[CandidateStep]) -> Vec<PlanStep> {
    let steps = candidates.iter().map(|it| &it.step);
    fixed.iter().chain(steps).cloned().collect()
}

impl<'a> PlanSearch<'a> {
    fn is_in_time(&self, score: Score) -> bool {
        score.delay_ms.round() <= self.wanted.max_delay_ms
    }

    fn groups(&self, direction: Heading) -> impl Iterator<Item = &'a FindingGroup> + use<'a> {
        let analysis = self.analysis;
        analysis.judgement.groups.iter().filter(move |group| {
            let link = analysis.judgement.findings[group.members[0]].subject.link();
            link.is_some_and(|link| analysis.heading_of(link) == direction)
        })
    }

    /// Every fix that delays nothing, and for each type that comes on a timer, its name and its gap.
    fn options(&self, direction: Heading) -> (Vec<Fix>, Vec<(String, Nanos)>) {
        /// Less is not worth the code that notices a change.
        const LEAST_UNCHANGED: f64 = 0.2;
        let analysis = self.analysis;
        let trials = || self.going(direction).map(|trial| &self.trials[trial]);
        let mut links: Vec<LinkId> = trials().map(|trial| trial.link).collect();
        links.retain(|&link| !analysis.capture().is_inferred(link));
        let rows: Vec<_> = links
            .iter()
            .flat_map(|&it| analysis.play_message_rows(it))
            .collect();
        let types = messages::costliest(analysis.scope(), &links, |link| {
            analysis.game().budgeted(link, self.range).collect()
        });
        let (mut free, mut timed) = (Vec::new(), Vec::new());
        for &(name, _) in types.iter().take(MOST_TYPES) {
            let own = || rows.iter().filter(|row| row.name == name);
            let unchanged: u32 = own().map(|row| row.tally.unchanged).sum();
            let count: u32 = own().map(|row| row.tally.count).sum();
            if f64::from(unchanged) >= LEAST_UNCHANGED * f64::from(count.max(1)) {
                free.push(Fix::on_message(name, MessageLever::OnChange));
            }
            let cadences: Vec<_> = trials().filter_map(|trial| trial.cadence(name)).collect();
            if cadences.iter().filter(|it| it.is_regular).count() * 2 > cadences.len() {
                let gap = cadences.iter().map(|cadence| cadence.gap).min();
                timed.extend(gap.map(|gap| (name.to_owned(), gap)));
            }
        }
        let fix_of =
            |it: &FindingGroup| analysis.judgement.findings[it.members[0]].fault.fix.clone();
        let proposed = self.groups(direction).filter_map(fix_of);
        free.extend(proposed.filter(|fix| fix.drop_repeats || fix.compression.is_some()));
        (free, timed)
    }

    /// The fixes that gather packets for `hold_ms`, and let state grow older by `ageing_ms`.
    fn timed_fixes(
        &self,
        direction: Heading,
        timed: &[(String, Nanos)],
        hold_ms: f64,
        ageing_ms: f64,
    ) -> Vec<Fix> {
        /// What players send is input, of which none may be left out.
        const FROM_PLAYERS: Heading = Heading::FromPlayers;
        let slower = |gap: Nanos| {
            let hz = 1000.0 / (millis(gap) + ageing_ms);
            Some(if hz < 3.0 {
                (hz * 10.0).ceil() / 10.0
            } else {
                hz.ceil()
            })
            .filter(|&hz| direction != FROM_PLAYERS && hz < 0.95 / seconds(gap))
        };
        let mut fixes = Vec::new();
        for (name, gap) in timed {
            fixes.extend(slower(*gap).map(|hz| Fix::on_message(name, MessageLever::AtMost(hz))));
        }
        if timed.is_empty() {
            let tick = |trial: usize| self.analysis.health(self.trials[trial].link).tick;
            let ticks = self.going(direction).filter_map(tick);
            let tick_hz = ticks.map(|tick| tick.hz).reduce(f64::max);
            let send_hz = tick_hz.and_then(|hz| slower(from_seconds(1.0 / hz)));
            if send_hz.is_some_and(|hz| hz >= 0.1) {
                fixes.push(Fix {
                    send_hz,
                    keep_newest: true,
                    ..Fix::NONE
                });
            }
        }
        if hold_ms > 0.0 {
            fixes.push(Fix {
                coalesce_ms: Some(hold_ms),
                ..Fix::NONE
            });
        }
        fixes
    }

    /// The steps, after `fixed`, that bring a direction within budget or nearest to it.
    fn within_budget(&mut self, direction: Heading, fixed: &[PlanStep]) -> Result<Vec<PlanStep>> {
        let (mut best, mut best_steps) = (self.score(direction, fixed)?, fixed.to_vec());
        if best.excess == 0.0 {
            return Ok(best_steps);
        }
        let (free, timed) = self.options(direction);
        let most = self.wanted.max_delay_ms;
        for allowance in ALLOWANCES.into_iter().filter(|&ms| ms < most).chain([most]) {
            let holds = BTreeSet::from([0, allowance.min(ONE_TICK_MS) as u32, allowance as u32]);
            for hold_ms in holds.into_iter().map(f64::from) {
                let delaying = self.timed_fixes(direction, &timed, hold_ms, allowance - hold_ms);
                let mut steps = fixed.to_vec();
                for fix in free.iter().cloned().chain(delaying) {
                    let reach = LinkSelection::Direction(direction);
                    steps.push(PlanStep { fix, reach });
                }
                let score = self.score(direction, &steps)?;
                let is_better = (score.excess, score.delay_ms) < (best.excess, best.delay_ms);
                if self.is_in_time(score) && is_better {
                    (best, best_steps) = (score, steps);
                }
            }
            if best.excess == 0.0 {
                break;
            }
        }
        self.pruned(direction, fixed, &best_steps[fixed.len()..], best)
    }

    /// `fixed`, and then those of the `added` steps that are needed to score as `best`, in order of their savings.
    fn pruned(
        &mut self,
        direction: Heading,
        fixed: &[PlanStep],
        added: &[PlanStep],
        best: Score,
    ) -> Result<Vec<PlanStep>> {
        /// Where the budget is out of reach, a step must be worth this share of the direction.
        const LEAST_SHARE: f64 = 0.01;
        let before = self.score(direction, fixed)?;
        let mut candidates = Vec::new();
        for step in added {
            let alone = self.score(direction, &[fixed, std::slice::from_ref(step)].concat())?;
            candidates.push(CandidateStep {
                step: step.clone(),
                adds_delay: alone.delay_ms > before.delay_ms,
                saving_kbit_s: before.kbit_s - alone.kbit_s,
            });
        }
        // The first to be tried without are those that delay, and among them those that save least.
        candidates.sort_by(|a, b| a.saving_kbit_s.total_cmp(&b.saving_kbit_s));
        candidates.sort_by_key(|candidate| !candidate.adds_delay);
        let (mut at, mut current) = (0, best);
        while at < candidates.len() {
            let taken = candidates.remove(at);
            let without = self.score(direction, &joined(fixed, &candidates))?;
            let is_worthwhile = without.kbit_s - current.kbit_s >= LEAST_SHARE * before.kbit_s;
            if without.excess > current.excess && (best.excess == 0.0 || is_worthwhile) {
                candidates.insert(at, taken);
                at += 1;
            } else {
                current = without;
            }
        }
        candidates.sort_by(|a, b| b.saving_kbit_s.total_cmp(&a.saving_kbit_s));
        Ok(joined(fixed, &candidates))
    }

    /// The fixes of the direction's warnings, each if it still saves enough after those that gain more for their delay.
    /// Enough is more than `least_share` of the direction.
    fn of_warnings(
        &mut self,
        direction: Heading,
        least: Severity,
        least_share: f64,
    ) -> Result<Vec<PlanStep>> {
        let before = self.score(direction, &[])?;
        let mut offers = Vec::new();
        for group in self.groups(direction).filter(|it| it.severity >= least) {
            for step in PlanStep::fixing(self.analysis, group) {
                let alone = self.score(direction, std::slice::from_ref(&step))?;
                let cost = 1.0 + alone.delay_ms / USUAL_MAX_DELAY_MS;
                offers.push(((before.kbit_s - alone.kbit_s) / cost, step));
            }
        }
        offers.sort_by(|a, b| b.0.total_cmp(&a.0));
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
        // Steps for different directions do not bear on each other, so each can move up past those that save less.
        let answers = self.tell(&queues.concat()).0;
        let mut savings = answers.iter().map(|answer| answer.saving_kbit_s);
        let priced = |steps: Vec<PlanStep>| steps.into_iter().zip(&mut savings).collect();
        let mut queues: Vec<VecDeque<(PlanStep, f64)>> = queues.into_iter().map(priced).collect();
        let next_saving =
            |queue: &VecDeque<(PlanStep, f64)>| queue.front().map_or(f64::MIN, |it| it.1);
        let next = || {
            let best = queues
                .iter_mut()
                .max_by(|a, b| next_saving(a).total_cmp(&next_saving(b)));
            best?.pop_front()
        };
        Ok(std::iter::from_fn(next).map(|(step, _)| step).collect())
    }
}
