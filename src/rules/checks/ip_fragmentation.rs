use super::prelude::*;
use crate::capture::OffloadPieces;
use crate::fixes::SAFE_PAYLOAD;
use crate::headers::ETHERNET_MTU;

pub(super) const RULE: Rule = Rule {
    id: RuleId::IpFragmentation,
    title: "IP fragmentation",
    severity: Severity::Error,
    summary: "A game datagram was split by IP, or was sent on loopback and would be on any real path. Losing one piece loses all of it, and many home routers drop fragments.",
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
    let own = link.capture().link(link.id);
    // QUIC forbids fragments, so its large frames are offload's.
    let may_be_split = link.is_udp() && !link.is_quic();
    if own.key().is_local() {
        return Ok(on_loopback(link, tolerated).filter(|_| may_be_split));
    }
    if !link.capture().has_fragments() {
        return if may_be_split && hides_sizes(link) {
            Err(BlindSpot::Offload)
        } else {
            Ok(None)
        };
    }
    let fragments = || {
        link.packets
            .iter()
            .filter(|packet| packet.is_fragment() && link.scope.shows(packet.id))
    };
    let firsts = || {
        fragments().filter(|packet| {
            packet.pieces().contains(OffloadPieces::FIRST_FRAGMENT) && !is_probe(*packet)
        })
    };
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

/// A transport such as RakNet finds the path's MTU with packets that are too large on purpose.
fn is_probe(packet: Packet) -> bool {
    packet
        .marks()
        .contains(crate::transports::Marks::UPKEEP | crate::transports::Marks::HANDSHAKE)
}

/// Loopback carries any size whole.
fn on_loopback(link: &LinkCase, tolerated: f64) -> Option<Fault> {
    let too_long = || {
        let all = link.packets.iter();
        all.filter(|it| it.ip_len() > ETHERNET_MTU && !is_probe(*it) && link.scope.shows(it.id))
    };
    let (datagrams, largest) = (too_long().count(), too_long().max_by_key(|it| it.ip_len())?);
    let detail = format!(
        "{} that loopback carries whole, but that any real path would split, the largest {} bytes.",
        counted(datagrams, "datagram"),
        count(link.capture().datagram_len(largest))
    );
    let fault = Fault::new(span_of(too_long()), datagrams as f64, tolerated, detail).blaming(
        Offenders::DatagramAbove(ETHERNET_MTU - largest.header_len()),
    );
    (datagrams as f64 > tolerated).then(|| fault.shown_by(too_long().map(|it| it.id)))
}

/// Whether the link's long frames could as well be single datagrams on a network with jumbo frames. They are offload's
/// if their pieces are as long as datagrams that the link also sends alone, or are all full and of a usual length.
fn hides_sizes(link: &LinkCase) -> bool {
    let packets = || link.packets.iter();
    let has_segments = link.capture().has_segments;
    let Some(first) = has_segments
        .then(|| packets().find(|it| it.is_segment()))
        .flatten()
    else {
        return false;
    };
    let is_as_long = |it: Packet| it.ip_len() == first.ip_len();
    let are_full = first.payload_len() >= SAFE_PAYLOAD
        && packets().filter(|it| it.is_segment()).all(is_as_long);
    !are_full && !packets().filter(|it| !it.is_segment()).any(is_as_long)
}
