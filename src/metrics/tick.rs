//! How often a sender's loop runs, whatever else it sends in between.

use super::sends::{Send, sends};
use crate::base::units::{
    Nanos, SECOND, TimeRange, from_seconds, median, millis, quantile, seconds, share,
};
use crate::capture::Packets;

/// The steady rate at which a link sends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tick {
    pub hz: f64,
    /// The mean distance of a tick from one period after the last.
    pub jitter_ms: f64,
    pub packets_per_tick: f64,
}

const FEWEST_SENDS: usize = 8;
/// The period is guessed from this many sends in the middle, then measured on all.
const SAMPLE: usize = 256;
const CLEAR_BEAT: f64 = 0.7;
/// A send with fewer bytes may be a bare acknowledgement.
const LEAST_STATE: u32 = 21;
/// Even an encrypted acknowledgement has fewer bytes.
const LEAST_SURE_STATE: u32 = 72;
/// A beat that is weaker than this, where 1 is every send and 0 is chance, is none.
const FAINT_BEAT: f64 = 0.25;
/// How much stronger the beat of the large sends alone must be, to be believed over that of all.
const CLEARER_BY: f64 = 0.15;
/// How many times the short gaps the long ones may be: for a timer that fires on frame boundaries, which makes gaps of
/// one frame and of two, and for a beat that the network has blurred. Chance events spread over 11 times.
const SPREAD_ON_FRAMES: f64 = 2.2;
const SPREAD_WHEN_BLURRED: f64 = 3.5;
/// A beat that holds more sends than this is a pattern of several ticks.
const SENDS_IN_A_PATTERN: f64 = 1.3;

impl Tick {
    /// The tick of the sender's other links, if this one's is a fraction of that and it also sends on the steps between.
    /// Then it skips ticks for want of news.
    pub(super) fn or_skipping(self, packets: Packets, senders_hz: f64) -> Self {
        const LEAST_SHARE_BETWEEN: f64 = 0.03;
        let steps = senders_hz / self.hz;
        if !(1.9..4.1).contains(&steps) || (steps - steps.round()).abs() > 0.01 * steps {
            return self;
        }
        let gaps = gaps_between(&sends(packets).take(SAMPLE * 64).collect::<Vec<_>>());
        let between = gaps
            .iter()
            .filter(|&&gap| (seconds(gap) * senders_hz - 1.0).abs() < 0.1);
        match share(between.count(), gaps.len()) >= LEAST_SHARE_BETWEEN {
            true => Self {
                hz: self.hz * steps.round(),
                ..self
            },
            false => self,
        }
    }

    /// The tick in each whole window of the range.
    pub fn over_time(
        packets: Packets,
        range: TimeRange,
        window: Nanos,
        is_encrypted: bool,
    ) -> Vec<(TimeRange, Option<Self>)> {
        let measure = |at: Nanos| {
            let part = TimeRange::new(range.start + at * window, range.start + (at + 1) * window);
            (part, Self::measure(packets.within(part), is_encrypted))
        };
        (0..range.len() / window).map(measure).collect()
    }

    pub fn measure(packets: Packets, is_encrypted: bool) -> Option<Self> {
        // Enough packets for the sample, unless the middle is one long burst or all acknowledgements.
        let margin = packets.len().saturating_sub(SAMPLE * 6) / 2;
        let mut near_middle = Vec::with_capacity(packets.len() - 2 * margin);
        near_middle.extend(sends(packets.slice(margin..packets.len() - margin)));
        let mut is_all = margin == 0;
        if packets.len() > SAMPLE && is_odd_spell(middle(&near_middle), packets) {
            let (quarter, reach) = (packets.len() / 4, (packets.len() / 4).min(SAMPLE * 3));
            near_middle = sends(packets.slice(quarter - reach..quarter + reach)).collect();
            is_all = false;
        }
        if near_middle.len() < SAMPLE / 2 && margin > 0 {
            near_middle = sends(packets).take(SAMPLE * 64).collect();
        }
        if near_middle.len() < FEWEST_SENDS {
            return None;
        }
        let tick = Self::strongest(packets, &near_middle, is_all)?;
        let least_state = if is_encrypted {
            LEAST_SURE_STATE
        } else {
            LEAST_STATE
        };
        Some(subdivided(middle(&near_middle), tick, least_state).unwrap_or(tick))
    }

