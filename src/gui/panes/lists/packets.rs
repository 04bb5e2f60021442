//! The packet list.

use std::collections::BTreeSet;
use std::sync::Arc;

use egui::Ui;
use rayon::slice::ParallelSliceMut;

use crate::analysis::{Analysis, Measurement};
use crate::base::progress::{Cancelled, Progress};
use crate::base::show;
use crate::base::units::{Nanos, millis};
use crate::capture::{Capture, LinkId, Packet, PacketId};
use crate::gui::clock::TimeFormat;
use crate::gui::export;
use crate::gui::jobs::{ByAddress, Latest};
use crate::gui::layout::Pane;
use crate::gui::scene::{Scene, listed_packets};
use crate::gui::state::{Selection, ViewChange};
use crate::gui::widgets::table::{Sort, TableWidget};
use crate::gui::widgets::{empty, fade_if, filter_items};
use crate::metrics::{PacketSet, Scope};
use crate::page::packet::packet_remarks;
use crate::page::tables::host_cell;
use crate::render::Cell;

const HEADERS: [&str; 8] = [
    "No.", "Time", "From", "To", "Protocol", "Payload", "Gap ms", "Info",
];

#[derive(Clone)]
struct PacketListing {
    analysis: ByAddress<Measurement>,
    /// `None` where the filter alone decides.
    narrowed: Option<Arc<PacketSet>>,
    /// `None` for the order of time.
    sorted: Option<Arc<[PacketId]>>,
}

impl PacketListing {
    fn scope(&self) -> Scope<'_> {
        Scope {
            shown: self.narrowed.as_deref().or(self.analysis.scope().shown),
            ..self.analysis.scope()
        }
    }

    fn id(&self, row: usize) -> PacketId {
        self.sorted.as_ref().map_or_else(
            || self.scope().packet_at(row).unwrap_or_default(),
            |sorted| sorted[row],
        )
    }

    /// `sort` is a position among the headers.
    fn sort(
        &mut self,
        (column, is_descending): (usize, bool),
        progress: &Progress,
    ) -> Result<(), Cancelled> {
        let (capture, game) = (self.analysis.capture(), self.analysis.game());
        let protocols: Vec<String> = LinkId::first(capture.links.len())
            .map(|link| capture.protocol_name(link))
            .collect();
        let ranks: BTreeSet<&String> = protocols.iter().collect();
        let rank_of: Vec<usize> = protocols
            .iter()
            .map(|name| ranks.range::<&String, _>(..name).count())
            .collect();
        let key = |packet: Packet| match HEADERS[column] {
            "No." => capture.number(packet.id).unwrap_or(0).into(),
            "From" => game.route(packet.link).from.index() as i64,
            "To" => game.route(packet.link).to.index() as i64,
            "Protocol" => rank_of[packet.link.index()] as i64,
            "Payload" => packet.payload_len().into(),
            "Gap ms" => gap(capture, &packet).unwrap_or(-1),
            // Those with something to remark on come first.
            "Info" => -i64::from(packet.delivery().lost) * 256 - i64::from(packet.marks().bits()),
            _ => packet.time,
        };
        let sign = if is_descending { -1 } else { 1 };
        let packets = self.scope().packets();
        let mut keyed: Vec<_> = packets.map(|it| (sign * key(it), it.id)).collect();
        progress.check()?;
        keyed.par_sort_unstable();
        self.sorted = Some(keyed.into_iter().map(|(_, id)| id).collect());
        Ok(())
    }

    fn cells(&self, row: usize, clock: &TimeFormat) -> Vec<Cell> {
        let (analysis, id) = (&*self.analysis, self.id(row));
        let (capture, packet) = (analysis.capture(), analysis.capture().packet(id));
        let route = analysis.game().route(packet.link);
        vec![
            Cell::Figure(capture.number(id).unwrap_or(0).into(), 0),
            Cell::Figures(capture.epoch.map_or(show::NOT_MEASURED.to_owned(), |_| {
                clock.time(packet.time, 4)
            })),
            host_cell(analysis, route.from),
            host_cell(analysis, route.to),
            Cell::Text(capture.protocol_name(packet.link)),
            Cell::count(packet.payload_len()),
            Cell::decimal(gap(capture, &packet).map(millis)),
            Cell::Text(packet_remarks(capture, &packet).join(", ")),
        ]
    }
}

/// Since the packet before it on its link.
fn gap(capture: &Capture, packet: &Packet) -> Option<Nanos> {
    let siblings = capture.packets_of(packet.link);
    let before = siblings.position_of(packet.id).checked_sub(1)?;
    Some(packet.time - siblings.at(before).time)
}

