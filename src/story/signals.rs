//! What stands out on one link, against that link's own habits.

use std::ops::Range;

use super::backlog;
use super::series::{LinkSeries, SlotSums, runs};
use crate::analysis::Analysis;
use crate::base::units::{SECOND, TimeRange, kbit, median, millis, seconds};
use crate::capture::LinkId;
use crate::game::Session;
use crate::metrics::lag::LagSpell;
use crate::rules::RuleId;
use crate::rules::Subject;

/// A kind of trouble on a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SignalKind {
    Spike,
    Loss,
    Latency,
    Stall,
    Disconnect,
    /// The link lives, but carries no state.
    Starved,
    /// A stream's messages piled up in their sender, and then came at once.
    Backlog,
}

/// One stretch of one kind of trouble on one link.
#[derive(Clone, Copy)]
pub(super) struct Signal {
    pub kind: SignalKind,
    pub link: LinkId,
    pub range: TimeRange,
    /// In kbit/s or ms. For loss, `worst` is the packets lost, and for a disconnect, `usual` is the session's position.
    pub usual: f64,
    pub worst: f64,
}

/// So many slots, which is ten seconds, on each side are a moment's surroundings. What lasts longer is a phase.
const AROUND: usize = 20;
/// With fewer before it there is no level to stand out from.
const LEAST_BEFORE: usize = 8;

pub(super) fn on_link(analysis: &Analysis, pulse: &LinkSeries) -> Vec<Signal> {
    // A filter that hides some of a link's packets makes peaks and holes of its own.
    if analysis.rates.is_thinned(analysis.capture(), pulse.link) {
        return Vec::new();
    }
    let mut signals = spikes(pulse);
    let held = backlog::find(analysis, pulse);
    // Catching up is no fault of the game.
    signals.retain(|spike| {
        held.iter()
            .all(|it| it.range.intersection(spike.range).is_empty())
    });
    signals.extend(held.iter().map(|it| Signal {
        kind: SignalKind::Backlog,
        link: pulse.link,
        range: it.range,
        usual: 0.0,
        worst: millis(it.behind),
    }));
    signals.extend(loss_bursts(pulse));
    signals.extend(slow_spells(analysis, pulse.link));
    signals
}

fn spikes(pulse: &LinkSeries) -> Vec<Signal> {
    /// Against the usual second before it, and against the busiest one around it.
    const ABOVE_USUAL: f64 = 2.5;
    const ABOVE_BUSIEST: f64 = 1.8;
    /// Less fills no queue.
    const LEAST_RISE_KBIT_S: f64 = 48.0;
    /// So many at even gaps are the game's own keyframes.
    const HABIT: usize = 4;
    let slots = &pulse.slots;
    let per_byte = kbit(1.0) / seconds(2 * pulse.grid.slot);
    let rates: Vec<f64> = slots
        .windows(2)
        .map(|pair| (f64::from(pair[0].bytes) + f64::from(pair[1].bytes)) * per_byte)
        .collect();
    let most = |part: &[f64]| part.iter().copied().fold(0.0, f64::max);
    let (mut spikes, mut at) = (Vec::new(), LEAST_BEFORE);
    while at < rates.len() {
        let start = at;
        at += 1;
        // The slots just before may hold its first packets.
        if rates[start] < rates[start - 3] + LEAST_RISE_KBIT_S / 2.0 {
            continue;
        }
        let before = &rates[start.saturating_sub(AROUND)..start - 2];
        let usual = median(
            &mut before
                .iter()
                .map(|&rate| (rate * 10.0) as u64)
                .collect::<Vec<_>>(),
        )
        .unwrap_or(0) as f64
            / 10.0;
        let is_high = |rate: &f64| *rate > (1.5 * usual).max(usual + LEAST_RISE_KBIT_S / 2.0);
        let end = start
            + rates[start..]
                .iter()
                .take(AROUND + 1)
                .take_while(|rate| is_high(rate))
                .count();
        let worst = most(&rates[start..end]);
        let after = &rates[(end + 1).min(rates.len())..(end + AROUND).min(rates.len())];
        let stands_out = worst >= (ABOVE_USUAL * usual).max(usual + LEAST_RISE_KBIT_S)
            && worst >= ABOVE_BUSIEST * most(before).max(most(after));
        if stands_out && end - start <= AROUND && !after.is_empty() {
            // Each rate is of two slots, and the spike may fill only one of the first and of the last.
            let is_high = |slot: &usize| is_high(&(2.0 * per_byte * f64::from(slots[*slot].bytes)));
            let (first, last) = (
                (start..=end).find(is_high).unwrap_or(start),
                (start..=end).rfind(is_high).unwrap_or(end),
            );
            spikes.push(Signal {
                kind: SignalKind::Spike,
                link: pulse.link,
                range: pulse.range(first, last + 1),
                usual,
                worst,
            });
            at = end;
        }
    }
    let mut gaps: Vec<_> = spikes
        .windows(2)
        .map(|pair| pair[1].range.start - pair[0].range.start)
        .collect();
    let usual_gap = median(&mut gaps).unwrap_or(0);
    if spikes.len() >= HABIT
        && gaps
            .iter()
            .all(|gap| (gap - usual_gap).abs() * 10 <= usual_gap)
    {
        spikes.clear();
    }
    spikes
}

