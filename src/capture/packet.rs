//! One packet, as every figure and rule sees it. Its payload stays on disk.

use super::slot_cache::CacheKey;
use super::{LinkId, PacketId};
use crate::base::units::Nanos;
use crate::formats::LinkType;
use crate::headers::Tcp;
use crate::transports::{Delivery, Marks};

bitflags::bitflags! {
    /// Which piece of a fragmented datagram, or of an offload super-frame, a packet is.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct OffloadPieces: u8 {
        const FIRST_FRAGMENT = 1;
        const LATER_FRAGMENT = 2;
        /// A segment that was cut from an offload super-frame, after the first.
        const LATER_SEGMENT = 4;
        const FIRST_SEGMENT = 8;
    }
}

/// One IP packet, unpacked from its link's row.
#[derive(Clone, Copy, Debug, Default)]
pub struct Packet {
    /// From the capture's earliest frame.
    pub time: Nanos,
    pub id: PacketId,
    pub link: LinkId,
    pub(crate) ip_len: u32,
    pub(crate) round_trip_micros: u32,
    pub(crate) traits: PacketTraits,
}

/// All else about a packet. Few packets differ in this, so they share a table of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct PacketTraits {
    /// A position in the capture's table of framings.
    pub framing: u16,
    /// The IP and transport headers.
    pub header_len: u16,
    pub lost: u16,
    pub voice_len: u16,
    pub pieces: OffloadPieces,
    /// 0 unless it is TCP.
    pub tcp_flags: u8,
    pub marks: Marks,
}

impl PacketTraits {
    pub(crate) const NONE: Self = Self {
        framing: 0,
        header_len: 0,
        lost: 0,
        voice_len: 0,
        pieces: OffloadPieces::empty(),
        tcp_flags: 0,
        marks: Marks::empty(),
    };

    /// All fields in two words, which compare and hash faster than they do.
    #[inline(always)]
    pub(crate) fn key(self) -> CacheKey {
        let wide = |value: u16, shift: u32| u64::from(value) << shift;
        let narrow = |value: u8, shift: u32| u64::from(value) << shift;
        (
            wide(self.framing, 0)
                | wide(self.lost, 16)
                | narrow(self.pieces.bits(), 32)
                | wide(self.header_len, 40),
            narrow(self.tcp_flags, 8) | wide(self.voice_len, 16) | wide(self.marks.bits(), 32),
        )
    }

    pub(crate) fn from_key((first, second): CacheKey) -> Self {
        Self {
            framing: first as u16,
            lost: (first >> 16) as u16,
            pieces: OffloadPieces::from_bits_retain((first >> 32) as u8),
            header_len: (first >> 40) as u16,
            marks: Marks::from_bits_retain((second >> 32) as u16),
            tcp_flags: (second >> 8) as u8,
            voice_len: (second >> 16) as u16,
        }
    }
}

/// A step in opening or ending a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum ConnectionEvent {
    Handshake,
    Goodbye,
    Refusal,
    Reset,
    /// An ICMP error says that nobody listens on the port.
    #[strum(to_string = "port unreachable")]
    Unreachable,
}

/// How a packet sat in its frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Framing {
    pub link_type: LinkType,
    /// Bytes before the payload.
    pub payload_at: u32,
    /// Bytes on the wire beyond the IP packet: link header, tunnel and padding.
    pub overhead: u32,
    /// How many bytes of the frame the file holds, if it cut the frame off.
    pub cut_at: Option<u32>,
}

impl Framing {
    #[inline(always)]
    pub(crate) fn key(self) -> CacheKey {
        (
            u64::from(self.payload_at) << 32 | u64::from(self.overhead),
            self.cut_at.map_or(u64::from(u32::MAX), u64::from) << 16 | u64::from(self.link_type.0),
        )
    }

    pub(crate) fn from_key((first, second): CacheKey) -> Self {
        Self {
            payload_at: (first >> 32) as u32,
            overhead: first as u32,
            cut_at: Some((second >> 16) as u32).filter(|&at| at != u32::MAX),
            link_type: LinkType(second as u16),
        }
    }

    /// How much of the packet's payload the file holds.
    #[inline]
    pub(crate) fn stored_payload(&self, packet: &Packet) -> u32 {
        self.cut_at
            .map_or(u32::MAX, |cut_at| cut_at.saturating_sub(self.payload_at))
            .min(packet.payload_len())
    }
}

