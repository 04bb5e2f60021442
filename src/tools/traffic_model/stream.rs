//! One sender's packets, drawn without end.

use fastrand::Rng;

use super::buckets::Buckets;
use super::model::{Model, ModelTransport, SenderModel};
use crate::base::units::{MICROSECOND, Nanos, SECOND, kbit, seconds};

/// The way in which one sender's packets are drawn.
#[derive(Clone, Debug)]
pub enum SendPattern {
    Levels(SenderModel),
    /// Sizes and gaps in microseconds, each drawn alone, as the 2001 generator did.
    Independent {
        sizes: Buckets,
        gaps: Buckets,
    },
    /// Each payload and the time to the next, played in a loop.
    Trace(Vec<(u32, Nanos)>),
}

/// What traffic is generated from.
#[derive(Clone, Debug)]
pub struct TrafficSource {
    pub transport: ModelTransport,
    pub ipv6: bool,
    pub port: u16,
    /// Every player talks to every other, and there is no server.
    pub is_mesh: bool,
    /// The server's, then the client's.
    pub patterns: [Option<SendPattern>; 2],
}

impl From<&Model> for TrafficSource {
    fn from(model: &Model) -> Self {
        let patterns = model
            .streams()
            .map(|stream| stream.cloned().map(SendPattern::Levels));
        Self {
            transport: model.transport,
            ipv6: model.ipv6,
            port: model.port,
            is_mesh: model.mesh,
            patterns,
        }
    }
}

impl TrafficSource {
    /// Of the packets that are written. Only TCP's options can make up a longer header.
    pub fn header_bytes(&self, sender: usize) -> u32 {
        let ip = if self.ipv6 { 40 } else { 20 };
        match (self.transport, &self.patterns[sender]) {
            (ModelTransport::Udp, _) => ip + 8,
            (ModelTransport::Tcp, Some(SendPattern::Levels(stream))) => {
                stream.header_bytes.clamp(ip + 20, ip + 60) / 4 * 4
            }
            (ModelTransport::Tcp, _) => ip + 20,
        }
    }

    /// One player's times and payload lengths, before `end`. The first player starts at 0, and the others within a second.
    pub fn packets(&self, sender: usize, player: u32, seed: u64, end: Nanos) -> ModelPackets<'_> {
        let mut random = Rng::with_seed(
            Rng::with_seed(seed).u64(..)
                ^ (u64::from(player) << 1 | sender as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15),
        );
        let start = if player == 0 {
            0
        } else {
            random.i64(0..SECOND / MICROSECOND) * MICROSECOND
        };
        let pattern = self.patterns[sender].as_ref();
        let mut walk = Walk::default();
        match pattern {
            Some(SendPattern::Levels(stream)) => {
                walk.level = stream.first_level.at(random.f64()) as usize;
                walk.seconds_left = stream.levels[walk.level].seconds;
                walk.habits = stream
                    .levels
                    .iter()
                    .map(|_| Habit {
                        turn: random.f64(),
                        owed_bursts: 0.5,
                        owed_packets: 0.5,
                    })
                    .collect();
            }
            Some(SendPattern::Trace(trace)) if player > 0 => {
                walk.level = random.usize(..trace.len())
            }
            _ => {}
        }
        ModelPackets {
            pattern,
            random,
            clock: start,
            end,
            walk,
            ready: Vec::new(),
            draws: Default::default(),
        }
    }

    /// One player's mean kbit/s and pkt/s, over a fixed trial.
    pub fn rates(&self, sender: usize) -> (f64, f64) {
        const MAX_PACKETS: usize = 500_000;
        let trial = 600 * SECOND;
        let (mut packets, mut bytes, mut last) = (0, 0, 0);
        for (time, payload) in self.packets(sender, 0, 0, trial).take(MAX_PACKETS) {
            (packets, bytes, last) = (
                packets + 1,
                bytes + u64::from(payload + self.header_bytes(sender)),
                time,
            );
        }
        let elapsed = seconds(if packets == MAX_PACKETS {
            last.max(1)
        } else {
            trial
        });
        (kbit(bytes as f64) / elapsed, packets as f64 / elapsed)
    }
}

#[derive(Default)]
struct Walk {
    /// For a trace, the position in it.
    level: usize,
    seconds_left: u32,
    last_burst: Option<Nanos>,
    habits: Vec<Habit>,
}

/// What a level carries from one visit to the next, so that its shares come right within a few visits.
struct Habit {
    turn: f64,
    owed_bursts: f64,
    owed_packets: f64,
}

/// Adds or takes one packet a burst, toward `wanted` in all. No burst is emptied. Returns the new sum.
fn adjust(bursts: &mut [u32], wanted: u32) -> u64 {
    let mut sum = bursts
        .iter()
        .map(|&packets| u64::from(packets))
        .sum::<u64>();
    let wanted = u64::from(wanted);
    for packets in bursts {
        if sum < wanted {
            (*packets, sum) = (*packets + 1, sum + 1);
        } else if sum > wanted && *packets > 1 {
            (*packets, sum) = (*packets - 1, sum - 1);
        }
    }
    sum
}

