use super::prelude::*;

pub(super) const RULE: Rule = Rule {
    id: RuleId::HighLatency,
    title: "High latency",
    severity: Severity::Warning,
    summary: "A player's round trip is long: in the median, or for a few seconds on end.",
    advice: "Match players to a nearer server. If the round trip rises with the bandwidth, a queue is filling: send less.",
    unit: "ms",
    thresholds: &[
        Threshold::new("max_ms", 175.0, "longest round trip"),
        Threshold::new("hold_seconds", 2.0, "how long a bad stretch must last"),
    ],
    reads: RuleInput::Path,
    check: Check::GameOrVoiceLink(check),
};

const FEWEST_SAMPLES: usize = 5;
/// Windows holds back a bare TCP acknowledgement for this long while it has nothing to send.
const DELAYED_ACK_MS: f64 = 210.0;
/// A bad stretch ends with so many quick round trips in a row, or with so long a time without any.
const QUICK_TO_END: u32 = 2;
const LONGEST_PAUSE: Nanos = 2 * SECOND;

fn check(link: &LinkCase, limits: Limits) -> CheckResult {
    let max_ms = limits.get("max_ms");
    let hold = limits.get("hold_seconds");
    let health = link.health;
    let Some(median) = health
        .rtt_ms
        .filter(|_| health.rtt_samples >= FEWEST_SAMPLES)
    else {
        let is_untimed =
            link.answers_health.rtt_ms.is_none() && link.route().class == crate::game::Class::Game;
        return if is_untimed {
            Err(BlindSpot::NoAcknowledgements)
        } else {
            Ok(None)
        };
    };
    // The capture point splits the round trip in two. The longer part speaks for both.
    let other = link.answers_health;
    let is_longer_part = (health.rtt_ms, link.is_main_direction()) > (other.rtt_ms, false)
        || other.rtt_samples < FEWEST_SAMPLES;
    let rest_ms = other.quick_rtt_ms.filter(|_| is_longer_part).unwrap_or(0.0);
    let trips = || {
        link.answers
            .iter()
            .filter(|packet| packet.delivery().round_trip_micros > 0)
    };
    let whole_ms =
        |packet: Packet| f64::from(packet.delivery().round_trip_micros) / 1000.0 + rest_ms;
    let slow = |range: TimeRange| {
        trips()
            .filter(move |packet| range.contains(packet.time) && whole_ms(*packet) > max_ms)
            .map(|packet| packet.id)
    };

    // A peer that acknowledges lazily is quick now and then. A long path never is.
    if is_longer_part
        && median + rest_ms > max_ms
        && health
            .quick_rtt_ms
            .is_some_and(|quick| quick + rest_ms > max_ms / 2.0)
    {
        let detail = format!(
            "the median round trip is {} ms, against {}.",
            brief(median + rest_ms),
            brief(max_ms)
        );
        let range = link.packets.span().unwrap_or_default();
        return Ok(Some(
            Fault::new(range, median + rest_ms, max_ms, detail)
                .shown_by(slow(TimeRange::ALL))
                .inferred_if(health.is_inferred),
        ));
    }
    if median + rest_ms > max_ms {
        return Ok(None);
    }

    let bad_ms = if link.is_udp() {
        max_ms
    } else {
        max_ms.max(median + rest_ms + DELAYED_ACK_MS)
    };
    let worst = longest_stretch(trips(), |packet| whole_ms(packet) > bad_ms);
    let [first, .., last] = worst[..] else {
        return Ok(None);
    };
    // The first slow packet was sent a round trip before its acknowledgement shows it.
    let range = TimeRange::new(first.time - from_millis(whole_ms(first)), last.time);
    let mut micros: Vec<u32> = worst
        .iter()
        .map(|packet| packet.delivery().round_trip_micros)
        .collect();
    let measured =
        f64::from(crate::base::units::median(&mut micros).unwrap_or(0)) / 1000.0 + rest_ms;
    Ok((worst.len() >= FEWEST_SAMPLES
        && seconds(last.time - first.time) >= link.scope.fitted(hold))
    .then(|| {
        let detail = format!(
            "the round trip was {} ms for {} at {}, against {}. It is usually {} ms.",
            brief(measured),
            duration(range.len()),
            clock(range.start, 0),
            brief(max_ms),
            brief(median + rest_ms)
        );
        Fault::new(range, measured, max_ms, detail)
            .shown_by(slow(range))
            .inferred_if(health.is_inferred)
    }))
}

/// The slow round trips of the bad stretch that has the most.
fn longest_stretch(
    trips: impl Iterator<Item = Packet>,
    is_slow: impl Fn(Packet) -> bool,
) -> Vec<Packet> {
    let (mut longest, mut stretch, mut quick_in_a_row) = (Vec::new(), Vec::new(), 0);
    for packet in trips {
        quick_in_a_row = if is_slow(packet) {
            0
        } else {
            quick_in_a_row + 1
        };
        let is_long_ago = |last: &Packet| packet.time - last.time > LONGEST_PAUSE;
        if quick_in_a_row == QUICK_TO_END || stretch.last().is_some_and(is_long_ago) {
            longest = std::cmp::max_by_key(std::mem::take(&mut stretch), longest, Vec::len);
        }
        stretch.extend((quick_in_a_row == 0).then_some(packet));
    }
    std::cmp::max_by_key(stretch, longest, Vec::len)
}
