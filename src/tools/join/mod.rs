//! Pairs the packets of two captures of one match, taken at both ends of the wire.

mod charts;
mod clock;
pub(crate) mod page;
mod pairing;
mod prints;
mod steps;

use anyhow::{Result, ensure};
use rayon::prelude::*;

use crate::analysis::Analysis;
use crate::base::progress::Progress;
use crate::base::units::{MILLISECOND, Nanos, SECOND, median};
use crate::capture::{LinkId, Packet, Packets};
pub(crate) use clock::ClockOffset;
use pairing::LinkPair;
use prints::{Fingerprinter, Fingerprints};

/// A packet that takes so much longer than the quickest has stood in a queue.
const LEAST_QUEUE: Nanos = 100 * MILLISECOND;

/// What became of one packet.
#[derive(Clone, Copy)]
pub(crate) struct PacketOutcome {
    /// As the sender's capture has it.
    pub packet: Packet,
    /// On the first capture's clock.
    pub sent: Nanos,
    /// `None` if it was lost.
    pub delay: Option<Nanos>,
}

/// One direction of one conversation, seen at both ends.
pub(crate) struct JoinedLink {
    /// In the first capture.
    pub link: LinkId,
    /// Which capture is at its sender's end.
    pub sender: usize,
    /// Of the packets that were sent while both captures ran.
    pub fates: Vec<PacketOutcome>,
    /// Packets that arrived, and that the sender's capture lacks.
    pub unexplained: usize,
    /// Only one of the captures has the other direction.
    pub has_unpaired_answers: bool,
}

/// Two captures of one match, paired packet by packet.
pub(crate) struct JoinedCaptures {
    pub clock: ClockOffset,
    pub passages: Vec<JoinedLink>,
}

pub(crate) fn join(
    both: [&Analysis; 2],
    same_clock: bool,
    progress: &Progress,
) -> Result<JoinedCaptures> {
    for capture in both.map(|end| end.capture()) {
        ensure!(capture.epoch.is_some(), "{} has no times", capture.name);
    }
    let printer = Fingerprinter::for_both(both, progress)?;
    let pairs = pairing::pairs(both, &printer, progress)?;
    ensure!(
        !pairs.is_empty(),
        "{} and {} have no packets in common. They must be of the same match, at the same time, with nothing in between that rewrites payloads",
        both[0].capture().name,
        both[1].capture().name
    );
    let clock = ClockOffset::fit(both, &pairs, same_clock);
    let follow = |pair: &LinkPair| {
        progress
            .check()
            .map(|()| follow(both, pair, &clock, &printer))
    };
    let mut passages: Vec<JoinedLink> = pairs.par_iter().map(follow).collect::<Result<_, _>>()?;
    passages.sort_by_key(|passage| {
        (
            both[0].capture().link(passage.link).conversation,
            both[0].game().route(passage.link).order(),
        )
    });
    both.iter()
        .try_for_each(|analysis| analysis.capture().check_unchanged())?;
    Ok(JoinedCaptures { clock, passages })
}

fn follow(
    both: [&Analysis; 2],
    pair: &LinkPair,
    clock: &ClockOffset,
    printer: &Fingerprinter,
) -> JoinedLink {
    let sender = clock.sender(pair);
    let on_first_clock = |capture: usize, time: Nanos| {
        if capture == 0 {
            time
        } else {
            clock.to_first(time)
        }
    };
    let ends = [sender, 1 - sender].map(|end| both[end].capture().packets_of(pair.links[end]));
    let [sent, received] = [sender, 1 - sender].map(|end| printer.prints(end, pair.links[end]));
    let times = |end: usize, packets: Packets| -> Vec<Nanos> {
        packets
            .iter()
            .map(|packet| on_first_clock(end, packet.time))
            .collect()
    };
    let (sent_at, received_at) = (times(sender, ends[0]), times(1 - sender, ends[1]));
    let mut sure_delays: Vec<Nanos> = pair
        .samples
        .iter()
        .map(|&[first, second]| (clock.to_first(second) - first) * if sender == 0 { 1 } else { -1 })
        .collect();
    let least = sure_delays.iter().copied().min().unwrap_or(0);
    let usual = median(&mut sure_delays).unwrap_or(0);
    let (mut delays, strays) = deliver([sent, received], [&sent_at, &received_at], least, usual);
    let explained = prints::deliver_resegmented(
        [sent, received],
        [&sent_at, &received_at],
        usual,
        &mut delays,
    );

    // Outside the time in which the other capture ran, a packet that it lacks is not lost.
    let ran =
        |end: usize| on_first_clock(end, 0)..=on_first_clock(end, both[end].capture().duration);
    // Nor is one that still stood in a queue at its end.
    let last_arrived = std::iter::zip(&sent_at, &delays)
        .rev()
        .find_map(|(sent, delay)| Some((*sent, (*delay)?)));
    let queued_after = last_arrived
        .filter(|&(sent, delay)| {
            delay > least + LEAST_QUEUE && !ran(1 - sender).contains(&(sent + delay + SECOND))
        })
        .map_or(Nanos::MAX, |it| it.0);
    let is_in_view = |fate: &PacketOutcome| {
        (fate.delay.is_some()
            || ran(1 - sender).contains(&(fate.sent + usual)) && fate.sent < queued_after)
            && pair.spans[sender].contains(fate.packet.time)
            && both[0]
                .range
                .contains(fate.sent.clamp(0, both[0].capture().duration))
    };
    let fates = ends[0]
        .iter()
        .zip(sent_at)
        .zip(delays)
        .map(|((packet, sent), delay)| PacketOutcome {
            packet,
            sent,
            delay: delay.map(|it| clock.across_steps(sent, it, usual)),
        });
    let unexplained = strays
        .iter()
        .filter(|&&at| pair.spans[1 - sender].contains(ends[1].at(at).time))
        .filter(|&&at| ran(sender).contains(&(received_at[at] - usual)))
        .count();
    let has_answers = |end: usize| both[end].capture().reverse(pair.links[end]).is_some();
    JoinedLink {
        has_unpaired_answers: has_answers(0) != has_answers(1),
        link: pair.links[0],
        sender,
        fates: fates.filter(is_in_view).collect(),
        unexplained: if explained { 0 } else { unexplained },
    }
}

