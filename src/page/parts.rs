//! Blocks that several pages share.

use crate::analysis::{Doubt, Verdict};
use crate::base::show;
use crate::render::{Block, Cell, Page, Table};

/// Pages are for reading. JSON and CSV have every row.
pub(crate) const MAX_ROWS: usize = 70;

/// `rows` is how many there were before any was left out.
pub(crate) fn push_table(page: &mut Page, mut table: Table, rows: usize, noun: &str) {
    table.rows.truncate(MAX_ROWS);
    let left_out = rows.saturating_sub(table.rows.len());
    page.push(Block::Table(table));
    page.extend((left_out > 0).then(|| {
        Block::Remark(format!(
            "And {}, which JSON lists.",
            show::counted(left_out, &format!("more {noun}"))
        ))
    }));
}

/// The verdict with its cause, then each doubt.
pub(crate) fn lead(verdict: Verdict, cause: String, doubts: &[Doubt]) -> Page {
    let doubts = doubts
        .iter()
        .map(|doubt| Block::Doubt(doubt.message.clone()));
    [Block::Headline(Some(verdict), cause)]
        .into_iter()
        .chain(doubts)
        .collect()
}

pub(crate) fn from_to(before: impl Into<Option<f64>>, after: impl Into<Option<f64>>) -> Cell {
    Cell::Figures(format!(
        "{} to {}",
        show::decimal(before),
        show::decimal(after)
    ))
}

pub(crate) fn buffer_words(bytes: Option<u64>) -> String {
    bytes.map_or("an unlimited buffer".to_owned(), |bytes| {
        format!("a buffer of {} bytes", show::count(bytes))
    })
}
