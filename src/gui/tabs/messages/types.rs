//! What each type of message costs, for the selection, with the named ranges side by side.

use crate::fixes::Fix;
use crate::fixes::messages::MessageLever;
use crate::gui::panes::graph::MessageGraph;
use crate::gui::tabs::controls;
use crate::planning::{LinkSelection, PlanStep};
use egui::Ui;

use crate::analysis::{Analysis, Heading};
use crate::capture::LinkId;
use crate::gui::action::{Action, Dialog};
use crate::gui::jobs::{ByAddress, Latest};
use crate::gui::scene::Scene;
use crate::gui::state::{FieldsFocus, Selection, ViewChange};
use crate::gui::theme;
use crate::gui::widgets::table::{Sort, TableWidget, order};
use crate::gui::widgets::{self, empty};
use crate::page::tables;
use crate::render;
use crate::render::Tint;

/// The table of message types.
#[derive(Default)]
pub(super) struct MessageList {
    graph: MessageGraph,
    sort: Sort,
    listing: Latest<(ByAddress<Analysis>, Selection, Sort), Listing>,
}

struct Listing {
    /// Empty where no type can be read.
    table: render::Table,
    directions: Vec<Heading>,
    /// The link whose protocol would be declared: the selected one, or else the busiest.
    link: Option<LinkId>,
}

const NAME_COLUMN: usize = 1;
const DECLARE: &str = "Declare the protocol…";

fn listing(analysis: &Analysis, selection: Selection, sort: Sort) -> Listing {
    let links: Vec<_> = analysis
        .game_links()
        .filter(|&link| selection.covers(analysis, link))
        .collect();
    let types = analysis.message_types(&links);
    let mut table = if !types.iter().any(|it| it.is_message) {
        render::Table::default()
    } else {
        tables::messages(&types, &tables::messages_by_range(analysis, &links))
    };
    if let Some((column, is_descending)) = sort.filter(|(column, _)| *column < table.headers.len())
    {
        table
            .rows
            .sort_by(|a, b| order(&a[column], &b[column], is_descending));
    }
    let link = selection.link_to_declare(analysis);
    Listing {
        table,
        directions: types.iter().map(|it| it.direction).collect(),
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

/// Each adds a step to the plan.
fn what_if_items(ui: &mut Ui, scene: &Scene, name: &str, direction: Option<Heading>) {
    ui.menu_button("What if it were sent", |ui| {
        for (words, lever) in [
            ("Only when it changes", MessageLever::OnChange),
            ("At most 10 times a second", MessageLever::AtMost(10.0)),
            ("At most once a second", MessageLever::AtMost(1.0)),
            ("Not at all", MessageLever::Never),
        ] {
            let step = PlanStep {
                fix: Fix::on_message(name, lever),
                reach: direction.map_or(LinkSelection::All, LinkSelection::Direction),
            };
            scene.on_click(ui.button(words), ViewChange::AddSteps(vec![step]));
        }
    });
}

impl MessageList {
    pub(super) fn show(&mut self, ui: &mut Ui, scene: &Scene, choose_view: impl FnOnce(&mut Ui)) {
        /// The part of the tab that the graph takes, and the least and the most of that.
        const GRAPH: (f32, f32, f32) = (0.36, 120.0, 420.0);
        controls(ui, |ui| {
            choose_view(ui);
            self.graph.choose_direction(ui, scene);
            let whose = scene.state.selection.name(scene.judged);
            if whose.is_some_and(|name| {
                widgets::chip(ui, &name, "Only these links count. Click to see all.")
            }) {
                scene.act(ViewChange::Select(Selection::Nothing));
            }
        });
        let key = (scene.judged.clone(), scene.state.selection, self.sort);
        widgets::fade_if(ui, "rows", self.listing.is_working());
        let made = self.listing.want_current(
            scene.jobs,
            "Listing messages",
            key,
            |(analysis, selection, sort), _| Ok(listing(analysis, *selection, *sort)),
        );
        let Some(Listing {
            table,
            directions,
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
        let height = (ui.available_height() * GRAPH.0).clamp(GRAPH.1, GRAPH.2);
        let (_, rect) = ui.allocate_space(egui::vec2(ui.available_width(), height));
        self.graph.show(
            &mut ui.new_child(egui::UiBuilder::new().max_rect(rect)),
            scene,
        );
        let hint = |ui: &mut Ui| drop(ui.weak("Click a message to see its fields."));
        widgets::header(ui, hint, |ui| {
            declare_button(ui, scene, link, egui::Button::new(DECLARE))
        });
        let name = |row: usize| table.rows[row][NAME_COLUMN].to_string();
        let direction = |row: usize| {
            directions
                .iter()
                .copied()
                .find(|it| it.to_string() == table.rows[row][0].to_string())
        };
        let open = |row: usize| {
            ViewChange::ShowFields(FieldsFocus {
                direction: direction(row),
                message: Some(name(row)).filter(|it| !it.starts_with('(')),
                ..FieldsFocus::default()
            })
        };
        let is_dark = ui.visuals().dark_mode;
        let bar_colour = |row: usize| {
            theme::rgb(render::palette::tint(
                Tint::of_message(scene.capture(), &name(row)),
                is_dark,
            ))
        };
        let menu = |ui: &mut Ui, row: usize, _: usize| {
            if !name(row).starts_with('(') {
                scene.on_click(ui.button("Show its fields"), open(row));
                what_if_items(ui, scene, &name(row), direction(row));
                widgets::filter_items(
                    ui,
                    scene,
                    "this message",
                    &format!("message == {}", crate::filter::quoted(&name(row))),
                );
            }
        };
        let clicked = TableWidget {
            sort: Some(&mut self.sort),
            menu: Some(&menu),
            bar_colour: Some(&bar_colour),
            takes_keys: crate::gui::keyboard::is_in_focused_pane(ui),
            ..TableWidget::of("Messages", table)
        }
        .show(ui, scene);
        // The arrow keys move through the rows, and must not leave the table.
        clicked
            .filter(|_| ui.input(|it| it.pointer.primary_clicked()))
            .into_iter()
            .for_each(|row| scene.act(open(row)));
    }
}
