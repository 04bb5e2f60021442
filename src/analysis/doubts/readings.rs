//! Holds the verdict against the runner-up of each guess.

use std::collections::VecDeque;

use super::{coverage, expectation};
use crate::analysis::{Analysis, Doubt, DoubtKind};
use crate::base::progress::{Cancelled, Progress};
use crate::game::{Reading, RunnerUp};
use crate::rules::{RuleInput, Severity};

/// One guess may open another. Each reading costs about a third of an analysis, and captures seldom offer over three.
const MOST_READINGS: usize = 8;

/// The first guess on which the verdict turns. Of a replay, only the rules on sends can run again.
pub(super) fn doubt(
    analysis: &Analysis,
    fail_on: Severity,
    is_replay: bool,
    progress: &Progress,
) -> Result<Option<Doubt>, Cancelled> {
    let fails = analysis.judgement.fails(fail_on);
    let mut policy = analysis.study.profile.policy.failing(fail_on);
    if is_replay {
        let mut findings = analysis.judgement.findings.iter();
        if findings.any(|it| it.severity >= fail_on && it.rule.reads != RuleInput::Sends) {
            return Ok(None);
        }
        policy = policy.keeping(|rule| rule.reads == RuleInput::Sends);
    }
    let is_met = expectation::doubt(analysis).is_none();
    let is_covered = coverage::unanswered(&analysis.judgement, &policy, fail_on).count() == 0;
    let cannot_differ = if fails {
        Reading::STRICTER
    } else {
        Reading::MILDER
    };
    let could_differ = |it: &&RunnerUp| !cannot_differ.contains(it.reading);
    let offered = analysis.game().runner_ups.iter().filter(could_differ);
    let mut waiting: VecDeque<(Reading, &RunnerUp)> = offered.map(|it| (it.reading, it)).collect();
    let mut tried = Vec::new();
    while let Some((reading, guess)) = waiting.pop_front()
        && tried.len() < MOST_READINGS
    {
        if tried.contains(&reading) {
            continue;
        }
        tried.push(reading);
        let study = analysis.study.with_reading(reading);
        let other = study.measure(analysis.asked, analysis.shown.clone());
        let judgement = other.check_rules(&policy, progress)?;
        let differs = judgement.fails(fail_on) != fails
            || !fails && is_met && expectation::doubt(&other).is_some()
            || !fails
                && is_covered
                && coverage::unanswered(&judgement, &policy, fail_on).count() > 0;
        if differs && other.game_links().next().is_some() {
            let message = format!(
                "The verdict turns on whether {}. {}",
                guess.question, guess.remedy
            );
            return Ok(Some(Doubt::new(DoubtKind::Ambiguous, &message)));
        }
        let further = study.game.runner_ups.iter().filter(could_differ);
        waiting.extend(further.map(|it| (reading | it.reading, guess)));
    }
    Ok(None)
}
