//! This capture, paired with one from the other end of the wire.

use std::path::PathBuf;

use egui::Ui;

use crate::analysis::Analysis;
use crate::gui::action::{Action, Opening};
use crate::gui::export;
use crate::gui::jobs::{ByAddress, Latest};
use crate::gui::scene::Scene;
use crate::gui::widgets::empty;
use crate::gui::widgets::page::show_latest;
use crate::profile::Profile;
use crate::render::Page;
use crate::tools::join;

/// The view that pairs this capture with one from the other end.
#[derive(Default)]
pub(crate) struct JoinView {
    pub paths: Vec<PathBuf>,
    same_clock: bool,
    other: Latest<(Opening, ByAddress<Profile>), ByAddress<Analysis>>,
    page: Latest<([ByAddress<Analysis>; 2], bool), Page>,
}

impl JoinView {
    pub(crate) fn show(&mut self, ui: &mut Ui, scene: &Scene) {
        super::controls(ui, |ui| {
            if ui.button("Choose the other end's capture…").clicked() {
                scene.act(Action::pick("The other end's capture", Action::JoinWith));
            }
            ui.checkbox(&mut self.same_clock, "One clock took both");
            export::page_button(ui, "Join", &self.page, scene.actions);
        });
        if self.paths.is_empty() {
            return empty(
                ui,
                "Choose a capture of this match from the server or from a player, to see each direction's exact loss and delay.",
            );
        }
        let key = (
            Opening::Files(self.paths.clone()),
            ByAddress(scene.profile().clone()),
        );
        self.other.want(
            scene.jobs,
            "Opening the other end",
            key,
            |(opening, profile), progress| {
                Ok(ByAddress(
                    opening.analyse(Profile::clone(profile), progress)?.into(),
                ))
            },
        );
        match self.other.fresh() {
            Some(Ok(other)) => {
                let key = ([scene.judged.clone(), other.clone()], self.same_clock);
                self.page.want(
                    scene.jobs,
                    "Pairing packets",
                    key,
                    |([own, other], same_clock), progress| {
                        Ok(join::page::page(
                            [own, other],
                            &join::join([own, other], *same_clock, progress)?,
                        ))
                    },
                );
                show_latest(ui, &mut self.page, scene);
            }
            Some(Err(error)) => empty(ui, error),
            None => empty(ui, "Opening the other end…"),
        }
    }
}
