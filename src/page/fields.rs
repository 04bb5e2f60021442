//! The table of fields, and its small print.

use crate::analysis::{FieldRow, MessageType};
use crate::base::show;
use crate::fields::{FieldSample, row_of};
use crate::render::{Cell, Table};

fn range(row: &FieldRow) -> Cell {
    let places = row
        .step
        .map_or(0, |step| (-step.log10()).ceil().clamp(0.0, 6.0) as usize);
    let words = match row.min.zip(row.max).filter(|_| row.kind != "bool") {
        Some((min, max)) if max.max(-min) >= 1e15 => format!("{min:.1e} to {max:.1e}"),
        Some((min, max)) if min == max => min.to_string(),
        Some((min, max)) => format!(
            "{} to {}",
            show::fixed(min, places),
            show::fixed(max, places)
        ),
        None => String::new(),
    };
    if row.is_range_private {
        Cell::Private(words, String::new())
    } else {
        Cell::Text(words)
    }
}

/// `names_type` is for rows of several types.
pub(crate) fn table(rows: &[FieldRow], names_type: bool) -> Table {
    let blank = || Cell::Figures(String::new());
    let row = |it: &FieldRow| {
        let role = it
            .role
            .filter(|role| !it.path.contains(&role.to_string()))
            .map_or(String::new(), |role| format!(", {role}"));
        let of_type = [Cell::text(it.direction), Cell::text(&it.message)]
            .into_iter()
            .filter(|_| names_type);
        let own = [
            Cell::text(&it.path),
            Cell::decimal(it.kbit_s),
            Cell::Share(it.share_percent / 100.0),
            it.changed_percent.map_or_else(blank, Cell::Percent),
            Cell::text(format!(
                "{}{role}{}",
                it.kind,
                if it.inferred && names_type {
                    ", inferred"
                } else {
                    ""
                }
            )),
            Cell::Figure(8.0 * it.bytes as f64 / it.count.max(1) as f64, 0),
            it.bits.map_or_else(blank, Cell::count),
            it.step
                .map_or_else(blank, |step| Cell::Figures(step.to_string())),
            range(it),
        ];
        of_type.chain(own).collect()
    };
    let headers = [
        "Sent",
        "Message",
        "Field",
        "Mean\nkbit/s",
        "Share",
        "Changes",
        "Type",
        "Takes\nbits",
        "Needs\nbits",
        "At a\nstep of",
        "Range",
    ];
    Table::new(
        &headers[if names_type { 0 } else { 2 }..],
        rows.iter().map(row),
    )
}

/// "snapshot, to players: 1,065 kbit/s of JSON". The rows are of one type.
pub(crate) fn heading(sample: &FieldSample, rows: &[FieldRow]) -> String {
    let read = &sample.types[rows[0].place.0];
    let kbit_s = show::brief(rows.iter().map(|it| it.kbit_s).sum());
    let inferred = if read.is_inferred { ", inferred" } else { "" };
    format!(
        "{}, {}: {kbit_s} kbit/s of {}{inferred}",
        read.name,
        read.heading,
        read.encoding_name()
    )
}

/// How exact the rows are, and which of the types have none.
pub(crate) fn remarks(
    sample: &FieldSample,
    rows: &[FieldRow],
    types: &[MessageType],
) -> Vec<String> {
    const NAMED: usize = 5;
    let has_rows = |it: &&MessageType| {
        rows.iter()
            .any(|row| row.direction == it.direction && row_of(&row.message) == it.name)
    };
    let unread: Vec<String> = types
        .iter()
        .filter(|it| it.is_message && it.share_percent >= 1.0)
        .filter(|it| !has_rows(it))
        .map(|it| it.name.clone())
        .take(NAMED)
        .collect();
    let watched = rows
        .iter()
        .map(|it| sample.types[it.place.0].watched())
        .max()
        .filter(|_| rows.iter().any(|it| it.changed_percent == Some(0.0)));
    let lines = [
        watched.map(|it| format!("A field that did not change in these {} may still change.", show::duration(it))),
        rows.iter().any(|it| it.inferred).then(|| "Inferred fields decide no verdict. `wiregrove infer` prints a struct's layout for a profile, and `--schema` names Protobuf's fields.".to_owned()),
        rows.iter().any(|it| it.is_estimate && it.share_percent >= 1.0 && it.kbit_s >= 1.0).then(|| "These are estimates from a sample.".to_owned()),
        rows.iter().any(|it| it.is_compressed).then(|| "Compressed bytes are shared out by the length of the text, so what repeats costs less than it seems to. `whatif` gives the real saving.".to_owned()),
        (!unread.is_empty()).then(|| format!("No field can be read in {}. A plain struct can be declared under [[layouts]] in a profile.", show::listed(&unread))),
    ];
    lines.into_iter().flatten().collect()
}
