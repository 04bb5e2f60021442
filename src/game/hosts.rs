//! From addresses to hosts: one for each address, unless players share it or the user says otherwise.

use foldhash::{HashMap, HashSet};

use super::roles::Sides;
use super::{Classing, Corrections, Host, HostId, Role};
use crate::decode::{Address, Endpoint};
use crate::model::{Capture, ConversationId};
use crate::units::{SECOND, TimeRange};

/// The hosts, still without roles, and the two that each link joins.
pub fn identify(
    capture: &Capture,
    classes: &[Classing],
    sides: &Sides,
    corrections: &Corrections,
) -> (Vec<Host>, Vec<[HostId; 2]>) {
    let mut own_sockets = HashSet::default();
    if !capture.as_captured {
        own_sockets = shared_sockets(capture, classes, sides);
        own_sockets.extend(corrections.hosts.iter().map(|host| host.address.0).filter(|end| end.port.is_some()));
    }
    let merges: Vec<_> = corrections.hosts.iter().filter_map(|host| Some((host.address, host.same_as?.0))).collect();
    let mut ids: HashMap<Endpoint, HostId> = HashMap::default();
    let mut hosts = Vec::new();
    let mut id = |socket: Endpoint| {
        let socket = sides.proxies.get(&socket).copied().unwrap_or(socket);
        let mut end = socket;
        // Bounded, so that two hosts that name each other do no harm.
        for _ in 0..merges.len() {
            end = merges.iter().find(|(from, _)| from.matches(end)).map_or(end, |&(_, into)| into);
        }
        if end == socket && !own_sockets.contains(&socket) {
            end = socket.without_port();
        }
        *ids.entry(end).or_insert_with(|| {
            hosts.push(Host { end, role: Role::Other, name: None, why: "", has_private_name: false });
            hosts.len() as HostId - 1
        })
    };
    let ends = capture.links.iter().map(|link| [id(link.from), id(link.to)]).collect();
    (hosts, ends)
}

/// The game sockets of every address that talks to itself, or that plays on one server from two ports at once.
fn shared_sockets(capture: &Capture, classes: &[Classing], sides: &Sides) -> HashSet<Endpoint> {
    const LEAST_OVERLAP: i64 = 2 * SECOND;
    let mut shared: HashSet<Address> = HashSet::default();
    let mut last_play: HashMap<(Endpoint, Address), TimeRange> = HashMap::default();
    let games = || (0..).zip(classes).filter(|(_, classing)| classing.is_play).map(|(id, _): (ConversationId, _)| id);
    for conversation in games() {
        let first = capture.conversations[conversation as usize].first;
        let (link, span) = (capture.link(first), capture.packets_of(first).span().unwrap_or_default());
        if link.from.address == link.to.address {
            shared.insert(link.from.address);
        }
        let directions = match sides.server(conversation) {
            Some(server) if server == link.from => vec![(link.from, link.to)],
            Some(_) => vec![(link.to, link.from)],
            None => vec![(link.from, link.to), (link.to, link.from)],
        };
        for (server, client) in directions.into_iter().filter(|(_, client)| !sides.proxies.contains_key(client)) {
            let earlier = last_play.entry((server, client.address)).or_insert(TimeRange::NEVER);
            if earlier.intersection(span).len() >= LEAST_OVERLAP.min(capture.duration / 2).max(1) {
                shared.insert(client.address);
            }
            *earlier = if span.end > earlier.end { span } else { *earlier };
        }
    }
    let sockets =
        games().map(|id| capture.link(capture.conversations[id as usize].first)).flat_map(|link| [link.from, link.to]);
    sockets.filter(|socket| shared.contains(&socket.address)).collect()
}
