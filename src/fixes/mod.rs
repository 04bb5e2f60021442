//! What a fix is, and replaying a link's real packets through one. Warnings and what-if both get their savings here.

mod batch;
mod fields;
pub mod messages;
mod packet;
mod payloads;
pub(crate) mod queue;
mod replay;
mod segments;

use anyhow::{Result, ensure};

use crate::base::show;
use crate::base::show::brief;
use crate::base::units::Nanos;
use crate::fields::{FieldFix, FieldLever};
use crate::payloads::method::Method;
use messages::MessageLever;
pub use packet::ReplayedPacket;
pub use replay::Replay;

/// The largest UDP payload that is safe on any path.
pub const SAFE_PAYLOAD: u32 = 1264;

/// However little changes, a packet this often keeps the connection and a NAT's mapping alive.
const KEEP_ALIVE: Nanos = crate::base::units::SECOND;

/// A change to how a game sends: what a warning proposes, a step of a plan holds, and a replay carries out.
/// Each field is a lever. They apply in their order.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct Fix {
    pub drop_repeats: bool,
    pub compression: Option<Method>,
    /// Leaves out the bytes that are always zero.
    pub drop_zeros: bool,
    /// Takes so many bytes of a cipher's padding off each payload.
    pub cipher_padding: u32,
    /// By the name of a type of message.
    pub messages: Vec<(String, MessageLever)>,
    pub fields: Vec<FieldFix>,
    /// Sends at most this often.
    pub send_hz: Option<f64>,
    /// At a lower rate, sends only the newest state. Otherwise every payload is kept, and they share packets.
    pub keep_newest: bool,
    /// Aggregation flushes at this timeout or this quorum, whichever comes first.
    pub coalesce_ms: Option<f64>,
    pub quorum: Option<u32>,
    pub max_payload: u32,
}

impl Default for Fix {
    fn default() -> Self {
        Self::NONE
    }
}

impl Fix {
    pub const NONE: Self = Self {
        drop_repeats: false,
        compression: None,
        drop_zeros: false,
        cipher_padding: 0,
        messages: Vec::new(),
        fields: Vec::new(),
        send_hz: None,
        keep_newest: false,
        coalesce_ms: None,
        quorum: None,
        max_payload: SAFE_PAYLOAD,
    };

    pub fn on_message(name: &str, lever: MessageLever) -> Self {
        Self {
            messages: vec![(name.to_owned(), lever)],
            ..Self::NONE
        }
    }

    pub fn on_fields(fields: impl Into<Vec<FieldFix>>) -> Self {
        Self {
            fields: fields.into(),
            ..Self::NONE
        }
    }

    pub fn check(&self) -> Result<()> {
        self.fields
            .iter()
            .try_for_each(FieldFix::check)
            .map_err(anyhow::Error::msg)?;
        ensure!(
            self.message_rates()
                .all(|(_, hz)| (0.01..=1000.0).contains(&hz)),
            "a message's rate must be from 0.01 to 1,000 Hz"
        );
        ensure!(
            self.coalesce_ms.is_none_or(|ms| ms > 0.0 && ms <= 10_000.0),
            "the aggregation timeout must be above 0 and at most 10,000 ms"
        );
        ensure!(
            self.quorum
                .is_none_or(|quorum| (2..=1000).contains(&quorum)),
            "the quorum must be from 2 to 1,000 messages"
        );
        ensure!(
            self.send_hz.is_none_or(|hz| (0.1..=1000.0).contains(&hz)),
            "the send rate must be from 0.1 to 1,000 Hz"
        );
        ensure!(
            (64..=65_507).contains(&self.max_payload),
            "the largest payload must be from 64 to 65,507 bytes"
        );
        let is_odd_snapshot = matches!(self.compression, Some(Method::Snapshot(every)) if !(2..=1000).contains(&every));
        ensure!(
            !is_odd_snapshot,
            "a reference snapshot must come every 2 to 1,000 packets"
        );
        Ok(())
    }

