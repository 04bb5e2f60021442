//! Who talks to whom, and where each host is drawn. Places depend on the game alone, so they hold still as the range moves.

use std::collections::BTreeMap;
use std::f32::consts::{FRAC_PI_2, FRAC_PI_4, TAU};

use foldhash::HashMap;

use crate::analysis::Measurement;
use crate::base::units::{kbit, mean_seconds, merge_ranges};
use crate::capture::LinkId;
use crate::game::{HostColour, HostId};

const MAX_PLAYERS: usize = 3000;
const MAX_BYSTANDERS: usize = 24;
const MAX_MATCHES: usize = 9;
const ON_ONE_RING: usize = 20;

/// One host in a topology.
#[derive(Clone)]
pub struct TopologyNode {
    pub host: HostId,
    pub hue: HostColour,
    /// Within -1 and 1 on both axes.
    pub at: [f32; 2],
    /// About the distance to its nearest neighbour.
    pub room: f32,
}

/// The traffic between two nodes.
#[derive(Clone)]
pub struct Edge {
    /// Positions among the nodes.
    pub ends: [usize; 2],
    /// From each end to the other.
    pub kbit_s: [f64; 2],
    /// The busiest link between the two.
    pub link: LinkId,
    pub is_judged: bool,
}

/// A laid-out graph of who talks to whom.
#[derive(Clone, Default)]
pub struct Topology {
    pub nodes: Vec<TopologyNode>,
    pub edges: Vec<Edge>,
    /// Hosts with packets that are not drawn.
    pub folded: usize,
    /// Servers that are left out with their players, because only the busiest few fit.
    pub folded_matches: usize,
}

/// `count` places around a centre, clockwise from the top left.
fn around(count: usize, radius: f32) -> impl Iterator<Item = ([f32; 2], f32)> {
    (0..count).map(move |place| {
        let (angle, distance, room) = if count <= ON_ONE_RING {
            let first = match count {
                1 | 2 => TAU / 2.0,
                4 => -FRAC_PI_2 - FRAC_PI_4,
                _ => -FRAC_PI_2,
            };
            (
                first + TAU * place as f32 / count as f32,
                1.0,
                (TAU / count as f32).min(1.0),
            )
        } else {
            // A sunflower's pattern spreads any number evenly.
            (
                place as f32 * 2.399_963,
                ((place as f32 / count as f32) * 0.88 + 0.12).sqrt(),
                1.6 / (count as f32).sqrt(),
            )
        };
        (
            [
                angle.cos() * distance * radius,
                angle.sin() * distance * radius,
            ],
            room * radius,
        )
    })
}

impl Topology {
    /// Without a game, the busiest hosts are always shown. So is the match that `focus` plays in.
    pub fn of(analysis: &Measurement, with_bystanders: bool, focus: Option<HostId>) -> Self {
        let mut folded_matches = 0;
        let game = analysis.game();
        let mut bystanders = if with_bystanders || !game.has_cast() {
            analysis.bystanders()
        } else {
            Vec::new()
        };
        bystanders.truncate(if !game.has_cast() { 13 } else { MAX_BYSTANDERS });
        let mut nodes = if !game.has_cast() {
            let rest = bystanders.split_off(bystanders.len().min(1));
            place(&[(bystanders.pop(), rest)])
        } else {
            let mut matches = clusters(analysis);
            if matches.len() > MAX_MATCHES {
                let bytes = |(hub, members): &Cluster| {
                    hub.iter()
                        .chain(members)
                        .map(|&host| {
                            analysis
                                .rates
                                .host(host, crate::metrics::Direction::Out)
                                .ip_bytes
                        })
                        .sum::<u64>()
                };
                let has_focus = |(hub, members): &Cluster| {
                    hub.iter().chain(members).any(|&host| Some(host) == focus)
                };
                matches.retain(|cluster| bytes(cluster) > 0);
                matches.sort_by_cached_key(|cluster| {
                    std::cmp::Reverse((has_focus(cluster), bytes(cluster)))
                });
                folded_matches = matches.split_off(matches.len().min(MAX_MATCHES)).len();
                matches.sort();
            }
            place(&matches)
        };
        if !bystanders.is_empty() {
            nodes.iter_mut().for_each(|node| {
                (node.at, node.room) = (node.at.map(|axis| axis * 0.55), node.room * 0.55)
            });
            let step = TAU / bystanders.len() as f32;
            let outer = |(host, place): (HostId, u16)| {
                let angle = step * f32::from(place) - FRAC_PI_2 + 0.2;
                TopologyNode {
                    host,
                    hue: HostColour::default(),
                    at: [angle.cos(), angle.sin()],
                    room: step.min(0.45),
                }
            };
            nodes.extend(bystanders.into_iter().zip(0..).map(outer));
        }
        nodes
            .iter_mut()
            .for_each(|node| node.hue = game.hue(node.host));
        let drawn = nodes
            .iter()
            .filter(|node| analysis.rates.is_active(node.host))
            .count();
        Self {
            edges: edges(analysis, &nodes),
            folded: analysis.hosts().count() - drawn,
            folded_matches,
            nodes,
        }
    }

    /// The same hosts in the same places, with the rates of another range.
    pub fn measure(&mut self, analysis: &Measurement) {
        self.edges = edges(analysis, &self.nodes);
    }
}

