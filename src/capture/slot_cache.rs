//! Remembers the answers to a lookup that every packet makes, and that has few different questions.

/// Two words that name a cached value.
pub(super) type CacheKey = (u64, u64);

const SLOT_BITS: u32 = 10;
/// No key has all its bits set.
const EMPTY: CacheKey = (u64::MAX, u64::MAX);
/// 2^64 over the golden ratio, which spreads keys well.
const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

/// Each key has one slot, and a newer key takes it over.
#[derive(Clone)]
pub(crate) struct SlotCache(Box<[(CacheKey, u32); 1 << SLOT_BITS]>);

impl Default for SlotCache {
    fn default() -> Self {
        Self(Box::new([(EMPTY, 0); 1 << SLOT_BITS]))
    }
}

impl SlotCache {
    #[inline(always)]
    pub(crate) fn get(&mut self, key: CacheKey, look_up: impl FnOnce(CacheKey) -> u32) -> u32 {
        let hash = (key.0.wrapping_mul(SPREAD) ^ key.1).wrapping_mul(SPREAD);
        let slot = &mut self.0[(hash >> (u64::BITS - SLOT_BITS)) as usize];
        if (slot.0.0 ^ key.0) | (slot.0.1 ^ key.1) != 0 {
            *slot = (key, look_up(key));
        }
        slot.1
    }
}
