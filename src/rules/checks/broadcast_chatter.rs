use super::prelude::*;
use crate::game::{Role, has_service_port};
use crate::headers::Transport;

pub(super) const RULE: Rule = Rule {
    id: RuleId::BroadcastChatter,
    title: "Broadcast chatter",
    severity: Severity::Info,
    summary: "Broadcast or multicast discovery goes on during play. Every machine on the network must receive it, \
              and Wi-Fi sends it at its slowest rate.",
    advice: "Stop searching once a session is joined, and let a host answer queries instead of announcing itself.",
    unit: "pkt/s",
    thresholds: &[
        Threshold::new("min_pkt_s", 1.0, "broadcast rate"),
        Threshold::new("hold_seconds", 5.0, "how long it must go on during play"),
    ],
    reads: RuleInput::Path,
    check: Check::Host(check),
};

/// A timer of one second runs a little slow, and reaches only this share of its rate.
const SLOW_TIMER: f64 = 0.97;

fn check(host: &HostCase, limits: Limits) -> CheckResult {
    let min_rate = limits.get("min_pkt_s");
    let hold = limits.get("hold_seconds");
    let hold = host.scope.fitted(hold);
    let (capture, game) = (host.scope.capture, host.scope.game);
    let Some(play) = host.play() else {
        return Ok(None);
    };
    let is_discovery = |link| {
        capture.link(link).transport == Transport::UDP && !has_service_port(capture.link(link))
    };
    let links = host.links_where(Direction::Out, |link, route| {
        game.host(route.to).role == Role::Group && is_discovery(link)
    });
    let packets: Vec<Packet> = host
        .scope
        .merged(host.scope.stretches(&links, |_| [play]))
        .collect();
    let [first, .., last] = packets[..] else {
        return Ok(None);
    };
    let range = TimeRange::new(first.time, last.time);
    let rate = (packets.len() - 1) as f64 / range.mean_seconds();
    Ok(
        (seconds(range.len()) >= hold && rate >= SLOW_TIMER * min_rate).then(|| {
            let bytes = packets
                .iter()
                .map(|packet| u64::from(packet.ip_len()))
                .sum();
            let target = capture.link(first.link).to;
            let detail = format!(
                "broadcasts {} pkt/s to {target} for {} of play.",
                brief(rate),
                duration(range.len())
            );
            Fault::new(range, rate, min_rate, detail)
                .blaming(Offenders::Broadcasts)
                .saving(host.kbit_s_of(bytes))
                .shown_by(packets.iter().map(|packet| packet.id))
        }),
    )
}
