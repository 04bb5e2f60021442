use super::prelude::*;
use super::shares::{Evidence, ShareLimits};
use crate::transports::Marks;

pub(super) const RULE: Rule = Rule {
    id: RuleId::NeedlessResends,
    title: "Needless resends",
    severity: Severity::Warning,
    summary: "Reliable data is sent again although an earlier copy arrived. The sender's timer runs out before the \
              acknowledgement can be back. Nothing is lost, but bandwidth.",
    advice: "Raise the shortest resend timeout above the round trip plus the receiver's tick, and let it back off. \
             Send acknowledgements as soon as data comes, and not on the next tick.",
    unit: "%",
    thresholds: &[
        Threshold::new(
            "max_percent",
            15.0,
            "share of the reliable sends that may be needless",
        ),
        Threshold::new("burst_percent", 40.0, "the same within a few seconds"),
        Threshold::new("burst_seconds", 3.0, "length of those few seconds"),
    ],
    reads: RuleInput::Path,
    check: Check::GameLink(check),
};

/// A sender needs so long to measure a round trip, and resends too soon until then.
const START: Nanos = 4 * SECOND;
/// Fewer are one hitch of the receiver.
const FEWEST: u64 = 20;

fn check(link: &LinkCase, limits: Limits) -> CheckResult {
    if link.health.needless_resends < Some(FEWEST) {
        return Ok(None);
    }
    let measured = link.packets.span().unwrap_or_default().start + START;
    let evidence = Evidence {
        sign: &|it| {
            let is_needless = it.marks().is_needless_resend();
            (
                is_needless.into(),
                !is_needless && it.marks().intersects(Marks::RELIABLE | Marks::RESEND),
            )
        },
        packets: link.play.within(TimeRange::new(measured, END_OF_TIME)),
        fewest: [FEWEST; 2],
        unseen: 0,
        words: |part, when| part.words("of reliable sends repeated what had arrived", when),
    };
    Ok(evidence
        .judge(ShareLimits::of(limits, link))
        .map(|fault| fault.blaming(Offenders::Marked(Marks::NEEDLESS))))
}
