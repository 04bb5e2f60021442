//! What wiregrove's relay did with each datagram. A recording keeps it in comments on blocks of names, which may stand
//! between packets and which Wireshark does not number. docs/formats.md has the text.

use std::fmt::Write;
use std::net::SocketAddr;

use crate::base::units::{END_OF_TIME, MICROSECOND, Nanos};

const PREFIX: &str = "wiregrove: relayed ";

/// A direction through the relay: up is from the player. A `[T; 2]` has a value for each.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    serde::Serialize,
    clap::ValueEnum,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Way {
    Up,
    Down,
}

impl Way {
    pub const BOTH: [Self; 2] = [Self::Up, Self::Down];
}

/// One socket of the relay towards the server, which stands for one socket of a player.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RelaySocket {
    /// From 1, in the order of their coming.
    pub player: u32,
    /// Numbers the players' own sockets. It stays when the relay changes the port.
    pub connection: u32,
    pub address: SocketAddr,
    pub server: SocketAddr,
    /// The player and the server are both on loopback, so the relay is all of the path.
    pub is_whole_path: bool,
}

/// Why a datagram was not delivered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum DropCause {
    Loss,
    /// The buffer before the cap was full.
    Queue,
    Mtu,
    Outage,
    /// It was sent to a port that the player no longer has.
    OldPort,
    /// The relay could not hold or send it. This alone is the relay's own fault.
    Overload,
    /// It was still on its way when the relay stopped.
    End,
}

/// How a datagram got through. Times are in microseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Passage {
    pub held: u32,
    /// The part of that which it waited at the cap, behind others.
    pub queued: u32,
    /// The part of that which was not planned.
    pub late: u32,
    /// The relay made it, of a datagram that it also delivered.
    pub is_copy: bool,
}

/// What became of one datagram.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fate {
    /// In whole microseconds. No two datagrams of one link have the same, unless one is the other's copy.
    pub offered: Nanos,
    pub ip_len: u32,
    pub outcome: Result<Passage, DropCause>,
}

impl Fate {
    pub fn delivered(&self) -> Option<Nanos> {
        Some(self.offered + Nanos::from(self.outcome.ok()?.held) * MICROSECOND)
    }

    pub fn is_copy(&self) -> bool {
        self.outcome.is_ok_and(|it| it.is_copy)
    }

    /// Whether the network that the relay stands for lost it.
    pub fn is_lost(&self) -> bool {
        self.outcome.is_err_and(|cause| cause != DropCause::End)
    }

    fn parse(word: &str, base_micros: i64) -> Option<Self> {
        let mut parts = word.split(',');
        let micros = base_micros.checked_add(parts.next()?.parse().ok()?)?;
        let (ip_len, third) = (parts.next()?.parse().ok()?, parts.next()?);
        let outcome = match third.parse() {
            Ok(held) => Ok(Passage {
                held,
                queued: parts.next()?.parse().ok()?,
                late: parts.next()?.parse().ok()?,
                is_copy: parts.next() == Some("copy"),
            }),
            Err(_) => Err(third.parse().ok()?),
        };
        let offered = micros
            .checked_mul(MICROSECOND)
            .filter(|it| (0..END_OF_TIME).contains(it))?;
        Some(Self {
            offered,
            ip_len,
            outcome,
        })
    }
}

/// The fates of some datagrams of one link, with times since 1970.
#[derive(Clone, Debug, PartialEq)]
pub struct FateBatch {
    pub socket: RelaySocket,
    pub way: Way,
    pub fates: Vec<Fate>,
}

impl FateBatch {
    pub(super) fn parse(comment: &str) -> Option<Self> {
        let mut words = comment.strip_prefix(PREFIX)?.split(' ');
        let socket = RelaySocket {
            player: words.next()?.parse().ok()?,
            connection: words.next()?.parse().ok()?,
            address: words.next()?.parse().ok()?,
            server: words.next()?.parse().ok()?,
            is_whole_path: words.next()? == "whole",
        };
        let (way, base) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
        let fates = words
            .map(|word| Fate::parse(word, base))
            .collect::<Option<_>>()?;
        Some(Self { socket, way, fates })
    }

    pub fn comments(&self) -> impl Iterator<Item = String> {
        /// So many fit the 16 bits of a comment's length.
        const MOST: usize = 1000;
        let RelaySocket {
            player,
            connection,
            address,
            server,
            is_whole_path,
        } = self.socket;
        let path = if is_whole_path { "whole" } else { "part" };
        self.fates.chunks(MOST).map(move |fates| {
            let base = fates[0].offered / MICROSECOND;
            let mut text = format!(
                "{PREFIX}{player} {connection} {address} {server} {path} {} {base}",
                self.way
            );
            for fate in fates {
                let (at, len) = (fate.offered / MICROSECOND - base, fate.ip_len);
                match fate.outcome {
                    Ok(Passage {
                        held,
                        queued,
                        late,
                        is_copy,
                    }) => write!(
                        text,
                        " {at},{len},{held},{queued},{late}{}",
                        if is_copy { ",copy" } else { "" }
                    ),
                    Err(cause) => write!(text, " {at},{len},{cause}"),
                }
                .ok();
            }
            text
        })
    }
}
