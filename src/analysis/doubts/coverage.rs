//! Required checks that could not see enough.

use crate::analysis::{Analysis, Doubt, DoubtKind};
use crate::base::progress::{Cancelled, Progress};
use crate::base::show;
use crate::rules::{BlindSpot, Judgement, Policy, Severity, Subject, Unchecked};

pub(super) fn doubts(
    analysis: &Analysis,
    fail_on: Severity,
    progress: &Progress,
) -> Result<Vec<Doubt>, Cancelled> {
    let policy = &analysis.study.profile.policy;
    let doubt = |it: &Unchecked| {
        let more = (it.count > 1).then(|| format!(" and {} more", show::count(it.count - 1)));
        let message = format!(
            "{} could not be checked on {}{}: {}. {}",
            it.rule.id,
            it.example.name(analysis.game()),
            more.unwrap_or_default(),
            it.blind_spot.reason(),
            it.blind_spot.remedy()
        );
        Doubt::new(DoubtKind::Unchecked, &message)
    };
    let mut doubts: Vec<Doubt> = unanswered(&analysis.judgement, policy, fail_on)
        .map(doubt)
        .collect();
    if analysis.shown.is_none() {
        return Ok(doubts);
    }
    // What a filter hides is in the capture, so we can look.
    let whole = analysis.study.measure(analysis.asked, None);
    let required = policy.keeping(|rule| policy.is_required(rule.id, fail_on));
    let judgement = whole.check_rules(&required, progress)?;
    let is_shown = |subject: Subject| match subject {
        Subject::Link(link) => analysis.rates.link(link).packets > 0,
        Subject::Host(host, _) => analysis.rates.is_active(host),
    };
    let mut findings = judgement.findings.iter();
    let hidden = findings.find(|it| it.severity >= fail_on && is_shown(it.subject));
    doubts.extend(hidden.map(|it| {
        let message = format!(
            "The filter hides traffic that breaks {}. Without it: {} To judge that too, leave the filter out.",
            it.rule.id,
            it.message(analysis.game())
        );
        Doubt::new(DoubtKind::Unchecked, &message)
    }));
    if doubts.is_empty() {
        let unchecked = unanswered(&judgement, policy, fail_on);
        doubts.extend(unchecked.filter(|it| is_shown(it.example)).map(doubt));
    }
    Ok(doubts)
}

/// The checks that a pass needs, and that have no answer for another reason than the filter.
pub(super) fn unanswered<'a>(
    judgement: &'a Judgement,
    policy: &'a Policy,
    fail_on: Severity,
) -> impl Iterator<Item = &'a Unchecked> {
    judgement.unchecked.iter().filter(move |it| {
        it.blind_spot != BlindSpot::Filter && policy.is_required(it.rule.id, fail_on)
    })
}
