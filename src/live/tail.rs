//! Reads a file as another program writes it, and goes on to its ring buffer's next part.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use same_file::Handle;

use super::status::{CaptureEnding, PIECE_BYTES, RecordingState};
use crate::base::units::Nanos;
use crate::formats::{self, NextPart, RingFinder};

/// Asking is the one way that works on every file system, network shares included. It costs a few system calls.
const POLL: Duration = Duration::from_millis(50);
/// So much of what was last read is compared with the file again. It holds some packets' times, which differ after a
/// lap of the ring even if their bytes do not.
const CHECKED_BYTES: usize = 4096;

const LAPPED: &str = "a part of the ring buffer was overwritten or removed before it was read. Give it more or larger files";

struct TailedFile {
    path: PathBuf,
    file: Handle,
    read: u64,
    last_bytes: Vec<u8>,
    /// The time of its first packet when it was chosen as the next part.
    expected_start: Option<Nanos>,
    is_rewritten: bool,
}

impl TailedFile {
    fn open(path: PathBuf, expected_start: Option<Nanos>) -> Result<Self> {
        let open = || {
            ensure!(path.exists(), "there is no such file");
            ensure!(path.is_file(), "it is not a file");
            Ok(Handle::from_file(File::open(&path)?)?)
        };
        let file = open().with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self {
            path,
            file,
            read: 0,
            last_bytes: Vec::new(),
            expected_start,
            is_rewritten: false,
        })
    }

    fn still_holds_what_was_read(&mut self) -> io::Result<bool> {
        let (file, mut now) = (self.file.as_file_mut(), Vec::new());
        let len = self.last_bytes.len() as u64;
        file.seek(io::SeekFrom::Start(self.read - len))?;
        file.take(len).read_to_end(&mut now)?;
        let expected = self.expected_start.take();
        Ok(now == self.last_bytes
            && expected.is_none_or(|start| formats::first_time(&self.path) == Some(start))
            && !Handle::from_path(&self.path).is_ok_and(|now| now != self.file))
    }
}

/// It ends where the file does, or once that has been written anew.
impl Read for TailedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.as_file().seek(io::SeekFrom::Start(self.read))?;
        let len = self.file.as_file().read(buffer)?;
        // Asked after the read, so that no byte of the next lap is handed on.
        self.is_rewritten |= !self.still_holds_what_was_read()?;
        if self.is_rewritten {
            return Ok(0);
        }
        self.read += len as u64;
        self.last_bytes
            .extend(&buffer[len.saturating_sub(CHECKED_BYTES)..len]);
        let surplus = self.last_bytes.len().saturating_sub(CHECKED_BYTES);
        self.last_bytes.drain(..surplus);
        Ok(len)
    }
}

/// A reader of a file that another program is writing.
pub(super) struct Tail {
    part: TailedFile,
    /// The parts that were named after it.
    named: VecDeque<PathBuf>,
    /// Each earlier part, with its length.
    finished: Vec<(PathBuf, u64)>,
    finder: RingFinder,
}

impl Tail {
    pub(super) fn open(paths: Vec<PathBuf>) -> Result<Self> {
        let mut named = VecDeque::from(paths);
        let part = TailedFile::open(named.pop_front().unwrap_or_default(), None)?;
        Ok(Self {
            part,
            named,
            finished: Vec::new(),
            finder: RingFinder::default(),
        })
    }

