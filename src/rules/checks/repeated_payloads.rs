use super::prelude::*;
use crate::payloads::{PayloadSample, repeats};

pub(super) const RULE: Rule = Rule {
    id: RuleId::RepeatedPayloads,
    title: "Repeated payloads",
    severity: Severity::Warning,
    summary: "Payloads repeat one from the last second, a leading counter or timestamp aside: idle chatter.",
    advice: "Send state when it changes, until it is acknowledged. While nothing changes, a keep-alive each second is enough.",
    unit: "%",
    thresholds: &[Threshold::new(
        "share_percent",
        25.0,
        "share of the payloads that repeat",
    )],
    reads: RuleInput::Payloads,
    check: Check::GameLink(check),
};

/// A link that sends no faster is a slow keep-alive, which is the cure and not the fault.
const KEEP_ALIVE_PKT_S: f64 = 2.5;

fn repeated(sample: &PayloadSample) -> Vec<PacketId> {
    let all = sample.ids().zip(repeats::find(sample));
    all.filter_map(|(id, repeats)| repeats.then_some(id))
        .collect()
}

fn check(link: &LinkCase, limits: Limits) -> CheckResult {
    let min_share = limits.get("share_percent");
    link.with_sample(|sample| {
        let examples = repeated(sample);
        let measured = 100.0 * share(examples.len(), sample.packets.len());
        let is_chatty = link.play.len() as f64 > KEEP_ALIVE_PKT_S * link.play_span().mean_seconds();
        (measured >= min_share && is_chatty && !examples.is_empty()).then(|| {
            let detail = format!(
                "{} of payloads repeat one from the last second.",
                percent(measured / 100.0)
            );
            let repeats = |it: &PayloadSample| {
                100.0 * share(repeated(it).len(), it.packets.len()) >= min_share
            };
            let detail = detail + &link.messages_at_fault(repeats);
            let fault =
                Fault::new(link.play_span(), measured, min_share, detail).shown_by(examples);
            let fix = Fix {
                drop_repeats: true,
                ..Fix::NONE
            };
            link.fixed_by(fault, fix)
        })
    })
}
