//! Phases, incidents, and the explanation of a moment.

use super::brief::Section;
use super::parts::push_table;
use super::tables::host_cell;
use crate::analysis::Analysis;
use crate::base::show;
use crate::base::units::{TimeRange, kbit};
use crate::render::{Block, Cell, Page, Table};
use crate::story::{Explanation, IdleFloor, Incident, Phase, Story};

/// Those with the most signs and hosts first. One that recurs is told once, with all its times.
fn gravest(story: &Story) -> Vec<&Incident> {
    let mut firsts: Vec<_> = story.incidents.iter().filter(|it| !it.is_repeat).collect();
    firsts.sort_by_key(|incident| std::cmp::Reverse((incident.kinds.len(), incident.hosts.len())));
    firsts
}

pub(crate) fn incidents(analysis: &Analysis, story: &Story) -> Page {
    const TOLD: usize = 8;
    let wall = analysis.capture().wall_clock();
    let mut told = gravest(story);
    let all = told.len();
    told.truncate(TOLD);
    told.sort_by_key(|incident| incident.range.start);
    let mut page: Page = (!told.is_empty())
        .then(|| Block::Heading("Incidents".to_owned()))
        .into_iter()
        .collect();
    for incident in &told {
        let by_wall = wall.as_ref().map_or(String::new(), |wall| {
            format!(
                " The time of day was {}.",
                wall.time(incident.range.start, 0)
            )
        });
        page.push(Block::Paragraph(format!("{}{by_wall}", incident.message)));
    }
    let left_out = all - told.len();
    page.extend((left_out > 0).then(|| {
        Block::Remark(format!(
            "And {}, which JSON lists.",
            show::counted(left_out, "lesser incident")
        ))
    }));
    page
}

/// The gravest first.
pub(crate) fn incident_section(story: &Story) -> Section {
    let told = gravest(story).into_iter();
    Section::of_blocks(told.map(|it| Block::Remark(it.message.clone())), "incident")
        .headed("Incidents")
}

/// What is said of a match that has no phases.
pub(crate) fn one_phase(analysis: &Analysis) -> &'static str {
    let drifts = |id| {
        matches!(
            id,
            crate::rules::RuleId::GrowingTraffic | crate::rules::RuleId::TickDrop
        )
    };
    match analysis
        .judgement
        .findings
        .iter()
        .any(|it| drifts(it.rule.id))
    {
        true => "The game's traffic has no distinct phases, but it drifts: see the warnings.",
        false => "The game's traffic keeps one character throughout.",
    }
}

pub(crate) fn idle_floor(floor: &IdleFloor) -> String {
    let types: Vec<String> = floor
        .messages
        .iter()
        .map(|(name, kbit_s)| format!("{name} ({})", show::brief(*kbit_s)))
        .collect();
    let of_what = if types.is_empty() {
        String::new()
    } else {
        format!(" The costliest then: {}.", show::listed(&types))
    };
    format!(
        "At its quietest, {}, the game sends {} kbit/s.{of_what}",
        show::range(floor.range),
        show::brief(floor.kbit_s)
    )
}

pub(crate) fn phases(analysis: &Analysis, story: &Story) -> Page {
    let row = |phase: &Phase| {
        vec![
            Cell::text(&phase.label),
            Cell::text(format!(
                "{} to {}",
                show::clock(phase.range.start, 0),
                show::clock(phase.range.end, 0)
            )),
            Cell::decimal(phase.kbit_s),
        ]
    };
    let mut page = match story.phases.len() {
        0 => return Vec::new(),
        1 => vec![
            Block::Heading("Phases".to_owned()),
            Block::Paragraph(one_phase(analysis).to_owned()),
        ],
        _ => vec![
            Block::Heading("Phases".to_owned()),
            Block::Table(Table::new(
                &["Phase", "Time", "All game links\nkbit/s"],
                story.phases.iter().map(row),
            )),
        ],
    };
    page.extend(
        story
            .idle_floor
            .as_ref()
            .map(|floor| Block::Remark(idle_floor(floor))),
    );
    page
}

/// One type in two stretches of a capture, each as its mean over the whole stretch.
#[derive(serde::Serialize)]
pub(crate) struct TypeChange {
    pub direction: &'static str,
    pub name: String,
    pub before_kbit_s: f64,
    pub after_kbit_s: f64,
}

