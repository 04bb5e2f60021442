use super::prelude::*;
use crate::metrics::messages::costliest;

pub(super) const RULE: Rule = Rule {
    id: RuleId::GrowingTraffic,
    title: "Growing traffic",
    severity: Severity::Warning,
    summary: "A link's bandwidth grows steadily for minutes, and not because players join. Something is added to the \
              world and never removed, so a long session will pass any budget.",
    advice: "Look for entities that are never destroyed, and for lists that are sent whole and only grow.",
    unit: "%",
    thresholds: &[
        Threshold::new("max_percent", 15.0, "growth from the start to the end"),
        Threshold::new("min_seconds", 240.0, "shorter play is left alone"),
    ],
    reads: RuleInput::Sends,
    check: Check::GameLink(check),
};

/// Chance puts the means of so many parts in order once in 40,000 times.
const PARTS: usize = 8;
/// Less is not worth a look.
const LEAST_KBIT_S: f64 = 1.0;

fn check(link: &LinkCase, limits: Limits) -> CheckResult {
    let is_long = |range: &TimeRange| seconds(range.len()) >= limits.get("min_seconds");
    let Some(range) = Some(link.play_span())
        .filter(is_long)
        .map(|it| once_full(link, it))
        .filter(is_long)
    else {
        return Ok(None);
    };
    let step = range.len() / PARTS as Nanos;
    let part = |at: usize| {
        TimeRange::new(
            range.start + at as Nanos * step,
            range.start + (at as Nanos + 1) * step - 1,
        )
    };
    let rates: [f64; PARTS] = std::array::from_fn(|at| {
        kbit(link.play.within(part(at)).ip_bytes() as f64) / seconds(step)
    });
    let (rise, limit) = (rates[PARTS - 1] - rates[0], limits.get("max_percent"));
    let steps = || rates.windows(2).map(|it| it[1] - it[0]);
    // A change of phase is one large step, and a match has its ups and downs.
    let is_steady = steps().all(|it| (-rise / 20.0..rise / 2.5).contains(&it))
        && steps().filter(|&it| it < rise / 30.0).count() <= 1;
    // The two means lie half a part inside the ends.
    let margin = rise / (PARTS - 1) as f64 / 2.0;
    let (from, to) = (
        (rates[0] - margin).max(rates[0] / 2.0),
        rates[PARTS - 1] + margin,
    );
    let measured = 100.0 * (to / from - 1.0);
    if !is_steady || rise < LEAST_KBIT_S || measured <= limit {
        return Ok(None);
    }
    let [first, last] =
        [0, PARTS - 1].map(|at| costliest(link.scope, &[link.id], |_| vec![part(at)]));
    let growth = |&(name, bits): &(&str, u64)| {
        let before = first.iter().find(|it| it.0 == name).map_or(0, |it| it.1);
        let [before, after] = [before, bits].map(|bits| bits as f64 / 1000.0 / seconds(step));
        (after - before > rise / 4.0)
            .then(|| format!("{name} ({} to {} kbit/s)", brief(before), brief(after)))
    };
    let grown: Vec<String> = last.iter().filter_map(growth).collect();
    let cause = if grown.is_empty() {
        String::new()
    } else {
        format!(" What grew: {}.", grown.join(", "))
    };
    let detail = format!(
        "grew steadily from {} to {} kbit/s in {}, by {}.{cause}",
        brief(from),
        brief(to),
        duration(range.len()),
        percent(measured / 100.0)
    );
    Ok(Some(
        Fault::new(range, measured, limit, detail)
            .shown_by(link.play.within(part(PARTS - 1)).ids()),
    ))
}

/// The part of `play` from the time at which the match first had as many players as at its end.
fn once_full(link: &LinkCase, play: TimeRange) -> TimeRange {
    let (game, route) = (link.scope.game, link.route());
    let links = game
        .links_from(route.from)
        .iter()
        .chain(game.links_from(route.to));
    let plays: Vec<TimeRange> = links
        .filter(|&&it| game.joins_cast(it))
        .map(|&it| game.route(it).play)
        .collect();
    let present = |time: Nanos| plays.iter().filter(|it| it.contains(time)).count();
    let step = play.len() / (4 * PARTS) as Nanos;
    let at_end = present(play.end - step);
    let mut times = (0..).map(|at| play.start + at * step).take(4 * PARTS);
    TimeRange::new(
        times
            .find(|&time| present(time) >= at_end)
            .unwrap_or(play.end),
        play.end,
    )
}
