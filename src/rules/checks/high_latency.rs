use super::prelude::*;
use crate::metrics::lag::{self, LagSpell, PathTiming};

pub(super) const RULE: Rule = Rule {
    id: RuleId::HighLatency,
    title: "High latency",
    severity: Severity::Warning,
    summary: "A player's round trip is long: as a rule, or for a few seconds on end. Only what the network must have \
              taken counts, and not the wait for a tick.",
    advice: "Match players to a nearer server.",
    unit: "ms",
    thresholds: &[
        Threshold::new("max_ms", 175.0, "longest round trip"),
        Threshold::new("hold_seconds", 2.0, "how long a bad stretch must last"),
    ],
    reads: RuleInput::Path,
    check: Check::GameOrVoiceLink(check),
};

const FEWEST_SAMPLES: usize = 5;
const IF_IN_SPELLS: &str = "The path can be quicker, so distance is not the cause. If the round trip rises with the \
bandwidth, a queue is filling: send less. Spells at even gaps are often a Wi-Fi scan, or another program on the line.";

fn check(link: &LinkCase, limits: Limits) -> CheckResult {
    let (health, other, max_ms) = (link.health, link.answers_health, limits.get("max_ms"));
    let timed = health
        .rtt_ms
        .zip(health.path)
        .filter(|_| health.rtt_samples >= FEWEST_SAMPLES);
    let Some((median, path)) = timed else {
        let is_untimed = other.rtt_ms.is_none() && link.route().class == crate::game::Class::Game;
        return if is_untimed {
            Err(BlindSpot::NoAcknowledgements)
        } else {
            Ok(None)
        };
    };
    // The capture point splits the round trip in two. The longer part speaks for both.
    let is_longer_part = (Some(path.most_ms), link.is_main_direction())
        > (other.path.map(|it| it.most_ms), false)
        || other.rtt_samples < FEWEST_SAMPLES;
    let rest = other.path.filter(|_| is_longer_part);
    let rest_ms = other.quick_rtt_ms.filter(|_| is_longer_part).unwrap_or(0.0);
    let [rest_least, rest_most] = rest.map_or([0.0; 2], |it| [it.least_ms, it.most_ms]);
    let answers = link.answers_in_play();
    let fault = if path.least_ms + rest_least > max_ms {
        let detail = format!(
            "the median round trip is {} ms, of which the network takes {} to {}, against {}.",
            brief(median + rest_ms),
            brief(path.least_ms + rest_least),
            brief(path.most_ms + rest_most),
            brief(max_ms)
        );
        let fault = Fault::new(
            link.packets.span().unwrap_or_default(),
            median + rest_ms,
            max_ms,
            detail,
        );
        is_longer_part.then(|| fault.shown_by(lag::timing(link.answers).map(|it| it.id)))
    } else {
        let slow_ms = path.usual_ms() + max_ms - path.least_ms - rest_least;
        let hold = link.scope.fitted(limits.get("hold_seconds"));
        let mut spells = path.spells(answers, slow_ms);
        spells.retain(|it| it.samples >= FEWEST_SAMPLES && seconds(it.seen.len()) >= hold);
        let slow = lag::timing(answers).filter(|&it| lag::trip_ms(it) > slow_ms);
        in_spells(&spells, path, [rest_ms, rest_most], max_ms).map(|fault| {
            let range = fault.range;
            fault.shown_by(slow.filter(|it| range.contains(it.time)).map(|it| it.id))
        })
    };
    Ok(fault.map(|it| it.inferred_if(health.is_inferred)))
}

/// Tells the longest spell. The other part of the round trip usually takes `rest_ms`, and `rest_most` at best.
fn in_spells(
    spells: &[LagSpell],
    path: PathTiming,
    [rest_ms, rest_most]: [f64; 2],
    max_ms: f64,
) -> Option<Fault> {
    let longest = spells.iter().max_by_key(|it| it.range.len())?;
    let (measured, start) = (longest.typical_ms + rest_ms, clock(longest.range.start, 0));
    let when = match longest.has_recovered {
        true => format!("for {} at {start}", duration(longest.range.len())),
        false => format!("from {start} to the end"),
    };
    let starts: Vec<Nanos> = spells.iter().map(|it| it.range.start).collect();
    let others = match lag::period(&starts) {
        Some(period) => format!(
            " There were {} such spells, one every {}.",
            count(spells.len()),
            duration(period)
        ),
        None if spells.len() > 1 => format!(" There were {} such spells.", count(spells.len())),
        None => String::new(),
    };
    let detail = format!(
        "the round trip was {} ms {when}, against {}. At best it is {} ms.{others}",
        brief(measured),
        brief(max_ms),
        brief(path.most_ms + rest_most)
    );
    Some(Fault::new(longest.range, measured, max_ms, detail).advising(IF_IN_SPELLS))
}
