//! One server and its players, or a mesh of peers, streamed into a capture file.

use std::io::Write;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Result, ensure};

use super::model::ModelTransport;
use super::stream::{TrafficSource, merged};
use crate::base::progress::Progress;
use crate::base::show;
use crate::base::units::from_seconds;
use crate::formats::MAX_PACKETS;
use crate::formats::write::Writer;
use crate::headers::Tcp;
use crate::headers::wire::{Wire, tcp_frame};
use crate::tools::check_players;

/// The length, players and seed of a capture to generate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct GenerateOptions {
    pub seconds: f64,
    pub players: u32,
    pub seed: u64,
}

/// They have 8,128 conversations.
const MOST_PEERS: u32 = 128;

impl GenerateOptions {
    /// The host that stands for the server in each, and the other. A mesh has two players at least.
    fn conversations(&self, source: &TrafficSource) -> impl Iterator<Item = [u32; 2]> + use<> {
        let is_mesh = source.is_mesh;
        let players = self.players.max(1 + u32::from(source.is_mesh));
        (1..=players).flat_map(move |player| {
            if is_mesh { 1..player } else { 0..1 }.map(move |called| [called, player])
        })
    }
    pub(crate) fn check(&self, source: &TrafficSource) -> Result<()> {
        ensure!(
            self.seconds > 0.0 && self.seconds <= 1e8,
            "the duration must be above 0 and at most 100,000,000 s"
        );
        check_players(self.players)?;
        ensure!(
            !source.is_mesh || self.players <= MOST_PEERS,
            "a mesh can have {MOST_PEERS} players at most"
        );
        let packets = (source.rates(0).1 + source.rates(1).1)
            * self.seconds
            * self.conversations(source).count() as f64;
        ensure!(
            packets <= MAX_PACKETS.into(),
            "that would be about {} packets, and the limit is {}",
            show::brief(packets),
            show::count(MAX_PACKETS)
        );
        Ok(())
    }
}

/// The server is host 0.
fn address(source: &TrafficSource, host: u32) -> IpAddr {
    let (network, number) = if host == 0 {
        (0, 1)
    } else {
        (1 + (host - 1) / 200, 11 + (host - 1) % 200)
    };
    match source.ipv6 {
        true => Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, network as u16, number as u16).into(),
        false => Ipv4Addr::new(10, 0, network as u8, number as u8).into(),
    }
}

/// Returns the number of packets. Payloads are random bytes.
pub(crate) fn write(
    source: &TrafficSource,
    request: GenerateOptions,
    writer: Writer<impl Write>,
    progress: &Progress,
) -> Result<u64> {
    let end = from_seconds(request.seconds);
    let conversations: Vec<[u32; 2]> = request.conversations(source).collect();
    let senders = (0..conversations.len() as u32)
        .flat_map(|player| [0, 1].map(|sender| source.packets(sender, player, request.seed, end)));
    let options = [0, 1].map(|sender| {
        source
            .header_bytes(sender)
            .saturating_sub(if source.ipv6 { 60 } else { 40 }) as usize
    });
    // Each player's next TCP sequence numbers, the server's first. `None` until the handshake.
    let mut sequences: Vec<Option<[u32; 2]>> = vec![None; conversations.len()];
    let mut wire = Wire::new(writer);
    let mut random = fastrand::Rng::with_seed(request.seed);
    let mut payload = Vec::new();

    for (time, stream, len) in merged(senders.collect()) {
        let (player, sender) = (stream / 2, stream % 2);
        let [called, caller] = conversations[player];
        let own_port = if source.is_mesh && source.transport == ModelTransport::Udp {
            source.port
        } else {
            50_000 + player as u16
        };
        let sockets = [
            SocketAddr::new(address(source, called), source.port),
            SocketAddr::new(address(source, caller), own_port),
        ];
        let ends = |sender: usize| [sockets[sender], sockets[1 - sender]];
        payload.resize(len as usize, 0);
        random.fill(&mut payload);
        if source.transport == ModelTransport::Udp {
            wire.udp(time, sockets[sender], sockets[1 - sender], &payload)?;
        } else {
            let mut send = |sender: usize, tcp: Tcp, payload: &[u8]| {
                wire.send(time, |frame, id| {
                    tcp_frame(frame, id, ends(sender), tcp, options[sender], payload)
                })
            };
            if sequences[player].is_none() {
                send(
                    1,
                    Tcp {
                        sequence: 0,
                        acknowledged: 0,
                        flags: Tcp::SYN,
                    },
                    &[],
                )?;
                send(
                    0,
                    Tcp {
                        sequence: 0,
                        acknowledged: 1,
                        flags: Tcp::SYN | Tcp::ACK,
                    },
                    &[],
                )?;
            }
            let next = sequences[player].get_or_insert([1, 1]);
            let flags = if len > 0 {
                Tcp::ACK | Tcp::PSH
            } else {
                Tcp::ACK
            };
            send(
                sender,
                Tcp {
                    sequence: next[sender],
                    acknowledged: next[1 - sender],
                    flags,
                },
                &payload,
            )?;
            next[sender] = next[sender].wrapping_add(len);
        }
        if wire.packets.is_multiple_of(65_536) {
            progress.reach(time as f64 / end as f64)?;
        }
    }
    Ok(wire.packets)
}
