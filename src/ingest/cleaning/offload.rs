//! Cuts TCP and UDP offload super-frames into the segments that went on the wire.

use foldhash::{HashMap, HashSet};

use super::packet::{Framing, Identity};
use super::table::Table;
use super::{LinkId, Packet, Pieces};
use crate::headers::{Tcp, Transport};

pub const ETHERNET_MTU: u32 = 1500;
const BARE_TCP_HEADER: u32 = 20;
/// Every host must take this much; a smaller announcement is damage.
const LEAST_SEGMENT: u32 = 536;

/// The longest IP packet of a link on the wire.
fn mtu(table: &Table, link: LinkId) -> u32 {
    let key = table.links.values[link as usize];
    let announced =
        [Some(link), table.reverse(link)].into_iter().filter_map(|link| table.max_segments.get(&link?)).min();
    let ip_header = if key.from.address.is_v4() { 20 } else { 40 };
    match announced {
        _ if key.from.address.ip().is_loopback() || key.from.address == key.to.address => u32::MAX,
        Some(&segment) => u32::from(segment).max(LEAST_SEGMENT) + ip_header + BARE_TCP_HEADER,
        None => ETHERNET_MTU,
    }
}

/// For each UDP link with super-frames, the payload length of the datagrams that they stand for.
fn datagram_lens(table: &Table) -> HashMap<LinkId, u32> {
    /// A lone oversized datagram is the game's own fault.
    const FEWEST: usize = 3;
    /// QUIC's least, and what most senders of such frames use.
    const USUAL_LEN: u32 = 1200;
    let has_jumbo_frames: HashSet<_> = table
        .max_segments
        .iter()
        .filter(|(_, segment)| u32::from(**segment) > ETHERNET_MTU)
        .map(|(&link, _)| table.links.values[link as usize].from.address)
        .collect();
    let is_candidate = |link: LinkId| {
        let key = table.links.values[link as usize];
        key.transport == Transport::UDP
            && table.longest_tcp.get(link as usize) > Some(&ETHERNET_MTU)
            && mtu(table, link) == ETHERNET_MTU
            && !has_jumbo_frames.contains(&key.from.address)
    };
    let mut lens: HashMap<LinkId, (Vec<u32>, u32)> = (0..table.links.values.len() as LinkId)
        .filter(|&link| is_candidate(link))
        .map(|link| (link, Default::default()))
        .collect();
    for packet in table.packets.iter().filter(|packet| packet.pieces.is_empty()) {
        match lens.get_mut(&packet.link) {
            Some((super_frames, _)) if packet.ip_len() > ETHERNET_MTU => super_frames.push(packet.payload_len()),
            Some((_, longest_whole)) => *longest_whole = packet.payload_len().max(*longest_whole),
            None => {}
        }
    }
    // All datagrams of a super-frame but the last have one length, which the file does not record.
    let guess = |(super_frames, longest_whole): &(Vec<u32>, u32)| {
        let divides = |len: &u32| {
            super_frames.iter().take(100).filter(|whole| whole.is_multiple_of(*len)).count() * 2
                > super_frames.len().min(100)
        };
        let common = [*longest_whole, USUAL_LEN]
            .into_iter()
            .filter(|&len| len >= LEAST_SEGMENT)
            .chain((LEAST_SEGMENT..=ETHERNET_MTU - 28).rev())
            .find(divides);
        common.unwrap_or(USUAL_LEN.max(*longest_whole))
    };
    lens.iter().filter(|(_, lens)| lens.0.len() >= FEWEST).map(|(&link, lens)| (link, guess(lens))).collect()
}

/// Returns how many super-frames there were. With more than `max_packets` segments in all, it returns `None`.
pub fn split(table: &mut Table, max_packets: usize) -> Option<u64> {
    if table.longest_tcp.iter().zip(0..).all(|(&longest, link)| longest <= LEAST_SEGMENT || longest <= mtu(table, link))
    {
        return Some(0);
    }
    let is_tcp = |link: LinkId| table.links.values[link as usize].transport == Transport::TCP;
    let mtus: Vec<u32> = (0..table.links.values.len() as u32)
        .map(|link| if is_tcp(link) { mtu(table, link) } else { u32::MAX })
        .collect();
    let datagram_lens = datagram_lens(table);
    let segment_len = |packet: &Packet| {
        if packet.ip_len() > ETHERNET_MTU
            && packet.pieces.is_empty()
            && let Some(&len) = datagram_lens.get(&packet.link)
        {
            return Some(len);
        }
        let is_super_frame =
            packet.ip_len() > LEAST_SEGMENT && packet.ip_len() > mtus[packet.link as usize] && packet.pieces.is_empty();
        is_super_frame.then(|| mtus[packet.link as usize].saturating_sub(packet.header_len()).max(LEAST_SEGMENT / 2))
    };
    let (mut super_frames, mut added) = (0, 0);
    for packet in &table.packets {
        if let Some(len) = segment_len(packet) {
            super_frames += 1;
            added += packet.payload_len().div_ceil(len).max(1) as usize - 1;
        }
    }
    let (mut read, mut write) = (table.packets.len(), table.packets.len() + added);
    if write > max_packets {
        return None;
    }
    // In place and from the back, so that the table is never held twice.
    table.packets.reserve_exact(added);
    table.packets.resize(write, Packet::default());
    while read < write {
        read -= 1;
        let packet = table.packets[read];
        let len = segment_len(&packet);
        let count = len.map_or(1, |len| packet.payload_len().div_ceil(len).max(1));
        for position in (0..count).rev() {
            write -= 1;
            table.packets[write] = len.map_or(packet, |len| segment(table, &packet, position * len, len));
        }
    }
    Some(super_frames)
}

fn segment(table: &mut Table, whole: &Packet, skipped: u32, most: u32) -> Packet {
    let mut packet = *whole;
    let len = (whole.payload_len() - skipped).min(most);
    packet.set_lengths((whole.header_len() + len) as usize, whole.header_len() as usize);
    packet.set_offset(whole.offset() + u64::from(skipped));
    let tcp = Tcp { sequence: whole.tcp().sequence.wrapping_add(skipped), ..whole.tcp() };
    packet.set_identity(Identity { content: Identity::tcp_content(tcp), ..whole.identity() });
    if skipped + len < whole.payload_len() {
        packet.tcp_flags &= !(Tcp::FIN | Tcp::PSH);
    }
    packet.pieces = Pieces::FIRST_SEGMENT;
    if skipped > 0 {
        packet.pieces = Pieces::LATER_SEGMENT;
        let framing = table.framings.values[usize::from(whole.framing)];
        if let Some(cut_at) = framing.cut_at {
            packet.framing = table.framing_id(Framing { cut_at: Some(cut_at.saturating_sub(skipped)), ..framing });
        }
    }
    packet
}
