//! Copies a feed to disk as it comes, and tells others how far it is.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::ring;
use super::tail::Tail;
use super::tool::{Request, Running, Tool};
use crate::formats::{PartWriter, Parts, Spool};
use crate::transports::encrypted::Keys;
use crate::units::{Nanos, show};

pub enum Feed {
    Pipe(Box<dyn Read + Send>),
    /// A file that grows, after the earlier parts of its ring buffer.
    Files(Vec<PathBuf>),
    Interface(Tool, Request),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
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
    pub ending: Option<Ending>,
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
pub(super) struct Shared {
    pub parts: Arc<Parts>,
    spool: Mutex<Spool>,
    status: Mutex<Status>,
    changed: Condvar,
}

impl Shared {
    pub fn change(&self, change: impl FnOnce(&mut Status)) {
        change(&mut lock(&self.status));
        self.changed.notify_all();
    }

    pub fn status(&self) -> Status {
        lock(&self.status).clone()
    }

    /// Returns the status once it passes the test, or when the time is up.
    pub fn wait(&self, longest: Option<Duration>, test: impl Fn(&Status) -> bool) -> Status {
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
    pub fn write(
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

    pub fn has_half_a_record(&self) -> bool {
        lock(&self.spool).has_half_a_record()
    }

    pub fn note_gap(&self, reason: &str) {
        let note = |spool: &mut Spool| {
            spool.note_gap(reason);
            Ok(())
        };
        self.write(note).ok();
    }

    /// The stream has ended by itself, so half a record means that the rest is missing.
    pub fn end_stream(&self, reason_if_cut: &str) -> Result<(), String> {
        self.write(|spool| {
            if !spool.end_stream()? {
                spool.note_gap(reason_if_cut);
            }
            Ok(())
        })
    }

    pub fn tell(&self, notice: String) {
        let notice = show::inert(&notice);
        if !self.status().notices.contains(&notice) {
            self.change(|status| Arc::make_mut(&mut status.notices).push(notice));
        }
    }

    /// Copies until the reader has no more for now. Returns how many bytes that was.
    pub fn copy(&self, reader: &mut dyn Read, buffer: &mut [u8]) -> Result<u64, String> {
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
    fn end(&self, outcome: Result<Ending, String>) {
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
            Ending::Fault(match spool.packets() {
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

/// A feed that is being copied to disk. Dropping it stops it.
pub struct Recording {
    pub path: PathBuf,
    /// For a ring, how much of the newest time stays on disk. Its file is empty until [`Recording::join_ring`].
    pub ring: Option<Nanos>,
    pub(super) shared: Arc<Shared>,
    /// A read from a pipe cannot be interrupted, so its thread is not waited for.
    is_pipe: bool,
}

impl Recording {
    /// Makes the file, which must be new.
    pub fn start(feed: Feed, path: &Path, ring: Option<Nanos>) -> Result<Self> {
        let file = File::create_new(path)
            .map_err(|error| match error.kind() {
                io::ErrorKind::AlreadyExists => anyhow::anyhow!(
                    "it exists, and wiregrove never overwrites a capture. Choose another name"
                ),
                _ => error.into(),
            })
            .with_context(|| format!("cannot write {}", path.display()))?;
        let files = match ring {
            Some(_) => PartWriter::ring(path),
            None => Ok(PartWriter::single(file, path)),
        };
        let started = files
            .with_context(|| format!("cannot write a ring's parts beside {}", path.display()))
            .and_then(|files| {
                let spool = Spool::new(files);
                let parts = spool.parts();
                Self::start_into(feed, spool, path).inspect_err(|_| drop(parts.delete_oldest()))
            });
        let mut recording = started.inspect_err(|_| drop(std::fs::remove_file(path)))?;
        recording.ring = ring;
        Ok(recording)
    }

    pub fn start_into(feed: Feed, mut spool: Spool, path: &Path) -> Result<Self> {
        if matches!(feed, Feed::Files(_)) {
            spool.expect_unfinished();
        }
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
        let shared = Arc::new(Shared {
            parts: spool.parts(),
            spool: Mutex::new(spool),
            status: Mutex::new(status),
            changed: Condvar::new(),
        });
        let is_pipe = matches!(feed, Feed::Pipe(_));
        type Work = Box<dyn FnOnce(&Shared) -> Result<Ending, String> + Send>;
        let work: Work = match feed {
            Feed::Pipe(mut pipe) => Box::new(move |shared| {
                shared.copy(&mut pipe, &mut vec![0; PIECE_BYTES])?;
                shared.end_stream("the pipe closed in the middle of a packet")?;
                Ok(Ending::Closed)
            }),
            Feed::Files(paths) => {
                let tail = Tail::open(paths)?;
                Box::new(move |shared| tail.run(shared))
            }
            Feed::Interface(tool, request) => {
                let running = Running::start(tool, request)?;
                Box::new(move |shared| running.run(shared))
            }
        };
        let own = shared.clone();
        std::thread::spawn(move || own.end(work(&own)));
        Ok(Self {
            path: path.to_owned(),
            ring: None,
            shared,
            is_pipe,
        })
    }

    pub fn status(&self) -> Status {
        self.shared.status()
    }

    /// Returns once packets are being captured, or the recording is ending.
    pub fn wait_until_ready(&self) -> Status {
        self.shared.wait(None, |status| {
            status.is_ready || status.is_stopping || status.ending.is_some()
        })
    }

    /// Calls back, on another thread, with each notice until the recording ends.
    pub fn on_notice(&self, call: impl Fn(&str) + Send + 'static) -> JoinHandle<usize> {
        let shared = self.shared.clone();
        std::thread::spawn(move || {
            let mut told = 0;
            loop {
                let status = shared.wait(None, |it| it.notices.len() > told || it.ending.is_some());
                status.notices[told..].iter().for_each(|it| call(it));
                told = status.notices.len();
                if status.ending.is_some() {
                    return told;
                }
            }
        })
    }

    /// Calls back, on another thread, when it has ended.
    pub fn on_end(&self, call: impl FnOnce() + Send + 'static) {
        let shared = self.shared.clone();
        std::thread::spawn(move || {
            shared.wait(None, |status| status.ending.is_some());
            call();
        });
    }

    /// Stops it once nothing has come for `idle_exit`.
    pub fn wait_for_end(&self, idle_exit: Option<Duration>) -> Status {
        loop {
            let status = self.status();
            if status.ending.is_some() {
                return status;
            }
            let mut left = idle_exit
                .filter(|_| !status.is_stopping)
                .map(|idle| idle.saturating_sub(status.last_growth.elapsed()));
            if left.take_if(|left| left.is_zero()).is_some() {
                self.stop();
            }
            self.shared.wait(left, |status| status.ending.is_some());
        }
    }

    /// Says, in the recording itself, that it lacks packets for this reason.
    pub fn note_gap(&self, reason: &str) {
        self.shared.note_gap(reason);
    }

    /// Once a ring has ended and been reported on, makes one file of the parts that are left.
    pub fn join_ring(&self) -> Result<()> {
        let join = |_| ring::join_parts(&self.shared.parts, &self.path);
        self.ring.map_or(Ok(()), join).with_context(|| {
            let path = self.path.display();
            format!("cannot move the ring's parts into {path}. The rest of them lie beside it")
        })
    }

    /// Asks it to end, with the packets that are still on their way.
    pub fn stop(&self) {
        self.shared.change(|status| status.is_stopping = true);
        if self.is_pipe {
            self.shared.end(Ok(Ending::Stopped));
        }
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.stop();
    }
}
