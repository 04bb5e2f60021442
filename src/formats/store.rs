//! The bytes of an open capture, read again on demand.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use positioned_io::ReadAt;

pub type Bytes = Arc<dyn ReadAt + Send + Sync>;

/// A file on disk. A ring buffer can have more parts than a process may hold open.
pub(super) enum DiskFile {
    Open(File),
    OpenedForEachRead(PathBuf),
}

impl DiskFile {
    pub fn metadata(&self) -> io::Result<std::fs::Metadata> {
        match self {
            Self::Open(file) => file.metadata(),
            Self::OpenedForEachRead(path) => path.metadata(),
        }
    }
}

/// Not the crate's own reading of a `File`, which on Windows maps and unmaps it at every call.
fn read_file_at(file: &File, at: u64, buffer: &mut [u8]) -> io::Result<usize> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::read_at(file, buffer, at);
    #[cfg(windows)]
    return std::os::windows::fs::FileExt::seek_read(file, buffer, at);
}

impl ReadAt for DiskFile {
    fn read_at(&self, at: u64, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Open(file) => read_file_at(file, at, buffer),
            Self::OpenedForEachRead(path) => read_file_at(&File::open(path)?, at, buffer),
        }
    }
}

/// One unpacked source's part of the temporary file that they all share.
pub(super) struct Region {
    pub file: Arc<File>,
    pub start: u64,
    pub len: u64,
}

impl ReadAt for Region {
    fn read_at(&self, at: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.len.saturating_sub(at).min(buffer.len() as u64) as usize;
        read_file_at(&self.file, self.start + at.min(self.len), &mut buffer[..len])
    }
}

/// Every file of a capture, end to end in one range of offsets.
#[derive(Clone, Default)]
pub struct Store {
    /// Each file with the offset of its first byte, in order.
    pub(super) parts: Vec<(u64, Bytes)>,
    /// Those that are read in place, and not from a copy of our own.
    pub(super) watched: Vec<super::watch::Watch>,
}

impl Store {
    /// Frames that their file holds only in encoded form are spilled to a temporary file, from this offset on.
    pub(super) const SPILL_AT: u64 = 1 << 39;

    /// Whether a file no longer holds what was read from it.
    pub fn has_changed(&self) -> bool {
        self.watched.iter().any(|watch| watch.has_changed())
    }

    /// Fills `buffer` from `offset`. What the file no longer holds reads as zeros, and gives `false`.
    pub fn read(&self, mut offset: u64, mut buffer: &mut [u8]) -> bool {
        while !buffer.is_empty() {
            let part = self.parts.partition_point(|(base, _)| *base <= offset).checked_sub(1);
            let read = part.and_then(|part| {
                let (base, file) = &self.parts[part];
                let next_base = self.parts.get(part + 1).map(|(next, _)| *next);
                let len = next_base.map_or(buffer.len(), |next| (next - offset).min(buffer.len() as u64) as usize);
                file.read_at(offset - base, &mut buffer[..len]).ok()
            });
            let Some(read @ 1..) = read else {
                buffer.fill(0);
                return false;
            };
            offset += read as u64;
            buffer = &mut buffer[read..];
        }
        true
    }
}

pub(super) fn read_as_much(file: &dyn ReadAt, at: u64, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match file.read_at(at + filled as u64, &mut buffer[filled..])? {
            0 => break,
            read => filled += read,
        }
    }
    Ok(filled)
}
