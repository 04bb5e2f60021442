//! From files to a [`Capture`], in one pass of three stages that run side by side:
//!
//! 1. [`order`] reads frames, and puts them in time order.
//! 2. [`router`] decodes and cleans them, and finds each one's link.
//! 3. [`follower`]s, which share the conversations, run the transports and store the packets.
//!
//! A few things show only at the end of a file, such as that every packet was seen twice. The pass guesses, and is
//! run again with that [`PassHints`] if a guess was wrong.

mod cleaning;
mod crew;
mod follower;
mod link_table;
mod notes;
mod order;
mod pooling;
mod router;
mod settling;
mod tracker;
mod unlocking;

use std::sync::mpsc;
use std::thread::ScopedJoinHandle;

use crate::base::progress::{Cancelled, Progress};
use crate::base::show;
pub use crate::capture::LoadOptions;
use crate::capture::{Capture, CaptureOrigin, TraitsTable};
use crate::formats::{Batch, CaptureSource, Files, ReadError};
use cleaning::PassHints;
pub use cleaning::live_clock::LiveClock;
use follower::Follower;
use order::{FrameOrder, ReadSummary};
use router::Router;
pub use tracker::{Excerpt, Tracker};

/// The share of a whole analysis that the pass takes.
const PASS_SHARE: f64 = 0.7;
/// Batches that may wait between two stages.
const QUEUE: usize = 8;
/// One lesson can lead to another, as when copies hid a NAT, but never further.
const MOST_LESSONS: usize = 2;

pub fn load(
    sources: &[CaptureSource],
    options: &LoadOptions,
    progress: &Progress,
) -> Result<Capture, ReadError> {
    let files = Files::open(sources, options.first_bytes, progress)?;
    let mut order = FrameOrder::AsRead;
    let mut hints = PassHints::default();
    let mut pass_findings = 0;
    loop {
        let Some((router, followers, feed)) = pass(&files, &order, &hints, options, progress)?
        else {
            order = order.stricter(&files, progress)?;
            continue;
        };
        let (mut contents, census, learnt) = router.finish()?;
        let mut unsettled = settling::gather(followers, &mut contents);
        contents.store = feed.store;
        let origin = if files.is_partial {
            CaptureOrigin::StartOfFiles
        } else {
            CaptureOrigin::Files
        };
        let mut capture = Capture::new(origin, contents, &feed.facts, options)?;
        if let Some((shared, first)) = capture.shared.as_ref().zip(capture.epoch)
            && hints.clock.is_none()
            && let Some(clock) = shared.clock(first, capture.duration)
        {
            hints.clock = Some(clock);
            continue;
        }
        if let Some(better) = learnt.improve(&hints, &capture)
            && pass_findings < MOST_LESSONS
        {
            hints = better;
            pass_findings += 1;
            continue;
        }
        capture.notes = notes::about(&feed.facts, &census, &feed.timing);
        capture.name = name(sources);
        unsettled.settle(&mut capture, progress)?;
        pooling::read_by_port(&mut capture, &unsettled.table)?;
        unlocking::unlock(&mut capture, &unsettled.table, progress)?;
        if hints.batch_lens.is_empty()
            && !options.as_captured
            && let batch_lens = unlocking::batch_lens(&capture)
            && !batch_lens.is_empty()
        {
            hints = PassHints {
                batch_lens,
                ..hints
            };
            continue;
        }
        capture.check_unchanged()?;
        capture.take_fates()?;
        tidy_names(&mut capture);
        return Ok(capture);
    }
}

/// Makes fit to be shown all the names that came from packets.
fn tidy_names(capture: &mut Capture) {
    /// As DNS allows.
    const LONGEST_NAME: usize = 253;
    capture.host_names.retain(|_, name| {
        *name = show::inert(name).chars().take(LONGEST_NAME).collect();
        !name.is_empty()
    });
    capture.refuse_misfits();
    capture.name_messages();
}

/// `None` if the frames must be sorted first.
fn pass<'a>(
    files: &Files,
    order: &FrameOrder,
    hints: &'a PassHints,
    options: &'a LoadOptions,
    progress: &Progress,
) -> Result<Option<(Router<'a>, Vec<Follower<'a>>, ReadSummary)>, ReadError> {
    /// More would only wait for the router.
    const MOST_THREADS: usize = 4;
    let (threads, table) = (thread_count(), TraitsTable::default());
    let follower = || Follower::new(&options.decoder_settings, false, table.clone());
    let (routed, followers) = crew::Crew::run(
        threads.saturating_sub(2).clamp(1, MOST_THREADS),
        follower,
        |crew| {
            let mut router = Router::new(options.as_captured, hints, crew.followers());
            let mut route = |batch: Batch| {
                crew.take(router.take(&batch));
                Ok(())
            };
            let report = move |share: f64| progress.reach(share * PASS_SHARE);
            // A stage with no core of its own would only add waiting.
            let feed = if threads <= 2 {
                order.feed(files, &report, &mut route)
            } else {
                std::thread::scope(|scope| {
                    let (send, batches) = mpsc::sync_channel(QUEUE);
                    let reader = scope.spawn(move || {
                        order.feed(files, &report, &mut |batch| {
                            send.send(batch).map_err(|_| Cancelled)
                        })
                    });
                    batches.into_iter().try_for_each(route)?;
                    join(reader)
                })
            };
            feed.map(|feed| feed.map(|feed| (router, feed)))
        },
    );
    Ok(routed?.map(|(router, feed)| (router, followers, feed)))
}

/// As many as rayon has, found without starting them. Started after the pass, they reuse the memory that its threads freed.
fn thread_count() -> usize {
    let asked = std::env::var("RAYON_NUM_THREADS")
        .ok()
        .and_then(|text| text.parse().ok());
    asked
        .or(std::thread::available_parallelism().ok())
        .map_or(1, std::num::NonZero::get)
}

fn join<T>(thread: ScopedJoinHandle<T>) -> T {
    thread
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn name(sources: &[CaptureSource]) -> String {
    match sources {
        [] => String::new(),
        [only] => only.name(),
        [first, rest @ ..] => format!(
            "{} and {}",
            first.name(),
            show::counted(rest.len(), "more file")
        ),
    }
}
