//! Follows a recording, and analyses its newest minute several times a second.

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::monitor::{LiveSummary, Monitor, SecondSummary, UpdateReason};
use super::recording::Recording;
use super::ring::Ring;
use super::status::{RecordingState, Status, lock};
use crate::analysis::{Analysis, Study};
use crate::base::progress::{Cancelled, Progress};
use crate::base::units::{END_OF_TIME, HOUR, MINUTE, Nanos, SECOND, TimeRange, from_seconds};
use crate::capture::{Capture, Seats};
use crate::formats::{self, Batch, CaptureMetadata};
use crate::ingest::{Excerpt, LiveClock, LoadOptions, Tracker};
use crate::profile::Profile;
use crate::rules::Severity;
use crate::transports::encrypted::Keys;

/// So many are analysed in well under a tenth of a second. A busier capture is shown for less than a minute.
const MOST_PACKETS: usize = 600_000;
/// Between updates. After a costlier one we rest half as long as it took, which leaves time for the packets.
const LEAST_REST: Duration = Duration::from_millis(80);
/// After this long without a packet, the meters fall to zero. tcpdump hands packets on only once a second.
const SILENCE: Duration = Duration::from_millis(1500);
/// Rules that take longer than the first run only so often, and rates are shown in between.
const SLOW_RULES: Duration = Duration::from_millis(20);
const BETWEEN_SLOW_RULES: Duration = Duration::from_secs(1);
/// When reading is behind, each packet is still analysed so many times before it leaves the excerpt.
const LEAST_LOOKS: usize = 4;

/// The options that a live capture is analysed with.
#[derive(Clone)]
pub struct WatchOptions {
    pub name: String,
    pub profile: Arc<Profile>,
    pub key_logs: Vec<PathBuf>,
    pub as_captured: bool,
    /// What is judged, and what is only looked at.
    pub filter: String,
    pub view_filter: String,
    pub fail_on: Severity,
    pub includes_private: bool,
}

impl WatchOptions {
    pub fn new(name: String, profile: Arc<Profile>) -> Self {
        Self {
            name,
            profile,
            key_logs: Vec::new(),
            as_captured: false,
            filter: String::new(),
            view_filter: String::new(),
            fail_on: Severity::Error,
            includes_private: true,
        }
    }

    /// Whether what was found so far still stands under the other options. Named ranges change no finding.
    fn judges_like(&self, other: &Self) -> bool {
        let terms = |watch_options: &Self| {
            let mut file = watch_options.profile.file.clone();
            file.ranges.clear();
            file
        };
        (Arc::ptr_eq(&self.profile, &other.profile) || terms(self) == terms(other))
            && self.key_logs == other.key_logs
    }

    fn excerpt(&self) -> Excerpt {
        let least_length = from_seconds(self.profile.policy.sustained_seconds()).min(HOUR) + SECOND;
        Excerpt {
            length: MINUTE.max(2 * least_length),
            most_packets: MOST_PACKETS,
            least_length,
            keeps_all: false,
        }
    }
}

/// One analysis of a live capture, as it is published.
pub struct Update {
    /// Of the newest minute.
    pub analysis: Arc<Analysis>,
    /// The same under the view's filter, if there is one.
    pub viewed: Option<(String, Result<Arc<Analysis>, String>)>,
    pub standing: LiveSummary,
    /// The seconds of capture time that have ended since the last update.
    pub seconds: Vec<SecondSummary>,
    /// More packets are already waiting.
    pub is_behind: bool,
    pub last_packet_came: Instant,
    pub cost: Duration,
}

/// `None` tells the thread to end.
type SharedOptions = Arc<Mutex<Option<WatchOptions>>>;

/// The thread that analyses a recording as it grows. Dropping it ends it, and not the recording.
pub struct Watcher {
    watch_options: SharedOptions,
    recording: Arc<RecordingState>,
    thread: Option<JoinHandle<Option<Capture>>>,
}

