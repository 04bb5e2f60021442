//! What each field costs, as a treemap from direction to message to field, and as a table.

use std::collections::BTreeSet;

use egui::{Ui, vec2};

use super::bytes::BytesTab;
use super::plot::FieldPlot;
use super::treemap::{self, Tile};
use crate::analysis::{Analysis, FieldRow, Heading, MessageType};
use crate::capture::LinkId;
use crate::fields::{Depth, row_of, short_name};
use crate::gui::jobs::{ByAddress, Latest, unmarked};
use crate::gui::scene::Scene;
use crate::gui::state::{FieldsFocus, Selection, ViewChange};
use crate::gui::tabs::controls;
use crate::gui::theme::{self, colours};
use crate::gui::widgets::table::{ROW_HEIGHT, TableWidget};
use crate::gui::widgets::{self, empty};
use crate::page::fields;
use crate::render::Tint;

/// The view of the fields' costs.
#[derive(Default)]
pub(super) struct Costs {
    listing: Latest<(ByAddress<Analysis>, Selection), Listing>,
    plot: FieldPlot,
}

struct Listing {
    types: Vec<MessageType>,
    rows: Vec<FieldRow>,
    remarks: Vec<String>,
    /// The names of the types that are JSON.
    in_json: Vec<String>,
}

fn links(analysis: &Analysis, selection: Selection) -> impl Iterator<Item = LinkId> {
    analysis
        .game_links()
        .filter(move |&link| selection.covers(analysis, link))
}

fn listing(analysis: &Analysis, selection: Selection) -> Listing {
    let links: Vec<LinkId> = links(analysis, selection).collect();
    let (sample, types) = (
        analysis.sample_fields(&links, Depth::Pricing),
        analysis.message_types(&links),
    );
    let rows = analysis.field_rows(&sample, &types);
    let remarks = fields::remarks(&sample, &rows, &types)
        .iter()
        .map(|it| unmarked(it))
        .collect();
    Listing {
        types,
        rows,
        remarks,
        in_json: sample
            .types
            .iter()
            .filter(|it| it.is_json())
            .map(|it| it.name.to_string())
            .collect(),
    }
}

impl Listing {
    fn message_tiles(&self, ui: &Ui, scene: &Scene, direction: Heading) -> Vec<Tile> {
        let tile = |name: &str, kbit_s: f64| {
            let focus = FieldsFocus {
                direction: Some(direction),
                message: Some(name.to_owned()),
                ..FieldsFocus::default()
            };
            let colour = colours(ui).tint(Tint::of_message(scene.capture(), name));
            let colour = if row_of(name) == name {
                colour
            } else {
                colours(ui).accent
            };
            let own = self
                .rows
                .iter()
                .filter(|it| it.direction == direction && it.message == name);
            let field = |it: &FieldRow| Tile {
                name: short_name(&it.path).to_owned(),
                kbit_s: it.kbit_s,
                colour,
                focus: FieldsFocus {
                    path: Some(it.path.clone()),
                    ..focus.clone()
                },
                inner: Vec::new(),
            };
            let inner: Vec<Tile> = own.map(field).collect();
            Tile {
                name: name.to_owned(),
                kbit_s: if kbit_s > 0.0 {
                    kbit_s
                } else {
                    inner.iter().map(|it| it.kbit_s).sum()
                },
                colour,
                focus,
                inner,
            }
        };
        // Datagrams of no known type are in the row of the unknown, and their fields tell them apart.
        let datagrams: BTreeSet<&str> = self
            .rows
            .iter()
            .filter(|it| it.direction == direction && row_of(&it.message) != it.message)
            .map(|it| it.message.as_str())
            .collect();
        let mut tiles: Vec<Tile> = datagrams.into_iter().map(|name| tile(name, 0.0)).collect();
        let taken = |row: &str| {
            tiles
                .iter()
                .filter(|it| row_of(&it.name) == row)
                .map(|it| it.kbit_s)
                .sum::<f64>()
        };
        let of_types: Vec<Tile> = self
            .types
            .iter()
            .filter(|it| it.direction == direction)
            .map(|it| tile(&it.name, it.kbit_s - taken(&it.name)))
            .collect();
        tiles.extend(of_types);
        tiles.sort_by(|a, b| b.kbit_s.total_cmp(&a.kbit_s));
        tiles
    }

