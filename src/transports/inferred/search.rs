//! Looks through a sample of a conversation for each side's sequence number, acknowledgement and type.

use std::cmp::Reverse;

use super::place::NumberPosition;
use crate::base::side::Side;
use crate::base::units::{Nanos, seconds, share};
use crate::transports::declared::{FieldCondition, holds};
use crate::transports::tracking::distance;
use crate::transports::{Flow, FlowPacket};

/// How far into a payload a field may start.
const SEARCHED: usize = 32;
/// Flags may take so many bits below a counter, which itself has at least as many.
const NIBBLE: u32 = 4;
/// Fewer steps of one than this can be chance.
const FEWEST_STEPS: usize = 9;
/// Of a sample's steps, so many must be by one. The rest leaves room for loss and a handshake.
const LEAST_BY_ONE: f64 = 0.7;
/// A silence of so many usual gaps parts two runs of the sample.
const GAPS_BETWEEN_RUNS: Nanos = 30;
/// Loss and reordering move a number by no more than this within a run.
const SMALL_STEP: i64 = 8;
/// An acknowledgement trails the newest number by no more than this.
pub(super) const LONGEST_LAG: i64 = 24;

/// One side's header.
#[derive(Clone, Default)]
pub(super) struct HeaderLayout {
    pub sequence: Option<NumberPosition>,
    pub ack: Option<NumberPosition>,
    /// The packets that hold those two, where not all do.
    pub when: Option<FieldCondition>,
    pub kind: Option<NumberPosition>,
    /// Other numbers that count up too. A gap that they do not show is no loss.
    pub rivals: Vec<NumberPosition>,
    /// The mean time from one number to the next.
    pub usual_gap: Nanos,
}

/// One side's packets.
pub(super) struct SenderSample<'a> {
    pub packets: Vec<&'a FlowPacket<'a>>,
    /// The longest silence within a run.
    longest_gap: Nanos,
}

#[derive(Clone)]
struct Candidate {
    place: NumberPosition,
    when: Option<FieldCondition>,
    steps: Steps,
}

/// How a number moves from each packet to the next.
#[derive(Clone, Copy, Default)]
struct Steps {
    all: usize,
    by_one: usize,
    /// Repeats and leaps, which loss does not explain.
    odd: usize,
    /// What the steps of one took together.
    time: Nanos,
}

impl Steps {
    fn score(self) -> isize {
        2 * self.by_one as isize - self.all as isize - 3 * self.odd as isize
    }

    fn count_up(self) -> bool {
        self.by_one >= FEWEST_STEPS && share(self.by_one, self.all) >= LEAST_BY_ONE
    }

    fn usual_gap(self) -> Nanos {
        (self.time / self.by_one.max(1) as Nanos).max(1)
    }
}

/// `None` unless a side has a sequence number.
pub(super) fn layouts(flow: &Flow) -> Option<[HeaderLayout; 2]> {
    let starts = Side::BOTH.map(|side| counting_bits(flow, side));
    if starts.iter().all(Vec::is_empty) {
        return None;
    }
    let sent = Side::BOTH.map(|side| SenderSample::new(flow, side));
    let candidates = Side::BOTH.map(|side| {
        let found = starts[side].iter().filter_map(|&it| sent[side].counter(it));
        found.collect::<Vec<_>>()
    });
    let mut layouts = Side::BOTH.map(|side| {
        let is_echo = |own: &Candidate| {
            candidates[!side].iter().any(|peer| {
                let numbers = (peer.place, peer.when.as_ref());
                sent[side].echoes(own.place, own.when.as_ref(), &sent[!side], numbers)
            })
        };
        let mut ranked: Vec<_> = candidates[side]
            .iter()
            .map(|it| (is_echo(it), it))
            .collect();
        ranked.sort_by_key(|(is_echo, it)| (*is_echo, Reverse(it.steps.score()), it.place.shift));
        let Some(&(_, best)) = ranked.first() else {
            return HeaderLayout::default();
        };
        let rivals = ranked
            .iter()
            .filter(|(is_echo, it)| !is_echo && it.place.low != best.place.low);
        HeaderLayout {
            sequence: Some(sent[side].widened(best)),
            when: best.when.clone(),
            rivals: rivals.map(|(_, it)| it.place).collect(),
            usual_gap: best.steps.usual_gap(),
            ..HeaderLayout::default()
        }
    });
    if layouts.iter().all(|layout| layout.sequence.is_none()) {
        return None;
    }
    for side in Side::BOTH {
        layouts[side].ack = sent[side].ack(&layouts[side], &sent[!side], &layouts[!side]);
        layouts[side].kind = sent[side].kind(&layouts[side]);
    }
    Some(layouts)
}