    /// The beat that stands out most. It may be that of heavy ticks among lighter ones. With `is_all`, `near_middle` has every send.
    fn strongest(packets: Packets, near_middle: &[Send], is_all: bool) -> Option<Self> {
        // Acknowledgements that no decoder marked are small beside the state that ticks carry.
        let from_size = |least: u32, fewer_than: usize| {
            let large = || {
                near_middle
                    .iter()
                    .copied()
                    .filter(|send| send.bytes >= least)
            };
            (FEWEST_SENDS..fewer_than)
                .contains(&large().count())
                .then(|| (least, strongest_beat(&large().collect::<Vec<_>>())))
        };
        let tick_from_size = |least: u32, period: Nanos| match is_all {
            true => follow(
                near_middle
                    .iter()
                    .copied()
                    .filter(|send| send.bytes >= least),
                period,
            ),
            false => follow(sends(packets).filter(|send| send.bytes >= least), period),
        };
        if let Some((least, (period, CLEAR_BEAT..))) =
            from_size(LEAST_STATE, (near_middle.len() * 9).div_ceil(10))
        {
            return tick_from_size(least, period);
        }
        if let Some(tick) = on_grid(middle(near_middle)) {
            return Some(tick);
        }
        let (period, strength) = strongest_beat(near_middle);
        if strength < CLEAR_BEAT {
            let typical = quantile(
                &mut middle(near_middle)
                    .iter()
                    .map(|send| send.bytes)
                    .collect::<Vec<_>>(),
                0.8,
            )?;
            if let Some((least, beat)) = from_size(typical / 2, near_middle.len())
                .filter(|(_, beat)| beat.1 > strength + CLEARER_BY)
            {
                return tick_from_size(least, beat.0);
            }
        }
        // A timer that fires on frame boundaries has two gaps, whose pattern repeats only every few ticks.
        let is_pattern = |tick: &Tick| tick.hz * seconds(period) > SENDS_IN_A_PATTERN;
        // Where no gap is that short, their mean is not.
        let is_short =
            |it: &[Send]| ((it[1].time - it[0].time) as f64) * SENDS_IN_A_PATTERN < period as f64;
        let may_be_pattern = near_middle.windows(2).any(is_short);
        match may_be_pattern
            .then(|| evenly_spaced(near_middle, SPREAD_ON_FRAMES))
            .flatten()
            .filter(is_pattern)
        {
            None if strength >= FAINT_BEAT => tick_from_size(0, period),
            None => evenly_spaced(near_middle, SPREAD_WHEN_BLURRED),
            tick => tick,
        }
    }
}

/// Whether the link keeps one pace a quarter and three quarters of the way through, and another in the sample.
fn is_odd_spell(sample: &[Send], packets: Packets) -> bool {
    const SENDS: usize = 24;
    const SAME_PACE: std::ops::Range<f64> = 0.87..1.15;
    let pace = |sends: &[Send]| median(&mut gaps_between(sends)).unwrap_or(0) as f64;
    let pace_at = |quarters: usize| {
        let rest = packets.slice(packets.len() * quarters / 4..packets.len());
        pace(&Vec::from_iter(sends(rest).take(SENDS)))
    };
    let early = pace_at(1);
    !SAME_PACE.contains(&(pace(sample) / early)) && SAME_PACE.contains(&(pace_at(3) / early))
}

