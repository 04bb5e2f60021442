//! Chooses the steps of a plan.
//!
//! For each direction that is over budget, it allows more and more delay, and tries every fix that this much permits
//! at once. At the first allowance that is enough, it takes out again each fix that is not needed.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::{Score, Search, USUAL_MAX_DELAY_MS};
use crate::analysis::Heading;
use crate::capture::LinkId;
use crate::fixes::Levers;
use crate::fixes::messages::MessageLever;
use crate::metrics::messages;
use crate::planning::trial::Trial;
use crate::planning::{Fix, Reach, Step};
use crate::rules::{Group, Reads, Severity, Subject};
use crate::units::{Nanos, millis, seconds};

/// The delays that are allowed in turn, in ms. They lie just above whole frames and ticks at the usual rates.
const ALLOWANCES: [f64; 12] = [
    0.0, 2.0, 5.0, 10.0, 17.0, 25.0, 34.0, 50.0, 67.0, 100.0, 200.0, 500.0,
];
/// Long enough to gather the packets of one tick.
const ONE_TICK_MS: f64 = 2.0;
/// Of each direction's types, the costliest are tried.
const MOST_TYPES: usize = 8;

impl<'a> Search<'a> {
    fn is_in_time(&self, score: Score) -> bool {
        score.delay_ms.round() <= self.wanted.max_delay_ms
    }

    fn groups(&self, direction: Heading) -> impl Iterator<Item = &'a Group> + use<'a> {
        let analysis = self.analysis;
        analysis.judgement.groups.iter().filter(move |group| {
            matches!(analysis.judgement.findings[group.members[0]].subject, Subject::Link(link) if analysis.direction_of(link) == direction)
        })
    }

    fn can_try(&self, step: &Step) -> bool {
        self.reads_messages || matches!(step.fix, Fix::Packets(_))
    }

    /// Every fix that delays nothing, and for each type that comes on a timer, its name and its gap.
    fn options(&self, direction: Heading) -> (Vec<Fix>, Vec<(String, Nanos)>) {
        /// Less is not worth the code that notices a change.
        const LEAST_UNCHANGED: f64 = 0.2;
        let trials: Vec<&Trial> = (0..self.trials.len())
            .filter(|&trial| self.goes(trial, direction))
            .map(|trial| &self.trials[trial])
            .collect();
        let links: Vec<LinkId> = trials
            .iter()
            .map(|trial| trial.link)
            .filter(|&link| self.reads_messages && !self.analysis.capture().is_inferred(link))
            .collect();
        let scope = self.analysis.scope();
        let rows: Vec<_> = links
            .iter()
            .flat_map(|&link| self.analysis.message_rows(link))
            .collect();
        let (mut free, mut timed) = (Vec::new(), Vec::new());
        for (name, _) in messages::costliest(scope, &links, self.range)
            .into_iter()
            .take(MOST_TYPES)
        {
            let own = || {
                rows.iter()
                    .filter(|row| row.name == name)
                    .map(|row| row.tally)
            };
            let (unchanged, count): (u32, u32) = (
                own().map(|it| it.unchanged).sum(),
                own().map(|it| it.count).sum(),
            );
            if f64::from(unchanged) >= LEAST_UNCHANGED * f64::from(count.max(1)) {
                free.push(Fix::Message(name.to_owned(), MessageLever::OnChange));
            }
            let cadences: Vec<_> = trials
                .iter()
                .filter_map(|trial| trial.cadence(name))
                .collect();
            let is_regular =
                cadences.iter().filter(|cadence| cadence.is_regular).count() * 2 > cadences.len();
            timed.extend(
                cadences
                    .iter()
                    .map(|cadence| cadence.gap)
                    .min()
                    .filter(|_| is_regular)
                    .map(|gap| (name.to_owned(), gap)),
            );
        }
        let on_payloads = self
            .groups(direction)
            .filter(|group| group.rule.reads == Reads::Payloads);
        free.extend(
            on_payloads
                .filter_map(|group| self.analysis.judgement.findings[group.members[0]].fault.fix)
                .map(Fix::Packets),
        );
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
        let mut fixes: Vec<Fix> = timed
            .iter()
            .filter_map(|(name, gap)| {
                Some(Fix::Message(
                    name.clone(),
                    MessageLever::AtMost(slower(*gap)?),
                ))
            })
            .collect();
        let own = || {
            (0..self.trials.len())
                .filter(|&trial| self.goes(trial, direction))
                .map(|trial| self.trials[trial].link)
        };
        if timed.is_empty() {
            let tick_hz = own()
                .filter_map(|link| self.analysis.health(link).tick)
                .map(|tick| tick.hz)
                .reduce(f64::max);
            let send_hz = tick_hz
                .and_then(|hz| slower(crate::units::from_seconds(1.0 / hz)))
                .filter(|&hz| hz >= 0.1);
            fixes.extend(send_hz.map(|hz| {
                Fix::Packets(Levers {
                    send_hz: Some(hz),
                    keep_newest: true,
                    ..Levers::NONE
                })
            }));
        }
        fixes.extend((hold_ms > 0.0).then_some(Fix::Packets(Levers {
            coalesce_ms: Some(hold_ms),
            ..Levers::NONE
        })));
        fixes
    }

