//! The header and the bunches of one of Unreal's packets.

use super::names::{packed, string};
use crate::base::bits::BitReader;
use crate::base::side::Side;
use crate::transports::FlowPacket;

pub(super) const NUMBER_BITS: u32 = 14;
pub(super) const CHANNEL_NUMBER_BITS: u32 = 10;
const HISTORY_WORD_BITS: usize = 32;

/// What differs between games and versions, and is not stated on the wire.
#[derive(Clone, Copy)]
pub(super) struct UnrealLayout {
    /// The game's magic, and from about 5.2 a session and a client id. The handshake bit follows.
    pub prefix_bits: usize,
    /// From about 4.25, a bit says whether a clock follows.
    pub has_info_bit: bool,
    /// Of a partial bunch: first and last, and in later builds one between them.
    pub partial_flags: usize,
    pub server: Side,
}

/// The header of one of Unreal's packets.
pub(super) struct UnrealHeader<'a> {
    pub number: u64,
    pub acknowledged: u64,
    pub history: BitReader<'a>,
    /// From the first bunch to the end mark.
    pub bunches: BitReader<'a>,
}

/// One channel's part of a packet.
pub(super) struct Bunch<'a> {
    pub start: usize,
    pub channel: u64,
    pub opens: bool,
    pub closes: bool,
    pub reliable_number: Option<u64>,
    pub has_exports: bool,
    pub has_ids_to_map: bool,
    pub starts_message: bool,
    pub ends_message: bool,
    pub payload: BitReader<'a>,
}

impl UnrealLayout {
    pub(super) fn is_handshake(self, seen: &FlowPacket) -> bool {
        let mut bits = BitReader::new(seen.payload);
        bits.skip(self.prefix_bits).and_then(|()| bits.flag()) == Some(true)
    }

    pub(super) fn header<'a>(self, seen: &FlowPacket<'a>) -> Option<UnrealHeader<'a>> {
        let mut bits = BitReader::new(seen.payload);
        if seen.is_whole() {
            // Two end marks: the packet handler's, and below it the connection's.
            bits.end = bits.end.checked_sub(
                seen.payload
                    .last()
                    .filter(|&&last| last != 0)?
                    .leading_zeros() as usize
                    + 2,
            )?;
        }
        bits.skip(self.prefix_bits)?;
        if bits.flag()? {
            return None;
        }
        let history_bits =
            (bits.low_first(4).filter(|&words| words < 8)? as usize + 1) * HISTORY_WORD_BITS;
        let (acknowledged, number) = (
            bits.low_first(NUMBER_BITS as usize)?,
            bits.low_first(NUMBER_BITS as usize)?,
        );
        let mut history = bits;
        bits.skip(history_bits)?;
        history.end = bits.at;
        if !self.has_info_bit || bits.flag()? {
            bits.skip(if self.has_info_bit { 10 } else { 0 })?;
            let has_frame_time = bits.flag()? && seen.side == self.server;
            bits.skip(8 * (usize::from(has_frame_time) + usize::from(!self.has_info_bit)))?;
        }
        Some(UnrealHeader {
            number,
            acknowledged,
            history,
            bunches: bits,
        })
    }

    pub(super) fn bunch<'a>(self, bits: &mut BitReader<'a>) -> Option<Bunch<'a>> {
        const LENGTH_BITS: usize = 13;
        let start = bits.at;
        let (opens, closes) = if bits.flag()? {
            (bits.flag()?, bits.flag()?)
        } else {
            (false, false)
        };
        // The reason is below 15, so its last bit is left out where it would make 15.
        if closes && bits.low_first(3)? < 7 {
            bits.skip(1)?;
        }
        bits.skip(1)?;
        let (is_reliable, channel) = (bits.flag()?, packed(bits)?);
        let (has_exports, has_ids_to_map, is_partial) = (bits.flag()?, bits.flag()?, bits.flag()?);
        let reliable_number = if is_reliable {
            Some(bits.low_first(CHANNEL_NUMBER_BITS as usize)?)
        } else {
            None
        };
        let flags = if is_partial {
            bits.low_first(self.partial_flags)?
        } else {
            u64::MAX
        };
        if is_reliable || opens {
            if bits.flag()? {
                packed(bits).map(drop)?
            } else {
                string(bits).and_then(|_| bits.skip(32))?
            }
        }
        let len = bits.low_first(LENGTH_BITS)? as usize;
        let mut payload = *bits;
        bits.skip(len)?;
        payload.end = bits.at;
        Some(Bunch {
            start,
            channel,
            opens,
            closes,
            reliable_number,
            has_exports,
            has_ids_to_map,
            starts_message: flags & 1 == 1,
            ends_message: flags >> (self.partial_flags - 1) & 1 == 1,
            payload,
        })
    }

    /// `None` unless they end exactly at the mark.
    pub(super) fn count_bunches(self, mut bits: BitReader) -> Option<usize> {
        let mut bunches = 0;
        while bits.at < bits.end {
            self.bunch(&mut bits)?;
            bunches += 1;
        }
        Some(bunches)
    }
}
