//! Where each pane goes.

use egui::{Rect, Ui, vec2};

use super::panes::{
    filter_box::FilterBox, graph::Graph, inspector::Inspector, lists::Lists, overview::Overview,
};
use super::panes::{timeline::Timeline, topology::TopologyPane, warnings};
use super::scene::Scene;
use super::settings::Layout;
use super::state::{Change, Tab};
use super::tabs::Tabs;
use super::widgets::{self, GAP, split};

/// The panes' own state, which lasts as long as the capture is open.
#[derive(Default)]
pub struct Workbench {
    /// Counts captures, so that none inherits the last one's scroll positions and column widths.
    serial: u64,
    pub filter: FilterBox,
    pub tabs: Tabs,
    overview: Overview,
    topology: TopologyPane,
    graph: Graph,
    timeline: Timeline,
    lists: Lists,
    inspector: Inspector,
}

/// What the tutorial points at.
pub struct PaneRects {
    pub verdict: Rect,
    pub overview: Rect,
    pub topology: Rect,
    pub hosts: Rect,
    pub warnings: Rect,
    pub centre: Rect,
    pub graph: Rect,
    pub lists: Rect,
}

/// The top bar, the panes and the status bar.
pub fn bands(window: Rect) -> [Rect; 3] {
    let (top, rest) = window
        .shrink2(vec2(GAP, 0.0))
        .split_top_bottom_at_y(window.top() + 40.0);
    let (middle, bottom) = rest.split_top_bottom_at_y(window.bottom() - 26.0);
    [top, middle, bottom]
}

fn cut(rect: Rect, height: f32) -> (Rect, Rect) {
    (
        rect.with_max_y(rect.top() + height),
        rect.with_min_y(rect.top() + height + GAP),
    )
}

impl Workbench {
    pub fn successor(&self) -> Self {
        Self {
            serial: self.serial + 1,
            ..Self::default()
        }
    }

    pub fn show(
        &mut self,
        ui: &mut Ui,
        rect: Rect,
        scene: &Scene,
        layout: &mut Layout,
        verdict: Rect,
    ) -> PaneRects {
        let ui = &mut ui.new_child(egui::UiBuilder::new().id_salt(self.serial).max_rect(rect));
        let (overview, rest) = cut(rect, 46.0);
        let (left, rest) = split(ui, "left", rest, true, &mut layout.left, [240.0, 700.0]);
        let (middle, right) = split(ui, "centre", rest, true, &mut layout.centre, [460.0, 240.0]);
        let (topology, hosts) = split(
            ui,
            "topology",
            left,
            false,
            &mut layout.topology,
            [120.0, 90.0],
        );
        let (warnings, inspector) = split(
            ui,
            "warnings",
            right,
            false,
            &mut layout.warnings,
            [100.0, 100.0],
        );
        let (strip, centre) = cut(middle, 30.0);
        widgets::card(ui, strip, "Views", |ui| {
            let ui = &mut ui.new_child(
                egui::UiBuilder::new()
                    .max_rect(strip.shrink2(vec2(12.0, 0.0)))
                    .layout(egui::Layout::left_to_right(egui::Align::Center)),
            );
            if let Some(tab) = widgets::tabs(ui, scene.state.tab, &Tab::ALL) {
                scene.act(Change::ShowTab(tab));
            }
        });

        let mut pointed = None;
        let (mut graph, mut lists) = (centre, centre);
        widgets::card(ui, overview, "Overview", |ui| {
            self.overview.show(ui, overview, scene)
        });
        widgets::card(ui, topology, "Topology pane", |ui| {
            self.topology.show(ui, scene)
        });
        widgets::card(ui, hosts, "Hosts pane", |ui| {
            self.lists.show_hosts(ui, scene)
        });
        if scene.state.tab == Tab::Traffic {
            let (rest, timeline);
            (graph, rest) = split(
                ui,
                "graph",
                centre,
                false,
                &mut layout.graph,
                [110.0, 200.0],
            );
            (timeline, lists) = split(
                ui,
                "timeline",
                rest,
                false,
                &mut layout.timeline,
                [90.0, 100.0],
            );
            pointed = widgets::card(ui, graph, "Graph pane", |ui| self.graph.show(ui, scene));
            pointed = widgets::card(ui, timeline, "Timeline pane", |ui| {
                self.timeline.show(ui, scene)
            })
            .or(pointed);
            widgets::card(ui, lists, "Tables", |ui| self.lists.show(ui, scene));
        } else {
            widgets::card(ui, centre, "View", |ui| self.tabs.show(ui, scene));
        }
        widgets::card(ui, warnings, "Warnings pane", |ui| {
            warnings::show(ui, scene)
        });
        widgets::card(ui, inspector, "Inspector", |ui| {
            self.inspector.show(ui, scene)
        });
        if pointed != scene.state.cursor {
            scene.act(Change::Point(pointed));
        }
        PaneRects {
            verdict,
            overview,
            topology,
            hosts,
            warnings,
            centre,
            graph,
            lists,
        }
    }
}
