//! A slow link: a first-in, first-out queue that drains at a fixed rate.

use anyhow::{Result, ensure};

use crate::base::units::{Nanos, SECOND};

/// The rate and the buffer of a slow link.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Bottleneck {
    /// In IP bytes.
    pub kbit_s: f64,
    /// Unlimited if `None`.
    pub buffer_bytes: Option<u64>,
}

impl Bottleneck {
    pub fn check(&self) -> Result<()> {
        ensure!(
            (1.0..=1e8).contains(&self.kbit_s),
            "the link rate must be from 1 to 100,000,000 kbit/s"
        );
        ensure!(
            self.buffer_bytes
                .is_none_or(|bytes| (64..=1 << 32).contains(&bytes)),
            "the buffer must hold from 64 bytes to 4 GB"
        );
        Ok(())
    }
}

/// The state of a bottleneck while packets pass through it.
pub struct Queue {
    nanos_a_byte: f64,
    buffer_bytes: f64,
    last_arrival: Nanos,
    /// The time that the link still needed at the last arrival.
    backlog: f64,
    pub passed: u64,
    pub dropped: u64,
    pub longest_delay: Nanos,
    total_delay: f64,
}

impl Queue {
    pub fn new(link: Bottleneck) -> Self {
        let nanos_a_byte = SECOND as f64 / (link.kbit_s * 125.0);
        let buffer_bytes = link
            .buffer_bytes
            .map_or(f64::INFINITY, |bytes| bytes as f64);
        Self {
            nanos_a_byte,
            buffer_bytes,
            last_arrival: 0,
            backlog: 0.0,
            passed: 0,
            dropped: 0,
            longest_delay: 0,
            total_delay: 0.0,
        }
    }

    /// The time until the packet's last byte has left, or `None` if it finds the buffer full.
    pub fn offer(&mut self, time: Nanos, ip_len: u32) -> Option<Nanos> {
        self.backlog = (self.backlog - (time - self.last_arrival) as f64).max(0.0);
        self.last_arrival = time;
        if self.backlog > 0.0
            && self.backlog / self.nanos_a_byte + f64::from(ip_len) > self.buffer_bytes
        {
            self.dropped += 1;
            return None;
        }
        self.backlog += f64::from(ip_len) * self.nanos_a_byte;
        self.passed += 1;
        self.total_delay += self.backlog;
        self.longest_delay = self.longest_delay.max(self.backlog as Nanos);
        Some(self.backlog as Nanos)
    }

    pub fn mean_delay(&self) -> Nanos {
        (self.total_delay / self.passed.max(1) as f64) as Nanos
    }

    pub fn drop_share(&self) -> f64 {
        self.dropped as f64 / (self.passed + self.dropped).max(1) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::units::MILLISECOND;

    #[test]
    fn a_burst_waits_its_turn_and_overflows() {
        // 1,000 bytes take 10 ms at 800 kbit/s.
        let mut queue = Queue::new(Bottleneck {
            kbit_s: 800.0,
            buffer_bytes: Some(2500),
        });
        let delays = [0, 0, 0, 15].map(|at| {
            queue
                .offer(at * MILLISECOND, 1000)
                .map(|delay| delay / MILLISECOND)
        });
        assert_eq!(delays, [Some(10), Some(20), None, Some(15)]);
    }
}
