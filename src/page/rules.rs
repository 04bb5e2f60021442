//! The rules, listed and explained.

use crate::base::show;
use crate::render::{Block, Cell, Page, Table};
use crate::rules::{RULES, Rule};

pub fn list() -> Page {
    let row = |rule: &Rule| {
        [rule.id.name(), rule.severity.name(), rule.title]
            .map(Cell::text)
            .to_vec()
    };
    vec![
        Block::Table(Table::new(
            &["Rule", "Severity", "Warning"],
            RULES.iter().map(row),
        )),
        Block::Paragraph("`wiregrove rules RULE` explains one.".to_owned()),
    ]
}

pub fn explain(rule: &Rule) -> Page {
    let mut page = vec![
        Block::Headline(
            None,
            format!("{}: {} ({})", rule.id, rule.title, rule.severity.name()),
        ),
        Block::Paragraph(rule.summary.to_owned()),
        Block::Paragraph(format!("Fix: {}", rule.advice)),
        Block::Heading(format!("In a profile, under [rules.{}]", rule.id)),
    ];
    let severity = [
        "severity",
        rule.severity.name(),
        "error, warning, info or off",
    ]
    .map(Cell::text)
    .to_vec();
    let thresholds = rule.thresholds.iter().map(|it| {
        vec![
            Cell::text(it.name),
            Cell::text(it.default),
            Cell::text(it.meaning),
        ]
    });
    page.push(Block::Table(Table::new(
        &["Key", "Default", "Meaning"],
        [severity].into_iter().chain(thresholds),
    )));
    page
}

/// The list in docs/rules.md, which a test holds to this.
pub fn markdown() -> String {
    let section = |rule: &Rule| {
        let thresholds: String = rule
            .thresholds
            .iter()
            .map(|it| {
                format!(
                    "- `{}` = {}: {}\n",
                    it.name,
                    show::brief(it.default).replace(',', ""),
                    it.meaning
                )
            })
            .collect();
        let fill = |text: &str| {
            textwrap::fill(
                text,
                textwrap::Options::new(118).word_splitter(textwrap::WordSplitter::NoHyphenation),
            )
        };
        let summary = fill(&format!(
            "**{}** ({}). {}",
            rule.title,
            rule.severity.name(),
            rule.summary
        ));
        format!(
            "\n### {}\n\n{summary}\n\n{}\n{}{thresholds}",
            rule.id,
            fill(&format!("Fix: {}", rule.advice)),
            if thresholds.is_empty() { "" } else { "\n" }
        )
    };
    RULES.iter().map(section).collect()
}
