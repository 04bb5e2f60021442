//! How far a recording is, as the feed's thread tells the others.

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::base::show;
use crate::base::units::Nanos;
use crate::formats::{RecordingParts, Spool};
use crate::transports::encrypted::Keys;

/// Why a recording ended.
#[derive(Clone, Debug, PartialEq)]
pub enum CaptureEnding {
    /// We were asked to, or nothing came for the time that was allowed.
    Stopped,
    /// The pipe's writer was done.
    Closed,
    /// In words for the user. All that came before is in the file.
    Fault(String),
}

/// How far a recording is.
#[derive(Clone)]
pub struct Status {
    /// How much of the file can be followed.
    pub len: u64,
    pub packets: u64,
    /// The capture tool is capturing.
    pub is_ready: bool,
    /// When a packet last came. A quiet ring goes on making files, which are no growth.
    pub last_growth: Instant,
    /// Why packets are missing, if any are.
    pub gap: Option<String>,
    /// The TLS secrets that came in the feed. They are kept out of the file.
    pub keys: Keys,
    /// What went wrong without ending the recording, for the user. Each is here once.
    pub notices: Arc<Vec<String>>,
    /// That of the last packet, since 1970.
    pub(super) last_time: Option<Nanos>,
    pub(super) has_feed_ended: bool,
    pub ending: Option<CaptureEnding>,
    /// The followed files, if they still hold all that was recorded.
    pub originals: Option<Vec<PathBuf>>,
    /// Rises whenever a watcher has another reason to wake.
    pub(super) nudges: u64,
    pub is_stopping: bool,
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What the feed's thread shares with the others.
pub(super) struct RecordingState {
    pub parts: Arc<RecordingParts>,
    spool: Mutex<Spool>,
    status: Mutex<Status>,
    changed: Condvar,
}

impl RecordingState {
    pub(super) fn new(spool: Spool) -> Self {
        let status = Status {
            len: 0,
            packets: 0,
            is_ready: false,
            last_growth: Instant::now(),
            gap: None,
            keys: Keys::default(),
            notices: Arc::default(),
            last_time: None,
            has_feed_ended: false,
            ending: None,
            originals: None,
            nudges: 0,
            is_stopping: false,
        };
        Self {
            parts: spool.parts(),
            spool: Mutex::new(spool),
            status: Mutex::new(status),
            changed: Condvar::new(),
        }
    }

    pub(super) fn change(&self, change: impl FnOnce(&mut Status)) {
        change(&mut lock(&self.status));
        self.changed.notify_all();
    }

    pub(super) fn status(&self) -> Status {
        lock(&self.status).clone()
    }

    /// Returns the status once it passes the test, or when the time is up.
    pub(super) fn wait(&self, longest: Option<Duration>, test: impl Fn(&Status) -> bool) -> Status {
        let (status, waits) = (lock(&self.status), |status: &mut Status| !test(status));
        match longest {
            Some(longest) => self
                .changed
                .wait_timeout_while(status, longest, waits)
                .unwrap_or_else(PoisonError::into_inner)
                .0
                .clone(),
            None => self
                .changed
                .wait_while(status, waits)
                .unwrap_or_else(PoisonError::into_inner)
                .clone(),
        }
    }

    /// Nothing is written once the recording has ended, since its file may be being read whole.
    pub(super) fn write(
        &self,
        write: impl FnOnce(&mut Spool) -> Result<(), String>,
    ) -> Result<(), String> {
        let mut spool = lock(&self.spool);
        if lock(&self.status).ending.is_some() {
            return Err("the recording has ended".to_owned());
        }
        let outcome = write(&mut spool);
        self.change(|status| status.follow(&mut spool));
        outcome
    }

    pub(super) fn has_half_a_record(&self) -> bool {
        lock(&self.spool).has_half_a_record()
    }

    pub(super) fn note_gap(&self, reason: &str) {
        let note = |spool: &mut Spool| {
            spool.note_gap(reason);
            Ok(())
        };
        self.write(note).ok();
    }

    /// The stream has ended by itself, so half a record means that the rest is missing.
    pub(super) fn end_stream(&self, reason_if_cut: &str) -> Result<(), String> {
        self.write(|spool| {
            if !spool.end_stream()? {
                spool.note_gap(reason_if_cut);
            }
            Ok(())
        })
    }

    pub(super) fn tell(&self, notice: String) {
        let notice = show::inert(&notice);
        if !self.status().notices.contains(&notice) {
            self.change(|status| Arc::make_mut(&mut status.notices).push(notice));
        }
    }

    /// Copies until the reader has no more for now. Returns how many bytes that was.
    pub(super) fn copy(&self, reader: &mut dyn Read, buffer: &mut [u8]) -> Result<u64, String> {
        let mut total = 0;
        loop {
            let len = match reader.read(buffer) {
                Ok(0) => return Ok(total),
                Ok(len) => len,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(format!("reading failed ({error})")),
            };
            total += len as u64;
            self.write(|spool| spool.take(&buffer[..len]))?;
            self.change(|status| status.is_ready = true);
        }
    }

    /// The first ending stands.
    pub(super) fn end(&self, outcome: Result<CaptureEnding, String>) {
        let mut spool = lock(&self.spool);
        if self.status().ending.is_some() {
            return;
        }
        let outcome = outcome
            .and_then(|ending| spool.end_stream().map(|_| ending))
            .map_err(|cause| show::inert(cause.trim_end_matches('.')));
        if let Err(cause) = &outcome {
            spool.note_gap(cause);
        }
        spool.finish();
        let ending = outcome.unwrap_or_else(|cause| {
            CaptureEnding::Fault(match spool.packets() {
                0 => format!("cannot capture: {cause}"),
                packets => format!(
                    "the capture stopped: {cause}. All before that is kept ({})",
                    show::counted(packets, "packet")
                ),
            })
        });
        self.change(|status| {
            status.follow(&mut spool);
            status.ending = Some(ending);
        });
    }
}

impl Status {
    fn follow(&mut self, spool: &mut Spool) {
        if spool.packets() > self.packets || spool.waits_for_end() {
            self.last_growth = Instant::now();
        }
        self.len = spool.followable_len();
        self.packets = spool.packets();
        self.last_time = spool.last_time();
        self.gap = spool.gap().map(str::to_owned);
        if let log @ [_, ..] = &spool.take_key_log()[..] {
            self.keys.add(&String::from_utf8_lossy(log));
        }
    }
}

/// Enough for a few milliseconds of the fastest feed, in one write.
pub(super) const PIECE_BYTES: usize = 256 << 10;
