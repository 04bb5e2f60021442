//! A share of a link's packets that is too high, over all of the link or for a few seconds: what `packet-loss` and
//! `needless-resends` have in common.

use super::prelude::*;
use crate::capture::Packets;

/// How many datagrams a packet shows as amiss, and whether it is a sound one of those that could have been.
type Sign<'a> = &'a dyn Fn(Packet) -> (u64, bool);

/// A stretch of time, what was amiss in it, and of how many.
pub(super) struct Part {
    range: TimeRange,
    missed: u64,
    sent: u64,
}

impl Part {
    fn share(&self) -> f64 {
        self.missed as f64 / self.sent.max(1) as f64
    }

    pub(super) fn words(&self, how: &str, when: &str) -> String {
        let (missed, sent) = (count(self.missed), count(self.sent));
        format!("{} {how}{when} ({missed} of {sent})", percent(self.share()))
    }
}

/// One way in which a fault shows in a link's packets.
pub(super) struct Evidence<'a> {
    pub sign: Sign<'a>,
    pub packets: Packets<'a>,
    /// Fewer are chance: over the whole link, and in a few seconds.
    pub fewest: [u64; 2],
    /// So many may only be missing from the capture.
    pub unseen: u64,
    /// The start of a finding's sentence, given the part and when it was.
    pub words: fn(&Part, &str) -> String,
}

/// The thresholds of such a rule.
#[derive(Clone, Copy)]
pub(super) struct ShareLimits {
    max_percent: f64,
    burst_percent: f64,
    window: Nanos,
    frames: u64,
}

impl ShareLimits {
    pub(super) fn of(limits: Limits, link: &LinkCase) -> Self {
        let max_percent = limits.get("max_percent");
        Self {
            max_percent,
            burst_percent: limits.get("burst_percent").max(max_percent),
            window: from_seconds(limits.get("burst_seconds")),
            frames: link.capture().frames,
        }
    }
}

impl Evidence<'_> {
    /// Over the whole link, unless one bad stretch holds most of it or the whole is within the limit.
    pub(super) fn judge(&self, limits: ShareLimits) -> Option<Fault> {
        let (sign, unseen) = (self.sign, self.unseen);
        let (missed, sound) = self
            .packets
            .iter()
            .map(sign)
            .fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + u64::from(it.1)));
        let sent = missed + sound;
        let unseen_share = unseen as f64 / (unseen + limits.frames).max(1) as f64;
        let is_over = missed >= self.fewest[0]
            && 100.0 * (missed as f64 / sent.max(1) as f64 - unseen_share) > limits.max_percent;
        // A tool that falls behind drops in bursts too.
        let may_burst = missed >= self.fewest[1] + unseen;
        let burst = may_burst.then(|| {
            worst_burst(
                self.packets,
                sign,
                self.fewest[1],
                limits.window,
                limits.burst_percent / 100.0,
            )
        });
        let holds_most = |it: &Part| it.missed * 10 >= missed * 8 && it.sent * 2 < sent;
        let signs = |range| {
            self.packets
                .within(range)
                .iter()
                .filter(|&it| sign(it).0 > 0)
        };
        let (part, limit, when) = match burst.flatten() {
            Some(burst) if !is_over || holds_most(&burst) => {
                let (len, start) = (duration(burst.range.len()), clock(burst.range.start, 0));
                (
                    burst,
                    limits.burst_percent,
                    format!(" for {len} at {start}"),
                )
            }
            _ if is_over => {
                let mut times = signs(TimeRange::ALL).map(|it| it.time);
                let first = times.next()?;
                let range = TimeRange::new(first, times.next_back().unwrap_or(first));
                (
                    Part {
                        range,
                        missed,
                        sent,
                    },
                    limits.max_percent,
                    String::new(),
                )
            }
            _ => return None,
        };
        let detail = format!("{}, against {}%.", (self.words)(&part, &when), brief(limit));
        let fault = Fault::new(part.range, 100.0 * part.share(), limit, detail);
        Some(fault.shown_by(signs(part.range).map(|packet| packet.id)))
    }
}

/// Of the stretches in which a sliding window had more than `limit`, the one that had the most.
fn worst_burst(
    packets: Packets,
    sign: Sign,
    fewest: u64,
    window: Nanos,
    limit: f64,
) -> Option<Part> {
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
        if missed >= fewest && missed as f64 > limit * (missed + arrived) as f64 {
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
        // The first gap began at the packet before it. What an outage took shows only in the resends after its silence.
        let time = |position: usize| packets.at(position).time;
        let just_before = (1..first)
            .rev()
            .take_while(|&at| time(first) - time(at) < SECOND);
        let mut silences = just_before.filter(|&at| time(at) - time(at - 1) > SECOND);
        let range = TimeRange::new(
            time(silences.next().unwrap_or(first).saturating_sub(1)),
            time(last),
        );
        Some(Part {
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