/// The table of packets.
#[derive(Default)]
pub(super) struct PacketList {
    narrowed: Latest<(ByAddress<Analysis>, Selection, Vec<usize>, Sort), PacketListing>,
    sort: Sort,
    /// The selected packet's row when it was last looked for, since a search of a sorted list takes a while.
    found: usize,
    pub rows: usize,
}

impl PacketList {
    pub(super) fn show(&mut self, ui: &mut Ui, scene: &Scene) {
        let all = PacketListing {
            analysis: scene.measured.clone(),
            narrowed: None,
            sorted: None,
        };
        let listing = if scene.state.selection == Selection::Nothing && self.sort.is_none() {
            all
        } else {
            let key = (
                scene.judged.clone(),
                scene.state.selection,
                export::blaming(scene),
                self.sort,
            );
            let narrowed = self.narrowed.want_current(
                scene.jobs,
                "Listing packets",
                key,
                |(analysis, selection, blaming, sort), progress| {
                    let listed = listed_packets(analysis, *selection, blaming, progress)?;
                    let mut listing = PacketListing {
                        analysis: ByAddress(analysis.measurement.clone()),
                        narrowed: Some(Arc::new(listed)),
                        sorted: None,
                    };
                    sort.map(|sort| listing.sort(sort, progress)).transpose()?;
                    Ok(listing)
                },
            );
            let listing = narrowed.cloned().unwrap_or(all);
            fade_if(ui, "rows", self.narrowed.is_working());
            listing
        };
        let scope = listing.scope();
        self.rows = scope.packet_count();
        if self.rows == 0 {
            return empty(
                ui,
                "No packets match the range, the filter and the selection.",
            );
        }
        let near = scene.state.packet.map(|id| match &listing.sorted {
            Some(sorted) if sorted.get(self.found) == Some(&id) || !scope.shows(id) => {
                self.found.min(self.rows - 1)
            }
            Some(sorted) => sorted.iter().position(|&other| other == id).unwrap_or(0),
            None => scope.row_of(id),
        });
        self.found = near.unwrap_or(0);
        let selected =
            near.filter(|&row| row < self.rows && Some(listing.id(row)) == scene.state.packet);
        let tint = |row: usize| scene.colouring.of(listing.id(row));
        let menu =
            |ui: &mut Ui, row: usize, column: usize| menu(ui, listing.id(row), column, scene);
        let (shared, clock) = (listing.clone(), scene.clock.clone());
        let table = TableWidget::new(
            "Packets",
            HEADERS.map(str::to_owned).into(),
            self.rows,
            move |row| shared.cells(row, &clock),
        );
        if let Some(row) = (TableWidget {
            selected,
            tint: Some(&tint),
            near,
            sort: Some(&mut self.sort),
            keeps: &["No.", "Time", "From", "To", "Payload", "Info"],
            takes_keys: matches!(scene.state.pane(), Pane::Graph | Pane::Tables),
            shows_end: scene.jobs.is_following,
            menu: Some(&menu),
            ..table
        })
        .show(ui, scene)
        {
            scene.act(ViewChange::SelectPacket(listing.id(row)));
        }
    }
}

fn menu(ui: &mut Ui, id: PacketId, column: usize, scene: &Scene) {
    let packet = scene.capture().packet(id);
    let route = scene.game().route(packet.link);
    let (what, filter) = match HEADERS[column] {
        "No." => {
            let number = scene.capture().number(id).unwrap_or(0);
            ("packets from here on", format!("frame.number >= {number}"))
        }
        "Time" => {
            let time = crate::base::units::seconds(packet.time);
            (
                "packets from here on",
                format!("frame.time_relative >= {time:.9}"),
            )
        }
        "From" => ("this sender", scene.host_filter("host.src", route.from)),
        "To" => ("this receiver", scene.host_filter("host.dst", route.to)),
        "Protocol" => {
            let name = crate::filter::quoted(&scene.capture().protocol_name(packet.link));
            ("this protocol", format!("protocol == {name}"))
        }
        "Payload" => (
            "this size",
            format!("payload.len == {}", packet.payload_len()),
        ),
        _ => ("this link", scene.link_filter(packet.link)),
    };
    filter_items(ui, scene, what, &filter);
    if ui.button("Select its link").clicked() {
        scene.act(ViewChange::Select(Selection::Link(packet.link)));
    }
    if ui.button("Export the shown packets…").clicked() {
        scene.act(export::packets(scene));
    }
}
