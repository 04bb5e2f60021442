//! RTP and RTCP. Their headers are in the clear in SRTP too.

use std::collections::BTreeMap;

use super::stun::Checks;
use crate::base::bytes::{Field, be16, be32};
use crate::base::units::{Nanos, SECOND, median, seconds, share};
use crate::transports::tracking::{Counter, Unacknowledged, distance};
use crate::transports::{
    Body, Decoder, Description, Flow, FlowPacket, Marks, Observations, Purpose, present,
};

const HEADER_LEN: usize = 12;
const SENDER_REPORT: u8 = 200;
const RECEIVER_REPORT: u8 = 201;
/// Twice 20 ms of G.711.
const USUAL_VOICE_PAYLOAD: usize = 400;
/// 120 ms of Opus at 64 kbit/s, and its header.
const LONGEST_AUDIO_FRAME: usize = 1000;
pub(super) const MAX_STREAMS: usize = 128;
/// So many ids whose numbers never count up show another protocol whose header looks like RTP's.
const FEWEST_LOOKALIKES: usize = 2;
/// Beside such a protocol, one or two steps may be chance.
const FEWEST_STEPS_AMONG_LOOKALIKES: usize = 3;

#[derive(Default)]
struct Rtp {
    is_control_only: bool,
    is_video: bool,
    sends_media: [bool; 2],
    streams: [Vec<(u32, Counter)>; 2],
    reports: [Unacknowledged; 2],
    checks: Checks,
}

/// The stream and the number.
pub(crate) fn media(seen: &FlowPacket) -> Option<(u32, u16)> {
    let is_media =
        seen.payload.first()? >> 6 == 2 && !(64..96).contains(&(seen.payload.get(1)? & 0x7f));
    is_media.then(|| Some((be32(seen.payload, 8)?, be16(seen.payload, 2)?)))?
}

pub(crate) fn is_control(seen: &FlowPacket) -> bool {
    matches!(seen.payload, [0x80..=0xbf, 200..=207, ..])
        && be16(seen.payload, 2)
            .is_some_and(|words| words > 0 && 4 * (usize::from(words) + 1) <= seen.len)
}

/// The streams whose numbers count up in a flow.
pub(crate) struct Streams {
    pub ids: Vec<u32>,
    pub is_video: bool,
    /// They are most of the packets that look like RTP. Some games' headers look like it too.
    pub are_most: bool,
}

impl Streams {
    pub(crate) fn of(flow: &Flow) -> Option<Self> {
        let numbered = flow
            .packets
            .iter()
            .filter_map(|seen| Some((seen, media(seen)?)));
        let packets: Vec<(&FlowPacket, (u32, u16))> = numbered.collect();
        // By stream: how often its number went up a little, and how often it stood still.
        let mut moves = BTreeMap::<u32, (usize, usize)>::new();
        for (at, &(seen, (id, number))) in packets.iter().enumerate() {
            let mut earlier = packets[..at].iter().rev();
            let last = earlier.find(|(other, (own, _))| other.side == seen.side && *own == id);
            let step = last.map(|&(_, (_, before))| distance(before.into(), number.into(), 16));
            let (steps, stands) = moves.entry(id).or_default();
            *steps += usize::from(matches!(step, Some(1..=3)));
            *stands += usize::from(step == Some(0));
        }
        let are_most = !flow.rtp_streams.is_empty()
            || share(moves.values().map(|it| it.0).sum(), packets.len()) >= 0.5;
        // ENet's clock lies where RTP's number does, and counts up by chance in a burst.
        let has_lookalikes = !flow.rtp_streams.is_empty()
            || moves.values().filter(|it| it.0 == 0).count() >= FEWEST_LOOKALIKES;
        let is_stream = |&(steps, stands): &(usize, usize)| match has_lookalikes {
            true => steps >= FEWEST_STEPS_AMONG_LOOKALIKES + stands,
            false => steps > 0,
        };
        moves.retain(|_, moves| is_stream(moves));
        let mut ids: Vec<u32> = moves
            .into_keys()
            .chain(flow.rtp_streams.iter().copied())
            .collect();
        ids.sort_unstable();
        ids.dedup();
        let is_video = ids.iter().any(|&id| {
            let own = packets.iter().filter(|(_, (own, _))| *own == id);
            is_video(&own.map(|(seen, _)| *seen).collect::<Vec<_>>())
        });
        let streams = Self {
            ids,
            is_video,
            are_most,
        };
        (!flow.rtp_streams.is_empty() || flow.agrees(0.1, |seen| streams.hold(seen)))
            .then_some(streams)
    }

