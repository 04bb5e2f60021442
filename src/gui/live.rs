//! A live capture as the window holds it.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;

use super::action::Opening;
use super::jobs::{Jobs, Task};
use crate::analysis::{Analysis, Study};
use crate::base::units::{MILLISECOND, Nanos};
use crate::formats::CaptureSource;
use crate::ingest::{self, LoadOptions};
use crate::live::{LiveSource, Recording, TempRecording, Update, WatchOptions, Watcher};
use crate::transports::encrypted::Keys;

/// A live capture that is running.
pub(super) struct Live {
    pub recording: Recording,
    pub kept: TempRecording,
    /// What its session and its annotations go by.
    pub opening: Opening,
    /// "Capturing on eth0".
    pub activity: String,
    /// It follows a file that another program keeps.
    pub is_copy: bool,
    /// Whether the view moves with it.
    pub is_following: bool,
    pub update: Option<Arc<Update>>,
    /// Where the range starts that the next key press ends.
    pub open_range: Option<Nanos>,
    pub shows_monitor: bool,
    /// Reads all that was captured so far, for a paused view.
    pub history: Option<Task<Analysis>>,
    /// The newest update. The monitor draws it even while the main window is hidden.
    pub newest: Newest,
    /// How many of the recording's notices have been shown.
    pub notices_shown: usize,
    watch_options: WatchOptions,
    watcher: Watcher,
}

/// The latest update of a live capture, shared between threads.
#[derive(Clone, Default)]
pub(super) struct Newest(Arc<Mutex<Option<Arc<Update>>>>);

impl Newest {
    pub(super) fn get(&self) -> Option<Arc<Update>> {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    /// The capture's time now, which in a stall is later than its last packet.
    pub(super) fn now(&self) -> Option<Nanos> {
        let update = self.get()?;
        Some(
            update.standing.now / MILLISECOND * MILLISECOND
                + update.last_packet_came.elapsed().as_millis() as Nanos * MILLISECOND,
        )
    }
}

pub(super) fn monitor_id() -> egui::ViewportId {
    egui::ViewportId::from_hash_of("monitor")
}

/// "eth0 2027-01-02 14.05.pcapng".
fn file_name(source: &str) -> String {
    /// Windows calls an interface by a long id.
    const LONGEST: usize = 24;
    let source: String = source
        .chars()
        .filter(|letter| letter.is_alphanumeric() || "-_".contains(*letter))
        .take(LONGEST)
        .collect();
    format!(
        "{source} {}.pcapng",
        jiff::ZonedDateTime::now().strftime("%Y-%m-%d %H.%M")
    )
}

impl Live {
    /// `watch_options` is given the opening and the capture's name.
    pub(super) fn start(
        feed: LiveSource,
        root: &std::path::Path,
        ctx: &egui::Context,
        watch_options: impl FnOnce(&Opening, String) -> Result<WatchOptions>,
    ) -> Result<Self> {
        let (name, activity, followed) = match &feed {
            LiveSource::Pipe(_) => (file_name("pipe"), "Reading the pipe".to_owned(), None),
            LiveSource::Interface(_, request) => (
                file_name(&request.interface),
                format!(
                    "Capturing on {}",
                    crate::base::show::inert(&request.interface)
                ),
                None,
            ),
            LiveSource::Relay(relay) => (
                file_name("relay"),
                format!("Relaying on {}", relay.control().address),
                None,
            ),
            LiveSource::Files(paths) => (
                file_name("copy"),
                "Following the file as it grows".to_owned(),
                Some(paths.clone()),
            ),
        };
        let kept = TempRecording::create(root, &name)?;
        let is_copy = followed.is_some();
        let paths = followed.unwrap_or_else(|| vec![kept.path.clone()]);
        let name = CaptureSource::Path(paths[0].clone()).name();
        let opening = Opening::Files(paths);
        let (watch_options, recording) =
            match watch_options(&opening, name).and_then(|watch_options| {
                Ok((watch_options, Recording::start(feed, &kept.path, None)?))
            }) {
                Ok(started) => started,
                Err(error) => {
                    kept.discard();
                    return Err(error);
                }
            };
        let newest = Newest::default();
        let (slot, own_ctx) = (newest.clone(), ctx.clone());
        let watcher = Watcher::start(&recording, watch_options.clone(), move |update| {
            if !update.is_behind {
                *slot.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new(update));
                own_ctx.request_repaint_of(egui::ViewportId::ROOT);
                own_ctx.request_repaint_of(monitor_id());
            }
        });
        let (told, ctx) = (ctx.clone(), ctx.clone());
        recording.on_notice(move |_| told.request_repaint_of(egui::ViewportId::ROOT));
        recording.on_end(move || ctx.request_repaint_of(egui::ViewportId::ROOT));
        Ok(Self {
            recording,
            kept,
            opening,
            activity,
            is_copy,
            is_following: true,
            update: None,
            open_range: None,
            shows_monitor: false,
            history: None,
            newest,
            notices_shown: 0,
            watch_options,
            watcher,
        })
    }

    pub(super) fn wish(
        &mut self,
        profile: &Arc<crate::profile::Profile>,
        view_filter: &str,
        key_logs: &[std::path::PathBuf],
    ) {
        let watch_options = &mut self.watch_options;
        if !Arc::ptr_eq(&watch_options.profile, profile)
            || watch_options.view_filter != view_filter
            || watch_options.key_logs != key_logs
        {
            watch_options.profile = profile.clone();
            watch_options.view_filter = view_filter.to_owned();
            watch_options.key_logs = key_logs.to_vec();
            self.watcher.wish(watch_options.clone());
        }
    }

    /// Holds the view still, and widens it from the newest minute to all that was captured.
    pub(super) fn pause(&mut self, profile: Arc<crate::profile::Profile>, jobs: &Jobs) {
        self.is_following = false;
        let path = self.recording.path.clone();
        let status = self.recording.status();
        let watch_options = self.watch_options.clone();
        let seats = self
            .update
            .as_ref()
            .map(|update| update.analysis.capture().seats.clone())
            .unwrap_or_default();
        self.history = Some(jobs.spawn("Reading all so far", move |progress| {
            let options = LoadOptions {
                as_captured: false,
                keys: Keys::read(&watch_options.key_logs)
                    .unwrap_or_default()
                    .and(&status.keys),
                decoder_settings: profile.decoder_settings.clone(),
                first_bytes: Some(status.len),
            };
            let mut capture = ingest::load(&[CaptureSource::Path(path)], &options, progress)?;
            capture.name = watch_options.name;
            capture.seats = seats;
            capture.origin = crate::capture::CaptureOrigin::Files;
            capture.set_gap(status.gap);
            capture.index_packets();
            Study::of(capture, profile, progress)?.analyse(None, "", progress)
        }));
    }
}
