//! Tells a series' sudden steps from its slow creep.

/// A run steps out when it is so many deviations from the level before it, and at least this share.
const DEVIATIONS: f64 = 4.0;
const LEAST_BAND: f64 = 0.03;
/// With fewer runs there is no telling the spread or a creep, and this share stands in.
pub(super) const FEWEST_FOR_A_SPREAD: usize = 4;
const ASSUMED_BAND: f64 = 0.05;
/// The level is the median of so many runs before, so that one odd run does not move it.
const REMEMBERED: usize = 3;

/// A run that left the usual spread.
pub(super) struct Step {
    pub position: usize,
    /// The runs whose level it left.
    pub before: Vec<usize>,
    /// The next run was back at the old level.
    pub is_passing: bool,
}

/// What a series of rates did.
pub(super) struct Changes {
    /// The usual spread, as a share on each side of the level.
    pub band: f64,
    /// What each value was held against.
    pub levels: Vec<f64>,
    pub steps: Vec<Step>,
    /// The growth from the first to the last that no step explains, as a share.
    pub creep: Option<f64>,
}

/// Of two in the middle it takes the lower, so that steps among few runs do not widen the spread.
pub(super) fn lower_median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    let middle = values.len().saturating_sub(1) / 2;
    values.get(middle).copied().unwrap_or(0.0)
}

/// The rates must be above 0. All is reckoned in their logarithms, where a steady percentage is a straight line.
pub(super) fn find(rates: &[f64]) -> Changes {
    /// Turns the median distance between two draws into the deviation of one.
    const TO_DEVIATION: f64 = 1.048;
    let logs: Vec<f64> = rates.iter().map(|it| it.ln()).collect();
    let jumps = || logs.windows(2).map(|pair| pair[1] - pair[0]);
    let knows_spread = logs.len() >= FEWEST_FOR_A_SPREAD;
    let (drift, band) = if knows_spread {
        // Of two in the middle, the one that is nearer to no change.
        let (lower, upper) = (lower_median(jumps()), -lower_median(jumps().map(|it| -it)));
        let usual = 0_f64.clamp(lower, upper);
        let deviation = TO_DEVIATION * lower_median(jumps().map(|it| (it - usual).abs()));
        let band = (DEVIATIONS * deviation).max(LEAST_BAND.ln_1p());
        // The noise of neighbouring jumps cancels in their mean, and not in their median.
        let small: Vec<f64> = jumps().filter(|it| (it - usual).abs() <= band).collect();
        (small.iter().sum::<f64>() / small.len() as f64, band)
    } else {
        (0.0, ASSUMED_BAND.ln_1p())
    };
    // Where the series would be at `position`, by some of its earlier or later values.
    let expected = |values: &[f64], from: &[usize], position: usize| {
        lower_median(
            from.iter()
                .map(|&it| values[it] + drift * (position as f64 - it as f64)),
        )
    };

    let (mut levels, mut steps, mut usual) = (Vec::new(), Vec::new(), Vec::<usize>::new());
    // The series without its steps, and the positions that count for it.
    let (mut smooth, mut counted, mut stepped) = (logs.clone(), Vec::new(), 0.0);
    for (position, &own) in logs.iter().enumerate() {
        let recent = &usual[usual.len().saturating_sub(REMEMBERED)..];
        let level = if recent.is_empty() {
            own
        } else {
            expected(&logs, recent, position)
        };
        levels.push(level.exp());
        // A creep that quickens leaves the level behind too, but without a jump.
        let jump = own - expected(&logs, &recent[recent.len().saturating_sub(1)..], position);
        if (own - level).abs() > band && jump.abs() > band * 0.75 {
            let next = logs.get(position + 1);
            let is_passing = next.is_some_and(|next| (next - drift - level).abs() <= band);
            steps.push(Step {
                position,
                before: recent.to_vec(),
                is_passing,
            });
            if is_passing {
                continue;
            }
            stepped += own - level;
            usual.clear();
        }
        usual.push(position);
        counted.push(position);
        smooth[position] = own - stepped;
    }
    let creep = knows_spread.then(|| {
        let ends = REMEMBERED.min(counted.len() / 2).max(1);
        let first = expected(&smooth, &counted[..ends], 0);
        let last = expected(&smooth, &counted[counted.len() - ends..], logs.len() - 1);
        (last - first).exp_m1()
    });
    Changes {
        band: band.exp_m1(),
        levels,
        steps,
        creep,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn creep_and_steps_are_told_apart_in_seeded_series() {
        let (mut misses, mut false_steps) = (0, 0);
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (nights, each_night) = (
                random.usize(10..60),
                [0.0, 0.01, 0.05, -0.02][random.usize(..4)],
            );
            let step_at = random.bool().then(|| random.usize(2..nights - 2));
            let rate = |night: usize| {
                let step = if step_at.is_some_and(|at| night >= at) {
                    1.15
                } else {
                    1.0
                };
                100.0
                    * (1.0_f64 + each_night).powi(night as i32)
                    * step
                    * (0.99 + 0.02 * random.f64())
            };
            let changes = find(&(0..nights).map(rate).collect::<Vec<_>>());
            let positions: Vec<usize> = changes.steps.iter().map(|it| it.position).collect();
            misses += usize::from(step_at.is_some_and(|at| !positions.contains(&at)));
            false_steps += positions.iter().filter(|&&it| Some(it) != step_at).count();
            let truth = (1.0 + each_night).powi(nights as i32 - 1);
            let ratio = (1.0 + changes.creep.unwrap()) / truth;
            assert!(
                (0.95..1.05).contains(&ratio),
                "seed {seed}: {ratio}, {step_at:?}, {positions:?}"
            );
        }
        assert_eq!((misses, false_steps), (0, 0));
    }
}
