//! Times as the window shows them: from the capture's start, or as times of day.

use crate::base::show;
use crate::base::units::{Nanos, TimeRange, from_seconds, seconds};
use crate::base::wall::WallClock;
use crate::render::{tick_label, tick_places, ticks};

/// A way to show times: from the first packet, or as the time of day.
#[derive(Clone, Default)]
pub(super) struct TimeFormat(pub Option<WallClock>);

impl TimeFormat {
    pub(super) fn time(&self, time: Nanos, places: u32) -> String {
        match &self.0 {
            Some(wall) => wall.time(time, places),
            None => show::clock(time, places),
        }
    }

    pub(super) fn range(&self, range: TimeRange) -> String {
        match &self.0 {
            Some(wall) => format!(
                "{} to {}",
                wall.time(range.start, 1),
                wall.time(range.end, 1)
            ),
            None => show::range(range),
        }
    }

    /// At most about so many round times in the view, with their labels.
    pub(super) fn ticks(&self, view: TimeRange, most: f64) -> Vec<(Nanos, String)> {
        let shift = self.0.as_ref().map_or(0, WallClock::start_of_day);
        let (values, step) = ticks(
            [view.start, view.end].map(|time| seconds(time + shift)),
            most,
            true,
        );
        let tick = |value: f64| {
            let time = from_seconds(value) - shift;

            let of_day = self
                .0
                .as_ref()
                .map(|wall| wall.time(time, tick_places(step)));
            (
                time,
                of_day.unwrap_or_else(|| tick_label(value, step, true)),
            )
        };
        values.map(tick).collect()
    }
}
