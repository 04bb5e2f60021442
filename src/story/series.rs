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
        // Past the capture point, the receiver's account shows loss, or else the sends that it never answered.
        let later = if health.lost_later.is_some() {
            Marks::LOST_LATER
        } else {
            crate::metrics::Health::signs_of_resending(scope.capture, link)
        };
        let counts_gaps = u32::from(health.lost.is_some());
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
                + u32::from(delivery.marks.intersects(later));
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

/// The runs of positions below `len` that pass the test.
pub(super) fn runs(len: usize, test: impl Fn(usize) -> bool) -> Vec<std::ops::Range<usize>> {
    let mut runs: Vec<std::ops::Range<usize>> = Vec::new();
    for at in (0..len).filter(|&at| test(at)) {
        match runs.last_mut() {
            Some(run) if run.end == at => run.end += 1,
            _ => runs.push(at..at + 1),
        }
    }
    runs
}
