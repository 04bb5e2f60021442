use super::prelude::*;
use crate::capture::Packets;
use crate::metrics::{Health, Tick};
use crate::transports::Marks;

pub(super) const RULE: Rule = Rule {
    id: RuleId::TickDrop,
    title: "Tick drop",
    severity: Severity::Warning,
    summary: "A server's tick falls below the rate that it kept before. Its loop no longer fits into a tick, so the \
              game is slower for all, and its bandwidth looks better than it is.",
    advice: "Profile the server at that time. Look for work that grows with the players, the entities or the \
             length of the match.",
    unit: "%",
    thresholds: &[
        Threshold::new("max_percent", 20.0, "how far the tick may fall"),
        Threshold::new("hold_seconds", 10.0, "how long the drop must last"),
    ],
    reads: RuleInput::Path,
    check: Check::GameLink(check),
};

/// Enough ticks to measure at 5 Hz.
const WINDOW: Nanos = 5 * SECOND;
/// A long soak gets longer windows.
const MOST_WINDOWS: Nanos = 240;
/// Rates that differ by less are one.
const SAME: f64 = 0.04;

fn check(link: &LinkCase, limits: Limits) -> CheckResult {
    // A player's game may send once a frame, and its frame rate is no business of the network's.
    if !link.scope.game.host(link.route().from).role.is_hub() {
        return Ok(None);
    }
    let (play, limit) = (link.play_span(), limits.get("max_percent"));
    let window = WINDOW.max(play.len() / MOST_WINDOWS);
    let counts = (0..play.len() / window).map(|at| {
        let start = play.start + at * window;
        link.play
            .within(TimeRange::new(start, start + window - 1))
            .len()
    });
    // Most links send the same number of packets throughout, and cost no more than this.
    if counts.clone().min().unwrap_or(0) as f64
        >= (1.0 - 2.0 * SAME) * counts.max().unwrap_or(0) as f64
    {
        return Ok(None);
    }
    let ticks = Tick::over_time(
        link.play,
        play,
        window,
        link.capture().is_encrypted(link.id),
    );
    let (mut kept, mut drops): (Option<Tick>, Vec<TickDrop>) = Default::default();
    for (at, &(range, tick)) in ticks.iter().enumerate() {
        let Some(tick) = tick else {
            continue;
        };
        let is_held = at > 0
            && ticks[at - 1]
                .1
                .is_some_and(|last| (last.hz / tick.hz - 1.0).abs() < SAME);
        if is_held && kept.is_none_or(|it| it.hz < tick.hz) {
            kept = Some(tick);
        }
        let Some(kept) = kept.filter(|it| tick.hz < it.hz * (1.0 - limit / 100.0)) else {
            continue;
        };
        match drops
            .last_mut()
            .filter(|it| range.start - it.range.end <= window)
        {
            Some(drop) => {
                drop.range.end = range.end;
                drop.ticks.push(tick);
            }
            None => drops.push(TickDrop {
                range,
                kept,
                ticks: vec![tick],
            }),
        }
    }
    drops.retain(|drop| {
        let slowed = drop
            .ticks
            .iter()
            .filter(|&&it| !is_choice(drop.kept, it))
            .count();
        slowed * 2 > drop.ticks.len()
            && seconds(slowed as Nanos * window) >= limits.get("hold_seconds")
            && !is_queued(link, drop.range)
    });
    let longest = drops.into_iter().max_by_key(|it| it.range.len());
    Ok(longest.map(|TickDrop { range, kept, ticks }| {
        let lowest = ticks.iter().map(|it| it.hz).fold(kept.hz, f64::min);
        let detail = format!(
            "the tick sank from {} to {} Hz, and was low for {} from {}.",
            brief(kept.hz),
            brief(lowest),
            duration(range.len()),
            clock(range.start, 0)
        );
        Fault::new(range, 100.0 * (1.0 - lowest / kept.hz), limit, detail)
            .shown_by(link.play.within(range).ids())
    }))
}

/// A time of slow ticks, one for each window, after a rate that was `kept`.
struct TickDrop {
    range: TimeRange,
    kept: Tick,
    ticks: Vec<Tick>,
}

/// A server that sends on every second or third tick keeps its timer's precision. One that is overloaded does not.
fn is_choice(kept: Tick, slow: Tick) -> bool {
    /// How far from a whole fraction, and how much less even, as shares of the slow period.
    const MOST_OFF: f64 = 0.015;
    const MOST_JITTER: f64 = 0.05;
    /// What is slower still are the keep-alives of a game that rests.
    const MOST_RATIO: f64 = 5.5;
    let ratio = kept.hz / slow.hz;
    ratio > MOST_RATIO
        || (ratio / ratio.round() - 1.0).abs() < MOST_OFF
            && slow.jitter_ms <= 2.0 * kept.jitter_ms + MOST_JITTER * 1000.0 / slow.hz
}

/// A queue before the capture point slows the packets, and one after it slows a transport that waits for its window.
fn is_queued(link: &LinkCase, range: TimeRange) -> bool {
    const QUEUE_MS: f64 = 500.0;
    let rises = |health: &Health, answers: Packets, least_ms: f64| {
        let spells = health.path.map(|it| it.rises(answers)).unwrap_or_default();
        spells
            .iter()
            .any(|it| !it.range.intersection(range).is_empty() && it.worst_ms > least_ms)
    };
    // TCP slows its sender at the first sign of one.
    let least_queue_ms = if link.is_udp() { QUEUE_MS } else { 0.0 };
    let is_far =
        link.answers_health.path.is_some_and(|it| it.least_ms > 0.0) || link.health.lost > Some(0);
    let resends = link
        .play
        .within(range)
        .iter()
        .filter(|it| it.marks().contains(Marks::RESEND));
    let backs_off = !link.is_udp() && resends.count() as f64 > seconds(range.len()) / 2.0;
    is_far && rises(link.answers_health, link.play, least_queue_ms)
        || rises(link.health, link.answers, 0.0)
        || backs_off
}
