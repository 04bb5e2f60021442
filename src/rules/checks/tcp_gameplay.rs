use super::prelude::*;

pub(super) const RULE: Rule = Rule {
    id: RuleId::TcpGameplay,
    title: "Gameplay over TCP",
    severity: Severity::Warning,
    summary: "A game link runs over TCP, where one lost segment holds up all behind it for a round trip or more.",
    advice: "Send state over UDP, with reliability only for the messages that need it. \
             In a browser, use WebTransport or a WebRTC data channel.",
    unit: "pkt/s",
    thresholds: &[Threshold::new(
        "min_pkt_s",
        1.0,
        "slower links are left alone",
    )],
    reads: RuleInput::Path,
    check: Check::GameLink(check),
};

fn check(link: &LinkCase, limits: Limits) -> CheckResult {
    let min_rate = limits.get("min_pkt_s");
    if link.is_udp() || !link.is_main_direction() {
        return Ok(None);
    }
    let rate = link.datagrams().count() as f64 / link.play_span().mean_seconds();
    Ok((rate > min_rate).then(|| {
        let resent = link
            .health
            .resent
            .filter(|&resent| resent > 0)
            .map(|resent| format!(" It resent {}.", counted(resent, "segment")));
        let detail = format!(
            "{} segments a second of game data go over TCP.{}",
            brief(rate),
            resent.unwrap_or_default()
        );
        Fault::new(link.play_span(), rate, min_rate, detail)
            .shown_by(link.datagrams().map(|packet| packet.id))
    }))
}
