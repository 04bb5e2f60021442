//! Finds the few frames whose timestamp is wrong, so that they stretch no link and dilute no mean.

use foldhash::HashMap;

use super::SortableFrame;
use crate::base::units::{HOUR, Nanos, SECOND};
use crate::formats::CapturedFrame;

/// Tools that read several interfaces write frames out of order, but by well under this.
pub(super) const JUMP: Nanos = 5 * SECOND;
/// At either end of a file no neighbour contradicts a time, so it must be further off.
pub(super) const JUMP_AT_AN_END: Nanos = HOUR;
/// More frames in a row than this are a clock that was set, or a pause.
pub(super) const LONGEST_STRAY_RUN: u64 = 4;
/// With fewer frames, there is no telling which are the odd ones.
const FEWEST_FRAMES: u64 = 30;
/// Where more than one frame in so many seems to stray, the file is merely out of order.
const FRAMES_FOR_EACH_STRAY: u64 = 50;
/// A file with more jumps than this is shuffled, and sorting mends it.
const MAX_RUNS: usize = 100_000;

/// Frames that follow each other in the file with no jump in time.
#[derive(Clone, Copy)]
struct SteadyRun {
    first_number: u32,
    last_number: u32,
    frames: u64,
    first_time: Nanos,
    last_time: Nanos,
}

/// A search for frames whose times lie far from their neighbours'.
#[derive(Clone, Default)]
pub(crate) struct StrayTimeFinder {
    runs: Vec<SteadyRun>,
}

impl SteadyRun {
    fn positions(&self, packets: &[SortableFrame]) -> std::ops::Range<usize> {
        packets.partition_point(|packet| packet.frame.number < self.first_number)
            ..packets.partition_point(|packet| packet.frame.number <= self.last_number)
    }
}

impl StrayTimeFinder {
    pub(crate) fn is_no_jump(step: Nanos) -> bool {
        step.abs() <= JUMP
    }

    /// Takes frames that follow each other with no jump.
    pub(crate) fn note_run(&mut self, frames: &[CapturedFrame]) {
        let (Some(first), Some(last)) = (frames.first(), frames.last()) else {
            return;
        };
        let new = SteadyRun {
            first_number: first.number,
            last_number: last.number,
            frames: frames.len() as u64,
            first_time: first.time,
            last_time: last.time,
        };
        let is_full = self.runs.len() == MAX_RUNS;
        match self.runs.last_mut() {
            Some(run) if Self::is_no_jump(first.time - run.last_time) || is_full => {
                *run = SteadyRun {
                    first_number: run.first_number,
                    first_time: run.first_time,
                    frames: run.frames + new.frames,
                    ..new
                };
            }
            _ => self.runs.push(new),
        }
    }

    pub(crate) fn has_strays(&self) -> bool {
        self.believable_repairs().iter().any(Option::is_some)
    }

    /// Gives each stray the time of its neighbour, and counts them. `frames` are in file order.
    pub(crate) fn mend(&self, frames: &mut [SortableFrame]) -> u64 {
        let mut repairs = self.believable_repairs();
        self.spare_those_with_company(frames, &mut repairs);
        let mut strays = 0;
        for (run, repair) in self.runs.iter().zip(repairs) {
            if let Some(time) = repair {
                let positions = run.positions(frames);
                frames[positions]
                    .iter_mut()
                    .for_each(|listed| listed.frame.time = time);
                strays += run.frames;
            }
        }
        strays
    }

    /// No repairs at all, unless the strays are a few among many frames.
    fn believable_repairs(&self) -> Vec<Option<Nanos>> {
        let mut repairs = self.repairs();
        let frames: u64 = self.runs.iter().map(|run| run.frames).sum();
        let strays: u64 = self
            .runs
            .iter()
            .zip(&repairs)
            .filter(|(_, time)| time.is_some())
            .map(|(run, _)| run.frames)
            .sum();
        if frames < FEWEST_FRAMES
            || self.runs.len() == MAX_RUNS
            || strays > LONGEST_STRAY_RUN + frames / FRAMES_FOR_EACH_STRAY
        {
            repairs.fill(None);
        }
        repairs
    }

    /// A packet whose own link has others at that time is only in the wrong place, as in a file that was spliced.
    fn spare_those_with_company(&self, packets: &[SortableFrame], repairs: &mut [Option<Nanos>]) {
        let mut suspects: HashMap<_, Vec<(usize, Nanos)>> = HashMap::default();
        for (position, run) in self
            .runs
            .iter()
            .enumerate()
            .filter(|(position, _)| repairs[*position].is_some())
        {
            for packet in packets[run.positions(packets)]
                .iter()
                .filter(|packet| packet.link.is_some())
            {
                suspects
                    .entry(packet.link)
                    .or_default()
                    .push((position, packet.frame.time));
            }
        }
        for run in self
            .runs
            .iter()
            .filter(|run| !suspects.is_empty() && run.frames > LONGEST_STRAY_RUN)
        {
            for packet in &packets[run.positions(packets)] {
                for &(position, time) in suspects.get(&packet.link).into_iter().flatten() {
                    if (packet.frame.time - time).abs() <= SECOND {
                        repairs[position] = None;
                    }
                }
            }
        }
    }

    /// For each run, the time that it should have had, if its own is wrong.
    fn repairs(&self) -> Vec<Option<Nanos>> {
        let is_long = |run: &SteadyRun| run.frames > LONGEST_STRAY_RUN;
        let mut repairs = Vec::with_capacity(self.runs.len());
        let mut before: Option<&SteadyRun> = None;
        for (position, run) in self.runs.iter().enumerate() {
            if is_long(run) {
                before = Some(run);
                repairs.push(None);
                continue;
            }
            let later = &self.runs[position + 1..];
            let after = later
                .iter()
                .take(LONGEST_STRAY_RUN as usize)
                .find(|run| is_long(run));
            let is_near_start = position < LONGEST_STRAY_RUN as usize;
            let is_near_end = later.len() < LONGEST_STRAY_RUN as usize;
            let is_off = |time: Nanos| (run.first_time - time).abs() > JUMP_AT_AN_END;
            repairs.push(
                match (
                    before.map(|run| run.last_time),
                    after.map(|run| run.first_time),
                ) {
                    (Some(before), Some(after)) => {
                        let fits = (before - JUMP..=after + JUMP).contains(&run.first_time);
                        (!fits && before <= after + JUMP).then_some(before)
                    }
                    (Some(before), None) => (is_near_end && is_off(before)).then_some(before),
                    (None, Some(after)) => (is_near_start
                        && (is_off(after) || run.first_time > after))
                        .then_some(after),
                    (None, None) => None,
                },
            );
        }
        repairs
    }
}
