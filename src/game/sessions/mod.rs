//! Players over time: each one's sessions, and how those began, played and ended.
//!
//! ```text
//! conversations ──▶ legs ──▶ sessions ──▶ joining, playing, idle, and an ending
//! ```

mod bound;
mod bursts;
mod download;
mod ending;
mod headcount;
mod legs;
mod trace;
mod words;

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::{Game, HostId, Reading, RunnerUp};
use crate::base::show;
use crate::base::units::{Nanos, SECOND, TimeRange, from_seconds, merge_ranges, ranges_between};
use crate::capture::{Capture, ConversationId, LinkId};
use crate::headers::Endpoint;
pub use ending::{Ending, Outcome, PLAYTEST_END, Party};
pub use headcount::Headcount;
use legs::{DOWN, LONGEST_HANDOVER, Leg, UP};
pub use legs::{Download, JoinBound};
use trace::SHORTEST_IDLE;

/// Less is a handshake or a message in the lobby.
const SHORTEST_PLAY: Nanos = 5 * SECOND;

/// One player's stay with one server, or among its peers, over all the sockets that it uses meanwhile.
#[derive(Clone, Debug)]
pub struct Session {
    pub player: HostId,
    /// `None` among peers.
    pub server: Option<HostId>,
    /// Its first socket at the player's end.
    pub socket: Endpoint,
    /// Those that the player sends on, and those that it receives on.
    pub links: [Vec<LinkId>; 2],
    /// From its first packet to its last, answered or not.
    pub span: TimeRange,
    /// `None` if it began before the capture.
    pub join: Option<Join>,
    /// In order. Between them it was idle.
    pub plays: Vec<TimeRange>,
    /// The parts of its play in which it was sent only keep-alives, in a match whose server otherwise sends state.
    pub starved: Vec<TimeRange>,
    pub outcome: Outcome,
}

/// The start of a session: its handshake, and any download that follows.
#[derive(Clone, Debug)]
pub struct Join {
    pub range: TimeRange,
    /// The IP bytes sent to the player.
    pub bytes: u64,
    pub download: Option<Download>,
}

/// What a session is doing at one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum SessionState {
    Connecting,
    Joining,
    Playing,
    Idle,
    /// One end is gone, and the other still sends.
    Unanswered,
}

impl Session {
    pub fn play_start(&self) -> Option<Nanos> {
        self.plays.first().map(|play| play.start)
    }

    pub fn all_links(&self) -> impl Iterator<Item = LinkId> + Clone {
        self.links.iter().flatten().copied()
    }

    pub fn download(&self) -> Option<&Download> {
        self.join.as_ref()?.download.as_ref()
    }

    /// End to end over its span.
    pub fn states(&self) -> Vec<(SessionState, TimeRange)> {
        use SessionState::*;
        let joined = self
            .join
            .as_ref()
            .map_or(self.span.start, |it| it.range.end);
        let connected = self.download().map_or(joined, |it| it.range.start);
        let mut ends = vec![(Connecting, connected), (Joining, joined)];
        for play in &self.plays {
            ends.extend([(Idle, play.start), (Playing, play.end)]);
        }
        let is_unanswered = matches!(self.outcome.ending, Ending::Timeout | Ending::Unanswered);
        ends.extend(is_unanswered.then_some((Idle, self.outcome.end)));
        ends.push((if is_unanswered { Unanswered } else { Idle }, self.span.end));
        let (mut states, mut start) = (Vec::new(), self.span.start);
        for (state, end) in ends {
            if end > start {
                states.push((state, TimeRange::new(start, end)));
                start = end;
            }
        }
        states
    }
}

/// What the sessions make of one game or voice conversation. Each list is in order, and without overlaps.
#[derive(Clone, Default)]
pub(super) struct ConversationTimes {
    pub plays: Vec<TimeRange>,
    /// The downloads at joining, as far as budgets leave them out.
    pub joins: Vec<TimeRange>,
}

/// The sessions of a capture, and what follows from them.
pub(super) struct Sessions {
    /// In the order of their starts.
    pub sessions: Vec<Session>,
    pub times: HashMap<ConversationId, ConversationTimes>,
    pub runner_ups: Vec<RunnerUp>,
}

