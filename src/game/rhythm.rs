//! How steadily each link sends, from times and sizes alone.

use rayon::prelude::*;

use crate::base::units::{MILLISECOND, Nanos, SECOND, TimeRange};
use crate::capture::{Capture, Conversation, LinkId, Packet, Packets};

/// A payload this long was probably cut to fit the path.
const LARGE_PAYLOAD: u32 = 1000;
/// Packets closer than this are one send.
pub const BURST_GAP: Nanos = 2 * MILLISECOND;
/// A sender that pauses for longer than this, which is slower than about 2 Hz, starts a new run.
const LONGEST_STEADY_GAP: Nanos = 450 * MILLISECOND;
/// A second of large packets that passes either of these is as dense as a file transfer.
const MAX_SENDS_A_SECOND: u32 = 140;
const MAX_BYTES_A_SECOND: u64 = 750_000;
/// Just under the period of a 240 Hz loop. Quicker sends are paced by the network, not by a game.
const SHORTEST_BEAT: Nanos = 3800 * MILLISECOND / 1000;
/// A send is on the beat if its gap is within this share of the one before. By chance, a fifth are.
const BEAT_TOLERANCE_PERCENT: Nanos = 35;
/// Fewer packets show no rhythm.
pub(super) const FEWEST_PACKETS: u32 = 8;

/// A second, or a run of seconds, while it is counted.
#[derive(Clone, Copy, Default)]
struct SendCounts {
    start: Nanos,
    packets: u32,
    large: u32,
    sends: u32,
    bytes: u64,
}

impl SendCounts {
    fn starting(start: Nanos) -> Self {
        Self {
            start,
            ..Self::default()
        }
    }
}

/// How much and how steadily one link sends.
#[derive(Clone, Copy, Default)]
pub(super) struct Rhythm {
    /// Packets with data, and their payload bytes.
    pub packets: u32,
    pub bytes: u64,
    pub sends: u32,
    sends_on_beat: u32,
    /// Sends whose last packet was shorter than the longest before it, as a tick's state leaves them.
    ragged_sends: u32,
    /// Time in runs of sends without a pause.
    pub steady: Nanos,
    /// The part of `steady` in which most packets were large.
    pub large: Nanos,
    /// The part of `large` that was as dense as a file transfer.
    dense: Nanos,
}

impl Rhythm {
    /// Runs shorter than `shortest_run` are not steady.
    pub(super) fn of(packets: Packets, shortest_run: Nanos) -> Self {
        let mut listener = RhythmBuilder {
            shortest_run,
            ..RhythmBuilder::default()
        };
        for packet in packets.iter().filter(|packet| packet.carries_data()) {
            listener.hear(packet);
        }
        listener.end_run();
        listener.rhythm
    }

    pub(super) fn keeps_beat(&self) -> bool {
        self.sends >= FEWEST_PACKETS && self.sends_on_beat * 2 >= self.sends
    }

    pub(super) fn is_ragged(&self) -> bool {
        self.ragged_sends * 2 >= self.sends
    }

    pub(super) fn is_mostly_large(&self) -> bool {
        self.large * 10 > self.steady * 7
    }

    pub(super) fn is_mostly_dense(&self) -> bool {
        self.dense * 4 > self.steady * 3
    }

    pub(super) fn mean_payload(&self) -> u64 {
        self.bytes / u64::from(self.packets.max(1))
    }
}

/// Works out one link's [`Rhythm`].
#[derive(Default)]
struct RhythmBuilder {
    rhythm: Rhythm,
    shortest_run: Nanos,
    last_packet: Nanos,
    last_payload: u32,
    longest_payload: u32,
    last_send: Nanos,
    last_send_gap: Nanos,
    run: SendCounts,
    second: SendCounts,
    run_large: Nanos,
    run_dense: Nanos,
}

