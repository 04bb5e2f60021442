//! A change to one player's network, or to everyone's.

use super::{Conditions, Preset, Setting};
use crate::base::show;
use crate::formats::Way;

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
