use super::prelude::*;
use crate::fixes::SAFE_PAYLOAD;

pub(super) const RULE: Rule = Rule {
    id: RuleId::UncoalescedSends,
    title: "Uncoalesced sends",
    severity: Severity::Warning,
    summary: "Packets follow each other at once, and would have fitted into one.",
    advice: "Queue messages and flush once a tick. Each extra packet costs 28 bytes of headers or more.",
    unit: "%",
    thresholds: &[
        Threshold::new(
            "share_percent",
            20.0,
            "share of the packets that could have joined the one before",
        ),
        Threshold::new("within_ms", 2.0, "how closely a packet must follow"),
    ],
    reads: RuleInput::Sends,
    check: Check::GameLink(check),
};

const FEWEST: usize = 10;
/// A shorter exchange is a handshake, not a habit.
const SHORTEST_SECONDS: f64 = 2.0;

fn check(link: &LinkCase, limits: Limits) -> CheckResult {
    let min_share = limits.get("share_percent");
    let within_ms = limits.get("within_ms");
    let within = from_millis(within_ms);
    let would_fit = |(last_time, held): &mut (Nanos, u32), packet: Packet| {
        let len = link.capture().datagram_len(packet);
        let fits = packet.time - *last_time <= within && *held + len <= SAFE_PAYLOAD;
        (*last_time, *held) = (packet.time, if fits { *held + len } else { len });
        Some(fits.then_some(packet.id))
    };
    let verdicts = || link.datagrams().scan((Nanos::MIN / 2, 0), would_fit);
    let (all, followers) = verdicts().fold((0, 0), |(all, followers), id| {
        (all + 1, followers + usize::from(id.is_some()))
    });
    let measured = 100.0 * share(followers, all);
    if followers < FEWEST
        || seconds(link.play_span().len()) < link.scope.fitted(SHORTEST_SECONDS)
        || measured < min_share
    {
        return Ok(None);
    }
    let detail = format!(
        "{} of packets follow another within {} ms and would have fitted into it.",
        percent(measured / 100.0),
        brief(within_ms)
    );
    // Long enough for a whole burst, whose packets may each be that far apart.
    let fix = Fix {
        coalesce_ms: Some((2.5 * within_ms).clamp(0.1, 10_000.0)),
        ..Fix::NONE
    };
    let fault = Fault::new(link.play_span(), measured, min_share, detail);
    let fault = fault.shown_by(verdicts().flatten());
    Ok(Some(link.fixed_by(fault, fix)))
}
