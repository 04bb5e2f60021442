//! A lane for each conversation, and a mark for each packet.

mod lanes;
mod states;

use egui::{Align2, Mesh, Rect, Stroke, Ui, pos2, vec2};
use lanes::{Lane, Mark};

use crate::analysis::Analysis;
use crate::base::show;
use crate::base::units::{Nanos, TimeRange};
use crate::capture::LinkId;
use crate::gui::jobs::{ByAddress, Latest};
use crate::gui::keyboard;
use crate::gui::layout::Pane;
use crate::gui::scene::{Colouring, Scene};
use crate::gui::state::{Selection, ViewChange, stepped};
use crate::gui::theme::colours;
use crate::gui::widgets::long_list::LongList;
use crate::gui::widgets::time_axis::{GUTTER, TimeAxis};
use crate::gui::widgets::{self, fitted, tooltip};

const MAX_COLUMNS: usize = 1500;

type FoldKey = (
    ByAddress<Analysis>,
    ByAddress<Colouring>,
    Option<bool>,
    Vec<LinkId>,
    TimeRange,
    usize,
);

/// The pane with a lane for each conversation.
#[derive(Default)]
pub(crate) struct Timeline {
    lanes: Latest<(ByAddress<Analysis>, Selection), Vec<LinkId>>,
    folded: Latest<FoldKey, Vec<Lane>>,
    list: LongList,
    revealed: Selection,
    colours_by_message: bool,
}

impl Timeline {
    /// `largest` is the payload that reaches the edge of a lane.
    fn header(&mut self, ui: &mut Ui, largest: u32, scene: &Scene) {
        widgets::pane_header(ui, widgets::titled("Timeline"), |ui| {
            if !scene.capture().leading_types().is_empty() {
                let colourings = [(false, "by sender"), (true, "by message")];
                widgets::choice(ui, &mut self.colours_by_message, &colourings);
            }
            ui.colored_label(colours(ui).text, "resent");
            ui.colored_label(colours(ui).error, "lost");
            if ui.available_width() > 230.0 {
                let largest = show::counted(largest, "byte");
                ui.weak(format!("all lanes reach to {largest} ·"));
            }
        });
    }

    /// Returns the time under the pointer.
    pub(crate) fn show(&mut self, ui: &mut Ui, scene: &Scene) -> Option<Nanos> {
        let (pane, selection) = (ui.clip_rect(), scene.state.selection);
        let folded = self.folded.value().into_iter().flatten();
        let largest = folded.map(|lane| lane.largest).fold(1, u32::max);
        self.header(ui, largest, scene);

        self.lanes.want_current(
            scene.jobs,
            "Listing the lanes",
            (scene.judged.clone(), selection),
            |(analysis, selection), _| Ok(lanes::list(analysis, *selection)),
        );
        let lanes = self.lanes.value()?;
        if lanes.is_empty() {
            let reason = "No packets match the range, the filter and the selection.";
            widgets::empty(ui, reason);
            return None;
        }
        let body = ui.available_rect_before_wrap();
        let (names, rect) = body.split_left_right_at_x(body.left() + GUTTER);
        let axis = TimeAxis {
            rect: rect.with_max_x(body.right() - 2.0),
            view: scene.state.view,
        };
        let is_judged = |link: &LinkId| scene.game().route(*link).class.is_judged();
        let fitting = Some(lanes.partition_point(is_judged))
            .filter(|&count| count > 0)
            .unwrap_or(lanes.len());
        let height = (body.height() / fitting as f32).clamp(26.0, 64.0).floor();
        step_by_key(ui, lanes, scene);
        if self.revealed != selection && self.lanes.fresh().is_some() {
            let row = lanes
                .iter()
                .position(|&link| selection.covers(scene.judged, link));
            self.list.reveal(row.unwrap_or(0), body.height() / height);
            self.revealed = selection;
        }
        let (rows, first_top) = self.list.show(ui, body, names, lanes.len(), height);
        let key = (
            scene.judged.clone(),
            scene.colouring.clone(),
            self.colours_by_message.then_some(ui.visuals().dark_mode),
            lanes[rows.clone()].to_vec(),
            axis.view,
            (axis.rect.width() as usize).min(MAX_COLUMNS),
        );
        let folded = self
            .folded
            .want_current(scene.jobs, "Drawing the timeline", key, |key, _| {
                Ok(fold(key))
            });
        let response = widgets::picture(ui, axis.rect, "Packet timeline");
        let ui = &mut ui.new_child(egui::UiBuilder::new().max_rect(body));
        ui.set_clip_rect(body);
        for (&link, row) in lanes[rows].iter().zip(0_u16..) {
            let top = first_top + f32::from(row) * height;
            let rect = Rect::from_x_y_ranges(body.x_range(), top..=top + height);
            label(ui, rect, link, scene);
            let Some(lane) = folded.and_then(|folded| folded.iter().find(|lane| lane.link == link))
            else {
                continue;
            };
            let axis = TimeAxis {
                rect: axis.rect.with_min_y(rect.top()).with_max_y(rect.bottom()),
                ..axis
            };
            states::paint(ui, axis, lane, scene);
            paint(ui, axis, lane, largest, scene);
            answer_pointer(&response, axis, lane, scene);
        }
        axis.paint_overlay(ui, scene);
        axis.context_menu(&response, scene, pane);
        axis.gestures(ui, &response, scene)
    }
}

