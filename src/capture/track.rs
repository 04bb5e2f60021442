//! One link's packets, side by side in time order, and how they are written.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;

use super::packet::PacketTraits;
use super::row::PackedRow;
use super::slot_cache::{CacheKey, SlotCache};
use super::{LinkId, Packet, PacketId, Packets};
use crate::base::units::Nanos;

/// One link's packets in time order, packed into rows.
#[derive(Clone, Default)]
pub struct Track {
    pub(super) rows: Vec<PackedRow>,
    start: Nanos,
    /// How often a tick has grown a thousandfold from a nanosecond, for the link's time to fit its rows:
    /// once after 4.9 hours, and again after 203 days.
    coarseness: u8,
}

const COARSER: u64 = 1000;

impl Track {
    #[inline]
    fn tick(&self) -> u64 {
        [1, COARSER, COARSER * COARSER][usize::from(self.coarseness)]
    }

    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }

    #[inline]
    pub(crate) fn packets<'a>(&'a self, link: LinkId, traits: &'a [PacketTraits]) -> Packets<'a> {
        Packets {
            rows: &self.rows,
            traits,
            start: self.start,
            tick: self.tick() as u32,
            link,
        }
    }

    /// The packet must be no earlier than the last.
    #[inline(always)]
    pub fn push(&mut self, packet: &Packet, table: &mut TraitsTable) {
        if self.rows.len() == self.rows.capacity() {
            self.grow(packet.time);
        }
        let mut ticks = (packet.time - self.start) as u64;
        if self.coarseness > 0 || ticks > PackedRow::MAX_TICKS {
            ticks = self.coarse_ticks(ticks);
        }
        self.rows.push(PackedRow::new(
            ticks,
            packet.ip_len,
            packet.id,
            table.position(packet.traits),
            packet.round_trip_micros,
        ));
    }

    /// By a half and not by double, since thousands of tracks grow at once.
    #[cold]
    fn grow(&mut self, time: Nanos) {
        if self.rows.is_empty() {
            self.start = time;
        }
        self.rows.reserve_exact(self.rows.len() / 2 + 2);
    }

    fn coarse_ticks(&mut self, nanos: u64) -> u64 {
        while nanos / self.tick() > PackedRow::MAX_TICKS {
            self.coarseness += 1;
            for row in &mut self.rows {
                *row = row.with_ticks(row.ticks() / COARSER);
            }
        }
        nanos / self.tick()
    }

    #[inline]
    fn time_at(&self, position: usize) -> Option<Nanos> {
        Some(self.start + (self.rows.get(position)?.ticks() * self.tick()) as Nanos)
    }

    pub(crate) fn last_time(&self) -> Option<Nanos> {
        self.time_at(self.len().checked_sub(1)?)
    }

    /// A copy of the packets from `first` on, with ids that count from there.
    pub(crate) fn tail(&self, first: PacketId) -> Self {
        let later = &self.rows[self.rows.partition_point(|row| row.id() < first)..];
        Self {
            rows: later
                .iter()
                .map(|row| row.with_id(PacketId(row.id().0 - first.0)))
                .collect(),
            ..*self
        }
    }

    pub(crate) fn trim(&mut self) {
        self.rows.shrink_to_fit();
    }

    /// Changes what an earlier packet shows, by what a later one has.
    pub(crate) fn amend(
        &mut self,
        id: PacketId,
        table: &mut TraitsTable,
        change: impl FnOnce(&mut PacketTraits),
    ) {
        if let Ok(position) = self.rows.binary_search_by_key(&id, |row| row.id()) {
            let row = &mut self.rows[position];
            let mut traits = table.shared().all[row.traits()];
            change(&mut traits);
            *row = row.with_traits(table.position(traits));
        }
    }

    pub(crate) fn forget_loss(&mut self, table: &mut TraitsTable) {
        let all = table.all();
        for row in self
            .rows
            .iter_mut()
            .filter(|row| all[row.traits()].lost > 0)
        {
            *row = row.with_traits(table.position(PacketTraits {
                lost: 0,
                ..all[row.traits()]
            }));
        }
    }
}

/// Gives each distinct [`PacketTraits`] a position. Clones share one table, and each remembers what it has looked up.
#[derive(Clone, Default)]
pub struct TraitsTable {
    shared: Arc<Mutex<InternedTraits>>,
    known: SlotCache,
}

#[derive(Default)]
struct InternedTraits {
    all: Vec<PacketTraits>,
    positions: HashMap<CacheKey, u32>,
}

impl TraitsTable {
    /// With these at their positions.
    pub(crate) fn holding(traits: &[PacketTraits]) -> Self {
        let positions = traits.iter().map(|it| it.key()).zip(0..).collect();
        Self {
            shared: Arc::new(Mutex::new(InternedTraits {
                all: traits.to_vec(),
                positions,
            })),
            known: SlotCache::default(),
        }
    }

    fn shared(&self) -> MutexGuard<'_, InternedTraits> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline(always)]
    fn position(&mut self, traits: PacketTraits) -> u32 {
        self.known
            .get(traits.key(), |key| Self::learn(&self.shared, key))
    }

    #[cold]
    fn learn(shared: &Mutex<InternedTraits>, key: CacheKey) -> u32 {
        let InternedTraits { all, positions } =
            &mut *shared.lock().unwrap_or_else(PoisonError::into_inner);
        *positions.entry(key).or_insert_with(|| {
            all.push(PacketTraits::from_key(key));
            all.len() as u32 - 1
        })
    }

    pub(crate) fn all(&self) -> Vec<PacketTraits> {
        self.shared().all.clone()
    }
}

/// Gives the packets of all tracks new ids, in time order. Returns how many there are.
pub(super) fn renumber(tracks: &mut [Track]) -> usize {
    /// Packets are sorted a slice of time at once, which is about this many: few enough to stay in the cache.
    const SLICE: usize = 1 << 14;
    let mut waiting: Vec<usize> = (0..tracks.len())
        .filter(|&link| tracks[link].len() > 0)
        .collect();
    waiting.sort_by_key(|&link| std::cmp::Reverse(tracks[link].time_at(0)));
    let mut active: Vec<(usize, usize)> = Vec::new();
    let mut slice: Vec<(Nanos, u32, u32)> = Vec::new();
    let (mut next_id, mut end, mut width): (usize, Nanos, Nanos) =
        (0, 0, crate::base::units::MILLISECOND);
    while !active.is_empty() || !waiting.is_empty() {
        end = end.saturating_add(width);
        while let Some(link) = waiting.pop_if(|link| tracks[*link].time_at(0) <= Some(end)) {
            active.push((link, 0));
        }
        slice.clear();
        for (link, position) in &mut active {
            while let Some(time) = tracks[*link].time_at(*position).filter(|&time| time <= end) {
                slice.push((time, *link as u32, *position as u32));
                *position += 1;
            }
        }
        active.retain(|&(link, position)| position < tracks[link].len());
        slice.sort_by_key(|&(time, ..)| time);
        for &(_, link, position) in &slice {
            let row = &mut tracks[link as usize].rows[position as usize];
            *row = row.with_id(PacketId::new(next_id));
            next_id += 1;
        }
        width = if slice.len() < SLICE.max(active.len()) {
            width.saturating_add(width / 2)
        } else {
            (width / 2).max(2)
        };
    }
    next_id
}