impl Packet {
    #[inline]
    pub fn ip_len(self) -> u32 {
        self.ip_len
    }

    /// The IP and transport headers.
    #[inline]
    pub fn header_len(self) -> u32 {
        self.traits.header_len.into()
    }

    #[inline]
    pub fn payload_len(self) -> u32 {
        self.ip_len - self.header_len()
    }

    #[inline]
    pub fn pieces(self) -> OffloadPieces {
        self.traits.pieces
    }

    /// The same packet, sent at another time with another length.
    pub fn resent(
        mut self,
        time: Nanos,
        header_len: u32,
        payload_len: u32,
        is_fragmented: bool,
    ) -> Self {
        self.time = time;
        self.ip_len = header_len + payload_len;
        self.traits.header_len = header_len.min(u16::MAX.into()) as u16;
        self.traits
            .pieces
            .set(OffloadPieces::FIRST_FRAGMENT, is_fragmented);
        if payload_len == 0 || !self.starts_datagram() {
            self.traits.marks |= Marks::UPKEEP;
        }
        self
    }

    #[inline]
    pub fn is_fragment(self) -> bool {
        self.pieces()
            .intersects(OffloadPieces::FIRST_FRAGMENT | OffloadPieces::LATER_FRAGMENT)
    }

    /// Whether it was cut from an offload super-frame.
    #[inline]
    pub fn is_segment(self) -> bool {
        self.pieces()
            .intersects(OffloadPieces::FIRST_SEGMENT | OffloadPieces::LATER_SEGMENT)
    }

    /// False for the later fragments of a datagram.
    #[inline]
    pub fn starts_datagram(self) -> bool {
        !self.pieces().contains(OffloadPieces::LATER_FRAGMENT)
    }

    /// Whether it starts a datagram of the game's own data: no bare acknowledgement, no upkeep.
    #[inline]
    pub fn carries_data(self) -> bool {
        self.starts_datagram() & (self.payload_len() > 0) & !self.marks().contains(Marks::UPKEEP)
    }

    /// Whether losing it would have left a gap, on a transport that does or does not number its bare acknowledgements.
    #[inline]
    pub fn would_be_missed(self, numbers_upkeep: bool) -> bool {
        self.starts_datagram()
            & (numbers_upkeep | (self.marks() & (Marks::UPKEEP | Marks::RELIABLE) != Marks::UPKEEP))
    }

    #[inline]
    pub fn is_tcp(self) -> bool {
        self.traits.tcp_flags != 0
    }

    pub fn opens_connection(self) -> bool {
        self.tcp_flags() & (Tcp::SYN | Tcp::ACK) == Tcp::SYN
    }

    #[inline]
    pub fn tcp_flags(self) -> u8 {
        self.traits.tcp_flags
    }

    /// What it does to its connection, by its TCP flags or its transport.
    #[inline]
    pub fn event(self) -> Option<ConnectionEvent> {
        let (flags, marks) = (self.tcp_flags(), self.marks());
        if flags & Tcp::RST != 0 {
            Some(ConnectionEvent::Reset)
        } else if marks.contains(Marks::REFUSAL) {
            Some(ConnectionEvent::Refusal)
        } else if flags & Tcp::FIN != 0 || marks.contains(Marks::GOODBYE) {
            Some(ConnectionEvent::Goodbye)
        } else if flags & Tcp::SYN != 0 || marks.contains(Marks::HANDSHAKE) {
            Some(ConnectionEvent::Handshake)
        } else {
            None
        }
    }

    #[inline]
    pub fn marks(self) -> Marks {
        self.traits.marks
    }

    #[inline]
    pub fn delivery(self) -> Delivery {
        let PacketTraits {
            lost,
            voice_len,
            marks,
            ..
        } = self.traits;
        Delivery {
            round_trip_micros: self.round_trip_micros,
            lost,
            voice_len,
            marks,
        }
    }

    #[inline]
    pub(crate) fn with_delivery(self, delivery: Delivery) -> Self {
        let Delivery {
            round_trip_micros,
            lost,
            voice_len,
            marks,
        } = delivery;
        Self {
            round_trip_micros,
            traits: PacketTraits {
                lost,
                voice_len,
                marks,
                ..self.traits
            },
            ..self
        }
    }
}
