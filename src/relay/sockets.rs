//! The relay's addresses as the user writes them, and its sockets.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use mio::net::UdpSocket;
use socket2::{Domain, Socket, Type};

use crate::base::show;

/// Each takes a socket, and a process may have few.
pub const MOST_CONNECTIONS: usize = 256;
/// A socket's buffer overflows in silence, and by default holds only a few milliseconds of a busy game.
const BUFFER_BYTES: usize = 4 << 20;

/// Where players send to.
#[derive(Clone, Debug, PartialEq)]
pub struct Listen {
    /// `None` for loopback, in both IP families.
    address: Option<IpAddr>,
    /// With several, each is one player's. With 0, the system chooses one.
    ports: RangeInclusive<u16>,
}

/// One socket that players send to.
pub(super) struct Listener {
    pub socket: Arc<UdpSocket>,
    /// Whoever sends to it, where each port is one player's.
    pub player: Option<u32>,
}

impl FromStr for Listen {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (host, ports) = text
            .trim()
            .rsplit_once(':')
            .unwrap_or(("localhost", text.trim()));
        let (first, last) = ports.split_once('-').unwrap_or((ports, ports));
        let address = match host {
            "localhost" => Ok(None),
            _ => host.trim_matches(['[', ']']).parse().map(Some),
        };
        let (Ok(address), Ok(first), Ok(last)) =
            (address, first.parse::<u16>(), last.parse::<u16>())
        else {
            return Err("write a port like 7778, a range like 7778-7785, or either after an address, like 192.168.1.5:7778".to_owned());
        };
        if last < first || first == 0 && last > 0 || usize::from(last - first) >= MOST_CONNECTIONS {
            return Err(format!(
                "a range goes upwards, and has at most {MOST_CONNECTIONS} ports"
            ));
        }
        Ok(Self {
            address,
            ports: first..=last,
        })
    }
}

/// From `HOST:PORT`. A name with both families means IPv4, where each player can have an address of their own.
pub fn server_address(text: &str) -> Result<SocketAddr> {
    let text = text.trim().trim_start_matches("udp://");
    ensure!(
        !text.contains("://"),
        "the relay forwards only UDP, since TCP can be held but not dropped. Give the server as HOST:PORT. `wiregrove record` captures TCP and WebSocket"
    );
    let found = text.to_socket_addrs().map_err(|error| {
        anyhow!(
            "cannot find the server `{}` ({error}). Write it like 127.0.0.1:7777",
            show::inert(text)
        )
    })?;
    let server = found
        .min_by_key(SocketAddr::is_ipv6)
        .map(|it| SocketAddr::new(it.ip().to_canonical(), it.port()));
    let is_one_host =
        |ip: IpAddr| !ip.is_unspecified() && !ip.is_multicast() && ip != Ipv4Addr::BROADCAST;
    server
        .filter(|it| it.port() != 0 && is_one_host(it.ip()))
        .ok_or_else(|| {
            anyhow!(
                "`{}` is no single server. For one on this machine, write 127.0.0.1 and its port",
                show::inert(text)
            )
        })
}

fn bind(address: SocketAddr) -> io::Result<UdpSocket> {
    let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
    socket.set_nonblocking(true)?;
    // A system may allow less, and then the most that it does will have to do.
    socket.set_recv_buffer_size(BUFFER_BYTES).ok();
    socket.set_send_buffer_size(BUFFER_BYTES).ok();
    socket.bind(&address.into())?;
    Ok(UdpSocket::from_std(socket.into()))
}

