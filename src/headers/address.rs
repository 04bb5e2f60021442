//! Addresses, ports and transports.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use crate::base::bytes::be;

/// From `10.0.0.0/8`, or from one address.
pub fn parse_network(text: &str) -> Option<IpNet> {
    text.parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
        .ok()
}

/// An IP address in two words, which hash and compare faster than [`IpAddr`].
///
/// IPv4 sits in a reserved corner of the IPv6 space. Consoles on System Link all use one placeholder
/// address, so theirs carries the MAC as well.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
// Aligned to 4, which takes 4 bytes off every endpoint.
#[repr(C, packed(4))]
pub struct Address(u64, u64);

const IPV4_MARK: u64 = 0x00f4 << 48;
const MAC_BITS: u64 = (1 << 48) - 1;

impl Address {
    #[inline]
    pub fn v4(octets: [u8; 4]) -> Self {
        Self(IPV4_MARK, u32::from_be_bytes(octets).into())
    }

    #[inline]
    pub fn v6(octets: [u8; 16]) -> Self {
        let bits = u128::from_be_bytes(octets);
        Self((bits >> 64) as u64, bits as u64)
    }

    /// The System Link console with this MAC.
    pub fn of_console(mac: [u8; 6]) -> Self {
        Self::v4([0, 0, 0, 1]).or_mac(&mac, 0)
    }

    #[inline]
    pub fn bits(self) -> u128 {
        u128::from(self.0) << 64 | u128::from(self.1)
    }

    pub fn is_v4(self) -> bool {
        self.0 & !MAC_BITS == IPV4_MARK
    }

    pub fn ip(self) -> IpAddr {
        if self.is_v4() {
            Ipv4Addr::from(self.1 as u32).into()
        } else {
            Ipv6Addr::from(self.bits()).into()
        }
    }

    pub fn mac(self) -> Option<u64> {
        Some(self.0 & MAC_BITS).filter(|&mac| self.is_v4() && mac != 0)
    }

    /// Any of 0.0.0.0/8 but the first.
    #[inline]
    pub(super) fn is_placeholder(self) -> bool {
        self.0 == IPV4_MARK && (1..1 << 24).contains(&{ self.1 })
    }

    /// Adds the MAC at `at` if this is a placeholder.
    #[inline]
    pub(super) fn or_mac(self, frame: &[u8], at: usize) -> Self {
        if self.is_placeholder() {
            Self(IPV4_MARK | be(frame, at, 6).unwrap_or(0), self.1)
        } else {
            self
        }
    }

    /// Multicast, or the broadcast address of every network.
    pub fn is_group(self) -> bool {
        match self.mac() {
            Some(mac) => mac >> 40 & 1 == 1,
            None => self.ip().is_multicast() || self.ip() == Ipv4Addr::BROADCAST,
        }
    }

    /// On a home, office or loopback network.
    pub fn is_private(self) -> bool {
        match self.ip() {
            IpAddr::V4(ip) => {
                ip.is_private() || ip.is_loopback() || ip.is_link_local() || self.mac().is_some()
            }
            IpAddr::V6(ip) => {
                ip.is_unique_local() || ip.is_loopback() || ip.is_unicast_link_local()
            }
        }
    }
}

impl From<IpAddr> for Address {
    fn from(ip: IpAddr) -> Self {
        match ip {
            IpAddr::V4(ip) => Self::v4(ip.octets()),
            IpAddr::V6(ip) => Self::v6(ip.octets()),
        }
    }
}

pub(super) fn mac_text(mac: u64) -> String {
    mac.to_be_bytes()[2..]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect::<Vec<_>>()
        .join(":")
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.mac() {
            Some(mac) => f.write_str(&mac_text(mac)),
            None => self.ip().fmt(f),
        }
    }
}

impl serde::Serialize for Address {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// An address, and a port where the transport has them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize)]
pub struct Endpoint {
    pub address: Address,
    pub port: Option<u16>,
}

impl Endpoint {
    pub fn without_port(self) -> Self {
        Self { port: None, ..self }
    }
}

impl From<std::net::SocketAddr> for Endpoint {
    fn from(socket: std::net::SocketAddr) -> Self {
        Self {
            address: socket.ip().into(),
            port: Some(socket.port()),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            None => self.address.fmt(f),
            Some(port) if self.address.is_v4() && self.address.mac().is_none() => {
                write!(f, "{}:{port}", self.address)
            }
            Some(port) => write!(f, "[{}]:{port}", self.address),
        }
    }
}

/// An IP protocol number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Transport(pub u8);

impl Transport {
    pub const ICMP: Self = Self(1);
    pub const TCP: Self = Self(6);
    pub const UDP: Self = Self(17);
    pub const GRE: Self = Self(47);
    pub const ESP: Self = Self(50);
    pub const ICMPV6: Self = Self(58);

    pub fn is_icmp(self) -> bool {
        matches!(self, Self::ICMP | Self::ICMPV6)
    }
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match etherparse::IpNumber(self.0).keyword_str() {
            _ if *self == Self::ICMPV6 => f.write_str("icmpv6"),
            Some(name) => f.write_str(&name.to_lowercase()),
            None => write!(f, "ip-{}", self.0),
        }
    }
}
