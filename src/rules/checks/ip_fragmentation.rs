use super::prelude::*;
use crate::capture::OffloadPieces;

pub(super) const RULE: Rule = Rule {
    id: RuleId::IpFragmentation,
    title: "IP fragmentation",
    severity: Severity::Error,
    summary: "A game datagram was split by IP. Losing one piece loses all of it, and many home routers drop fragments.",
    advice: "Keep each datagram to 1200 bytes or so, and split larger messages in the game's own transport, \
             which can resend one piece.",
    unit: "datagrams",
    thresholds: &[Threshold::new(
        "max_datagrams",
        0.0,
        "fragmented datagrams tolerated on a link",
    )],
    reads: RuleInput::Sends,
    check: Check::EachDatagram(check),
};

fn check(link: &LinkCase, limits: Limits) -> CheckResult {
    let tolerated = limits.get("max_datagrams");
    if !link.capture().has_fragments() {
        return Ok(None);
    }
    let fragments = || {
        link.packets
            .iter()
            .filter(|packet| packet.is_fragment() && link.scope.shows(packet.id))
    };
    let firsts =
        || fragments().filter(|packet| packet.pieces().contains(OffloadPieces::FIRST_FRAGMENT));
    let datagrams = firsts().count();
    if datagrams as f64 <= tolerated {
        return Ok(None);
    }
    let largest = firsts()
        .map(|packet| link.capture().datagram_len(packet))
        .max()
        .unwrap_or(0);
    let detail = format!(
        "{} split by IP, the largest {} bytes.",
        counted(datagrams, "datagram"),
        count(largest)
    );
    let range = span_of(fragments());
    let fault =
        Fault::new(range, datagrams as f64, tolerated, detail).blaming(Offenders::Fragments);
    Ok(Some(fault.shown_by(firsts().map(|packet| packet.id))))
}
