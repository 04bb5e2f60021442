//! The moments at which one capture's clock jumped against the other's.
//!
//! A queue only ever makes packets later. A step makes one direction seem slower, and the other quicker by as much.

use std::collections::BTreeMap;

use crate::base::units::{MILLISECOND, Nanos, SECOND};

/// A smaller step is lost in jitter.
const LEAST_STEP: Nanos = 4 * MILLISECOND;
/// The quickest packets of so many seconds on each side are compared.
const AROUND: Nanos = 3;
/// More are no clock's doing.
const MOST_STEPS: usize = 16;

/// From `at` on the second clock, that is `size` further ahead of the first.
#[derive(Clone, Copy)]
pub(crate) struct ClockStep {
    pub at: Nanos,
    pub size: Nanos,
}

/// Takes the steps out of the second times, and returns them in the order found, each on the clock without those before.
/// `there` are the times of packets from the first capture to the second, and `back` of the others.
pub(super) fn remove(there: &mut [[Nanos; 2]], back: &mut [[Nanos; 2]]) -> Vec<ClockStep> {
    let mut steps = Vec::new();
    while let Some(step) = largest(there, back).filter(|_| steps.len() < MOST_STEPS) {
        for [_, second] in there
            .iter_mut()
            .chain(back.iter_mut())
            .filter(|it| it[1] >= step.at)
        {
            *second -= step.size;
        }
        steps.push(step);
    }
    steps
}

/// By second of the second clock, the least lag for `sign` 1, and the most for -1, times `sign`.
fn floors(samples: &[[Nanos; 2]], sign: Nanos) -> BTreeMap<Nanos, Nanos> {
    let mut floors = BTreeMap::new();
    for [first, second] in samples {
        let floor = floors.entry(second / SECOND).or_insert(Nanos::MAX);
        *floor = ((second - first) * sign).min(*floor);
    }
    floors
}

fn largest(there: &[[Nanos; 2]], back: &[[Nanos; 2]]) -> Option<ClockStep> {
    let both = [floors(there, 1), floors(back, -1)];
    // The second of the step itself belongs to neither side.
    let levels = |floors: &BTreeMap<Nanos, Nanos>, second: Nanos| {
        let before = floors
            .range(..second)
            .rev()
            .take(AROUND as usize)
            .map(|it| *it.1)
            .min()?;
        Some((
            before,
            floors
                .range(second + 1..)
                .take(AROUND as usize)
                .map(|it| *it.1)
                .min()?
                - before,
        ))
    };
    let step_in = |&second: &Nanos| {
        let ((level, slower), (back_level, quicker)) =
            (levels(&both[0], second)?, levels(&both[1], second)?);
        let size = (slower - quicker) / 2;
        (size.abs() >= LEAST_STEP && (slower + quicker).abs() * 4 <= size.abs()).then_some((
            second,
            size,
            [level, back_level],
        ))
    };
    let (second, size, [level, back_level]) = both[0]
        .keys()
        .filter_map(step_in)
        .max_by_key(|it| it.1.abs())?;
    // Only the step can make a packet quicker than the path.
    let (quicker, sign, level) = if size > 0 {
        (back, -1, back_level)
    } else {
        (there, 1, level)
    };
    let near = quicker
        .iter()
        .filter(|it| it[1] / SECOND >= second - AROUND);
    let after = near.filter(|[first, second]| (second - first) * sign < level - size.abs() / 2);
    Some(ClockStep {
        at: after.map(|it| it[1]).min()?,
        size,
    })
}
