//! JUnit XML, with a test case for each rule.

use std::io::{self, Write};

use html_escape::{encode_double_quoted_attribute as attribute, encode_text as escaped};

use super::Report;
use crate::base::show;
use crate::rules::{RULES, Rule};

/// Readers of JUnit need a duration. A true one would make two reports on one capture differ.
const TIME: &str = "time=\"0\"";
const MAX_LINES: usize = 200;

/// One test case, with every line to show with it.
pub(crate) struct Case {
    pub name: String,
    pub result: CaseResult,
    pub lines: String,
}

impl From<&crate::analysis::Doubt> for Case {
    fn from(doubt: &crate::analysis::Doubt) -> Self {
        Self {
            name: doubt.kind.name().to_owned(),
            result: CaseResult::Doubted(doubt.message.clone()),
            lines: doubt.message.clone(),
        }
    }
}

pub(crate) enum CaseResult {
    Passed,
    Doubted(String),
    Failed(String),
    Skipped(String),
}

fn outcome(report: &Report, rule: &Rule, is_on: bool) -> Case {
    let (judgement, game) = (&report.analysis.judgement, report.analysis.game());
    let findings = judgement
        .findings
        .iter()
        .filter(|finding| finding.rule.id == rule.id);
    let mut lines: Vec<String> = findings
        .take(MAX_LINES)
        .map(|it| {
            format!(
                "{}: {} ({})",
                it.severity.name(),
                it.message(game),
                show::range(it.fault.range)
            )
        })
        .collect();
    let has_findings = !lines.is_empty();
    let advice: std::collections::BTreeSet<&str> = judgement
        .groups
        .iter()
        .filter(|group| group.rule.id == rule.id)
        .map(|group| group.advice)
        .collect();
    lines.extend(advice.iter().map(|advice| format!("Fix: {advice}")));
    let unchecked: Vec<String> = judgement
        .unchecked
        .iter()
        .filter(|it| it.rule.id == rule.id)
        .map(|it| {
            format!(
                "Not checked on {}: {}.",
                it.subjects(),
                it.blind_spot.reason()
            )
        })
        .collect();
    let failing = judgement
        .groups
        .iter()
        .find(|group| group.rule.id == rule.id && group.severity >= report.terms.least_failing());
    let outcome = match failing {
        Some(group) => CaseResult::Failed(group.message.clone()),
        None if !is_on => CaseResult::Skipped("The profile turns this rule off.".to_owned()),
        None if report.analysis.judged_links().is_empty() => {
            CaseResult::Skipped("There is no game traffic to check.".to_owned())
        }
        None if !has_findings && !unchecked.is_empty() => CaseResult::Skipped(unchecked.join(" ")),
        None => CaseResult::Passed,
    };
    Case {
        name: rule.id.to_string(),
        result: outcome,
        lines: [lines, unchecked].concat().join("\n"),
    }
}

pub(super) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let settings = &report.analysis.study.profile.policy.settings;
    let of_rules = RULES
        .iter()
        .zip(settings)
        .map(|(rule, setting)| outcome(report, rule, setting.severity.is_some()));
    let cases: Vec<Case> = report
        .doubts
        .iter()
        .map(Case::from)
        .chain(of_rules)
        .collect();
    let properties = [("verdict", report.verdict.name().to_owned())]
        .into_iter()
        .chain(report.basis())
        .collect();
    let notes: Vec<String> = report
        .analysis
        .notes()
        .into_iter()
        .map(|note| note.message)
        .collect();
    write_suite(
        &report.analysis.capture().name,
        properties,
        &cases,
        &notes.join("\n"),
        out,
    )
}

pub(crate) fn write_suite(
    name: &str,
    properties: Vec<(&str, String)>,
    cases: &[Case],
    notes: &str,
    out: &mut dyn Write,
) -> io::Result<()> {
    let count = |test: fn(&CaseResult) -> bool| cases.iter().filter(|it| test(&it.result)).count();
    let failures = count(|it| matches!(it, CaseResult::Failed(_)));
    let errors = count(|it| matches!(it, CaseResult::Doubted(_)));
    let skipped = count(|it| matches!(it, CaseResult::Skipped(_)));
    let counts = format!(
        "tests=\"{}\" failures=\"{failures}\" errors=\"{errors}\" {TIME}",
        cases.len()
    );
    // The schema of the xUnit plugin allows `skipped` on a suite, but not on the root.
    writeln!(
        out,
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"wiregrove\" {counts}>"
    )?;
    writeln!(
        out,
        "  <testsuite name=\"{}\" {counts} skipped=\"{skipped}\">\n    <properties>",
        attribute(name)
    )?;
    for (name, value) in properties {
        writeln!(
            out,
            "      <property name=\"{name}\" value=\"{}\"/>",
            attribute(&value)
        )?;
    }
    writeln!(out, "    </properties>")?;
    for case in cases {
        let (name, lines) = (attribute(&case.name), escaped(&case.lines));
        let element = |tag: &str, message: &str| {
            format!(
                "<{tag} type=\"{name}\" message=\"{}\">{lines}</{tag}>",
                attribute(message)
            )
        };
        let body = match &case.result {
            CaseResult::Failed(message) => element("failure", message),
            CaseResult::Doubted(message) => element("error", message),
            CaseResult::Skipped(reason) => format!("<skipped message=\"{}\"/>", attribute(reason)),
            CaseResult::Passed if lines.is_empty() => String::new(),
            CaseResult::Passed => format!("<system-out>{lines}</system-out>"),
        };
        writeln!(
            out,
            "    <testcase classname=\"wiregrove\" name=\"{name}\" {TIME}>{body}</testcase>"
        )?;
    }
    writeln!(
        out,
        "    <system-out>{}</system-out>\n  </testsuite>\n</testsuites>",
        escaped(notes)
    )
}
