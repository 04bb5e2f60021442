//! Display filters in Wireshark's syntax.

mod bind;
mod complete;
mod evaluate;
mod fields;
mod operator;
mod parse;
mod tokens;
mod value_test;

use std::ops::Range;
use std::sync::OnceLock;

use crate::base::show::inert;
use crate::base::units::TimeRange;
use crate::capture::{Capture, LinkId, PacketId};
use crate::game::Game;
use crate::messages::MessageKind;
use crate::rules::RuleId;
use crate::transports::DecoderSettings;
use crate::transports::declared::{DeclaredField, MessageRun};
pub use complete::{Completion, complete};
pub use fields::FIELDS;
pub use value_test::PREFIX as FIELD_PREFIX;

/// A mistake in a filter, and its place.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct FilterError {
    pub message: String,
    /// The bytes of the filter that are at fault.
    pub span: Range<usize>,
}

impl FilterError {
    fn new(span: &Range<usize>, message: impl AsRef<str>) -> Self {
        Self {
            message: inert(message.as_ref()),
            span: span.clone(),
        }
    }

    /// The message, the filter, and a row of carets under the word.
    pub fn pointing_at(&self, filter: &str) -> String {
        use unicode_width::UnicodeWidthStr;
        let indent = " ".repeat(filter[..self.span.start].width());
        let carets = "^".repeat(filter[self.span.clone()].width().max(1));
        format!("{}\n  {}\n  {indent}{carets}", self.message, inert(filter))
    }
}

/// A filter, bound to one capture and its hosts.
pub struct Filter(FilterCondition);

enum FilterCondition {
    /// All that addresses, ports, hosts and classes decide, worked out once for each link.
    Links(Vec<bool>),
    Number(Number, Test),
    Contains(Haystack, Box<memchr::memmem::Finder<'static>>),
    /// A declared field, on the links of its protocol.
    Declared(Vec<bool>, DeclaredField, Test),
    /// The field at this position, in any of a datagram's declared messages.
    InMessages(Vec<bool>, MessageRun, usize, Test),
    /// For each link, the kinds of message that match, and once it is asked, the packets that hold one.
    Messages(foldhash::HashMap<LinkId, (Vec<MessageKind>, OnceLock<Vec<PacketId>>)>),
    /// A field of the game's messages. For each game link, once it is asked, the packets in which it passes.
    Values(
        crate::fields::FieldPattern,
        value_test::ValueTest,
        foldhash::HashMap<LinkId, OnceLock<Vec<PacketId>>>,
    ),
    /// For each link, the times in which its packets pass.
    Stretches(foldhash::HashMap<LinkId, Vec<TimeRange>>),
    Rules(Vec<RuleId>),
    Not(Box<FilterCondition>),
    All(Vec<FilterCondition>),
    Any(Vec<FilterCondition>),
}

#[derive(Clone, Copy, PartialEq)]
enum Number {
    FrameLen,
    FramePosition,
    Time,
    IpLen,
    UdpLength,
    PayloadLen,
    Lost,
    Resent,
    Late,
    RoundTrip,
    Fragment,
    TcpFlags,
    TcpFlag(u8),
}

#[derive(Clone, Copy, PartialEq)]
enum Haystack {
    Frame,
    Payload,
}

/// Passes a value that lies in one of the ranges, or with `is_negated`, in none.
#[derive(Clone)]
struct Test {
    ranges: Vec<std::ops::RangeInclusive<i128>>,
    is_negated: bool,
}

impl Test {
    fn not_zero() -> Self {
        Self {
            ranges: vec![0..=0],
            is_negated: true,
        }
    }

    #[inline]
    fn passes(&self, value: i128) -> bool {
        self.ranges.iter().any(|range| range.contains(&value)) != self.is_negated
    }
}

impl Filter {
    pub fn compile(text: &str, capture: &Capture, game: &Game) -> Result<Self, FilterError> {
        parse::parse(text, capture, game).map(Self)
    }

    /// Finds every mistake that needs no packets: all but a host's name that will not be in the capture.
    pub fn check(text: &str, decoder_settings: &DecoderSettings) -> Result<(), FilterError> {
        let capture = Capture::starting_now(decoder_settings);
        Self::compile(text, &capture, &Game::default()).map(drop)
    }

    /// Packets whose payload holds these bytes.
    pub fn containing(bytes: &[u8]) -> Self {
        Self(FilterCondition::contains(Haystack::Payload, bytes))
    }

    /// The same, with the headers.
    pub fn containing_in_frame(bytes: &[u8]) -> Self {
        Self(FilterCondition::contains(Haystack::Frame, bytes))
    }

    /// `links` says for each link whether its packets pass.
    pub fn on_links(links: Vec<bool>) -> Self {
        Self(FilterCondition::Links(links))
    }

    pub fn blamed_by(rule: &'static crate::rules::Rule) -> Self {
        Self(FilterCondition::Rules(vec![rule.id]))
    }

    /// Whether it asks about `rule`, and so needs the findings of the unfiltered capture.
    pub fn needs_findings(&self) -> bool {
        !self.0.rules().is_empty()
    }
}

impl FilterCondition {
    fn contains(haystack: Haystack, bytes: &[u8]) -> Self {
        let finder = memchr::memmem::Finder::new(bytes).into_owned();
        Self::Contains(haystack, Box::new(finder))
    }

    fn not(self) -> Self {
        match self {
            Self::Links(links) => Self::Links(links.into_iter().map(|passes| !passes).collect()),
            other => Self::Not(Box::new(other)),
        }
    }

    /// Folds the parts that links decide into one, and puts it first, so that costly parts see fewer packets.
    fn join(parts: Vec<Self>, needs_all: bool) -> Self {
        let mut links: Option<Vec<bool>> = None;
        let mut rest = Vec::new();
        for part in parts {
            match (part, &mut links) {
                (Self::Links(more), Some(links)) => links
                    .iter_mut()
                    .zip(more)
                    .for_each(|(a, b)| *a = if needs_all { *a && b } else { *a || b }),
                (Self::Links(first), None) => links = Some(first),
                (other, _) => rest.push(other),
            }
        }
        rest.sort_by_key(|part| {
            matches!(
                part,
                Self::Contains(..) | Self::Declared(..) | Self::InMessages(..) | Self::Values(..)
            )
        });
        let mut parts: Vec<Self> = links.map(Self::Links).into_iter().chain(rest).collect();
        match parts.len() {
            1 => parts.remove(0),
            _ if needs_all => Self::All(parts),
            _ => Self::Any(parts),
        }
    }

    fn rules(&self) -> Vec<RuleId> {
        match self {
            Self::Rules(rules) => rules.clone(),
            Self::Not(inner) => inner.rules(),
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::rules).collect(),
            _ => Vec::new(),
        }
    }
}

/// Text as a filter's string.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

/// Bytes typed as `de ad`, `de:ad` or `dead`.
pub fn hex_bytes(text: &str) -> Option<Vec<u8>> {
    let digits = text.trim().trim_start_matches("0x");
    let bytes = const_hex::decode(digits.replace([':', ' ', '-', '.'], "")).ok();
    bytes.filter(|bytes| !bytes.is_empty())
}
