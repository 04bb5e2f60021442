//! The report as a page, in brief or in full.

mod brief;
mod full;
mod opening;
mod producer;
pub mod warnings;

use std::collections::BTreeMap;

use super::Report;
use crate::analysis::Analysis;
use crate::capture::LinkId;
use crate::page::parts::MAX_ROWS;
use crate::render::Page;

/// Of a capture with no game.
const MOST_OTHER_LINKS: usize = 12;

/// With pictures it is always whole.
pub fn page(report: &Report, with_pictures: bool) -> anyhow::Result<Page> {
    match with_pictures || report.is_full {
        true => full::page(report, with_pictures),
        false => brief::page(report),
    }
}

/// The game's and voice, or else the busiest.
fn told_links(analysis: &Analysis) -> Vec<LinkId> {
    let mut links = analysis.judged_links();
    links.retain(|&link| {
        analysis.game().joins_cast(link)
            || analysis.game().route(link).class == crate::game::Class::Voice
    });
    if links.is_empty() {
        links = analysis.links().collect();
        links.sort_by_key(|&link| std::cmp::Reverse(analysis.rates.link(link).ip_bytes));
        links.truncate(MOST_OTHER_LINKS);
    }
    links
}

/// Rules that the capture could not answer, or that the profile turns off.
pub fn not_checked(analysis: &Analysis) -> Vec<String> {
    let mut by_reason: BTreeMap<(&str, String), Vec<&str>> = BTreeMap::new();
    for it in &analysis.judgement.unchecked {
        let rules = by_reason
            .entry((it.blind_spot.reason(), it.subjects()))
            .or_default();
        rules.push(it.rule.id.name());
    }
    let mut lines = Vec::new();
    for ((reason, subjects), rules) in by_reason {
        lines.push(format!("{} on {subjects}: {reason}.", rules.join(", ")));
    }
    let off: Vec<&str> = analysis.study.profile.policy.rules_off().collect();
    lines.extend(
        (!off.is_empty()).then(|| format!("{}: turned off in the profile.", off.join(", "))),
    );
    let ignored = analysis.judgement.ignored.iter().take(MAX_ROWS);
    lines.extend(ignored.map(|(it, reason)| {
        format!(
            "{} on {} is ignored: {reason}",
            it.rule.id,
            it.subject.name(analysis.game())
        )
    }));
    lines
}
