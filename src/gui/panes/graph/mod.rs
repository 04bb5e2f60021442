//! Bandwidth, and other figures, over time.

mod lines;
mod shape;

use crate::page::shape::Spread;
use egui::{Rect, Ui, vec2};
use lines::{GraphLines, Options, Stack};

use crate::analysis::Measurement;
use crate::base::show;
use crate::base::units::{MILLISECOND, Nanos, TimeRange, seconds};
use crate::game::HostId;
use crate::gui::jobs::{ByAddress, Latest};
use crate::gui::scene::Scene;
use crate::gui::state::{FindingKey, Selection};
use crate::gui::theme::{self, colours};
use crate::gui::widgets::chart::{self, Canvas};
use crate::gui::widgets::time_axis::{GUTTER, LABEL_HEIGHT, TimeAxis};
use crate::gui::widgets::{self, choice, drop_down, tooltip};
use crate::metrics::series::Measure;
use crate::metrics::{Direction, Layer};
use crate::rules::RuleId;
use crate::rules::{Severity, Subject};
use crate::story::SignalKind;

/// The pane that draws a figure over time.
#[derive(Default)]
pub(crate) struct Graph {
    options: Options,
    /// Shown in place of a figure over time.
    spread: Option<Spread>,
    shape: shape::ShapeView,
    /// What the direction was last chosen for.
    directed_for: Option<(Measure, Selection)>,
    /// The warning that the options were last set for.
    warning: Option<FindingKey>,
    incident: Option<TimeRange>,
    /// With nothing selected it draws the host that the verdict names, until the user asks for all.
    shows_all_hosts: bool,
    /// The direction in which that host fails, once the graph has been turned to it.
    turned_to: Option<Direction>,
    drawn: Latest<(ByAddress<Measurement>, Selection, Options, TimeRange, usize), GraphLines>,
}

impl Graph {
    /// Returns the time under the pointer.
    pub(crate) fn show(&mut self, ui: &mut Ui, scene: &Scene) -> Option<Nanos> {
        self.follow_warning(scene.state.warning);
        self.follow_incident(scene.state.incident, scene.state.incident_kind);

        let failing = failing_host(scene).filter(|_| scene.state.selection == Selection::Nothing);
        if let Some((_, direction)) = failing.filter(|_| self.turned_to.is_none()) {
            (self.options.direction, self.turned_to) = (direction, Some(direction));
        }
        let selection = failing
            .filter(|_| !self.shows_all_hosts)
            .map_or(scene.state.selection, |(host, _)| Selection::Host(host));
        self.turn_to_the_fault(scene);
        self.header(ui, selection, failing.is_some());
        if let Some(spread) = self.spread {
            self.shape.show(ui, spread, scene);
            return None;
        }
        self.draw(ui, selection, scene)
    }

    /// Loss and delay show in one direction only, which differs from host to host.
    fn turn_to_the_fault(&mut self, scene: &Scene) {
        let subject = (self.options.measure, scene.state.selection);
        if self.directed_for != Some(subject) {
            let direction = telling_direction(scene, subject.0);
            self.options.direction = direction.unwrap_or(self.options.direction);
            self.directed_for = direction.and(Some(subject));
        }
    }

