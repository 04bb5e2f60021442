//! Filters that colour packets in the list and on the timeline.

use egui::Ui;

use crate::filter::Filter;
use crate::gui::jobs::sentence;
use crate::gui::scene::Scene;
use crate::gui::settings::ColourRule;
use crate::gui::theme::{self, colours};

const FIRST_COLOURS: [[u8; 3]; 4] = [
    [0xff, 0x5c, 0xc8],
    [0xff, 0x8a, 0x3d],
    [0x9b, 0xd9, 0x3c],
    [0x2c, 0xd4, 0xe0],
];

pub(super) fn show(ui: &mut Ui, rules: &mut Vec<ColourRule>, scene: &Scene) {
    ui.weak("A packet takes the colour of the first filter that it passes.");
    let mut positions = 1..;
    rules.retain_mut(|rule| {
        let position = positions.next().unwrap_or_default();
        let row = ui.horizontal(|ui| {
            ui.color_edit_button_srgb(&mut rule.colour)
                .accessible_name(format!("Colour {position}"));
            let field = egui::TextEdit::singleline(&mut rule.filter)
                .hint_text("payload.len < 50")
                .desired_width(ui.available_width() - 90.0);
            ui.add(field)
                .accessible_name(format!("Colour rule {position}"));
            !ui.button("Remove").clicked()
        });
        if let Some(error) = Filter::compile(&rule.filter, scene.capture(), scene.game())
            .err()
            .filter(|_| !rule.filter.is_empty())
        {
            ui.label(theme::remark(sentence(&error.message)).color(colours(ui).error));
        }
        row.inner
    });
    if ui.button("Add a rule").clicked() {
        rules.push(ColourRule {
            filter: scene.state.filter.clone(),
            colour: FIRST_COLOURS[rules.len() % FIRST_COLOURS.len()],
        });
    }
}
