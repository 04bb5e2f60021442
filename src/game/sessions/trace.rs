//! One walk over a link's packets, for all that sessions need to know of it.

use crate::base::units::{MILLISECOND, Nanos, SECOND, TimeRange};
use crate::capture::{ConnectionEvent, Packet, Packets};

/// A shorter silence is a hitch.
pub(super) const SHORTEST_PAUSE: Nanos = 2 * SECOND;
/// A shorter lull is part of play.
pub(super) const SHORTEST_IDLE: Nanos = 10 * SECOND;
/// The pace is taken over so many packets, since a ping and its answer go out close together.
const PACE_PACKETS: usize = 6;

/// What tells play from keep-alives in one match: a packet that is larger, or sent at a quicker pace.
#[derive(Clone, Copy)]
pub(super) struct KeepAliveLimits {
    payload: u32,
    gap: Nanos,
}

impl KeepAliveLimits {
    /// From the match's busiest link, so that idle is far below the others, and a slow game is still a game.
    pub(super) fn beside(payload_bytes_s: f64, packets_s: f64) -> Self {
        const FAR_BELOW_BYTES: f64 = 20.0;
        const FAR_BELOW_PACKETS: f64 = 4.0;
        let gap = (FAR_BELOW_PACKETS * SECOND as f64 / packets_s) as Nanos;
        Self {
            // From a bare ping with its tag, to a status line.
            payload: ((payload_bytes_s / FAR_BELOW_BYTES) as u32).clamp(32, 200),
            // Keep-alives go once or twice a second, and the slowest games tick twice.
            gap: gap.clamp(400 * MILLISECOND, 750 * MILLISECOND),
        }
    }
}

/// When one link paused, was lively, and opened or closed its connection.
#[derive(Default)]
pub(super) struct LinkTrace {
    pub pauses: Vec<TimeRange>,
    /// Runs of more than keep-alives.
    pub lively: Vec<TimeRange>,
    /// The first of each run of like events.
    pub events: Vec<(ConnectionEvent, Packet)>,
}

impl LinkTrace {
    pub(super) fn of(packets: Packets, limits: KeepAliveLimits) -> Self {
        let mut trace = Self::default();
        let mut last_time = packets.span().unwrap_or_default().start;
        let (mut recent, mut oldest) = ([Nanos::MIN / 2; PACE_PACKETS], 0);
        let (mut run, mut last_event) = (None::<TimeRange>, None);
        for packet in packets.iter() {
            let time = packet.time;
            if time - last_time >= SHORTEST_PAUSE {
                trace.pauses.push(TimeRange::new(last_time, time));
            }
            last_time = time;
            if let Some(event) = packet.event() {
                if last_event.replace(event) != Some(event) {
                    trace.events.push((event, packet));
                }
            } else if packet.carries_data() {
                last_event = None;
                let earlier = std::mem::replace(&mut recent[oldest], time);
                oldest = if oldest + 1 == PACE_PACKETS {
                    0
                } else {
                    oldest + 1
                };
                let is_quick = time - earlier < PACE_PACKETS as Nanos * limits.gap;
                match &mut run {
                    _ if !is_quick && packet.payload_len() <= limits.payload => {}
                    Some(run) if time - run.end < SHORTEST_IDLE => run.end = time,
                    _ => trace.lively.extend(run.replace(TimeRange::new(time, time))),
                }
            }
        }
        trace.lively.extend(run);
        trace
    }
}
