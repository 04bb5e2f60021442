//! Paints the topology, with as much detail as there is room for.

use egui::{
    Align2, Color32, Mesh, Painter, Pos2, Rect, Role, Sense, Stroke, Ui, Vec2, WidgetInfo, vec2,
};

use super::Map;
use crate::base::show;
use crate::base::units::{MILLISECOND, Nanos, TimeRange};
use crate::capture::LinkId;
use crate::game::Confidence;
use crate::game::HostId;
use crate::gui::scene::Scene;
use crate::gui::state::Selection;
use crate::gui::theme::{self, Colours, colours};
use crate::gui::widgets::fitted;
use crate::render::topology::{Edge, Topology};

/// A part of the topology that can be pointed at.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Target {
    Host(HostId),
    /// By its busiest link.
    Edge(LinkId),
}

/// A topology laid out on the screen.
pub(super) struct Picture<'a> {
    pub map: &'a Map,
    /// Of each node.
    pub places: Vec<Pos2>,
    /// Points to one unit of the layout.
    pub scale: f32,
    pub rect: Rect,
}

/// The middle of the nodes, and the factor that makes them fill their pane.
pub(super) fn framing(topology: &Topology) -> (Vec2, f32) {
    let places: Vec<Pos2> = topology.nodes.iter().map(|node| node.at.into()).collect();
    let bounds = Rect::from_points(&places);
    let stretch = 2.0 / bounds.size().max_elem().max(1.4);
    (bounds.center().to_vec2(), stretch)
}

