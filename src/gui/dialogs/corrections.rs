//! Every correction in one list.

use egui::Ui;

use crate::gui::corrections::Correction;
use crate::gui::scene::Scene;
use crate::gui::theme;

pub(super) fn show(ui: &mut Ui, scene: &Scene) {
    let all = Correction::all(&scene.profile().file);
    if all.is_empty() {
        ui.weak(
            "There is none. To correct a guess, select a host or a link, and use the inspector.",
        );
    }
    for correction in all {
        let verb = if matches!(correction, Correction::Ignore(_)) {
            "Stop ignoring"
        } else {
            "Back to the guess"
        };
        let words = correction.words();
        egui::Sides::new().shrink_left().wrap().show(
            ui,
            |ui| drop(ui.label(&words)),
            |ui| {
                if ui
                    .button(verb)
                    .accessible_name(format!("{verb}: {words}"))
                    .clicked()
                {
                    correction.take_back(scene.actions);
                }
            },
        );
    }
    ui.add_space(4.0);
    ui.label(theme::remark("A diamond marks a corrected host, and \"(set)\" a corrected class or role. A hollow dot or a question mark is a weak guess."));
}