/// The quicker tick of a sender whose `beat` is only that of every second, third or later tick, on which it sends more.
fn subdivided(sends: &[Send], beat: Tick, least_state: u32) -> Option<Tick> {
    const MOST_PARTS: usize = 10;
    /// Most senders send nothing but their ticks.
    const LEAST_SENDS_A_BEAT: f64 = 1.12;
    let period = from_seconds(1.0 / beat.hz);
    if (sends.len() as f64)
        < LEAST_SENDS_A_BEAT * seconds(sends.last()?.time - sends[0].time) * beat.hz
    {
        return None;
    }
    let mut beats = between_beats(sends, period);
    beats
        .iter_mut()
        .for_each(|it| it.retain(|send| send.1 >= least_state));
    let parts = (2..=MOST_PARTS).find(|&parts| lies_on_parts(&beats, parts));
    let hz = parts
        .map(|parts| beat.hz * parts as f64)
        .or_else(|| of_usual_size(sends, beat))?;
    Some(Tick {
        hz,
        packets_per_tick: (beat.packets_per_tick * beat.hz / hz).max(1.0),
        ..beat
    })
}

/// For each two heavy sends that are a period apart, those between them: how far along each is, and its bytes.
fn between_beats(sends: &[Send], period: Nanos) -> Vec<Vec<(f64, u32)>> {
    let heaviest = |from: usize, range: std::ops::Range<Nanos>, due: Nanos| {
        let near = (from..sends.len())
            .take_while(|&at| sends[at].time < range.end)
            .filter(|&at| sends[at].time >= range.start);
        // Among sends of about one size, the one that is most on time.
        let most = near.clone().map(|at| sends[at].bytes).max()?;
        near.filter(|&at| sends[at].bytes >= most / 3 * 2)
            .min_by_key(|&at| (sends[at].time - due).abs())
    };
    let (mut beats, mut start) = (Vec::new(), None);
    let mut from = 0;
    while from < sends.len() {
        let time = sends[from].time;
        let Some(first) = start
            .take()
            .or_else(|| heaviest(from, time..time + period, time))
        else {
            break;
        };
        let due = sends[first].time + period;
        start = heaviest(first + 1, due - period / 5..due + period / 5, due);
        from = start.unwrap_or(first + 1);
        if let Some(last) = start {
            let along = |it: &Send| {
                (it.time - sends[first].time) as f64 / (sends[last].time - sends[first].time) as f64
            };
            beats.push(
                sends[first + 1..last]
                    .iter()
                    .map(|it| (along(it), it.bytes))
                    .collect(),
            );
        }
    }
    beats
}

/// Whether the sends between the beats cut them into so many equal parts. Acknowledgements, and messages on a timer of
/// their own, fall anywhere.
fn lies_on_parts(beats: &[Vec<(f64, u32)>], parts: usize) -> bool {
    const FEWEST_BEATS: usize = 6;
    /// In parts: how far the sends of one place may be off in the mean, and how far most of all.
    const MOST_BIAS: f64 = 0.12;
    const MOST_SCATTER: f64 = 0.1;
    /// A sender with news on fewer of the ticks between may as well have another timer.
    const LEAST_FILLED: f64 = 0.15;
    let (mut places, mut close, mut all) = (vec![(0, 0.0); parts + 1], 0, 0);
    let complete = beats.iter().filter(|it| it.len() == parts - 1).count();
    let is_complete = share(complete, beats.len()) >= 0.7;
    // One acknowledgement for each tick may be halfway by chance.
    let least_bytes = if parts == 2 && is_complete {
        LEAST_SURE_STATE
    } else {
        0
    };
    for &(along, bytes) in beats.iter().flatten() {
        if bytes >= least_bytes {
            let place = along * parts as f64;
            let (count, bias) = &mut places[place.round() as usize];
            (*count, *bias) = (*count + 1, *bias + place - place.round());
            (close, all) = (
                close + usize::from((place - place.round()).abs() <= MOST_SCATTER),
                all + 1,
            );
        }
    }
    let is_filled = |&(count, bias): &(usize, f64)| {
        count >= FEWEST_BEATS
            && share(count, beats.len()) >= LEAST_FILLED
            && (bias / count as f64).abs() <= MOST_BIAS
    };
    places[1..parts].iter().all(is_filled) && (is_complete || share(close, all) >= 0.75)
}

