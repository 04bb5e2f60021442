//! From addresses to hosts: one for each address, unless players share it or the user says otherwise.

use foldhash::{HashMap, HashSet};

use super::classes::{Classification, plays};
use super::players::{self, least_overlap};
use super::readings::{Reading, RunnerUp};
use super::served::ServedFlow;
use super::servers::{self, Servers};
use super::sides::ServerChoices;
use super::{Corrections, Host, HostId, Role};
use crate::base::units::TimeRange;
use crate::capture::{Capture, ConversationId, Link};
use crate::headers::{Address, Endpoint};

/// The hosts of a capture, still without roles.
pub(super) struct Hosts {
    pub hosts: Vec<Host>,
    /// The two that each link joins.
    pub ends: Vec<[HostId; 2]>,
    pub runner_ups: Vec<RunnerUp>,
}

/// What tells the hosts of one address apart, or joins those of two.
#[derive(Default)]
struct Identities {
    /// The sockets that keep their port.
    own_sockets: HashSet<Endpoint>,
    /// Each later socket of a player, with its first.
    player_of: HashMap<Endpoint, Endpoint>,
    servers: Servers,
    new_hosts: HashSet<Address>,
    runner_ups: Vec<RunnerUp>,
}

impl Identities {
    fn find(
        capture: &Capture,
        classes: &[Classification],
        sides: &ServerChoices,
        flows: &[ServedFlow],
        corrections: &Corrections,
        reading: Reading,
    ) -> Self {
        let players = players::find(capture, flows, corrections, reading);
        let mut servers = servers::find(flows, &players.first_sockets, corrections, reading);
        let mut shared = shared_by_peers(capture, classes, sides);
        shared.extend(players.shared);
        let links = || plays(capture, classes).map(|it| capture.link(it.first));
        let local = links().filter(|link| link.from.address == link.to.address);
        shared.extend(local.map(|link| link.from.address));
        let mut own_sockets: HashSet<Endpoint> = links()
            .flat_map(|link| [link.from, link.to])
            .filter(|it| shared.contains(&it.address) && !servers.of_boxes.contains(it))
            .collect();
        let mut player_of = players.first_sockets;
        player_of.extend(sockets_of_peers(capture, classes, sides));
        player_of.retain(|socket, _| corrections.about_socket(*socket).is_none());
        let corrected = corrections.hosts.iter().map(|host| host.address.0);
        own_sockets.extend(corrected.filter(|end| end.port.is_some()));
        let mut runner_ups = players.runner_ups;
        runner_ups.extend(servers.runner_up.take());
        Self {
            own_sockets,
            player_of,
            servers,
            new_hosts: players_turned_host(capture, flows),
            runner_ups,
        }
    }
}

/// `moves` are the conversations that carry on another, each with its player's new socket and its first.
pub(super) fn identify(
    capture: &Capture,
    classes: &[Classification],
    sides: &ServerChoices,
    moves: &HashMap<ConversationId, [Endpoint; 2]>,
    corrections: &Corrections,
    reading: Reading,
) -> Hosts {
    let first_socket = |socket: Endpoint, conversation| match moves.get(&conversation) {
        Some(&[new, first]) if new == socket && !capture.as_captured => first,
        _ => socket,
    };
    let mut flows = sides.flows.clone();
    for flow in &mut flows {
        flow.player = first_socket(flow.player, flow.conversation);
    }
    let known = match capture.as_captured {
        true => Identities::default(),
        false => Identities::find(capture, classes, sides, &flows, corrections, reading),
    };
    let merges: Vec<_> = corrections
        .hosts
        .iter()
        .filter_map(|host| Some((host.address, host.same_as?.0)))
        .collect();
    let mut ids: HashMap<Endpoint, HostId> = HashMap::default();
    let mut hosts = Vec::new();
    let mut id = |socket: Endpoint, conversation: ConversationId| {
        let hosts_later =
            known.new_hosts.contains(&socket.address) && sides.server(conversation) == Some(socket);
        let socket = first_socket(socket, conversation);
        let socket = *sides.proxies.get(&socket).unwrap_or(&socket);
        let socket = *known.player_of.get(&socket).unwrap_or(&socket);
        let mut socket = known.servers.first_socket(socket);
        if let Some(&twin) = known.servers.twins.get(&socket.address)
            && corrections.about(socket).next().is_none()
        {
            socket.address = twin;
        }
        let mut end = socket;
        // Bounded, so that two hosts that name each other do no harm.
        for _ in 0..merges.len() {
            end = merges
                .iter()
                .find(|(from, _)| from.matches(end))
                .map_or(end, |&(_, into)| into);
        }
        if end == socket && !known.own_sockets.contains(&socket) && !hosts_later {
            end = socket.without_port();
        }
        *ids.entry(end).or_insert_with(|| {
            hosts.push(Host {
                end,
                role: Role::Other,
                name: None,
                why: "has no part in the game",
                may_carry_several: sides.relays.contains(&end.address),
                has_private_name: false,
                seat: None,
                hue: Default::default(),
            });
            HostId::new(hosts.len() - 1)
        })
    };
    let ends_of = |link: &Link| [link.from, link.to].map(|end| id(end, link.conversation));
    Hosts {
        ends: capture.links.iter().map(ends_of).collect(),
        hosts,
        runner_ups: known.runner_ups,
    }
}

