//! The views that answer a question: some controls, then a page that is worked out in the background.

mod budget;
mod compare;
mod join;
mod messages;
mod model;
mod phases;
mod players;
mod projection;
mod whatif;

use egui::Ui;

use super::scene::Scene;
use super::state::{CompareMode, Tab, ViewChange};
use super::widgets::choice;

/// The state of all tabs.
#[derive(Default)]
pub(super) struct Tabs {
    players: players::PlayersTab,
    messages: messages::MessagesTab,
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
                Tab::Players => self.players.show(ui, scene),
                Tab::Messages => self.messages.show(ui, scene),
                Tab::Plan => self.whatif.show(ui, scene),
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
}

/// A row of controls that wraps, and the line under it.
fn controls(ui: &mut Ui, contents: impl FnOnce(&mut Ui)) {
    ui.horizontal_wrapped(contents);
    ui.separator();
}
