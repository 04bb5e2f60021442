//! CommView NCFX: a 20-byte general header, a radio header, then the frame.

use super::damage::{self, PlausibleRecord};
use super::{FileFormat, Input, LinkType, Output, ReadStop, Record, ncf};
use crate::base::bytes::{le16, le32};
use crate::base::units::Nanos;

pub(super) const FORMAT: FileFormat = FileFormat {
    name: "ncfx",
    recognise,
    read,
};

const HEADER_LEN: usize = 20;
const RADIO_HEADER_LEN: usize = 20;
const BAD_CHECKSUM: u16 = 1;

struct NcfxHeader {
    record_len: usize,
    time: Nanos,
    is_wifi: bool,
}

fn header(bytes: &[u8]) -> Option<NcfxHeader> {
    let bytes: &[u8; HEADER_LEN] = bytes.first_chunk()?;
    let (record_len, medium) = (le32(bytes, 0)? as usize, bytes[15]);
    (record_len >= HEADER_LEN && medium <= 1).then_some(NcfxHeader {
        record_len,
        time: ncf::time(&bytes[4..])?,
        is_wifi: medium == 1,
    })
}

fn recognise(head: &[u8]) -> bool {
    ncf::records_chain(head, HEADER_LEN, |bytes| Some(header(bytes)?.record_len))
}

fn read(input: &mut Input, output: &mut Output) -> Result<(), ReadStop> {
    output.facts.lacks_zone = true;
    let plausible = |bytes: &[u8]| {
        header(bytes).map(|header| PlausibleRecord {
            len: header.record_len as u64,
            time: Some(header.time),
        })
    };
    damage::read_records(input, output, 0, plausible, read_record).map(drop)
}

fn read_record(input: &mut Input, output: &mut Output, at: u64) -> Result<Option<u64>, ReadStop> {
    let header = header(input.exactly(at, HEADER_LEN)?).ok_or(ReadStop::Damaged)?;
    let body = &input.exactly(at, header.record_len)?[HEADER_LEN..];
    let link_type = match le16(body, 2) {
        _ if !header.is_wifi => LinkType::ETHERNET,
        Some(status) if status & BAD_CHECKSUM != 0 => LinkType::UNKNOWN,
        _ => LinkType::WIFI,
    };
    // The vendor calls the radio header mandatory, and Wireshark expects none on Ethernet.
    // Its length, then four zero bytes for status and band, cannot be a real destination MAC.
    let has_radio = header.is_wifi || body.starts_with(&[RADIO_HEADER_LEN as u8, 0, 0, 0, 0, 0]);
    let radio_len = le16(body, 0).filter(|_| has_radio).map_or(0, usize::from);
    let frame = body.get(radio_len..).ok_or(ReadStop::Damaged)?;
    let record = Record::whole(Some(header.time), link_type);
    output.frame(record, at + (HEADER_LEN + radio_len) as u64, frame)?;
    Ok(Some(at + header.record_len as u64))
}
