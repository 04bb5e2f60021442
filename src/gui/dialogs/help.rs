//! Windows that only tell.

use egui::Ui;

use crate::gui::commands;
use crate::gui::jobs::unmarked;
use crate::gui::scene::Scene;
use crate::gui::theme::{self, colours};
use crate::report::DISCLAIMER;
use crate::rules::RULES;

pub(super) fn shortcuts(ui: &mut Ui) {
    let gestures = [
        ("Tabs", "1 to 8"),
        ("Tables", "Alt+1 to Alt+5"),
        ("The pane's controls", "Tab, then Enter"),
        ("Rows, warnings or hosts", "Up, Down, Page, Home, End"),
        ("A row's menu", "Enter, or right-click"),
        ("Choose a range", "Drag on the strip or graph"),
        ("Zoom", "Scroll"),
        ("Pan", "Drag with Shift"),
        ("Scroll the lanes", "Scroll over their names"),
        ("Larger or smaller text", "Ctrl+Plus, Ctrl+Minus"),
    ];
    let keys = commands::all()
        .filter(|command| command.keys.is_some())
        .map(|command| {
            (
                command.name.trim_end_matches('…'),
                command.keys_text(ui.ctx()),
            )
        });
    let rows: Vec<(&str, String)> = keys
        .chain(gestures.map(|(name, how)| (name, how.to_owned())))
        .collect();
    let (first, second) = rows.split_at(rows.len().div_ceil(2));
    egui::Grid::new("shortcuts")
        .min_row_height(15.0)
        .spacing([18.0, 3.0])
        .show(ui, |ui| {
            for (at, row) in first.iter().enumerate() {
                for (name, keys) in [row].into_iter().chain(second.get(at)) {
                    ui.label(*name);
                    ui.weak(keys);
                }
                ui.end_row();
            }
        });
}

pub(super) fn rules(ui: &mut Ui) {
    for rule in RULES {
        ui.horizontal(|ui| {
            ui.label(theme::title(rule.title));
            ui.label(theme::remark(rule.id.name()));
            ui.label(
                theme::remark(rule.severity.name()).color(colours(ui).severity(rule.severity)),
            );
        });
        ui.weak(unmarked(rule.summary));
        ui.label(format!("Fix: {}", unmarked(rule.advice)));
        ui.add_space(8.0);
    }
}

pub(super) fn about(ui: &mut Ui) {
    ui.label(format!(
        "wiregrove {}, under the MIT or Apache 2.0 licence.",
        env!("CARGO_PKG_VERSION")
    ));
    ui.label("It opens a socket only when you ask it to relay.");
    ui.weak(DISCLAIMER);
    ui.weak("The fonts are Inter and JetBrains Mono, under the SIL Open Font License.");
}

pub(super) fn notes(ui: &mut Ui, scene: &Scene) {
    let sections = [
        (
            "About the capture",
            scene.digest.notes.clone(),
            "Nothing is wrong with it.",
        ),
        (
            "Ignored",
            scene
                .judged
                .judgement
                .ignored
                .iter()
                .map(|(finding, _)| finding.message(scene.game()))
                .collect(),
            "No finding is ignored.",
        ),
        (
            "Not checked",
            crate::report::page::not_checked(scene.judged),
            "No rule was left out.",
        ),
    ];
    for (heading, lines, if_none) in sections {
        ui.label(theme::title(heading));
        lines.iter().for_each(|line: &String| {
            drop(ui.add(egui::Label::new(unmarked(line)).selectable(true)))
        });
        if lines.is_empty() {
            ui.weak(if_none);
        }
        ui.add_space(6.0);
    }
}
