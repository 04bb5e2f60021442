//! What each type of message costs, for the selection, with the named ranges side by side.

use egui::Ui;

use crate::analysis::Analysis;
use crate::gui::jobs::{Latest, Same};
use crate::gui::scene::Scene;
use crate::gui::state::Selection;
use crate::gui::theme;
use crate::gui::widgets::table::{Sort, Table};
use crate::gui::widgets::{self, empty};
use crate::page::{self, Tint, tables};

#[derive(Default)]
pub struct MessageList {
    sort: Sort,
    table: Latest<(Same<Analysis>, Selection, Sort), page::Table>,
}

const NAME_COLUMN: usize = 1;

fn table(analysis: &Analysis, selection: Selection, sort: Sort) -> page::Table {
    let links: Vec<_> = analysis
        .game_links()
        .filter(|&link| selection.covers(analysis, link))
        .collect();
    let types = analysis.message_types(&links);
    if !types.iter().any(|it| it.is_message) {
        return page::Table::default();
    }
    let mut table = tables::messages(&types, &tables::messages_by_range(analysis, &links));
    if let Some((column, is_descending)) = sort.filter(|(column, _)| *column < table.headers.len())
    {
        table.rows.sort_by(|a, b| {
            if is_descending {
                super::order(&b[column], &a[column])
            } else {
                super::order(&a[column], &b[column])
            }
        });
    }
    table
}

impl MessageList {
    pub fn show(&mut self, ui: &mut Ui, scene: &Scene) {
        let key = (scene.judged.clone(), scene.state.selection, self.sort);
        let made = self.table.want(
            scene.jobs,
            "Listing messages",
            key,
            |(analysis, selection, sort), _| Ok(table(analysis, *selection, *sort)),
        );
        let Some(table) = made else {
            return empty(ui, "Working…");
        };
        if table.rows.is_empty() {
            return empty(
                ui,
                "These links have no message types that wiregrove can read. Declare your header under [[protocols]] in a profile.",
            );
        }
        let name = |row: usize| table.rows[row][NAME_COLUMN].to_string();
        let is_dark = ui.visuals().dark_mode;
        let bar_colour = |row: usize| {
            theme::rgb(page::palette::tint(
                Tint::of_message(scene.judged.capture(), &name(row)),
                is_dark,
            ))
        };
        let menu = |ui: &mut Ui, row: usize, _: usize| {
            if !name(row).starts_with('(') {
                widgets::filter_items(
                    ui,
                    scene,
                    "this message",
                    &format!("message == {:?}", name(row)),
                );
            }
        };
        Table {
            sort: Some(&mut self.sort),
            menu: Some(&menu),
            bar_colour: Some(&bar_colour),
            ..Table::of("Messages", table)
        }
        .show(ui, scene);
    }
}
