//! One packet of a replay.

use crate::base::units::Nanos;
use crate::capture::{Packet, Packets};

/// A packet as it would go out.
#[derive(Clone, Copy, Debug)]
pub struct ReplayedPacket {
    /// The position of the real packet that it starts with.
    pub first: u32,
    pub time: Nanos,
    pub header: u32,
    pub payload: u32,
    /// More than one for a datagram in IP fragments, whose headers and payloads are added up.
    pub packets: u32,
    /// When its oldest message was ready.
    pub ready: Nanos,
    /// Bare acknowledgements and stray fragments are not the game's to merge.
    pub(super) is_message: bool,
}

impl ReplayedPacket {
    /// The packet at `first` as it was sent, with its later fragments.
    #[inline(always)]
    pub(super) fn gather(packets: Packets, first: usize, packet: Packet) -> Self {
        let mut sent = Self {
            first: first as u32,
            time: packet.time,
            header: packet.header_len(),
            payload: packet.payload_len(),
            packets: 1,
            ready: packet.time,
            is_message: packet.starts_datagram() && packet.payload_len() > 0,
        };
        if packet.is_fragment() {
            for later in packets.slice(first + 1..packets.len()).iter() {
                if later.starts_datagram() || sent.payload >= 1 << 16 {
                    break;
                }
                sent.header += later.header_len();
                sent.payload += later.payload_len();
                sent.packets += 1;
            }
        }
        sent
    }

    /// Shortens the payload to at most `len`, and gives up the fragments that this empties.
    pub(super) fn truncate(&mut self, len: u32, first: Packet) {
        self.payload = self.payload.min(len);
        if self.packets > 1 {
            let needed = self.payload.div_ceil(first.payload_len().max(1));
            let spare = self.packets.saturating_sub(needed.max(1));
            self.header -= spare * ((self.header - first.header_len()) / (self.packets - 1));
            self.packets -= spare;
        }
    }

    pub fn ip_len(&self) -> u32 {
        self.header + self.payload
    }
}
