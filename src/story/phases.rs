//! Where a game's traffic changes character. It goes by the mean link, so that a player who joins changes nothing.

use std::ops::Range;

use super::series::{Grid, LinkSeries};
use crate::analysis::Analysis;
use crate::base::units::{Nanos, SECOND, TimeRange, kbit, median, seconds};
use crate::capture::LinkId;
use crate::capture::Packets;
use crate::metrics::messages;

/// In steps, which are seconds in all but long captures. A spike is shorter.
const SHORTEST: usize = 10;
const MOST_STEPS: usize = 3600;
const MOST_PHASES: usize = 12;
/// Neighbours must differ by this factor, and by so many times their own wandering.
const LEAST_RATIO: f64 = 1.25;
const LEAST_DEVIATIONS: f64 = 3.0;
/// These parts of the other direction and of the busiest moment are added to each level, so that a trickle that
/// doubles is no new phase.
const OTHER_SIDE: f64 = 0.25;
const FLOOR_SHARE: f64 = 0.03;

/// A stretch of time in which the game's traffic keeps one level.
#[derive(Clone, Debug, PartialEq)]
pub struct Phase {
    /// What is seen: joining, steady, quiet, moderate, busy or silent.
    pub name: &'static str,
    /// The same with a number, where several have one name.
    pub label: String,
    pub range: TimeRange,
    /// All game links together.
    pub kbit_s: f64,
}

/// What the game sends at its quietest.
pub struct IdleFloor {
    pub range: TimeRange,
    pub kbit_s: f64,
    /// The costliest types then, in kbit/s. What they leave is headers, or cannot be read.
    pub messages: Vec<(String, f64)>,
}

/// For each step of time, the bytes and the slots of the links that played: toward players, and all others.
pub(super) struct Levels {
    grid: Grid,
    slots_a_step: usize,
    steps: Vec<[(u64, u64); 2]>,
}

/// The median of levels. None is negative, so their bits are in the same order as they are.
fn middle(levels: impl Iterator<Item = f64>) -> f64 {
    median(&mut levels.map(f64::to_bits).collect::<Vec<_>>()).map_or(0.0, f64::from_bits)
}

impl Levels {
    pub(super) fn new(grid: Grid) -> Self {
        let slots = grid.slot_of(grid.range.end) + 1;
        let slots_a_step = slots.div_ceil(MOST_STEPS).max(2);
        Self {
            grid,
            slots_a_step,
            steps: vec![Default::default(); slots.div_ceil(slots_a_step)],
        }
    }

    pub(super) fn add(&mut self, analysis: &Analysis, pulse: &LinkSeries) {
        let side = (analysis.heading_of(pulse.link) as usize).min(1);
        for (slot, at) in pulse.slots.iter().zip(pulse.first..) {
            let (bytes, slots) = &mut self.steps[at / self.slots_a_step][side];
            *bytes += u64::from(slot.bytes);
            *slots += 1;
        }
    }

    pub(super) fn plus(mut self, other: &Self) -> Self {
        for (own, theirs) in self
            .steps
            .as_flattened_mut()
            .iter_mut()
            .zip(other.steps.as_flattened())
        {
            *own = (own.0 + theirs.0, own.1 + theirs.1);
        }
        self
    }

    fn time_of(&self, step: usize) -> Nanos {
        self.grid.time_of(step * self.slots_a_step)
    }

    /// The mean link's bytes a slot, each way.
    fn mean(&self, step: usize) -> [f64; 2] {
        self.steps[step].map(|(bytes, slots)| bytes as f64 / slots.max(1) as f64)
    }

    fn playing(&self, step: usize) -> u64 {
        self.steps[step][0].1 + self.steps[step][1].1
    }

    /// From the first step of play to the last, and how many of them the first players took to join.
    fn play(&self) -> (Range<usize>, usize) {
        const SHORTEST_JOINING: Nanos = 4 * SECOND;
        const LONGEST_JOINING: Nanos = 60 * SECOND;
        let played = || (0..self.steps.len()).filter(|&step| self.playing(step) > 0);
        let (start, end) = (
            played().next().unwrap_or(0),
            played().next_back().map_or(0, |last| last + 1),
        );
        let (mut joined, mut most) = (start, 0);
        for step in start..end {
            if step > joined + SHORTEST
                || self.time_of(step) - self.time_of(start) > LONGEST_JOINING
            {
                break;
            }
            // A few more among hundreds are a server's ordinary coming and going.
            if self.playing(step) * 20 > most * 21 {
                (joined, most) = (step, self.playing(step));
            }
        }
        let is_a_phase = self.time_of(joined) - self.grid.range.start >= SHORTEST_JOINING
            && joined + SHORTEST <= end;
        (start..end, if is_a_phase { joined } else { 0 })
    }

