//! The panes of an open capture, each in its place.

use egui::{Rect, Ui, vec2};

use super::arrangement::{self, Arrangement, cut};
use super::keyboard;
use super::layout::{Pane, PaneLayout};
use super::panes::{
    filter_box::FilterBox, graph::Graph, inspector::Inspector, lists::Lists, overview::Overview,
};
use super::panes::{frame, summary::Summary, timeline::Timeline, topology::TopologyPane, warnings};
use super::scene::Scene;
use super::state::{Tab, ViewChange};
use super::tabs::Tabs;
use super::widgets::{self, GAP};
use crate::base::units::Nanos;

/// The panes' own state, which lasts as long as the capture is open.
#[derive(Default)]
pub(super) struct Workbench {
    /// Counts captures, so that none inherits the last one's scroll positions and column widths.
    serial: u64,
    /// The layout of this capture alone, if it has one. `None` until the first frame has decided.
    own_layout: Option<Option<PaneLayout>>,
    pub filter: FilterBox,
    pub tabs: Tabs,
    summary: Summary,
    overview: Overview,
    topology: TopologyPane,
    pub graph: Graph,
    timeline: Timeline,
    lists: Lists,
    inspector: Inspector,
}

/// What the tutorial points at.
pub(super) struct PaneRects {
    pub summary: Rect,
    pub overview: Rect,
    panes: Vec<(Pane, Rect, bool)>,
}

impl PaneRects {
    /// For a pane that is not shown, the one that covers it.
    pub(super) fn of(&self, pane: Pane) -> Rect {
        let find = |pane: Pane| self.panes.iter().find(|placed| placed.0 == pane);
        find(pane)
            .or(find(Pane::Graph))
            .or(self.panes.first())
            .map_or(self.summary, |placed| placed.1)
    }
}

/// The top bar, the panes and the status bar.
pub(super) fn bands(window: Rect) -> [Rect; 3] {
    let (top, rest) = window
        .shrink2(vec2(GAP, 0.0))
        .split_top_bottom_at_y(window.top() + 36.0);
    let (middle, bottom) = rest.split_top_bottom_at_y(window.bottom() - 24.0);
    [top, middle, bottom]
}

impl Workbench {
    pub(super) fn successor(&self) -> Self {
        Self {
            serial: self.serial + 1,
            ..Self::default()
        }
    }

    /// The layout in use: this capture's own, or else the remembered one.
    pub(super) fn layout<'a>(&'a mut self, remembered: &'a mut PaneLayout) -> &'a mut PaneLayout {
        self.own_layout
            .as_mut()
            .and_then(Option::as_mut)
            .unwrap_or(remembered)
    }

    pub(super) fn drop_own_layout(&mut self) {
        self.own_layout = Some(None);
    }

    pub(super) fn show(
        &mut self,
        ui: &mut Ui,
        rect: Rect,
        scene: &Scene,
        remembered: &mut PaneLayout,
    ) -> PaneRects {
        let ui = &mut ui.new_child(egui::UiBuilder::new().id_salt(self.serial).max_rect(rect));
        self.own_layout.get_or_insert_with(|| {
            (*remembered == PaneLayout::default() && arrangement::is_sparse(scene))
                .then(PaneLayout::sparse)
        });
        let (summary, rest) = cut(rect, 36.0);
        let (overview, rest) = cut(rest, 42.0);
        widgets::card(ui, summary, "Summary", |ui| {
            widgets::fade_if(ui, "pane", scene.is_judging());
            self.summary.show(ui, summary, scene);
        });
        widgets::card(ui, overview, "Overview", |ui| {
            self.overview.show(ui, overview, scene)
        });

        let Arrangement { mut tabs, panes } =
            arrangement::arrange(ui, rest, self.layout(remembered), scene);
        let mut pointed = None;

        for &(pane, rect, is_folded) in &panes {
            // In reading order, which is also that of the Tab key.
            if let Some(strip) = tabs.take_if(|_| pane.is_central()) {
                show_tabs(ui, strip, scene);
            }
            let is_tab = pane == Pane::Graph && scene.state.tab != Tab::Traffic;
            let name = if is_tab { "View" } else { pane.name() };
            widgets::card(ui, rect, &format!("{name} pane"), |ui| {
                keyboard::enter_pane(ui, scene.state.pane() == pane);
                let frame = frame::PaneFrame {
                    pane,
                    name,
                    is_folded,
                    can_fold: !is_tab,
                };
                frame::show(ui, rect, frame, scene);
                if !is_folded {
                    pointed = self.show_pane(ui, pane, is_tab, scene).or(pointed);
                }
            });
        }
        keyboard::enter_pane(ui, false);
        if pointed != scene.state.cursor {
            scene.act(ViewChange::Point(pointed));
        }
        PaneRects {
            summary,
            overview,
            panes,
        }
    }

    /// Returns the time under the pointer.
    fn show_pane(&mut self, ui: &mut Ui, pane: Pane, is_tab: bool, scene: &Scene) -> Option<Nanos> {
        let is_stale = match pane {
            Pane::Graph if !is_tab => scene.is_filtering(),
            Pane::Timeline => {
                scene.is_filtering() || scene.is_judging() && scene.measured.shown.is_some()
            }
            Pane::Hosts => scene.is_measuring,
            _ => scene.is_judging(),
        };
        widgets::fade_if(ui, "pane", is_stale);
        match pane {
            Pane::Graph if is_tab => self.tabs.show(ui, scene),
            Pane::Graph => return self.graph.show(ui, scene),
            Pane::Timeline => return self.timeline.show(ui, scene),
            Pane::Tables => self.lists.show(ui, scene),
            Pane::Warnings => warnings::show(ui, scene),
            Pane::Inspector => self.inspector.show(ui, scene),
            Pane::Topology => self.topology.show(ui, scene),
            Pane::Hosts => self.lists.show_hosts(ui, scene),
        }
        None
    }
}

fn show_tabs(ui: &mut Ui, strip: Rect, scene: &Scene) {
    widgets::card(ui, strip, "Views", |ui| {
        let row = &mut widgets::row(ui, strip.shrink2(vec2(12.0, 0.0)));
        let open_tool = Tab::TOOLS.into_iter().filter(|it| it.0 == scene.state.tab);
        let tabs: Vec<_> = Tab::ALL.into_iter().chain(open_tool).collect();
        if let Some(tab) = widgets::tabs(row, scene.state.tab, &tabs) {
            scene.act(ViewChange::ShowTab(tab));
        }
    });
}
