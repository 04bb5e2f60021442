//! The warnings as a report tells them: one entry for each cause.

use crate::analysis::Analysis;
use crate::base::show;
use crate::render::{Block, Page, WarningEntry};
use crate::rules::FindingGroup;

/// A caution where several entries state savings.
pub fn overlap(analysis: &Analysis) -> Option<&'static str> {
    let savings = analysis
        .judgement
        .entries()
        .filter(|(_, group)| saving(group.saving_kbit_s).is_some());
    (savings.count() > 1)
        .then_some("Each saving is for its fix alone. They overlap, so only the plan's add up.")
}

pub fn saving(kbit_s: Option<f64>) -> Option<String> {
    kbit_s
        .filter(|&kbit_s| kbit_s >= 0.05)
        .map(|kbit_s| format!("saves {} kbit/s", show::brief(kbit_s)))
}

/// Unless `is_full`, only the first few have advice, and none has evidence. Advice is given once.
pub(super) fn entries(analysis: &Analysis, is_full: bool) -> Page {
    const ADVISED_IN_BRIEF: usize = 3;
    let mut advised = Vec::new();
    let entry = |(position, group): (usize, &FindingGroup)| {
        let others = || analysis.judgement.shown_with(position);
        let mut rules: Vec<&str> = [group]
            .into_iter()
            .chain(others())
            .map(|it| it.rule.id.name())
            .collect();
        rules.dedup();
        let is_advised =
            (is_full || advised.len() < ADVISED_IN_BRIEF) && !advised.contains(&group.advice);
        advised.extend(is_advised.then_some(group.advice));
        let also: String = others()
            .map(|it| format!(" {}, too. {}", it.rule.title, it.message))
            .collect();
        Block::Entry(WarningEntry {
            severity: group.severity,
            title: group.rule.title.to_owned(),
            rule: rules.join(", "),
            saving: saving(group.saving_kbit_s),
            message: group.message.clone(),
            evidence: if is_full {
                evidence(analysis, group) + &also
            } else {
                String::new()
            },
            advice: if is_advised { group.advice } else { "" }.to_owned(),
        })
    };
    analysis.judgement.entries().map(entry).collect()
}

/// When the worst was seen and in which packets, and who else has it.
fn evidence(analysis: &Analysis, group: &FindingGroup) -> String {
    const MOST_NAMED: usize = 6;
    let findings = &analysis.judgement.findings;
    let worst = &findings[group.members[0]];
    let numbers: Vec<String> = worst
        .packet_numbers(analysis.capture())
        .iter()
        .map(u32::to_string)
        .collect();
    let packets = match &numbers[..] {
        [] => String::new(),
        [only] => format!("; see packet {only}"),
        several => format!("; see packets {}", several.join(", ")),
    };
    let mut others = group.member_names(findings, analysis.game()).split_off(1);
    let more = others.split_off(others.len().min(MOST_NAMED)).len();
    others.extend((more > 0).then(|| format!("{} more", show::count(more))));
    let also = if others.is_empty() {
        String::new()
    } else {
        format!(" Also {}.", show::listed(&others))
    };
    format!("At {}{packets}.{also}", show::range(worst.fault.range))
}
