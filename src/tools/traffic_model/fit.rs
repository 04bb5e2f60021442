//! Learns a model from a capture's game links.
//!
//! Each second of a link is put in one of a few levels by its bytes. A level has its own sizes, bursts and gaps, and
//! the model keeps how often one level follows another. That is what independent draws lose.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::buckets::Buckets;
use super::model::{Level, MAX_BYTES, MAX_PAYLOAD, Model, ModelTransport, SenderModel, VERSION};
use crate::analysis::Analysis;
use crate::base::show;
use crate::base::side::Side;
use crate::base::units::{MICROSECOND, Nanos, SECOND, median};
use crate::capture::{LinkId, Packets};
use crate::game::{BURST_GAP, HostId};
use crate::headers::Transport;
use crate::metrics::distribution::{Distribution, rounded_gap};

const MAX_CONVERSATIONS: usize = 64;
const MAX_LEVELS: usize = 16;
/// Of one link. Longer ones are fitted on their start.
const MAX_SECONDS: usize = 7200;
/// A longer silence is a pause between matches.
const LONGEST_SILENCE: Nanos = 600;
const FEWEST_SECONDS: usize = 3;
const FEWEST_PACKETS: usize = 50;

/// The conversations to fit: each the server's link and the client's. The busiest comes first.
pub(crate) struct ModelledLinks(pub Vec<[Option<LinkId>; 2]>);

impl ModelledLinks {
    /// Those on the busiest server port, of one player or of all.
    pub(crate) fn new(analysis: &Analysis, player: Option<HostId>) -> Result<Self> {
        analysis.require_game()?;
        let (capture, game) = (analysis.capture(), analysis.game());
        let is_wanted = |link: &LinkId| {
            player.is_none_or(|host| [game.route(*link).from, game.route(*link).to].contains(&host))
        };
        let mut conversations: BTreeMap<_, [Option<LinkId>; 2]> = BTreeMap::new();
        for link in analysis.game_links().filter(is_wanted) {
            let [from, to] = [game.route(link).from, game.route(link).to]
                .map(|host| game.host(host).role.is_hub());
            // Among peers, the one who was called stands for the server.
            let is_servers = if from == to {
                capture.link(link).side == Side::Second
            } else {
                from
            };
            conversations
                .entry(capture.link(link).conversation)
                .or_default()[usize::from(!is_servers)] = Some(link);
        }
        let bytes = |links: &[Option<LinkId>; 2]| {
            links
                .iter()
                .flatten()
                .map(|&link| analysis.rates.link(link).ip_bytes)
                .sum::<u64>()
        };
        let mut by_port: BTreeMap<_, Vec<_>> = BTreeMap::new();
        conversations.into_values().for_each(|links| {
            by_port
                .entry(socket(analysis, links))
                .or_default()
                .push(links)
        });
        let mut chosen = by_port
            .into_values()
            .max_by_key(|all| all.iter().map(bytes).sum::<u64>())
            .unwrap_or_default();
        ensure!(!chosen.is_empty(), "that host has no game traffic");
        chosen.sort_by_key(|links| std::cmp::Reverse(bytes(links)));
        chosen.truncate(MAX_CONVERSATIONS);
        Ok(Self(chosen))
    }

    pub(crate) fn links(&self, sender: usize) -> Vec<LinkId> {
        self.0.iter().filter_map(|links| links[sender]).collect()
    }
}

/// The server's transport, port and whether it is IPv6.
fn socket(
    analysis: &Analysis,
    [from_server, to_server]: [Option<LinkId>; 2],
) -> (Transport, u16, bool) {
    let link = analysis
        .capture()
        .link(from_server.or(to_server).unwrap_or_default());
    let end = if from_server.is_some() {
        link.from
    } else {
        link.to
    };
    (
        link.transport,
        end.port.unwrap_or(1).max(1),
        !end.address.is_v4(),
    )
}

