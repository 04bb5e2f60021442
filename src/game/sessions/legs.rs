//! Cuts the game's conversations into legs, and gathers those into sessions.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::trace::{KeepAliveLimits, LinkTrace, SHORTEST_PAUSE};
use crate::base::units::{MILLISECOND, Nanos, SECOND, TimeRange};
use crate::capture::{Capture, ConnectionEvent, ConversationId, LinkId, Packet, Packets};
use crate::game::{Class, ClassSignal, Classification, Game, HostId};
use crate::headers::{Endpoint, Transport};

/// Positions in a leg's pairs: from the player, and to it.
pub(super) const UP: usize = 0;
pub(super) const DOWN: usize = 1;

/// A player who logs in or loads over TCP starts to play over UDP within this time.
pub(super) const LONGEST_HANDOVER: Nanos = 5 * SECOND;

/// What bounded the speed of a download.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JoinBound {
    /// It flowed without a pause, at so many kbit/s.
    Line { kbit_s: f64 },
    /// This share of its packets was lost or sent again.
    Loss { share: f64 },
    /// It waited a round trip after each so many packets.
    Window { packets: u32, round_trip: Nanos },
    /// It waited much longer than a round trip after each so many packets.
    Pacing { packets: u32, gap: Nanos },
}

/// The level, or the world's first state, that is sent as a player joins.
#[derive(Clone, Debug)]
pub struct Download {
    pub link: LinkId,
    pub range: TimeRange,
    pub bytes: u64,
    pub bound: JoinBound,
    /// How long the player idled in a lobby before it.
    pub wait: Nanos,
    /// It was under way when the capture began. It is no play, but nothing shows it to be a join, so budgets count it.
    pub(super) is_cut: bool,
}

/// One conversation's part in one session. A socket that connects again starts a new leg.
pub(super) struct Leg {
    pub conversation: ConversationId,
    pub player: HostId,
    pub server: Option<HostId>,
    pub socket: Endpoint,
    pub links: [Option<LinkId>; 2],
    pub span: TimeRange,
    /// From each end's first packet to its last.
    pub heard: [Option<TimeRange>; 2],
    pub pauses: [Vec<TimeRange>; 2],
    pub events: [Vec<(ConnectionEvent, Packet)>; 2],
    pub lively: [Vec<TimeRange>; 2],
    /// It did not begin before the capture.
    pub is_start_seen: bool,
    /// It carries on another conversation from a new socket.
    is_moved: bool,
    pub is_tcp: bool,
    /// It is not taken for the game, so it only tells of its session's join and ending.
    pub is_beside: bool,
    pub download: Option<Download>,
    /// What `download` would be, had the guess gone the other way.
    pub other_download: Option<Option<Download>>,
}

impl Leg {
    pub(super) fn packets<'a>(&self, capture: &'a Capture, way: usize) -> Packets<'a> {
        self.links[way].map_or_else(Packets::default, |link| {
            capture.packets_of(link).within(self.span)
        })
    }

    /// When the handshake was over: at the server's first data, or, if that is long in coming, at its first other packet.
    pub(super) fn connected(&self, capture: &Capture) -> Nanos {
        let mut answers = self
            .packets(capture, DOWN)
            .iter()
            .filter(|it| it.event().is_none())
            .peekable();
        let first = answers.peek().map_or(self.span.start, |it| it.time);
        let data = answers
            .take_while(|it| it.time - first < SHORTEST_PAUSE)
            .find(|it| it.carries_data());
        data.map_or(first, |it| it.time)
    }

    pub(super) fn has_event(&self, way: usize, wanted: ConnectionEvent) -> bool {
        self.events[way].iter().any(|(event, _)| *event == wanted)
    }

    /// The time in which the player was heard, or else all of it.
    fn presence(&self) -> TimeRange {
        self.heard[UP].unwrap_or(self.span)
    }
}

pub(super) fn span(legs: &[Leg]) -> TimeRange {
    let spans = legs.iter().map(|leg| leg.span);
    spans.reduce(TimeRange::union).unwrap_or_default()
}