impl Watcher {
    pub fn start(
        recording: &Recording,
        watch_options: WatchOptions,
        mut publish: impl FnMut(Update) + Send + 'static,
    ) -> Self {
        let watch_options = Arc::new(Mutex::new(Some(watch_options)));
        let (own, shared) = (watch_options.clone(), recording.shared.clone());
        let ring = (recording.ring).map(|it| Ring::new(shared.parts.clone(), &recording.path, it));
        let thread = std::thread::spawn(move || {
            let (mut seats, mut ring) = (Seats::default(), ring);
            let follow = || loop {
                if let WatchOutcome::Ended(whole) =
                    watch(&shared, &own, &mut seats, ring.as_mut(), &mut publish)?
                {
                    return Ok(whole.map(|whole| *whole));
                }
            };
            // One core, so that the game beside us keeps the others.
            let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build();
            let outcome: Result<_> = pool
                .map_err(Into::into)
                .and_then(|pool| pool.install(follow));
            outcome.unwrap_or_else(|error| {
                shared.tell(format!(
                    "The live view has stopped: {error:#}. The capture goes on."
                ));
                None
            })
        });
        Self {
            watch_options,
            recording: recording.shared.clone(),
            thread: Some(thread),
        }
    }

    /// Another profile has all read again, so that no finding of the old one stays.
    pub fn wish(&self, watch_options: WatchOptions) {
        *lock(&self.watch_options) = Some(watch_options);
        self.recording.change(|status| status.nudges += 1);
    }

    /// Returns when the recording has ended, and its last packet was analysed. A ring's files no longer hold all its
    /// packets, so for a ring it returns the whole capture.
    pub fn finish(mut self) -> Option<Capture> {
        self.thread.take()?.join().ok()?
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        *lock(&self.watch_options) = None;
        self.recording.change(|status| status.nudges += 1);
    }
}

enum WatchOutcome {
    /// With the whole capture, for a ring.
    Ended(Option<Box<Capture>>),
    OptionsChanged,
}

/// The user's keys, and those that came in the feed.
fn keys(watch_options: &WatchOptions, recording: &RecordingState) -> Keys {
    let from_logs = Keys::read(&watch_options.key_logs).unwrap_or_else(|error| {
        recording.tell(format!("The key log is not used: {error:#}."));
        Keys::default()
    });
    from_logs.and(&recording.status().keys)
}

/// One reading of the recording, from its start.
fn watch(
    recording: &RecordingState,
    newest_options: &SharedOptions,
    seats: &mut Seats,
    ring: Option<&mut Ring>,
    publish: &mut dyn FnMut(Update),
) -> Result<WatchOutcome> {
    let status = recording.wait(None, |status| status.len > 0 || status.ending.is_some());
    let Some(watch_options) = lock(newest_options).clone().filter(|_| status.len > 0) else {
        return Ok(WatchOutcome::Ended(None));
    };
    let options = LoadOptions {
        as_captured: watch_options.as_captured,
        decoder_settings: watch_options.profile.decoder_settings.clone(),
        keys: keys(&watch_options, recording),
        first_bytes: None,
    };
    let pass = RefCell::new(Pass {
        clock: LiveClock::default(),
        tracker: Tracker::new(
            &options,
            Excerpt {
                keeps_all: ring.is_some(),
                ..watch_options.excerpt()
            },
        ),
        monitor: Monitor::default(),
        facts: CaptureMetadata::default(),
        unseen: None,
        judged: None,
        last_packet_came: status.last_growth,
        have_options_changed: false,
        recording,
        newest_options,
        watch_options,
        seats,
        ring,
        publish,
    });
    let facts = formats::follow(
        recording.parts.clone(),
        status.len,
        &|len, facts| pass.borrow_mut().catch_up(len, facts),
        &mut |batch| pass.borrow_mut().take(batch),
    );
    let pass = pass.into_inner();
    Ok(match facts {
        _ if pass.have_options_changed => WatchOutcome::OptionsChanged,
        Ok(facts) if pass.ring.is_some() => {
            WatchOutcome::Ended(Some(Box::new(pass.tracker.into_whole(&facts)?)))
        }
        Ok(_) | Err(formats::ReadError::Cancelled(_)) => WatchOutcome::Ended(None),
        Err(error) => return Err(error.into()),
    })
}