/// The delay of each packet that was sent, and the positions of those that arrived unsent. Of equal packets, such as
/// heartbeats, an arrival is that one which makes its delay most like the last.
fn deliver(
    [sent, received]: [&Fingerprints; 2],
    [sent_at, received_at]: [&[Nanos]; 2],
    least: Nanos,
    usual: Nanos,
) -> (Vec<Option<Nanos>>, Vec<usize>) {
    /// No packet is this much quicker than the quickest that is sure, or takes this long.
    const SLACK: Nanos = 2 * MILLISECOND;
    const LONGEST: Nanos = 30_000 * MILLISECOND;
    /// So many equal packets on each side of the likeliest are looked at.
    const NEARBY: usize = 8;
    let mut by_print: Vec<(u64, Nanos, usize)> = (0..sent_at.len())
        .map(|at| (sent.hashes[at], sent_at[at], at))
        .collect();
    by_print.sort_unstable();
    let (mut delays, mut strays, mut last_delay) = (vec![None; sent_at.len()], Vec::new(), usual);
    for (at, (&hash, &time)) in received.hashes.iter().zip(received_at).enumerate() {
        let likeliest =
            by_print.partition_point(|&(own, sent, _)| (own, sent) < (hash, time - last_delay));
        let equal = by_print
            [likeliest.saturating_sub(NEARBY)..(likeliest + NEARBY).min(by_print.len())]
            .iter()
            .filter(|it| it.0 == hash);
        let possible = equal
            .clone()
            .filter(|&&(_, sent, _)| (least - SLACK..=LONGEST).contains(&(time - sent)));
        match possible
            .clone()
            .filter(|it| delays[it.2].is_none())
            .min_by_key(|&&(_, sent, _)| (time - sent - last_delay).abs())
        {
            Some(&(_, sent, position)) => {
                delays[position] = Some(time - sent);
                last_delay = if equal.count() == 1 {
                    time - sent
                } else {
                    last_delay
                };
            }
            // One that the network doubled is no stray.
            None => strays.extend((possible.count() == 0).then_some(at)),
        }
    }
    (delays, strays)
}

impl JoinedLink {
    pub(crate) fn lost(&self) -> impl Iterator<Item = &PacketOutcome> + Clone {
        self.fates.iter().filter(|fate| fate.delay.is_none())
    }

    /// In ms, at this share of the packets that arrived.
    pub(crate) fn delay_ms(&self, share: f64) -> Option<f64> {
        crate::base::units::quantile(
            &mut self
                .fates
                .iter()
                .filter_map(|fate| fate.delay)
                .collect::<Vec<_>>(),
            share,
        )
        .map(crate::base::units::millis)
    }

    /// For each arrival but the first, when it was sent and how much its delay differs from the last.
    pub(crate) fn swings(&self) -> impl Iterator<Item = (Nanos, Nanos)> + Clone {
        let arrived = self
            .fates
            .iter()
            .filter_map(|fate| Some((fate.sent, fate.delay?)));
        arrived
            .clone()
            .zip(arrived.skip(1))
            .map(|(last, next)| (next.0, (next.1 - last.1).abs()))
    }

    pub(crate) fn jitter_ms(&self) -> f64 {
        self.swings()
            .map(|(_, swing)| crate::base::units::millis(swing))
            .sum::<f64>()
            / self.swings().count() as f64
    }
}
