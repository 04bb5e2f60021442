//! Pages as one HTML file that needs no other, and runs no script.

use html_escape::encode_text as escaped;

use super::{Block, Cell, Table, WarningEntry};
use super::{palette, svg};
use crate::payloads::byte_map::{ByteKind, Offset};

pub fn html(title: &str, page: &[Block]) -> String {
    let body: String = page.iter().map(block).collect();
    format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{title}: wiregrove</title>\n<style>\n{style}</style>\n</head>\n<body>\n<h1>{title}</h1>\n{body}</body>\n</html>\n",
        title = escaped(title),
        style = include_str!("../../assets/report.css"),
    )
}

/// What stands between backticks is something to type.
fn prose(text: &str) -> String {
    let part = |(part, is_code): (&str, &bool)| {
        if *is_code {
            format!("<kbd>{}</kbd>", escaped(part))
        } else {
            escaped(part).into_owned()
        }
    };
    text.split('`')
        .zip([false, true].iter().cycle())
        .map(part)
        .collect()
}

fn block(block: &Block) -> String {
    let markup = match block {
        Block::Headline(None, text) => format!("<p class=\"headline\">{}</p>", escaped(text)),
        Block::Doubt(text) => format!("<p class=\"doubt\">{}</p>", prose(text)),
        Block::Headline(Some(verdict), text) => {
            let word = verdict.name();
            format!(
                "<p class=\"headline {word}\"><b>{}</b> {}</p>",
                word.to_uppercase(),
                escaped(text)
            )
        }
        Block::Heading(text) => format!("<h2>{}</h2>", escaped(text)),
        Block::Paragraph(text) => format!("<p>{}</p>", prose(text)),
        Block::Remark(text) => format!("<p class=\"remark\">{}</p>", prose(text)),
        Block::Lines(lines) => {
            let line = |(label, words): &(&str, String)| {
                format!("<li><b>{label}</b><span>{}</span></li>", prose(words))
            };
            format!(
                "<ul class=\"lines\">{}</ul>",
                lines.iter().map(line).collect::<String>()
            )
        }
        Block::PageBreak => "<div class=\"break\"></div>".to_owned(),
        Block::Table(rows) => table(rows),
        Block::Entry(finding) => entry(finding),
        Block::Bytes(offsets) => byte_map(offsets),
        Block::Charts(charts) => {
            format!(
                "<div class=\"charts\">{}</div>",
                charts.iter().map(svg::chart).collect::<String>()
            )
        }
        Block::Topology(topology, labels) => svg::topology(topology, labels),
    };
    markup + "\n"
}

fn entry(entry: &WarningEntry) -> String {
    let paragraph = |class: &str, text: &str| {
        if text.is_empty() {
            String::new()
        } else {
            format!("<p class=\"{class}\">{}</p>", prose(text))
        }
    };
    format!(
        "<section class=\"entry {severity}\"><h3><span class=\"severity\">{severity}</span> {} <code>{}</code><span class=\"saving\">{}</span></h3>{}{}{}</section>",
        escaped(&entry.title),
        escaped(&entry.rule),
        escaped(entry.saving.as_deref().unwrap_or_default()),
        paragraph("message", &entry.message),
        paragraph("advice", &entry.advice),
        paragraph("remark", &entry.evidence),
        severity = entry.severity.name(),
    )
}

fn table(table: &Table) -> String {
    let class = |column: usize| {
        if table.is_text(column) {
            ""
        } else {
            " class=\"number\""
        }
    };
    let header = |(column, header): (usize, &String)| {
        format!(
            "<th{}>{}</th>",
            class(column),
            escaped(header).replace('\n', "<br>")
        )
    };
    let cell = |(column, cell): (usize, &Cell)| {
        let text = escaped(&cell.to_string()).into_owned();
        let content = match *cell {
            Cell::Host(_, hue, _) => {
                format!(
                    "<i style=\"background:{}\"></i>{text}",
                    svg::colour(palette::host(hue, false))
                )
            }
            Cell::Sentence(_) => format!("<span class=\"sentence\">{text}</span>"),
            Cell::Load(Some(share)) if share > 1.0 => format!("<b class=\"over\">{text}</b>"),
            _ => text,
        };
        format!("<td{}>{content}</td>", class(column))
    };
    let rows: String = table
        .rows
        .iter()
        .map(|row| {
            format!(
                "<tr>{}</tr>\n",
                row.iter().enumerate().map(cell).collect::<String>()
            )
        })
        .collect();
    let headers: String = table.headers.iter().enumerate().map(header).collect();
    format!(
        "<div class=\"table\"><table><thead><tr>{headers}</tr></thead><tbody>\n{rows}</tbody></table></div>"
    )
}

fn byte_map(offsets: &[Offset]) -> String {
    let square = |kind: ByteKind, title: &str| {
        format!(
            "<span title=\"{title}\" style=\"background:{}\">{}</span>",
            svg::colour(palette::byte(kind, false)),
            kind.letter()
        )
    };
    let squares: String = offsets
        .iter()
        .enumerate()
        .map(|(at, offset)| square(offset.kind, &format!("byte {at} {}", offset.kind.meaning())))
        .collect();
    let key = ByteKind::ALL
        .map(|kind| format!("{} {}", square(kind, ""), kind.meaning()))
        .join(" &nbsp; ");
    format!("<div class=\"bytes grid\">{squares}</div><p class=\"bytes remark\">{key}</p>")
}
