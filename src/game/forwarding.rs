//! Whether a host passes on what it receives, told by sizes and times alone.

use foldhash::{HashMap, HashSet};

use crate::base::units::{MILLISECOND, Nanos, TimeRange, share};
use crate::capture::{Capture, ConversationId, LinkId, Packet, Packets};
use crate::headers::{Address, Endpoint};

const LONGEST_HOLD: Nanos = 10 * MILLISECOND;
/// A lag box holds a packet for less than this.
const LONGEST_DELAY: Nanos = 600 * MILLISECOND;
/// The two halves of one player's connection start at about the same time, so few need be tried.
const MAX_TRIED: usize = 16;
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

/// Whether the packets of `inbound` leave again on `outbound` after a delay: runs of their sizes come again, in order.
fn delays(inbound: Packets, outbound: Packets) -> bool {
    const RUN: usize = 4;
    /// A lag box also drops packets, and at 20% that spoils most runs.
    const LEAST_SHARE: f64 = 0.35;
    let (mut tried, mut matched) = (0, 0);
    let len = |packet: Packet| packet.payload_len();
    for probe in inbound.probes(PROBES) {
        let run: Vec<u32> = inbound.iter_from(probe.time).take(RUN).map(len).collect();
        if run.len() < RUN || run.windows(2).any(|pair| pair[0] == pair[1]) {
            continue;
        }
        let sizes = |range: TimeRange| {
            outbound
                .within(range)
                .iter()
                .take(MOST_LOOKED_AT * RUN)
                .map(len)
                .collect::<Vec<_>>()
        };
        let has_run = |sizes: Vec<u32>| sizes.windows(RUN).any(|it| it == run);
        let later = TimeRange::new(probe.time + MILLISECOND, probe.time + 2 * LONGEST_DELAY);
        // Sizes that go round in a cycle come before it too.
        let earlier = TimeRange::new(probe.time - 2 * LONGEST_DELAY, probe.time);
        tried += 1;
        matched += usize::from(has_run(sizes(later)) && !has_run(sizes(earlier)));
    }
    matched >= FEWEST_MATCHED && share(matched, tried) >= LEAST_SHARE
}

/// The conversations between players and a lag box that calls the server for them, so that the capture has their
/// packets twice. `calls` are the links from a client to its server.
pub(super) fn before_lag_box(capture: &Capture, calls: &[LinkId]) -> Vec<ConversationId> {
    let callers: HashSet<Address> = calls
        .iter()
        .map(|&it| capture.link(it).from.address)
        .collect();
    let start = |link: LinkId| capture.span_of(capture.conversation_of(link)).start;
    let passes_on = |front: LinkId, back: LinkId| {
        let (own, other) = (capture.link(front), capture.link(back));
        let Some((front_answers, back_answers)) = capture.reverse(front).zip(capture.reverse(back))
        else {
            return false;
        };
        let [up, onward, down, back_down] =
            [front, back, front_answers, back_answers].map(|it| capture.packets_of(it));
        // One that keeps the player's address is no host of its own, however quick it is.
        if own.from == other.from {
            return own.to != other.to && forwards(up, onward) && forwards(back_down, down);
        }
        own.to.address == other.from.address
            && own.to != other.to
            && !forwards(back_down, down)
            && delays(back_down, down)
            && ((0..LONGEST_DELAY).contains(&(start(back) - start(front))) || delays(up, onward))
    };
    let mut fronts = Vec::new();
    for (position, &front) in calls.iter().enumerate() {
        let link = capture.link(front);
        let mut near = calls[position.saturating_sub(MAX_TRIED / 2)..]
            .iter()
            .take(MAX_TRIED);
        let may_pass_on = |back: LinkId| {
            callers.contains(&link.to.address) || capture.link(back).from == link.from
        };
        if near.any(|&back| may_pass_on(back) && passes_on(front, back)) {
            fronts.push(link.conversation);
        }
    }
    fronts
}

/// The sockets from which a proxy calls its server, each with the socket at which it takes the players' calls.
/// `calls` are the links from a client to its server.
pub(super) fn proxy_sockets(capture: &Capture, calls: &[LinkId]) -> HashMap<Endpoint, Endpoint> {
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
    const MOST_PARTNERS: usize = 4;
    let packets = |link: &&LinkId| capture.packets_of(**link).len();
    let Some(&busiest) = inbound.iter().max_by_key(packets) else {
        return false;
    };
    let others = inbound
        .iter()
        .filter(|&&link| link != busiest)
        .filter_map(|&link| capture.reverse(link));
    others
        .take(MOST_PARTNERS)
        .any(|outbound| forwards(capture.packets_of(busiest), capture.packets_of(outbound)))
}
