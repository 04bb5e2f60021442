//! The table of JSON keys, and its small print.

use crate::analysis::JsonKey;
use crate::render::{Cell, Table};

pub(crate) fn table(keys: &[JsonKey]) -> Table {
    let row = |it: &JsonKey| {
        vec![
            Cell::text(it.direction),
            Cell::text(&it.message),
            Cell::text(&it.key),
            Cell::decimal(it.key_kbit_s),
            Cell::decimal(it.value_kbit_s),
            Cell::Share(it.share_percent / 100.0),
            Cell::count(it.count),
        ]
    };
    let headers = [
        "Sent",
        "Message",
        "Key",
        "Key\nkbit/s",
        "Values\nkbit/s",
        "Share of\nmessage",
        "Count",
    ];
    Table::new(&headers, keys.iter().map(row))
}

/// What the keys cost together, and how exact the figures are.
pub(crate) fn summary(keys: &[JsonKey]) -> String {
    let sum = |rate: fn(&JsonKey) -> f64| Cell::decimal(keys.iter().map(rate).sum::<f64>());
    let is_estimate = keys.iter().any(|it| it.is_estimate);
    let mut text = format!(
        "Keys take {}{} kbit/s, and their values {}.",
        if is_estimate { "about " } else { "" },
        sum(|it| it.key_kbit_s),
        sum(|it| it.value_kbit_s)
    );
    if is_estimate {
        text += " These are estimates from a sample of each whole connection.";
    }
    if keys.iter().any(|it| it.is_compressed) {
        text += " Compressed bytes are shared out by the length of the text, so shorter keys would save less than this.";
    }
    text
}
