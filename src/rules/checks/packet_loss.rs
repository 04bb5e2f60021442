use super::prelude::*;
use crate::transports::Marks;

pub(super) const RULE: Rule = Rule {
    id: RuleId::PacketLoss,
    title: "Packet loss",
    severity: Severity::Warning,
    summary: "A link's datagrams go missing. Gaps in its numbers show loss before the capture point, \
              and resends show loss after it.",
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

const FEWEST_LOST: u64 = 5;
const FEWEST_RESENDS: u64 = 10;
/// Fewer in a few seconds can be chance on a slow link.
const FEWEST_IN_BURST: u64 = 8;
/// Fewer packets are a few reports beside a stream, such as RTCP, whose unknown loss is not worth a remark.
const FEWEST_TO_REMARK: usize = 50;

/// How many datagrams a packet shows as missed, and whether it is one of those that could have been.
type LossSign<'a> = &'a dyn Fn(Packet) -> (u64, bool);

/// A stretch of time, what was missed in it, and of how many.
struct Loss {
    range: TimeRange,
    missed: u64,
    sent: u64,
}

impl Loss {
    fn share(&self) -> f64 {
        self.missed as f64 / self.sent.max(1) as f64
    }

    fn words(&self, how: &str, when: &str) -> String {
        let (missed, sent) = (count(self.missed), count(self.sent));
        format!("{} {how}{when} ({missed} of {sent})", percent(self.share()))
    }
}

/// One way in which loss shows on a link.
struct LossEvidence<'a> {
    sign: LossSign<'a>,
    missed: u64,
    sent: u64,
    /// Fewer missed over the whole link are chance.
    fewest: u64,
    /// The start of a finding's sentence, given the loss and when it was.
    words: fn(&Loss, &str) -> String,
}

fn check(link: &LinkCase, limits: Limits) -> CheckResult {
    let (capture, health) = (link.capture(), link.health);
    let decoder = capture.description(link.id);
    if health.lost.is_none() && health.resent.is_none() {
        return match capture.counts_loss(link.id) {
            _ if link.play.len() < FEWEST_TO_REMARK => Ok(None),
            true => Err(BlindSpot::LaterLoss),
            false => Err(BlindSpot::NoSequenceNumbers),
        };
    }
    let numbers_upkeep = decoder.is_some_and(|it| it.numbers_upkeep);
    let lost = health.lost.unwrap_or(0);
    let gaps = LossEvidence {
        sign: &|it| {
            (
                it.delivery().lost.into(),
                it.would_be_missed(numbers_upkeep),
            )
        },
        missed: lost,
        sent: lost + health.datagrams,
        fewest: FEWEST_LOST,
        words: |loss, when| loss.words("lost", when),
    };
    if let Some(fault) = gaps.judge(link, limits) {
        return Ok(Some(fault.inferred_if(health.is_inferred)));
    }
    let Some(missed) = health.lost_later else {
        return Ok(resends(link, limits).judge(link, limits));
    };
    let reported = LossEvidence {
        sign: &|packet| {
            let is_lost = packet.marks().contains(Marks::LOST_LATER);
            (is_lost.into(), !is_lost)
        },
        missed,
        sent: health.datagrams,
        fewest: FEWEST_LOST,
        words: |loss, when| loss.words("lost past the capture point", when),
    };
    Ok(reported.judge(link, limits))
}

/// Lost acknowledgements cause resends too. So only the direction that leads away from the capture point is blamed,
/// and only if its answers arrive.
fn resends(link: &LinkCase, limits: Limits) -> LossEvidence<'static> {
    let (health, answers) = (link.health, link.answers_health);
    let most = limits.get("max_percent") / 2.0;
    let is_to_blame = health.resend_share().is_some()
        && answers.loss_share().is_none_or(|loss| 100.0 * loss <= most)
        && health.quick_rtt_ms >= answers.quick_rtt_ms;
    let resent = health.resent.filter(|_| is_to_blame).unwrap_or(0);
    LossEvidence {
        sign: &|packet| {
            let has = |mark| packet.marks().contains(mark);
            (has(Marks::RESEND).into(), has(Marks::RELIABLE))
        },
        missed: resent,
        sent: resent + health.reliable,
        fewest: FEWEST_RESENDS,
        words: |loss, when| {
            let (resends, share) = (counted(loss.missed, "resend"), percent(loss.share()));
            format!("{resends} suggest {share} loss past the capture point{when}")
        },
    }
}

