//! The bytes of an open capture, read again on demand.

use std::io;
use std::sync::Arc;

use positioned_io::ReadAt;

pub type Bytes = Arc<dyn ReadAt + Send + Sync>;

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
            let read = part.map(|part| &self.parts[part]).and_then(|(base, file)| {
                let next_base = self.parts.iter().map(|(base, _)| *base).find(|next| next > base);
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
