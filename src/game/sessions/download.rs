//! The download at joining: a flood of a file's pieces soon after the handshake, which is not yet play.
//!
//! A fight is heavy too. But it keeps the game's beat, each tick ends in a short packet, and the player plays on.

use rayon::prelude::*;

use super::bound;
use super::bursts::{LARGEST_TICK, STEP, bursts};
use super::legs::{DOWN, Download, LONGEST_HANDOVER, Leg, UP};
use crate::base::units::{
    END_OF_TIME, MILLISECOND, Nanos, SECOND, TimeRange, median, quantile, seconds,
};
use crate::capture::{Capture, Packet, Packets};
use crate::game::rhythm::Rhythm;

/// A download follows the first answer within this time, and goes on through pauses up to the next.
const LATEST_START: Nanos = 5 * SECOND;
const LONGEST_PAUSE: Nanos = 1500 * MILLISECOND;
/// Against a busy step of later play, a flood has this many times the bytes in whole pieces.
const FLOOD_BYTES: u64 = 3;
/// A file is cut into pieces at least this long. One of the longest fills a packet on any path.
const SHORTEST_PIECE: u32 = 400;
const LONGEST_PIECE: u32 = 1400;
/// Less is a handshake, which no budget notices.
const SMALLEST_DOWNLOAD: u64 = 3000;
/// A payload that holds only an acknowledgement is no longer.
const LONGEST_ACK: u32 = 16;
/// A shorter flood shows no beat.
const SHORTEST_FIGHT: Nanos = SECOND;
/// The last quarter of a leg, up to this length, stands for its play.
const LONGEST_REFERENCE: Nanos = 20 * SECOND;

/// The length that most of the largest early packets have, or a little under the largest where they differ.
fn piece_len(early: Packets) -> Option<u32> {
    let largest = early
        .iter()
        .map(Packet::ip_len)
        .max()
        .filter(|&len| len >= SHORTEST_PIECE)?;
    let nearly = largest.min(LONGEST_PIECE) / 5 * 4;
    let mut lens: Vec<u32> = early
        .iter()
        .map(Packet::ip_len)
        .filter(|&len| len >= nearly)
        .collect();
    let middle = median(&mut lens)?;
    let are_equal = lens.iter().filter(|&&len| len == middle).count() * 2 > lens.len();
    Some(if are_equal {
        middle.min(LONGEST_PIECE)
    } else {
        nearly
    })
}

/// How long a sender sends only small, rare packets after its handshake, if that is too long for a download to follow.
fn lobby_wait(sent: Packets, opened: Nanos) -> Nanos {
    const KEEP_ALIVE_PAYLOAD: u32 = 100;
    const KEEP_ALIVES_A_SECOND: usize = 3;
    let mut later = sent
        .iter_from(opened + SECOND)
        .filter(|it| it.carries_data())
        .enumerate();
    let is_lively = |(count, it): &(usize, Packet)| {
        it.payload_len() > KEEP_ALIVE_PAYLOAD
            || *count > KEEP_ALIVES_A_SECOND * ((it.time - opened) / SECOND) as usize
    };
    let has_begun = sent.within(TimeRange::new(0, opened + SECOND)).ip_bytes() >= SMALLEST_DOWNLOAD;
    let wait = later.find(is_lively).map_or(0, |it| it.1.time - opened);
    if has_begun || wait < LATEST_START {
        0
    } else {
        wait
    }
}

/// How both ends send in play.
#[derive(Clone, Copy)]
struct Habits {
    /// The bytes in whole pieces of one of the sender's busier steps.
    file_bytes: u64,
    sends_s: f64,
    /// The least payload of one of the receiver's inputs. What is smaller is an acknowledgement.
    input_len: u32,
    inputs_s: f64,
    others_s: f64,
}

/// One direction of a leg, with its answers.
#[derive(Clone, Copy)]
struct Transfer<'a> {
    sent: Packets<'a>,
    answers: Packets<'a>,
    piece: u32,
    /// When both ends had been heard, and any wait was over.
    opened: Nanos,
    /// How much later than that the sender left off idling, as in a lobby.
    wait: Nanos,
    reference: TimeRange,
}

/// What speaks for a flood being a download.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum FloodEvidence {
    IsPlay,
    /// It is merely unlike play.
    Weak,
    /// The receiver acknowledges it, or does not play meanwhile.
    Strong,
}

