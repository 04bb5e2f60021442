use super::prelude::*;

pub(super) const RULE: Rule = Rule {
    id: RuleId::LargePayloads,
    title: "Large payloads",
    severity: Severity::Warning,
    summary: "A UDP payload is larger than every path carries. One is enough: it can drop a player on a VPN.",
    advice: "Set the transport's MTU to 1200 bytes or so, and let it split larger messages. \
             ENet, KCP, Lidgren and Unity Transport all default to more.",
    unit: "bytes",
    thresholds: &[
        Threshold::new(
            "max_bytes",
            crate::fixes::SAFE_PAYLOAD as f64,
            "largest payload",
        ),
        Threshold::new("error_bytes", 65_535.0, "a payload above this is an error"),
    ],
    reads: RuleInput::Sends,
    check: Check::EachDatagram(check),
};

fn check(link: &LinkCase, limits: Limits) -> CheckResult {
    let max_bytes = limits.get("max_bytes");
    let error_bytes = limits.get("error_bytes");
    let len = |packet: Packet| link.capture().datagram_len(packet);
    let above = |limit: f64| {
        let is_above = move |&packet: &Packet| {
            // A transport's probes for the path's MTU are too large on purpose, and offload hides the true sizes.
            f64::from(len(packet)) > limit
                && packet.carries_data()
                && !packet.is_segment()
                && link.scope.shows(packet.id)
        };
        link.packets.iter().filter(is_above)
    };
    // QUIC goes past 1,200 bytes only as far as its probes get through, and falls back by itself.
    let is_probed = link.is_quic();
    let allowed = if is_probed {
        error_bytes
    } else {
        max_bytes.min(error_bytes)
    };
    if !link.is_udp() {
        return Ok(None);
    }
    let Some(largest) = above(allowed).map(len).max() else {
        let is_hidden = link.capture().has_segments && link.packets.iter().any(Packet::is_segment);
        return if is_hidden {
            Err(BlindSpot::Offload)
        } else {
            Ok(None)
        };
    };
    let is_grave = f64::from(largest) > error_bytes;
    let limit = if is_grave { error_bytes } else { max_bytes };
    let detail = format!(
        "{} above {} bytes, the largest {}.",
        counted(above(limit).count(), "payload"),
        brief(limit),
        count(largest)
    );
    let mut fault = Fault::new(span_of(above(allowed)), largest.into(), limit, detail)
        .blaming(Offenders::DatagramAbove(allowed as u32));
    fault.is_grave = is_grave;
    Ok(Some(fault.shown_by(above(limit).map(|packet| packet.id))))
}
