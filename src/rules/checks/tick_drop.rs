use super::prelude::*;
use crate::metrics::Tick;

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
    let is_same = |a: f64, b: f64| (a / b - 1.0).abs() < SAME;
    let (mut kept, mut drops): (f64, Vec<(TimeRange, f64, Vec<f64>)>) = Default::default();
    for (at, &(range, tick)) in ticks.iter().enumerate() {
        let Some(Tick { hz, .. }) = tick else {
            continue;
        };
        if at > 0 && ticks[at - 1].1.is_some_and(|last| is_same(last.hz, hz)) {
            kept = kept.max(hz);
        }
        if hz < kept * (1.0 - limit / 100.0) {
            match drops
                .last_mut()
                .filter(|it| range.start - it.0.end <= window)
            {
                Some(drop) => (drop.0.end, _) = (range.end, drop.2.push(hz)),
                None => drops.push((range, kept, vec![hz])),
            }
        }
    }
    // A server that sends on every second or third tick has chosen to, and a queue on the path slows packets too.
    let is_choice = |kept: f64, hz: f64| is_same(kept / hz, (kept / hz).round());
    let lags = link
        .answers_health
        .path
        .map(|it| it.rises(link.play))
        .unwrap_or_default();
    let is_queue = |range: TimeRange| {
        let is_far = link.answers_health.path.is_some_and(|it| it.least_ms > 0.0)
            || link.health.lost > Some(0);
        is_far
            && lags
                .iter()
                .any(|it| !it.range.intersection(range).is_empty() && it.worst_ms > 500.0)
    };
    drops.retain(|(range, kept, rates)| {
        let slowed = rates.iter().filter(|&&hz| !is_choice(*kept, hz)).count();
        slowed * 2 > rates.len()
            && seconds(slowed as Nanos * window) >= limits.get("hold_seconds")
            && !is_queue(*range)
    });
    Ok(drops
        .into_iter()
        .max_by_key(|it| it.0.len())
        .map(|(range, kept, rates)| {
            let lowest = rates.into_iter().fold(kept, f64::min);
            let detail = format!(
                "the tick sank from {} to {} Hz, and was low for {} from {}.",
                brief(kept),
                brief(lowest),
                duration(range.len()),
                clock(range.start, 0)
            );
            Fault::new(range, 100.0 * (1.0 - lowest / kept), limit, detail)
                .shown_by(link.play.within(range).ids())
        }))
}
