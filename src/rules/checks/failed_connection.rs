use super::prelude::*;

pub(super) const RULE: Rule = Rule {
    id: RuleId::FailedConnection,
    title: "Failed connection",
    severity: Severity::Warning,
    summary: "A player calls the game's socket and is refused, is never answered, or is answered at another port.",
    advice: "Check that the server was up and had room, that both run one version, and that no firewall stands between them.",
    unit: "s",
    thresholds: &[],
    reads: RuleInput::Path,
    check: Check::Session(check),
};

/// A bot that is started with its server may call too early, and gets in within this time.
const RETRY: Nanos = 5 * SECOND;

fn check(case: &SessionCase, _: Limits) -> CheckResult {
    let (session, game) = (case.session, case.scope.game);
    if !session.outcome.has_failed {
        return Ok(None);
    }
    let mut later = game.sessions[game
        .sessions
        .partition_point(|it| it.span.start <= session.span.start)..]
        .iter()
        .take_while(|it| it.span.start <= session.span.start + RETRY);
    let is_first = game
        .sessions
        .iter()
        .take_while(|it| it.span.start <= session.span.start)
        .all(|it| it.outcome.has_failed);
    if is_first
        && later.any(|it| it.socket.address == session.socket.address && !it.outcome.has_failed)
    {
        return Ok(None);
    }
    let detail = format!(
        "could not connect at {}. {}",
        clock(session.span.start, 1),
        session.failure_words()
    );
    let calls = session.links[0].iter().flat_map(|&link| {
        case.scope
            .capture
            .packets_of(link)
            .within(session.span)
            .ids()
    });
    let fault = Fault::new(session.span, seconds(session.span.len()), 0.0, detail)
        .shown_by(
            session
                .outcome
                .close
                .map(|it| it.1)
                .into_iter()
                .chain(calls),
        )
        .quoting(
            session
                .outcome
                .reason
                .as_ref()
                .and_then(|it| it.text.clone()),
        );
    Ok(Some(match session.outcome.answered_at {
        Some(_) => fault.advising("Answer to the address and port that each packet came from, and not to one that the player states or that a matchmaker saw."),
        None => fault,
    }))
}
