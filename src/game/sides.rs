//! Which end of each game conversation serves.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::classes::{Classification, plays};
use super::readings::{Reading, RunnerUp};
use super::rhythm::Rhythms;
use super::served::ServedFlow;
use super::{Corrections, forwarding, ports};
use crate::base::units::{Nanos, SECOND, TimeRange};
use crate::capture::{Capture, Conversation, ConversationId, Link, LinkId};
use crate::headers::{Address, Endpoint, Transport};

const SENDS_MORE: &str = "the server sends more";
const NEITHER_HOSTS: &str = "neither end shows that it hosts";
const BOTH_ALIKE: &str = "both ends send alike, and neither was called";
const PLAYS_WITH_SEVERAL: &str = "the server's socket plays with several at once";
/// A role whose best reason is one of these could easily be otherwise.
pub(super) const WEAK_REASONS: [&str; 3] = [SENDS_MORE, NEITHER_HOSTS, BOTH_ALIKE];

/// Peers run the same loop, so one's packets against the other's lie in this range. Their bytes differ more.
const ALIKE_PACKETS: Range<f64> = 0.75..1.34;
const ALIKE_BYTES: Range<f64> = 0.6..1.67;
/// An end that sends this many times what it gets sends the world, and gets only input.
const CLEARLY_MORE: f64 = 1.5;
/// In a mesh no peer sends every other this many times what it gets.
const FAR_MORE: f64 = 3.0;
/// A game that was already running sends within this time of the capture's start.
const LONGEST_TICK: Nanos = SECOND / 2;
/// A shorter overlap of two conversations is one player leaving as the next joins.
const LEAST_OVERLAP: Nanos = SECOND;

/// What each sign that an end is the server weighs, where no socket plainly serves several.
mod weight {
    /// The other end spoke first, and we saw the conversation begin.
    pub(super) const WAS_CALLED: f64 = 1.5;
    /// The other end's port is one that systems give to callers.
    pub(super) const FIXED_PORT: f64 = 2.0;
    /// It is on the internet, and the other end is at home.
    pub(super) const PUBLIC: f64 = 3.0;
    /// Its socket has another conversation at the same time.
    pub(super) const BUSY_WITH_OTHERS: f64 = 2.0;
    /// It has a socket for each of several partners, as a WebRTC server has, and sends clearly more than it gets.
    pub(super) const FEEDS_SEVERAL: f64 = 2.0;
    /// One for each doubling of what it sends against what it gets, up to this.
    pub(super) const SENDS_MORE: f64 = 2.0;
    /// With less either way, neither end shows that it hosts.
    pub(super) const DECISIVE: f64 = 1.0;
}

/// The serving socket of a conversation, or none between peers, and the evidence for that.
type ServerAndReason = (Option<Endpoint>, &'static str);

/// Who serves whom, in each conversation of play.
#[derive(Default)]
pub(super) struct ServerChoices {
    servers: HashMap<ConversationId, ServerAndReason>,
    /// The sockets from which a proxy calls its server, each with the socket that players call.
    pub proxies: HashMap<Endpoint, Endpoint>,
    /// In the order of their starts.
    pub flows: Vec<ServedFlow>,
    /// The addresses on the internet that a host at home serves, and that may be relays with several players behind.
    pub relays: HashSet<Address>,
    /// The links from a client to its server.
    pub calls: Vec<LinkId>,
    pub runner_up: Option<RunnerUp>,
}

impl ServerChoices {
    pub(super) fn server(&self, conversation: ConversationId) -> Option<Endpoint> {
        self.servers.get(&conversation)?.0
    }

    /// The evidence for its sides. Only a conversation of play has any.
    pub(super) fn why(&self, conversation: ConversationId) -> &'static str {
        self.servers[&conversation].1
    }
}

