//! The Quake 3 net channel: a 32-bit number, and from clients a constant 16-bit "qport".

use crate::base::bytes::{Field, le, le32};
use crate::base::side::Side;
use crate::transports::tracking::{Arrival, Counter};
use crate::transports::{
    Body, Decoder, Description, Flow, FlowPacket, Marks, Observations, Protocol, present,
};

/// Stands in place of the number in handshakes and queries, here and in QuakeWorld.
pub(crate) const CONNECTIONLESS: u32 = u32::MAX;
const FRAGMENT: u32 = 1 << 31;
/// Every fragment but a message's last has this length.
const FRAGMENT_LEN: usize = 1300;

/// In place of the next fragment's start, once the last has come.
const FINISHED: usize = usize::MAX;

#[derive(Default)]
struct Quake3 {
    client: Side,
    /// The last packet that showed a datagram missing.
    last_gap: [Option<u32>; 2],
    counters: [Counter; 2],
    /// The number of the message that is coming in fragments, and where its next one starts.
    unfinished: [Option<(u64, usize)>; 2],
}

/// The low 31 bits of the first word.
pub(crate) fn number(seen: &FlowPacket) -> Option<u64> {
    le32(seen.payload, 0)
        .filter(|&word| word != CONNECTIONLESS)
        .map(|word| (word & !FRAGMENT).into())
}

/// What a connectionless packet does to the connection. A goodbye inside the channel is compressed, and cannot be read.
pub(super) fn connectionless_marks(seen: &FlowPacket) -> Marks {
    let text = seen
        .payload
        .strip_prefix(&CONNECTIONLESS.to_le_bytes())
        .unwrap_or_default();
    let opens = [&b"getchallenge"[..], b"challengeResponse", b"connect"];
    match text {
        b"disconnect" => Marks::GOODBYE,
        _ if opens.iter().any(|word| text.starts_with(word)) => Marks::HANDSHAKE,
        _ => Marks::empty(),
    }
}

pub(crate) const PROTOCOL: Protocol = Protocol::new(&["quake3"], recognise);

fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    if Side::BOTH.map(|side| flow.counts_up(side, 31, number)) != [Some(true); 2] {
        return None;
    }
    // A counter alone is what most home-made headers start with, so the qport must show too.
    let has_qport = Side::BOTH.map(|side| {
        flow.constant(side, |seen| number(seen).and(le(seen.payload, 4, 2)))
            .is_some()
    });
    let asks_to_connect = |seen: &&FlowPacket| {
        let text = seen
            .payload
            .strip_prefix(&CONNECTIONLESS.to_le_bytes())
            .unwrap_or_default();
        text.starts_with(b"getchallenge") || text.starts_with(b"connect ")
    };
    let client = match has_qport {
        [true, false] => Side::First,
        [false, true] => Side::Second,
        [true, true] => flow.packets.iter().find(asks_to_connect)?.side,
        [false, false] => return None,
    };
    Some(Box::new(Quake3 {
        client,
        ..Quake3::default()
    }))
}

fn is_fragment(seen: &FlowPacket) -> bool {
    le32(seen.payload, 0).is_some_and(|word| word & FRAGMENT != 0)
}

/// Where a fragment starts in its message, and its length. ioquake3 puts a checksum before them.
fn piece(seen: &FlowPacket, header_len: usize) -> Option<(usize, usize)> {
    [header_len, header_len + 4].into_iter().find_map(|at| {
        let (start, len) = (
            le(seen.payload, at, 2)? as usize,
            le(seen.payload, at + 2, 2)? as usize,
        );
        (at + 4 + len == seen.len && start.is_multiple_of(FRAGMENT_LEN)).then_some((start, len))
    })
}

impl Decoder for Quake3 {
    fn describe(&self) -> Description {
        Description::of("quake3")
    }

    fn track(&mut self, seen: &FlowPacket, out: &mut Observations) {
        let Some(number) = number(seen) else {
            return out.mark(Marks::UPKEEP | connectionless_marks(seen));
        };
        let piece = is_fragment(seen)
            .then(|| piece(seen, self.body(seen).at))
            .flatten();
        let unfinished = &mut self.unfinished[seen.side];
        // The fragments of one message share its number.
        let (mut missing, expected_start) = match *unfinished {
            Some((same, next_start)) if same == number && is_fragment(seen) => (0, next_start),
            earlier => match self.counters[seen.side].track(number, 31, out) {
                Arrival::New(skipped) => (
                    skipped
                        + u64::from(earlier.is_some_and(|(_, next_start)| next_start != FINISHED)),
                    0,
                ),
                _ => return,
            },
        };
        if let Some((start, _)) = piece {
            if start < expected_start {
                out.found.extend(self.last_gap[seen.side]);
                return out.mark(Marks::LATE);
            }
            missing += ((start - expected_start) / FRAGMENT_LEN) as u64;
        }
        let next_start = piece
            .filter(|&(_, len)| len == FRAGMENT_LEN)
            .map_or(FINISHED, |(start, len)| start + len);
        *unfinished = is_fragment(seen).then_some((number, next_start));
        if missing > 0 {
            self.last_gap[seen.side] = Some(out.packet);
        }
        out.lost(missing);
    }

    fn fields(&self, seen: &FlowPacket) -> Vec<Field> {
        let Some(number) = number(seen) else {
            return vec![Field::new("Kind", 0, 4, "connectionless")];
        };
        present([
            Some(Field::new("Sequence", 0, 4, number)),
            is_fragment(seen).then(|| Field::new("Fragment", 3, 1, "yes")),
            Field::le("Qport", seen.payload, 4, 2).filter(|_| seen.side == self.client),
        ])
    }

    fn body<'a>(&self, seen: &FlowPacket<'a>) -> Body<'a> {
        let header_len = if seen.side == self.client { 6 } else { 4 };
        Body::after(header_len, seen)
    }
}
