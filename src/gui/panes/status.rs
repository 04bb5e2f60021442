//! The bottom line: notes on the capture, slow jobs, and what just happened.

use std::time::Duration;

use egui::{Align, Layout, Rect, Sense, Ui, UiBuilder, vec2};

use crate::base::show;
use crate::gui::action::{Action, Dialog};
use crate::gui::jobs::Jobs;
use crate::gui::scene::Scene;
use crate::gui::theme::{self, colours};

/// A message that the status bar shows for a few seconds.
#[derive(Default)]
pub(crate) struct Notice {
    message: String,
    until: f64,
}

impl Notice {
    pub(crate) fn new(message: String, ctx: &egui::Context) -> Self {
        const SECONDS: f64 = 8.0;
        ctx.request_repaint_after(Duration::from_secs_f64(SECONDS + 0.1));
        Self {
            message,
            until: ctx.time() + SECONDS,
        }
    }
}

pub(crate) fn show(ui: &mut Ui, rect: Rect, scene: Option<&Scene>, notice: &Notice, jobs: &Jobs) {
    let layout = Layout::right_to_left(Align::Center);
    let ui = &mut ui.new_child(
        UiBuilder::new()
            .id_salt("status")
            .max_rect(rect.shrink2(vec2(6.0, 2.0)))
            .layout(layout),
    );
    ui.style_mut().override_font_id = Some(theme::SMALL);
    let oldest = jobs.running().first().cloned();
    if oldest.is_some() {
        ui.ctx().request_repaint_after(Duration::from_millis(100));
    }
    if let Some(job) = oldest.filter(|job| job.since.elapsed() > Duration::from_millis(400)) {
        if ui
            .small_button("Cancel")
            .accessible_name("Cancel the job")
            .clicked()
        {
            job.progress.cancel();
        }
        ui.label(format!(
            "{}… {}",
            job.label,
            show::duration(
                job.since.elapsed().as_secs().max(1) as i64 * crate::base::units::SECOND
            )
        ));
    } else if ui.ctx().time() < notice.until {
        let message =
            egui::Label::new(egui::RichText::new(&notice.message).color(colours(ui).accent));
        ui.scope(|ui| {
            ui.set_max_width(rect.width() * 0.7);
            ui.add(message.truncate());
        });
    } else if scene.is_some() {
        ui.weak("Ctrl+Shift+P: find anything · F6: next pane · F1: keys");
    }
    ui.add_space(16.0);
    if let Some(scene) = scene {
        ui.with_layout(Layout::left_to_right(Align::Center), |ui| notes(ui, scene));
    }
}

fn notes(ui: &mut Ui, scene: &Scene) {
    if scene.has_changed_on_disk {
        ui.colored_label(
            colours(ui).error,
            "The file was rewritten or cut since it was read. The figures are those of the old one.",
        );
        scene.on_click(ui.small_button("Reload"), Action::Reload);
        return;
    }
    let (notes, text) = (&scene.digest.notes, &scene.digest.notes_line);
    let (_, dot) = ui.allocate_space(vec2(8.0, 8.0));
    ui.painter().circle_filled(
        dot.center(),
        3.5,
        if notes.is_empty() {
            colours(ui).good
        } else {
            colours(ui).warning
        },
    );
    let label = ui.add(
        egui::Label::new(egui::RichText::new(text).weak())
            .truncate()
            .sense(Sense::click()),
    );
    if label
        .on_hover_cursor(egui::CursorIcon::PointingHand)
        .clicked()
    {
        scene.act(Action::Show(Dialog::Notes));
    }
}
