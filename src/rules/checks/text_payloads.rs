use super::prelude::*;
use crate::payloads::method::Method;
use crate::payloads::strings;

pub(super) const RULE: Rule = Rule {
    id: RuleId::TextPayloads,
    title: "Text payloads",
    severity: Severity::Warning,
    summary: "Much of the payload is readable strings, such as JSON.",
    advice: "Use a binary format: small ids in place of names, and quantised integers in place of decimal numbers. \
             The saving shown is what compression alone achieves.",
    unit: "%",
    thresholds: &[Threshold::new(
        "share_percent",
        33.0,
        "share of the payload bytes that are text",
    )],
    reads: RuleInput::Payloads,
    check: Check::GameLink(check),
};

fn check(link: &LinkCase, limits: Limits) -> CheckResult {
    let min_share = limits.get("share_percent");
    link.with_sample(|sample| {
        let measured = 100.0 * share(strings::text_bytes(sample), sample.payload_bytes);
        (measured >= min_share).then(|| {
            let costliest = strings::most_repeated(sample, 1)
                .pop()
                .filter(|word| word.text.len() <= 40);
            let detail = format!("{} of payload bytes are text.", percent(measured / 100.0));
            let detail = detail
                + &link.messages_at_fault(|sample| {
                    100.0 * share(strings::text_bytes(sample), sample.payload_bytes) >= min_share
                });
            let examples = sample
                .packets
                .iter()
                .filter(|packet| strings::text_runs(packet.body()).next().is_some());
            let fault = Fault::new(link.play_span(), measured, min_share, detail)
                .shown_by(examples.map(|packet| packet.id))
                .quoting(costliest.map(|word| word.text));
            let fix = Fix {
                compression: Some(Method::Best),
                ..Fix::NONE
            };
            link.fixed_by(fault, fix)
        })
    })
}
