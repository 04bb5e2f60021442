//! Looks through a sample of a conversation for each side's sequence number, acknowledgement and type.

use std::cmp::Reverse;

use super::place::NumberPosition;
use crate::base::side::Side;
use crate::base::units::{Nanos, seconds, share};
use crate::transports::declared::{FieldCondition, holds};
use crate::transports::tracking::distance;
use crate::transports::{Flow, FlowPacket};

/// How far into a payload a field may start.
pub(super) const SEARCHED: usize = 32;
/// Flags may take so many bits below a counter, which itself has at least as many.
const NIBBLE: u32 = 4;
/// Fewer steps of one than this can be chance.
const FEWEST_STEPS: usize = 9;
/// Of a sample's steps, so many must be by one. The rest leaves room for loss and a handshake.
const LEAST_BY_ONE: f64 = 0.7;
const LEAST_BY_ONE_IF_LARGE: f64 = 0.5;
/// A silence of so many usual gaps parts two runs of the sample.
const GAPS_BETWEEN_RUNS: Nanos = 30;
/// Loss and reordering move a number by no more than this within a run.
const SMALL_STEP: i64 = 8;
/// A sample with more packets of one side is of a whole port. Chance does less in it, so it may be lossier.
const LARGE_SAMPLE: usize = 120;

/// One side's header.
#[derive(Clone, Default)]
pub(super) struct HeaderLayout {
    pub sequence: Option<NumberPosition>,
    pub ack: Option<NumberPosition>,
    /// The acknowledgement was seen to be no second counter of its sender's.
    pub is_ack_proven: bool,
    pub ack_bits: Option<NumberPosition>,
    /// The packets that hold those, where not all do.
    pub when: Option<FieldCondition>,
    pub kind: Option<NumberPosition>,
    /// Other numbers that count up too. A gap that they do not show is no loss.
    pub rivals: Vec<NumberPosition>,
    /// The mean time from one number to the next.
    pub usual_gap: Nanos,
    /// The share of the side's packets that hold the sequence number.
    pub numbered_share: f64,
    /// Something beside its own steps shows that it numbers datagrams, and not ticks of which some are left out.
    pub is_vouched_for: bool,
    /// On some link it is not what the peer sent last.
    pub is_independent: bool,
    /// The counters of other kinds of packet.
    pub others: Vec<HeaderLayout>,
}

/// One side's packets.
pub(super) struct SenderSample<'a> {
    pub packets: Vec<&'a FlowPacket<'a>>,
    /// The longest silence within a run.
    pub longest_gap: Nanos,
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
    /// The most steps of one in a row.
    streak: usize,
}

impl Steps {
    fn score(self) -> isize {
        2 * self.by_one as isize - self.all as isize - 3 * self.odd as isize
    }

