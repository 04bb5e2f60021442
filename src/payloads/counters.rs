//! Finds sequence numbers and timestamps.

use std::ops::Range;

use crate::base::bytes::{be, le};

/// The counter whose fastest byte is at `at`, if there is one. `pairs` are payloads that followed each other.
pub(super) fn around<'a>(
    pairs: impl Iterator<Item = (&'a [u8], &'a [u8])> + Clone,
    at: usize,
) -> Option<Range<usize>> {
    const MAX_PAIRS: usize = 300;
    let counts_up = |start: usize, width: usize, read: fn(&[u8], usize, usize) -> Option<u64>| {
        let cycle = 1_u64 << (8 * width);
        // A wide field must not pass on the strength of a counter in its top byte.
        let longest_step = [0, 8, 1 << 11, 0, 1 << 21][width];
        let (mut total, mut rises, mut faults, mut low_byte_moves) = (0, 0, 0, 0);
        for (before, after) in pairs.clone().take(MAX_PAIRS) {
            let Some((old, new)) = read(before, start, width).zip(read(after, start, width)) else {
                continue;
            };
            let step = (new + cycle - old) % cycle;
            total += 1;
            rises += usize::from(step > 0 && step <= longest_step);
            faults += usize::from(step > longest_step);
            low_byte_moves += usize::from(before[at] != after[at]);
            if faults > 4 + total / 8 {
                return None;
            }
        }
        (total >= 8 && faults * 8 <= total && rises * 2 >= total && low_byte_moves * 2 >= total)
            .then_some(start..start + width)
    };
    let narrow = counts_up(at, 1, le);
    let wide = [4, 2].into_iter().find_map(|width| {
        let little = counts_up(at, width, le);
        little.or_else(|| counts_up((at + 1).checked_sub(width)?, width, be))
    });
    wide.or(narrow)
}
