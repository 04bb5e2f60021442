//! One row of the packet table: 40 bytes, with the payload left on disk.

use crate::formats::LinkType;
use crate::headers::Tcp;
use crate::transports::{Delivery, Marks};
use crate::units::Nanos;

/// A position in the packet table, which is in time order.
pub type PacketId = u32;
pub type LinkId = u32;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Pieces: u8 {
        const FIRST_FRAGMENT = 1;
        const LATER_FRAGMENT = 2;
        /// A segment that was cut from an offload super-frame, after the first.
        const LATER_SEGMENT = 4;
const FIRST_SEGMENT = 8;
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Packet {
    /// From the capture's earliest frame.
    pub time: Nanos,
    /// The frame's number in the file.
    pub number: u32,
    pub link: LinkId,
    pub(super) framing: u16,
    pub pieces: Pieces,
    pub(super) tcp_flags: u8,
    /// 24 bits of IP length, and 8 of header length in 4-byte words: all that a rate needs, with no lookup.
    lengths: u32,
    /// Where the store has the payload: 40 bits.
    offset: [u8; 5],
    /// Holds an [`Identity`] while the capture loads, and a [`Delivery`] after.
    scratch: [u8; 11],
}

const _: () = assert!(size_of::<Packet>() == 40);

/// What tells a packet from a copy of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Identity {
    /// TCP's sequence and acknowledgement numbers, or a hash of any other payload.
    pub content: u64,
    pub ip_id: u16,
    /// A hash of where it was seen: interface, link header and hop limit.
    pub vantage: u8,
}

/// How a packet sat in its frame. Few packets differ in this, so they share a table of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Framing {
    pub link_type: LinkType,
    /// Bytes before the payload.
    pub payload_at: u32,
    /// Bytes on the wire beyond the IP packet: link header, tunnel and padding.
    pub overhead: u32,
    /// How many bytes of the frame the file holds, if it cut the frame off.
    pub cut_at: Option<u32>,
}

impl Packet {
    const MAX_HEADER_LEN: usize = 255 * 4;

    #[inline]
    pub fn ip_len(&self) -> u32 {
        self.lengths >> 8
    }

    /// The IP and transport headers.
    #[inline]
    pub fn header_len(&self) -> u32 {
        ((self.lengths & 0xff) * 4).min(self.ip_len())
    }

    #[inline]
    pub fn payload_len(&self) -> u32 {
        self.ip_len() - self.header_len()
    }

    #[inline]
    pub(super) fn set_lengths(&mut self, ip_len: usize, header_len: usize) {
        self.lengths = (ip_len as u32) << 8 | header_len.min(Self::MAX_HEADER_LEN).div_ceil(4) as u32;
    }

    /// The same packet, sent at another time with another length.
    pub fn resent(mut self, time: Nanos, header_len: u32, payload_len: u32, is_fragmented: bool) -> Self {
        self.time = time;
        self.set_lengths((header_len + payload_len) as usize, header_len as usize);
        self.pieces.set(Pieces::FIRST_FRAGMENT, is_fragmented);
        if payload_len == 0 || !self.starts_datagram() {
            self.scratch[10] |= Marks::UPKEEP.bits();
        }
        self
    }

    #[inline]
    pub(super) fn offset(&self) -> u64 {
        let [a, b, c, d, e] = self.offset;
        u64::from_le_bytes([a, b, c, d, e, 0, 0, 0])
    }

    #[inline]
    pub(super) fn set_offset(&mut self, offset: u64) {
        self.offset.copy_from_slice(&offset.to_le_bytes()[..5]);
    }

    #[inline]
    pub fn is_fragment(&self) -> bool {
        self.pieces.intersects(Pieces::FIRST_FRAGMENT | Pieces::LATER_FRAGMENT)
    }

    /// Whether it was cut from an offload super-frame.
    pub fn is_segment(&self) -> bool {
        self.pieces.intersects(Pieces::FIRST_SEGMENT | Pieces::LATER_SEGMENT)
    }

    /// False for the later fragments of a datagram.
    #[inline]
    pub fn starts_datagram(&self) -> bool {
        !self.pieces.contains(Pieces::LATER_FRAGMENT)
    }

    /// Whether it starts a datagram of the game's own data: no bare acknowledgement, no upkeep.
    #[inline]
    pub fn carries_data(&self) -> bool {
        self.starts_datagram() && self.payload_len() > 0 && !self.marks().contains(Marks::UPKEEP)
    }

    /// Whether losing it would have left a gap, on a transport that does or does not number its bare acknowledgements.
    #[inline]
    pub fn would_be_missed(&self, numbers_upkeep: bool) -> bool {
        self.starts_datagram() && (numbers_upkeep || self.marks() & (Marks::UPKEEP | Marks::RELIABLE) != Marks::UPKEEP)
    }

    #[inline]
    pub fn is_tcp(&self) -> bool {
        self.tcp_flags != 0
    }

    pub fn opens_connection(&self) -> bool {
        self.tcp_flags & (Tcp::SYN | Tcp::ACK) == Tcp::SYN
    }

    #[inline]
    fn words(&self) -> (u64, u16, u8) {
        let [a, b, c, d, e, f, g, h, i, j, k] = self.scratch;
        (u64::from_le_bytes([a, b, c, d, e, f, g, h]), u16::from_le_bytes([i, j]), k)
    }

    #[inline]
    fn set_words(&mut self, wide: u64, narrow: u16, byte: u8) {
        self.scratch[..8].copy_from_slice(&wide.to_le_bytes());
        self.scratch[8..10].copy_from_slice(&narrow.to_le_bytes());
        self.scratch[10] = byte;
    }

    #[inline]
    pub(super) fn identity(&self) -> Identity {
        let (content, ip_id, vantage) = self.words();
        Identity { content, ip_id, vantage }
    }

    #[inline]
    pub(super) fn set_identity(&mut self, identity: Identity) {
        self.set_words(identity.content, identity.ip_id, identity.vantage);
    }

    /// Only while the packet holds its identity.
    #[inline]
    pub(super) fn tcp(&self) -> Tcp {
        let content = self.identity().content;
        Tcp { sequence: content as u32, acknowledged: (content >> 32) as u32, flags: self.tcp_flags }
    }

    #[inline]
    pub fn marks(&self) -> Marks {
        Marks::from_bits_retain(self.scratch[10])
    }

    #[inline]
    pub fn delivery(&self) -> Delivery {
        let (wide, narrow, _) = self.words();
        Delivery {
            round_trip_micros: wide as u32,
            lost: (wide >> 32) as u16,
            voice_len: (wide >> 48) as u16,
            message: narrow as u8,
            messages_started: (narrow >> 8) as u8,
            marks: self.marks(),
        }
    }

    #[inline]
    pub(super) fn set_delivery(&mut self, delivery: Delivery) {
        let wide = u64::from(delivery.round_trip_micros)
            | u64::from(delivery.lost) << 32
            | u64::from(delivery.voice_len) << 48;
        self.set_words(wide, u16::from_le_bytes([delivery.message, delivery.messages_started]), delivery.marks.bits());
    }
}

impl Identity {
    #[inline]
    pub fn tcp_content(tcp: Tcp) -> u64 {
        u64::from(tcp.acknowledged) << 32 | u64::from(tcp.sequence)
    }
}

impl Framing {
    /// How much of the packet's payload the file holds.
    #[inline]
    pub fn stored_payload(&self, packet: &Packet) -> usize {
        self.cut_at.map_or(u32::MAX, |cut_at| cut_at.saturating_sub(self.payload_at)).min(packet.payload_len()) as usize
    }
}