/// After a host migration, a machine is a player for one time and a server for another, with the budget of each.
fn players_turned_host(capture: &Capture, flows: &[ServedFlow]) -> HashSet<Address> {
    let times = |end: fn(&ServedFlow) -> Endpoint| {
        let mut times: HashMap<Address, TimeRange> = HashMap::default();
        for flow in flows {
            let time = times.entry(end(flow).address).or_insert(flow.span);
            *time = time.union(flow.span);
        }
        times
    };
    let (served, played) = (times(|flow| flow.server), times(|flow| flow.player));
    let did_both = |address: &Address| {
        played
            .get(address)
            .is_some_and(|time| time.intersection(served[address]).len() < least_overlap(capture))
    };
    served.keys().copied().filter(did_both).collect()
}

/// The addresses that play with one socket of a peer from two ports at once.
fn shared_by_peers(
    capture: &Capture,
    classes: &[Classification],
    sides: &ServerChoices,
) -> HashSet<Address> {
    let mut shared = HashSet::default();
    let mut last_play: HashMap<_, TimeRange> = HashMap::default();
    for conversation in plays(capture, classes) {
        let link = capture.link(conversation.first);
        if sides.server(link.conversation).is_some() {
            continue;
        }
        let span = capture.packets_of(conversation.first).span();
        let span = span.unwrap_or_default();
        for (peer, own) in [(link.from, link.to), (link.to, link.from)] {
            let key = (peer, link.transport, own.address);
            let earlier = last_play.entry(key).or_insert(TimeRange::NEVER);
            if earlier.intersection(span).len() >= least_overlap(capture) {
                shared.insert(own.address);
            }
            if span.end > earlier.end {
                *earlier = span;
            }
        }
    }
    shared
}

/// Each socket of a peer whose process is known, with that process's first. One that talks to itself runs several peers.
fn sockets_of_peers(
    capture: &Capture,
    classes: &[Classification],
    sides: &ServerChoices,
) -> Vec<(Endpoint, Endpoint)> {
    let (mut sockets, mut harnesses) = (Vec::new(), HashSet::default());
    for conversation in plays(capture, classes).filter(|_| capture.knows_processes()) {
        let link = capture.link(conversation.first);
        if sides.server(link.conversation).is_none() {
            let [from, to] = capture.processes(conversation.first).map(|it| Some(it?.id));
            harnesses.extend(from.filter(|_| from == to));
            sockets.extend(from.map(|process| (process, link.from)));
            sockets.extend(to.map(|process| (process, link.to)));
        }
    }
    sockets.retain(|(process, _)| !harnesses.contains(process));
    let mut firsts: HashMap<u32, Endpoint> = HashMap::default();
    let with_first = |(process, socket)| (socket, *firsts.entry(process).or_insert(socket));
    sockets.into_iter().map(with_first).collect()
}