/// The largest change first.
pub(crate) fn type_changes(analysis: &Analysis, ranges: [TimeRange; 2]) -> Vec<TypeChange> {
    let mut rates: std::collections::BTreeMap<_, [f64; 2]> = Default::default();
    for (when, range) in ranges.into_iter().enumerate() {
        let part = analysis.study.measure(Some(range), analysis.shown.clone());
        let seconds = range.intersection(analysis.capture().span()).mean_seconds();
        // The links' own means would count both a player who leaves and the one who takes that place.
        for it in part.message_types(&part.game_links().collect::<Vec<_>>()) {
            rates.entry((it.direction.into(), it.name)).or_default()[when] =
                kbit(it.bytes as f64) / seconds;
        }
    }
    let mut changes: Vec<TypeChange> = rates
        .into_iter()
        .map(
            |((direction, name), [before_kbit_s, after_kbit_s])| TypeChange {
                direction,
                name,
                before_kbit_s,
                after_kbit_s,
            },
        )
        .collect();
    changes.sort_by(|a, b| {
        (b.after_kbit_s - b.before_kbit_s)
            .abs()
            .total_cmp(&(a.after_kbit_s - a.before_kbit_s).abs())
    });
    changes
}

pub(crate) fn comparison([first, second]: [&str; 2], changes: &[TypeChange]) -> Page {
    let (before, after): (f64, f64) = (
        changes.iter().map(|it| it.before_kbit_s).sum(),
        changes.iter().map(|it| it.after_kbit_s).sum(),
    );
    let row = |it: &TypeChange| {
        let rates = [
            it.before_kbit_s,
            it.after_kbit_s,
            // Adding zero turns -0 into 0.
            ((it.after_kbit_s - it.before_kbit_s) * 10.0).round() / 10.0 + 0.0,
        ]
        .map(Cell::decimal);
        [Cell::text(it.direction), Cell::text(&it.name)]
            .into_iter()
            .chain(rates)
            .collect()
    };
    let mut page = vec![Block::Headline(
        None,
        format!(
            "From {first} to {second}, the game goes from {} to {} kbit/s",
            show::brief(before),
            show::brief(after)
        ),
    )];
    for (name, kbit_s) in [(first, before), (second, after)] {
        page.extend(
            (kbit_s == 0.0).then(|| Block::Doubt(format!("There is no game traffic in {name}."))),
        );
    }
    let headers = [
        "Sent",
        "Message",
        &format!("{first}\nkbit/s"),
        &format!("{second}\nkbit/s"),
        "Change\nkbit/s",
    ];
    push_table(
        &mut page,
        Table::new(&headers, changes.iter().map(row)),
        changes.len(),
        "row",
    );
    page
}

pub(crate) fn explanation(analysis: &Analysis, explanation: &Explanation) -> Page {
    const TOLD: usize = 10;
    let mut told: Vec<_> = explanation.changes.iter().collect();
    told.sort_by(|a, b| b.rise().abs().total_cmp(&a.rise().abs()));
    told.truncate(TOLD);
    told.sort_by(|a, b| b.rise().total_cmp(&a.rise()));
    let row = |change: &&crate::story::RateChange| {
        let route = analysis.game().route(change.link);
        let rest = if analysis.capture().ledger(change.link).is_some() {
            "(headers and the rest)"
        } else {
            "(all)"
        };
        let names = [
            host_cell(analysis, route.from),
            host_cell(analysis, route.to),
            Cell::text(change.message_type.as_deref().unwrap_or(rest)),
        ];
        names
            .into_iter()
            .chain([change.before_kbit_s, change.during_kbit_s, change.rise()].map(Cell::decimal))
            .collect()
    };
    let mut page = vec![Block::Paragraph(explanation.message.clone())];
    if !told.is_empty() && !explanation.before.is_empty() {
        page.push(Block::Table(Table::new(
            &[
                "From",
                "To",
                "Message",
                "Before\nkbit/s",
                "During\nkbit/s",
                "Change\nkbit/s",
            ],
            told.iter().map(row),
        )));
        page.push(Block::Remark(format!(
            "The largest changes. Before is {}, and during is the second from {}.",
            show::range(explanation.before),
            show::clock(explanation.during.start, 1)
        )));
    }
    page
}
