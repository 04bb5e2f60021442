//! Random headers on lossy paths. An inferred count is exact or n/a, and seldom n/a.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Part {
    Constant,
    Kind,
    Sequence,
    Ack,
    Tick,
    Clock,
    Noise,
}

#[derive(Debug)]
struct Header {
    parts: Vec<Part>,
    width: usize,
    is_big_endian: bool,
    /// Besides the one kind: none, one on the same counter, one with no number, or one with a counter of its own.
    other_kind: usize,
    starts_at_zero: bool,
}

impl Header {
    fn random(random: &mut Rng) -> Self {
        let other_kind = random.usize(..4);
        let mut parts = vec![Part::Sequence];
        parts.extend(
            [
                Part::Constant,
                Part::Ack,
                Part::Tick,
                Part::Clock,
                Part::Noise,
            ]
            .into_iter()
            .filter(|_| random.bool()),
        );
        random.shuffle(&mut parts);
        if other_kind > 0 {
            parts.insert(0, Part::Kind);
        }
        Self {
            parts,
            width: [1, 2, 2, 4][random.usize(..4)],
            is_big_endian: random.bool(),
            other_kind,
            starts_at_zero: random.bool(),
        }
    }

    fn write(&self, value: impl Fn(Part) -> u32, random: &mut Rng) -> Vec<u8> {
        let mut bytes = Vec::new();
        for &part in &self.parts {
            let width = match part {
                Part::Kind => 1,
                Part::Sequence | Part::Ack => self.width,
                _ => 4,
            };
            let number = if part == Part::Noise {
                random.u32(..)
            } else {
                value(part)
            };
            let mut field = number.to_le_bytes()[..width].to_vec();
            if self.is_big_endian {
                field.reverse();
            }
            bytes.extend(field);
        }
        [bytes, noise(random, 30..60)].concat()
    }
}

/// Plays one conversation. Returns each side's lost numbered packets, the server's first.
fn play(
    game: &mut Match,
    header: &Header,
    number: u8,
    hz: [f64; 2],
    loss: f64,
    random: &mut Rng,
) -> [u64; 2] {
    let (ends, start) = ([server(), player(number)], random.f64());
    let swaps = [0.0, 0.02][random.usize(..2)];
    let mut ticks: Vec<(f64, usize, u32)> = Vec::new();
    for (side, rate) in hz.into_iter().enumerate() {
        let phase = random.f64();
        ticks.extend((0..(40.0 * rate) as u32).map(|at| {
            (
                start + (f64::from(at) + phase) / rate + random.f64() * 0.002,
                side,
                at,
            )
        }));
    }
    ticks.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut first = || {
        if header.starts_at_zero {
            0
        } else {
            random.u32(..60_000)
        }
    };
    let (mut next, first_tick) = ([[first(), first()], [first(), first()]], first());
    let mut arrived: [[BTreeSet<u32>; 2]; 2] = Default::default();
    let mut heard: [Vec<(f64, u32)>; 2] = Default::default();
    for (time, side, tick) in ticks {
        let is_extra = header.other_kind > 0 && tick % 3 == 0;
        for (kind, time) in [(0, time), (1, time + 0.4 / hz[side])]
            .into_iter()
            .take(1 + usize::from(is_extra))
        {
            let is_numbered = kind == 0 || header.other_kind != 2;
            let counter = usize::from(kind == 1 && header.other_kind == 3);
            let sequence = next[side][counter];
            let ack = heard[side]
                .iter()
                .rev()
                .take(200)
                .filter(|it| it.0 <= time)
                .map(|it| it.1)
                .max()
                .unwrap_or(0);
            let value = |part| match part {
                Part::Kind => 1 + kind,
                Part::Sequence => sequence,
                Part::Ack => ack,
                Part::Tick => first_tick + tick,
                Part::Clock => (time * 1000.0) as u32,
                _ => 0x1234_abcd,
            };
            let payload = if is_numbered {
                header.write(value, random)
            } else {
                [vec![2], noise(random, 20..40)].concat()
            };
            next[side][counter] += u32::from(is_numbered);
            if random.f64() < loss {
                continue;
            }
            let late = if random.f64() < swaps && tick > 3 {
                1.3 / hz[side]
            } else {
                0.0
            };
            game.udp(time + late, ends[side], ends[1 - side], &payload);
            if is_numbered {
                arrived[side][counter].insert(sequence);
                heard[1 - side].extend(
                    (counter == 0)
                        .then_some((time + late + if side == 0 { 0.06 } else { 0.0 }, sequence)),
                );
            }
        }
    }
    let missing = |set: &BTreeSet<u32>| {
        set.first()
            .zip(set.last())
            .map_or(0, |(a, b)| u64::from(b - a + 1) - set.len() as u64)
    };
    arrived.map(|counters| counters.iter().map(missing).sum())
}

#[test]
fn an_inferred_count_is_exact_or_unknown_and_mostly_exact() {
    let (mut links, mut unknown, mut wrong) = (0, Vec::new(), Vec::new());
    for seed in seeds("HEADERS", 0..40) {
        let (mut random, mut game) = (Rng::with_seed(seed), Match::new(seed));
        let header = Header::random(&mut random);
        let hz = [0, 1].map(|_| [10.0, 20.0, 30.0][random.usize(..3)]);
        let mut truths = Vec::new();
        for number in 1..=random.u8(1..=4) {
            let own_hz = if number == 3 { [hz[0], 1.0] } else { hz };
            let loss = [0.0, 0.01, 0.05, 0.1, 0.2][random.usize(..5)];
            truths.push((
                number,
                loss,
                play(&mut game, &header, number, own_hz, loss, &mut random),
            ));
        }
        let report = game.json();
        for (number, loss, lost) in truths {
            let own = format!(".{}", 10 + number);
            let described = |what: String| {
                format!("seed {seed}, player {number}, {hz:?} Hz, loss {loss}: {what}, {header:?}")
            };
            for (found, lost) in [link(&report, ".1", &own), link(&report, &own, ".1")]
                .into_iter()
                .zip(lost)
            {
                links += 1;
                let text = described(format!(
                    "{} for {lost} to {}",
                    found["lost"], found["to"]["port"]
                ));
                match found["lost"].as_u64() {
                    // The server is at the capture point, where no loss is n/a.
                    None if lost == 0 && found["inferred"] == true => {}
                    None => unknown.push(text),
                    Some(count) => wrong.extend((count != lost).then_some(text)),
                }
            }
            let range = &host(&report, &own)["network_rtt_ms"];
            let holds = header.parts.contains(&Part::Ack)
                && range[0].as_f64() <= Some(60.0)
                && range[1].as_f64() >= Some(59.9);
            wrong.extend(
                (!range.is_null() && !holds).then(|| described(format!("round trip {range}"))),
            );
        }
    }
    println!(
        "{} of {links} unknown:\n{}",
        unknown.len(),
        unknown.join("\n")
    );
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(unknown.len() * 10 <= links);
}
