//! The tables: hosts, links and ranges. Packets have a file of their own.

mod packets;

use std::sync::Arc;

use egui::Ui;

use crate::analysis::{Analysis, Measurement, RangeSummary};
use crate::capture::LinkId;
use crate::game::HostId;
use crate::gui::action::{Action, Prompt};
use crate::gui::jobs::{ByAddress, Latest};
use crate::gui::keyboard;
use crate::gui::scene::Scene;
use crate::gui::state::{List, Selection, ViewChange};
use crate::gui::widgets::table::{Sort, TableWidget, order};
use crate::gui::widgets::{self, chip, empty};
use crate::page::tables::{self, LatestFigures, TableColumn};
use crate::render;
use crate::render::Cell;

/// Hosts or links, in an order that is worked out in the background.
#[derive(Default)]
struct Sorted {
    sort: Sort,
    rows: Latest<RowsKey, Arc<TableRows>>,
}

/// With the selection that narrows the table, if one does.
type RowsKey = (ColumnsKey, Sort, Option<Selection>);

/// Which table it is, with what its cells come from.
#[derive(Clone, PartialEq)]
enum ColumnsKey {
    /// With whether it counts packets.
    Brief(ByAddress<Measurement>, ByAddress<Analysis>, bool),
    Hosts(ByAddress<Analysis>),
    Links(ByAddress<Analysis>),
}

/// The same column, with a sign on each guess that is weak or was corrected.
fn marked<Id>(
    mut columns: Vec<TableColumn<Id>>,
    header: &str,
    cell: fn(&Analysis, Id) -> Cell,
) -> Vec<TableColumn<Id>> {
    columns
        .iter_mut()
        .filter(|column| column.header == header)
        .for_each(|column| column.cell = cell);
    columns
}

impl ColumnsKey {
    /// The headers of those that are folded away last.
    fn keeps(&self) -> &'static [&'static str] {
        match self {
            Self::Brief(_, judged, _) => match judged.first_over_budget() {
                Some(_) => &["Name", "Budget", "Peak", "RTT", "Loss", "Out", "In"],
                None => &["Name", "Out", "In", "RTT", "Loss", "Budget"],
            },
            Self::Hosts(_) => &[
                "Host",
                "Of\nbudget",
                "Out\nkbit/s",
                "In\nkbit/s",
                "Role",
                "RTT\nms",
                "Address",
                "Peak out\nkbit/s",
                "Peak in\nkbit/s",
            ],
            Self::Links(_) => &["From", "To", "Mean\nkbit/s", "Loss", "RTT\nms"],
        }
    }
}

struct TableRows {
    headers: Vec<String>,
    /// What each row stands for.
    subjects: Vec<Selection>,
    cells: Box<dyn Fn(usize) -> Vec<Cell> + Send + Sync>,
}

impl TableRows {
    fn new<Id: Copy + Send + Sync + 'static, Of: Send + Sync + 'static>(
        analysis: ByAddress<Of>,
        columns: Vec<TableColumn<Id, Of>>,
        mut ids: Vec<Id>,
        sort: Sort,
        subject: fn(Id) -> Selection,
    ) -> Self {
        if let Some((column, is_descending)) = sort
            && let Some(column) = columns.get(column)
        {
            let mut keyed: Vec<(Cell, Id)> = ids
                .iter()
                .map(|&id| ((column.cell)(&analysis, id), id))
                .collect();

            keyed.sort_by(|(a, _), (b, _)| order(a, b, is_descending));
            ids = keyed.into_iter().map(|(_, id)| id).collect();
        }
        Self {
            headers: columns.iter().map(|it| it.header.to_owned()).collect(),
            subjects: ids.iter().copied().map(subject).collect(),
            cells: Box::new(move |row| {
                let cell = |column: &TableColumn<Id, Of>| (column.cell)(&analysis, ids[row]);
                columns.iter().map(cell).collect()
            }),
        }
    }
}