pub(super) fn take_sides(
    capture: &Capture,
    rhythms: &Rhythms,
    classes: &[Classification],
    corrections: &Corrections,
    reading: Reading,
) -> ServerChoices {
    let flows: Vec<GameFlow> = plays(capture, classes)
        .map(|conversation| GameFlow::new(capture, rhythms, conversation))
        .collect();
    let mut graph = PlayGraph::default();
    flows.iter().for_each(|flow| graph.add(flow));

    let mut choices = ServerChoices::default();
    for flow in &flows {
        let ends = [flow.link.from, flow.link.to];
        let (mut server, mut why) = graph.find_server(flow);
        let host_at_home = server.and_then(|server| graph.host_behind_relay(flow, server));
        let has_role = |end: &Endpoint| corrections.about(*end).any(|it| it.role.is_some());
        if let Some(stated) = stated_server(ends, corrections) {
            (server, why) = (Some(stated), "set by the user");
        } else if let Some(other) = host_at_home.or_else(|| graph.other_server(flow, server, why))
            && !ends.iter().any(has_role)
        {
            if reading.contains(Reading::OTHER_END_SERVES) {
                server = Some(other);
            } else if choices.runner_up.is_none() {
                choices.runner_up = Some(runner_up(flow.link, other));
            }
        }
        if let Some(host) = host_at_home.filter(|&host| server == Some(host)) {
            let far_end = ends
                .into_iter()
                .filter(|&end| end != host && !has_role(&end));
            choices.relays.extend(far_end.map(|end| end.address));
        }
        choices
            .servers
            .insert(flow.link.conversation, (server, why));
        let served =
            server.map(|server| ServedFlow::new(capture, rhythms, flow.conversation, server));
        choices.flows.extend(served);
        let mut links = flow.conversation.links();
        choices
            .calls
            .extend(links.find(|&link| Some(capture.link(link).to) == server));
    }
    choices.proxies = forwarding::proxy_sockets(capture, &choices.calls);
    for flow in &mut choices.flows {
        flow.is_proxied = choices.proxies.contains_key(&flow.player);
    }
    choices
}

/// An address alone says nothing where both ends have it.
fn stated_server(ends: [Endpoint; 2], corrections: &Corrections) -> Option<Endpoint> {
    match ends.map(|end| corrections.game.names_server(end)) {
        [true, false] => Some(ends[0]),
        [false, true] => Some(ends[1]),
        _ => None,
    }
}

fn runner_up(link: &Link, server: Endpoint) -> RunnerUp {
    let other = if server == link.from {
        link.to
    } else {
        link.from
    };
    RunnerUp {
        reading: Reading::OTHER_END_SERVES,
        question: format!("{server} hosts the game, and not {other}"),
        remedy: format!("Say which does: `--server {server}` or `--server {other}`."),
    }
}

/// What one conversation of play shows by itself.
struct GameFlow<'a> {
    conversation: &'a Conversation,
    /// The direction that spoke first, and when it sent.
    link: &'a Link,
    span: TimeRange,
    was_called: bool,
    /// Whether we saw it begin, so that who spoke first means something.
    start_was_seen: bool,
    /// The payload bytes that the first speaker sent, and those that it received.
    sent: u64,
    received: u64,
    is_alike: bool,
}

impl<'a> GameFlow<'a> {
    fn new(capture: &'a Capture, rhythms: &Rhythms, conversation: &'a Conversation) -> Self {
        let link = capture.link(conversation.first);
        let packets = capture.packets_of(conversation.first);
        let was_called = ports::was_called(capture, conversation);
        let starts_late = link.transport == Transport::UDP && packets.at(0).time > LONGEST_TICK;
        let [out, back] = rhythms.both(conversation);
        Self {
            conversation,
            link,
            span: packets.span().unwrap_or_default(),
            was_called,
            start_was_seen: was_called || starts_late,
            sent: out.bytes,
            received: back.bytes,
            is_alike: ALIKE_PACKETS.contains(&ratio(out.packets.into(), back.packets.into()))
                && ALIKE_BYTES.contains(&ratio(out.bytes, back.bytes)),
        }
    }

    fn runs_during(&self, time: TimeRange) -> bool {
        !time.intersection(self.span).is_empty()
    }
}

fn ratio(a: u64, b: u64) -> f64 {
    a.max(1) as f64 / b.max(1) as f64
}

/// Counts of one socket's game conversations.
#[derive(Default)]
struct SocketStats {
    conversations: u32,
    /// Those that began while an earlier one was running.
    overlaps: u32,
    busy_until: Nanos,
    /// From the first such overlap to the last.
    shared_time: Option<TimeRange>,
    opened: u32,
    accepted: u32,
    /// Those in which both ends send about alike, use one port, or lead from home to the internet.
    alike: u32,
    same_port: u32,
    to_public: u32,
    /// Those in which it sends far more than it gets.
    feeds: u32,
}

impl SocketStats {
    fn is_busy(&self) -> bool {
        self.overlaps > 0
    }

    /// Whether this busy socket is a peer's whose partners' own links the capture lacks. A server is called by its
    /// players, but a peer calls out, and has its partners' port or reaches them across the internet.
    fn is_peers(&self) -> bool {
        /// A client may well call two servers, such as a lobby and a match.
        const MOST_SERVERS: u32 = 2;
        let is_mostly = |count: u32| count * 2 >= self.conversations;
        if self.opened <= self.accepted {
            return self.opened == self.accepted
                && is_mostly(self.alike)
                && is_mostly(self.same_port);
        }
        is_mostly(self.alike) && (is_mostly(self.same_port) || is_mostly(self.to_public))
            || self.to_public == self.conversations && self.conversations > MOST_SERVERS
    }
}

