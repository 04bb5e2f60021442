//! The bytes of an open capture, read again on demand.

use super::disk::SharedBytes;
use super::watch::Watch;

/// Every file of a capture, end to end in one range of offsets.
#[derive(Clone, Default)]
pub struct Store {
    /// Each file with the offset of its first byte, in order.
    parts: Vec<(u64, SharedBytes)>,
    /// Those that are read in place, and not from a copy of our own.
    pub(super) watched: Vec<Watch>,
}

/// Stretches of the files, in the order asked for. One that can no longer be read is empty.
pub struct ByteRanges {
    pub bytes: Vec<u8>,
    pub ranges: Vec<std::ops::Range<usize>>,
}

impl ByteRanges {
    #[inline]
    pub fn get(&self, position: usize) -> &[u8] {
        &self.bytes[self.ranges[position].clone()]
    }
}

impl Store {
    /// Frames that their file holds only in encoded form are spilled to a temporary file, from this offset on.
    pub(super) const SPILL_AT: u64 = 1 << 39;

    pub(super) fn add(&mut self, base: u64, file: SharedBytes) {
        let position = self.parts.partition_point(|(other, _)| *other <= base);
        self.parts.insert(position, (base, file));
    }

    /// Reads many stretches, each an offset and a length, in as few calls as pay.
    pub fn gather(&self, stretches: impl Iterator<Item = (u64, u32)>) -> ByteRanges {
        /// Reading across a gap up to this long is cheaper than another system call.
        const MAX_SKIPPED: u64 = 2048;
        let mut wanted: Vec<_> = stretches
            .zip(0..)
            .map(|((offset, len), position)| (offset, offset + u64::from(len), position))
            .collect();
        let mut ranges = vec![0..0; wanted.len()];
        wanted.retain(|(start, end, _)| end > start);
        wanted.sort_unstable();
        let mut bytes = Vec::new();
        for run in wanted.chunk_by(|earlier, later| later.0 <= earlier.1 + MAX_SKIPPED) {
            let run_start = run[0].0;
            let run_end = run
                .iter()
                .map(|&(_, end, _)| end)
                .max()
                .unwrap_or(run_start);
            let filled = bytes.len();
            bytes.resize(filled + (run_end - run_start) as usize, 0);
            if self.read(run_start, &mut bytes[filled..]) {
                for &(start, end, position) in run {
                    ranges[position] =
                        filled + (start - run_start) as usize..filled + (end - run_start) as usize;
                }
            }
        }
        ByteRanges { bytes, ranges }
    }

    /// Whether a file no longer holds what was read from it.
    pub fn has_changed(&self) -> bool {
        self.watched.iter().any(|watch| watch.has_changed())
    }

    /// Fills `buffer` from `offset`. What the file no longer holds reads as zeros, and gives `false`.
    pub fn read(&self, mut offset: u64, mut buffer: &mut [u8]) -> bool {
        while !buffer.is_empty() {
            let part = self
                .parts
                .partition_point(|(base, _)| *base <= offset)
                .checked_sub(1);
            let read = part.and_then(|part| {
                let (base, file) = &self.parts[part];
                let next_base = self.parts.get(part + 1).map(|(next, _)| *next);
                let len = next_base.map_or(buffer.len(), |next| {
                    (next - offset).min(buffer.len() as u64) as usize
                });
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