fn rows(&(ref columns, sort, narrowed): &RowsKey) -> TableRows {
    match columns {
        ColumnsKey::Brief(measured, judged, counts_packets) => {
            let columns = if *counts_packets {
                tables::PACKETS_IN_BRIEF
            } else {
                tables::BANDWIDTH_IN_BRIEF
            };
            let both = ByAddress::new(LatestFigures {
                rates: measured.0.clone(),
                judged: judged.0.clone(),
            });
            let listed = if measured.game().has_cast() {
                measured.cast().collect()
            } else {
                hosts(measured)
            };
            TableRows::new(both, columns.to_vec(), listed, sort, Selection::Host)
        }
        ColumnsKey::Hosts(it) => {
            let columns = tables::host_columns(it, tables::HOSTS);
            let columns = marked(columns, "Role", |it, host| {
                let game = it.game();
                Cell::Text(game.host_confidence(host).mark(game.host(host).role.name()))
            });
            TableRows::new(it.clone(), columns, hosts(it), sort, Selection::Host)
        }
        ColumnsKey::Links(it) => {
            let columns = tables::link_columns(it, tables::LINKS);
            let columns = marked(columns, "Class", |it, link| {
                let confidence = it.game().link_confidence(it.capture(), link);
                Cell::Text(confidence.mark(it.game().route(link).class.name()))
            });
            let links = links(it, narrowed);
            TableRows::new(it.clone(), columns, links, sort, Selection::Link)
        }
    }
}

fn hosts(measured: &Measurement) -> Vec<HostId> {
    measured.cast().chain(measured.bystanders()).collect()
}

/// Game and voice, and then the rest with the busiest first.
fn links(measured: &Measurement, narrowed: Option<Selection>) -> Vec<LinkId> {
    let is_other = |link: &LinkId| !measured.game().route(*link).class.is_judged();
    let mut rest: Vec<_> = measured.links().filter(is_other).collect();
    rest.sort_by_key(|&link| std::cmp::Reverse(measured.rates.link(link).ip_bytes));
    let mut links = [measured.judged_links(), rest].concat();
    links.retain(|&link| narrowed.is_none_or(|selection| selection.covers(measured, link)));
    links
}

impl Sorted {
    fn show(&mut self, ui: &mut Ui, name: &str, columns: ColumnsKey, scene: &Scene) {
        let (selection, is_links) = (
            scene.state.selection,
            matches!(columns, ColumnsKey::Links(_)),
        );
        let narrowed = Some(selection).filter(|it| is_links && matches!(it, Selection::Host(_)));
        let key = (columns.clone(), self.sort, narrowed);
        let rows = self
            .rows
            .want_current(scene.jobs, "Sorting", key, |key, _| Ok(Arc::new(rows(key))));
        let Some(rows) = rows.cloned() else { return };
        widgets::fade_if(ui, "rows", self.rows.is_working());
        if rows.subjects.is_empty() {
            return empty(ui, "No IP packets match the range and the filter.");
        }

        let menu = |ui: &mut Ui, row: usize, _: usize| match rows.subjects[row] {
            Selection::Host(host) if host.index() < scene.game().hosts.len() => {
                widgets::filter_items(ui, scene, "this host", &scene.host_filter("host", host));
                scene.on_click(ui.button("Rename…"), Prompt::HostName(host));
            }
            Selection::Link(link) => {
                widgets::filter_items(ui, scene, "this link", &scene.link_filter(link))
            }
            _ => {}
        };
        let shared = rows.clone();
        let row = move |row: usize| (shared.cells)(row);
        let selected = match selection {
            Selection::Nothing => None,
            _ => rows.subjects.iter().position(|&it| it == selection),
        };
        let table = TableWidget {
            selected,
            sort: Some(&mut self.sort),
            keeps: columns.keeps(),
            takes_keys: keyboard::is_in_focused_pane(ui),
            menu: Some(&menu),
            ..TableWidget::new(name, rows.headers.clone(), rows.subjects.len(), row)
        };
        if let Some(row) = table.show(ui, scene) {
            scene.act(ViewChange::Select(if selected == Some(row) {
                Selection::Nothing
            } else {
                rows.subjects[row]
            }));
        }
    }
}