fn loss_bursts(pulse: &LinkSeries) -> Vec<Signal> {
    /// Two seconds.
    const WINDOW: usize = 4;
    const FEWEST: f64 = 5.0;
    const LEAST_SHARE: f64 = 0.1;
    /// Against what the link's loss in general would give. Chance does not reach this.
    const ABOVE_USUAL: f64 = 4.0;
    const BESIDES: f64 = 3.0;
    let slots = &pulse.slots;
    let sums = |slots: &[SlotSums]| {
        slots.iter().fold((0.0, 0.0), |(lost, sent), slot| {
            (
                lost + f64::from(slot.lost),
                sent + f64::from(slot.lost) + f64::from(slot.packets),
            )
        })
    };
    let (all_lost, all_sent) = sums(slots);
    if all_lost < FEWEST || slots.len() < 2 * WINDOW {
        return Vec::new();
    }
    let is_burst = |at: usize| {
        let (lost, sent) = sums(&slots[at..at + WINDOW]);
        let expected = sent * (all_lost - lost) / (all_sent - sent).max(1.0);
        lost >= FEWEST
            .max(LEAST_SHARE * sent)
            .max(ABOVE_USUAL * expected + BESIDES)
    };
    let burst = |run: Range<usize>| {
        let lossy = || (run.start..run.end + WINDOW - 1).filter(|&at| slots[at].lost > 0);
        let (first, last) = (lossy().next()?, lossy().next_back()?);
        Some(Signal {
            kind: SignalKind::Loss,
            link: pulse.link,
            range: pulse.range(first, last + 1),
            usual: 0.0,
            worst: sums(&slots[first..=last]).0,
        })
    };
    runs(slots.len() + 1 - WINDOW, is_burst)
        .into_iter()
        .filter_map(burst)
        .collect()
}

fn slow_spells(analysis: &Analysis, link: LinkId) -> Vec<Signal> {
    let (capture, health) = (analysis.capture(), analysis.health(link));
    let (Some(path), Some(back)) = (health.path, capture.reverse(link)) else {
        return Vec::new();
    };
    let play = analysis
        .game()
        .route(link)
        .play
        .intersection(analysis.range);
    let signal = |spell: LagSpell| Signal {
        kind: SignalKind::Latency,
        link,
        range: spell.range,
        usual: health
            .quick_rtt_ms
            .filter(|&it| it <= path.usual_ms())
            .unwrap_or(path.most_ms),
        worst: spell.worst_ms,
    };
    path.rises(capture.packets_of(back).within(play))
        .into_iter()
        .map(signal)
        .collect()
}

/// The times in which a player's link lived, but brought no state.
pub(super) fn starving(analysis: &Analysis) -> Vec<Signal> {
    let mut signals = Vec::new();
    for (_, session) in analysis.sessions() {
        let packets = |link: &LinkId| analysis.rates.link(*link).packets;
        let Some(link) = session.links[1].iter().copied().max_by_key(packets) else {
            continue;
        };
        let shown = session
            .starved
            .iter()
            .map(|it| it.intersection(analysis.range));
        // A link that is silent altogether has stalled.
        let lives = |it: &TimeRange| {
            !it.is_empty()
                && analysis
                    .capture()
                    .packets_of(link)
                    .within(TimeRange::new(it.start + SECOND, it.end - SECOND))
                    .len()
                    > 1
        };
        signals.extend(shown.filter(lives).map(|range| Signal {
            kind: SignalKind::Starved,
            link,
            range,
            usual: 0.0,
            worst: millis(range.len()),
        }));
    }
    signals
}

/// Those that the rule found, which knows a stall from a sender's habits.
pub(super) fn stalls(analysis: &Analysis) -> Vec<Signal> {
    let mut stalls = Vec::new();
    for finding in analysis
        .judgement
        .findings
        .iter()
        .filter(|finding| finding.rule.id == RuleId::Stall)
    {
        let Subject::Link(link) = finding.subject else {
            continue;
        };
        stalls.extend(finding.fault.occasions.iter().map(|it| Signal {
            kind: SignalKind::Stall,
            link,
            range: TimeRange::new(it.range.start, it.recovered),
            usual: 0.0,
            worst: millis(it.range.len()),
        }));
    }
    stalls
}

/// The sessions that the rules found dropped, or never let in.
pub(super) fn disconnects(analysis: &Analysis) -> Vec<Signal> {
    let findings = analysis.judgement.findings.iter();
    let found =
        findings.filter(|it| matches!(it.rule.id, RuleId::Disconnected | RuleId::FailedConnection));
    let ends: foldhash::HashSet<_> = found
        .map(|it| (it.subject.hosts(analysis.game())[0], it.fault.range.end))
        .collect();
    let signal = |(position, session): (usize, &Session)| {
        let outcome = &session.outcome;
        let is_found = ends.contains(&(Some(session.player), session.span.end.max(outcome.end)));
        let time = if outcome.has_failed {
            session.span.start
        } else {
            outcome.end
        };
        is_found.then_some(Signal {
            kind: SignalKind::Disconnect,
            link: session.ending_link()?,
            range: TimeRange::new(time, time),
            usual: position as f64,
            worst: 0.0,
        })
    };
    analysis
        .sessions()
        .filter(|it| it.1.outcome.is_dropped || it.1.outcome.has_failed)
        .filter_map(signal)
        .collect()
}
