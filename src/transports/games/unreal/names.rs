//! The class of the actor on each of Unreal's channels, from what is sent as the channel opens.

use foldhash::HashMap;

use crate::base::bits::BitReader;

/// Groups of eight bits, of which the lowest says that more follow.
pub(super) fn packed(bits: &mut BitReader) -> Option<u64> {
    let mut value = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let group = bits.low_first(8)?;
        value |= (group >> 1) << shift;
        if group & 1 == 0 {
            return Some(value);
        }
    }
    None
}

/// A count that includes the closing zero, and is negative for UTF-16.
pub(super) fn string(bits: &mut BitReader) -> Option<String> {
    const LONGEST: u32 = 1024;
    let count = bits.low_first(32)? as i32;
    let width = if count < 0 { 16 } else { 8 };
    let letters = (0..Some(count.unsigned_abs()).filter(|&count| count <= LONGEST)?)
        .map(|_| bits.low_first(width).map(|letter| letter as u16));
    Some(
        String::from_utf16_lossy(&letters.collect::<Option<Vec<_>>>()?)
            .trim_end_matches('\0')
            .to_owned(),
    )
}

/// The objects that have been sent with their names, by id.
#[derive(Default)]
pub(super) struct Exports(HashMap<u64, String>);

impl Exports {
    pub(super) fn read(&mut self, bits: &mut BitReader) -> Option<()> {
        // The other kind of export lists a class's fields.
        if bits.flag()? {
            return None;
        }
        for _ in 0..bits.low_first(32)? {
            self.object(bits, 0)?;
        }
        Some(())
    }

    fn object(&mut self, bits: &mut BitReader, depth: usize) -> Option<()> {
        const HAS_PATH: u64 = 1;
        const HAS_CHECKSUM: u64 = 4;
        /// A package, a level, an actor and its components lie inside each other.
        const DEEPEST: usize = 16;
        let id = packed(bits).filter(|_| depth < DEEPEST)?;
        let flags = if id == 0 { 0 } else { bits.low_first(8)? };
        if flags & HAS_PATH != 0 {
            self.object(bits, depth + 1)?;
            self.0.insert(id, string(bits)?);
            bits.skip(if flags & HAS_CHECKSUM != 0 { 32 } else { 0 })?;
        }
        Some(())
    }

    /// From the start of a channel's first bunch, after its exports.
    pub(super) fn class(&self, bits: &mut BitReader, has_ids_to_map: bool) -> Option<&str> {
        for _ in 0..if has_ids_to_map {
            bits.low_first(16)?
        } else {
            0
        } {
            packed(bits)?;
        }
        // An actor with an odd id was placed in the level, and goes by its own name. Any other names its archetype.
        let actor = packed(bits)?;
        let name = self
            .0
            .get(&if actor % 2 == 1 { actor } else { packed(bits)? })?;
        let name = name.strip_prefix("Default__").unwrap_or(name);
        Some(
            name.rsplit_once('_')
                .filter(|(_, number)| number.parse::<u64>().is_ok())
                .map_or(name, |(stem, _)| stem),
        )
    }
}
