//! The packets of several links in time order, at a cost that does not grow with the number of links.
//!
//! Ids are in time order. So for a block of ids, one bit is set for each packet, and a packet's place is the number
//! of bits before its own.

use super::{Packet, Packets};

/// The bits of a block, and the items that they stand for, stay in the processor's cache.
const BLOCK_WORDS: usize = 256;
const BLOCK_IDS: usize = BLOCK_WORDS * 64;
/// So few packets are quicker to sort.
const FEW: usize = 128;

/// Yields `item` of each packet.
pub struct MergedPackets<'a, T, F> {
    /// Links that have not begun, the earliest last, and those that have.
    waiting: Vec<Packets<'a>>,
    active: Vec<Packets<'a>>,
    item: F,
    block: Vec<T>,
    next: usize,
}

fn first_id(packets: &Packets) -> usize {
    packets.rows[0].id().index()
}

impl<'a, T: Copy + Default, F: Fn(Packet) -> T> MergedPackets<'a, T, F> {
    pub fn new(links: impl IntoIterator<Item = Packets<'a>>, item: F) -> Self {
        let mut waiting: Vec<Packets> = links
            .into_iter()
            .filter(|packets| !packets.is_empty())
            .collect();
        let mut block = Vec::new();
        if waiting.iter().map(|packets| packets.len()).sum::<usize>() <= FEW {
            let mut packets: Vec<Packet> = waiting.drain(..).flat_map(Packets::iter).collect();
            packets.sort_by_key(|packet| packet.id);
            block.extend(packets.into_iter().map(&item));
        }
        waiting.sort_unstable_by_key(|packets| std::cmp::Reverse(first_id(packets)));
        Self {
            waiting,
            active: Vec::new(),
            item,
            block,
            next: 0,
        }
    }

    /// The next items, as many as are ready. Empty at the end.
    pub fn next_block(&mut self) -> &[T] {
        if self.next == self.block.len() {
            self.fill();
        }
        &self.block[std::mem::replace(&mut self.next, self.block.len())..]
    }

    fn fill(&mut self) {
        self.next = 0;
        self.block.clear();
        let Some(start) = self
            .active
            .iter()
            .chain(self.waiting.last())
            .map(first_id)
            .min()
        else {
            return;
        };
        while let Some(packets) = self
            .waiting
            .pop_if(|packets| first_id(packets) < start + BLOCK_IDS)
        {
            self.active.push(packets);
        }

        let mut words = [0_u64; BLOCK_WORDS];
        for packets in &self.active {
            for bit in packets
                .rows
                .iter()
                .map(|row| row.id().index() - start)
                .take_while(|&bit| bit < BLOCK_IDS)
            {
                words[bit / 64] |= 1 << (bit % 64);
            }
        }
        let mut before_word = [0_u32; BLOCK_WORDS];
        let mut total = 0;
        for (before, word) in before_word.iter_mut().zip(&words) {
            *before = total;
            total += word.count_ones();
        }

        self.block.resize(total as usize, T::default());
        for packets in &mut self.active {
            let mut taken = 0;
            for &row in packets.rows {
                let bit = row.id().index() - start;
                if bit >= BLOCK_IDS {
                    break;
                }
                let place = before_word[bit / 64]
                    + (words[bit / 64] & ((1 << (bit % 64)) - 1)).count_ones();
                self.block[place as usize] = (self.item)(packets.unpack(row));
                taken += 1;
            }
            packets.rows = &packets.rows[taken..];
        }
        self.active.retain(|packets| !packets.is_empty());
    }
}

impl<T: Copy + Default, F: Fn(Packet) -> T> Iterator for MergedPackets<'_, T, F> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        if self.next == self.block.len() {
            self.fill();
        }
        let item = *self.block.get(self.next)?;
        self.next += 1;
        Some(item)
    }
}

pub fn in_order<'a>(
    links: impl IntoIterator<Item = Packets<'a>>,
) -> MergedPackets<'a, Packet, impl Fn(Packet) -> Packet> {
    MergedPackets::new(links, |packet| packet)
}
