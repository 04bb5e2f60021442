//! What the relay did with each player's datagrams, and the networks that it knows.

use super::brief::Section;
use super::parts::push_table;
use crate::analysis::{Analysis, RelayedLink};
use crate::base::show;
use crate::base::units::millis;
use crate::formats::DropCause;
use crate::relay::PRESETS;
use crate::render::{Block, Cell, Page, Table};

/// A relay that is later than this adds jitter of its own.
pub const TOLERATED_LATE_MS: f64 = 5.0;
const HEADING: &str = "Through the relay";

fn cause(cause: DropCause) -> &'static str {
    match cause {
        DropCause::Loss => "lost",
        DropCause::Queue => "at a full queue",
        DropCause::Mtu => "over the MTU",
        DropCause::Outage => "in an outage",
        DropCause::OldPort => "to an old port",
        DropCause::Overload => "too much for the relay",
        DropCause::End => "on the way at the end",
    }
}

fn table<'a>(analysis: &Analysis, links: impl IntoIterator<Item = &'a RelayedLink>) -> Table {
    let row = |link: &RelayedLink| {
        let name = link.host.map_or_else(
            || format!("Player {}", link.socket.player),
            |it| analysis.game().name(it).to_string(),
        );
        let drops: Vec<String> = link
            .drops
            .iter()
            .map(|(why, count)| format!("{} {}", show::count(*count), cause(*why)))
            .collect();
        vec![
            Cell::Text(name),
            Cell::text(link.way),
            Cell::count(link.offered),
            Cell::count(link.dropped()),
            Cell::decimal(link.median_delay.map(millis)),
            Cell::decimal(millis(link.longest_queue)),
            Cell::Text(drops.join(", ")),
        ]
    };
    let headers = [
        "Player",
        "Way",
        "Offered",
        "Dropped",
        "Delay\nms",
        "Longest\nqueue ms",
        "Drops",
    ];
    Table::new(&headers, links.into_iter().map(row))
}

fn timing_error(analysis: &Analysis) -> Option<Block> {
    let late = |fraction| analysis.capture().relay.late(fraction).map(millis);
    let (usual, late) = late(0.5).zip(late(0.99))?;
    let words = format!(
        "The relay itself was late by {usual:.2} ms as a rule, and by at most {late:.2} ms for 99 datagrams in 100."
    );
    Some(match late > TOLERATED_LATE_MS {
        true => Block::Paragraph(words + " The machine was busy, so the game had that jitter too."),
        false => Block::Remark(words),
    })
}

/// The links that dropped most stay longest.
pub(crate) fn section(analysis: &Analysis) -> Section {
    let links = analysis.relayed_links();
    let rank = |link: &RelayedLink| std::cmp::Reverse(link.dropped());
    Section::of_rows(&Vec::from_iter(&links), "link", rank, |it| {
        table(analysis, it)
    })
    .headed(HEADING)
    .ending_with(Vec::from_iter(timing_error(analysis)))
}

pub(crate) fn push(page: &mut Page, analysis: &Analysis) {
    let links = analysis.relayed_links();
    if !links.is_empty() {
        page.push(Block::Heading(HEADING.to_owned()));
        push_table(page, table(analysis, &links), links.len(), "link");
        page.extend(timing_error(analysis));
    }
}

pub fn presets() -> Page {
    let rows = PRESETS.iter().map(|it| {
        vec![
            Cell::text(it.name),
            Cell::Text(it.figures()),
            Cell::Sentence(it.source.to_owned()),
        ]
    });
    vec![Block::Table(Table::new(
        &["Network", "Round trip, and each way", "Source"],
        rows,
    ))]
}
