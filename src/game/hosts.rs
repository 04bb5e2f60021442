//! From addresses to hosts: one for each address, unless players share it or the user says otherwise.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::classes::{Classification, plays};
use super::rhythm::Rhythms;
use super::sides::ServerChoices;
use super::{Corrections, Host, HostId, Role};
use crate::base::units::{SECOND, TimeRange};
use crate::capture::{Capture, Conversation, ConversationId, Link};
use crate::headers::{Address, Endpoint, Transport};

/// The hosts, still without roles, and the two that each link joins.
pub(super) fn identify(
    capture: &Capture,
    rhythms: &Rhythms,
    classes: &[Classification],
    sides: &ServerChoices,
    moves: &HashMap<ConversationId, [Endpoint; 2]>,
    corrections: &Corrections,
) -> (Vec<Host>, Vec<[HostId; 2]>) {
    let mut own_sockets = HashSet::default();
    let mut new_hosts = HashSet::default();
    let mut nat_copies = HashMap::default();
    if !capture.as_captured {
        let servings = servings(capture, classes, sides);
        new_hosts = players_turned_host(&servings);
        nat_copies = dual_stack_servers(&servings);
        own_sockets = shared_sockets(
            capture,
            classes,
            sides,
            bot_machines(capture, rhythms, classes, sides),
        );
        for socket in ports_of_one_box(&servings) {
            own_sockets.remove(&socket);
        }
        let corrected = corrections.hosts.iter().map(|host| host.address.0);
        own_sockets.extend(corrected.filter(|end| end.port.is_some()));
    }
    let merges: Vec<_> = corrections
        .hosts
        .iter()
        .filter_map(|host| Some((host.address, host.same_as?.0)))
        .collect();
    let mut ids: HashMap<Endpoint, HostId> = HashMap::default();
    let mut hosts = Vec::new();
    let mut id = |socket: Endpoint, conversation: ConversationId| {
        let hosts_later =
            new_hosts.contains(&socket.address) && sides.server(conversation) == Some(socket);
        let socket = match moves.get(&conversation) {
            Some(&[new, first]) if new == socket && !capture.as_captured => first,
            _ => socket,
        };
        let mut socket = sides.proxies.get(&socket).copied().unwrap_or(socket);
        if let Some(&twin) = nat_copies.get(&socket.address)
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
        if end == socket && !own_sockets.contains(&socket) && !hosts_later {
            end = socket.without_port();
        }
        *ids.entry(end).or_insert_with(|| {
            hosts.push(Host {
                end,
                role: Role::Other,
                name: None,
                why: "has no part in the game",
                has_private_name: false,
                seat: None,
                hue: Default::default(),
            });
            HostId::new(hosts.len() - 1)
        })
    };
    let ends_of = |link: &Link| [link.from, link.to].map(|end| id(end, link.conversation));
    let ends = capture.links.iter().map(ends_of).collect();
    (hosts, ends)
}

/// Two conversations that share less time than this followed one another.
const LEAST_OVERLAP: i64 = 2 * SECOND;

/// A conversation of play that has a server.
struct ServedFlow {
    server: Endpoint,
    client: Endpoint,
    span: TimeRange,
}

fn servings(
    capture: &Capture,
    classes: &[Classification],
    sides: &ServerChoices,
) -> Vec<ServedFlow> {
    let serving = |conversation: &Conversation| {
        let Link { from, to, .. } = *capture.link(conversation.first);
        let server = sides.server(capture.link(conversation.first).conversation)?;
        Some(ServedFlow {
            server,
            client: if from == server { to } else { from },
            span: capture.span_of(conversation),
        })
    };
    plays(capture, classes).filter_map(serving).collect()
}

/// After a host migration, a machine is a player for one time and a server for another, with the budget of each.
fn players_turned_host(servings: &[ServedFlow]) -> HashSet<Address> {
    let times = |end: fn(&ServedFlow) -> Endpoint| {
        let mut times: HashMap<Address, TimeRange> = HashMap::default();
        for serving in servings {
            let time = times.entry(end(serving).address).or_insert(serving.span);
            *time = time.union(serving.span);
        }
        times
    };
    let served = times(|serving| serving.server);
    let played = times(|serving| serving.client);
    let did_both = |address: &Address| {
        played
            .get(address)
            .is_some_and(|time| time.intersection(served[address]).len() < LEAST_OVERLAP)
    };
    served.keys().copied().filter(did_both).collect()
}

