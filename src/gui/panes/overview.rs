//! The whole capture in one strip, on which ranges are chosen.

use egui::{Align2, Color32, CursorIcon, Mesh, Rect, Response, Stroke, StrokeKind, Ui, pos2, vec2};

use crate::analysis::Study;
use crate::base::show;
use crate::base::units::{TimeRange, from_seconds};
use crate::capture::Marker;
use crate::gui::action::{Action, Prompt};
use crate::gui::jobs::Latest;
use crate::gui::scene::Scene;
use crate::gui::state::{ViewChange, whole};
use crate::gui::theme::{self, colours};
use crate::gui::widgets::time_axis::TimeAxis;
use crate::gui::widgets::{self, fitted, picture, tooltip};
use crate::metrics::Layer;
use crate::metrics::series::{Line, SeriesSpec};
use crate::render::{Chart, Series, Tint};
use crate::story::{Incident, Phase};

/// More would hide the strip. The keys still step through all.
const MOST_INCIDENTS: usize = 200;

/// The strip that shows the whole capture.
#[derive(Default)]
pub(crate) struct Overview {
    load: Latest<(Study, usize), Line>,
}

impl Overview {
    pub(crate) fn show(&mut self, ui: &mut Ui, rect: Rect, scene: &Scene) {
        let axis = TimeAxis {
            rect: rect.shrink2(vec2(6.0, 0.0)),
            view: whole(scene.measured),
        };
        let (state, colours, painter) = (scene.state, colours(ui), ui.painter().clone());
        let columns = (rect.width() as usize / 2).next_multiple_of(100);
        let key = (scene.judged.study.clone(), columns);
        let load = self
            .load
            .want_current(scene.jobs, "Drawing the overview", key, |key, _| {
                Ok(load(key))
            });
        if let Some(load) = load {
            let area = area(axis, load, colours.accent.gamma_multiply(0.38));
            painter.with_clip_rect(axis.rect).add(area);
        }
        let response = picture(ui, rect, "Whole capture").on_hover_cursor(CursorIcon::Text);
        gestures(ui, &response, axis, scene);

        if let Some(range) = state.range {
            painter.rect(
                axis.band(range),
                3,
                colours.accent.gamma_multiply(0.16),
                Stroke::new(1.0, colours.accent),
                StrokeKind::Inside,
            );
        }
        if state.view != axis.view && Some(state.view) != state.range {
            painter.rect_stroke(
                axis.band(state.view),
                3,
                Stroke::new(1.0, colours.text.gamma_multiply(0.6)),
                StrokeKind::Inside,
            );
        }
        let mut labels = Vec::new();
        let ranges = scene.profile().file.ranges.iter();
        for named in ranges
            .filter(|it| it.range().end > axis.view.start)
            .take(100)
        {
            let band = axis.band(named.range().intersection(axis.view));
            let band = band.with_min_y(rect.bottom() - 16.0);
            named_range(ui, band, &named.name, named.range(), &mut labels, scene);
        }
        let phases = scene.told.map_or(&[][..], |told| &told.story.phases);
        if phases.len() > 1 {
            phases.iter().for_each(|it| phase(ui, axis, it, scene));
        }
        for it in scene.incidents().iter().take(MOST_INCIDENTS) {
            incident(ui, axis, it, scene);
        }
        if let Some(start) = scene.live.and_then(|live| live.open_range) {
            let band = axis.band(TimeRange::new(start, axis.view.end));
            painter.rect_filled(band.intersect(rect), 3, colours.good.gamma_multiply(0.16));
        }
        let markers = scene.markers.iter();
        for it in markers.filter(|it| axis.view.contains(it.time())) {
            marker(ui, axis, it, scene);
        }
        axis.paint_line(&painter, state.cursor, colours.weak);
        axis.paint_line(&painter, state.playhead, colours.good);
        caption(ui, axis, scene);
    }
}

/// The bandwidth of all links together.
fn load((study, columns): &(Study, usize)) -> Line {
    let scope = study.scope(study.capture.span(), None);
    let line_of = vec![Some(0); study.capture.links.len()];
    let plan = SeriesSpec::bandwidth(scope.range, *columns);
    let line = plan.of_links(scope, Layer::Ip, 1, &line_of).remove(0);
    let mut chart = Chart::new("", None, "", vec![Series::new("", Tint::After, line)]);
    chart.shade_joins(&study.game, &plan, study.game.game_links());
    // A join is cut off just above play, which it would otherwise flatten.
    let top = chart.bounds().1;
    chart.series[0]
        .points
        .iter()
        .map(|&[x, y]| [x, y.min(top)])
        .collect()
}