    fn count_up(self) -> bool {
        let least = if self.all > LARGE_SAMPLE {
            LEAST_BY_ONE_IF_LARGE
        } else {
            LEAST_BY_ONE
        };
        self.by_one >= FEWEST_STEPS && share(self.by_one, self.all) >= least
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
        let top = candidates[side]
            .iter()
            .map(|it| it.steps.score())
            .max()
            .unwrap_or(0);
        let is_near_top = |it: &&Candidate| it.steps.score() >= top - top.abs() / 8;
        let leading: Vec<_> = candidates[side]
            .iter()
            .filter(is_near_top)
            .map(|it| (is_echo(it), it))
            .collect();
        // Of two counters that move together, the peer acknowledges the one that numbers datagrams.
        let is_acknowledged = |it: &Candidate| {
            let has_rival = leading
                .iter()
                .any(|other| other.1.place.low != it.place.low);
            let when = candidates[!side]
                .iter()
                .max_by_key(|it| it.steps.score())
                .and_then(|it| it.when.as_ref());
            let mut places = (0..SEARCHED).map(|low| NumberPosition { low, ..it.place });
            has_rival
                && places.any(|place| {
                    sent[!side].echoes(place, when, &sent[side], (it.place, it.when.as_ref()))
                })
        };
        let rank = |&&(is_echo, it): &&(bool, &Candidate)| {
            (
                is_echo,
                !is_acknowledged(it),
                Reverse(it.steps.score()),
                it.place.shift,
            )
        };
        let Some(&(is_best_echo, best)) = leading.iter().min_by_key(rank) else {
            return HeaderLayout::default();
        };
        let rivals = leading.iter().filter(|(is_echo, it)| {
            !is_echo && it.place.low != best.place.low && it.when == best.when
        });
        HeaderLayout {
            rivals: rivals.map(|(_, it)| it.place).collect(),
            is_independent: !is_best_echo
                && !candidates[!side].is_empty()
                && best.steps.all > LARGE_SAMPLE,
            others: sent[side].other_counters(best, &starts[side]),
            ..sent[side].layout(best)
        }
    });
    if layouts.iter().all(|layout| layout.sequence.is_none()) {
        return None;
    }
    for side in Side::BOTH {
        let ack = sent[side].ack(&layouts[side], &sent[!side], &layouts[!side]);
        (layouts[side].ack, layouts[side].is_ack_proven) =
            (ack.map(|it| it.0), ack.is_some_and(|it| it.1));
        layouts[side].ack_bits = sent[side].ack_bits(&layouts[side]);
        let is_symmetric =
            layouts[side].sequence.map(|it| it.low) == layouts[!side].sequence.map(|it| it.low);
        layouts[!side].is_vouched_for |= is_symmetric || ack.is_some();
        let is_vouched_for = layouts[!side].is_vouched_for;
        layouts[!side]
            .others
            .iter_mut()
            .for_each(|it| it.is_vouched_for |= is_vouched_for);
        layouts[side].kind = sent[side].kind(&layouts[side]);
    }
    Some(layouts)
}

