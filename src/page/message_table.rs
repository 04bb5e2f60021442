//! The table of what each type of message costs.

use crate::analysis::{Measurement, MessageType};
use crate::base::show;
use crate::capture::LinkId;
use crate::render::{Cell, Table};

/// `ranges` adds a column of kbit/s for each: its name, and its own types.
pub(crate) fn messages(types: &[MessageType], ranges: &[(String, Vec<MessageType>)]) -> Table {
    let row = |it: &MessageType| {
        let if_counted = |cell: Cell| {
            if it.is_message {
                cell
            } else {
                Cell::Figures(String::new())
            }
        };
        let in_range = |(_, types): &(String, Vec<MessageType>)| {
            Cell::decimal(
                types
                    .iter()
                    .find(|other| (other.direction, &other.name) == (it.direction, &it.name))
                    .map_or(0.0, |other| other.kbit_s),
            )
        };
        let first = [
            Cell::text(it.direction),
            Cell::text(&it.name),
            Cell::decimal(it.kbit_s),
            Cell::Share(it.share_percent / 100.0),
        ];
        let last = [
            Cell::decimal(it.per_second),
            Cell::Count(it.mean_bytes.map(|mean| mean.round() as u64)),
            Cell::Count(it.largest_bytes.map(u64::from)),
            Cell::Percent(it.reliable_percent.unwrap_or(f64::NAN)),
        ];
        first
            .into_iter()
            .chain(ranges.iter().map(in_range))
            .chain(last.map(if_counted))
            .collect()
    };
    let range_headers: Vec<String> = ranges
        .iter()
        .map(|(name, _)| format!("{name}\nkbit/s"))
        .collect();
    let headers = ["Sent", "Message", "Mean\nkbit/s", "Share"]
        .into_iter()
        .chain(range_headers.iter().map(String::as_str))
        .chain([
            "Count\na second",
            "Mean\nbytes",
            "Largest\nbytes",
            "Reliable",
        ]);
    Table::new(&headers.collect::<Vec<_>>(), types.iter().map(row))
}

/// The types on some links in each of the profile's named ranges.
pub(crate) fn messages_by_range(
    analysis: &Measurement,
    links: &[LinkId],
) -> Vec<(String, Vec<MessageType>)> {
    let in_range = |named: &crate::profile::NamedRange| {
        let part = analysis
            .study
            .measure(Some(named.range()), analysis.shown.clone());
        let links: Vec<LinkId> = links
            .iter()
            .copied()
            .filter(|&link| part.rates.link(link).packets > 0)
            .collect();
        (show::inert(&named.name), part.message_types(&links))
    };
    analysis
        .study
        .profile
        .file
        .ranges
        .iter()
        .map(in_range)
        .collect()
}
