//! A packet that was seen before and after a NAT, as on a machine with containers, counts once.
//!
//! Two conversations are one if they share an end, and if the first packets of each direction are the same
//! packets at the same moments.

use foldhash::HashMap;

use super::table::Table;
use super::{LinkId, Packet};
use crate::units::{MILLISECOND, Nanos};

/// The kernel passes a packet on well within this.
const WINDOW: Nanos = 2 * MILLISECOND;
/// So many of a link's first packets are held against another's. One may be missing where the capture starts.
const OPENING: usize = 4;

/// The table must be in time order, and free of plain copies. Returns how many packets were removed.
pub fn remove_copies(table: &mut Table) -> u64 {
    let links = &table.links.values;
    let mut counts = vec![0_u32; links.len()];
    let mut latest: HashMap<_, &Packet> = HashMap::default();
    // For the link that came first and the link of its copy, how many packets they share.
    let mut shared: HashMap<(LinkId, LinkId), usize> = HashMap::default();
    for packet in &table.packets {
        let count = &mut counts[packet.link as usize];
        *count += 1;
        if *count as usize > OPENING {
            continue;
        }
        let identity = packet.identity();
        if let Some(earlier) = latest.insert((identity.content, identity.ip_id, packet.ip_len()), packet) {
            let (a, b) = (links[earlier.link as usize], links[packet.link as usize]);
            if packet.time - earlier.time <= WINDOW
                && (a.from == b.from) != (a.to == b.to)
                && a.transport == b.transport
            {
                *shared.entry((earlier.link, packet.link)).or_default() += 1;
            }
        }
        if latest.len() > 1 << 12 {
            latest.retain(|_, earlier| packet.time - earlier.time <= WINDOW);
        }
    }

    let are_copies = |first: LinkId, copy: LinkId| {
        let [a, b] = [first, copy].map(|link| counts[link as usize] as usize);
        let needed = a.min(b).clamp(1, OPENING - 1);
        shared.get(&(first, copy)).is_some_and(|&count| count >= needed) && a.abs_diff(b) <= 1 + a.max(b) / 10
    };
    let mut is_copy = vec![false; links.len()];
    for &(inner, outer) in shared.keys() {
        // The translated end sends first on the inside, and there it has its own address. A server that sends two
        // players the same bytes is told apart by their answers, which differ.
        let leaves = links[inner as usize].to == links[outer as usize].to;
        if let Some((inner_back, outer_back)) = table.reverse(inner).zip(table.reverse(outer))
            && leaves
            && are_copies(inner, outer)
            && are_copies(outer_back, inner_back)
        {
            is_copy[outer as usize] = true;
            is_copy[outer_back as usize] = true;
        }
    }
    let before = table.packets.len();
    if is_copy.contains(&true) {
        table.packets.retain(|packet| !is_copy[packet.link as usize]);
    }
    (before - table.packets.len()) as u64
}
