//! NetGrove's worksheet, beside what the capture measured.

use egui::Ui;

use crate::analysis::Measurement;
use crate::gui::action::Action;
use crate::gui::jobs::{ByAddress, Latest};
use crate::gui::scene::Scene;
use crate::gui::widgets::{labelled, page::show_latest};
use crate::render::Page;
use crate::tools::MAX_PLAYERS;
use crate::tools::worksheet::{Inputs, Worksheet};

/// The tab with the budget worksheet.
#[derive(Default)]
pub(super) struct BudgetTab {
    inputs: Option<Inputs>,
    page: Latest<(ByAddress<Measurement>, Inputs), Page>,
}

impl BudgetTab {
    pub(super) fn show(&mut self, ui: &mut Ui, scene: &Scene) {
        let analysis = scene.measured;
        let inputs = self.inputs.get_or_insert_with(|| {
            let budget = analysis.study.profile.policy.budget;
            let players = budget
                .players
                .unwrap_or(analysis.cast().count() as u32)
                .clamp(2, MAX_PLAYERS);
            // Without a budget, the worksheet's own example.
            let (link, reserve) = budget
                .server_up
                .map_or((226.0, 30.0), |link| (link, budget.reserve.unwrap_or(0.0)));
            Inputs {
                link,
                reserve,
                players,
            }
        });
        super::controls(ui, |ui| {
            labelled(ui, "Host's uplink", &mut inputs.link, 1.0..=1e9, "kbit/s");
            labelled(ui, "Reserved", &mut inputs.reserve, 0.0..=1e9, "kbit/s");
            labelled(ui, "Players", &mut inputs.players, 2..=MAX_PLAYERS, "");
            let chosen = *inputs;
            let button = ui.add_enabled(
                chosen.reserve < chosen.link,
                egui::Button::new("Use as the budget"),
            );
            let hint = "Puts these in the profile, so that the warnings follow";
            if button.on_hover_text(hint).clicked() {
                scene.act(Action::edit_profile(move |file| {
                    file.budget.server_up = Some(chosen.link);
                    file.budget.reserve = Some(chosen.reserve);
                    file.budget.players = Some(chosen.players);
                }));
            }
        });
        self.page.want(
            scene.jobs,
            "Filling in the worksheet",
            (analysis.clone(), *inputs),
            |(analysis, inputs), _| {
                let game = Some(&**analysis).filter(|analysis| analysis.require_game().is_ok());
                Ok(crate::tools::worksheet::page::page(
                    &Worksheet::new(*inputs, game)?,
                    game,
                ))
            },
        );
        show_latest(ui, &mut self.page, scene);
    }
}