/// Who plays with whom, and when.
#[derive(Default)]
struct PlayGraph {
    sockets: HashMap<Endpoint, SocketStats>,
    /// For each machine, the other machines that it plays with.
    partners: HashMap<Address, HashMap<Address, TimeRange>>,
}

impl PlayGraph {
    /// Flows must come in the order of their starts.
    fn add(&mut self, flow: &GameFlow) {
        let (link, span) = (flow.link, flow.span);
        for (end, other) in [(link.from, link.to), (link.to, link.from)] {
            let socket = self.sockets.entry(end).or_default();
            socket.conversations += 1;
            if socket.busy_until > span.start + span.len().min(LEAST_OVERLAP) {
                socket.overlaps += 1;
                socket.shared_time = Some(span.union(socket.shared_time.unwrap_or(span)));
            }
            socket.busy_until = socket.busy_until.max(span.end);
            socket.opened += u32::from(flow.start_was_seen && end == link.from);
            socket.accepted += u32::from(flow.start_was_seen && end == link.to);
            let (sent, received) = if end == link.from {
                (flow.sent, flow.received)
            } else {
                (flow.received, flow.sent)
            };
            socket.feeds += u32::from(received > 0 && ratio(sent, received) > FAR_MORE);
            socket.alike += u32::from(flow.is_alike);
            socket.same_port += u32::from(end.port == other.port);
            socket.to_public += u32::from(end.address.is_private() && !other.address.is_private());
            let partners = self.partners.entry(end.address).or_default();
            if end.address != other.address {
                let time = partners.entry(other.address).or_insert(span);
                *time = time.union(span);
            }
        }
    }

    /// The plain cases, surest first.
    fn find_server(&self, flow: &GameFlow) -> ServerAndReason {
        if self.is_in_mesh(flow) {
            // Its players may also talk to each other directly.
            let feeds_all = |end: &Endpoint| {
                self.sockets[end].is_busy()
                    && self.sockets[end].feeds == self.sockets[end].conversations
            };
            if let Some(server) = [flow.link.from, flow.link.to].into_iter().find(feeds_all) {
                return (Some(server), "the server sends more to each of several");
            }
            return (None, "plays with others who also play with each other");
        }
        if self.is_between_equals(flow) {
            return (None, BOTH_ALIKE);
        }
        if flow.was_called {
            return (Some(flow.link.to), "the client opened the connection");
        }
        let (hub_end, hub) = self.busier_end(flow.link);
        if hub.is_busy() && !self.are_both_busy(flow.link) && hub.opened * 2 <= hub.conversations {
            return (Some(hub_end), PLAYS_WITH_SEVERAL);
        }
        self.weigh_signs(flow)
    }

    /// The end at home, if it is its server's only partner and sends it far more than it gets. So does a player who
    /// hosts through a relay.
    fn host_behind_relay(&self, flow: &GameFlow, server: Endpoint) -> Option<Endpoint> {
        let (home, sent, received) = match server == flow.link.to {
            true => (flow.link.from, flow.sent, flow.received),
            false => (flow.link.to, flow.received, flow.sent),
        };
        let is_relayed = home.address.is_private()
            && !server.address.is_private()
            && self.partners[&server.address].len() == 1;
        (is_relayed && ratio(sent, received) > FAR_MORE).then_some(home)
    }

    /// The end that could as well serve, where only the amounts that the two send speak against it. A faulty player
    /// sends more than its server does.
    fn other_server(
        &self,
        flow: &GameFlow,
        server: Option<Endpoint>,
        why: &str,
    ) -> Option<Endpoint> {
        let [other_signs @ .., (sends_more, _)] = self.signs(flow);
        let others: f64 = other_signs.iter().map(|(weight, _)| weight).sum();
        let favoured = |weight: f64| {
            if weight < 0.0 {
                flow.link.from
            } else {
                flow.link.to
            }
        };
        let by_others = (others.abs() >= weight::DECISIVE).then(|| favoured(others));
        match why {
            SENDS_MORE if by_others != server => Some(favoured(-sends_more)),
            NEITHER_HOSTS => by_others,
            _ => None,
        }
    }

    fn busier_end(&self, link: &Link) -> (Endpoint, &SocketStats) {
        let is_from = self.sockets[&link.from].overlaps >= self.sockets[&link.to].overlaps;
        let end = if is_from { link.from } else { link.to };
        (end, &self.sockets[&end])
    }

