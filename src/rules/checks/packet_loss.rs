use super::prelude::*;
use super::shares::{Evidence, ShareLimits};
use crate::metrics::Health;
use crate::transports::Marks;

pub(super) const RULE: Rule = Rule {
    id: RuleId::PacketLoss,
    title: "Packet loss",
    severity: Severity::Warning,
    summary: "A link's datagrams go missing. Gaps in its numbers show loss before the capture point, \
              and the receiver's acknowledgements show loss after it.",
    advice: "If one player alone loses packets, look at their connection. If all do, look for bursts that overflow \
             a queue or a socket buffer. Repeat the last few inputs in each packet, so that one loss costs nothing.",
    unit: "%",
    thresholds: &[
        Threshold::new(
            "max_percent",
            2.0,
            "share of the datagrams that may be lost",
        ),
        Threshold::new("burst_percent", 20.0, "the same within a few seconds"),
        Threshold::new("burst_seconds", 3.0, "length of those few seconds"),
    ],
    reads: RuleInput::Path,
    check: Check::GameOrVoiceLink(check),
};

/// Fewer can be chance: over the whole link, and in a few seconds of a slow one.
const FEWEST_LOST: [u64; 2] = [5, 8];
/// Fewer packets are a few reports beside a stream, such as RTCP, whose unknown loss is not worth a remark.
const FEWEST_TO_REMARK: usize = 50;

fn check(link: &LinkCase, limits: Limits) -> CheckResult {
    let (capture, health) = (link.capture(), link.health);
    if health
        .lost
        .or(health.lost_later)
        .or(health.resent)
        .is_none()
    {
        return match capture.counts_loss(link.id) {
            _ if link.play.len() < FEWEST_TO_REMARK => Ok(None),
            true => Err(BlindSpot::LaterLoss),
            false => Err(BlindSpot::NoSequenceNumbers),
        };
    }
    let numbers_upkeep = capture.numbers_upkeep(link.id);
    let gaps = Evidence {
        sign: &|it| {
            (
                it.delivery().lost.into(),
                it.would_be_missed(numbers_upkeep),
            )
        },
        packets: link.packets,
        fewest: FEWEST_LOST,
        unseen: capture.dropped_by_tool,
        words: |loss, when| loss.words("lost", when),
    };
    let reported = Evidence {
        sign: &|it| {
            let is_lost = it.marks().contains(Marks::LOST_LATER);
            (is_lost.into(), !is_lost)
        },
        words: |loss, when| loss.words("lost past the capture point", when),
        ..gaps
    };
    let signs = Health::signs_of_resending(capture, link.id);
    let unanswered = Evidence {
        sign: &|it| {
            let is_lost = Health::was_send_lost(it.marks(), signs);
            ((is_lost == Some(true)).into(), is_lost == Some(false))
        },
        words: |loss, when| loss.words("of reliable sends were lost", when),
        ..gaps
    };
    // A lost acknowledgement leaves a send unanswered too, so only what that cannot explain counts.
    let answer_loss = link.answers_health.counted_loss().unwrap_or(0.0);
    let unexplained = health.unexplained_sends(link.answers_health);
    let answers_are_uncounted =
        (capture.reverse(link.id)).is_some_and(|it| !capture.counts_loss(it));
    let or_answers = Evidence {
        words: |loss, when| loss.words("of reliable sends, or their answers, were lost", when),
        ..unanswered
    };
    let later = match health.lost_later {
        // The relay has counted all that it lost.
        None if capture.is_told_by_relay(link.id) => (unanswered, 0),
        Some(lost) => (reported, lost),
        // Where a transport numbers its sends but the answers' loss does not show, either may have been lost.
        None if capture.counts_loss(link.id) && answers_are_uncounted => {
            (or_answers, health.unanswered)
        }
        None if 100.0 * answer_loss <= limits.get("max_percent") / 2.0 => {
            (unanswered, health.unanswered)
        }
        None => {
            let is_over =
                100.0 * unexplained > limits.get("max_percent") * health.reliable as f64 / 2.0;
            (or_answers, if is_over { health.unanswered } else { 0 })
        }
    };
    let all = [(gaps, health.lost.unwrap_or(0)), later];
    let mut telling = all.iter().filter(|(_, count)| *count >= FEWEST_LOST[0]);
    Ok(telling
        .find_map(|(evidence, _)| evidence.judge(ShareLimits::of(limits, link)))
        .map(|mut fault| {
            fault.detail += &link.wait_words(fault.range);
            fault
                .blaming(Offenders::AfterLoss)
                .inferred_if(health.is_inferred)
        }))
}
