//! The report: what a producer needs, then the warnings, NetGrove's table and the detail.

use std::collections::BTreeMap;

use crate::analysis::{Analysis, MessageType};
use crate::base::show;
use crate::capture::LinkId;
use crate::game::HostId;
use crate::metrics::Direction;
use crate::page::parts::{MAX_ROWS, push_table};
use crate::page::tables;
use crate::render::{Block, Cell, Page, Table, WarningEntry};
use crate::report::{DISCLAIMER, Report, cause, outline, pictures};
use crate::rules::FindingGroup;

const MAX_BYSTANDERS: usize = 12;

/// The verdict and its cause, the date, the graph, the plan, the costliest messages and the incidents.
fn summary(report: &Report, with_pictures: bool) -> anyhow::Result<Page> {
    let analysis = &report.analysis;
    let (capture, game) = (analysis.capture(), analysis.game());
    let facts: Vec<String> = [capture.format.to_owned()]
        .into_iter()
        .chain(outline(analysis))
        .chain(game.architecture.map(|it| it.to_string()))
        .collect();
    let word = |(name, value)| match name {
        "bytes" => value,
        _ => format!("{name} {value}"),
    };
    let basis: Vec<String> = report.basis().into_iter().map(word).collect();
    let mut page = crate::page::parts::lead(
        report.verdict,
        cause(analysis, report.verdict, &report.doubts),
        &report.doubts,
    );
    let failing = analysis
        .judgement
        .groups
        .first()
        .filter(|group| group.severity >= report.terms.least_failing());
    page.extend(
        failing.map(|group| Block::Paragraph(format!("{}. {}", group.rule.title, group.message))),
    );
    page.extend(game.weak_guess(capture).map(|judged| {
        Block::Paragraph(format!(
            "Judged as the game, on weak signs: {judged}. `--game` says for certain."
        ))
    }));
    let label = report
        .label
        .as_ref()
        .map_or(String::new(), |label| format!(" ({label})"));
    let date = capture
        .wall_clock()
        .map_or(String::new(), |wall| format!(", captured {}", wall.date(0)));
    page.push(Block::Paragraph(format!(
        "{}{label}{date}: {}",
        capture.name,
        facts.join(", ")
    )));
    page.push(Block::Remark(format!("Using {}.", basis.join("; "))));
    if with_pictures && analysis.hosts().next().is_some() {
        pictures::bandwidth(report, &mut page);
    }
    let plan = crate::planning::outline(
        analysis,
        report.terms.least_failing(),
        crate::fields::Depth::Glance,
    )?;
    page.extend(plan.iter().flat_map(crate::page::plan::outline));
    Ok(page)
}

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

pub fn page(report: &Report, with_pictures: bool) -> anyhow::Result<Page> {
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
    let mut page = summary(report, with_pictures)?;
    crate::page::players::push(&mut page, analysis);
    crate::page::relay::push(&mut page, analysis);
    page.extend(costliest_messages(&types));
    page.extend(crate::page::story::incidents(analysis, &report.story));
    markers(report, &mut page);
    page.extend(crate::page::story::phases(analysis, &report.story));

    if !analysis.judgement.groups.is_empty() {
        page.push(Block::Heading("Warnings".to_owned()));
        page.extend(overlap(analysis).map(|words| Block::Remark(words.to_owned())));
        let mut advised = Vec::new();
        for group in &analysis.judgement.groups {
            let advice = if advised.contains(&group.advice) {
                String::new()
            } else {
                group.advice.to_owned()
            };
            page.push(Block::Entry(WarningEntry {
                advice,
                ..entry(analysis, group)
            }));
            advised.push(group.advice);
        }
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

/// A caution where several warnings state savings.
pub fn overlap(analysis: &Analysis) -> Option<&'static str> {
    let savings = analysis
        .judgement
        .groups
        .iter()
        .filter(|group| saving(group.saving_kbit_s).is_some());
    (savings.count() > 1)
        .then_some("Each saving is for its fix alone. They overlap, so only the plan's add up.")
}

pub fn saving(kbit_s: Option<f64>) -> Option<String> {
    kbit_s
        .filter(|&kbit_s| kbit_s >= 0.05)
        .map(|kbit_s| format!("saves {} kbit/s", show::brief(kbit_s)))
}

fn entry(analysis: &Analysis, group: &FindingGroup) -> WarningEntry {
    const MAX_NAMED: usize = 6;
    let member = |at: &usize| &analysis.judgement.findings[*at];
    let worst = member(&group.members[0]);
    let numbers: Vec<String> = worst
        .packet_numbers(analysis.capture())
        .iter()
        .map(u32::to_string)
        .collect();
    let mut evidence = format!(
        "At {}; see {} {}.",
        show::range(worst.fault.range),
        if numbers.len() == 1 {
            "packet"
        } else {
            "packets"
        },
        numbers.join(", ")
    );
    if group.members.len() > 1 {
        let mut others: Vec<String> = group.members[1..]
            .iter()
            .take(MAX_NAMED)
            .map(|at| member(at).subject.name(analysis.game()))
            .collect();
        let more = group.members.len() - 1 - others.len();
        others.extend((more > 0).then(|| format!("and {} more", show::count(more))));
        evidence += &format!(" Also {}.", others.join(", "));
    }
    WarningEntry {
        severity: group.severity,
        title: group.rule.title.to_owned(),
        rule: group.rule.id.to_string(),
        saving: saving(group.saving_kbit_s),
        message: group.message.clone(),
        evidence,
        advice: group.advice.to_owned(),
    }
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
        links.truncate(MAX_BYSTANDERS);
    }
    links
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
        let columns = tables::link_columns(analysis, tables::LINKS_IN_BRIEF);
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