    fn draw(&mut self, ui: &mut Ui, selection: Selection, scene: &Scene) -> Option<Nanos> {
        if scene.capture().epoch.is_none() {
            let reason = match scene.capture().frames {
                0 => "The capture has no packets.",
                _ => "The capture has no times to draw.",
            };
            widgets::empty(ui, reason);
            return None;
        }
        let body = ui.available_rect_before_wrap();
        let axis = TimeAxis {
            rect: Rect::from_min_max(
                body.min + vec2(GUTTER, 18.0),
                body.max - vec2(2.0, LABEL_HEIGHT),
            ),
            view: scene.state.view,
        };
        let columns = (axis.rect.width() as usize / 2).clamp(1, 800);
        let measured = scene.measured.clone();
        let key = (measured, selection, self.options, axis.view, columns);
        // A zoom only moves the lines, and what they show stays true.
        let is_of_another = self.drawn.key().is_some_and(|old| {
            (old.1, old.2) != (key.1, key.2)
                || old.0.study != key.0.study
                || old.0.shown.is_some() != key.0.shown.is_some()
        });
        widgets::fade_if(ui, "lines", is_of_another && !scene.jobs.is_following);
        let drawn = self.drawn.want_current(
            scene.jobs,
            "Drawing the graph",
            key,
            |(analysis, selection, options, view, columns), _| {
                Ok(lines::draw(analysis, *selection, *options, *view, *columns))
            },
        )?;

        paint_open_fault(ui, axis, scene);
        let canvas = Canvas {
            rect: axis.rect,
            x: [axis.view.start, axis.view.end].map(seconds),
            top: top(drawn),
            gutter: GUTTER + 4.0,
            has_paired_limits: drawn.has_paired_limits,
        };
        canvas.paint(ui, &drawn.chart, drawn.is_stacked);
        paint_caption(ui, body, drawn, canvas.top);
        paint_if_empty(ui, axis.rect, drawn, self.options.measure);
        axis.paint_labels(ui, &scene.clock);
        axis.paint_overlay(ui, scene);

        let response = widgets::picture(ui, axis.rect, "Graph");
        axis.context_menu(&response, scene, body.expand2(vec2(8.0, 4.0)));
        axis.gestures(ui, &response, scene).inspect(|&time| {
            tooltip(&response, |ui| {
                ui.weak(scene.clock.time(time, axis.places()));
                chart::readings(ui, &drawn.chart, seconds(time));
            });
        })
    }

    /// Shows the figure that a newly opened warning is about.
    fn follow_warning(&mut self, warning: Option<FindingKey>) {
        if let Some((rule, subject)) = warning.filter(|_| warning != self.warning) {
            self.spread = None;
            self.options.measure = match (rule, rule.rule().unit) {
                (RuleId::PacketLoss, _) => Measure::Loss,
                (RuleId::TickDrop, _) => Measure::Tick,
                (RuleId::HighLatency | RuleId::SaturatedLink, _) => Measure::RoundTrip,
                (_, "pkt/s") => Measure::PacketRate,
                _ => Measure::Bandwidth,
            };
            if let Subject::Host(_, Some(direction)) = subject {
                self.options.direction = direction;
            }
        }
        self.warning = warning;
    }

    /// Shows what came first in a newly opened incident.
    fn follow_incident(&mut self, incident: Option<TimeRange>, kind: Option<SignalKind>) {
        if incident.is_some() && incident != self.incident {
            (self.spread, self.options.direction) = (None, Direction::Out);
            self.options.measure = match kind {
                Some(SignalKind::Loss) => Measure::Loss,
                Some(SignalKind::Latency) => Measure::RoundTrip,
                _ => Measure::Bandwidth,
            };
        }
        self.incident = incident;
    }

