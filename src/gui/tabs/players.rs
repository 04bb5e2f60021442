//! The Players tab: each session, what its player suffered, and their networks over time.

use egui::Ui;

use crate::analysis::Analysis;
use crate::base::units::{SECOND, TimeRange};
use crate::game::HostId;
use crate::gui::jobs::{ByAddress, Latest};
use crate::gui::keyboard;
use crate::gui::scene::{CaptureStory, Scene};
use crate::gui::state::{Selection, ViewChange};
use crate::gui::widgets::page::show_latest;
use crate::gui::widgets::table::{ROW_HEIGHT, TableWidget};
use crate::gui::widgets::{self, empty};
use crate::page::{networks, players};
use crate::render::{Page, Table};

/// More rows scroll, so that the charts stay in sight.
const MOST_ROWS: usize = 8;

/// The state of the Players tab.
#[derive(Default)]
pub(super) struct PlayersTab {
    /// With each row's position among the game's sessions.
    table: Latest<ByAddress<Analysis>, (Vec<usize>, Table)>,
    page: Latest<PageKey, Page>,
}

/// The analysis, its story once that is told, and the selected player.
type PageKey = (
    ByAddress<Analysis>,
    Option<ByAddress<CaptureStory>>,
    Option<HostId>,
);

impl PlayersTab {
    pub(super) fn show(&mut self, ui: &mut Ui, scene: &Scene) {
        let list = |analysis: &ByAddress<Analysis>, _: &_| {
            let positions = players::rows(analysis);
            let rows = positions.iter().map(|&at| players::row(analysis, at));
            let table = Table::new(&players::HEADERS, rows);
            Ok((positions, table))
        };
        let Some((positions, table)) = self.table.want_current(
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
            keeps: &[
                "Player",
                "RTT\nms",
                "Loss\n%",
                "Left",
                "Budget\n%",
                "Joined",
                "To play\ns",
            ],
            takes_keys: keyboard::is_in_focused_pane(ui),
            menu: Some(&menu),
            ..TableWidget::of("Players", table)
        };
        let hidden_rows = positions.len().saturating_sub(MOST_ROWS);
        let size = egui::vec2(
            ui.available_width(),
            table.full_height() - ROW_HEIGHT * hidden_rows as f32,
        );
        if let Some(row) = ui.allocate_ui(size, |ui| table.show(ui, scene)).inner {
            let chosen = session(row).filter(|_| selected != Some(row));
            scene.act(ViewChange::Select(
                chosen.map_or(Selection::Nothing, |it| Selection::Host(it.player)),
            ));
        }
        let key = (
            scene.judged.clone(),
            scene.told.cloned(),
            scene.state.selection.player(scene.judged),
        );
        self.page.want_current(
            scene.jobs,
            "Drawing the players",
            key,
            |(analysis, told, player), _| {
                let incidents = told.as_ref().map_or(&[][..], |it| &it.story.incidents);
                Ok(networks::page(analysis, incidents, *player))
            },
        );
        show_latest(ui, &mut self.page, scene);
    }
}