struct Pass<'a> {
    recording: &'a RecordingState,
    newest_options: &'a SharedOptions,
    watch_options: WatchOptions,
    clock: LiveClock,
    tracker: Tracker<'a>,
    monitor: Monitor,
    facts: CaptureMetadata,
    /// The packets that no update has shown: the time of the first, and how many.
    unseen: Option<(Nanos, usize)>,
    last_packet_came: Instant,
    have_options_changed: bool,
    /// The last analysis whose rules were slow, and when it was made.
    judged: Option<(Analysis, Instant)>,
    ring: Option<&'a mut Ring>,
    seats: &'a mut Seats,
    publish: &'a mut dyn FnMut(Update),
}

impl Pass<'_> {
    /// Takes the newest options, and fails if this reading is no longer wanted.
    fn take_newest_options(&mut self) -> Result<(), Cancelled> {
        let watch_options = lock(self.newest_options).clone().ok_or(Cancelled)?;
        if !watch_options.judges_like(&self.watch_options) {
            self.have_options_changed = true;
            return Err(Cancelled);
        }
        self.watch_options = watch_options;
        Ok(())
    }

    fn take(&mut self, batch: Batch) -> Result<(), Cancelled> {
        self.take_newest_options()?;
        let mended = self.clock.take(batch);
        self.take_in_order(&mended);
        Ok(())
    }

    fn take_in_order(&mut self, batch: &Batch) {
        let excerpt = self.watch_options.excerpt();
        let mut frames = &batch.frames[..];
        while let Some(next) = frames.first() {
            let (since, count) = self.unseen.unwrap_or((next.time, 0));
            let due = since.saturating_add(excerpt.length / LEAST_LOOKS as Nanos);
            if next.time >= due || count >= excerpt.most_packets / LEAST_LOOKS {
                self.update(UpdateReason::Behind(self.tracker.clock(next.time)));
                continue;
            }
            // After a long silence, the second that it began in must be told before it leaves the excerpt.
            if self.unseen.is_none()
                && self
                    .monitor
                    .is_left_behind(self.tracker.clock(next.time), excerpt.least_length)
            {
                self.update(UpdateReason::Behind(self.tracker.clock(next.time)));
            }
            let (now, later) = frames.split_at(frames.partition_point(|frame| frame.time < due));
            self.tracker.take(&batch.part(now));
            self.facts.frames += now.len() as u64;
            self.unseen = Some((since, count + now.len()));
            if let Some(ring) = &mut self.ring {
                for frame in now {
                    ring.note(frame.offset, self.tracker.clock(frame.time));
                }
            }
            frames = later;
        }
    }

    /// All of the first `len` bytes have been taken. Returns once there are more.
    fn catch_up(&mut self, len: u64, facts: &CaptureMetadata) -> Option<u64> {
        self.facts.format = facts.format;
        let known = self.facts.socket_owners.len();
        let new_owners = facts.socket_owners.iter().skip(known).cloned();
        self.facts.socket_owners.extend(new_owners);
        self.facts.fates.extend_from_slice(
            facts
                .fates
                .get(self.facts.fates.len()..)
                .unwrap_or_default(),
        );
        let mut occasion = UpdateReason::CaughtUp;
        loop {
            let before = self.recording.status();
            self.take_newest_options().ok()?;
            if before.ending.is_some() {
                if before.len <= len {
                    self.update(UpdateReason::End);
                }
                return Some(before.len).filter(|&more| more > len);
            }
            let cost = self.update(occasion);
            self.recording
                .wait(Some((cost / 2).max(LEAST_REST)), |status| {
                    status.ending.is_some()
                });
            let has_news = |status: &Status| {
                status.len > len || status.ending.is_some() || status.nudges != before.nudges
            };
            let status = self.recording.wait(
                (occasion != UpdateReason::Silence).then_some(SILENCE),
                has_news,
            );
            if status.len > len {
                self.last_packet_came = status.last_growth;
                return Some(status.len);
            }
            if !has_news(&status) {
                occasion = UpdateReason::Silence;
            }
        }
    }

    /// Returns what it cost.
    fn update(&mut self, occasion: UpdateReason) -> Duration {
        let started = Instant::now();
        if matches!(occasion, UpdateReason::Silence | UpdateReason::End) {
            let held = self.clock.flush();
            self.take_in_order(&held);
        }
        self.unseen = None;
        if self.facts.frames > 0 {
            match self.analyse(occasion, started) {
                Ok(update) => (self.publish)(update),
                Err(error) => self
                    .recording
                    .tell(format!("The live view is behind: {error:#}.")),
            }
        }
        started.elapsed()
    }

    fn analyse(&mut self, occasion: UpdateReason, started: Instant) -> Result<Update> {
        let (watch_options, progress) = (&self.watch_options, &Progress::default());
        let keys = || keys(watch_options, self.recording);
        let mut capture = self.tracker.newest(&self.facts, &keys)?;
        let status = self.recording.status();
        capture.keys.are_given |= status.keys.are_given;
        capture.set_gap(status.gap);
        capture.name.clone_from(&watch_options.name);
        capture.seats = self.seats.clone();
        let study = Study::of(capture, watch_options.profile.clone(), progress)?;
        study.game.keep_seats(&study.capture, self.seats);

        // A filter may name a player who has not joined yet. Until then it leaves nothing to judge.
        let earlier = self
            .judged
            .take()
            .filter(|it| occasion == UpdateReason::CaughtUp && it.1.elapsed() < BETWEEN_SLOW_RULES);
        let filtered = study
            .show(&watch_options.filter, progress)
            .and_then(|shown| {
                let measured = study.measure(None, shown);
                let measured = match &earlier {
                    Some(earlier) => match measured.judged_as(&earlier.0) {
                        Ok(analysis) => {
                            self.judged = Some(earlier.clone());
                            return Ok(analysis);
                        }
                        Err(measured) => measured,
                    },
                    None => measured,
                };
                let started = Instant::now();
                measured.judged(progress).inspect(|it| {
                    self.judged =
                        (started.elapsed() > SLOW_RULES).then(|| (it.clone(), Instant::now()))
                })
            });
        let misfit = filtered
            .is_err()
            .then_some("the filter names a host that has not been seen");
        let mut analysis = filtered.or_else(|_| {
            study.analyse(Some(TimeRange::new(END_OF_TIME, END_OF_TIME)), "", progress)
        })?;
        if !watch_options.includes_private {
            analysis = analysis.without_private();
        }
        let viewed = Some(&watch_options.view_filter)
            .filter(|filter| !filter.is_empty())
            .map(|filter| {
                let viewed = study.analyse(None, filter, progress);
                (
                    filter.clone(),
                    viewed.map(Arc::new).map_err(|error| error.to_string()),
                )
            });
        if let Some(ring) = &mut self.ring {
            let news = ring
                .turn(
                    &analysis,
                    watch_options.fail_on,
                    occasion == UpdateReason::End,
                )
                .unwrap_or_else(|error| vec![format!("The ring cannot move a part: {error}.")]);
            news.into_iter().for_each(|it| self.recording.tell(it));
        }
        let (standing, seconds) = self
            .monitor
            .take(&analysis, watch_options.fail_on, occasion);
        Ok(Update {
            analysis: Arc::new(analysis),
            viewed,
            standing: LiveSummary {
                doubt: misfit.or(standing.doubt),
                ..standing
            },
            seconds,
            is_behind: matches!(occasion, UpdateReason::Behind(_)),
            last_packet_came: self.last_packet_came,
            cost: started.elapsed(),
        })
    }
}