fn fold((analysis, colouring, by_message, links, view, columns): &FoldKey) -> Vec<Lane> {
    let fold = |&link| lanes::fold(analysis, colouring, *by_message, link, *view, *columns);
    links.iter().map(fold).collect()
}

fn step_by_key(ui: &Ui, lanes: &[LinkId], scene: &Scene) {
    if scene.state.pane() != Pane::Timeline {
        return;
    }
    let step = keyboard::row_steps(ui, 1).signum() as isize;
    let current = lanes.iter().position(|&link| is_selected(link, scene));
    if let Some(next) = stepped(current, step, lanes.len()).filter(|_| step != 0) {
        scene.act(ViewChange::Select(Selection::Link(lanes[next])));
    }
}

fn is_selected(lane: LinkId, scene: &Scene) -> bool {
    let selection = scene.state.selection;
    matches!(selection, Selection::Link(_)) && selection.covers(scene.judged, lane)
}

/// Describes the mark nearest to the pointer, and selects it on a click.
fn answer_pointer(response: &egui::Response, axis: TimeAxis, lane: &Lane, scene: &Scene) {
    let pointer = response.hover_pos().filter(|_| !response.dragged());
    let Some(pointer) = pointer.filter(|&it| axis.rect.contains(it)) else {
        return;
    };
    let pointed_side = usize::from(pointer.y > axis.rect.center().y);
    let marks = (0..2).flat_map(|side| {
        let across = if side == pointed_side { 0.0 } else { 5.0 };
        let distance = move |mark: &Mark| (axis.x(mark.time) - pointer.x).abs() + across;
        lane.marks[side].iter().map(move |it| (distance(it), it))
    });
    let nearest = marks
        .filter(|(distance, _)| *distance < 12.0)
        .min_by(|a, b| a.0.total_cmp(&b.0));
    nearest.inspect(|(_, mark)| {
        tooltip(response, |ui| {
            describe(ui, mark, scene);
            let time = scene.capture().packet(mark.id).time;
            states::words(lane, time, scene).map(|words| ui.weak(words));
        })
    });
    if response.clicked() {
        scene.act(match nearest {
            Some((_, mark)) => ViewChange::RevealPacket(mark.id),
            None => ViewChange::Select(Selection::Link(lane.link)),
        });
    }
}

fn label(ui: &Ui, lane: Rect, link: LinkId, scene: &Scene) {
    let analysis = scene.judged;
    let colours = colours(ui);
    let place = lane.with_max_x(lane.left() + GUTTER);
    let (game, route) = (analysis.game(), analysis.game().route(link));
    let name = || format!("Lane {}", game.link_name(link));
    let response = widgets::hotspot(ui, place.intersect(ui.clip_rect()), link, name);
    let is_selected = is_selected(link, scene);
    if is_selected {
        ui.painter()
            .rect_filled(lane, 4, colours.selected.gamma_multiply(0.7));
    } else if response.hovered() {
        ui.painter().rect_filled(lane, 4, colours.raised);
    }
    let (from, from_colour) = match route.class {
        crate::game::Class::Game => (game.name(route.from), colours.host(game.hue(route.from))),
        _ => (analysis.capture().protocol_name(link), colours.weak),
    };
    let to_colour = colours.host(game.hue(route.to));
    for (text, colour, align) in [
        (from, from_colour, Align2::LEFT_BOTTOM),
        (game.name(route.to), to_colour, Align2::LEFT_TOP),
    ] {
        fitted(
            ui.painter(),
            place.left_center() + vec2(2.0, 0.0),
            align,
            text,
            egui::FontId::proportional(10.5),
            colour,
            GUTTER - 6.0,
        );
    }
    response
        .context_menu(|ui| widgets::filter_items(ui, scene, "this link", &scene.link_filter(link)));
    let ends = analysis.capture().link(link);
    let hint = format!(
        "{}, {}\nUp: from {}\nDown: from {}",
        route.class.name(),
        analysis.capture().protocol_name(link),
        ends.from,
        ends.to
    );
    if response.on_hover_text(hint).clicked() {
        scene.act(ViewChange::Select(if is_selected {
            Selection::Nothing
        } else {
            Selection::Link(link)
        }));
    }
}

