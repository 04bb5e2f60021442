//! The views that answer a question: some controls, then a page that is worked out in the background.

mod budget;
mod compare;
mod fields;
mod join;
mod model;
mod phases;
mod projection;
mod whatif;

use egui::Ui;

use super::jobs::{ByAddress, Latest};
use super::scene::Scene;
use super::state::{CompareMode, Selection, Tab, ViewChange};
use super::widgets::choice;
use super::widgets::page::show_latest;
use crate::analysis::Measurement;
use crate::metrics::distribution::TrafficShape;
use crate::render::Page;

/// The state of all tabs.
#[derive(Default)]
pub(super) struct Tabs {
    shape: Latest<(ByAddress<Measurement>, Selection), Page>,
    fields: fields::FieldsTab,
    pub whatif: whatif::WhatIfTab,
    pub compare: compare::CompareTab,
    phases: phases::PhasesView,
    pub join: join::JoinView,
    budget: budget::BudgetTab,
    pub projection: projection::ProjectionTab,
    model: model::ModelTab,
}

impl Tabs {
    pub(super) fn show(&mut self, ui: &mut Ui, scene: &Scene) {
        // The corner is the button's that fills the window.
        ui.set_max_width(ui.available_width() - 16.0);
        super::keyboard::scrolled(
            ui,
            egui::ScrollArea::vertical()
                .id_salt(scene.state.tab)
                .auto_shrink(false),
            |ui| match scene.state.tab {
                Tab::Traffic => {}
                Tab::Shape => self.show_shape(ui, scene),
                Tab::Fields => self.fields.show(ui, scene),
                Tab::WhatIf => self.whatif.show(ui, scene),
                Tab::Compare => self.show_comparison(ui, scene),
                Tab::Budget => self.budget.show(ui, scene),
                Tab::Projection => self.projection.show(ui, scene),
                Tab::Model => self.model.show(ui, scene),
            },
        );
    }

    fn show_comparison(&mut self, ui: &mut Ui, scene: &Scene) {
        let mut against = scene.state.against;

        ui.horizontal(|ui| choice(ui, &mut against, &CompareMode::ALL));
        if against != scene.state.against {
            scene.act(ViewChange::Compare(against));
        }
        match scene.state.against {
            CompareMode::Run => self.compare.show(ui, scene),
            CompareMode::Phase => self.phases.show(ui, scene),
            CompareMode::OtherEnd => self.join.show(ui, scene),
        }
    }

    fn show_shape(&mut self, ui: &mut Ui, scene: &Scene) {
        self.shape.want(
            scene.jobs,
            "Counting sizes",
            (scene.measured.clone(), scene.state.selection),
            |(analysis, selection), _| {
                let game = analysis.game();
                let (subject, links): (String, Vec<_>) = match *selection {
                    Selection::Link(link) => (game.link_name(link), vec![link]),
                    Selection::Host(host) => (
                        format!("Sent by {}", game.name(host)),
                        analysis
                            .links()
                            .filter(|&link| game.route(link).from == host)
                            .collect(),
                    ),
                    Selection::Nothing if game.architecture.is_some() => {
                        ("All game links".to_owned(), analysis.game_links().collect())
                    }
                    Selection::Nothing => ("All links".to_owned(), analysis.links().collect()),
                };
                Ok(crate::page::shape::page(
                    &subject,
                    &TrafficShape::measure(analysis.scope(), &links),
                    &analysis.study.profile.policy,
                ))
            },
        );
        show_latest(ui, &mut self.shape, scene);
    }
}

/// A row of controls that wraps, and the line under it.
fn controls(ui: &mut Ui, contents: impl FnOnce(&mut Ui)) {
    ui.horizontal_wrapped(contents);
    ui.separator();
}
