//! A packet in 16 bytes.

use super::PacketId;

/// From the top: ticks and IP length in the first word; round trip, traits and id in the second.
#[derive(Clone, Copy)]
pub struct PackedRow(u64, u64);

/// Holds the longest packet that BIG TCP makes.
const LEN_BITS: u32 = 20;
/// Holds [`crate::formats::MAX_PACKETS`].
const ID_BITS: u32 = 29;
const TRAITS_BITS: u32 = 19;
/// A round trip keeps its 12 highest bits, which is to within 0.03%, and how far they are shifted. The four
/// bits left for the shift reach 134 seconds.
const ROUND_TRIP_DIGITS: u32 = 12;

const fn mask(bits: u32) -> u64 {
    (1 << bits) - 1
}

impl PackedRow {
    pub(super) const MAX_TICKS: u64 = mask(u64::BITS - LEN_BITS);
    pub(crate) const MAX_TRAITS: usize = 1 << TRAITS_BITS;

    #[inline]
    pub(super) fn new(
        ticks: u64,
        ip_len: u32,
        id: PacketId,
        traits: u32,
        round_trip_micros: u32,
    ) -> Self {
        let shift =
            (u32::BITS - round_trip_micros.leading_zeros()).saturating_sub(ROUND_TRIP_DIGITS);
        let digits = ((u64::from(round_trip_micros) + (1 << shift >> 1)) >> shift)
            .min(mask(ROUND_TRIP_DIGITS));
        let round_trip = u64::from(shift) << ROUND_TRIP_DIGITS | digits;
        Self(
            ticks << LEN_BITS | u64::from(ip_len).min(mask(LEN_BITS)),
            (round_trip << TRAITS_BITS | u64::from(traits) & mask(TRAITS_BITS)) << ID_BITS
                | u64::from(id.0),
        )
    }

    /// Since its link's first packet.
    #[inline]
    pub(super) fn ticks(self) -> u64 {
        self.0 >> LEN_BITS
    }

    #[inline]
    pub(super) fn ip_len(self) -> u32 {
        (self.0 & mask(LEN_BITS)) as u32
    }

    #[inline]
    pub(super) fn id(self) -> PacketId {
        PacketId((self.1 & mask(ID_BITS)) as u32)
    }

    #[inline]
    pub(super) fn traits(self) -> usize {
        (self.1 >> ID_BITS & mask(TRAITS_BITS)) as usize
    }

    #[inline]
    pub(super) fn round_trip_micros(self) -> u32 {
        let packed = self.1 >> (ID_BITS + TRAITS_BITS);
        ((packed & mask(ROUND_TRIP_DIGITS)) << (packed >> ROUND_TRIP_DIGITS)) as u32
    }

    pub(super) fn with_ticks(self, ticks: u64) -> Self {
        Self(ticks << LEN_BITS | u64::from(self.ip_len()), self.1)
    }

    pub(super) fn with_id(self, id: PacketId) -> Self {
        Self(self.0, self.1 & !mask(ID_BITS) | u64::from(id.0))
    }

    pub(super) fn with_traits(self, traits: u32) -> Self {
        Self::new(
            self.ticks(),
            self.ip_len(),
            self.id(),
            traits,
            self.round_trip_micros(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_field_comes_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let (ticks, len, id) = (
                random.u64(..=PackedRow::MAX_TICKS),
                random.u32(..1 << 20),
                PacketId(random.u32(..500_000_000)),
            );
            let (traits, micros) = (
                random.usize(..PackedRow::MAX_TRAITS),
                random.u32(..10_000_000) >> random.u32(..20),
            );
            let row = PackedRow::new(ticks, len, id, traits as u32, micros);
            assert_eq!(
                (row.ticks(), row.ip_len(), row.id(), row.traits()),
                (ticks, len, id, traits)
            );
            assert!(row.round_trip_micros().abs_diff(micros) <= micros / 4000);
        }
    }
}
