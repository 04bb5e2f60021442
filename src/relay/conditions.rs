//! How bad a network is, and changes to that.

use std::ops::{Index, RangeInclusive};

use strum::{EnumCount, VariantArray};

use super::Preset;
use crate::base::show;
use crate::formats::Way;

/// A home router holds about so much at these rates, and the reactions in the manual were measured with it.
const USUAL_BUFFER_BYTES: f64 = 16_000.0;

/// One thing that can be set for a direction. Its name is the key in a schedule, and with dashes the flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, VariantArray, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Setting {
    /// A direction gets half of its own.
    RttMs,
    /// Each datagram is held up to so much less or more, and none passes another.
    JitterMs,
    /// In percent, as the next but one and the one after are.
    Loss,
    /// How many datagrams are lost in a row, on average.
    Burst,
    Duplicate,
    Reorder,
    /// In kbit/s of IP bytes.
    Link,
    /// The bytes that may wait for the link.
    Buffer,
    /// A longer IP packet is dropped.
    Mtu,
    /// 1 while the line is cut.
    Outage,
}

impl Setting {
    pub fn key(self) -> &'static str {
        self.into()
    }

    fn range(self) -> RangeInclusive<f64> {
        match self {
            Self::RttMs => 0.0..=20_000.0,
            Self::JitterMs => 0.0..=10_000.0,
            Self::Loss | Self::Duplicate | Self::Reorder => 0.0..=100.0,
            Self::Burst => 1.0..=1000.0,
            Self::Link => 1.0..=1e8,
            Self::Buffer => 64.0..=super::line::MOST_HELD_BYTES as f64,
            Self::Mtu => 68.0..=65_575.0,
            Self::Outage => 0.0..=1.0,
        }
    }

    pub fn check(self, value: f64) -> Result<f64, String> {
        let range = self.range();
        match range.contains(&value) {
            true => Ok(value),
            false => Err(format!(
                "write a number from {} to {}",
                show::brief(*range.start()),
                show::brief(*range.end())
            )),
        }
    }

    /// Its value on a perfect network.
    pub fn clean(self) -> f64 {
        match self {
            Self::Burst => 1.0,
            Self::Link | Self::Mtu => f64::INFINITY,
            Self::Buffer => USUAL_BUFFER_BYTES,
            _ => 0.0,
        }
    }

    fn words(self, value: f64) -> String {
        let figure = show::brief(value);
        match self {
            Self::RttMs => format!("{figure} ms round trip"),
            Self::JitterMs => format!("{figure} ms jitter"),
            Self::Loss => format!("{figure}% loss"),
            Self::Burst => format!("bursts of {figure}"),
            Self::Duplicate => format!("{figure}% doubled"),
            Self::Reorder => format!("{figure}% reordered"),
            Self::Link if value.is_infinite() => "no cap".to_owned(),
            Self::Link => format!("{figure} kbit/s"),
            Self::Buffer => format!("a buffer of {figure} bytes"),
            Self::Mtu => format!("an MTU of {figure}"),
            Self::Outage if value > 0.0 => "an outage".to_owned(),
            Self::Outage => "no outage".to_owned(),
        }
    }
}

/// One direction of one player's network.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conditions([f64; Setting::COUNT]);

impl Default for Conditions {
    fn default() -> Self {
        Self(std::array::from_fn(|at| Setting::VARIANTS[at].clean()))
    }
}

impl Index<Setting> for Conditions {
    type Output = f64;

    fn index(&self, setting: Setting) -> &f64 {
        &self.0[setting as usize]
    }
}

impl Conditions {
    pub fn with(mut self, setting: Setting, value: f64) -> Self {
        self.0[setting as usize] = value;
        self
    }
}

/// What is to be different, and for whom.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Change {
    /// `None` for everyone.
    pub player: Option<u32>,
    /// It replaces all that was set before it.
    pub preset: Option<&'static Preset>,
    /// Each for one way, or for both.
    pub settings: Vec<(Option<Way>, Setting, f64)>,
    /// The server sees the player on another port, as when a NAT forgets its mapping.
    pub new_port: bool,
}

impl Change {
    pub fn of(settings: &[(Setting, f64)]) -> Self {
        Self {
            settings: settings
                .iter()
                .map(|&(setting, value)| (None, setting, value))
                .collect(),
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.preset.is_none() && self.settings.is_empty() && !self.new_port
    }

    /// `player` is `None` for one whom no change names.
    pub(super) fn apply(&self, player: Option<u32>, conditions: &mut [Conditions; 2]) {
        if self.player.is_some_and(|_| self.player != player) {
            return;
        }
        for (way, own) in Way::BOTH.into_iter().zip(conditions) {
            *own = self.preset.map_or(*own, |it| it.conditions(way));
            for &(_, setting, value) in self
                .settings
                .iter()
                .filter(|it| it.0.is_none_or(|it| it == way))
            {
                *own = own.with(setting, value);
            }
        }
    }

    /// "10% loss and 48 kbit/s down for player 2".
    pub fn words(&self) -> String {
        let settings = self.settings.iter().map(|(way, setting, value)| {
            setting.words(*value) + &way.map_or(String::new(), |way| format!(" {way}"))
        });
        let parts: Vec<String> = self
            .preset
            .map(|it| it.name.to_owned())
            .into_iter()
            .chain(settings)
            .chain(self.new_port.then(|| "a new port".to_owned()))
            .collect();
        show::listed(&parts)
            + &self
                .player
                .map_or(String::new(), |it| format!(" for player {it}"))
    }
}