fn gestures(ui: &Ui, response: &Response, axis: TimeAxis, scene: &Scene) {
    let state = scene.state;
    if let Some(range) = axis.dragged_range(ui, response) {
        scene.act(ViewChange::Frame(Some(range)));
    } else if response.dragged_by(egui::PointerButton::Secondary) {
        scene.act(ViewChange::Pan(
            f64::from(response.drag_delta().x / axis.rect.width()) * axis.view.len() as f64
                / state.view.len() as f64,
        ));
    }
    if let Some(pointer) = response
        .interact_pointer_pos()
        .filter(|_| response.clicked())
    {
        scene.act(if state.playhead.is_some() {
            ViewChange::Seek(Some(axis.time(pointer.x)))
        } else {
            ViewChange::Frame(None)
        });
    }
    axis.context_menu(response, scene, response.rect);
    if let Some(pointer) = response.hover_pos() {
        tooltip(response, |ui| {
            drop(ui.label(scene.clock.time(axis.time(pointer.x), axis.places())))
        });
    }
}

/// A mark on the strip that can be clicked.
fn link(ui: &Ui, rect: Rect, id: impl egui::AsIdSalt, name: impl Fn() -> String) -> Response {
    widgets::hotspot(ui, rect, id, name).on_hover_cursor(CursorIcon::PointingHand)
}

fn area(axis: TimeAxis, load: &Line, colour: Color32) -> Mesh {
    let highest = load.iter().map(|point| point[1]).fold(1e-9, f64::max);
    let mut mesh = Mesh::default();
    for (point, column) in load.iter().zip(0..) {
        let (x, bottom) = (axis.x(from_seconds(point[0])), axis.rect.bottom() - 1.0);
        let height = (point[1] / highest) as f32 * (axis.rect.height() - 17.0);
        mesh.colored_vertex(pos2(x, bottom), colour);
        mesh.colored_vertex(
            pos2(x, bottom - if height > 0.0 { height.max(2.0) } else { 0.0 }),
            colour,
        );
        if column > 0 {
            mesh.add_triangle(2 * column - 2, 2 * column - 1, 2 * column);
            mesh.add_triangle(2 * column - 1, 2 * column, 2 * column + 1);
        }
    }
    mesh
}

/// Along the top edge.
fn phase(ui: &Ui, axis: TimeAxis, phase: &Phase, scene: &Scene) {
    let (colours, band) = (colours(ui), axis.band(phase.range));
    if phase.range.start > axis.view.start {
        ui.painter().extend(egui::Shape::dotted_line(
            &[band.left_top(), band.left_bottom()],
            colours.weak,
            4.0,
            0.6,
        ));
    }
    let place = band.with_max_y(band.top() + 17.0);
    let label = fitted(
        ui.painter(),
        place.left_center() + vec2(5.0, 0.0),
        Align2::LEFT_CENTER,
        phase.label.clone(),
        theme::SMALL,
        colours.weak,
        place.width() - 6.0,
    );
    let name = || format!("Phase {}", phase.label);
    let response = link(ui, label.expand(2.0), ("phase", phase.range), name);
    let hint = format!(
        "{}, {} kbit/s. Click to keep this phase as a named range.",
        scene.clock.range(phase.range),
        show::brief(phase.kbit_s)
    );
    if response.on_hover_text(hint).clicked() {
        Action::keep_phase(phase)
            .into_iter()
            .for_each(|action| scene.act(action));
    }
}

fn incident(ui: &Ui, axis: TimeAxis, incident: &Incident, scene: &Scene) {
    let (colours, band) = (colours(ui), axis.band(incident.range));
    let tip = pos2(band.center().x, band.top() + 12.0);
    ui.painter()
        .rect_filled(band, 0, colours.warning.gamma_multiply(0.22));
    let edge = if scene.state.incident == Some(incident.range) {
        colours.text
    } else {
        colours.pane
    };
    ui.painter().add(egui::Shape::convex_polygon(
        vec![tip, tip + vec2(-6.0, -10.0), tip + vec2(6.0, -10.0)],
        colours.warning,
        Stroke::new(1.0, edge),
    ));
    let place = Rect::from_center_size(tip - vec2(0.0, 5.0), vec2(14.0, 14.0));
    let time = || scene.clock.time(incident.range.start, 0);
    let name = || format!("Mark of the incident at {}", time());
    let response = link(ui, place, ("incident", incident.range, incident.link), name);
    if response.on_hover_text(&incident.message).clicked() {
        scene.act(ViewChange::OpenIncident(incident.clone()));
    }
}

