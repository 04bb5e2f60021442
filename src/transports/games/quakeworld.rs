//! The QuakeWorld and GoldSrc net channel: a number and an acknowledgement, with flags in their top bits.

use super::quake3::CONNECTIONLESS;
use crate::base::bytes::{Field, le32};
use crate::base::side::Side;
use crate::base::units::{SECOND, share};
use crate::transports::tracking::{NumberAndAck, distance};
use crate::transports::{
    Body, Decoder, Description, Flow, FlowPacket, MIN_EVIDENCE, Marks, Observations, Protocol,
};

/// Bit 31 marks reliable data, and GoldSrc takes bit 30 for fragments.
const BITS: u32 = 30;

#[derive(Default)]
struct QuakeWorld {
    numbers: NumberAndAck,
    /// A QuakeWorld server answers with the number of the client's last packet, so its gaps say nothing of its own.
    echoes: [bool; 2],
}

/// GoldSrc cuts a long message into parts, each behind this word, an id, and a byte of place and count.
const SPLIT: u32 = CONNECTIONLESS - 1;
const SPLIT_HEADER_LEN: usize = 9;

/// Where the net channel's header is: `None` in a handshake, and in the later parts of a split message.
fn header_at(seen: &FlowPacket) -> Option<usize> {
    match le32(seen.payload, 0)? {
        CONNECTIONLESS => None,
        SPLIT => (seen.payload.get(SPLIT_HEADER_LEN - 1)? >> 4 == 0).then_some(SPLIT_HEADER_LEN),
        _ => Some(0),
    }
}

fn words(seen: &FlowPacket) -> Option<(u64, u64)> {
    let at = header_at(seen)?;
    let number = le32(seen.payload, at).filter(|&word| word < SPLIT)?;
    let low_bits = |word: u32| u64::from(word) & ((1 << BITS) - 1);
    Some((low_bits(number), low_bits(le32(seen.payload, at + 4)?)))
}

pub(crate) const PROTOCOL: Protocol = Protocol::new(&["quakeworld"], recognise);

fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    if Side::BOTH.map(|side| flow.counts_up(side, BITS, |seen| Some(words(seen)?.0)))
        != [Some(true); 2]
    {
        return None;
    }
    // Each acknowledgement must trail the other side's latest number closely.
    let mut latest = [None; 2];
    let (mut checked, mut trailing) = (0, 0);
    let mut acks = Vec::new();
    for (seen, (number, ack)) in flow
        .packets
        .iter()
        .filter_map(|seen| Some((seen, words(seen)?)))
    {
        if let Some((_, theirs)) =
            latest[!seen.side].filter(|&(time, _)| seen.time - time < SECOND / 4)
        {
            checked += 1;
            trailing += usize::from((-32..=128).contains(&distance(ack, theirs, BITS)));
            acks.push(ack);
        }
        latest[seen.side] = Some((seen.time, number));
    }
    acks.sort_unstable();
    acks.dedup();
    let has_qport = |side| {
        flow.constant(side, |seen| {
            words(seen)
                .and(le32(seen.payload, 6))
                .map(|word| u64::from(word >> 16))
        })
        .is_some()
    };
    let repeats_ack = |side| {
        flow.constant(side, |seen| {
            words(seen).map(|(number, ack)| u64::from(number == ack))
        }) == Some(1)
    };
    let echoes =
        Side::BOTH.map(|side| repeats_ack(side) && has_qport(!side) && !repeats_ack(!side));
    (acks.len() >= MIN_EVIDENCE && share(trailing, checked) >= 0.85).then(|| {
        Box::new(QuakeWorld {
            echoes,
            ..QuakeWorld::default()
        }) as _
    })
}

impl Decoder for QuakeWorld {
    fn describe(&self) -> Description {
        let counts_loss = self.echoes.map(|echoes| !echoes);
        Description {
            counts_loss,
            gaps_are_loss: counts_loss,
            ..Description::of("quakeworld")
        }
    }

    fn track(&mut self, seen: &FlowPacket, out: &mut Observations) {
        let Some((number, ack)) = words(seen) else {
            return out.mark(if le32(seen.payload, 0) == Some(SPLIT) {
                Marks::empty()
            } else {
                Marks::UPKEEP | super::quake3::connectionless_marks(seen)
            });
        };
        // A number that echoes the peer's skips what the peer lost.
        if number == ack
            && self.numbers.counters[!seen.side].is_missing(number.wrapping_sub(1), BITS)
        {
            self.numbers.counters[seen.side].resume_at(number);
        }
        self.numbers.number(seen.side, seen.time, number, BITS, out);
        self.numbers.ack(seen.side, seen.time, ack, out);
    }

    fn fields(&self, seen: &FlowPacket) -> Vec<Field> {
        let Some(((number, ack), at)) = words(seen).zip(header_at(seen)) else {
            return vec![Field::new(
                "Kind",
                0,
                4,
                if le32(seen.payload, 0) == Some(SPLIT) {
                    "part of a split message"
                } else {
                    "connectionless"
                },
            )];
        };
        let reliable = if seen.payload[at + 3] & 0x80 != 0 {
            "yes"
        } else {
            "no"
        };
        vec![
            Field::new("Sequence", at, 4, number),
            Field::new("Acknowledges", at + 4, 4, ack),
            Field::new("Reliable", at + 3, 1, reliable),
        ]
    }

    fn body<'a>(&self, seen: &FlowPacket<'a>) -> Body<'a> {
        let header_len = header_at(seen).map_or(SPLIT_HEADER_LEN, |at| at + 8);
        Body::after(header_len, seen)
    }
}
