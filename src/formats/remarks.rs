//! What wiregrove writes into a pcapng beside the packets. Each remark is a comment on a section, so it survives a
//! copy, and Wireshark shows it among the file's properties. What is learnt in mid-capture, as a socket's owner and
//! the relay's markers are, is a comment on a block of names, which may stand between packets.

use std::net::SocketAddr;

use jiff::Timestamp;

use crate::base::show;
use crate::base::units::{Nanos, TimeRange};

/// One comment of wiregrove's own. Times are since 1970, so they still hold when the file is cut or joined.
#[derive(Clone, Debug, PartialEq)]
pub enum Remark {
    /// A recording starts with this, and replaces it when it ends. So it is what a crash leaves.
    Unfinished,
    /// The recording holds all that came.
    Complete,
    /// The recording lacks packets, for this reason.
    Incomplete(String),
    /// The relay made it, even if nothing came through.
    Relay,
    Marker(Nanos, String),
    Range(TimeRange, String),
    /// A piece of the JSON that a shared file carries.
    Shared(String),
}

/// The process that owned a socket of the machine that captured.
#[derive(Clone, Debug, PartialEq)]
pub struct SocketOwner {
    pub socket: SocketAddr,
    /// Network Monitor notes the other end and no transport. We note the transport and no other end.
    pub remote: Option<SocketAddr>,
    pub is_tcp: Option<bool>,
    pub process_id: u32,
    pub program: String,
}

impl SocketOwner {
    /// From a comment such as `wiregrove: socket udp 127.0.0.1:7777 4242 server.exe`.
    pub(super) fn parse(comment: &str) -> Option<Self> {
        let rest = comment.strip_prefix(PREFIX)?.strip_prefix("socket ")?;
        let mut words = rest.splitn(4, ' ');
        Some(Self {
            is_tcp: Some(words.next()? == "tcp"),
            socket: words.next()?.parse().ok()?,
            remote: None,
            process_id: words.next()?.parse().ok()?,
            program: tidy(words.next()?),
        })
    }

    pub(crate) fn comment(&self) -> String {
        let transport = if self.is_tcp == Some(true) {
            "tcp"
        } else {
            "udp"
        };
        let (socket, id, program) = (self.socket, self.process_id, tidy(&self.program));
        format!("{PREFIX}socket {transport} {socket} {id} {program}")
    }
}

const PREFIX: &str = "wiregrove: ";
/// A comment's length has 16 bits. No name that is meant to be read comes near this.
const LONGEST_TEXT: usize = 1000;
/// So that a space at the end of a piece is kept.
const END_OF_PIECE: char = '|';

impl Remark {
    /// In as many pieces as the length of a comment calls for.
    pub fn shared(json: &str) -> Vec<Self> {
        const LETTERS: usize = 16_000;
        let letters: Vec<char> = json.chars().collect();
        letters
            .chunks(LETTERS)
            .map(|it| Self::Shared(it.iter().collect()))
            .collect()
    }

    pub(super) fn parse(comment: &str) -> Option<Self> {
        let text = comment.strip_prefix(PREFIX)?.trim_end();
        let (word, rest) = text.split_once(' ').unwrap_or((text, ""));
        Some(match word {
            "unfinished" => Self::Unfinished,
            "complete" => Self::Complete,
            "relay" => Self::Relay,
            "incomplete" => Self::Incomplete(tidy(rest)),
            "shared" => Self::Shared(rest.strip_suffix(END_OF_PIECE)?.to_owned()),
            "marker" => {
                let (time, name) = leading_time(rest)?;
                Self::Marker(time, tidy(name))
            }
            "range" => {
                let (start, rest) = leading_time(rest)?;
                let (end, name) = leading_time(rest).filter(|(end, _)| *end > start)?;
                Self::Range(TimeRange::new(start, end), tidy(name))
            }
            _ => return None,
        })
    }

    pub(crate) fn comment(&self) -> String {
        let time = |time: Nanos| Timestamp::from_nanosecond(time.into()).unwrap_or_default();
        match self {
            Self::Unfinished => format!("{PREFIX}unfinished"),
            Self::Relay => format!("{PREFIX}relay"),
            Self::Complete => format!("{PREFIX}complete"),
            Self::Incomplete(reason) => format!("{PREFIX}incomplete {}", tidy(reason)),
            Self::Shared(piece) => format!("{PREFIX}shared {piece}{END_OF_PIECE}"),
            Self::Marker(at, name) => format!("{PREFIX}marker {} {}", time(*at), tidy(name)),
            Self::Range(range, name) => {
                let (start, end) = (time(range.start), time(range.end));
                format!("{PREFIX}range {start} {end} {}", tidy(name))
            }
        }
    }
}

fn tidy(text: &str) -> String {
    show::inert(text).chars().take(LONGEST_TEXT).collect()
}

fn leading_time(text: &str) -> Option<(Nanos, &str)> {
    let (word, rest) = text.split_once(' ')?;
    let time = word.parse::<Timestamp>().ok()?.as_nanosecond();
    Some((super::clamped_time(time), rest))
}