impl<'a> Transfer<'a> {
    fn of(capture: &'a Capture, leg: &Leg, way: usize) -> Option<Self> {
        let opened = leg.heard.iter().flatten().map(|it| it.start).max()?;
        let end = leg.heard.iter().flatten().map(|it| it.end).min()?;
        let sent = leg.packets(capture, way);
        let wait = lobby_wait(sent, opened);
        let opened = opened + wait;
        // A lobby after the match shows nothing of how it is played.
        let last_lively = leg.lively[UP].last().map(|it| it.end.min(end));
        let end = last_lively
            .filter(|it| it - opened >= LONGEST_REFERENCE)
            .unwrap_or(end);
        let reference = ((end - leg.span.start) / 4).min(LONGEST_REFERENCE);
        Some(Self {
            sent,
            answers: leg.packets(capture, if way == UP { DOWN } else { UP }),
            piece: piece_len(sent.within(TimeRange::new(0, opened + LATEST_START)))?,
            opened,
            wait,
            reference: TimeRange::new(end - reference, end),
        })
    }

    /// Whether the flood was asked for. At the start of a capture, that shows only in the receiver speaking first.
    fn is_called(&self, leg: &Leg) -> bool {
        leg.is_start_seen
            || self
                .answers
                .iter()
                .next()
                .is_some_and(|it| it.time <= self.sent.at(0).time)
    }

    fn sends_s(&self, range: TimeRange) -> f64 {
        let sends = Rhythm::of(self.sent.within(range), 0).sends;
        f64::from(sends.saturating_sub(1)) / seconds(range.len().max(STEP))
    }

    /// The receiver's inputs, and its other packets.
    fn answer_counts(&self, range: TimeRange, input_len: u32) -> [f64; 2] {
        let answers = self.answers.within(range);
        let inputs = answers
            .iter()
            .filter(|it| it.carries_data() && it.payload_len() >= input_len)
            .count();
        [inputs as f64, (answers.len() - inputs) as f64]
    }

    fn habits(&self) -> Habits {
        /// So that a keyframe every second or so is usual.
        const BUSIER: f64 = 0.85;
        let range = self.reference;
        let mut steps = vec![0; (range.len() / STEP) as usize + 1];
        for burst in bursts(self.sent.within(range), self.piece).filter(|it| it.is_file) {
            steps[((burst.range.start - range.start) / STEP) as usize] += burst.bytes;
        }
        let inputs = self
            .answers
            .within(range)
            .iter()
            .filter(|it| it.carries_data());
        let input_len =
            median(&mut inputs.map(Packet::payload_len).collect::<Vec<_>>()).unwrap_or(0) * 3 / 5;
        let [inputs_s, others_s] = self
            .answer_counts(range, input_len)
            .map(|count| count / seconds(range.len().max(STEP)));
        Habits {
            file_bytes: quantile(&mut steps, BUSIER).unwrap_or(0),
            sends_s: self.sends_s(range),
            input_len,
            inputs_s,
            others_s,
        }
    }

    /// From the first step that is heavy with whole pieces to the last.
    fn flood(&self, usual_file_bytes: u64) -> Option<TimeRange> {
        /// So many ticks with no piece of the file between them.
        const PLAY_BEGUN: u32 = 3;
        let (mut flood, mut step, mut bytes) = (None::<TimeRange>, TimeRange::NEVER, 0);
        let (mut last_piece, mut ticks_since, mut most_pieces) = (None, 0, 0);
        for burst in bursts(self.sent, self.piece) {
            let start = burst.range.start;
            if start > flood.map_or(self.opened + LATEST_START, |it| it.end + LONGEST_PAUSE) {
                break;
            }
            // Once play has begun, a tick may end in a whole piece by chance.
            let is_chance =
                flood.is_some() && ticks_since >= PLAY_BEGUN && burst.pieces * 2 < most_pieces;
            if !burst.is_file || is_chance {
                ticks_since += 1;
                // A file's last piece is short, and so its last burst looks like a tick.
                let is_next = flood.is_some_and(|it| start - it.end < STEP) && burst.pieces > 0;
                last_piece = last_piece.or(is_next.then_some(burst.range.end));
                continue;
            }
            if !step.contains(start) {
                (step, bytes) = (TimeRange::new(start, start + STEP), 0);
            }
            bytes += burst.bytes;
            let goes_on = flood.is_some_and(|it| {
                start - it.end < STEP && it.end >= step.start - STEP && bytes > usual_file_bytes
            });
            if bytes > FLOOD_BYTES * usual_file_bytes || goes_on {
                flood = Some(TimeRange::new(
                    flood.map_or(step.start, |it| it.start),
                    burst.range.end,
                ));
                (last_piece, ticks_since, most_pieces) = (None, 0, burst.pieces.max(most_pieces));
            }
        }
        let flood = flood.map(|it| TimeRange::new(it.start, last_piece.unwrap_or(it.end)))?;
        let file_bytes = bursts(self.sent.within(flood), self.piece)
            .filter(|it| it.is_file)
            .map(|it| it.bytes);
        (file_bytes.sum::<u64>() >= SMALLEST_DOWNLOAD && !self.is_large_message(flood))
            .then_some(flood)
    }

