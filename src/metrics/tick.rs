//! How often a sender's loop runs, whatever else it sends in between.

use crate::game::BURST_GAP;
use crate::model::Packets;
use crate::protocol::Marks;
use crate::units::{Nanos, SECOND, median, millis, quantile};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tick {
    pub hz: f64,
    /// The mean distance of a tick from one period after the last.
    pub jitter_ms: f64,
    pub packets_per_tick: f64,
}

/// Packets that left together.
#[derive(Clone, Copy)]
pub struct Send {
    pub time: Nanos,
    pub packets: u32,
    pub bytes: u32,
}

/// A link's new data, grouped into sends.
pub fn sends(packets: Packets) -> impl Iterator<Item = Send> + Clone {
    let mut data = packets.iter().filter(|packet| packet.carries_data() && !packet.marks().contains(Marks::RESEND));
    let mut upcoming = data.next();
    std::iter::from_fn(move || {
        let mut packet = upcoming?;
        let mut send = Send { time: packet.time, packets: 0, bytes: 0 };
        loop {
            (send.packets, send.bytes) = (send.packets + 1, send.bytes.saturating_add(packet.payload_len()));
            // TCP paces the segments of one long message.
            let is_full_segment = packet.is_tcp() && packet.payload_len() >= 1200;
            let ends_at = packet.time + if is_full_segment { 3 * BURST_GAP } else { BURST_GAP };
            upcoming = data.next();
            match upcoming {
                Some(next) if next.time <= ends_at => packet = next,
                _ => return Some(send),
            }
        }
    })
}

const FEWEST_SENDS: usize = 8;
/// The period is guessed from this many sends in the middle, then measured on all.
const SAMPLE: usize = 256;
const CLEAR_BEAT: f64 = 0.7;

impl Tick {
    pub fn measure(packets: Packets) -> Option<Self> {
        // Enough packets for the sample, unless the middle is one long burst or all acknowledgements.
        let margin = packets.len().saturating_sub(SAMPLE * 6) / 2;
        let mut near_middle: Vec<Send> = sends(packets.slice(margin..packets.len() - margin)).collect();
        if near_middle.len() < SAMPLE / 2 && margin > 0 {
            near_middle = sends(packets).take(SAMPLE * 64).collect();
        }
        if near_middle.len() < FEWEST_SENDS {
            return None;
        }
        let beat = strongest_beat(&near_middle);
        if beat.1 < CLEAR_BEAT {
            // Acknowledgements that no decoder marked are small beside the state that ticks carry.
            let typical = quantile(&mut middle(&near_middle).iter().map(|send| send.bytes).collect::<Vec<_>>(), 0.8)?;
            let is_large = move |send: &Send| send.bytes >= typical / 2;
            let large: Vec<Send> = near_middle.iter().copied().filter(is_large).collect();
            let large_beat = if (FEWEST_SENDS..near_middle.len()).contains(&large.len()) {
                strongest_beat(&large)
            } else {
                (0, 0.0)
            };
            if large_beat.1 > beat.1 + 0.15 {
                return follow(sends(packets).filter(is_large), large_beat.0);
            }
        }
        if beat.1 >= 0.25 { follow(sends(packets), beat.0) } else { blurred(&near_middle) }
    }
}

fn middle(sends: &[Send]) -> &[Send] {
    let start = sends.len().saturating_sub(SAMPLE) / 2;
    &sends[start..sends.len().min(start + SAMPLE)]
}

