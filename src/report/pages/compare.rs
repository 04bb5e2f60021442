//! Two runs side by side.

use super::{MAX_ROWS, from_to, push_table};
use crate::optimize::compare::{Comparison, Difference, Figures, Pair};
use crate::report::page::{Block, Cell, Chart, Page, Series, Table, Tint};
use crate::units::show;

pub fn page(comparison: &Comparison, max_increase: Option<f64>) -> Page {
    let Comparison { names, players, before, after, curves, .. } = comparison;
    let allowed =
        max_increase.map(|most| format!(", against at most {}", show::change(Some(most)))).unwrap_or_default();
    let mut page = vec![
        Block::Headline(
            max_increase.map(|_| comparison.passes(max_increase)),
            format!("Game bandwidth changed by {}{allowed}", show::change(Some(comparison.change_percent))),
        ),
        Block::Paragraph(format!(
            "From {} kbit/s and {} pkt/s in {}, to {} kbit/s and {} pkt/s in {}.",
            show::decimal(before.kbit_s),
            show::decimal(before.pkt_s),
            names[0],
            show::decimal(after.kbit_s),
            show::decimal(after.pkt_s),
            names[1]
        )),
    ];
    if players[0] != players[1] {
        page.push(Block::Remark(format!(
            "The runs have {} and {} players, which changes the total. The rows compare like with like.",
            players[0], players[1]
        )));
    }
    let series = vec![
        Series::new("before", Tint::Before, curves[0].clone()),
        Series::new("after", Tint::After, curves[1].clone()),
    ];
    page.push(Block::Charts(vec![Chart::new("All game links, from the first game packet", None, "kbit/s", series)]));

    let both = |pair: &Pair, figure: fn(Figures) -> Option<f64>| {
        from_to(pair.before.and_then(figure), pair.after.and_then(figure))
    };
    let row = |pair: &Pair, columns: &[fn(Figures) -> Option<f64>]| {
        let first = [Cell::text(&pair.name), both(pair, |it| Some(it.kbit_s)), Cell::Change(pair.change_percent)];
        first.into_iter().chain(columns.iter().map(|&figure| both(pair, figure))).collect()
    };
    let hosts =
        comparison.hosts.iter().take(MAX_ROWS).map(|pair| row(pair, &[|it| it.peak_kbit_s, |it| Some(it.pkt_s)]));
    push_table(
        &mut page,
        Table::new(&["Host", "Mean\nkbit/s", "Change", "Peak\nkbit/s", "Mean\npkt/s"], hosts),
        comparison.hosts.len(),
        "row",
    );
    let links =
        comparison.links.iter().take(MAX_ROWS).map(|pair| row(pair, &[|it| Some(it.mean_payload), |it| it.tick_hz]));
    push_table(
        &mut page,
        Table::new(&["Game link", "Mean\nkbit/s", "Change", "Mean payload\nbytes", "Tick\nHz"], links),
        comparison.links.len(),
        "link",
    );

    for (heading, findings) in [("New findings", &comparison.new), ("Fixed findings", &comparison.fixed)] {
        page.push(Block::Heading(format!("{heading}: {}", show::count(findings.len()))));
        let line = |it: &Difference| Block::Remark(format!("{} ({}). {}", it.rule, it.severity.name(), it.message));
        page.extend(findings.iter().take(MAX_ROWS).map(line));
    }
    page
}
