//! The whole capture in one strip, on which ranges are chosen.

use egui::{
    Align2, Color32, CursorIcon, Mesh, Rect, Role, Sense, Stroke, StrokeKind, Ui, WidgetInfo, pos2,
    vec2,
};

use crate::analysis::Study;
use crate::capture::Marker;
use crate::gui::action::{Action, Prompt};
use crate::gui::jobs::Latest;
use crate::gui::scene::Scene;
use crate::gui::state::{Change, whole};
use crate::gui::theme::{self, colours};
use crate::gui::widgets::time_axis::TimeAxis;
use crate::gui::widgets::{fitted, tooltip};
use crate::metrics::series::{Line, Plan};
use crate::metrics::{Layer, Scope};
use crate::story::{Incident, Phase};
use crate::units::{TimeRange, from_seconds, show};

/// More would hide the strip. The keys still step through all.
const MOST_INCIDENTS: usize = 200;

#[derive(Default)]
pub struct Overview {
    load: Latest<(Study, usize), Line>,
}

impl Overview {
    pub fn show(&mut self, ui: &mut Ui, rect: Rect, scene: &Scene) {
        let axis = TimeAxis {
            rect: rect.shrink2(vec2(6.0, 0.0)),
            view: whole(scene.measured),
        };
        let (state, colours, painter) = (scene.state, colours(ui), ui.painter().clone());
        let key = (
            scene.judged.study.clone(),
            (rect.width() as usize / 2).next_multiple_of(100),
        );
        let load = self.load.want_current(
            scene.jobs,
            "Drawing the overview",
            key,
            |(study, columns), _| {
                let scope = Scope {
                    capture: &study.capture,
                    game: &study.game,
                    range: study.capture.span(),
                    shown: None,
                };
                Ok(Plan::bandwidth(scope.range, *columns)
                    .of_links(
                        scope,
                        Layer::Ip,
                        1,
                        &vec![Some(0); study.capture.links.len()],
                    )
                    .remove(0))
            },
        );
        if let Some(load) = load {
            painter.with_clip_rect(axis.rect).add(area(
                axis,
                load,
                colours.accent.gamma_multiply(0.38),
            ));
        }
        let response = ui
            .interact(
                rect,
                ui.scope_id().with("strip"),
                Sense::CLICK | Sense::DRAG,
            )
            .on_hover_cursor(CursorIcon::Text);
        response.widget_info(|| WidgetInfo::labeled(Role::Image, true, "Whole capture"));
        if let Some(range) = axis.dragged_range(ui, &response) {
            scene.act(Change::Frame(Some(range)));
        } else if response.dragged_by(egui::PointerButton::Secondary) {
            scene.act(Change::Pan(
                f64::from(response.drag_delta().x / axis.rect.width()) * axis.view.len() as f64
                    / state.view.len() as f64,
            ));
        }
        if let Some(pointer) = response
            .interact_pointer_pos()
            .filter(|_| response.clicked())
        {
            scene.act(if state.playhead.is_some() {
                Change::Seek(Some(axis.time(pointer.x)))
            } else {
                Change::Frame(None)
            });
        }
        axis.context_menu(&response, scene, rect);
        if let Some(pointer) = response.hover_pos() {
            tooltip(&response, |ui| {
                drop(ui.label(scene.clock.time(axis.time(pointer.x), axis.places())))
            });
        }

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
        for named in scene
            .judged
            .study
            .profile
            .file
            .ranges
            .iter()
            .filter(|named| named.range().end > axis.view.start)
            .take(100)
        {
            named_range(
                ui,
                axis.band(named.range().intersection(axis.view))
                    .with_min_y(rect.bottom() - 16.0),
                &named.name,
                named.range(),
                &mut labels,
                scene,
            );
        }
        let phases = scene.told.map_or(&[][..], |told| &told.story.phases);
        if phases.len() > 1 {
            phases.iter().for_each(|it| phase(ui, axis, it, scene));
        }
        scene
            .incidents()
            .iter()
            .take(MOST_INCIDENTS)
            .for_each(|it| incident(ui, axis, it, scene));
        if let Some(start) = scene.live.and_then(|live| live.open_range) {
            painter.rect_filled(
                axis.band(TimeRange::new(start, axis.view.end))
                    .intersect(rect),
                3,
                colours.good.gamma_multiply(0.16),
            );
        }
        scene
            .markers
            .iter()
            .filter(|it| axis.view.contains(it.time()))
            .for_each(|it| marker(ui, axis, it, scene));
        axis.paint_line(&painter, state.cursor, colours.weak);
        axis.paint_line(&painter, state.playhead, colours.good);
        caption(ui, axis, scene);
    }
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
    let response = ui
        .interact(
            label.expand(2.0),
            ui.scope_id().with(("phase", phase.range)),
            Sense::CLICK,
        )
        .on_hover_cursor(CursorIcon::PointingHand);
    response
        .widget_info(|| WidgetInfo::labeled(Role::Button, true, format!("Phase {}", phase.label)));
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
    let response = ui
        .interact(
            place,
            ui.scope_id()
                .with(("incident", incident.range, incident.link)),
            Sense::CLICK,
        )
        .on_hover_cursor(CursorIcon::PointingHand);
    response.widget_info(|| {
        WidgetInfo::labeled(
            Role::Button,
            true,
            format!(
                "Mark of the incident at {}",
                scene.clock.time(incident.range.start, 0)
            ),
        )
    });
    if response.on_hover_text(&incident.message).clicked() {
        scene.act(Change::OpenIncident(incident.clone()));
    }
}

