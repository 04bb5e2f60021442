//! Payloads that say again what was just said.

use std::hash::{BuildHasher, Hasher};

use foldhash::HashMap;
use foldhash::fast::FixedState;

use super::{PayloadSample, counters};
use crate::base::units::{Nanos, SECOND};

/// Counters are looked for this far into the body, and only so many are set aside: a third would be game state.
const LEADING_BYTES: usize = 12;
const MAX_COUNTERS: usize = 2;
const LONGEST_TAG: usize = 4;

/// For each sampled packet, whether it repeats one from the last second, leading counters aside.
pub(crate) fn find(sample: &PayloadSample) -> Vec<bool> {
    let pairs = || {
        sample
            .pairs()
            .map(|(before, after)| (before.body(), after.body()))
    };
    let mut mask = [0xff_u8; LEADING_BYTES + 4];
    let mut found = 0;
    for at in 0..LEADING_BYTES {
        if found < MAX_COUNTERS
            && mask[at] != 0
            && let Some(counter) = counters::around(pairs(), at)
        {
            mask[counter].fill(0);
            found += 1;
        }
    }
    // A body of counters and a tag is an acknowledgement, whose news is in the counters.
    let counter_bytes = |len: usize| mask.iter().take(len).filter(|&&byte| byte == 0).count();
    let is_acknowledgement = |body: &[u8]| {
        body.is_empty()
            || counter_bytes(body.len()) > 0
                && body.len() <= counter_bytes(body.len()) + LONGEST_TAG
    };
    let mut last_sent: HashMap<u64, Nanos> = HashMap::default();
    let is_repeat = |packet: &super::SampledPayload| {
        let body = packet.body();
        let (head, tail) = body.split_at(mask.len().min(body.len()));
        let mut hasher = FixedState::with_seed(body.len() as u64).build_hasher();
        head.iter()
            .zip(mask)
            .for_each(|(byte, mask)| hasher.write_u8(byte & mask));
        hasher.write(tail);
        last_sent
            .insert(hasher.finish(), packet.time)
            .is_some_and(|earlier| packet.time - earlier <= SECOND)
            && !is_acknowledgement(body)
    };
    let mut repeats: Vec<bool> = sample.packets.iter().map(is_repeat).collect();
    // A piece of a message can be left out only with all the others.
    let mut rest = &mut repeats[..];
    for pieces in sample
        .packets
        .chunk_by(|_, next| next.follows && next.continues)
    {
        let (own, later) = rest.split_at_mut(pieces.len());
        if pieces[0].continues || own.contains(&false) {
            own.fill(false);
        }
        rest = later;
    }
    repeats
}
