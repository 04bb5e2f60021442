//! What each type of message costs, for the selection, with the named ranges side by side.

use egui::Ui;

use crate::analysis::Analysis;
use crate::capture::LinkId;
use crate::gui::action::{Action, Dialog};
use crate::gui::jobs::{ByAddress, Latest};
use crate::gui::scene::Scene;
use crate::gui::state::Selection;
use crate::gui::theme;
use crate::gui::widgets::table::{Sort, TableWidget, order};
use crate::gui::widgets::{self, empty};
use crate::page::{json_keys, tables};
use crate::render;
use crate::render::Tint;

#[derive(Clone, Copy, Default, PartialEq)]
enum MessageRows {
    #[default]
    Types,
    JsonKeys,
}

/// The table of message types and JSON keys.
#[derive(Default)]
pub(super) struct MessageList {
    rows: MessageRows,
    sort: Sort,
    listing: Latest<(ByAddress<Analysis>, Selection, MessageRows, Sort), MessageListKey>,
}

struct MessageListKey {
    /// Empty where no type can be read.
    table: render::Table,
    /// `None` where there are no JSON keys.
    keys_summary: Option<String>,
    /// The link whose protocol would be declared: the selected one, or else the busiest.
    link: Option<LinkId>,
}

const NAME_COLUMN: usize = 1;
const DECLARE: &str = "Declare the protocol…";

fn listing(
    analysis: &Analysis,
    selection: Selection,
    rows: MessageRows,
    sort: Sort,
) -> MessageListKey {
    let links: Vec<_> = analysis
        .game_links()
        .filter(|&link| selection.covers(analysis, link))
        .collect();
    let types = analysis.message_types(&links);
    let keys = analysis.json_keys(&links, &types);
    let mut table = if !types.iter().any(|it| it.is_message) {
        render::Table::default()
    } else if rows == MessageRows::JsonKeys && !keys.is_empty() {
        json_keys::table(&keys)
    } else {
        tables::messages(&types, &tables::messages_by_range(analysis, &links))
    };
    if let Some((column, is_descending)) = sort.filter(|(column, _)| *column < table.headers.len())
    {
        table
            .rows
            .sort_by(|a, b| order(&a[column], &b[column], is_descending));
    }
    let link = match selection {
        Selection::Link(link) => Some(link),
        _ => links
            .into_iter()
            .max_by_key(|&link| analysis.rates.link(link).ip_bytes),
    };
    MessageListKey {
        table,
        keys_summary: (!keys.is_empty()).then(|| json_keys::summary(&keys)),
        link,
    }
}

fn declare_button(ui: &mut Ui, scene: &Scene, link: LinkId, button: egui::Button) {
    let hint = format!(
        "Name the fields and types of {}.",
        scene.game().link_name(link)
    );
    if ui.add(button).on_hover_text(hint).clicked() {
        scene.act(Action::Show(Dialog::Protocol(link)));
    }
}

fn offer_to_declare(ui: &mut Ui, scene: &Scene, link: LinkId) {
    ui.vertical_centered(|ui| {
        ui.add_space((ui.available_height() / 2.0 - 45.0).clamp(0.0, 160.0));
        ui.weak("No type of message can be read on these links.");
        let decoder = scene.capture().description(link);
        ui.weak(if decoder.is_some_and(|it| it.is_encrypted) {
            "They are encrypted, so a declaration can read only what stays in the clear."
        } else {
            "Mark the game's header on a real packet, and this table shows what each type costs."
        });
        ui.add_space(8.0);
        let button = egui::Button::new(DECLARE).fill(theme::colours(ui).selected);
        declare_button(ui, scene, link, button.min_size(egui::vec2(190.0, 28.0)));
    });
}

impl MessageList {
    pub(super) fn show(&mut self, ui: &mut Ui, scene: &Scene) {
        let key = (
            scene.judged.clone(),
            scene.state.selection,
            self.rows,
            self.sort,
        );
        widgets::fade_if(ui, "rows", self.listing.is_working());
        let made = self.listing.want_current(
            scene.jobs,
            "Listing messages",
            key,
            |(analysis, selection, rows, sort), _| Ok(listing(analysis, *selection, *rows, *sort)),
        );
        let Some(MessageListKey {
            table,
            keys_summary,
            link,
        }) = made
        else {
            return empty(ui, "Working…");
        };
        // The listing may still be that of the capture before.
        let Some(link) = link.filter(|&link| scene.judged.game_links().any(|own| own == link))
        else {
            return empty(ui, "There are no game links here.");
        };
        if table.rows.is_empty() {
            return offer_to_declare(ui, scene, link);
        }
        let rows_before = self.rows;
        let choose_rows = |ui: &mut Ui| {
            let Some(summary) = keys_summary else {
                return;
            };
            widgets::choice(
                ui,
                &mut self.rows,
                &[
                    (MessageRows::Types, "Types"),
                    (MessageRows::JsonKeys, "JSON keys"),
                ],
            );
            if self.rows == MessageRows::JsonKeys {
                ui.weak(summary);
            }
        };
        widgets::header(ui, choose_rows, |ui| {
            declare_button(ui, scene, link, egui::Button::new(DECLARE))
        });
        if self.rows != rows_before {
            self.sort = None;
            ui.ctx().request_repaint();
        }
        let name = |row: usize| table.rows[row][NAME_COLUMN].to_string();
        let is_dark = ui.visuals().dark_mode;
        let bar_colour = |row: usize| {
            theme::rgb(render::palette::tint(
                Tint::of_message(scene.capture(), &name(row)),
                is_dark,
            ))
        };
        let menu = |ui: &mut Ui, row: usize, _: usize| {
            if !name(row).starts_with('(') {
                widgets::filter_items(
                    ui,
                    scene,
                    "this message",
                    &format!("message == {}", crate::filter::quoted(&name(row))),
                );
            }
        };
        TableWidget {
            sort: Some(&mut self.sort),
            menu: Some(&menu),
            bar_colour: Some(&bar_colour),
            takes_keys: crate::gui::keyboard::is_in_focused_pane(ui),
            ..TableWidget::of("Messages", table)
        }
        .show(ui, scene);
    }
}