    /// The steps, after `fixed`, that bring a direction within budget or nearest to it.
    fn within_budget(&mut self, direction: Heading, fixed: &[Step]) -> Result<Vec<Step>> {
        let mut best = (self.score(direction, fixed)?, fixed.to_vec());
        if best.0.excess == 0.0 {
            return Ok(best.1);
        }
        let (free, timed) = self.options(direction);
        let most = self.wanted.max_delay_ms;
        for allowance in ALLOWANCES
            .into_iter()
            .filter(|&allowance| allowance < most)
            .chain([most])
        {
            let briefly = allowance.min(ONE_TICK_MS);
            for hold_ms in BTreeSet::from([0, briefly as u32, allowance as u32])
                .into_iter()
                .map(f64::from)
            {
                let fixes = free.iter().cloned().chain(self.timed_fixes(
                    direction,
                    &timed,
                    hold_ms,
                    allowance - hold_ms,
                ));
                let steps: Vec<Step> = fixed
                    .iter()
                    .cloned()
                    .chain(fixes.map(|fix| Step {
                        fix,
                        reach: Reach::Direction(direction),
                    }))
                    .collect();
                let score = self.score(direction, &steps)?;
                if self.is_in_time(score)
                    && (score.excess, score.delay_ms) < (best.0.excess, best.0.delay_ms)
                {
                    best = (score, steps);
                }
            }
            if best.0.excess == 0.0 {
                break;
            }
        }
        self.pruned(direction, fixed, best)
    }

    /// Takes out what is not needed: first what delays, the smallest first. The rest are put in order of their savings.
    fn pruned(
        &mut self,
        direction: Heading,
        fixed: &[Step],
        (best, steps): (Score, Vec<Step>),
    ) -> Result<Vec<Step>> {
        /// Where the budget is out of reach, a step must be worth this share of the direction.
        const LEAST_SHARE: f64 = 0.01;
        let before = self.score(direction, fixed)?;
        let mut chosen = Vec::new();
        for step in &steps[fixed.len()..] {
            let alone = self.score(direction, &[fixed, std::slice::from_ref(step)].concat())?;
            chosen.push((
                alone.delay_ms <= before.delay_ms,
                before.kbit_s - alone.kbit_s,
                step.clone(),
            ));
        }
        chosen.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let joined = |chosen: &[(bool, f64, Step)]| -> Vec<Step> {
            fixed
                .iter()
                .chain(chosen.iter().map(|it| &it.2))
                .cloned()
                .collect()
        };
        let (mut at, mut current) = (0, best);
        while at < chosen.len() {
            let taken = chosen.remove(at);
            let without = self.score(direction, &joined(&chosen))?;
            let is_needed = without.excess > current.excess
                && (best.excess == 0.0
                    || without.kbit_s - current.kbit_s >= LEAST_SHARE * before.kbit_s);
            if is_needed {
                chosen.insert(at, taken);
                at += 1;
            } else {
                current = without;
            }
        }
        chosen.sort_by(|a, b| b.1.total_cmp(&a.1));
        Ok(joined(&chosen))
    }

    /// The fixes of the direction's warnings, each if it still saves enough after those that gain more for their delay.
    fn of_warnings(
        &mut self,
        direction: Heading,
        least: Severity,
        is_forced: bool,
    ) -> Result<Vec<Step>> {
        const LEAST_SHARE: f64 = 0.03;
        let before = self.score(direction, &[])?;
        let mut offers = Vec::new();
        for group in self
            .groups(direction)
            .filter(|group| group.severity >= least)
        {
            for step in Step::fixing(self.analysis, group) {
                if self.can_try(&step) {
                    let alone = self.score(direction, std::slice::from_ref(&step))?;
                    offers.push((
                        (before.kbit_s - alone.kbit_s)
                            / (1.0 + alone.delay_ms / USUAL_MAX_DELAY_MS),
                        step,
                    ));
                }
            }
        }
        offers.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (mut steps, mut current) = (Vec::new(), before);
        for (_, step) in offers {
            steps.push(step);
            let score = self.score(direction, &steps)?;
            let least_saving = if is_forced {
                0.0
            } else {
                LEAST_SHARE * before.kbit_s
            };
            if self.is_in_time(score) && current.kbit_s - score.kbit_s > least_saving {
                current = score;
            } else {
                steps.pop();
            }
        }
        Ok(steps)
    }

    pub(super) fn steps(&mut self) -> Result<Vec<Step>> {
        let directions: BTreeSet<Heading> = self
            .trials
            .iter()
            .map(|trial| self.analysis.direction_of(trial.link))
            .collect();
        let mut steps = Vec::new();
        for direction in directions {
            if self.goals.is_empty() && self.analysis.judgement.worst() < Some(self.wanted.fail_on)
            {
                steps.extend(self.of_warnings(direction, Severity::Warning, false)?);
            } else {
                let required = self.of_warnings(direction, self.wanted.fail_on, true)?;
                steps.extend(self.within_budget(direction, &required)?);
            }
        }
        // Steps for different directions do not bear on each other, so each can move up past those that save less.
        let savings = self.tell(&steps).0;
        let mut queues: BTreeMap<Heading, Vec<(f64, Step)>> = BTreeMap::new();
        for (step, answer) in steps.into_iter().zip(savings).rev() {
            let direction = match &step.reach {
                Reach::Direction(direction) => *direction,
                Reach::Links(links) => links
                    .first()
                    .map_or(Heading::ToPlayers, |&link| self.analysis.direction_of(link)),
                Reach::All => Heading::ToPlayers,
            };
            queues
                .entry(direction)
                .or_default()
                .push((answer.saving_kbit_s, step));
        }
        let next_saving = |queue: &Vec<(f64, Step)>| queue.last().map_or(f64::MIN, |next| next.0);
        let next = || {
            queues
                .values_mut()
                .max_by(|a, b| next_saving(a).total_cmp(&next_saving(b)))?
                .pop()
        };
        Ok(std::iter::from_fn(next).map(|(_, step)| step).collect())
    }
}
