//! The game at other player counts.

use std::path::PathBuf;

use egui::Ui;

use crate::analysis::Measurement;
use crate::gui::action::{Action, Opening};
use crate::gui::jobs::{Latest, Same};
use crate::gui::scene::Scene;
use crate::gui::widgets::page::show_latest;
use crate::gui::widgets::{chip, choice, empty, labelled, optional};
use crate::page::Page;
use crate::profile::Profile;
use crate::tools::MAX_PLAYERS;
use crate::tools::projection::{Growth, Measured, Plan, page, project};

/// The tab with the game at other player counts.
#[derive(Default)]
pub struct ProjectionTab {
    plan: Plan,
    /// Captures at other player counts.
    pub others: Vec<PathBuf>,
    measured: Latest<(Vec<PathBuf>, Same<Profile>), Vec<Measured>>,
    page: Latest<(Same<Measurement>, Vec<Measured>, Plan), Page>,
}

impl ProjectionTab {
    pub fn show(&mut self, ui: &mut Ui, scene: &Scene) {
        ui.horizontal_wrapped(|ui| {
            if self.others.is_empty() {
                ui.weak("Growth");
                let growths = [(Growth::Linear, "linear"), (Growth::Quadratic, "quadratic")];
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
            labelled(ui, "Players online", &mut plan.concurrent, 1.0..=1e9, "");
            labelled(ui, "Price", &mut plan.price_per_gb, 0.0..=1e6, "$ a GB");
        });
        let profile = Same(scene.profile().clone());
        self.measured.want(
            scene.jobs,
            "Opening the other captures",
            (self.others.clone(), profile),
            |(paths, profile), progress| {
                let measure = |path: &PathBuf| {
                    let opening = Opening::Files(vec![path.clone()]);
                    let analysis = opening.analyse(Profile::clone(profile), progress)?;
                    Measured::of(&analysis)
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
                let all = [&[Measured::of(analysis)?], &others[..]].concat();
                Ok(page::page(&project(&all, *plan, budget)?, budget))
            },
        );
        show_latest(ui, &mut self.page, scene);
    }
}
