//! Pages for a terminal.

use anstyle::{AnsiColor, Style};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{Block, Cell, Table, WarningEntry};
use crate::analysis::Verdict;
use crate::payloads::byte_map::{ByteKind, Offset};
use crate::rules::Severity;

const PROSE_WIDTH: usize = 80;
const TABLE_WIDTH: usize = 100;
/// A whole IPv6 address.
const NARROWEST_TEXT: usize = 39;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const GOOD: Style = AnsiColor::Green.on_default();
const UNSURE: Style = AnsiColor::Yellow.on_default();
const BAD: Style = AnsiColor::Red.on_default();

fn paint(style: Style, text: &str) -> String {
    text.lines()
        .map(|line| format!("{style}{line}{style:#}"))
        .collect::<Vec<_>>()
        .join("\n")
}

fn wrap(text: &str, first: &str, rest: &str) -> String {
    textwrap::fill(
        text,
        textwrap::Options::new(PROSE_WIDTH)
            .initial_indent(first)
            .subsequent_indent(rest)
            .word_splitter(textwrap::WordSplitter::NoHyphenation),
    )
}

pub fn text(page: &[Block], is_styled: bool) -> String {
    let mut text = String::new();
    let mut previous: Option<&Block> = None;
    for block in page {
        let lines = match block {
            Block::Headline(None, headline) => paint(BOLD, &wrap(headline, "", "")),
            Block::Headline(Some(verdict), headline) => {
                let style = match verdict {
                    Verdict::Pass => GOOD,
                    Verdict::Inconclusive => UNSURE,
                    Verdict::Fail => BAD,
                };
                let indent = " ".repeat(verdict.name().len() + 2);
                let word = paint(style.bold(), &verdict.name().to_uppercase());
                format!(
                    "{word}  {}",
                    paint(BOLD, wrap(headline, &indent, &indent).trim_start())
                )
            }
            Block::Doubt(message) => paint(UNSURE, &wrap(message, "? ", "  ")),
            Block::Heading(heading) => paint(BOLD, heading),
            Block::Paragraph(paragraph) => wrap(paragraph, "", ""),
            Block::Lines(lines) => lines
                .iter()
                .map(|(label, words)| wrap(words, &format!("{label}: "), "  "))
                .collect::<Vec<_>>()
                .join("\n"),
            Block::Remark(remark) => paint(DIM, &wrap(remark, "", "  ")),
            Block::Table(rows) => table(rows),
            Block::Entry(finding) => entry(finding),
            Block::Bytes(offsets) => byte_map(offsets),
            Block::Charts(_) | Block::Topology(..) | Block::PageBreak => continue,
        };
        let follows_closely = matches!(
            (previous, block),
            (None | Some(Block::Heading(_)), _)
                | (_, Block::Remark(_) | Block::Doubt(_))
                | (Some(Block::Headline(..)), Block::Paragraph(_))
        ) || matches!(block, Block::Entry(it) if it.evidence.is_empty())
            && matches!(previous, Some(Block::Entry(_) | Block::Remark(_)));
        text += &format!("{}{lines}\n", if follows_closely { "" } else { "\n" });
        previous = Some(block);
    }
    if is_styled {
        text
    } else {
        anstream::adapter::strip_str(&text).to_string()
    }
}

fn entry(entry: &WarningEntry) -> String {
    let colour = match entry.severity {
        Severity::Error => AnsiColor::Red,
        Severity::Warning => AnsiColor::Yellow,
        Severity::Info => AnsiColor::Cyan,
    };
    let saving = entry
        .saving
        .as_ref()
        .map(|saving| format!("  {}", paint(GOOD, saving)))
        .unwrap_or_default();
    let severity = paint(colour.on_default().bold(), entry.severity.name());
    let mut lines = vec![
        format!(
            "{severity}: {} {}{saving}",
            paint(BOLD, &entry.title),
            paint(DIM, &format!("[{}]", entry.rule))
        ),
        wrap(&entry.message, "  ", "  "),
    ];
    lines.extend(
        (!entry.evidence.is_empty()).then(|| paint(DIM, &wrap(&entry.evidence, "  ", "  "))),
    );
    lines.extend((!entry.advice.is_empty()).then(|| wrap(&entry.advice, "  Fix: ", "  ")));
    lines.join("\n")
}

