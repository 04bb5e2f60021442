use super::prelude::*;
use crate::capture::Packets;

pub(super) const RULE: Rule = Rule {
    id: RuleId::HighPacketRate,
    title: "High packet rate",
    severity: Severity::Warning,
    summary: "A game link holds a packet rate above the limit. Every packet costs 28 bytes of headers or more, \
              and a turn on the player's Wi-Fi.",
    advice: "Send on a fixed network tick, not on every frame, and put all that happened since the last tick \
             in one packet. If the game needs this rate, use the `competitive` profile.",
    unit: "pkt/s",
    thresholds: &[
        Threshold::new("max_pkt_s", 20.0, "highest packet rate"),
        Threshold::new("grace_percent", 10.0, "tolerated above that rate"),
        Threshold::new("hold_seconds", 5.0, "how long the rate must last"),
    ],
    reads: RuleInput::Sends,
    check: Check::GameLink(check),
};

/// Those that are not also usual network ticks, as 30, 50 and 60 Hz are.
const FRAME_RATES: [f64; 7] = [72.0, 75.0, 90.0, 120.0, 144.0, 165.0, 240.0];
/// Under half the way from 72 to 75 Hz, so that a tick is near one frame rate at most.
const FRAME_RATE_TOLERANCE: f64 = 0.018;
/// With more than this a tick, the packets are the fault and not the tick.
const ONE_PACKET_A_TICK: f64 = 1.3;

const IF_FULL: &str = "These packets are too full to merge, so send less: update distant objects less often, and leave \
out what has not changed.";
const IF_SEVERAL_A_TICK: &str =
    "Each tick goes out in several packets. Queue its messages, and flush them in one.";
const IF_FIXED_TICK: &str = "The tick is steady, but above the limit. Lower it and interpolate, or send every second \
tick's messages with the next. If the game needs this rate, use the `competitive` profile.";

fn check(link: &LinkCase, limits: Limits) -> CheckResult {
    let max_rate = limits.get("max_pkt_s");
    let grace = limits.get("grace_percent");
    let hold = limits.get("hold_seconds");
    let hold = link.scope.fitted(hold);
    let tolerated = (max_rate * (1.0 + grace / 100.0)).max(0.1);
    if link.play.len() as f64 <= tolerated * hold {
        return Ok(None);
    }
    let mut buffer = Vec::new();
    let datagrams = link.play.only(&mut buffer, link.is_datagram());
    let span = |stretch: &Packets| stretch.span().unwrap_or_default();
    let lasting = |stretch: &Packets| {
        let len = seconds(span(stretch).len());
        len >= hold && (stretch.len() - 1) as f64 > tolerated * len
    };
    let stretches: Vec<Packets> = dense_stretches(datagrams, tolerated)
        .into_iter()
        .filter(lasting)
        .collect();
    let Some(range) = stretches.iter().map(span).reduce(TimeRange::union) else {
        return Ok(None);
    };
    let held: Nanos = stretches.iter().map(|stretch| span(stretch).len()).sum();
    let packets: usize = stretches.iter().map(|stretch| stretch.len()).sum();
    let rate = (packets - stretches.len()) as f64 / seconds(held);
    let mut detail = format!(
        "{} pkt/s for {}, against {}.",
        brief(rate),
        duration(held),
        brief(max_rate)
    );
    let tick_hz = link.health.tick.map_or(0.0, |tick| tick.hz);
    let frame_rate = FRAME_RATES.iter().find(|&&frames| {
        frames > tolerated && (tick_hz / frames - 1.0).abs() < FRAME_RATE_TOLERANCE
    });
    if let Some(frames) = frame_rate {
        detail += &format!(" Looks locked to a {frames} Hz frame rate.");
    }
    let examples = link
        .datagrams()
        .filter(|packet| packet.time >= range.start)
        .map(|packet| packet.id);
    let fault = Fault::new(range, rate, max_rate, detail).shown_by(examples);
    let dense = stretches.iter().flat_map(|stretch| stretch.iter());
    let bytes: u64 = dense.map(|packet| u64::from(packet.payload_len())).sum();
    let is_full = bytes * 2 > packets as u64 * u64::from(crate::fixes::SAFE_PAYLOAD);
    let fault = match link.health.tick {
        _ if is_full => fault.advising(IF_FULL),
        Some(tick) if rate > ONE_PACKET_A_TICK * tick.hz => fault.advising(IF_SEVERAL_A_TICK),
        Some(_) if frame_rate.is_none() => fault.advising(IF_FIXED_TICK),
        _ => fault,
    };
    let fix = Fix {
        send_hz: Some(max_rate.clamp(0.1, 1000.0)),
        ..Fix::NONE
    };
    Ok(Some(link.fixed_by(fault, fix)))
}

/// Joins every run of about a second's packets that comes faster than `rate`, then trims the slow ends.
fn dense_stretches(packets: Packets, rate: f64) -> Vec<Packets> {
    let time = |position: usize| packets.at(position).time;
    let gaps = rate.ceil() as usize;
    let (longest_run, longest_gap) = (from_seconds(gaps as f64 / rate), from_seconds(1.0 / rate));
    let mut stretches: Vec<(usize, usize)> = Vec::new();
    for end in (gaps..packets.len()).filter(|&end| time(end) - time(end - gaps) < longest_run) {
        match stretches.last_mut() {
            Some(stretch) if end - gaps <= stretch.1 => stretch.1 = end,
            _ => stretches.push((end - gaps, end)),
        }
    }
    let trimmed = |(mut start, mut end): (usize, usize)| {
        while start < end && time(start + 1) - time(start) > longest_gap {
            start += 1;
        }
        while start < end && time(end) - time(end - 1) > longest_gap {
            end -= 1;
        }
        packets.slice(start..end + 1)
    };
    stretches.into_iter().map(trimmed).collect()
}
