//! The first stage: frames in time order. Nearly every file is so already, or is put right in a short queue.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::Arc;

use rayon::prelude::*;

use super::cleaning::clock_steps::ClockStepFinder;
use super::cleaning::strays::StrayTimeFinder;
use super::cleaning::{PacketIdentity, SortableFrame, parts};
use crate::base::progress::{Cancelled, Progress};
use crate::base::units::Nanos;
use crate::capture::LinkKey;
use crate::formats::{Batch, CaptureMetadata, CapturedFrame, Files, ReadError, Store, Take};
use crate::headers;

/// What the frames' times were like, in the order of the file.
#[derive(Clone, Default)]
pub(super) struct Timing {
    pub untimed: u64,
    pub out_of_order: u64,
    pub strays: u64,
    /// By how much the clock was set back, in all.
    pub set_back: Nanos,
    clock: StrayTimeFinder,
    steps: ClockStepFinder,
    last: Nanos,
}

impl Timing {
    fn note(&mut self, frames: &[CapturedFrame]) {
        let out_of_order = self.out_of_order;
        let mut last = self.last;
        let mut longest_step = 0;
        let mut untimed = 0;
        for frame in frames {
            untimed += u64::from(!frame.is_timed);
            self.out_of_order += u64::from(frame.time < last);
            longest_step = longest_step.max(frame.time - last);
            last = frame.time;
            self.steps.note(frame);
        }
        self.last = last;
        self.untimed += untimed;
        if untimed == 0
            && self.out_of_order == out_of_order
            && StrayTimeFinder::is_no_jump(longest_step)
        {
            self.clock.note_run(frames);
        } else {
            frames
                .chunks(1)
                .filter(|frame| frame[0].is_timed)
                .for_each(|frame| self.clock.note_run(frame));
        }
    }
}

/// What reading leaves, besides the frames.
#[derive(Clone)]
pub(super) struct ReadSummary {
    pub store: Arc<Store>,
    pub facts: CaptureMetadata,
    pub timing: Timing,
}

/// How frames are put in time order on their way to the router.
pub(super) enum FrameOrder {
    /// Each batch goes on at once, while it is still in the cache.
    AsRead,
    /// The latest batches are held back, and put in order.
    Queued,
    /// Every frame has been listed, mended and sorted, and is read again from its place.
    Sorted(Vec<SortableFrame>, Box<ReadSummary>),
}

type ReportShare<'a> = &'a dyn Fn(f64) -> Result<(), Cancelled>;

impl FrameOrder {
    /// The next slower way, which mends more.
    pub(super) fn stricter(&self, files: &Files, progress: &Progress) -> Result<Self, ReadError> {
        if matches!(self, Self::AsRead) {
            Ok(Self::Queued)
        } else {
            Self::sorted(files, progress)
        }
    }

    fn sorted(files: &Files, progress: &Progress) -> Result<Self, ReadError> {
        let (mut listed, mut timing) = (Vec::new(), Timing::default());
        let (store, facts) = files.read(&|_| progress.check(), &mut |batch| {
            timing.note(&batch.frames);
            listed.extend(
                batch
                    .frames
                    .iter()
                    .map(|frame| list(frame, batch.bytes(frame))),
            );
            Ok(())
        })?;
        timing.strays = timing.clock.mend(&mut listed);
        let first_numbers: Vec<u32> = facts.files.iter().map(|it| it.first_number).collect();
        timing.set_back = timing.steps.mend(&mut listed, &first_numbers);
        parts::check(&listed, &facts.files).map_err(ReadError::TwoViews)?;
        listed.par_sort_unstable_by_key(|listed| (listed.frame.time, listed.frame.number));
        Ok(Self::Sorted(
            listed,
            Box::new(ReadSummary {
                store,
                facts,
                timing,
            }),
        ))
    }

    /// `None` if the file is too far from time order, and needs a [`FrameOrder::stricter`] way.
    pub(super) fn feed(
        &self,
        files: &Files,
        report: ReportShare,
        take: Take,
    ) -> Result<Option<ReadSummary>, ReadError> {
        match self {
            Self::AsRead => feed_as_read(files, false, report, take),
            Self::Queued => feed_as_read(files, true, report, take),
            Self::Sorted(listed, feed) => {
                feed_sorted(listed, &feed.store, report, take)?;
                Ok(Some(ReadSummary::clone(feed)))
            }
        }
    }
}