    fn are_both_busy(&self, link: &Link) -> bool {
        self.sockets[&link.from].is_busy() && self.sockets[&link.to].is_busy()
    }

    /// Players on several zone servers are busy too, but they form no triangle. On one machine none can be seen.
    fn is_in_mesh(&self, flow: &GameFlow) -> bool {
        let are_both_busy = self.are_both_busy(flow.link);
        if flow.link.from.address == flow.link.to.address {
            return are_both_busy;
        }
        (are_both_busy || flow.is_alike) && self.is_in_triangle(flow)
    }

    /// Whether both ends play with a third machine meanwhile. Partners from before a host migration do not count.
    fn is_in_triangle(&self, flow: &GameFlow) -> bool {
        let mut both = [flow.link.from, flow.link.to].map(|end| &self.partners[&end.address]);
        both.sort_by_key(|partners| partners.len());
        let [few, many] = both;
        few.iter().any(|(third, &time)| {
            flow.runs_during(time) && many.get(third).is_some_and(|&time| flow.runs_during(time))
        })
    }

    /// Whether its ends are peers, though no triangle shows it: two on a LAN, or a mesh that was captured at one.
    fn is_between_equals(&self, flow: &GameFlow) -> bool {
        let link = flow.link;
        if link.transport != Transport::UDP {
            return false;
        }
        let (_, hub) = self.busier_end(link);
        if hub.is_busy() {
            return hub.is_peers();
        }
        let stays_local = hub.to_public == 0 && self.sockets[&link.to].to_public == 0;
        flow.is_alike && link.from.port == link.to.port && stays_local
    }

    /// Where no plain case holds, the sum of the signs decides, and the strongest gives the reason.
    fn weigh_signs(&self, flow: &GameFlow) -> ServerAndReason {
        let signs = self.signs(flow);
        let total: f64 = signs.iter().map(|(weight, _)| weight).sum();
        let (mut server, mut client) = (flow.link.to, flow.link.from);
        if total < 0.0 {
            std::mem::swap(&mut server, &mut client);
        }
        if flow.link.transport == Transport::UDP {
            if total.abs() < weight::DECISIVE && flow.conversation.answer.is_some() {
                return (None, NEITHER_HOSTS);
            }
            let has_players_port = ports::is_ephemeral(server) || server.port == client.port;
            let shared_time = self.sockets[&client].shared_time;
            if has_players_port && shared_time.is_some_and(|time| flow.runs_during(time)) {
                return (None, "one of several on a player's socket");
            }
        }
        let for_server = signs.map(|(weight, why)| (weight * total.signum(), why));
        let strongest = for_server.into_iter().max_by(|a, b| a.0.total_cmp(&b.0));
        (Some(server), strongest.map_or("", |(_, why)| why))
    }

    /// Each sign's weight and words. A weight above zero says that the end which was spoken to serves.
    fn signs(&self, flow: &GameFlow) -> [(f64, &'static str); 6] {
        let Link { from, to, .. } = *flow.link;
        let lead = |for_to: bool, for_from: bool| f64::from(i8::from(for_to) - i8::from(for_from));
        let surplus = ratio(flow.received, flow.sent);
        let to_feeds = surplus > CLEARLY_MORE && self.is_one_of_several(from, to);
        let from_feeds =
            ratio(flow.sent, flow.received) > CLEARLY_MORE && self.is_one_of_several(to, from);

        let feeds = weight::FEEDS_SEVERAL * lead(to_feeds, from_feeds);
        let called = weight::WAS_CALLED * lead(flow.start_was_seen, false);
        let port = weight::FIXED_PORT * lead(ports::is_ephemeral(from), ports::is_ephemeral(to));
        let public = weight::PUBLIC * lead(from.address.is_private(), to.address.is_private());
        let busy = lead(self.sockets[&to].is_busy(), self.sockets[&from].is_busy());
        let most = weight::SENDS_MORE;
        [
            (feeds, "the server sends more to each of several"),
            (called, "the client spoke first"),
            (port, "the client has a caller's port"),
            (public, "the server has the public address"),
            (weight::BUSY_WITH_OTHERS * busy, PLAYS_WITH_SEVERAL),
            (surplus.log2().clamp(-most, most), SENDS_MORE),
        ]
    }

    /// Whether `end`'s machine plays only with `hub`'s, which has other partners too.
    fn is_one_of_several(&self, end: Endpoint, hub: Endpoint) -> bool {
        self.partners[&end.address].len() == 1 && self.partners[&hub.address].len() >= 2
    }
}
