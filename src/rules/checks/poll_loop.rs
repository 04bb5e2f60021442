use super::prelude::*;
use crate::metrics::sends;

pub(super) const RULE: Rule = Rule {
    id: RuleId::PollLoop,
    title: "Poll loop",
    severity: Severity::Warning,
    summary: "Each update waits for a request, so the round trip sets the update rate, and a distant player gets few updates.",
    advice: "Let the server push state on its own tick, and let clients send input without waiting for an answer.",
    unit: "%",
    thresholds: &[Threshold::new(
        "share_percent",
        90.0,
        "share of the updates that answer exactly one request",
    )],
    reads: RuleInput::Path,
    check: Check::GameLink(check),
};

const FEWEST: usize = 20;

/// From the last update, over one request, to the next update.
struct Cycle {
    until_request: Nanos,
    until_update: Nanos,
}

fn check(link: &LinkCase, limits: Limits) -> CheckResult {
    let min_share = limits.get("share_percent");
    let rates = [link.health.tick, link.answers_health.tick].map(|tick| tick.map(|tick| tick.hz));
    let rates_differ =
        matches!(rates, [Some(own), Some(other)] if !(0.8..1.25).contains(&(own / other)));
    if !link.is_main_direction() || rates_differ || link.answers.is_empty() {
        return Ok(None);
    }
    let (mut updates, mut requests) = (
        sends(link.play),
        sends(link.answers.within(link.play_span())).peekable(),
    );
    let (mut cycles, mut all) = (Vec::new(), 0);
    let mut last = updates.next().map_or(0, |first| first.time);
    for update in updates {
        let mut between =
            std::iter::from_fn(|| requests.next_if(|request| request.time <= update.time));
        if let (Some(request), 0) = (between.next(), between.count()) {
            cycles.push(Cycle {
                until_request: request.time - last,
                until_update: update.time - request.time,
            });
        }
        (last, all) = (update.time, all + 1);
    }
    let measured = 100.0 * share(cycles.len(), all);
    if cycles.len() < FEWEST || measured < min_share {
        return Ok(None);
    }
    let usual = |part: fn(&Cycle) -> Nanos| {
        median(&mut cycles.iter().map(part).collect::<Vec<_>>()).unwrap_or(0)
    };
    let period = usual(|cycle| cycle.until_request + cycle.until_update);
    // Two ends that tick at one rate take turns too. In a poll loop, one reacts at once, and the path takes the rest.
    let reacts_at_once =
        usual(|cycle| cycle.until_request).min(usual(|cycle| cycle.until_update)) * 4 <= period;
    let is_set_by_path = match path_round_trip(link).filter(|_| !link.is_inferred()) {
        // Updates that come faster than a request could be answered are pushed.
        Some(round_trip) if round_trip * 10 > period * 12 => false,
        Some(round_trip) if !link.is_udp() => round_trip * 10 >= period * 6,
        Some(round_trip) => round_trip * 10 >= period * 6 && follows_no_clock(&cycles, period),
        None => follows_no_clock(&cycles, period),
    };
    Ok((reacts_at_once && is_set_by_path).then(|| {
        let rate = brief(1.0 / seconds(period));
        let detail = format!(
            "each update waits for a request, so a round trip of {} allows only {rate} a second.",
            duration(period)
        );
        Fault::new(link.play_span(), measured, min_share, detail)
            .shown_by(link.datagrams().map(|packet| packet.id))
    }))
}

/// The quickest acknowledgement from each end, the handshake included.
fn path_round_trip(link: &LinkCase) -> Option<Nanos> {
    let quickest = |link_id| {
        let trips = link
            .capture()
            .packets_of(link_id)
            .iter()
            .take(2000)
            .map(|packet| packet.delivery().round_trip_micros);
        trips
            .filter(|&micros| micros > 0)
            .min()
            .map(|micros| Nanos::from(micros) * MICROSECOND)
    };
    link.capture()
        .conversation_of(link.id)
        .links()
        .filter_map(quickest)
        .reduce(|a, b| a + b)
}

/// A clock makes up for a late tick with a short gap. A loop that waits for the network never does.
fn follows_no_clock(cycles: &[Cycle], usual: Nanos) -> bool {
    const NEIGHBOURS: usize = 32;
    // A pause would drown both measures.
    let periods: Vec<f64> = cycles
        .iter()
        .map(|cycle| cycle.until_request + cycle.until_update)
        .filter(|&period| period < usual * 7 / 4)
        .map(millis)
        .collect();
    let mean_of = |periods: &[f64]| periods.iter().sum::<f64>() / periods.len() as f64;
    // A clock that runs slower for a while is a clock still, so each period is held against its neighbours.
    let errors: Vec<f64> = periods
        .chunks(NEIGHBOURS)
        .flat_map(|near| {
            let mean = mean_of(near);
            near.iter().map(move |period| period / mean - 1.0)
        })
        .collect();
    let variance: f64 = errors.iter().map(|error| error.powi(2)).sum();
    let covariance: f64 = errors.windows(2).map(|pair| pair[0] * pair[1]).sum();
    let uneven = errors.iter().filter(|error| error.abs() > 0.03).count();
    mean_of(&periods) >= 20.0 && uneven * 3 >= periods.len() && covariance > -0.2 * variance
}
