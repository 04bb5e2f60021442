//! Tells the parts of one capture from two views of one match, which would count everything twice.

use foldhash::HashSet;

use super::SortableFrame;
use crate::base::show;
use crate::base::units::{Nanos, SECOND, TimeRange};
use crate::formats::FileMetadata;

/// The parts of a ring buffer overlap by moments, where the tool read several interfaces.
const LONGEST_SEAM: Nanos = SECOND;
/// Of each file, so many packets of the common time are held against the other's.
const PROBES: usize = 20_000;
/// A stray frame or two in the wrong part is no second view.
const FEWEST_SHARED: usize = 8;

/// The frames must be in file order. The error says which files overlap, and what to do.
pub(crate) fn check(frames: &[SortableFrame], files: &[FileMetadata]) -> Result<(), String> {
    if files.len() < 2 {
        return Ok(());
    }
    let mut parts: Vec<(TimeRange, &FileMetadata, &[SortableFrame])> = Vec::new();
    let mut rest = frames;
    for file in files.iter().rev() {
        let packets;
        (rest, packets) =
            rest.split_at(rest.partition_point(|packet| packet.frame.number < file.first_number));
        let span = packets
            .iter()
            .map(|packet| TimeRange::new(packet.frame.time, packet.frame.time))
            .reduce(TimeRange::union);
        parts.extend(span.map(|span| (span, file, packets)));
    }
    parts.sort_by_key(|(span, file, _)| (span.start, file.first_number));
    for (position, (span, file, packets)) in parts.iter().enumerate() {
        for (other_span, other, other_packets) in parts[position + 1..]
            .iter()
            .take_while(|part| part.0.start <= span.end)
        {
            let common = span.intersection(*other_span);
            let is_seam =
                common.len() <= LONGEST_SEAM && common.len() * 2 < span.len().min(other_span.len());
            if !is_seam && share_flows(packets, other_packets, common) {
                return Err(format!(
                    "{} and {} hold the same flows for the same {}, so they are two views of one match and not two \
                     parts of one capture. Together they would count packets twice: give one at a time, or both to `wiregrove join`",
                    file.name,
                    other.name,
                    show::duration(common.len())
                ));
            }
        }
    }
    Ok(())
}

/// The same links, or the same packets under other addresses, as on both sides of a NAT.
fn share_flows(first: &[SortableFrame], second: &[SortableFrame], common: TimeRange) -> bool {
    let [first, second] = [first, second].map(|packets| {
        packets
            .iter()
            .filter(|packet| common.contains(packet.frame.time))
            .take(PROBES)
    });
    let known: HashSet<_> = first
        .flat_map(|packet| [packet.link, packet.content])
        .flatten()
        .collect();
    second
        .filter(|packet| {
            [packet.link, packet.content]
                .iter()
                .flatten()
                .any(|hash| known.contains(hash))
        })
        .count()
        >= FEWEST_SHARED
}
