use super::prelude::*;

pub const RULE: Rule = Rule {
    id: "large-payloads",
    title: "Large payloads",
    severity: Severity::Warning,
    summary: "A UDP payload is larger than every path carries. One is enough: it can drop a player on a VPN.",
    advice: "Set the transport's MTU to 1200 bytes or so, and let it split larger messages. \
             ENet, KCP, Lidgren and Unity Transport all default to more.",
    unit: "bytes",
    thresholds: &[
        Threshold::new("max_bytes", crate::replay::SAFE_PAYLOAD as f64, "largest payload"),
        Threshold::new("error_bytes", 65_535.0, "a payload above this is an error"),
    ],
    check: Check::GameOrVoiceLink(check),
};

fn check(link: &LinkCase, limits: Limits) -> Outcome {
    let [max_bytes, error_bytes] = limits.all();
    let allowed = max_bytes.min(error_bytes) as u32;
    let len = |packet: &Packet| link.capture().datagram_len(packet);
    let is_large = |&(id, packet): &(PacketId, &Packet)| {
        len(packet) > allowed && packet.starts_datagram() && link.scope.shows(id as usize)
    };
    let large: Vec<_> = link.packets.with_ids().take_while(|_| link.is_udp()).filter(is_large).collect();
    let Some(largest) = large.iter().map(|(_, packet)| len(packet)).max() else { return Ok(None) };
    let is_grave = f64::from(largest) > error_bytes;
    let limit = if is_grave { error_bytes } else { max_bytes };
    let past_limit: Vec<_> = large.iter().filter(|(_, packet)| f64::from(len(packet)) > limit).collect();
    let detail = format!(
        "{} above {} bytes, the largest {}.",
        counted(past_limit.len(), "payload"),
        brief(limit),
        count(largest)
    );
    let range = TimeRange::new(large[0].1.time, large[large.len() - 1].1.time);
    let mut fault = Fault::new(range, largest.into(), limit, detail).blaming(Offenders::DatagramAbove(allowed));
    fault.is_grave = is_grave;
    Ok(Some(fault.shown_by(past_limit.iter().map(|(id, _)| *id))))
}
