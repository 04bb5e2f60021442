//! The download at joining: the only game traffic that budgets leave out.

use super::rhythm::{Rhythm, Rhythms};
use crate::base::units::{END_OF_TIME, MILLISECOND, Nanos, SECOND, TimeRange, seconds};
use crate::capture::{Capture, LinkId, Packets};

/// A flood is looked for in steps of this length.
const STEP: Nanos = 250 * MILLISECOND;
/// A download follows the handshake within this time, and goes on through pauses up to the next.
const LATEST_START: Nanos = 5 * SECOND;
const LONGEST_PAUSE: Nanos = 1500 * MILLISECOND;
/// Against the link's usual step, a flood has this many times the packets and the bytes.
const FLOOD_PACKETS: f64 = 1.5;
const FLOOD_BYTES: f64 = 3.0;
/// A file is cut into pieces at least this long.
const SHORTEST_PIECE: f64 = 400.0;
/// Less is a handshake, which no budget notices.
const SMALLEST_DOWNLOAD: u64 = 3000;
/// A shorter flood shows no beat.
const SHORTEST_BATTLE: Nanos = SECOND;
/// A sender is playing while it sends about as often as it does later, against which this is the range.
const USUAL_PACE: std::ops::Range<f64> = 0.67..1.5;

/// A link's [`super::Route::stay`] and [`super::Route::play`], if a download takes `longest` at most.
pub(super) fn stay_and_play(
    capture: &Capture,
    rhythms: &Rhythms,
    link: LinkId,
    longest: Nanos,
) -> (TimeRange, TimeRange) {
    let steady = steady_span(capture, rhythms, link);
    let joined = |link| download_end(capture, link, steady, longest).unwrap_or(0);
    let stay = TimeRange::new(joined(link), END_OF_TIME);
    // The other direction only acknowledges the download, which is not yet play.
    let both_joined = stay.start.max(capture.reverse(link).map_or(0, joined));
    let play = TimeRange::new(both_joined.max(steady.start), steady.end);
    (stay, play)
}

/// When a conversation's steady part starts and ends, in whichever direction. All of it, if it has none.
fn steady_span(capture: &Capture, rhythms: &Rhythms, link: LinkId) -> TimeRange {
    let conversation = capture.conversation_of(link);
    let steady = conversation
        .links()
        .filter_map(|link| rhythms.of(link).steady_span)
        .reduce(TimeRange::union);
    steady.unwrap_or_else(|| capture.span_of(conversation))
}

/// When the download on this link ends, if it has one: a flood soon after the handshake that is not yet play.
/// What comes more than `longest` after the handshake is never part of it.
fn download_end(
    capture: &Capture,
    link: LinkId,
    steady: TimeRange,
    longest: Nanos,
) -> Option<Nanos> {
    let packets = capture.packets_of(link);
    let opened = capture.span_of(capture.conversation_of(link)).start;
    // The last quarter stands for what the game usually sends.
    let late = TimeRange::new(steady.end - steady.len() / 4, steady.end);
    if capture.is_live()
        && let Some(flood) = unfinished_download(packets, opened, longest)
            .filter(|flood| flood.end + STEP >= late.start)
    {
        return Some(flood.end);
    }
    let flood = first_flood(packets, opened, late, longest)?;

    // A battle is heavy too, but the receiver plays on as usual, and the sender keeps a beat, if perhaps a faster one.
    let rhythm =
        |link: LinkId, range: TimeRange| Rhythm::of(capture.packets_of(link).within(range), 0);
    let keeps_pace = |link: LinkId| {
        let [during, later] = [flood, late]
            .map(|range| f64::from(rhythm(link, range).sends) / seconds(range.len().max(STEP)));
        later == 0.0 || USUAL_PACE.contains(&(during / later))
    };
    let sender_plays = || keeps_pace(link) || rhythm(link, flood).keeps_beat();
    let is_battle = flood.len() >= SHORTEST_BATTLE
        && capture.reverse(link).is_none_or(keeps_pace)
        && sender_plays();
    let is_download = !is_battle
        && flood.end < late.start
        && packets.within(flood).ip_bytes() >= SMALLEST_DOWNLOAD;
    (is_download && longest > 0).then_some(flood.end.min(opened + longest))
}

/// While a live link has sent little but its download, there is no usual rate to hold that against. Large packets
/// that keep no beat are taken for one until there is.
fn unfinished_download(packets: Packets, opened: Nanos, longest: Nanos) -> Option<TimeRange> {
    let early = packets.within(TimeRange::new(opened, opened + longest));
    let mut pieces = early
        .iter()
        .filter(|packet| f64::from(packet.ip_len()) > SHORTEST_PIECE)
        .map(|packet| packet.time);
    let start = pieces
        .next()
        .filter(|&start| start <= opened + LATEST_START)?;
    let flood = TimeRange::new(start, pieces.next_back()?);
    let rhythm = Rhythm::of(packets.within(flood), 0);
    let is_file =
        rhythm.is_mostly_large() && (flood.len() < SHORTEST_BATTLE || !rhythm.keeps_beat());
    (is_file && packets.within(flood).ip_bytes() >= SMALLEST_DOWNLOAD).then_some(flood)
}

fn first_flood(
    packets: Packets,
    opened: Nanos,
    late: TimeRange,
    longest: Nanos,
) -> Option<TimeRange> {
    const PROBES: usize = 16;
    let late_packets = packets.within(late);
    let probes = late_packets
        .probes(PROBES)
        .map(|packet| f64::from(packet.ip_len()));
    let usual_len = probes.clone().sum::<f64>() / probes.count().max(1) as f64;
    let usual_packets = late_packets.len() as f64 * STEP as f64 / late.len().max(STEP) as f64;

    let mut flood: Option<TimeRange> = None;
    let (mut step_start, mut count, mut bytes) = (opened, 0.0, 0.0);
    for packet in packets.iter() {
        if packet.time > flood.map_or(opened + LATEST_START, |flood| flood.end + LONGEST_PAUSE)
            || packet.time > opened + longest
        {
            break;
        }
        if packet.time >= step_start + STEP {
            step_start = packet.time;
            count = 0.0;
            bytes = 0.0;
        }
        count += 1.0;
        bytes += f64::from(packet.ip_len());
        if count > FLOOD_PACKETS * usual_packets
            && bytes > FLOOD_BYTES * usual_packets * usual_len
            && bytes / count > SHORTEST_PIECE
        {
            let start = flood.map_or(step_start, |flood| flood.start);
            flood = Some(TimeRange::new(start, step_start + STEP));
        }
    }
    flood
}
