//! pcap, in both byte orders and precisions, and the "modified" variant.

use byteorder::{BigEndian, ByteOrder, LittleEndian};
use pcap_file::pcap::RawPcapPacket;

use super::{Format, Input, LinkType, Output, Record, Stop};
use crate::units::bytes::{be32, le32};
use crate::units::{END_OF_TIME, MICROSECOND, Nanos, SECOND};

pub const FORMAT: Format = Format { name: "pcap", recognise, read };

const MICROSECONDS: u32 = 0xa1b2_c3d4;
const NANOSECONDS: u32 = 0xa1b2_3c4d;
const MODIFIED: u32 = 0xa1b2_cd34;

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

fn read_records<B: ByteOrder>(header: &[u8; 24], input: &mut Input, output: &mut Output) -> Result<(), Stop> {
    let magic = B::read_u32(header);
    let tick = if magic == NANOSECONDS { 1 } else { MICROSECOND };
    let header_len = if magic == MODIFIED { 24 } else { 16 };
    // The upper bits only announce a frame check sequence.
    let link_type = LinkType(B::read_u32(&header[20..]) as u16);

    let mut at = 24;
    while at < input.len {
        let head: [u8; 16] = input.array(at)?;
        if head == [0; 16] {
            // The unwritten tail of a file whose machine crashed.
            return Err(Stop::Damaged(at));
        }
        let len = header_len + B::read_u32(&head[8..]) as usize;
        let bytes = input.exactly(at, len)?;
        // The raw form, because real files break the limits that the typed one enforces.
        let (_, packet) = RawPcapPacket::from_slice::<B>(bytes).map_err(|_| Stop::CutShort)?;
        let time = (Nanos::from(packet.ts_sec) * SECOND + Nanos::from(packet.ts_frac) * tick).min(END_OF_TIME);
        let record = Record { time: Some(time), link_type, interface: 0, wire_len: packet.orig_len };
        output.frame(record, at + header_len as u64, &bytes[header_len..])?;
        at += len as u64;
    }
    Ok(())
}
