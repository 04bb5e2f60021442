//! What a packet is known by at both ends. A NAT changes addresses and ports, so those are no part of it.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use crate::analysis::Analysis;
use crate::base::units::{MILLISECOND, Nanos};
use crate::capture::{Capture, LinkId};
use crate::headers;

/// With fewer bytes of payload to go by, the IP id is used too.
const TELLING_BYTES: usize = 8;
/// Offload may end a TCP segment elsewhere at each end, so it is known by its start alone.
const SEGMENT_START: u32 = 32;

/// A maker of fingerprints that are the same for one packet in both captures.
pub(super) struct Fingerprinter {
    /// As much of a payload as both captures are sure to hold.
    kept: usize,
}

/// The fingerprints of one link's packets, in order.
#[derive(Default)]
pub(super) struct Fingerprints {
    pub hashes: Vec<u64>,
    /// For TCP, each one's sequence number and length.
    segments: Vec<(u32, u32)>,
}

impl Fingerprinter {
    pub(super) fn for_both(both: [&Analysis; 2]) -> Self {
        let kept = both
            .into_iter()
            .filter_map(|analysis| analysis.capture().shortest_cut_payload())
            .min();
        Self {
            kept: kept.map_or(usize::MAX, |len| len as usize),
        }
    }

    pub(super) fn prints(&self, capture: &Capture, link: LinkId) -> Fingerprints {
        let mut prints = Fingerprints::default();
        let ip_id = |packet| {
            let frame = capture.frame(packet)?;
            Some(
                headers::decode(
                    frame.link_type,
                    &frame.bytes,
                    frame.wire_len as usize,
                    capture.as_captured,
                )
                .ok()?
                .ip_id,
            )
        };
        capture.revisit_link(link, |packet, seen| {
            let id = (self.kept < TELLING_BYTES && !packet.is_tcp()).then(|| ip_id(packet));
            let len = match packet.is_tcp() {
                true => packet.payload_len().min(SEGMENT_START),
                false => packet.payload_len(),
            };
            let kept = if packet.is_tcp() {
                self.kept.min(len as usize)
            } else {
                self.kept
            };
            let payload = &seen.payload[..seen.payload.len().min(kept)];
            prints.hashes.push(FixedState::with_seed(0).hash_one((
                payload,
                len,
                seen.tcp.sequence,
                seen.tcp.acknowledged,
                id,
            )));
            prints.segments.extend(
                packet
                    .is_tcp()
                    .then_some((seen.tcp.sequence, packet.payload_len())),
            );
        });
        prints
    }
}

/// Offload cuts a TCP stream differently at each end. So a segment has also arrived if its first byte came in another,
/// about when it was due. Returns whether any did.
pub(super) fn deliver_resegmented(
    [sent, received]: [&Fingerprints; 2],
    [sent_at, received_at]: [&[Nanos]; 2],
    usual: Nanos,
    delays: &mut [Option<Nanos>],
) -> bool {
    /// A segment that is sent again comes later than this.
    const LATEST: Nanos = 5 * MILLISECOND;
    let (mut last_delay, mut has_any) = (usual, false);
    for (at, &(sequence, _)) in sent
        .segments
        .iter()
        .enumerate()
        .filter(|(_, segment)| segment.1 > 0)
    {
        if delays[at].is_none() {
            let due = sent_at[at] + last_delay;
            let first = received_at.partition_point(|&time| time < due - LATEST);
            let mut then = (first..received.segments.len())
                .take_while(|&other| received_at[other] <= due + LATEST);
            let holder = then.find(|&other| {
                sequence.wrapping_sub(received.segments[other].0) < received.segments[other].1
            });
            delays[at] = holder.map(|other| received_at[other] - sent_at[at]);
            has_any |= holder.is_some();
        }
        last_delay = delays[at].unwrap_or(last_delay);
    }
    has_any
}
