//! Charts and the topology, for the HTML page.

use html_escape::encode_text as escaped;

use super::palette::{self, Rgb};
use super::{Chart, tick_label, ticks};
use crate::base::show;
use crate::render::topology::Topology;

pub(super) fn colour([red, green, blue]: Rgb) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}

fn label(class: &str, [x, y]: [f64; 2], text: &str) -> String {
    format!(
        "<text class=\"{class}\" x=\"{x:.1}\" y=\"{y:.1}\">{}</text>",
        escaped(text)
    )
}

fn line(attributes: &str, [x1, y1]: [f64; 2], [x2, y2]: [f64; 2]) -> String {
    format!("<line {attributes} x1=\"{x1:.1}\" y1=\"{y1:.1}\" x2=\"{x2:.1}\" y2=\"{y2:.1}\"/>")
}

pub(super) fn chart(chart: &Chart) -> String {
    let ([first, last], highest) = chart.bounds();
    // Room for the figures of the axis, at about seven points a letter.
    let letters = tick_label(highest, highest, false).chars().count().max(5);
    let (left, right, top, bottom) = (9.0 + 7.0 * letters as f64, 444.0, 16.0, 180.0);
    let x = |value: f64| left + (right - left) * (value - first) / (last - first);
    let y = |value: f64| bottom - (bottom - top) * value.min(highest) / highest;
    let mut shapes = String::new();
    for &[start, end] in &chart.joins {
        let [start, end] = [start, end].map(|value| x(value.clamp(first, last)));
        shapes += &format!(
            "<rect class=\"join\" x=\"{start:.1}\" y=\"{top}\" width=\"{:.1}\" height=\"{}\"/>",
            end - start,
            bottom - top
        );
    }
    let (values, step) = ticks([0.0, highest], 5.0, false);
    for value in values {
        shapes += &line("class=\"grid\"", [left, y(value)], [right, y(value)]);
        shapes += &label(
            "end",
            [left - 6.0, y(value) + 4.0],
            &tick_label(value, step, false),
        );
    }
    for (value, name) in chart.x_labels(63.0) {
        let is_at_edge = x(value) + 3.2 * name.chars().count() as f64 > right + 16.0;
        let (class, at) = if is_at_edge {
            ("end", right + 16.0)
        } else {
            ("middle", x(value))
        };
        shapes += &label(class, [at, bottom + 16.0], &name);
    }
    let mut key = String::new();
    for series in &chart.series {
        let stroke = colour(palette::tint(series.tint, false));
        for run in series
            .points
            .split(|point| !point[1].is_finite())
            .filter(|run| !run.is_empty())
        {
            let points: Vec<String> = run
                .iter()
                .map(|point| format!("{:.1},{:.1}", x(point[0]), y(point[1])))
                .collect();
            shapes += &format!(
                "<polyline stroke=\"{stroke}\" points=\"{}\"/>",
                points.join(" ")
            );
        }
        key += &format!(
            "<span><i style=\"background:{stroke}\"></i>{}</span> ",
            escaped(&series.name)
        );
    }
    for (name, value) in chart.limits.iter().filter(|limit| limit.1 <= highest) {
        shapes += &line("class=\"limit\"", [left, y(*value)], [right, y(*value)]);
        key += &format!("<span class=\"over\">- - {}</span> ", escaped(name));
    }
    for (name, value) in chart
        .marks
        .iter()
        .filter(|mark| (first..=last).contains(&mark.1))
    {
        shapes += &(line("class=\"limit\"", [x(*value), top], [x(*value), bottom])
            + &label("middle over", [x(*value), top - 4.0], name));
    }
    if !chart.joins.is_empty() {
        key += "<span><i class=\"join\"></i>joining</span> ";
    }
    let units = chart.units();
    format!(
        "<figure><figcaption><b>{}</b> {units}</figcaption><svg role=\"img\" viewBox=\"0 0 460 202\">{shapes}</svg><p class=\"key\">{key}</p></figure>",
        escaped(&chart.title)
    )
}

pub(super) fn topology(topology: &Topology, labels: &[[String; 2]]) -> String {
    let is_flat = topology.nodes.iter().all(|node| node.at[1].abs() < 0.01);
    let (scale, middle) = if topology.nodes.len() > 20 {
        (280.0, 320.0)
    } else {
        (140.0, if is_flat { 50.0 } else { 195.0 })
    };
    let place = |node: usize| {
        [
            460.0 + f64::from(topology.nodes[node].at[0]) * scale * 1.45,
            middle + f64::from(topology.nodes[node].at[1]) * scale,
        ]
    };
    let busiest = topology
        .edges
        .iter()
        .flat_map(|edge| edge.kbit_s)
        .fold(1e-9, f64::max);
    let (mut shapes, mut figures) = (String::new(), String::new());
    for edge in &topology.edges {
        let [a, b] = edge.ends.map(place);
        let length = (b[0] - a[0]).hypot(b[1] - a[1]);
        for (side, sign) in [(0, 1.0), (1, -1.0)]
            .into_iter()
            .filter(|&(side, _)| edge.kbit_s[side] != 0.0)
        {
            let width = 0.7
                + (edge.kbit_s[side] / busiest).sqrt().max(0.0)
                    * if topology.edges.len() > 24 { 1.0 } else { 5.0 };
            let shift = |[x, y]: [f64; 2]| {
                [
                    x + sign * (width / 2.0 + 0.8) * (a[1] - b[1]) / length,
                    y + sign * (width / 2.0 + 0.8) * (b[0] - a[0]) / length,
                ]
            };
            let stroke = colour(palette::host(topology.nodes[edge.ends[side]].hue, false));
            shapes += &line(
                &format!("stroke=\"{stroke}\" stroke-width=\"{width:.1}\" opacity=\".75\""),
                shift(a),
                shift(b),
            );
        }
        if topology.edges.len() <= 12 {
            let text = format!(
                "{} / {}",
                show::brief(edge.kbit_s[0]),
                show::brief(edge.kbit_s[1])
            );
            figures += &label(
                "middle halo",
                [a[0] * 0.42 + b[0] * 0.58, a[1] * 0.42 + b[1] * 0.58 + 4.0],
                &text,
            );
        }
    }
    for (position, (node, [name, address])) in topology.nodes.iter().zip(labels).enumerate() {
        let ([x, y], room) = (place(position), f64::from(node.room) * scale);
        let radius = (room * 0.2).clamp(1.5, 14.0);
        let stroke = colour(palette::host(node.hue, false));
        shapes += &format!(
            "<circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"{radius:.1}\" stroke=\"{stroke}\" stroke-width=\"{:.1}\"><title>{}</title></circle>",
            radius / 5.0,
            escaped(name)
        );
        let first_line = if node.at[1] < -0.1 && room > 80.0 {
            y - radius - 20.0
        } else {
            y + radius + 15.0
        };
        figures.extend((room > 40.0).then(|| label("middle halo name", [x, first_line], name)));
        figures.extend(
            (room > 80.0 && name != address)
                .then(|| label("middle halo", [x, first_line + 14.0], address)),
        );
    }
    format!(
        "<svg class=\"topology\" role=\"img\" viewBox=\"0 0 920 {}\">{shapes}{figures}</svg>",
        2.0 * middle + 10.0
    )
}
