//! Many nights' reports, in place of the panes.

use std::path::PathBuf;

use egui::{Rect, Ui};

use crate::gui::action::Action;
use crate::gui::jobs::{Jobs, Latest};
use crate::gui::scene::{Actions, PageContext};
use crate::gui::widgets::{self, page::show_latest};
use crate::gui::{export, keyboard};
use crate::render::Page;
use crate::tools::trend::{self, Trend};

/// The page on many runs, shown in place of the panes.
#[derive(Default)]
pub(crate) struct TrendView {
    pub paths: Vec<PathBuf>,
    page: Latest<Vec<PathBuf>, Page>,
}

impl TrendView {
    pub(crate) fn of(paths: Vec<PathBuf>) -> Self {
        Self {
            paths,
            ..Self::default()
        }
    }

    pub(crate) fn show(&mut self, ui: &mut Ui, rect: Rect, jobs: &Jobs, actions: &Actions) {
        self.page.want(
            jobs,
            "Reading the reports",
            self.paths.clone(),
            |paths, _| {
                let refuse = |capture: crate::formats::CaptureSource| {
                    anyhow::bail!("{} is not a JSON report", capture.name())
                };
                Ok(trend::page::page(
                    &Trend::of_files(paths, refuse)?,
                    Default::default(),
                ))
            },
        );
        widgets::card(ui, rect, "Trend", |ui| {
            keyboard::enter_pane(ui, true);
            widgets::header(ui, widgets::titled("Trend"), |ui| {
                if ui.button("Close the trend").clicked() {
                    actions.push(Action::ShowTrend(Vec::new()));
                }
                export::page_button(ui, "Trend", &self.page, actions);
            });
            keyboard::scrolled(ui, egui::ScrollArea::vertical().auto_shrink(false), |ui| {
                show_latest(
                    ui,
                    &mut self.page,
                    PageContext {
                        actions,
                        scene: None,
                    },
                )
            });
        });
    }
}
