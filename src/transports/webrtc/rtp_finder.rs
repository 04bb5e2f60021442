//! Finds the RTP streams of a socket in all its packets. Voice often starts long after any sample.

use super::rtp;
use crate::base::bytes::be32;
use crate::transports::FlowPacket;

/// Streams that share a slot are still found, unless their packets strictly alternate.
const SLOTS: usize = 8;
/// So many packets in a row must count up. Other headers that look like RTP's do so once or twice by chance.
const STEPS: u8 = 4;
/// In ticks of RTP's clock: from 10 ms at 8 kHz to 120 ms at 48 kHz.
const FRAME_TICKS: std::ops::RangeInclusive<u32> = 80..=5760;

#[derive(Clone, Copy, Default)]
struct RtpCandidate {
    id: u32,
    timestamp: u32,
    number: u16,
    steps: u8,
}

/// A search for the audio streams among one conversation's datagrams.
#[derive(Default)]
pub struct RtpFinder {
    candidates: Option<Box<[RtpCandidate; SLOTS]>>,
    /// In rising order.
    pub streams: Vec<u32>,
}

impl RtpFinder {
    #[inline]
    pub fn take(&mut self, seen: &FlowPacket) {
        let (Some((id, number)), Some(timestamp)) = (rtp::media(seen), be32(seen.payload, 4))
        else {
            return;
        };
        let slot = (id ^ id >> 16 ^ id >> 24) as usize % SLOTS;
        let last = &mut self.candidates.get_or_insert_default()[slot];
        let follows = last.id == id
            && last.number.wrapping_add(1) == number
            && FRAME_TICKS.contains(&timestamp.wrapping_sub(last.timestamp));
        let steps = if follows {
            last.steps.saturating_add(1)
        } else {
            0
        };
        *last = RtpCandidate {
            id,
            timestamp,
            number,
            steps,
        };
        if steps == STEPS
            && self.streams.len() < rtp::MAX_STREAMS
            && let Err(at) = self.streams.binary_search(&id)
        {
            self.streams.insert(at, id);
        }
    }
}
