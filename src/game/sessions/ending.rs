//! How each session ended, and whether that was a fault.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::Session;
use super::legs::{self, DOWN, Leg, UP};
use super::trace::SHORTEST_PAUSE;
use crate::base::units::{Nanos, SECOND, TimeRange};
use crate::capture::{Capture, ConnectionEvent, LinkId, LinkKey, Packet, PacketId};
use crate::game::Game;
use crate::headers::Endpoint;
use crate::transports::CloseReason;

/// What stops within this time of the capture's end stops with the playtest.
pub const PLAYTEST_END: Nanos = 5 * SECOND;
/// A goodbye is answered, or repeated, within this time.
const PARTING: Nanos = 3 * SECOND;
/// Players who are lost within this time of each other are lost together.
const TOGETHER: Nanos = 2 * SECOND;

/// The way in which a session ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Ending {
    /// It was still going when the capture ended.
    Open,
    /// By a goodbye, a reset, or a port that is unreachable.
    Closed,
    /// One end went on sending, unanswered.
    Timeout,
    /// Both stopped together, with no goodbye that can be read.
    Silent,
    /// It never got an answer.
    Unanswered,
}

/// One end of a session. Among peers, all the others are the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Party {
    Player,
    Server,
}

const PARTIES: [Party; 2] = [Party::Player, Party::Server];

/// The end of a session.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub ending: Ending,
    /// The last moment at which both ends were heard.
    pub end: Nanos,
    /// Who closed it, or who fell silent first.
    pub by: Option<Party>,
    /// What closed it, and the packet that did.
    pub close: Option<(ConnectionEvent, PacketId)>,
    pub reason: Option<CloseReason>,
    /// It was refused, or never answered.
    pub has_failed: bool,
    /// The socket that the answers went to, where that is not the one that asked.
    pub answered_at: Option<Endpoint>,
    /// The server's last acknowledgement, where it went on sending long after that.
    pub last_ack: Option<Nanos>,
    /// It ended in a fault: neither by a goodbye, nor with the playtest.
    pub is_dropped: bool,
    /// How many were dropped at that time, if they were several and nobody played on.
    pub dropped_with_all: Option<usize>,
}

impl Outcome {
    fn new(ending: Ending, end: Nanos, by: Option<Party>) -> Self {
        Self {
            ending,
            end,
            by,
            close: None,
            reason: None,
            has_failed: false,
            answered_at: None,
            last_ack: None,
            is_dropped: false,
            dropped_with_all: None,
        }
    }

    /// Whether the session's last packets went to an end that was gone.
    pub(super) fn is_unanswered_at_end(&self, span: TimeRange) -> bool {
        self.ending == Ending::Timeout || self.ending == Ending::Closed && span.end > self.end
    }

    /// What the wire gives as the reason: "code 4001", or "reset". The sender's own words are left out.
    pub fn reason_words(&self) -> Option<String> {
        match (&self.reason, self.close?.0) {
            (Some(reason), _) => Some(reason.code.clone()),
            (None, ConnectionEvent::Goodbye) => None,
            (None, event) => Some(<&str>::from(event).to_owned()),
        }
    }
}

/// For each link, the ICMP errors that its packets drew from a closed port, in order.
pub(super) type ClosedPorts = HashMap<LinkKey, Vec<Packet>>;

pub(super) fn closed_ports(capture: &Capture, game: &Game) -> ClosedPorts {
    /// Each costs a read from the file. One that ends a session follows a lull, or is among a link's first.
    const READ_IN_A_RUN: usize = 64;
    let mut closed = ClosedPorts::default();
    for (link, route) in game.routes() {
        if !capture.link(link).transport.is_icmp()
            || !game.is_in_cast(route.from) && !game.is_in_cast(route.to)
        {
            continue;
        }
        let (mut run_start, mut in_run) = (0, 0);
        for packet in capture.packets_of(link).iter() {
            if packet.time - run_start > SECOND {
                (run_start, in_run) = (packet.time, 0);
            }
            in_run += 1;
            if let Some(key) = (in_run <= READ_IN_A_RUN)
                .then(|| capture.unreachable_link(packet))
                .flatten()
            {
                closed.entry(key).or_default().push(packet);
            }
        }
    }
    closed
        .values_mut()
        .for_each(|all| all.sort_by_key(|it| it.id));
    closed
}

