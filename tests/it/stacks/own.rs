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
