//! Charts, and the ticks of their axes.

use crate::base::show;
use crate::base::units::{Nanos, TimeRange, merge_ranges, seconds};
use crate::capture::LinkId;
use crate::game::{Game, HostColour};
use crate::metrics::series::{Line, SeriesSpec};

/// A line's colour, named by what it stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tint {
    Host(HostColour),
    /// By its place among the capture's leading types.
    Message(usize),
    /// What was, or what is real.
    Before,
    After,
    Third,
}

impl Tint {
    pub fn of_message(capture: &crate::capture::Capture, name: &str) -> Self {
        capture
            .leading_types()
            .iter()
            .position(|leading| leading == name)
            .map_or(Self::Before, Self::Message)
    }
}

/// One named line of a chart.
#[derive(Clone)]
pub struct Series {
    pub name: String,
    pub tint: Tint,
    pub points: Line,
}

impl Series {
    pub fn new(name: impl ToString, tint: Tint, points: Line) -> Self {
        Self {
            name: name.to_string(),
            tint,
            points,
        }
    }
}

/// Lines over two axes, with their limits and marks.
#[derive(Clone)]
pub struct Chart {
    pub title: String,
    /// `None` for the capture's clock.
    pub x_unit: Option<&'static str>,
    pub unit: &'static str,
    pub series: Vec<Series>,
    /// Level lines, such as a budget.
    pub limits: Vec<(String, f64)>,
    /// Upright lines.
    pub marks: Vec<(String, f64)>,
    /// The stretches of x that hold a download at joining, in order. They are shaded, and do not set the scale.
    pub joins: Vec<[f64; 2]>,
    /// Where x takes only some values, such as builds: each with its name, in order.
    pub stops: Vec<(f64, String)>,
}

impl Chart {
    pub fn new(
        title: impl ToString,
        x_unit: Option<&'static str>,
        unit: &'static str,
        series: Vec<Series>,
    ) -> Self {
        Self {
            title: title.to_string(),
            x_unit,
            unit,
            series,
            limits: Vec::new(),
            marks: Vec::new(),
            joins: Vec::new(),
            stops: Vec::new(),
        }
    }

    pub fn with_budget(mut self, budget: Option<f64>) -> Self {
        self.limits
            .extend(budget.map(|budget| (format!("budget {}", show::brief(budget)), budget)));
        self
    }

    /// Shades the joins of the links that are drawn. Where players keep coming, their joins are part of the picture.
    pub fn shade_joins(
        &mut self,
        game: &Game,
        spec: &SeriesSpec,
        links: impl Iterator<Item = LinkId>,
    ) {
        let column = spec.view.len() / spec.columns.max(1) as Nanos;
        // A download stays in a sliding mean for the length of its window.
        let drawn = |join: &TimeRange| {
            TimeRange::new(join.start - column, join.end + spec.window + column)
                .intersection(spec.view)
        };
        let joins = merge_ranges(links.flat_map(|link| game.joins(link)).map(drawn), 0);
        if spec.measure.is_rate()
            && joins.iter().map(|it| it.len()).sum::<Nanos>() < spec.view.len() / 4 * 3
        {
            self.joins = joins
                .iter()
                .map(|it| [it.start, it.end].map(seconds))
                .collect();
        }
    }

    /// The labels of an x axis that is so many letters wide.
    pub fn x_labels(&self, letters: f64) -> Vec<(f64, String)> {
        /// The room for a number or a time.
        const TICK_LETTERS: f64 = 9.0;
        let ([first, last], _) = self.bounds();
        if self.stops.is_empty() {
            let (values, step) =
                ticks([first, last], letters / TICK_LETTERS, self.x_unit.is_none());
            return values
                .map(|it| (it, tick_label(it, step, self.x_unit.is_none())))
                .collect();
        }
        // From the right, so that the newest build is always named.
        let mut free_to = f64::INFINITY;
        let has_room = |(value, name): &&(f64, String)| {
            let half = (name.chars().count() as f64 / 2.0 + 1.0).min(letters);
            let middle = ((value - first) / (last - first) * letters).min(letters + 2.0 - half);
            let fits = middle + half <= free_to;
            free_to = if fits { middle - half } else { free_to };
            fits
        };
        self.stops.iter().rev().filter(has_room).cloned().collect()
    }

    /// The stop that is nearest to `x`.
    pub fn stop_near(&self, x: f64) -> Option<&(f64, String)> {
        self.stops
            .iter()
            .min_by(|a, b| (a.0 - x).abs().total_cmp(&(b.0 - x).abs()))
    }

    pub fn is_joining(&self, x: f64) -> bool {
        let after = self.joins.partition_point(|[_, end]| *end < x);
        self.joins.get(after).is_some_and(|[start, _]| *start <= x)
    }

    /// "kbit/s by players".
    pub fn units(&self) -> String {
        self.x_unit.map_or(self.unit.to_owned(), |x_unit| {
            format!("{} by {x_unit}", self.unit)
        })
    }

    /// The extent of x, and the top of y. A limit far above the lines is left out, or it would flatten them.
    pub fn bounds(&self) -> ([f64; 2], f64) {
        let points = || self.series.iter().flat_map(|series| &series.points);
        let (left, right) = points().fold((f64::INFINITY, 0.0_f64), |(left, right), point| {
            (left.min(point[0]), right.max(point[0]))
        });
        let highest = points()
            .filter(|point| !self.is_joining(point[0]))
            .map(|point| point[1])
            .fold(0.0, f64::max);
        let top = self
            .limits
            .iter()
            .map(|limit| limit.1)
            .filter(|&limit| limit <= 3.0 * highest)
            .fold(highest, f64::max);
        (
            [left.min(right), right.max(left.min(right) + 1e-3)],
            if top > 0.0 { top * 1.08 } else { 1.0 },
        )
    }
}

/// A round step that parts `extent` into at most about `most` ticks. On a clock, round means minutes and hours.
pub fn tick_step(extent: f64, most: f64, is_clock: bool) -> f64 {
    const CLOCK: [f64; 12] = [
        10.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0, 3600.0, 10_800.0, 21_600.0, 43_200.0,
    ];
    let least = (extent / most.max(1.0)).max(1e-9);
    let round = |least: f64| {
        [1.0, 2.0, 5.0, 10.0]
            .map(|it| it * 10_f64.powf(least.log10().floor()))
            .into_iter()
            .find(|&step| step >= least)
            .unwrap_or(least)
    };
    match is_clock && least > 5.0 {
        true => CLOCK
            .into_iter()
            .find(|&step| step >= least)
            .unwrap_or_else(|| 86_400.0 * round((least / 86_400.0).max(1.0))),
        false => round(least),
    }
}

/// The round values from `first` to `last`, and their step.
pub fn ticks(
    [first, last]: [f64; 2],
    most: f64,
    is_clock: bool,
) -> (impl Iterator<Item = f64>, f64) {
    let step = tick_step(last - first, most, is_clock);
    (
        ((first / step).ceil() as i64..=(last / step).floor() as i64)
            .map(move |tick| tick as f64 * step),
        step,
    )
}

/// The decimals that a step needs.
pub fn tick_places(step: f64) -> u32 {
    (-step.log10() - 1e-6).ceil().clamp(0.0, 9.0) as u32
}

pub fn tick_label(value: f64, step: f64, is_clock: bool) -> String {
    match tick_places(step) {
        places if is_clock => show::clock(crate::base::units::from_seconds(value), places),
        0 => show::brief(value.round()),
        places => show::fixed(value, places as usize),
    }
}
