//! One link's traffic and health, half a second at a time.

use crate::analysis::Analysis;
use crate::base::units::{Nanos, SECOND, TimeRange};
use crate::capture::LinkId;
use crate::transports::Marks;

/// Slots of equal length from the start of the range.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub range: TimeRange,
    pub slot: Nanos,
}

impl Grid {
    pub(super) fn over(range: TimeRange) -> Self {
        /// Enough for a day and a half. A capture with a gap of years gets longer slots.
        const MOST_SLOTS: Nanos = 1 << 18;
        Self {
            range,
            slot: (SECOND / 2).max(range.len() / MOST_SLOTS + 1),
        }
    }

    pub(super) fn slot_of(self, time: Nanos) -> usize {
        ((time - self.range.start).max(0) / self.slot) as usize
    }

    pub(super) fn time_of(self, slot: usize) -> Nanos {
        (self.range.start + slot as Nanos * self.slot).min(self.range.end)
    }
}

/// One link's sums over one slot of a grid.
#[derive(Clone, Copy, Default)]
pub(super) struct SlotSums {
    pub bytes: u32,
    pub packets: u32,
    pub lost: u32,
    /// The quickest acknowledgement that the link carried, or 0. It has the least waiting for a tick in it.
    pub round_trip_micros: u32,
}

/// One link's traffic, slot by slot.
pub(super) struct LinkSeries {
    pub link: LinkId,
    pub grid: Grid,
    /// The first of its slots, on the grid. Only those that lie wholly in the link's play are kept.
    pub first: usize,
    pub slots: Vec<SlotSums>,
}

impl LinkSeries {
    pub(super) fn of(analysis: &Analysis, link: LinkId, grid: Grid) -> Self {
        let (scope, health) = (analysis.scope(), analysis.health(link));
        let play = scope
            .game
            .route(link)
            .play
            .intersection(analysis.rates.link(link).span);
        let first = grid.slot_of(play.start + grid.slot - 1);
        let mut slots = vec![SlotSums::default(); grid.slot_of(play.end).saturating_sub(first)];
        // Where no counter shows loss, resends do.
        let signs = if health.lost.is_some() {
            Marks::LOST_LATER
        } else {
            Marks::LOST_LATER | Marks::RESEND
        };
        let (counts_gaps, counts_marks) = (
            u32::from(health.lost.is_some()),
            health.resent.or(health.lost_later).is_some(),
        );
        let (mut at, mut end) = (0, grid.range.start + (first as Nanos + 1) * grid.slot);
        let packets = scope.capture.packets_of(link).within(TimeRange::new(
            grid.time_of(first),
            grid.time_of(first + slots.len()) - 1,
        ));
        for packet in packets.iter().filter(|packet| scope.shows(packet.id)) {
            while packet.time >= end {
                at += 1;
                end += grid.slot;
            }
            let (slot, delivery) = (&mut slots[at], packet.delivery());
            slot.bytes = slot.bytes.saturating_add(packet.ip_len());
            slot.packets += 1;
            slot.lost += u32::from(delivery.lost) * counts_gaps
                + u32::from(counts_marks & delivery.marks.intersects(signs));
            // One less puts 0, which is no sample, above all others.
            slot.round_trip_micros = slot
                .round_trip_micros
                .wrapping_sub(1)
                .min(delivery.round_trip_micros.wrapping_sub(1))
                .wrapping_add(1);
        }
        Self {
            link,
            grid,
            first,
            slots,
        }
    }

    /// Of its own slots from `start` up to `end`.
    pub(super) fn range(&self, start: usize, end: usize) -> TimeRange {
        TimeRange::new(
            self.grid.time_of(self.first + start),
            self.grid.time_of(self.first + end),
        )
    }
}
