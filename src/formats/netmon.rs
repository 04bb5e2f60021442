//! Microsoft Network Monitor 1.x and 2.0 to 2.3.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use super::SocketOwner;
use super::damage::{self, PlausibleRecord};
use super::{
    FileFormat, Input, LinkType, MAX_RECORD_BYTES, Output, ReadStop, Record, USUAL_LONGEST_FRAME,
    clamped_time, wall_clock,
};
use crate::base::bytes::{array, le16, le32, le64, within};
use crate::base::units::{DAY, MILLISECOND, Nanos};

pub(super) const FORMAT: FileFormat = FileFormat {
    name: "netmon",
    recognise,
    read,
};

/// The first of 1970 in 100 ns ticks since 1601.
const FILETIME_OF_1970: i128 = 116_444_736_000_000_000;
/// The provider of NDIS packet capture events, as its GUID is stored.
const NDIS_CAPTURE: [u8; 16] = *b"\x6e\x00\xd6\x2e\x29\x47\x09\x46\xb4\x23\x3e\xe7\xbc\xd6\x78\xef";
const ETW_MEDIUM: u16 = 0xffe0;
/// In version 2.3, and in earlier ones.
const FIRST_FRAME_AT: [u64; 2] = [72, 128];
/// The frame table is read in slices, so that a false length never sizes an allocation.
const TABLE_SLICE_BYTES: u64 = 1 << 20;

fn recognise(head: &[u8]) -> bool {
    head.starts_with(b"GMBU") || head.starts_with(b"RTSS")
}

/// Major and minor.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct NetmonVersion(u8, u8);

struct NetmonReader {
    version: NetmonVersion,
    medium: u16,
    start: Nanos,
    /// The pieces so far of a packet that is split over ETW events.
    pieces: Vec<u8>,
}

/// The header of one frame.
struct NetmonFrameHeader {
    since_start: i128,
    wire_len: u32,
    stored_len: usize,
}

fn read(input: &mut Input, output: &mut Output) -> Result<(), ReadStop> {
    let header: [u8; 64] = input.array(0)?;
    let word = |at| le16(&header, at).unwrap_or(0);
    let long = |at| u64::from(le32(&header, at).unwrap_or(0));
    let version = NetmonVersion(header[5], header[4]);
    if !matches!(version, NetmonVersion(1, _) | NetmonVersion(2, 0..=3)) {
        return Err(ReadStop::Refused(format!(
            "it is Network Monitor {}.{}, and 2.3 is the last known",
            version.0, version.1
        )));
    }
    let start = wall_clock(
        word(8),
        [10, 14, 16, 18, 20].map(|at| word(at) as u8),
        u32::from(word(22)) * 1000,
    );
    let mut reader = NetmonReader {
        version,
        medium: word(6),
        start: start.unwrap_or(0),
        pieces: Vec::new(),
    };

    if version >= NetmonVersion(2, 2) && long(48) != 0 {
        read_processes(input, long(48), long(52), output);
    }
    let (table_at, table_len) = (long(24), long(28));
    if table_at == 0 || table_len == 0 || table_at + table_len > input.len {
        return reader.salvage(input, output);
    }
    let (mut frames_end, mut frame_bytes, mut first_damage) = (0, 0, None);
    for slice_at in (0..table_len).step_by(TABLE_SLICE_BYTES as usize) {
        let slice_len = (table_len - slice_at).min(TABLE_SLICE_BYTES) as usize;
        let slice = input.exactly(table_at + slice_at, slice_len)?;
        let entries: Vec<u64> = slice
            .as_chunks::<4>()
            .0
            .iter()
            .map(|entry| u32::from_le_bytes(*entry).into())
            .collect();
        for (position, &at) in entries.iter().enumerate() {
            // Frames may stand in any order, but none runs into the next.
            let next = entries.get(position + 1).copied().filter(|&next| next > at);
            match reader.read_frame(at, next.unwrap_or(input.len), input, output) {
                Ok(end) => {
                    frame_bytes += end - at;
                    frames_end = end;
                }
                Err(ReadStop::Damaged | ReadStop::CutShort) => {
                    _ = first_damage.get_or_insert(frames_end)
                }
                Err(stop) => return Err(stop),
            }
        }
    }
    // The frames stand before their table, so what no sound frame accounts for there is lost.
    if let Some(at) = first_damage {
        let lost = table_at.saturating_sub(frame_bytes + FIRST_FRAME_AT[0]);
        output.lose(at, lost.max(1));
    }
    Ok(())
}

