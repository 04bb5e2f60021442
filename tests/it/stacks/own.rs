//! A game's own messages: inferred or declared, on TCP and inside a known transport.

use fastrand::Rng;

use super::recorded::{desk, report};
use super::*;

#[test]
fn a_length_is_inferred_in_any_usual_form_however_it_is_written() {
    for seed in seeds("FRAMINGS", 0..48) {
        let mut random = Rng::with_seed(seed);
        let (form, writes) = (random.usize(..7), random.usize(..3));
        let frame = |kind: u8, body: Vec<u8>| {
            let len = body.len() as u32 + 1;
            let head = match form {
                0 => [&len.to_be_bytes()[..], &[kind]].concat(),
                1 => [&(len + 4).to_le_bytes()[..], &[kind]].concat(),
                2 => [&(len as u16).to_le_bytes()[..], &[kind]].concat(),
                3 => [&(len as u16 + 2).to_be_bytes()[..], &[kind]].concat(),
                4 if len < 128 => vec![len as u8, kind],
                4 => vec![len as u8 | 0x80, (len >> 7) as u8, kind],
                5 => [&[kind][..], &(len as u16 - 1).to_le_bytes()].concat(),
                _ => [&[0, kind][..], &(len + 5).to_be_bytes()].concat(),
            };
            [head, body]
        };
        let mut truth: BTreeMap<String, u64> = BTreeMap::new();
        let tick = |_| {
            let messages = (0..random.usize(1..4)).map(|_| {
                let kind = random.u8(1..=3);
                *truth
                    .entry(format!(
                        "{}type {kind}",
                        if form > 4 { "inferred " } else { "" }
                    ))
                    .or_default() += 1;
                frame(
                    kind,
                    noise(
                        &mut random,
                        [8..20, 100..300, 40..41][usize::from(kind) - 1].clone(),
                    ),
                )
            });
            let messages: Vec<_> = messages.collect();
            // A header may be written by itself, or a whole tick at once.
            match writes {
                0 if form <= 4 => messages.into_iter().flatten().collect(),
                1 => messages.into_iter().map(|it| it.concat()).collect(),
                _ => vec![messages.concat().concat()],
            }
        };
        let game = on_tcp(&[], tick, |tick| frame(9, vec![tick as u8; 5]).concat());
        assert_eq!(
            down(&game.json()),
            truth,
            "seed {seed}: form {form}, writes {writes}"
        );
    }
}

#[test]
fn noise_on_tcp_has_no_messages() {
    for seed in seeds("FRAMINGS", 0..40) {
        let mut random = Rng::with_seed(seed);
        let longest = [6, 30, 200, 1400][seed as usize % 4];
        let game = on_tcp(
            &[],
            |_| vec![noise(&mut random, 2..longest)],
            |tick| crate::messages::filler(tick, 9),
        );
        assert_eq!(
            link(&game.json(), ".1", ".11")["protocol"],
            Value::Null,
            "seed {seed}"
        );
    }
}

#[test]
fn what_is_inferred_can_be_declared_and_named() {
    for (stack, carrier, type_1) in [
        ("enet_types", "enet", 240),
        ("tls_framed", "tls", 120),
        ("quic_streams", "quic-streams", 120),
    ] {
        let desk = desk(stack);
        desk.run("infer match.pcap.gz --keys keys.log -o game.toml");
        let block = desk.text("game.toml");
        assert!(
            block.contains(&format!("inside = \"{carrier}\"")),
            "{block}"
        );
        desk.put(
            "game.toml",
            block.replace(
                "role = \"type\"",
                "role = \"type\", names = { 1 = \"state\" }",
            ),
        );
        // ENet's second channel has an entity with the id 1.
        let whole = report(&desk, "--profile game.toml");
        assert_eq!(counts(list(&whole["links"]))["state"], type_1, "{stack}");
        let filtered = report(&desk, "--profile game.toml --filter game.kind==state");
        assert_eq!(counts(list(&filtered["links"]))["state"], type_1, "{stack}");
    }
}

