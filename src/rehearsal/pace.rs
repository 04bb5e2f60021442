//! A sender whose window is full holds its messages back, and no packet shows that wait. Their pace does: fewer come,
//! and then a rush makes up for them.

use crate::base::units::{Nanos, SECOND, TimeRange, seconds};

/// Slower messages are pings and single events, whose pace follows the round trip.
const LEAST_PER_SECOND: f64 = 5.0;
/// A rush is so many times quicker than the usual pace, and a lull as many times slower. The usual pace is not exact.
const UNUSUAL: f64 = 1.15;
/// Chance moves a count by less than so many standard deviations.
const DEVIATIONS: f64 = 3.0;
/// A game with lulls and rushes of its own must outdo those of its clean run so many times.
const BEYOND_HABIT: f64 = 2.0;

/// When the reliable messages of one direction became usable, in order.
pub(super) struct Arrivals(Vec<Nanos>);

/// How they came on a clean network.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    per_second: f64,
    /// The standard deviation of one second's count.
    swing: f64,
    made_up_s: f64,
}

impl Pace {
    /// What holds for all of these players, who may come in another order on the next run.
    pub(super) fn common(all: impl Iterator<Item = Self>) -> Option<Self> {
        all.reduce(|a, b| Self {
            per_second: a.per_second.min(b.per_second),
            swing: a.swing.max(b.swing),
            made_up_s: a.made_up_s.max(b.made_up_s),
        })
    }
}

impl Arrivals {
    pub(super) fn new(times: impl Iterator<Item = Nanos>) -> Self {
        let mut times: Vec<Nanos> = times.collect();
        times.sort_unstable();
        Self(times)
    }

    fn within(&self, range: TimeRange) -> &[Nanos] {
        let rest = &self.0[self.0.partition_point(|&it| it < range.start)..];
        &rest[..rest.partition_point(|&it| it < range.end)]
    }

    fn per_second(&self, range: TimeRange) -> f64 {
        self.within(range).len() as f64 / seconds(range.len().max(1))
    }

    /// `None` where they are too few to have one.
    pub(super) fn pace(&self, play: TimeRange) -> Option<Pace> {
        let per_second = self.per_second(play);
        let squares: Vec<f64> = (play.start..=play.end - SECOND)
            .step_by(SECOND as usize)
            .map(|at| (self.per_second(TimeRange::new(at, at + SECOND)) - per_second).powi(2))
            .collect();
        (per_second >= LEAST_PER_SECOND && !squares.is_empty()).then(|| Pace {
            per_second,
            swing: (squares.iter().sum::<f64>() / squares.len() as f64).sqrt(),
            made_up_s: self.made_up_s(play, per_second),
        })
    }

    /// How many seconds' worth of messages the greatest rush brought that had been missing before it.
    fn made_up_s(&self, range: TimeRange, per_second: f64) -> f64 {
        let times = self.within(range);
        let lateness = |at: usize, per_second: f64| seconds(times[at]) - at as f64 / per_second;
        let (mut start, mut rush, mut most) = (0, None, 0.0);
        for end in 0..times.len() {
            let gain = lateness(start, UNUSUAL * per_second) - lateness(end, UNUSUAL * per_second);
            if gain < 0.0 {
                start = end;
            } else if gain > most {
                (rush, most) = (Some((start, end)), gain);
            }
        }
        rush.map_or(0.0, |(start, end)| {
            let on_time = (0..=start)
                .map(|at| lateness(at, per_second))
                .fold(f64::INFINITY, f64::min);
            lateness(start, per_second) - on_time.max(lateness(end, per_second))
        })
    }

    /// About how far they fell behind in a fault, where that is more than chance or the game's habit. `before` shows
    /// their pace, and `end` is that of play.
    pub(super) fn behind_s(
        &self,
        clean: Pace,
        before: TimeRange,
        fault: TimeRange,
        end: Nanos,
    ) -> Option<f64> {
        let play = TimeRange::new(before.start, end);
        let made_up = self.made_up_s(play, self.per_second(before).max(clean.per_second));
        // Under a fault that never ends, no rush can tell what was held back from what was left out.
        let share = self.per_second(fault) / clean.per_second;
        let missing = match fault.end >= end && share * UNUSUAL < 1.0 {
            true => (1.0 - share) * seconds(fault.len()),
            false => 0.0,
        };
        let chance = DEVIATIONS * clean.swing * seconds(play.len()).sqrt() / clean.per_second;
        Some(made_up.max(missing)).filter(|&it| it > chance.max(BEYOND_HABIT * clean.made_up_s))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_at_random_times_do_not_fall_behind() {
        let (before, end) = (TimeRange::new(0, 2 * SECOND), 30 * SECOND);
        let play = TimeRange::new(0, end);
        let doubted = (0..200).filter(|&seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            let per_second = f64::from(random.u8(8..60));
            let mut run = || {
                let gaps = std::iter::repeat_with(|| -(1.0 - random.f64()).ln() / per_second);
                let times = gaps.scan(0, |time, gap| {
                    *time += (gap * SECOND as f64) as Nanos;
                    (*time < end).then_some(*time)
                });
                Arrivals::new(times)
            };
            let (clean, own) = (run().pace(play).unwrap(), run());
            let ending = TimeRange::new(before.end, 14 * SECOND);
            own.behind_s(clean, before, ending, end)
                .or(own.behind_s(clean, play, play, end))
                .is_some()
        });
        assert!(doubted.count() <= 2);
    }
}
