//! DTLS. Up to 1.2, records have an epoch and a 48-bit number. In 1.3 the number is encrypted, so loss does not show.

use super::demux::{
    DTLS_APPLICATION_DATA as APPLICATION_DATA, DtlsRecord, UnifiedRecord, dtls_records as records,
    is_dtls, is_stun, is_unified, unified_records,
};
use super::stun::Checks;
use crate::base::bytes::Field;
use crate::base::side::Side;
use crate::transports::tracking::Counter;
use crate::transports::{
    Decoder, Description, Flow, FlowPacket, Marks, Observations, Protocol, Purpose,
};

#[derive(Default)]
struct Dtls {
    epochs: [u16; 2],
    counters: [Counter; 2],
    checks: Checks,
    is_1_3: bool,
    /// By side, whether the handshake of 1.3 is over.
    sends_data: [bool; 2],
}

const ALERT: u8 = 21;
const HANDSHAKE: u8 = 22;

pub(crate) const PROTOCOL: Protocol = Protocol::new(&["dtls"], recognise);

fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    let is_all = |is_record: fn(&FlowPacket) -> bool| {
        flow.agrees(0.9, |seen| is_record(seen) || is_stun(seen)) && flow.agrees(0.4, is_record)
    };
    let is_1_3 = is_all(|seen| is_dtls(seen) || is_unified(seen))
        && flow.packets.iter().any(is_unified)
        && (flow.packets.iter().any(is_dtls) || has_lengths_and_hidden_numbers(flow));
    (is_1_3 || is_all(is_dtls)).then(|| {
        Box::new(Dtls {
            is_1_3,
            ..Dtls::default()
        }) as _
    })
}

/// For a capture that lacks the handshake. A game's own header can be a type, a number and a length too, but one byte
/// of its number would hardly move.
fn has_lengths_and_hidden_numbers(flow: &Flow) -> bool {
    let is_random = |side: Side| {
        let records: Vec<_> = flow.side(side).filter(|seen| is_unified(seen)).collect();
        let is_jump = |pair: &&[&FlowPacket]| {
            let moves = |at: usize| {
                pair[0]
                    .payload
                    .get(at)
                    .zip(pair[1].payload.get(at))
                    .is_some_and(|(a, b)| a.abs_diff(*b) > 1)
            };
            moves(1) && moves(2)
        };
        records.windows(2).filter(is_jump).count() * 2 >= records.len().saturating_sub(1)
    };
    flow.agrees(0.4, |seen| {
        unified_records(seen).any(|record| record.has_length)
    }) && is_random(Side::First)
        && is_random(Side::Second)
}

impl Decoder for Dtls {
    fn describe(&self) -> Description {
        Description {
            purpose: Purpose::Unknown,
            may_change: true,
            counts_loss: [!self.is_1_3; 2],
            is_encrypted: true,
            ..Description::of("dtls")
        }
    }

    fn track(&mut self, seen: &FlowPacket, out: &mut Observations) {
        self.checks.track(seen, out);
        let mut carries_data = false;
        for record in unified_records(seen) {
            self.is_1_3 |= record.has_length;
            self.sends_data[seen.side] |= !record.is_handshake();
            carries_data = self.sends_data[seen.side];
        }
        for record in records(seen) {
            match (record.kind, record.epoch) {
                (HANDSHAKE, 0) => out.mark(Marks::HANDSHAKE),
                (ALERT, 0) => out.mark(Marks::REFUSAL),
                // Which alert it is, is encrypted. DTLS goes on after none that is in use.
                (ALERT, _) => out.mark(Marks::GOODBYE),
                _ => {}
            }
        }
        // Epoch 0 is the handshake, whose flights pack several records into a datagram.
        for record in records(seen).filter(|record| record.epoch > 0) {
            if record.epoch > self.epochs[seen.side] {
                (self.epochs[seen.side], self.counters[seen.side]) =
                    (record.epoch, Counter::default());
            }
            carries_data |= record.kind == APPLICATION_DATA;
            // Alerts and heartbeats take their numbers from the same counter as data.
            if record.epoch == self.epochs[seen.side] {
                self.counters[seen.side].track(record.number, 48, out);
            }
        }
        if !carries_data {
            out.mark(Marks::UPKEEP);
        }
    }

    fn fields(&self, seen: &FlowPacket) -> Vec<Field> {
        const KINDS: [&str; 5] = [
            "change cipher",
            "alert",
            "handshake",
            "application data",
            "heartbeat",
        ];
        let fields = |DtlsRecord {
                          at,
                          kind,
                          epoch,
                          number,
                      }| {
            [
                Field::new("Record", at, 1, KINDS[usize::from(kind - 20)]),
                Field::new("Sequence", at + 5, 6, number),
                Field::new("Epoch", at + 3, 2, epoch),
            ]
        };
        let unified = |record: UnifiedRecord| {
            let value = format!("DTLS 1.3, epoch bits {}", record.epoch);
            Field::new("Record", record.at, record.header_len, value)
        };
        records(seen)
            .flat_map(fields)
            .chain(unified_records(seen).map(unified))
            .collect()
    }
}
