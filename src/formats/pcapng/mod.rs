//! pcapng. pcap-file frames the blocks; their bodies are read here, because real files hold text and
//! lengths that its typed blocks refuse.

mod blocks;

use std::net::IpAddr;

use byteorder::{BigEndian, ByteOrder, LittleEndian};
use pcap_file::pcapng::RawBlock;

use super::damage::{self, PlausibleRecord};
use super::{
    CaptureMetadata, FateBatch, FileFormat, Input, LinkType, Output, ReadStop, Record, Remark,
    SocketOwner, clamped_time,
};
use crate::base::bytes::{array, within};
use crate::base::units::{Nanos, SECOND};
pub use blocks::comments_block;
pub(crate) use blocks::drop_count;
pub(super) use blocks::{
    EMPTY_SECTION, FIRST_COMMENT_AT, PcapngBlock, Section, is_little_endian, plausible_in,
    with_comments,
};

pub(super) const FORMAT: FileFormat = FileFormat {
    name: "pcapng",
    recognise,
    read,
};

pub(super) const SECTION: [u8; 4] = [0x0a, 0x0d, 0x0d, 0x0a];
const BIG_ENDIAN_MARK: [u8; 4] = [0x1a, 0x2b, 0x3c, 0x4d];
const INTERFACE: u32 = 1;
const OLD_PACKET: u32 = 2;
const SIMPLE_PACKET: u32 = 3;
pub(super) const NAMES: u32 = 4;
const STATISTICS: u32 = 5;
const PACKET: u32 = 6;
pub(super) const SECRETS: u32 = 10;
/// "TLSK", among the kinds of secret.
const TLS_KEY_LOG: u32 = 0x544c_534b;
pub(super) const MAX_KEY_LOG_BYTES: usize = 256 << 20;
/// Journal entries and custom blocks.
const NUMBERED_BY_WIRESHARK: [u32; 3] = [9, 0xbad, 0x4000_0bad];
pub(super) const SHORTEST_BLOCK: u32 = 12;
const BODY_AT: u64 = 8;
/// In the body of a section's header, after the byte order, the version and the length.
const SECTION_OPTIONS_AT: usize = 16;
const MAX_COMMENTS: usize = 100_000;
/// A day's ring has 5,760 sections, each with one.
const MAX_REMARKS: usize = 100_000;

// Option codes, as the specification names them. Each kind of block numbers its own.
const OPT_COMMENT: u16 = 1;
const EPB_DROPCOUNT: u16 = 4;
const IF_TSRESOL: u16 = 9;
const IF_TSOFFSET: u16 = 14;
const ISB_IFDROP: u16 = 5;
const ISB_OSDROP: u16 = 7;

fn recognise(head: &[u8]) -> bool {
    head.starts_with(&SECTION)
}

struct PcapngInterface {
    link_type: LinkType,
    snap_len: u32,
    /// The `if_tsresol` option: a negative power of ten, or of two where the top bit is set.
    resolution: u8,
    offset_seconds: i64,
    /// Two accounts of the same drops: the last statistics block, and the sum over the packets.
    drops_in_statistics: u64,
    drops_in_packets: u64,
}

impl PcapngInterface {
    #[inline]
    fn time(&self, ticks: u64) -> Nanos {
        let ticks = i128::from(ticks);
        let nanos = match self.resolution {
            6 => ticks * 1000,
            9 => ticks,
            power @ 0..0x80 => (ticks * i128::from(SECOND)) / 10_i128.saturating_pow(power.into()),
            power => (ticks * i128::from(SECOND)) >> (power & 0x7f),
        };
        clamped_time(nanos + i128::from(self.offset_seconds) * i128::from(SECOND))
    }
}

fn read(input: &mut Input, output: &mut Output) -> Result<(), ReadStop> {
    let mut at = 0;
    while at < input.len {
        let mut interfaces = Vec::new();
        let end = match input.array(at + BODY_AT)? {
            BIG_ENDIAN_MARK => read_section::<BigEndian>(at, &mut interfaces, input, output),
            _ => read_section::<LittleEndian>(at, &mut interfaces, input, output),
        };
        for interface in interfaces {
            let drops = interface
                .drops_in_statistics
                .max(interface.drops_in_packets);
            output.facts.dropped_by_tool = output.facts.dropped_by_tool.saturating_add(drops);
        }
        at = end?;
    }
    Ok(())
}

