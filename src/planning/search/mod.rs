//! The search for a plan: the links that it tries steps on, and how near to their budgets the steps bring them.

mod choice;
mod options;
mod outline;
mod safety;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use rayon::prelude::*;

use super::trial::{LinkTrial, TrialResult, step_answers};
use super::whatif::WhatIf;
use super::{FixKind, LinkSelection, PlanStep, StepResult};
use crate::analysis::{Analysis, Heading};
use crate::base::progress::Progress;
use crate::base::units::{Nanos, SECOND, TimeRange, kbit, millis, seconds};
use crate::capture::LinkId;
use crate::fields::Depth;
use crate::game::Class;
use crate::metrics::Scope;
use crate::metrics::SlidingSum;
use crate::rules::{Finding, RuleId, Severity, Subject};
pub use outline::{PlanSummary, outline};

/// Three frames at 60 Hz.
pub const USUAL_MAX_DELAY_MS: f64 = 50.0;
/// The search sums bytes in slots, which can read a peak a little low. So it aims this far under the budget.
const AIM: f64 = 0.98;
const SLOTS_A_WINDOW: Nanos = 25;
/// The steps are chosen on so many packets at most, of the hosts that are furthest over.
const PACKETS_FOR_A_PLAN: usize = 1_000_000;

/// The constraints on a plan.
#[derive(Clone, PartialEq)]
pub struct PlanConstraints {
    pub max_delay_ms: f64,
    pub fail_on: Severity,
    /// The kinds of fix that are ruled out.
    pub without: Vec<FixKind>,
}

/// A host's budget in one direction.
struct Goal {
    kbit_s: f64,
    window: Nanos,
    /// Positions among the trials.
    trials: Vec<usize>,
}

/// A type's budget on one link.
struct MessageGoal<'a> {
    name: &'a str,
    kbit_s: f64,
    trial: usize,
}

struct PlanSearch<'a> {
    scope: Scope<'a>,
    message_goals: Vec<MessageGoal<'a>>,
    analysis: &'a Analysis,
    wanted: PlanConstraints,
    range: TimeRange,
    trials: Vec<LinkTrial<'a>>,
    goals: Vec<Goal>,
    progress: &'a Progress,
}

/// How some steps do on one direction.
#[derive(Clone, Copy)]
struct Score {
    /// The sum of what its hosts are over by, in kbit/s.
    excess: f64,
    kbit_s: f64,
    delay_ms: f64,
}

/// The IP bytes that a link sends in each slot of time that has any, by the slot's start.
type Slots = Vec<(Nanos, u32)>;

impl Goal {
    /// What its busiest window is above its aim by, in kbit/s. `runs` are by trial.
    fn excess(&self, runs: &[(TrialResult, Slots)]) -> f64 {
        let own = self.trials.iter().flat_map(|&trial| &runs[trial].1);
        let mut slots: Slots = own.copied().collect();
        slots.sort_by_key(|&(time, _)| time);
        let mut sum = SlidingSum::new(self.window);
        let sums = slots
            .iter()
            .map(|&(time, bytes)| sum.add(time, bytes.into()));
        (kbit(sums.max().unwrap_or(0) as f64) / seconds(self.window) - AIM * self.kbit_s).max(0.0)
    }
}

/// The budgets that fail, the furthest over first, and then the warnings that have a fix.
fn findings_to_mend(analysis: &Analysis, fail_on: Severity) -> Vec<&Finding> {
    let all = || analysis.judgement.findings.iter();
    let fails_budget = |it: &&Finding| {
        (it.rule.id.is_about_budget() || it.rule.id == RuleId::MessageBudget)
            && it.severity >= fail_on
    };
    let mut findings: Vec<&Finding> = all().filter(fails_budget).collect();
    findings.sort_by(|a, b| b.fault.overshoot().total_cmp(&a.fault.overshoot()));
    findings.extend(all().filter(|it| it.severity >= Severity::Warning && it.fault.can_be_tried()));
    findings
}

/// The game and voice links with packets that a finding is about.
fn links_of(analysis: &Analysis, finding: &Finding) -> Vec<LinkId> {
    let mut links = match finding.subject {
        Subject::Link(link) => vec![link],
        Subject::Host(host, Some(way)) => way.links_of(analysis.game(), host).to_vec(),
        Subject::Host(_, None) => Vec::new(),
    };
    links.retain(|&link| analysis.game().route(link).class.is_judged());
    links.retain(|&link| analysis.rates.link(link).packets > 0);
    links
}

