//! Who talks to whom: what to draw, and how it answers the pointer.

mod picture;

use std::collections::HashMap;
use std::sync::Arc;

use egui::{Pos2, Rect, Ui, Vec2, vec2};
use picture::{Picture, Target};

use crate::analysis::Analysis;
use crate::base::show;
use crate::base::units::{MILLISECOND, Nanos, SECOND, TimeRange};
use crate::game::HostId;
use crate::gui::action::{Action, Prompt};
use crate::gui::jobs::{ByAddress, Latest};
use crate::gui::keyboard;
use crate::gui::scene::Scene;
use crate::gui::state::{Selection, ViewChange, stepped};
use crate::gui::widgets::{self, tooltip};
use crate::metrics::Direction;
use crate::render::topology::Topology;
use crate::rules::Severity;

/// A topology, with what its picture needs besides.
pub(crate) struct Map {
    analysis: ByAddress<Analysis>,
    topology: Topology,
    /// For each host with warnings, how many entries name it and the worst of them.
    badges: HashMap<HostId, (usize, Severity)>,
    /// The rate that gets the widest line. It holds still during playback.
    busiest: f64,
}

/// The pane that shows who talks to whom.
#[derive(Default)]
pub(crate) struct TopologyPane {
    shows_others: bool,
    pan: Vec2,
    /// The natural logarithm of the magnification.
    zoom: f32,
    /// How far the user has dragged each host, before magnification.
    moved: HashMap<crate::headers::Endpoint, Vec2>,
    dragged: Option<HostId>,
    menu_target: Option<Target>,
    map: Latest<MapKey, Arc<Map>>,
}

/// Whether the others are shown, the selected host, and the moment of playback.
type MapKey = (ByAddress<Analysis>, bool, Option<HostId>, Option<Nanos>);

fn map(&(ref analysis, shows_others, focus, moment): &MapKey) -> Map {
    let mut topology = Topology::of(analysis, shows_others, focus);
    let busiest = topology
        .edges
        .iter()
        .flat_map(|edge| edge.kbit_s)
        .fold(1e-9, f64::max);
    if let Some(moment) = moment {
        let second = TimeRange::new(moment - SECOND + 1, moment);
        topology.measure(&analysis.study.measure(Some(second), analysis.shown.clone()));
    }
    let mut badges: HashMap<HostId, (usize, Severity)> = HashMap::new();
    for (_, group) in analysis.judgement.entries() {
        let blamed = |at: &usize| {
            let subject = analysis.judgement.findings[*at].subject;
            subject.hosts(analysis.game()).into_iter().flatten().next()
        };
        let hosts: std::collections::BTreeSet<_> =
            group.members.iter().filter_map(blamed).collect();
        for host in hosts {
            badges.entry(host).or_insert((0, group.severity)).0 += 1;
        }
    }
    Map {
        analysis: analysis.clone(),
        topology,
        badges,
        busiest,
    }
}

impl TopologyPane {
    pub(crate) fn show(&mut self, ui: &mut Ui, scene: &Scene) {
        let pane = ui.clip_rect();
        header(ui, scene);
        let focus = scene.state.selection.host(scene.judged);
        let moment = scene.state.playhead.map(|it| it - it % (100 * MILLISECOND));
        let key = (scene.judged.clone(), self.shows_others, focus, moment);
        let map = self
            .map
            .want_current(scene.jobs, "Drawing the topology", key, |key, _| {
                Ok(Arc::new(map(key)))
            });
        let is_current = |map: &&Arc<Map>| std::ptr::eq(map.analysis.game(), scene.game());
        let Some(map) = &map.filter(is_current).cloned() else {
            return;
        };
        if map.topology.nodes.is_empty() {
            return widgets::empty(
                ui,
                "There are no IP packets to show. The notes at the bottom may say why.",
            );
        }

        step_by_key(ui, &map.topology, scene);
        let (rect, footer) = ui
            .available_rect_before_wrap()
            .split_top_bottom_at_y(ui.max_rect().bottom() - 20.0);
        let response = widgets::picture(ui, rect, "Map of hosts");
        let picture = self.lay_out(map, rect, scene);

        let hovered = response
            .hover_pos()
            .and_then(|pointer| picture.target_at(pointer));
        picture.paint(ui, scene, hovered);
        self.pan_and_zoom(ui, &response, &picture, scene);

        let selection = |target: Target| match target {
            Target::Host(host) => Selection::Host(host),
            Target::Edge(link) => Selection::Link(link),
        };
        if response.clicked() {
            scene.act(ViewChange::Select(
                hovered.map_or(Selection::Nothing, selection),
            ));
        }
        if response.secondary_clicked() {
            self.menu_target = hovered;
        }
        hovered
            .filter(|_| !response.dragged())
            .inspect(|&target| tooltip(&response, |ui| describe(ui, target, scene.judged)));
        response.context_menu(|ui| menu(ui, self.menu_target, pane, scene));

        self.show_footer(&mut widgets::row(ui, footer), &map.topology, scene);
        if response.double_clicked() && hovered.is_none() {
            self.reset();
        }
    }

