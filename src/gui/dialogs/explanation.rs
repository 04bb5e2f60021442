//! What changed at one moment.

use egui::Ui;

use crate::base::units::Nanos;
use crate::gui::jobs::{ByAddress, Latest};
use crate::gui::scene::{CaptureStory, Scene};
use crate::gui::widgets::page::show_latest;
use crate::page;
use crate::render::Page;
use crate::story;

/// The window that explains one moment.
#[derive(Default)]
pub(super) struct ExplanationWindow(Latest<(ByAddress<CaptureStory>, Nanos), Page>);

impl ExplanationWindow {
    pub(super) fn show(&mut self, ui: &mut Ui, moment: Nanos, scene: &Scene) {
        let Some(told) = scene.told else {
            ui.weak(if scene.jobs.is_following {
                "Pause the view to have a moment explained."
            } else {
                "Working…"
            });
            return;
        };
        self.0.want(
            scene.jobs,
            "Explaining",
            (told.clone(), moment),
            |(told, moment), _| {
                Ok(page::story::explanation(
                    &told.analysis,
                    &story::explain(&told.analysis, &told.story, *moment)?,
                ))
            },
        );
        show_latest(ui, &mut self.0, scene);
    }
}
