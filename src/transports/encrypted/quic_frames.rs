//! The frames in a decrypted QUIC packet.

use std::ops::RangeInclusive;

use super::quic_packets::{counted, varint};
use crate::base::bytes::ByteReader;

/// One frame of a decrypted QUIC packet.
pub(super) enum QuicFrame<'a> {
    Padding,
    /// The ranges fall, and there is at least one.
    Ack {
        delay: u64,
        ranges: Vec<RangeInclusive<u64>>,
    },
    Crypto {
        offset: u64,
        data: &'a [u8],
    },
    Stream {
        id: u64,
        offset: u64,
        data: &'a [u8],
    },
    Datagram(&'a [u8]),
    NewId {
        len: u8,
    },
    Close {
        code: u64,
        reason: &'a [u8],
    },
    Upkeep,
}

fn skip(reader: &mut ByteReader, varints: usize) -> Option<()> {
    (0..varints).try_for_each(|_| varint(reader).map(drop))
}

fn ack<'a>(reader: &mut ByteReader, has_ecn: bool) -> Option<QuicFrame<'a>> {
    let (largest, delay, more) = (varint(reader)?, varint(reader)?, varint(reader)?);
    let mut low = largest.checked_sub(varint(reader)?)?;
    let mut ranges = vec![low..=largest];
    for _ in 0..more {
        let high = low.checked_sub(varint(reader)? + 2)?;
        low = high.checked_sub(varint(reader)?)?;
        ranges.push(low..=high);
    }
    skip(reader, if has_ecn { 3 } else { 0 })?;
    Some(QuicFrame::Ack { delay, ranges })
}

/// The frame at `at`, and where it ends. `None` for one that is damaged or of an unknown extension.
pub(super) fn frame(text: &[u8], at: usize) -> Option<(QuicFrame<'_>, usize)> {
    let mut reader = ByteReader::new(text, at);
    let reader = &mut reader;
    let data = |reader: &mut ByteReader<'_>, has_len: bool| {
        let len = if has_len {
            counted(reader)?.len()
        } else {
            reader.take(text.len() - reader.at)?.len()
        };
        Some(&text[reader.at - len..reader.at])
    };
    let upkeep =
        |reader: &mut ByteReader, varints| skip(reader, varints).map(|()| QuicFrame::Upkeep);
    let frame = match varint(reader)? {
        0x00 => {
            reader.at += text[reader.at..]
                .iter()
                .take_while(|&&byte| byte == 0)
                .count();
            QuicFrame::Padding
        }
        // PING, HANDSHAKE_DONE and IMMEDIATE_ACK.
        0x01 | 0x1e | 0x1f => QuicFrame::Upkeep,
        kind @ (0x02 | 0x03) => ack(reader, kind == 0x03)?,
        0x06 => QuicFrame::Crypto {
            offset: varint(reader)?,
            data: counted(reader)?,
        },
        kind @ 0x08..=0x0f => QuicFrame::Stream {
            id: varint(reader)?,
            offset: if kind & 4 != 0 { varint(reader)? } else { 0 },
            data: data(reader, kind & 2 != 0)?,
        },
        // Limits, and the retiring of a connection id.
        0x10 | 0x12..=0x14 | 0x16 | 0x17 | 0x19 => upkeep(reader, 1)?,
        // STOP_SENDING, and a stream's limits.
        0x05 | 0x11 | 0x15 => upkeep(reader, 2)?,
        // RESET_STREAM, then RESET_STREAM_AT and ACK_FREQUENCY.
        0x04 => upkeep(reader, 3)?,
        0x24 | 0xaf => upkeep(reader, 4)?,
        0x18 => {
            const RESET_TOKEN_LEN: usize = 16;
            skip(reader, 2)?;
            let len = reader.byte()?;
            reader.take(usize::from(len) + RESET_TOKEN_LEN)?;
            QuicFrame::NewId { len }
        }
        // A path's challenge and response.
        0x1a | 0x1b => reader.take(8).map(|_| QuicFrame::Upkeep)?,
        // NEW_TOKEN.
        0x07 => counted(reader).map(|_| QuicFrame::Upkeep)?,
        // The transport's own close also names the frame at fault.
        kind @ (0x1c | 0x1d) => {
            let code = varint(reader)?;
            skip(reader, usize::from(kind == 0x1c))?;
            QuicFrame::Close {
                code,
                reason: counted(reader)?,
            }
        }
        kind @ (0x30 | 0x31) => QuicFrame::Datagram(data(reader, kind == 0x31)?),
        _ => return None,
    };
    Some((frame, reader.at))
}