    pub(super) fn phases(&self, analysis: &Analysis) -> Vec<Phase> {
        let (play, joined) = self.play();
        let play = play.start.max(joined)..play.end;
        // Logarithms, so that a doubling counts the same at any level. The median of a few takes spikes out.
        let smooth = |step: usize| {
            let around = step.saturating_sub(3).max(play.start)..(step + 4).min(play.end);
            [0, 1].map(|side| middle(around.clone().map(|near| self.mean(near)[side])))
        };
        let smoothed: Vec<[f64; 2]> = (0..play.end).map(smooth).collect();
        let floor = FLOOR_SHARE * smoothed.iter().map(|[a, b]| a + b).fold(0.0, f64::max);
        let curve = |side: usize| {
            smoothed
                .iter()
                .map(|step| (step[side] + OTHER_SIDE * step[1 - side] + floor).ln_1p())
                .collect()
        };
        let curves = [curve(0), curve(1)];
        let mut parts = Vec::new();
        split(&curves, play, &mut parts);
        join_the_alike(&curves, &mut parts);

        let mut starts: Vec<Nanos> = parts.iter().map(|it| self.time_of(it.start)).collect();
        starts.splice(..usize::from(joined == 0), [self.grid.range.start]);
        let phase = |at: usize| {
            let end = starts.get(at + 1).copied().unwrap_or(self.grid.range.end);
            let range = TimeRange::new(starts[at], end);
            Phase {
                name: "joining",
                label: String::new(),
                range,
                kbit_s: game_kbit_s(analysis, range, at == 0 && joined > 0),
            }
        };
        let mut phases: Vec<Phase> = (0..starts.len()).map(phase).collect();
        self.name(&mut phases[usize::from(joined > 0)..], &parts);
        let names: Vec<&str> = phases.iter().map(|it| it.name).collect();
        for (at, phase) in phases.iter_mut().enumerate() {
            let namesakes = |names: &[&str]| names.iter().filter(|&&it| it == phase.name).count();
            phase.label = match namesakes(&names) {
                1 => phase.name.to_owned(),
                _ => format!("{} {}", phase.name, namesakes(&names[..=at])),
            };
        }
        phases
    }

    /// By the rate that is shown beside the name. The phases in which most players were there set the scale.
    fn name(&self, phases: &mut [Phase], parts: &[Range<usize>]) {
        /// With fewer of the players, a low total says nothing of the game.
        const MOSTLY_THERE: f64 = 0.8;
        /// Totals nearer than this are alike, though their directions may differ.
        const LEAST_SPREAD: f64 = 1.1;
        let is_silent = |part: &Range<usize>| {
            parts.len() > 1 && middle(part.clone().map(|step| self.mean(step).iter().sum())) == 0.0
        };
        let attendance = |part: &Range<usize>| {
            part.clone().map(|step| self.playing(step)).sum::<u64>() as f64
                / part.len().max(1) as f64
        };
        let fullest = parts.iter().map(attendance).fold(0.0, f64::max);
        let extremes = |least_share: f64| {
            let counted = phases
                .iter()
                .zip(parts)
                .filter(|(_, part)| !is_silent(part) && attendance(part) >= least_share * fullest);
            let rates = counted.map(|it| it.0.kbit_s);
            let (lowest, highest) = (
                rates.clone().fold(f64::MAX, f64::min),
                rates.fold(0.0, f64::max),
            );
            (highest >= LEAST_SPREAD * lowest).then_some((lowest, highest))
        };
        let scale = extremes(MOSTLY_THERE).or_else(|| extremes(0.0));
        for (phase, part) in phases.iter_mut().zip(parts) {
            let place = scale
                .map(|(lowest, highest)| (phase.kbit_s / lowest).ln() / (highest / lowest).ln());
            phase.name = match place {
                _ if is_silent(part) => "silent",
                Some(..0.2) => "quiet",
                Some(0.8..) => "busy",
                Some(0.2..) => "moderate",
                _ => "steady",
            };
        }
    }

