//! Which end of each game conversation serves, and from that each host's role and the architecture.

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::rhythm::Rhythms;
use super::{Architecture, Class, Classing, Game, HostId, Role, forwarding, ports};
use crate::decode::{Address, Endpoint, Transport};
use crate::model::{Capture, Conversation, ConversationId, LinkId};
use crate::units::{SECOND, TimeRange};

/// The serving socket of each game conversation. One between peers has none.
pub struct Sides(HashMap<ConversationId, Endpoint>);

impl Sides {
    pub fn server(&self, conversation: ConversationId) -> Option<Endpoint> {
        self.0.get(&conversation).copied()
    }
}

/// What a socket's game conversations say about it.
#[derive(Default)]
struct Socket {
    /// Conversations that began while an earlier one of its own was running.
    overlaps: u32,
    busy_until: i64,
    opened: u32,
    accepted: u32,
    /// Conversations in which both ends send about alike, and those that use one port at both ends.
    alike: u32,
    same_port: u32,
    to_public: u32,
    conversations: u32,
}

/// Whether we saw the conversation begin, so that who spoke first means something.
fn start_was_seen(capture: &Capture, conversation: &Conversation) -> bool {
    let first = capture.packets_of(conversation.first).at(0);
    first.opens_connection() || capture.link(conversation.first).transport == Transport::UDP && first.time > SECOND / 2
}

fn span(capture: &Capture, conversation: &Conversation) -> TimeRange {
    capture.packets_of(conversation.first).span().unwrap_or_default()
}

pub fn take_sides(capture: &Capture, rhythms: &Rhythms, classes: &[Classing]) -> Sides {
    let games =
        || (0..).zip(&capture.conversations).filter(|(id, _): &(ConversationId, _)| classes[*id as usize].is_play);
    let ratio = |a: u64, b: u64| a.max(1) as f64 / b.max(1) as f64;
    let is_alike = |conversation: &Conversation| {
        let [a, b] = [rhythms.of(conversation.first), rhythms.of(conversation.answer)];
        (0.75..1.34).contains(&ratio(a.packets.into(), b.packets.into()))
            && (0.6..1.67).contains(&ratio(a.bytes, b.bytes))
    };
    let mut sockets: HashMap<Endpoint, Socket> = HashMap::default();
    let mut partners: HashMap<Address, HashSet<Address>> = HashMap::default();
    for (_, conversation) in games() {
        let (link, span, is_seen) =
            (capture.link(conversation.first), span(capture, conversation), start_was_seen(capture, conversation));
        for (end, other) in [(link.from, link.to), (link.to, link.from)] {
            let socket = sockets.entry(end).or_default();
            socket.conversations += 1;
            socket.overlaps += u32::from(socket.busy_until > span.start + span.len().min(SECOND));
            socket.busy_until = socket.busy_until.max(span.end);
            socket.opened += u32::from(is_seen && end == link.from);
            socket.accepted += u32::from(is_seen && end == link.to);
            socket.alike += u32::from(is_alike(conversation));
            socket.same_port += u32::from(end.port == other.port);
            socket.to_public += u32::from(end.address.is_private() && !other.address.is_private());
            partners.entry(end.address).or_default().extend((end.address != other.address).then_some(other.address));
        }
    }

    let server = |conversation: &Conversation| {
        let link = capture.link(conversation.first);
        let (from, to) = (&sockets[&link.from], &sockets[&link.to]);
        let (few, many) = (&partners[&link.from.address], &partners[&link.to.address]);
        let (few, many) = if few.len() <= many.len() { (few, many) } else { (many, few) };
        let is_triangle = link.from.address != link.to.address && few.iter().any(|third| many.contains(third));
        let (hub, hub_end) = if from.overlaps >= to.overlaps { (from, link.from) } else { (to, link.to) };
        let is_mostly = |count: u32| count * 2 >= hub.conversations;
        let is_mesh = from.overlaps > 0 && to.overlaps > 0 || is_triangle && is_alike(conversation);
        let is_one_of_equals = link.transport == Transport::UDP
            && match hub.overlaps {
                0 => {
                    is_alike(conversation) && link.from.port == link.to.port && hub.to_public == 0 && to.to_public == 0
                }
                _ => {
                    is_mostly(hub.alike)
                        && hub.opened > hub.accepted
                        && (is_mostly(hub.same_port) || is_mostly(hub.to_public))
                        || hub.opened > hub.accepted && hub.to_public == hub.conversations && hub.conversations > 2
                }
            };
        if is_mesh || is_one_of_equals {
            return None;
        }
        if capture.packets_of(conversation.first).at(0).opens_connection() {
            return Some(link.to);
        }
        if hub.overlaps > 0 && hub.opened * 2 <= hub.conversations {
            return Some(hub_end);
        }
        let is_ephemeral = ports::is_ephemeral;
        let lead = |for_to: bool, for_from: bool| f64::from(i8::from(for_to) - i8::from(for_from));
        let [sent, received] = [rhythms.of(conversation.first).bytes, rhythms.of(conversation.answer).bytes];
        let votes_for_to = if start_was_seen(capture, conversation) { 1.5 } else { 0.2 }
            + 2.0 * lead(is_ephemeral(link.from), is_ephemeral(link.to))
            + 3.0 * lead(link.from.address.is_private(), link.to.address.is_private())
            + 2.0 * lead(to.overlaps > 0, from.overlaps > 0)
            + ratio(received, sent).log2().clamp(-2.0, 2.0);
        Some(if votes_for_to >= 0.0 { link.to } else { link.from })
    };
    Sides(games().filter_map(|(id, conversation)| Some((id, server(conversation)?))).collect())
}

