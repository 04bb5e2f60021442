use super::prelude::*;
use crate::fixes::messages::MessageLever;
use crate::messages::names::{Meaning, meaning};
use crate::metrics::messages::MessageRow;

pub(super) const RULE: Rule = Rule {
    id: RuleId::UnchangedMessage,
    title: "Unchanged message",
    severity: Severity::Warning,
    summary: "A type of message is sent again and again with the same contents.",
    advice: "Send it when it changes, reliably, or repeat it only until it is acknowledged.",
    unit: "%",
    thresholds: &[
        Threshold::new(
            "share_percent",
            75.0,
            "share of the type's messages that equal the one before",
        ),
        Threshold::new("min_per_second", 2.5, "rarer messages are left alone"),
    ],
    reads: RuleInput::Messages,
    check: Check::GameLink(check),
};

const FEWEST: u32 = 20;

fn check(link: &LinkCase, limits: Limits) -> CheckResult {
    let (min_share, min_rate) = (limits.get("share_percent"), limits.get("min_per_second"));
    let unchanged = |row: &MessageRow| f64::from(row.tally.unchanged) / f64::from(row.tally.count);
    let is_at_fault = |row: &&MessageRow| {
        row.tally.count >= FEWEST
            && 100.0 * unchanged(row) >= min_share
            && link.per_second(row.tally.count.into()) >= min_rate
 // A second shot is news, however like the first it is.
 && meaning(&row.name) != Some(Meaning::Event)
    };
    let at_fault: Vec<&MessageRow> = link.messages().filter(is_at_fault).collect();
    let Some(worst) = at_fault.first() else {
        return Ok(None);
    };
    let others = if at_fault.len() > 1 {
        format!(
            " The same holds for {}.",
            counted(at_fault.len() - 1, "other type")
        )
    } else {
        String::new()
    };
    let detail = format!(
        "{} of {} {} messages equal the one before.{others}",
        percent(unchanged(worst)),
        count(worst.tally.count),
        worst.name
    );
    let on_change = |row: &&MessageRow| (row.name.clone(), MessageLever::OnChange);
    let fix = Fix {
        messages: at_fault.iter().map(on_change).collect(),
        ..Fix::NONE
    };
    let measured = 100.0 * unchanged(worst);
    let fault = Fault::new(link.play_span(), measured, min_share, detail)
        .shown_by(link.packets_with(&worst.name))
        .inferred_if(link.is_inferred());
    Ok(Some(link.fixed_by(fault, fix)))
}
