//! Headers that nobody declared: what is found, and what must never pass for loss.

use fastrand::Rng;
use serde_json::Value;

use crate::support::*;

const TICKS: u32 = 1200;

fn body(random: &mut Rng, header: &[&[u8]]) -> Vec<u8> {
    [header.concat(), noise(random, 40..60)].concat()
}

/// The server sends at 30 Hz to a player whose own packets are noise.
fn served(payload: impl FnMut(u32, &mut Rng) -> Vec<u8>) -> Match {
    let mut game = Match::new(1);
    game.stream(player(1), server(), 30.0, 0.01..40.0, |_, random| {
        noise(random, 60..80)
    })
    .stream(server(), player(1), 30.0, 0.0..40.0, payload);
    game
}

/// 48 of the ticks, or 4%.
fn is_lost(tick: u32) -> bool {
    tick % 25 == 13
}

fn lossy(header: impl Fn(u32) -> Vec<u8>) -> Match {
    served(|tick, random| {
        if is_lost(tick) {
            Vec::new()
        } else {
            body(random, &[&header(tick)])
        }
    })
}

fn down(report: &Value) -> &Value {
    link(report, ".1", ".11")
}

#[track_caller]
fn assert_untold(game: &Match) {
    let report = game.json();
    assert_eq!(
        (&down(&report)["lost"], &down(&report)["inferred"]),
        (&Value::Null, &false.into())
    );
}

fn infer(game: &Match, flags: &str) -> Outcome {
    let desk = Desk::new();
    desk.put("match.pcapng", game.pcap());
    desk.run(&format!("infer match.pcapng {flags}"))
}

#[test]
fn a_counter_of_any_form_gives_the_loss_and_so_does_its_declaration() {
    type Form = fn(u32) -> Vec<u8>;
    let forms: [(&str, Form); 6] = [
        ("a byte", |n| vec![n as u8]),
        ("little-endian", |n| {
            [&[7, 7][..], &(n as u16).wrapping_add(65_000).to_le_bytes()].concat()
        }),
        ("big-endian, far in", |n| {
            [&[9; 26][..], &(n + 70_000).to_be_bytes()].concat()
        }),
        ("under flags", |n| {
            ((n % 1024) as u16 | (n as u16 / 7 % 3) << 14)
                .to_be_bytes()
                .to_vec()
        }),
        ("over flags", |n| {
            ((n as u16) << 2 | (n as u16 / 5 % 2))
                .to_le_bytes()
                .to_vec()
        }),
        ("half a byte", |n| vec![0xa0 | (n % 16) as u8]),
    ];
    for (name, form) in forms {
        let game = lossy(form);
        let (guessed, declared) = (game.json(), json(&game.pcap(), &infer(&game, "").out));
        for (report, is_inferred) in [(&guessed, true), (&declared, false)] {
            assert_eq!(down(report)["lost"], 48, "{name}");
            assert_eq!(down(report)["inferred"], is_inferred, "{name}");
            assert!(link(report, ".11", ".1")["lost"].is_null(), "{name}");
        }
    }
}

#[test]
fn infer_gives_the_width_and_order_that_the_counter_carries_into() {
    let printed = infer(
        &lossy(|n| [&[7][..], &(n as u16).to_be_bytes()].concat()),
        "--format json",
    )
    .json();
    let (protocol, field) = (
        &printed["protocols"][0],
        &printed["protocols"][0]["fields"][0],
    );
    assert_eq!(protocol["ports"][0], 7777);
    assert_eq!((&field["offset"], &field["width"]), (&1.into(), &2.into()));
    assert!(field["byte_order"] == "big" || protocol["byte_order"] == "big");
    assert!(infer(&Match::clean(1), "").out.starts_with("# No header"));
}

#[test]
fn a_guess_is_marked_and_decides_nothing_until_it_is_declared() {
    let game = lossy(|n| n.to_le_bytes().to_vec());
    let (guessed, declared) = (game.json(), json(&game.pcap(), &infer(&game, "").out));
    let loss = findings(&guessed, "packet-loss")[0];
    assert_eq!(loss["severity"], "info");
    assert!(
        loss["message"]
            .as_str()
            .unwrap()
            .contains("inferred header")
    );
    assert_eq!(findings(&declared, "packet-loss")[0]["severity"], "warning");
    assert!(down(&guessed)["protocol"].is_null() && list(&down(&guessed)["layers"]).is_empty());
    let analysis = analyse(&game.pcap(), "[rules.packet-loss]\nseverity = 'error'");
    assert_eq!(json_of(&analysis)["doubts"][0]["kind"], "unchecked");
    use wiregrove::report::ReportFormat;
    for (format, mark) in [
        (ReportFormat::Text, "rest on an inferred header"),
        (ReportFormat::Html, ", inferred"),
        (ReportFormat::Csv, ",true"),
    ] {
        assert!(written(&analysis, format).contains(mark), "{format:?}");
    }
}