    /// Whether a brief flood is only a large message of play: the sender was already ticking, and it is small or comes again.
    fn is_large_message(&self, flood: TimeRange) -> bool {
        const TICKS: u32 = 8;
        let before = TimeRange::new(self.opened, flood.start - 1);
        if flood.len() >= SHORTEST_FIGHT
            || before.len() < STEP
            || Rhythm::of(self.sent.within(before), 0).sends < TICKS
        {
            return false;
        }
        let bytes = self.sent.within(flood).ip_bytes();
        let mut later = bursts(
            self.sent
                .within(TimeRange::new(flood.end + LONGEST_PAUSE, END_OF_TIME)),
            self.piece,
        );
        bytes < LARGEST_TICK || later.any(|it| it.bytes * 2 > bytes)
    }

    fn weigh(&self, flood: TimeRange, usual: Habits) -> FloodEvidence {
        /// A sender's ticks a second against those of later play.
        const SAME_BEAT: std::ops::Range<f64> = 0.9..1.1;
        /// The same for the receiver's inputs, of which a fight may bring more.
        const PLAYING: std::ops::Range<f64> = 0.5..2.3;
        /// A transport acknowledges at least one piece in so many.
        const PIECES_AN_ACK: f64 = 8.0;
        let sent = self.sent.within(flood);
        let pieces = sent.iter().filter(|it| it.ip_len() >= self.piece).count() as f64;
        let with_acks = TimeRange::new(flood.start, flood.end + STEP);
        let others = self.answer_counts(with_acks, usual.input_len)[1];
        let is_acknowledged = others - 1.5 * usual.others_s * seconds(with_acks.len())
            >= (pieces / PIECES_AN_ACK).max(2.0);
        if flood.len() < SHORTEST_FIGHT {
            return if is_acknowledged {
                FloodEvidence::Strong
            } else {
                FloodEvidence::Weak
            };
        }
        let inputs_s = self.answer_counts(flood, usual.input_len)[0] / seconds(flood.len());
        let plays_on = usual.inputs_s == 0.0 || PLAYING.contains(&(inputs_s / usual.inputs_s));
        let has_same_beat = SAME_BEAT.contains(&(self.sends_s(flood) / usual.sends_s));
        // TCP acknowledges a fight as it does a file.
        let is_tcp = sent.iter().any(Packet::is_tcp);
        if !plays_on || is_acknowledged && !(is_tcp && has_same_beat) {
            FloodEvidence::Strong
        } else if has_same_beat || Rhythm::of(sent, 0).keeps_beat() {
            FloodEvidence::IsPlay
        } else {
            FloodEvidence::Weak
        }
    }

    /// Where a link has sent little but its download, since it is live or broke off, there is no play to hold that against. Whole pieces that
    /// keep no beat, or are only acknowledged, are taken for one until there is.
    fn unfinished(&self, longest: Nanos) -> Option<TimeRange> {
        let flood = self
            .flood(0)
            .filter(|it| it.end + STEP >= self.reference.start && it.len() <= longest)?;
        let rhythm = Rhythm::of(self.sent.within(flood), 0);
        let answers = self.answers.within(flood);
        let only_acknowledges = || {
            !answers.is_empty()
                && answers
                    .iter()
                    .all(|it| !it.carries_data() || it.payload_len() <= LONGEST_ACK)
        };
        (rhythm.is_mostly_large()
            && (flood.len() < SHORTEST_FIGHT || !rhythm.keeps_beat() || only_acknowledges()))
        .then_some(flood)
    }

    fn download(&self, range: TimeRange) -> Download {
        let sent = self.sent.within(range);
        Download {
            link: sent.at(0).link,
            range,
            bytes: sent.ip_bytes(),
            bound: bound::of(sent, self.answers.within(range), self.piece, range),
            wait: self.wait,
            is_cut: false,
        }
    }
}

/// A download that a leg shows by itself, with what its match's other legs can learn from it.
struct Example {
    bytes: u64,
    piece: u32,
    habits: Habits,
    is_guess: bool,
}

/// What one direction of a leg shows by itself.
#[derive(Default)]
struct Opening {
    download: Option<Download>,
    example: Option<Example>,
    /// The download could as well be play.
    is_guess: bool,
    /// A flood that budgets count, but that could as well be a download.
    suspect: Option<Download>,
}

