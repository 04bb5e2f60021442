//! Mends the times of frames as they come. A file's are judged by all its frames, but a stream's only by the next few.

use super::strays::{JUMP, JUMP_AT_AN_END, LONGEST_STRAY_RUN};
use crate::base::units::{MILLISECOND, Nanos};
use crate::formats::{Batch, CapturedFrame};

/// One interface's frames are out of order by far less than this. More is a clock that was set back.
const STEP_BACK: Nanos = 250 * MILLISECOND;
/// So many frames must follow a jump before it is believed.
const WITNESSES: usize = LONGEST_STRAY_RUN as usize;

/// Gives a stray frame its neighbour's time, and lets time run on when the clock is set back.
#[derive(Default)]
pub struct LiveClock {
    /// A frame whose time jumps, and those that have come since.
    held: Batch,
    /// By how much the clock has been set back so far.
    shift: Nanos,
    newest: Option<Nanos>,
    /// The newest time of each interface.
    by_interface: Vec<Nanos>,
}

impl LiveClock {
    /// Returns the frames whose time is certain, in time order.
    pub fn take(&mut self, batch: Batch) -> Batch {
        self.held.append(batch);
        self.release(false)
    }

    /// Judges the frames that still wait, when no more are coming for now.
    pub fn flush(&mut self) -> Batch {
        self.release(true)
    }

    fn release(&mut self, is_last: bool) -> Batch {
        let mut batch = std::mem::take(&mut self.held);
        let mut certain = 0;
        while let Some((frame, later)) = batch.frames[certain..].split_first_mut()
            && let Some(time) = self.true_time(frame, later, is_last)
        {
            frame.time = time;
            self.newest = self.newest.max(Some(time));
            let own = self.newest_of(frame);
            *own = time.max(*own);
            certain += 1;
        }
        self.held = batch.part(&batch.frames[certain..]);
        batch.frames.truncate(certain);
        batch.frames.sort_by_key(|frame| frame.time);
        batch
    }

    fn newest_of(&mut self, frame: &CapturedFrame) -> &mut Nanos {
        let interface = usize::from(frame.interface);
        if self.by_interface.len() <= interface {
            self.by_interface.resize(interface + 1, 0);
        }
        &mut self.by_interface[interface]
    }

    /// `None` until enough frames have followed it.
    fn true_time(
        &mut self,
        frame: &CapturedFrame,
        later: &[CapturedFrame],
        is_last: bool,
    ) -> Option<Nanos> {
        let shift = self.shift;
        let time = frame.time.saturating_add(shift);
        let is_alone = later.len() < WITNESSES;
        let can_judge = !is_alone || is_last;
        let mut next = (later.iter().take(WITNESSES)).map(|it| it.time.saturating_add(shift));
        let Some(newest) = self.newest else {
            return can_judge.then(|| first_time(time, next));
        };
        let earliest = (*self.newest_of(frame) - STEP_BACK).max(newest - JUMP);
        if (earliest..=newest + JUMP).contains(&time) {
            return Some(time);
        }
        if !can_judge {
            return None;
        }
        if time > newest {
            let is_stray = is_alone && time - newest > JUMP_AT_AN_END
                || next.any(|next| (earliest..time - JUMP).contains(&next));
            return Some(if is_stray { newest } else { time });
        }
        if !is_alone && next.all(|next| next < earliest) {
            self.shift += newest - time;
        }
        Some(newest)
    }
}

/// The first frame has only the next ones to be held against.
fn first_time(time: Nanos, next: impl Iterator<Item = Nanos> + Clone) -> Nanos {
    let mut all: Vec<Nanos> = next.clone().chain([time]).collect();
    let usual = crate::base::units::median(&mut all).unwrap_or(time);
    if (usual - JUMP_AT_AN_END..=usual + JUMP).contains(&time) {
        return time;
    }
    next.filter(|next| (next - usual).abs() <= JUMP)
        .min()
        .unwrap_or(usual)
}