/// A port that is served at one IPv4 and one IPv6 address, and no other, is one machine's. This maps the second to the first.
fn dual_stack_servers(servings: &[ServedFlow]) -> HashMap<Address, Address> {
    let sockets: BTreeSet<_> = servings
        .iter()
        .map(|ServedFlow { server, .. }| (server.port, !server.address.is_v4(), server.address))
        .collect();
    let sockets: Vec<_> = sockets.into_iter().collect();
    let nat_copies = |sockets: &[(Option<u16>, bool, Address)]| match *sockets {
        [(_, false, v4), (_, true, v6)] if v4.ip().is_loopback() == v6.ip().is_loopback() => {
            Some((v6, v4))
        }
        _ => None,
    };
    sockets
        .chunk_by(|a, b| a.0 == b.0)
        .filter_map(nat_copies)
        .collect()
}

/// The sockets of each machine that serves on several ports. Its line carries them all, with or without a bot on it.
fn ports_of_one_box(servings: &[ServedFlow]) -> Vec<Endpoint> {
    let remote = servings.iter().filter(|it| {
        it.server.address != it.client.address && !it.server.address.ip().is_loopback()
    });
    let boxes: HashSet<Address> = remote.map(|it| it.server.address).collect();
    let sockets = servings
        .iter()
        .map(|it| it.server)
        .filter(|it| boxes.contains(&it.address));
    let sockets: Vec<Endpoint> = sockets.collect::<BTreeSet<_>>().into_iter().collect();
    let by_box = sockets.chunk_by(|a, b| a.address == b.address);
    by_box
        .filter(|own| own.len() > 1)
        .flatten()
        .copied()
        .collect()
}

/// The machines that play alike on several ports of one server at once. One player's sockets each have their own job.
fn bot_machines(
    capture: &Capture,
    rhythms: &Rhythms,
    classes: &[Classification],
    sides: &ServerChoices,
) -> HashSet<Address> {
    /// Two sockets may be alike by chance.
    const FEWEST_BOTS: usize = 3;
    /// The most that one bot gets against another.
    const ALIKE: f64 = 1.25;
    let mut by_machines: HashMap<[Address; 2], Vec<(u64, TimeRange)>> = HashMap::default();
    for id in plays(capture, classes).flat_map(Conversation::links) {
        let (link, span) = (
            capture.link(id),
            capture.packets_of(id).span().unwrap_or_default(),
        );
        if sides.server(link.conversation) == Some(link.from)
            && !sides.proxies.contains_key(&link.to)
        {
            let bytes_s = rhythms.of(id).bytes as f64 / span.mean_seconds();
            by_machines
                .entry([link.to.address, link.from.address])
                .or_default()
                .push((bytes_s as u64, span));
        }
    }
    let are_bots = |links: &[(u64, TimeRange)]| {
        let shared = links
            .iter()
            .fold(TimeRange::ALL, |all, it| all.intersection(it.1));
        shared.len() >= LEAST_OVERLAP
            && (links[FEWEST_BOTS - 1].0 as f64) < ALIKE * links[0].0 as f64
    };
    let with_bots = by_machines
        .into_iter()
        .filter_map(|([client, _], mut links)| {
            links.sort_unstable_by_key(|it| it.0);
            links.windows(FEWEST_BOTS).any(are_bots).then_some(client)
        });
    with_bots.collect()
}

/// The game sockets of every address that talks to itself, or that plays on one server from two ports at once, and
/// of those that are known to be `shared`.
fn shared_sockets(
    capture: &Capture,
    classes: &[Classification],
    sides: &ServerChoices,
    mut shared: HashSet<Address>,
) -> HashSet<Endpoint> {
    let mut last_play: HashMap<(Endpoint, Transport, Address), TimeRange> = HashMap::default();
    let has_answers = plays(capture, classes).any(|it| it.answer.is_some());
    let least_overlap = LEAST_OVERLAP.min(capture.span().len() / 2).max(1);
    for &Conversation { first, answer, .. } in plays(capture, classes) {
        let link = capture.link(first);
        let span = capture.packets_of(first).span().unwrap_or_default();
        if link.from.address == link.to.address {
            shared.insert(link.from.address);
        }
        // Between peers, each end serves the other.
        let directions = [(link.from, link.to), (link.to, link.from)];
        let served = match sides.server(link.conversation) {
            Some(server) if server == link.from => &directions[..1],
            Some(_) => &directions[1..],
            None => &directions,
        };
        for &(server, client) in served {
            // A port that never speaks is where a server sends to, and no second player.
            if sides.proxies.contains_key(&client)
                || answer.is_none()
                    && link.to == client
                    && sides.server(link.conversation).is_some()
                    && has_answers
            {
                continue;
            }
            let key = (server, link.transport, client.address);
            let earlier = last_play.entry(key).or_insert(TimeRange::NEVER);
            if earlier.intersection(span).len() >= least_overlap {
                shared.insert(client.address);
            }
            if span.end > earlier.end {
                *earlier = span;
            }
        }
    }
    plays(capture, classes)
        .map(|conversation| capture.link(conversation.first))
        .flat_map(|link| [link.from, link.to])
        .filter(|socket| shared.contains(&socket.address))
        .collect()
}
