use super::prelude::*;

pub(super) const RULE: Rule = Rule {
    id: RuleId::ReliableAtTickRate,
    title: "Reliable at tick rate",
    severity: Severity::Warning,
    summary: "A type of message is sent reliably over UDP on nearly every tick. Each loss then holds up all that \
              follows it for a round trip, to deliver what is already out of date.",
    advice: "Send state that the next tick replaces unreliably, and keep reliable delivery for events.",
    unit: "/s",
    thresholds: &[Threshold::new(
        "min_per_second",
        10.0,
        "rarer messages are left alone",
    )],
    reads: RuleInput::Messages,
    check: Check::GameLink(check),
};

/// Of the ticks, as a timer that slips now and then still reaches.
const NEARLY_EVERY: f64 = 0.9;

fn check(link: &LinkCase, limits: Limits) -> CheckResult {
    let min_rate = limits.get("min_per_second");
    // Plain KCP has no other way to send.
    let has_choice = link.is_udp() && link.capture().protocols(link.id) != ["kcp"];
    let is_reliable = has_choice && link.health.reliable > 0;
    let Some(tick) = link.health.tick.filter(|_| is_reliable) else {
        return Ok(None);
    };
    let least = min_rate.max(NEARLY_EVERY * tick.hz);
    let rate = |reliable: u32| link.per_second(reliable.into());
    // Such a row holds many types, which may be events each.
    let is_one_type = |name: &str| !name.starts_with("channel ") && name != "untyped";
    let found = link
        .messages()
        .find(|row| rate(row.tally.reliable) >= least && is_one_type(&row.name));
    Ok(found.map(|row| {
        let rate = rate(row.tally.reliable);
        let detail = format!(
            "{} is sent reliably {} times a second, at a tick of {} Hz.",
            row.name,
            brief(rate),
            brief(tick.hz)
        );
        Fault::new(link.play_span(), rate, least, detail).shown_by(link.packets_with(&row.name))
    }))
}
