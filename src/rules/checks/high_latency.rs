use super::prelude::*;

pub const RULE: Rule = Rule {
    id: "high-latency",
    title: "High latency",
    severity: Severity::Warning,
    summary: "The median time from a packet to its acknowledgement is long.",
    advice: "Match players to a nearer server. If the round trip rises with the bandwidth, a queue is filling: send less.",
    unit: "ms",
    thresholds: &[Threshold::new("max_ms", 175.0, "longest median round trip")],
    reads: Reads::Path,
    check: Check::GameOrVoiceLink(check),
};

const FEWEST_SAMPLES: usize = 5;

fn check(link: &LinkCase, limits: Limits) -> Outcome {
    let [max_ms] = limits.all();
    let health = link.health;
    let Some(median) = health.rtt_ms.filter(|_| health.rtt_samples >= FEWEST_SAMPLES) else {
        let is_untimed = link.answers_health.rtt_ms.is_none() && link.route().class == crate::game::Class::Game;
        return if is_untimed { Err("no acknowledgement can be read") } else { Ok(None) };
    };
    // A peer that acknowledges lazily is quick now and then. A long path never is.
    Ok((median > max_ms && health.quick_rtt_ms > Some(max_ms / 2.0)).then(|| {
        let detail = format!("the median round trip is {} ms, against {}.", brief(median), brief(max_ms));
        let slow = link
            .answers
            .with_ids()
            .filter(|(_, packet)| f64::from(packet.delivery().round_trip_micros) > 1000.0 * max_ms);
        Fault::new(link.packets.span().unwrap_or_default(), median, max_ms, detail).shown_by(slow.map(|(id, _)| id))
    }))
}
