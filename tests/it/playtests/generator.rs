//! Random playtests whose truth is known: a match, what else is on the wire, and a flaw of its capture.

use std::net::{IpAddr, SocketAddr};

use fastrand::Rng;
use wiregrove::base::units::{MILLISECOND, SECOND};
use wiregrove::formats::LinkType;

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Shape {
    Lan,
    Loopback,
    Nat,
    /// A port for IPv4, and another for IPv6.
    TwoFamilies,
    /// Two on one box, each on its own port.
    TwoMatches,
    Mesh,
    /// A player at home hosts, and the others call it across the internet.
    ListenServer,
    /// The same through one relay, captured at the host.
    HostBehindRelay,
    /// Captured at a relay that passes each player's packets on to the others.
    AtRelay,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Carrier {
    Udp,
    TwoUdpPorts,
    /// The world comes in bursts by TCP, from the game's own port.
    UdpAndTcp,
    Tcp,
    WebSocket,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Flaw {
    None,
    MidMatch,
    ClockSetBack,
    /// A bridge that delays packets, seen from both sides.
    LagBox,
    OneDirection,
}

/// Whose budget a packet counts toward.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Party {
    Server,
    Player(u8),
}

struct Sent {
    time: f64,
    ends: [Party; 2],
    ip_len: usize,
    inventory_len: usize,
}

/// What a seed decides. A test may change it before it is played.
#[derive(Clone, Debug)]
pub(super) struct Script {
    pub seed: u64,
    pub shape: Shape,
    pub carrier: Carrier,
    pub flaw: Flaw,
    pub players: u8,
    pub seconds: f64,
    /// After the match, in which the server sends next to nothing.
    pub idle_seconds: f64,
    pub tick_hz: f64,
    pub state_len: usize,
    pub inventory_len: usize,
    pub has_fight: bool,
    pub has_voice: bool,
    pub has_download: bool,
    /// Varies the sizes and starts, as between two nights.
    pub night: u64,
}

pub(super) struct Playtest {
    pub script: Script,
    game: Match,
    sent: Vec<Sent>,
}

pub(super) const PORT: u16 = 7777;
/// Reads the messages of a playtest on UDP.
pub(super) const PROTOCOL: &str = r#"
[[protocols]]
name = "ours"
ports = [7777, 7778]
byte_order = "big"
fields = [{ name = "number", offset = 0, width = 2, role = "sequence" }]
[protocols.messages]
offset = 2
fields = [
  { name = "kind", width = 1, role = "type", names = { 1 = "state", 2 = "input", 3 = "inventory" } },
  { name = "size", width = 2, role = "length" },
]
"#;

impl Script {
    pub(super) fn new(seed: u64) -> Self {
        use {Carrier::*, Shape::*};
        let mut dice = Rng::with_seed(seed);
        let shapes = [
            Lan,
            Lan,
            Loopback,
            Loopback,
            Nat,
            TwoFamilies,
            TwoMatches,
            Mesh,
            ListenServer,
            HostBehindRelay,
            AtRelay,
        ];
        let shape = dice.choice(shapes).unwrap();
        let carrier = dice
            .choice([Udp, Udp, TwoUdpPorts, UdpAndTcp, Tcp, WebSocket])
            .unwrap();
        let flaws = [
            Flaw::None,
            Flaw::None,
            Flaw::None,
            Flaw::MidMatch,
            Flaw::MidMatch,
            Flaw::ClockSetBack,
            Flaw::LagBox,
            Flaw::OneDirection,
        ];
        let is_plain = matches!(shape, Lan | Loopback | Nat);
        Self {
            seed,
            shape,
            carrier: if is_plain { carrier } else { Udp },
            flaw: dice
                .choice(flaws)
                .filter(|&it| shape != Mesh || it != Flaw::OneDirection)
                .unwrap_or(Flaw::None),
            players: dice.u8(if is_plain { 2..5 } else { 4..5 }),
            seconds: f64::from(dice.u8(20..26)),
            idle_seconds: 0.0,
            tick_hz: dice.choice([10.0, 15.0, 20.0]).unwrap(),
            state_len: dice.usize(200..300),
            inventory_len: dice.usize(30..90),
            has_fight: dice.bool(),
            has_voice: matches!(shape, Lan | ListenServer) && dice.bool(),
            has_download: shape == Lan && dice.bool(),
            night: 0,
        }
    }

    /// Whether nothing in the capture can tell the truth from another reading.
    pub(super) fn is_open(&self) -> bool {
        let shares_address = matches!(self.shape, Shape::Loopback | Shape::Nat);
        matches!(self.shape, Shape::HostBehindRelay | Shape::TwoFamilies)
            || self.carrier == Carrier::UdpAndTcp
            || shares_address && self.carrier == Carrier::TwoUdpPorts
    }

    /// The profile's lines that settle all that is open.
    pub(super) fn facts(&self) -> String {
        let sockets = if matches!(self.carrier, Carrier::TwoUdpPorts | Carrier::UdpAndTcp) {
            2
        } else {
            1
        };
        let servers = match self.shape {
            Shape::TwoFamilies => "servers = ['10.0.0.1:7777', '[2001:db8::1]:7778']\n",
            Shape::HostBehindRelay => "servers = ['192.168.1.10']\n",
            _ => "",
        };
        format!("[game]\nports = [7777, 7778]\nsockets_per_player = {sockets}\n{servers}")
    }

    /// The server's socket, and the player's.
    fn sockets(&self, number: u8, dice: &mut Rng) -> [SocketAddr; 2] {
        let v4 = |octets: [u8; 4]| IpAddr::from(octets);
        let (lan, own) = (v4([10, 0, 0, 1]), v4([10, 0, 0, 10 + number]));
        let (server, port, player) = match self.shape {
            Shape::Loopback => (v4([127, 0, 0, 1]), PORT, v4([127, 0, 0, 1])),
            Shape::Nat => (v4([198, 51, 100, 7]), PORT, v4([203, 0, 113, 9])),
            Shape::TwoFamilies if number % 2 == 1 => {
                let v6 = |last: u16| IpAddr::from([0x2001, 0xdb8, 0, 0, 0, 0, 0, last]);
                (v6(1), PORT + 1, v6(10 + u16::from(number)))
            }
            Shape::TwoMatches => (lan, PORT + u16::from(number % 2), own),
            Shape::ListenServer => (v4([192, 168, 1, 10]), PORT, v4([203, 0, 113, 10 + number])),
            Shape::HostBehindRelay => return [at("192.168.1.10:51000"), at("198.51.100.7:7777")],
            _ => (lan, PORT, own),
        };
        [
            (server, port).into(),
            (player, dice.u16(33_000..60_000)).into(),
        ]
    }

    pub(super) fn play(&self) -> Playtest {
        let mut playtest = Playtest {
            script: self.clone(),
            game: Match::new(self.seed ^ self.night << 32),
            sent: Vec::new(),
        };
        let mut dice = playtest.game.random.fork();
        let sockets: Vec<_> = (0..self.players)
            .map(|it| self.sockets(it, &mut dice))
            .collect();
        for (number, &[server, player]) in (0..).zip(&sockets) {
            let start = 0.1 + 0.4 * f64::from(number) + 0.2 * dice.f64();
            match self.shape {
                Shape::Mesh | Shape::AtRelay => playtest.sends_to_all(number, start, &sockets),
                _ => playtest.plays(number, start, server, player),
            }
        }
        if self.has_download {
            let patch = (0..600).map(|it| (3.0 + f64::from(it) / 200.0, 1, vec![0; 1400]));
            playtest.game.connection(
                [(sockets[0][1].ip(), 61_000).into(), at("203.0.113.30:443")],
                patch,
            );
        }
        playtest
    }
}

fn message(kind: u8, len: usize, random: &mut Rng) -> Vec<u8> {
    let mut message = [&[kind][..], &(len as u16).to_be_bytes()].concat();
    message.resize(3 + len, 0);
    random.fill(&mut message[3..]);
    message
}

/// A binary frame of a WebSocket, masked with zeros if it is a client's.
fn frame(payload: &[u8], is_from_client: bool) -> Vec<u8> {
    let mask = u8::from(is_from_client) << 7;
    let mut frame = match payload.len() {
        len @ ..126 => vec![0x82, mask | len as u8],
        len => [[0x82, mask | 126], (len as u16).to_be_bytes()].concat(),
    };
    frame.resize(frame.len() + 4 * usize::from(is_from_client), 0);
    [frame, payload.to_vec()].concat()
}

impl Playtest {
    /// A tick's times and payloads, and the inventory's part of each.
    fn ticks(&mut self, start: f64, is_state: bool) -> Vec<(f64, Vec<u8>, usize)> {
        let (script, random) = (&self.script, &mut self.game.random);
        let count = ((script.seconds + script.idle_seconds - start) * script.tick_hz) as u16;
        let tick = |number: u16| {
            let time = start + f64::from(number) / script.tick_hz;
            let mut payload = number.to_be_bytes().to_vec();
            let factor = if script.has_fight && (9.0..16.0).contains(&time) {
                3
            } else {
                1
            };
            if !is_state || time > script.seconds {
                payload.extend(message(
                    if is_state { 1 } else { 2 },
                    random.usize(10..20),
                    random,
                ));
                return (time, payload, 0);
            }
            payload.extend(message(
                1,
                factor * script.state_len + random.usize(..40),
                random,
            ));
            payload.extend(message(3, script.inventory_len, random));
            (time, payload, 3 + script.inventory_len)
        };
        (0..count).map(tick).collect()
    }

    fn udp(
        &mut self,
        time: f64,
        sockets: [SocketAddr; 2],
        ends: [Party; 2],
        payload: &[u8],
        inventory_len: usize,
    ) {
        self.game.udp(time, sockets[0], sockets[1], payload);
        let ip_len = payload.len() + if sockets[0].is_ipv4() { 28 } else { 48 };
        self.sent.push(Sent {
            time,
            ends,
            ip_len,
            inventory_len,
        });
    }

    /// Each message is from the player (0) or the server (1).
    fn tcp(
        &mut self,
        sockets: [SocketAddr; 2],
        player: Party,
        messages: Vec<(f64, usize, Vec<u8>)>,
    ) {
        for (time, side, payload) in &messages {
            let ends = if *side == 0 {
                [player, Party::Server]
            } else {
                [Party::Server, player]
            };
            self.sent.push(Sent {
                time: *time,
                ends,
                ip_len: payload.len() + 40,
                inventory_len: 0,
            });
        }
        self.game.connection(sockets, messages);
    }

    fn plays(&mut self, number: u8, start: f64, server: SocketAddr, player: SocketAddr) {
        let (carrier, own) = (self.script.carrier, Party::Player(number));
        let next = |socket: SocketAddr, by: u16| SocketAddr::new(socket.ip(), socket.port() + by);
        if matches!(carrier, Carrier::Tcp | Carrier::WebSocket) {
            let mut messages = Vec::new();
            if carrier == Carrier::WebSocket {
                let upgrade = "Upgrade: websocket\r\nConnection: Upgrade\r\n";
                messages.push((
                    start - 0.01,
                    0,
                    format!("GET /play HTTP/1.1\r\n{upgrade}\r\n").into_bytes(),
                ));
                messages.push((
                    start - 0.005,
                    1,
                    format!("HTTP/1.1 101 Switching Protocols\r\n{upgrade}\r\n").into_bytes(),
                ));
            }
            for side in 0..2 {
                for (time, payload, _) in self.ticks(start + 0.013 * side as f64, side == 1) {
                    let framed = if carrier == Carrier::Tcp {
                        payload
                    } else {
                        frame(&payload, side == 0)
                    };
                    messages.push((time, side, framed));
                }
            }
            self.tcp([player, server], own, messages);
        } else {
            for port in 0..if carrier == Carrier::TwoUdpPorts {
                2
            } else {
                1
            } {
                let (up, start) = (
                    [next(player, port), next(server, port)],
                    start + 0.004 * f64::from(port),
                );
                for (time, payload, _) in self.ticks(start, false) {
                    self.udp(time, up, [own, Party::Server], &payload, 0);
                }
                for (time, payload, inventory_len) in self.ticks(start + 0.013, true) {
                    self.udp(
                        time,
                        [up[1], up[0]],
                        [Party::Server, own],
                        &payload,
                        inventory_len,
                    );
                }
            }
        }
        if carrier == Carrier::UdpAndTcp {
            let chunk = |piece: u32| {
                (
                    start + 0.03 + f64::from(piece / 8) + f64::from(piece % 8) * 1e-3,
                    1,
                    vec![7; 1400],
                )
            };
            let chunks = (0..8 * (self.script.seconds as u32 - 2)).map(chunk);
            let acks = chunks
                .clone()
                .step_by(8)
                .map(|it| (it.0 + 0.02, 0, Vec::new()));
            let chunks = chunks.chain(acks).collect();
            self.tcp([next(player, 1), server], own, chunks);
        }
        for tick in (0..)
            .take_while(|_| self.script.has_voice)
            .take((25.0 * (self.script.seconds - start)) as usize)
            .collect::<Vec<u32>>()
        {
            let speech = rtp(tick, number + 1, noise(&mut self.game.random, 70..90));
            let sockets = [(server.ip(), 5004).into(), (player.ip(), 5006).into()];
            self.udp(
                start + 0.007 + f64::from(tick) / 25.0,
                sockets,
                [Party::Server, own],
                &speech,
                0,
            );
        }
    }

    /// As a peer does, directly or through a relay.
    fn sends_to_all(&mut self, number: u8, start: f64, sockets: &[[SocketAddr; 2]]) {
        let ([relay, own], party) = (sockets[usize::from(number)], Party::Player(number));
        let peer = |socket: SocketAddr| SocketAddr::new(socket.ip(), PORT);
        for (time, payload, inventory_len) in self.ticks(start, true) {
            if self.script.shape == Shape::AtRelay {
                self.udp(
                    time,
                    [own, relay],
                    [party, Party::Server],
                    &payload,
                    inventory_len,
                );
            }
            for (other, &[_, socket]) in (0..).zip(sockets).filter(|it| it.0 != number) {
                let (sockets, from) = match self.script.shape {
                    Shape::AtRelay => ([relay, socket], Party::Server),
                    _ => ([peer(own), peer(socket)], party),
                };
                self.udp(
                    time + 0.001,
                    sockets,
                    [from, Party::Player(other)],
                    &payload,
                    inventory_len,
                );
            }
        }
    }

    fn first_time(&self) -> f64 {
        if self.script.flaw == Flaw::MidMatch {
            4.0
        } else {
            0.0
        }
    }

    fn captured(&self) -> impl Iterator<Item = &Sent> {
        self.sent.iter().filter(|it| it.time >= self.first_time())
    }

    /// The most that the party sends (0) or gets (1) in any 5 s, in kbit/s.
    pub(super) fn busiest(&self, party: Party, way: usize) -> f64 {
        let mut own: Vec<&Sent> = self.captured().filter(|it| it.ends[way] == party).collect();
        own.sort_by(|a, b| a.time.total_cmp(&b.time));
        let (mut oldest, mut bytes, mut most) = (0, 0, 0);
        for sent in &own {
            bytes += sent.ip_len;
            while own[oldest].time <= sent.time - 5.0 {
                bytes -= own[oldest].ip_len;
                oldest += 1;
            }
            most = most.max(bytes);
        }
        most as f64 / 125.0 / 5.0
    }

    /// What the inventory costs on the way to the first player, in kbit/s.
    pub(super) fn inventory_kbit_s(&self) -> f64 {
        let own = || self.captured().filter(|it| it.ends[1] == Party::Player(0));
        let seconds = self.script.seconds - own().next().unwrap().time;
        own().map(|it| it.inventory_len).sum::<usize>() as f64 / 125.0 / seconds
    }

    pub(super) fn capture(&self, snap_len: usize) -> Vec<u8> {
        let mut frames = self.game.sorted();
        frames.retain(|(time, _)| *time as f64 >= self.first_time() * 1e9);
        match self.script.flaw {
            Flaw::ClockSetBack => {
                let step = (100 + self.script.seed as i64 % 50 * 100) * MILLISECOND;
                frames
                    .iter_mut()
                    .filter(|it| it.0 > 12 * SECOND)
                    .for_each(|it| it.0 -= step);
            }
            Flaw::LagBox => {
                let delay = (10 + self.script.seed as i64 % 30 * 10) * MILLISECOND;
                let delayed = |(time, frame): &(i64, Vec<u8>)| {
                    (time + delay, [&[2; 12], &frame[12..]].concat())
                };
                frames.extend(frames.iter().map(delayed).collect::<Vec<_>>());
                frames.sort_by_key(|it| it.0);
            }
            // As the capture filter `dst portrange 7777-7778` leaves it.
            Flaw::OneDirection => frames.retain(|(_, frame)| {
                let at = if frame[12] == 0x86 { 56 } else { 36 };
                (PORT..=PORT + 1).contains(&u16::from_be_bytes([frame[at], frame[at + 1]]))
            }),
            Flaw::None | Flaw::MidMatch => {}
        }
        pcapng(LinkType::ETHERNET, &frames, snap_len)
    }
}
