//! Whether some columns of bytes hold a float.

use std::collections::BTreeSet;

use crate::base::units::{median, share};
use crate::fields::tree::float;

/// The sizes that games' numbers have.
const SANE: std::ops::RangeInclusive<f64> = 1e-6..=1e7;
const LEAST_SANE: f64 = 0.97;
/// The middle four fifths lie within this factor of each other.
const MOST_SPREAD: f64 = (1 << 14) as f64;
const FEWEST_VALUES: usize = 8;

/// The sizes of the distinct values that are not zero, in order, if they are those of a game's numbers.
pub(super) fn sane_sizes(bits: impl Iterator<Item = u64>, width: usize) -> Option<Vec<f64>> {
    let distinct: BTreeSet<u64> = bits.filter(|&it| float(it, width) != 0.0).collect();
    let mut sizes: Vec<f64> = distinct
        .iter()
        .map(|&it| float(it, width).abs())
        .filter(|it| SANE.contains(it))
        .collect();
    sizes.sort_by(f64::total_cmp);
    let spread = sizes.get(sizes.len() * 9 / 10)? / sizes[sizes.len() / 10];
    (share(sizes.len(), distinct.len()) >= LEAST_SANE && spread <= MOST_SPREAD).then_some(sizes)
}

/// How strongly the values look like floats, from 0 to 1. `pairs` are the positions of one entity's successive values.
pub(super) fn likeness(bits: &[u64], width: usize, pairs: &[(usize, usize)]) -> Option<f64> {
    /// Most offsets fail on a few values.
    const GLANCE: usize = 16;
    /// A counter moves by fewer units in the last place.
    const LEAST_STEP: u64 = 1 << 9;
    /// Round numbers, such as 20 or 0.5, leave this many of their last bits zero.
    const ROUND_BITS: [u32; 2] = [16, 45];
    /// And so many, a double that was made of a float.
    const WIDENED_BITS: u32 = 29;
    /// Of the values of a byte of digits.
    const MOST_NEEDED: usize = 100;
    let value = |at: usize| float(bits[at], width);
    let is_odd = |at: &usize| value(*at) != 0.0 && !SANE.contains(&value(*at).abs());
    if (0..bits.len())
        .step_by(bits.len().div_ceil(GLANCE))
        .filter(is_odd)
        .count()
        > GLANCE / 4
    {
        return None;
    }
    let sizes = sane_sizes(bits.iter().copied(), width)?;
    if bits
        .iter()
        .all(|it| it.trailing_zeros() >= ROUND_BITS[width / 8])
    {
        let has_mantissa = sizes.iter().any(|it| it.log2().fract() != 0.0);
        return (sizes.len() >= 2 && has_mantissa).then_some(0.5);
    }
    // A float from 0.01 to 10 is also the upper half of a sane double, whose lower half must then be digits too.
    let has_digits = |byte: usize| {
        bits.iter()
            .map(|it| (it >> (8 * byte)) as u8)
            .collect::<BTreeSet<_>>()
            .len()
            >= (sizes.len() / 3).min(MOST_NEEDED)
    };
    let is_widened = bits.iter().all(|it| it.trailing_zeros() >= WIDENED_BITS)
        && bits.iter().any(|&it| it as u32 != 0);
    if width == 8 && !is_widened && !(0..4).all(has_digits) {
        return None;
    }
    let changes = || {
        pairs
            .iter()
            .copied()
            .filter(|&(old, new)| bits[old] != bits[new])
    };
    let usual = |step: &dyn Fn(usize, usize) -> u64| {
        median(
            &mut changes()
                .map(|(old, new)| step(old, new))
                .collect::<Vec<_>>(),
        )
    };
    // The bits of positive floats sort as their values do.
    let step = usual(&|old, new| (value(old) - value(new)).abs().to_bits()).map(f64::from_bits);
    let is_counter =
        usual(&|old, new| bits[old].abs_diff(bits[new])).is_some_and(|it| it < LEAST_STEP);
    let has_both_signs =
        (0..bits.len()).any(|at| value(at) < 0.0) && (0..bits.len()).any(|at| value(at) > 0.0);
    let spread = sizes[sizes.len() - 1] - if has_both_signs { 0.0 } else { sizes[0] };
    let is_smooth = step.is_some_and(|step| step < spread / 8.0);
    // One byte that never varies, before three of noise, spans no more than this.
    let has_exponents = has_both_signs || sizes[sizes.len() - 1] > 4.0 * sizes[0];
    // The last byte of a float changes whenever its value does, unlike a neighbour that was taken for it.
    let last_changes = share(
        changes()
            .filter(|&(old, new)| bits[old] as u8 != bits[new] as u8)
            .count(),
        changes().count(),
    );
    let is_float = sizes.len() >= FEWEST_VALUES && !is_counter && (is_smooth || has_exponents);
    is_float.then_some(0.7 + 0.1 * f64::from(u8::from(is_smooth)) + 0.2 * last_changes.max(0.0))
}