pub(super) fn heard(legs: &[Leg], way: usize) -> Option<TimeRange> {
    let spans = legs.iter().filter_map(|leg| leg.heard[way]);
    spans.reduce(TimeRange::union)
}

fn is_two_way(legs: &[Leg]) -> bool {
    heard(legs, UP).is_some() && heard(legs, DOWN).is_some()
}

/// A conversation as one of its ends, a player, sees it.
#[derive(Clone, Copy)]
struct PlayerView {
    conversation: ConversationId,
    player: HostId,
    server: Option<HostId>,
    socket: Endpoint,
    links: [Option<LinkId>; 2],
    span: TimeRange,
    is_play: bool,
    is_beside: bool,
}

fn views(capture: &Capture, game: &Game) -> Vec<PlayerView> {
    let mut views = Vec::new();
    for (conversation, id) in capture.conversations.iter().zip(ConversationId::counting()) {
        let (link, route) = (
            capture.link(conversation.first),
            game.route(conversation.first),
        );
        let Classification {
            is_play, evidence, ..
        } = game.classifications()[id.index()];
        let is_beside = route.class != Class::Game;
        // A player's own TCP connection to its server, which may bring the level or the goodbye.
        let is_own_tcp = || {
            link.transport == Transport::TCP
                && game.host(route.from).role.is_player()
                && game.host(route.to).role.is_hub()
                && !evidence.is_identified()
                && !evidence.has_any(&[ClassSignal::ServicePort, ClassSignal::Web])
        };
        if is_beside && !is_own_tcp() {
            continue;
        }
        let (first, answer) = (Some(conversation.first), conversation.answer);
        let ends = [
            (route.from, route.to, link.from, [first, answer]),
            (route.to, route.from, link.to, [answer, first]),
        ];
        for (player, other, socket, links) in ends {
            let (own, others) = (game.host(player).role, game.host(other).role);
            // One who never got in is no player of the cast.
            let is_caller = !is_play && !own.is_hub() && others.is_hub() && links[UP] == first;
            if is_caller || is_play && own.is_player() && others.is_in_game() {
                views.push(PlayerView {
                    conversation: id,
                    player,
                    server: others.is_hub().then_some(other),
                    socket,
                    links,
                    span: capture.span_of(conversation),
                    is_play,
                    is_beside,
                });
            }
        }
    }
    // What a server's players say to each other directly is no session of its own.
    let mut served: HashMap<HostId, Vec<TimeRange>> = HashMap::default();
    for view in views.iter().filter(|it| it.server.is_some() && it.is_play) {
        served.entry(view.player).or_default().push(view.span);
    }
    views.retain(|view| {
        let mut spans = served.get(&view.player).into_iter().flatten();
        view.server.is_some()
            || !spans.any(|it| it.intersection(view.span).len() * 2 > view.span.len())
    });
    views
}

fn keep_alive_limits(
    capture: &Capture,
    views: &[PlayerView],
) -> HashMap<Option<HostId>, KeepAliveLimits> {
    const PROBES: usize = 32;
    let mut busiest: HashMap<Option<HostId>, (f64, f64)> = HashMap::default();
    for view in views {
        let most = busiest.entry(view.server).or_default();
        if view.is_beside {
            continue;
        }
        for packets in view
            .links
            .into_iter()
            .flatten()
            .map(|link| capture.packets_of(link))
        {
            let lens = packets.probes(PROBES).map(|it| f64::from(it.payload_len()));
            let mean_len = lens.clone().sum::<f64>() / lens.count() as f64;
            let packets_s = packets.len() as f64 / view.span.mean_seconds();
            *most = (most.0.max(packets_s * mean_len), most.1.max(packets_s));
        }
    }
    let limits = |(server, (bytes, packets))| (server, KeepAliveLimits::beside(bytes, packets));
    busiest.into_iter().map(limits).collect()
}

/// The legs of play and of failed attempts, in the order of their starts.
pub(super) fn all(capture: &Capture, game: &Game, moved: &HashSet<ConversationId>) -> Vec<Leg> {
    let views = views(capture, game);
    let limits = keep_alive_limits(capture, &views);
    let cut = |view: &PlayerView| {
        let mut legs = view.legs(capture, limits[&view.server]);
        legs[0].is_moved = moved.contains(&view.conversation);
        legs.retain(|leg| view.is_play || view.is_beside || is_failed_attempt(capture, leg));
        legs
    };
    let mut legs: Vec<Leg> = views.par_iter().flat_map_iter(cut).collect();
    legs.sort_by_key(|leg| leg.span.start);
    legs
}