/// A packet that closes a connection.
#[derive(Clone, Copy)]
struct Close<'a> {
    event: ConnectionEvent,
    packet: Packet,
    by: Party,
    leg: &'a Leg,
}

fn first_close<'a>(
    capture: &Capture,
    legs: &'a [Leg],
    from: Nanos,
    closed_ports: &ClosedPorts,
) -> Option<Close<'a>> {
    let mut closes = Vec::new();
    for (leg, way) in legs.iter().flat_map(|leg| [(leg, UP), (leg, DOWN)]) {
        let own = leg.events[way]
            .iter()
            .filter(|it| it.0 != ConnectionEvent::Handshake);
        closes.extend(own.map(|&(event, packet)| Close {
            event,
            packet,
            by: PARTIES[way],
            leg,
        }));
        // The error comes from the end that this link's packets go to, once that has stopped sending.
        let (other, event) = (
            if way == UP { DOWN } else { UP },
            ConnectionEvent::Unreachable,
        );
        let gone = TimeRange::new(
            leg.heard[other].map_or(leg.span.start, |it| it.end),
            leg.span.end + PARTING,
        );
        let errors = leg.links[way].and_then(|link| closed_ports.get(&capture.link(link).key()));
        let error = errors
            .into_iter()
            .flatten()
            .find(|it| gone.contains(it.time));
        closes.extend(error.map(|&packet| Close {
            event,
            packet,
            by: PARTIES[other],
            leg,
        }));
    }
    closes.retain(|it| it.packet.time >= from);
    closes.into_iter().min_by_key(|it| it.packet.id)
}

impl Close<'_> {
    fn apply(self, capture: &Capture, outcome: &mut Outcome) {
        let reasons = capture.conversations[self.leg.conversation.index()].close_reasons();
        outcome.close = Some((self.event, self.packet.id));
        outcome.reason = reasons
            .iter()
            .find(|it| (it.time - self.packet.time).abs() < PARTING)
            .cloned();
    }
}

/// The longest that this end can be silent without being gone, by its own habits.
fn usual_silence(legs: &[Leg], way: usize) -> Nanos {
    let of_leg = |leg: &Leg| {
        let longest = leg.pauses[way].iter().map(|it| it.len()).max().unwrap_or(0);
        // One pause was a stall. More are a habit, and the next may well be longer.
        if leg.pauses[way].len() > 1 {
            3 * longest
        } else {
            0
        }
    };
    let last = legs::heard(legs, way).map_or(0, |it| it.end);
    let last_legs = legs
        .iter()
        .filter(|leg| leg.heard[way].is_some_and(|it| last - it.end < SHORTEST_PAUSE));
    last_legs.map(of_leg).min().unwrap_or(0).max(SHORTEST_PAUSE)
}

fn count(capture: &Capture, legs: &[Leg], way: usize, range: TimeRange) -> usize {
    legs.iter()
        .map(|leg| leg.packets(capture, way).within(range).len())
        .sum()
}

