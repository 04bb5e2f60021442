//! A sum over the last stretch of time.

use std::collections::VecDeque;

use crate::units::Nanos;

/// The window ends with the newest value and leaves out its own start, so that 20 Hz puts exactly 20 packets in a second.
#[derive(Clone)]
pub struct SlidingSum {
    width: Nanos,
    held: VecDeque<(Nanos, u64)>,
    pub sum: u64,
}

impl SlidingSum {
    pub fn new(width: Nanos) -> Self {
        Self { width, held: VecDeque::new(), sum: 0 }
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