    fn reset(&mut self) {
        (self.pan, self.zoom, self.moved) = Default::default();
    }

    fn lay_out<'a>(&self, map: &'a Map, rect: Rect, scene: &Scene) -> Picture<'a> {
        let reach = (rect.size() / 2.0 - vec2(40.0, 52.0)).max(vec2(20.0, 20.0));
        let (middle, stretch) = picture::framing(&map.topology);
        let nodes = &map.topology.nodes;
        let is_flat = nodes.iter().all(|node| node.at[1].abs() < 0.01);
        let reach = if is_flat {
            Vec2::splat(reach.x.min(200.0))
        } else {
            reach.min(vec2(reach.y, reach.x) * 1.35)
        };
        let reach = reach * stretch * self.zoom.exp();
        let place = |node: &crate::render::topology::TopologyNode| {
            rect.center()
                + self.pan
                + (Vec2::from(node.at) - middle) * reach
                + self
                    .moved
                    .get(&scene.game().host(node.host).end)
                    .map_or(Vec2::ZERO, |moved| *moved * self.zoom.exp())
        };
        let places: Vec<Pos2> = map.topology.nodes.iter().map(place).collect();
        Picture {
            map,
            places,
            scale: reach.min_elem(),
            rect,
        }
    }

    fn pan_and_zoom(
        &mut self,
        ui: &Ui,
        response: &egui::Response,
        picture: &Picture,
        scene: &Scene,
    ) {
        if response.drag_started() {
            let pressed = ui
                .input(|input| input.pointer.press_origin())
                .and_then(|origin| picture.target_at(origin));
            self.dragged = match pressed {
                Some(Target::Host(host)) => Some(host),
                _ => None,
            };
        }
        match self
            .dragged
            .and_then(|host| scene.game().hosts.get(host.index()))
        {
            Some(host) => {
                *self.moved.entry(host.end).or_default() += response.drag_delta() / self.zoom.exp()
            }
            None => self.pan += response.drag_delta(),
        }
        if let Some(pointer) = response.hover_pos() {
            let zoom = (self.zoom
                + ui.input(|input| {
                    input.smooth_scroll_delta().y * 0.004 + input.zoom_delta().ln()
                }))
            .clamp(-1.0, 5.0);
            let from_centre = pointer - picture.rect.center();
            self.pan = from_centre + (self.pan - from_centre) * (zoom - self.zoom).exp();
            self.zoom = zoom;
        }
    }

    /// What is left out of the picture, and the ways to change that.
    fn show_footer(&mut self, ui: &mut Ui, topology: &Topology, scene: &Scene) {
        ui.style_mut().override_font_id = Some(crate::gui::theme::SMALL);
        let mut folded = topology.folded;
        if topology.folded_matches > 0 {
            folded = 0;
            let more = show::count(topology.folded_matches);
            ui.weak(format!("{more} more matches: select a host to see one"));
        }
        let can_unfold = scene.game().has_cast() && (folded > 0 || self.shows_others);
        let others = show::counted(folded, "other host");
        if can_unfold {
            self.shows_others ^= ui
                .small_button(if self.shows_others {
                    "Fold the others".to_owned()
                } else {
                    format!("{others} +")
                })
                .clicked();
        }
        if folded > 0 && (!can_unfold || self.shows_others) {
            ui.weak(format!("{} more in All hosts", show::count(folded)));
        }
        let is_moved = self.pan != Vec2::ZERO || self.zoom != 0.0 || !self.moved.is_empty();
        if is_moved && ui.small_button("Reset").clicked() {
            self.reset();
        }
    }
}