fn table(table: &Table) -> String {
    let header_lines = table
        .headers
        .iter()
        .map(|header| header.lines().count())
        .max()
        .unwrap_or(1);
    let header = |line: usize| {
        table
            .headers
            .iter()
            .map(|header| header.lines().nth(line).unwrap_or_default().to_owned())
            .collect()
    };
    let body = table
        .rows
        .iter()
        .map(|row| row.iter().map(Cell::to_string).collect());
    let rows: Vec<Vec<String>> = (0..header_lines).map(header).chain(body).collect();
    let mut widths: Vec<usize> = (0..table.headers.len())
        .map(|column| {
            rows.iter()
                .map(|row| row[column].width())
                .max()
                .unwrap_or(0)
        })
        .collect();
    let is_sentence = |column: usize| {
        table
            .rows
            .first()
            .is_some_and(|row| matches!(row[column], Cell::Sentence(_)))
    };
    // Long text gives way, but only down to what still reads. A last column may simply run on.
    for _ in TABLE_WIDTH
        ..widths
            .iter()
            .map(|width| width + 2)
            .sum::<usize>()
            .saturating_sub(2)
    {
        let may_shrink = |&column: &usize| {
            table.is_text(column)
                && widths[column] > NARROWEST_TEXT
                && (is_sentence(column) || column + 1 < widths.len())
        };
        if let Some(widest) = (0..widths.len())
            .filter(may_shrink)
            .max_by_key(|&column| widths[column])
        {
            widths[widest] -= 1;
        }
    }
    // A sentence goes on in lines of its own.
    let wrapped = |(position, row): (usize, &Vec<String>)| {
        let mut lines = vec![(position, row.clone())];
        for column in (0..row.len()).filter(|&it| is_sentence(it)) {
            let options = textwrap::Options::new(widths[column])
                .subsequent_indent("   ")
                .word_splitter(textwrap::WordSplitter::NoHyphenation);
            for (at, part) in textwrap::wrap(&row[column], options)
                .into_iter()
                .enumerate()
            {
                lines.resize(
                    lines.len().max(at + 1),
                    (position, vec![String::new(); row.len()]),
                );
                lines[at].1[column] = part.into_owned();
            }
        }
        lines
    };
    let line = |(position, row): (usize, Vec<String>)| {
        let cell = |(column, text): (usize, &String)| {
            let text = shortened(text, widths[column]);
            let padding = " ".repeat(widths[column].saturating_sub(text.width()));
            let is_over = position.checked_sub(header_lines).is_some_and(
                |row| matches!(table.rows[row][column], Cell::Load(Some(share)) if share > 1.0),
            );
            let text = if is_over { paint(BAD, &text) } else { text };
            if table.is_text(column) {
                text + &padding
            } else {
                padding + &text
            }
        };
        let line = row
            .iter()
            .enumerate()
            .map(cell)
            .collect::<Vec<_>>()
            .join("  ");
        if position < header_lines {
            paint(DIM, line.trim_end())
        } else {
            line.trim_end().to_owned()
        }
    };
    rows.iter()
        .enumerate()
        .flat_map(wrapped)
        .map(line)
        .collect::<Vec<_>>()
        .join("\n")
}

/// Keeps the end, which is what tells addresses and host names apart.
fn shortened(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let mut room = width - 3;
    let fits = |character: &char| {
        room.checked_sub(character.width().unwrap_or(0))
            .map(|left| room = left)
            .is_some()
    };
    let end: Vec<char> = text.chars().rev().take_while(fits).collect();
    "...".chars().chain(end.into_iter().rev()).collect()
}

fn byte_map(offsets: &[Offset]) -> String {
    const ROW: usize = 64;
    let row = |(row, offsets): (usize, &[Offset])| {
        let groups: Vec<String> = offsets
            .chunks(8)
            .map(|group| group.iter().map(|offset| offset.kind.letter()).collect())
            .collect();
        format!(
            "{}  {}",
            paint(DIM, &format!("{:>5}", row * ROW)),
            groups.join(" ")
        )
    };
    let key = ByteKind::ALL
        .map(|kind| {
            format!(
                "{}\u{a0}{}",
                kind.letter(),
                kind.meaning().replace(' ', "\u{a0}")
            )
        })
        .join("   ");
    let key = paint(DIM, &wrap(&key, "", "").replace('\u{a0}', " "));
    offsets
        .chunks(ROW)
        .enumerate()
        .map(row)
        .chain([key])
        .collect::<Vec<_>>()
        .join("\n")
}
