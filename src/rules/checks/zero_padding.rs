use super::prelude::*;
use crate::payloads::{PayloadSample, byte_map};

pub(super) const RULE: Rule = Rule {
    id: RuleId::ZeroPadding,
    title: "Zero padding",
    severity: Severity::Info,
    summary: "Many payload bytes are always zero: struct padding, fixed buffers, or integers wider than their values.",
    advice: "Serialise field by field, not whole structs, and send only the used part of each buffer. \
             The byte map shows the offsets.",
    unit: "%",
    thresholds: &[Threshold::new(
        "share_percent",
        25.0,
        "share of the payload bytes that are always zero",
    )],
    reads: RuleInput::Payloads,
    check: Check::GameLink(check),
};

fn check(link: &LinkCase, limits: Limits) -> CheckResult {
    let min_share = limits.get("share_percent");
    let zeros = |sample: &PayloadSample| share(byte_map::zero_bytes(sample), sample.payload_bytes);
    link.with_sample(|sample| {
        let measured = zeros(sample);
        (100.0 * measured >= min_share).then(|| {
            let detail = format!("{} of payload bytes are always zero.", percent(measured))
                + &link.messages_at_fault(|sample| 100.0 * zeros(sample) >= min_share);
            let fault = Fault::new(link.play_span(), 100.0 * measured, min_share, detail);
            let fix = Fix {
                drop_zeros: true,
                ..Fix::NONE
            };
            link.fixed_by(fault.shown_by(sample.ids()), fix)
        })
    })
}
