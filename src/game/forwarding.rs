//! Whether a host passes on what it receives, told by sizes and times alone.

use crate::model::{Capture, LinkId, Packet, Packets};
use crate::units::{MILLISECOND, Nanos, share};

const LONGEST_HOLD: Nanos = 10 * MILLISECOND;
/// What a relay's own header may add or take away.
const MAX_HEADER_CHANGE: i64 = 48;
const PROBES: usize = 40;
const LEAST_SHARE: f64 = 0.8;

/// Whether the packets of `inbound` leave again on `outbound` within moments, at the same size but for a fixed header.
/// Sizes must vary, or any two steady streams would seem to match.
pub fn forwards(inbound: Packets, outbound: Packets) -> bool {
    let Some(shared) = outbound.span() else { return false };
    let inbound = inbound.within(shared);
    let probes: Vec<&Packet> = inbound.probes(PROBES).filter(|packet| packet.carries_data()).collect();
    let (mut changes, mut unmatched) = (Vec::new(), 0);
    for (probe, packet) in probes.iter().enumerate() {
        let later = outbound.iter_from(packet.time).take(64).take_while(|out| out.time <= packet.time + LONGEST_HOLD);
        let change = |out: &Packet| i64::from(out.payload_len()) - i64::from(packet.payload_len());
        let known = changes.len();
        changes
            .extend(later.map(change).filter(|change| change.abs() <= MAX_HEADER_CHANGE).map(|change| (change, probe)));
        unmatched += usize::from(changes.len() == known);
        if share(unmatched, probes.len()) > 1.0 - LEAST_SHARE {
            return false;
        }
    }
    changes.sort_unstable();
    changes.dedup();
    let Some(matched) = changes.chunk_by(|a, b| a.0 == b.0).max_by_key(|run| run.len()) else { return false };
    let mut sizes: Vec<u32> = matched.iter().map(|&(_, probe)| probes[probe].payload_len()).collect();
    sizes.sort_unstable();
    sizes.dedup();
    matched.len() >= 10 && share(matched.len(), probes.len()) >= LEAST_SHARE && sizes.len() >= 4
}

/// Whether a hub adds nothing of its own: what its busiest caller sends goes on to another.
pub(super) fn only_forwards(capture: &Capture, inbound: &[LinkId]) -> bool {
    const MAX_TRIED: usize = 4;
    let Some(&busiest) = inbound.iter().max_by_key(|&&link| capture.packets_of(link).len()) else { return false };
    let others = inbound.iter().filter(|&&link| link != busiest).filter_map(|&link| capture.reverse(link));
    others.take(MAX_TRIED).any(|outbound| forwards(capture.packets_of(busiest), capture.packets_of(outbound)))
}
