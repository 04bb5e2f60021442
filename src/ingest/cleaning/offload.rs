//! Tells TCP and UDP offload super-frames, and the size of the segments that went on the wire.

use crate::capture::{LinkKey, Packets};
use crate::headers::ETHERNET_MTU;

/// Every host must take this much; a smaller announcement is damage.
pub(crate) const LEAST_SEGMENT: u32 = 536;
const BARE_TCP_HEADER: u32 = 20;
const BARE_UDP_HEADERS: u32 = 28;

/// The longest IP packet of a link on the wire. `announced` is the least segment size of its TCP handshake.
pub(crate) fn mtu(key: LinkKey, announced: Option<u16>) -> u32 {
    let ip_header = if key.from.address.is_v4() { 20 } else { 40 };
    match announced {
        _ if key.is_local() => u32::MAX,
        Some(segment) => u32::from(segment).max(LEAST_SEGMENT) + ip_header + BARE_TCP_HEADER,
        None => ETHERNET_MTU,
    }
}

/// The payload length of the datagrams that a UDP link's super-frames stand for, if it has any.
pub(crate) fn datagram_len(packets: Packets) -> Option<u32> {
    /// A lone oversized datagram is the game's own fault.
    const FEWEST: usize = 3;
    let mut sizes = Sizes::default();
    for packet in packets.iter().filter(|packet| packet.pieces().is_empty()) {
        sizes.note(packet.ip_len(), packet.payload_len());
    }
    (sizes.super_frames.len() >= FEWEST).then(|| sizes.datagram_len())
}

/// The payload lengths of one UDP link. All datagrams of a super-frame but the last have one length, which the file does
/// not record, so it is worked out from these.
#[derive(Default)]
pub(crate) struct Sizes {
    super_frames: Vec<u32>,
    longest_whole: u32,
}

impl Sizes {
    /// Returns whether it is a super-frame that tells more.
    pub(crate) fn note(&mut self, ip_len: u32, payload_len: u32) -> bool {
        /// Enough to show a common divisor.
        const PROBES: usize = 100;
        let tells_more = ip_len > ETHERNET_MTU && self.super_frames.len() < PROBES;
        if tells_more {
            self.super_frames.push(payload_len);
        } else if ip_len <= ETHERNET_MTU {
            self.longest_whole = self.longest_whole.max(payload_len);
        }
        tells_more
    }

    pub(crate) fn datagram_len(&self) -> u32 {
        /// QUIC's least, and what most senders of such frames use.
        const USUAL_LEN: u32 = 1200;
        let divides = |len: &u32| {
            let multiples = self
                .super_frames
                .iter()
                .filter(|it| it.is_multiple_of(*len));
            multiples.count() * 2 > self.super_frames.len()
        };
        let likely = [self.longest_whole, USUAL_LEN]
            .into_iter()
            .filter(|&len| len >= LEAST_SEGMENT);
        let common = likely
            .chain((LEAST_SEGMENT..=ETHERNET_MTU - BARE_UDP_HEADERS).rev())
            .find(divides);
        common.unwrap_or(USUAL_LEN.max(self.longest_whole))
    }
}