fn list(frame: &CapturedFrame, bytes: &[u8]) -> SortableFrame {
    let hasher = foldhash::fast::FixedState::with_seed(0);
    let mut frame = *frame;
    let Ok(datagram) = headers::decode(frame.link_type, bytes, frame.wire_len as usize, false)
    else {
        return SortableFrame {
            frame,
            link: None,
            content: None,
        };
    };
    let key = LinkKey::of(&datagram);
    let identity = PacketIdentity::of(&frame, bytes, &datagram);
    frame.at = 0;
    let digest = |hash: u64| std::num::NonZeroU32::new(hash as u32 | 1);
    SortableFrame {
        frame,
        link: digest(hasher.hash_one(key)),
        content: digest(hasher.hash_one(identity.content())).filter(|_| datagram.ip_id != 0),
    }
}

fn feed_sorted(
    listed: &[SortableFrame],
    store: &Arc<Store>,
    report: ReportShare,
    take: Take,
) -> Result<(), Cancelled> {
    const BATCH: usize = 2048;
    /// In a shuffled file each frame costs a system call, so several batches are read side by side.
    const AT_ONCE: usize = 8;
    let read = |listed: &[SortableFrame]| {
        let stored = store.gather(
            listed
                .iter()
                .map(|listed| (listed.frame.offset, listed.frame.stored_len)),
        );
        let frames = listed
            .iter()
            .zip(&stored.ranges)
            .map(|(listed, range)| CapturedFrame {
                buffer: 0,
                at: range.start as u32,
                stored_len: range.len() as u32,
                ..listed.frame
            });
        Batch {
            frames: frames.collect(),
            buffers: vec![Arc::new(stored.bytes)],
            store: store.clone(),
        }
    };
    for (position, group) in listed.chunks(BATCH * AT_ONCE).enumerate() {
        report((position * BATCH * AT_ONCE) as f64 / listed.len() as f64)?;
        let batches: Vec<Batch> = group.par_chunks(BATCH).map(read).collect();
        batches.into_iter().try_for_each(&mut *take)?;
    }
    Ok(())
}

fn feed_as_read(
    files: &Files,
    holds_back: bool,
    report: ReportShare,
    take: Take,
) -> Result<Option<ReadSummary>, ReadError> {
    let mut queue = Reorderer {
        holds_back,
        ..Reorderer::default()
    };
    let mut timing = Timing::default();
    let mut is_too_late = false;
    let outcome = files.read(report, &mut |batch| {
        let out_of_order = timing.out_of_order;
        timing.note(&batch.frames);
        is_too_late = !queue.add(batch, timing.out_of_order == out_of_order);
        if is_too_late {
            return Err(Cancelled);
        }
        queue.due().map_or(Ok(()), &mut *take)
    });
    if is_too_late {
        return Ok(None);
    }
    let (store, facts) = outcome?;
    // Files that overlap in time may be two views of one match.
    let may_overlap = facts.files.len() > 1 && timing.out_of_order > 0;
    if may_overlap || timing.clock.has_strays() || timing.steps.has_steps() {
        return Ok(None);
    }
    queue.held.into_iter().try_for_each(take)?;
    Ok(Some(ReadSummary {
        store,
        facts,
        timing,
    }))
}

/// Holds the latest batches back, since a tool that reads several interfaces writes a little out of order.
#[derive(Default)]
struct Reorderer {
    held: VecDeque<Batch>,
    /// The time of the last frame that has gone on.
    passed: Nanos,
    holds_back: bool,
}

fn last_time(batch: &Batch) -> Nanos {
    batch.frames.last().map_or(0, |frame| frame.time)
}

impl Reorderer {
    /// About 60,000 packets.
    const HELD: usize = 20;

    /// Returns false if a frame comes too late to be put in its place.
    fn add(&mut self, batch: Batch, is_in_order: bool) -> bool {
        if is_in_order && self.held.back().map_or(self.passed, last_time) <= batch.frames[0].time {
            self.held.push_back(batch);
            return true;
        }
        let earliest = batch
            .frames
            .iter()
            .map(|frame| frame.time)
            .min()
            .unwrap_or(0);
        if earliest < self.passed {
            return false;
        }
        self.holds_back = true;
        let unaffected = self
            .held
            .partition_point(|held| last_time(held) <= earliest);
        let count = self.held.len() - unaffected + 1;
        let mut all = Batch::default();
        self.held
            .drain(unaffected..)
            .chain([batch])
            .for_each(|held| all.append(held));
        all.frames.sort_by_key(|frame| frame.time);
        self.held.extend(
            all.frames
                .chunks(all.frames.len().div_ceil(count))
                .map(|frames| all.part(frames)),
        );
        true
    }

    fn due(&mut self) -> Option<Batch> {
        let held = if self.holds_back { Self::HELD } else { 0 };
        if self.held.len() <= held {
            return None;
        }
        self.held
            .pop_front()
            .inspect(|batch| self.passed = last_time(batch))
    }
}
