//! The Fields tab: what each field costs, where the entities are, and what each byte does.

mod bytes;
mod costs;
mod map;
mod plot;
mod treemap;

use egui::Ui;

use crate::gui::scene::Scene;
use crate::gui::state::{FieldsFocus, FieldsView, ViewChange};
use crate::gui::widgets::choice;

/// The state of the Fields tab.
#[derive(Default)]
pub(super) struct FieldsTab {
    costs: costs::Costs,
    map: map::EntityMap,
    bytes: bytes::BytesTab,
}

impl FieldsTab {
    pub(super) fn show(&mut self, ui: &mut Ui, scene: &Scene) {
        let focus = &scene.state.fields;
        let choose_view = |ui: &mut Ui| {
            let mut view = focus.view;
            choice(
                ui,
                &mut view,
                &[
                    (FieldsView::Costs, "Costs"),
                    (FieldsView::Map, "Map"),
                    (FieldsView::Bytes, "Byte map"),
                ],
            );
            ui.separator();
            if view != focus.view {
                scene.act(ViewChange::ShowFields(FieldsFocus {
                    view,
                    ..focus.clone()
                }));
            }
        };
        match focus.view {
            FieldsView::Costs => self.costs.show(ui, scene, &mut self.bytes, choose_view),
            FieldsView::Map => self.map.show(ui, scene, choose_view),
            FieldsView::Bytes => self.bytes.show(ui, scene, choose_view),
        }
    }
}