/// Reads up to the next section, and returns where that starts.
fn read_section<B: ByteOrder>(
    start: u64,
    interfaces: &mut Vec<PcapngInterface>,
    input: &mut Input,
    output: &mut Output,
) -> Result<u64, ReadStop> {
    let read_block = |input: &mut Input, output: &mut Output, at: u64| {
        let head: [u8; 8] = input.array(at)?;
        if at > start && head.starts_with(&SECTION) {
            return Ok(None);
        }
        let len = B::read_u32(&head[4..]) as usize;
        let (_, block) =
            RawBlock::from_slice::<B>(input.exactly(at, len)?).map_err(|_| ReadStop::Damaged)?;
        let body = &*block.body;
        match block.type_ {
            PACKET | OLD_PACKET => read_packet::<B>(block.type_, at, body, interfaces, output)?,
            SIMPLE_PACKET => {
                let (Some(interface), Some(wire_len)) = (interfaces.first(), u32_at::<B>(body, 0))
                else {
                    return Err(ReadStop::Damaged);
                };
                let stored = if interface.snap_len == 0 {
                    wire_len
                } else {
                    wire_len.min(interface.snap_len)
                };
                let record = Record {
                    time: None,
                    link_type: interface.link_type,
                    interface: 0,
                    wire_len,
                };
                output.frame(
                    record,
                    at + BODY_AT + 4,
                    within(body, 4..4 + stored as usize),
                )?;
            }
            INTERFACE => interfaces.push(read_interface::<B>(body).ok_or(ReadStop::Damaged)?),
            NAMES => read_names::<B>(body, &mut output.facts),
            STATISTICS => {
                if let Some(interface) =
                    u32_at::<B>(body, 0).and_then(|id| interfaces.get_mut(id as usize))
                {
                    let counters = options::<B>(body, 12)
                        .filter(|(code, _)| matches!(*code, ISB_IFDROP | ISB_OSDROP));
                    interface.drops_in_statistics = counters
                        .map(|(_, value)| counter::<B>(value))
                        .fold(0, u64::saturating_add);
                }
            }
            SECRETS if output.facts.key_log.len() < MAX_KEY_LOG_BYTES => {
                if let log @ [_, ..] = key_log::<B>(body) {
                    output.facts.key_log.extend([log, b"\n"].concat());
                }
            }
            _ if head.starts_with(&SECTION) => {
                let remarks = options::<B>(body, SECTION_OPTIONS_AT)
                    .filter(|(code, _)| *code == OPT_COMMENT)
                    .filter_map(|(_, value)| Remark::parse(&text(value)));
                if let Some(file) = output.facts.files.last_mut() {
                    let room = MAX_REMARKS.saturating_sub(file.remarks.len());
                    file.remarks.extend(remarks.take(room));
                }
            }
            kind if NUMBERED_BY_WIRESHARK.contains(&kind) => output.skip_number(),
            _ => {}
        }
        Ok(Some(at + len as u64))
    };
    damage::read_records(input, output, start, plausible::<B>, read_block)
}

/// A block of a kind that capture tools write, with a length that such a block can have.
fn plausible<B: ByteOrder>(head: &[u8]) -> Option<PlausibleRecord> {
    let (kind, len) = (u32_at::<B>(head, 0)?, u32_at::<B>(head, 4)?);
    let is_known = (INTERFACE..=PACKET).contains(&kind) || head.starts_with(&SECTION);
    (is_known && len >= SHORTEST_BLOCK && len.is_multiple_of(4)).then_some(PlausibleRecord {
        len: len.into(),
        time: None,
    })
}

#[inline]
fn read_packet<B: ByteOrder>(
    kind: u32,
    at: u64,
    body: &[u8],
    interfaces: &mut [PcapngInterface],
    output: &mut Output,
) -> Result<(), ReadStop> {
    let head: &[u8; 20] = body.first_chunk().ok_or(ReadStop::Damaged)?;
    let (id, ticks) = interface_and_ticks::<B>(kind, head);
    let stored = B::read_u32(&head[12..]) as usize;
    let (Some(interface), Some(bytes)) =
        (interfaces.get_mut(id as usize), body[20..].get(..stored))
    else {
        return Err(ReadStop::Damaged);
    };
    let (time, wire_len) = (Some(interface.time(ticks)), B::read_u32(&head[16..]));
    output.frame(
        Record {
            time,
            link_type: interface.link_type,
            interface: id,
            wire_len,
        },
        at + BODY_AT + 20,
        bytes,
    )?;
    for (code, value) in options::<B>(body, 20 + stored.next_multiple_of(4)) {
        match code {
            OPT_COMMENT if output.facts.comments.len() < MAX_COMMENTS => {
                output.facts.comments.push((output.number, text(value)))
            }
            EPB_DROPCOUNT => {
                interface.drops_in_packets = interface
                    .drops_in_packets
                    .saturating_add(counter::<B>(value))
            }
            _ => {}
        }
    }
    Ok(())
}

