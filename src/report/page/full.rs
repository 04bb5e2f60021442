//! The whole report: what a producer needs, then the warnings, NetGrove's table and the detail.

use super::{not_checked, opening, producer, told_links, warnings};
use crate::analysis::{Analysis, MessageType};
use crate::base::show;
use crate::capture::LinkId;
use crate::game::HostId;
use crate::metrics::Direction;
use crate::page::parts::{MAX_ROWS, push_table};
use crate::page::tables;
use crate::render::{Block, Cell, Page, Table};
use crate::report::{DISCLAIMER, Report, pictures};

const MAX_BYSTANDERS: usize = 12;

fn costliest_messages(types: &[MessageType]) -> Page {
    const TOLD: usize = 5;
    let mut costliest: Vec<MessageType> = types
        .iter()
        .filter(|it| it.is_message && it.kbit_s != 0.0)
        .cloned()
        .collect();
    costliest.sort_by(|a, b| b.kbit_s.total_cmp(&a.kbit_s));
    costliest.truncate(TOLD);
    if costliest.is_empty() {
        return Vec::new();
    }
    vec![
        Block::Heading("Costliest messages".to_owned()),
        Block::Table(tables::messages(&costliest, &[])),
    ]
}

pub(super) fn page(report: &Report, with_pictures: bool) -> anyhow::Result<Page> {
    let analysis = &report.analysis;
    let told = told_links(analysis);
    let has_types = told
        .iter()
        .any(|&link| analysis.capture().ledger(link).is_some());
    let types = if has_types {
        analysis.message_types(&told)
    } else {
        Vec::new()
    };
    let plan = opening::plan(report)?;
    let mut page = match with_pictures {
        true => producer::lines(report, plan.as_ref()),
        false => [opening::verdict(report), opening::doubts(report)].concat(),
    };
    page.extend(opening::subject(report, !with_pictures));
    if with_pictures && analysis.hosts().next().is_some() {
        pictures::bandwidth(report, &mut page);
    }
    page.push(Block::PageBreak);
    page.extend(plan.iter().flat_map(crate::page::plan::outline));
    crate::page::players::push(&mut page, analysis);
    crate::page::relay::push(&mut page, analysis);
    page.extend(costliest_messages(&types));
    page.extend(crate::page::story::incidents(analysis, &report.story));
    markers(report, &mut page);
    page.extend(crate::page::story::phases(analysis, &report.story));

    if !analysis.judgement.groups.is_empty() {
        page.push(Block::Heading("Warnings".to_owned()));
        page.extend(warnings::overlap(analysis).map(|words| Block::Remark(words.to_owned())));
        page.extend(warnings::entries(analysis, true));
    }
    let cast: Vec<HostId> = analysis.cast().collect();
    if !cast.is_empty() {
        page.push(Block::Heading("Game and voice".to_owned()));
        let columns = tables::host_columns(analysis, tables::NETGROVE);
        tables::push(&mut page, analysis, &columns, &cast, "host");
    }
    if with_pictures && analysis.hosts().next().is_some() {
        pictures::topology(analysis, &mut page);
    }
    if !cast.is_empty() {
        let heading = "Budget: the busiest second of play";
        page.push(Block::Heading(heading.to_owned()));
        tables::push(&mut page, &**analysis, tables::HEADROOM, &cast, "host");
    }
    if !report.ranges.is_empty() {
        page.extend([
            Block::Heading("Ranges".to_owned()),
            Block::Table(tables::ranges(analysis, &report.ranges)),
        ]);
    }
    links(analysis, &told, &mut page);
    if !types.is_empty() {
        page.push(Block::Heading("Messages".to_owned()));
        push_table(&mut page, tables::messages(&types, &[]), types.len(), "row");
    }
    other_traffic(analysis, &cast, &mut page);
    let notes = analysis.notes().into_iter().map(|it| it.message).collect();
    for (heading, lines) in [("Not checked", not_checked(analysis)), ("Notes", notes)] {
        page.extend((!lines.is_empty()).then(|| Block::Heading(heading.to_owned())));
        page.extend(lines.into_iter().map(Block::Remark));
    }
    page.push(Block::Paragraph(DISCLAIMER.to_owned()));
    Ok(page)
}

fn markers(report: &Report, page: &mut Page) {
    if report.markers.is_empty() {
        return;
    }
    let rows = report.markers.iter().map(|marker| {
        let name = Cell::text(show::inert(&marker.name));
        vec![name, Cell::Figures(show::clock(marker.time(), 1))]
    });
    page.push(Block::Heading("Markers".to_owned()));
    let table = Table::new(&["Marker", "At"], rows);
    push_table(page, table, report.markers.len(), "marker");
}

fn other_traffic(analysis: &Analysis, cast: &[HostId], page: &mut Page) {
    /// Less would print as 0.0.
    const LEAST_KBIT_S: f64 = 0.05;
    let is_busy = |host: &HostId| {
        Direction::BOTH
            .into_iter()
            .any(|direction| analysis.other_kbit_s(*host, direction) >= LEAST_KBIT_S)
    };
    let busy: Vec<HostId> = cast.iter().copied().filter(is_busy).collect();
    let bystanders = analysis.bystanders();
    if !busy.is_empty() || !bystanders.is_empty() {
        page.push(Block::Heading("Other traffic".to_owned()));
    }
    if !busy.is_empty() {
        tables::push(page, analysis, tables::BESIDE_GAME, &busy, "host");
    }
    if !bystanders.is_empty() {
        let most = match cast {
            [] => MAX_ROWS,
            _ => MAX_BYSTANDERS,
        };
        let listed = bystanders.iter().copied().take(most);
        let table = tables::table(analysis, tables::BYSTANDERS, listed);
        push_table(page, table, bystanders.len(), "host");
    }
    if analysis.links().next().is_some() {
        page.extend([
            Block::Heading("Bytes by layer".to_owned()),
            Block::Table(tables::layers(analysis)),
        ]);
    }
}

fn links(analysis: &Analysis, links: &[LinkId], page: &mut Page) {
    let is_judged = |link: &&LinkId| analysis.game().route(**link).class.is_judged();
    let heading = if links.iter().all(|link| is_judged(&link)) {
        "Game and voice links"
    } else {
        "Busiest links"
    };
    let incidental = analysis.judged_links().len() - links.iter().filter(is_judged).count();
    if !links.is_empty() {
        page.push(Block::Heading(heading.to_owned()));
        let columns = if analysis.game().has_cast() {
            tables::LINKS_IN_BRIEF
        } else {
            tables::CANDIDATES
        };
        let columns = tables::link_columns(analysis, columns);
        tables::push(page, analysis, &columns, links, "link");
        if links.iter().any(|&link| analysis.health(link).is_inferred) {
            page.push(Block::Remark(
                "On an inferred link, loss and round trip rest on a guess at its header. `wiregrove infer` prints the guess for a profile.".to_owned(),
            ));
        }
        if incidental > 0 {
            let links = show::counted(incidental, "more link");
            page.push(Block::Remark(format!(
                "The hosts' figures include {links} of queries and heartbeats on the game's sockets."
            )));
        }
    }
}