pub(crate) fn fit(analysis: &Analysis, selection: &ModelledLinks) -> Result<Model> {
    let packets = |link: &LinkId| analysis.rates.packets(analysis.capture(), *link);
    let is_thinned = |sender: usize| {
        selection.links(sender).iter().any(|&link| {
            analysis.rates.link(link).packets > 0
                && analysis.rates.is_thinned(analysis.capture(), link)
        })
    };
    ensure!(
        !is_thinned(0) && !is_thinned(1),
        "a model is fitted to whole links, and the filter hides a part of one. Use --from and --to, or export the shown packets and fit those"
    );
    let seconds: [Vec<FittedSecond>; 2] = [0, 1].map(|sender| {
        selection
            .links(sender)
            .iter()
            .map(packets)
            .flat_map(seconds_of)
            .collect()
    });
    let count = |seconds: &[FittedSecond]| {
        seconds
            .iter()
            .map(|second| second.packets.len())
            .sum::<usize>()
    };
    let most_seconds = seconds[0].len().max(seconds[1].len());
    let most_packets = count(&seconds[0]).max(count(&seconds[1]));
    ensure!(
        most_seconds >= FEWEST_SECONDS && most_packets >= FEWEST_PACKETS,
        "there is too little game traffic to fit a model: {} in {most_seconds} whole seconds. It needs {FEWEST_PACKETS} packets and {FEWEST_SECONDS} s, and a minute is better",
        show::counted(most_packets, "packet")
    );
    let (transport, port, ipv6) = socket(analysis, selection.0[0]);
    let mesh = analysis.game().architecture == Some(crate::game::Architecture::PeerToPeer);
    let mut bins = 48;
    loop {
        let tick = |sender: usize| {
            analysis
                .health(*selection.links(sender).first()?)
                .tick
                .map(|tick| (tick.hz * 10.0).round() / 10.0)
        };
        let [server, client] = [0, 1].map(|sender| stream(&seconds[sender], tick(sender), bins));
        let model = Model {
            version: if mesh { VERSION } else { 1 },
            mesh,
            players: None,
            fewer_players: Vec::new(),
            description: format!(
                "Fitted to {} s of {}.",
                show::count(most_seconds),
                show::counted(selection.0.len(), "conversation")
            ),
            transport: if transport == Transport::TCP {
                ModelTransport::Tcp
            } else {
                ModelTransport::Udp
            },
            ipv6,
            port,
            server,
            client,
        };
        if model.to_json()?.len() <= MAX_BYTES || bins <= 3 {
            return Ok(model);
        }
        bins = bins * 3 / 4;
    }
}

struct FittedSecond<'a> {
    packets: Packets<'a>,
    /// When the link's last burst before it began.
    last_burst: Option<Nanos>,
    bytes: u64,
}

/// Each burst's start and packets.
fn bursts(packets: Packets) -> Vec<(Nanos, u64)> {
    let times: Vec<Nanos> = packets.iter().map(|packet| packet.time).collect();
    times
        .chunk_by(|a, b| b - a <= BURST_GAP)
        .map(|burst| (burst[0], burst.len() as u64))
        .collect()
}

/// The link's whole seconds, from its first packet.
fn seconds_of(packets: Packets) -> Vec<FittedSecond> {
    let Some(span) = packets.span() else {
        return Vec::new();
    };
    let (mut seconds, mut start, mut at, mut last_burst) = (Vec::new(), span.start, 0, None);
    while start + SECOND <= span.end && seconds.len() < MAX_SECONDS {
        let own = packets.slice(at..packets.count_before(start + SECOND));
        seconds.push(FittedSecond {
            packets: own,
            last_burst,
            bytes: own.ip_bytes(),
        });
        last_burst = bursts(own).last().map(|burst| burst.0).or(last_burst);
        at += own.len();
        let silence = (packets.at(at).time - start) / SECOND;
        start += SECOND
            * if silence > LONGEST_SILENCE {
                silence
            } else {
                1
            };
    }
    seconds
}

