//! A sliding window on one file. Reading in chunks, unlike mapping, survives a file that shrinks.

use positioned_io::ReadAt;

use super::store::{Bytes, read_as_much};
use super::{MAX_RECORD_BYTES, Stop};
use crate::progress::Cancelled;

/// Small enough to stay in the processor's cache between the read and the decode.
const CHUNK_BYTES: usize = 256 << 10;

pub struct Input<'a> {
    file: Bytes,
    pub len: u64,
    window: Vec<u8>,
    window_at: u64,
    report: &'a dyn Fn(f64) -> Result<(), Cancelled>,
}

impl<'a> Input<'a> {
    pub fn new(file: Bytes, len: u64, report: &'a dyn Fn(f64) -> Result<(), Cancelled>) -> Self {
        Self { file, len, window: Vec::new(), window_at: 0, report }
    }

    /// The bytes at `at`: `len` of them, or fewer where the file ends.
    #[inline]
    pub fn up_to(&mut self, at: u64, len: usize) -> Result<&[u8], Stop> {
        let at = at.min(self.len);
        let end = at.saturating_add(len as u64).min(self.len);
        if at < self.window_at || end > self.window_at + self.window.len() as u64 || len > MAX_RECORD_BYTES {
            self.slide(at, len)?;
        }
        let start = (at - self.window_at) as usize;
        Ok(crate::units::bytes::within(&self.window, start..start.saturating_add(len)))
    }

    #[inline]
    pub fn exactly(&mut self, at: u64, len: usize) -> Result<&[u8], Stop> {
        let bytes = self.up_to(at, len)?;
        if bytes.len() == len { Ok(bytes) } else { Err(Stop::CutShort) }
    }

    #[inline]
    pub fn array<const N: usize>(&mut self, at: u64) -> Result<[u8; N], Stop> {
        self.up_to(at, N)?.try_into().map_err(|_| Stop::CutShort)
    }

    /// The whole file as a stream.
    pub fn stream(&self) -> impl std::io::Read + '_ {
        positioned_io::Cursor::new(&*self.file as &dyn ReadAt)
    }

    pub fn report(&self, at: u64) -> Result<(), Cancelled> {
        (self.report)((at as f64 / self.len as f64).min(1.0))
    }

    #[cold]
    fn slide(&mut self, at: u64, len: usize) -> Result<(), Stop> {
        if len > MAX_RECORD_BYTES {
            return Err(Stop::Damaged);
        }
        let is_sequential = at.abs_diff(self.window_at) <= 2 * CHUNK_BYTES as u64;
        self.report(if is_sequential { at } else { 0 })?;
        let wanted = if is_sequential { len.max(CHUNK_BYTES) } else { len };
        self.window.resize((wanted as u64).min(self.len.saturating_sub(at)) as usize, 0);
        let filled = read_as_much(&*self.file, at, &mut self.window)?;
        self.window.truncate(filled);
        self.window_at = at;
        Ok(())
    }
}
