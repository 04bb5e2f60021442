//! The window with nothing open, or on the way to something.

use std::path::{Path, PathBuf};

use egui::{Align, Align2, Layout, Rect, RichText, Ui, UiBuilder, vec2};

use crate::base::progress::Progress;
use crate::gui::action::{Action, Dialog, Opening};
use crate::gui::commands;
use crate::gui::scene::Actions;
use crate::gui::theme::{self, colours};

pub(crate) fn show(ui: &mut Ui, rect: Rect, recent: &[PathBuf], actions: &Actions) {
    ui.painter().rect_filled(rect, 7, colours(ui).pane);
    let column = Rect::from_center_size(
        rect.center(),
        vec2(700.0, 300.0 + 24.0 * recent.len().min(6) as f32),
    );
    let ui = &mut ui.new_child(
        UiBuilder::new()
            .max_rect(column)
            .layout(Layout::top_down(Align::Center)),
    );
    ui.label(RichText::new("wiregrove").font(theme::bold(30.0)));
    ui.label("Who talks to whom, at how many kbit/s, within what budget, and what is wasted.");
    ui.add_space(22.0);
    ui.heading("Drop a capture on this window");
    ui.weak("pcap, pcapng, CommView or Network Monitor, compressed or not");
    ui.add_space(14.0);
    let choices = [
        ("Open a capture…", (commands::OPEN.action)()),
        ("Capture…", Action::Show(Dialog::Capture)),
        ("Relay…", Action::Show(Dialog::Relay)),
        ("Open the sample", Action::Open(Opening::Sample(0))),
        ("Take the tutorial", Action::StartTutorial),
    ];
    ui.columns(choices.len(), |columns| {
        for (ui, (name, action)) in columns.iter_mut().zip(choices) {
            if ui
                .add_sized([ui.available_width(), 34.0], egui::Button::new(name))
                .clicked()
            {
                actions.push(action);
            }
        }
    });
    ui.add_space(18.0);
    if !recent.is_empty() {
        ui.label(theme::remark("Recent"));
    }
    for path in recent.iter().take(6) {
        if ui
            .link(path.file_name().unwrap_or_default().to_string_lossy())
            .on_hover_text(path.display().to_string())
            .clicked()
        {
            actions.push(Action::Open(Opening::Files(vec![path.clone()])));
        }
    }
}

pub(crate) fn loading(ui: &Ui, path: &str, progress: &Progress, actions: &Actions) {
    let area = egui::Area::new(egui::Id::unique("loading"))
        .order(egui::Order::Foreground)
        .anchor(Align2::CENTER_CENTER, vec2(0.0, 0.0));
    area.show(ui.ctx(), |ui| {
        egui::Frame::window(ui.style()).show(ui, |ui| {
            ui.set_width(380.0);
            let name = Path::new(path)
                .file_name()
                .unwrap_or_default()
                .to_string_lossy();
            ui.add(egui::Label::new(theme::title(format!("Opening {name}"))).truncate());
            ui.add(
                egui::ProgressBar::new(progress.fraction())
                    .desired_height(8.0)
                    .fill(colours(ui).accent),
            );
            if ui.button("Cancel").clicked() {
                actions.push(Action::CancelOpening);
            }
        });
    });
}

pub(crate) fn drop_hint(ui: &Ui) {
    if ui.input(|input| !input.raw.hovered_files.is_empty()) {
        let painter = ui.ctx().layer_painter(egui::LayerId::debug());
        let window = ui.ctx().content_rect();
        painter.rect_filled(window, 0, colours(ui).backdrop.gamma_multiply(0.8));
        painter.text(
            window.center(),
            Align2::CENTER_CENTER,
            "Drop a capture, its parts, or a profile",
            theme::bold(22.0),
            colours(ui).text,
        );
    }
}