impl NetmonVersion {
    fn head_len(self) -> usize {
        if self.0 == 1 { 8 } else { 16 }
    }

    fn trailer_len(self) -> usize {
        match self {
            Self(2, 1) => 2,
            Self(2, 2) => 6,
            Self(2, 3) => 15,
            _ => 0,
        }
    }

    fn head(self, bytes: &[u8]) -> Option<NetmonFrameHeader> {
        match self.0 {
            1 => Some(NetmonFrameHeader {
                since_start: i128::from(le32(bytes, 0)?) * i128::from(MILLISECOND),
                wire_len: le16(bytes, 4)?.into(),
                stored_len: le16(bytes, 6)?.into(),
            }),
            // A time before the start was divided by ten as if unsigned; multiplying back restores its sign.
            _ => Some(NetmonFrameHeader {
                since_start: i128::from(le64(bytes, 0)?.wrapping_mul(10) as i64) * 100,
                wire_len: le32(bytes, 8)?,
                stored_len: le32(bytes, 12)? as usize,
            }),
        }
    }

    fn plausible(self, bytes: &[u8]) -> Option<PlausibleRecord> {
        const YEAR: i128 = 365 * DAY as i128;
        let head = self.head(bytes)?;
        let len = (self.head_len() + head.stored_len + self.trailer_len()) as u64;
        let sizes_fit = (1..=head.wire_len as usize).contains(&head.stored_len)
            && head.wire_len <= USUAL_LONGEST_FRAME;
        (sizes_fit && head.since_start.abs() < YEAR).then_some(PlausibleRecord {
            len,
            time: Some(head.since_start as Nanos),
        })
    }
}

impl NetmonReader {
    /// Without a frame table, frames are taken to stand back to back.
    fn salvage(&mut self, input: &mut Input, output: &mut Output) -> Result<(), ReadStop> {
        let version = self.version;
        let plausible = |bytes: &[u8]| version.plausible(bytes);
        let starts_frame = |&at: &u64| {
            input
                .up_to(at, version.head_len())
                .is_ok_and(|bytes| plausible(bytes).is_some())
        };
        let first = FIRST_FRAME_AT
            .into_iter()
            .find(starts_frame)
            .unwrap_or(FIRST_FRAME_AT[1]);
        output.facts.salvaged |= first < input.len;
        let read_record = |input: &mut Input, output: &mut Output, at: u64| {
            plausible(input.exactly(at, version.head_len())?).ok_or(ReadStop::Damaged)?;
            self.read_frame(at, u64::MAX, input, output).map(Some)
        };
        damage::read_records(input, output, first, plausible, read_record).map(drop)
    }

    /// Returns where the frame ends.
    fn read_frame(
        &mut self,
        at: u64,
        ends_by: u64,
        input: &mut Input,
        output: &mut Output,
    ) -> Result<u64, ReadStop> {
        let head = self
            .version
            .head(input.exactly(at, self.version.head_len())?)
            .ok_or(ReadStop::CutShort)?;
        if at < FIRST_FRAME_AT[0] || head.stored_len == 0 || at + head.stored_len as u64 > ends_by {
            return Err(ReadStop::Damaged);
        }
        let at = at + self.version.head_len() as u64;
        let body = input.up_to(at, head.stored_len + self.version.trailer_len())?;
        let end = at + body.len() as u64;
        let (bytes, trailer) = body
            .split_at_checked(head.stored_len)
            .ok_or(ReadStop::CutShort)?;
        let time = match le64(trailer, 6)
            .map(i128::from)
            .filter(|&ticks| ticks > FILETIME_OF_1970)
        {
            Some(ticks) => (ticks - FILETIME_OF_1970) * 100,
            None => {
                output.facts.lacks_zone = true;
                i128::from(self.start) + head.since_start
            }
        };
        let time = clamped_time(time);
        let (link_type, skipped) = match le16(trailer, 0).unwrap_or(self.medium) {
            ETW_MEDIUM => return self.read_event(bytes, time, output).map(|()| end),
            medium if medium >= 0xfffb || is_statistics(bytes) => {
                output.skip_number();
                return Ok(end);
            }
            0 | 1 => (LinkType::ETHERNET, 0),
            2 => (LinkType::TOKEN_RING, 0),
            6 => (
                LinkType::WIFI,
                le16(bytes, 1).map_or(0, usize::from).min(bytes.len()),
            ),
            7..=9 => (LinkType::RAW_IP, 0),
            0xe080 => (LinkType::WIFI, 0),
            0xe081..=0xe08a => (LinkType::UNKNOWN, 0),
            medium @ 0xe000..0xf000 => (LinkType(medium - 0xe000), 0),
            _ => (LinkType::UNKNOWN, 0),
        };
        let record = Record {
            wire_len: head.wire_len.saturating_sub(skipped as u32),
            ..Record::whole(Some(time), link_type)
        };
        output.frame(record, at + skipped as u64, &bytes[skipped..])?;
        Ok(end)
    }

