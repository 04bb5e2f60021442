use super::prelude::*;
use crate::game::{Class, Role, forwarding};

pub(super) const RULE: Rule = Rule {
    id: RuleId::VoiceViaHost,
    title: "Voice through the host",
    severity: Severity::Info,
    summary: "A player who hosts forwards the others' voice, so their upload grows with the square of the talkers.",
    advice: "Send voice from peer to peer or through a voice service, or forward only the few loudest talkers. \
             On a dedicated server, turn this rule off.",
    unit: "kbit/s",
    thresholds: &[Threshold::new(
        "max_players",
        32.0,
        "a host of more players is taken for a dedicated server",
    )],
    reads: RuleInput::Path,
    check: Check::Host(check),
};

const MAX_TRIED: usize = 8;

fn check(host: &HostCase, limits: Limits) -> CheckResult {
    let max_players = limits.get("max_players");
    let (capture, game, role) = (host.scope.capture, host.scope.game, host.host().role);
    let has_voice = |link| {
        host.rates
            .link(link)
            .voice_bytes()
            .is_some_and(|bytes| bytes > 0)
    };
    let outbound = host.links_where(Direction::Out, |link, route| {
        has_voice(link) && game.host(route.to).role.is_player()
    });
    let inbound = host.links_where(Direction::In, |link, route| {
        has_voice(link) && game.host(route.from).role.is_player()
    });
    let listeners = outbound
        .iter()
        .map(|&link| game.route(link).to)
        .collect::<foldhash::HashSet<_>>()
        .len();
    if !matches!(role, Role::Server | Role::Peer)
        || inbound.is_empty()
        || listeners == 0
        || listeners as f64 >= max_players
    {
        return Ok(None);
    }
    let packets = |link| host.rates.packets(capture, link);
    let passes_on = |&from| {
        let others = outbound.iter().filter(|&&to| {
            game.route(to).to != game.route(from).from && game.route(to).class == Class::Voice
        });
        others
            .take(MAX_TRIED)
            .any(|&to| forwarding::forwards(packets(from), packets(to)))
    };
    // Streams of one size, and voice inside game packets, cannot be matched packet by packet.
    let bytes = |links: &[crate::capture::LinkId]| {
        links
            .iter()
            .filter_map(|&link| host.rates.link(link).voice_bytes())
            .sum::<u64>()
    };
    let fans_out =
        role == Role::Server && listeners >= 2 && 2 * bytes(&outbound) >= 3 * bytes(&inbound);
    if !fans_out && !inbound.iter().take(MAX_TRIED).any(passes_on) {
        return Ok(None);
    }
    let kbit_s = host.kbit_s_of(bytes(&outbound));
    let detail = format!(
        "forwards voice, and sends {} kbit/s of it to {}.",
        brief(kbit_s),
        counted(listeners, "player")
    );
    let range = outbound
        .iter()
        .map(|&link| host.rates.link(link).span)
        .reduce(TimeRange::union)
        .unwrap_or_default();
    Ok(Some(
        Fault::new(range, kbit_s, 0.0, detail)
            .blaming(Offenders::OfClass(Class::Voice))
            .shown_by(packets(outbound[0]).ids()),
    ))
}
