//! Figures as people read them.

use super::units::{MILLISECOND, Nanos, SECOND, TimeRange};

pub const NOT_MEASURED: &str = "n/a";

/// One decimal place, as in NetGrove's table.
pub fn decimal(value: impl Into<Option<f64>>) -> String {
    fixed(value, 1)
}

pub fn fixed(value: impl Into<Option<f64>>, places: usize) -> String {
    match value.into() {
        Some(value) if value.is_finite() => format!("{:.places$}", value + 0.0),
        _ => NOT_MEASURED.to_owned(),
    }
}

/// For sentences: no more digits than the figure deserves.
pub fn brief(value: f64) -> String {
    if value.is_finite() && value.abs() >= 100.0 {
        let sign = if value < 0.0 { "-" } else { "" };
        return format!("{sign}{}", count(value.abs().round() as u64));
    }
    decimal(value).trim_end_matches(".0").to_owned()
}

/// With cents only where they matter.
pub fn dollars(amount: f64) -> String {
    format!(
        "${}",
        if amount < 100.0 {
            fixed(amount, 2)
        } else {
            brief(amount)
        }
    )
}

/// A share from 0 to 1 as a percentage.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        value if !value.is_finite() => NOT_MEASURED.to_owned(),
        value if value.abs() < 10.0 => format!("{}%", brief(value)),
        value => format!("{}%", brief(value.round())),
    }
}

/// A change in percent, with its sign.
pub fn change(percent: Option<f64>) -> String {
    percent.map_or(NOT_MEASURED.to_owned(), |percent| {
        format!("{:+.1}%", (percent * 10.0).round() / 10.0 + 0.0)
    })
}

/// A whole number with thousands separators.
pub fn count(value: impl TryInto<u64>) -> String {
    value.try_into().map_or(NOT_MEASURED.to_owned(), |value| {
        indicatif::HumanCount(value).to_string()
    })
}

pub fn count_if_known(value: Option<u64>) -> String {
    value.map_or(NOT_MEASURED.to_owned(), count)
}

/// "1 packet", "2 packets".
pub fn counted(value: impl TryInto<u64> + Copy, noun: &str) -> String {
    let plural = if value.try_into().ok() == Some(1) {
        ""
    } else {
        "s"
    };
    format!("{} {noun}{plural}", count(value))
}

/// A time on the capture's clock, such as `1:13.508`, with `places` decimals.
pub fn clock(time: Nanos, places: u32) -> String {
    let step = SECOND / 10_i64.pow(places);
    let time = (time.max(0) + step / 2) / step * step;
    let (days, hours, minutes, seconds) = (
        time / SECOND / 86_400,
        time / SECOND / 3600 % 24,
        time / SECOND / 60 % 60,
        time / SECOND % 60,
    );
    let whole = match (days, hours) {
        (0, 0) => format!("{minutes}:{seconds:02}"),
        (0, _) => format!("{hours}:{minutes:02}:{seconds:02}"),
        _ => format!("{days}d {hours}:{minutes:02}:{seconds:02}"),
    };
    match places as usize {
        0 => whole,
        places => format!("{whole}.{:0places$}", time % SECOND / step),
    }
}

pub fn range(range: TimeRange) -> String {
    let places = match range.len() {
        len if len < SECOND => 3,
        len if len < 20 * SECOND => 1,
        _ => 0,
    };
    if range.len() < MILLISECOND {
        return clock(range.start, places);
    }
    format!(
        "{} to {}",
        clock(range.start, places),
        clock(range.end, places)
    )
}

pub fn duration(time: Nanos) -> String {
    match time {
        time if time < SECOND => format!("{} ms", brief(super::units::millis(time))),
        time if time < 120 * SECOND => format!("{} s", brief(super::units::seconds(time))),
        time => clock(time, 0),
    }
}

/// "a, b and c".
pub fn listed(items: &[String]) -> String {
    match items {
        [earlier @ .., last] if !earlier.is_empty() => format!("{} and {last}", earlier.join(", ")),
        _ => items.concat(),
    }
}

pub fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(letters)
        .collect()
}

/// Text from a capture or a user, with nothing left that a terminal or an XML parser would act on.
pub fn inert(text: &str) -> String {
    let acts = |c: char| {
        c.is_control()
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    text.chars()
        .map(|c| if acts(c) { '?' } else { c })
        .collect()
}

/// "Did you mean" for a mistyped name: the closest known one, if any is close.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    /// Of 1 for the same name. Unrelated names seldom score more.
    const LEAST_LIKENESS: f64 = 0.7;
    let typed = typed.to_lowercase();
    let scored = known
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&typed, &name.to_lowercase()), name));
    scored
        .filter(|(score, _)| *score > LEAST_LIKENESS)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

/// A sentence that follows "unknown X": the nearest name, or else all of them.
pub fn suggestion(typed: &str, known: &[&str]) -> String {
    match nearest(typed, known.iter().copied()) {
        Some(name) => format!("Did you mean `{name}`?"),
        None => format!("Choose from {}.", known.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_carries_into_minutes() {
        assert_eq!(clock(59_960 * MILLISECOND, 1), "1:00.0");
        assert_eq!(clock(3_661 * SECOND, 0), "1:01:01");
    }

    #[test]
    fn figures_print_without_noise() {
        assert_eq!(
            [brief(20.0), brief(19.96), brief(1234.5), brief(0.25)],
            ["20", "20", "1,235", "0.2"]
        );
        assert_eq!(
            [decimal(None), decimal(f64::NAN), decimal(-0.0)],
            ["n/a", "n/a", "0.0"]
        );
    }
}
