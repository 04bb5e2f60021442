//! Only a datagram's first fragment has ports. This gives the others to its link.

use foldhash::HashMap;

use super::table::Table;
use super::{LinkId, LinkKey, Pieces};
use crate::units::{Nanos, SECOND};

/// How long a receiver waits for the rest of a datagram, at the least.
const REASSEMBLY_TIME: Nanos = 15 * SECOND;

/// The table must be in time order. Returns how many datagrams were fragmented.
pub fn attribute(table: &mut Table) -> u64 {
    if !table.has_fragments {
        return 0;
    }
    let mut firsts: HashMap<(LinkKey, u16), Vec<(Nanos, LinkId)>> = HashMap::default();
    let mut datagrams = 0;
    for packet in table.packets.iter().filter(|packet| packet.pieces.contains(Pieces::FIRST_FRAGMENT)) {
        let key = table.links.values[packet.link as usize];
        let portless = LinkKey { from: key.from.without_port(), to: key.to.without_port(), ..key };
        firsts.entry((portless, packet.identity().ip_id)).or_default().push((packet.time, packet.link));
        datagrams += 1;
    }
    for packet in table.packets.iter_mut().filter(|packet| !packet.starts_datagram()) {
        let Some(candidates) = firsts.get(&(table.links.values[packet.link as usize], packet.identity().ip_id)) else {
            continue;
        };
        // Ids come round again, and some stacks send the first fragment last, so the nearest in time wins.
        let after = candidates.partition_point(|&(time, _)| time <= packet.time);
        let around = candidates[after.saturating_sub(1)..].iter().take(2);
        let nearest = around.map(|&(time, link)| ((time - packet.time).abs(), link)).min();
        if let Some((..=REASSEMBLY_TIME, link)) = nearest {
            packet.link = link;
        }
    }
    datagrams
}
