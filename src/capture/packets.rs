//! A stretch of one link's packets.

use std::ops::Range;

use super::packet::PacketTraits;
use super::row::PackedRow;
use super::{LinkId, Packet, PacketId};
use crate::base::units::{Nanos, TimeRange};

/// In time order. It unpacks each packet as it is asked for.
#[derive(Clone, Copy, Default)]
pub struct Packets<'a> {
    pub(super) rows: &'a [PackedRow],
    pub(super) traits: &'a [PacketTraits],
    pub(super) start: Nanos,
    /// In nanoseconds.
    pub(super) tick: u32,
    pub(super) link: LinkId,
}

impl<'a> Packets<'a> {
    #[inline]
    pub fn len(self) -> usize {
        self.rows.len()
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.rows.is_empty()
    }

    #[inline(always)]
    fn time_of(self, row: PackedRow) -> Nanos {
        self.start + (row.ticks() * u64::from(self.tick)) as Nanos
    }

    #[inline(always)]
    pub(super) fn unpack(self, row: PackedRow) -> Packet {
        // With no way to panic, the compiler leaves the lookup out wherever no trait is used.
        let traits = *self.traits.get(row.traits()).unwrap_or(&PacketTraits::NONE);
        Packet {
            time: self.time_of(row),
            id: row.id(),
            link: self.link,
            ip_len: row.ip_len(),
            round_trip_micros: row.round_trip_micros(),
            traits,
        }
    }

    #[inline(always)]
    pub fn at(self, position: usize) -> Packet {
        self.unpack(self.rows[position])
    }

    #[inline]
    pub fn iter(
        self,
    ) -> impl DoubleEndedIterator<Item = Packet> + ExactSizeIterator + Clone + use<'a> {
        self.rows.iter().map(move |&row| self.unpack(row))
    }

    pub fn ids(self) -> impl Iterator<Item = PacketId> + Clone + use<'a> {
        self.rows.iter().map(|row| row.id())
    }

    /// Only those that pass the test. `buffer` holds them, unless that is all.
    pub fn only(self, buffer: &'a mut Vec<PackedRow>, test: impl Fn(Packet) -> bool) -> Self {
        if self.iter().all(&test) {
            return self;
        }
        buffer.clear();
        buffer.extend(self.rows.iter().filter(|&&row| test(self.unpack(row))));
        Self {
            rows: buffer,
            ..self
        }
    }

    /// About `count` of them, evenly spread. The stride is odd, so that it cannot fall in step with pairs.
    pub fn probes(self, count: usize) -> impl Iterator<Item = Packet> + Clone + use<'a> {
        (0..self.len())
            .step_by((self.len() / count) | 1)
            .map(move |position| self.at(position))
    }

    pub fn ip_bytes(self) -> u64 {
        self.rows.iter().map(|row| u64::from(row.ip_len())).sum()
    }

    #[inline]
    pub fn span(self) -> Option<TimeRange> {
        Some(TimeRange::new(
            self.time_of(*self.rows.first()?),
            self.time_of(*self.rows.last()?),
        ))
    }

    #[inline]
    pub fn slice(self, positions: Range<usize>) -> Self {
        Self {
            rows: &self.rows[positions],
            ..self
        }
    }

    /// How many come before `time`.
    pub fn count_before(self, time: Nanos) -> usize {
        match self.span() {
            Some(span) if time <= span.start => 0,
            Some(span) if time > span.end => self.len(),
            _ => self.rows.partition_point(|&row| self.time_of(row) < time),
        }
    }

    /// How many come before the packet with this id, which may be on another link.
    pub fn position_of(self, id: PacketId) -> usize {
        self.rows.partition_point(|row| row.id() < id)
    }

    pub fn iter_from(self, time: Nanos) -> impl Iterator<Item = Packet> + use<'a> {
        self.slice(self.count_before(time)..self.len()).iter()
    }

    pub fn within(self, range: TimeRange) -> Self {
        let start = self.count_before(range.start);
        self.slice(start..self.count_before(range.end + 1).max(start))
    }
}