/// `moved` are the conversations that carry on another's from a new socket.
pub(super) fn find(
    capture: &Capture,
    game: &Game,
    moved: &HashSet<ConversationId>,
    reading: Reading,
) -> Sessions {
    let mut matches: BTreeMap<Option<HostId>, Vec<Leg>> = BTreeMap::new();
    for leg in legs::all(capture, game, moved) {
        matches.entry(leg.server).or_default().push(leg);
    }
    let closed_ports = ending::closed_ports(capture, game);
    let longest_excuse = from_seconds(game.corrections.join_seconds);
    let of_match =
        |(_, legs): (_, Vec<Leg>)| of_match(capture, legs, &closed_ports, longest_excuse, reading);
    let mut all: Vec<(Session, Vec<Leg>)> =
        matches.into_par_iter().flat_map_iter(of_match).collect();
    all.sort_by_key(|(session, _)| (session.span.start, session.player));
    Sessions {
        times: conversation_times(capture, game, &all, longest_excuse),
        runner_ups: runner_ups(game, &all),
        sessions: all.into_iter().map(|(session, _)| session).collect(),
    }
}

/// The reading in which a leg has its other download.
fn reading_of(other_download: &Option<Download>) -> Reading {
    match other_download {
        Some(_) => Reading::MORE_JOINS,
        None => Reading::FEWER_JOINS,
    }
}

fn runner_ups(game: &Game, sessions: &[(Session, Vec<Leg>)]) -> Vec<RunnerUp> {
    let mut found: Vec<RunnerUp> = Vec::new();
    for leg in sessions.iter().flat_map(|(_, legs)| legs) {
        let Some(other) = &leg.other_download else {
            continue;
        };
        let (reading, corrections) = (reading_of(other), &game.corrections);
        let is_settled =
            corrections.join_seconds == 0.0 || corrections.are_joins_stated && other.is_none();
        if let Some(flood) = other.as_ref().or(leg.download.as_ref())
            && !is_settled
            && found.iter().all(|it| it.reading != reading)
        {
            let (socket, time) = (leg.socket, show::range(flood.range));
            let if_download = match other {
                Some(_) => "start the capture before the players, or leave it out with `--from`",
                None => "set `join_seconds = 15` there",
            };
            found.push(RunnerUp {
                reading,
                question: format!("the flood of {socket} at {time} is its download at joining"),
                remedy: format!(
                    "If it is play, set `join_seconds = 0` under [budget] in a profile. If it is a download, {if_download}."
                ),
            });
        }
    }
    found
}

/// One match's sessions, each with its legs.
fn of_match(
    capture: &Capture,
    mut legs: Vec<Leg>,
    closed_ports: &ending::ClosedPorts,
    longest_excuse: Nanos,
    reading: Reading,
) -> Vec<(Session, Vec<Leg>)> {
    let mut beside: HashMap<HostId, Vec<Leg>> = HashMap::default();
    for leg in legs.extract_if(.., |leg| leg.is_beside) {
        beside.entry(leg.player).or_default().push(leg);
    }
    download::find_all(capture, &mut legs, longest_excuse);
    for leg in &mut legs {
        if let Some(other) = (leg.other_download).take_if(|it| reading.contains(reading_of(it))) {
            leg.download = other;
        }
    }
    let mut groups = legs::by_session(legs);
    let has_two_way = groups
        .iter()
        .flatten()
        .any(|leg| !leg.heard.contains(&None));
    let has_steady = groups.iter().any(|legs| !lively_runs(legs).is_empty());
    let session = |legs: &mut Vec<Leg>| {
        let span = legs::span(legs);
        let is_near = |leg: &mut Leg| {
            leg.span.start <= span.end && span.start - leg.span.end < LONGEST_HANDOVER
        };
        let mut beside: Vec<Leg> = beside
            .get_mut(&legs[0].player)
            .map_or(Vec::new(), |own| own.extract_if(.., is_near).collect());
        if let Some(udp_start) = legs
            .iter()
            .find(|leg| !leg.is_tcp)
            .map(|leg| leg.span.start)
        {
            for leg in legs
                .iter_mut()
                .chain(&mut beside)
                .filter(|leg| leg.download.is_none())
            {
                leg.download = download::before_play(capture, leg, udp_start);
            }
        }
        let outcome = ending::judge(capture, legs, &beside, has_two_way, closed_ports);
        Session::new(capture, legs, &beside, outcome, has_steady)
    };
    let mut sessions: Vec<Session> = groups.iter_mut().map(session).collect();
    ending::find_drops(capture, &mut sessions);
    find_starving(&mut sessions, &groups);
    sessions.into_iter().zip(groups).collect()
}