fn read_interface<B: ByteOrder>(body: &[u8]) -> Option<PcapngInterface> {
    let option = |wanted| {
        options::<B>(body, 8)
            .find(|(code, _)| *code == wanted)
            .map(|(_, value)| value)
    };
    Some(PcapngInterface {
        snap_len: u32_at::<B>(body, 4)?,
        link_type: LinkType(B::read_u16(body)),
        resolution: option(IF_TSRESOL)
            .and_then(|value| value.first().copied())
            .unwrap_or(6),
        offset_seconds: option(IF_TSOFFSET)
            .and_then(|value| value.get(..8))
            .map_or(0, B::read_i64),
        drops_in_statistics: 0,
        drops_in_packets: 0,
    })
}

/// Empty for any other kind of secret.
fn key_log<B: ByteOrder>(body: &[u8]) -> &[u8] {
    match (u32_at::<B>(body, 0), u32_at::<B>(body, 4)) {
        (Some(TLS_KEY_LOG), Some(len)) => within(body, 8..(len as usize).saturating_add(8)),
        _ => &[],
    }
}

/// A packet's interface, and its time in that interface's ticks.
#[inline]
fn interface_and_ticks<B: ByteOrder>(kind: u32, head: &[u8; 20]) -> (u32, u64) {
    let id = if kind == PACKET {
        B::read_u32(head)
    } else {
        B::read_u16(head).into()
    };
    let ticks = u64::from(B::read_u32(&head[4..])) << 32 | u64::from(B::read_u32(&head[8..]));
    (id, ticks)
}

/// A block's records, and the comments that follow them.
fn read_names<B: ByteOrder>(body: &[u8], facts: &mut CaptureMetadata) {
    const HEAD: usize = 4;
    let records = || options::<B>(body, 0);
    facts.host_names.extend(records().filter_map(read_name));
    let records_len: usize = records()
        .map(|it| HEAD + it.1.len().next_multiple_of(4))
        .sum();
    let comments = options::<B>(body, records_len + HEAD).filter(|it| it.0 == OPT_COMMENT);
    for comment in comments.map(|(_, value)| text(value)) {
        if let Some(batch) = FateBatch::parse(&comment) {
            facts.fates.push(batch.into());
        } else if let Some(owner) = SocketOwner::parse(&comment) {
            facts
                .socket_owners
                .extend((facts.socket_owners.len() < MAX_REMARKS).then_some(owner));
        } else if let Some(file) = facts
            .files
            .last_mut()
            .filter(|it| it.remarks.len() < MAX_REMARKS)
        {
            file.remarks.extend(Remark::parse(&comment));
        }
    }
}

fn read_name((kind, value): (u16, &[u8])) -> Option<(IpAddr, String)> {
    match kind {
        1 => Some((array::<4>(value, 0)?.into(), text(&value[4..]))),
        2 => Some((array::<16>(value, 0)?.into(), text(&value[16..]))),
        _ => None,
    }
}

/// The code and value of each option, or name record, from `at` on.
#[inline]
fn options<B: ByteOrder>(body: &[u8], mut at: usize) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let head: [u8; 4] = array(body, at)?;
        let (code, len) = (B::read_u16(&head), usize::from(B::read_u16(&head[2..])));
        let value = body.get(at + 4..at + 4 + len)?;
        at += 4 + len.next_multiple_of(4);
        (code != 0).then_some((code, value))
    })
}

fn u32_at<B: ByteOrder>(body: &[u8], at: usize) -> Option<u32> {
    body.get(at..at + 4).map(B::read_u32)
}

/// All ones means "not known".
fn counter<B: ByteOrder>(value: &[u8]) -> u64 {
    value
        .get(..8)
        .map(B::read_u64)
        .filter(|&count| count != u64::MAX)
        .unwrap_or(0)
}

fn text(value: &[u8]) -> String {
    String::from_utf8_lossy(value.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}
