//! Looks for a run of messages, each with a type and a length, that ends exactly where nearly every packet does.

use std::collections::BTreeSet;

use super::is_readable;
use crate::capture::{Capture, LinkId, Packet};
use crate::transports::declared::{
    BitOrder, Declaration, FieldSize, Length, MessageRun, RunField, RunRole,
};

const SAMPLED_PACKETS: usize = 200;
/// Fewer packets, or fewer sizes of packet, can fit a layout by chance.
const FEWEST_PACKETS: usize = 20;
const FEWEST_SIZES: usize = 3;
/// A handshake need not fit.
const MOST_MISFITS_PERCENT: usize = 5;
const MOST_HEADER_BYTES: usize = 32;
const MOST_TYPES: usize = 48;

pub(super) fn find(capture: &Capture, link: LinkId, header: &Declaration) -> Option<MessageRun> {
    let both_ways = capture.conversation_of(link).links();
    let mut packets: Vec<Packet> = both_ways
        .flat_map(|link| capture.packets_of(link).probes(SAMPLED_PACKETS))
        .filter(|&packet| is_readable(capture, packet) && capture.is_whole(packet))
        .collect();
    packets.sort_by_key(|packet| packet.id);
    let stored = capture.payloads(&packets);
    let payloads: Vec<&[u8]> = (0..packets.len()).map(|at| stored.get(at)).collect();
    let sizes: BTreeSet<usize> = payloads.iter().map(|payload| payload.len()).collect();
    if payloads.len() < FEWEST_PACKETS || sizes.len() < FEWEST_SIZES {
        return None;
    }
    let is_stream = header.transport == crate::headers::Transport::TCP;
    let offsets = 0..=if is_stream { 0 } else { MOST_HEADER_BYTES };
    let mut fitting = Vec::new();
    for mut run in layouts() {
        for offset in offsets.clone() {
            run.offset = offset;
            fitting.extend(types_if_fitting(&run, &payloads).map(|types| (types, run.clone())));
        }
    }
    // A layout that reads a counter as the type fits too, but has more types. One with a single type has found only
    // the length.
    let best = fitting
        .into_iter()
        .min_by_key(|(types, _)| (*types == 1, *types));
    best.map(|(_, run)| run)
}

/// How many types the layout finds, if it fits.
fn types_if_fitting(run: &MessageRun, payloads: &[&[u8]]) -> Option<usize> {
    let (mut misfits, mut empty, mut messages) = (0, 0, 0);
    let mut types = BTreeSet::new();
    for payload in payloads {
        let heads = run.heads(payload, run.offset, payload.len());
        match heads.collect::<Result<Vec<_>, _>>() {
            Ok(heads) if !heads.is_empty() => {
                messages += heads.len();
                empty += heads.iter().filter(|head| head.body == head.end).count();
                types.extend(heads.iter().map(|head| head.type_value));
            }
            _ => misfits += 1,
        }
        if misfits * 100 > payloads.len() * MOST_MISFITS_PERCENT || types.len() > MOST_TYPES {
            return None;
        }
    }
    // Zeros read as empty messages, which fit anything.
    (empty * 4 < messages).then_some(types.len())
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
                is_in_bits: false,
                is_always_present: true,
            });
            let [kind, length] = [("kind", kind, RunRole::Type), ("size", length, role)].map(
                |(name, size, role)| RunField {
                    name: name.to_owned(),
                    size,
                    role: Some(role),
                    names: Default::default(),
                },
            );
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
