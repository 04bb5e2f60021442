//! One field of one entity over time.

use egui::{Align2, Rect, Stroke, Ui, pos2, vec2};

use crate::analysis::Analysis;
use crate::base::units::{from_seconds, seconds};
use crate::capture::LinkId;
use crate::fields::{Depth, FieldLines, FieldSample};
use crate::gui::jobs::{ByAddress, Latest};
use crate::gui::scene::Scene;
use crate::gui::theme::{self, colours};
use crate::gui::widgets::time_axis::TimeAxis;
use crate::gui::widgets::{drop_down, legend, picture, tooltip};
use crate::render::{Tint, tick_label, ticks};

const HEIGHT: f32 = 190.0;
const GUTTER: f32 = 52.0;
const MOST_OFFERED: usize = 200;
const AXES: [&str; 4] = ["x", "y", "z", "w"];

/// The link's sample, a message, a path, and an entity's id.
type PlotKey = (ByAddress<FieldSample>, String, String, Option<String>);

/// The plot of a field.
#[derive(Default)]
pub(super) struct FieldPlot {
    /// By its id, which outlasts a sample.
    entity: Option<String>,
    sample: Latest<(ByAddress<Analysis>, LinkId), ByAddress<FieldSample>>,
    drawn: Latest<PlotKey, Option<Drawn>>,
}

struct Drawn {
    ids: Vec<String>,
    chosen: usize,
    lines: FieldLines,
}

fn drawn((sample, message, path, id): &PlotKey) -> Option<Drawn> {
    let read = sample.types.iter().find(|it| *it.name == **message)?;
    let field = read.fields.iter().position(|it| it.path == *path)?;
    let holders: Vec<u32> = read.holders(field).into_iter().take(MOST_OFFERED).collect();
    let ids: Vec<String> = holders
        .iter()
        .map(|&it| read.entities.all[it as usize].id.clone())
        .collect();
    let chosen = ids
        .iter()
        .position(|it| Some(it) == id.as_ref())
        .unwrap_or(0);
    let lines = Some(read.lines(field, *holders.get(chosen)?))
        .filter(|it| it.iter().any(|line| !line.is_empty()))?;
    Some(Drawn { ids, chosen, lines })
}

fn paint(ui: &Ui, scene: &Scene, rect: Rect, lines: &FieldLines) {
    let (colours, values) = (colours(ui), || lines.iter().flatten().map(|it| it[1]));
    let (low, high) = (
        values().fold(f64::MAX, f64::min),
        values().fold(f64::MIN, f64::max),
    );
    let margin = if high > low {
        0.05 * (high - low)
    } else {
        1.0_f64.max(low.abs() * 1e-6)
    };
    let (axis, bounds) = (
        TimeAxis {
            rect,
            view: scene.state.view,
        },
        [low - margin, high + margin],
    );
    let y = |value: f64| {
        rect.bottom() - rect.height() * ((value - bounds[0]) / (bounds[1] - bounds[0])) as f32
    };
    let (levels, step) = ticks(bounds, f64::from(rect.height() / 30.0), false);
    for level in levels {
        ui.painter()
            .hline(rect.x_range(), y(level), Stroke::new(1.0, colours.line));
        legend(
            ui,
            pos2(rect.left() - 7.0, y(level)),
            Align2::RIGHT_CENTER,
            tick_label(level, step, false),
        );
    }
    axis.paint_labels(ui, &scene.clock);
    let colour = |component: usize| {
        if lines.len() > 1 {
            colours.tint(Tint::Message(component))
        } else {
            colours.accent
        }
    };
    for (component, line) in lines.iter().enumerate() {
        for run in line.split(|it| it[1].is_nan()) {
            let points = run
                .iter()
                .map(|it| pos2(axis.x(from_seconds(it[0])), y(it[1])))
                .collect();
            ui.painter_at(rect)
                .line(points, Stroke::new(1.5, colour(component)));
        }
        if let Some(name) = AXES.get(component).filter(|_| lines.len() > 1) {
            ui.painter().text(
                rect.right_top() + vec2(-14.0 * (lines.len() - component) as f32, -14.0),
                Align2::LEFT_TOP,
                name,
                theme::bold(12.0),
                colour(component),
            );
        }
    }
    let response = picture(ui, rect, "Field over time");
    let pointed = axis.gestures(ui, &response, scene);
    axis.paint_overlay(ui, scene);
    if let Some(time) = pointed {
        let value = |line: &Vec<[f64; 2]>| {
            Some(
                line.get(
                    line.partition_point(|it| it[0] <= seconds(time))
                        .checked_sub(1)?,
                )?[1],
            )
            .filter(|it| it.is_finite())
        };
        let shown: Vec<String> = lines
            .iter()
            .filter_map(value)
            .map(|it| tick_label(it, step / 1000.0, false))
            .collect();
        tooltip(&response, |ui| {
            ui.weak(scene.clock.time(time, 2));
            ui.label(if shown.is_empty() {
                "not sent".to_owned()
            } else {
                shown.join(", ")
            });
        });
    }
}

impl FieldPlot {
    pub(super) fn show(
        &mut self,
        ui: &mut Ui,
        scene: &Scene,
        link: LinkId,
        message: &str,
        path: &str,
    ) {
        let read = |(analysis, link): &(ByAddress<Analysis>, LinkId), _: &_| {
            Ok(ByAddress::new(
                analysis.sample_fields(&[*link], Depth::Full),
            ))
        };
        let Some(sample) = self.sample.want(
            scene.jobs,
            "Reading fields",
            (scene.judged.clone(), link),
            read,
        ) else {
            return drop(ui.weak("Working…"));
        };
        let key = (
            sample.clone(),
            message.to_owned(),
            path.to_owned(),
            self.entity.clone(),
        );
        let Some(Some(Drawn { ids, chosen, lines })) =
            self.drawn
                .want(scene.jobs, "Plotting a field", key, |key, _| Ok(drawn(key)))
        else {
            return drop(ui.label(theme::remark("It holds no number to plot.")));
        };
        ui.horizontal(|ui| {
            ui.label(theme::title(path));
            let (mut chosen, names): (usize, Vec<_>) = (
                *chosen,
                ids.iter()
                    .map(|id| format!("entity {id}"))
                    .enumerate()
                    .collect(),
            );
            if ids.len() > 1 && drop_down(ui, "Entity", &mut chosen, &names) {
                self.entity = Some(ids[chosen].clone());
            }
            ui.weak(scene.game().link_name(link));
        });
        let (_, rect) = ui.allocate_space(vec2(ui.available_width(), HEIGHT));
        paint(
            ui,
            scene,
            Rect::from_min_max(rect.min + vec2(GUTTER, 6.0), rect.max - vec2(10.0, 22.0)),
            lines,
        );
    }
}
