//! Each link's packets, without a second copy of them.

use rayon::prelude::*;

use super::{LinkId, Packet, PacketId};
use crate::units::TimeRange;

/// Packet ids grouped by link, each group in time order.
#[derive(Default)]
pub struct LinkIndex {
    ids: Vec<PacketId>,
    /// Where each link's group starts, and where the last one ends.
    starts: Vec<u32>,
}

impl LinkIndex {
    /// A counting sort of the packets whose ids `members` yields in order.
    pub fn new(packets: &[Packet], links: usize, members: impl Iterator<Item = PacketId> + Clone) -> Self {
        let mut counts = vec![0; links];
        members.clone().for_each(|id| counts[packets[id as usize].link as usize] += 1);
        Self::with_counts(packets, &counts, members)
    }

    pub(super) fn with_counts(packets: &[Packet], counts: &[u32], members: impl Iterator<Item = PacketId>) -> Self {
        let mut total = 0;
        let starts: Vec<u32> = counts.iter().chain([&0]).map(|count| (total, total += count).0).collect();
        // Filled on all cores, because first touching the pages costs more than the sort.
        let mut ids: Vec<PacketId> = (0..total).into_par_iter().map(|_| PacketId::MAX).collect();
        let mut next = starts.clone();
        for id in members {
            let slot = &mut next[packets[id as usize].link as usize];
            ids[*slot as usize] = id;
            *slot += 1;
        }
        Self { ids, starts }
    }

    pub fn packets<'a>(&'a self, table: &'a [Packet], link: LinkId) -> Packets<'a> {
        let link = link as usize;
        Packets { table, ids: &self.ids[self.starts[link] as usize..self.starts[link + 1] as usize], copied: None }
    }
}

/// Some packets in time order.
#[derive(Clone, Copy, Default)]
pub struct Packets<'a> {
    table: &'a [Packet],
    pub ids: &'a [PacketId],
    /// The same packets side by side, where [`Packets::gathered`] made a copy.
    copied: Option<&'a [Packet]>,
}

impl<'a> Packets<'a> {
    pub fn new(table: &'a [Packet], ids: &'a [PacketId]) -> Self {
        Self { table, ids, copied: None }
    }

    /// For many passes over one link: its packets lie far apart in the table, and a copy stays in the cache.
    pub fn gathered(self, buffer: &'a mut Vec<Packet>) -> Self {
        const MAX_COPIED: usize = 1 << 16;
        if self.len() > MAX_COPIED {
            return self;
        }
        buffer.clear();
        buffer.extend(self.ids.iter().map(|&id| self.table[id as usize]));
        Self { copied: Some(buffer), ..self }
    }

    pub fn len(self) -> usize {
        self.ids.len()
    }

    pub fn is_empty(self) -> bool {
        self.ids.is_empty()
    }

    #[inline]
    pub fn at(self, position: usize) -> &'a Packet {
        match self.copied {
            Some(copied) => &copied[position],
            None => &self.table[self.ids[position] as usize],
        }
    }

    #[inline]
    pub fn iter(self) -> impl DoubleEndedIterator<Item = &'a Packet> + ExactSizeIterator + Clone {
        (0..self.len()).map(move |position| self.at(position))
    }

    #[inline]
    pub fn with_ids(self) -> impl DoubleEndedIterator<Item = (PacketId, &'a Packet)> + Clone {
        self.ids.iter().copied().zip(self.iter())
    }

    /// About `count` of them, evenly spread. The stride is odd, so that it cannot fall in step with pairs.
    pub fn probes(self, count: usize) -> impl Iterator<Item = &'a Packet> + Clone {
        (0..self.len()).step_by((self.len() / count) | 1).map(move |position| self.at(position))
    }

    pub fn ip_bytes(self) -> u64 {
        self.iter().map(|packet| u64::from(packet.ip_len())).sum()
    }

    pub fn span(self) -> Option<TimeRange> {
        Some(TimeRange::new(self.iter().next()?.time, self.iter().next_back()?.time))
    }

    pub fn slice(self, positions: std::ops::Range<usize>) -> Self {
        Self { ids: &self.ids[positions.clone()], copied: self.copied.map(|copied| &copied[positions]), ..self }
    }

    /// How many come before `time`.
    pub fn count_before(self, time: crate::units::Nanos) -> usize {
        match (self.span(), self.copied) {
            (Some(span), _) if time <= span.start => 0,
            (Some(span), _) if time > span.end => self.len(),
            (_, Some(copied)) => copied.partition_point(|packet| packet.time < time),
            (_, None) => self.ids.partition_point(|&id| self.table[id as usize].time < time),
        }
    }

    pub fn iter_from(self, time: crate::units::Nanos) -> impl Iterator<Item = &'a Packet> {
        self.slice(self.count_before(time)..self.len()).iter()
    }

    pub fn within(self, range: TimeRange) -> Self {
        let start = self.count_before(range.start);
        self.slice(start..self.count_before(range.end + 1).max(start))
    }
}
