//! Lines over two axes. egui_plot draws the lines; the axes are ours, so that they read as in the reports.

use egui::{Align2, Color32, Rect, Role, Sense, Shape, Stroke, Ui, WidgetInfo, pos2, vec2};
use egui_plot::{FilledArea, Plot, PlotBounds};

use super::time_axis::{LABEL_HEIGHT, TimeAxis};
use super::{legend, tooltip};
use crate::base::show;
use crate::base::units::{TimeRange, from_seconds};
use crate::gui::action::Action;
use crate::gui::scene::PageContext;
use crate::gui::state::ViewChange;
use crate::gui::theme::{self, colours};
use crate::render::{Chart, Series, tick_label, ticks};

/// Of small text.
const LINE: f32 = 13.0;
const LETTER: f32 = 6.6;

/// A chart's rectangle and the values at its edges.
pub(crate) struct Canvas {
    pub rect: Rect,
    pub x: [f64; 2],
    pub top: f64,
    /// The width of the margin that holds the scale.
    pub gutter: f32,
    /// Whether each limit is that of the series in the same position, so that what lies over it can be filled in.
    pub has_paired_limits: bool,
}

impl Canvas {
    fn x(&self, value: f64) -> f32 {
        self.rect.left()
            + self.rect.width() * ((value - self.x[0]) / (self.x[1] - self.x[0])) as f32
    }

    fn y(&self, value: f64) -> f32 {
        self.rect.bottom() - self.rect.height() * (value / self.top) as f32
    }

    /// With `is_stacked`, the series must share their x values.
    pub(crate) fn paint(&self, ui: &mut Ui, chart: &Chart, is_stacked: bool) {
        self.paint_joins(ui, chart);
        self.paint_scale(ui, chart);
        self.paint_series(ui, chart, is_stacked);
        self.paint_limits_and_marks(ui, chart);
    }

    fn paint_joins(&self, ui: &Ui, chart: &Chart) {
        for join in &chart.joins {
            let [left, right] = join.map(|value| self.x(value));
            let band =
                Rect::from_x_y_ranges(left..=right, self.rect.y_range()).intersect(self.rect);
            paint_band(
                ui,
                band,
                colours(ui).weak.gamma_multiply(0.14),
                "joining",
                Align2::CENTER_TOP,
            );
        }
    }

    fn paint_scale(&self, ui: &Ui, chart: &Chart) {
        let most = f64::from(self.rect.height() / 24.0).max(2.5);
        let (values, step) = ticks([0.0, self.top], most, false);
        let labels = self.paint_limit_labels(ui, chart);
        for value in values {
            let (y, stroke) = (self.y(value), Stroke::new(1.0, colours(ui).line));
            ui.painter().hline(self.rect.x_range(), y, stroke);
            if !labels.iter().any(|label| (label - y).abs() < LINE) {
                let at = pos2(self.rect.left() - 7.0, y);
                legend(ui, at, Align2::RIGHT_CENTER, tick_label(value, step, false));
            }
        }
    }

