//! Finds the game in a capture: what each conversation is for, and who each host is.

mod classes;
mod confidence;
mod corrections;
mod evidence;
mod explain;
mod families;
pub(crate) mod forwarding;
mod heading;
mod hosts;
mod moves;
mod names;
mod notes;
mod players;
mod ports;
mod readings;
mod rhythm;
mod roles;
mod served;
mod servers;
mod sessions;
mod sides;

use std::fmt;

use foldhash::HashMap;

use crate::base::units::{Nanos, TimeRange, ranges_between};
use crate::capture::{Capture, ConversationId, Link, LinkId, Note, Seat};
use crate::headers::Endpoint;
pub use classes::Classification;
pub use confidence::Confidence;
pub use corrections::{Corrections, GameNames, HostCorrection, HostPattern, LinkCorrection};
pub use evidence::ClassSignal;
pub use heading::Heading;
pub use ports::{has_service_port, is_ephemeral};
pub use readings::{Reading, RunnerUp};
pub use rhythm::BURST_GAP;
use sessions::ConversationTimes;
pub use sessions::{
    Download, Ending, Headcount, Join, JoinBound, Outcome, PLAYTEST_END, Party, Session,
    SessionState,
};

pub use crate::base::ids::HostId;

/// What a conversation is for.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    Game,
    Voice,
    Service,
    Other,
}

impl Class {
    pub const ALL: [Self; 4] = [Self::Game, Self::Voice, Self::Service, Self::Other];

    /// Whether rules judge it and budgets count it.
    #[inline]
    pub fn is_judged(self) -> bool {
        matches!(self, Self::Game | Self::Voice)
    }

    pub fn name(self) -> &'static str {
        ["game", "voice", "service", "other"][self as usize]
    }
}

/// A host's part in the capture, from the most telling to the least.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Server,
    Relay,
    Client,
    Peer,
    Service,
    Group,
    Other,
}

impl Role {
    pub const ALL: [Self; 7] = [
        Self::Server,
        Self::Relay,
        Self::Client,
        Self::Peer,
        Self::Service,
        Self::Group,
        Self::Other,
    ];

    pub fn is_player(self) -> bool {
        matches!(self, Self::Client | Self::Peer)
    }

    pub fn is_hub(self) -> bool {
        matches!(self, Self::Server | Self::Relay)
    }

    pub fn is_in_game(self) -> bool {
        self.is_player() || self.is_hub()
    }

    pub fn name(self) -> &'static str {
        [
            "server", "relay", "client", "peer", "service", "group", "other",
        ][self as usize]
    }
}

/// How the game's hosts are connected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Architecture {
    ClientServer,
    PeerToPeer,
    Relayed,
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["client-server", "peer-to-peer", "relayed"][*self as usize])
    }
}

/// Which colour a host has: its place in the row of colours for its kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostColour {
    Hub(u32),
    Player(u32),
    Other(u32),
}

impl Default for HostColour {
    fn default() -> Self {
        Self::Other(0)
    }
}

/// One machine, or one of several players who share an address.
#[derive(Clone, Debug)]
pub struct Host {
    /// With a port only where players share the address.
    pub end: Endpoint,
    pub role: Role,
    /// The evidence for the role, in a few words.
    pub why: &'static str,
    /// It is taken for one player, but may be a relay that carries the traffic of several.
    pub may_carry_several: bool,
    /// `None` for a host that goes by its address.
    name: Option<String>,
    /// Its name came out of the capture, and tells what else its user was doing.
    pub has_private_name: bool,
    /// `None` outside the game.
    pub seat: Option<Seat>,
    pub hue: HostColour,
}

impl Host {
    /// From now on it goes by its address.
    pub fn forget_name(&mut self) {
        self.name = None;
    }

    pub fn name(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.end.to_string())
    }
}

/// What a link is in the game.
#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub from: HostId,
    pub to: HostId,
    pub class: Class,
    conversation: ConversationId,
    /// From its first [play](Game::plays) to its last, where its habits show. Empty unless the class is judged.
    pub play: TimeRange,
}

impl Route {
    /// For lists: game links first, by sender and then receiver.
    pub fn order(&self) -> (Class, HostId, HostId) {
        (self.class, self.from, self.to)
    }
}

/// Links in groups, one for each host.
#[derive(Clone, Default)]
struct LinksByHost {
    links: Vec<LinkId>,
    /// Where each group starts, and where the last one ends.
    starts: Vec<u32>,
}

