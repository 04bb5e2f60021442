//! A packet that was seen before and after a NAT, as on a machine with containers, counts once.
//!
//! Two conversations are one if they share an end, and if the first packets of each direction are the same
//! packets at the same moments.

use foldhash::HashMap;

use super::ContentHash;
use crate::base::units::{MILLISECOND, Nanos};
use crate::capture::{LinkId, LinkKey};

/// The kernel passes a packet on well within this.
const WINDOW: Nanos = 2 * MILLISECOND;
/// So many of a link's first packets are held against another's. One may be missing where the capture starts.
pub(crate) const OPENING: u32 = 4;

/// A search for links that hold the same packets before and after a NAT.
#[derive(Default)]
pub(crate) struct NatCopies {
    latest: HashMap<ContentHash, (Nanos, LinkId)>,
    /// For the link that came first and the link of its copy, how many packets they share.
    shared: HashMap<(LinkId, LinkId), u32>,
}

impl NatCopies {
    /// Takes each link's first packets.
    pub(crate) fn note(
        &mut self,
        link: LinkId,
        time: Nanos,
        content: ContentHash,
        keys: &[LinkKey],
    ) {
        /// Keeps the table in the processor's cache.
        const MOST_HELD: usize = 1 << 10;
        if let Some((earlier_time, earlier)) = self.latest.insert(content, (time, link)) {
            let (a, b) = (keys[earlier.index()], keys[link.index()]);
            if time - earlier_time <= WINDOW
                && (a.from == b.from) != (a.to == b.to)
                && a.transport == b.transport
            {
                *self.shared.entry((earlier, link)).or_default() += 1;
            }
        }
        if self.latest.len() >= MOST_HELD && self.latest.len().is_power_of_two() {
            self.latest
                .retain(|_, (earlier_time, _)| time - *earlier_time <= WINDOW);
        }
    }

    /// The links that are copies of others.
    pub(crate) fn copies(
        &self,
        keys: &[LinkKey],
        packets: impl Fn(LinkId) -> u32,
        reverse: impl Fn(LinkId) -> Option<LinkId>,
    ) -> Vec<LinkKey> {
        let are_copies = |first: LinkId, copy: LinkId| {
            let (a, b) = (packets(first), packets(copy));
            let needed = a.min(b).clamp(1, OPENING - 1);
            self.shared
                .get(&(first, copy))
                .is_some_and(|&count| count >= needed)
                && a.abs_diff(b) <= 1 + a.max(b) / 10
        };
        let mut copies = Vec::new();
        for &(inner, outer) in self.shared.keys() {
            // The translated end sends first on the inside, and there it has its own address. A server that sends two
            // players the same bytes is told apart by their answers, which differ.
            let leaves = keys[inner.index()].to == keys[outer.index()].to;
            if let Some((inner_back, outer_back)) = reverse(inner).zip(reverse(outer))
                && leaves
                && are_copies(inner, outer)
                && are_copies(outer_back, inner_back)
            {
                copies.extend([keys[outer.index()], keys[outer_back.index()]]);
            }
        }
        copies
    }
}
