//! pcap, in both byte orders and precisions, and the "modified" variant.

use byteorder::{BigEndian, ByteOrder, LittleEndian};
use pcap_file::pcap::RawPcapPacket;

use super::damage::{self, PlausibleRecord};
use super::{FileFormat, Input, LinkType, Output, ReadStop, Record, USUAL_LONGEST_FRAME};
use crate::base::bytes::{be32, le32};
use crate::base::units::{END_OF_TIME, MICROSECOND, Nanos, SECOND};

pub(super) const FORMAT: FileFormat = FileFormat {
    name: "pcap",
    recognise,
    read,
};

const MICROSECONDS: u32 = 0xa1b2_c3d4;
const NANOSECONDS: u32 = 0xa1b2_3c4d;
const MODIFIED: u32 = 0xa1b2_cd34;

fn is_magic(magic: Option<u32>) -> bool {
    matches!(magic, Some(MICROSECONDS | NANOSECONDS | MODIFIED))
}

fn recognise(head: &[u8]) -> bool {
    is_magic(le32(head, 0)) || is_magic(be32(head, 0))
}

pub(super) fn word(bytes: &[u8], at: usize, is_little_endian: bool) -> Option<u32> {
    if is_little_endian {
        le32(bytes, at)
    } else {
        be32(bytes, at)
    }
}

/// What a file's header says about its records.
#[derive(Clone, Copy)]
pub(super) struct PcapLayout {
    pub is_little_endian: bool,
    pub header_len: usize,
    pub link_type: LinkType,
    tick: Nanos,
}

impl PcapLayout {
    pub(super) fn of(header: &[u8; 24]) -> Self {
        let is_little_endian = is_magic(le32(header, 0));
        let word = |at| word(header, at, is_little_endian).unwrap_or(0);
        Self {
            is_little_endian,
            header_len: if word(0) == MODIFIED { 24 } else { 16 },
            // The upper bits only announce a frame check sequence.
            link_type: LinkType(word(20) as u16),
            tick: if word(0) == NANOSECONDS {
                1
            } else {
                MICROSECOND
            },
        }
    }

    #[inline]
    pub(super) fn time(self, seconds: u32, fraction: u32) -> Nanos {
        (Nanos::from(seconds) * SECOND + Nanos::from(fraction) * self.tick).min(END_OF_TIME)
    }

    /// The record that starts with `head`, if that keeps to the usual limits.
    pub(super) fn plausible(self, head: &[u8]) -> Option<PlausibleRecord> {
        if self.is_little_endian {
            self.plausible_in::<LittleEndian>(head)
        } else {
            self.plausible_in::<BigEndian>(head)
        }
    }

    #[inline]
    fn plausible_in<B: ByteOrder>(self, head: &[u8]) -> Option<PlausibleRecord> {
        let head: &[u8; 16] = head.first_chunk()?;
        let (seconds, fraction) = (B::read_u32(head), B::read_u32(&head[4..]));
        let (stored_len, wire_len) = (B::read_u32(&head[8..]), B::read_u32(&head[12..]));
        let makes_sense = (1..=wire_len).contains(&stored_len)
            && wire_len <= USUAL_LONGEST_FRAME
            && Nanos::from(fraction) * self.tick <= SECOND;
        makes_sense.then(|| PlausibleRecord {
            len: self.header_len as u64 + u64::from(stored_len),
            time: Some(self.time(seconds, fraction)),
        })
    }
}

fn read(input: &mut Input, output: &mut Output) -> Result<(), ReadStop> {
    let layout = PcapLayout::of(&input.array(0)?);
    if layout.is_little_endian {
        read_records::<LittleEndian>(layout, input, output)
    } else {
        read_records::<BigEndian>(layout, input, output)
    }
}

fn read_records<B: ByteOrder>(
    layout: PcapLayout,
    input: &mut Input,
    output: &mut Output,
) -> Result<(), ReadStop> {
    let PcapLayout {
        header_len,
        link_type,
        ..
    } = layout;
    let time = |seconds: u32, fraction: u32| layout.time(seconds, fraction);
    let plausible = |head: &[u8]| layout.plausible_in::<B>(head);
    // Real files break every one of those limits now and then, so an odd record is believed if it leads to another.
    let is_framed = |head: &[u8]| {
        let head: &[u8; 16] = head.first_chunk()?;
        let (stored_len, wire_len) = (B::read_u32(&head[8..]), B::read_u32(&head[12..]));
        (stored_len | wire_len != 0 && stored_len as usize <= super::MAX_RECORD_BYTES).then(|| {
            PlausibleRecord {
                len: header_len as u64 + u64::from(stored_len),
                time: Some(time(B::read_u32(head), 0)),
            }
        })
    };
    let read_record = |input: &mut Input, output: &mut Output, at: u64| {
        let head: [u8; 16] = input.array(at)?;
        let len = header_len + B::read_u32(&head[8..]) as usize;
        if plausible(&head).is_none() && !damage::records_chain(input, at, &is_framed)? {
            return Err(ReadStop::Damaged);
        }
        let bytes = input.exactly(at, len)?;
        // The raw form, because real files break the limits that the typed one enforces.
        let (_, packet) = RawPcapPacket::from_slice::<B>(bytes).map_err(|_| ReadStop::CutShort)?;
        let time = Some(time(packet.ts_sec, packet.ts_frac));
        let record = Record {
            time,
            link_type,
            interface: 0,
            wire_len: packet.orig_len,
        };
        output.frame(record, at + header_len as u64, &bytes[header_len..])?;
        Ok(Some(at + len as u64))
    };
    damage::read_records(input, output, 24, plausible, read_record).map(drop)
}
