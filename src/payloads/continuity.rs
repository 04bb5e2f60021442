//! Whether payloads follow on from each other, as the states of a moving world do and events do not.

use super::{PayloadSample, SampledPayload};
use crate::base::units::share;

/// One entity's message comes again after those of the others.
const LONGEST_CYCLE: usize = 12;
const MOST_OFFSETS: usize = 256;
/// Of the offsets that vary. Of a float's four bytes, one or two move slowly.
const LEAST_CONTINUOUS: f64 = 0.2;

type Pair<'a> = (&'a SampledPayload, &'a SampledPayload);

/// The steps of one byte, as signed numbers.
fn steps<'a>(pairs: &'a [Pair], at: usize) -> impl Iterator<Item = i8> + Clone + 'a {
    pairs.iter().filter_map(move |(old, new)| {
        Some(new.body().get(at)?.wrapping_sub(*old.body().get(at)?) as i8)
    })
}

fn mean_size(steps: impl Iterator<Item = i8> + Clone) -> f64 {
    share(
        steps.clone().map(|it| usize::from(it.unsigned_abs())).sum(),
        steps.count(),
    )
}

/// Whether many bytes are much nearer to what they just were than to what they are at another time.
pub(crate) fn is_continuous(sample: &PayloadSample) -> bool {
    let packets = &sample.packets;
    let far: Vec<Pair> = packets.iter().zip(packets.iter().rev()).collect();
    let len = packets
        .iter()
        .map(|it| it.body().len())
        .min()
        .unwrap_or(0)
        .min(MOST_OFFSETS);
    let varying: Vec<(usize, f64)> = (0..len)
        .map(|at| (at, mean_size(steps(&far, at))))
        .filter(|it| it.1 >= 1.0)
        .collect();
    (1..=LONGEST_CYCLE).any(|cycle| {
        let near: Vec<Pair> = packets
            .chunk_by(|_, next| next.follows)
            .flat_map(|run| run.iter().zip(run.iter().skip(cycle)))
            .collect();
        // A counter or a clock only goes up, and events have those too.
        let goes_down = |at: usize| {
            steps(&near, at).filter(|&it| it < 0).count() * 8
                > steps(&near, at).filter(|&it| it > 0).count()
        };
        let continuous = varying
            .iter()
            .filter(|&&(at, far)| 3.0 * mean_size(steps(&near, at)) <= far && goes_down(at))
            .count();
        continuous >= 2 && share(continuous, varying.len()) >= LEAST_CONTINUOUS
    })
}
