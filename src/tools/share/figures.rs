//! Whether a copy shows what its original does.

use std::collections::BTreeMap;

use crate::analysis::Analysis;
use crate::page::{players, tables};
use crate::render::{Cell, Table};
use crate::rules::RuleId;

/// Rows as they are shown, each under what it is about. Addresses and other traffic may differ, so they are left out.
fn rows(analysis: &Analysis) -> BTreeMap<String, Vec<String>> {
    const FREE: [&str; 8] = [
        "Address",
        "Other out\nkbit/s",
        "Other in\nkbit/s",
        "Session",
        "Joined",
        "To play\ns",
        "Join\nkB",
        "Left",
    ];
    let mut rows: BTreeMap<String, Vec<String>> = BTreeMap::new();
    let mut add = |name_columns: usize, table: Table| {
        for row in &table.rows {
            // A host outside the game goes by its address, or by a name from other traffic.
            let shown = |cell: &Cell| match cell {
                Cell::Host(host, ..) if !analysis.game().is_in_cast(*host) => {
                    "another host".to_owned()
                }
                _ => cell.to_string(),
            };
            let name: Vec<String> = row[..name_columns].iter().map(shown).collect();
            for (header, cell) in table
                .headers
                .iter()
                .zip(row)
                .filter(|it| !FREE.contains(&it.0.as_str()))
            {
                let figure = format!("\"{}\" of {}", header.replace('\n', " "), name.join(", "));
                rows.entry(figure).or_default().push(shown(cell));
            }
        }
    };
    add(1, tables::table(analysis, tables::HOSTS, analysis.cast()));
    add(
        2,
        tables::table(analysis, tables::LINKS, analysis.judged_links()),
    );
    add(
        2,
        tables::messages(
            &analysis.message_types(&Vec::from_iter(analysis.game_links())),
            &[],
        ),
    );
    add(
        1,
        Table::new(
            &players::HEADERS,
            players::rows(analysis)
                .into_iter()
                .map(|it| players::row(analysis, it)),
        ),
    );
    let game = analysis.game();
    let is_of_others = |rule| matches!(rule, RuleId::ServiceTraffic | RuleId::BroadcastChatter);
    for it in analysis
        .judgement
        .findings
        .iter()
        .filter(|it| !is_of_others(it.rule.id))
    {
        let name = format!("the warning {} on {}", it.rule.id, it.subject.name(game));
        rows.entry(name)
            .or_default()
            .push(it.severity.name().to_owned());
    }
    rows.values_mut().for_each(|it| it.sort_unstable());
    rows
}

pub(super) fn first_difference(original: &Analysis, copy: &Analysis) -> Option<String> {
    let [own, theirs] = [original, copy].map(rows);
    own.keys()
        .chain(theirs.keys())
        .find(|name| own.get(*name) != theirs.get(*name))
        .cloned()
}