impl LossEvidence<'_> {
    /// Over the whole link, unless one bad stretch holds most of the loss or the whole is within the limit.
    fn judge(&self, link: &LinkCase, limits: Limits) -> Option<Fault> {
        let (missed, sent, sign) = (self.missed, self.sent, self.sign);
        let max_percent = limits.get("max_percent");
        let burst_percent = limits.get("burst_percent").max(max_percent);
        let window = from_seconds(limits.get("burst_seconds"));
        let dropped = link.capture().dropped_by_tool;
        let dropped_share = dropped as f64 / (dropped + link.capture().frames).max(1) as f64;
        let is_lossy = missed >= self.fewest
            && 100.0 * (missed as f64 / sent.max(1) as f64 - dropped_share) > max_percent;
        // A tool that falls behind drops in bursts too.
        let may_burst = missed >= FEWEST_IN_BURST + dropped;
        let burst = may_burst.then(|| worst_burst(link, sign, window, burst_percent / 100.0));
        let holds_most = |it: &Loss| it.missed * 10 >= missed * 8 && it.sent * 2 < sent;
        let signs = |range| {
            link.packets
                .within(range)
                .iter()
                .filter(|&it| sign(it).0 > 0)
        };
        let (loss, limit, when) = match burst.flatten() {
            Some(burst) if !is_lossy || holds_most(&burst) => {
                let (len, start) = (duration(burst.range.len()), clock(burst.range.start, 0));
                (burst, burst_percent, format!(" for {len} at {start}"))
            }
            _ if is_lossy => {
                let range = span_of(signs(TimeRange::ALL));
                (
                    Loss {
                        range,
                        missed,
                        sent,
                    },
                    max_percent,
                    String::new(),
                )
            }
            _ => return None,
        };
        let detail = format!("{}, against {}%.", (self.words)(&loss, &when), brief(limit));
        let fault = Fault::new(loss.range, 100.0 * loss.share(), limit, detail)
            .blaming(Offenders::AfterLoss)
            .shown_by(signs(loss.range).map(|packet| packet.id));
        Some(fault)
    }
}

/// Of the stretches in which a sliding window lost more than `limit`, the one that lost the most.
fn worst_burst(link: &LinkCase, sign: LossSign, window: Nanos, limit: f64) -> Option<Loss> {
    let packets = link.packets;
    let mut stretches: Vec<std::ops::Range<usize>> = Vec::new();
    let (mut oldest, mut missed, mut arrived) = (0, 0, 0);
    for (position, packet) in packets.iter().enumerate() {
        missed += sign(packet).0;
        arrived += u64::from(sign(packet).1);
        while packets.at(oldest).time <= packet.time - window {
            missed -= sign(packets.at(oldest)).0;
            arrived -= u64::from(sign(packets.at(oldest)).1);
            oldest += 1;
        }
        if missed >= FEWEST_IN_BURST && missed as f64 > limit * (missed + arrived) as f64 {
            match stretches.last_mut() {
                Some(stretch) if oldest <= stretch.end => stretch.end = position + 1,
                _ => stretches.push(oldest..position + 1),
            }
        }
    }
    let measure = |stretch: std::ops::Range<usize>| {
        let shows_loss = |position: &usize| sign(packets.at(*position)).0 > 0;
        let first = stretch.clone().find(shows_loss)?;
        let last = stretch.rev().find(shows_loss)?;
        let signs = || packets.slice(first..last + 1).iter().map(sign);
        let missed: u64 = signs().map(|(missed, _)| missed).sum();
        // The first gap began at the packet before it.
        let range = TimeRange::new(
            packets.at(first.saturating_sub(1)).time,
            packets.at(last).time,
        );
        Some(Loss {
            range,
            missed,
            sent: missed + signs().filter(|(_, counts)| *counts).count() as u64,
        })
    };
    stretches
        .into_iter()
        .filter_map(measure)
        .max_by_key(|loss| loss.missed)
}
