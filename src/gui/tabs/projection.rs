//! The game at other player counts.

use std::path::PathBuf;

use egui::Ui;

use crate::analysis::Analysis;
use crate::gui::action::{Action, Opening};
use crate::gui::jobs::{Latest, Same};
use crate::gui::scene::Scene;
use crate::gui::widgets::page::show_latest;
use crate::gui::widgets::{chip, choice, empty, labelled, optional};
use crate::page::Page;
use crate::profile::Profile;
use crate::tools::MAX_PLAYERS;
use crate::tools::projection::{Growth, Measured, Plan, project};

#[derive(Default)]
pub struct ProjectionTab {
    plan: Plan,
    /// Captures at other player counts.
    pub others: Vec<PathBuf>,
    measured: Latest<(Vec<PathBuf>, Same<Profile>), Vec<Measured>>,
    page: Latest<(Same<Analysis>, Vec<Measured>, Plan), Page>,
}

impl ProjectionTab {
    pub fn show(&mut self, ui: &mut Ui, scene: &Scene) {
        ui.horizontal_wrapped(|ui| {
            if self.others.is_empty() {
                ui.weak("Growth");
                choice(
                    ui,
                    &mut self.plan.growth,
                    &[(Growth::Linear, "linear"), (Growth::Quadratic, "quadratic")],
                );
            }
            self.others.retain(|path| {
                !chip(
                    ui,
                    &path.file_name().unwrap_or_default().to_string_lossy(),
                    "Click to leave it out",
                )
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
            ui.horizontal(|ui| {
                optional(
                    ui,
                    "Match size",
                    &mut self.plan.players,
                    16,
                    1..=MAX_PLAYERS,
                    "",
                )
            });
            labelled(
                ui,
                "Players online",
                &mut self.plan.concurrent,
                1.0..=1e9,
                "",
            );
            labelled(
                ui,
                "Price",
                &mut self.plan.price_per_gb,
                0.0..=1e6,
                "$ a GB",
            );
        });
        self.measured.want(
            scene.jobs,
            "Opening the other captures",
            (
                self.others.clone(),
                Same(scene.judged.study.profile.clone()),
            ),
            |(paths, profile), progress| {
                paths
                    .chunks(1)
                    .map(|path| {
                        Measured::of(
                            &Opening::Files(path.to_vec())
                                .analyse(Profile::clone(profile), progress)?,
                        )
                    })
                    .collect()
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
                Ok(crate::tools::projection::page::page(
                    &project(
                        &[&[Measured::of(analysis)?], &others[..]].concat(),
                        *plan,
                        budget,
                    )?,
                    budget,
                ))
            },
        );
        show_latest(ui, &mut self.page, scene);
    }
}