/// A hub with its players, or the peers that have none.
type Cluster = (Option<HostId>, Vec<HostId>);

fn clusters(analysis: &Measurement) -> Vec<Cluster> {
    let game = analysis.game();
    let is_hub = |host: HostId| game.host(host).role.is_hub();
    let routes = game
        .judged_links
        .iter()
        .map(|&link| game.route(link))
        .flat_map(|route| [(route.from, route.to), (route.to, route.from)]);
    let mut hub_of: HashMap<HostId, HostId> = HashMap::default();
    routes
        .clone()
        .filter(|&(_, hub)| is_hub(hub))
        .for_each(|(player, hub)| _ = hub_of.entry(player).or_insert(hub));
    // A player who is only heard goes with the one who hears them.
    for (player, partner) in routes {
        hub_of
            .get(&partner)
            .copied()
            .map(|hub| hub_of.entry(player).or_insert(hub));
    }
    let hubs: Vec<HostId> = game.cast().take_while(|&host| is_hub(host)).collect();
    let mut clusters: BTreeMap<Option<HostId>, Vec<HostId>> =
        hubs.iter().map(|&hub| (Some(hub), Vec::new())).collect();
    let only_hub = hubs.first().copied().filter(|_| hubs.len() == 1);
    for player in game.cast().skip(hubs.len()) {
        let members = clusters
            .entry(hub_of.get(&player).copied().or(only_hub))
            .or_default();
        members.extend((members.len() < MAX_PLAYERS).then_some(player));
    }
    // A client that visits several servers is the natural centre.
    if game.cast_len() == hubs.len() + 1 && hubs.len() > 1 {
        return vec![(Some(HostId::new(hubs.len())), hubs)];
    }
    clusters.into_iter().collect()
}

fn place(clusters: &[Cluster]) -> Vec<TopologyNode> {
    let columns = (clusters.len() as f32).sqrt().ceil();
    let rows = (clusters.len() as f32 / columns).ceil();
    let radius = if clusters.len() == 1 {
        1.0
    } else {
        0.8 / columns
    };
    let mut nodes = Vec::new();
    for (cell, (hub, members)) in clusters.iter().enumerate() {
        let (column, row) = (cell as f32 % columns, (cell as f32 / columns).floor());
        let centre = [
            (2.0 * column + 1.0 - columns) / columns,
            (2.0 * row + 1.0 - rows) / columns,
        ];
        let (hub, members) = match (hub, &members[..]) {
            (Some(hub), [only]) => (None, vec![*hub, *only]),
            _ => (*hub, members.clone()),
        };
        nodes.extend(hub.map(|host| TopologyNode {
            host,
            hue: HostColour::default(),
            at: centre,
            room: radius
                * if members.len() > ON_ONE_RING {
                    0.6
                } else {
                    1.0
                },
        }));
        let node = |(&host, (at, room)): (&HostId, ([f32; 2], f32))| TopologyNode {
            host,
            hue: HostColour::default(),
            at: [centre[0] + at[0], centre[1] + at[1]],
            room,
        };
        nodes.extend(members.iter().zip(around(members.len(), radius)).map(node));
    }
    nodes
}

fn edges(analysis: &Measurement, nodes: &[TopologyNode]) -> Vec<Edge> {
    let node_of: HashMap<HostId, usize> = nodes
        .iter()
        .enumerate()
        .map(|(position, node)| (node.host, position))
        .collect();
    let mut pairs: BTreeMap<[usize; 2], Vec<(usize, LinkId)>> = BTreeMap::new();
    for link in analysis.links() {
        let route = analysis.game().route(link);
        if let Some((&from, &to)) = node_of
            .get(&route.from)
            .zip(node_of.get(&route.to))
            .filter(|(from, to)| from != to)
        {
            pairs
                .entry([from.min(to), from.max(to)])
                .or_default()
                .push((usize::from(from > to), link));
        }
    }
    let edge = |(ends, mut links): ([usize; 2], Vec<(usize, LinkId)>)| {
        let is_judged = |link: LinkId| analysis.game().route(link).class.is_judged();
        let any_is_judged = links.iter().any(|&(_, link)| is_judged(link));
        // Between players, only what budgets count.
        links.retain(|&(_, link)| is_judged(link) == any_is_judged);
        let kbit_s = [0, 1].map(|side| {
            let own = links.iter().filter(|link| link.0 == side);
            let plays: Vec<_> = own.map(|link| analysis.rates.link_play(link.1)).collect();
            let stretches =
                merge_ranges(plays.iter().flat_map(|it| it.stretches.iter().copied()), 0);
            let bytes = plays.iter().map(|it| it.ip_bytes).sum::<u64>() as f64;
            if analysis.capture().epoch.is_some() {
                kbit(bytes) / mean_seconds(&stretches)
            } else {
                f64::NAN
            }
        });
        let link = links
            .iter()
            .map(|link| link.1)
            .max_by_key(|&link| analysis.rates.link(link).ip_bytes)
            .unwrap_or_default();
        Edge {
            ends,
            kbit_s,
            link,
            is_judged: any_is_judged,
        }
    };
    pairs.into_iter().map(edge).collect()
}