fn paint(ui: &Ui, axis: TimeAxis, lane: &Lane, largest: u32, scene: &Scene) {
    let painter = ui.painter_at(axis.rect);
    let colours = colours(ui);
    let route = scene.game().route(lane.link);
    let (middle, reach) = (axis.rect.center().y.round(), axis.rect.height() / 2.0 - 3.5);
    painter.hline(axis.rect.x_range(), middle, Stroke::new(1.0, colours.line));
    for &(range, severity) in &lane.faults {
        painter.rect_filled(
            axis.band(range).expand2(vec2(1.0, -1.0)),
            2,
            colours.severity(severity).gamma_multiply(0.25),
        );
    }
    let mut mesh = Mesh::default();
    for (marks, (sender, sign)) in lane.marks.iter().zip([(route.from, -1.0), (route.to, 1.0)]) {
        let width = if marks.len() as f32 * 6.0 < axis.rect.width() {
            2.0
        } else {
            (axis.rect.width() / MAX_COLUMNS as f32).max(1.0).ceil()
        };
        let bar = |x: f32, near: f32, far: f32| {
            Rect::from_two_pos(
                pos2(x, middle + sign * near),
                pos2(x + width, middle + sign * far),
            )
        };
        for mark in marks {
            // The root keeps small packets visible beside a level download.
            let x = axis.x(mark.time).floor();
            let height = ((mark.payload as f32 / largest as f32).min(1.0).sqrt() * reach).max(1.5);
            let usual = colours.host(scene.game().hue(sender)).gamma_multiply(0.8);
            mesh.add_colored_rect(bar(x, 0.5, 0.5 + height), mark.colour.unwrap_or(usual));
            let flag = bar(x, 0.5, height.max(reach * 0.6));
            if mark.lost > 0 {
                mesh.add_colored_rect(flag, colours.error);
            } else if mark.is_resent_or_late {
                mesh.add_colored_rect(flag, colours.text);
            }
        }
    }
    painter.add(mesh);
    let selected = scene.state.packet.map(|id| scene.capture().packet(id));
    if let Some(packet) =
        selected.filter(|packet| Selection::Link(lane.link).covers(scene.judged, packet.link))
    {
        let x = axis.x(packet.time).floor() + 0.5;
        let half = if packet.link == lane.link {
            axis.rect.top() + 1.0..=middle
        } else {
            middle..=axis.rect.bottom() - 1.0
        };
        painter.rect_stroke(
            Rect::from_x_y_ranges(x - 3.0..=x + 4.0, half),
            2,
            Stroke::new(1.2, colours.text),
            egui::StrokeKind::Inside,
        );
    }
}

fn describe(ui: &mut Ui, mark: &Mark, scene: &Scene) {
    let analysis = scene.judged;
    let packet = analysis.capture().packet(mark.id);
    ui.label(format!(
        "Packet {}, {}",
        analysis.capture().number(packet.id).unwrap_or(0),
        analysis.game().link_name(packet.link)
    ));
    ui.weak(format!(
        "{}, {} of payload",
        scene.clock.time(packet.time, 3),
        show::counted(mark.payload, "byte")
    ));
    if mark.packets > 1 {
        ui.weak(format!(
            "The largest of {} here",
            show::counted(mark.packets, "packet")
        ));
    }
    if mark.lost > 0 {
        ui.colored_label(
            colours(ui).error,
            format!("{} lost here", show::counted(mark.lost, "datagram")),
        );
    }
    if mark.is_resent_or_late {
        ui.label("Resent or out of order");
    }
}