    /// An ETW event, which may hold a packet or a piece of one.
    fn read_event(
        &mut self,
        event: &[u8],
        time: Nanos,
        output: &mut Output,
    ) -> Result<(), ReadStop> {
        const BARE_IP: u64 = 0x200;
        const WIFI: u64 = 0x1_0000;
        const FIRST_PIECE: u64 = 1 << 30;
        const LAST_PIECE: u64 = 1 << 31;
        let Some((keyword, piece)) = packet_piece(event) else {
            output.skip_number();
            return Ok(());
        };
        if keyword & FIRST_PIECE != 0 || self.pieces.len() > MAX_RECORD_BYTES {
            self.pieces.clear();
        }
        self.pieces.extend(piece);
        let is_whole = keyword & FIRST_PIECE == 0 && self.pieces.len() == piece.len();
        if keyword & LAST_PIECE == 0 && !is_whole {
            output.skip_number();
            return Ok(());
        }
        let link_type = match keyword {
            keyword if keyword & BARE_IP != 0 => LinkType::RAW_IP,
            keyword if keyword & WIFI != 0 => LinkType::WIFI,
            _ => LinkType::ETHERNET,
        };
        let frame = std::mem::take(&mut self.pieces);
        output.decoded_frame(Record::whole(Some(time), link_type), &frame)
    }
}

/// The keyword and packet bytes of an NDIS capture event.
fn packet_piece(event: &[u8]) -> Option<(u64, &[u8])> {
    if array(event, 24)? != NDIS_CAPTURE || le16(event, 40)? != 1001 {
        return None;
    }
    let mut at = 89;
    for _ in 0..le16(event, 84)? {
        at += 8 + usize::from(le16(event, at + 6)?);
    }
    Some((
        le64(event, 48)?,
        within(event, at + 12..at + 12 + le32(event, at + 8)? as usize),
    ))
}

/// Early versions end a capture with a made-up frame of totals.
fn is_statistics(frame: &[u8]) -> bool {
    frame.starts_with(&[0; 12])
        && [12, 20]
            .iter()
            .any(|&at| array(frame, at) == Some([0x19, 0x84]))
}

/// The table is an extra: a damaged one costs the process names and nothing else.
fn read_processes(input: &mut Input, table_at: u64, count: u64, output: &mut Output) {
    let mut at = table_at + 2;
    let mut entry = || {
        let path_len = u32::from_le_bytes(input.array(at).ok()?);
        let (path, _) = encoding_rs::UTF_16LE
            .decode_without_bom_handling(input.exactly(at + 4, path_len as usize).ok()?);
        let program = path.trim_end_matches('\0').rsplit('\\').next()?.to_owned();
        at += 4 + u64::from(path_len);
        at += 4 + u64::from(u32::from_le_bytes(input.array(at).ok()?));
        let sockets: [u8; 48] = input.array(at).ok()?;
        at += 48;
        let socket = |address_at, port_at| {
            let address: IpAddr = match le32(&sockets, 12)? {
                0 => Ipv4Addr::from(le32(&sockets, address_at)?).into(),
                _ => array::<16>(&sockets, address_at)?.into(),
            };
            Some(SocketAddr::new(address, le16(&sockets, port_at)?))
        };
        Some(SocketOwner {
            socket: socket(16, 4)?,
            remote: Some(socket(32, 8)?),
            is_tcp: None,
            process_id: le32(&sockets, 0)?,
            program,
        })
    };
    let entries = (0..count).map_while(|_| entry());
    output
        .facts
        .socket_owners
        .extend(entries.filter(|owner| !owner.program.is_empty()));
}