/// An iterator over one sender's generated packets.
pub struct ModelPackets<'a> {
    pattern: Option<&'a SendPattern>,
    random: Rng,
    clock: Nanos,
    end: Nanos,
    walk: Walk,
    /// The current second's packets, the last first.
    ready: Vec<(Nanos, u32)>,
    draws: [Vec<u32>; 4],
}

impl ModelPackets<'_> {
    fn draw_second(&mut self, stream: &SenderModel) {
        /// Steps of this size fill the unit interval more evenly than any others.
        const GOLDEN_STEP: f64 = 0.618_033_988_749_895;
        const LEAN: f64 = 0.3;
        let Self {
            walk,
            random,
            draws: [gaps, bursts, sizes, spare],
            ..
        } = self;
        let (level, habit) = (&stream.levels[walk.level], &mut walk.habits[walk.level]);
        habit.owed_bursts += level.bursts_per_s;
        let count = habit.owed_bursts as usize;
        habit.owed_bursts -= count as f64;
        level.gap_us.draw(count, random, gaps);
        level.packets_per_burst.draw(count, random, bursts);
        // Left to chance, a steady sender would come out far less steady.
        if let Some(packets_per_s) = level.packets_per_s {
            habit.owed_packets += packets_per_s;
            habit.owed_packets -= adjust(bursts, habit.owed_packets as u32) as f64;
        }
        let packets = bursts.iter().map(|&packets| packets as usize).sum();
        level.payload_bytes.draw(packets, random, sizes);
        // A level's seconds were chosen for their like sums. So a second with a packet more has smaller ones.
        if let Some(packets_per_s) = level.packets_per_s {
            let header = f64::from(stream.header_bytes);
            let wanted = (level.payload_bytes.mean() + header) * packets_per_s;
            let excess = |sizes: &[u32]| {
                sizes
                    .iter()
                    .map(|&size| f64::from(size) + header)
                    .sum::<f64>()
                    - wanted
            };
            level.payload_bytes.draw_leaning(
                packets,
                -LEAN * excess(sizes).signum(),
                random,
                spare,
            );
            if excess(spare).abs() < excess(sizes).abs() {
                std::mem::swap(sizes, spare);
            }
        }
        // Gaps keep their length, unless the second's bursts would then spill into the next.
        let (start, last_moment) = (self.clock, self.clock + SECOND - MICROSECOND);
        if let Some(first) = gaps.first_mut() {
            *first = (walk
                .last_burst
                .map_or(0, |last| (last - start) / MICROSECOND + Nanos::from(*first))
                .max(0)) as u32;
        }
        let squeeze = (0.998e6 / gaps.iter().map(|&gap| f64::from(gap)).sum::<f64>()).min(1.0);
        let (mut offset, mut time, mut sizes) = (0.0, start, sizes.iter());
        for (&gap, &packets) in gaps.iter().zip(bursts.iter()) {
            offset += f64::from(gap) * squeeze;
            time = time
                .max(start + offset as Nanos * MICROSECOND)
                .min(last_moment);
            walk.last_burst = Some(time);
            for &size in sizes.by_ref().take(packets as usize) {
                self.ready.push((time, size));
                time = (time + Nanos::from(stream.spacing_us) * MICROSECOND).min(last_moment);
            }
        }
        self.ready.reverse();
        self.clock += SECOND;
        walk.seconds_left -= 1;
        if walk.seconds_left == 0 {
            habit.turn = (habit.turn + GOLDEN_STEP).fract();
            walk.level = level.next_level.at(habit.turn) as usize;
            walk.seconds_left = stream.levels[walk.level].seconds;
        }
    }
}

impl Iterator for ModelPackets<'_> {
    type Item = (Nanos, u32);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let now = self.clock;
        let packet = match self.pattern? {
            SendPattern::Levels(stream) => {
                while self.ready.is_empty() && self.clock < self.end {
                    self.draw_second(stream);
                }
                self.ready.pop()?
            }
            SendPattern::Independent { sizes, gaps } => {
                self.clock += Nanos::from(gaps.at(self.random.f64())) * MICROSECOND;
                (now, sizes.at(self.random.f64()))
            }
            SendPattern::Trace(trace) => {
                let (size, gap) = trace[self.walk.level];
                (self.clock, self.walk.level) = (now + gap, (self.walk.level + 1) % trace.len());
                (now, size)
            }
        };
        (packet.0 < self.end).then_some(packet)
    }
}

/// Several senders' packets in time order, each with its sender's position.
pub(super) fn merged<'a>(
    mut senders: Vec<ModelPackets<'a>>,
) -> impl Iterator<Item = (Nanos, usize, u32)> + 'a {
    use std::cmp::Reverse;
    use std::collections::binary_heap::{BinaryHeap, PeekMut};
    let first = |(sender, packets): (usize, &mut ModelPackets)| {
        packets
            .next()
            .map(|(time, size)| Reverse((time, sender, size)))
    };
    let mut next: BinaryHeap<_> = senders.iter_mut().enumerate().filter_map(first).collect();
    std::iter::from_fn(move || {
        let mut soonest = next.peek_mut()?;
        let packet @ (_, sender, _) = soonest.0;
        match senders[sender].next() {
            Some((time, size)) => soonest.0 = (time, sender, size),
            None => drop(PeekMut::pop(soonest)),
        }
        Some(packet)
    })
}
