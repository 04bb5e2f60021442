//! Removes the copies that a capture tool made, and keeps those that the game sent.
//!
//! A sender's IP id changes with each packet, so an equal id marks a copy. Where there is no such id (IPv6, or a
//! stack that leaves it constant), equal packets may be the game's own redundancy. They count as copies only if
//! they were seen in different places, or if the whole conversation is doubled.

use super::PacketIdentity;
use crate::base::units::{MILLISECOND, Nanos};

pub(super) const WINDOW: Nanos = 2 * MILLISECOND;
/// The window's packets at half a million a second.
const RING: usize = 1024;
/// Bounds the search where a coarse clock puts very many packets in one window.
const LOOK_BACK: usize = 256;
/// With fewer packets, a link may be doubled by its sender's design, as discovery often is.
const FEWEST_TO_TELL: u32 = 8;

/// Whether a repeat from the same place is the tool's copy: first one without an IP id, then one with.
pub(crate) type CopyVerdict = [bool; 2];

/// One link's account.
#[derive(Clone, Copy, Default)]
pub(crate) struct CopyCounts {
    /// The serial number of its last original.
    latest: u32,
    latest_time: Nanos,
    /// A bit for each original since the link last paused for a window, by its content. Few packets find theirs set.
    burst: u64,
    pub originals: u32,
    repeats: u32,
    first_id: u16,
    id_varies: bool,
    /// For each kind of repeat, whether any was taken for a copy, and whether any was kept.
    removed: CopyVerdict,
    kept: CopyVerdict,
}

impl CopyCounts {
    /// Whether an equal IP id proves a copy.
    pub(crate) fn trusts_id(&self, ip_id: u16) -> bool {
        ip_id != 0 && self.id_varies
    }

    pub(crate) fn has_repeats(&self) -> bool {
        self.repeats > 0
    }

    fn is_doubled(&self, is_all_doubled: bool) -> bool {
        u64::from(self.repeats) * 10 >= u64::from(self.originals) * 9
            && (is_all_doubled || self.originals >= FEWEST_TO_TELL)
    }
}

#[derive(Clone, Copy, Default)]
struct Original {
    time: Nanos,
    identity: PacketIdentity,
    /// The serial number of the one before it on its link, or 0.
    previous: u32,
}

/// The latest packets of all links.
pub(crate) struct RecentPackets {
    ring: Box<[Original; RING]>,
    /// That of the newest, from 1.
    serial: u32,
    repeats: u32,
}

impl Default for RecentPackets {
    fn default() -> Self {
        Self {
            ring: Box::new([Original::default(); RING]),
            serial: 0,
            repeats: 0,
        }
    }
}

impl RecentPackets {
    /// `known` gives the link's verdict, if an earlier pass reached one.
    #[inline(always)]
    pub(crate) fn is_copy(
        &mut self,
        tally: &mut CopyCounts,
        time: Nanos,
        identity: PacketIdentity,
        known: impl FnOnce() -> Option<CopyVerdict>,
    ) -> bool {
        let bit = 1 << (identity.digest() % u64::from(u64::BITS));
        tally.burst *= u64::from(time - tally.latest_time <= WINDOW);
        let mut serial = tally.latest;
        for _ in 0..if tally.burst & bit == 0 { 0 } else { LOOK_BACK } {
            let earlier = &self.ring[serial as usize % RING];
            if (serial == 0)
                | (self.serial - serial >= RING as u32)
                | (time - earlier.time > WINDOW)
            {
                break;
            }
            if earlier.identity.content() == identity.content() {
                let is_from_elsewhere = earlier.identity.vantage != identity.vantage;
                return self.judge_repeat(tally, identity.ip_id != 0, is_from_elsewhere, known());
            }
            serial = earlier.previous;
        }
        self.serial += 1;
        self.ring[self.serial as usize % RING] = Original {
            time,
            identity,
            previous: tally.latest,
        };
        tally.latest = self.serial;
        tally.latest_time = time;
        tally.burst |= bit;
        tally.originals += 1;
        // Some stacks number only packets that may be fragmented, so a zero says nothing.
        if tally.first_id == 0 {
            tally.first_id = identity.ip_id;
        }
        tally.id_varies |= identity.ip_id != 0 && identity.ip_id != tally.first_id;
        false
    }

    pub(crate) fn originals(&self) -> u32 {
        self.serial
    }

    fn is_all_doubled(&self) -> bool {
        self.repeats >= self.serial / 2
    }

    #[cold]
    fn judge_repeat(
        &mut self,
        tally: &mut CopyCounts,
        has_id: bool,
        is_from_elsewhere: bool,
        known: Option<CopyVerdict>,
    ) -> bool {
        tally.repeats += 1;
        self.repeats += 1;
        if is_from_elsewhere {
            return true;
        }

        // After one packet, nothing shows yet that the id varies, but it nearly always does.
        let guess = tally.is_doubled(self.is_all_doubled())
            || has_id && (tally.id_varies || tally.originals == 1);
        let is_copy = known.map_or(guess, |verdict| verdict[usize::from(has_id)]);
        let taken_as = if is_copy {
            &mut tally.removed
        } else {
            &mut tally.kept
        };
        taken_as[usize::from(has_id)] = true;
        is_copy
    }

    /// A link's verdict now that all is seen, if it differs from what was done. `answers` is the other direction.
    pub(crate) fn correction(
        &self,
        tally: &CopyCounts,
        answers: Option<&CopyCounts>,
    ) -> Option<CopyVerdict> {
        let is_doubled = [tally]
            .into_iter()
            .chain(answers)
            .all(|tally| tally.is_doubled(self.is_all_doubled()));
        let verdict = [is_doubled, is_doubled || tally.id_varies];
        let was_wrong = |kind: usize| {
            if verdict[kind] {
                tally.kept[kind]
            } else {
                tally.removed[kind]
            }
        };
        (was_wrong(0) || was_wrong(1)).then_some(verdict)
    }
}