fn header(ui: &mut Ui, scene: &Scene) {
    widgets::pane_header(ui, widgets::titled("Topology"), |ui| {
        let verb = if scene.state.is_playing {
            "Pause"
        } else {
            "Play"
        };
        let hint = "Play the capture back (Space)";
        scene.on_click(ui.button(verb).on_hover_text(hint), ViewChange::TogglePlay);
        match scene.state.playhead {
            Some(time) => {
                scene.on_click(ui.button("Stop"), ViewChange::Seek(None));
                ui.weak(scene.clock.time(time, 1))
            }
            None if ui.available_width() < 200.0 => ui.weak("kbit/s"),
            None => match scene.game().architecture {
                Some(architecture) => ui.weak(format!("{architecture} · kbit/s")),
                None => ui.weak("no game found · kbit/s"),
            },
        };
    });
}

fn describe(ui: &mut Ui, target: Target, analysis: &Analysis) {
    let game = analysis.game();
    let rates = |traffic: &crate::metrics::Traffic| {
        format!(
            "{} kbit/s, peak {}, {} pkt/s",
            show::decimal(traffic.kbit_s()),
            show::decimal(traffic.peak_kbit_s()),
            show::decimal(traffic.pkt_s())
        )
    };
    match target {
        Target::Host(host) => {
            ui.label(crate::gui::theme::title(game.name(host)));
            let known = game.host(host);
            ui.weak(format!("{}, {}", known.role.name(), known.end));
            for (word, direction) in [("Out", Direction::Out), ("In", Direction::In)] {
                let traffic = analysis.rates.host(host, direction);
                ui.label(format!("{word}: {}", rates(&traffic)));
            }
        }
        Target::Edge(link) => {
            for link in analysis.capture().conversation_of(link).links() {
                let health = analysis.health(link);
                let facts = [
                    Some(game.route(link).class.name().to_owned()),
                    health
                        .tick
                        .map(|tick| format!("{} Hz", show::brief(tick.hz))),
                    health
                        .loss_share()
                        .map(|loss| format!("{} lost", show::percent(loss))),
                    health
                        .rtt_ms
                        .map(|rtt| format!("round trip {} ms", show::brief(rtt))),
                ];
                ui.label(crate::gui::theme::title(game.link_name(link)));
                ui.label(rates(analysis.rates.link(link)));
                ui.weak(facts.into_iter().flatten().collect::<Vec<_>>().join(", "));
            }
        }
    }
}

fn menu(ui: &mut Ui, target: Option<Target>, pane: Rect, scene: &Scene) {
    match target {
        Some(Target::Host(host)) => {
            widgets::filter_items(ui, scene, "this host", &scene.host_filter("host", host));
            widgets::copy_item(ui, "Copy the address", || {
                scene.game().host(host).end.to_string()
            });
            scene.on_click(ui.button("Rename…"), Prompt::HostName(host));
        }
        Some(Target::Edge(link)) => {
            widgets::filter_items(ui, scene, "this link", &scene.link_filter(link))
        }
        None => {}
    }
    scene.on_click(ui.button("Save as an image…"), Action::SaveImage(pane));
}

fn step_by_key(ui: &Ui, topology: &Topology, scene: &Scene) {
    if !keyboard::is_in_focused_pane(ui) {
        return;
    }
    let nodes = &topology.nodes;
    let step = keyboard::row_steps(ui, 1).signum() as isize;
    let current = nodes
        .iter()
        .position(|node| scene.state.selection == Selection::Host(node.host));
    if let Some(next) = stepped(current, step, nodes.len()).filter(|_| step != 0) {
        scene.act(ViewChange::Select(Selection::Host(nodes[next].host)));
    }
}
