use super::prelude::*;
use crate::payloads::byte_map;

pub const RULE: Rule = Rule {
    id: "zero-padding",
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
    reads: Reads::Payloads,
    check: Check::GameLink(check),
};

fn check(link: &LinkCase, limits: Limits) -> Outcome {
    let min_share = limits.get("share_percent");
    link.with_sample(|sample| {
        let zeros = share(byte_map::zero_bytes(sample), sample.payload_bytes);
        (100.0 * zeros >= min_share).then(|| {
            let detail = format!("{} of payload bytes are always zero.", percent(zeros));
            let detail = detail
                + &link.messages_at_fault(|sample| {
                    100.0 * share(byte_map::zero_bytes(sample), sample.payload_bytes) >= min_share
                });
            let payload_bytes: f64 = link
                .play
                .iter()
                .filter(|it| it.carries_data())
                .map(|it| f64::from(it.payload_len()))
                .sum();
            let fault = Fault::new(link.play_span(), 100.0 * zeros, min_share, detail);
            fault
                .shown_by(sample.ids())
                .saving(link.kbit_s_of(zeros * payload_bytes))
        })
    })
}
