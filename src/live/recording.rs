//! Copies a feed to disk as it comes, and tells others how far it is.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result};

use super::ring;
use super::status::{CaptureEnding, PIECE_BYTES, RecordingState, Status};
use super::tail::Tail;
use super::tool::{CaptureProcess, CaptureRequest, Tool};
use crate::base::units::Nanos;
use crate::formats::{PartWriter, Spool};

/// Where a live capture's packets come from.
pub enum LiveSource {
    Pipe(Box<dyn Read + Send>),
    /// A file that grows, after the earlier parts of its ring buffer.
    Files(Vec<PathBuf>),
    Interface(Tool, CaptureRequest),
    Relay(crate::relay::Relay),
}

/// A feed that is being copied to disk. Dropping it stops it.
pub struct Recording {
    pub path: PathBuf,
    /// For a ring, how much of the newest time stays on disk. Its file is empty until [`Recording::join_ring`].
    pub ring: Option<Nanos>,
    pub(super) shared: Arc<RecordingState>,
    /// A read from a pipe cannot be interrupted, so its thread is not waited for.
    is_pipe: bool,
}

impl Recording {
    /// Makes the file, which must be new.
    pub fn start(feed: LiveSource, path: &Path, ring: Option<Nanos>) -> Result<Self> {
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

    pub fn start_into(feed: LiveSource, mut spool: Spool, path: &Path) -> Result<Self> {
        if matches!(feed, LiveSource::Files(_)) {
            spool.expect_unfinished();
        }
        let shared = Arc::new(RecordingState::new(spool));
        let is_pipe = matches!(feed, LiveSource::Pipe(_));
        type Work = Box<dyn FnOnce(&RecordingState) -> Result<CaptureEnding, String> + Send>;
        let work: Work = match feed {
            LiveSource::Pipe(mut pipe) => Box::new(move |shared| {
                shared.copy(&mut pipe, &mut vec![0; PIECE_BYTES])?;
                shared.end_stream("the pipe closed in the middle of a packet")?;
                Ok(CaptureEnding::Closed)
            }),
            LiveSource::Files(paths) => {
                let tail = Tail::open(paths)?;
                Box::new(move |shared| tail.run(shared))
            }
            LiveSource::Relay(relay) => Box::new(move |shared| {
                shared.change(|status| status.is_ready = true);
                let write = |blocks: &[u8], gap: Option<&str>| match (blocks, gap) {
                    ([], None) => Ok(()),
                    _ => shared.write(|spool| {
                        gap.inspect(|it| spool.note_gap(it));
                        spool.take(blocks)
                    }),
                };
                relay
                    .run(|| shared.status().is_stopping, write)
                    .map(|()| CaptureEnding::Stopped)
            }),
            LiveSource::Interface(tool, request) => {
                let running = CaptureProcess::start(tool, request)?;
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
            self.shared.end(Ok(CaptureEnding::Stopped));
        }
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.stop();
    }
}
