//! The model file.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::buckets::Buckets;
use crate::base::show;
use crate::files;

/// Version 2 added meshes and numbers of players. A model with neither is still written as version 1.
pub(super) const VERSION: u32 = 2;
pub(super) const MAX_BYTES: usize = 64_000;
pub(super) const MAX_PAYLOAD: u32 = 65_000;

const BUILT_IN: [(&str, &str); 3] = [
    (
        "counter-strike",
        include_str!("../../../assets/models/counter-strike.json"),
    ),
    (
        "openarena",
        include_str!("../../../assets/models/openarena.json"),
    ),
    (
        "teeworlds",
        include_str!("../../../assets/models/teeworlds.json"),
    ),
];

pub fn built_in_names() -> [&'static str; 3] {
    BUILT_IN.map(|(name, _)| name)
}

/// The transport of a model's packets.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ModelTransport {
    Udp,
    Tcp,
}

/// One player's conversation with a server, or with one peer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    pub version: u32,
    #[serde(default)]
    pub description: String,
    pub transport: ModelTransport,
    #[serde(default)]
    pub ipv6: bool,
    pub port: u16,
    /// Every player has this conversation with every other. The one who is called stands for the server.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub mesh: bool,
    /// Where the traffic depends on the number of players, the number that `server` and `client` are for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub players: Option<u32>,
    /// What each end sends.
    pub server: Option<SenderModel>,
    pub client: Option<SenderModel>,
    /// The fewest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fewer_players: Vec<AtCount>,
}

/// A model's two streams at one player count.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AtCount {
    pub players: u32,
    pub server: Option<SenderModel>,
    pub client: Option<SenderModel>,
}

/// One sender's traffic, which moves from level to level and sends bursts of packets as each level says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SenderModel {
    /// For the reader. The levels' gaps produce it.
    pub tick_hz: Option<f64>,
    /// IP and transport headers.
    pub header_bytes: u32,
    /// Between the packets of one burst.
    pub spacing_us: u32,
    pub first_level: Buckets,
    pub levels: Vec<Level>,
}

/// One level of a stream's activity.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Level {
    /// How long one visit lasts.
    pub seconds: u32,
    pub bursts_per_s: f64,
    /// If stated, a second's bursts are adjusted to add up to it.
    pub packets_per_s: Option<f64>,
    pub gap_us: Buckets,
    pub packets_per_burst: Buckets,
    pub payload_bytes: Buckets,
    pub next_level: Buckets,
}

impl Model {
    /// A built-in model's name, or else a file.
    pub fn find(name_or_path: &Path) -> Result<Self> {
        let name = name_or_path.to_string_lossy();
        if let Some((_, json)) = BUILT_IN.iter().find(|(known, _)| *known == name) {
            return Self::parse(json);
        }
        if !name_or_path.exists() && name_or_path.extension().is_none() {
            bail!(
                "there is no model or file `{}`. {}",
                show::inert(&name),
                show::suggestion(&name, &built_in_names())
            );
        }
        ensure!(
            !crate::formats::is_capture(name_or_path),
            "{name} is a capture. Make a model of it with `wiregrove model fit`"
        );
        Self::parse(&files::read_text(name_or_path, 1 << 20)?)
            .with_context(|| format!("cannot read {name}"))
    }

    pub fn parse(json: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct ModelHeader {
            version: u64,
        }
        let ModelHeader { version } =
            serde_json::from_str(json).context("it is not a wiregrove model, or it is damaged")?;
        ensure!(
            version <= VERSION.into(),
            "the model has version {version}, which is newer than this wiregrove reads ({VERSION}). Update wiregrove"
        );
        let model: Self = serde_json::from_str(json).context("the model is damaged")?;
        model.check().context("the model is damaged")?;
        Ok(model)
    }

    /// Compact, with a line for each level.
    pub fn to_json(&self) -> Result<String> {
        let breaks = ["\"server\":", "\"client\":", "{\"seconds\":"];
        Ok(breaks
            .iter()
            .fold(serde_json::to_string(self)?, |json, start| {
                json.replace(start, &format!("\n{start}"))
            })
            + "\n")
    }

    pub fn streams(&self) -> [Option<&SenderModel>; 2] {
        [self.server.as_ref(), self.client.as_ref()]
    }

    fn check(&self) -> Result<()> {
        ensure!(
            (1..=VERSION).contains(&self.version),
            "there is no version {}",
            self.version
        );
        ensure!(self.port > 0, "its port is 0");
        let counts: Vec<u32> = self
            .fewer_players
            .iter()
            .map(|at| at.players)
            .chain(self.players)
            .collect();
        ensure!(
            counts.is_sorted_by(|a, b| a < b)
                && (self.fewer_players.is_empty() || self.players.is_some()),
            "its numbers of players do not rise"
        );
        let fewer = self
            .fewer_players
            .iter()
            .flat_map(|at| [at.server.as_ref(), at.client.as_ref()]);
        for stream in self.streams().into_iter().chain(fewer).flatten() {
            let mut choices = stream
                .levels
                .iter()
                .map(|level| &level.next_level)
                .chain([&stream.first_level]);
            ensure!(
                choices.all(|choice| (choice.highest() as usize) < stream.levels.len()),
                "it names a level that it does not have"
            );
            ensure!(
                stream.header_bytes <= 256 && stream.spacing_us <= 1_000_000,
                "its header or spacing is too large"
            );
            for level in &stream.levels {
                let most_packets =
                    level.bursts_per_s.ceil() * f64::from(level.packets_per_burst.highest());
                ensure!(level.seconds > 0, "a level lasts no time");
                ensure!(
                    (0.0..=10_000.0).contains(&level.bursts_per_s)
                        && most_packets <= 1e7
                        && level
                            .packets_per_s
                            .is_none_or(|packets| (0.0..=1e7).contains(&packets)),
                    "a level sends too much, or less than nothing"
                );
                ensure!(
                    level.payload_bytes.highest() <= MAX_PAYLOAD,
                    "a payload is above {MAX_PAYLOAD} bytes"
                );
            }
        }
        ensure!(
            self.streams()
                .into_iter()
                .flatten()
                .flat_map(|stream| &stream.levels)
                .any(|level| level.bursts_per_s > 0.0),
            "it sends nothing"
        );
        Ok(())
    }
}
