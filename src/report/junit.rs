//! JUnit XML, with a test case for each rule.

use std::io::{self, Write};

use html_escape::{encode_double_quoted_attribute as attribute, encode_text as escaped};

use super::Report;
use crate::base::show;
use crate::rules::{RULES, Rule};

/// Readers of JUnit need a duration. A true one would make two reports on one capture differ.
const TIME: &str = "time=\"0\"";
const MAX_LINES: usize = 200;

enum CaseResult {
    Passed,
    Failed(String),
    Skipped(String),
}

/// And every line to show with it.
fn outcome(report: &Report, rule: &Rule, is_on: bool) -> (CaseResult, String) {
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
    (outcome, [lines, unchecked].concat().join("\n"))
}

pub(super) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let settings = &report.analysis.study.profile.policy.settings;
    let cases: Vec<_> = RULES
        .iter()
        .zip(settings)
        .map(|(rule, setting)| (rule, outcome(report, rule, setting.severity.is_some())))
        .collect();
    let failures = cases
        .iter()
        .filter(|(_, (outcome, _))| matches!(outcome, CaseResult::Failed(_)))
        .count();
    let skipped = cases
        .iter()
        .filter(|(_, (outcome, _))| matches!(outcome, CaseResult::Skipped(_)))
        .count();
    let counts = format!(
        "tests=\"{}\" failures=\"{failures}\" errors=\"{}\" {TIME}",
        cases.len() + report.doubts.len(),
        report.doubts.len()
    );
    // The schema of the xUnit plugin allows `skipped` on a suite, but not on the root.
    writeln!(
        out,
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"wiregrove\" {counts}>"
    )?;
    let name = attribute(&report.analysis.capture().name);
    writeln!(
        out,
        "  <testsuite name=\"{name}\" {counts} skipped=\"{skipped}\">\n    <properties>"
    )?;
    for (name, value) in [("verdict", report.verdict.name().to_owned())]
        .into_iter()
        .chain(report.basis())
    {
        writeln!(
            out,
            "      <property name=\"{name}\" value=\"{}\"/>",
            attribute(&value)
        )?;
    }
    writeln!(out, "    </properties>")?;
    for doubt in &report.doubts {
        let (kind, message) = (doubt.kind.name(), attribute(&doubt.message));
        writeln!(
            out,
            "    <testcase classname=\"wiregrove\" name=\"{kind}\" {TIME}><error type=\"{kind}\" message=\"{message}\">{}</error></testcase>",
            escaped(&doubt.message)
        )?;
    }
    for (rule, (outcome, lines)) in cases {
        let body = match outcome {
            CaseResult::Failed(message) => format!(
                "<failure type=\"{}\" message=\"{}\">{}</failure>",
                rule.id,
                attribute(&message),
                escaped(&lines)
            ),
            CaseResult::Skipped(reason) => format!("<skipped message=\"{}\"/>", attribute(&reason)),
            CaseResult::Passed if lines.is_empty() => String::new(),
            CaseResult::Passed => format!("<system-out>{}</system-out>", escaped(&lines)),
        };
        writeln!(
            out,
            "    <testcase classname=\"wiregrove\" name=\"{}\" {TIME}>{body}</testcase>",
            rule.id
        )?;
    }
    let notes: Vec<String> = report
        .analysis
        .notes()
        .into_iter()
        .map(|note| note.message)
        .collect();
    writeln!(
        out,
        "    <system-out>{}</system-out>\n  </testsuite>\n</testsuites>",
        escaped(&notes.join("\n"))
    )
}