pub fn assign(capture: &Capture, sides: &Sides, game: &mut Game) {
    let mut roles = vec![Role::Other; game.hosts.len()];
    // Roles are declared from the most telling to the least.
    let mut offer = |host: HostId, role: Role| roles[host as usize] = roles[host as usize].min(role);
    let mut voice_partners: HashMap<HostId, HashSet<HostId>> = HashMap::default();
    for (id, conversation) in (0..).zip(&capture.conversations) {
        let (link, route) = (capture.link(conversation.first), game.route(conversation.first));
        let ends = [(route.from, link.from), (route.to, link.to)];
        match (route.class, sides.server(id)) {
            (Class::Game, _) if !game.classings[id as usize].is_play => {}
            (Class::Game, Some(server)) => ends
                .into_iter()
                .for_each(|(host, end)| offer(host, if end == server { Role::Server } else { Role::Client })),
            (Class::Game, None) => ends.into_iter().for_each(|(host, _)| offer(host, Role::Peer)),
            (Class::Voice, _) => {
                voice_partners.entry(route.from).or_default().insert(route.to);
                voice_partners.entry(route.to).or_default().insert(route.from);
            }
            (Class::Service, _) => {
                let was_called = ports::listener(capture, conversation) == link.to;
                offer(if was_called { route.to } else { route.from }, Role::Service);
            }
            _ if ports::is_broadcast(capture, link) => offer(route.to, Role::Group),
            _ => {}
        }
    }
    // A voice server is the only partner of several players, or the only one on the internet of a machine at home.
    let is_public = |host: &HostId| !game.host(*host).end.address.is_private();
    let plays: Vec<bool> = roles.iter().map(|role| role.is_in_game()).collect();
    // Voice among hosts of which none plays is a call, and makes no players.
    let talks_to_game = |partners: &HashSet<HostId>| partners.iter().any(|partner| plays[*partner as usize]);
    for (&host, partners) in
        voice_partners.iter().filter(|(host, partners)| !plays[**host as usize] && talks_to_game(partners))
    {
        let has_no_other = |partner: &HostId| plays[*partner as usize] && voice_partners[partner].len() == 1;
        let has_no_other_public = |partner: &HostId| {
            !is_public(partner) && voice_partners[partner].iter().filter(|it| is_public(it)).count() == 1
        };
        let serves = partners.len() >= 2 && partners.iter().all(has_no_other)
            || is_public(&host) && partners.iter().all(has_no_other_public);
        roles[host as usize] = if serves { Role::Service } else { Role::Peer };
    }

    let mut inbound: HashMap<HostId, Vec<LinkId>> = HashMap::default();
    for link in game
        .game_links()
        .filter(|&link| roles[game.route(link).to as usize] == Role::Server && game.classing(capture, link).is_play)
    {
        inbound.entry(game.route(link).to).or_default().push(link);
    }
    let is_relay = |links: &[LinkId]| {
        let is_turn = links.iter().all(|&link| capture.decoder(link).is_some_and(|decoder| decoder.is_relayed()));
        is_turn || forwarding::only_forwards(capture, links)
    };
    let relays: Vec<HostId> =
        inbound.into_par_iter().filter(|(_, links)| is_relay(links)).map(|(host, _)| host).collect();
    relays.into_iter().for_each(|host| roles[host as usize] = Role::Relay);
    for (host, role) in game.hosts.iter_mut().zip(roles) {
        host.role = game.corrections.about(host.end).find_map(|correction| correction.role).unwrap_or(role);
    }
    correct_partners(capture, game);
    game.architecture = architecture(capture, game);
}

/// When the user names a server, a client or a peer, those who play with it follow.
fn correct_partners(capture: &Capture, game: &mut Game) {
    let stated = |host: HostId| game.corrections.about(game.host(host).end).find_map(|correction| correction.role);
    let implied = |link: LinkId| {
        let route = game.route(link);
        let role = match (stated(route.from)?, stated(route.to)) {
            (Role::Server | Role::Relay, None) => Role::Client,
            (Role::Peer, None) => Role::Peer,
            (Role::Client, None) if !game.host(route.to).role.is_hub() => Role::Server,
            _ => return None,
        };
        Some((route.to, role))
    };
    for (host, role) in
        game.game_links().filter(|&link| game.classing(capture, link).is_play).filter_map(implied).collect::<Vec<_>>()
    {
        game.hosts[host as usize].role = role;
    }
}

/// That of most game packets.
fn architecture(capture: &Capture, game: &Game) -> Option<Architecture> {
    let mut packets =
        [Architecture::ClientServer, Architecture::PeerToPeer, Architecture::Relayed].map(|kind| (0, kind));
    for link in game.game_links() {
        let roles = [game.route(link).from, game.route(link).to].map(|host| game.host(host).role);
        let kind = match () {
            () if roles.contains(&Role::Relay) => Architecture::Relayed,
            () if roles.contains(&Role::Server) => Architecture::ClientServer,
            () => Architecture::PeerToPeer,
        };
        packets[kind as usize].0 += capture.packets_of(link).len();
    }
    packets.into_iter().filter(|(count, _)| *count > 0).max_by_key(|(count, _)| *count).map(|(_, kind)| kind)
}