/// A scripted bot goes on sending when its server has hung, or has never put it into the world.
fn find_starving(sessions: &mut [Session], groups: &[Vec<Leg>]) {
    let mut has_state = false;
    for (session, legs) in sessions.iter_mut().zip(groups) {
        let fed = merge_ranges(
            legs.iter().flat_map(|leg| leg.lively[DOWN].iter().copied()),
            0,
        );
        for &play in &session.plays {
            has_state |= fed
                .iter()
                .any(|it| it.intersection(play).len() >= SHORTEST_PLAY);
            let gaps = ranges_between(play, &fed).filter(|it| it.len() >= SHORTEST_IDLE);
            session.starved.extend(gaps);
        }
    }
    if !has_state {
        sessions.iter_mut().for_each(|it| it.starved.clear());
    }
}

/// The long silences of an end that otherwise sends steadily, while nothing else of its own was heard.
fn outages(capture: &Capture, legs: &[Leg]) -> Vec<TimeRange> {
    let mut outages = Vec::new();
    for (leg, way) in legs.iter().flat_map(|leg| [(leg, UP), (leg, DOWN)]) {
        let long = leg.pauses[way].iter().filter(|it| {
            it.len() > PLAYTEST_END
                && legs::is_outage(leg.packets(capture, way), &leg.pauses[way], **it)
        });
        let inside = long.map(|it| TimeRange::new(it.start + 1, it.end - 1));
        outages.extend(inside.filter(|&it| {
            legs.iter()
                .all(|leg| leg.packets(capture, way).within(it).is_empty())
        }));
    }
    merge_ranges(outages, 0)
}

/// The stretches in which more than keep-alives went either way, if they are long enough to be play.
fn lively_runs(legs: &[Leg]) -> Vec<TimeRange> {
    let runs = merge_ranges(
        legs.iter()
            .flat_map(|leg| leg.lively.iter().flatten().copied()),
        SHORTEST_IDLE,
    );
    let shortest = SHORTEST_PLAY.min(legs::span(legs).len() / 2);
    runs.into_iter()
        .filter(|run| run.len() >= shortest)
        .collect()
}

impl Session {
    /// `has_steady`: somebody in its match plays steadily, so that a rare message is no turn.
    fn new(
        capture: &Capture,
        legs: &[Leg],
        beside: &[Leg],
        outcome: Outcome,
        has_steady: bool,
    ) -> Self {
        let mut span = legs::span(legs);
        let links = [UP, DOWN].map(|way| {
            beside
                .iter()
                .chain(legs)
                .filter_map(|leg| leg.links[way])
                .collect()
        });
        let join = Join::of(capture, legs, beside, &outcome);
        span.start = join.as_ref().map_or(span.start, |it| it.range.start);
        let loaded = legs[0]
            .download
            .as_ref()
            .map_or(span.start, |it| it.range.end + 1);
        let joined = join.as_ref().map_or(loaded, |it| it.range.end);
        let last = if outcome.is_unanswered_at_end(span) {
            outcome.end
        } else {
            span.end
        };
        let present = TimeRange::new(joined, last);
        let mut plays = lively_runs(legs);
        let has_turns = || {
            legs.iter()
                .flat_map(|leg| leg.lively.iter().flatten())
                .any(|it| it.start > joined + SHORTEST_IDLE)
        };
        if plays.is_empty() && !has_steady && has_turns() {
            plays.push(present);
        }
        // A pause at either end is idle only if it is as long as one in the middle must be.
        for play in &mut plays {
            if play.start - present.start < SHORTEST_IDLE {
                play.start = present.start;
            }
            if present.end - play.end < SHORTEST_IDLE {
                play.end = present.end;
            }
            *play = play.intersection(present);
        }
        let outages = outages(capture, legs);
        let mut plays: Vec<TimeRange> = plays
            .into_iter()
            .flat_map(|play| ranges_between(play, &outages))
            .collect();
        // What follows a download that broke off is its last acknowledgement.
        let shortest = if joined > span.start + present.len() {
            SECOND / 2
        } else {
            0
        };
        plays.retain(|play| play.len() > shortest && !outcome.has_failed);
        Self {
            player: legs[0].player,
            server: legs[0].server,
            socket: legs
                .iter()
                .find(|leg| leg.heard[UP].is_some())
                .unwrap_or(&legs[0])
                .socket,
            links,
            span,
            join,
            plays,
            starved: Vec::new(),
            outcome,
        }
    }
}

