//! Lets time run on where a file's clock was set back. Sorted, the two stretches would lie on top of each other.

use foldhash::HashSet;

use super::SortableFrame;
use crate::base::units::{MILLISECOND, Nanos, SECOND};
use crate::formats::{CapturedFrame, clamped_time};

/// The frames of one interface are out of order by far less. A smaller step adds under 1% to a budget's window.
const LEAST_STEP: Nanos = 50 * MILLISECOND;
/// A file with more steps back is shuffled, and sorting mends it.
const MOST_STEPS: usize = 100;
/// So many frames on each side of a step are held against each other.
const WITNESSES: usize = 2000;
/// Fewer frames in a row are strays, or were written late.
const FEWEST_WITNESSES: usize = 8;

/// Finds where the time of one interface goes back.
#[derive(Clone, Default)]
pub(crate) struct ClockStepFinder {
    /// By interface. Those past the sixteenth share a place with another.
    last_times: [Nanos; 16],
    /// The number of each frame that goes back.
    steps: Vec<u32>,
}

impl ClockStepFinder {
    #[inline]
    pub(crate) fn note(&mut self, frame: &CapturedFrame) {
        let slot = usize::from(frame.interface) % self.last_times.len();
        let step = std::mem::replace(&mut self.last_times[slot], frame.time) - frame.time;
        if step > LEAST_STEP && self.steps.len() <= MOST_STEPS {
            self.steps.push(frame.number);
        }
    }

    pub(crate) fn has_steps(&self) -> bool {
        (1..=MOST_STEPS).contains(&self.steps.len())
    }

    /// Moves on all that follows each step, and returns by how much in all. `frames` are in file order, and
    /// `first_numbers` are those at which a file starts.
    pub(crate) fn mend(&self, frames: &mut [SortableFrame], first_numbers: &[u32]) -> Nanos {
        let mut total = 0;
        for &number in self.steps.iter().filter(|_| self.has_steps()) {
            let at = frames.partition_point(|it| it.frame.number < number);
            let (before, after) = frames.split_at_mut(at);
            if let Some(step) = step(before, after).filter(|_| !first_numbers.contains(&number)) {
                move_on(after, step);
                total = step.saturating_add(total);
            }
        }
        total
    }
}

/// By how much the clock was set back between the two, if it was: the same links go on with new packets, in a time
/// that they have already filled.
fn step(before: &[SortableFrame], after: &[SortableFrame]) -> Option<Nanos> {
    let (interface, resumed) = after
        .first()
        .map(|it| (it.frame.interface, it.frame.time))?;
    let is_own = |it: &&SortableFrame| it.frame.interface == interface;
    let last = before.iter().rfind(is_own)?.frame.time;
    let earlier = before.iter().rev().filter(is_own).take(WITNESSES);
    let earlier: Vec<_> = earlier
        .take_while(|it| last - it.frame.time < SECOND)
        .collect();
    let links: HashSet<_> = earlier.iter().map(|it| it.link).collect();
    let later = after.iter().filter(is_own).take(WITNESSES);
    let mut later: Vec<_> = later
        .take_while(|it| it.frame.time - resumed < SECOND)
        .collect();
    let mut gaps: Vec<Nanos> = later
        .windows(2)
        .map(|it| it[1].frame.time - it[0].frame.time)
        .collect();
    // Frames that were only written late end with a jump back to the present.
    let is_caught_up = gaps.iter().any(|&gap| gap > (last - resumed) / 10 * 9)
        && gaps
            .iter()
            .filter(|&&gap| gap > (last - resumed) / 2)
            .count()
            == 1;
    let is_continued = later.iter().filter(|it| links.contains(&it.link)).count() * 2 > later.len();
    if last - resumed <= LEAST_STEP
        || later.len() < FEWEST_WITNESSES
        || is_caught_up
        || !is_continued
    {
        return None;
    }
    // A second view of the same time holds the same packets.
    later.retain(|it| it.frame.time <= last);
    let end = later.last()?.frame.time;
    let overlaid = || {
        before
            .iter()
            .rev()
            .filter(|it| (resumed..=end).contains(&it.frame.time))
    };
    let contents: HashSet<_> = overlaid().filter_map(|it| it.content).collect();
    let is_known = |it: &&&SortableFrame| it.content.is_some_and(|it| contents.contains(&it));
    let is_copy = later.iter().filter(is_known).count() * 2 > later.len();
    // A stretch that was moved within its file has left a hole, unless the step reaches back to before the file.
    let is_hole = overlaid().filter(|it| links.contains(&it.link)).count() * 4 < later.len()
        && before.first()?.frame.time < resumed;
    let usual_gap = crate::base::units::median(&mut gaps).unwrap_or(0);
    (!is_copy && !is_hole).then_some(last - resumed + usual_gap)
}

/// Another interface may still have frames of the old time to write, which stay as they are.
fn move_on(frames: &mut [SortableFrame], step: Nanos) {
    let mut stepped = HashSet::default();
    let (resumed, mut now) = (frames[0].frame.time, frames[0].frame.time);
    for SortableFrame { frame, .. } in frames {
        let is_late = now - resumed < SECOND && frame.time - now > step / 2;
        if !is_late || stepped.contains(&frame.interface) {
            stepped.insert(frame.interface);
            now = frame.time;
            frame.time = clamped_time(i128::from(frame.time) + i128::from(step));
        }
    }
}