/// The time of the packet of `link` that is nearest to a finding's first example.
fn moment_of(analysis: &Analysis, finding: &Finding, link: LinkId) -> Nanos {
    let Some(&example) = finding.fault.examples.first() else {
        return finding.fault.range.start;
    };
    let packets = analysis.capture().packets_of(link);
    let position = packets.position_of(example).min(packets.len() - 1);
    packets.at(position).time
}

impl<'a> PlanSearch<'a> {
    /// Takes on findings until their links have about `most_packets`.
    fn new(
        analysis: &'a Analysis,
        wanted: PlanConstraints,
        most_packets: usize,
        depth: Depth,
        progress: &'a Progress,
    ) -> Self {
        let sustained = analysis.study.profile.policy.sustained_seconds();
        let sustained = analysis.scope().sustained_window(sustained);
        let (mut links, mut goals, mut directions) = (Vec::new(), Vec::new(), BTreeSet::new());
        let (mut packets, mut range) = (0, analysis.range);
        let mut positions: BTreeMap<LinkId, usize> = BTreeMap::new();
        let mut message_goals = Vec::new();
        for finding in findings_to_mend(analysis, wanted.fail_on) {
            let own = links_of(analysis, finding);
            let mut new = own.clone();
            new.retain(|link| !positions.contains_key(link));
            let more: usize = new
                .iter()
                .map(|&it| analysis.rates.link(it).packets as usize)
                .sum();
            // Each direction gets its turn, however many packets the others have.
            let direction = own.first().map(|&link| analysis.heading_of(link));
            let is_first = direction.is_some_and(|it| directions.insert(it));
            if !is_first && more > 0 && packets + more > most_packets {
                continue;
            }
            // Where the worst finding alone has far too many, a stretch around it stands for the whole.
            if links.is_empty() && more > 4 * most_packets {
                let len = (range.len() as f64 * most_packets as f64 / more as f64) as Nanos;
                let (middle, half) = (
                    moment_of(analysis, finding, own[0]),
                    len.max(4 * sustained) / 2,
                );
                range = range.intersection(TimeRange::new(middle - half, middle + half));
            }
            packets += more;
            positions.extend(new.iter().copied().zip(links.len()..));
            links.extend(new);
            let window = match finding.rule.id {
                RuleId::OverBudget => sustained,
                RuleId::BandwidthSpike => SECOND,
                RuleId::MessageBudget => {
                    for (name, &kbit_s) in &analysis.study.profile.policy.message_budgets {
                        message_goals.extend(own.iter().map(|link| MessageGoal {
                            name,
                            kbit_s,
                            trial: positions[link],
                        }));
                    }
                    continue;
                }
                _ => continue,
            };
            goals.push(Goal {
                kbit_s: finding.fault.limit,
                window,
                trials: own.iter().map(|link| positions[link]).collect(),
            });
        }
        let trial = |link| LinkTrial::new(analysis, link, range, depth);
        let trials = links.into_iter().map(trial).collect();
        Self {
            scope: Scope {
                depth,
                ..analysis.scope()
            },
            message_goals,
            analysis,
            wanted,
            range,
            trials,
            goals,
            progress,
        }
    }

    fn goes(&self, trial: usize, direction: Heading) -> bool {
        let link = self.trials[trial].link;
        self.analysis.heading_of(link) == direction
            && self.analysis.game().route(link).class == Class::Game
    }

    /// The positions of the trials of a direction's game links.
    fn going(&self, direction: Heading) -> impl Iterator<Item = usize> {
        (0..self.trials.len()).filter(move |&trial| self.goes(trial, direction))
    }

    fn goals_of(&self, direction: Heading) -> impl Iterator<Item = &Goal> {
        let goals = self.goals.iter();
        goals.filter(move |goal| goal.trials.iter().any(|&it| self.goes(it, direction)))
    }

