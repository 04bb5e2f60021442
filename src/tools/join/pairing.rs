//! Which link of one capture is which of the other.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rayon::prelude::*;

use super::prints::Fingerprinter;
use crate::analysis::Analysis;
use crate::base::progress::{Cancelled, Progress};
use crate::base::units::{Nanos, SECOND, TimeRange, median};
use crate::capture::LinkId;

/// Fewer packets can be the same by chance.
const FEWEST: usize = 8;

/// Bytes that more links carry tell none apart, so they count only for a link with the same addresses.
const MOST_ALIKE: usize = 16;

/// One link as both captures have it.
pub(super) struct LinkPair {
    /// The same direction in each capture.
    pub links: [LinkId; 2],
    /// The times in each capture of the packets that are like no other on their link.
    pub samples: Vec<[Nanos; 2]>,
    /// The part of each link that belongs to this pair. Where a NAT changes a port, one link goes on as another.
    pub spans: [TimeRange; 2],
}

impl LinkPair {
    /// From its first sample to its last, in one of the captures.
    fn sampled(&self, end: usize) -> TimeRange {
        let times = self
            .samples
            .iter()
            .map(|it| TimeRange::new(it[end], it[end]));
        times.reduce(TimeRange::union).unwrap_or_default()
    }

    /// With those of the pairs that it goes on as, in order.
    pub(super) fn samples_on_all_ports(&self, pairs: &[Self]) -> Vec<[Nanos; 2]> {
        let is_same = |other: &&Self| (0..2).any(|end| other.links[end] == self.links[end]);
        let mut all: Vec<_> = pairs
            .iter()
            .filter(is_same)
            .flat_map(|it| it.samples.iter().copied())
            .collect();
        all.sort_unstable();
        all
    }

    /// Whether the second capture has its packets later than those of `other` at the same moments, whatever the clocks do.
    pub(super) fn lags_more_than(&self, other: &Self) -> bool {
        let beyond = |&[first, second]: &[Nanos; 2]| {
            let next = other.samples.partition_point(|it| it[0] < first);
            let near = other.samples.get(next).or(other.samples.last())?;
            Some((second - first) - (near[1] - near[0]))
        };
        median(&mut self.samples.iter().filter_map(beyond).collect::<Vec<_>>()) >= Some(0)
    }

    /// How much later the second capture usually has a packet, on their own clocks.
    pub(super) fn usual_lag(&self) -> Nanos {
        let lags = self.samples.iter().map(|[first, second]| second - first);
        median(&mut lags.collect::<Vec<_>>()).unwrap_or(0)
    }
}

/// The game's links, or else all that are long enough. A filter keeps a conversation whole, since the clocks are
/// fitted to both of its directions.
fn candidates(analysis: &Analysis, with_others: bool) -> Vec<LinkId> {
    let is_wanted = |link: &LinkId| with_others || analysis.game().route(*link).class.is_judged();
    let capture = analysis.capture();
    let is_shown = |link: LinkId| analysis.rates.link(link).packets > 0;
    LinkId::first(capture.links.len())
        .filter(|&link| capture.packets_of(link).len() >= FEWEST)
        .filter(|&link| is_shown(link) || capture.reverse(link).is_some_and(is_shown))
        .filter(is_wanted)
        .collect()
}

pub(super) fn pairs(
    both: [&Analysis; 2],
    printer: &Fingerprinter,
    progress: &Progress,
) -> Result<Vec<LinkPair>, Cancelled> {
    match among(both, printer, false, progress)? {
        pairs if pairs.is_empty() => among(both, printer, true, progress),
        pairs => Ok(pairs),
    }
}

