//! Whether a host passes on what it receives, told by sizes and times alone.

use foldhash::HashMap;

use crate::base::units::{MILLISECOND, Nanos, share};
use crate::capture::{Capture, LinkId, Packet, Packets};
use crate::headers::{Address, Endpoint};

const LONGEST_HOLD: Nanos = 10 * MILLISECOND;
/// What a relay's own header may add or take away.
const MAX_HEADER_CHANGE: i64 = 48;
const PROBES: usize = 40;
const LEAST_SHARE: f64 = 0.8;
/// Of the packets that leave after a probe, which bounds the work on a flooded link.
const MOST_LOOKED_AT: usize = 64;
/// With fewer probes matched, or fewer sizes among them, the match could be chance.
const FEWEST_MATCHED: usize = 10;
const FEWEST_SIZES: usize = 4;

/// Whether the packets of `inbound` leave again on `outbound` within moments, at the same size but for a fixed header.
/// Sizes must vary, or any two steady streams would seem to match.
pub(crate) fn forwards(inbound: Packets, outbound: Packets) -> bool {
    let Some(shared) = outbound.span() else {
        return false;
    };
    let inbound = inbound.within(shared);
    let probes: Vec<Packet> = inbound
        .probes(PROBES)
        .filter(|packet| packet.carries_data())
        .collect();
    let (mut changes, mut unmatched) = (Vec::new(), 0);
    for (probe, packet) in probes.iter().enumerate() {
        let later = outbound
            .iter_from(packet.time)
            .take(MOST_LOOKED_AT)
            .take_while(|out| out.time <= packet.time + LONGEST_HOLD);
        let change = |out: Packet| i64::from(out.payload_len()) - i64::from(packet.payload_len());
        let known = changes.len();
        for change in later.map(change).filter(|it| it.abs() <= MAX_HEADER_CHANGE) {
            changes.push((change, probe));
        }
        unmatched += usize::from(changes.len() == known);
        if share(unmatched, probes.len()) > 1.0 - LEAST_SHARE {
            return false;
        }
    }
    changes.sort_unstable();
    changes.dedup();
    let runs = changes.chunk_by(|a, b| a.0 == b.0);
    let matched = runs.max_by_key(|run| run.len()).unwrap_or_default();
    let mut sizes: Vec<u32> = matched
        .iter()
        .map(|&(_, probe)| probes[probe].payload_len())
        .collect();
    sizes.sort_unstable();
    sizes.dedup();
    matched.len() >= FEWEST_MATCHED
        && share(matched.len(), probes.len()) >= LEAST_SHARE
        && sizes.len() >= FEWEST_SIZES
}

/// The sockets from which a proxy calls its server, each with the socket at which it takes the players' calls.
/// `calls` are the links from a client to its server.
pub(super) fn proxy_sockets(capture: &Capture, calls: &[LinkId]) -> HashMap<Endpoint, Endpoint> {
    /// The two halves of one player's connection start at about the same time, so few need be tried.
    const MAX_TRIED: usize = 16;
    let mut taken_at: HashMap<Address, Vec<LinkId>> = HashMap::default();
    for &link in calls {
        let server = capture.link(link).to.address;
        taken_at.entry(server).or_default().push(link);
    }
    let both_ways = |front: LinkId, back: LinkId| {
        let answers = capture.reverse(back).zip(capture.reverse(front));
        forwards(capture.packets_of(front), capture.packets_of(back))
            || answers.is_some_and(|(back, front)| {
                forwards(capture.packets_of(back), capture.packets_of(front))
            })
    };
    let front_of = |&back: &LinkId| {
        let own = capture.link(back);
        // Links are numbered in the order of their first packets.
        let own_fronts = taken_at.get(&own.from.address);
        let fronts = own_fronts.map_or(calls, Vec::as_slice);
        // A proxy in front of a container calls it from another address. Then it must have started at once.
        let start = |link: LinkId| capture.span_of(capture.conversation_of(link)).start;
        let may_be_front = |front: LinkId| {
            capture.link(front).to != own.to
                && (own_fronts.is_some()
                    || own.from.address.is_private()
                        && (start(back) - start(front)).abs() <= LONGEST_HOLD)
        };
        let near = fronts
            .partition_point(|&front| front < back)
            .saturating_sub(MAX_TRIED / 2);
        let mut tried = fronts[near..].iter().take(MAX_TRIED);
        let front = tried.find(|&&front| may_be_front(front) && both_ways(front, back))?;
        Some((own.from, capture.link(*front).to))
    };
    calls.iter().filter_map(front_of).collect()
}

/// Whether a hub adds nothing of its own: what its busiest caller sends goes on to another.
pub(super) fn only_forwards(capture: &Capture, inbound: &[LinkId]) -> bool {
    const MAX_TRIED: usize = 4;
    let packets = |link: &&LinkId| capture.packets_of(**link).len();
    let Some(&busiest) = inbound.iter().max_by_key(packets) else {
        return false;
    };
    let others = inbound
        .iter()
        .filter(|&&link| link != busiest)
        .filter_map(|&link| capture.reverse(link));
    others
        .take(MAX_TRIED)
        .any(|outbound| forwards(capture.packets_of(busiest), capture.packets_of(outbound)))
}
