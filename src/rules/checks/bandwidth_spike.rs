use super::prelude::*;

pub(super) const RULE: Rule = Rule {
    id: RuleId::BandwidthSpike,
    title: "Bandwidth spike",
    severity: Severity::Warning,
    summary: "A host's busiest sliding second is above its budget, though its longer mean is not. \
              A slow link turns the spike into a moment of lag.",
    advice: "Spread large updates over several ticks, and give each connection a byte allowance per tick \
             that the most important messages fill first.",
    unit: "kbit/s",
    thresholds: &[],
    reads: RuleInput::Sends,
    check: Check::HostEachWay(check),
};

fn check(host: &HostCase, direction: Direction, _: Limits) -> CheckResult {
    Ok(host
        .overload(direction)
        .filter(|overload| overload.sustained.is_none() && !host.may_be_several(direction))
        .and_then(|overload| {
            let excess = overload.brief.as_ref()?;
            let detail = format!(
                "{} peaked at {} kbit/s against a budget of {}, with {}.",
                direction.noun(),
                brief(excess.highest_kbit_s),
                brief(overload.budget),
                counted(excess.stretches, "spike"),
            );
            Some(
                Fault::new(excess.worst, excess.highest_kbit_s, overload.budget, detail)
                    .shown_by(host.examples(excess, direction)),
            )
        }))
}
