//! Plain structs of random layouts, and payloads in which nothing may be claimed.

use fastrand::Rng;

use super::arena::*;
use super::*;

#[derive(Clone, Copy, PartialEq)]
enum Member {
    Id,
    Position,
    Velocity,
    Heading,
    Health,
    Model,
    Filler,
}

/// Returns the game, the offsets of its position's floats and of all its floats, and their type.
fn random_struct(seed: u64) -> (Match, Vec<usize>, Vec<usize>, &'static str) {
    let mut random = Rng::with_seed(seed);
    let mut members = [
        Member::Id,
        Member::Position,
        Member::Velocity,
        Member::Heading,
        Member::Health,
        Member::Model,
        Member::Filler,
    ];
    random.shuffle(&mut members);
    let (is_big, is_double, has_count, filler_len, trailer_len) = (
        random.bool(),
        random.u8(..4) == 0,
        random.bool(),
        random.usize(..4),
        random.usize(..3),
    );
    let ordered = |mut bytes: Vec<u8>| {
        is_big.then(|| bytes.reverse());
        bytes
    };
    let float = |it: f64| {
        ordered(if is_double {
            it.to_le_bytes().into()
        } else {
            (it as f32).to_le_bytes().into()
        })
    };
    let write = |member: Member, ship: &Ship| match member {
        Member::Id => ordered((ship.id + 250).to_le_bytes().into()),
        Member::Position => ship.position.map(float).concat(),
        Member::Velocity => ship.velocity.map(float).concat(),
        Member::Heading => float(ship.heading),
        Member::Health => ordered(ship.health.to_le_bytes().into()),
        Member::Model => format!("{:\0<16}", MODELS[ship.model]).into(),
        Member::Filler => vec![0xcc; filler_len],
    };
    let (mut at, mut position, mut floats, width) = (0, Vec::new(), Vec::new(), float(0.0).len());
    for member in members {
        let end = at + write(member, &worlds(seed)[0][0]).len();
        floats.extend((at..end).step_by(width).filter(|_| {
            matches!(
                member,
                Member::Position | Member::Velocity | Member::Heading
            )
        }));
        position.extend(
            (at..end)
                .step_by(width)
                .filter(|_| member == Member::Position),
        );
        at = end;
    }
    let game = on_udp(seed, |tick, ships| {
        let ships = &ships[..9 - (tick as usize / 40) % 4];
        let header = [7, 0, if has_count { ships.len() as u8 } else { 0 }]
            .into_iter()
            .chain(ordered((tick * 50).to_le_bytes().into()));
        let records = ships
            .iter()
            .flat_map(|ship| members.map(|it| write(it, ship)).concat());
        header
            .chain(records)
            .chain(noise(&mut random, trailer_len..trailer_len + 1))
            .collect()
    });
    (
        game,
        position,
        floats,
        if is_double { "f64" } else { "f32" },
    )
}

/// The offsets in their record of the rows that pass the test, counted from the first float's.
fn offsets(data: &Value, test: impl Fn(&Value) -> bool) -> Vec<usize> {
    let rows = list(&data["fields"]).iter().filter(|it| test(it));
    let mut offsets: Vec<usize> = rows
        .map(|it| {
            it["path"]
                .as_str()
                .unwrap()
                .rsplit('_')
                .next()
                .unwrap()
                .parse()
                .unwrap()
        })
        .collect();
    offsets.sort_unstable();
    offsets
}

#[test]
fn floats_ids_and_positions_are_found_in_random_layouts() {
    for seed in seeds("LAYOUTS", 0..12) {
        let (game, position, floats, kind) = random_struct(seed);
        let data = run(&game, "fields", "");
        let found = offsets(&data, |it| it["type"] == "f32" || it["type"] == "f64");
        // Constant bytes at a record's start could as well be at its end, which shifts all offsets alike.
        let shifted = |offsets: Vec<usize>| {
            offsets
                .into_iter()
                .map(|it| it + floats[0] - found[0])
                .collect::<Vec<_>>()
        };
        assert_eq!(
            shifted(offsets(&data, |it| it["type"] == kind)),
            floats,
            "seed {seed}: {:?}",
            paths(&data)
        );
        assert_eq!(found.len(), floats.len(), "seed {seed}");
        assert_eq!(
            shifted(offsets(&data, |it| it["role"] == "position")),
            position,
            "seed {seed}"
        );
        assert!(
            field(&data, "records[].id")["inferred"] == true
                && paths(&data).iter().any(|it| it.contains("text")),
            "seed {seed}"
        );
    }
}

#[test]
fn nothing_is_claimed_in_noise_or_in_packed_bits() {
    for seed in seeds("LAYOUTS", 0..6) {
        let mut random = Rng::with_seed(seed);
        let lens = [60..61, 40..300][seed as usize % 2].clone();
        let noisy = on_udp(seed, |tick, _| {
            [&[7, tick as u8][..], &noise(&mut random, lens.clone())].concat()
        });
        // Each ship has an id of 9 bits, and 13 for each axis that moves.
        let packed = on_udp(seed, |_, ships| {
            let numbers = ships.iter().flat_map(|it| {
                [(u32::from(it.id), 9)].into_iter().chain(
                    it.position
                        .iter()
                        .filter(|_| it.model != 1)
                        .map(|axis| ((axis * 2.0 + 4000.0) as u32, 13)),
                )
            });
            let bits: Vec<u8> = numbers
                .flat_map(|(number, len)| (0..len).map(move |bit| (number >> bit & 1) as u8))
                .collect();
            bits.chunks(8)
                .map(|it| it.iter().rfold(0, |byte, bit| byte << 1 | bit))
                .collect()
        });
        for game in [noisy, packed] {
            assert_eq!(paths(&run(&game, "fields", "")), [""; 0], "seed {seed}");
        }
    }
}

#[test]
fn an_inferred_layout_decides_nothing_until_it_is_declared() {
    let desk = Desk::new();
    desk.put("match.pcapng", random_struct(1).0.pcap());
    let report = desk.run("report match.pcapng --format json").json();
    assert!(findings(&report, "constant-fields").is_empty());
    let budget = (link(&report, ".1", ".11")["kbit_s"].as_f64().unwrap() * 0.85).round();
    let whatif = |more: &str| {
        desk.run(&format!(
            "whatif match.pcapng --changed-fields --player-down {budget} {more} --format json"
        ))
        .json()
    };
    assert_eq!(whatif("")["verdict"], "inconclusive");
    desk.run("infer match.pcapng -o game.toml");
    assert_eq!(
        whatif("--profile game.toml")["verdict"],
        "pass",
        "{}",
        desk.text("game.toml")
    );
    assert_near(
        &whatif("--profile game.toml")["saving_kbit_s"],
        whatif("")["saving_kbit_s"].as_f64().unwrap(),
        2.0,
    );
}
