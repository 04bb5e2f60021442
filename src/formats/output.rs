//! Where a format's reader puts its frames.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use super::unpack::Opened;
use super::{Facts, FileFacts, Frame, MAX_PACKETS, MAX_UNPACKED_BYTES, Record, Stop, Store, unpack};
use crate::units::show;

pub struct Output<'a> {
    take: &'a mut dyn FnMut(Frame),
    pub facts: Facts,
    store: Store,
    file_base: u64,
    file_end: u64,
    /// The number of the last frame.
    pub number: u32,
    spill: Option<BufWriter<File>>,
    spilled: u64,
}

impl<'a> Output<'a> {
    pub fn new(take: &'a mut dyn FnMut(Frame)) -> Self {
        let (facts, store) = Default::default();
        Self { take, facts, store, file_base: 0, file_end: 0, number: 0, spill: None, spilled: 0 }
    }

    pub fn begin_file(&mut self, format: &'static str, name: String, opened: &Opened) -> Result<(), Stop> {
        let (file, len) = (opened.bytes.clone(), opened.len);
        self.facts.files.push(FileFacts { name, len, first_number: self.number + 1, ..FileFacts::default() });
        self.store.watched.extend(opened.watch.clone());
        self.facts.format = if [format, ""].contains(&self.facts.format) { format } else { "mixed" };
        self.file_base = self.file_end;
        self.file_end += len;
        if self.file_end > Store::SPILL_AT {
            return Err(Stop::Refused(format!("the limit for one capture is {} GiB", Store::SPILL_AT >> 30)));
        }
        self.store.parts.push((self.file_base, file));
        Ok(())
    }

    /// A frame whose bytes stand at `at` in the file.
    #[inline]
    pub fn frame(&mut self, record: Record, at: u64, bytes: &[u8]) -> Result<(), Stop> {
        self.hand_out(record, self.file_base + at, bytes)
    }

    /// A frame that the file holds only in compressed or encoded form.
    pub fn decoded_frame(&mut self, record: Record, bytes: &[u8]) -> Result<(), Stop> {
        let spill = match &mut self.spill {
            Some(spill) => spill,
            none => none.insert(BufWriter::new(tempfile::tempfile().map_err(unpack::in_temporary)?)),
        };
        spill.write_all(bytes).map_err(unpack::in_temporary)?;
        let offset = Store::SPILL_AT + self.spilled;
        self.spilled += bytes.len() as u64;
        if self.spilled > MAX_UNPACKED_BYTES {
            return Err(unpack::too_large());
        }
        self.hand_out(record, offset, bytes)
    }

    /// So many bytes of the current file, from `at` on, could not be read.
    pub fn lose(&mut self, at: u64, bytes: u64) {
        if let Some(file) = self.facts.files.last_mut() {
            file.lost_bytes += bytes;
            file.first_damage.get_or_insert(at);
            file.lost_tail = if at + bytes >= file.len { bytes } else { 0 };
        }
    }

    /// A record that is no packet but takes a number in Wireshark.
    pub fn skip_number(&mut self) {
        self.number = (self.number + 1).min(MAX_PACKETS);
        self.facts.other_records += 1;
    }

    #[inline(always)]
    fn hand_out(&mut self, mut record: Record, offset: u64, bytes: &[u8]) -> Result<(), Stop> {
        if self.number == MAX_PACKETS {
            let limit = show::count(MAX_PACKETS);
            return Err(Stop::Refused(format!("the limit is {limit} packets. Split the capture with `editcap -c`")));
        }
        self.number += 1;
        self.facts.frames += 1;
        record.wire_len = record.wire_len.max(bytes.len() as u32);
        (self.take)(Frame { record, number: self.number, offset, bytes });
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<(Store, Facts)> {
        if let Some(spill) = self.spill {
            self.store.parts.push((Store::SPILL_AT, Arc::new(spill.into_inner()?)));
        }
        Ok((self.store, self.facts))
    }
}