    /// As its list names it.
    pub(crate) fn figure_name(&self) -> &'static str {
        self.spread
            .map_or(self.options.measure.name(), Spread::name)
    }

    /// `warning` is the one that is open, which would otherwise choose the figure.
    pub(crate) fn show_figure(&mut self, name: &str, warning: Option<FindingKey>) {
        self.follow_warning(warning);
        let measure = Measure::ALL.into_iter().find(|it| it.name() == name);
        self.options.measure = measure.unwrap_or(self.options.measure);
        self.spread = Spread::BOTH.into_iter().find(|it| it.name() == name);
    }

    fn header(&mut self, ui: &mut Ui, selection: Selection, has_failing_host: bool) {
        let (mut figure, is_over_time) = (self.figure_name(), self.spread.is_none());
        let options = &mut self.options;
        let is_one_link = matches!(selection, Selection::Link(_));
        let title = |ui: &mut Ui| {
            ui.style_mut().override_font_id = Some(theme::bold(13.0));
            ui.visuals_mut().widgets.inactive.weak_bg_fill = colours(ui).raised;
            let names = Measure::ALL
                .map(Measure::name)
                .into_iter()
                .chain(Spread::BOTH.map(Spread::name));
            drop_down(
                ui,
                "Figure",
                &mut figure,
                &Vec::from_iter(names.map(|it| (it, it))),
            );
        };
        widgets::pane_header(ui, title, |ui| {
            if !is_over_time {
                return;
            }
            let windows = [10, 100, 1000, 5000, 30_000].map(|ms| ms * MILLISECOND);
            let windows =
                windows.map(|window| (window, format!("over {}", show::duration(window))));
            drop_down(ui, "Sliding window", &mut options.window, &windows);
            if options.measure == Measure::Bandwidth {
                let layers = [Layer::Payload, Layer::Ip, Layer::Frame].map(|it| (it, it.name()));
                drop_down(ui, "Bytes counted", &mut options.layer, &layers);
            }
            if options.measure.is_rate() && !is_one_link {
                let stacks = [
                    (Stack::Off, "lines"),
                    (Stack::ByPeer, "by peer"),
                    (Stack::ByClass, "by class"),
                    (Stack::ByMessage, "by message"),
                ];
                drop_down(ui, "Stacking", &mut options.stack, &stacks);
            }
            let can_show_both = matches!(selection, Selection::Host(_))
                && options.measure.is_rate()
                && options.stack == Stack::Off;
            let mut way =
                Some(options.direction).filter(|_| !(can_show_both && options.shows_both));
            let ways = [
                (None, "both"),
                (Some(Direction::Out), "out"),
                (Some(Direction::In), "in"),
            ];
            if !is_one_link {
                choice(ui, &mut way, &ways[usize::from(!can_show_both)..]);
            }
            options.direction = way.unwrap_or(options.direction);
            if can_show_both {
                options.shows_both = way.is_none();
            }
            if has_failing_host && ui.available_width() > 180.0 {
                ui.toggle_value(&mut self.shows_all_hosts, "all hosts");
            }
        });
        self.show_figure(figure, self.warning);
    }
}

/// The graph of the Messages tab: bandwidth, stacked by type.
pub(crate) struct MessageGraph(Graph);

impl Default for MessageGraph {
    fn default() -> Self {
        let options = Options {
            stack: Stack::ByMessage,
            ..Options::default()
        };
        Self(Graph {
            options,
            ..Graph::default()
        })
    }
}

impl MessageGraph {
    /// It starts with what goes to players, which is the larger part as a rule.
    pub(crate) fn choose_direction(&mut self, ui: &mut Ui, scene: &Scene) {
        let (graph, selection) = (&mut self.0, scene.state.selection);
        if graph
            .directed_for
            .replace((Measure::Bandwidth, selection))
            .is_none_or(|it| it.1 != selection)
        {
            graph.options.direction = selection
                .player(scene.judged)
                .map_or(Direction::Out, |_| Direction::In);
        }
        if !matches!(selection, Selection::Link(_)) {
            choice(
                ui,
                &mut graph.options.direction,
                &[(Direction::Out, "out"), (Direction::In, "in")],
            );
        }
    }

    pub(crate) fn show(&mut self, ui: &mut Ui, scene: &Scene) {
        self.0.draw(ui, scene.state.selection, scene);
    }
}

/// Of the whole capture, so that the graph keeps its host while a range is dragged over it.
fn failing_host(scene: &Scene) -> Option<(HostId, Direction)> {
    let has_same_hosts =
        std::sync::Arc::ptr_eq(&scene.whole.study.game, &scene.measured.study.game);
    (has_same_hosts && scene.whole.judgement.worst() == Some(Severity::Error))
        .then(|| scene.whole.first_over_budget())
        .flatten()
}