/// The places where four bits often go up by one. Most conversations have none, and cost no more than this pass.
fn counting_bits(flow: &Flow, side: Side) -> Vec<NumberPosition> {
    let packets = flow.side(side).count();
    let is_large = packets > LARGE_SAMPLE;
    // In a large sample, also against the packet before the last, since two kinds may take turns.
    let mut counts = [[[0_u16; SEARCHED]; NIBBLE as usize + 1]; 2];
    let mut earlier = [[0_u8; SEARCHED]; 2];
    for seen in flow.side(side).take(u16::MAX.into()) {
        let mut head = [0; SEARCHED];
        let len = seen.payload.len().min(SEARCHED);
        head[..len].copy_from_slice(&seen.payload[..len]);
        for (counts, last) in counts
            .iter_mut()
            .zip(&earlier)
            .take(1 + usize::from(is_large))
        {
            for (shift, counts) in counts.iter_mut().enumerate() {
                for at in 0..SEARCHED {
                    counts[at] +=
                        u16::from((head[at] >> shift).wrapping_sub(last[at] >> shift) & 15 == 1);
                }
            }
        }
        earlier = [head, earlier[0]];
    }
    // A packet of another kind spoils two steps, so this asks for less than a counter must show. Chance gives one in 16.
    let least = (packets / if is_large { 7 } else { 3 }).max(FEWEST_STEPS - 2);
    let places = (0..SEARCHED).flat_map(|low| {
        (0..=NIBBLE).map(move |shift| NumberPosition {
            shift,
            ..NumberPosition::byte(low)
        })
    });
    places
        .filter(|place| {
            counts
                .iter()
                .any(|it| usize::from(it[place.shift as usize][place.low]) >= least)
        })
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

    pub(super) fn numbers(
        &self,
        place: NumberPosition,
        when: Option<&FieldCondition>,
    ) -> Vec<(Nanos, u64)> {
        let held = self.packets.iter().filter(|seen| holds(when, seen.payload));
        let mut numbers = Vec::with_capacity(self.packets.len());
        numbers.extend(held.filter_map(|seen| Some((seen.time, place.read(seen.payload)?))));
        numbers
    }

    fn steps(&self, place: NumberPosition, when: Option<&FieldCondition>) -> Steps {
        let (mut steps, mut streak) = (Steps::default(), 0);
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
            streak = if step == 1 { streak + 1 } else { 0 };
            steps.streak = steps.streak.max(streak);
            if step == 1 {
                steps.by_one += 1;
                steps.time += gap;
            }
        }
        steps
    }

    fn layout(&self, counter: &Candidate) -> HeaderLayout {
        /// A sender that leaves out a fifth of its ticks does not keep so many in a row.
        const CLEAN_STREAK: usize = 100;
        let (place, when) = (self.widened(counter), counter.when.as_ref());
        HeaderLayout {
            sequence: Some(place),
            when: counter.when.clone(),
            usual_gap: counter.steps.usual_gap(),
            numbered_share: share(self.numbers(place, when).len(), self.packets.len()),
            is_vouched_for: counter.steps.streak >= CLEAN_STREAK,
            ..HeaderLayout::default()
        }
    }

    /// Of the kinds of packet that `main` leaves out, those that count for themselves.
    fn other_counters(&self, main: &Candidate, starts: &[NumberPosition]) -> Vec<HeaderLayout> {
        let Some(counted) = &main.when else {
            return Vec::new();
        };
        let own_counter = |value: u8| {
            let when = Some(FieldCondition {
                values: vec![value],
                ..counted.clone()
            });
            let places = std::iter::once(main.place)
                .chain(starts.iter().copied().filter(|it| it.shift == 0));
            let all = places.map(|place| Candidate {
                place,
                steps: self.steps(place, when.as_ref()),
                when: when.clone(),
            });
            let counts = |it: Steps| {
                it.by_one >= FEWEST_STEPS
                    && share(it.by_one, it.all) >= LEAST_BY_ONE_IF_LARGE
                    && it.odd * 20 <= it.all
            };
            let counting = all.filter(|it| counts(it.steps));
            Some(self.layout(&counting.min_by_key(|it| Reverse(it.steps.score()))?))
        };
        let values = self
            .values_at(counted.offset)
            .unwrap_or_default()
            .into_iter();
        values
            .filter(|it| !counted.values.contains(it))
            .filter_map(own_counter)
            .collect()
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
        let parts = if self.packets.len() > LARGE_SAMPLE {
            4
        } else {
            2
        };
        (best.steps.all * parts >= self.packets.len()).then_some(best)
    }

    /// The commonest first, or `None` if there are too many for a kind of packet.
    pub(super) fn values_at(&self, offset: usize) -> Option<Vec<u8>> {
        let most_kinds = if self.packets.len() > LARGE_SAMPLE {
            12
        } else {
            6
        };
        let mut counts: Vec<(u8, usize)> = Vec::with_capacity(most_kinds);
        for &value in self.packets.iter().filter_map(|it| it.payload.get(offset)) {
            match counts.iter().position(|it| it.0 == value) {
                Some(at) => counts[at].1 += 1,
                None if counts.len() == most_kinds => return None,
                None => counts.push((value, 1)),
            }
        }
        counts.sort_unstable_by_key(|&(value, count)| (Reverse(count), value));
        Some(counts.into_iter().map(|it| it.0).collect())
    }

    /// A counter that goes round its low byte shows where the rest of it is: within a run, or by the time between two.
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
            let carries = |pair: &[(Nanos, u64)]| {
                pair[1].0 - pair[0].0 <= self.longest_gap
                    && (pair[0].1 ^ pair[1].1) >> place.bits != 0
            };
            let steps = self.steps(*wide, when);
            (steps.by_one, steps.odd) == (counter.steps.by_one, counter.steps.odd)
                && (numbers.windows(2).any(carries)
                    || leaps.next_back().is_some_and(|(step, due)| {
                        step > 1 << place.bits
                            && (due >> wide.bits > 0 || (due / 2..due * 2).contains(&step))
                    }))
        };
        let wide = [false, true].map(|order| place.resized(16 - place.shift, order));
        wide.into_iter().find(fits).unwrap_or(place)
    }
}

/// With its lowest bits taken for flags, a clock of milliseconds or microseconds can count as fast as packets are sent.
fn is_clock(candidate: &Candidate) -> bool {
    let rate = f64::from(1 << candidate.place.shift) / seconds(candidate.steps.usual_gap());
    let is_near = |clock: f64| (0.85..1.15).contains(&(rate / clock));
    candidate.place.shift > 0 && (is_near(1e3) || is_near(1e6 / 256.0))
}