/// `has_two_way`: its match has a socket that was answered, so the capture holds both directions, and the game uses one port.
pub(super) fn judge(
    capture: &Capture,
    legs: &[Leg],
    beside: &[Leg],
    has_two_way: bool,
    closed_ports: &ClosedPorts,
) -> Outcome {
    let span = legs::span(legs);
    let elsewhere = legs
        .iter()
        .find(|leg| leg.heard[UP].is_none())
        .map(|leg| leg.socket);
    let is_crossed = has_two_way
        && legs.iter().all(|leg| {
            leg.heard[UP].is_none() || leg.heard[DOWN].is_none() && Some(leg.socket) != elsewhere
        });
    let only_calls = || {
        legs.iter().all(|leg| {
            leg.packets(capture, UP)
                .iter()
                .all(|it| it.event() == Some(ConnectionEvent::Handshake))
        })
    };
    let [up, down] = [UP, DOWN].map(|way| legs::heard(legs, way));
    if up.is_some() && (is_crossed || down.is_none() && only_calls()) {
        let mut outcome = Outcome::new(Ending::Unanswered, span.start, None);
        if let Some(close) =
            first_close(capture, legs, span.start, closed_ports).filter(|it| it.by == Party::Server)
        {
            (outcome.ending, outcome.by) = (Ending::Closed, Some(close.by));
            close.apply(capture, &mut outcome);
        }
        outcome.answered_at = elsewhere;
        return Outcome {
            has_failed: true,
            ..outcome
        };
    }
    let lasts = [up, down].map(|heard| heard.map_or(span.end, |it| it.end));
    let (silent, talker) = if lasts[UP] <= lasts[DOWN] {
        (UP, DOWN)
    } else {
        (DOWN, UP)
    };
    let from = lasts[silent] - PARTING;
    // A connection beside the game ends it only if it is closed as the game stops.
    let beside = first_close(capture, beside, from, closed_ports)
        .filter(|it| it.packet.time <= lasts[silent] + SECOND && it.by == PARTIES[silent]);
    let close = first_close(capture, legs, from, closed_ports).or(beside);
    let unanswered = TimeRange::new(
        lasts[silent] + 1,
        close.map_or(lasts[talker], |it| it.packet.time),
    );
    let mut outcome = if has_timed_out(capture, legs, [silent, talker], unanswered) {
        Outcome::new(Ending::Timeout, lasts[silent], Some(PARTIES[silent]))
    } else if let Some(close) = close {
        Outcome::new(
            Ending::Closed,
            close.packet.time.min(span.end),
            Some(close.by),
        )
    } else {
        let is_open =
            capture.span().end - span.end < usual_silence(legs, UP).min(usual_silence(legs, DOWN));
        let end = if unanswered.len() < SHORTEST_PAUSE {
            lasts[silent]
        } else {
            span.end
        };
        Outcome::new(
            if is_open {
                Ending::Open
            } else {
                Ending::Silent
            },
            end,
            None,
        )
    };
    if let Some(close) = close {
        close.apply(capture, &mut outcome);
        let has_data = || {
            legs.iter().any(|leg| {
                leg.packets(capture, DOWN)
                    .iter()
                    .any(|it| it.carries_data() && it.event().is_none())
            })
        };
        let is_turned_away = close.by == Party::Server
            && legs[0].has_event(UP, ConnectionEvent::Handshake)
            && !has_data();
        outcome.has_failed =
            close.event == ConnectionEvent::Refusal && span.len() < PLAYTEST_END || is_turned_away;
    }
    if outcome.ending != Ending::Open {
        outcome.last_ack = legs
            .iter()
            .find_map(|leg| last_ack(capture, leg, outcome.end));
    }
    outcome
}

fn has_timed_out(
    capture: &Capture,
    legs: &[Leg],
    [silent, talker]: [usize; 2],
    unanswered: TimeRange,
) -> bool {
    /// One late packet may be a probe or a goodbye that cannot be read.
    const FEWEST_UNANSWERED: usize = 2;
    /// An end that sent only a handshake may simply be a listener, and is one if it is sent to for this long.
    const WAIT_FOR_A_LISTENER: Nanos = 30 * SECOND;
    const FEW_PACKETS: usize = 8;
    let late = TimeRange::new(unanswered.start + SHORTEST_PAUSE / 2, unanswered.end);
    let sent_little = || {
        count(capture, legs, silent, TimeRange::ALL) < FEW_PACKETS
            || legs::heard(legs, silent).is_some_and(|it| it.len() < SECOND)
    };
    let is_listener = || {
        sent_little()
            && (unanswered.len() > WAIT_FOR_A_LISTENER
                || capture.span().end - unanswered.end < SHORTEST_PAUSE)
    };
    unanswered.len() >= usual_silence(legs, silent)
        && count(capture, legs, talker, late) >= FEWEST_UNANSWERED
        && !is_listener()
}

