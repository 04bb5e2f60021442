//! Which packets a figure is about.

use crate::base::units::{Nanos, TimeRange};
use crate::capture::{Capture, LinkId, MergedPackets, Packet, PacketId, Packets, in_order};
use crate::fields::{Depth, FieldSample, GameFields};
use crate::game::Game;

/// The packets that a filter lets through: one bit each, and a running count to find the nth quickly.
pub struct PacketSet {
    words: Vec<u64>,
    before_word: Vec<u32>,
}

impl PacketSet {
    pub fn new(words: Vec<u64>) -> Self {
        let mut total = 0;
        let mut before_word = vec![0];
        for word in &words {
            total += word.count_ones();
            before_word.push(total);
        }
        Self { words, before_word }
    }

    /// Those of its members that `others` has too.
    pub fn among(self, others: Option<&Self>) -> Self {
        match others {
            Some(others) => Self::new(
                self.words
                    .iter()
                    .zip(&others.words)
                    .map(|(own, theirs)| own & theirs)
                    .collect(),
            ),
            None => self,
        }
    }

    #[inline]
    pub fn contains(&self, id: usize) -> bool {
        self.words[id / 64] >> (id % 64) & 1 == 1
    }

    /// How many members come before this packet.
    pub fn rank(&self, id: usize) -> usize {
        let within_word = self
            .words
            .get(id / 64)
            .map_or(0, |word| (word & ((1 << (id % 64)) - 1)).count_ones());
        (self.before_word[id / 64] + within_word) as usize
    }

    pub fn nth(&self, rank: usize) -> Option<PacketId> {
        let word = self
            .before_word
            .partition_point(|&before| before as usize <= rank)
            - 1;
        let bits = *self.words.get(word)?;
        let bit = (0..64)
            .filter(|bit| bits >> bit & 1 == 1)
            .nth(rank - self.before_word[word] as usize)?;
        Some(PacketId::new(word * 64 + bit))
    }
}

/// The packets of a capture that a range and a filter leave.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub capture: &'a Capture,
    pub game: &'a Game,
    pub range: TimeRange,
    pub shown: Option<&'a PacketSet>,
    /// The samples of the whole capture's fields, and the one that rules and replays go by.
    pub fields: &'a GameFields,
    pub depth: Depth,
}

impl<'a> Scope<'a> {
    pub fn field_sample(self) -> &'a FieldSample {
        self.fields.get(self.capture, self.game, self.depth)
    }

    #[inline]
    pub fn shows(&self, id: PacketId) -> bool {
        self.shown.is_none_or(|shown| shown.contains(id.index()))
    }

    /// How many seconds something must last, for a rule that asks for `hold`: no more than the range can show.
    /// A live capture has more to come, so nothing is shortened for it.
    pub fn fitted(&self, hold: f64) -> f64 {
        /// Packets do not fall on the very ends of a range.
        const REACHED: f64 = 0.8;
        if self.capture.is_live() {
            return hold;
        }
        hold.min(REACHED * crate::base::units::seconds(self.range.len()))
    }

    /// The window of a sustained mean: as many seconds as asked for, or the whole of a shorter range.
    pub fn sustained_window(&self, seconds: f64) -> Nanos {
        /// Over less, the mean would be that of a tick or two.
        const SHORTEST: Nanos = crate::base::units::SECOND / 4;
        let asked = crate::base::units::from_seconds(seconds);
        if self.capture.is_live() {
            asked
        } else {
            asked.min(self.range.len().max(SHORTEST))
        }
    }

    /// How many shown packets of the whole capture come before this one.
    fn rank(&self, id: usize) -> usize {
        self.shown.map_or(id, |shown| shown.rank(id))
    }

    pub fn packet_count(&self) -> usize {
        self.row_of(PacketId::new(self.capture.ids_in(self.range).end))
    }

    /// A packet's position among those in scope, or that of the next one that is.
    pub fn row_of(&self, id: PacketId) -> usize {
        self.rank(id.index())
            .saturating_sub(self.rank(self.capture.ids_in(self.range).start))
    }

    pub fn packet_at(&self, row: usize) -> Option<PacketId> {
        let ids = self.capture.ids_in(self.range);
        let rank = self.rank(ids.start) + row;
        self.shown
            .map_or(Some(PacketId::new(rank)), |shown| shown.nth(rank))
            .filter(|&id| ids.contains(&id.index()))
    }

    /// The packets of several links, each link's cut to its own parts of the range. The filter is not applied.
    pub fn stretches<I: IntoIterator<Item = TimeRange>>(
        &self,
        links: &[LinkId],
        parts: impl Fn(LinkId) -> I,
    ) -> Vec<Packets<'a>> {
        let (capture, range) = (self.capture, self.range);
        let of_link = |&link: &LinkId| {
            let packets = capture.packets_of(link);
            parts(link)
                .into_iter()
                .map(move |part| packets.within(part.intersection(range)))
        };
        links.iter().flat_map(of_link).collect()
    }

    /// Those that budgets count: all but the joins.
    pub fn budgeted(&self, links: &[LinkId]) -> Vec<Packets<'a>> {
        self.stretches(links, |link| self.game.budgeted(link, self.range))
    }

    /// What [`Self::budgeted`] leaves of [`Self::whole`], and all of any link that is not judged.
    pub(super) fn left_out_of_budgets(&self, links: &[LinkId]) -> Vec<Packets<'a>> {
        self.stretches(links, |link| {
            if self.game.route(link).class.is_judged() {
                self.game.joins(link)
            } else {
                &[TimeRange::ALL]
            }
            .iter()
            .copied()
        })
    }

    /// All of the links' packets in the range.
    pub fn whole(&self, links: &[LinkId]) -> Vec<Packets<'a>> {
        self.stretches(links, |_| [TimeRange::ALL])
    }

    /// The shown packets of several stretches, in time order.
    pub fn merged(self, stretches: Vec<Packets<'a>>) -> impl Iterator<Item = Packet> + use<'a> {
        in_order(stretches).filter(move |packet| self.shows(packet.id))
    }

    /// The same, as times and IP lengths alone.
    pub fn loads(
        self,
        stretches: Vec<Packets<'a>>,
    ) -> impl Iterator<Item = (Nanos, u32)> + use<'a> {
        let load = move |packet: Packet| {
            (
                packet.time,
                packet.ip_len() * u32::from(self.shows(packet.id)),
            )
        };
        MergedPackets::new(stretches, load).filter(|&(_, len)| len > 0)
    }

    /// All that are in scope, in time order.
    pub fn packets(self) -> impl Iterator<Item = Packet> + use<'a> {
        in_order(
            self.capture
                .all_links()
                .map(move |packets| packets.within(self.range)),
        )
        .filter(move |packet| self.shows(packet.id))
    }
}
