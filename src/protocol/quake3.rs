//! The Quake 3 net channel: a 32-bit number, and from clients a constant 16-bit "qport".

use super::tracking::Counter;
use super::{Decoder, Flow, Log, Marks, Seen, present};
use crate::units::bytes::{Field, le, le32};

/// Stands in place of the number in handshakes and queries, here and in QuakeWorld.
pub const CONNECTIONLESS: u32 = u32::MAX;
const FRAGMENT: u32 = 1 << 31;

#[derive(Default)]
struct Quake3 {
    client: usize,
    counters: [Counter; 2],
    last_fragmented: [Option<u64>; 2],
}

/// The low 31 bits of the first word.
pub fn number(seen: &Seen) -> Option<u64> {
    le32(seen.payload, 0).filter(|&word| word != CONNECTIONLESS).map(|word| (word & !FRAGMENT).into())
}

pub fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    if [0, 1].map(|side| flow.counts_up(side, 31, number)) != [Some(true); 2] {
        return None;
    }
    // A counter alone is what most home-made headers start with, so the qport must show too.
    let has_qport = [0, 1].map(|side| flow.constant(side, |seen| number(seen).and(le(seen.payload, 4, 2))).is_some());
    let asks_to_connect = |seen: &&Seen| {
        let text = seen.payload.strip_prefix(&CONNECTIONLESS.to_le_bytes()).unwrap_or_default();
        text.starts_with(b"getchallenge") || text.starts_with(b"connect ")
    };
    let client = match has_qport {
        [true, false] => 0,
        [false, true] => 1,
        [true, true] => flow.packets.iter().find(asks_to_connect)?.side,
        [false, false] => return None,
    };
    Some(Box::new(Quake3 { client, ..Quake3::default() }))
}

fn is_fragment(seen: &Seen) -> bool {
    le32(seen.payload, 0).is_some_and(|word| word & FRAGMENT != 0)
}

impl Decoder for Quake3 {
    fn name(&self) -> Option<&str> {
        Some("quake3")
    }

    fn track(&mut self, seen: &Seen, log: &mut Log) {
        let Some(number) = number(seen) else { return log.mark(Marks::UPKEEP) };
        // The fragments of one message share its number.
        if !is_fragment(seen) || self.last_fragmented[seen.side].replace(number) != Some(number) {
            self.counters[seen.side].track(number, 31, log);
        }
    }

    fn fields(&self, seen: &Seen) -> Vec<Field> {
        let Some(number) = number(seen) else { return vec![Field::new("Kind", 0, 4, "connectionless")] };
        present([
            Some(Field::new("Sequence", 0, 4, number)),
            is_fragment(seen).then(|| Field::new("Fragment", 3, 1, "yes")),
            Field::le("Qport", seen.payload, 4, 2).filter(|_| seen.side == self.client),
        ])
    }

    fn header_len(&self, seen: &Seen) -> usize {
        if seen.side == self.client { 6 } else { 4 }
    }
}
