//! What a packet is known by at both ends. A NAT changes addresses and ports, so those are no part of it.

use crate::base::progress::{Cancelled, Progress};
use crate::transports::FlowPacket;
use rayon::prelude::*;
use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use crate::analysis::Analysis;
use crate::base::units::{MILLISECOND, Nanos, TimeRange};
use crate::capture::{Capture, LinkId, Packet};
use crate::headers;

/// With fewer bytes of payload to go by, the IP id is used too.
const TELLING_BYTES: usize = 8;
/// Offload may end a TCP segment elsewhere at each end, so it is known by its start alone.
const SEGMENT_START: u32 = 32;

/// The fingerprints of every link of both captures, which are the same for one packet in both.
pub(super) struct Fingerprinter([Vec<Fingerprints>; 2]);

/// The fingerprints of one link's packets, in order.
#[derive(Clone, Default)]
pub(super) struct Fingerprints {
    pub hashes: Vec<u64>,
    /// For TCP, each one's sequence number and length.
    segments: Vec<(u32, u32)>,
}

impl Fingerprinter {
    pub(super) fn for_both(both: [&Analysis; 2], progress: &Progress) -> Result<Self, Cancelled> {
        let kept = both
            .into_iter()
            .filter_map(|analysis| analysis.capture().shortest_cut_payload())
            .min();
        let [first, second] = both.map(|it| {
            prints_of_all(
                it.capture(),
                kept.map_or(usize::MAX, |len| len as usize),
                progress,
            )
        });
        Ok(Self([first?, second?]))
    }

    /// `end` is 0 for the first capture, and 1 for the second.
    pub(super) fn prints(&self, end: usize, link: LinkId) -> &Fingerprints {
        &self.0[end][link.index()]
    }
}

/// By link. `kept` is as much of a payload as both captures are sure to hold.
fn prints_of_all(
    capture: &Capture,
    kept: usize,
    progress: &Progress,
) -> Result<Vec<Fingerprints>, Cancelled> {
    /// Each is a job that reads one stretch of the file.
    const PARTS: Nanos = 8;
    let length = capture.duration / PARTS + 1;
    let of_part = |part: Nanos| {
        progress.check()?;
        let mut prints = vec![Fingerprints::default(); capture.links.len()];
        let stretches = capture
            .all_links()
            .map(|it| it.within(TimeRange::new(part * length, (part + 1) * length - 1)));
        capture.revisit_stretches(stretches, |packet, seen| {
            let own = &mut prints[packet.link.index()];
            own.hashes.push(print(capture, kept, packet, seen));
            own.segments.extend(
                packet
                    .is_tcp()
                    .then_some((seen.tcp.sequence, packet.payload_len())),
            );
        });
        Ok(prints)
    };
    let parts: Vec<Vec<Fingerprints>> = (0..PARTS)
        .into_par_iter()
        .map(of_part)
        .collect::<Result<_, _>>()?;
    let of_link = |link: usize| Fingerprints {
        hashes: parts
            .iter()
            .flat_map(|it| &it[link].hashes)
            .copied()
            .collect(),
        segments: parts
            .iter()
            .flat_map(|it| &it[link].segments)
            .copied()
            .collect(),
    };
    Ok((0..capture.links.len())
        .into_par_iter()
        .map(of_link)
        .collect())
}

fn print(capture: &Capture, kept: usize, packet: Packet, seen: &FlowPacket) -> u64 {
    let ip_id = || {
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
    let id = (kept < TELLING_BYTES && !packet.is_tcp()).then(ip_id);
    let len = if packet.is_tcp() {
        packet.payload_len().min(SEGMENT_START)
    } else {
        packet.payload_len()
    };
    let kept = if packet.is_tcp() {
        kept.min(len as usize)
    } else {
        kept
    };
    FixedState::with_seed(0).hash_one((
        &seen.payload[..seen.payload.len().min(kept)],
        len,
        seen.tcp.sequence,
        seen.tcp.acknowledged,
        id,
    ))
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