/// The state of all tables.
#[derive(Default)]
pub(crate) struct Lists {
    counts_packets: bool,
    brief: Sorted,
    hosts: Sorted,
    links: Sorted,
    packets: packets::PacketList,
    ranges: Latest<ByAddress<Analysis>, (Vec<RangeSummary>, render::Table)>,
}

impl Lists {
    /// The short table beside the topology.
    pub(crate) fn show_hosts(&mut self, ui: &mut Ui, scene: &Scene) {
        widgets::pane_header(ui, widgets::titled("Hosts"), |ui| {
            let units = [(false, "kbit/s"), (true, "pkt/s")];
            widgets::choice(ui, &mut self.counts_packets, &units);
            ui.weak("IP bytes").on_hover_text(
                "Game and voice alone. All hosts has the rest. Means are over each host's own time in the range. \
                 The peak is the busiest second of play, in the direction that is nearer to its budget. \
                 RTT is in ms, and loss is that of a player's worst link.",
            );
        });
        let columns = ColumnsKey::Brief(
            scene.measured.clone(),
            scene.judged.clone(),
            self.counts_packets,
        );
        self.brief.show(ui, "Hosts", columns, scene);
    }

    pub(crate) fn show(&mut self, ui: &mut Ui, scene: &Scene) {
        let state = scene.state;
        let tabs = |ui: &mut Ui| {
            widgets::tabs(ui, state.list, &List::ALL)
                .into_iter()
                .for_each(|list| scene.act(ViewChange::ShowList(list)))
        };
        widgets::pane_header(ui, tabs, |ui| {
            let is_narrowed = match state.list {
                List::Packets => true,
                List::Links => matches!(state.selection, Selection::Host(_)),
                List::Hosts | List::Ranges => false,
            };
            let blaming = state
                .open_warning(scene.judged)
                .filter(|_| state.lists_blamed && state.list == List::Packets);
            let narrowing = blaming
                .map(|(group, _)| group.rule.title.to_owned())
                .or(state.selection.name(scene.judged));
            if narrowing.filter(|_| is_narrowed).is_some_and(|name| {
                chip(ui, &name, "The table holds only these. Click to see all.")
            }) {
                scene.act(ViewChange::Select(Selection::Nothing));
            }
            if state.list == List::Packets && ui.available_width() > 450.0 {
                ui.weak(crate::base::show::counted(self.packets.rows, "IP packet"));
            }
        });
        let judged = scene.judged.clone();
        match state.list {
            List::Packets => self.packets.show(ui, scene),
            List::Links => self
                .links
                .show(ui, "Links", ColumnsKey::Links(judged), scene),
            List::Hosts => self
                .hosts
                .show(ui, "All hosts", ColumnsKey::Hosts(judged), scene),
            List::Ranges => self.show_ranges(ui, scene),
        }
    }

    fn show_ranges(&mut self, ui: &mut Ui, scene: &Scene) {
        self.ranges.want(
            scene.jobs,
            "Measuring the ranges",
            scene.judged.clone(),
            |analysis, progress| {
                let ranges = analysis.named_ranges(progress)?;
                let table = tables::ranges(analysis, &ranges);
                Ok((ranges, table))
            },
        );
        let Some((ranges, table)) = self.ranges.value() else {
            return empty(ui, self.ranges.error().unwrap_or("Working…"));
        };
        if ranges.is_empty() {
            return empty(
                ui,
                "Drag across the strip at the top, then click Name. Named ranges, such as lobby and battle, stand side by side here and in the report.",
            );
        }
        let menu = |ui: &mut Ui, row: usize, _: usize| {
            if ui.button("Remove the range").clicked() {
                scene.act(Action::RemoveRange(ranges[row].name.clone()));
            }
        };
        let selected = ranges
            .iter()
            .position(|named| Some(named.range) == scene.state.range);
        let table = TableWidget {
            selected,
            takes_keys: keyboard::is_in_focused_pane(ui),
            menu: Some(&menu),
            ..TableWidget::of("Ranges", table)
        };
        if let Some(row) = table.show(ui, scene) {
            let range = Some(ranges[row].range).filter(|_| selected != Some(row));
            scene.act(ViewChange::Frame(range));
        }
    }
}
