//! Finds records of one size that repeat in a message: how long they are, and where the first starts.

use std::collections::BTreeMap;

use crate::base::units::share;

/// Shorter records hold no id with a float, and longer ones are not sent in numbers.
const STRIDES: std::ops::RangeInclusive<usize> = 5..=512;
const MOST_HEADER: usize = 64;
/// Of the messages, a few may be of another type.
const LEAST_FITTING: f64 = 0.85;

/// Where a type's records lie.
#[derive(Clone, Copy)]
pub(super) struct Records {
    pub start: usize,
    pub stride: usize,
    /// The bytes after the last.
    pub trailer: usize,
    /// The byte that counts them.
    pub count_at: Option<usize>,
}

impl Records {
    /// `None` for a message of another shape.
    pub(super) fn of<'a>(&self, body: &'a [u8]) -> Option<std::slice::ChunksExact<'a, u8>> {
        let rest = body.get(self.start..)?;
        let count = self
            .count_at
            .map_or(rest.len() / self.stride, |at| body[at].into());
        Some(rest.get(..count * self.stride)?.chunks_exact(self.stride))
    }
}

/// The likelier place comes last.
pub(super) fn find(bodies: &[&[u8]]) -> Vec<Records> {
    let found = by_count(bodies).or_else(|| by_repeats(bodies));
    let shifted = found
        .map(|it| with_trailer(it, bodies))
        .filter(|it| it.trailer > 0);
    found.into_iter().chain(shifted).collect()
}

fn commonest<T: Ord + Copy>(values: impl Iterator<Item = T>) -> Option<(T, usize)> {
    let mut counts = BTreeMap::new();
    values.for_each(|value| *counts.entry(value).or_insert(0) += 1);
    counts.into_iter().max_by_key(|it| it.1)
}

/// A byte for which size = header + count x stride, over three counts or more.
fn by_count(bodies: &[&[u8]]) -> Option<Records> {
    let with_count_at = |at: usize| {
        let sizes: Vec<(usize, usize)> = bodies
            .iter()
            .filter_map(|it| Some((usize::from(*it.get(at)?), it.len())))
            .collect();
        let shortest: BTreeMap<usize, usize> =
            sizes
                .iter()
                .fold(BTreeMap::new(), |mut all, &(count, len)| {
                    all.entry(count)
                        .and_modify(|it| *it = len.min(*it))
                        .or_insert(len);
                    all
                });
        let steps = shortest.iter().zip(shortest.iter().skip(1));
        let slopes = steps.filter_map(|((few, short), (many, long))| {
            Some(long.checked_sub(*short)? / (many - few))
        });
        let (stride, _) =
            commonest(slopes).filter(|&(stride, votes)| votes >= 2 && STRIDES.contains(&stride))?;
        let (start, fitting) = commonest(
            sizes
                .iter()
                .filter_map(|(count, len)| len.checked_sub(count * stride)),
        )?;
        // More may follow the records in some messages, so half are enough.
        (at < start && start <= MOST_HEADER && fitting * 2 > bodies.len()).then_some(Records {
            start,
            stride,
            trailer: 0,
            count_at: Some(at),
        })
    };
    (0..MOST_HEADER / 2).find_map(with_count_at)
}

/// The distance at which bytes that are not zero repeat most, where that leaves the same rest of every message.
fn by_repeats(bodies: &[&[u8]]) -> Option<Records> {
    const PROBES: usize = 24;
    const PROBED_BYTES: usize = 2048;
    /// Noise repeats once in 256 bytes.
    const LEAST_REPEATING: f64 = 0.03;
    /// A multiple of the stride scores as well, or by chance a little better.
    const NEARLY: f64 = 0.6;
    let probes: Vec<&[u8]> = bodies
        .iter()
        .step_by(bodies.len().div_ceil(PROBES).max(1))
        .map(|it| &it[..it.len().min(PROBED_BYTES)])
        .collect();
    let longest = probes.iter().map(|it| it.len()).max()?;
    let score = |stride: usize| {
        let pairs = probes
            .iter()
            .flat_map(|it| it.iter().zip(it.iter().skip(stride)));
        let (equal, all) = pairs.fold((0, 0), |(equal, all), (a, b)| {
            (equal + usize::from(a == b && *a != 0), all + 1)
        });
        let (rest, fitting) = commonest(bodies.iter().map(|it| it.len() % stride))?;
        (share(fitting, bodies.len()) >= LEAST_FITTING && rest <= MOST_HEADER).then_some((
            stride,
            rest,
            share(equal, all),
        ))
    };
    // Two records could as well be the two halves of one.
    let scores: Vec<_> = STRIDES
        .take_while(|stride| 3 * stride <= longest)
        .filter_map(score)
        .collect();
    let &(best_stride, _, best) = scores
        .iter()
        .max_by(|a, b| a.2.total_cmp(&b.2))
        .filter(|it| it.2 >= LEAST_REPEATING)?;
    let &(stride, start, _) = scores
        .iter()
        .find(|it| best_stride % it.0 == 0 && it.2 >= NEARLY * best)?;
    Some(Records {
        start,
        stride,
        trailer: 0,
        count_at: None,
    })
}

/// Sizes do not tell a header from a trailer. The bytes just before the first record are moved into it if they look more
/// like the end of a record than the message's last bytes do.
fn with_trailer(found: Records, bodies: &[&[u8]]) -> Records {
    /// In the logarithm of a likelihood, for each message.
    const LEAST_GAIN: f64 = 0.3;
    let Records { start, stride, .. } = found;
    let whole = |body: &&&[u8]| {
        found
            .of(body)
            .is_some_and(|it| it.len() >= 2 && start + it.len() * stride == body.len())
    };
    let bodies: Vec<&[u8]> = bodies.iter().filter(whole).copied().collect();
    let mut counts = vec![[0.01_f64; 256]; stride];
    for body in &bodies {
        for (at, &byte) in body[start..body.len() - stride].iter().enumerate() {
            counts[at % stride][usize::from(byte)] += 1.0;
        }
    }
    let room = start - found.count_at.map_or(0, |at| at + 1);
    let (mut gain, mut best) = (0.0, (0, LEAST_GAIN * bodies.len() as f64));
    for shift in 1..=room.min(stride - 1) {
        let likelihood = |byte: u8| counts[stride - shift][usize::from(byte)].ln();
        gain += bodies
            .iter()
            .map(|it| likelihood(it[start - shift]) - likelihood(it[it.len() - shift]))
            .sum::<f64>();
        if gain > best.1 {
            best = (shift, gain);
        }
    }
    Records {
        start: start - best.0,
        trailer: best.0,
        ..found
    }
}
