//! Chooses what goes into a file for a colleague.

use egui::Context;

use super::{buttons, modal};
use crate::base::show;
use crate::gui::action::Action;
use crate::gui::scene::Scene;
use crate::gui::state::Tab;
use crate::gui::theme;
use crate::tools::share::{MARGIN, ShareRequest};

/// The dialog of File > Share.
pub(super) struct ShareDialog {
    takes_all: bool,
    leaves_out_others: bool,
    replaces_addresses: bool,
}

impl Default for ShareDialog {
    /// Other traffic tells what else the sender was doing.
    fn default() -> Self {
        Self {
            takes_all: false,
            leaves_out_others: true,
            replaces_addresses: false,
        }
    }
}

impl ShareDialog {
    /// Returns whether it stays open.
    pub(super) fn show(&mut self, ctx: &Context, scene: &Scene) -> bool {
        let has_game = scene.game().has_cast();
        modal(ctx, "Share", |ui| {
            ui.label("One pcapng with the profile, corrections, markers, plan and view inside. It opens for a colleague as it stands, and in Wireshark too.");
            if let Some(range) = scene.state.range {
                let part = format!(
                    "The range {}, with {} on each side",
                    show::range(range),
                    show::duration(MARGIN)
                );
                ui.radio_value(&mut self.takes_all, false, part);
                ui.radio_value(&mut self.takes_all, true, "All packets");
            }
            ui.add_enabled_ui(has_game, |ui| {
                self.leaves_out_others |= self.replaces_addresses;
                ui.add_enabled(
                    !self.replaces_addresses,
                    egui::Checkbox::new(&mut self.leaves_out_others, "Leave out other traffic"),
                );
                ui.checkbox(&mut self.replaces_addresses, "Replace addresses");
            });
            let has_files =
                scene.capture().keys.are_given || !scene.profile().file.fields.schemas.is_empty();
            let kept_back = if has_files {
                " Key logs and schema files are left out: send those apart."
            } else {
                ""
            };
            ui.label(theme::remark(format!("Payloads go as they are, with any name, token or address that the game put in them, and so do the names that you gave.{kept_back}")));
            if scene.state.tab == Tab::Compare {
                ui.label(theme::remark(
                    "A capture that you compare this one with is left out: send it too.",
                ));
            }
            let answer = buttons(ui, "Save…");
            if answer == Some(true) {
                let request = ShareRequest {
                    cut: scene.state.range.filter(|_| !self.takes_all),
                    leaves_out_others: self.leaves_out_others && has_game,
                    replaces_addresses: self.replaces_addresses && has_game,
                    markers: scene.markers.to_vec(),
                    ..ShareRequest::default()
                };
                let name = format!("{}-shared.pcapng", scene.stem());
                scene.act(Action::pick_new("Share", name, |path| {
                    Action::Share(path, request)
                }));
            }
            answer.is_some()
        })
    }
}
