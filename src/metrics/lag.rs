//! What a link's round trips prove of its path, and the spells in which they were slow.
//!
//! The time until an acknowledgement is the path's round trip plus a wait at the receiver, for its next tick. Packets do
//! not show that wait, but the receiver's habits bound it.

use crate::base::units::{
    MILLISECOND, Nanos, SECOND, TimeRange, from_millis, median, millis, quantile,
};
use crate::capture::{Packet, Packets};
use crate::game::BURST_GAP;
use crate::transports::Marks;

/// No receiver answers in less, on a machine that has other work too.
const LEAST_WAIT_MS: f64 = 2.0;
/// Windows holds a bare TCP acknowledgement back for this long at most.
const LONGEST_TCP_WAIT_MS: f64 = 210.0;

/// The way from the capture point to a link's receiver and back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PathTiming {
    /// The path's own round trip at its best lies between these two. The second is the quickest acknowledgement.
    pub least_ms: f64,
    pub most_ms: f64,
    /// How long the receiver may keep an acknowledgement for its next send.
    pub wait_ms: f64,
    /// The slowest acknowledgement in play.
    pub slowest_ms: f64,
}

/// The time since the packet that this one acknowledges.
#[inline]
pub fn trip_ms(packet: Packet) -> f64 {
    f64::from(packet.delivery().round_trip_micros) / 1000.0
}

/// The packets that time one of the other direction.
pub fn timing(answers: Packets<'_>) -> impl DoubleEndedIterator<Item = Packet> + Clone {
    answers
        .iter()
        .filter(|it| it.delivery().round_trip_micros > 0)
}

/// Nine in ten of a sender's pauses are shorter than this.
fn long_gap(packets: Packets) -> Option<Nanos> {
    const SAMPLE: usize = 256;
    let margin = packets.len().saturating_sub(SAMPLE) / 2;
    let times = || {
        packets
            .slice(margin..packets.len() - margin)
            .iter()
            .map(|it| it.time)
    };
    let gaps = times().zip(times().skip(1)).map(|(last, next)| next - last);
    quantile(
        &mut gaps.filter(|&gap| gap > BURST_GAP).collect::<Vec<_>>(),
        0.9,
    )
}

impl PathTiming {
    /// `answers` are the receiver's packets, `play` those of them in play, and the rest are over their round trips.
    pub(super) fn new(answers: Packets, play: Packets, quickest_ms: f64, slowest_ms: f64) -> Self {
        let is_tcp = answers.iter().next().is_some_and(Packet::is_tcp);
        let gap_ms = long_gap(play)
            .or_else(|| long_gap(answers))
            .map_or(0.0, millis);
        let longest = if is_tcp {
            LONGEST_TCP_WAIT_MS
        } else {
            f64::INFINITY
        };
        let wait_ms = (gap_ms + LEAST_WAIT_MS).min(longest);
        // The system answers TCP's handshake, and waits for no tick.
        let opening = timing(answers.slice(0..answers.len().min(3))).next();
        let opens = |it: Packet| {
            it.tcp_flags() & crate::headers::Tcp::SYN != 0 || it.marks().contains(Marks::HANDSHAKE)
        };
        let is_prompt = is_tcp
            && answers.iter().next().is_some_and(opens)
            && opening.is_some_and(|it| trip_ms(it) <= quickest_ms + LEAST_WAIT_MS);
        Self {
            least_ms: (quickest_ms - if is_prompt { LEAST_WAIT_MS } else { wait_ms }).max(0.0),
            most_ms: quickest_ms,
            wait_ms,
            slowest_ms,
        }
    }

    pub(super) fn take_as_exact(&mut self) {
        (self.least_ms, self.wait_ms) = (self.most_ms, LEAST_WAIT_MS);
    }

    /// The slowest acknowledgement that a path at its best can give.
    pub fn usual_ms(self) -> f64 {
        self.most_ms + self.wait_ms
    }

    /// How much of an acknowledgement's time must have been the path's.
    pub fn proven_ms(self, trip_ms: f64) -> f64 {
        self.least_ms + (trip_ms - self.usual_ms()).max(0.0)
    }

