use super::prelude::*;
use crate::game::JoinBound;
use crate::metrics::messages;

pub(super) const RULE: Rule = Rule {
    id: RuleId::SlowJoin,
    title: "Slow join",
    severity: Severity::Warning,
    summary: "A player takes long from its first packet to the end of its download, any wait in a lobby aside. Past `max_join_seconds` or \
              `max_join_kb` under `[budget]`, it is an error.",
    advice: "Send less at joining: compress it, leave out what the player already has, or stream the rest during play.",
    unit: "s",
    thresholds: &[Threshold::new(
        "max_seconds",
        15.0,
        "longest join without a warning",
    )],
    reads: RuleInput::Path,
    check: Check::Session(check),
};

fn check(case: &SessionCase, limits: Limits) -> CheckResult {
    let (session, budget) = (case.session, case.budget);
    let join = session
        .join
        .as_ref()
        .filter(|it| !it.range.intersection(case.scope.range).is_empty());
    let Some(join) = join.filter(|_| !session.outcome.has_failed) else {
        return Ok(None);
    };
    let (took, kb) = (seconds(join.duration()), join.bytes as f64 / 1000.0);
    let longest = budget.max_join_seconds.unwrap_or(limits.get("max_seconds"));
    let too_large = budget.max_join_kb.filter(|&most| kb > most);
    if took <= longest && too_large.is_none() {
        return Ok(None);
    }
    let mut broken: Vec<String> = (took > longest)
        .then(|| format!("{} s", brief(longest)))
        .into_iter()
        .collect();
    broken.extend(too_large.map(|most| format!("{} kB", brief(most))));
    let mut detail = format!(
        "took {} and {} kB to join, against {}.",
        duration(join.duration()),
        brief(kb),
        broken.join(" and ")
    );
    let bound = join.download.as_ref().map(|it| it.bound);
    detail.extend(bound.map(|bound| format!(" It was bounded by {bound}.")));
    let costliest = messages::costliest_of_join(case.scope, session);
    let names: Vec<String> = costliest
        .iter()
        .map(|(name, bytes)| format!("{name} ({} kB)", brief(*bytes as f64 / 1000.0)))
        .collect();
    detail.extend((!names.is_empty()).then(|| format!(" Costliest: {}.", names.join(", "))));
    let sent = session.links[1]
        .iter()
        .flat_map(|&link| case.scope.capture.packets_of(link).within(join.range).ids());
    let mut fault = Fault::new(join.range, took, longest, detail).shown_by(sent);
    fault.is_grave = too_large.is_some() || budget.max_join_seconds.is_some();
    Ok(Some(match bound.filter(|_| took > longest) {
        Some(JoinBound::Window { .. }) => fault.advising("Keep more packets in flight. With a fixed window, a far player joins slowly on the fastest line."),
        Some(JoinBound::Pacing { .. }) => fault.advising("Raise the cap on what the server sends a joining player in each tick."),
        Some(JoinBound::Loss { .. }) => fault.advising("Pace the download, so that it does not overflow the player's line, and resend only what was lost."),
        _ => fault,
    }))
}