    fn score(&mut self, direction: Heading, steps: &[PlanStep]) -> Result<Score> {
        self.progress.check()?;
        // Fields are priced once, before the links' threads all ask for the same.
        if let Some(first) = self
            .going(direction)
            .next()
            .filter(|_| steps.iter().any(|it| !it.fix.fields.is_empty()))
        {
            LinkTrial::new(
                self.analysis,
                self.trials[first].link,
                TimeRange::NEVER,
                self.scope.depth,
            )
            .outcome(steps);
        }
        let mut is_needed = vec![false; self.trials.len()];
        let of_goals = self.goals_of(direction).flat_map(|goal| &goal.trials);
        for trial in self.going(direction).chain(of_goals.copied()) {
            is_needed[trial] = true;
        }
        let shortest = self.goals.iter().map(|goal| goal.window).min();
        let slot = (shortest.unwrap_or(SECOND) / SLOTS_A_WINDOW).max(1);
        let (game, end) = (self.analysis.game(), self.range.end);
        let run = |(trial, is_needed): (&mut LinkTrial, bool)| {
            let (joins, mut slots) = (game.joins(trial.link), Slots::new());
            let outcome = is_needed.then(|| {
                trial.run(steps, |_, sent| {
                    match (slots.last_mut(), sent.time.min(end) / slot * slot) {
                        _ if joins.iter().any(|join| join.contains(sent.ready)) => {}
                        (Some((last, bytes)), time) if *last >= time => {
                            *bytes = bytes.saturating_add(sent.ip_len())
                        }
                        (_, time) => slots.push((time, sent.ip_len())),
                    }
                })
            });
            (outcome.unwrap_or_default(), slots)
        };
        let runs: Vec<_> = self.trials.par_iter_mut().zip(is_needed).map(run).collect();
        let own = || self.going(direction).map(|trial| runs[trial].0);
        let of_messages = self
            .message_goals
            .iter()
            .filter(|it| self.goes(it.trial, direction));
        let of_messages = of_messages.map(|it| {
            (self.trials[it.trial].message_kbit_s(steps, it.name) - AIM * it.kbit_s).max(0.0)
        });
        Ok(Score {
            excess: self
                .goals_of(direction)
                .map(|it| it.excess(&runs))
                .chain(of_messages)
                .sum(),
            kbit_s: own().map(|outcome| outcome.kbit_s).sum(),
            delay_ms: millis(own().map(|outcome| outcome.delay).max().unwrap_or(0)),
        })
    }

    /// The steps were chosen on some links. Each is taken off any other on which it would add too much delay.
    fn keep_in_time(&self, steps: &mut Vec<PlanStep>) {
        let (analysis, depth, most) = (self.analysis, self.scope.depth, self.wanted.max_delay_ms);
        for count in 1..=steps.len() {
            if FixKind::of(&steps[count - 1].fix) < FixKind::Coalesce {
                continue;
            }
            let links: Vec<LinkId> = analysis
                .game_links()
                .filter(|&it| steps[count - 1].applies(analysis, it))
                .collect();
            let is_in_time = |&link: &LinkId| {
                millis(
                    LinkTrial::new(analysis, link, TimeRange::ALL, depth)
                        .outcome(&steps[..count])
                        .delay,
                ) <= most
            };
            let mut in_time: Vec<LinkId> = links.par_iter().copied().filter(is_in_time).collect();
            in_time.sort_unstable();
            if in_time.len() < links.len() {
                steps[count - 1].reach = LinkSelection::Links(in_time);
            }
        }
        steps.retain(|it| it.reach != LinkSelection::Links(Vec::new()));
    }

    /// On the links of the search alone, with their total after all steps.
    fn tell(&mut self, steps: &[PlanStep]) -> (Vec<StepResult>, f64) {
        let game = self.analysis.game();
        let tell = |trial: &mut LinkTrial| {
            let last = trial.outcome(steps);
            let is_game = game.route(trial.link).class == Class::Game;
            (trial.tell(steps, last), is_game.then_some(last.kbit_s))
        };
        let (told, totals): (Vec<_>, Vec<_>) = self.trials.par_iter_mut().map(tell).unzip();
        let answers = step_answers(self.analysis, steps, told.iter());
        (answers, totals.into_iter().flatten().sum())
    }
}

/// For a game that fails, the steps that make it pass with the least loss and delay, or come nearest. For one that passes, the
/// fixes of its warnings.
pub fn plan(analysis: &Analysis, wanted: PlanConstraints, progress: &Progress) -> Result<WhatIf> {
    let mut search = PlanSearch::new(
        analysis,
        wanted,
        PACKETS_FOR_A_PLAN,
        Depth::Pricing,
        progress,
    );
    let mut steps = search.steps()?;
    search.keep_in_time(&mut steps);
    // The links of a live capture are numbered anew with each update.
    for step in steps.iter_mut().filter(|_| analysis.capture().is_live()) {
        if let LinkSelection::Links(links) = &step.reach {
            step.reach = LinkSelection::Direction(analysis.heading_of(links[0]));
        }
    }
    Ok(WhatIf {
        steps,
        ..WhatIf::default()
    })
}