/// The rate of the sends of the commonest size, if they are state, keep an even pace, and are several to a beat.
fn of_usual_size(sends: &[Send], beat: Tick) -> Option<f64> {
    let usual = median(&mut sends.iter().map(|it| it.bytes).collect::<Vec<_>>())
        .filter(|&it| it >= LEAST_SURE_STATE)?;
    let alike: Vec<Send> = sends
        .iter()
        .copied()
        .filter(|it| (usual / 3 * 2..=usual / 2 * 3).contains(&it.bytes))
        .collect();
    // Where all are alike, the beat is no heavier message's: several players' ticks share one link.
    let beats = seconds(sends.last()?.time - sends[0].time) * beat.hz;
    if ((sends.len() - alike.len()) as f64) < beats / 2.0 {
        return None;
    }
    let mut gaps = gaps_between(&alike);
    let gap = median(&mut gaps)?;
    // A long gap is a tick whose send went out together with another.
    let ticks: Nanos = gaps
        .iter()
        .map(|&it| {
            if it < gap * 7 / 4 {
                1
            } else {
                (it + gap / 2) / gap
            }
        })
        .sum();
    let parts = ticks as f64 / seconds(gaps.iter().sum()) / beat.hz;
    let is_whole = parts > 1.5 && (parts / parts.round() - 1.0).abs() < 0.06;
    (is_whole && evenly_spaced(&alike, SPREAD_WHEN_BLURRED).is_some())
        .then(|| beat.hz * parts.round())
}

fn middle(sends: &[Send]) -> &[Send] {
    let start = sends.len().saturating_sub(SAMPLE) / 2;
    &sends[start..sends.len().min(start + SAMPLE)]
}

fn gaps_between(sends: &[Send]) -> Vec<Nanos> {
    sends
        .windows(2)
        .map(|pair| pair[1].time - pair[0].time)
        .collect()
}

fn mean_packets(sends: &[Send]) -> f64 {
    sends
        .iter()
        .map(|send| f64::from(send.packets))
        .sum::<f64>()
        / sends.len() as f64
}

/// The tick of a sender whose gaps differ, but are all whole numbers of one step. If its sends keep an even pace
/// over time, its timer rides on a coarser one, and that pace is the tick. If they do not, it skips ticks of one step.
fn on_grid(sends: &[Send]) -> Option<Tick> {
    /// By chance, a third of all gaps lie within a sixth of a step of a whole number.
    const LEAST_ON_GRID: f64 = 0.9;
    /// The tick of a 250 Hz loop.
    const SHORTEST_STEP: Nanos = 4 * crate::base::units::MILLISECOND;
    /// A pause of more steps says nothing of the grid.
    const MOST_STEPS: Nanos = 8;
    let gaps = gaps_between(sends);
    let usual = median(&mut gaps.clone())?;
    let share_of = |test: &dyn Fn(Nanos) -> bool| {
        share(gaps.iter().filter(|&&gap| test(gap)).count(), gaps.len())
    };
    let steps = |gap: Nanos, step: Nanos| (gap + step / 2) / step;
    let is_on_grid = |gap: Nanos, step: Nanos| {
        steps(gap, step) > 0 && (gap - steps(gap, step) * step).abs() <= step / 6
    };
    let mut candidates = (1..=4)
        .map(|parts| usual / parts)
        .filter(|&step| (SHORTEST_STEP..SECOND).contains(&step));
    let step = candidates.find(|&step| {
        share_of(&|gap| is_on_grid(gap, step) || gap > MOST_STEPS * step) >= LEAST_ON_GRID
    })?;

    let exact: Vec<Nanos> = gaps
        .iter()
        .copied()
        .filter(|&gap| is_on_grid(gap, step) && gap <= MOST_STEPS * step)
        .collect();
    let step = exact.iter().sum::<Nanos>()
        / exact
            .iter()
            .map(|&gap| steps(gap, step))
            .sum::<Nanos>()
            .max(1);
    let tick = |period: Nanos, miss: &dyn Fn(Nanos) -> Nanos| Tick {
        hz: SECOND as f64 / period as f64,
        jitter_ms: millis(exact.iter().map(|&gap| miss(gap)).sum()) / exact.len() as f64,
        packets_per_tick: mean_packets(sends),
    };
    if exact.len() < FEWEST_SENDS * 3 {
        return None;
    }
    // Fewer odd gaps are lost packets, unless the grid is the timer of Windows, which a 60 Hz loop misses that seldom.
    const WINDOWS_TIMER: Nanos = SECOND / 64;
    let fewest_odd = if (step - WINDOWS_TIMER).abs() < WINDOWS_TIMER / 200 {
        0.03
    } else {
        0.15
    };
    if share_of(&|gap| steps(gap, step) != steps(usual, step)) >= fewest_odd
        && keeps_pace(&exact, step)
        && !has_slower_beat(sends, usual, step)
    {
        let period = exact.iter().sum::<Nanos>() / exact.len() as Nanos;
        return Some(tick(period, &|gap| (gap - period).abs()));
    }
    // It must show that it can send on two steps in a row.
    let skips = steps(usual, step) > 1
        && share_of(&|gap| steps(gap, step) == 1) >= 0.05
        && !has_slower_beat(sends, usual, step);
    skips.then(|| tick(step, &|gap| (gap - steps(gap, step) * step).abs()))
}

