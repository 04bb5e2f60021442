//! CommView NCF: no file header, and a 24-byte header before each frame.

use std::io::Read;

use super::damage::{self, PlausibleRecord};
use super::{FileFormat, Input, LinkType, Output, ReadStop, Record, wall_clock};
use crate::base::bytes::{array, le16, le32};
use crate::base::units::Nanos;

pub(super) const FORMAT: FileFormat = FileFormat {
    name: "ncf",
    recognise,
    read,
};

const HEADER_LEN: usize = 24;
const BAD_CHECKSUM: u8 = 0x20;
const COMPRESSED: u8 = 0x40;

struct NcfHeader {
    stored_len: usize,
    unpacked_len: usize,
    time: Nanos,
    flags: u8,
}

fn header(bytes: &[u8]) -> Option<NcfHeader> {
    let bytes: &[u8; HEADER_LEN] = bytes.first_chunk()?;
    let (version, flags) = (bytes[4], bytes[16]);
    (version == 0 && flags & 0x0f <= 2).then_some(NcfHeader {
        stored_len: le16(bytes, 0)?.into(),
        unpacked_len: le16(bytes, 2)?.into(),
        time: time(&bytes[5..])?,
        flags,
    })
}

/// The date and time that NCF and NCFX share: year, five bytes from month to second, and microseconds.
pub(super) fn time(bytes: &[u8]) -> Option<Nanos> {
    let year = le16(bytes, 0).filter(|year| (1970..2116).contains(year))?;
    wall_clock(
        year,
        array(bytes, 2)?,
        le32(bytes, 7).filter(|&micros| micros <= 1_000_000)?,
    )
}

/// With no magic number to go by, the first records must lead one to the next.
pub(super) fn records_chain(
    mut head: &[u8],
    header_len: usize,
    record_len: fn(&[u8]) -> Option<usize>,
) -> bool {
    for index in 0..3 {
        if head.len() < header_len {
            return index > 0;
        }
        let Some(len) = record_len(head) else {
            return false;
        };
        head = head.get(len..).unwrap_or_default();
    }
    true
}

fn recognise(head: &[u8]) -> bool {
    records_chain(head, HEADER_LEN, |bytes| {
        Some(HEADER_LEN + header(bytes)?.stored_len)
    })
}

fn read(input: &mut Input, output: &mut Output) -> Result<(), ReadStop> {
    output.facts.lacks_zone = true;
    let plausible = |bytes: &[u8]| {
        header(bytes).map(|header| PlausibleRecord {
            len: (HEADER_LEN + header.stored_len) as u64,
            time: Some(header.time),
        })
    };
    damage::read_records(input, output, 0, plausible, read_record).map(drop)
}

fn read_record(input: &mut Input, output: &mut Output, at: u64) -> Result<Option<u64>, ReadStop> {
    let header = header(input.exactly(at, HEADER_LEN)?).ok_or(ReadStop::Damaged)?;
    let at = at + HEADER_LEN as u64;
    let body = input.exactly(at, header.stored_len)?;
    let link_type = match header.flags & 0x0f {
        _ if header.flags & BAD_CHECKSUM != 0 => LinkType::UNKNOWN,
        0 => LinkType::ETHERNET,
        1 => LinkType::WIFI,
        _ => LinkType::TOKEN_RING,
    };
    let record = |link_type| Record::whole(Some(header.time), link_type);
    if header.flags & COMPRESSED == 0 {
        output.frame(record(link_type), at, body)?;
    } else if let Some(frame) = inflate(body, header.unpacked_len) {
        output.decoded_frame(record(link_type), &frame)?;
    } else {
        output.lose(at, header.stored_len as u64);
        output.frame(record(LinkType::UNKNOWN), at, body)?;
    }
    Ok(Some(at + header.stored_len as u64))
}

/// The vendor does not say whether the stream has a zlib header, so both are tried against the stated length.
fn inflate(body: &[u8], len: usize) -> Option<Vec<u8>> {
    let unpack = |stream: &mut dyn Read| {
        let mut frame = Vec::new();
        (stream.take(len as u64 + 1).read_to_end(&mut frame).ok()? == len).then_some(frame)
    };
    unpack(&mut flate2::bufread::ZlibDecoder::new(body))
        .or_else(|| unpack(&mut flate2::bufread::DeflateDecoder::new(body)))
}