impl Picture<'_> {
    fn room(&self, node: usize) -> f32 {
        self.map.topology.nodes[node].room * self.scale
    }

    fn radius(&self, node: usize) -> f32 {
        (self.room(node) * 0.2)
            .max(if self.room(node) > 30.0 { 8.5 } else { 1.2 })
            .min(16.0)
    }

    pub(super) fn target_at(&self, pointer: Pos2) -> Option<Target> {
        let nearest = |a: &(f32, Target), b: &(f32, Target)| a.0.total_cmp(&b.0);
        let nodes = self.map.topology.nodes.iter().enumerate();
        let nodes = nodes.map(|(at, node)| {
            let distance = self.places[at].distance(pointer) - self.radius(at);
            (distance, Target::Host(node.host))
        });
        let edges = self.map.topology.edges.iter().map(|edge| {
            let [a, b] = edge.ends.map(|end| self.places[end]);
            let along = ((pointer - a).dot(b - a) / (b - a).length_sq().max(1e-3)).clamp(0.0, 1.0);
            (a.lerp(b, along).distance(pointer), Target::Edge(edge.link))
        });
        nodes
            .filter(|it| it.0 < 4.0)
            .min_by(nearest)
            .or_else(|| edges.filter(|it| it.0 < 7.0).min_by(nearest))
            .map(|it| it.1)
    }

    pub(super) fn paint(&self, ui: &Ui, scene: &Scene, hovered: Option<Target>) {
        let painter = ui.painter_at(self.rect.expand2(vec2(10.0, 0.0)));
        let colours = colours(ui);
        let topology = &self.map.topology;
        let focus = match (hovered, scene.state.selection) {
            (Some(Target::Host(host)), _) | (None, Selection::Host(host)) => {
                Some(Target::Host(host))
            }
            (Some(Target::Edge(link)), _) | (None, Selection::Link(link)) => {
                Some(Target::Edge(link))
            }
            (None, Selection::Nothing) => None,
        };
        let is_lit = |edge: &Edge| {
            let hosts = edge.ends.map(|end| topology.nodes[end].host);
            match focus {
                Some(Target::Host(host)) => hosts.contains(&host),
                Some(Target::Edge(link)) => {
                    let route = scene.game().route(link);
                    hosts.contains(&route.from) && hosts.contains(&route.to)
                }
                None => true,
            }
        };
        // Thousands of smooth lines would take longer than a frame.
        let mut crowd = Mesh::default();
        for edge in topology.edges.iter().filter(|edge| {
            Rect::from_two_pos(self.places[edge.ends[0]], self.places[edge.ends[1]])
                .intersects(self.rect)
        }) {
            let strength = match (is_lit(edge), focus) {
                (false, _) => 0.14,
                (true, None) if topology.edges.len() > 24 || !edge.is_judged => 0.45,
                (true, _) => 0.85,
            };
            self.paint_edge(&painter, &mut crowd, edge, strength, colours);
        }
        painter.add(crowd);
        if let Some(now) = scene.state.playhead {
            self.paint_packets(&painter, now, scene, colours);
        }
        let lit: Vec<&Edge> = topology
            .edges
            .iter()
            .filter(|edge| is_lit(edge) && (edge.is_judged || focus.is_some()))
            .collect();
        lit.iter()
            .filter(|_| lit.len() <= 8)
            .for_each(|edge| self.paint_rates(&painter, edge, colours));
        let visible = || {
            (0..topology.nodes.len())
                .filter(|&node| self.rect.expand(20.0).contains(self.places[node]))
        };
        visible().for_each(|node| self.paint_node(ui, &painter, node, scene));
        visible().for_each(|node| self.paint_name(&painter, node, scene, colours));
    }

    fn paint_edge(
        &self,
        painter: &Painter,
        crowd: &mut Mesh,
        edge: &Edge,
        strength: f32,
        colours: &Colours,
    ) {
        let ([a, b], topology) = (edge.ends.map(|end| self.places[end]), &self.map.topology);
        let across = (b - a).normalized().rot90();
        let widest = (self.room(edge.ends[0]).min(self.room(edge.ends[1]))
            / if topology.edges.len() > 24 {
                45.0
            } else {
                16.0
            })
        .clamp(0.3, 6.0);
        for (side, sign) in [(0, 1.0), (1, -1.0)]
            .into_iter()
            .filter(|&(side, _)| edge.kbit_s[side] != 0.0)
        {
            let width =
                0.6 + widest * (edge.kbit_s[side] / self.map.busiest).min(3.0).powf(0.75) as f32;
            let shift = across * sign * (width / 2.0 + widest / 6.0);
            let colour = colours
                .host(topology.nodes[edge.ends[side]].hue)
                .gamma_multiply(strength);
            if topology.edges.len() <= 600 {
                painter.line(vec![a + shift, b + shift], Stroke::new(width, colour));
            } else {
                let (first, half) = (crowd.vertices.len() as u32, across * width / 2.0);
                [a - half, a + half, b - half, b + half]
                    .into_iter()
                    .for_each(|corner| crowd.colored_vertex(corner + shift, colour));
                crowd.add_triangle(first, first + 1, first + 2);
                crowd.add_triangle(first + 1, first + 2, first + 3);
            }
        }
    }

    /// Each direction's rate, in its sender's colour.
    fn paint_rates(&self, painter: &Painter, edge: &Edge, colours: &Colours) {
        let [a, b] = edge.ends.map(|end| self.places[end]);
        let mut job = egui::text::LayoutJob::default();
        let mut add = |text: &str, colour: Color32| {
            job.append(text, 0.0, egui::TextFormat::simple(theme::SMALL, colour))
        };
        let rate = |side: usize| {
            if edge.kbit_s[side] >= 10.0 {
                show::brief(edge.kbit_s[side].round())
            } else {
                show::brief(edge.kbit_s[side])
            }
        };
        let colour = |side: usize| colours.host(self.map.topology.nodes[edge.ends[side]].hue);
        add(&rate(0), colour(0));
        add(" / ", colours.weak);
        add(&rate(1), colour(1));
        let text = painter.layout_job(job);
        // Off the middle, where the diagonals of a mesh cross.
        let along = if self.map.topology.edges.len() >= self.places.len() {
            0.68
        } else {
            0.54
        };
        let place = Rect::from_center_size(a.lerp(b, along), text.size());
        if a.distance(b) > 70.0 {
            painter.rect_filled(place.expand2(vec2(6.0, 1.5)), 8, colours.backdrop);
            painter.galley(place.min, text, colours.text);
        }
    }

    fn paint_node(&self, ui: &Ui, painter: &Painter, node: usize, scene: &Scene) {
        let host = self.map.topology.nodes[node].host;
        let place = self.places[node];
        let radius = self.radius(node);
        let colours = colours(ui);
        let is_active = scene.judged.rates.is_active(host);
        let strength = if is_active { 1.0 } else { 0.3 };
        let colour = colours
            .host(scene.game().hue(host))
            .gamma_multiply(strength);
        if scene.state.selection == Selection::Host(host) {
            painter.circle_filled(place, radius + 5.0, colour.gamma_multiply(0.3));
        }
        if radius < 4.0 {
            painter.circle_filled(place, radius, colour);
            return;
        }
        let fill = if scene.game().host(host).role.is_hub() {
            colours.pane.lerp_to_gamma(colour, 0.35)
        } else {
            colours.pane
        };
        let ring = Stroke::new((radius / 6.0).max(1.2), colour);
        let confidence = scene.game().host_confidence(host);
        let outline = match confidence {
            Confidence::Weak => Stroke::NONE,
            _ => ring,
        };
        painter.circle(place, radius, fill, outline);
        match confidence {
            Confidence::Firm => {}
            Confidence::Weak => {
                let around: Vec<Pos2> = (0_u8..=32)
                    .map(|step| {
                        place
                            + radius * Vec2::angled(f32::from(step) * std::f32::consts::TAU / 32.0)
                    })
                    .collect();
                painter.extend(egui::Shape::dashed_line(&around, ring, 4.0, 3.0));
            }
            Confidence::Corrected => drop(painter.add(crate::gui::widgets::icons::dot(
                place - Vec2::splat(radius * 0.75),
                colours.text,
                confidence,
            ))),
        }
        if self.places.len() <= 100 {
            let rect = Rect::from_center_size(place, Vec2::splat(radius));
            let response = ui.interact(rect, ui.scope_id().with(host), Sense::empty());
            let name = || format!("Node {}", scene.game().name(host));
            response.widget_info(|| WidgetInfo::labeled(Role::Image, true, name()));
        }
        if let Some(&(count, severity)) = self.map.badges.get(&host) {
            let centre = place + vec2(radius, -radius) * 0.75;
            let size = if radius >= 10.0 { 7.5 } else { radius * 0.45 };
            painter.circle_filled(centre, size, colours.severity(severity));
            if radius >= 10.0 {
                let font = theme::bold(10.0);
                painter.text(centre, Align2::CENTER_CENTER, count, font, colours.pane);
            }
        }
    }

    fn paint_name(&self, painter: &Painter, node: usize, scene: &Scene, colours: &Colours) {
        let (layout, room) = (&self.map.topology.nodes[node], self.room(node));
        if room < 15.0 {
            return;
        }
        let host = scene.game().host(layout.host);
        let (name, address) = (host.name(), host.end.to_string());
        if let Some(number) = name.strip_prefix("Player ").filter(|_| room < 60.0) {
            let (is_inside, font) = (self.radius(node) >= 7.5, egui::FontId::proportional(9.5));
            let down = if is_inside {
                0.0
            } else {
                self.radius(node) + 6.0
            };
            let at = self.places[node] + vec2(0.0, down);
            painter.text(at, Align2::CENTER_CENTER, number, font, colours.text);
            return;
        }
        if room < 30.0 {
            return;
        }
        let has_address = room > 80.0 && name != address && layout.at != [0.0; 2];
        let height = if has_address { 29.0 } else { 15.0 };
        let width = (room * 1.35).min(130.0);
        let top = if layout.at[1] < -0.1 {
            -self.radius(node) - 3.0 - height
        } else {
            self.radius(node) + 3.0
        };
        let font = if room > 60.0 {
            theme::bold(12.0)
        } else {
            egui::FontId::proportional(10.5)
        };
        let line = |text: String, down: f32, font: egui::FontId, colour: Color32| {
            let ground = painter.add(egui::Shape::Noop);
            let text_width = painter
                .layout_no_wrap(text.clone(), font.clone(), colour)
                .size()
                .x
                .min(width);
            let mut at = self.places[node] + vec2(0.0, top + down);
            // Keeps a name inside the pane while its node is.
            if self.rect.contains(self.places[node]) {
                at.x =
                    at.x.min(self.rect.right() + 6.0 - text_width / 2.0)
                        .max(self.rect.left() - 6.0 + text_width / 2.0);
            }
            let place = fitted(painter, at, Align2::CENTER_TOP, text, font, colour, width);
            let place = place.expand2(vec2(3.0, 0.0));
            let fill = colours.pane.gamma_multiply(0.85);
            painter.set(ground, egui::Shape::rect_filled(place, 4, fill));
        };
        line(name, 0.0, font, colours.text);
        if has_address {
            let font = egui::FontId::proportional(10.5);
            line(address, 15.0, font, colours.weak);
        }
    }

    /// The latest real packets, each on its way along its edge.
    fn paint_packets(&self, painter: &Painter, now: Nanos, scene: &Scene, colours: &Colours) {
        const FLIGHT: Nanos = 400 * MILLISECOND;
        const MOST: usize = 600;
        let capture = scene.capture();
        let game = scene.game();
        let nodes = &self.map.topology.nodes;
        let places: foldhash::HashMap<HostId, Pos2> = nodes
            .iter()
            .map(|node| node.host)
            .zip(self.places.iter().copied())
            .collect();
        let ids = capture.ids_in(TimeRange::new(now - FLIGHT, now));
        let stride = (ids.len() / MOST + 1).next_power_of_two();
        for packet in (ids.start.next_multiple_of(stride)..ids.end)
            .step_by(stride)
            .map(|id| capture.packet(crate::capture::PacketId::new(id)))
            .filter(|packet| scene.judged.scope().shows(packet.id))
        {
            let route = game.route(packet.link);
            if let Some((&from, &to)) = places.get(&route.from).zip(places.get(&route.to)) {
                let aside =
                    (to - from).normalized().rot90() * 9.0_f32.min(from.distance(to) / 10.0);
                let radius = 1.0 + (packet.ip_len() as f32).sqrt().min(40.0) / 14.0;
                painter.circle_filled(
                    from.lerp(to, (now - packet.time) as f32 / FLIGHT as f32) + aside,
                    radius,
                    colours.host(scene.game().hue(route.from)),
                );
            }
        }
    }
}
