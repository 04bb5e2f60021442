//! Two runs side by side.

use super::messages::MessageChange;
use crate::base::show;
use crate::page::parts::{MAX_ROWS, from_to, push_table};
use crate::render::{Block, Cell, Chart, Page, Series, Table, Tint};
use crate::tools::compare::{ComparedRow, Comparison, Difference, Figures, RunSummary};

fn scope(run: &RunSummary) -> String {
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

pub(crate) fn page(comparison: &Comparison) -> Page {
    let Comparison { runs, curves, .. } = comparison;
    let headline = match comparison.change_percent {
        Some(_) => format!(
            "Game bandwidth changed by {}",
            show::change(comparison.change_percent)
        ),
        None => "The change is n/a".to_owned(),
    };
    let headline = match comparison.failures.len() {
        0 => headline,
        broken => format!("{} broken. {headline}", show::counted(broken, "limit")),
    };
    let mut page =
        crate::page::parts::lead(comparison.verdict, headline.clone(), &comparison.doubts);
    if comparison.limits.is_none() {
        page[0] = Block::Headline(None, headline);
    }
    let failures = comparison.failures.iter().take(MAX_ROWS);
    page.extend(failures.cloned().map(Block::Paragraph));
    page.push(Block::Table(runs_table(runs)));

    let of_totals = crate::tools::change_percent(comparison.before.kbit_s, comparison.after.kbit_s);
    if show::change(of_totals) != show::change(comparison.change_percent) {
        page.push(Block::Remark("The change is for each second that a player played, so who joins late or leaves early does not move it.".to_owned()));
    }
    if let [Some(before), Some(after)] = [runs[0].join, runs[1].join] {
        let [before, after] = [before, after].map(|it| {
            format!(
                "{} s and {} kB",
                show::decimal(it.seconds),
                show::decimal(it.bytes as f64 / 1000.0)
            )
        });
        page.push(Block::Paragraph(format!(
            "The median join went from {before} to {after}."
        )));
    }
    if let Some(limits) = &comparison.limits {
        let of_messages = limits.max_message_increases.iter();
        let of_messages = of_messages.map(|it| {
            (
                Some(it.percent),
                it.name.as_deref().unwrap_or("any message"),
            )
        });
        let means: String = [
            (limits.max_increase, "these means"),
            (limits.max_packet_increase, "packets"),
        ]
        .into_iter()
        .chain(of_messages)
        .filter_map(|(most, what)| Some(format!("{} in {what}, ", show::change(Some(most?)))))
        .collect();
        let peaks = show::change(Some(limits.max_peak_increase));
        page.push(Block::Remark(format!(
            "The limits are {means}{peaks} in a host's busiest second, and no new {}.",
            limits.fail_on.name()
        )));
    }
    if !comparison.by_play {
        page.push(Block::Remark("A report from wiregrove 0.2.0 or before has no sessions, so whole links are compared, joins and all. Save it again to compare play alone.".to_owned()));
    }
    let series = vec![
        Series::new("before", Tint::Before, curves[0].clone()),
        Series::new("after", Tint::After, curves[1].clone()),
    ];
    let title = "All game links, from the first game packet";
    let chart = Chart::new(title, None, "kbit/s", series);
    page.push(Block::Charts(vec![chart]));

    push_pairs(&mut page, &comparison.hosts, "Host", "row", HOST_FIGURES);
    push_pairs(&mut page, &comparison.links, "Link", "link", LINK_FIGURES);
    push_messages(&mut page, &comparison.messages);
    push_findings(&mut page, "New findings", &comparison.new);
    push_findings(&mut page, "Fixed findings", &comparison.fixed);
    if !comparison.not_shown.is_empty() {
        let heading = "Gone, but not shown to be fixed";
        push_findings(&mut page, heading, &comparison.not_shown);
    }
    page
}

fn runs_table(runs: &[RunSummary; 2]) -> Table {
    let outline = |(run, word): (&RunSummary, &str)| {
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
    Table::new(&headers, runs.iter().zip(["before", "after"]).map(outline))
}

/// A column's header, and its figure.
type FigureColumn = (&'static str, fn(Figures) -> Option<f64>);

const HOST_FIGURES: [FigureColumn; 2] = [
    ("Peak\nkbit/s", |it| it.peak_kbit_s),
    ("Mean\npkt/s", |it| Some(it.pkt_s)),
];
const LINK_FIGURES: [FigureColumn; 2] = [
    ("Mean payload\nbytes", |it| Some(it.mean_payload)),
    ("Tick\nHz", |it| it.tick_hz),
];

fn push_pairs(
    page: &mut Page,
    pairs: &[ComparedRow],
    subject: &str,
    noun: &str,
    more: [FigureColumn; 2],
) {
    let row = |pair: &ComparedRow| {
        let both = |figure: fn(Figures) -> Option<f64>| {
            from_to(pair.before.and_then(figure), pair.after.and_then(figure))
        };
        vec![
            Cell::text(&pair.name),
            both(|it| Some(it.kbit_s)),
            Cell::Change(pair.change_percent),
            both(more[0].1),
            both(more[1].1),
        ]
    };
    let headers = [subject, "Mean\nkbit/s", "Change", more[0].0, more[1].0];
    let table = Table::new(&headers, pairs.iter().take(MAX_ROWS).map(row));
    push_table(page, table, pairs.len(), noun);
}

fn push_messages(page: &mut Page, changes: &[MessageChange]) {
    let columns = if changes.iter().any(|it| it.field.is_some()) {
        5
    } else {
        4
    };
    let row = |it: &MessageChange| {
        let cells = [
            Cell::text(it.direction),
            Cell::text(&it.name),
            from_to(it.before_kbit_s, it.after_kbit_s),
            Cell::Change(it.change_percent),
            Cell::text(it.field.as_deref().unwrap_or_default()),
        ];
        cells[..columns].to_vec()
    };
    if !changes.is_empty() {
        let headers = [
            "Sent",
            "Message",
            "On the mean link\nkbit/s",
            "Change",
            "Mostly in the field",
        ];
        let table = Table::new(&headers[..columns], changes.iter().take(MAX_ROWS).map(row));
        push_table(page, table, changes.len(), "type");
    }
}

fn push_findings(page: &mut Page, heading: &str, findings: &[Difference]) {
    let count = show::count(findings.len());
    page.push(Block::Heading(format!("{heading}: {count}")));
    for it in findings.iter().take(MAX_ROWS) {
        let mut line = format!("{} ({}). {}", it.rule, it.severity.name(), it.message);
        line.extend(it.reason.map(|reason| format!(" But {reason}.")));
        page.push(Block::Remark(line));
    }
}