/// Whether a short exchange was a player's try at getting in, and not a query or a scan.
fn is_failed_attempt(capture: &Capture, leg: &Leg) -> bool {
    /// A game tries again several times, and not all at once. A monitor's queries lie further apart.
    const TRIES: usize = 3;
    const SHORTEST_TRYING: Nanos = SECOND / 2;
    const LONGEST_TRYING: Nanos = 10 * SECOND;
    let is_turned_away = [ConnectionEvent::Goodbye, ConnectionEvent::Refusal]
        .into_iter()
        .any(|event| leg.has_event(DOWN, event));
    let tries = leg.packets(capture, UP);
    match leg.heard[DOWN] {
        // A server closes a health check too, so on TCP only a reset of the very first packet is a refusal.
        Some(_) if leg.is_tcp => {
            tries.iter().all(Packet::opens_connection)
                && leg
                    .packets(capture, DOWN)
                    .iter()
                    .all(|it| it.event() == Some(ConnectionEvent::Reset))
        }
        Some(_) => is_turned_away && leg.has_event(UP, ConnectionEvent::Handshake),
        None => {
            tries.count_before(leg.span.start + LONGEST_TRYING) >= TRIES
                && leg.span.len() >= SHORTEST_TRYING
        }
    }
}

impl PlayerView {
    fn legs(&self, capture: &Capture, limits: KeepAliveLimits) -> Vec<Leg> {
        /// A game that was already running sends within this time of the capture's start.
        const LONGEST_TICK: Nanos = 600 * MILLISECOND;
        let packets = self
            .links
            .map(|link| link.map_or_else(Packets::default, |it| capture.packets_of(it)));
        let traces = packets.map(|packets| LinkTrace::of(packets, limits));
        let mut starts = reconnections(packets, &traces);
        starts.insert(0, self.span.start);
        let leg = |at: usize| {
            let window = TimeRange::new(
                starts[at],
                starts.get(at + 1).map_or(self.span.end, |next| next - 1),
            );
            let heard = packets.map(|packets| packets.within(window).span());
            let span = heard
                .into_iter()
                .flatten()
                .reduce(TimeRange::union)
                .unwrap_or(window);
            let events = traces.each_ref().map(|it| {
                let first = it.events.partition_point(|it| it.1.time < span.start);
                it.events[first..]
                    .iter()
                    .take_while(|it| it.1.time <= span.end)
                    .copied()
                    .collect::<Vec<_>>()
            });
            let has_handshake = events
                .iter()
                .filter_map(|it| it.first())
                .any(|(event, packet)| {
                    *event == ConnectionEvent::Handshake
                        && packet.time - span.start < SHORTEST_PAUSE
                });
            let lively = traces.each_ref().map(|it| {
                let runs = it.lively.iter().map(|run| run.intersection(span));
                runs.filter(|run| !run.is_empty()).collect()
            });
            Leg {
                conversation: self.conversation,
                player: self.player,
                server: self.server,
                socket: self.socket,
                links: self.links,
                span,
                heard,
                pauses: traces.each_ref().map(|it| {
                    it.pauses
                        .iter()
                        .copied()
                        .filter(|it| it.intersection(span) == *it)
                        .collect()
                }),
                events,
                lively,
                is_start_seen: has_handshake || span.start > capture.span().start + LONGEST_TICK,
                is_moved: false,
                is_tcp: packets
                    .iter()
                    .any(|it| it.iter().next().is_some_and(Packet::is_tcp)),
                is_beside: self.is_beside,
                download: None,
                other_download: None,
            }
        };
        (0..starts.len()).map(leg).collect()
    }
}

/// An end that sends so many packets in the shortest pause sends steadily.
const STEADY_PACKETS: usize = 4;