    fn paint_series(&self, ui: &mut Ui, chart: &Chart, is_stacked: bool) {
        let colours = colours(ui);
        let plot = Plot::new(&chart.title)
            .show_axes(false)
            .show_grid(false)
            .show_background(false)
            .show_x(false)
            .show_y(false);
        let plot = plot
            .allow_drag(false)
            .allow_zoom(false)
            .allow_scroll(false)
            .allow_boxed_zoom(false)
            .allow_double_click_reset(false);
        let builder = egui::UiBuilder::new().id_salt(&chart.title);
        let inner = &mut ui.new_child(builder.max_rect(self.rect));
        let plot = plot
            .sense(Sense::hover())
            .min_size(vec2(1.0, 1.0))
            .width(self.rect.width())
            .height(self.rect.height());
        plot.show(inner, |plot| {
            let bounds = PlotBounds::from_min_max([self.x[0], 0.0], [self.x[1], self.top]);
            plot.set_plot_bounds(bounds);
            let paired = chart.series.iter().zip(&chart.limits);
            for (series, &(_, limit)) in paired.filter(|_| self.has_paired_limits) {
                let points = self.visible(series).iter();
                let (xs, ceiling): (Vec<_>, Vec<_>) = points
                    .map(|&[x, y]| {
                        (
                            x,
                            if chart.is_joining(x) {
                                limit
                            } else {
                                y.max(limit)
                            },
                        )
                    })
                    .unzip();
                if ceiling.len() > 1 && ceiling.iter().any(|&value| value > limit) {
                    let colour = colours.error.gamma_multiply(0.4);
                    plot.add(filled(&xs, &vec![limit; xs.len()], &ceiling, colour));
                }
            }
            let mut floor: Vec<f64> = Vec::new();
            for series in &chart.series {
                let colour = colours.tint(series.tint);
                if is_stacked {
                    floor.resize(series.points.len(), 0.0);
                    let points = series.points.iter().zip(&floor);
                    let (xs, ceiling): (Vec<_>, Vec<_>) =
                        points.map(|(&[x, y], floor)| (x, y + floor)).unzip();
                    plot.add(filled(&xs, &floor, &ceiling, colour.gamma_multiply(0.75)));
                    floor = ceiling;
                    continue;
                }
                let runs = self.visible(series).split(|point| !point[1].is_finite());
                for run in runs.filter(|run| !run.is_empty()) {
                    let line = egui_plot::Line::new("", run.to_vec())
                        .color(colour)
                        .width(1.4)
                        .allow_band(false)
                        .allow_hover(false);
                    plot.line(match chart.series.len() {
                        1 => line.fill(0.0).fill_alpha(0.12),
                        _ => line,
                    });
                }
            }
        });
    }

    fn paint_limits_and_marks(&self, ui: &Ui, chart: &Chart) {
        let (painter, colours) = (ui.painter(), colours(ui));
        let dashes = |ends: [egui::Pos2; 2], colour: Color32| {
            Shape::dashed_line(&ends, Stroke::new(1.0, colour), 5.0, 4.0)
        };
        for (_, value, colour) in self.limits(ui, chart) {
            let ends = [self.rect.left(), self.rect.right()].map(|x| pos2(x, self.y(value)));
            painter.extend(dashes(ends, colour));
        }
        let label =
            |at, align, text: &str| painter.text(at, align, text, theme::SMALL, colours.error);
        if let Some((name, _)) = chart.marks.iter().find(|(_, value)| *value > self.x[1]) {
            label(
                self.rect.right_top(),
                Align2::RIGHT_BOTTOM,
                &format!("{name} →"),
            );
        }
        let marks = chart.marks.iter();
        for (name, value) in marks.filter(|(_, value)| (self.x[0]..=self.x[1]).contains(value)) {
            let top = pos2(self.x(*value), self.rect.top());
            let bottom = pos2(top.x, self.rect.bottom());
            painter.extend(dashes([top, bottom], colours.error));
            label(top, Align2::CENTER_BOTTOM, name);
        }
    }