impl LinksByHost {
    fn new(hosts: usize, routes: &[Route], host: fn(&Route) -> HostId) -> Self {
        let mut starts = vec![0; hosts + 1];
        routes
            .iter()
            .for_each(|route| starts[host(route).index()] += 1);
        for position in 1..starts.len() {
            starts[position] += starts[position - 1];
        }
        let mut links = vec![LinkId::default(); routes.len()];
        for (link, route) in routes.iter().enumerate().rev() {
            let start = &mut starts[host(route).index()];
            *start -= 1;
            links[*start as usize] = LinkId::new(link);
        }
        Self { links, starts }
    }

    fn of(&self, host: HostId) -> &[LinkId] {
        &self.links[self.starts[host.index()] as usize..self.starts[host.index() + 1] as usize]
    }
}

/// Who is who in a capture. The same for every range and filter.
#[derive(Clone, Default)]
pub struct Game {
    /// Servers first, then players in joining order, then the rest.
    pub hosts: Vec<Host>,
    routes: Vec<Route>,
    /// The links that each host sends on, and those that it receives on.
    sent: LinksByHost,
    received: LinksByHost,
    /// By conversation.
    classifications: Vec<Classification>,
    /// `None` where no game was found.
    pub architecture: Option<Architecture>,
    /// The game and voice links, in order.
    pub judged_links: Vec<LinkId>,
    /// In the order of their starts.
    pub sessions: Vec<Session>,
    times: HashMap<ConversationId, ConversationTimes>,
    pub notes: Vec<Note>,
    /// The guesses that could have gone the other way.
    pub runner_ups: Vec<RunnerUp>,
    pub corrections: Corrections,
    /// For a report that is sent on. The other programs tell what else its user was doing.
    pub hides_other_programs: bool,
}

impl Game {
    pub fn find(capture: &Capture, corrections: &Corrections, reading: Reading) -> Self {
        let (stated, corrections) = (corrections, &corrections.with_relay(capture));
        let rhythms = rhythm::measure(capture);
        let mut classes = classes::assign(capture, &rhythms, corrections, reading);
        let mut sides = sides::take_sides(capture, &rhythms, &classes, corrections, reading);
        let copies = forwarding::before_lag_box(capture, &sides.calls);
        if !copies.is_empty() && !capture.as_captured {
            copies
                .iter()
                .for_each(|it| classes[it.index()].set_aside_as_copy());
            sides = sides::take_sides(capture, &rhythms, &classes, corrections, reading);
        }
        let moves = if capture.is_relayed() {
            moves::made_by_relay(capture)
        } else {
            moves::find(capture, &classes, &sides)
        };
        let hosts::Hosts {
            hosts,
            ends,
            runner_ups,
        } = hosts::identify(capture, &classes, &sides, &moves, corrections, reading);
        let route = |(link, [from, to]): (&Link, [HostId; 2])| Route {
            from,
            to,
            class: classes[link.conversation.index()].class,
            conversation: link.conversation,
            play: TimeRange::NEVER,
        };
        let routes: Vec<Route> = capture.links.iter().zip(ends).map(route).collect();
        let judged_links = LinkId::counting()
            .zip(&routes)
            .filter(|(_, route)| route.class.is_judged())
            .map(|(link, _)| link)
            .collect();
        let mut game = Self {
            hosts,
            routes,
            classifications: classes,
            judged_links,
            runner_ups,
            corrections: stated.clone(),
            ..Self::default()
        };
        roles::assign(capture, &sides, &mut game);
        game.order_hosts();
        game.sent = LinksByHost::new(game.hosts.len(), &game.routes, |route| route.from);
        game.received = LinksByHost::new(game.hosts.len(), &game.routes, |route| route.to);
        let found = sessions::find(capture, &game, &moves.into_keys().collect(), reading);
        (game.sessions, game.times) = (found.sessions, found.times);
        for link in game.judged_links.clone() {
            let plays = game.plays(link).iter().copied();
            game.routes[link.index()].play =
                plays.reduce(TimeRange::union).unwrap_or(TimeRange::NEVER);
        }
        names::give(
            capture,
            &Self::seats_before_merges(capture, stated),
            &mut game,
        );
        game.notes = notes::all(capture, &game);
        let of_streams = game.other_streams(capture);
        game.runner_ups
            .splice(..0, of_streams.into_iter().chain(sides.runner_up.clone()));
        game.runner_ups.extend(found.runner_ups);
        // The other readings only test the verdict.
        if reading == Reading::BEST {
            explain::log(capture, &sides, &game);
        }
        game
    }

    #[inline]
    pub fn route(&self, link: LinkId) -> &Route {
        &self.routes[link.index()]
    }

    /// When a game or voice link plays, in order: while its session does, or else while anybody's does.
    pub fn plays(&self, link: LinkId) -> &[TimeRange] {
        self.times
            .get(&self.route(link).conversation)
            .map_or(&[], |it| &it.plays)
    }