impl Join {
    /// How long it took, without any wait in a lobby.
    pub fn duration(&self) -> Nanos {
        self.range.len() - self.download.as_ref().map_or(0, |it| it.wait)
    }

    fn of(capture: &Capture, legs: &[Leg], beside: &[Leg], outcome: &Outcome) -> Option<Self> {
        // A socket that opens later belongs to play, whatever it fetches.
        let mut start = legs::span(legs).start;
        let main = legs
            .iter()
            .find(|leg| !leg.is_tcp)
            .map_or(start, |leg| leg.span.start);
        let early = beside
            .iter()
            .chain(legs)
            .filter(|leg| leg.span.start <= main + LONGEST_HANDOVER);
        let downloads = early.filter_map(|leg| {
            Some((
                leg.span.start,
                leg.download.clone().filter(|it| !it.is_cut)?,
            ))
        });
        let (opened, download) = downloads.max_by_key(|it| it.1.range.end).unzip();
        start = start.min(opened.unwrap_or(start));
        if download.is_none() && !legs[0].is_start_seen {
            return None;
        }
        let end = match &download {
            _ if outcome.has_failed => outcome.end,
            Some(download) => download.range.end + 1,
            None => legs[0].connected(capture),
        };
        let before = TimeRange::new(start, end - 1);
        let bytes = beside
            .iter()
            .chain(legs)
            .map(|leg| leg.packets(capture, DOWN).within(before).ip_bytes());
        Some(Self {
            range: TimeRange::new(start, end),
            bytes: bytes.sum(),
            download,
        })
    }
}

/// A conversation plays while its session does. One that has none, such as voice, plays while anybody does.
fn conversation_times(
    capture: &Capture,
    game: &Game,
    sessions: &[(Session, Vec<Leg>)],
    longest_excuse: Nanos,
) -> HashMap<ConversationId, ConversationTimes> {
    let mut times: HashMap<ConversationId, ConversationTimes> = HashMap::default();
    let mut in_session = HashSet::default();
    for (session, legs) in sessions {
        for leg in legs {
            let own = times.entry(leg.conversation).or_default();
            let mut after_download = leg.span;
            if let Some(download) = &leg.download {
                let end = download
                    .range
                    .end
                    .min(leg.span.start + download.wait + longest_excuse);
                own.joins.extend(
                    (longest_excuse > 0 && !download.is_cut)
                        .then_some(TimeRange::new(leg.span.start, end)),
                );
                after_download.start = download.range.end + 1;
            }
            own.plays.extend(
                session
                    .plays
                    .iter()
                    .map(|play| play.intersection(after_download)),
            );
            in_session.extend(
                (!session.plays.is_empty() || leg.download.is_some()).then_some(leg.conversation),
            );
        }
    }
    let anybody = merge_ranges(sessions.iter().flat_map(|it| it.0.plays.iter().copied()), 0);
    for &link in &game.judged_links {
        let id = capture.link(link).conversation;
        if in_session.insert(id) {
            let span = capture.span_of(capture.conversation_of(link));
            let first = anybody.partition_point(|play| play.end < span.start);
            let during = anybody[first..]
                .iter()
                .take_while(|play| play.start <= span.end);
            times.entry(id).or_default().plays = match anybody.is_empty() {
                true => vec![span],
                false => during.map(|play| play.intersection(span)).collect(),
            };
        }
    }
    for own in times.values_mut() {
        own.plays = merge_ranges(own.plays.iter().copied(), 0);
        own.joins = merge_ranges(own.joins.iter().copied(), 0);
    }
    times
}
