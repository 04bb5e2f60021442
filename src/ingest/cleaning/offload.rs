//! Tells TCP and UDP offload super-frames, and the size of the segments that went on the wire.

use crate::capture::{LinkKey, Packets};

pub const ETHERNET_MTU: u32 = 1500;
/// Every host must take this much; a smaller announcement is damage.
pub const LEAST_SEGMENT: u32 = 536;
const BARE_TCP_HEADER: u32 = 20;
const BARE_UDP_HEADERS: u32 = 28;

/// The longest IP packet of a link on the wire. `announced` is the least segment size of its TCP handshake.
pub fn mtu(key: LinkKey, announced: Option<u16>) -> u32 {
    let ip_header = if key.from.address.is_v4() { 20 } else { 40 };
    match announced {
        _ if key.from.address.ip().is_loopback() || key.from.address == key.to.address => u32::MAX,
        Some(segment) => u32::from(segment).max(LEAST_SEGMENT) + ip_header + BARE_TCP_HEADER,
        None => ETHERNET_MTU,
    }
}

/// The payload length of the datagrams that a UDP link's super-frames stand for, if it has any.
/// All datagrams of a super-frame but the last have one length, which the file does not record.
pub fn datagram_len(packets: Packets) -> Option<u32> {
    /// A lone oversized datagram is the game's own fault.
    const FEWEST: usize = 3;
    /// Enough to show a common divisor.
    const PROBES: usize = 100;
    /// QUIC's least, and what most senders of such frames use.
    const USUAL_LEN: u32 = 1200;
    let unsplit = || packets.iter().filter(|packet| packet.pieces().is_empty());
    let super_frames: Vec<u32> = unsplit()
        .filter(|packet| packet.ip_len() > ETHERNET_MTU)
        .map(|packet| packet.payload_len())
        .take(PROBES)
        .collect();
    if super_frames.len() < FEWEST {
        return None;
    }
    let longest_whole = unsplit()
        .filter(|packet| packet.ip_len() <= ETHERNET_MTU)
        .map(|packet| packet.payload_len())
        .max()
        .unwrap_or(0);
    let divides = |len: &u32| {
        super_frames
            .iter()
            .filter(|whole| whole.is_multiple_of(*len))
            .count()
            * 2
            > super_frames.len()
    };
    let likely = [longest_whole, USUAL_LEN]
        .into_iter()
        .filter(|&len| len >= LEAST_SEGMENT);
    let common = likely
        .chain((LEAST_SEGMENT..=ETHERNET_MTU - BARE_UDP_HEADERS).rev())
        .find(divides);
    Some(common.unwrap_or(USUAL_LEN.max(longest_whole)))
}
