//! Edits the profile. The findings follow each change at once.

use egui::Ui;

use crate::gui::action::Action;
use crate::gui::scene::Scene;
use crate::gui::theme;
use crate::gui::widgets::{drop_down, number};
use crate::metrics::budget::Budget;
use crate::profile::{self, Profile};
use crate::rules::{RULES, Severity};

pub(super) fn show(ui: &mut Ui, profile: &Profile, scene: &Scene) {
    ui.horizontal(|ui| {
        ui.weak("Extends");
        let mut base = profile::built_in_names()
            .into_iter()
            .find(|&name| name == profile.base())
            .unwrap_or_default();
        if drop_down(
            ui,
            "Base profile",
            &mut base,
            &profile::built_in_names().map(|name| (name, name)),
        ) {
            scene.act(Action::edit_profile(move |file| {
                file.extends = Some(base.to_owned())
            }));
        }
        save_buttons(ui, profile, scene);
    });
    ui.label(theme::remark(
        "Saving includes this capture's names, classes and ranges, so that the command line agrees with the window.",
    ));
    ui.separator();
    budgets(ui, profile, scene);
    ui.separator();
    rules(ui, profile, scene);
    for (position, ignore) in profile.file.ignore.iter().enumerate() {
        ui.horizontal_wrapped(|ui| {
            if ui.small_button("Remove").clicked() {
                scene.act(Action::edit_profile(move |file| {
                    drop(file.ignore.remove(position))
                }));
            }
            ui.label(format!(
                "{} is ignored for {}: {}",
                ignore.rule, ignore.host, ignore.reason
            ));
        });
    }
}

/// To its own file, if it has one.
pub(super) fn save(profile: &Profile) -> Action {
    profile
        .path
        .clone()
        .map_or_else(save_as, Action::SaveProfile)
}

fn save_as() -> Action {
    Action::pick_new(
        "Save the profile",
        "wiregrove.toml".to_owned(),
        Action::SaveProfile,
    )
}

fn save_buttons(ui: &mut Ui, profile: &Profile, scene: &Scene) {
    if profile.path.is_some() && ui.button("Save").clicked() {
        scene.act(save(profile));
    }
    if ui.button("Save as…").clicked() {
        scene.act(save_as());
    }
}

fn budgets(ui: &mut Ui, profile: &Profile, scene: &Scene) {
    type Entry = fn(&mut Budget) -> &mut Option<f64>;
    let entries: [(&str, Entry, f64, &str); 7] = [
        ("Server up", |it| &mut it.server_up, 1000.0, "kbit/s"),
        ("Server down", |it| &mut it.server_down, 1000.0, "kbit/s"),
        ("Each player up", |it| &mut it.player_up, 192.0, "kbit/s"),
        (
            "Each player down",
            |it| &mut it.player_down,
            192.0,
            "kbit/s",
        ),
        (
            "Reserve, and share the rest",
            |it| &mut it.reserve,
            30.0,
            "kbit/s",
        ),
        ("Longest join", |it| &mut it.max_join_seconds, 15.0, "s"),
        ("Largest join", |it| &mut it.max_join_kb, 1000.0, "kB"),
    ];
    ui.horizontal(|ui| {
        ui.label(theme::title("Budgets"));
        ui.label(theme::remark("Tick one to replace the base profile's."));
    });
    egui::Grid::new("budgets").show(ui, |ui| {
        for (position, (name, entry, usual, unit)) in entries.into_iter().enumerate() {
            let own = *entry(&mut profile.file.budget.clone());
            let in_force = *entry(&mut profile.policy.budget.clone());
            let (mut is_own, mut amount) = (own.is_some(), in_force.unwrap_or(usual));
            ui.checkbox(&mut is_own, name);
            match in_force {
                Some(_) => {
                    ui.add_enabled_ui(is_own, |ui| {
                        number(ui, &format!("{name}, amount"), &mut amount, 0.0..=1e9, unit)
                    })
                    .response
                }
                None => ui.weak("none"),
            };
            if is_own.then_some(amount) != own {
                scene.act(Action::edit_profile(move |file| {
                    *entry(&mut file.budget) = is_own.then_some(amount)
                }));
            }
            if position % 2 == 1 {
                ui.end_row();
            }
        }
    });
}

fn rules(ui: &mut Ui, profile: &Profile, scene: &Scene) {
    let severities: Vec<_> = Severity::ALL
        .map(|severity| (Some(severity), severity.name()))
        .into_iter()
        .chain([(None, "off")])
        .collect();
    egui::Grid::new("rules")
        .spacing([12.0, 3.0])
        .show(ui, |ui| {
            for (rule, setting) in RULES.iter().zip(&profile.policy.settings) {
                ui.label(theme::title(rule.title))
                    .on_hover_text(rule.summary);
                let mut severity = setting.severity;
                if drop_down(
                    ui,
                    &format!("Severity of {}", rule.id),
                    &mut severity,
                    &severities,
                ) {
                    scene.act(Action::edit_profile(move |file| {
                        file.set_severity(rule.id, severity)
                    }));
                }
                ui.end_row();
                for (threshold, &value) in rule
                    .thresholds
                    .iter()
                    .zip(&setting.thresholds)
                    .filter(|_| severity.is_some())
                {
                    let mut edited = value;
                    ui.label(theme::remark(format!("    {}", threshold.meaning)))
                        .on_hover_text(threshold.name);
                    number(
                        ui,
                        &format!("{} {}", rule.id, threshold.name),
                        &mut edited,
                        threshold.allowed(),
                        threshold.unit(),
                    );
                    if edited != value {
                        scene.act(Action::edit_profile(move |file| {
                            file.set_key(rule.id, threshold.name, edited)
                        }));
                    }
                    ui.end_row();
                }
            }
        });
}
