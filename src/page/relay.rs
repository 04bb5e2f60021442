//! What the relay did with each player's datagrams, and the networks that it knows.

use super::parts::push_table;
use crate::analysis::{Analysis, RelayedLink};
use crate::base::show;
use crate::base::units::millis;
use crate::formats::DropCause;
use crate::relay::PRESETS;
use crate::render::{Block, Cell, Page, Table};

/// A relay that is later than this adds jitter of its own.
pub const TOLERATED_LATE_MS: f64 = 5.0;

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

pub(crate) fn push(page: &mut Page, analysis: &Analysis) {
    let links = analysis.relayed_links();
    if links.is_empty() {
        return;
    }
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
    page.push(Block::Heading("Through the relay".to_owned()));
    let headers = [
        "Player",
        "Way",
        "Offered",
        "Dropped",
        "Delay\nms",
        "Longest\nqueue ms",
        "Drops",
    ];
    push_table(
        page,
        Table::new(&headers, links.iter().map(row)),
        links.len(),
        "link",
    );
    if let [Some(usual), Some(late)] =
        [0.5, 0.99].map(|it| analysis.capture().relay.late(it).map(millis))
    {
        let words = format!(
            "The relay itself was late by {usual:.2} ms as a rule, and by at most {late:.2} ms for 99 datagrams in 100."
        );
        page.push(match late > TOLERATED_LATE_MS {
            true => {
                Block::Paragraph(words + " The machine was busy, so the game had that jitter too.")
            }
            false => Block::Remark(words),
        });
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
