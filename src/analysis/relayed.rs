//! The relay's own count of each player's datagrams.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use super::Measurement;
use crate::base::units::{MICROSECOND, Nanos, median};
use crate::capture::RelayedSocket;
use crate::formats::{DropCause, RelaySocket, Way};
use crate::game::HostId;

/// One direction of one socket of a player, over all the ports that the relay gave it.
pub struct RelayedLink {
    /// The first.
    pub socket: RelaySocket,
    pub way: Way,
    /// `None` if the server's end saw nothing of the player.
    pub host: Option<HostId>,
    pub offered: u64,
    pub drops: BTreeMap<DropCause, u64>,
    pub copies: u64,
    pub median_delay: Option<Nanos>,
    pub longest_queue: Nanos,
}

impl RelayedLink {
    pub fn dropped(&self) -> u64 {
        self.drops.values().sum()
    }

    /// The sender and the receiver, as the server's end sees them.
    pub fn ends(&self) -> [SocketAddr; 2] {
        match self.way {
            Way::Up => [self.socket.address, self.socket.server],
            Way::Down => [self.socket.server, self.socket.address],
        }
    }
}

impl Measurement {
    /// Of what was offered in the range, whatever the filter.
    pub fn relayed_links(&self) -> Vec<RelayedLink> {
        let (range, capture) = (self.range, self.capture());
        // Datagrams may be dropped before the capture's first packet, and after its last.
        let is_in_range = |time: Nanos| {
            (time >= range.start || range.start <= capture.start)
                && (time <= range.end || range.end >= capture.duration)
        };
        let count = |sockets: &[RelayedSocket], way: Way| {
            let host = sockets
                .iter()
                .find_map(|it| Some(self.game().route(it.links[Way::Up as usize]?).from));
            let mut link = RelayedLink {
                socket: sockets[0].socket,
                way,
                host,
                offered: 0,
                drops: BTreeMap::new(),
                copies: 0,
                median_delay: None,
                longest_queue: 0,
            };
            let mut delays = Vec::new();
            for fate in sockets
                .iter()
                .flat_map(|it| &it.fates[way as usize])
                .filter(|it| is_in_range(it.offered))
            {
                match fate.outcome {
                    Ok(passage) if passage.is_copy => link.copies += 1,
                    Ok(passage) => {
                        delays.push(passage.held);
                        link.longest_queue = link
                            .longest_queue
                            .max(Nanos::from(passage.queued) * MICROSECOND);
                    }
                    Err(cause) => *link.drops.entry(cause).or_default() += 1,
                }
            }
            link.offered = delays.len() as u64 + link.dropped();
            link.median_delay = median(&mut delays).map(|it| Nanos::from(it) * MICROSECOND);
            link
        };
        let connections = capture
            .relay
            .sockets
            .chunk_by(|a, b| a.socket.connection == b.socket.connection);
        connections
            .flat_map(|sockets| Way::BOTH.map(|way| count(sockets, way)))
            .collect()
    }
}
