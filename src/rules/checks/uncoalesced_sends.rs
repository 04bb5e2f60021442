use super::prelude::*;
use crate::replay::SAFE_PAYLOAD;

pub const RULE: Rule = Rule {
    id: "uncoalesced-sends",
    title: "Uncoalesced sends",
    severity: Severity::Warning,
    summary: "Packets follow each other at once, and would have fitted into one.",
    advice: "Queue messages and flush once a tick. Each extra packet costs 28 bytes of headers or more.",
    unit: "%",
    thresholds: &[
        Threshold::new("share_percent", 20.0, "share of the packets that could have joined the one before"),
        Threshold::new("within_ms", 2.0, "how closely a packet must follow"),
    ],
    check: Check::GameLink(check),
};

const FEWEST: usize = 10;

fn check(link: &LinkCase, limits: Limits) -> Outcome {
    let [min_share, within_ms] = limits.all();
    let within = from_millis(within_ms);
    let (mut all, mut followers) = (0, Vec::new());
    let (mut last_time, mut held) = (Nanos::MIN / 2, 0);
    for (id, packet) in link.datagrams() {
        let len = link.capture().datagram_len(packet);
        let would_fit = packet.time - last_time <= within && held + len <= SAFE_PAYLOAD;
        followers.extend(would_fit.then_some(id));
        (all, last_time, held) = (all + 1, packet.time, if would_fit { held + len } else { len });
    }
    let measured = 100.0 * share(followers.len(), all);
    if followers.len() < FEWEST || link.play_span().len() < 2 * SECOND || measured < min_share {
        return Ok(None);
    }
    let detail = format!(
        "{} of packets follow another within {} ms and would have fitted into it.",
        percent(measured / 100.0),
        brief(within_ms)
    );
    // Long enough for a whole burst, whose packets may each be that far apart.
    let fix = Levers { coalesce_ms: Some((2.5 * within_ms).clamp(0.1, 10_000.0)), ..Levers::NONE };
    Ok(Some(link.fixed_by(Fault::new(link.play_span(), measured, min_share, detail).shown_by(followers), fix)))
}