/// The server's last acknowledgement, if it used to send them all the time, and then both ends sent on without any.
fn last_ack(capture: &Capture, leg: &Leg, end: Nanos) -> Option<Nanos> {
    const RECENT_ACKS: usize = 20;
    /// Against the longest wait between those.
    const UNUSUAL: Nanos = 4;
    let answers = leg.packets(capture, DOWN);
    answers
        .iter()
        .next()
        .filter(|it| !capture.is_inferred(it.link) && capture.description(it.link).is_some())?;
    let acks = answers
        .iter()
        .rev()
        .filter(|it| it.delivery().round_trip_micros > 0);
    let times: Vec<Nanos> = acks.take(RECENT_ACKS).map(|it| it.time).collect();
    let longest = times.windows(2).map(|pair| pair[0] - pair[1]).max()?;
    let both_sent = leg.heard.iter().flatten().map(|it| it.end).min()?.min(end);
    (times.len() == RECENT_ACKS && both_sent - times[0] >= SHORTEST_PAUSE.max(UNUSUAL * longest))
        .then_some(times[0])
}

/// Decides which of one match's sessions ended in a fault.
pub(super) fn find_drops(capture: &Capture, sessions: &mut [Session]) {
    let ends = sessions
        .iter()
        .filter_map(|it| it.plays.last())
        .map(|play| play.end);
    let play_end = ends.max().unwrap_or(0);
    for Session { outcome, .. } in sessions.iter_mut() {
        let others_play_on = play_end - outcome.end > PLAYTEST_END;
        let goes_on = capture.is_live() || capture.span().end - outcome.end > PLAYTEST_END;
        let is_abrupt = matches!(
            outcome.close,
            Some((ConnectionEvent::Reset | ConnectionEvent::Unreachable, _))
        );
        outcome.is_dropped = !outcome.has_failed
            && match outcome.ending {
                _ if outcome.last_ack.is_some() => true,
                // A server is stopped just before its bots, if at all.
                Ending::Timeout if outcome.by == Some(Party::Server) => {
                    goes_on || capture.span().end - outcome.end > PARTING
                }
                Ending::Timeout => goes_on,
                // Bots are killed when a playtest is over.
                Ending::Closed if outcome.by == Some(Party::Player) => {
                    is_abrupt
                        && (others_play_on || capture.is_live() && play_end > outcome.end + SECOND)
                }
                Ending::Closed => is_abrupt && goes_on,
                _ => false,
            };
    }
    let mut drops: Vec<Nanos> = sessions
        .iter()
        .filter(|it| it.outcome.is_dropped)
        .map(|it| it.outcome.end)
        .collect();
    drops.sort_unstable();
    let mut plays: Vec<TimeRange> = sessions
        .iter()
        .flat_map(|it| it.plays.iter().copied())
        .collect();
    plays.retain(|play| play.len() > 2 * TOGETHER);
    let survived = crate::base::units::merge_ranges(
        plays
            .iter()
            .map(|it| TimeRange::new(it.start + TOGETHER, it.end - TOGETHER)),
        0,
    );
    for outcome in sessions
        .iter_mut()
        .map(|it| &mut it.outcome)
        .filter(|it| it.is_dropped)
    {
        let together = drops.partition_point(|&end| end <= outcome.end + TOGETHER)
            - drops.partition_point(|&end| end < outcome.end - TOGETHER);
        let is_everybody = together > 1 && !survived.iter().any(|play| play.contains(outcome.end));
        outcome.dropped_with_all = is_everybody.then_some(together);
    }
}

impl Session {
    /// The link that shows its ending best: that of the end which went on sending.
    pub fn ending_link(&self) -> Option<LinkId> {
        let talker = if self.outcome.by == Some(Party::Player) {
            DOWN
        } else {
            UP
        };
        self.links[talker]
            .last()
            .copied()
            .or(self.all_links().next())
    }
}