    /// Those inside what is open.
    fn tiles(&self, ui: &Ui, scene: &Scene, focus: &FieldsFocus) -> Vec<Tile> {
        let Some(direction) = focus.direction else {
            let tile = |direction: Heading| {
                let inner = self.message_tiles(ui, scene, direction);
                let focus = FieldsFocus {
                    direction: Some(direction),
                    ..FieldsFocus::default()
                };
                Tile {
                    name: direction.to_string(),
                    kbit_s: inner.iter().map(|it| it.kbit_s).sum(),
                    colour: colours(ui).weak,
                    focus,
                    inner,
                }
            };
            let mut tiles: Vec<Tile> = self
                .types
                .iter()
                .map(|it| it.direction)
                .collect::<BTreeSet<_>>()
                .into_iter()
                .map(tile)
                .collect();
            tiles.sort_by(|a, b| b.kbit_s.total_cmp(&a.kbit_s));
            return tiles;
        };
        let tiles = self.message_tiles(ui, scene, direction);
        match &focus.message {
            Some(name) => tiles
                .into_iter()
                .filter(|it| it.name == *name)
                .flat_map(|it| it.inner)
                .collect(),
            None => tiles,
        }
    }
}

/// A button for each level that is open.
fn breadcrumbs(ui: &mut Ui, scene: &Scene, focus: &FieldsFocus) {
    let levels = [
        Some(("All".to_owned(), FieldsFocus::default())),
        focus.direction.map(|it| {
            (
                it.to_string(),
                FieldsFocus {
                    direction: Some(it),
                    ..FieldsFocus::default()
                },
            )
        }),
        focus.message.clone().map(|it| {
            (
                it,
                FieldsFocus {
                    path: None,
                    ..focus.clone()
                },
            )
        }),
        focus.path.clone().map(|it| (it, focus.clone())),
    ];
    for (level, (name, opened)) in levels.into_iter().flatten().enumerate() {
        if level > 0 {
            ui.weak("›");
        }
        let button = egui::Button::new(widgets::shortened(&name, 40)).frame_when_inactive(false);
        scene.on_click(
            ui.add_enabled(opened != *focus, button),
            ViewChange::ShowFields(opened),
        );
    }
}

fn show_table(ui: &mut Ui, scene: &Scene, rows: &[FieldRow], names_type: bool) {
    /// A longer table scrolls by itself.
    const MOST_ROWS: f32 = 24.0;
    let open = |row: &FieldRow| {
        let (direction, message, path) = (
            Some(row.direction),
            Some(row.message.clone()),
            Some(row.path.clone()),
        );
        ViewChange::ShowFields(FieldsFocus {
            direction,
            message,
            path,
            ..FieldsFocus::default()
        })
    };
    let menu = |ui: &mut Ui, at: usize, _: usize| {
        let row = &rows[at];
        scene.on_click(ui.button("Plot it over time"), open(row));
        let name = short_name(&row.path)
            .replace("[]", "")
            .replace('[', ".")
            .replace(']', "");
        if !name.contains(['(', '*']) {
            widgets::filter_items(
                ui,
                scene,
                "this field",
                &format!(
                    "{}{}",
                    crate::filter::FIELD_PREFIX,
                    name.trim_start_matches('.')
                ),
            );
        }
        if let Some(step) = row.step {
            let lever = crate::fields::FieldLever::Quantise(row.path.clone(), step);
            let fix = crate::fields::FieldFix {
                message: Some(row.message.clone()),
                lever,
                paths: vec![row.path.clone()],
            };
            let steps = vec![crate::planning::PlanStep::everywhere(
                crate::fixes::Fix::on_fields([fix]),
            )];
            scene.on_click(
                ui.button(format!("What if it were rounded to {step}?")),
                ViewChange::AddSteps(steps),
            );
        }
    };
    let colours = colours(ui);
    let bar_colour = |at: usize| colours.tint(Tint::of_message(scene.capture(), &rows[at].message));
    let table = TableWidget {
        menu: Some(&menu),
        bar_colour: Some(&bar_colour),
        keeps: &["Field", "Mean\nkbit/s", "Changes"],
        ..TableWidget::of("Fields", &fields::table(rows, names_type))
    };
    let clicked = ui
        .allocate_ui(
            vec2(
                ui.available_width(),
                table.full_height().min(MOST_ROWS * ROW_HEIGHT),
            ),
            |ui| table.show(ui, scene),
        )
        .inner;
    clicked
        .into_iter()
        .for_each(|at| scene.act(open(&rows[at])));
}

