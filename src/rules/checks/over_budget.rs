use super::prelude::*;

pub(super) const RULE: Rule = Rule {
    id: RuleId::OverBudget,
    title: "Over budget",
    severity: Severity::Error,
    summary: "A host's game and voice traffic, in or out, stays above its budget over a sliding window, or a player's mean is above `player_mean_up` or `player_mean_down`. \
              On a link of that speed, packets queue up and then drop.",
    advice: "Start with the plan, which picks the fixes that add the least delay. Then send less state: \
             update distant objects less often, and cap each connection's bytes per tick.",
    unit: "kbit/s",
    thresholds: &[Threshold::new(
        "window_seconds",
        5.0,
        "length of the sliding mean",
    )],
    reads: RuleInput::Sends,
    check: Check::HostEachWay(check),
};

fn check(host: &HostCase, direction: Direction, _: Limits) -> CheckResult {
    let overload = host.overload(direction);
    let Some((overload, excess)) = overload.and_then(|it| Some((it, it.sustained.as_ref()?)))
    else {
        return match host.could_be_over_budget(direction) {
            true => Err(BlindSpot::MissingPackets),
            false => Ok(over_its_mean(host, direction)),
        };
    };
    if host.may_be_several(direction) {
        return Err(BlindSpot::Relay);
    }
    let others = if excess.stretches > 1 {
        format!(", the worst of {} stretches", count(excess.stretches))
    } else {
        String::new()
    };
    let costliest = host.costliest_messages(excess, direction);
    let detail = format!(
        "{} held {} kbit/s over {} s against a budget of {}. It was above for {}{others}.{costliest}",
        direction.noun(),
        brief(excess.highest_kbit_s),
        brief(overload.seconds),
        brief(overload.budget),
        duration(excess.worst.len()),
    );
    let fault = Fault::new(excess.worst, excess.highest_kbit_s, overload.budget, detail);
    Ok(Some(fault.shown_by(host.examples(excess, direction))))
}

/// Only a whole run has a mean to hold: a part of it may be all fight.
fn over_its_mean(host: &HostCase, direction: Direction) -> Option<Fault> {
    let capture = host.scope.capture;
    let is_whole = host.scope.range == capture.span() && !capture.is_live();
    let budget = host.mean_budget[direction as usize]
        .filter(|_| is_whole && !host.may_be_several(direction))?;
    let links = &host.links[direction as usize];
    let mean = host
        .rates
        .play
        .lasting_mean(links)
        .filter(|&it| it > budget)?;
    let detail = format!(
        "{} had a mean of {} kbit/s in play, against a budget of {}.",
        direction.noun(),
        brief(mean),
        brief(budget)
    );
    let examples = capture.packets_of(links[0]).within(host.play()?).ids();
    Some(Fault::new(host.play()?, mean, budget, detail).shown_by(examples))
}
