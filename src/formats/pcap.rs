//! pcap, in both byte orders and precisions, and the "modified" variant.

use byteorder::{BigEndian, ByteOrder, LittleEndian};
use pcap_file::pcap::RawPcapPacket;

use super::damage::{self, Plausible};
use super::{FileFormat, Input, LinkType, Output, Record, Stop};
use crate::units::bytes::{be32, le32};
use crate::units::{END_OF_TIME, MICROSECOND, Nanos, SECOND};

pub const FORMAT: FileFormat = FileFormat {
    name: "pcap",
    recognise,
    read,
};

const MICROSECONDS: u32 = 0xa1b2_c3d4;
const NANOSECONDS: u32 = 0xa1b2_3c4d;
const MODIFIED: u32 = 0xa1b2_cd34;
/// The largest snap length of tcpdump and dumpcap. Only offload makes longer frames, and seldom.
const USUAL_LONGEST_FRAME: u32 = 262_144;

fn is_magic(magic: Option<u32>) -> bool {
    matches!(magic, Some(MICROSECONDS | NANOSECONDS | MODIFIED))
}

fn recognise(head: &[u8]) -> bool {
    is_magic(le32(head, 0)) || is_magic(be32(head, 0))
}

fn read(input: &mut Input, output: &mut Output) -> Result<(), Stop> {
    let header: [u8; 24] = input.array(0)?;
    if is_magic(le32(&header, 0)) {
        read_records::<LittleEndian>(&header, input, output)
    } else {
        read_records::<BigEndian>(&header, input, output)
    }
}

fn read_records<B: ByteOrder>(
    header: &[u8; 24],
    input: &mut Input,
    output: &mut Output,
) -> Result<(), Stop> {
    let magic = B::read_u32(header);
    let tick = if magic == NANOSECONDS { 1 } else { MICROSECOND };
    let header_len = if magic == MODIFIED { 24 } else { 16 };
    // The upper bits only announce a frame check sequence.
    let link_type = LinkType(B::read_u32(&header[20..]) as u16);

    let time = |seconds: u32, fraction: u32| {
        (Nanos::from(seconds) * SECOND + Nanos::from(fraction) * tick).min(END_OF_TIME)
    };
    let plausible = |head: &[u8]| {
        let head: &[u8; 16] = head.first_chunk()?;
        let (seconds, fraction) = (B::read_u32(head), B::read_u32(&head[4..]));
        let (stored_len, wire_len) = (B::read_u32(&head[8..]), B::read_u32(&head[12..]));
        let makes_sense = (1..=wire_len).contains(&stored_len)
            && wire_len <= USUAL_LONGEST_FRAME
            && Nanos::from(fraction) * tick <= SECOND;
        makes_sense.then(|| Plausible {
            len: header_len as u64 + u64::from(stored_len),
            time: Some(time(seconds, fraction)),
        })
    };
    // Real files break every one of those limits now and then, so an odd record is believed if it leads to another.
    let is_framed = |head: &[u8]| {
        let head: &[u8; 16] = head.first_chunk()?;
        let (stored_len, wire_len) = (B::read_u32(&head[8..]), B::read_u32(&head[12..]));
        (stored_len | wire_len != 0 && stored_len as usize <= super::MAX_RECORD_BYTES).then(|| {
            Plausible {
                len: header_len as u64 + u64::from(stored_len),
                time: Some(time(B::read_u32(head), 0)),
            }
        })
    };
    let read_record = |input: &mut Input, output: &mut Output, at: u64| {
        let head: [u8; 16] = input.array(at)?;
        let len = header_len + B::read_u32(&head[8..]) as usize;
        if plausible(&head).is_none() && !damage::records_chain(input, at, &is_framed)? {
            return Err(Stop::Damaged);
        }
        let bytes = input.exactly(at, len)?;
        // The raw form, because real files break the limits that the typed one enforces.
        let (_, packet) = RawPcapPacket::from_slice::<B>(bytes).map_err(|_| Stop::CutShort)?;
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