#[test]
fn an_acknowledgement_gives_the_round_trip_and_a_type_splits_the_bytes() {
    let mut game = Match::new(1);
    game.stream(server(), player(1), 30.0, 0.0..40.0, |tick, random| {
        let (kind, len) = if tick % 3 == 0 { (2, 300) } else { (1, 50) };
        [
            &(tick as u16 + 500).to_le_bytes()[..],
            &[kind],
            &noise(random, len..len + 9),
        ]
        .concat()
    })
    .stream(player(1), server(), 30.0, 0.08..40.0, |tick, random| {
        body(
            random,
            &[
                &(tick as u16 + 500).to_le_bytes(),
                &(tick as u16 + 9000).to_be_bytes(),
            ],
        )
    });
    let report = game.json();
    assert_near(&down(&report)["rtt_ms"], 80.0, 1.0);
    assert_eq!(link(&report, ".11", ".1")["lost"], 0);
    assert_eq!(host(&report, ".11")["rtt_inferred"], true);
    let types = list(&down(&report)["message_types"]);
    let count = |name: &str| &types.iter().find(|it| it["name"] == name).unwrap()["count"];
    assert_eq!(
        (count("inferred type 1"), count("inferred type 2")),
        (&(TICKS / 3 * 2).into(), &(TICKS / 3).into())
    );
}

#[test]
fn one_declaration_holds_the_numbered_kinds_of_every_player() {
    let mut game = Match::new(1);
    for number in 1..=2 {
        game.stream(player(number), server(), 30.0, 0.01..40.0, |_, random| {
            noise(random, 60..80)
        })
        .stream(server(), player(number), 4.0, 0.005..40.0, |_, random| {
            body(random, &[&[0]])
        })
        .stream(server(), player(number), 30.0, 0.0..40.0, |tick, random| {
            if is_lost(tick) {
                Vec::new()
            } else {
                body(random, &[&[number], &tick.to_le_bytes()])
            }
        });
    }
    let report = json(&game.pcap(), &infer(&game, "").out);
    for to in [".11", ".12"] {
        assert_eq!(link(&report, ".1", to)["lost"], 48);
    }
}

#[test]
fn payload_rules_read_an_inferred_header_as_any_other_bytes() {
    let game = served(|tick, random| {
        let (kind, len) = if tick % 3 == 0 { (2, 30) } else { (1, 10) };
        [
            &[0; 28][..],
            &(tick as u16).to_le_bytes(),
            &[kind],
            &noise(random, len..len + 1),
        ]
        .concat()
    });
    let report = game.json();
    assert!(down(&report)["message_types"].is_array());
    assert_eq!(findings(&report, "zero-padding").len(), 1);
}

#[test]
fn a_handshake_a_farewell_and_jitter_hide_no_loss() {
    for seed in 0..8 {
        let mut game = Match::new(seed);
        for time in [0.0, 0.1, 0.2, 41.1] {
            for (from, to) in [(player(1), server()), (server(), player(1))] {
                let payload = body(&mut game.random, &[&[0xff]]);
                game.udp(time, from, to, &payload);
            }
        }
        for tick in (0..TICKS).filter(|&tick| !is_lost(tick)) {
            let time = 1.0 + f64::from(tick) / 30.0 + game.random.f64() * 0.02;
            let payload = body(&mut game.random, &[&[1], &(tick as u16).to_be_bytes()]);
            game.udp(time, server(), player(1), &payload);
        }
        assert_eq!(down(&game.json())["lost"], 48, "seed {seed}");
    }
}

#[test]
fn an_outage_longer_than_the_low_byte_is_counted_whole() {
    let mut game = Match::new(1);
    game.stream(server(), player(1), 60.0, 0.0..60.0, |tick, random| {
        if (500..800).contains(&tick) {
            Vec::new()
        } else {
            body(random, &[&tick.to_le_bytes()])
        }
    });
    assert_eq!(down(&game.json())["lost"], 300);
}