    pub(super) fn run(mut self, shared: &RecordingState) -> Result<CaptureEnding, String> {
        let mut buffer = vec![0; PIECE_BYTES];
        // Its start must be known before the tool can remove it.
        self.finder.start(&self.part.path);
        loop {
            let is_stopping = shared.status().is_stopping;
            shared.copy(&mut self.part, &mut buffer)?;
            let next = self.next_part(shared.status().last_time)?;
            // The tool finishes a part before it starts the next, and may have done both just now.
            if next.is_some() && shared.copy(&mut self.part, &mut buffer)? > 0 {
                continue;
            }
            match next {
                Some(NextPart::Continues(path)) if !self.part.is_rewritten => {
                    self.go_on(path, shared)?;
                    continue;
                }
                Some(NextPart::Continues(_)) => continue,
                Some(NextPart::AfterGap(path)) => {
                    shared.note_gap(LAPPED);
                    self.go_on(path, shared)?;
                    continue;
                }
                Some(NextPart::Unrelated(path)) => shared.tell(format!(
                    "{} is left out: its packets do not continue those of {}.",
                    path.display(),
                    self.part.path.display()
                )),
                None => {}
            }
            if is_stopping {
                break;
            }
            shared.wait(Some(POLL), |status| status.is_stopping);
        }
        // A tool that buffers leaves half a packet too, until it has more.
        if shared.has_half_a_record() && is_disk_full(&self.part.path) {
            shared.note_gap("the capture tool's disk is full");
        }
        self.finished.push((self.part.path, self.part.read));
        let paths: Vec<PathBuf> = self.finished.iter().map(|(path, _)| path.clone()).collect();
        let is_intact = paths.iter().collect::<foldhash::HashSet<_>>().len() == paths.len()
            && self
                .finished
                .iter()
                .all(|(path, read)| len_of(path) >= Some(*read));
        shared.change(|status| {
            status.originals = (is_intact && status.gap.is_none()).then_some(paths)
        });
        Ok(CaptureEnding::Stopped)
    }

    fn next_part(&mut self, last_time: Option<Nanos>) -> Result<Option<NextPart>, String> {
        let path = &self.part.path;
        if self.part.is_rewritten {
            let next = self.finder.after_lap(path, last_time);
            let next = next.ok_or_else(|| format!("{} was cut or written anew", path.display()))?;
            return Ok(Some(NextPart::AfterGap(next)));
        }
        let named = self.named.front().cloned().map(NextPart::Continues);
        Ok(named.or_else(|| self.finder.next(path, last_time)))
    }

    fn go_on(&mut self, path: PathBuf, shared: &RecordingState) -> Result<(), String> {
        shared.end_stream("a part of the capture ends in the middle of a packet")?;
        let is_named = self.named.pop_front_if(|named| *named == path).is_some();
        let start = self.finder.known_start(&path).filter(|_| !is_named);
        let next = TailedFile::open(path, start).map_err(|error| format!("{error:#}"))?;
        let done = std::mem::replace(&mut self.part, next);
        self.finished.push((done.path, done.read));
        Ok(())
    }
}

fn is_disk_full(file: &Path) -> bool {
    /// More than a tool's last write may have left free.
    static PROBE: [u8; 1 << 16] = [1; _];
    let folder = std::path::absolute(file).map(|file| file.with_file_name(""));
    let written = folder
        .and_then(tempfile::tempfile_in)
        .and_then(|mut probe| probe.write_all(&PROBE));
    written.is_err_and(|it| {
        matches!(
            it.kind(),
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
        )
    })
}

fn len_of(path: &Path) -> Option<u64> {
    Some(path.metadata().ok()?.len())
}

/// A check on whether a file that was opened as finished is still being written.
pub struct GrowthCheck {
    path: PathBuf,
    len: u64,
    last_time: Option<Nanos>,
    finder: RingFinder,
}

impl GrowthCheck {
    /// `len` is how much of it was read, and `last_time` that of its last packet. `None` for a file that cannot be
    /// followed, or whose next part is already there.
    pub fn of(path: &Path, len: u64, last_time: Option<Nanos>) -> Option<Self> {
        let mut growth = Self {
            path: path.to_owned(),
            len,
            last_time,
            finder: RingFinder::default(),
        };
        (path.is_file() && formats::is_followable(path) && !growth.has_next_part())
            .then_some(growth)
    }

    fn has_next_part(&mut self) -> bool {
        let next = self.finder.next(&self.path, self.last_time);
        next.is_some_and(|next| !matches!(next, NextPart::Unrelated(_)))
    }

    pub fn has_come(&mut self) -> bool {
        len_of(&self.path) > Some(self.len) || self.has_next_part()
    }
}