/// Whether sends stay within a step or so of an even pace, as a timer's do. Skipped ticks would drift further.
fn keeps_pace(gaps: &[Nanos], step: Nanos) -> bool {
    const STRETCH: usize = 64;
    const MOST_DRIFT_PERCENT: Nanos = 150;
    let mean_of = |gaps: &[Nanos]| gaps.iter().sum::<Nanos>() / gaps.len() as Nanos;
    let overall = mean_of(gaps);
    let is_even = |gaps: &&[Nanos]| {
        let mean = mean_of(gaps);
        let (mut drift, mut earliest, mut latest) = (0, 0, 0);
        for gap in *gaps {
            drift += gap - mean;
            earliest = earliest.min(drift);
            latest = latest.max(drift);
        }
        // A burst of loss leaves even stretches too, but each at its own pace.
        latest - earliest <= step * MOST_DRIFT_PERCENT / 100
            && (mean - overall).abs() <= overall / 30
    };
    let stretches = || gaps.chunks_exact(STRETCH.min(gaps.len()));
    stretches().filter(is_even).count() * 3 >= stretches().count() * 2
}

/// Whether there is a send at nearly every `usual` gap, so that those in between are another message on top.
fn has_slower_beat(sends: &[Send], usual: Nanos, step: Nanos) -> bool {
    let mut beats = 0;
    let mut last = sends[0].time;
    let mut missed = 0;
    for send in &sends[1..] {
        if send.time - last > usual - step / 2 {
            missed += usize::from(send.time - last > usual + step / 2);
            beats += 1;
            last = send.time;
        }
    }
    usual > step * 3 / 2 && missed <= 1 + beats / 50 && beats * 3 > sends.len() * 2
}

