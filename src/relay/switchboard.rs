//! Who is connected through the relay, and what is on their lines. The relay's threads share it under one lock.

use std::net::SocketAddr;
use std::sync::Arc;

use foldhash::HashMap;
use mio::net::UdpSocket;
use mio::{Interest, Registry, Token};

use super::sockets::{self, Listener, MOST_CONNECTIONS};
use super::{Change, Conditions, Dropped, Line, Outgoing, RelayRequest};
use crate::base::units::{MINUTE, Nanos};
use crate::formats::{DropCause, Fate, RelaySocket, Way};

/// A home router forgets a mapping that has been unused for about so long.
const IDLE_TIME: Nanos = 2 * MINUTE;
/// Of what waits for a slow disk, and of the dropped datagrams that are kept.
const MOST_KEPT_BYTES: usize = 256 << 20;

const TOO_MANY: &str =
    "the relay turned players away, since it had too many or could open no more sockets";
const TOO_SLOW: &str = "the disk could not keep up with the relay";

/// One socket towards the server.
pub(super) struct Upstream {
    pub socket: UdpSocket,
    pub id: RelaySocket,
}

/// A payload, with the IP id that its frame and any copy of it will have.
#[derive(Clone)]
pub(super) struct Payload {
    pub bytes: Arc<[u8]>,
    pub ip_id: u16,
}

/// What a line carries.
pub(super) type Datagram = (Arc<Upstream>, Payload);

/// What the recording is to hold.
pub(super) enum Event {
    /// The server's end sees a datagram.
    Seen(Nanos, Way, RelaySocket, Payload),
    Settled(Way, RelaySocket, Fate),
}

/// A datagram that is due.
pub(super) struct Departure {
    pub way: Way,
    pub datagram: Outgoing<Datagram>,
    /// The socket that the player sends to, and the player's own.
    pub player: (Arc<UdpSocket>, SocketAddr),
}

/// One socket of a player.
struct Connection {
    listener: usize,
    client: SocketAddr,
    upstream: Arc<Upstream>,
    lines: [Line<Datagram>; 2],
    last_sent: Nanos,
}

/// What has come so far.
#[derive(Clone, Copy, Default)]
pub(super) struct Activity {
    /// In IP bytes, by [`Way`].
    pub bytes: [u64; 2],
    pub connections: u32,
    pub first_answer: Option<Nanos>,
    pub last_heard: Option<Nanos>,
}

pub(super) struct Switchboard {
    server: SocketAddr,
    seed: u64,
    sockets_per_player: u32,
    ip_id: u16,
    registry: Registry,
    /// Their positions are their tokens, and those of the upstream sockets follow.
    listeners: Vec<Listener>,
    upstreams: HashMap<Token, Arc<Upstream>>,
    next_token: usize,
    connections: HashMap<u32, Connection>,
    by_client: HashMap<(usize, SocketAddr), u32>,
    /// Those in force, the later over the earlier.
    changes: Vec<Change>,
    events: (Vec<Event>, usize),
    gap: Option<&'static str>,
    pub activity: Activity,
    pub seen_players: foldhash::HashSet<u32>,
    /// With their bytes.
    pub dropped: Option<(Vec<Dropped>, usize)>,
}

/// A socket that has something to read.
pub(super) enum Source {
    Players(usize, Arc<UdpSocket>),
    Server(Arc<Upstream>),
}

impl Switchboard {
    pub(super) fn new(
        request: &RelayRequest,
        mut listeners: Vec<Listener>,
        registry: Registry,
    ) -> std::io::Result<Self> {
        for (at, listener) in listeners.iter_mut().enumerate() {
            if let Some(socket) = Arc::get_mut(&mut listener.socket) {
                registry.register(socket, Token(at), Interest::READABLE)?;
            }
        }
        Ok(Self {
            server: request.server,
            seed: request.schedule.seed,
            sockets_per_player: request.sockets_per_player.max(1),
            ip_id: 0,
            registry,
            next_token: listeners.len(),
            listeners,
            upstreams: HashMap::default(),
            connections: HashMap::default(),
            by_client: HashMap::default(),
            changes: Vec::new(),
            events: Default::default(),
            gap: None,
            activity: Activity::default(),
            seen_players: Default::default(),
            dropped: request.keeps_dropped.then(Default::default),
        })
    }

    pub(super) fn source(&self, token: Token) -> Option<Source> {
        let listener = self
            .listeners
            .get(token.0)
            .map(|it| Source::Players(token.0, it.socket.clone()));
        listener.or_else(|| self.upstreams.get(&token).cloned().map(Source::Server))
    }

    pub(super) fn addresses(&self) -> Vec<SocketAddr> {
        let listeners = self
            .listeners
            .iter()
            .filter_map(|it| it.socket.local_addr().ok());
        listeners
            .chain(self.upstreams.values().map(|it| it.id.address))
            .collect()
    }

