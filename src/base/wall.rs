//! The time of day at which things happened, as it is shown and typed.

use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;

use super::units::{DAY, MINUTE, Nanos, SECOND, from_seconds, parse_time};

/// A typed time of day may miss the capture by this much, as a round figure does.
const LEEWAY: Nanos = 10 * MINUTE;

/// The conversion between a capture's times and the time of day.
#[derive(Clone)]
pub struct WallClock {
    /// When the capture starts, since 1970.
    epoch: Nanos,
    /// `None` for a file whose times are already those of some wall.
    zone: Option<TimeZone>,
}

impl WallClock {
    pub fn new(epoch: Nanos, zone: Option<TimeZone>) -> Self {
        Self { epoch, zone }
    }

    fn zone(&self) -> TimeZone {
        self.zone.clone().unwrap_or(TimeZone::UTC)
    }

    fn format(&self, time: Nanos, pattern: &str) -> String {
        let moment =
            Timestamp::from_nanosecond(self.epoch.saturating_add(time).into()).unwrap_or_default();
        moment
            .to_zoned_datetime(self.zone())
            .strftime(pattern)
            .to_string()
    }

    /// "14:14:30.5", with so many decimals.
    pub fn time(&self, time: Nanos, places: u32) -> String {
        // Rounded, as times from the start are.
        let time = time.saturating_add(SECOND / 10_i64.pow(places.min(9)) / 2);
        match places {
            0 => self.format(time, "%H:%M:%S"),
            places => self.format(time, &format!("%H:%M:%S%.{places}f")),
        }
    }

    /// "2027-01-02 14:13:21 CET".
    pub fn date(&self, time: Nanos) -> String {
        self.format(
            time,
            if self.zone.is_some() {
                "%Y-%m-%d %H:%M:%S %Z"
            } else {
                "%Y-%m-%d %H:%M:%S"
            },
        )
    }

    /// How far into its day the capture starts.
    pub fn start_of_day(&self) -> Nanos {
        let offset = self
            .zone()
            .to_offset(Timestamp::from_nanosecond(self.epoch.into()).unwrap_or_default());
        (self.epoch + Nanos::from(offset.seconds()) * SECOND).rem_euclid(DAY)
    }

    /// A time of day or a date with one, on the capture's clock. Of several days, the first on which the capture runs.
    pub fn parse(&self, text: &str, duration: Nanos) -> Option<Nanos> {
        let text = text.trim().trim_start_matches('@');
        let since_epoch = |moment: Timestamp| {
            Nanos::try_from(moment.as_nanosecond())
                .ok()?
                .checked_sub(self.epoch)
        };
        if let Ok(moment) = text.parse::<Timestamp>() {
            return since_epoch(moment);
        }
        if let Some(in_utc) = text.strip_suffix('Z').or(text.strip_suffix("UTC")) {
            return Self::new(self.epoch, None).parse(in_utc, duration);
        }
        // The second is how Wireshark writes it.
        if let Ok(date) = text
            .parse::<DateTime>()
            .or_else(|_| DateTime::strptime("%b %d, %Y %H:%M:%S%.f", text))
        {
            return since_epoch(date.to_zoned_datetime(self.zone()).ok()?.timestamp());
        }
        let padded = if text.find(':')? == 1 {
            format!("0{text}")
        } else {
            text.to_owned()
        };
        let of_day = padded
            .parse::<Time>()
            .ok()?
            .duration_since(Time::midnight())
            .as_nanos() as Nanos;
        let after = (of_day - self.start_of_day()).rem_euclid(DAY);
        Some(if after <= duration || after - duration < DAY - after {
            after
        } else {
            after - DAY
        })
    }
}

/// A time as it was typed, which only a capture can make sense of.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Moment(String);

impl std::str::FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_known =
            parse_time(text).is_some() || WallClock::new(0, None).parse(text, 0).is_some();
        is_known.then(|| Self(text.to_owned())).ok_or("write seconds from 0 up, like 73.5, a time like 1:13.5, or a time of day like 14:14:30")
    }
}

impl From<f64> for Moment {
    fn from(seconds: f64) -> Self {
        Self(seconds.to_string())
    }
}

impl Moment {
    /// From the capture's start, if it can be read so.
    pub(crate) fn offset(&self) -> Option<Nanos> {
        parse_time(&self.0).map(from_seconds)
    }

    /// `1:14:30` is a time from the start if the capture is that long, and else a time of day if the capture ran then.
    pub(crate) fn on(&self, wall: Option<&WallClock>, duration: Nanos) -> Option<Nanos> {
        let of_day = wall.and_then(|wall| wall.parse(&self.0, duration));
        match self.offset() {
            Some(offset) if offset > duration => of_day
                .filter(|time| (-LEEWAY..=duration + LEEWAY).contains(time))
                .or(Some(offset)),
            offset => offset.or(of_day),
        }
    }

    /// The same for the end of a range. A time past the capture's end has always meant its end, so only what cannot
    /// have been meant so is a time of day.
    pub(crate) fn as_end(
        &self,
        start: Option<&Self>,
        wall: Option<&WallClock>,
        duration: Nanos,
    ) -> Option<Nanos> {
        let starts_by_wall = start.is_some_and(|start| start.on(wall, duration) != start.offset());
        match self.offset() {
            _ if starts_by_wall => wall?.parse(&self.0, duration).or(self.offset()),
            Some(offset) if self.0.find(':') != Some(2) || self.0.matches(':').count() < 2 => {
                Some(offset)
            }
            _ => self.on(wall, duration),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_of_day_is_told_from_a_time_since_the_start() {
        // 23:59:00 on 1 January 1970, two hours east of Greenwich.
        let wall = WallClock::new(79_140 * SECOND, Some(TimeZone::fixed(jiff::tz::offset(2))));
        let read = |text: &str| {
            text.parse::<Moment>()
                .ok()?
                .on(Some(&wall), 300 * SECOND)
                .map(|time| time / SECOND)
        };
        assert_eq!(wall.time(61 * SECOND + SECOND / 2, 1), "00:00:01.5");
        assert_eq!(
            [
                "69",
                "1:09",
                "23:59:30",
                "@0:02",
                "22:00:00Z",
                "1970-01-02T00:01:00",
                "Jan 2, 1970 00:01:00"
            ]
            .map(read),
            [69, 69, 30, 180, 60, 120, 120].map(Some)
        );
        assert_eq!(["12:00:00", "noon"].map(read), [Some(43_200), None]);
    }
}