fn marker(ui: &Ui, axis: TimeAxis, marker: &Marker, scene: &Scene) {
    /// A click shows so much on each side.
    const AROUND: crate::base::units::Nanos = 5 * crate::base::units::SECOND;
    let (colours, time) = (colours(ui), marker.time());
    axis.paint_line(ui.painter(), Some(time), colours.text);
    let text = ui.painter().layout_no_wrap(
        crate::gui::widgets::shortened(&show::inert(&marker.name), 24),
        theme::SMALL,
        colours.pane,
    );
    let size = text.size() + vec2(8.0, 0.0);
    let left = axis.x(time).min(axis.rect.right() - size.x);
    let flag = Rect::from_min_size(pos2(left, axis.rect.top() + 2.0), size);
    ui.painter().rect_filled(flag, 2, colours.text);
    ui.painter()
        .galley(flag.min + vec2(4.0, 0.0), text, colours.pane);
    let name = || format!("Marker {}", marker.name);
    let response = link(ui, flag, ("marker", time), name);
    response.context_menu(|ui| {
        scene.on_click(ui.button("Rename…"), Prompt::MarkerName(time));
        if ui.button("Remove the marker").clicked() {
            scene.act(Action::annotate(move |annotations| {
                annotations.markers.retain(|it| it.time() != time)
            }));
        }
    });
    if response.on_hover_text(scene.clock.time(time, 1)).clicked() {
        let view = TimeRange::new(time - AROUND, time + AROUND);
        scene.act(ViewChange::SetView(view));
    }
}

/// `labels` are those of the ranges before it, which its own must not cover.
fn named_range(
    ui: &Ui,
    mut band: Rect,
    name: &str,
    range: TimeRange,
    labels: &mut Vec<Rect>,
    scene: &Scene,
) {
    let colours = colours(ui);
    ui.painter().hline(
        band.x_range().shrink(2.0_f32.min(band.width() / 4.0)),
        band.bottom() - 1.0,
        Stroke::new(2.0, colours.weak),
    );
    while let Some(other) = labels
        .iter()
        .find(|other| other.expand(6.0).x_range().contains(band.left() + 4.0))
    {
        band.min.x = other.right() + 8.0;
    }
    let label = fitted(
        ui.painter(),
        band.left_center() + vec2(4.0, -1.0),
        Align2::LEFT_CENTER,
        show::inert(name),
        theme::SMALL,
        colours.text,
        band.width() - 4.0,
    );
    labels.push(label);
    let id = (name, range);
    let response = link(ui, label.expand(2.0), id, || format!("Range {name}"));
    if response.on_hover_text(scene.clock.range(range)).clicked() {
        scene.act(ViewChange::Frame(Some(range)));
    }
}

/// Beside the range, where it hides nothing that was chosen.
fn caption(ui: &mut Ui, axis: TimeAxis, scene: &Scene) {
    const WIDTH: f32 = 250.0;
    let Some(range) = scene.state.range else {
        if !scene.markers.is_empty() || scene.told.is_some_and(|told| told.story.phases.len() > 1) {
            return;
        }
        let hint = ui.painter().layout_no_wrap(
            "Drag to choose a range".to_owned(),
            theme::SMALL,
            colours(ui).weak,
        );
        let place = Rect::from_min_size(axis.rect.left_top() + vec2(4.0, 4.0), hint.size());
        ui.painter()
            .rect_filled(place.expand2(vec2(4.0, 1.0)), 4, colours(ui).pane);
        ui.painter().galley(place.min, hint, colours(ui).weak);
        return;
    };
    let band = axis.band(range);
    let left = if band.right() + WIDTH < axis.rect.right() {
        band.right() + 4.0
    } else {
        (band.left() - WIDTH).max(axis.rect.left() + 4.0)
    };
    let place = Rect::from_min_size(pos2(left, axis.rect.center().y - 8.0), vec2(WIDTH, 20.0));
    let ui = &mut widgets::row(ui, place);
    ui.style_mut().override_font_id = Some(theme::SMALL);
    ui.spacing_mut().item_spacing.x = 3.0;
    let hint = "Every figure is for this range. Click to type another.";
    let button = ui.small_button(scene.clock.range(range));
    scene.on_click(button.on_hover_text(hint), Prompt::Range);
    scene.on_click(ui.small_button("Name…"), Prompt::RangeName(range));
    let name = "Clear the range";
    let button = ui.small_button("×").accessible_name(name);
    scene.on_click(button.on_hover_text(name), ViewChange::Frame(None));
}