    pub(super) fn idle_floor(&self, analysis: &Analysis, links: &[LinkId]) -> Option<IdleFloor> {
        const STEPS: usize = 5;
        const NAMED: usize = 3;
        let (play, joined) = self.play();
        let most = play.clone().map(|step| self.playing(step)).max()?;
        // With most players there. Going by its busiest step keeps a stall from passing for quiet.
        let is_full = |start: &usize| {
            (*start..start + STEPS)
                .all(|step| self.playing(step) * 4 >= most * 3 && self.mean(step) != [0.0; 2])
        };
        let busiest = |start: &usize| {
            (*start..start + STEPS)
                .map(|step| self.mean(step).iter().sum::<f64>() as u64)
                .max()
        };
        let start = (play.start.max(joined)..(play.end + 1).saturating_sub(STEPS))
            .filter(is_full)
            .min_by_key(busiest)?;
        let range = TimeRange::new(self.time_of(start), self.time_of(start + STEPS));
        let types = messages::costliest(analysis.scope(), links, |link| {
            analysis.game().budgeted(link, range).collect()
        });
        let messages = types
            .into_iter()
            .take(NAMED)
            .map(|(name, bits)| (name.to_owned(), bits as f64 / 1000.0 / seconds(range.len())));
        Some(IdleFloor {
            range,
            kbit_s: game_kbit_s(analysis, range, false),
            messages: messages.collect(),
        })
    }
}

/// The mean of all game links' play in the range, or `with_joins` of all that they sent.
fn game_kbit_s(analysis: &Analysis, range: TimeRange, with_joins: bool) -> f64 {
    let scope = analysis.scope();
    let shown_bytes = |packets: Packets| match scope.shown {
        Some(_) => packets
            .iter()
            .filter(|it| scope.shows(it.id))
            .map(|it| u64::from(it.ip_len()))
            .sum(),
        None => packets.ip_bytes(),
    };
    let bytes = |link: LinkId| {
        let (packets, play) = (
            scope.capture.packets_of(link).within(range),
            analysis.rates.link_play(link),
        );
        if with_joins {
            shown_bytes(packets)
        } else if play
            .stretches
            .iter()
            .all(|it| it.intersection(range) == *it)
        {
            play.ip_bytes
        } else {
            play.stretches
                .iter()
                .map(|&it| shown_bytes(packets.within(it)))
                .sum()
        }
    };
    kbit(analysis.game_links().map(bytes).sum::<u64>() as f64) / range.mean_seconds()
}

/// Cuts where that explains most, again and again. Too many cuts do no harm, since the alike are joined afterwards.
fn split(curves: &[Vec<f64>; 2], part: Range<usize>, parts: &mut Vec<Range<usize>>) {
    let totals = curves
        .each_ref()
        .map(|curve| curve[part.clone()].iter().sum::<f64>());
    let (mut sums, mut best) = ([0.0; 2], (0.0, 0));
    for cut in part.start + 1..part.end {
        let (left, right) = ((cut - part.start) as f64, (part.end - cut) as f64);
        (0..2).for_each(|side| sums[side] += curves[side][cut - 1]);
        let gain: f64 = (0..2)
            .map(|side| {
                (sums[side] / left - (totals[side] - sums[side]) / right).powi(2) * left * right
            })
            .sum();
        // The ends of the capture cut the first and the last phase short.
        let is_outer = |at: usize| at == curves[0].len() || parts.is_empty() && at == part.start;
        let least = |at: usize| if is_outer(at) { SHORTEST / 2 } else { SHORTEST } as f64;
        if gain > best.0 && left >= least(part.start) && right >= least(part.end) {
            best = (gain, cut);
        }
    }
    if best.0 > 1e-9 {
        split(curves, part.start..best.1, parts);
        split(curves, best.1..part.end, parts);
    } else {
        parts.push(part);
    }
}

fn join_the_alike(curves: &[Vec<f64>; 2], parts: &mut Vec<Range<usize>>) {
    let portrait = |part: &Range<usize>| {
        curves.each_ref().map(|curve| {
            let level = middle(curve[part.clone()].iter().copied());
            (
                level,
                curve[part.clone()]
                    .iter()
                    .map(|value| (value - level).abs())
                    .sum::<f64>()
                    / part.len().max(1) as f64,
            )
        })
    };
    let mut portraits: Vec<_> = parts.iter().map(portrait).collect();
    // From 1 up, they differ.
    let contrast = |pair: &[[(f64, f64); 2]]| {
        let each_way = pair[0].iter().zip(&pair[1]).map(|(a, b)| {
            (a.0 - b.0).abs() / LEAST_RATIO.ln().max(LEAST_DEVIATIONS * a.1.max(b.1))
        });
        each_way.fold(0.0, f64::max)
    };
    while let Some((at, least)) = portraits
        .windows(2)
        .map(contrast)
        .enumerate()
        .min_by(|a, b| a.1.total_cmp(&b.1))
        && (least < 1.0 || parts.len() > MOST_PHASES)
    {
        parts[at].end = parts.remove(at + 1).end;
        portraits.remove(at + 1);
        portraits[at] = portrait(&parts[at]);
    }
}
