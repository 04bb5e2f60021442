//! The byte map.

use crate::base::show;
use crate::payloads::Unreadable;
use crate::render::{Block, Cell, Page, Table};
use crate::tools::byte_map::ByteMap;

pub fn page(link: &str, map: &Result<ByteMap, Unreadable>) -> Page {
    let map = match map {
        Ok(map) => map,
        Err(unreadable) => {
            return vec![
                Block::Heading(link.to_owned()),
                Block::Paragraph(format!("n/a: {}.", unreadable.reason())),
            ];
        }
    };
    let message = map
        .message
        .as_ref()
        .map(|name| format!(", {name}"))
        .unwrap_or_default();
    let cost = |&(kind, kbit_s): &(crate::payloads::byte_map::ByteKind, f64)| {
        let runs: Vec<String> = map
            .runs(kind)
            .into_iter()
            .map(|(first, last)| {
                if first == last {
                    first.to_string()
                } else {
                    format!("{first}-{last}")
                }
            })
            .collect();
        let more = if runs.len() > 5 { ", ..." } else { "" };
        vec![
            Cell::text(kind.meaning()),
            Cell::Figure(kbit_s, 2),
            Cell::Text(runs[..runs.len().min(5)].join(", ") + more),
        ]
    };
    let mut page = vec![
        Block::Heading(format!(
            "{link}{message}: each payload offset, over {}",
            show::counted(map.sampled, "packet")
        )),
        Block::Bytes(map.offsets.clone()),
        Block::Table(Table::new(
            &["A byte that", "Costs\nkbit/s", "Offsets"],
            map.costs.iter().map(cost),
        )),
    ];
    let string = |it: &crate::tools::byte_map::CostlyString| {
        let hidden = format!("({})", show::counted(it.length, "character"));
        vec![
            it.text
                .clone()
                .map_or(Cell::text(&hidden), |text| Cell::Private(text, hidden)),
            Cell::Figure(it.kbit_s, 2),
            Cell::decimal(it.per_packet),
        ]
    };
    page.push(match map.strings.is_empty() {
        true => Block::Remark("No string repeats in these payloads.".to_owned()),
        false => Block::Table(Table::new(
            &["Repeated string", "Costs\nkbit/s", "Times a\npacket"],
            map.strings.iter().map(string),
        )),
    });
    if map.strings.iter().any(|string| string.text.is_none()) {
        page.push(Block::Remark(
            "A string may be a secret. `--include-private` shows them.".to_owned(),
        ));
    }
    page
}
