//! The report on one screen: the verdict and why, the hosts, the players, the plan, the incidents and the warnings.

use std::cmp::Reverse;

use super::{not_checked, opening, told_links, warnings};
use crate::analysis::Analysis;
use crate::game::{Class, HostId};
use crate::page::brief::{Section, fit};
use crate::page::{players, relay, story, tables};
use crate::render::{Block, Page};
use crate::report::Report;

const ENDING: &str = "`--full` gives the rest. A pass is not a platform's certification.";

pub(super) fn page(report: &Report) -> anyhow::Result<Page> {
    let analysis = &report.analysis;
    let notes = analysis.notes().into_iter().map(|it| it.message);
    let unchecked = not_checked(analysis)
        .into_iter()
        .map(|it| format!("Not checked: {it}"));
    let plan = opening::plan(report)?;
    Ok(fit(vec![
        Section::whole(opening::verdict(report)),
        Section::of_blocks(opening::doubts(report), "doubt").weighing(4),
        Section::whole(opening::subject(report, true)),
        if analysis.cast().next().is_some() {
            hosts(analysis)
        } else {
            busiest_links(analysis)
        },
        players::section(analysis),
        relay::section(analysis),
        Section::whole(plan.iter().flat_map(crate::page::plan::outline).collect()),
        story::incident_section(&report.story),
        Section::of_blocks(warnings::entries(analysis, false), "warning")
            .headed("Warnings")
            .weighing(5),
        Section::of_blocks(notes.chain(unchecked).map(Block::Remark), "note").headed("Notes"),
        Section::whole(vec![Block::Paragraph(ENDING.to_owned())]),
    ]))
}

/// Where not all fit, those nearest to their budgets stay, and the first server.
fn hosts(analysis: &Analysis) -> Section {
    let (game, cast) = (analysis.game(), analysis.cast().collect::<Vec<_>>());
    let has_voice = analysis.judged_links().into_iter().any(|it| {
        game.route(it).class == Class::Voice
            || analysis
                .rates
                .link(it)
                .voice_kbit_s()
                .is_some_and(|it| it > 0.0)
    });
    let mut columns = tables::HOSTS_IN_BRIEF.to_vec();
    columns.retain(|it| has_voice || !it.header.starts_with("Voice"));
    let rank = |host: HostId| {
        let per_mille = analysis
            .worst_budget_share(host)
            .map(|it| (it * 1000.0) as u64);
        (host != cast[0], Reverse(per_mille))
    };
    Section::of_rows(&cast, "host", rank, |hosts| {
        tables::table(analysis, &columns, hosts)
    })
    .headed("Game and voice")
}

/// With no game, what the user can choose one from.
fn busiest_links(analysis: &Analysis) -> Section {
    Section::of_rows(
        &told_links(analysis),
        "link",
        |_| (),
        |links| {
            tables::table(
                analysis,
                &tables::link_columns(analysis, tables::CANDIDATES),
                links,
            )
        },
    )
    .headed("Busiest links")
}
