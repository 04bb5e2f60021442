//! Finds the few frames whose timestamp is wrong, so that they stretch no link and dilute no mean.

use foldhash::HashMap;

use super::{LinkId, Packet};
use crate::units::{Nanos, SECOND, TimeRange};

/// Tools that read several interfaces write frames out of order, but by well under this.
const JUMP: Nanos = 5 * SECOND;
/// At either end of a file no neighbour contradicts a time, so it must be further off.
const JUMP_AT_AN_END: Nanos = 3600 * SECOND;
/// More frames in a row than this are a clock that was set, or a pause.
const LONGEST_STRAY_RUN: u64 = 4;
/// With fewer frames, there is no telling which are the odd ones.
const FEWEST_FRAMES: u64 = 30;
/// A file with more jumps than this is shuffled, and sorting mends it.
const MAX_RUNS: usize = 100_000;

/// Frames that follow each other in the file with no jump in time.
#[derive(Clone, Copy)]
struct Run {
    first_number: u32,
    last_number: u32,
    frames: u64,
    first_time: Nanos,
    last_time: Nanos,
    span: TimeRange,
}

#[derive(Default)]
pub struct Clock {
    runs: Vec<Run>,
}

impl Run {
    fn positions(&self, packets: &[Packet]) -> std::ops::Range<usize> {
        packets.partition_point(|packet| packet.number < self.first_number)
            ..packets.partition_point(|packet| packet.number <= self.last_number)
    }
}

impl Clock {
    #[inline]
    pub fn note(&mut self, number: u32, time: Nanos) {
        let is_full = self.runs.len() == MAX_RUNS;
        let moment = TimeRange::new(time, time);
        match self.runs.last_mut() {
            Some(run) if (time - run.last_time).abs() <= JUMP || is_full => {
                run.frames += 1;
                run.last_number = number;
                run.last_time = time;
                run.span = run.span.union(moment);
            }
            _ => self.runs.push(Run {
                first_number: number,
                last_number: number,
                frames: 1,
                first_time: time,
                last_time: time,
                span: moment,
            }),
        }
    }

    /// Gives each stray the time of its neighbour. `packets` are in file order.
    /// Returns the span of all frames, and how many strayed.
    pub fn mend(&self, packets: &mut [Packet]) -> (Option<TimeRange>, u64) {
        let mut repairs = self.repairs();
        let frames: u64 = self.runs.iter().map(|run| run.frames).sum();
        let stray_frames: u64 =
            self.runs.iter().zip(&repairs).filter(|(_, time)| time.is_some()).map(|(run, _)| run.frames).sum();
        // Where many frames seem to stray, the file is merely out of order.
        if frames < FEWEST_FRAMES || self.runs.len() == MAX_RUNS || stray_frames > LONGEST_STRAY_RUN + frames / 50 {
            repairs.fill(None);
        }
        self.spare_those_with_company(packets, &mut repairs);
        let (mut span, mut strays) = (None, 0);
        for (run, repair) in self.runs.iter().zip(repairs) {
            if let Some(time) = repair {
                let positions = run.positions(packets);
                packets[positions].iter_mut().for_each(|packet| packet.time = time);
                strays += run.frames;
            } else {
                span = Some(run.span.union(span.unwrap_or(run.span)));
            }
        }
        (span, strays)
    }

    /// A packet whose own link has others at that time is only in the wrong place, as in a file that was spliced.
    fn spare_those_with_company(&self, packets: &[Packet], repairs: &mut [Option<Nanos>]) {
        let mut suspects: HashMap<LinkId, Vec<(usize, Nanos)>> = HashMap::default();
        for (position, run) in self.runs.iter().enumerate().filter(|(position, _)| repairs[*position].is_some()) {
            for packet in &packets[run.positions(packets)] {
                suspects.entry(packet.link).or_default().push((position, packet.time));
            }
        }
        for run in self.runs.iter().filter(|run| !suspects.is_empty() && run.frames > LONGEST_STRAY_RUN) {
            for packet in &packets[run.positions(packets)] {
                for &(position, time) in suspects.get(&packet.link).into_iter().flatten() {
                    if (packet.time - time).abs() <= SECOND {
                        repairs[position] = None;
                    }
                }
            }
        }
    }

    /// For each run, the time that it should have had, if its own is wrong.
    fn repairs(&self) -> Vec<Option<Nanos>> {
        let is_long = |run: &Run| run.frames > LONGEST_STRAY_RUN;
        let mut repairs = Vec::with_capacity(self.runs.len());
        let mut before: Option<&Run> = None;
        for (position, run) in self.runs.iter().enumerate() {
            if is_long(run) {
                before = Some(run);
                repairs.push(None);
                continue;
            }
            let later = &self.runs[position + 1..];
            let after = later.iter().take(LONGEST_STRAY_RUN as usize).find(|run| is_long(run));
            let is_near_start = position < LONGEST_STRAY_RUN as usize;
            let is_near_end = later.len() < LONGEST_STRAY_RUN as usize;
            let is_off = |time: Nanos| (run.first_time - time).abs() > JUMP_AT_AN_END;
            repairs.push(match (before.map(|run| run.last_time), after.map(|run| run.first_time)) {
                (Some(before), Some(after)) => {
                    let fits = (before - JUMP..=after + JUMP).contains(&run.first_time);
                    (!fits && before <= after + JUMP).then_some(before)
                }
                (Some(before), None) => (is_near_end && is_off(before)).then_some(before),
                (None, Some(after)) => (is_near_start && (is_off(after) || run.first_time > after)).then_some(after),
                (None, None) => None,
            });
        }
        repairs
    }
}
