//! Reading files at an offset.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use positioned_io::ReadAt;

/// Bytes in memory that several owners share.
pub(super) type SharedBytes = Arc<dyn ReadAt + Send + Sync>;

/// A file on disk. A ring buffer can have more parts than a process may hold open.
pub(super) enum DiskFile {
    Open(File),
    OpenedForEachRead(PathBuf),
}

impl DiskFile {
    pub(super) fn metadata(&self) -> io::Result<std::fs::Metadata> {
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
        read_file_at(
            &self.file,
            self.start + at.min(self.len),
            &mut buffer[..len],
        )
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
