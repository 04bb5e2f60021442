use super::prelude::*;
use crate::metrics::{lag, sends};
use crate::rules::finding::Occasion;

pub(super) const RULE: Rule = Rule {
    id: RuleId::Stall,
    title: "Stall",
    severity: Severity::Warning,
    summary: "A steady game link falls silent, then resumes. Players see a freeze or a jump.",
    advice: "Look for a hitch in the sender at that time: a load, a garbage collection, a blocking call. \
             Keep the network tick off the thread that does those. If the sender is far from the capture point, \
             the path may have been down.",
    unit: "ms",
    thresholds: &[
        Threshold::new("min_ms", 500.0, "shortest silence"),
        Threshold::new(
            "min_gaps",
            10.0,
            "shortest silence, in the link's usual gaps",
        ),
    ],
    reads: RuleInput::Path,
    check: Check::GameLink(check),
};

/// Ticks that must come on time on both sides of a silence.
const STEADY_TICKS: f64 = 20.0;
/// With so many shorter skips, a silence up to so many times the longest of them is only a longer lull.
const FEWEST_SKIPS: usize = 3;
const SKIPS_IN_A_LULL: Nanos = 5;
/// How long after a silence the ticks may take to be steady again, and how closely that time is found.
const LONGEST_RECOVERY: Nanos = 5 * SECOND;
const RECOVERY_STEP: Nanos = SECOND / 4;
/// Longer silences of both ends are pauses between matches, or the business of `nat-timeout`.
const LONGEST_SHARED_SILENCE: Nanos = 30 * SECOND;

fn check(link: &LinkCase, limits: Limits) -> CheckResult {
    let min_ms = limits.get("min_ms");
    let min_gaps = limits.get("min_gaps");
    let Some(tick) = link.health.tick else {
        return Ok(None);
    };
    let shortest = from_millis(min_ms).max(from_seconds(min_gaps / tick.hz));
    let margin = from_seconds(STEADY_TICKS / tick.hz).clamp(SECOND, 2 * SECOND);
    // Play starts after a few steady seconds, but a stall can come sooner. There, a level download must not pass for play.
    let is_steady = |range: TimeRange| {
        let against_tick =
            sends(link.packets.within(range)).count() as f64 / (tick.hz * seconds(margin));
        against_tick >= 0.7
            && (against_tick <= 1.3 || link.play_span().intersection(range) == range)
    };
    // After an outage the sender may need a moment: to hear from its peer, or to send what has piled up.
    let recovery = |gap: TimeRange| {
        let mut starts = (0..=LONGEST_RECOVERY.min(gap.len()) / RECOVERY_STEP)
            .map(|step| gap.end + step * RECOVERY_STEP);
        starts.find(|&start| is_steady(TimeRange::new(start, start + margin)))
    };
    let is_stall = |(_, gap): &(Packet, TimeRange)| {
        gap.len() >= shortest
            && is_steady(TimeRange::new(gap.start - margin, gap.start))
            && recovery(*gap).is_some()
            && (gap.len() < LONGEST_SHARED_SILENCE
                || link.answers.within(*gap).len() as f64 > seconds(gap.len()))
    };

    let gaps = link
        .packets
        .iter()
        .filter(|packet| packet.payload_len() > 0)
        .scan(
            link.packets.span().unwrap_or_default().start,
            |last, packet| {
                Some((
                    packet,
                    TimeRange::new(std::mem::replace(last, packet.time), packet.time),
                ))
            },
        );
    let stalls: Vec<_> = gaps.clone().filter(is_stall).collect();
    // A sender that skips ticks, and not for loss, sends only when it has news.
    let is_its_habit = |silence: &TimeRange| {
        let is_skip = |(packet, gap): &(Packet, TimeRange)| {
            link.play_span().contains(gap.start)
                && (from_seconds(2.5 / tick.hz)..shortest).contains(&gap.len())
                && (packet.delivery().lost == 0 || link.is_inferred())
        };
        let skips: Vec<Nanos> = gaps
            .clone()
            .filter(is_skip)
            .map(|(_, gap)| gap.len())
            .collect();
        let is_like_a_skip = skips
            .iter()
            .max()
            .is_some_and(|longest| silence.len() <= longest * SKIPS_IN_A_LULL);
        skips.iter().sum::<Nanos>() > link.play_span().len() / 8
            || skips.len() >= FEWEST_SKIPS && is_like_a_skip
    };
    Ok(stalls
        .iter()
        .map(|(_, gap)| *gap)
        .max_by_key(|gap| gap.len())
        .filter(|longest| !is_its_habit(longest))
        .map(|longest| {
            let starts: Vec<Nanos> = stalls.iter().map(|(_, gap)| gap.start).collect();
            let others = match lag::period(&starts) {
                Some(period) => format!(
                    ", the longest of {} stalls, one every {}",
                    count(stalls.len()),
                    duration(period)
                ),
                None if stalls.len() > 1 => {
                    format!(", the longest of {} stalls", count(stalls.len()))
                }
                None => String::new(),
            };
            let detail = format!(
                "silent for {} at {}{others}. Its usual gap is {} ms.",
                duration(longest.len()),
                clock(longest.start, 1),
                brief(1000.0 / tick.hz)
            );
            let mut fault = Fault::new(longest, millis(longest.len()), millis(shortest), detail);
            let occasion = |&(_, range): &(Packet, TimeRange)| Occasion {
                range,
                recovered: recovery(range).unwrap_or(range.end),
            };
            fault.occasions = stalls.iter().map(occasion).collect();
            fault.shown_by(stalls.iter().map(|(packet, _)| packet.id))
        }))
}
