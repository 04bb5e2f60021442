//! How bad a network is.

use std::ops::{Index, RangeInclusive};

use strum::{EnumCount, VariantArray};

use crate::base::show;

/// A home router holds about so much at these rates, and the reactions in the manual were measured with it.
const USUAL_BUFFER_BYTES: f64 = 16_000.0;
/// A quarter of a second at 130 Mbit/s. A player who floods fills only their own line.
pub(super) const MOST_HELD_BYTES: usize = 4 << 20;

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
            Self::Buffer => 64.0..=MOST_HELD_BYTES as f64,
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

    pub(super) fn words(self, value: f64) -> String {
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
