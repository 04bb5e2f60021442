//! The game at other player counts.

use std::path::PathBuf;

use egui::Ui;

use crate::analysis::Measurement;
use crate::gui::action::{Action, Opening};
use crate::gui::jobs::{ByAddress, Latest};
use crate::gui::scene::Scene;
use crate::gui::widgets::page::show_latest;
use crate::gui::widgets::{chip, choice, empty, labelled, optional};
use crate::profile::Profile;
use crate::render::Page;
use crate::tools::MAX_PLAYERS;
use crate::tools::projection::{GrowthModel, PlayerRates, ProjectionOptions, page, project};

/// The tab with the game at other player counts.
#[derive(Default)]
pub(crate) struct ProjectionTab {
    plan: ProjectionOptions,
    /// Captures at other player counts.
    pub others: Vec<PathBuf>,
    measured: Latest<(Vec<PathBuf>, ByAddress<Profile>), Vec<PlayerRates>>,
    page: Latest<(ByAddress<Measurement>, Vec<PlayerRates>, ProjectionOptions), Page>,
}

impl ProjectionTab {
    pub(crate) fn show(&mut self, ui: &mut Ui, scene: &Scene) {
        ui.horizontal_wrapped(|ui| {
            if self.others.is_empty() {
                ui.weak("Growth");
                let growths = [
                    (None, "as captured"),
                    (Some(GrowthModel::Linear), "linear"),
                    (Some(GrowthModel::Quadratic), "quadratic"),
                ];
                choice(ui, &mut self.plan.growth, &growths);
            }
            self.others.retain(|path| {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                !chip(ui, &name, "Click to leave it out")
            });
            if ui
                .button("Fit to more captures…")
                .on_hover_text("Of the same game, with other numbers of players")
                .clicked()
            {
                scene.act(Action::pick(
                    "Captures at other player counts",
                    Action::ProjectWith,
                ));
            }
        });
        super::controls(ui, |ui| {
            let plan = &mut self.plan;
            ui.horizontal(|ui| {
                optional(ui, "Match size", &mut plan.players, 16, 1..=MAX_PLAYERS, "")
            });
            ui.horizontal(|ui| {
                optional(
                    ui,
                    "Captured match had",
                    &mut plan.match_players,
                    8,
                    1..=MAX_PLAYERS,
                    "",
                )
            });
            labelled(ui, "Players online", &mut plan.concurrent, 1.0..=1e9, "");
            labelled(ui, "Price", &mut plan.price_per_gb, 0.0..=1e6, "$ a GB");
        });
        let profile = ByAddress(scene.profile().clone());
        self.measured.want(
            scene.jobs,
            "Opening the other captures",
            (self.others.clone(), profile),
            |(paths, profile), progress| {
                let measure = |path: &PathBuf| {
                    let opening = Opening::Files(vec![path.clone()]);
                    let analysis = opening.analyse(Profile::clone(profile), progress)?;
                    PlayerRates::of(&analysis)
                };
                paths.iter().map(measure).collect()
            },
        );
        if let Some(error) = self.measured.error() {
            return empty(ui, error);
        }
        let others = self.measured.value().cloned().unwrap_or_default();
        self.page.want(
            scene.jobs,
            "Projecting",
            (scene.measured.clone(), others, self.plan),
            |(analysis, others, plan), _| {
                let budget = analysis.study.profile.policy.budget;
                let all = [&[PlayerRates::of(analysis)?], &others[..]].concat();
                Ok(page::page(&project(&all, *plan, budget)?, budget))
            },
        );
        show_latest(ui, &mut self.page, scene);
    }
}
