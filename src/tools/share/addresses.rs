//! Addresses that stand in for the real ones. Each keeps its kind, and hosts of one network stay in one.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use foldhash::HashMap;

use crate::game::HostPattern;
use crate::headers::{Address, Endpoint};

/// Set aside for tests, with room for 131,000 hosts.
const PUBLIC_V4: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 0);
/// Set aside for documentation.
const PUBLIC_V6: u128 = 0x2001_0db8 << 96;
const PRIVATE_V6: u128 = 0xfd << 120;
const LINK_LOCAL_V6: u128 = 0xfe80 << 112;

/// What is numbered in the order in which it is met.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    PrivateNetwork,
    PublicHost,
    NetworkV6,
    HostV6,
    Mac,
}

/// The stand-ins that have been given.
pub(super) struct StandIns {
    /// Otherwise each address stands for itself.
    replaces: bool,
    numbers: [HashMap<u128, u32>; 5],
}

impl StandIns {
    pub(super) fn new(replaces: bool) -> Self {
        Self {
            replaces,
            numbers: Default::default(),
        }
    }

    /// From 1.
    fn number(&mut self, kind: Kind, real: u128) -> u32 {
        let known = &mut self.numbers[kind as usize];
        let next = known.len() as u32 + 1;
        *known.entry(real).or_insert(next)
    }

    pub(super) fn ip(&mut self, real: IpAddr) -> IpAddr {
        let tells_nothing =
            real.is_loopback() || real.is_unspecified() || Address::from(real).is_group();
        match real {
            _ if !self.replaces || tells_nothing => real,
            // Consoles on System Link all have such a placeholder.
            IpAddr::V4(ip) if ip.octets()[0] == 0 => real,
            // The last number tells a network's broadcasts.
            IpAddr::V4(ip) if Address::from(real).is_private() => {
                let [_, _, high, low] = self
                    .number(Kind::PrivateNetwork, (ip.to_bits() >> 8).into())
                    .to_be_bytes();
                Ipv4Addr::new(10, high, low, ip.octets()[3]).into()
            }
            IpAddr::V4(ip) => {
                const HOSTS_OF_A_NETWORK: u32 = 254;
                let earlier = self.number(Kind::PublicHost, ip.to_bits().into()) - 1;
                let place =
                    ((earlier / HOSTS_OF_A_NETWORK) << 8) + earlier % HOSTS_OF_A_NETWORK + 1;
                Ipv4Addr::from_bits(PUBLIC_V4.to_bits().wrapping_add(place)).into()
            }
            IpAddr::V6(ip) => {
                let network = u128::from(self.number(Kind::NetworkV6, ip.to_bits() >> 64)) << 64;
                let prefix = match ip {
                    _ if ip.is_unicast_link_local() => LINK_LOCAL_V6,
                    _ if ip.is_unique_local() => PRIVATE_V6 | network,
                    _ => PUBLIC_V6 | network,
                };
                Ipv6Addr::from_bits(prefix | u128::from(self.number(Kind::HostV6, ip.to_bits())))
                    .into()
            }
        }
    }

    pub(super) fn mac(&mut self, real: [u8; 6]) -> [u8; 6] {
        const GROUP: u8 = 1;
        const LOCALLY_GIVEN: u8 = 2;
        if !self.replaces || real == [0; 6] || real == [0xff; 6] {
            return real;
        }
        let bits = real
            .into_iter()
            .fold(0, |bits, byte| bits << 8 | u128::from(byte));
        let [a, b, c, d] = self.number(Kind::Mac, bits).to_be_bytes();
        [LOCALLY_GIVEN | real[0] & GROUP, 0, a, b, c, d]
    }

    /// With every address in it replaced, be it a profile or a filter.
    pub(super) fn text(&mut self, text: &str) -> String {
        let is_of_a_word = |letter: char| letter.is_ascii_alphanumeric() || ".:_".contains(letter);
        let mut replaced = String::new();
        for piece in text.split_inclusive(|it| !is_of_a_word(it)) {
            let word = piece
                .trim_end_matches(|it| !is_of_a_word(it))
                .trim_end_matches('.');
            replaced += &self.word(word).unwrap_or_else(|| word.to_owned());
            replaced += &piece[word.len()..];
        }
        replaced
    }

    fn word(&mut self, word: &str) -> Option<String> {
        let HostPattern(end) = word
            .parse()
            .ok()
            .filter(|_| self.replaces && word.contains(['.', ':']))?;
        let address = match end.address.mac() {
            Some(mac) => Address::of_console(self.mac(*mac.to_be_bytes().last_chunk()?)),
            None => self.ip(end.address.ip()).into(),
        };
        Some(Endpoint { address, ..end }.to_string())
    }
}
