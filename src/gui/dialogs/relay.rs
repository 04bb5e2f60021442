//! Chooses where a relay stands, and the network that it starts with.

use anyhow::{Result, anyhow};
use egui::Context;

use super::{buttons, entry, modal};
use crate::gui::action::Action;
use crate::gui::jobs::{sentence, unmarked};
use crate::gui::panes::network_bar::choose_preset;
use crate::gui::scene::Actions;
use crate::gui::theme::{self, colours};
use crate::live::LiveSource;
use crate::relay::{self, Change, PRESETS, Preset, Relay, RelayRequest, Schedule};

/// The dialog that starts a relay. What was typed stays for the next one.
pub(super) struct RelayDialog {
    pub is_open: bool,
    server: String,
    listen: String,
    preset: &'static Preset,
    error: Option<String>,
}

impl Default for RelayDialog {
    fn default() -> Self {
        Self {
            is_open: false,
            server: "127.0.0.1:7777".to_owned(),
            listen: "7778".to_owned(),
            preset: &PRESETS[0],
            error: None,
        }
    }
}

impl RelayDialog {
    fn open_ports(&self) -> Result<Relay> {
        Relay::open(RelayRequest {
            server: relay::server_address(&self.server)?,
            listen: self
                .listen
                .parse()
                .map_err(|advice| anyhow!("for the players, {advice}"))?,
            schedule: Schedule::of(Change {
                preset: Some(self.preset).filter(|&it| *it != PRESETS[0]),
                ..Change::default()
            }),
            keeps_dropped: false,
            sockets_per_player: 1,
        })
    }

    pub(super) fn show(&mut self, ctx: &Context, actions: &Actions) {
        self.is_open = self.is_open
            && modal(ctx, "Relay", |ui| {
                ui.label("Players connect to wiregrove, which passes their UDP on to the server and records it. It needs no driver, and can make the network bad.");
                ui.label(theme::remark("The game's server"));
                let mut is_entered = entry(ui, "Server", "127.0.0.1:7777", &mut self.server);
                ui.label(theme::remark("The port for the players. For other machines, put this one's address before it."));
                is_entered |= entry(ui, "Port for the players", "7778", &mut self.listen);
                ui.horizontal(|ui| {
                    self.preset = choose_preset(ui, self.preset.name).unwrap_or(self.preset);
                    ui.weak(self.preset.figures());
                });
                if let Some(error) = &self.error {
                    ui.colored_label(colours(ui).error, error);
                }
                match buttons(ui, "Start").or(is_entered.then_some(true)) {
                    Some(true) => {
                        let started = self
                            .open_ports()
                            .map(|relay| actions.push(Action::Watch(LiveSource::Relay(relay))));
                        self.error = started
                            .err()
                            .map(|error| unmarked(&sentence(&format!("{error:#}"))));
                        self.error.is_none()
                    }
                    answer => answer.is_some(),
                }
            });
    }
}
