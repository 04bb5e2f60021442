//! Which serving sockets are one server, and so share its budget.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use super::Corrections;
use super::readings::{Reading, RunnerUp};
use super::served::ServedFlow;
use crate::headers::{Address, Endpoint};

/// The servers that have several sockets or addresses.
#[derive(Default)]
pub(super) struct Servers {
    /// Each later socket of a server, with its first.
    pub first_sockets: HashMap<Endpoint, Endpoint>,
    /// The IPv6 address of a server on both families, with its IPv4 address.
    pub twins: HashMap<Address, Address>,
    /// The sockets of each machine that serves others on several ports. Its line carries them all.
    pub of_boxes: HashSet<Endpoint>,
    pub runner_up: Option<RunnerUp>,
}

/// `player_of` gives the first socket of a player that has several.
pub(super) fn find(
    flows: &[ServedFlow],
    player_of: &HashMap<Endpoint, Endpoint>,
    corrections: &Corrections,
    reading: Reading,
) -> Servers {
    let sockets: BTreeMap<Endpoint, Option<u32>> =
        (flows.iter().map(|it| (it.server, it.server_process))).collect();
    let mut servers = Servers {
        twins: twins(&sockets),
        of_boxes: sockets_of_boxes(flows, &sockets),
        ..Servers::default()
    };
    let is_listed = |socket: &Endpoint| corrections.game.names_server(*socket);
    servers.merge(sockets.keys().copied().filter(is_listed));

    let is_open =
        |socket: Endpoint| !is_listed(&socket) && corrections.about(socket).next().is_none();
    let mut by_process: BTreeMap<u32, Vec<Endpoint>> = BTreeMap::new();
    let mut by_player: BTreeMap<(Endpoint, Address), Vec<Endpoint>> = BTreeMap::new();
    for flow in flows.iter().filter(|it| is_open(it.server)) {
        if let Some(process) = flow.server_process {
            by_process.entry(process).or_default().push(flow.server);
        } else if flow.player.address == flow.server.address {
            let player = *player_of.get(&flow.player).unwrap_or(&flow.player);
            let key = (player, flow.server.address);
            by_player.entry(key).or_default().push(flow.server);
        }
    }
    for own in by_process.into_values().chain(by_player.into_values()) {
        servers.merge(own.into_iter());
    }

    // The processes that a capture knows leave nothing to guess.
    let guessed = sockets.iter().filter(|it| is_open(*it.0) && it.1.is_none());
    let candidates = servers.candidates(guessed.map(|it| *it.0));
    if reading.contains(Reading::ONE_SERVER) {
        servers.merge(candidates.into_iter());
    } else {
        servers.runner_up = runner_up(&candidates);
    }
    servers
}

fn runner_up(sockets: &[Endpoint]) -> Option<RunnerUp> {
    let [first, second, rest @ ..] = sockets else {
        return None;
    };
    let others = if rest.is_empty() { "" } else { " and others" };
    Some(RunnerUp {
        reading: Reading::ONE_SERVER,
        question: format!("{first}, {second}{others} are one server"),
        remedy: format!(
            "If so, give each with `--server`, as in `--server {first} --server {second}`. If not, give each \
             `role = \"server\"` under [[hosts]] in a profile."
        ),
    })
}

impl Servers {
    pub(super) fn first_socket(&self, mut socket: Endpoint) -> Endpoint {
        while let Some(&earlier) = self.first_sockets.get(&socket) {
            socket = earlier;
        }
        socket
    }

    fn merge(&mut self, sockets: impl Iterator<Item = Endpoint>) {
        let mut firsts: Vec<Endpoint> = sockets.map(|it| self.first_socket(it)).collect();
        // A server is known by its address on the network, if it has one.
        firsts.sort_by_key(|it| (it.address.ip().is_loopback(), !it.address.is_v4(), *it));
        firsts.dedup();
        if let [first, later @ ..] = &firsts[..] {
            self.first_sockets
                .extend(later.iter().map(|&it| (it, *first)));
        }
    }

    /// One socket of each server, where all could be one: they have at most one address of each IP family.
    fn candidates(&self, sockets: impl Iterator<Item = Endpoint>) -> Vec<Endpoint> {
        let mut by_server: BTreeMap<Endpoint, Endpoint> = BTreeMap::new();
        for socket in sockets.map(|it| self.first_socket(it)) {
            let mut server = socket;
            server.address = *self.twins.get(&socket.address).unwrap_or(&socket.address);
            let is_box = self.of_boxes.contains(&socket);
            let key = if is_box {
                server.without_port()
            } else {
                server
            };
            by_server.entry(key).or_insert(socket);
        }
        let addresses: BTreeSet<Address> = by_server.keys().map(|it| it.address).collect();
        let families: BTreeSet<bool> = addresses.iter().map(|it| it.is_v4()).collect();
        match addresses.len() == families.len() {
            true => by_server.into_values().collect(),
            false => Vec::new(),
        }
    }
}

/// A port that is served at one IPv4 and one IPv6 address, and no other, is one machine's.
fn twins(sockets: &BTreeMap<Endpoint, Option<u32>>) -> HashMap<Address, Address> {
    let mut sockets: Vec<Endpoint> = sockets.keys().copied().collect();
    sockets.sort_by_key(|it| (it.port, !it.address.is_v4()));
    let twins = |sockets: &[Endpoint]| match *sockets {
        [v4, v6] if v4.address.is_v4() && !v6.address.is_v4() => {
            let is_alike = v4.address.ip().is_loopback() == v6.address.ip().is_loopback();
            is_alike.then_some((v6.address, v4.address))
        }
        _ => None,
    };
    let by_port = sockets.chunk_by(|a, b| a.port == b.port);
    by_port.filter_map(twins).collect()
}

fn sockets_of_boxes(
    flows: &[ServedFlow],
    sockets: &BTreeMap<Endpoint, Option<u32>>,
) -> HashSet<Endpoint> {
    let remote = flows.iter().filter(|it| {
        it.server.address != it.player.address && !it.server.address.ip().is_loopback()
    });
    let boxes: HashSet<Address> = remote.map(|it| it.server.address).collect();
    let sockets = sockets.keys().filter(|it| boxes.contains(&it.address));
    let sockets: Vec<Endpoint> = sockets.copied().collect();
    let by_box = sockets.chunk_by(|a, b| a.address == b.address);
    let several = by_box.filter(|own| own.len() > 1);
    several.flatten().copied().collect()
}
