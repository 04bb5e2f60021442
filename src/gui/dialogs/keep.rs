//! Asks what becomes of a live capture, and of one that a crash left behind.

use egui::Context;

use super::{choose, modal};
use crate::gui::action::{Action, LiveAction};
use crate::gui::scene::Actions;
use crate::live::TempRecording;

/// The dialog that asks whether to save a live capture.
pub(super) struct SaveCaptureDialog {
    name: String,
    /// What the user asked for, which waits for their answer.
    then: Option<Box<Action>>,
}

impl SaveCaptureDialog {
    pub(super) fn new(kept: &TempRecording, then: Option<Action>) -> Self {
        Self {
            name: kept.name(),
            then: then.map(Box::new),
        }
    }

    /// Returns whether it stays open.
    pub(super) fn show(&mut self, ctx: &Context, actions: &Actions) -> bool {
        modal(ctx, "Save the capture?", |ui| {
            ui.label("Its packets, markers and ranges are not saved. Discarding deletes them.");
            let wait = if self.then.is_some() {
                "Cancel"
            } else {
                "Later"
            };
            let [saves, discards, waits] = choose(ui, ["Save…", "Discard", wait]);
            if saves {
                actions.push(Action::save_recording(self.name.clone(), self.then.take()));
            } else if discards {
                actions.push(LiveAction::Discard(self.then.take()));
            }
            saves || discards || waits
        })
    }
}

/// Offers the last of them, and takes it from the list once answered.
pub(super) fn offer_abandoned(
    ctx: &Context,
    abandoned: &mut Vec<TempRecording>,
    actions: &Actions,
) {
    let Some(kept) = abandoned.last() else { return };
    let mut answers = [false; 3];
    let is_open = modal(ctx, "A capture was not saved", |ui| {
        ui.label(format!(
            "wiregrove ended while it held {} ({}).",
            kept.name(),
            indicatif::DecimalBytes(kept.bytes())
        ));
        answers = choose(ui, ["Open it", "Discard", "Ask me next time"]);
        answers.contains(&true)
    });
    match (abandoned.pop_if(|_| !is_open), answers) {
        (Some(kept), [true, ..]) => {
            actions.push(LiveAction::Recover(kept));
            // The others are offered at the next start.
            abandoned.clear();
        }
        (Some(kept), [_, true, _]) => kept.discard(),
        _ => {}
    }
}
