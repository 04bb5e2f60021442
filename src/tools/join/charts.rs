//! Delay, loss and jitter over time: a chart for each direction, with a line for each player in their own colour.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::JoinedLink;
use crate::analysis::{Analysis, Heading};
use crate::base::show;
use crate::base::units::{MICROSECOND, Nanos, SECOND, TimeRange};
use crate::game::HostId;
use crate::metrics::series::{Measure, SeriesSpec};
use crate::render::{Chart, Series, Tint};

/// As many as there are colours for players.
const MOST_LINES: usize = 16;

/// Each packet's time, and its amount.
type Events = fn(&JoinedLink) -> Vec<(Nanos, u64)>;

fn micros(time: Nanos) -> u64 {
    (time / MICROSECOND).max(0) as u64
}

/// Each with its unit, the measure that takes the mean of its amounts, and the factor on that.
const FIGURES: [(&str, &str, Measure, f64, Events); 3] = [
    ("Delay", "ms", Measure::RoundTrip, 1.0, |it| {
        it.fates
            .iter()
            .filter_map(|fate| Some((fate.sent, micros(fate.delay?))))
            .collect()
    }),
    ("Loss", "%", Measure::PayloadSize, 100.0, |it| {
        it.fates
            .iter()
            .map(|fate| (fate.sent, fate.delay.is_none().into()))
            .collect()
    }),
    ("Jitter", "ms", Measure::RoundTrip, 1.0, |it| {
        it.swings()
            .map(|(time, swing)| (time, micros(swing)))
            .collect()
    }),
];

pub(super) fn all(first: &Analysis, passages: &[JoinedLink]) -> Vec<Chart> {
    let game = first.game();
    let mut directions: BTreeMap<Heading, BTreeMap<HostId, Vec<&JoinedLink>>> = BTreeMap::new();
    for passage in passages {
        let route = game.route(passage.link);
        let player = if game.host(route.from).role.is_hub() {
            route.to
        } else {
            route.from
        };
        directions
            .entry(game.heading(passage.link))
            .or_default()
            .entry(player)
            .or_default()
            .push(passage);
    }
    let times = passages.iter().filter_map(|it| {
        Some(TimeRange::new(
            it.fates.first()?.sent,
            it.fates.last()?.sent,
        ))
    });
    let view = times.reduce(TimeRange::union).unwrap_or_default();
    let mut charts = Vec::new();
    for (name, unit, measure, factor, events) in FIGURES {
        let spec = SeriesSpec {
            measure,
            window: 2 * SECOND,
            ..SeriesSpec::bandwidth(view, 300)
        };
        let series = |(&host, links): (&HostId, &Vec<&JoinedLink>)| {
            let mut all: Vec<_> = links.iter().flat_map(|it| events(it)).collect();
            all.sort_by_key(|it| it.0);
            let line = spec
                .draw(1, all.into_iter().map(|(time, amount)| (time, 0, amount)))
                .remove(0);
            let points = line.into_iter().map(|[time, value]| [time, value * factor]);
            Series::new(
                game.name(host),
                Tint::Host(game.hue(host)),
                points.collect(),
            )
        };
        for (heading, players) in &directions {
            let (mut drawn, mut title) = (Vec::from_iter(players), format!("{name} {heading}"));
            if drawn.len() > MOST_LINES {
                drawn.sort_by_cached_key(|(_, links)| {
                    Reverse(links.iter().map(|it| it.lost().count()).sum::<usize>())
                });
                drawn.truncate(MOST_LINES);
                title += &format!(
                    ", the lossiest {MOST_LINES} of {}",
                    show::count(players.len())
                );
            }
            charts.push(Chart::new(
                title,
                None,
                unit,
                drawn.into_iter().map(series).collect(),
            ));
        }
    }
    charts
}
