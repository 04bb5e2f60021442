//! Two runs side by side.

use crate::page::parts::{MAX_ROWS, from_to, push_table};
use crate::page::{Block, Cell, Chart, Page, Series, Table, Tint};
use crate::tools::compare::{Comparison, Difference, Figures, Outline, Pair};
use crate::units::show;

fn scope(run: &Outline) -> String {
    let cuts = [("from", run.from_s), ("to", run.to_s)]
        .into_iter()
        .filter_map(|(word, seconds)| Some(format!("{word} {} s", show::brief(seconds?))));
    let parts: Vec<String> = cuts.chain(run.filter.clone()).collect();
    if parts.is_empty() {
        "whole".to_owned()
    } else {
        parts.join(" ")
    }
}

pub fn page(comparison: &Comparison) -> Page {
    let Comparison { runs, curves, .. } = comparison;
    let headline = match comparison.change_percent {
        Some(_) => format!(
            "Game bandwidth changed by {}",
            show::change(comparison.change_percent)
        ),
        None => "The change is n/a".to_owned(),
    };
    let mut page =
        crate::page::parts::lead(comparison.verdict, headline.clone(), &comparison.doubts);
    if comparison.limits.is_none() {
        page[0] = Block::Headline(None, headline);
    }
    page.extend(
        comparison
            .failures
            .iter()
            .take(MAX_ROWS)
            .cloned()
            .map(Block::Paragraph),
    );
    let outline = |(run, word): (&Outline, &str)| {
        let play = run.play;
        let rates = [play.kbit_s, play.player_out_kbit_s, play.player_in_kbit_s].map(Cell::decimal);
        let facts = [
            Cell::text(word),
            Cell::text(&run.name),
            Cell::Text(scope(run)),
            Cell::Figure(play.seconds, 0),
            Cell::count(play.players),
        ];
        facts.into_iter().chain(rates).collect()
    };
    let headers = [
        "Run",
        "File",
        "Scope",
        "Play\ns",
        "Players\nat once",
        "Total\nkbit/s",
        "Player out\nkbit/s",
        "Player in\nkbit/s",
    ];
    page.push(Block::Table(Table::new(
        &headers,
        runs.iter().zip(["before", "after"]).map(outline),
    )));
    if let Some(limits) = comparison.limits {
        let means = limits
            .max_increase
            .map(|most| format!("{} in these means, ", show::change(Some(most))))
            .unwrap_or_default();
        let peaks = show::change(Some(limits.max_peak_increase));
        page.push(Block::Remark(format!(
            "The limits are {means}{peaks} in a host's busiest second, and no new {}.",
            limits.fail_on.name()
        )));
    }
    if !comparison.by_play {
        page.push(Block::Remark("A report from wiregrove 0.1.0 has no figures for play, so whole links are compared. Save it again to compare play alone.".to_owned()));
    }
    let series = vec![
        Series::new("before", Tint::Before, curves[0].clone()),
        Series::new("after", Tint::After, curves[1].clone()),
    ];
    page.push(Block::Charts(vec![Chart::new(
        "All game links, from the first game packet",
        None,
        "kbit/s",
        series,
    )]));

    let both = |pair: &Pair, figure: fn(Figures) -> Option<f64>| {
        from_to(pair.before.and_then(figure), pair.after.and_then(figure))
    };
    let row = |pair: &Pair, columns: &[fn(Figures) -> Option<f64>]| {
        let first = [
            Cell::text(&pair.name),
            both(pair, |it| Some(it.kbit_s)),
            Cell::Change(pair.change_percent),
        ];
        first
            .into_iter()
            .chain(columns.iter().map(|&figure| both(pair, figure)))
            .collect()
    };
    let hosts = comparison
        .hosts
        .iter()
        .take(MAX_ROWS)
        .map(|pair| row(pair, &[|it| it.peak_kbit_s, |it| Some(it.pkt_s)]));
    push_table(
        &mut page,
        Table::new(
            &[
                "Host",
                "Mean\nkbit/s",
                "Change",
                "Peak\nkbit/s",
                "Mean\npkt/s",
            ],
            hosts,
        ),
        comparison.hosts.len(),
        "row",
    );
    let links = comparison
        .links
        .iter()
        .take(MAX_ROWS)
        .map(|pair| row(pair, &[|it| Some(it.mean_payload), |it| it.tick_hz]));
    push_table(
        &mut page,
        Table::new(
            &[
                "Link",
                "Mean\nkbit/s",
                "Change",
                "Mean payload\nbytes",
                "Tick\nHz",
            ],
            links,
        ),
        comparison.links.len(),
        "link",
    );

    if !comparison.messages.is_empty() {
        let row = |it: &super::messages::MessageChange| {
            vec![
                Cell::text(it.direction),
                Cell::text(&it.name),
                from_to(it.before_kbit_s, it.after_kbit_s),
                Cell::Change(it.change_percent),
            ]
        };
        let table = Table::new(
            &["Sent", "Message", "On the mean link\nkbit/s", "Change"],
            comparison.messages.iter().take(MAX_ROWS).map(row),
        );
        push_table(&mut page, table, comparison.messages.len(), "type");
    }

    let lists = [
        ("New findings", &comparison.new),
        ("Fixed findings", &comparison.fixed),
        ("Gone, but not shown to be fixed", &comparison.not_shown),
    ];
    for (heading, findings) in lists
        .into_iter()
        .filter(|(heading, findings)| !findings.is_empty() || heading.ends_with("findings"))
    {
        page.push(Block::Heading(format!(
            "{heading}: {}",
            show::count(findings.len())
        )));
        let line = |it: &Difference| {
            let reason = it
                .reason
                .map(|reason| format!(" But {reason}."))
                .unwrap_or_default();
            Block::Remark(format!(
                "{} ({}). {}{reason}",
                it.rule,
                it.severity.name(),
                it.message
            ))
        };
        page.extend(findings.iter().take(MAX_ROWS).map(line));
    }
    page
}
