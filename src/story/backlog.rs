//! TCP holds back what the path cannot carry, so the wire shows no lag: only a lull, and then a rush. The messages of a
//! steady beat tell how far behind it fell.

use super::series::{LinkSeries, runs};
use crate::analysis::Analysis;
use crate::base::units::{Nanos, SECOND, TimeRange, median};
use crate::capture::LinkId;
use crate::headers::Transport;
use crate::metrics::messages;

/// Less is jitter.
const LEAST_BEHIND: Nanos = SECOND / 2;
/// A lull that began longer before the rush is another phase of the game.
const LONGEST_LULL: Nanos = 30 * SECOND;
/// A rush has so many times the link's usual bytes.
const RUSH: f64 = 1.3;
/// A backlog lasts from when this share of it was still to build until this share is gone, so that jitter moves neither end.
const MOST_OF_IT: f64 = 0.9;

/// A time in which a stream's messages came late.
pub(super) struct Backlog {
    pub range: TimeRange,
    /// At the capture point. A queue or a resend beyond it adds more.
    pub behind: Nanos,
}

pub(super) fn find(analysis: &Analysis, pulse: &LinkSeries) -> Vec<Backlog> {
    let capture = analysis.capture();
    if capture.link(pulse.link).transport != Transport::TCP {
        return Vec::new();
    }
    let bytes = |at: usize| f64::from(pulse.slots[at].bytes);
    let usual =
        f64::from(median(&mut Vec::from_iter(pulse.slots.iter().map(|it| it.bytes))).unwrap_or(0));
    let least_excess = usual * LEAST_BEHIND as f64 / pulse.grid.slot as f64 / 2.0;
    let mut rushes = runs(pulse.slots.len(), |at| bytes(at) > RUSH * usual);
    rushes.retain(|run| run.clone().map(|at| bytes(at) - usual).sum::<f64>() >= least_excess);
    let beat = (!rushes.is_empty()).then(|| Beat::of(analysis, pulse.link));
    let Some(beat) = beat.flatten() else {
        return Vec::new();
    };
    let mut found: Vec<Backlog> = Vec::new();
    for run in rushes {
        let Some((range, latest, behind)) = beat.made_up_in(pulse.range(run.start, run.end)) else {
            continue;
        };
        if found.last().is_none_or(|it| it.range.end <= latest) {
            found.push(Backlog { range, behind });
        }
    }
    found
}

/// When each message of a link's costliest type began, where those keep a beat.
struct Beat {
    times: Vec<Nanos>,
    period: Nanos,
}

impl Beat {
    fn of(analysis: &Analysis, link: LinkId) -> Option<Self> {
        /// Half of all seconds must be within a twentieth of the usual one.
        const STEADY_WITHIN: Nanos = 20;
        let capture = analysis.capture();
        let tallies = capture.ledger(link)?.tallies[capture.link(link).side]
            .iter()
            .enumerate();
        let (costliest, _) = tallies
            .filter(|it| it.1.count > 0)
            .max_by_key(|it| it.1.bits)?;
        let play = analysis
            .game()
            .route(link)
            .play
            .intersection(analysis.range);
        let packets = capture.packets_of(link).within(play);
        let times: Vec<Nanos> = messages::spans_of(capture, link, packets)
            .iter()
            .filter(|it| it.kind.index() == costliest && it.message_bits > 0)
            .map(|it| packets.at(packets.position_of(it.packet)).time)
            .collect();
        let in_a_second = (times.len() as Nanos * SECOND / play.len().max(SECOND)).max(1) as usize;
        let mut stretches: Vec<Nanos> = times
            .windows(in_a_second + 1)
            .map(|it| it[in_a_second] - it[0])
            .collect();
        let usual = median(&mut stretches)?;
        let steady = stretches
            .iter()
            .filter(|&it| (it - usual).abs() * STEADY_WITHIN <= usual);
        (steady.count() * 2 >= stretches.len() && usual > 0).then(|| Self {
            period: usual / in_a_second as Nanos,
            times,
        })
    }

    /// Where a rush brings just the messages that the time before it was short of: all of that time, when the latest
    /// message came, and how late that was.
    fn made_up_in(&self, rush: TimeRange) -> Option<(TimeRange, Nanos, Nanos)> {
        let position = |time: Nanos| self.times.partition_point(|&it| it < time);
        let lateness = |at: usize| self.times[at] - at as Nanos * self.period;
        let (first, last) = (position(rush.start - SECOND), position(rush.end + SECOND));
        let latest = (first..last).max_by_key(|&at| lateness(at))?;
        let behind = lateness(latest) - (latest..last).map(lateness).min()?;
        let is_on_time =
            |&at: &usize| (lateness(latest) - lateness(at)) as f64 >= MOST_OF_IT * behind as f64;
        let began = (position(rush.start - LONGEST_LULL)..latest).rfind(is_on_time)?;
        let recovered = (latest..last).find(is_on_time)?;
        let range = TimeRange::new(self.times[began], self.times[recovered]);
        (behind >= LEAST_BEHIND).then_some((range, self.times[latest], behind))
    }
}
