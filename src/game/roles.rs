//! Each host's role, from the sides that it takes, and from the roles the architecture.

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::sides::Sides;
use super::{Architecture, Class, Game, HostId, Role, forwarding, ports};
use crate::capture::{Capture, ConversationId, LinkId};

pub fn assign(capture: &Capture, sides: &Sides, game: &mut Game) {
    let mut roles = vec![Role::Other; game.hosts.len()];
    let mut whys = vec!["has no part in the game"; game.hosts.len()];
    // Roles are declared from the most telling to the least.
    let mut offer = |host: HostId, role: Role, why: &'static str| {
        if role < roles[host.index()] {
            roles[host.index()] = role;
            whys[host.index()] = why;
        }
    };
    let mut proxies = Vec::new();
    let mut voice_partners: HashMap<HostId, HashSet<HostId>> = HashMap::default();
    for (id, conversation) in ConversationId::counting().zip(&capture.conversations) {
        let (link, route) = (
            capture.link(conversation.first),
            game.route(conversation.first),
        );
        let ends = [(route.from, link.from), (route.to, link.to)];
        match (route.class, sides.server(id)) {
            (Class::Game, _)
                if ports::is_broadcast(capture, link) && !game.classings[id.index()].is_play =>
            {
                offer(route.to, Role::Group, "a broadcast or multicast address")
            }
            (Class::Game, _) if !game.classings[id.index()].is_play => {}
            (Class::Game, server) => {
                for (host, end) in ends {
                    let role = server.map_or(Role::Peer, |server| {
                        if end == server {
                            Role::Server
                        } else {
                            Role::Client
                        }
                    });
                    offer(host, role, sides.why(id));
                    proxies.extend(sides.proxies.contains_key(&end).then_some(host));
                }
            }
            (Class::Voice, _) => {
                voice_partners
                    .entry(route.from)
                    .or_default()
                    .insert(route.to);
                voice_partners
                    .entry(route.to)
                    .or_default()
                    .insert(route.from);
            }
            (Class::Service, _) => {
                let was_called = ports::listener(capture, conversation) == link.to;
                offer(
                    if was_called { route.to } else { route.from },
                    Role::Service,
                    "serves something other than the game",
                );
            }
            _ if ports::is_broadcast(capture, link) => {
                offer(route.to, Role::Group, "a broadcast or multicast address")
            }
            _ => {}
        }
    }
    // A voice server is the only partner of several players, or the only one on the internet of a machine at home.
    let is_public = |host: &HostId| !game.host(*host).end.address.is_private();
    let plays: Vec<bool> = roles.iter().map(|role| role.is_in_game()).collect();
    // Voice among hosts of which none plays is a call, and makes no players.
    let talks_to_game =
        |partners: &HashSet<HostId>| partners.iter().any(|partner| plays[partner.index()]);
    for (&host, partners) in voice_partners
        .iter()
        .filter(|(host, partners)| !plays[host.index()] && talks_to_game(partners))
    {
        let has_no_other =
            |partner: &HostId| plays[partner.index()] && voice_partners[partner].len() == 1;
        let has_no_other_public = |partner: &HostId| {
            !is_public(partner)
                && voice_partners[partner]
                    .iter()
                    .filter(|it| is_public(it))
                    .count()
                    == 1
        };
        let serves = partners.len() >= 2 && partners.iter().all(has_no_other)
            || is_public(&host) && partners.iter().all(has_no_other_public);
        (roles[host.index()], whys[host.index()]) = if serves {
            (Role::Service, "serves the players' voice")
        } else {
            (Role::Peer, "talks with the game's players")
        };
    }

    let mut inbound: HashMap<HostId, Vec<LinkId>> = HashMap::default();
    for link in game.game_links().filter(|&link| {
        roles[game.route(link).to.index()] == Role::Server && game.classing(capture, link).is_play
    }) {
        inbound.entry(game.route(link).to).or_default().push(link);
    }
    let is_relay = |links: &[LinkId]| {
        let is_turn = links
            .iter()
            .all(|&link| capture.description(link).is_some_and(|it| it.is_relayed));
        is_turn || forwarding::only_forwards(capture, links)
    };
    let relays: Vec<HostId> = inbound
        .into_par_iter()
        .filter(|(_, links)| is_relay(links))
        .map(|(host, _)| host)
        .collect();
    for host in relays.into_iter().chain(proxies) {
        roles[host.index()] = Role::Relay;
        whys[host.index()] = "only passes packets on";
    }
    for (host, guess) in game.hosts.iter_mut().zip(roles.into_iter().zip(whys)) {
        let stated = game
            .corrections
            .about(host.end)
            .find_map(|correction| correction.role);
        (host.role, host.why) = stated.map_or(guess, |role| (role, "set by the user"));
    }
    correct_partners(capture, game);
    game.architecture = architecture(capture, game);
}

/// When the user names a server, a client or a peer, those who play with it follow.
fn correct_partners(capture: &Capture, game: &mut Game) {
    let stated = |host: HostId| {
        game.corrections
            .about(game.host(host).end)
            .find_map(|correction| correction.role)
    };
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
    for (host, role) in game
        .game_links()
        .filter(|&link| game.classing(capture, link).is_play)
        .filter_map(implied)
        .collect::<Vec<_>>()
    {
        game.hosts[host.index()].role = role;
        game.hosts[host.index()].why = "follows from a role that the user set";
    }
}

/// That of most game packets.
fn architecture(capture: &Capture, game: &Game) -> Option<Architecture> {
    let mut packets = [
        Architecture::ClientServer,
        Architecture::PeerToPeer,
        Architecture::Relayed,
    ]
    .map(|kind| (0, kind));
    for link in game.game_links() {
        let roles = [game.route(link).from, game.route(link).to].map(|host| game.host(host).role);
        let kind = match () {
            () if roles.contains(&Role::Relay) => Architecture::Relayed,
            () if roles.contains(&Role::Server) => Architecture::ClientServer,
            () => Architecture::PeerToPeer,
        };
        packets[kind as usize].0 += capture.packets_of(link).len();
    }
    packets
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .max_by_key(|(count, _)| *count)
        .map(|(_, kind)| kind)
}
