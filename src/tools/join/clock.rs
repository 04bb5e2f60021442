//! How the second capture's clock stands to the first's.

use super::pairing::LinkPair;
use super::steps::{self, ClockStep};
use crate::analysis::Analysis;
use crate::base::units::{Nanos, SECOND, median};

/// What the offset between two clocks rests on.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Basis {
    /// The user says that both have one clock.
    Given,
    /// The quickest packets take equally long in both directions.
    BothWays,
    /// Packets went only one way, so the quickest is taken to need no time.
    OneWay,
}

/// How the second capture's clock differs from the first's.
pub(crate) struct ClockOffset {
    pub basis: Basis,
    /// At the first capture's start, the second clock less the first.
    pub offset: Nanos,
    /// How much faster the second runs, as a share.
    pub drift: f64,
    pub steps: Vec<ClockStep>,
    /// The second capture's start less the first's, each by its own clock.
    later_start: Nanos,
    /// Where packets went only one way, the capture at their sender.
    only_sender: usize,
    /// The links of the first capture whose packets are all alike, each with its sender's capture.
    senders: Vec<(crate::capture::LinkId, usize)>,
}

/// In each stretch of time, when its extreme lag was and what it was: the least for `sign` 1, and the most for -1.
fn extremes(samples: &[[Nanos; 2]], stretch: Nanos, sign: Nanos) -> Vec<(Nanos, Nanos)> {
    let stretches = samples.chunk_by(|a, b| a[0] / stretch == b[0] / stretch);
    stretches
        .filter_map(|samples| {
            samples
                .iter()
                .map(|[first, second]| (*first, second - first))
                .min_by_key(|(_, lag)| lag * sign)
        })
        .collect()
}

/// The median slope between any two points of one line, which a few congested stretches cannot bend.
fn slope(lines: &[Vec<(Nanos, Nanos)>]) -> f64 {
    /// Over less, jitter would pass for drift.
    const LEAST_APART: Nanos = 5 * SECOND;
    let mut slopes: Vec<i64> = Vec::new();
    for points in lines {
        for (at, a) in points.iter().enumerate() {
            let later = points[at..].iter().filter(|b| b.0 - a.0 >= LEAST_APART);
            slopes.extend(later.map(|b| ((b.1 - a.1) as f64 / (b.0 - a.0) as f64 * 1e12) as i64));
        }
    }
    median(&mut slopes).unwrap_or(0) as f64 / 1e12
}

impl ClockOffset {
    pub(super) fn fit(both: [&Analysis; 2], pairs: &[LinkPair], same_clock: bool) -> Self {
        const STRETCHES: Nanos = 16;
        let capture = both[0].capture();
        let later_start = both[1].capture().epoch.unwrap_or(0) - capture.epoch.unwrap_or(0);
        let timed = || pairs.iter().filter(|pair| !pair.samples.is_empty());
        let answer_to = |pair: &LinkPair| {
            timed().find(|other| Some(other.links[0]) == capture.reverse(pair.links[0]))
        };
        let both_ways = timed()
            .filter_map(|pair| Some((pair, answer_to(pair)?)))
            .max_by_key(|(there, back)| there.samples.len().min(back.samples.len()));
        // Whoever has packets that the other lacks is nearer to their sender.
        let count = |end: usize| {
            let (pair, lag) = (&pairs[0], pairs[0].usual_lag() * end as Nanos);
            let meanwhile = crate::base::units::TimeRange::new(
                pair.samples[0][0] + lag,
                pair.samples[pair.samples.len() - 1][0] + lag,
            );
            both[end]
                .capture()
                .packets_of(pair.links[end])
                .within(meanwhile)
                .len()
        };
        let only_sender = usize::from(count(1) > count(0) + 1);
        // What leaves the first capture comes later in the second, and what goes the other way comes earlier.
        let (basis, lines) = match both_ways {
            Some((a, b)) if a.lags_more_than(b) => (Basis::BothWays, vec![(a, 1), (b, -1)]),
            Some((a, b)) => (Basis::BothWays, vec![(b, 1), (a, -1)]),
            None => (Basis::OneWay, vec![(&pairs[0], [1, -1][only_sender])]),
        };
        let mut lines: Vec<(Vec<[Nanos; 2]>, Nanos)> = lines
            .into_iter()
            .map(|(pair, sign)| (pair.samples_on_all_ports(pairs), sign))
            .collect();
        let steps = match &mut lines[..] {
            [(there, _), (back, _)] => steps::remove(there, back),
            _ => Vec::new(),
        };
        let samples = &lines[0].0;
        let stretch = ((samples[samples.len() - 1][0] - samples[0][0]) / STRETCHES).max(SECOND);
        let drift = slope(
            &lines
                .iter()
                .map(|(samples, sign)| extremes(samples, stretch, *sign))
                .collect::<Vec<_>>(),
        );
        let at_start = |(samples, sign): &(Vec<[Nanos; 2]>, Nanos)| {
            let lags = samples
                .iter()
                .map(|[first, second]| second - first - (drift * *first as f64) as Nanos);
            lags.min_by_key(|lag| lag * sign).unwrap_or(0)
        };
        let offset = later_start + lines.iter().map(at_start).sum::<Nanos>() / lines.len() as Nanos;
        let mut clock = Self {
            basis,
            offset,
            drift,
            steps,
            later_start,
            only_sender,
            senders: Vec::new(),
        };
        if same_clock {
            (clock.basis, clock.offset, clock.drift) = (Basis::Given, 0, 0.0);
        }
        clock.senders = timed()
            .filter_map(|pair| Some((capture.reverse(pair.links[0])?, 1 - clock.sender(pair))))
            .collect();
        clock
    }

    /// A time from the second capture's start, as one from the first's.
    pub(crate) fn to_first(&self, time: Nanos) -> Nanos {
        let time = self.steps.iter().fold(time, |time, step| {
            if time >= step.at {
                time - step.size
            } else {
                time
            }
        });
        let shifted = time + self.later_start - self.offset;
        shifted - (shifted as f64 * self.drift / (1.0 + self.drift)) as Nanos
    }

    /// When one of the steps was, on the first clock.
    pub(crate) fn step_time(&self, step: &ClockStep) -> Nanos {
        self.to_first(step.at)
    }

    /// A packet that was on its way when a clock stepped may have the step in its delay.
    pub(super) fn across_steps(&self, sent: Nanos, delay: Nanos, usual: Nanos) -> Nanos {
        let near = self.steps.iter().filter(|it| {
            (self.step_time(it) - sent).abs() <= usual + it.size.abs().min(SECOND) + SECOND / 4
        });
        let readings = near
            .flat_map(|it| [delay - it.size, delay + it.size])
            .chain([delay]);
        readings
            .min_by_key(|it| (it - usual).abs())
            .unwrap_or(delay)
    }

    /// The capture that sees the pair's packets first.
    pub(super) fn sender(&self, pair: &LinkPair) -> usize {
        match median(
            &mut pair
                .samples
                .iter()
                .map(|&[first, second]| self.to_first(second) - first)
                .collect::<Vec<_>>(),
        ) {
            None => self
                .senders
                .iter()
                .find(|(link, _)| *link == pair.links[0])
                .map_or(0, |(_, sender)| *sender),
            Some(_) if self.basis == Basis::OneWay => self.only_sender,
            Some(lag) => usize::from(lag < 0),
        }
    }
}
