//! Sizes and gaps.

use crate::base::show;
use crate::metrics::distribution::{Distribution, TrafficShape};
use crate::metrics::series::Line;
use crate::render::{Block, Chart, Page, Series, Tint, tick_step};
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

pub(crate) fn page(subject: &str, shape: &TrafficShape, policy: &Policy) -> Page {
    let Some(largest) = shape.sizes.quantile(1.0) else {
        return vec![Block::Paragraph(format!(
            "{subject}: no packets in this range."
        ))];
    };
    let size = |fraction: f64| show::count_if_known(shape.sizes.quantile(fraction));
    let gap = |fraction: f64| {
        let micros = shape.gaps.quantile(fraction);
        show::decimal(micros.map(|micros| micros as f64 / 1000.0))
    };
    let summary = format!(
        "{subject}: headers are {} of the IP bytes. Payloads: median {} bytes, largest {}. Gaps: median {} ms, longest {} ms.",
        show::percent(shape.header_share),
        size(0.5),
        size(1.0),
        gap(0.5),
        gap(1.0)
    );
    let limits = [
        policy.threshold(RuleId::TinyPayloads, "min_bytes"),
        policy.threshold(RuleId::LargePayloads, "max_bytes"),
    ];
    let marks: Vec<(String, f64)> = limits
        .into_iter()
        .map(|bytes| (bytes.to_string(), bytes))
        .collect();
    let (sizes_end, gaps_end) = (largest.max(56) * 21 / 20, usual_gaps(&shape.gaps));
    let chart = |title: &str, x_unit: &'static str, unit: &'static str, line: Line| {
        let series = vec![Series::new("packets", Tint::After, line)];
        Chart::new(title, Some(x_unit), unit, series)
    };
    let sizes = histogram(&shape.sizes, 1.0, sizes_end);
    let gaps = histogram(&shape.gaps, 1000.0, gaps_end);
    let (mut sizes_below, mut gaps_below) = (vec![[0.0, 0.0]], vec![[0.0, 0.0]]);
    sizes_below.extend(cumulative(&shape.sizes, 1.0, sizes_end));
    sizes_below.push([sizes_end as f64, 100.0]);
    gaps_below.extend(cumulative(&shape.gaps, 1000.0, gaps_end));
    let marked = |chart: Chart| Chart {
        marks: marks.clone(),
        ..chart
    };
    let charts = vec![
        marked(chart("Payload size", "bytes", "% of packets", sizes)),
        chart("Gap", "ms", "% of packets", gaps),
        marked(chart("Payload size, cumulative", "bytes", "%", sizes_below)),
        chart("Gap, cumulative", "ms", "%", gaps_below),
    ];
    vec![
        Block::Paragraph(summary),
        Block::Charts(charts),
        Block::Remark(
            "The dashed lines are where payloads become tiny, and too large for some paths."
                .to_owned(),
        ),
    ]
}
