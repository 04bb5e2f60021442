use super::prelude::*;

pub(super) const RULE: Rule = Rule {
    id: RuleId::NatTimeout,
    title: "NAT timeout risk",
    severity: Severity::Warning,
    summary: "A UDP game conversation is silent both ways for so long that a home router may forget it, and then resumes.",
    advice: "Send a keep-alive every 10 to 15 s in lobbies, menus and loading screens.",
    unit: "s",
    thresholds: &[Threshold::new("silent_seconds", 30.0, "shortest silence")],
    reads: RuleInput::Path,
    check: Check::GameLink(check),
};

/// A longer gap is another session on the same ports.
const LONGEST_SILENCE: Nanos = 3600 * SECOND;
const FEWEST_AFTER: usize = 5;

fn check(link: &LinkCase, limits: Limits) -> CheckResult {
    let limit = limits.get("silent_seconds");
    if !link.is_udp() || !link.is_main_direction() {
        return Ok(None);
    }
    let shortest = from_seconds(limit);
    let mut longest: Option<(TimeRange, PacketId)> = None;
    for after in 1..link.packets.len().saturating_sub(FEWEST_AFTER - 1) {
        let own = TimeRange::new(link.packets.at(after - 1).time, link.packets.at(after).time);
        // A lone query before joining is not yet a conversation to keep alive.
        if own.len() < shortest || after < FEWEST_AFTER {
            continue;
        }
        let mut start = own.start;
        for packet in link
            .answers
            .within(own)
            .iter()
            .chain([link.packets.at(after)])
        {
            let gap = TimeRange::new(std::mem::replace(&mut start, packet.time), packet.time);
            if (shortest..LONGEST_SILENCE).contains(&gap.len())
                && longest.is_none_or(|(known, _)| gap.len() > known.len())
            {
                longest = Some((gap, packet.id));
            }
        }
    }
    Ok(longest.map(|(gap, resumed_by)| {
        let detail = format!(
            "silent both ways for {} from {}, against {} s.",
            duration(gap.len()),
            clock(gap.start, 0),
            brief(limit)
        );
        Fault::new(gap, seconds(gap.len()), limit, detail).shown_by([resumed_by])
    }))
}