fn marker(ui: &Ui, axis: TimeAxis, marker: &Marker, scene: &Scene) {
    /// A click shows so much on each side.
    const AROUND: crate::units::Nanos = 5 * crate::units::SECOND;
    let (colours, time) = (colours(ui), marker.time());
    axis.paint_line(ui.painter(), Some(time), colours.text);
    let text = ui.painter().layout_no_wrap(
        crate::gui::widgets::shortened(&show::inert(&marker.name), 24),
        theme::SMALL,
        colours.pane,
    );
    let size = text.size() + vec2(8.0, 0.0);
    let flag = Rect::from_min_size(
        pos2(
            axis.x(time).min(axis.rect.right() - size.x),
            axis.rect.top() + 2.0,
        ),
        size,
    );
    ui.painter().rect_filled(flag, 2, colours.text);
    ui.painter()
        .galley(flag.min + vec2(4.0, 0.0), text, colours.pane);
    let response = ui
        .interact(flag, ui.scope_id().with(("marker", time)), Sense::CLICK)
        .on_hover_cursor(CursorIcon::PointingHand);
    response
        .widget_info(|| WidgetInfo::labeled(Role::Button, true, format!("Marker {}", marker.name)));
    response.context_menu(|ui| {
        if ui.button("Rename…").clicked() {
            scene.act(Prompt::MarkerName(time));
        }
        if ui.button("Remove the marker").clicked() {
            scene.act(Action::annotate(move |annotations| {
                annotations.markers.retain(|it| it.time() != time)
            }));
        }
    });
    if response.on_hover_text(scene.clock.time(time, 1)).clicked() {
        scene.act(Change::SetView(TimeRange::new(
            time - AROUND,
            time + AROUND,
        )));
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
    let response = ui
        .interact(
            label.expand(2.0),
            ui.scope_id().with((name, range)),
            Sense::CLICK,
        )
        .on_hover_cursor(CursorIcon::PointingHand);
    response.widget_info(|| WidgetInfo::labeled(Role::Button, true, format!("Range {name}")));
    if response.on_hover_text(scene.clock.range(range)).clicked() {
        scene.act(Change::Frame(Some(range)));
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
    let ui = &mut ui.new_child(
        egui::UiBuilder::new()
            .max_rect(place)
            .layout(egui::Layout::left_to_right(egui::Align::Center)),
    );
    ui.style_mut().override_font_id = Some(theme::SMALL);
    ui.spacing_mut().item_spacing.x = 3.0;
    if ui
        .small_button(scene.clock.range(range))
        .on_hover_text("Every figure is for this range. Click to type another.")
        .clicked()
    {
        scene.act(Prompt::Range);
    }
    if ui.small_button("Name…").clicked() {
        scene.act(Prompt::RangeName(range));
    }
    if ui
        .small_button("×")
        .accessible_name("Clear the range")
        .on_hover_text("Clear the range")
        .clicked()
    {
        scene.act(Change::Frame(None));
    }
}
