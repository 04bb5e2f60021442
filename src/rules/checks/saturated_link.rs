use super::prelude::*;
use crate::capture::Packets;
use crate::metrics::lag::{self, LagSpell};
use crate::metrics::{Health, sends};

pub(super) const RULE: Rule = Rule {
    id: RuleId::SaturatedLink,
    title: "Saturated link",
    severity: Severity::Warning,
    summary: "The round trip climbs and stays high, because more is sent than the path carries and the rest waits in \
              a queue. The pace of the climb gives the path's bandwidth.",
    advice: "Send this player less: watch the round trip, and lower their update rate or their range of interest \
             when it climbs.",
    unit: "ms",
    thresholds: &[
        Threshold::new("max_queue_ms", 200.0, "longest wait in a queue"),
        Threshold::new("hold_seconds", 5.0, "how long the queue must stand"),
    ],
    reads: RuleInput::Path,
    check: Check::GameLink(check),
};

/// The part of a spell in which its queue filled. A path that merely becomes longer does so in one step.
struct Climb {
    /// When its first and its last packet were sent, and when those were acknowledged.
    sent: TimeRange,
    acknowledged: TimeRange,
    spell: LagSpell,
    queue_ms: f64,
}

fn check(link: &LinkCase, limits: Limits) -> CheckResult {
    let kbit_s = |packets: Packets, range: TimeRange| {
        let bytes = packets
            .within(TimeRange::new(range.start + 1, range.end))
            .ip_bytes();
        kbit(bytes as f64) / seconds(range.len())
    };
    // A queue lies on the way of the timed packets, or on that of their acknowledgements.
    let sides = [
        (link.packets, link.health),
        (link.answers, link.answers_health),
    ];
    let play = link.route().play;
    let found = [false, true].into_iter().find_map(|is_upstream| {
        let ((timed, health), (answers, answers_health)) = (
            sides[usize::from(is_upstream)],
            sides[usize::from(!is_upstream)],
        );
        let climb = Climb::find(health, answers.within(play), limits)?;
        (climb.holds_answers(timed, answers, answers_health) == is_upstream).then_some((
            climb,
            is_upstream,
            health,
        ))
    });
    Ok(found.map(|(climb, is_upstream, health)| {
        let stretch = climb.acknowledged.len() as f64 / climb.sent.len() as f64;
        // Upstream of the capture point the queue has slowed the packets already.
        let sent = match is_upstream {
            true => kbit_s(link.packets, climb.acknowledged) * stretch,
            false => kbit_s(link.packets, climb.sent),
        };
        let range = TimeRange::new(climb.sent.start.min(climb.spell.range.start), climb.spell.range.end);
        let detail = format!(
            "{} kbit/s were sent into a path that carries about {}. From {}, packets waited {} in its queue, for {}.",
            brief(sent),
            brief(sent / stretch),
            clock(range.start, 0),
            duration(from_millis(climb.queue_ms)),
            duration(range.len())
        );
        Fault::new(range, climb.queue_ms, limits.get("max_queue_ms"), detail)
            .shown_by(link.packets.within(climb.spell.seen).ids())
            .inferred_if(health.is_inferred)
    }))
}

impl Climb {
    fn find(health: &Health, answers: Packets, limits: Limits) -> Option<Self> {
        /// Fewer round trips on the way up are a step.
        const FEWEST_ON_THE_WAY: usize = 3;
        let path = health.path?;
        let spells = path.spells(answers, path.usual_ms() + limits.get("max_queue_ms"));
        // A transport that has begun to resend times no more round trips.
        let last = answers.span()?.end;
        let end_of = |it: &LagSpell| if it.has_recovered { it.seen.end } else { last };
        let mut lasting: Vec<_> = spells
            .into_iter()
            .filter(|it| seconds(end_of(it) - it.seen.start) >= limits.get("hold_seconds"))
            .collect();
        lasting.sort_by_key(|it| std::cmp::Reverse(it.seen.len()));
        lasting.into_iter().find_map(|spell| {
            let queue_ms = spell.typical_ms - path.most_ms;
            let reaches = |share: f64| {
                move |it: &Packet| {
                    lag::trip_ms(*it)
                        >= path.most_ms
                            + path.wait_ms / 2.0
                            + share * (queue_ms - path.wait_ms / 2.0)
                }
            };
            let top = lag::timing(answers.within(spell.seen)).find(reaches(0.85))?;
            let before = lag::timing(answers.slice(0..answers.position_of(top.id))).rev();
            let way: Vec<Packet> = before.take_while(reaches(0.15)).collect();
            let foot = *way.last()?;
            let trips = || {
                std::iter::once(top)
                    .chain(way.iter().copied())
                    .map(lag::trip_ms)
            };
            let steepest = trips()
                .zip(trips().skip(1))
                .map(|(later, earlier)| later - earlier)
                .fold(0.0, f64::max);
            let sent_at = |it: Packet| it.time - from_millis(lag::trip_ms(it));
            let rise = lag::trip_ms(top) - lag::trip_ms(foot);
            let is_gradual = way.len() >= FEWEST_ON_THE_WAY
                && rise > queue_ms / 3.0
                && steepest < 0.6 * rise
                && sent_at(top) > sent_at(foot);
            is_gradual.then_some(Self {
                sent: TimeRange::new(sent_at(foot), sent_at(top)),
                acknowledged: TimeRange::new(foot.time, top.time),
                spell,
                queue_ms,
            })
        })
    }

    /// Whether the queue is on the way back. The answers then come more slowly while it fills, as they also do from a
    /// receiver that only answers. So they must also have had a pace of their own, be the heavier direction, or overflow the queue.
    fn holds_answers(&self, timed: Packets, answers: Packets, answers_health: &Health) -> bool {
        /// So long before the climb shows each side's pace.
        const CALM: Nanos = 3 * SECOND;
        /// Fewer can fall into one spell by chance.
        const FEWEST_LOST: u64 = 20;
        let lost: u64 = answers
            .within(self.spell.seen)
            .iter()
            .map(|it| u64::from(it.delivery().lost))
            .sum();
        let overflows = answers_health.lost.is_some()
            && lost * 10 > answers.within(self.spell.seen).len() as u64;
        let is_heavier =
            answers.within(self.acknowledged).ip_bytes() > timed.within(self.sent).ip_bytes();
        let rate = |packets: Packets, range: TimeRange| {
            let times: Vec<Nanos> = sends(packets.within(range)).map(|it| it.time).collect();
            match times[..] {
                [first, .., last] => (times.len() - 1) as f64 / seconds(last - first),
                _ => 0.0,
            }
        };
        // The queue began to fill a little before the climb's foot.
        let start = self.sent.start - self.sent.len() / 3;
        let before = TimeRange::new(start - CALM, start);
        let (hz, stretch) = (
            rate(answers, before),
            self.acknowledged.len() as f64 / self.sent.len() as f64,
        );
        let keeps_pace =
            hz > 0.0 && rate(answers, self.acknowledged) > hz * (3.0 + 1.0 / stretch) / 4.0;
        let has_own_pace =
            answers_health.tick.is_some() && !(0.9..1.1).contains(&(hz / rate(timed, before)));
        // A stream slows down as soon as its queue overflows, so it loses little, after a good while with no loss.
        let clean = answers
            .iter()
            .take_while(|it| it.delivery().lost == 0)
            .count();
        let begins_to_lose = is_heavier && lost >= FEWEST_LOST && clean * 5 > answers.len();
        overflows || begins_to_lose || !keeps_pace && (is_heavier || has_own_pace && hz > 0.0)
    }
}