/// The hash and time of each packet that is like no other on its link.
fn unique_prints(analysis: &Analysis, hashes: &[u64], link: LinkId) -> Vec<(u64, Nanos)> {
    let capture = analysis.capture();
    let times = capture.packets_of(link).iter().map(|packet| packet.time);
    let mut all: Vec<_> = std::iter::zip(hashes.iter().copied(), times).collect();
    all.sort_unstable();
    let alone = all.chunk_by(|a, b| a.0 == b.0).filter(|it| it.len() == 1);
    alone.map(|it| it[0]).collect()
}

fn among(
    both: [&Analysis; 2],
    printer: &Fingerprinter,
    with_others: bool,
    progress: &Progress,
) -> Result<Vec<LinkPair>, Cancelled> {
    let unique = |end: usize, link: LinkId| {
        unique_prints(both[end], &printer.prints(end, link).hashes, link)
    };
    // The smaller capture is held in memory, and the larger passes by.
    let small = usize::from(both[1].capture().packet_count < both[0].capture().packet_count);
    let of_link = |link: LinkId| {
        unique(small, link)
            .into_iter()
            .map(move |(hash, time)| (hash, link, time))
    };
    let mut held: Vec<(u64, LinkId, Nanos)> = candidates(both[small], with_others)
        .into_par_iter()
        .flat_map_iter(of_link)
        .collect();
    held.par_sort_unstable();
    // Hashes are spread evenly, so their first bits lead straight to a few. A search of all would miss the cache at each step.
    let bits = (held.len() / 4).max(2).ilog2();
    let bucket = |hash: u64| (hash >> (u64::BITS - bits)) as usize;
    let mut starts = vec![0_u32; (1 << bits) + 1];
    held.iter().for_each(|it| starts[bucket(it.0) + 1] += 1);
    (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
    let by_key: HashMap<_, LinkId> = both[small]
        .capture()
        .links
        .iter()
        .enumerate()
        .map(|(at, link)| (link.key(), LinkId::new(at)))
        .collect();
    let shared = |link: LinkId| {
        let twin = by_key
            .get(&both[1 - small].capture().link(link).key())
            .copied();
        progress.check()?;
        let mut by_link: BTreeMap<LinkId, Vec<[Nanos; 2]>> = BTreeMap::new();
        for (hash, time) in unique(1 - small, link) {
            let near = &held[starts[bucket(hash)] as usize..starts[bucket(hash) + 1] as usize];
            let rest = &near[near.partition_point(|it| it.0 < hash)..];
            let mut alike = &rest[..rest.partition_point(|it| it.0 == hash)];
            if alike.len() > MOST_ALIKE {
                let at = alike.binary_search_by_key(&twin, |it| Some(it.1));
                alike = at.map_or(&[], |at| &alike[at..=at]);
            }
            for &(_, other, other_time) in alike {
                by_link.entry(other).or_default().push(if small == 0 {
                    [other_time, time]
                } else {
                    [time, other_time]
                });
            }
        }
        let pair = |(other, samples)| LinkPair {
            links: if small == 0 {
                [other, link]
            } else {
                [link, other]
            },
            samples,
            spans: [TimeRange::ALL; 2],
        };
        Ok(by_link
            .into_iter()
            .map(pair)
            .filter_map(|pair| believable(both, pair))
            .collect::<Vec<_>>())
    };
    let found: Vec<Vec<LinkPair>> = candidates(both[1 - small], with_others)
        .into_par_iter()
        .map(shared)
        .collect::<Result<_, Cancelled>>()?;
    Ok(one_to_one(both, found.into_iter().flatten().collect()))
}

/// Leaves each link in its likeliest pair alone, at any one time.
fn one_to_one(both: [&Analysis; 2], mut pairs: Vec<LinkPair>) -> Vec<LinkPair> {
    // A server may send all players the same bytes. What each sends back tells them apart, and else their addresses do.
    let conversations =
        |pair: &LinkPair| [0, 1].map(|end| both[end].capture().link(pair.links[end]).conversation);
    let mut votes: HashMap<_, usize> = HashMap::default();
    pairs
        .iter()
        .for_each(|pair| *votes.entry(conversations(pair)).or_default() += pair.samples.len());
    let is_same = |pair: &LinkPair| {
        both[0].capture().link(pair.links[0]).key() == both[1].capture().link(pair.links[1]).key()
    };
    pairs.sort_by_key(|pair| {
        std::cmp::Reverse((
            is_same(pair),
            votes[&conversations(pair)],
            pair.samples.len(),
        ))
    });
    let mut taken: HashMap<(usize, LinkId), Vec<TimeRange>> = HashMap::default();
    pairs.retain(|pair| {
        let ends = [0, 1].map(|end| ((end, pair.links[end]), pair.sampled(end)));
        // Packets to the old port and to the new one may be on their way together.
        let is_free = ends.iter().all(|(link, own)| {
            taken.get(link).is_none_or(|all| {
                all.iter()
                    .all(|it| it.intersection(*own).len() < SECOND.min(own.len() / 4 + 1))
            })
        });
        ends.into_iter()
            .filter(|_| is_free)
            .for_each(|(link, own)| taken.entry(link).or_default().push(own));
        is_free
    });
    for pair in &mut pairs {
        for end in [0, 1] {
            let (own, others) = (pair.sampled(end), &taken[&(end, pair.links[end])]);
            let before = others
                .iter()
                .filter(|it| it.start < own.start)
                .map(|it| it.end.midpoint(own.start) + 1)
                .max();
            let after = others
                .iter()
                .filter(|it| it.start > own.start)
                .map(|it| own.end.midpoint(it.start))
                .min();
            pair.spans[end] = TimeRange::new(
                before.unwrap_or(TimeRange::ALL.start),
                after.unwrap_or(TimeRange::ALL.end),
            );
        }
    }
    // A direction whose packets are all alike goes with its conversation.
    let reversed = |pair: &LinkPair| {
        let links = [
            both[0].capture().reverse(pair.links[0])?,
            both[1].capture().reverse(pair.links[1])?,
        ];
        let is_free = !taken.contains_key(&(0, links[0])) && !taken.contains_key(&(1, links[1]));
        is_free.then_some(LinkPair {
            links,
            samples: Vec::new(),
            spans: pair.spans,
        })
    };
    let silent: Vec<_> = pairs.iter().filter_map(reversed).collect();
    pairs.extend(silent);
    pairs
}

/// Two runs of one game share some payloads, but few, and at unrelated times.
fn believable(both: [&Analysis; 2], mut pair: LinkPair) -> Option<LinkPair> {
    /// Queues and drift together stay within this.
    const WIDEST_SPREAD: Nanos = 10 * SECOND;
    const LEAST_SHARE: f64 = 0.05;
    const FEWEST_AFTER_STEP: usize = 4 * FEWEST;
    let (lag, all) = (pair.usual_lag(), pair.samples.len());
    pair.samples.sort_unstable();
    // After a step of a clock, the packets go on in order at another lag.
    let goes_on = |a: &[Nanos; 2], b: &[Nanos; 2]| ((b[1] - b[0]) - (a[1] - a[0])).abs() <= SECOND;
    let is_sound = |run: &&[[Nanos; 2]]| {
        run.len() >= FEWEST_AFTER_STEP || (run[0][1] - run[0][0] - lag).abs() <= WIDEST_SPREAD
    };
    pair.samples = pair
        .samples
        .chunk_by(goes_on)
        .filter(is_sound)
        .flatten()
        .copied()
        .collect();
    let meanwhile = TimeRange::new(pair.samples.first()?[0], pair.samples.last()?[0]);
    let sent = both[0]
        .capture()
        .packets_of(pair.links[0])
        .within(meanwhile);
    let share = crate::base::units::share(pair.samples.len(), sent.len());
    (pair.samples.len() >= FEWEST.max(all * 9 / 10) && share >= LEAST_SHARE).then_some(pair)
}