    /// The spells in which most of the time passed with round trips above `slow_ms`. Each lasts until they recover.
    pub fn spells(self, answers: Packets, slow_ms: f64) -> Vec<LagSpell> {
        /// Round trips that stay quick for so long have recovered.
        const RECOVERY: Nanos = SECOND;
        if self.slowest_ms <= slow_ms {
            return Vec::new();
        }
        let (mut spells, mut slow): (Vec<LagSpell>, Vec<Packet>) = Default::default();
        let (mut last_time, mut slow_time, mut quick_since) = (None, 0, None);
        for packet in timing(answers) {
            let since_last = last_time
                .replace(packet.time)
                .map_or(0, |last| packet.time - last);
            if trip_ms(packet) > slow_ms {
                slow_time += if slow.is_empty() { 0 } else { since_last };
                slow.push(packet);
                quick_since = None;
            } else if let Some(last) = slow.last()
                && packet.time - *quick_since.get_or_insert(last.time) >= RECOVERY
            {
                spells.extend(self.spell(answers, &slow, slow_time, slow_ms, true));
                (slow_time, quick_since) = (0, None);
                slow.clear();
            }
        }
        spells.extend(self.spell(answers, &slow, slow_time, slow_ms, quick_since.is_some()));
        spells
    }

    fn spell(
        self,
        answers: Packets,
        slow: &[Packet],
        slow_time: Nanos,
        slow_ms: f64,
        has_recovered: bool,
    ) -> Option<LagSpell> {
        /// Fewer, or a shorter time, are one hitch of the receiver.
        const FEWEST: usize = 3;
        const SHORTEST: Nanos = 500 * MILLISECOND;
        let (first, last) = (slow.first()?, slow.last()?);
        let seen = TimeRange::new(first.time, last.time);
        let mut micros: Vec<u32> = slow
            .iter()
            .map(|it| it.delivery().round_trip_micros)
            .collect();
        let typical_ms = f64::from(median(&mut micros)?) / 1000.0;
        // A receiver that sends more seldom keeps its acknowledgements longer.
        let longer_wait_ms = millis(seen.len()) / answers.within(seen).len() as f64 - self.wait_ms;
        let is_spell = slow.len() >= FEWEST
            && seen.len() >= SHORTEST
            && slow_time * 3 >= seen.len() * 2
            && typical_ms - longer_wait_ms.max(0.0) > slow_ms;
        is_spell.then(|| LagSpell {
            range: TimeRange::new(first.time - from_millis(trip_ms(*first)), last.time),
            seen,
            samples: slow.len(),
            typical_ms,
            worst_ms: slow.iter().map(|&it| trip_ms(it)).fold(0.0, f64::max),
            has_recovered,
        })
    }

    /// The spells that stand out from the link's own calm moments, however quick or slow those are.
    pub fn rises(self, answers: Packets) -> Vec<LagSpell> {
        /// The round trip must double, and rise by this much.
        const LEAST_RISE_MS: f64 = 75.0;
        /// Long enough to show a path's jitter.
        const MOMENT: Nanos = 2 * SECOND;
        let rise_ms = self.most_ms.max(LEAST_RISE_MS);
        if self.slowest_ms <= self.usual_ms() + rise_ms {
            return Vec::new();
        }
        let trips: Vec<Packet> = timing(answers).collect();
        let moments = trips.chunk_by(|a, b| a.time / MOMENT == b.time / MOMENT);
        let slowest =
            moments.filter_map(|it| it.iter().map(|it| it.delivery().round_trip_micros).max());
        let calm_ms =
            f64::from(quantile(&mut slowest.collect::<Vec<_>>(), 0.05).unwrap_or(0)) / 1000.0;
        self.spells(answers, self.usual_ms().max(calm_ms) + rise_ms)
    }
}

/// A time of slow round trips.
#[derive(Clone, Copy, Debug)]
pub struct LagSpell {
    /// From the sending of the first slow packet to the last slow acknowledgement.
    pub range: TimeRange,
    /// The same from the first slow acknowledgement.
    pub seen: TimeRange,
    pub samples: usize,
    pub typical_ms: f64,
    pub worst_ms: f64,
    pub has_recovered: bool,
}

/// The even gap at which three or more things began, if there is one. A few may be missing.
pub fn period(starts: &[Nanos]) -> Option<Nanos> {
    let mut gaps: Vec<Nanos> = starts.windows(2).map(|it| it[1] - it[0]).collect();
    let usual = median(&mut gaps).filter(|_| starts.len() >= 3)?;
    let even: Vec<Nanos> = gaps
        .iter()
        .copied()
        .filter(|gap| (gap - usual).abs() * 10 <= usual)
        .collect();
    (even.len() * 4 >= gaps.len() * 3).then(|| even.iter().sum::<Nanos>() / even.len() as Nanos)
}
