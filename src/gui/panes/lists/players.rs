//! The Players table.

use egui::Ui;

use crate::analysis::Analysis;
use crate::base::units::{SECOND, TimeRange};
use crate::gui::jobs::{ByAddress, Latest};
use crate::gui::keyboard;
use crate::gui::scene::Scene;
use crate::gui::state::{Selection, ViewChange};
use crate::gui::widgets::table::TableWidget;
use crate::gui::widgets::{self, empty};
use crate::page::players;
use crate::render::Table;

/// The table of sessions, with each row's position among the game's.
#[derive(Default)]
pub(super) struct PlayerList(Latest<ByAddress<Analysis>, (Vec<usize>, Table)>);

impl PlayerList {
    pub(super) fn show(&mut self, ui: &mut Ui, scene: &Scene) {
        let list = |analysis: &ByAddress<Analysis>, _: &_| {
            let positions = players::rows(analysis);
            let rows = positions.iter().map(|&at| players::row(analysis, at));
            let table = Table::new(&players::HEADERS, rows);
            Ok((positions, table))
        };
        let Some((positions, table)) = self.0.want_current(
            scene.jobs,
            "Listing the players",
            scene.judged.clone(),
            list,
        ) else {
            return;
        };
        if positions.is_empty() {
            return empty(ui, "No player is in the range and the filter.");
        }
        let session = |row: usize| scene.judged.game().sessions.get(positions[row]);
        let menu = |ui: &mut Ui, row: usize, _: usize| {
            widgets::filter_items(
                ui,
                scene,
                "this session",
                &format!("session == {}", positions[row] + 1),
            );
            if let Some(join) = session(row).and_then(|it| it.join.as_ref()) {
                let range = TimeRange::new(join.range.start, join.range.end + SECOND);
                scene.on_click(ui.button("Show its join"), ViewChange::Frame(Some(range)));
            }
        };
        let is_selected = |row: &usize| {
            session(*row).is_some_and(|it| scene.state.selection == Selection::Host(it.player))
        };
        let selected = (0..positions.len()).find(is_selected);
        let table = TableWidget {
            selected,
            keeps: &["Player", "Left", "Joined", "Of budget\n%", "To play\ns"],
            takes_keys: keyboard::is_in_focused_pane(ui),
            menu: Some(&menu),
            ..TableWidget::of("Players", table)
        };
        if let Some(row) = table.show(ui, scene) {
            let chosen = session(row).filter(|_| selected != Some(row));
            scene.act(ViewChange::Select(
                chosen.map_or(Selection::Nothing, |it| Selection::Host(it.player)),
            ));
        }
    }
}