/// The shortest period after which a send is followed by another far more often than by chance, and by how much.
fn strongest_beat(sends: &[Send]) -> (Nanos, f64) {
    const MAX_SENDS_A_TICK: usize = 5;
    let sends = middle(sends);
    let mut gaps: Vec<Nanos> = sends.windows(2).map(|pair| pair[1].time - pair[0].time).collect();
    let usual = median(&mut gaps).unwrap_or(1);
    let is_near = |gap: Nanos, period: Nanos| (gap - period).abs() <= period / 8;
    let regular = gaps.iter().filter(|&&gap| is_near(gap, usual)).count() as f64 / gaps.len() as f64;
    if regular >= 0.85 {
        return (usual, regular);
    }
    let mean_gap = gaps.iter().map(|&gap| gap.min(8 * usual + SECOND / 4)).sum::<Nanos>() as f64 / gaps.len() as f64;
    let mut distances: Vec<Nanos> = (1..=MAX_SENDS_A_TICK)
        .flat_map(|step| sends.iter().zip(&sends[step.min(sends.len())..]).map(|(a, b)| b.time - a.time))
        .collect();
    distances.sort_unstable();
    let judge = |period: Nanos| {
        let tolerance = (period / 8).min(mean_gap as Nanos / 6);
        let near = &distances[distances.partition_point(|&it| it < period - tolerance)
            ..distances.partition_point(|&it| it <= period + tolerance)];
        let chance = 2.0 * tolerance as f64 / mean_gap;
        (near[near.len() / 2], (near.len() as f64 / gaps.len() as f64 - chance) / (1.0 - chance))
    };
    let candidates: Vec<(Nanos, f64)> =
        distances.iter().step_by((distances.len() / 60).max(1)).map(|&period| judge(period)).collect();
    let best = candidates.iter().map(|&(_, strength)| strength).fold(0.0, f64::max);
    let Some(&(first, _)) = candidates.iter().find(|(_, strength)| *strength >= 0.65 * best) else {
        return (usual, 0.0);
    };
    let same_peak = candidates.iter().filter(|(period, _)| (first..first + first / 3).contains(period));
    same_peak.copied().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or((usual, 0.0))
}

/// Steps from each tick to the send nearest one period later. Extra sends are passed over, and missed ticks left out.
fn follow(mut sends: impl Iterator<Item = Send>, period: Nanos) -> Option<Tick> {
    let (mut steps, mut elapsed, mut off_beat, mut packets) = (0, 0, 0, 0);
    let (mut tick, mut upcoming) = (sends.next()?, sends.next());
    while let Some(mut next) = upcoming {
        let miss = |send: Send| (send.time - tick.time - period).abs();
        let mut in_tick = tick.packets;
        upcoming = sends.next();
        while let Some(nearer) = upcoming.filter(|&later| miss(later) < miss(next)) {
            (in_tick, next, upcoming) = (in_tick + next.packets, nearer, sends.next());
        }
        if miss(next) <= period * 11 / 20 {
            steps += 1;
            elapsed += next.time - tick.time;
            off_beat += miss(next);
            packets += u64::from(in_tick);
        }
        tick = next;
    }
    let steps = f64::from(steps);
    (steps >= 5.0).then(|| Tick {
        hz: steps * SECOND as f64 / elapsed as f64,
        jitter_ms: millis(off_beat) / steps,
        packets_per_tick: packets as f64 / steps,
    })
}

/// The network can blur a beat beyond finding, yet leave gaps far more even than those of chance events.
fn blurred(sends: &[Send]) -> Option<Tick> {
    let mut gaps: Vec<Nanos> = sends.windows(2).map(|pair| pair[1].time - pair[0].time).collect();
    let (short, usual, long) = (quantile(&mut gaps, 0.15)?, median(&mut gaps)?, quantile(&mut gaps, 0.85)?);
    gaps.retain(|&gap| gap <= 3 * usual);
    let period = gaps.iter().sum::<Nanos>() / gaps.len() as Nanos;
    (long <= short * 7 / 2).then(|| Tick {
        hz: SECOND as f64 / period as f64,
        jitter_ms: millis(gaps.iter().map(|gap| (gap - period).abs()).sum::<Nanos>()) / gaps.len() as f64,
        packets_per_tick: sends.iter().map(|send| f64::from(send.packets)).sum::<f64>() / sends.len() as f64,
    })
}