/// The places where four bits often go up by one. Most conversations have none, and cost no more than this pass.
fn counting_bits(flow: &Flow, side: Side) -> Vec<NumberPosition> {
    let mut counts = [[0_u8; SEARCHED]; NIBBLE as usize + 1];
    let (mut last, mut packets) = ([0_u8; SEARCHED], 0);
    for seen in flow.side(side).take(u8::MAX.into()) {
        let mut head = [0; SEARCHED];
        let len = seen.payload.len().min(SEARCHED);
        head[..len].copy_from_slice(&seen.payload[..len]);
        for (shift, counts) in counts.iter_mut().enumerate() {
            for at in 0..SEARCHED {
                counts[at] +=
                    u8::from((head[at] >> shift).wrapping_sub(last[at] >> shift) & 15 == 1);
            }
        }
        (last, packets) = (head, packets + 1);
    }
    // A packet of another kind spoils two steps, so this asks for less than a counter must show.
    let least = (packets / 3).max(FEWEST_STEPS - 2);
    let places = (0..SEARCHED).flat_map(|low| {
        (0..=NIBBLE).map(move |shift| NumberPosition {
            shift,
            ..NumberPosition::byte(low)
        })
    });
    places
        .filter(|place| usize::from(counts[place.shift as usize][place.low]) >= least)
        .collect()
}

impl<'a> SenderSample<'a> {
    fn new(flow: &Flow<'a>, side: Side) -> Self {
        let packets: Vec<_> = flow.side(side).collect();
        let mut gaps: Vec<Nanos> = packets
            .windows(2)
            .map(|it| it[1].time - it[0].time)
            .collect();
        // Not the median, which lies within a burst where a tick sends several packets.
        let usual = crate::base::units::quantile(&mut gaps, 0.8).unwrap_or(0);
        Self {
            packets,
            longest_gap: usual.saturating_mul(GAPS_BETWEEN_RUNS),
        }
    }

    fn numbers(&self, place: NumberPosition, when: Option<&FieldCondition>) -> Vec<(Nanos, u64)> {
        let held = self.packets.iter().filter(|seen| holds(when, seen.payload));
        held.filter_map(|seen| Some((seen.time, place.read(seen.payload)?)))
            .collect()
    }

    fn steps(&self, place: NumberPosition, when: Option<&FieldCondition>) -> Steps {
        let mut steps = Steps::default();
        for pair in self.numbers(place, when).windows(2) {
            let (gap, step) = (
                pair[1].0 - pair[0].0,
                distance(pair[0].1, pair[1].1, place.bits),
            );
            if gap > self.longest_gap {
                continue;
            }
            steps.all += 1;
            steps.odd += usize::from(step == 0 || step.abs() > SMALL_STEP);
            if step == 1 {
                steps.by_one += 1;
                steps.time += gap;
            }
        }
        steps
    }

    /// The counter whose lowest bits are at `start`, if there is one.
    fn counter(&self, start: NumberPosition) -> Option<Candidate> {
        let whole = [start, start.resized(8, true)]
            .into_iter()
            .take(if start.shift > 0 { 2 } else { 1 });
        let partial = (NIBBLE..=(8 - start.shift).min(7))
            .rev()
            .map(|bits| start.resized(bits, false))
            .filter(|&place| self.is_still_above(place));
        let fitted = whole.chain(partial).map(|place| self.fitted(place));
        // The first of the best, which is the widest.
        fitted
            .filter(|it| it.steps.count_up() && !is_clock(it))
            .min_by_key(|it| Reverse(it.steps.score()))
    }

    /// The low bits of a clock that gains 17 or 33 ms a packet count up too, but the bits above them race.
    fn is_still_above(&self, place: NumberPosition) -> bool {
        let above = |seen: &FlowPacket| {
            Some(u32::from(*seen.payload.get(place.low)?) >> (place.shift + place.bits))
        };
        let pairs = self.packets.windows(2);
        let still = pairs
            .filter(|pair| above(pair[0]) == above(pair[1]))
            .count();
        share(still, self.packets.len()) >= 0.6
    }

    /// With a condition, where leaving out packets of other kinds does away with odd steps.
    fn fitted(&self, place: NumberPosition) -> Candidate {
        /// A header says what kind it is near its start.
        const KIND_WITHIN: usize = 12;
        let mut best = Candidate {
            place,
            when: None,
            steps: self.steps(place, None),
        };
        for offset in (0..KIND_WITHIN).filter(|&offset| !place.covers(offset)) {
            if best.steps.odd == 0 {
                break;
            }
            if let Some(it) = self.fitted_by(place, offset)
                && it.steps.odd < best.steps.odd
                && it.steps.score() > best.steps.score()
            {
                best = it;
            }
        }
        best
    }

    /// Starts with the commonest value at `offset`, and adds each other one that shares its counter.
    fn fitted_by(&self, place: NumberPosition, offset: usize) -> Option<Candidate> {
        let values = self.values_at(offset)?;
        let with = |values: Vec<u8>| {
            let when = Some(FieldCondition {
                offset,
                mask: u8::MAX,
                values,
            });
            let steps = self.steps(place, when.as_ref());
            Candidate { place, when, steps }
        };
        let mut chosen = vec![*values.first()?];
        let mut best = with(chosen.clone());
        for &value in &values[1..] {
            let mut more = [&chosen[..], &[value]].concat();
            more.sort_unstable();
            let wider = with(more.clone());
            if wider.steps.score() > best.steps.score() {
                (chosen, best) = (more, wider);
            }
        }
        (best.steps.all * 2 >= self.packets.len()).then_some(best)
    }

