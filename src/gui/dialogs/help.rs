//! Windows that only tell.

use egui::Ui;

use crate::analysis::Analysis;
use crate::gui::commands;
use crate::gui::theme::{self, colours};
use crate::report::DISCLAIMER;
use crate::rules::RULES;

pub fn shortcuts(ui: &mut Ui) {
    let gestures = [
        (
            "Step through the packets",
            "Up, Down, Page Up, Page Down, Home, End",
        ),
        ("Choose a range", "Drag on the strip, graph or timeline"),
        ("Zoom", "Scroll"),
        ("Pan", "Drag with the right button, or with Shift"),
        ("Scroll the lanes", "Scroll over their names"),
        ("Filter on, copy or export anything", "Right-click"),
        ("Larger or smaller text", "Ctrl+Plus, Ctrl+Minus"),
    ];
    let keys = commands::ALL.map(|command| {
        (
            command.name.trim_end_matches('…'),
            ui.ctx().format_shortcut(&command.keys),
        )
    });
    egui::Grid::new("shortcuts")
        .min_row_height(15.0)
        .spacing([18.0, 3.0])
        .show(ui, |ui| {
            for (name, keys) in keys
                .into_iter()
                .chain(gestures.map(|(name, how)| (name, how.to_owned())))
            {
                ui.label(name);
                ui.weak(keys);
                ui.end_row();
            }
        });
}

pub fn rules(ui: &mut Ui) {
    for rule in RULES {
        ui.horizontal(|ui| {
            ui.label(theme::title(rule.title));
            ui.label(theme::remark(rule.id));
            ui.label(
                theme::remark(rule.severity.name()).color(colours(ui).severity(rule.severity)),
            );
        });
        ui.weak(rule.summary);
        ui.label(format!("Fix: {}", rule.advice));
        ui.add_space(8.0);
    }
}

pub fn about(ui: &mut Ui) {
    ui.label(format!(
        "wiregrove {}, under the MIT or Apache 2.0 licence.",
        env!("CARGO_PKG_VERSION")
    ));
    ui.label("It never opens a network connection.");
    ui.weak(DISCLAIMER);
    ui.weak("The fonts are Inter and JetBrains Mono, under the SIL Open Font License.");
}

pub fn notes(ui: &mut Ui, analysis: &Analysis) {
    let sections = [
        (
            "About the capture",
            analysis
                .notes()
                .into_iter()
                .map(|note| note.message)
                .collect(),
            "Nothing is wrong with it.",
        ),
        (
            "Not checked",
            crate::report::page::not_checked(analysis),
            "No rule was left out.",
        ),
    ];
    for (heading, lines, if_none) in sections {
        ui.label(theme::title(heading));
        lines
            .iter()
            .for_each(|line: &String| drop(ui.add(egui::Label::new(line).selectable(true))));
        if lines.is_empty() {
            ui.weak(if_none);
        }
        ui.add_space(6.0);
    }
}
