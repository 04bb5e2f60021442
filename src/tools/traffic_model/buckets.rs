//! A weighted choice of values.

use serde::{Deserialize, Serialize};

use crate::metrics::distribution::Distribution;

/// A weighted distribution of values. Stored as `[value, weight]`, or as `[lowest, highest, weight]` for an even spread.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Vec<u64>>", into = "Vec<Vec<u64>>")]
pub struct Buckets {
    ranges: Vec<(u32, u32)>,
    /// The weight up to and including each range.
    cumulative: Vec<u64>,
}

impl Buckets {
    /// `None` if nothing has any weight.
    pub fn new(rows: impl IntoIterator<Item = (u32, u32, u64)>) -> Option<Self> {
        let mut total = 0_u64;
        let rows = rows
            .into_iter()
            .filter(|row| row.2 > 0)
            .map(|(low, high, weight)| {
                total = total.saturating_add(weight);
                ((low, high), total)
            });
        let (ranges, cumulative): (Vec<_>, Vec<_>) = rows.unzip();
        (!ranges.is_empty()).then_some(Self { ranges, cumulative })
    }

    pub fn only(value: u32) -> Self {
        Self {
            ranges: vec![(value, value)],
            cumulative: vec![1],
        }
    }

    pub fn exact(values: &Distribution) -> Option<Self> {
        Self::new(
            values
                .counts
                .iter()
                .map(|&(value, count)| (value.min(u32::MAX.into()) as u32, count))
                .map(|(value, count)| (value, value, count)),
        )
    }

    /// Joins neighbouring values into about `bins` ranges. A common value keeps a bin of its own, and no range is wide.
    pub fn summarising(values: &Distribution, bins: usize) -> Option<Self> {
        if values.counts.len() <= bins {
            return Self::exact(values);
        }
        let full = values.total.div_ceil(bins as u64);
        let mut rows: Vec<(u32, u32, u64)> = Vec::new();
        for &(value, count) in &values.counts {
            let value = value as u32;
            match rows.last_mut() {
                Some((low, high, weight))
                    if *weight + count <= full
                        && value - *low <= (*low * 4 / bins as u32).max(4) =>
                {
                    (*high, *weight) = (value, *weight + count)
                }
                _ => rows.push((value, value, count)),
            }
        }
        Self::new(rows)
    }

    /// The value at `share`, from 0 up to 1, of the weight.
    #[inline]
    pub fn at(&self, share: f64) -> u32 {
        let target = share * self.cumulative[self.cumulative.len() - 1] as f64;
        let bucket = self
            .cumulative
            .partition_point(|&weight| weight as f64 <= target)
            .min(self.ranges.len() - 1);
        let (low, high) = self.ranges[bucket];
        let before = bucket
            .checked_sub(1)
            .map_or(0, |previous| self.cumulative[previous]);
        let within = (target - before as f64) / (self.cumulative[bucket] - before) as f64;
        low.saturating_add((within * (f64::from(high - low) + 1.0)) as u32)
            .min(high)
    }

    /// One draw from each equal slice of the weight, shuffled: the right mix with little chance in its sum.
    pub fn draw(&self, count: usize, random: &mut fastrand::Rng, into: &mut Vec<u32>) {
        self.draw_leaning(count, 0.0, random, into);
    }

    /// Favours high values where `lean`, from -1 to 1, is positive, and low ones where it is negative.
    pub fn draw_leaning(
        &self,
        count: usize,
        lean: f64,
        random: &mut fastrand::Rng,
        into: &mut Vec<u32>,
    ) {
        let shares = (0..count).map(|slice| (slice as f64 + random.f64()) / count as f64);
        into.clear();
        into.extend(shares.map(|share| self.at(share + lean * share * (1.0 - share))));
        random.shuffle(into);
    }

    pub fn scaled(&self, factor: f64, most: u32) -> Self {
        let scale = |value: u32| ((f64::from(value) * factor).round() as u32).min(most);
        Self {
            ranges: self
                .ranges
                .iter()
                .map(|&(low, high)| (scale(low), scale(high)))
                .collect(),
            cumulative: self.cumulative.clone(),
        }
    }

    pub fn highest(&self) -> u32 {
        self.ranges.iter().map(|range| range.1).max().unwrap_or(0)
    }

    pub fn mean(&self) -> f64 {
        let sum: f64 = self
            .rows()
            .map(|(low, high, weight)| (f64::from(low) + f64::from(high)) / 2.0 * weight as f64)
            .sum();
        sum / self.cumulative[self.cumulative.len() - 1] as f64
    }

    fn rows(&self) -> impl Iterator<Item = (u32, u32, u64)> {
        let before = [0].into_iter().chain(self.cumulative.iter().copied());
        self.ranges
            .iter()
            .zip(&self.cumulative)
            .zip(before)
            .map(|((&(low, high), total), before)| (low, high, total - before))
    }
}

impl TryFrom<Vec<Vec<u64>>> for Buckets {
    type Error = &'static str;

    fn try_from(rows: Vec<Vec<u64>>) -> Result<Self, Self::Error> {
        let row = |row: &Vec<u64>| match row[..] {
            [value, weight] => Some((value.try_into().ok()?, value as u32, weight)),
            [low, high, weight] if low <= high => Some((low as u32, high.try_into().ok()?, weight)),
            _ => None,
        };
        let rows: Vec<_> = rows
            .iter()
            .map(row)
            .collect::<Option<_>>()
            .ok_or("a bucket is [value, weight] or [lowest, highest, weight]")?;
        Self::new(rows).ok_or("a list of buckets has no weight")
    }
}

impl From<Buckets> for Vec<Vec<u64>> {
    fn from(buckets: Buckets) -> Self {
        buckets
            .rows()
            .map(|(low, high, weight)| {
                if low == high {
                    vec![low.into(), weight]
                } else {
                    vec![low.into(), high.into(), weight]
                }
            })
            .collect()
    }
}
