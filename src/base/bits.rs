//! Fields that are counted in bits. Each read is `None` where the bits end too early.

/// A reader of fields that are counted in bits.
#[derive(Clone, Copy)]
pub(crate) struct BitReader<'a> {
    bytes: &'a [u8],
    pub at: usize,
    pub end: usize,
}

impl<'a> BitReader<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self {
            bytes,
            at: 0,
            end: bytes.len() * 8,
        }
    }

    pub(crate) fn skip(&mut self, bits: usize) -> Option<()> {
        self.at = self.at.checked_add(bits).filter(|&at| at <= self.end)?;
        Some(())
    }

    /// Up to 64 bits, the least significant first.
    #[inline]
    pub(crate) fn low_first(&mut self, bits: usize) -> Option<u64> {
        let start = self.at;
        self.skip(bits)?;
        let bytes = self.bytes.get(start / 8..self.at.div_ceil(8))?;
        let word = bytes
            .iter()
            .rev()
            .fold(0, |word, &byte| word << 8 | u128::from(byte));
        Some((word >> (start % 8) & ((1 << bits) - 1)) as u64)
    }

    /// Up to 64 bits, the most significant first.
    pub(crate) fn high_first(&mut self, bits: usize) -> Option<u64> {
        let start = self.at;
        self.skip(bits)?;
        let bytes = self.bytes.get(start / 8..self.at.div_ceil(8))?;
        let word = bytes
            .iter()
            .fold(0, |word, &byte| word << 8 | u128::from(byte));
        Some((word >> (self.at.next_multiple_of(8) - self.at) & ((1 << bits) - 1)) as u64)
    }

    #[inline]
    pub(crate) fn flag(&mut self) -> Option<bool> {
        Some(self.low_first(1)? == 1)
    }
}