/// Loss shows on the way to the capture point, and a round trip on the way from it.
fn telling_direction(scene: &Scene, measure: Measure) -> Option<Direction> {
    if !matches!(measure, Measure::Loss | Measure::RoundTrip) {
        return None;
    }
    let (analysis, game) = (scene.judged, scene.game());
    let selected = scene.state.selection.host(analysis);
    let host = selected.or(analysis.cast().next())?;
    let figure = |link| match measure {
        Measure::Loss => analysis.health(link).loss_share(),
        _ => analysis.health(link).lag_weight(),
    };
    let own = |direction: Direction| {
        analysis
            .game_links()
            .filter(move |&link| direction.host_of(game.route(link)) == host)
    };
    let highest = Direction::BOTH.into_iter().flat_map(|direction| {
        own(direction)
            .filter_map(figure)
            .map(move |figure| (figure, direction))
    });
    highest
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, direction)| direction)
}

fn top(drawn: &GraphLines) -> f64 {
    let series = &drawn.chart.series;
    let columns = series
        .first()
        .filter(|_| drawn.is_stacked)
        .map_or(0, |first| first.points.len());
    let highest_stack = (0..columns)
        .filter(|&column| !drawn.chart.is_joining(series[0].points[column][0]))
        .map(|column| series.iter().map(|it| it.points[column][1]).sum())
        .fold(0.0, f64::max);
    drawn.chart.bounds().1.max(highest_stack * 1.08)
}

/// Shades the time of the open warning or incident.
fn paint_open_fault(ui: &Ui, axis: TimeAxis, scene: &Scene) {
    let (painter, colours) = (ui.painter_at(axis.rect), colours(ui));
    if let Some((_, at)) = scene.state.open_warning(scene.judged) {
        let finding = &scene.judged.judgement.findings[at];
        let colour = colours.severity(finding.severity).gamma_multiply(0.08);
        painter.rect_filled(axis.band(finding.fault.range), 0, colour);
    }
    if let Some(incident) = scene.state.incident {
        painter.rect_filled(axis.band(incident), 0, colours.warning.gamma_multiply(0.12));
    }
}

/// What the lines are of, and their key. `top` is the scale's highest value.
fn paint_caption(ui: &Ui, body: Rect, drawn: &GraphLines, top: f64) {
    let noun = match drawn.chart.unit {
        "%" => "% lost, of packets",
        "Hz" => "ticks a second, of packets",
        "ms" => "ms until acknowledged, of packets",
        "bytes" => "bytes a packet,",
        rate => rate,
    };
    let caption = ui.painter().text(
        body.min - vec2(0.0, 2.0),
        egui::Align2::LEFT_TOP,
        format!("{noun} {}", drawn.subject),
        theme::SMALL,
        colours(ui).text,
    );
    // Those within the scale are named at their lines.
    let mut limits = drawn.chart.limits.clone();
    limits.retain(|limit| !drawn.has_paired_limits || limit.1 > top);
    let place = Rect::from_min_max(caption.right_top() + vec2(14.0, 0.0), body.max);
    chart::paint_key(ui, place, &drawn.chart.series, &limits);
}

fn paint_if_empty(ui: &Ui, rect: Rect, drawn: &GraphLines, measure: Measure) {
    let mut points = drawn.chart.series.iter().flat_map(|series| &series.points);
    if points.any(|point| point[1].is_finite()) {
        return;
    }
    let reason = match measure {
        Measure::RoundTrip => {
            "No acknowledgements can be read here. Declare the header in a profile."
        }
        Measure::Loss => "No sequence numbers can be read here. Declare the header in a profile.",
        Measure::Tick => "Nothing is sent on a beat here.",
        _ => "No packets go this way here.",
    };
    let (align, colour) = (egui::Align2::CENTER_CENTER, colours(ui).weak);
    ui.painter()
        .text(rect.center(), align, reason, theme::BODY, colour);
}
