//! Time, rates and bytes, and how they print.

/// A time or a duration in nanoseconds.
pub type Nanos = i64;

pub const MICROSECOND: Nanos = 1_000;
pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1_000_000_000;
pub const MINUTE: Nanos = 60 * SECOND;
pub const HOUR: Nanos = 60 * MINUTE;
pub const DAY: Nanos = 24 * HOUR;
/// Times are clamped to this (the year 2116), so that adding two never overflows.
pub const END_OF_TIME: Nanos = i64::MAX / 2;

pub fn seconds(time: Nanos) -> f64 {
    time as f64 / SECOND as f64
}

pub fn millis(time: Nanos) -> f64 {
    time as f64 / MILLISECOND as f64
}

pub fn from_seconds(seconds: f64) -> Nanos {
    ((seconds * SECOND as f64).round() as Nanos).clamp(-END_OF_TIME, END_OF_TIME)
}

pub fn from_millis(millis: f64) -> Nanos {
    from_seconds(millis / 1000.0)
}

/// In seconds, from seconds or from a time as reports print it, such as `1:13.5`.
pub fn parse_time(text: &str) -> Option<f64> {
    let seconds = text.split(':').try_fold(0.0, |sum, part| {
        Some(sum * 60.0 + part.parse::<f64>().ok().filter(|part| *part >= 0.0)?)
    });
    seconds.filter(|seconds| seconds.is_finite())
}

/// A kilobit is 1000 bits.
pub fn kbit(bytes: f64) -> f64 {
    bytes / 125.0
}

/// `part / whole`, or 0 where there is no whole.
pub fn share(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}

/// The value below which `fraction` of the values lie. Reorders them.
pub fn quantile<T: Copy + Ord>(values: &mut [T], fraction: f64) -> Option<T> {
    let last = values.len().checked_sub(1)?;
    Some(
        *values
            .select_nth_unstable((last as f64 * fraction).round() as usize)
            .1,
    )
}

pub fn median<T: Copy + Ord>(values: &mut [T]) -> Option<T> {
    quantile(values, 0.5)
}

/// A stretch of time that includes both of its ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct TimeRange {
    pub start: Nanos,
    pub end: Nanos,
}

impl TimeRange {
    pub const ALL: Self = Self::new(0, END_OF_TIME);
    pub const NEVER: Self = Self::new(0, -1);

    pub const fn new(start: Nanos, end: Nanos) -> Self {
        Self { start, end }
    }

    pub fn from_seconds(start: f64, end: f64) -> Self {
        Self::new(from_seconds(start), from_seconds(end))
    }

    pub fn len(self) -> Nanos {
        (self.end - self.start).max(0)
    }

    pub fn is_empty(self) -> bool {
        self.end < self.start
    }

    pub fn contains(self, time: Nanos) -> bool {
        (self.start..=self.end).contains(&time)
    }

    pub fn union(self, other: Self) -> Self {
        Self::new(self.start.min(other.start), self.end.max(other.end))
    }

    pub fn intersection(self, other: Self) -> Self {
        Self::new(self.start.max(other.start), self.end.min(other.end))
    }

    /// What a mean over this span divides by: never less than one second.
    pub fn mean_seconds(self) -> f64 {
        seconds(self.len().max(SECOND))
    }
}

/// In order, with those that overlap or lie closer than `gap` made one. Empty ones are left out.
pub fn merge_ranges(ranges: impl IntoIterator<Item = TimeRange>, gap: Nanos) -> Vec<TimeRange> {
    let mut ranges: Vec<TimeRange> = ranges.into_iter().filter(|it| !it.is_empty()).collect();
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let is_near = next.start - last.end <= gap;
        if is_near {
            *last = last.union(*next);
        }
        is_near
    });
    ranges
}

/// What `holes`, which are in order, leave of `whole`.
pub fn ranges_between(
    whole: TimeRange,
    holes: &[TimeRange],
) -> impl Iterator<Item = TimeRange> + Clone {
    let starts = std::iter::once(whole.start).chain(holes.iter().map(|hole| hole.end + 1));
    let ends = holes.iter().map(|hole| hole.start - 1).chain([whole.end]);
    let parts = starts
        .zip(ends)
        .map(move |(start, end)| TimeRange::new(start, end).intersection(whole));
    parts.filter(|part| !part.is_empty())
}

/// What a mean over these ranges, which do not overlap, divides by: never less than one second.
pub fn mean_seconds(ranges: &[TimeRange]) -> f64 {
    seconds(ranges.iter().map(|it| it.len()).sum::<Nanos>().max(SECOND))
}
