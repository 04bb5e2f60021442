//! The files that a recording is written to: one, or for a ring, a new part every few seconds.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use positioned_io::ReadAt;

use super::disk::DiskFile;

/// One file of a recording.
#[derive(Clone)]
pub struct RecordingPart {
    pub path: PathBuf,
    /// The offset of its first byte, were all parts laid end to end.
    pub start: u64,
}

/// A recording's files as its reader sees them: end to end, with the oldest perhaps deleted.
#[derive(Default)]
pub struct RecordingParts(Mutex<PartList>);

#[derive(Default)]
struct PartList {
    parts: VecDeque<RecordingPart>,
    /// The part that was last read, by its start. A ring has more parts than a process may hold open.
    open: Option<(u64, Arc<DiskFile>)>,
}

impl RecordingParts {
    fn listing(&self) -> MutexGuard<'_, PartList> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Those that are on disk, oldest first.
    pub fn list(&self) -> Vec<RecordingPart> {
        self.listing().parts.iter().cloned().collect()
    }

    pub fn delete_oldest(&self) -> io::Result<()> {
        let mut listing = self.listing();
        listing.open = None;
        let oldest = listing.parts.pop_front();
        oldest.map_or(Ok(()), |part| std::fs::remove_file(part.path))
    }

    /// The file that holds this offset, with its start.
    fn file_at(&self, at: u64) -> io::Result<(u64, Arc<DiskFile>)> {
        let mut listing = self.listing();
        let position = listing.parts.partition_point(|part| part.start <= at);
        let part = &listing.parts[position.checked_sub(1).ok_or(io::ErrorKind::NotFound)?];
        if let Some(open) = listing.open.as_ref().filter(|open| open.0 == part.start) {
            return Ok(open.clone());
        }
        let open = (
            part.start,
            Arc::new(DiskFile::Open(File::open(&part.path)?)),
        );
        Ok(listing.open.insert(open).clone())
    }
}

impl ReadAt for RecordingParts {
    fn read_at(&self, at: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let (start, file) = self.file_at(at)?;
        file.read_at(at - start, buffer)
    }
}

/// The writer of a recording's newest part.
pub struct PartWriter {
    pub(super) parts: Arc<RecordingParts>,
    file: File,
    /// For a ring: the name that its parts are numbered after, and the newest one's number.
    ring: Option<(PathBuf, u32)>,
    start: u64,
    /// Of all parts together.
    pub(super) len: u64,
}

/// `soak.00007.pcapng`, so that `soak.*.pcapng` opens what a crash leaves.
fn ring_part(name: &Path, number: u32) -> PathBuf {
    name.with_extension(format!("{number:05}.pcapng"))
}

impl PartWriter {
    /// All goes into `file`, which is empty and lies at `path`.
    pub fn single(file: File, path: &Path) -> Self {
        let parts = Arc::new(RecordingParts::default());
        let path = path.to_owned();
        parts
            .listing()
            .parts
            .push_back(RecordingPart { path, start: 0 });
        Self {
            parts,
            file,
            ring: None,
            start: 0,
            len: 0,
        }
    }

    /// The parts lie beside `name`.
    pub fn ring(name: &Path) -> io::Result<Self> {
        let first = ring_part(name, 1);
        Ok(Self {
            ring: Some((name.to_owned(), 1)),
            ..Self::single(File::create_new(&first)?, &first)
        })
    }

    pub(super) fn is_ring(&self) -> bool {
        self.ring.is_some()
    }

    pub(super) fn is_part_empty(&self) -> bool {
        self.len == self.start
    }

    /// After an error, the part is as it was before.
    pub(super) fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if let Err(error) = self.file.write_all(bytes) {
            self.file.set_len(self.len - self.start).ok();
            return Err(error);
        }
        self.len += bytes.len() as u64;
        Ok(())
    }

    /// Replaces bytes of the newest part, which works on a full disk too.
    pub(super) fn overwrite(&mut self, at: u64, bytes: &[u8]) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(at))?;
        self.file.write_all(bytes)?;
        self.file.seek(SeekFrom::End(0)).map(drop)
    }

    /// Goes on to a ring's next part. `last_words` may still change the old one, once the new one exists.
    pub(super) fn begin_part(
        &mut self,
        last_words: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> io::Result<()> {
        let Some((name, number)) = &mut self.ring else {
            return Ok(());
        };
        *number += 1;
        let path = ring_part(name, *number);
        let file = File::create_new(&path)?;
        last_words(self)?;
        (self.file, self.start) = (file, self.len);
        let start = self.start;
        self.parts
            .listing()
            .parts
            .push_back(RecordingPart { path, start });
        Ok(())
    }
}