impl RhythmBuilder {
    #[inline]
    fn hear(&mut self, packet: Packet) {
        let gap = packet.time - self.last_packet;
        let is_first = self.rhythm.packets == 0;
        if is_first || gap > LONGEST_STEADY_GAP {
            self.end_run();
            self.run = SendCounts::starting(packet.time);
            self.second = self.run;
        } else if packet.time - self.second.start >= SECOND {
            self.end_second(packet.time);
        }
        if is_first || gap > BURST_GAP {
            self.begin_send(packet.time);
        }
        let payload = packet.payload_len();
        self.second.packets += 1;
        self.second.large += u32::from(payload >= LARGE_PAYLOAD);
        self.second.bytes += u64::from(payload);
        self.last_packet = packet.time;
        self.last_payload = payload;
        self.longest_payload = self.longest_payload.max(payload);
        self.rhythm.packets += 1;
    }

    #[inline]
    fn begin_send(&mut self, time: Nanos) {
        let gap = time - self.last_send;
        let is_on_beat = (SHORTEST_BEAT..=LONGEST_STEADY_GAP).contains(&gap)
            && (gap - self.last_send_gap).abs() <= gap * BEAT_TOLERANCE_PERCENT / 100;
        self.rhythm.sends_on_beat += u32::from(is_on_beat);
        self.rhythm.ragged_sends += u32::from(self.last_payload < self.longest_payload);
        self.second.sends += 1;
        self.last_send = time;
        self.last_send_gap = gap;
    }

    fn end_second(&mut self, now: Nanos) {
        let second = std::mem::replace(&mut self.second, SendCounts::starting(now));
        if u64::from(second.large) * 10 > u64::from(second.packets) * 6 {
            self.run_large += now - second.start;
            if second.sends > MAX_SENDS_A_SECOND
                || second.bytes > MAX_BYTES_A_SECOND
                || second.packets > second.sends * MAX_SENDS_A_SECOND
            {
                self.run_dense += now - second.start;
            }
        }
        self.run.packets += second.packets;
        self.rhythm.sends += second.sends;
        self.rhythm.bytes += second.bytes;
    }

    fn end_run(&mut self) {
        self.end_second(self.last_packet);
        let run = TimeRange::new(self.run.start, self.last_packet);
        let rhythm = &mut self.rhythm;
        if run.len() >= self.shortest_run && self.run.packets >= FEWEST_PACKETS {
            rhythm.steady += run.len();
            rhythm.large += self.run_large;
            rhythm.dense += self.run_dense;
        }
        self.run_large = 0;
        self.run_dense = 0;
    }
}

/// The rhythms of the links that have enough packets for one.
pub(super) struct Rhythms {
    slots: Vec<u32>,
    /// The first is that of all other links.
    rhythms: Vec<Rhythm>,
}

impl Rhythms {
    pub(super) fn of(&self, link: impl Into<Option<LinkId>>) -> &Rhythm {
        &self.rhythms[link
            .into()
            .map_or(0, |link| self.slots[link.index()] as usize)]
    }

    /// Of the first direction, and of the answer.
    pub(super) fn both(&self, conversation: &Conversation) -> [&Rhythm; 2] {
        [self.of(conversation.first), self.of(conversation.answer)]
    }
}

/// How long a link must send steadily to look like a game. Less in a capture that is itself short.
pub(super) fn needed_steadiness(capture: &Capture) -> Nanos {
    (capture.span().len() / 2).clamp(SECOND / 4, 3 * SECOND)
}

pub(super) fn measure(capture: &Capture) -> Rhythms {
    let shortest_run = needed_steadiness(capture) * 2 / 3;
    let mut slots = vec![0; capture.links.len()];
    let mut links = Vec::new();
    for (slot, packets) in slots.iter_mut().zip(capture.all_links()) {
        if packets.len() >= FEWEST_PACKETS as usize {
            links.push(packets);
            *slot = links.len() as u32;
        }
    }
    let mut rhythms = vec![Rhythm::default()];
    rhythms.par_extend(
        links
            .into_par_iter()
            .map(|packets| Rhythm::of(packets, shortest_run)),
    );
    Rhythms { slots, rhythms }
}
