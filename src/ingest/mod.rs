//! From files to a [`Capture`], in one pass of three stages that run side by side:
//!
//! 1. [`order`] reads frames, and puts them in time order.
//! 2. [`router`] decodes and cleans them, and finds each one's link.
//! 3. [`follower`]s, which share the conversations, run the transports and store the packets.
//!
//! A few things show only at the end of a file, such as that every packet was seen twice. The pass guesses, and is
//! run again with that [`Hindsight`] if a guess was wrong.

mod cleaning;
mod follower;
mod link_table;
mod notes;
mod order;
mod router;
mod settling;
mod tracker;
mod unlocking;

use std::net::SocketAddr;
use std::sync::mpsc;
use std::thread::ScopedJoinHandle;

use crate::capture::{Capture, TraitsTable};
use crate::formats::{Batch, Error, Facts, Files, Source};
use crate::headers::Endpoint;
use crate::progress::{Cancelled, Progress};
use crate::transports::Knowledge;
use crate::transports::encrypted::Keys;
use crate::units::show;
use cleaning::Hindsight;
pub use cleaning::live_clock::LiveClock;
use follower::Follower;
use order::{Feed, Order};
use router::Router;
pub use tracker::{Excerpt, Tracker};

#[derive(Clone, Default)]
pub struct LoadOptions {
    /// No cleaning and no tunnels: Wireshark's numbers.
    pub as_captured: bool,
    pub knowledge: Knowledge,
    pub keys: Keys,
    /// For a first look at a large file.
    pub first_bytes: Option<u64>,
}

/// The share of a whole analysis that the pass takes.
const PASS_SHARE: f64 = 0.7;
/// Batches that may wait between two stages.
const QUEUE: usize = 8;
/// One lesson can lead to another, as when copies hid a NAT, but never further.
const MOST_LESSONS: usize = 2;

pub fn load(
    sources: &[Source],
    options: &LoadOptions,
    progress: &Progress,
) -> Result<Capture, Error> {
    let files = Files::open(sources, options.first_bytes, progress)?;
    let mut order = Order::AsRead;
    let mut hindsight = Hindsight::default();
    let mut lessons = 0;
    loop {
        let Some((router, followers, feed)) = pass(&files, &order, &hindsight, options, progress)?
        else {
            order = order.stricter(&files, progress)?;
            continue;
        };
        let mut capture = Capture {
            name: name(sources),
            is_partial: files.is_partial,
            as_captured: options.as_captured,
            knowledge: options.knowledge.clone(),
            keys: options.keys.clone(),
            keeps_spans: keeps_spans(&files),
            ..Capture::default()
        };
        let (census, learnt) = router.finish(&mut capture)?;
        let mut unsettled = settling::gather(followers, &mut capture)?;
        if let Some(better) = learnt.improve(&hindsight, &capture)
            && lessons < MOST_LESSONS
        {
            hindsight = better;
            lessons += 1;
            continue;
        }
        capture.notes = notes::about(&feed.facts, &census, &feed.timing);
        capture.store = feed.store;
        add_facts(feed.facts, &mut capture);
        unsettled.settle(&mut capture, census.cut > 0, progress)?;
        unlocking::unlock(&mut capture, &unsettled.table, progress)?;
        capture.check_unchanged()?;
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
    capture.name_messages();
}

/// `None` if the frames must be sorted first.
fn pass<'a>(
    files: &Files,
    order: &Order,
    hindsight: &'a Hindsight,
    options: &'a LoadOptions,
    progress: &Progress,
) -> Result<Option<(Router<'a>, Vec<Follower<'a>>, Feed)>, Error> {
    /// More would only wait for the router.
    const MOST_FOLLOWERS: usize = 4;
    let threads = rayon::current_num_threads();
    let followers = threads.saturating_sub(2).clamp(1, MOST_FOLLOWERS);
    let table = TraitsTable::default();
    std::thread::scope(|scope| {
        let start_follower = |_| {
            let (send, parcels) = mpsc::sync_channel(QUEUE);
            let mut follower = Follower::new(&options.knowledge, keeps_spans(files), table.clone());
            let thread = scope.spawn(move || {
                parcels
                    .into_iter()
                    .for_each(|parcel| follower.take(&parcel));
                follower
            });
            (send, thread)
        };
        let (to_followers, followers): (Vec<_>, Vec<_>) =
            (0..followers).map(start_follower).unzip();
        let mut router = Router::new(options.as_captured, hindsight, to_followers.len());
        let mut route = |batch: Batch| {
            let mut parcels = to_followers.iter().zip(router.take(&batch));
            parcels.try_for_each(|(follower, parcel)| follower.send(parcel).map_err(|_| Cancelled))
        };
        let report = move |share: f64| progress.reach(share * PASS_SHARE);
        // A stage with no core of its own would only add waiting.
        let feed = if threads <= 2 {
            order.feed(files, &report, &mut route)
        } else {
            let (send, batches) = mpsc::sync_channel(QUEUE);
            let reader = scope.spawn(move || {
                order.feed(files, &report, &mut |batch| {
                    send.send(batch).map_err(|_| Cancelled)
                })
            });
            batches.into_iter().try_for_each(route)?;
            join(reader)
        };
        drop(to_followers);
        let followers = followers.into_iter().map(join).collect();
        Ok(feed?.map(|feed| (router, followers, feed)))
    })
}

/// The place of each message takes more memory than all else, so only a capture of ordinary size keeps it.
fn keeps_spans(files: &Files) -> bool {
    /// About 400,000 packets: an hour of one player, or ten minutes of eight.
    const MOST_BYTES: u64 = 64 << 20;
    files.bytes() <= MOST_BYTES
}

fn join<T>(thread: ScopedJoinHandle<T>) -> T {
    thread
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn name(sources: &[Source]) -> String {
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

fn add_facts(facts: Facts, capture: &mut Capture) {
    let endpoint = |socket: &SocketAddr| Endpoint {
        address: socket.ip().into(),
        port: Some(socket.port()),
    };
    let programs: foldhash::HashMap<_, _> = facts
        .processes
        .iter()
        .map(|(local, remote, program)| ((endpoint(local), endpoint(remote)), program))
        .collect();
    if !programs.is_empty() {
        for link in &capture.links {
            if let Some(program) = programs
                .get(&(link.from, link.to))
                .or_else(|| programs.get(&(link.to, link.from)))
            {
                capture
                    .processes
                    .insert(link.conversation, show::inert(program));
            }
        }
    }
    capture.lacks_zone = facts.lacks_zone;
    capture.format = if facts.files.is_empty() {
        "empty"
    } else {
        facts.format
    };
    if !facts.key_log.is_empty() {
        capture.keys.add(&String::from_utf8_lossy(&facts.key_log));
    }
    capture.files = facts.files;
    capture.frames = facts.frames;
    capture.dropped_by_tool = facts.dropped_by_tool;
    capture.comments = facts
        .comments
        .into_iter()
        .map(|(number, text)| (number, show::inert(&text)))
        .collect();
    capture.host_names = facts
        .host_names
        .into_iter()
        .map(|(ip, name)| (ip.into(), name))
        .collect();
}

fn too_varied() -> Error {
    Error::Refused(
        "the capture has too many different frame layouts, so it is probably damaged".to_owned(),
    )
}
