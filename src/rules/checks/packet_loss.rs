use super::prelude::*;
use crate::transports::Marks;

pub const RULE: Rule = Rule {
    id: "packet-loss",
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
    reads: Reads::Path,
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
}

fn check(link: &LinkCase, limits: Limits) -> Outcome {
    let max_percent = limits.get("max_percent");
    let burst_percent = limits.get("burst_percent");
    let burst_seconds = limits.get("burst_seconds");
    let (capture, health) = (link.capture(), link.health);
    if health.lost.is_none() && health.resent.is_none() {
        let is_numbered = capture.counts_loss(link.id);
        let reason = if is_numbered {
            "loss after the capture point cannot be seen"
        } else {
            "no sequence number can be read"
        };
        return if link.play.len() < FEWEST_TO_REMARK {
            Ok(None)
        } else {
            Err(reason)
        };
    }
    let dropped_by_tool =
        capture.dropped_by_tool as f64 / (capture.dropped_by_tool + capture.frames).max(1) as f64;
    // Over the whole link, unless one bad stretch holds most of it or the whole is within the limit.
    let judge = |whole: Loss, fewest: u64, sign: LossSign| {
        let is_lossy =
            whole.missed >= fewest && 100.0 * (whole.share() - dropped_by_tool) > max_percent;
        // A tool that falls behind drops in bursts too.
        let may_burst = whole.missed >= FEWEST_IN_BURST + capture.dropped_by_tool;
        let burst_percent = burst_percent.max(max_percent);
        match may_burst
            .then(|| {
                worst_burst(
                    link,
                    sign,
                    from_seconds(burst_seconds),
                    burst_percent / 100.0,
                )
            })
            .flatten()
        {
            Some(burst)
                if !is_lossy
                    || burst.missed * 10 >= whole.missed * 8 && burst.sent * 2 < whole.sent =>
            {
                let when = format!(
                    " for {} at {}",
                    duration(burst.range.len()),
                    clock(burst.range.start, 0)
                );
                Some((burst, when, burst_percent))
            }
            _ => is_lossy.then(|| {
                (
                    Loss {
                        range: span_of(link.packets.iter().filter(|packet| sign(*packet).0 > 0)),
                        ..whole
                    },
                    String::new(),
                    max_percent,
                )
            }),
        }
    };
    let fault = |loss: &Loss, limit: f64, detail: String, sign: LossSign| {
        let signs = link
            .packets
            .within(loss.range)
            .iter()
            .filter(|packet| sign(*packet).0 > 0);
        Fault::new(loss.range, 100.0 * loss.share(), limit, detail)
            .blaming(Offenders::AfterLoss)
            .shown_by(signs.map(|packet| packet.id))
    };

    let numbers_upkeep = capture
        .description(link.id)
        .is_some_and(|it| it.numbers_upkeep);
    let gaps: LossSign = &|packet| {
        (
            packet.delivery().lost.into(),
            packet.would_be_missed(numbers_upkeep),
        )
    };
    let lost = health.lost.unwrap_or(0);
    if let Some((loss, when, limit)) = judge(
        Loss {
            range: TimeRange::NEVER,
            missed: lost,
            sent: lost + health.datagrams,
        },
        FEWEST_LOST,
        gaps,
    ) {
        let detail = format!(
            "{} lost{when} ({} of {}), against {}%.",
            percent(loss.share()),
            count(loss.missed),
            count(loss.sent),
            brief(limit)
        );
        return Ok(Some(
            fault(&loss, limit, detail, gaps).inferred_if(health.is_inferred),
        ));
    }

    if let Some(missed) = health.lost_later {
        let lost_later: LossSign = &|packet| {
            let is_lost = packet.marks().contains(Marks::LOST_LATER);
            (is_lost.into(), !is_lost)
        };
        return Ok(judge(
            Loss {
                range: TimeRange::NEVER,
                missed,
                sent: health.datagrams,
            },
            FEWEST_LOST,
            lost_later,
        )
        .map(|(loss, when, limit)| {
            let detail = format!(
                "{} lost past the capture point{when} ({} of {}), against {}%.",
                percent(loss.share()),
                count(loss.missed),
                count(loss.sent),
                brief(limit)
            );
            fault(&loss, limit, detail, lost_later)
        }));
    }

    // Lost acknowledgements cause resends too. So blame only the direction that leads away from the capture point,
    // and only if its answers arrive.
    let answers_arrive = link
        .answers_health
        .loss_share()
        .is_none_or(|loss| 100.0 * loss <= max_percent / 2.0);
    let leads_away = health.quick_rtt_ms >= link.answers_health.quick_rtt_ms;
    let resent = health
        .resent
        .filter(|_| health.resend_share().is_some() && answers_arrive && leads_away)
        .unwrap_or(0);
    let resends: LossSign = &|packet| {
        (
            packet.marks().contains(Marks::RESEND).into(),
            packet.marks().contains(Marks::RELIABLE),
        )
    };
    let whole = Loss {
        range: TimeRange::NEVER,
        missed: resent,
        sent: resent + health.reliable,
    };
    Ok(
        judge(whole, FEWEST_RESENDS, resends).map(|(loss, when, limit)| {
            let detail = format!(
                "{} suggest {} loss past the capture point{when}, against {}%.",
                counted(loss.missed, "resend"),
                percent(loss.share()),
                brief(limit)
            );
            fault(&loss, limit, detail, resends)
        }),
    )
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
        let (first, last) = (
            stretch.clone().find(shows_loss)?,
            stretch.rev().find(shows_loss)?,
        );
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