    /// Those within the scale, the highest first. The second line's limit has that line's colour.
    fn limits<'a>(&self, ui: &Ui, chart: &'a Chart) -> Vec<(&'a String, f64, Color32)> {
        let colour = |at: usize| {
            if at > 0 && self.has_paired_limits {
                colours(ui).weak
            } else {
                colours(ui).error
            }
        };
        let mut limits: Vec<_> = chart
            .limits
            .iter()
            .enumerate()
            .map(|(at, (name, value))| (name, *value, colour(at)))
            .filter(|it| it.1 <= self.top)
            .collect();
        limits.sort_by(|a, b| b.1.total_cmp(&a.1));
        limits
    }

    /// In the margin, where they cover no curve. Returns their heights.
    fn paint_limit_labels(&self, ui: &Ui, chart: &Chart) -> Vec<f32> {
        let mut heights: Vec<f32> = Vec::new();
        for (name, ref value, colour) in self.limits(ui, chart) {
            let layout = |text: String| ui.painter().layout_no_wrap(text, theme::SMALL, colour);
            let text = Some(layout(name.clone()))
                .filter(|text| text.size().x <= self.gutter - 4.0)
                .unwrap_or_else(|| layout(show::brief(*value)));
            let y = heights
                .last()
                .map_or(self.y(*value), |above| self.y(*value).max(above + LINE));
            let at = pos2(
                self.rect.left() - 7.0 - text.size().x,
                y - text.size().y / 2.0,
            );
            ui.painter().galley(at, text, colour);
            heights.push(y);
        }
        heights
    }

    /// With one point beyond each edge.
    fn visible<'a>(&self, series: &'a Series) -> &'a [[f64; 2]] {
        let [start, end] = [
            series.points.partition_point(|point| point[0] < self.x[0]),
            series.points.partition_point(|point| point[0] <= self.x[1]),
        ];
        &series.points[start.saturating_sub(1)..(end + 1).min(series.points.len())]
    }
}

/// A shaded stretch of time, with its name where that fits.
pub(crate) fn paint_band(ui: &Ui, band: Rect, colour: Color32, name: &str, align: Align2) {
    let painter = ui.painter_at(band);
    painter.rect_filled(band, 0, colour);
    let text = painter.layout_no_wrap(name.to_owned(), theme::SMALL, colours(ui).weak);
    if text.size().x + 6.0 < band.width() {
        painter.galley(
            align.align_size_within_rect(text.size(), band).min,
            text,
            colours(ui).weak,
        );
    }
}

fn filled(xs: &[f64], floor: &[f64], ceiling: &[f64], colour: Color32) -> FilledArea {
    let area = FilledArea::new("", xs, floor, ceiling);
    area.fill_color(colour).allow_hover(false)
}

/// Each series' value at `x`, as lines of a tooltip.
pub(crate) fn readings(ui: &mut Ui, chart: &Chart, x: f64) {
    for series in &chart.series {
        let after = series
            .points
            .partition_point(|point| point[0] < x)
            .min(series.points.len().saturating_sub(1));
        let value = series.points.get(after).map(|point| point[1]);
        let unit = if chart.unit.rsplit(' ').next() == Some("%") {
            "%"
        } else {
            chart.unit
        };
        let text = format!("{}  {} {unit}", series.name, show::decimal(value));
        ui.colored_label(colours(ui).tint(series.tint), text);
    }
}

/// The limits' and the series' names, along the top of `rect`, as far as they fit.
pub(crate) fn paint_key(ui: &Ui, mut rect: Rect, series: &[Series], limits: &[(String, f64)]) {
    let (mut x, colours) = (rect.left(), colours(ui));
    for (name, _) in limits.iter().rev() {
        let text = legend(ui, rect.right_top(), Align2::RIGHT_TOP, name);
        let ends = [-17.0, -4.0].map(|x| text.left_center() + vec2(x, 0.0));
        let dashes = Shape::dashed_line(&ends, Stroke::new(1.0, colours.error), 5.0, 3.0);
        ui.painter().extend(dashes);
        rect.max.x = ends[0].x - 8.0;
    }
    for (position, one) in series.iter().enumerate() {
        let text =
            ui.painter()
                .layout_no_wrap(one.name.clone(), theme::SMALL, Color32::PLACEHOLDER);
        let after = if position + 1 < series.len() {
            36.0
        } else {
            10.0
        };
        if x + text.size().x + after > rect.right() {
            let rest = format!("+{}", series.len() - position);
            legend(ui, pos2(x, rect.top()), Align2::LEFT_TOP, rest);
            return;
        }
        ui.painter()
            .circle_filled(pos2(x + 3.0, rect.top() + 7.0), 3.0, colours.tint(one.tint));
        let width = text.size().x;
        ui.painter()
            .galley(pos2(x + 10.0, rect.top()), text, colours.weak);
        x += width + 22.0;
    }
}

