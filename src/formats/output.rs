//! Where a format's reader puts its frames.

use std::cell::RefCell;
use std::fs::File;
use std::io::Write;
use std::rc::Rc;
use std::sync::Arc;

use super::disk::DiskFile;
use super::input::{FileWindow, Input};
use super::unpack::OpenedSource;
use super::{
    Batch, CaptureMetadata, CapturedFrame, FileMetadata, MAX_PACKETS, MAX_UNPACKED_BYTES, ReadStop,
    Record, Store, unpack,
};
use crate::base::progress::Cancelled;
use crate::base::show;
use crate::base::units::Nanos;

/// A batch is handed on once it spans so many bytes of frames, and a new buffer is due anyway.
const BATCH_BYTES: usize = 200 << 10;
/// The buffer of each batch that holds its decoded frames.
const DECODED: u32 = 0;

/// What is given each batch as it is read.
pub type Take<'a> = &'a mut dyn FnMut(Batch) -> Result<(), Cancelled>;

/// Where a format's reader puts its frames, which go on in batches.
pub(super) struct Output<'a> {
    take: Take<'a>,
    pub facts: CaptureMetadata,
    pub store: Arc<Store>,
    file_base: u64,
    file_end: u64,
    /// The number of the last frame.
    pub number: u32,
    last_time: Nanos,
    batch: Batch,
    batch_bytes: usize,
    /// The batch's last buffer, and the reader's newest.
    window: FileWindow,
    lent: Rc<RefCell<FileWindow>>,
    decoded: Vec<u8>,
    spill: Option<File>,
    spilled: u64,
}

impl<'a> Output<'a> {
    pub(super) fn new(take: Take<'a>) -> Self {
        Self {
            take,
            facts: CaptureMetadata::default(),
            store: Arc::default(),
            file_base: 0,
            file_end: 0,
            number: 0,
            last_time: 0,
            batch: Batch {
                buffers: vec![Arc::default()],
                ..Batch::default()
            },
            batch_bytes: 0,
            window: FileWindow::default(),
            lent: Rc::default(),
            decoded: Vec::new(),
            spill: None,
            spilled: 0,
        }
    }

    pub(super) fn begin_file(
        &mut self,
        format: &'static str,
        name: String,
        opened: &OpenedSource,
        input: &Input,
    ) -> Result<(), ReadStop> {
        let len = opened.len;
        self.facts.files.push(FileMetadata {
            name,
            len,
            first_number: self.number + 1,
            ..FileMetadata::default()
        });
        self.facts.format = if [format, ""].contains(&self.facts.format) {
            format
        } else {
            "mixed"
        };
        self.file_base = self.file_end;
        self.file_end += len;
        if self.file_end > Store::SPILL_AT {
            return Err(ReadStop::Refused(format!(
                "the limit for one capture is {} GiB",
                Store::SPILL_AT >> 30
            )));
        }
        let store = Arc::make_mut(&mut self.store);
        store.watched.extend(opened.watch.clone());
        store.add(self.file_base, opened.bytes.clone());
        self.window = FileWindow::default();
        self.lent = input.lent.clone();
        Ok(())
    }

    /// A frame whose bytes stand at `at` in the file, and were the last to be read.
    #[inline(always)]
    pub(super) fn frame(&mut self, record: Record, at: u64, bytes: &[u8]) -> Result<(), ReadStop> {
        if !self.window.holds(at, at + bytes.len() as u64) {
            self.next_window()?;
        }
        let buffer = self.batch.buffers.len() as u32 - 1;
        self.add(
            record,
            self.file_base + at,
            buffer,
            (at - self.window.at) as usize,
            bytes.len(),
        )
    }

    #[cold]
    fn next_window(&mut self) -> Result<(), ReadStop> {
        if self.batch_bytes >= BATCH_BYTES {
            self.flush()?;
        }
        self.window = self.lent.borrow().clone();
        self.batch.buffers.push(self.window.bytes.clone());
        Ok(())
    }

