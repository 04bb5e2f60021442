//! The search for a plan: the links that it tries steps on, and how near to their budgets the steps bring them.

mod choice;
mod outline;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use rayon::prelude::*;

use super::trial::{Trial, step_answers};
use super::whatif::Question;
use super::{Step, StepAnswer};
use crate::analysis::{Analysis, Heading};
use crate::capture::LinkId;
use crate::game::Class;
use crate::progress::Progress;
use crate::rules::{Finding, Severity, Subject};
use crate::units::{Nanos, SECOND, TimeRange, kbit, millis, seconds};
pub use outline::{Outline, outline};

/// Three frames at 60 Hz.
pub const USUAL_MAX_DELAY_MS: f64 = 50.0;
/// The search sums bytes in slots, which can read a peak a little low. So it aims this far under the budget.
const AIM: f64 = 0.98;
const SLOTS_A_WINDOW: Nanos = 25;
/// The steps are chosen on so many packets at most, of the hosts that are furthest over.
const PACKETS_FOR_A_PLAN: usize = 1_000_000;

#[derive(Clone, Copy, PartialEq)]
pub struct Wanted {
    pub max_delay_ms: f64,
    pub fail_on: Severity,
}

/// A host's budget in one direction.
struct Goal {
    kbit_s: f64,
    window: Nanos,
    /// Positions among the trials.
    trials: Vec<usize>,
}

struct Search<'a> {
    analysis: &'a Analysis,
    wanted: Wanted,
    range: TimeRange,
    trials: Vec<Trial<'a>>,
    goals: Vec<Goal>,
    /// Whether reading conversations again, for the places of their messages, is affordable.
    reads_messages: bool,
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

fn is_about_budget(finding: &Finding) -> bool {
    ["over-budget", "bandwidth-spike"].contains(&finding.rule.id)
}

impl<'a> Search<'a> {
    fn new(
        analysis: &'a Analysis,
        wanted: Wanted,
        most_packets: usize,
        progress: &'a Progress,
    ) -> Self {
        let findings = &analysis.judgement.findings;
        let mut over: Vec<&Finding> = findings
            .iter()
            .filter(|it| is_about_budget(it) && it.severity >= wanted.fail_on)
            .collect();
        over.sort_by(|a, b| {
            (b.fault.measured / b.fault.limit).total_cmp(&(a.fault.measured / a.fault.limit))
        });
        let wasteful = findings
            .iter()
            .filter(|it| it.severity >= Severity::Warning && it.fault.can_be_tried());
        let links_of = |finding: &Finding| -> Vec<LinkId> {
            let links = match finding.subject {
                Subject::Link(link) => vec![link],
                Subject::Host(host, direction) => direction.map_or(Vec::new(), |direction| {
                    direction.links_of(analysis.game(), host).to_vec()
                }),
            };
            links
                .into_iter()
                .filter(|&link| {
                    analysis.game().route(link).class.is_judged()
                        && analysis.rates.link(link).packets > 0
                })
                .collect()
        };
        let size = |links: &[LinkId]| {
            links
                .iter()
                .map(|&link| analysis.rates.link(link).packets as usize)
                .sum::<usize>()
        };

        let (mut links, mut packets, mut goals, mut range) =
            (Vec::new(), 0, Vec::new(), analysis.range);
        let mut positions: BTreeMap<LinkId, usize> = BTreeMap::new();
        let sustained = analysis
            .scope()
            .sustained_window(analysis.study.profile.policy.sustained_seconds());
        // Each direction gets its turn, however many packets the others have.
        let mut directions = BTreeSet::new();
        for finding in over.into_iter().chain(wasteful) {
            let own = links_of(finding);
            let new: Vec<LinkId> = own
                .iter()
                .copied()
                .filter(|link| !positions.contains_key(link))
                .collect();
            let is_first = own
                .first()
                .is_some_and(|&link| directions.insert(analysis.direction_of(link)));
            if !is_first && packets + size(&new) > most_packets && !new.is_empty() {
                continue;
            }
            if links.is_empty() && size(&new) > 4 * most_packets {
                let length = ((range.len() as f64 * most_packets as f64 / size(&new) as f64)
                    as Nanos)
                    .max(4 * sustained);
                let middle = finding.fault.examples.first().zip(own.first()).map_or(
                    finding.fault.range.start,
                    |(&id, &link)| {
                        let packets = analysis.capture().packets_of(link);
                        packets
                            .at(packets.position_of(id).min(packets.len() - 1))
                            .time
                    },
                );
                range =
                    range.intersection(TimeRange::new(middle - length / 2, middle + length / 2));
            }
            packets += size(&new);
            for link in new {
                positions.insert(link, links.len());
                links.push(link);
            }
            if is_about_budget(finding) {
                let window = if finding.rule.id == "over-budget" {
                    sustained
                } else {
                    SECOND
                };
                goals.push(Goal {
                    kbit_s: finding.fault.limit,
                    window,
                    trials: own.iter().map(|link| positions[link]).collect(),
                });
            }
        }
        let reads_messages = analysis.capture().keeps_spans
            || packets <= 4 * most_packets
            || most_packets == PACKETS_FOR_A_PLAN;
        let trials = links
            .into_iter()
            .map(|link| Trial::new(analysis, link, range))
            .collect();
        Self {
            analysis,
            wanted,
            range,
            trials,
            goals,
            reads_messages,
            progress,
        }
    }

