//! How every report begins: the verdict and why, and what was judged.

use crate::planning::PlanSummary;
use crate::render::{Block, Page};
use crate::report::{Report, cause, outline};

/// The first finding that fails the report, up to the end of the sentence that follows its subject.
pub(super) fn failure(report: &Report) -> Option<String> {
    let first = report.analysis.judgement.groups.first();
    let group = first.filter(|group| group.severity >= report.terms.least_failing())?;
    let (message, start) = (&group.message, group.message.find(": ").unwrap_or(0));
    let end = message[start..]
        .find(". ")
        .map_or(message.len(), |it| start + it + 1);
    Some(format!("{}. {}", group.rule.title, &message[..end]))
}

pub(super) fn verdict(report: &Report) -> Page {
    let cause = cause(&report.analysis, report.verdict, &report.doubts);
    vec![Block::Headline(Some(report.verdict), cause)]
}

pub(super) fn doubts(report: &Report) -> Page {
    report
        .doubts
        .iter()
        .map(|it| Block::Doubt(it.message.clone()))
        .collect()
}

/// What fails, if `with_failure`, and then the capture and the profile.
pub(super) fn subject(report: &Report, with_failure: bool) -> Page {
    let analysis = &report.analysis;
    let (capture, game) = (analysis.capture(), analysis.game());
    let failure = failure(report).filter(|_| with_failure);
    let guess = game.weak_guess(capture).map(|judged| {
        format!("Judged as the game, on weak signs: {judged}. `--game` says for certain.")
    });
    let facts: Vec<String> = [capture.format.to_owned()]
        .into_iter()
        .chain(outline(analysis))
        .chain(game.architecture.map(|it| it.to_string()))
        .collect();
    let label = report
        .label
        .as_ref()
        .map_or(String::new(), |label| format!(" ({label})"));
    let date = capture
        .wall_clock()
        .map_or(String::new(), |wall| format!(", captured {}", wall.date(0)));
    let word = |(name, value)| match name {
        "bytes" => value,
        _ => format!("{name} {value}"),
    };
    let basis: Vec<String> = report.basis().into_iter().map(word).collect();
    let remarks = [
        format!("{}{label}{date}: {}", capture.name, facts.join(", ")),
        format!("Using {}.", basis.join("; ")),
    ];
    failure
        .into_iter()
        .chain(guess)
        .map(Block::Paragraph)
        .chain(remarks.map(Block::Remark))
        .collect()
}

pub(super) fn plan(report: &Report) -> anyhow::Result<Option<PlanSummary>> {
    crate::planning::outline(
        &report.analysis,
        report.terms.least_failing(),
        crate::fields::Depth::Glance,
    )
}
