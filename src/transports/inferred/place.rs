//! Where a number lies in a payload, and how wide it turns out to be.

use crate::base::bytes::{be, le};
use crate::transports::declared::{DeclaredField, FieldCondition, FieldRole, Sender};
use crate::transports::tracking::distance;

/// A number is found by its lowest bits, since those are the ones that change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct NumberPosition {
    /// The offset of the least significant byte.
    pub low: usize,
    /// The bits of that byte that lie below the number.
    pub shift: u32,
    pub bits: u32,
    pub is_big_endian: bool,
}

impl NumberPosition {
    pub(super) fn byte(offset: usize) -> Self {
        Self {
            low: offset,
            shift: 0,
            bits: 8,
            is_big_endian: false,
        }
    }

    pub(super) fn resized(self, bits: u32, is_big_endian: bool) -> Self {
        Self {
            bits,
            is_big_endian,
            ..self
        }
    }

    fn width(self) -> usize {
        (self.shift + self.bits).div_ceil(8) as usize
    }

    /// `None` where it would start before the payload.
    fn offset(self) -> Option<usize> {
        if self.is_big_endian {
            (self.low + 1).checked_sub(self.width())
        } else {
            Some(self.low)
        }
    }

    pub(super) fn covers(self, offset: usize) -> bool {
        self.offset()
            .is_some_and(|start| (start..start + self.width()).contains(&offset))
    }

    #[inline]
    pub(super) fn read(self, payload: &[u8]) -> Option<u64> {
        let read = if self.is_big_endian { be } else { le };
        Some(read(payload, self.offset()?, self.width())? >> self.shift & ones(self.bits))
    }

    pub(super) fn field(
        self,
        name: String,
        role: FieldRole,
        sender: Option<Sender>,
        when: Option<FieldCondition>,
    ) -> DeclaredField {
        DeclaredField {
            name,
            offset: self.offset().unwrap_or(0),
            width: self.width(),
            is_big_endian: self.is_big_endian && self.width() > 1,
            mask: ones(self.bits) << self.shift,
            role: Some(role),
            names: Default::default(),
            sender,
            when,
        }
    }
}

fn ones(bits: u32) -> u64 {
    u64::MAX.unbounded_shr(64 - bits)
}

/// A few packets show only a counter's low byte. This watches which neighbour it carries into.
#[derive(Default)]
pub(super) struct Carries {
    last: Option<[u64; 2]>,
    /// For little-endian and big-endian: the bits that ever changed, and those that ever failed to count along.
    changed: [u64; 2],
    wrong: [u64; 2],
}

impl Carries {
    #[inline]
    pub(super) fn watch(&mut self, place: NumberPosition, payload: &[u8]) {
        let wide = [false, true].map(|is_big_endian| {
            let wide = place.resized(16 - place.shift, is_big_endian).read(payload);
            self.wrong[usize::from(is_big_endian)] |= if wide.is_none() { u64::MAX } else { 0 };
            wide.unwrap_or(0)
        });
        let Some(last) = self.last.replace(wide) else {
            return;
        };
        for order in 0..2 {
            let step = distance(last[order], wide[order], place.bits);
            self.changed[order] |= last[order] ^ wide[order];
            self.wrong[order] |= last[order].wrapping_add_signed(step) ^ wide[order];
        }
    }

    /// How many bits counted along in every packet.
    pub(super) fn sound_bits(&self, place: NumberPosition, is_big_endian: bool) -> u32 {
        self.wrong[usize::from(is_big_endian)]
            .trailing_zeros()
            .min(16 - place.shift)
    }

    /// The widest form that took the same step as `place` at every packet, and so shows the same loss.
    pub(super) fn widened(&self, place: NumberPosition) -> NumberPosition {
        let wider = [false, true].into_iter().filter_map(|is_big_endian| {
            let bits = self.sound_bits(place, is_big_endian);
            let has_carried =
                (self.changed[usize::from(is_big_endian)] & ones(bits)) >> place.bits != 0;
            has_carried.then(|| place.resized(bits, is_big_endian))
        });
        wider.max_by_key(|wide| wide.bits).unwrap_or(place)
    }
}
