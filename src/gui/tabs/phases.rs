//! Two phases or named ranges of this capture, by message.

use egui::Ui;

use crate::analysis::Analysis;
use crate::base::units::TimeRange;
use crate::gui::jobs::{ByAddress, Latest};
use crate::gui::scene::Scene;
use crate::gui::theme;
use crate::gui::widgets::page::show_latest;
use crate::gui::widgets::{drop_down, empty};
use crate::page::story;
use crate::render::Page;

type ComparedPhase = (String, TimeRange);

/// The view that compares two phases.
#[derive(Default)]
pub(super) struct PhasesView {
    /// Positions among the stretches. By default the quietest phase and the busiest.
    chosen: Option<[usize; 2]>,
    page: Latest<(ByAddress<Analysis>, [ComparedPhase; 2]), Page>,
}

impl PhasesView {
    pub(super) fn show(&mut self, ui: &mut Ui, scene: &Scene) {
        let Some(told) = scene.told else {
            return empty(ui, "The phases are not known yet.");
        };
        let (stretches, phases) = (told.story.stretches(scene.judged), &told.story.phases);
        let floor = told.story.idle_floor.as_ref().map(story::idle_floor);
        if stretches.len() < 2 {
            let reason = format!(
                "{} Name two ranges to compare them.",
                story::one_phase(scene.judged)
            );
            return empty(ui, &format!("{reason} {}", floor.unwrap_or_default()));
        }
        let played = || (0..phases.len()).filter(|&at| phases[at].name != "joining");
        let by_rate = |a: &usize, b: &usize| phases[*a].kbit_s.total_cmp(&phases[*b].kbit_s);
        let extremes = played()
            .min_by(by_rate)
            .zip(played().max_by(by_rate))
            .filter(|(low, high)| low != high);
        let mut chosen = self
            .chosen
            .filter(|chosen| chosen.iter().all(|&at| at < stretches.len()))
            .unwrap_or(extremes.unwrap_or((0, 1)).into());
        let names: Vec<(usize, &str)> = stretches
            .iter()
            .map(|(name, _)| name.as_str())
            .enumerate()
            .collect();
        super::controls(ui, |ui| {
            for (side, name) in ["From", "To"].into_iter().enumerate() {
                ui.weak(name);
                if drop_down(ui, &format!("{name} phase"), &mut chosen[side], &names) {
                    self.chosen = Some(chosen);
                }
            }
        });
        let key = (scene.judged.clone(), chosen.map(|at| stretches[at].clone()));
        self.page.want(
            scene.jobs,
            "Comparing",
            key,
            |(analysis, [first, second]), _| {
                Ok(story::comparison(
                    [&first.0, &second.0],
                    &story::type_changes(analysis, [first.1, second.1]),
                ))
            },
        );
        show_latest(ui, &mut self.page, scene);
        floor.map(|floor| ui.label(theme::remark(floor)));
    }
}
