//! What the user knows better than our guesses.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Class, Role};
use crate::capture::Link;
use crate::headers::{Address, Endpoint};

/// What the user states about the game, which overrules our guesses.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Corrections {
    pub hosts: Vec<HostCorrection>,
    pub links: Vec<LinkCorrection>,
    pub game: GameNames,
    /// The longest download at joining that budgets leave out.
    pub join_seconds: f64,
    /// The user has set that, and so says that the game has such downloads.
    pub are_joins_stated: bool,
}

impl Corrections {
    /// The relay knows its server and its players, where the user has not said otherwise.
    pub(super) fn with_relay(&self, capture: &crate::capture::Capture) -> Self {
        let mut all = self.clone();
        if let Some(relayed) = capture.relay.sockets.first() {
            let (server, game) = (HostPattern(relayed.socket.server.into()), &mut all.game);
            game.addresses.extend(game.is_empty().then_some(server));
            game.servers
                .extend(game.servers.is_empty().then_some(server));
            let players = || {
                capture
                    .relay
                    .sockets
                    .chunk_by(|a, b| a.socket.player == b.socket.player)
            };
            // Where players share an address, only their sockets tell them apart.
            let has_own_addresses = players()
                .skip(1)
                .all(|it| it[0].socket.address.ip() != relayed.socket.address.ip());
            let most = players()
                .map(<[_]>::len)
                .max()
                .filter(|_| has_own_addresses);
            game.sockets_per_player
                .get_or_insert(most.unwrap_or(1) as u32);
        }
        all
    }
}

/// What the user states of the game as a whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GameNames {
    /// With any of these three, the game is every conversation that matches one, and no other.
    pub ports: Vec<u16>,
    pub addresses: Vec<HostPattern>,
    pub processes: Vec<String>,
    /// These sockets serve the game, and are one server.
    pub servers: Vec<HostPattern>,
    pub sockets_per_player: Option<u32>,
}

impl GameNames {
    /// Whether it leaves open which traffic is the game.
    pub fn is_empty(&self) -> bool {
        self.ports.is_empty() && self.addresses.is_empty() && self.processes.is_empty()
    }

    pub fn names_server(&self, socket: Endpoint) -> bool {
        self.servers.iter().any(|server| server.matches(socket))
    }

    /// A word of the command line: a port, an address with or without one, or else a program.
    pub fn add(&mut self, word: &str) -> Result<(), String> {
        let word = word.trim();
        let is_numeric = word
            .chars()
            .all(|character| character.is_ascii_digit() || ".:[]".contains(character));
        match (word.parse::<u16>(), word.parse::<HostPattern>()) {
            (Ok(port), _) => self.ports.push(port),
            (_, Ok(address)) => self.addresses.push(address),
            _ if is_numeric => {
                return Err(format!(
                    "`{word}` is no port, address or program. Write one like 7777, 10.0.0.5, 10.0.0.5:7777 or game.exe"
                ));
            }
            _ => self.processes.push(word.to_owned()),
        }
        Ok(())
    }

    pub(super) fn matches(&self, link: &Link) -> bool {
        [link.from, link.to].into_iter().any(|end| {
            end.port.is_some_and(|port| self.ports.contains(&port))
                || self.addresses.iter().any(|address| address.matches(end))
        })
    }

    pub(super) fn names_program(&self, program: &str) -> bool {
        let stem = |program: &str| program.to_lowercase().trim_end_matches(".exe").to_owned();
        self.processes.iter().any(|it| stem(it) == stem(program))
    }
}

/// What the user states about one host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HostCorrection {
    pub address: HostPattern,
    pub name: Option<String>,
    pub role: Option<Role>,
    /// The host that this one counts as.
    pub same_as: Option<HostPattern>,
    /// Its own budgets, in kbit/s.
    pub up: Option<f64>,
    pub down: Option<f64>,
}

impl HostCorrection {
    pub fn blank(address: HostPattern) -> Self {
        Self {
            address,
            name: None,
            role: None,
            same_as: None,
            up: None,
            down: None,
        }
    }

    /// The entry for a host, made if there is none.
    pub fn entry(hosts: &mut Vec<Self>, end: Endpoint) -> &mut Self {
        let position = hosts
            .iter()
            .rposition(|host| host.address.0 == end)
            .unwrap_or_else(|| {
                hosts.push(Self::blank(HostPattern(end)));
                hosts.len() - 1
            });
        &mut hosts[position]
    }
}

/// A stated class for every conversation with the port at an end, the address at an end, and the peer at the other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LinkCorrection {
    pub port: Option<u16>,
    pub address: Option<HostPattern>,
    pub peer: Option<HostPattern>,
    pub class: Class,
}

impl LinkCorrection {
    pub fn matches(&self, link: &Link) -> bool {
        let fits = |pattern: Option<HostPattern>, end: Endpoint| {
            pattern.is_none_or(|pattern| pattern.matches(end))
        };
        self.port
            .is_none_or(|port| [link.from.port, link.to.port].contains(&Some(port)))
            && [(link.from, link.to), (link.to, link.from)]
                .iter()
                .any(|&(a, b)| fits(self.address, a) && fits(self.peer, b))
    }
}

impl Corrections {
    /// The entry for this very socket, and not for its whole address.
    pub(super) fn about_socket(&self, socket: Endpoint) -> Option<&HostCorrection> {
        self.about(socket).find(|it| it.address.0.port.is_some())
    }

    /// Every entry for a host, the last written first, so that it wins.
    pub fn about(&self, end: Endpoint) -> impl Iterator<Item = &HostCorrection> {
        self.hosts
            .iter()
            .rev()
            .filter(move |host| host.address.matches(end))
    }
}

/// An IP or MAC address, and perhaps a port.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostPattern(pub Endpoint);

impl HostPattern {
    pub fn matches(self, end: Endpoint) -> bool {
        let same_address = match self.0.address.mac() {
            Some(mac) => end.address.mac() == Some(mac),
            None => end.address.ip() == self.0.address.ip(),
        };
        same_address && (self.0.port.is_none() || self.0.port == end.port)
    }
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let mac = |text: &str| {
            let mut bytes = [0; 6];
            const_hex::decode_to_slice(text.replace([':', '-'], ""), &mut bytes)
                .ok()
                .map(|()| Address::of_console(bytes))
        };
        let mac_and_port = || {
            let (address, port) = text.strip_prefix('[')?.split_once("]:")?;
            Some((mac(address)?, Some(port.parse().ok()?)))
        };
        let (address, port) = (text.parse::<IpAddr>().ok().map(|ip| (ip.into(), None)))
            .or_else(|| text.parse::<SocketAddr>().ok().map(|socket| (socket.ip().into(), Some(socket.port()))))
            .or_else(|| Some((mac(text)?, None)))
            .or_else(mac_and_port)
            .ok_or_else(|| {
                format!("`{text}` is not an address. Write one like 10.0.0.5, 10.0.0.5:7777 or [2001:db8::5]:7777")
            })?;
        Ok(Self(Endpoint { address, port }))
    }
}

impl TryFrom<String> for HostPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<HostPattern> for String {
    fn from(pattern: HostPattern) -> Self {
        pattern.to_string()
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