    pub(crate) fn hold(&self, seen: &FlowPacket) -> bool {
        media(seen).is_some_and(|(id, _)| self.ids.contains(&id))
    }
}

/// For a flow of nothing but RTP and its upkeep. With no streams, it is RTCP alone.
pub(crate) fn decoder(streams: Option<&Streams>) -> Box<dyn Decoder> {
    Box::new(Rtp {
        is_control_only: streams.is_none(),
        is_video: streams.is_some_and(|streams| streams.is_video),
        ..Rtp::default()
    })
}

/// Long frames of audio are large too. But video cuts a frame into packets with one timestamp, and its clock is faster.
fn is_video(stream: &[&FlowPacket]) -> bool {
    /// Between audio's fastest clock, 48 kHz, and video's 90.
    const VIDEO_CLOCK: f64 = 70_000.0;
    let timestamp = |seen: &FlowPacket| u64::from(be32(seen.payload, 4).unwrap_or(0));
    let size = median(&mut stream.iter().map(|seen| seen.len).collect::<Vec<_>>()).unwrap_or(0);
    let shares_timestamps = stream
        .windows(2)
        .any(|pair| timestamp(pair[0]) == timestamp(pair[1]));
    let Some((first, last)) = stream.first().zip(stream.last()) else {
        return false;
    };
    let is_fast = distance(timestamp(first), timestamp(last), 32) as f64
        > VIDEO_CLOCK * seconds(last.time - first.time);
    size > LONGEST_AUDIO_FRAME || size > USUAL_VOICE_PAYLOAD && (shares_timestamps || is_fast)
}

impl Rtp {
    /// A report echoes the middle of a sender report's clock, and says how long it was held.
    fn track_report(&mut self, seen: &FlowPacket, out: &mut Observations) -> Option<()> {
        let block_at = match seen.payload[1] {
            SENDER_REPORT => {
                self.reports[seen.side].sent(be32(seen.payload, 10)?.into(), seen.time);
                28
            }
            RECEIVER_REPORT => 8,
            _ => return None,
        };
        let echo = be32(seen.payload, block_at + 16).filter(|_| seen.payload[0] & 0x1f > 0)?;
        let held = Nanos::from(be32(seen.payload, block_at + 20)?) * SECOND / 65_536;
        out.round_trip(Some(
            (self.reports[!seen.side].acknowledged(echo.into(), seen.time)? - held).max(0),
        ));
        Some(())
    }
}

impl Decoder for Rtp {
    fn describe(&self) -> Description {
        Description {
            purpose: if self.is_video {
                Purpose::Call
            } else {
                Purpose::Voice
            },
            may_change: true,
            counts_loss: self.sends_media,
            ..Description::of(if self.is_control_only { "rtcp" } else { "rtp" })
        }
    }

    fn track(&mut self, seen: &FlowPacket, out: &mut Observations) {
        let Some((stream, number)) = media(seen) else {
            out.mark(Marks::UPKEEP);
            self.checks.track(seen, out);
            if is_control(seen) {
                self.track_report(seen, out);
            }
            return;
        };
        self.sends_media[seen.side] = true;
        let streams = &mut self.streams[seen.side];
        let known = streams
            .iter()
            .position(|(id, _)| *id == stream)
            .unwrap_or(streams.len());
        if known == streams.len() && known < MAX_STREAMS {
            streams.push((stream, Counter::default()));
        }
        if let Some((_, counter)) = streams.get_mut(known) {
            counter.track(number.into(), 16, out);
        }
    }

    fn fields(&self, seen: &FlowPacket) -> Vec<Field> {
        let Some((stream, number)) = media(seen) else {
            return present([
                Field::be("RTCP type", seen.payload, 1, 1).filter(|_| is_control(seen))
            ]);
        };
        present([
            Some(Field::new("Sequence", 2, 2, number)),
            Some(Field::new("Payload type", 1, 1, seen.payload[1] & 0x7f)),
            Field::be("Timestamp", seen.payload, 4, 4),
            Some(Field::new("SSRC", 8, 4, format!("0x{stream:08x}"))),
        ])
    }

    fn body<'a>(&self, seen: &FlowPacket<'a>) -> Body<'a> {
        Body::after(HEADER_LEN, seen)
    }
}
