use super::prelude::*;
use crate::payloads::compress;
use crate::payloads::method::Method;

pub(super) const RULE: Rule = Rule {
    id: RuleId::CompressiblePayloads,
    title: "Compressible payloads",
    severity: Severity::Warning,
    summary: "Really compressing the payloads, alone or against the previous one, saves much of their bytes.",
    advice: "Quantise floats, pack bits, and send only the fields that changed since the last acknowledged state. \
             The byte map shows which offsets carry nothing.",
    unit: "%",
    thresholds: &[Threshold::new(
        "saving_percent",
        30.0,
        "share of the payload bytes that compression saves",
    )],
    reads: RuleInput::Payloads,
    check: Check::GameLink(check),
};

fn check(link: &LinkCase, limits: Limits) -> CheckResult {
    let min_saving = limits.get("saving_percent");
    link.with_sample(|sample| {
        let best = compress::run(sample, Method::Best);
        (100.0 * best.saved_share >= min_saving).then(|| {
            let detail = format!(
                "payloads shrink by {} with {}.",
                percent(best.saved_share),
                best.method
            );
            let detail = detail
                + &link.messages_at_fault(|sample| {
                    100.0 * compress::run(sample, Method::Best).saved_share >= min_saving
                });
            let measured = 100.0 * best.saved_share;
            let fault = Fault::new(link.play_span(), measured, min_saving, detail);
            let fix = Fix {
                compression: Some(Method::Best),
                ..Fix::NONE
            };
            link.fixed_by(fault.shown_by(sample.ids()), fix)
        })
    })
}
