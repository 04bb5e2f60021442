//! DTLS 1.0 and 1.2: records with an epoch and a 48-bit number.

use super::tracking::Counter;
use super::{Decoder, Flow, Log, Marks, Purpose, Seen, stun};
use crate::units::bytes::{Field, be, be16};

const HEADER_LEN: usize = 13;
const APPLICATION_DATA: u8 = 23;

#[derive(Default)]
struct Dtls {
    epochs: [u16; 2],
    counters: [Counter; 2],
}

struct DtlsRecord {
    at: usize,
    kind: u8,
    epoch: u16,
    number: u64,
}

fn records<'a>(seen: &'a Seen) -> impl Iterator<Item = DtlsRecord> + 'a {
    let (bytes, mut next) = (seen.payload, 0);
    std::iter::from_fn(move || {
        let at = next;
        let kind = *bytes.get(at).filter(|kind| (20..=24).contains(*kind))?;
        be16(bytes, at + 1).filter(|version| matches!(version, 0xfefd | 0xfeff))?;
        // A 54-byte snap length ends inside the length field; the record then counts as the last.
        next = be16(bytes, at + 11).map_or(seen.len, |len| at + HEADER_LEN + usize::from(len));
        (next <= seen.len).then_some(DtlsRecord {
            at,
            kind,
            epoch: be16(bytes, at + 3)?,
            number: be(bytes, at + 5, 6)?,
        })
    })
}

pub fn is_dtls(seen: &Seen) -> bool {
    records(seen).next().is_some()
}

pub fn carries_data(seen: &Seen) -> bool {
    records(seen).any(|record| record.kind == APPLICATION_DATA)
}

pub fn recognise(flow: &Flow) -> Option<Box<dyn Decoder>> {
    let agrees = flow.agrees(0.9, |seen| is_dtls(seen) || stun::is_stun(seen)) && flow.agrees(0.4, is_dtls);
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
                (self.epochs[seen.side], self.counters[seen.side]) = (record.epoch, Counter::default());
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
        const KINDS: [&str; 5] = ["change cipher", "alert", "handshake", "application data", "heartbeat"];
        let fields = |DtlsRecord { at, kind, epoch, number }| {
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
