//! A sum over the last stretch of time.

use std::collections::VecDeque;

use crate::base::units::{Nanos, TimeRange, kbit, seconds};

/// A sum over a sliding window of time.
/// The window ends with the newest value and leaves out its own start, so that 20 Hz puts exactly 20 packets in a second.
#[derive(Clone)]
pub struct SlidingSum {
    width: Nanos,
    held: VecDeque<(Nanos, u64)>,
    pub sum: u64,
}

impl SlidingSum {
    pub fn new(width: Nanos) -> Self {
        Self {
            width,
            held: VecDeque::new(),
            sum: 0,
        }
    }

    #[inline]
    pub fn move_to(&mut self, time: Nanos) {
        while let Some((_, value)) = self.held.pop_front_if(|(old, _)| *old <= time - self.width) {
            self.sum -= value;
        }
    }

    /// Returns the new sum.
    #[inline]
    pub fn add(&mut self, time: Nanos, value: u64) -> u64 {
        self.move_to(time);
        self.held.push_back((time, value));
        self.sum += value;
        self.sum
    }

    pub fn count(&self) -> usize {
        self.held.len()
    }

    pub fn oldest(&self) -> Option<Nanos> {
        self.held.front().map(|&(time, _)| time)
    }
}

/// The stretches in which a sliding mean was above a limit.
pub struct Excess {
    pub highest_kbit_s: f64,
    pub stretches: usize,
    /// The stretch that holds the highest value.
    pub worst: TimeRange,
    /// From the first stretch to the last.
    pub extent: TimeRange,
}

impl Excess {
    /// `packets` are times and IP lengths, in time order.
    pub fn find(
        packets: impl Iterator<Item = (Nanos, u32)>,
        window: Nanos,
        limit_kbit_s: f64,
    ) -> Option<Self> {
        let mut sum = SlidingSum::new(window);
        let mut stretches: Vec<(TimeRange, f64)> = Vec::new();
        for (time, ip_len) in packets {
            let kbit_s = kbit(sum.add(time, ip_len.into()) as f64) / seconds(window);
            if kbit_s > limit_kbit_s {
                let start = sum.oldest().unwrap_or(time);
                match stretches.last_mut() {
                    Some((range, highest)) if start <= range.end => {
                        (range.end, *highest) = (time, highest.max(kbit_s))
                    }
                    _ => stretches.push((TimeRange::new(start, time), kbit_s)),
                }
            }
        }
        let &(worst, highest_kbit_s) = stretches.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
        let extent = stretches[0].0.union(stretches[stretches.len() - 1].0);
        Some(Self {
            highest_kbit_s,
            stretches: stretches.len(),
            worst,
            extent,
        })
    }
}