#[test]
fn several_messages_in_a_datagram_are_inferred_with_their_layout() {
    let desk = Desk::new();
    let (game, truth) = crate::declared::bundled(crate::declared::low_first);
    desk.put("match.pcapng", game.pcap());
    let expected = [
        ("inferred type 1", truth["move"].0),
        ("inferred type 2", truth["chat"].0),
        ("inferred type 3", truth["ping"].0),
    ];
    assert_counts(down(&game.json()), &expected);
    desk.run("infer match.pcapng -o game.toml");
    assert_eq!(
        down(&json(&game.pcap(), &desk.text("game.toml")))["kind 2"],
        truth["chat"].0
    );
}

#[test]
fn a_declaration_that_does_not_fit_says_so_and_gives_no_rows() {
    let (game, _) = crate::declared::bundled(crate::declared::low_first);
    for wrong in [
        "fields = [{ name = 'kind', offset = 0, width = 1, role = 'type' }]",
        "[protocols.messages]\noffset = 2\nfields = [{ name = 'kind', width = 1, role = 'type' }, { name = 'size', width = 1, role = 'length' }]",
    ] {
        let report = json(
            &game.pcap(),
            &format!("[[protocols]]\nname = 'ours'\nports = [7777]\n{wrong}"),
        );
        assert_counts(down(&report), &[]);
        assert!(
            report["capture"]["notes"]
                .to_string()
                .contains("ours does not fit"),
            "{wrong}"
        );
    }
}

#[test]
fn a_type_is_found_where_it_is_wide_or_follows_a_counter_and_in_each_form_of_json() {
    type Form = fn(u8, u32) -> Vec<u8>;
    fn name(kind: u8) -> &'static str {
        ["state", "hit"][usize::from(kind) - 1]
    }
    fn body(kind: u8, tick: u32) -> Vec<u8> {
        crate::messages::filler(tick, 200 / usize::from(kind * kind * kind))
    }
    let forms: [(Form, [&str; 2]); 7] = [
        (
            |kind, tick| [vec![0, kind], body(kind, tick)].concat(),
            ["opcode 1", "opcode 2"],
        ),
        (
            |kind, tick| [vec![0, 0, 0, kind], body(kind, tick)].concat(),
            ["opcode 1", "opcode 2"],
        ),
        (
            |kind, tick| [vec![1, kind], body(kind, tick)].concat(),
            ["opcode 257", "opcode 258"],
        ),
        (
            |kind, tick| {
                [
                    &(2 * tick as u16 + u16::from(kind)).to_le_bytes()[..],
                    &[kind],
                    &body(kind, tick),
                ]
                .concat()
            },
            ["opcode 1", "opcode 2"],
        ),
        (
            |kind, tick| format!(r#"{{"{}":{{"{kind}":{tick}}}}}"#, name(kind)).into(),
            ["state", "hit"],
        ),
        (
            |kind, tick| format!(r#"["1",null,"game:1","{}",{{"n":{tick}}}]"#, name(kind)).into(),
            ["state", "hit"],
        ),
        (
            |kind, tick| format!(r#"{{"type":"event","name":"{}","n":{tick}}}"#, name(kind)).into(),
            ["state", "hit"],
        ),
    ];
    for (form, names) in forms {
        let framed = |kind: u8, tick: u32| {
            [
                &(form(kind, tick).len() as u32).to_be_bytes()[..],
                &form(kind, tick),
            ]
            .concat()
        };
        let answer = |tick: u32| {
            framed(1, tick / 2)
                .into_iter()
                .take(usize::from(tick == 0) * 999)
                .collect()
        };
        let game = on_tcp(&[], |tick| vec![framed(1, tick), framed(2, tick)], answer);
        assert_counts(
            down(&json(&game.pcap(), "[game]\nports = [7777]")),
            &names.map(|it| (it, 200)),
        );
    }
}

#[test]
fn lines_of_json_are_messages_across_segments() {
    let line = |name: &str, len: usize| {
        format!("{{\"type\":\"{name}\",\"data\":\"{}\"}}\n", "x".repeat(len)).into_bytes()
    };
    let tick = |tick: u32| {
        [
            line("state", 50),
            line("map", if tick.is_multiple_of(10) { 3000 } else { 9 }),
        ]
        .concat()
        .chunks(1400)
        .map(<[u8]>::to_vec)
        .collect()
    };
    assert_counts(
        down(&on_tcp(&[], tick, |_| line("input", 3)).json()),
        &[("state", 200), ("map", 200)],
    );
}