    pub(super) fn conditions(&self, player: Option<u32>) -> [Conditions; 2] {
        let mut conditions = Default::default();
        self.changes
            .iter()
            .for_each(|it| it.apply(player, &mut conditions));
        conditions
    }

    pub(super) fn players(&self) -> Vec<RelaySocket> {
        let mut all: Vec<RelaySocket> =
            self.connections.values().map(|it| it.upstream.id).collect();
        all.sort_unstable_by_key(|it| (it.player, std::cmp::Reverse(it.connection)));
        all.dedup_by_key(|it| it.player);
        all
    }

    pub(super) fn impose(&mut self, changes: Vec<Change>, now: Nanos) {
        self.changes = changes;
        let mut connections = std::mem::take(&mut self.connections);
        for connection in connections.values_mut() {
            let conditions = self.conditions(Some(connection.upstream.id.player));
            connection
                .lines
                .iter_mut()
                .zip(conditions)
                .for_each(|(line, it)| line.set(it, now));
        }
        self.connections = connections;
    }

    fn open_upstream(
        &mut self,
        player: u32,
        connection: u32,
        client: SocketAddr,
    ) -> Option<Arc<Upstream>> {
        let (server, token) = (self.server, Token(self.next_token));
        let opened = sockets::towards(server, player).and_then(|mut socket| {
            self.registry
                .register(&mut socket, token, Interest::READABLE)?;
            let is_whole_path =
                server.ip().is_loopback() && client.ip().to_canonical().is_loopback();
            Ok(Arc::new(Upstream {
                id: RelaySocket {
                    player,
                    connection,
                    address: socket.local_addr()?,
                    server,
                    is_whole_path,
                },
                socket,
            }))
        });
        self.gap = self.gap.or(opened.is_err().then_some(TOO_MANY));
        self.next_token += 1;
        opened
            .ok()
            .inspect(|it| drop(self.upstreams.insert(token, it.clone())))
    }

    /// The last socket stays open, so that what the server still sends to it is counted.
    pub(super) fn change_port(&mut self, player: Option<u32>) {
        let chosen = self
            .connections
            .values()
            .filter(|it| player.is_none_or(|player| it.upstream.id.player == player));
        for (old, client) in chosen
            .map(|it| (it.upstream.id, it.client))
            .collect::<Vec<_>>()
        {
            self.upstreams
                .retain(|_, it| it.id.connection != old.connection || it.id == old);
            if let Some((new, connection)) = self
                .open_upstream(old.player, old.connection, client)
                .zip(self.connections.get_mut(&old.connection))
            {
                connection.upstream = new;
            }
        }
    }

    fn connect(&mut self, listener: usize, client: SocketAddr, now: Nanos) -> Option<u32> {
        // Where the server's address turns out to be ours, each datagram would otherwise make a new player.
        if self.upstreams.values().any(|it| it.id.address == client) {
            return None;
        }
        if self.connections.len() >= MOST_CONNECTIONS {
            self.gap = Some(TOO_MANY);
            return None;
        }
        let number = self.activity.connections + 1;
        let player = self
            .listeners
            .get(listener)?
            .player
            .unwrap_or(number.div_ceil(self.sockets_per_player));
        self.seen_players.insert(player);
        let (upstream, conditions) = (
            self.open_upstream(player, number, client)?,
            self.conditions(Some(player)),
        );
        let lines =
            Way::BOTH.map(|way| Line::new(conditions[way as usize], self.seed, player, way));
        self.connections.insert(
            number,
            Connection {
                listener,
                client,
                upstream,
                lines,
                last_sent: now,
            },
        );
        self.by_client.insert((listener, client), number);
        self.activity.connections = number;
        Some(number)
    }