impl Listen {
    /// The first is the one to tell players of.
    pub(super) fn open(&self, server: SocketAddr) -> Result<Vec<Listener>> {
        let is_servers = self.address.map_or(
            server.ip() == Ipv4Addr::LOCALHOST || server.ip() == Ipv6Addr::LOCALHOST,
            |it| it == server.ip() || it.is_unspecified() && server.ip().is_loopback(),
        );
        ensure!(
            !is_servers || !self.ports.contains(&server.port()),
            "the relay would forward to itself. Let it listen on another port than the server's {}",
            server.port()
        );
        let mut listeners = Vec::new();
        for (port, number) in self.ports.clone().zip(1..) {
            let first = SocketAddr::new(self.address.unwrap_or(Ipv4Addr::LOCALHOST.into()), port);
            let socket = bind(first).map_err(|error| cannot_listen(first, &error))?;
            // To a game, `localhost` may mean either. A machine may have no IPv6.
            let second = SocketAddr::new(Ipv6Addr::LOCALHOST.into(), socket.local_addr()?.port());
            let twin = match self.address.is_none().then(|| bind(second)) {
                Some(Err(error)) if error.kind() == io::ErrorKind::AddrInUse && port != 0 => {
                    bail!(cannot_listen(second, &error))
                }
                twin => twin.and_then(Result::ok),
            };
            let player = (self.ports.start() != self.ports.end()).then_some(number);
            listeners.extend(
                [Some(socket), twin]
                    .into_iter()
                    .flatten()
                    .map(|it| Listener {
                        socket: Arc::new(it),
                        player,
                    }),
            );
        }
        Ok(listeners)
    }
}

fn cannot_listen(address: SocketAddr, error: &io::Error) -> anyhow::Error {
    let cause = match error.kind() {
        io::ErrorKind::AddrInUse => {
            "another program has that port. Choose a free one, and point the players at it"
                .to_owned()
        }
        io::ErrorKind::AddrNotAvailable => "that is no address of this machine".to_owned(),
        _ => error.to_string(),
    };
    anyhow!("cannot listen on {address}: {cause}")
}

/// A socket from which one player's datagrams go to the server. Some servers limit the players at one address, so on
/// loopback each has its own, where the system has more than one.
pub(super) fn towards(server: SocketAddr, player: u32) -> io::Result<UdpSocket> {
    if server.ip().is_loopback() {
        let own = Ipv4Addr::new(
            127,
            1,
            (player / 250) as u8,
            (player % 250) as u8 + u8::from(player >= 250),
        );
        let shared = || {
            bind(SocketAddr::new(
                if server.is_ipv4() {
                    Ipv4Addr::LOCALHOST.into()
                } else {
                    server.ip()
                },
                0,
            ))
        };
        return if server.is_ipv4() {
            bind((own, 0).into()).or_else(|_| shared())
        } else {
            shared()
        };
    }
    let any: IpAddr = if server.is_ipv4() {
        Ipv4Addr::UNSPECIFIED.into()
    } else {
        Ipv6Addr::UNSPECIFIED.into()
    };
    let socket = bind(SocketAddr::new(any, 0))?;
    // From now on it hears nobody else, and knows its own address.
    socket.connect(server)?;
    Ok(socket)
}

/// The datagrams that the system dropped because the buffers of these sockets were full. Only Linux tells.
pub(super) fn unread_drops(sockets: &[SocketAddr]) -> u64 {
    // The table writes an address as 32-bit words in the machine's own order.
    let spelt = |socket: &SocketAddr| {
        let octets = match socket.ip() {
            IpAddr::V4(ip) => ip.octets().to_vec(),
            IpAddr::V6(ip) => ip.octets().to_vec(),
        };
        let words = octets
            .as_chunks()
            .0
            .iter()
            .map(|&it| format!("{:08X}", u32::from_ne_bytes(it)));
        format!("{}:{:04X}", words.collect::<String>(), socket.port())
    };
    let ours: foldhash::HashSet<String> = sockets.iter().map(spelt).collect();
    let drops = |row: &str| {
        let mut columns = row.split_whitespace();
        ours.contains(columns.nth(1)?)
            .then(|| columns.last()?.parse::<u64>().ok())?
    };
    let tables = ["/proc/net/udp", "/proc/net/udp6"]
        .into_iter()
        .filter(|_| cfg!(target_os = "linux"));
    tables
        .filter_map(|it| std::fs::read_to_string(it).ok())
        .map(|table| table.lines().filter_map(drops).sum::<u64>())
        .sum()
}
