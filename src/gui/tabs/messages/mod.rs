//! The Messages tab: what each type and each field costs, where the entities are, and what each byte does.

mod bytes;
mod costs;
mod map;
mod plot;
mod treemap;
mod types;

use egui::Ui;

use crate::gui::scene::Scene;
use crate::gui::state::{FieldsFocus, FieldsView, ViewChange};
use crate::gui::widgets::choice;

/// The state of the Messages tab.
#[derive(Default)]
pub(super) struct MessagesTab {
    types: types::MessageList,
    costs: costs::Costs,
    map: map::EntityMap,
    bytes: bytes::BytesTab,
}

impl MessagesTab {
    pub(super) fn show(&mut self, ui: &mut Ui, scene: &Scene) {
        let focus = &scene.state.fields;
        let choose_view = |ui: &mut Ui| {
            let mut view = focus.view;
            choice(
                ui,
                &mut view,
                &[
                    (FieldsView::Types, "Types"),
                    (FieldsView::Costs, "Fields"),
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
            FieldsView::Types => self.types.show(ui, scene, choose_view),
            FieldsView::Costs => self.costs.show(ui, scene, &mut self.bytes, choose_view),
            FieldsView::Map => self.map.show(ui, scene, choose_view),
            FieldsView::Bytes => self.bytes.show(ui, scene, choose_view),
        }
    }
}