    /// This and then the other. Of two ways to aggregate or to compress, the first stands.
    pub fn and(mut self, later: &Self) -> Self {
        self.drop_repeats |= later.drop_repeats;
        self.compression = self.compression.or(later.compression);
        self.drop_zeros |= later.drop_zeros;
        self.cipher_padding = self.cipher_padding.max(later.cipher_padding);
        self.messages.extend_from_slice(&later.messages);
        self.fields.extend_from_slice(&later.fields);
        self.send_hz = self
            .send_hz
            .into_iter()
            .chain(later.send_hz)
            .reduce(f64::min);
        self.keep_newest |= later.keep_newest;
        if self.coalesce_ms.is_none() && self.quorum.is_none() {
            (self.coalesce_ms, self.quorum) = (later.coalesce_ms, later.quorum);
        }
        if later.max_payload != SAFE_PAYLOAD {
            self.max_payload = later.max_payload;
        }
        self
    }

    /// Without the levers that change only when things are sent.
    pub fn on_contents(mut self) -> Self {
        (self.send_hz, self.coalesce_ms, self.quorum) = (None, None, None);
        self.keep_newest = false;
        self.messages
            .retain(|(_, lever)| !matches!(lever, MessageLever::AtMost(_)));
        self
    }

    pub fn needs_payloads(&self) -> bool {
        self.drop_repeats || self.compression.is_some() || self.drop_zeros
    }

    /// Whether it leaves out payloads or messages that say nothing new.
    pub fn skips_unchanged(&self) -> bool {
        self.drop_repeats
            || self
                .messages
                .iter()
                .any(|it| it.1 == MessageLever::OnChange)
    }

    /// The types that it sends less often, each with its rate.
    pub fn message_rates(&self) -> impl Iterator<Item = (&str, f64)> {
        self.messages
            .iter()
            .filter_map(|(name, lever)| match lever {
                MessageLever::AtMost(hz) => Some((name.as_str(), *hz)),
                _ => None,
            })
    }

    /// "send snapshot at most 14 times a second".
    pub fn words(&self) -> String {
        let mut parts = Vec::new();
        let mut say = |words: Option<String>| parts.extend(words);
        say(self.drop_repeats.then(|| "drop repeated payloads".into()));
        say(self.compression.map(|it| format!("compress with {it}")));
        say(self.drop_zeros.then(|| "leave out constant zeros".into()));
        say((self.cipher_padding > 0).then(|| "encrypt without padding".into()));
        for (name, lever) in &self.messages {
            say(Some(lever.words(&show::inert(name))));
        }
        say(crate::fields::words(&self.fields));
        say(self.send_hz.map(brief).map(|hz| match self.keep_newest {
            true => format!("send only the newest state, {hz} times a second"),
            false => format!("gather messages into {hz} sends a second"),
        }));
        say(match (self.quorum, self.coalesce_ms.map(brief)) {
            (Some(n), Some(ms)) => Some(format!(
                "put {n} messages in a packet, waiting up to {ms} ms"
            )),
            (Some(n), None) => Some(format!("put {n} messages in a packet")),
            (None, ms) => ms.map(|ms| format!("hold messages up to {ms} ms to share a packet")),
        });
        parts.join(" and ")
    }

    /// What it gives up, beside delay.
    pub fn error(&self) -> Option<String> {
        crate::fields::error(&self.fields)
    }

    /// What the saving takes for granted about the game.
    pub fn assumption(&self) -> Option<&'static str> {
        const OF_RATES: &str = "Sending less often assumes that each message replaces the one before, as state does and events do not.";
        const OF_CHANGES: &str = "Sending only what changed needs reliable delivery, or a repeat until it is acknowledged.";
        if self.keep_newest || self.message_rates().next().is_some() {
            return Some(OF_RATES);
        }
        const OF_STREAMS: &str = "Deflate across messages needs every message delivered, in order.";
        let is_stream = self.compression == Some(Method::Stream);
        let omits = |it: &FieldFix| {
            matches!(
                it.lever,
                FieldLever::ConstantsOnce | FieldLever::ChangedOnly | FieldLever::DeadReckon { .. }
            )
        };
        (self.skips_unchanged() || self.fields.iter().any(omits))
            .then_some(OF_CHANGES)
            .or(is_stream.then_some(OF_STREAMS))
    }
}
