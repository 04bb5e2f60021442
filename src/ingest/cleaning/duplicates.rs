//! Removes the copies that a capture tool made, and keeps those that the game sent.
//!
//! A sender's IP id changes with each packet, so an equal id marks a copy. Where there is no such id (IPv6, or a
//! stack that leaves it constant), equal packets may be the game's own redundancy. They count as copies only if
//! they were seen in different places, or if the whole conversation is doubled.

use super::packet::Identity;
use super::table::Table;
use super::{Packet, PacketId};
use crate::units::{MILLISECOND, Nanos};

const WINDOW: Nanos = 2 * MILLISECOND;
/// Bounds the search where a coarse clock puts very many packets in one window.
const LOOK_BACK: usize = 256;

#[derive(Clone, Default)]
struct Tally {
    originals: u32,
    copies: u32,
    first_id: Option<u16>,
    id_varies: bool,
    /// The link's latest originals, oldest first.
    recent: std::collections::VecDeque<PacketId>,
    latest_time: Nanos,
    latest: PacketId,
}

fn is_same(a: &Packet, b: &Packet) -> bool {
    Identity { vantage: 0, ..a.identity() } == Identity { vantage: 0, ..b.identity() }
        && (a.ip_len(), a.tcp_flags, a.pieces) == (b.ip_len(), b.tcp_flags, b.pieces)
}

impl Tally {
    /// The packet that this one repeats. If there is none, this one is remembered.
    #[inline]
    fn original<'a>(&mut self, packets: &'a [Packet], id: PacketId) -> Option<&'a Packet> {
        let packet = &packets[id as usize];
        if self.originals > 0 && packet.time - self.latest_time <= WINDOW {
            let earlier = [&self.latest].into_iter().chain(self.recent.iter().rev()).map(|&id| &packets[id as usize]);
            let original = earlier.take_while(|old| packet.time - old.time <= WINDOW).find(|old| is_same(old, packet));
            if original.is_some() {
                self.copies += 1;
                return original;
            }
            if self.recent.len() == LOOK_BACK {
                self.recent.pop_front();
            }
            self.recent.push_back(self.latest);
        }
        let ip_id = packet.identity().ip_id;
        // Some stacks number only packets that may be fragmented, so a zero says nothing.
        self.id_varies |= ip_id != 0 && *self.first_id.get_or_insert(ip_id) != ip_id;
        (self.latest, self.latest_time) = (id, packet.time);
        self.originals += 1;
        None
    }

    fn is_doubled(&self) -> bool {
        u64::from(self.copies) * 10 >= u64::from(self.originals) * 9
    }
}

/// The table must be in time order. Returns how many packets were removed.
pub fn remove(table: &mut Table) -> u64 {
    let mut tallies = vec![Tally::default(); table.links.values.len()];
    // Two bits a packet: a list of ids would be large where everything is doubled.
    let mut repeats = vec![[0_u64; 2]; table.packets.len().div_ceil(64)];
    for (packet, id) in table.packets.iter().zip(0..) {
        if let Some(original) = tallies[packet.link as usize].original(&table.packets, id) {
            let [is_repeat, is_from_elsewhere] = &mut repeats[id as usize / 64];
            *is_repeat |= 1 << (id % 64);
            *is_from_elsewhere |= u64::from(original.identity().vantage != packet.identity().vantage) << (id % 64);
        }
    }
    if tallies.iter().all(|tally| tally.copies == 0) {
        return 0;
    }
    let is_doubled = |link: u32| {
        tallies[link as usize].is_doubled()
            && table.reverse(link).is_none_or(|back| tallies[back as usize].is_doubled())
    };
    let doubled: Vec<bool> = (0..tallies.len() as u32).map(is_doubled).collect();

    let before = table.packets.len();
    let mut ids = 0_usize..;
    table.packets.retain(|packet| {
        let id = ids.next().unwrap_or_default();
        let [is_repeat, is_from_elsewhere] = repeats[id / 64].map(|bits| bits >> (id % 64) & 1 == 1);
        let link = packet.link as usize;
        !(is_repeat && (is_from_elsewhere || doubled[link] || tallies[link].id_varies && packet.identity().ip_id != 0))
    });
    table.packets.shrink_to_fit();
    (before - table.packets.len()) as u64
}
