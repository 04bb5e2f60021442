//! The QuakeWorld and GoldSrc net channel: a number and an acknowledgement, with flags in their top bits.

use super::quake3::CONNECTIONLESS;
use super::tracking::{NumberAndAck, distance};
use super::{Decoder, Flow, Log, MIN_EVIDENCE, Marks, Seen};
use crate::units::bytes::{Field, le32};
use crate::units::{SECOND, share};

/// Bit 31 marks reliable data, and GoldSrc takes bit 30 for fragments.
const BITS: u32 = 30;

#[derive(Default)]
struct QuakeWorld(NumberAndAck);

fn words(seen: &Seen) -> Option<(u64, u64)> {
    let number = le32(seen.payload, 0).filter(|&word| word < CONNECTIONLESS - 1)?;
    let low_bits = |word: u32| u64::from(word) & ((1 << BITS) - 1);
    Some((low_bits(number), low_bits(le32(seen.payload, 4)?)))
}

pub fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    if [0, 1].map(|side| flow.counts_up(side, BITS, |seen| Some(words(seen)?.0))) != [Some(true); 2] {
        return None;
    }
    // Each acknowledgement must trail the other side's latest number closely.
    let mut latest = [None; 2];
    let (mut checked, mut trailing) = (0, 0);
    let mut acks = Vec::new();
    for (seen, (number, ack)) in flow.packets.iter().filter_map(|seen| Some((seen, words(seen)?))) {
        if let Some((_, theirs)) = latest[1 - seen.side].filter(|&(time, _)| seen.time - time < SECOND / 4) {
            checked += 1;
            trailing += usize::from((-32..=128).contains(&distance(ack, theirs, BITS)));
            acks.push(ack);
        }
        latest[seen.side] = Some((seen.time, number));
    }
    acks.sort_unstable();
    acks.dedup();
    (acks.len() >= MIN_EVIDENCE && share(trailing, checked) >= 0.85).then(|| Box::<QuakeWorld>::default() as _)
}

impl Decoder for QuakeWorld {
    fn name(&self) -> Option<&str> {
        Some("quakeworld")
    }

    fn track(&mut self, seen: &Seen, log: &mut Log) {
        let Some((number, ack)) = words(seen) else { return log.mark(Marks::UPKEEP) };
        self.0.number(seen.side, seen.time, number, BITS, log);
        self.0.ack(seen.side, seen.time, ack, log);
    }

    fn fields(&self, seen: &Seen) -> Vec<Field> {
        let Some((number, ack)) = words(seen) else { return vec![Field::new("Kind", 0, 4, "connectionless")] };
        let reliable = if seen.payload[3] & 0x80 != 0 { "yes" } else { "no" };
        vec![
            Field::new("Sequence", 0, 4, number),
            Field::new("Acknowledges", 4, 4, ack),
            Field::new("Reliable", 3, 1, reliable),
        ]
    }

    fn header_len(&self, _: &Seen) -> usize {
        8
    }
}