/// A chart of a page. Where its clock is the capture's, dragging chooses a range, and a moment can be explained.
pub(crate) fn show(ui: &mut Ui, rect: Rect, chart: &Chart, stage: PageContext) {
    let in_step = stage
        .scene
        .filter(|scene| chart.x_unit.is_none() && scene.state.charts_own_time());
    let clock = in_step.map(|scene| scene.clock.clone()).unwrap_or_default();
    let colours = colours(ui);
    let title = ui.painter().text(
        rect.min,
        Align2::LEFT_TOP,
        &chart.title,
        theme::bold(12.0),
        colours.text,
    );
    let units = chart.units();
    super::fitted(
        ui.painter(),
        title.right_top() + vec2(8.0, 0.5),
        Align2::LEFT_TOP,
        units,
        theme::SMALL,
        colours.weak,
        rect.right() - title.right() - 8.0,
    );
    const GUTTER: f32 = 46.0;
    let has_key = chart.series.len() > 1;
    let lines = u8::from(has_key || !chart.limits.is_empty()) + u8::from(!chart.marks.is_empty());
    let area = Rect::from_min_max(
        rect.min + vec2(GUTTER, 24.0 + LINE * f32::from(lines)),
        rect.max - vec2(10.0, LABEL_HEIGHT + 2.0),
    );
    let keyed = if has_key { &chart.series[..] } else { &[] };
    paint_key(ui, area.with_min_y(rect.top() + 18.0), keyed, &chart.limits);
    let (x, top) = chart.bounds();
    let canvas = Canvas {
        rect: area,
        x,
        top,
        gutter: GUTTER,
        has_paired_limits: false,
    };
    canvas.paint(ui, chart, false);
    let axis = TimeAxis {
        rect: area,
        view: TimeRange::from_seconds(x[0], x[1]),
    };
    if chart.x_unit.is_none() {
        axis.paint_labels(ui, &clock);
    } else {
        for (value, name) in chart.x_labels(f64::from(area.width() / LETTER)) {
            let half = super::text_width(ui, &name, theme::SMALL) / 2.0;
            let at = pos2(
                canvas.x(value).min(rect.right() - half),
                area.bottom() + 3.0,
            );
            legend(ui, at, Align2::CENTER_TOP, name);
        }
    }

    let id = ui.scope_id().with(("chart", &chart.title));
    let response = ui.interact(area, id, Sense::click_and_drag());
    response.widget_info(|| WidgetInfo::labeled(Role::Image, true, &chart.title));
    // The chart covers only the range, so the new one is set when the drag ends.
    if let Some(range) = in_step.and_then(|_| axis.dragged_range(ui, &response)) {
        ui.painter()
            .rect_filled(axis.band(range), 0, colours.accent.gamma_multiply(0.2));
        if response.drag_stopped() {
            stage.actions.push(ViewChange::Frame(Some(range)));
        }
    }
    if let Some(pointer) = response.hover_pos() {
        let value = x[0] + (x[1] - x[0]) * f64::from((pointer.x - area.left()) / area.width());
        let stop = chart.stop_near(value);
        let value = stop.map_or(value, |it| it.0);
        ui.painter().vline(
            canvas.x(value),
            area.y_range(),
            Stroke::new(1.0, colours.weak),
        );
        tooltip(&response, |ui| {
            ui.weak(match (chart.x_unit, stop) {
                (Some(unit), Some((_, name))) => format!("{}: {name}", show::capitalised(unit)),
                (Some(unit), None) => format!("{} {unit}", show::brief(value)),
                (None, _) => clock.time(from_seconds(value), 1),
            });
            readings(ui, chart, value);
        });
    }
    let moment = axis.menu_time(&response);
    if response.clicked() && !response.hovered() {
        stage.actions.push(Action::SaveImage(rect.expand(6.0)));
    }
    response.context_menu(|ui| {
        in_step.inspect(|scene| super::time_axis::explain_item(ui, scene, moment));
        if ui.button("Save as an image…").clicked() {
            stage.actions.push(Action::SaveImage(rect.expand(6.0)));
        }
    });
}