/// Whether a pause is out of character: its sender was steady just before, and seldom pauses.
pub(super) fn is_outage(packets: Packets, pauses: &[TimeRange], pause: TimeRange) -> bool {
    const PACKETS_FOR_A_PAUSE: usize = 50;
    let before = TimeRange::new(pause.start - SHORTEST_PAUSE, pause.start);
    pauses.len() * PACKETS_FOR_A_PAUSE < packets.len()
        && packets.within(before).len() >= STEADY_PACKETS
}

/// When a player connected anew from the same socket.
fn reconnections(packets: [Packets; 2], traces: &[LinkTrace; 2]) -> Vec<Nanos> {
    /// No socket is used for more sessions, and each costs a search.
    const MOST: usize = 1000;
    let mut events: Vec<_> = traces.iter().flat_map(|it| &it.events).collect();
    events.sort_by_key(|(_, packet)| packet.id);
    let up_link = packets[UP].iter().next().map(|packet| packet.link);
    let (mut starts, mut is_closed) = (Vec::new(), false);
    for &(event, packet) in events {
        let follows_pause = || {
            traces[UP]
                .pauses
                .binary_search_by_key(&packet.time, |it| it.end)
                .is_ok()
        };
        if event != ConnectionEvent::Handshake {
            is_closed = true;
        } else if Some(packet.link) == up_link
            && (std::mem::take(&mut is_closed) || follows_pause())
        {
            starts.push(packet.time);
        }
    }
    // With no handshake to read: a steady player fell silent, and came back after the server had given up, or to a new download.
    // TCP has no new connection without one.
    let is_tcp = packets[UP].iter().next().is_some_and(Packet::is_tcp);
    for pause in traces[UP].pauses.iter().filter(|_| !is_tcp) {
        const SMALLEST_LEVEL: u64 = 64_000;
        let unanswered = packets[DOWN].within(TimeRange::new(pause.start, pause.end - 1));
        let has_given_up = |sent: TimeRange| {
            sent.end - pause.start >= SHORTEST_PAUSE && pause.end - sent.end >= SHORTEST_PAUSE
        };
        let sent = |start: Nanos| {
            packets[DOWN]
                .within(TimeRange::new(start, start + SECOND))
                .ip_bytes()
        };
        let loads_again = || sent(pause.end) > SMALLEST_LEVEL.max(4 * sent(pause.start - SECOND));
        if is_outage(packets[UP], &traces[UP].pauses, *pause)
            && (unanswered.len() >= STEADY_PACKETS && unanswered.span().is_some_and(has_given_up)
                || loads_again())
        {
            starts.push(pause.end);
        }
    }
    starts.sort_unstable();
    starts.dedup();
    starts.retain(|&start| packets[UP].count_before(start) > 0);
    starts.truncate(MOST);
    starts
}

/// One match's legs, in order, as sessions. A player's legs that run side by side are one session.
pub(super) fn by_session(legs: Vec<Leg>) -> Vec<Vec<Leg>> {
    let mut sessions: Vec<Vec<Leg>> = Vec::new();
    let mut latest: BTreeMap<HostId, (usize, TimeRange)> = BTreeMap::new();
    for leg in legs {
        let own = leg.presence();
        let belongs = |(at, presence): &&mut (usize, TimeRange)| {
            let shared = presence.intersection(own);
            let needed = SHORTEST_PAUSE.min(own.len().min(presence.len()) / 2);
            let follows_login = !leg.is_tcp
                && own.start - presence.end < LONGEST_HANDOVER
                && sessions[*at].iter().all(|it| it.is_tcp);
            leg.is_moved || follows_login || !shared.is_empty() && shared.len() >= needed
        };
        match latest.get_mut(&leg.player).filter(belongs) {
            Some((at, presence)) => {
                *presence = presence.union(own);
                sessions[*at].push(leg);
            }
            None => {
                latest.insert(leg.player, (sessions.len(), own));
                sessions.push(vec![leg]);
            }
        }
    }
    // Where others are heard, packets to one who never is are a leftover, and no session.
    if sessions.iter().any(|legs| is_two_way(legs)) {
        sessions.retain(|legs| heard(legs, UP).is_some());
    }
    sessions
}
