//! The busiest sliding second of a link, and of a host's links together.

use super::Scope;
use crate::base::units::{Nanos, SECOND, TimeRange};
use crate::capture::{MergedPackets, Packet, Packets};

/// One second's traffic.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Peak {
    pub bytes: u32,
    pub packets: u32,
    /// When the second with the most bytes ended, and that with the most packets.
    ends: [Nanos; 2],
}

impl Peak {
    pub(super) fn overlaps(self, range: TimeRange) -> bool {
        self.ends
            .iter()
            .any(|&end| range.start <= end && range.end > end - SECOND)
    }
}

/// Bytes in the low bits and packets above them, so that one sum counts both.
#[derive(Clone, Copy, Default)]
struct Weight(u64);

const BYTES_BITS: u32 = 36;

impl Weight {
    #[inline]
    fn of(packet: Packet, counts: bool) -> Self {
        Self((1 << BYTES_BITS | u64::from(packet.ip_len())) * u64::from(counts))
    }
}

#[derive(Default)]
struct PeakMeter {
    sum: u64,
    most_bytes: u64,
    /// The sum with the most packets.
    fullest: u64,
    ends: [Nanos; 2],
}

impl PeakMeter {
    /// Takes the events from `next` on, and returns the first that is still within a second of the last.
    #[inline(always)]
    fn sweep(
        &mut self,
        len: usize,
        mut oldest: usize,
        next: usize,
        event: impl Fn(usize) -> (Nanos, Weight),
    ) -> usize {
        let Self {
            mut sum,
            mut most_bytes,
            mut fullest,
            ..
        } = *self;
        for position in next..len {
            let (time, weight) = event(position);
            sum += weight.0;
            while let (old_time, old) = event(oldest)
                && old_time <= time - SECOND
            {
                sum -= old.0;
                oldest += 1;
            }
            if sum & ((1 << BYTES_BITS) - 1) > most_bytes {
                (most_bytes, self.ends[0]) = (sum & ((1 << BYTES_BITS) - 1), time);
            }
            if sum >> BYTES_BITS > fullest >> BYTES_BITS {
                (fullest, self.ends[1]) = (sum, time);
            }
        }
        (self.sum, self.most_bytes, self.fullest) = (sum, most_bytes, fullest);
        oldest
    }

    fn peak(&self) -> Peak {
        Peak {
            bytes: self.most_bytes.min(u32::MAX.into()) as u32,
            packets: (self.fullest >> BYTES_BITS) as u32,
            ends: self.ends,
        }
    }
}

/// Of those packets that the scope shows.
pub(super) fn of_link(scope: Scope, packets: Packets) -> Peak {
    let mut meter = PeakMeter::default();
    meter.sweep(packets.len(), 0, 0, |position| {
        let packet = packets.at(position);
        (packet.time, Weight::of(packet, scope.shows(packet.id)))
    });
    meter.peak()
}

pub(super) fn of_stretches(scope: Scope, stretches: Vec<Packets>) -> Peak {
    if let [only] = stretches[..] {
        return of_link(scope, only);
    }
    let event = |packet: Packet| (packet.time, Weight::of(packet, scope.shows(packet.id)));
    let mut merged = MergedPackets::new(stretches, event);
    let (mut meter, mut events, mut oldest) = (PeakMeter::default(), Vec::new(), 0);
    while let block @ [_, ..] = merged.next_block() {
        if oldest > events.len() / 2 {
            events.drain(..oldest);
            oldest = 0;
        }
        let next = events.len();
        events.extend_from_slice(block);
        oldest = meter.sweep(events.len(), oldest, next, |position| events[position]);
    }
    meter.peak()
}
