//! What each offset of a link's payloads does.

use super::{PayloadSample, counters, strings};

/// How the byte at one offset behaves from payload to payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ByteKind {
    Zero,
    Constant,
    Counter,
    Rare,
    Text,
    Varies,
    Random,
}

impl ByteKind {
    pub const ALL: [Self; 7] = [
        Self::Zero,
        Self::Constant,
        Self::Counter,
        Self::Rare,
        Self::Text,
        Self::Varies,
        Self::Random,
    ];

    pub fn meaning(self) -> &'static str {
        [
            "always zero",
            "never changes",
            "counts up",
            "changes rarely",
            "is text",
            "varies",
            "looks random",
        ][self as usize]
    }

    pub fn letter(self) -> char {
        ['0', '=', '+', '-', 'T', '~', '#'][self as usize]
    }
}

/// One position in the payloads, and what it holds.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Offset {
    pub kind: ByteKind,
    /// How many sampled payloads are this long.
    pub present: usize,
    pub distinct_values: usize,
}

/// An offset that fewer payloads reach says nothing.
const FEWEST: usize = 10;
const MAX_OFFSETS: usize = 1536;

/// An offset changes rarely if it does so no more than once in so many packets.
const PACKETS_PER_RARE_CHANGE: usize = 8;
/// An offset looks random if no more than one pair of its values in so many is equal. By chance, one in 256 is.
const PAIRS_PER_EQUAL_PAIR: usize = 80;

pub fn map(sample: &PayloadSample) -> Vec<Offset> {
    let mut lengths: Vec<usize> = sample
        .packets
        .iter()
        .map(|packet| packet.payload.len())
        .collect();
    lengths.sort_unstable();
    let len = lengths[lengths.len().saturating_sub(FEWEST)].min(MAX_OFFSETS);
    let mut in_text = vec![0; len];
    for run in sample
        .packets
        .iter()
        .flat_map(|packet| strings::text_runs(&packet.payload))
    {
        in_text
            .iter_mut()
            .take(run.end)
            .skip(run.start)
            .for_each(|count| *count += 1);
    }
    let pairs = || {
        sample
            .pairs()
            .map(|(before, after)| (&before.payload[..], &after.payload[..]))
    };
    let describe = |at: usize| {
        let mut counts = [0_usize; 256];
        sample
            .packets
            .iter()
            .filter_map(|packet| packet.payload.get(at))
            .for_each(|&byte| counts[usize::from(byte)] += 1);
        let present: usize = counts.iter().sum();
        let is_nearly_all = |count: usize| count * 100 >= present * 99;
        let steps = pairs().filter_map(|(before, after)| before.get(at).zip(after.get(at)));
        let (steps, changes) = steps.fold((0, 0), |(steps, changes), (old, new)| {
            (steps + 1, changes + usize::from(old != new))
        });
        let equal_pairs: usize = counts
            .iter()
            .map(|count| count * count.saturating_sub(1))
            .sum();
        let kind = match () {
            () if in_text[at] * 2 > present => ByteKind::Text,
            () if is_nearly_all(counts[0]) => ByteKind::Zero,
            () if counts.iter().any(|&count| is_nearly_all(count)) => ByteKind::Constant,
            () if steps >= FEWEST / 2 && changes * PACKETS_PER_RARE_CHANGE <= steps => {
                ByteKind::Rare
            }
            () if equal_pairs * PAIRS_PER_EQUAL_PAIR <= present * (present - 1) => ByteKind::Random,
            () => ByteKind::Varies,
        };
        Offset {
            kind,
            present,
            distinct_values: counts.iter().filter(|&&count| count > 0).count(),
        }
    };
    let mut offsets: Vec<Offset> = (0..len).map(describe).collect();
    for at in 0..len {
        if matches!(offsets[at].kind, ByteKind::Random | ByteKind::Varies)
            && let Some(counter) = counters::around(pairs(), at)
        {
            let moving = offsets
                .iter_mut()
                .take(counter.end)
                .skip(counter.start)
                .filter(|it| !matches!(it.kind, ByteKind::Zero | ByteKind::Constant));
            moving.for_each(|offset| offset.kind = ByteKind::Counter);
        }
    }
    offsets
}

/// Bytes at offsets that are zero in every payload, or in a run of zeros at the end where that is more.
pub fn zero_bytes(sample: &PayloadSample) -> usize {
    const SHORTEST_TAIL: usize = 8;
    let bodies = || sample.packets.iter().map(|packet| packet.body());
    let mut bits = vec![0_u8; bodies().map(<[u8]>::len).max().unwrap_or(0)];
    bodies().for_each(|body| {
        bits.iter_mut()
            .zip(body)
            .for_each(|(bits, byte)| *bits |= byte)
    });
    let mut lengths: Vec<usize> = bodies().map(<[u8]>::len).collect();
    lengths.sort_unstable();
    bits.truncate(lengths[lengths.len().saturating_sub(FEWEST)]);
    let in_body = |body: &[u8]| {
        let tail = Some(body.iter().rev().take_while(|&&byte| byte == 0).count())
            .filter(|&tail| tail >= SHORTEST_TAIL)
            .unwrap_or(0);
        tail + bits
            .iter()
            .take(body.len() - tail)
            .filter(|&&bits| bits == 0)
            .count()
    };
    bodies().map(in_body).sum()
}
