//! Sizes and gaps.

use crate::base::show;
use crate::metrics::distribution::{Distribution, TrafficShape};
use crate::metrics::series::Line;
use crate::render::{Chart, Series, Tint, tick_step};
use crate::rules::Policy;
use crate::rules::RuleId;

/// The share in percent up to each value, as steps. Values count in `1 / scale` of the chart's unit.
pub(crate) fn cumulative(values: &Distribution, scale: f64, up_to: u64) -> Line {
    let mut below = 0.0;
    let step = |(value, share): (u64, f64)| {
        let (x, before) = (value as f64 / scale, below);
        below = 100.0 * share;
        [[x, before], [x, below]]
    };
    values
        .cumulative()
        .take_while(|&(value, _)| value <= up_to)
        .flat_map(step)
        .collect()
}

/// The outline of the bars.
fn histogram(values: &Distribution, scale: f64, up_to: u64) -> Line {
    let width = tick_step(up_to as f64, 90.0, false).max(1.0) as u64;
    let bar = |(start, share): (u64, f64)| {
        let [left, right] = [start, start + width].map(|edge| edge as f64 / scale);
        [
            [left, 0.0],
            [left, 100.0 * share],
            [right, 100.0 * share],
            [right, 0.0],
        ]
    };
    let bars = values
        .histogram(width)
        .into_iter()
        .take_while(|&(start, _)| start <= up_to);
    [[0.0, 0.0]]
        .into_iter()
        .chain(bars.flat_map(bar))
        .chain([[(up_to + width) as f64 / scale, 0.0]])
        .collect()
}

/// Where a chart of gaps ends. A few long silences would squeeze the rest into one pixel.
pub(crate) fn usual_gaps(gaps: &Distribution) -> u64 {
    gaps.quantile(0.99).unwrap_or(0) * 5 / 4 + 1000
}

/// What is counted by its value, and not over time.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Spread {
    Sizes,
    Gaps,
}

impl Spread {
    pub(crate) const BOTH: [Self; 2] = [Self::Sizes, Self::Gaps];

    pub(crate) fn name(self) -> &'static str {
        ["Sizes", "Gaps"][self as usize]
    }
}

/// What follows the subject, and the histogram beside its running total.
pub(crate) fn charts(
    spread: Spread,
    shape: &TrafficShape,
    policy: &Policy,
) -> (String, Vec<Chart>) {
    let Some(largest) = shape.sizes.quantile(1.0) else {
        return ("no packets in this range.".to_owned(), Vec::new());
    };
    let both = |title: &str, x_unit, values: &Distribution, scale: f64, end: u64| {
        let mut below = [vec![[0.0, 0.0]], cumulative(values, scale, end)].concat();
        below.extend(below.last().map(|last| [end as f64 / scale, last[1]]));
        let chart = |title: &str, unit, line| {
            Chart::new(
                title,
                Some(x_unit),
                unit,
                vec![Series::new("packets", Tint::After, line)],
            )
        };
        vec![
            chart(title, "% of packets", histogram(values, scale, end)),
            chart(&format!("{title}, cumulative"), "%", below),
        ]
    };
    if spread == Spread::Gaps {
        let [median, longest] = [0.5, 1.0]
            .map(|it| show::decimal(shape.gaps.quantile(it).map(|micros| micros as f64 / 1000.0)));
        let words = format!("the median gap is {median} ms, and the longest {longest} ms.");
        return (
            words,
            both("Gap", "ms", &shape.gaps, 1000.0, usual_gaps(&shape.gaps)),
        );
    }
    let mut charts = both(
        "Payload size",
        "bytes",
        &shape.sizes,
        1.0,
        largest.max(56) * 21 / 20,
    );
    let limits = [
        ("tiny", RuleId::TinyPayloads, "min_bytes"),
        ("too large", RuleId::LargePayloads, "max_bytes"),
    ];
    for chart in &mut charts {
        chart
            .marks
            .extend(limits.map(|(name, rule, key)| (name.to_owned(), policy.threshold(rule, key))));
    }
    let words = format!(
        "the median payload is {} bytes, and the largest {}. Headers are {} of the IP bytes.",
        show::count_if_known(shape.sizes.quantile(0.5)),
        show::count(largest),
        show::percent(shape.header_share)
    );
    (words, charts)
}
