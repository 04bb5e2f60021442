//! Looks for a run of messages, each with a type and a length, that ends exactly where nearly every packet does.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use super::{BitOrder, FieldSize, Length, MessageRun, RunField, RunRole};
use crate::messages::USUAL_TYPES;

/// Fewer packets, or fewer sizes of packet, can fit a layout by chance.
const FEWEST_PACKETS: usize = 12;
const FEWEST_SIZES: usize = 3;
/// A handshake need not fit.
const MOST_MISFITS_PERCENT: usize = 5;
const MOST_HEADER_BYTES: usize = 32;

/// A layout that fits a sample.
pub struct FoundLayout {
    pub run: MessageRun,
    types: usize,
    largest_type: u64,
    /// How often the type differs from the message before, and how many packets hold several messages.
    changes: usize,
    with_several: usize,
}

impl FoundLayout {
    /// Whether its type comes and goes, as the high byte of a counter does not.
    pub fn has_types(&self) -> bool {
        self.types > 1 && self.changes > 2 * self.types
    }

    /// Whether it says more than a type byte at the start of each packet could.
    pub fn splits_packets(&self) -> bool {
        self.has_types() && self.with_several >= FEWEST_PACKETS
    }
}

/// `payloads` are whole. Those of a stream have no header before their messages.
pub fn find(payloads: &[&[u8]], is_stream: bool) -> Option<FoundLayout> {
    static LAYOUTS: LazyLock<Vec<MessageRun>> = LazyLock::new(layouts);
    let sizes: BTreeSet<usize> = payloads.iter().map(|payload| payload.len()).collect();
    if payloads.len() < FEWEST_PACKETS || sizes.len() < FEWEST_SIZES {
        return None;
    }
    let offsets = 0..=if is_stream { 0 } else { MOST_HEADER_BYTES };
    let fitting = LAYOUTS.iter().flat_map(|run| {
        offsets
            .clone()
            .filter_map(move |offset| fit(run, offset, payloads))
    });
    // A layout that reads a counter as the type fits too, but has more types. One with a single type has found only
    // the length. Types are small numbers, which tells their byte order.
    fitting.min_by_key(|it| (it.types == 1, it.types, it.largest_type > u8::MAX.into()))
}

fn fit(run: &MessageRun, offset: usize, payloads: &[&[u8]]) -> Option<FoundLayout> {
    let parses = |payload: &[u8]| {
        run.heads(payload, offset, payload.len())
            .last()
            .is_some_and(|it| it.is_ok())
    };
    // Nearly all layouts fail on any packet.
    if !(1..=3).any(|quarters| parses(payloads[payloads.len() * quarters / 4])) {
        return None;
    }
    let (mut misfits, mut empty, mut with_several, mut values) = (0, 0, 0, Vec::new());
    for payload in payloads {
        let before = values.len();
        if !parses(payload) {
            misfits += 1;
            if misfits * 100 > payloads.len() * MOST_MISFITS_PERCENT {
                return None;
            }
            continue;
        }
        for head in run.heads(payload, offset, payload.len()).flatten() {
            empty += usize::from(head.body == head.end);
            values.push(head.type_value);
        }
        with_several += usize::from(values.len() > before + 1);
    }
    let types = values.iter().collect::<BTreeSet<_>>().len();
    // Zeros read as empty messages, which fit anything.
    (empty * 4 < values.len() && types <= USUAL_TYPES).then(|| FoundLayout {
        run: MessageRun {
            offset,
            ..run.clone()
        },
        types,
        largest_type: values.iter().flatten().copied().max().unwrap_or(0),
        changes: values.windows(2).filter(|it| it[0] != it[1]).count(),
        with_several,
    })
}

/// The plainest first, since the first of equals is taken.
fn layouts() -> Vec<MessageRun> {
    let bytes = |width, is_big_endian| FieldSize::Bytes {
        width,
        is_big_endian,
    };
    let whole = [
        bytes(1, false),
        bytes(2, false),
        bytes(2, true),
        FieldSize::Varint,
        bytes(4, false),
        bytes(4, true),
    ];
    let in_bytes = whole
        .iter()
        .flat_map(|&length| whole.map(|kind| (BitOrder::LowFirst, kind, length)));
    let splits = [8, 16, 24]
        .into_iter()
        .flat_map(|bits| (2..=bits - 4).map(move |kind| (kind, bits - kind)));
    let in_bits = splits.flat_map(|(kind, length)| {
        [BitOrder::LowFirst, BitOrder::HighFirst]
            .map(|order| (order, FieldSize::Bits(kind), FieldSize::Bits(length)))
    });
    let mut all = Vec::new();
    for (bit_order, kind, length) in in_bytes.chain(in_bits) {
        for includes_header in [false, true] {
            let role = RunRole::Length(Length {
                includes_header,
                is_always_present: true,
                ..Length::default()
            });
            let [kind, length] = [
                RunField::new("kind", kind, RunRole::Type),
                RunField::new("size", length, role),
            ];
            let orders = [vec![kind.clone(), length.clone()], vec![length, kind]];
            all.extend(orders.map(|fields| MessageRun {
                bit_order,
                fields,
                ..MessageRun::default()
            }));
        }
    }
    all
}
