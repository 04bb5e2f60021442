//! Pages as Markdown, for pull requests and the summaries of build servers.

use super::{Block, Cell, Table};

/// Nothing in it is markup, a link, a mention or an emoji.
fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    let mut letters = text.chars().peekable();
    while let Some(letter) = letters.next() {
        let starts_word = letters
            .peek()
            .is_some_and(|next| next.is_alphabetic() || *next == '/');
        match letter {
            '\n' | '\r' => escaped.push(' '),
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '~' | '&' | '$' | '!' => {
                escaped.extend(['\\', letter])
            }
            // GitHub links these even after a backslash, but not across a word joiner.
            '@' | '#' => escaped.extend(['\\', letter, '\u{2060}']),
            ':' | '.' if starts_word && (letter == ':' || escaped.ends_with("www")) => {
                escaped.extend([letter, '\u{2060}'])
            }
            _ => escaped.push(letter),
        }
    }
    escaped
}

/// The same where a leading sign or number would start a list.
fn prose(text: &str) -> String {
    let mut text = escaped(text.trim_start());
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    if text[digits..].starts_with(if digits > 0 {
        &['.', ')'][..]
    } else {
        &['-', '+', '=']
    }) {
        text.insert(digits, '\\');
    }
    text
}

fn table(table: &Table) -> String {
    let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let cell = |cell: &Cell| match cell {
        Cell::Load(Some(share)) if *share > 1.0 => format!("**{cell}**"),
        _ => escaped(&cell.to_string()),
    };
    let alignment = (0..table.headers.len())
        .map(|column| if table.is_text(column) { "---" } else { "--:" }.to_owned());
    let head = [
        table.headers.iter().map(|header| escaped(header)).collect(),
        alignment.collect(),
    ];
    head.into_iter()
        .chain(table.rows.iter().map(|row| row.iter().map(cell).collect()))
        .map(line)
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn markdown(page: &[Block]) -> String {
    let block = |block: &Block| {
        Some(match block {
            Block::Headline(None, text) => format!("## {}", escaped(text)),
            Block::Headline(Some(verdict), text) => {
                format!("## {}: {}", verdict.name().to_uppercase(), escaped(text))
            }
            Block::Doubt(text) => format!("> {}", prose(text)),
            Block::Heading(text) => format!("### {}", escaped(text)),
            Block::Paragraph(text) | Block::Remark(text) => prose(text),
            Block::Lines(lines) => lines
                .iter()
                .map(|(label, words)| format!("- **{label}:** {}", escaped(words)))
                .collect::<Vec<_>>()
                .join("\n"),
            Block::Table(rows) => table(rows),
            Block::Entry(entry) => {
                let saving = entry
                    .saving
                    .as_ref()
                    .map_or(String::new(), |saving| format!(", {saving}"));
                let advice = if entry.advice.is_empty() {
                    String::new()
                } else {
                    format!(" Fix: {}", escaped(&entry.advice))
                };
                let (title, severity) = (escaped(&entry.title), entry.severity.name());
                format!(
                    "- **{title}** ({severity}{saving}). {} {}{advice}",
                    escaped(&entry.message),
                    escaped(&entry.evidence)
                )
            }
            Block::Bytes(_) => format!(
                "```text\n{}```",
                super::text(std::slice::from_ref(block), false)
            ),
            Block::Charts(_) | Block::Topology(..) | Block::PageBreak => return None,
        })
    };
    page.iter()
        .filter_map(block)
        .collect::<Vec<_>>()
        .join("\n\n")
        + "\n"
}
