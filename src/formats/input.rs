//! A sliding window on one file. Reading in chunks, unlike mapping, survives a file that shrinks.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use positioned_io::ReadAt;

use super::disk::{SharedBytes, read_as_much};
use super::{Buffer, CaptureMetadata, MAX_RECORD_BYTES, ReadStop};
use crate::base::progress::Cancelled;

/// Large enough that handing one to the next thread costs little, and small enough to stay in the processor's cache.
const CHUNK_BYTES: usize = 768 << 10;

/// A part of the file that is in memory.
#[derive(Clone, Default)]
pub(super) struct FileWindow {
    pub at: u64,
    pub bytes: Buffer,
}

impl FileWindow {
    #[inline]
    pub(super) fn holds(&self, at: u64, end: u64) -> bool {
        at >= self.at && end <= self.at + self.bytes.len() as u64
    }
}

/// Is told the length that has been read, waits, and returns a greater one. `None` ends the reading.
pub(super) type WaitForGrowth<'a> = &'a dyn Fn(u64, &CaptureMetadata) -> Option<u64>;

/// The file that a format's reader reads, through a sliding window.
pub(super) struct Input<'a> {
    pub growth: Option<WaitForGrowth<'a>>,
    file: SharedBytes,
    pub len: u64,
    window: FileWindow,
    /// The same window, for the [`super::Output`]. So frames go on in the buffer that they were read into.
    pub lent: Rc<RefCell<FileWindow>>,
    /// Earlier buffers, oldest first, to be filled again once nobody else holds them.
    used: VecDeque<Buffer>,
    report: &'a dyn Fn(f64) -> Result<(), Cancelled>,
}

impl<'a> Input<'a> {
    pub(super) fn new(
        file: SharedBytes,
        len: u64,
        report: &'a dyn Fn(f64) -> Result<(), Cancelled>,
    ) -> Self {
        Self {
            file,
            len,
            growth: None,
            window: FileWindow::default(),
            lent: Rc::default(),
            used: VecDeque::new(),
            report,
        }
    }

    /// The bytes at `at`: `len` of them, or fewer where the file ends.
    #[inline]
    pub(super) fn up_to(&mut self, at: u64, len: usize) -> Result<&[u8], ReadStop> {
        let at = at.min(self.len);
        let end = at.saturating_add(len as u64).min(self.len);
        if !self.window.holds(at, end) || len > MAX_RECORD_BYTES {
            self.slide(at, len)?;
        }
        let start = (at - self.window.at) as usize;
        Ok(crate::base::bytes::within(
            &self.window.bytes,
            start..start.saturating_add(len),
        ))
    }

    #[inline]
    pub(super) fn exactly(&mut self, at: u64, len: usize) -> Result<&[u8], ReadStop> {
        let bytes = self.up_to(at, len)?;
        if bytes.len() == len {
            Ok(bytes)
        } else {
            Err(ReadStop::CutShort)
        }
    }

    #[inline]
    pub(super) fn array<const N: usize>(&mut self, at: u64) -> Result<[u8; N], ReadStop> {
        self.up_to(at, N)?
            .try_into()
            .map_err(|_| ReadStop::CutShort)
    }

    /// The whole file as a stream.
    pub(super) fn stream(&self) -> impl std::io::Read + '_ {
        std::io::Read::take(
            positioned_io::Cursor::new(&*self.file as &dyn ReadAt),
            self.len,
        )
    }

    pub(super) fn report(&self, at: u64) -> Result<(), Cancelled> {
        (self.report)((at as f64 / self.len as f64).min(1.0))
    }

    #[cold]
    fn slide(&mut self, at: u64, len: usize) -> Result<(), ReadStop> {
        if len > MAX_RECORD_BYTES {
            return Err(ReadStop::Damaged);
        }
        let is_sequential = at.abs_diff(self.window.at) <= 2 * CHUNK_BYTES as u64;
        self.report(if is_sequential { at } else { 0 })?;
        let wanted = if is_sequential {
            len.max(CHUNK_BYTES)
        } else {
            len
        };
        let free = self
            .used
            .pop_front_if(|buffer| Arc::strong_count(buffer) == 1);
        let mut bytes = free.and_then(Arc::into_inner).unwrap_or_default();
        bytes.resize((wanted as u64).min(self.len.saturating_sub(at)) as usize, 0);
        let filled = read_as_much(&*self.file, at, &mut bytes)?;
        bytes.truncate(filled);
        self.window = FileWindow {
            at,
            bytes: Arc::new(bytes),
        };
        self.used.push_back(self.window.bytes.clone());
        self.lent.replace(self.window.clone());
        Ok(())
    }
}
