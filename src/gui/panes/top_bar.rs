//! Menus, the capture's name, the filter and the profile.

use egui::{Align, Layout, Rect, Ui, UiBuilder, vec2};

use super::filter_box::FilterBox;
use crate::base::show;
use crate::gui::action::{Action, Opening};
use crate::gui::commands::{self, MenuCommand};
use crate::gui::history::History;
use crate::gui::layout::Preset;
use crate::gui::scene::{Actions, Scene};
use crate::gui::settings::Settings;
use crate::gui::state::ViewChange;
use crate::gui::{export, theme, widgets};
use crate::profile::{self, Profile};
use crate::report::{self, ReportFormat};

/// The line with the menus, the filter and the profile.
pub(crate) struct TopBar<'a> {
    pub scene: Option<&'a Scene<'a>>,
    pub profile: &'a Profile,
    pub settings: &'a Settings,
    pub history: &'a History,
    pub actions: &'a Actions,
}

impl TopBar<'_> {
    pub(crate) fn show(&self, ui: &mut Ui, rect: Rect, filter: &mut FilterBox) {
        let row = Rect::from_center_size(rect.center(), vec2(rect.width(), 26.0));
        let ui = &mut ui.new_child(
            UiBuilder::new()
                .id_salt("top bar")
                .max_rect(row)
                .layout(Layout::left_to_right(Align::Center)),
        );
        ui.scope(|ui| {
            egui::containers::menu::menu_style(ui.style_mut());
            ui.spacing_mut().item_spacing.x = 0.0;
            ui.spacing_mut().button_padding.x = 8.0;
            ui.menu_button("File", |ui| self.file_menu(ui));
            ui.add_enabled_ui(self.scene.is_some(), |ui| {
                ui.menu_button("Edit", |ui| self.edit_menu(ui));
                ui.menu_button("Go", |ui| {
                    self.groups(ui, &[commands::REVIEWING, commands::TIME])
                });
            });
            ui.menu_button("View", |ui| self.view_menu(ui));
            ui.add_enabled_ui(self.scene.is_some(), |ui| {
                ui.menu_button("Tools", |ui| self.groups(ui, &[commands::TOOLS]))
            });
            ui.menu_button("Help", |ui| self.groups(ui, &[commands::HELP]));
        });
        ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
            self.profile_menu(ui);
            let Some(scene) = self.scene else { return };
            filter.show(ui, (ui.available_width() * 0.48).min(640.0), scene);
            ui.with_layout(Layout::left_to_right(Align::Center), |ui| {
                ui.add(egui::Label::new(theme::title(&scene.capture().name)).truncate());
                if ui.available_width() > 60.0 {
                    ui.add(
                        egui::Label::new(
                            egui::RichText::new(report::outline(scene.measured).join(" · ")).weak(),
                        )
                        .truncate(),
                    );
                }
            });
        });
    }

    fn item(&self, ui: &mut Ui, name: &str, action: impl FnOnce() -> Action) {
        if ui.button(name).clicked() {
            self.actions.push(action());
        }
    }

    fn groups(&self, ui: &mut Ui, groups: &[&[MenuCommand]]) {
        for (position, group) in groups.iter().enumerate() {
            if position > 0 {
                ui.separator();
            }
            group
                .iter()
                .for_each(|command| command.menu_item(ui, self.actions));
        }
    }

    fn file_menu(&self, ui: &mut Ui) {
        self.groups(ui, &[commands::OPENING]);
        ui.menu_button("Recent", |ui| {
            for path in &self.settings.recent {
                self.item(ui, &path.display().to_string(), || {
                    Action::Open(Opening::Files(vec![path.clone()]))
                });
            }
            if self.settings.recent.is_empty() {
                ui.weak("Nothing has been opened yet.");
            }
        });
        ui.menu_button("Samples", |ui| self.groups(ui, &[commands::SAMPLES]));
        if let Some(scene) = self.scene {
            ui.separator();
            commands::SHARE.menu_item(ui, self.actions);
            ui.menu_button("Export the report", |ui| {
                for format in ReportFormat::ALL {
                    self.item(ui, &format!("{}…", format.name()), || {
                        export::report(scene, format)
                    });
                }
            });
            self.item(ui, "Export the shown packets…", || export::packets(scene));
            let mut includes_private = scene.state.exports_private;
            let hint = "Reports, tables and pictures otherwise quote no payload text, and give unrelated hosts by address";
            if ui
                .checkbox(&mut includes_private, "Include private text in exports")
                .on_hover_text(hint)
                .changed()
            {
                scene.act(ViewChange::ExportPrivate(includes_private));
            }
        }
        ui.separator();
        self.groups(ui, &[commands::LEAVING]);
    }

    fn edit_menu(&self, ui: &mut Ui) {
        for (command, step) in [
            (commands::UNDO, self.history.next_undo()),
            (commands::REDO, self.history.next_redo()),
        ] {
            let name = step.map_or(command.name.to_owned(), |step| {
                format!("{} the {step}", command.name)
            });
            ui.add_enabled_ui(step.is_some(), |ui| {
                command.menu_item_as(ui, &name, self.actions)
            });
        }
        self.groups(ui, &[&[], commands::EDITING, commands::FINDING]);
    }

    fn view_menu(&self, ui: &mut Ui) {
        ui.add_enabled_ui(self.scene.is_some(), |ui| {
            for (preset, name) in Preset::ALL {
                self.item(ui, &format!("{name} layout"), || Action::UsePreset(preset));
            }
            for (name, layout) in &self.settings.layouts {
                self.item(ui, &format!("{} layout", show::inert(name)), || {
                    Action::UseLayout(layout.clone())
                });
            }
            if !self.settings.layouts.is_empty() {
                ui.menu_button("Forget a layout", |ui| {
                    for name in self.settings.layouts.keys() {
                        self.item(ui, &show::inert(name), || {
                            Action::ForgetLayout(name.clone())
                        });
                    }
                });
            }
            self.groups(ui, &[&[], commands::PANES]);
        });
        self.groups(ui, &[&[], commands::THEMES]);
    }

    fn profile_menu(&self, ui: &mut Ui) {
        let name = widgets::shortened(&self.profile.name, 28);
        let edited = if self.profile.is_edited() {
            " (edited)"
        } else {
            ""
        };
        let list = egui::ComboBox::from_id_salt("profile")
            .width(0.0)
            .selected_text(format!("Profile: {name}{edited}"))
            .show_ui(ui, |ui| {
                ui.style_mut().wrap_mode = Some(egui::TextWrapMode::Extend);
                for name in profile::built_in_names() {
                    if ui
                        .selectable_label(self.profile.name == name, name)
                        .on_hover_text(profile::description(name))
                        .clicked()
                    {
                        self.actions.push(Action::UseProfile(name.into()));
                    }
                }
                ui.separator();
                egui::containers::menu::menu_style(ui.style_mut());
                commands::OPEN_PROFILE.menu_item(ui, self.actions);
                if self.profile.path.is_some() {
                    self.item(ui, "Read it again", || Action::ReadProfileAgain);
                }
                ui.add_enabled_ui(self.scene.is_some(), |ui| {
                    commands::PROFILE.menu_item(ui, self.actions);
                    commands::PIN_RUN.menu_item(ui, self.actions);
                });
            });
        let place = self
            .profile
            .path
            .as_ref()
            .map(|it| it.display().to_string());
        list.response
            .on_hover_text(place.unwrap_or_else(|| self.profile.description()))
            .accessible_name("Profile");
    }
}