impl Costs {
    /// `choose_view` starts its row of controls.
    pub(super) fn show(
        &mut self,
        ui: &mut Ui,
        scene: &Scene,
        bytes: &mut BytesTab,
        choose_view: impl FnOnce(&mut Ui),
    ) {
        let (focus, selection) = (&scene.state.fields, scene.state.selection);
        controls(ui, |ui| {
            choose_view(ui);
            breadcrumbs(ui, scene, focus);
        });
        let key = (scene.judged.clone(), selection);
        let Some(listing) = self.listing.want(
            scene.jobs,
            "Reading fields",
            key,
            |(analysis, selection), _| Ok(listing(analysis, *selection)),
        ) else {
            return drop(ui.weak("Working…"));
        };
        if listing.types.is_empty() {
            return empty(ui, "There are no game links here.");
        }
        let is_open = |it: &&FieldRow| {
            focus.direction.is_none_or(|own| own == it.direction)
                && focus.message.as_ref().is_none_or(|own| *own == it.message)
        };
        let (rows, tiles): (Vec<FieldRow>, _) = (
            listing.rows.iter().filter(is_open).cloned().collect(),
            listing.tiles(ui, scene, focus),
        );
        if !tiles.is_empty() {
            let height = if focus.path.is_some() {
                70.0
            } else {
                (ui.ctx().content_rect().height() * 0.27).max(150.0)
            };
            let (_, rect) = ui.allocate_space(vec2(ui.available_width(), height));
            treemap::show(ui, rect, &tiles, focus)
                .into_iter()
                .for_each(|it| scene.act(ViewChange::ShowFields(it.clone())));
            ui.add_space(4.0);
        }
        let going = links(scene.judged, selection)
            .filter(|&it| Some(scene.judged.heading_of(it)) == focus.direction);
        let link = going.max_by_key(|&it| scene.judged.rates.link(it).payload_bytes);
        match (link, &focus.message, &focus.path) {
            (Some(link), Some(message), path) if path.is_some() || rows.is_empty() => {
                match path {
                    Some(path) => self.plot.show(ui, scene, link, message, path),
                    None => drop(ui.label(theme::remark(
                        "No field can be read in it, so this is what its bytes do.",
                    ))),
                }
                // JSON's bytes are all text, and its fields move about, so their map would say nothing.
                if !listing.in_json.contains(message) {
                    bytes.show_map(
                        ui,
                        scene,
                        link,
                        Some(message.clone()).filter(|it| !row_of(it).starts_with('(')),
                    );
                }
            }
            _ => {
                if !rows.is_empty() {
                    show_table(ui, scene, &rows, focus.message.is_none());
                }
                listing
                    .remarks
                    .iter()
                    .for_each(|it| drop(ui.label(theme::remark(it))));
            }
        }
    }
}