    fn goes(&self, trial: usize, direction: Heading) -> bool {
        let link = self.trials[trial].link;
        self.analysis.direction_of(link) == direction
            && self.analysis.game().route(link).class == Class::Game
    }

    fn score(&mut self, direction: Heading, steps: &[Step]) -> Result<Score> {
        self.progress.check()?;
        let goals: Vec<usize> = (0..self.goals.len())
            .filter(|&goal| {
                self.goals[goal]
                    .trials
                    .iter()
                    .any(|&trial| self.goes(trial, direction))
            })
            .collect();
        let mut is_needed: Vec<bool> = (0..self.trials.len())
            .map(|trial| self.goes(trial, direction))
            .collect();
        goals
            .iter()
            .flat_map(|&goal| &self.goals[goal].trials)
            .for_each(|&trial| is_needed[trial] = true);
        let slot = (self
            .goals
            .iter()
            .map(|goal| goal.window)
            .min()
            .unwrap_or(SECOND)
            / SLOTS_A_WINDOW)
            .max(1);
        let (game, end) = (self.analysis.game(), self.range.end);
        let run = |(trial, &is_needed): (&mut Trial, &bool)| {
            let (stay, mut slots) = (game.route(trial.link).stay, Vec::<(Nanos, u32)>::new());
            let outcome = is_needed.then(|| {
                trial.run(steps, |_, sent| {
                    match (slots.last_mut(), sent.time.min(end) / slot * slot) {
                        _ if !stay.contains(sent.time) => {}
                        (Some((last, bytes)), time) if *last >= time => {
                            *bytes = bytes.saturating_add(sent.ip_len())
                        }
                        (_, time) => slots.push((time, sent.ip_len())),
                    }
                })
            });
            (outcome.unwrap_or_default(), slots)
        };
        let runs: Vec<_> = self
            .trials
            .par_iter_mut()
            .zip(&is_needed)
            .map(run)
            .collect();
        let excess = |&goal: &usize| {
            let Goal {
                kbit_s,
                window,
                trials,
            } = &self.goals[goal];
            let mut slots: Vec<(Nanos, u32)> = trials
                .iter()
                .flat_map(|&trial| &runs[trial].1)
                .copied()
                .collect();
            slots.sort_by_key(|&(time, _)| time);
            let mut sum = crate::metrics::SlidingSum::new(*window);
            let most = slots
                .into_iter()
                .map(|(time, bytes)| sum.add(time, bytes.into()))
                .max()
                .unwrap_or(0);
            (kbit(most as f64) / seconds(*window) - AIM * kbit_s).max(0.0)
        };
        let own = || {
            (0..runs.len())
                .filter(|&trial| self.goes(trial, direction))
                .map(|trial| runs[trial].0)
        };
        Ok(Score {
            excess: goals.iter().map(excess).sum(),
            kbit_s: own().map(|outcome| outcome.kbit_s).sum(),
            delay_ms: millis(own().map(|outcome| outcome.delay).max().unwrap_or(0)),
        })
    }

    /// On the links of the search alone, with their total after all steps.
    fn tell(&mut self, steps: &[Step]) -> (Vec<StepAnswer>, f64) {
        let game = self.analysis.game();
        let tell = |trial: &mut Trial| {
            let last = trial.outcome(steps);
            (
                trial.tell(steps, last),
                if game.route(trial.link).class == Class::Game {
                    last.kbit_s
                } else {
                    0.0
                },
            )
        };
        let told: Vec<_> = self.trials.par_iter_mut().map(tell).collect();
        (
            step_answers(self.analysis, steps, told.iter().map(|it| &it.0)),
            told.iter().map(|it| it.1).sum(),
        )
    }
}

/// For a game that fails, the steps that make it pass with the least delay, or come nearest. For one that passes, the
/// fixes of its warnings.
pub fn plan(analysis: &Analysis, wanted: Wanted, progress: &Progress) -> Result<Question> {
    let steps = Search::new(analysis, wanted, PACKETS_FOR_A_PLAN, progress).steps()?;
    Ok(Question {
        steps,
        ..Question::default()
    })
}
