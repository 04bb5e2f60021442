use super::prelude::*;
use crate::game::Ending;

pub(super) const RULE: Rule = Rule {
    id: RuleId::Disconnected,
    title: "Disconnected",
    severity: Severity::Warning,
    summary: "A session ends with no goodbye: one end falls silent, resets the connection or closes its port, or the server \
              stops acknowledging. A goodbye is no fault, and nor is the end of the playtest.",
    advice: "Read the log of the end that stopped first, at that time. If all were dropped together, look at the server or its line.",
    unit: "players",
    thresholds: &[],
    reads: RuleInput::Path,
    check: Check::Session(check),
};

fn check(case: &SessionCase, _: Limits) -> CheckResult {
    let (session, outcome) = (case.session, &case.session.outcome);
    if !outcome.is_dropped || !case.scope.range.contains(outcome.end) {
        return Ok(None);
    }
    let range = TimeRange::new(
        outcome.last_ack.unwrap_or(outcome.end),
        session.span.end.max(outcome.end),
    );
    let mut detail = format!(
        "lost at {}. {}",
        clock(outcome.end, 1),
        session.drop_words()
    );
    if let Some(players) = outcome.dropped_with_all {
        detail += &format!(" Everybody was dropped together, {players} players.");
    }
    let last = session
        .ending_link()
        .map(|link| case.scope.capture.packets_of(link).within(range));
    let unanswered = last
        .filter(|_| outcome.ending == Ending::Timeout)
        .into_iter()
        .flat_map(|it| it.ids());
    let fault = Fault::new(
        range,
        outcome.dropped_with_all.unwrap_or(1) as f64,
        0.0,
        detail,
    );
    Ok(Some(fault.shown_by(
        outcome.close.map(|it| it.1).into_iter().chain(unanswered),
    )))
}
