//! Carries what a sample showed over to all of a link's packets.

use super::Levers;
use crate::content::{Sample, compress, repeats};
use crate::model::PacketId;

/// A sampled packet gets its own result. Any other borrows, in turn, from the last run that was sampled.
pub struct Changes<'a> {
    sample: &'a Sample,
    repeats: Vec<bool>,
    lengths: Option<Vec<u32>>,
    next_sampled: usize,
    run: std::ops::Range<usize>,
    /// What compression leaves of that run's bytes.
    run_ratio: f64,
    borrowed: usize,
}

impl<'a> Changes<'a> {
    pub fn new(sample: &'a Sample, levers: &Levers) -> Self {
        let repeats = if levers.drop_repeats { repeats::find(sample) } else { vec![false; sample.packets.len()] };
        let lengths = levers.compression.map(|method| compress::run(sample, method).lengths);
        let mut changes = Self { sample, repeats, lengths, next_sampled: 0, run: 0..0, run_ratio: 1.0, borrowed: 0 };
        changes.enter_run(0);
        changes
    }

    fn enter_run(&mut self, start: usize) {
        let packets = &self.sample.packets;
        self.run = start..start + 1 + packets[start + 1..].iter().take_while(|packet| packet.follows).count();
        if let Some(lengths) = &self.lengths {
            let before: usize = packets[self.run.clone()].iter().map(|packet| packet.payload.len()).sum();
            self.run_ratio = lengths[self.run.clone()].iter().map(|&len| f64::from(len)).sum::<f64>() / before as f64;
        }
    }

    /// The packet's new payload length, or `None` if it is dropped.
    #[inline]
    pub fn apply(&mut self, id: PacketId, len: u32) -> Option<u32> {
        let at = self.next_sampled;
        if self.sample.packets.get(at).is_some_and(|sampled| sampled.id == id) {
            self.next_sampled += 1;
            if at == self.run.end {
                self.enter_run(at);
            }
            return (!self.repeats[at]).then(|| self.lengths.as_ref().map_or(len, |lengths| lengths[at]));
        }
        self.borrowed = if self.borrowed + 1 < self.run.len() { self.borrowed + 1 } else { 0 };
        let lender = self.run.start + self.borrowed;
        let is_dropped = self.repeats[lender] && len as usize <= 2 * self.sample.packets[lender].payload.len();
        (!is_dropped).then_some((f64::from(len) * self.run_ratio + 0.5) as u32)
    }
}
