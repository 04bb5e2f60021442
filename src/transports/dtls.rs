//! DTLS 1.0 and 1.2: records with an epoch and a 48-bit number.

use super::demux::{
    DTLS_APPLICATION_DATA as APPLICATION_DATA, DtlsRecord, dtls_records as records, is_dtls,
    is_stun,
};
use super::tracking::Counter;
use super::{Decoder, Flow, Log, Marks, Purpose, Seen};
use crate::units::bytes::Field;

#[derive(Default)]
struct Dtls {
    epochs: [u16; 2],
    counters: [Counter; 2],
}

pub fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    let agrees =
        flow.agrees(0.9, |seen| is_dtls(seen) || is_stun(seen)) && flow.agrees(0.4, is_dtls);
    agrees.then(|| Box::<Dtls>::default() as _)
}

impl Decoder for Dtls {
    fn name(&self) -> Option<&str> {
        Some("dtls")
    }

    fn purpose(&self) -> Purpose {
        Purpose::Unknown
    }

    fn may_change(&self) -> bool {
        true
    }

    fn track(&mut self, seen: &Seen, log: &mut Log) {
        let mut carries_data = false;
        // Epoch 0 is the handshake, whose flights pack several records into a datagram.
        for record in records(seen).filter(|record| record.epoch > 0) {
            if record.epoch > self.epochs[seen.side] {
                (self.epochs[seen.side], self.counters[seen.side]) =
                    (record.epoch, Counter::default());
            }
            carries_data |= record.kind == APPLICATION_DATA;
            // Alerts and heartbeats take their numbers from the same counter as data.
            if record.epoch == self.epochs[seen.side] {
                self.counters[seen.side].track(record.number, 48, log);
            }
        }
        if !carries_data {
            log.mark(Marks::UPKEEP);
        }
    }

    fn fields(&self, seen: &Seen) -> Vec<Field> {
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
        records(seen).flat_map(fields).collect()
    }

    fn is_encrypted(&self) -> bool {
        true
    }
}