/// The lowest value of each level but the first. Splits, again and again, where that removes most variance.
fn thresholds(seconds: &[FittedSecond]) -> Vec<u64> {
    let mut values: Vec<u64> = seconds.iter().map(|second| second.bytes).collect();
    values.sort_unstable();
    let best_split = |part: &[u64]| {
        let (count, total) = (part.len() as f64, part.iter().sum::<u64>() as f64);
        let mut below = 0.0;
        let gains = (1..part.len()).filter_map(|at| {
            below += part[at - 1] as f64;
            let gain = (below - total * at as f64 / count).powi(2) * count
                / (at as f64 * (count - at as f64));
            (part[at - 1] != part[at]).then_some((gain, at))
        });
        gains.max_by(|a, b| a.0.total_cmp(&b.0))
    };
    // With a level for every second, the model would be a replay.
    let levels = (seconds.len() / 3).clamp(2, MAX_LEVELS);
    let mut parts = vec![&values[..]];
    while parts.len() < levels {
        let splits = parts
            .iter()
            .enumerate()
            .filter_map(|(index, part)| Some((best_split(part)?, index)));
        let Some(((_, at), index)) = splits.max_by(|a, b| a.0.0.total_cmp(&b.0.0)) else {
            break;
        };
        let (low, high) = parts[index].split_at(at);
        parts.splice(index..=index, [low, high]);
    }
    parts[1..].iter().map(|part| part[0]).collect()
}

fn stream(seconds: &[FittedSecond], tick_hz: Option<f64>, bins: usize) -> Option<SenderModel> {
    let thresholds = thresholds(seconds);
    let level_of =
        |second: &FittedSecond| thresholds.partition_point(|&lowest| lowest <= second.bytes) as u64;
    let summary = |values: Distribution, bins: usize| {
        Buckets::summarising(&values, bins).unwrap_or(Buckets::only(0))
    };
    let level = |level: u64| {
        let members: Vec<(usize, &FittedSecond)> = seconds
            .iter()
            .enumerate()
            .filter(|(_, second)| level_of(second) == level)
            .collect();
        let (mut gaps, mut sizes) = (Vec::new(), Vec::new());
        for (_, second) in &members {
            let mut last = second.last_burst;
            for (start, packets) in bursts(second.packets) {
                gaps.extend(
                    last.replace(start)
                        .map(|last| rounded_gap((start - last).min(SECOND))),
                );
                sizes.push(packets);
            }
        }
        let payloads = members
            .iter()
            .flat_map(|(_, second)| second.packets.iter())
            .map(|packet| packet.payload_len().min(MAX_PAYLOAD).into());
        let per_second =
            |count: u64| (1000.0 * count as f64 / members.len() as f64).round() / 1000.0;
        Level {
            seconds: 1,
            bursts_per_s: per_second(sizes.len() as u64),
            packets_per_s: Some(per_second(sizes.iter().sum())),
            gap_us: summary(gaps.into_iter().collect(), bins / 3),
            packets_per_burst: summary(sizes.into_iter().collect(), bins),
            payload_bytes: summary(payloads.collect(), bins),
            // The last second leads back to the first, so that in the long run each level gets its true share.
            next_level: summary(
                members
                    .iter()
                    .map(|(at, _)| level_of(&seconds[(at + 1) % seconds.len()]))
                    .collect(),
                MAX_LEVELS,
            ),
        }
    };
    let packets = || seconds.iter().flat_map(|second| second.packets.iter());
    let close = packets()
        .zip(packets().skip(1))
        .map(|(a, b)| b.time - a.time)
        .filter(|gap| (0..=BURST_GAP).contains(gap));
    Some(SenderModel {
        tick_hz,
        header_bytes: median(
            &mut packets()
                .map(|packet| packet.header_len().min(256))
                .collect::<Vec<_>>(),
        )?,
        spacing_us: (median(&mut close.collect::<Vec<_>>()).unwrap_or(0) / MICROSECOND) as u32,
        first_level: summary(seconds.iter().map(level_of).collect(), MAX_LEVELS),
        levels: (0..=thresholds.len() as u64).map(level).collect(),
    })
}