    /// The commonest first, or `None` if there are too many for a kind of packet.
    pub(super) fn values_at(&self, offset: usize) -> Option<Vec<u8>> {
        const MOST_KINDS: usize = 6;
        let mut bytes: Vec<u8> = self
            .packets
            .iter()
            .filter_map(|seen| seen.payload.get(offset).copied())
            .collect();
        bytes.sort_unstable();
        let mut runs: Vec<&[u8]> = bytes.chunk_by(|a, b| a == b).collect();
        runs.sort_by_key(|run| Reverse(run.len()));
        (runs.len() <= MOST_KINDS).then(|| runs.iter().map(|run| run[0]).collect())
    }

    /// Between two runs a counter goes round its low byte, and the time that passed shows where the rest of it is.
    fn widened(&self, counter: &Candidate) -> NumberPosition {
        let (place, when) = (counter.place, counter.when.as_ref());
        let fits = |wide: &NumberPosition| {
            let numbers = self.numbers(*wide, when);
            let mut leaps = numbers
                .windows(2)
                .filter(|pair| pair[1].0 - pair[0].0 > self.longest_gap)
                .map(|pair| {
                    let due = (pair[1].0 - pair[0].0) / counter.steps.usual_gap();
                    (
                        pair[1].1.wrapping_sub(pair[0].1) as i64 & ((1 << wide.bits) - 1),
                        due,
                    )
                });
            let steps = self.steps(*wide, when);
            (steps.by_one, steps.odd) == (counter.steps.by_one, counter.steps.odd)
                && leaps.next_back().is_some_and(|(step, due)| {
                    step > 1 << place.bits
                        && (due >> wide.bits > 0 || (due / 2..due * 2).contains(&step))
                })
        };
        let wide = [false, true].map(|order| place.resized(16 - place.shift, order));
        wide.into_iter().find(fits).unwrap_or(place)
    }

    /// Whether the number at `place` keeps naming one that the peer has lately sent.
    fn echoes(
        &self,
        place: NumberPosition,
        when: Option<&FieldCondition>,
        peer: &SenderSample,
        (peer_place, peer_when): (NumberPosition, Option<&FieldCondition>),
    ) -> bool {
        const LEAST_SHARE: f64 = 0.85;
        const FEWEST_RISES: usize = 4;
        let (bits, theirs) = (
            place.bits.min(peer_place.bits),
            peer.numbers(peer_place, peer_when),
        );
        let own = self.numbers(place, when);
        // A run of the peer's may have ended while this side's goes on, so only what lies within one is judged.
        let lags: Vec<i64> = own
            .iter()
            .filter_map(|&(time, number)| {
                let next = theirs.partition_point(|&(sent, _)| sent <= time);
                let (before, after) = (theirs[next.checked_sub(1)?], theirs.get(next)?);
                (after.0 - before.0 <= peer.longest_gap).then(|| distance(number, before.1, bits))
            })
            .collect();
        let longest = LONGEST_LAG.min(1 << (bits - 2));
        let trailing = lags
            .iter()
            .filter(|lag| (0..=longest).contains(lag))
            .count();
        let steps = || {
            own.windows(2)
                .map(|pair| distance(pair[0].1, pair[1].1, bits))
        };
        let rises = steps()
            .filter(|step| (1..=SMALL_STEP).contains(step))
            .count();
        let falls = steps().filter(|step| *step < 0).count();
        trailing >= crate::transports::MIN_EVIDENCE
            && share(trailing, lags.len()) >= LEAST_SHARE
            && rises >= FEWEST_RISES.max(2 * falls)
    }

    fn ack(
        &self,
        own: &HeaderLayout,
        peer: &SenderSample,
        theirs: &HeaderLayout,
    ) -> Option<NumberPosition> {
        let sequence = theirs.sequence?;
        let mut places = (0..SEARCHED)
            .filter(|&low| own.sequence.is_none_or(|own| !own.covers(low)))
            .map(|low| NumberPosition { low, ..sequence });
        places.find(|&place| {
            self.echoes(
                place,
                own.when.as_ref(),
                peer,
                (sequence, theirs.when.as_ref()),
            )
        })
    }
}

/// With its lowest bits taken for flags, a clock of milliseconds or microseconds can count as fast as packets are sent.
fn is_clock(candidate: &Candidate) -> bool {
    let rate = f64::from(1 << candidate.place.shift) / seconds(candidate.steps.usual_gap());
    let is_near = |clock: f64| (0.85..1.15).contains(&(rate / clock));
    candidate.place.shift > 0 && (is_near(1e3) || is_near(1e6 / 256.0))
}
