//! Asks before changes to a profile would be lost.

use egui::Context;

use super::modal;
use crate::gui::action::Action;
use crate::gui::scene::Actions;
use crate::profile::Profile;

/// The dialog that asks whether to save an edited profile.
pub(super) struct Unsaved {
    name: String,
    path: Option<std::path::PathBuf>,
    /// What the user asked for, which waits for their answer.
    then: Option<Box<Action>>,
}

impl Unsaved {
    pub(super) fn new(profile: &Profile, then: Action) -> Self {
        Self {
            name: profile.name.clone(),
            path: profile.path.clone(),
            then: Some(Box::new(then)),
        }
    }

    /// Returns whether it stays open.
    pub(super) fn show(&mut self, ctx: &Context, actions: &Actions) -> bool {
        modal(ctx, "Save the profile first?", |ui| {
            ui.label(format!(
                "Your changes to the profile {} are not saved.",
                self.name
            ));
            let save = if self.path.is_some() {
                "Save"
            } else {
                "Save as…"
            };
            let [saves, discards, cancels] = super::choose(ui, [save, "Discard", "Cancel"]);
            if let Some(then) = self.then.take_if(|_| saves || discards) {
                actions.push(match self.path.clone() {
                    _ if discards => Action::DiscardThen(then),
                    Some(path) => Action::SaveThen(path, then),
                    None => Action::pick_new(
                        "Save the profile",
                        crate::profile::USUAL_NAME.to_owned(),
                        |path| Action::SaveThen(path, then),
                    ),
                });
            }
            saves || discards || cancels
        })
    }
}
