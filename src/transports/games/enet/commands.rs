//! The commands in an ENet datagram.

use crate::base::bytes::{array, be16, be32};
use crate::messages::{UnitFragment, UnitPiece};
use crate::transports::FlowPacket;

/// What the flags in a datagram's first word mean, and whether a checksum follows the header.
#[derive(Clone, Copy)]
pub(super) struct Dialect {
    has_time: u16,
    is_compressed: u16,
    checksum_len: usize,
}

/// ENet itself, and the ENet-CSharp fork, each with checksums off and on.
pub(super) const DIALECTS: [Dialect; 4] = [
    Dialect {
        has_time: 0x8000,
        is_compressed: 0x4000,
        checksum_len: 0,
    },
    Dialect {
        has_time: 0x8000,
        is_compressed: 0x4000,
        checksum_len: 4,
    },
    Dialect {
        has_time: 0x4000,
        is_compressed: 0,
        checksum_len: 0,
    },
    Dialect {
        has_time: 0x4000,
        is_compressed: 0,
        checksum_len: 8,
    },
];

impl Dialect {
    #[inline]
    pub(super) fn is_compressed(self, seen: &FlowPacket) -> bool {
        be16(seen.payload, 0).is_some_and(|flags| flags & self.is_compressed != 0)
    }

    #[inline]
    pub(super) fn sent_time(self, seen: &FlowPacket) -> Option<u16> {
        be16(seen.payload, 2)
            .filter(|_| be16(seen.payload, 0).is_some_and(|flags| flags & self.has_time != 0))
    }
}

const WANTS_ACK: u8 = 0x80;

pub(super) const ACK: u8 = 1;
pub(super) const CONNECT: u8 = 2;
pub(super) const VERIFY_CONNECT: u8 = 3;
pub(super) const DISCONNECT: u8 = 4;
pub(super) const UNRELIABLE: u8 = 7;
const FRAGMENT: u8 = 8;
pub(super) const UNSEQUENCED: u8 = 9;
pub(super) const UNRELIABLE_FRAGMENT: u8 = 12;

/// By command number from 1: its name, its length, and where it states the length of the data after it.
const COMMANDS: [(&str, usize, Option<usize>); 12] = [
    ("Ack", 8, None),
    ("Connect", 48, None),
    ("Verify connect", 44, None),
    ("Disconnect", 8, None),
    ("Ping", 4, None),
    ("Reliable", 6, Some(4)),
    ("Unreliable", 8, Some(6)),
    ("Fragment", 24, Some(6)),
    ("Unsequenced", 8, Some(6)),
    ("Bandwidth limit", 12, None),
    ("Throttle", 16, None),
    ("Unreliable fragment", 24, Some(6)),
];

/// One command of an ENet datagram, and where it lies.
pub(super) struct EnetCommand {
    pub at: usize,
    pub data_at: usize,
    pub end: usize,
    pub kind: u8,
    pub wants_ack: bool,
    pub channel: u8,
    pub reliable_number: u16,
    /// The unreliable number, the unsequenced group, or the number that an ack is for.
    pub second_word: u16,
}

impl EnetCommand {
    pub(super) fn is_fragment(&self) -> bool {
        matches!(self.kind, FRAGMENT | UNRELIABLE_FRAGMENT)
    }

    #[inline]
    pub(super) fn piece(&self, is_resend: bool) -> UnitPiece {
        UnitPiece {
            header_at: self.at,
            at: self.data_at,
            end: self.end,
            channel: self.channel,
            is_reliable: self.wants_ack,
            is_resend,
        }
    }

    pub(super) fn fragment(&self, payload: &[u8]) -> Option<UnitFragment> {
        // An unreliable group is numbered anew after each reliable command.
        let era = if self.kind == FRAGMENT {
            0
        } else {
            u64::from(self.reliable_number) + 1
        };
        Some(UnitFragment {
            group: era << 16 | u64::from(self.second_word),
            count: be32(payload, self.at + 8)?,
            index: be32(payload, self.at + 12)?,
        })
    }

    pub(super) fn name(&self) -> &'static str {
        COMMANDS[usize::from(self.kind - 1)].0
    }

    pub(super) fn carries_data(&self) -> bool {
        COMMANDS[usize::from(self.kind - 1)].2.is_some()
    }
}

#[inline]
pub(super) fn commands<'a>(
    seen: &'a FlowPacket,
    dialect: Dialect,
) -> impl Iterator<Item = EnetCommand> + 'a {
    let header_len = if dialect.sent_time(seen).is_some() {
        4
    } else {
        2
    };
    let mut end = if dialect.is_compressed(seen) {
        seen.len
    } else {
        header_len + dialect.checksum_len
    };
    std::iter::from_fn(move || {
        let at = end;
        let [first, channel, high, low] = array(seen.payload, at)?;
        let kind = first & 0x3f;
        let (_, len, data_len_at) = *COMMANDS.get(usize::from(kind).checked_sub(1)?)?;
        let data_len = match data_len_at {
            Some(offset) => be16(seen.payload, at + offset)?.into(),
            None => 0,
        };
        end = at + len + data_len;
        (end <= seen.len).then(|| EnetCommand {
            at,
            data_at: at + len,
            end,
            kind,
            wants_ack: first & WANTS_ACK != 0,
            channel,
            reliable_number: u16::from_be_bytes([high, low]),
            second_word: be16(seen.payload, at + 4).unwrap_or(0),
        })
    })
}
