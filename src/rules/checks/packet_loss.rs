use super::prelude::*;
use crate::protocol::Marks;

pub const RULE: Rule = Rule {
    id: "packet-loss",
    title: "Packet loss",
    severity: Severity::Warning,
    summary: "A link's datagrams go missing. Gaps in its numbers show loss before the capture point, \
              and resends show loss after it.",
    advice: "If one player alone loses packets, look at their connection. If all do, look for bursts that overflow \
             a queue or a socket buffer. Repeat the last few inputs in each packet, so that one loss costs nothing.",
    unit: "%",
    thresholds: &[Threshold::new("max_percent", 2.0, "share of the datagrams that may be lost")],
    reads: Reads::Path,
    check: Check::GameOrVoiceLink(check),
};

const FEWEST_LOST: u64 = 5;
const FEWEST_RESENDS: u64 = 10;

fn check(link: &LinkCase, limits: Limits) -> Outcome {
    let [max_percent] = limits.all();
    let (capture, health) = (link.capture(), link.health);
    let (Some(lost), Some(loss)) = (health.lost, health.loss_share()) else {
        // A few reports beside a stream, such as RTCP, are not worth a remark.
        return if link.play.len() < 50 { Ok(None) } else { Err("no sequence number can be read") };
    };
    let dropped_by_tool = capture.dropped_by_tool as f64 / (capture.dropped_by_tool + capture.frames).max(1) as f64;
    let fault = |loss: f64, detail: String, is_sign: fn(&Packet) -> bool| {
        let signs = || link.packets.with_ids().filter(|(_, packet)| is_sign(packet));
        Some(
            Fault::new(span_of(signs()), 100.0 * loss, max_percent, detail)
                .blaming(Offenders::AfterLoss)
                .shown_by(signs().map(|(id, _)| id)),
        )
    };
    if lost >= FEWEST_LOST && 100.0 * (loss - dropped_by_tool) > max_percent {
        let detail = format!(
            "{} lost ({} of {}), against {}%.",
            percent(loss),
            count(lost),
            count(lost + health.datagrams),
            brief(max_percent)
        );
        return Ok(fault(loss, detail, |packet| packet.delivery().lost > 0));
    }

    // Lost acknowledgements cause resends too. So blame only the direction that leads away from the capture point,
    // and only if its answers arrive.
    let resent = health.resent.unwrap_or(0);
    let answers_arrive = link.answers_health.loss_share().is_none_or(|loss| 100.0 * loss <= max_percent / 2.0);
    let leads_away = health.quick_rtt_ms >= link.answers_health.quick_rtt_ms;
    let resend_share = health.resend_share().unwrap_or(0.0);
    if resent >= FEWEST_RESENDS && answers_arrive && leads_away && 100.0 * resend_share > max_percent {
        let detail = format!(
            "{} suggest {} loss past the capture point, against {}%.",
            counted(resent, "resend"),
            percent(resend_share),
            brief(max_percent)
        );
        return Ok(fault(resend_share, detail, |packet| packet.marks().contains(Marks::RESEND)));
    }
    Ok(None)
}
