//! How steadily each link sends, from times and sizes alone, and when its play starts and ends.

use crate::model::{Capture, LinkId, Packet};
use crate::units::{MILLISECOND, Nanos, SECOND, TimeRange};

/// A payload this long was probably cut to fit the path.
const LARGE_PAYLOAD: u32 = 1000;
/// Packets closer than this are one send.
pub const BURST_GAP: Nanos = 2 * MILLISECOND;
const LONGEST_STEADY_GAP: Nanos = 450 * MILLISECOND;
/// No game loop sends more often, or more, than this to one player.
const MAX_SENDS_A_SECOND: u32 = 140;
const MAX_BYTES_A_SECOND: u64 = 750_000;

#[derive(Clone, Copy, Default)]
struct Tally {
    start: Nanos,
    packets: u32,
    large: u32,
    sends: u32,
    bytes: u64,
}

#[derive(Clone, Copy, Default)]
pub struct Rhythm {
    /// Packets with data, and their payload bytes.
    pub packets: u32,
    pub bytes: u64,
    pub sends: u32,
    /// Time in runs of sends without a pause, bulk transfer aside.
    pub steady: Nanos,
    /// The part of `steady` in which nearly all packets were large.
    pub steady_but_large: Nanos,
    pub bulk: Nanos,
    /// From the first steady run to the last.
    pub steady_span: Option<TimeRange>,
    last: Nanos,
    run: Tally,
    second: Tally,
    run_bulk: Nanos,
    run_large: Nanos,
}

impl Rhythm {
    #[inline]
    fn add(&mut self, packet: &Packet, shortest_run: Nanos) {
        let gap = packet.time - self.last;
        if self.packets == 0 || gap > LONGEST_STEADY_GAP {
            self.end_run(shortest_run);
            self.run = Tally { start: packet.time, ..Tally::default() };
            self.second = self.run;
        } else if packet.time - self.second.start >= SECOND {
            self.end_second(packet.time);
        }
        let (payload, is_new_send) = (packet.payload_len(), u32::from(gap > BURST_GAP));
        self.second.packets += 1;
        self.second.large += u32::from(payload >= LARGE_PAYLOAD);
        self.second.sends += is_new_send;
        self.second.bytes += u64::from(payload);
        self.last = packet.time;
        self.packets += 1;
    }

    fn end_second(&mut self, now: Nanos) {
        let Tally { start, packets, large, sends, bytes } = self.second;
        let is_dense = sends > MAX_SENDS_A_SECOND || bytes > MAX_BYTES_A_SECOND;
        if is_dense && u64::from(large) * 10 > u64::from(packets) * 6 {
            self.run_bulk += now - start;
        } else if u64::from(large) * 10 > u64::from(packets) * 8 {
            self.run_large += now - start;
        }
        self.run.packets += packets;
        self.sends += sends;
        self.bytes += bytes;
        self.second = Tally { start: now, ..Tally::default() };
    }

    fn end_run(&mut self, shortest_run: Nanos) {
        self.end_second(self.last);
        let run = TimeRange::new(self.run.start, self.last);
        let (bulk, large) = (std::mem::take(&mut self.run_bulk), std::mem::take(&mut self.run_large));
        self.bulk += bulk;
        if run.len() - bulk >= shortest_run && self.run.packets >= 8 {
            self.steady += run.len() - bulk;
            self.steady_but_large += large;
            self.steady_span = Some(self.steady_span.map_or(run, |span| span.union(run)));
        }
    }
}

/// The rhythms of the links that have enough packets for one.
pub struct Rhythms {
    slots: Vec<u32>,
    rhythms: Vec<Rhythm>,
}

impl Rhythms {
    pub fn of(&self, link: impl Into<Option<LinkId>>) -> &Rhythm {
        &self.rhythms[link.into().map_or(0, |link| self.slots[link as usize] as usize)]
    }
}

/// How long a link must send steadily to look like a game. Less in a capture that is itself short.
pub fn needed_steadiness(capture: &Capture) -> Nanos {
    (capture.duration / 2).clamp(SECOND / 4, 3 * SECOND)
}

pub fn measure(capture: &Capture) -> Rhythms {
    const FEWEST_PACKETS: usize = 8;
    let mut count = 0;
    let mut slot = |link: LinkId| {
        let is_long = capture.packets_of(link).len() >= FEWEST_PACKETS;
        count += u32::from(is_long);
        if is_long { count } else { 0 }
    };
    let slots: Vec<u32> = (0..capture.links.len() as LinkId).map(&mut slot).collect();
    let mut rhythms = vec![Rhythm::default(); count as usize + 1];
    let shortest_run = needed_steadiness(capture) * 2 / 3;
    for packet in capture.packets.iter().filter(|packet| packet.carries_data()) {
        if let slot @ 1.. = slots[packet.link as usize] {
            rhythms[slot as usize].add(packet, shortest_run);
        }
    }
    rhythms.iter_mut().for_each(|rhythm| rhythm.end_run(shortest_run));
    Rhythms { slots, rhythms }
}

pub fn play(capture: &Capture, rhythms: &Rhythms, link: LinkId) -> TimeRange {
    let links = || capture.conversation_of(link).links();
    let steady = |link: LinkId| rhythms.of(link).steady_span;
    let whole = links().filter_map(|link| capture.packets_of(link).span()).reduce(TimeRange::union).unwrap_or_default();
    let mut play = steady(link).or_else(|| links().find_map(steady)).unwrap_or(whole);
    for link in links() {
        play.start =
            play.start.max(steady(link).and_then(|span| download_end(capture, link, whole.start, span)).unwrap_or(0));
    }
    play
}

/// A level download starts soon after the handshake, and sends far more than the game does later.
fn download_end(capture: &Capture, link: LinkId, opened: Nanos, steady: TimeRange) -> Option<Nanos> {
    const STEP: Nanos = 250 * MILLISECOND;
    const LATEST_START: Nanos = 5 * SECOND;
    const LONGEST_PAUSE: Nanos = 1500 * MILLISECOND;
    let packets = capture.packets_of(link);
    let late_span = TimeRange::new(steady.end - steady.len() / 4, steady.end);
    let late = packets.within(late_span);
    let probes = late.probes(16).map(|packet| f64::from(packet.ip_len()));
    let usual_len = probes.clone().sum::<f64>() / probes.count().max(1) as f64;
    let usual_packets = late.len() as f64 * STEP as f64 / late_span.len().max(STEP) as f64;

    let (mut end, mut step_start, mut count, mut bytes) = (None, opened, 0.0, 0.0);
    for packet in packets.iter() {
        if packet.time > end.map_or(opened + LATEST_START, |end| end + LONGEST_PAUSE) {
            break;
        }
        if packet.time >= step_start + STEP {
            (step_start, count, bytes) = (packet.time, 0.0, 0.0);
        }
        (count, bytes) = (count + 1.0, bytes + f64::from(packet.ip_len()));
        let is_flood = count > 1.5 * usual_packets && bytes > 3.0 * usual_packets * usual_len && bytes / count > 400.0;
        if is_flood {
            end = Some(step_start + STEP);
        }
    }
    end.filter(|&end| end < late_span.start)
}