    /// Its downloads at joining, as far as budgets leave them out.
    pub fn joins(&self, link: LinkId) -> &[TimeRange] {
        self.times
            .get(&self.route(link).conversation)
            .map_or(&[], |it| &it.joins)
    }

    /// The parts of `range` in which budgets count the link: all but its joins.
    pub fn budgeted(
        &self,
        link: LinkId,
        range: TimeRange,
    ) -> impl Iterator<Item = TimeRange> + Clone {
        ranges_between(range, self.joins(link))
    }

    pub fn is_joining(&self, link: LinkId, time: Nanos) -> bool {
        self.joins(link).iter().any(|join| join.contains(time))
    }

    pub fn links_from(&self, host: HostId) -> &[LinkId] {
        self.sent.of(host)
    }

    pub fn links_to(&self, host: HostId) -> &[LinkId] {
        self.received.of(host)
    }

    /// Its conversation's class, and the evidence for it.
    pub fn classification(&self, capture: &Capture, link: LinkId) -> &Classification {
        &self.classifications[capture.link(link).conversation.index()]
    }

    /// The program at one end of the link, where the capture names it.
    pub fn program<'a>(&self, capture: &'a Capture, link: LinkId) -> Option<&'a str> {
        let is_hidden = self.hides_other_programs && !self.route(link).class.is_judged();
        capture.program(link).filter(|_| !is_hidden)
    }

    pub fn classifications(&self) -> &[Classification] {
        &self.classifications
    }

    /// Whether the game would be the game whatever else were in the capture.
    pub fn is_certain(&self) -> bool {
        self.classifications
            .iter()
            .any(|it| it.is_play && it.evidence.is_certain())
    }

    /// Whether both ends of the link are servers, relays or players.
    pub fn joins_cast(&self, link: LinkId) -> bool {
        self.is_in_cast(self.route(link).from) && self.is_in_cast(self.route(link).to)
    }

    pub fn heading(&self, link: LinkId) -> Heading {
        let route = self.route(link);
        Heading::of(self.host(route.from).role, self.host(route.to).role)
    }

    pub fn routes(&self) -> impl Iterator<Item = (LinkId, &Route)> + Clone {
        LinkId::counting().zip(&self.routes)
    }

    pub fn host(&self, host: HostId) -> &Host {
        &self.hosts[host.index()]
    }

    pub fn name(&self, host: HostId) -> String {
        self.host(host).name()
    }

    pub fn hue(&self, host: HostId) -> HostColour {
        self.host(host).hue
    }

    /// "Server to Player 1".
    pub fn link_name(&self, link: LinkId) -> String {
        let route = self.route(link);
        format!("{} to {}", self.name(route.from), self.name(route.to))
    }

    /// Servers, relays and players. They have the lowest ids.
    pub fn cast(&self) -> impl Iterator<Item = HostId> + Clone + use<> {
        HostId::first(self.cast_len())
    }

    pub fn has_cast(&self) -> bool {
        self.cast_len() > 0
    }

    pub fn cast_len(&self) -> usize {
        self.hosts.partition_point(|host| host.role.is_in_game())
    }

    pub fn is_in_cast(&self, host: HostId) -> bool {
        self.host(host).role.is_in_game()
    }

    pub fn game_links(&self) -> impl Iterator<Item = LinkId> + Clone {
        self.judged_links
            .iter()
            .copied()
            .filter(|&link| self.route(link).class == Class::Game)
    }

    /// By name in any case, or by address.
    pub fn host_called(&self, text: &str) -> Option<HostId> {
        let pattern = text.parse::<HostPattern>().ok();
        let is_it = |host: &Host| {
            host.name
                .as_ref()
                .is_some_and(|name| name.eq_ignore_ascii_case(text))
                || pattern.is_some_and(|it| it.matches(host.end))
        };
        self.hosts.iter().position(is_it).map(HostId::new)
    }

    fn order_hosts(&mut self) {
        let mut joined = vec![LinkId(u32::MAX); self.hosts.len()];
        for &link in self.judged_links.iter().rev() {
            joined[self.route(link).from.index()] = link;
            joined[self.route(link).to.index()] = link;
        }
        let rank = |role: Role| if role.is_player() { Role::Client } else { role };
        let mut order: Vec<usize> = (0..self.hosts.len()).collect();
        order.sort_by_key(|&host| (rank(self.hosts[host].role), joined[host]));
        let mut new_ids = vec![HostId::default(); order.len()];
        for (new, &old) in order.iter().enumerate() {
            new_ids[old] = HostId::new(new);
        }
        self.hosts = order.iter().map(|&old| self.hosts[old].clone()).collect();
        for route in &mut self.routes {
            (route.from, route.to) = (new_ids[route.from.index()], new_ids[route.to.index()]);
        }
    }
}