#[test]
fn several_datagrams_a_tick_are_counted() {
    let mut game = Match::new(1);
    for number in (0..3 * TICKS).filter(|&number| !is_lost(number)) {
        let time = f64::from(number / 3) / 30.0 + f64::from(number % 3) * 1e-4;
        let payload = body(&mut game.random, &[&number.to_le_bytes()]);
        game.udp(time, server(), player(1), &payload);
    }
    assert_eq!(down(&game.json())["lost"], 144);
}

#[test]
fn a_late_packet_is_not_lost() {
    let swapped = |tick: u32| match tick % 100 {
        70 => tick + 1,
        71 => tick - 1,
        _ => tick,
    };
    let report = served(|tick, random| body(random, &[&swapped(tick).to_le_bytes()])).json();
    assert_eq!(
        (&down(&report)["lost"], &down(&report)["reordered"]),
        (&0.into(), &12.into())
    );
}

#[test]
fn a_timestamp_is_no_counter() {
    // Milliseconds, whose low five bits mostly go up by one, and a clock a little faster than the tick.
    for hz in [1000, 32] {
        assert_untold(&served(|tick, random| {
            body(random, &[&(tick * hz / 30).to_le_bytes()])
        }));
    }
}

#[test]
fn a_tick_number_that_skips_is_no_loss() {
    // The sender has news on most ticks, once the opening is over.
    assert_untold(&served(|tick, random| {
        if tick < 100 || random.f64() < 0.75 {
            body(random, &[&tick.to_le_bytes()])
        } else {
            Vec::new()
        }
    }));
    // It seldom skips, and a true counter beside the tick shows that nothing is missing.
    let mut sent = 7000_u32;
    let report = served(|tick, random| {
        if tick > 100 && is_lost(tick) {
            return Vec::new();
        }
        sent += 1;
        body(random, &[&tick.to_le_bytes(), &sent.to_le_bytes()])
    })
    .json();
    assert_eq!(down(&report)["lost"].as_u64().unwrap_or(0), 0);
}

#[test]
fn a_counter_that_players_share_is_no_loss() {
    // Another player takes a number now and then, or every other one after joining.
    let shared: [fn(u32) -> u32; 2] = [
        |tick| tick + tick / 40,
        |tick| tick + tick.saturating_sub(1100),
    ];
    for number in shared {
        assert_untold(&served(|tick, random| {
            body(random, &[&number(tick).to_le_bytes()])
        }));
    }
}

#[test]
fn packets_of_another_kind_are_left_out() {
    let mut game = lossy(|n| [&[1][..], &(n as u16).to_be_bytes()].concat());
    game.stream(server(), player(1), 4.0, 0.005..40.0, |_, random| {
        body(random, &[&[2]])
    });
    assert_eq!(down(&game.json())["lost"], 48);
    assert_eq!(down(&json(&game.pcap(), &infer(&game, "").out))["lost"], 48);
}

#[test]
fn a_kind_that_takes_numbers_only_later_is_no_loss() {
    let mut game = served(|tick, random| {
        let kind = if tick > 100 && is_lost(tick) { 3 } else { 1 };
        body(random, &[&[kind], &(tick as u16).to_be_bytes()])
    });
    game.stream(server(), player(1), 4.0, 0.005..40.0, |_, random| {
        body(random, &[&[2]])
    });
    assert_eq!(down(&game.json())["lost"].as_u64().unwrap_or(0), 0);
}

#[test]
fn gaps_in_an_echo_are_not_the_echoers_loss() {
    let mut game = Match::new(1);
    game.stream(server(), player(1), 30.0, 0.0..40.0, |tick, random| {
        body(random, &[&tick.to_le_bytes()])
    })
    .stream(player(1), server(), 30.0, 0.02..40.0, |tick, random| {
        if is_lost(tick) {
            Vec::new()
        } else {
            body(random, &[&tick.to_le_bytes()])
        }
    });
    assert!(link(&game.json(), ".11", ".1")["lost"].is_null());
}

#[test]
fn a_counter_that_starts_again_after_a_pause_is_no_loss() {
    let report = served(|tick, random| match tick {
        ..700 => body(random, &[&tick.to_le_bytes()]),
        700..760 => Vec::new(),
        _ => body(random, &[&(tick - 760).to_le_bytes()]),
    })
    .json();
    assert_eq!(down(&report)["lost"].as_u64().unwrap_or(0), 0);
}