/// The shortest period after which a send is followed by another far more often than by chance, and by how much.
fn strongest_beat(sends: &[Send]) -> (Nanos, f64) {
    const MAX_SENDS_A_TICK: usize = 5;
    let sends = middle(sends);
    let mut gaps = gaps_between(sends);
    let usual = median(&mut gaps).unwrap_or(1);
    let is_near = |gap: Nanos, period: Nanos| (gap - period).abs() <= period / 8;
    let regular =
        gaps.iter().filter(|&&gap| is_near(gap, usual)).count() as f64 / gaps.len() as f64;
    if regular >= 0.85 {
        return (usual, regular);
    }
    let longest = usual.saturating_mul(8).saturating_add(SECOND / 4);
    let mean_gap =
        gaps.iter().map(|&gap| gap.min(longest)).sum::<Nanos>() as f64 / gaps.len() as f64;
    let mut distances: Vec<Nanos> = (1..=MAX_SENDS_A_TICK)
        .flat_map(|step| {
            sends
                .iter()
                .zip(&sends[step.min(sends.len())..])
                .map(|(a, b)| b.time - a.time)
        })
        .collect();
    distances.sort_unstable();
    let judge = |period: Nanos| {
        let tolerance = (period / 8).min(mean_gap as Nanos / 6);
        let near = &distances[distances.partition_point(|&it| it < period - tolerance)
            ..distances.partition_point(|&it| it <= period + tolerance)];
        let chance = 2.0 * tolerance as f64 / mean_gap;
        (
            near[near.len() / 2],
            (near.len() as f64 / gaps.len() as f64 - chance) / (1.0 - chance),
        )
    };
    let candidates: Vec<(Nanos, f64)> = distances
        .iter()
        .step_by((distances.len() / 60).max(1))
        .map(|&period| judge(period))
        .collect();
    let best = candidates
        .iter()
        .map(|&(_, strength)| strength)
        .fold(0.0, f64::max);
    let Some(&(first, _)) = candidates
        .iter()
        .find(|(_, strength)| *strength >= 0.65 * best)
    else {
        return (usual, 0.0);
    };
    let same_peak = candidates
        .iter()
        .filter(|(period, _)| (first..first + first / 3).contains(period));
    same_peak
        .copied()
        .max_by(|a, b| a.1.total_cmp(&b.1))
        .unwrap_or((usual, 0.0))
}

/// Steps from each tick to the send nearest one period later. Extra sends are passed over, and missed ticks left out.
fn follow(mut sends: impl Iterator<Item = Send>, period: Nanos) -> Option<Tick> {
    let (mut steps, mut elapsed, mut off_beat, mut packets) = (0, 0, 0, 0);
    let (mut tick, mut nearest) = (sends.next()?, sends.next()?);
    let mut in_tick = tick.packets;
    let miss = |tick: Send, send: Send| (send.time - tick.time - period).abs();
    // A send that can never be nearer ends the last tick.
    for send in sends.chain([Send {
        time: crate::base::units::END_OF_TIME,
        packets: 0,
        bytes: 0,
    }]) {
        if miss(tick, send) < miss(tick, nearest) {
            in_tick += nearest.packets;
        } else {
            if miss(tick, nearest) <= period / 20 * 11 {
                steps += 1;
                elapsed += nearest.time - tick.time;
                off_beat += miss(tick, nearest);
                packets += u64::from(in_tick);
            }
            tick = nearest;
            in_tick = tick.packets;
        }
        nearest = send;
    }
    let steps = f64::from(steps);
    (steps >= 5.0).then(|| Tick {
        hz: steps * SECOND as f64 / elapsed as f64,
        jitter_ms: millis(off_beat) / steps,
        packets_per_tick: packets as f64 / steps,
    })
}

/// The network can blur a beat beyond finding, yet leave gaps far more even than those of chance events.
/// `spread` is how many times the short gaps the long ones may be.
fn evenly_spaced(sends: &[Send], spread: f64) -> Option<Tick> {
    let mut gaps = gaps_between(sends);
    let (short, usual, long) = (
        quantile(&mut gaps, 0.15)?,
        median(&mut gaps)?,
        quantile(&mut gaps, 0.85)?,
    );
    gaps.retain(|&gap| gap <= 3 * usual);
    let period = gaps.iter().sum::<Nanos>() / gaps.len() as Nanos;
    (long as f64 <= short as f64 * spread).then(|| Tick {
        hz: SECOND as f64 / period as f64,
        jitter_ms: millis(gaps.iter().map(|gap| (gap - period).abs()).sum::<Nanos>())
            / gaps.len() as f64,
        packets_per_tick: mean_packets(sends),
    })
}