fn opening(capture: &Capture, leg: &Leg, way: usize, longest: Nanos) -> Option<Opening> {
    let transfer = Transfer::of(capture, leg, way)?;
    let is_cut = !transfer.is_called(leg);
    let is_broken_off = leg.is_start_seen && leg.span.end < capture.span().end - LATEST_START;
    if (capture.is_live() || is_broken_off)
        && !is_cut
        && let Some(flood) = transfer.unfinished(longest)
    {
        return Some(Opening {
            download: Some(transfer.download(flood)),
            ..Opening::default()
        });
    }
    let habits = transfer.habits();
    let flood = transfer
        .flood(habits.file_bytes)
        .filter(|it| it.end < transfer.reference.start)?;
    let evidence = transfer.weigh(flood, habits);
    let (download, is_long) = (transfer.download(flood), flood.len() >= SHORTEST_FIGHT);
    // Drops spoil the beat, the acknowledgements and the whole pieces by which the two are told apart.
    let may_be_download = evidence > FloodEvidence::IsPlay || capture.dropped_by_tool > 0;
    let suspect = may_be_download.then(|| download.clone());
    if is_cut {
        let is_plain = evidence == FloodEvidence::Strong && is_long;
        return Some(Opening {
            download: is_plain.then_some(Download { is_cut, ..download }),
            suspect,
            ..Opening::default()
        });
    }
    // The tail of a fight at the start of a capture is short too, but far smaller than a level.
    let is_large = !is_long && download.bytes > 4 * LARGEST_TICK;
    let needed = if leg.is_start_seen || is_large {
        FloodEvidence::Weak
    } else {
        FloodEvidence::Strong
    };
    if evidence < needed {
        return Some(Opening {
            suspect,
            ..Opening::default()
        });
    }
    Some(Opening {
        example: Some(Example {
            bytes: download.bytes,
            piece: transfer.piece,
            habits,
            is_guess: evidence == FloodEvidence::Weak && is_long,
        }),
        download: Some(download),
        is_guess: evidence == FloodEvidence::Weak && is_long,
        suspect: None,
    })
}

/// A flood that is not plain by itself is a download if it is like those of the others: the same size, or cut short
/// with the player not yet playing.
fn like_download(capture: &Capture, leg: &Leg, example: &Example) -> Option<Download> {
    const SAME_SIZE: std::ops::Range<f64> = 0.8..1.25;
    let transfer = Transfer::of(capture, leg, DOWN)
        .filter(|it| it.piece.abs_diff(example.piece) * 10 <= example.piece)?;
    let flood = transfer.flood(example.habits.file_bytes)?;
    let download = transfer.download(flood);
    let size = download.bytes as f64 / example.bytes as f64;
    let is_cut_short = || {
        leg.is_start_seen
            && size < SAME_SIZE.end
            && transfer.weigh(flood, example.habits) == FloodEvidence::Strong
    };
    (transfer.is_called(leg) && (SAME_SIZE.contains(&size) || is_cut_short())).then_some(download)
}

/// Gives each of one match's legs its download, if it has one.
pub(super) fn find_all(capture: &Capture, legs: &mut [Leg], longest: Nanos) {
    let find = |leg: &mut Leg| {
        let [up, mut down] =
            [UP, DOWN].map(|way| opening(capture, leg, way, longest).unwrap_or_default());
        let example = down.example.take();
        let ends =
            |it: &Opening| [&it.download, &it.suspect].map(|it| it.as_ref().map(|it| it.range.end));
        let later = std::cmp::max_by_key(down, up, ends);
        leg.download = later.download;
        leg.other_download = later.suspect.map(Some).or(later.is_guess.then_some(None));
        example
    };
    let mut examples: Vec<Example> = legs.par_iter_mut().filter_map(find).collect();
    examples.sort_by_key(|example| example.bytes);
    if let Some(example) = examples.get(examples.len() / 2) {
        let open = legs.par_iter_mut().filter(|leg| leg.download.is_none());
        open.for_each(|leg| {
            leg.download = like_download(capture, leg, example);
            if leg.download.is_some() {
                leg.other_download = example.is_guess.then_some(None);
            }
        });
    }
}

/// What a TCP connection brings before its session's play starts on UDP is a download, whatever follows it.
pub(super) fn before_play(capture: &Capture, leg: &Leg, udp_start: Nanos) -> Option<Download> {
    let transfer = Transfer::of(capture, leg, DOWN).filter(|_| leg.is_tcp && leg.is_start_seen)?;
    let flood = transfer
        .flood(0)
        .filter(|it| it.start < udp_start && it.end < udp_start + LONGEST_HANDOVER)?;
    Some(transfer.download(flood))
}