    /// Takes a datagram that came from `sender`.
    pub(super) fn offer(
        &mut self,
        source: &Source,
        sender: SocketAddr,
        bytes: Arc<[u8]>,
        now: Nanos,
    ) {
        self.ip_id = self.ip_id % u16::MAX + 1;
        let payload = Payload {
            bytes,
            ip_id: self.ip_id,
        };
        let (way, number) = match source {
            Source::Players(listener, _) => (
                Way::Up,
                self.by_client
                    .get(&(*listener, sender))
                    .copied()
                    .or_else(|| self.connect(*listener, sender, now)),
            ),
            // A server that listens on every address may answer from another of loopback's.
            Source::Server(upstream) => {
                let is_server = sender.port() == self.server.port()
                    && (sender.ip() == self.server.ip() || sender.ip().is_loopback());
                (Way::Down, is_server.then_some(upstream.id.connection))
            }
        };
        let Some(connection) = number.and_then(|it| self.connections.get_mut(&it)) else {
            return;
        };
        let upstream = match source {
            Source::Server(upstream) => upstream.clone(),
            Source::Players(..) => connection.upstream.clone(),
        };
        let (id, ip_len) = (
            upstream.id,
            payload.bytes.len() as u32 + if self.server.is_ipv4() { 28 } else { 48 },
        );
        let outcome = match id == connection.upstream.id {
            true => connection.lines[way as usize]
                .offer((upstream, payload.clone()), ip_len, now)
                .map_err(|it| it.1),
            false => Err(DropCause::OldPort),
        };
        self.activity.bytes[way as usize] += u64::from(ip_len);
        self.activity.last_heard = Some(now);
        if way == Way::Up {
            connection.last_sent = now;
        } else {
            self.activity.first_answer.get_or_insert(now);
            self.log(Event::Seen(now, way, id, payload.clone()));
        }
        if let Err(cause) = outcome {
            self.drop_datagram(
                way,
                id,
                &payload.bytes,
                Fate {
                    offered: now,
                    ip_len,
                    outcome: Err(cause),
                },
            );
        }
    }

    pub(super) fn drop_datagram(
        &mut self,
        way: Way,
        socket: RelaySocket,
        payload: &[u8],
        fate: Fate,
    ) {
        self.log(Event::Settled(way, socket, fate));
        if let Some((kept, bytes)) = self.dropped.as_mut().filter(|_| way == Way::Up) {
            kept.push(Dropped {
                socket,
                offered: fate.offered,
                payload: payload.to_vec(),
            });
            *bytes += size_of::<Dropped>() + payload.len();
        }
        self.dropped.take_if(|it| it.1 > MOST_KEPT_BYTES);
    }

    pub(super) fn log(&mut self, event: Event) {
        let (events, bytes) = &mut self.events;
        *bytes += size_of::<Event>()
            + if let Event::Seen(.., payload) = &event {
                payload.bytes.len()
            } else {
                0
            };
        match *bytes > MOST_KEPT_BYTES {
            true => self.gap = Some(TOO_SLOW),
            false => events.push(event),
        }
    }

    /// With the reason why some are missing, if any are.
    pub(super) fn take_events(&mut self) -> (Vec<Event>, Option<&'static str>) {
        (std::mem::take(&mut self.events).0, self.gap)
    }

    /// Takes a few from each line, so that no flood holds up another player. Returns when the next is due.
    pub(super) fn take_due(&mut self, now: Nanos, due: &mut Vec<Departure>) -> Option<Nanos> {
        const MOST_OF_A_LINE: usize = 16;
        let mut next = None;
        for connection in self.connections.values_mut() {
            for (way, line) in Way::BOTH.into_iter().zip(&mut connection.lines) {
                let player = || {
                    (
                        self.listeners[connection.listener].socket.clone(),
                        connection.client,
                    )
                };
                due.extend(
                    std::iter::from_fn(|| line.take_due(now))
                        .take(MOST_OF_A_LINE)
                        .map(|datagram| Departure {
                            way,
                            datagram,
                            player: player(),
                        }),
                );
                next = next.into_iter().chain(line.next_time()).min();
            }
        }
        due.sort_by_key(|it| it.datagram.due);
        next
    }

    pub(super) fn is_idle(&self) -> bool {
        self.connections
            .values()
            .flat_map(|it| &it.lines)
            .all(|it| it.next_time().is_none())
    }

    /// Forgets the players who have sent nothing for long, whatever the server still sends them.
    pub(super) fn expire(&mut self, now: Nanos) {
        let idle: Vec<(u32, Connection)> = self
            .connections
            .extract_if(|_, it| now - it.last_sent > IDLE_TIME)
            .collect();
        for (number, mut connection) in idle {
            self.by_client
                .remove(&(connection.listener, connection.client));
            self.upstreams.retain(|_, it| it.id.connection != number);
            self.empty(&mut connection);
        }
    }

    fn empty(&mut self, connection: &mut Connection) {
        for (way, line) in Way::BOTH.into_iter().zip(&mut connection.lines) {
            for Outgoing {
                contents,
                ip_len,
                offered,
                ..
            } in line.take_all().filter(|it| !it.is_copy)
            {
                self.drop_datagram(
                    way,
                    contents.0.id,
                    &contents.1.bytes,
                    Fate {
                        offered,
                        ip_len,
                        outcome: Err(DropCause::End),
                    },
                );
            }
        }
    }

    /// Gives up all that is still on its way.
    pub(super) fn abandon(&mut self) {
        std::mem::take(&mut self.connections)
            .values_mut()
            .for_each(|it| self.empty(it));
    }

    pub(super) fn close(&mut self) {
        self.listeners.clear();
        self.upstreams.clear();
    }
}