    /// A frame that the file holds only in compressed or encoded form.
    pub(super) fn decoded_frame(&mut self, record: Record, bytes: &[u8]) -> Result<(), ReadStop> {
        if self.batch_bytes >= BATCH_BYTES {
            self.flush()?;
        }
        let at = self.decoded.len();
        self.decoded.extend_from_slice(bytes);
        self.add(
            record,
            Store::SPILL_AT + self.spilled + at as u64,
            DECODED,
            at,
            bytes.len(),
        )
    }

    /// So many bytes of the current file, from `at` on, could not be read.
    pub(super) fn lose(&mut self, at: u64, bytes: u64) {
        if let Some(file) = self.facts.files.last_mut() {
            file.lost_bytes += bytes;
            file.first_damage.get_or_insert(at);
            file.lost_tail = if at + bytes >= file.len { bytes } else { 0 };
        }
    }

    /// A record that is no packet but takes a number in Wireshark.
    pub(super) fn skip_number(&mut self) {
        self.number = (self.number + 1).min(MAX_PACKETS);
        self.facts.other_records += 1;
    }

    #[inline(always)]
    fn add(
        &mut self,
        record: Record,
        offset: u64,
        buffer: u32,
        at: usize,
        len: usize,
    ) -> Result<(), ReadStop> {
        if self.number == MAX_PACKETS {
            return Err(too_many_packets());
        }
        self.number += 1;
        self.last_time = record.time.unwrap_or(self.last_time);
        self.batch_bytes += len + size_of::<CapturedFrame>();
        self.batch.frames.push(CapturedFrame {
            time: self.last_time,
            offset,
            number: self.number,
            wire_len: record.wire_len.max(len as u32),
            stored_len: len as u32,
            at: at as u32,
            buffer,
            link_type: record.link_type,
            interface: record.interface as u8,
            is_timed: record.time.is_some(),
        });
        Ok(())
    }

    /// Hands on the frames so far.
    pub(super) fn flush(&mut self) -> Result<(), ReadStop> {
        self.spill_decoded()?;
        let next = Batch {
            frames: Vec::with_capacity(self.batch.frames.len() * 9 / 8),
            buffers: vec![Arc::default()],
            ..Batch::default()
        };
        let mut batch = std::mem::replace(&mut self.batch, next);
        batch.buffers[DECODED as usize] = Arc::new(std::mem::take(&mut self.decoded));
        batch.store = self.store.clone();
        self.facts.frames += batch.frames.len() as u64;
        self.batch_bytes = 0;
        self.window = FileWindow::default();
        if !batch.frames.is_empty() {
            (self.take)(batch)?;
        }
        Ok(())
    }

    fn spill_decoded(&mut self) -> Result<(), ReadStop> {
        if self.decoded.is_empty() {
            return Ok(());
        }
        let mut spill = match &self.spill {
            Some(spill) => spill,
            None => {
                let file = tempfile::tempfile().map_err(unpack::in_temporary)?;
                Arc::make_mut(&mut self.store)
                    .add(Store::SPILL_AT, Arc::new(DiskFile::Open(file.try_clone()?)));
                self.spill.insert(file)
            }
        };
        // On Windows, a read at an offset moves the position that both handles share.
        std::io::Seek::seek(&mut spill, std::io::SeekFrom::Start(self.spilled))?;
        spill
            .write_all(&self.decoded)
            .map_err(unpack::in_temporary)?;
        self.spilled += self.decoded.len() as u64;
        if self.spilled > MAX_UNPACKED_BYTES {
            Err(unpack::too_large())
        } else {
            Ok(())
        }
    }
}

#[cold]
fn too_many_packets() -> ReadStop {
    ReadStop::Refused(format!(
        "the limit is {} packets. Split the capture with `editcap -c`",
        show::count(MAX_PACKETS)
    ))
}
