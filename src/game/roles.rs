//! Each host's role, from the sides that it takes, and from the roles the architecture.

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::sides::ServerChoices;
use super::{Architecture, Class, Game, HostId, Role, forwarding, ports};
use crate::capture::{Capture, Conversation, LinkId};

/// Each step overrules those before it.
pub(super) fn assign(capture: &Capture, sides: &ServerChoices, game: &mut Game) {
    for conversation in &capture.conversations {
        offer_roles(capture, sides, conversation, game);
    }
    assign_voice_roles(game);
    for host in relays(capture, game)
        .into_iter()
        .chain(proxies(capture, sides, game))
    {
        game.set_role(host, Role::Relay, "only passes packets on");
    }
    for host in HostId::first(game.hosts.len()) {
        if let Some(role) = game.stated_role(host) {
            game.set_role(host, role, "set by the user");
        }
    }
    correct_partners(capture, game);
    game.architecture = architecture(capture, game);
}

impl Game {
    fn set_role(&mut self, host: HostId, role: Role, why: &'static str) {
        let host = &mut self.hosts[host.index()];
        (host.role, host.why) = (role, why);
    }

    /// A host keeps the most telling role that it is offered, which is the first that [`Role`] declares.
    fn offer_role(&mut self, host: HostId, role: Role, why: &'static str) {
        if role < self.host(host).role {
            self.set_role(host, role, why);
        }
    }

    pub(super) fn stated_role(&self, host: HostId) -> Option<Role> {
        let mut corrections = self.corrections.about(self.host(host).end);
        corrections.find_map(|correction| correction.role)
    }

    fn play_links(&self, capture: &Capture) -> impl Iterator<Item = LinkId> {
        self.game_links()
            .filter(|&link| self.classification(capture, link).is_play)
    }
}

/// What one conversation says of its ends.
fn offer_roles(
    capture: &Capture,
    sides: &ServerChoices,
    conversation: &Conversation,
    game: &mut Game,
) {
    let link = capture.link(conversation.first);
    let route = *game.route(conversation.first);
    if game.classification(capture, conversation.first).is_play {
        for (host, end) in [(route.from, link.from), (route.to, link.to)] {
            let role = match sides.server(link.conversation) {
                Some(server) if server == end => Role::Server,
                Some(_) => Role::Client,
                None => Role::Peer,
            };
            game.offer_role(host, role, sides.why(link.conversation));
        }
    } else if route.class == Class::Service {
        let was_called = ports::listener(capture, conversation) == link.to;
        let host = if was_called { route.to } else { route.from };
        game.offer_role(host, Role::Service, "serves something other than the game");
    } else if route.class != Class::Voice && ports::is_broadcast(capture, link) {
        game.offer_role(route.to, Role::Group, "a broadcast or multicast address");
    }
}

/// For each host with voice traffic, those that it talks with.
type VoicePartners = HashMap<HostId, HashSet<HostId>>;

/// For hosts that only talk with players. Voice among hosts of which none plays is a call, and makes no players.
fn assign_voice_roles(game: &mut Game) {
    let mut voice = VoicePartners::default();
    for route in game.routes.iter().filter(|it| it.class == Class::Voice) {
        voice.entry(route.from).or_default().insert(route.to);
        voice.entry(route.to).or_default().insert(route.from);
    }
    let talkers: Vec<(HostId, bool)> = voice
        .keys()
        .filter(|&host| {
            !game.is_in_cast(*host) && voice[host].iter().any(|&it| game.is_in_cast(it))
        })
        .map(|&host| (host, serves_voice(game, &voice, host)))
        .collect();
    for (host, serves) in talkers {
        match serves {
            true => game.set_role(host, Role::Service, "serves the players' voice"),
            false => game.set_role(host, Role::Peer, "talks with the game's players"),
        }
    }
}

/// A voice server is the only partner of several players, or the only one on the internet of a machine at home.
fn serves_voice(game: &Game, voice: &VoicePartners, host: HostId) -> bool {
    let is_public = |host: &HostId| !game.host(*host).end.address.is_private();
    let has_no_other = |partner: &HostId| game.is_in_cast(*partner) && voice[partner].len() == 1;
    let has_no_other_public = |partner: &HostId| {
        !is_public(partner) && voice[partner].iter().copied().filter(is_public).count() == 1
    };
    let partners = &voice[&host];
    partners.len() >= 2 && partners.iter().all(has_no_other)
        || is_public(&host) && partners.iter().all(has_no_other_public)
}

/// The servers that speak TURN, or that add nothing to what they are sent.
fn relays(capture: &Capture, game: &Game) -> Vec<HostId> {
    let mut inbound: HashMap<HostId, Vec<LinkId>> = HashMap::default();
    for link in game.play_links(capture) {
        let host = game.route(link).to;
        if game.host(host).role == Role::Server {
            inbound.entry(host).or_default().push(link);
        }
    }
    let is_turn = |&link: &LinkId| capture.description(link).is_some_and(|it| it.is_relayed);
    inbound
        .into_par_iter()
        .filter(|(_, links)| links.iter().all(is_turn) || forwarding::only_forwards(capture, links))
        .map(|(host, _)| host)
        .collect()
}

/// The hosts that play from a proxy's socket.
fn proxies(capture: &Capture, sides: &ServerChoices, game: &Game) -> Vec<HostId> {
    let mut hosts = Vec::new();
    for id in game.play_links(capture) {
        let (link, route) = (capture.link(id), game.route(id));
        for (host, end) in [(route.from, link.from), (route.to, link.to)] {
            hosts.extend(sides.proxies.contains_key(&end).then_some(host));
        }
    }
    hosts
}

/// When the user names a server, a client or a peer, those who play with it follow.
fn correct_partners(capture: &Capture, game: &mut Game) {
    let implied = |link: LinkId| {
        let route = game.route(link);
        let role = match (game.stated_role(route.from)?, game.stated_role(route.to)) {
            (Role::Server | Role::Relay, None) => Role::Client,
            (Role::Peer, None) => Role::Peer,
            (Role::Client, None) if !game.host(route.to).role.is_hub() => Role::Server,
            _ => return None,
        };
        Some((route.to, role))
    };
    let implied: Vec<_> = game.play_links(capture).filter_map(implied).collect();
    for (host, role) in implied {
        game.set_role(host, role, "follows from a role that the user set");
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
