//! Carries what a sample showed over to all of a link's packets.

use super::KEEP_ALIVE;
use crate::base::units::Nanos;
use crate::capture::{Packet, PacketId};
use crate::payloads::compress;
use crate::payloads::method::Method;
use crate::payloads::{PayloadSample, repeats};

/// What is still sent of a packet.
#[derive(PartialEq)]
pub(super) enum Remains {
    All,
    Header,
    Nothing,
}

/// What dropping repeats and compressing do to each packet.
/// A sampled packet gets its own result. Any other borrows, in turn, from the last run that was sampled.
pub(super) struct Changes<'a> {
    sample: &'a PayloadSample,
    repeats: Vec<bool>,
    lengths: Option<Vec<u32>>,
    next_sampled: usize,
    run: std::ops::Range<usize>,
    /// What compression leaves of that run's bytes.
    run_ratio: f64,
    borrowed: usize,
    /// When the last packet that was not dropped went out.
    last_kept: Nanos,
}

impl<'a> Changes<'a> {
    pub(super) fn new(
        sample: &'a PayloadSample,
        drop_repeats: bool,
        compression: Option<Method>,
    ) -> Self {
        let repeats = if drop_repeats {
            repeats::find(sample)
        } else {
            vec![false; sample.packets.len()]
        };
        let lengths = compression.map(|method| compress::run(sample, method).lengths);
        let mut changes = Self {
            sample,
            repeats,
            lengths,
            next_sampled: 0,
            run: 0..0,
            run_ratio: 1.0,
            borrowed: 0,
            last_kept: -KEEP_ALIVE,
        };
        changes.enter_run(0);
        changes
    }

    fn enter_run(&mut self, start: usize) {
        let packets = &self.sample.packets;
        let following = packets[start + 1..].iter().take_while(|it| it.follows);
        self.run = start..start + 1 + following.count();
        if let Some(lengths) = &self.lengths {
            let before: usize = self.run.clone().map(|at| packets[at].payload.len()).sum();
            let after: f64 = self.run.clone().map(|at| f64::from(lengths[at])).sum();
            self.run_ratio = after / before as f64;
        }
    }

    /// The packet's new payload length, and what is in it.
    #[inline]
    pub(super) fn apply(&mut self, packet: Packet) -> (u32, Remains) {
        let (like, len) = self.sampled_like(packet.id, packet.payload_len());
        let sampled = &self.sample.packets[like];
        let is_repeat =
            self.repeats[like] && packet.payload_len() as usize <= 2 * sampled.payload.len();
        if !is_repeat || packet.time - self.last_kept >= KEEP_ALIVE {
            self.last_kept = packet.time;
            return (len, Remains::All);
        }
        // The acknowledgement that rode on it must still go out, in the transport's header alone.
        if packet.delivery().round_trip_micros > 0 && !self.sample.has_inferred_header {
            return ((sampled.body_at as u32).min(len), Remains::Header);
        }
        (0, Remains::Nothing)
    }

    /// The position of the sampled packet that stands for this one, and this one's length once compressed.
    #[inline]
    fn sampled_like(&mut self, id: PacketId, len: u32) -> (usize, u32) {
        let sample = self.sample;
        let sampled_id = |at: usize| sample.packets.get(at).map(|it| it.id);
        // A filter may hide sampled packets.
        while sampled_id(self.next_sampled).is_some_and(|next| next < id) {
            self.advance();
        }
        let at = self.next_sampled;
        if sampled_id(at) == Some(id) {
            self.advance();
            return (at, self.lengths.as_ref().map_or(len, |lengths| lengths[at]));
        }
        self.borrowed = if self.borrowed + 1 < self.run.len() {
            self.borrowed + 1
        } else {
            0
        };
        let len = (f64::from(len) * self.run_ratio + 0.5) as u32;
        (self.run.start + self.borrowed, len)
    }

    fn advance(&mut self) {
        if self.next_sampled == self.run.end {
            self.enter_run(self.next_sampled);
        }
        self.next_sampled += 1;
    }
}
