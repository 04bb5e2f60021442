use super::prelude::*;

pub(super) const RULE: Rule = Rule {
    id: RuleId::TinyPayloads,
    title: "Tiny payloads",
    severity: Severity::Warning,
    summary: "Most packets of a busy game link carry very little, so headers take much of its bandwidth.",
    advice: "Put several messages or input samples in each packet. The saving shown is for sending them in pairs, \
             which delays the first of each pair by one send.",
    unit: "%",
    thresholds: &[
        Threshold::new("min_bytes", 50.0, "a payload below this is tiny"),
        Threshold::new(
            "share_percent",
            50.0,
            "share of the packets that may be tiny",
        ),
        Threshold::new("min_pkt_s", 5.0, "slower links are left alone"),
    ],
    reads: RuleInput::Sends,
    check: Check::GameLink(check),
};

const FEWEST: usize = 10;

fn check(link: &LinkCase, limits: Limits) -> CheckResult {
    let min_bytes = limits.get("min_bytes");
    let max_share = limits.get("share_percent");
    let min_rate = limits.get("min_pkt_s");
    if link.hides_acks() {
        return Err(BlindSpot::Payloads(crate::payloads::Unreadable::Encrypted));
    }
    let is_tiny = |packet: Packet| f64::from(packet.payload_len()) < min_bytes;
    let (mut all, mut tiny, mut headers, mut bytes) = (0, 0, 0, 0);
    for packet in link.datagrams() {
        (all, tiny) = (all + 1, tiny + usize::from(is_tiny(packet)));
        headers += packet.header_len() as usize;
        bytes += packet.ip_len() as usize;
    }
    let measured = 100.0 * share(tiny, all);
    if all < FEWEST
        || (all as f64) < min_rate * link.play_span().mean_seconds()
        || measured <= max_share
    {
        return Ok(None);
    }
    let detail = format!(
        "{} of packets carry under {} bytes. Headers are {} of the link.",
        percent(measured / 100.0),
        brief(min_bytes),
        percent(share(headers, bytes))
    );
    let fault = Fault::new(link.play_span(), measured, max_share, detail)
        .blaming(Offenders::PayloadBelow(min_bytes.ceil() as u32));
    let examples = link
        .datagrams()
        .filter(|packet| is_tiny(*packet))
        .map(|packet| packet.id);
    let fix = Fix {
        quorum: Some(2),
        coalesce_ms: Some(250.0),
        ..Fix::NONE
    };
    Ok(Some(link.fixed_by(fault.shown_by(examples), fix)))
}
