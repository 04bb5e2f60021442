//! What-if, byte map, compare and projection.

use serde_json::Value;
use wiregrove::payloads::byte_map::ByteKind;
use wiregrove::planning::whatif::{WhatIf, ask};
use wiregrove::rules::RuleId;
use wiregrove::sample::Skirmish;
use wiregrove::tools::byte_map::{ByteMap, typical_links};

use crate::support::*;

/// The server sends one player 20 packets a second for 30 s.
fn whatif(levers: &str, payload: impl FnMut(u32, &mut fastrand::Rng) -> Vec<u8>) -> Value {
    let (mut game, desk) = (Match::new(1), Desk::new());
    game.stream(server(), player(1), 20.0, 0.0..30.0, payload);
    desk.put("match.pcapng", game.pcap());
    desk.run(&format!("whatif match.pcapng --format json {levers}"))
        .json()
}

fn kept(answer: &Value, key: &str) -> Value {
    (answer["after"][key].as_f64().unwrap() / answer["before"][key].as_f64().unwrap()).into()
}

fn random_97(_: u32, random: &mut fastrand::Rng) -> Vec<u8> {
    noise(random, 97..98)
}

#[test]
fn the_predicted_saving_of_coalescing_is_what_coalescing_saves() {
    let apart = Skirmish {
        has_bad_links: false,
        ..Skirmish::FAULTY
    };
    let [before, after] = [
        apart,
        Skirmish {
            coalesces: true,
            ..apart
        },
    ]
    .map(|skirmish| analyse(&skirmish.pcapng().unwrap(), ""));
    let warning = before
        .judgement
        .groups
        .iter()
        .find(|group| group.rule.id == RuleId::UncoalescedSends)
        .unwrap();
    assert_near(
        &warning.saving_kbit_s.into(),
        before.total().kbit_s - after.total().kbit_s,
        2.0,
    );
}

#[test]
fn trying_a_fix_saves_what_its_warning_states() {
    let mut tried = std::collections::BTreeSet::new();
    let mut padded = Match::new(1);
    padded.stream(server(), player(1), 20.0, 0.0..30.0, |_, random| {
        [noise(random, 40..41), vec![0; 30], noise(random, 40..60)].concat()
    });
    padded.stream(player(1), server(), 20.0, 0.01..30.0, |_, random| {
        let len = 64 + random.usize(..12) * 16;
        noise(random, len..len + 1)
    });
    for analysis in [
        recorded("websocket_before.pcap"),
        recorded("teeworlds_clean.pcapng"),
        analyse(&padded.pcap(), ""),
        analyse(&with_inventory(4).pcap(), INVENTORY),
        analyse(&with_inventory(40).pcap(), INVENTORY),
        analyse(&Skirmish::FAULTY.pcapng().unwrap(), ""),
    ] {
        for group in &analysis.judgement.groups {
            let question = WhatIf {
                steps: wiregrove::planning::PlanStep::fixing(&analysis, group),
                ..WhatIf::default()
            };
            assert!(
                group.saving_kbit_s.is_none() || !question.steps.is_empty(),
                "{}",
                group.rule.id
            );
            if !question.steps.is_empty() {
                assert_near(
                    &ask(&analysis, &question, &Default::default())
                        .unwrap()
                        .saving_kbit_s()
                        .into(),
                    group.saving_kbit_s.unwrap_or(0.0),
                    // A report reads fields from a smaller sample than a what-if does.
                    if group.rule.reads == wiregrove::rules::RuleInput::Fields {
                        10.0
                    } else {
                        1e-6
                    },
                );
                tried.insert(group.rule.id);
            }
        }
    }
    let with_a_fix = [
        RuleId::HighPacketRate,
        RuleId::TinyPayloads,
        RuleId::UncoalescedSends,
        RuleId::RepeatedPayloads,
        RuleId::UnchangedMessage,
        RuleId::CompressiblePayloads,
        RuleId::TextPayloads,
        RuleId::ConstantFields,
        RuleId::LongFloats,
        RuleId::StringForNumber,
        RuleId::ZeroPadding,
        RuleId::CipherPadding,
    ];
    assert_eq!(tried, with_a_fix.into());
}

const INVENTORY: &str = r#"
[[protocols]]
name = "ours"
ports = [7777]
fields = [{ name = "kind", offset = 0, width = 1, role = "type", names = { 1 = "position", 2 = "inventory" } }]
[message_budgets]
inventory = 8
"#;

/// Beside positions, the player gets an inventory of 250 bytes ten times a second: 20 kbit/s. It changes once in so
/// many sends.
fn with_inventory(changes_every: u32) -> Match {
    let mut game = Match::new(1);
    let position = |_, random: &mut _| [vec![1], noise(random, 80..90)].concat();
    game.stream(player(1), server(), 10.0, 0.02..60.0, position)
        .stream(server(), player(1), 10.0, 0.0..60.0, position)
        .stream(server(), player(1), 10.0, 0.05..60.0, |tick, _| {
            let mut contents = fastrand::Rng::with_seed((tick / changes_every).into());
            [vec![2], noise(&mut contents, 249..250)].concat()
        });
    game
}

/// Whether it passes, and the messages of the rule's findings that are left.
fn left_after(game: &mut Match, levers: &str, rule: &str) -> (bool, Vec<String>) {
    let desk = Desk::new();
    desk.put("match.pcapng", game.pcap());
    desk.put("ours.toml", INVENTORY);
    let outcome = desk.run(&format!(
        "whatif match.pcapng --profile ours.toml --format json {levers}"
    ));
    let answer = outcome.json();
    let left = findings(&answer, rule)
        .into_iter()
        .map(|it| it["message"].to_string());
    (outcome.status == 0, left.collect())
}

#[test]
fn a_message_budget_is_held_against_what_the_replay_still_sends() {
    for (levers, left) in [
        ("", Some(20)),
        ("--drop-message position", Some(20)),
        ("--on-change inventory", Some(10)),
        ("--drop-repeats", Some(10)),
        ("--message-hz inventory=6", Some(12)),
        ("--message-hz inventory=3", None),
        ("--drop-message inventory", None),
    ] {
        let (passes, found) = left_after(&mut with_inventory(2), levers, "message-budget");
        assert_eq!(
            (passes, found.len()),
            (left.is_none(), left.iter().len()),
            "{levers}"
        );
        for (message, kbit_s) in found.iter().zip(left) {
            let figure = message
                .split(' ')
                .skip_while(|word| *word != "takes")
                .nth(1);
            assert_near(
                &figure.unwrap().parse::<f64>().unwrap().into(),
                kbit_s.into(),
                2.0,
            );
        }
    }
}

#[test]
fn an_unchanged_message_is_judged_against_the_last_one_that_is_still_sent() {
    // Of every 40 sends, 39 repeat. At 5 Hz that is 19 of 20.
    let left =
        |every, levers| left_after(&mut with_inventory(every), levers, "unchanged-message").1;
    assert!(left(40, "--message-hz inventory=5")[0].contains("95% of 30"));
    assert!(left(40, "--on-change inventory").is_empty());
    // Four of five repeat, but at half the rate only three of five.
    assert_eq!(
        (left(5, "").len(), left(5, "--message-hz inventory=5").len()),
        (1, 0)
    );
}

#[test]
fn aggregation_and_a_lower_rate_follow_arithmetic() {
    let cases = [
        (
            "--coalesce-ms 120",
            1.0 / 3.0,
            (3.0 * 97.0 + 28.0) / 375.0,
            120.0,
        ),
        ("--quorum 4", 0.25, (4.0 * 97.0 + 28.0) / 500.0, 150.0),
        ("--quorum 2 --coalesce-ms 500", 0.5, 222.0 / 250.0, 50.0),
        (
            "--coalesce-ms 500 --max-payload 200",
            0.5,
            222.0 / 250.0,
            500.0,
        ),
    ];
    for (levers, packets, bytes, delay) in cases {
        let answer = whatif(levers, random_97);
        assert_near(&kept(&answer, "pkt_s"), packets, 0.5);
        assert_near(&kept(&answer, "kbit_s"), bytes, 0.5);
        assert_near(&answer["max_added_delay_ms"], delay, 0.1);
    }
    assert_near(
        &kept(&whatif("--send-hz 10", random_97), "kbit_s"),
        222.0 / 250.0,
        0.5,
    );
    assert_near(
        &kept(&whatif("--send-hz 10 --keep-newest", random_97), "kbit_s"),
        0.5,
        0.5,
    );
}

#[test]
fn a_slow_link_delays_and_drops() {
    // 125 bytes take 25 ms at 40 kbit/s, and twice as much arrives as a link of 10 carries.
    assert_near(
        &whatif("--link 40 --server-link 40", random_97)["max_added_delay_ms"],
        25.0,
        0.1,
    );
    let answer = whatif("--link 10 --server-link 10 --buffer 1000", random_97);
    assert_near(
        &list(&answer["hosts"])[0]["queue"]["dropped"],
        300.0 - 7.0,
        1.0,
    );
}

#[test]
fn payload_levers_really_run() {
    let repeating =
        |tick: u32, _: &mut _| noise(&mut fastrand::Rng::with_seed((tick / 2).into()), 97..98);
    assert_near(
        &kept(&whatif("--drop-repeats", repeating), "pkt_s"),
        0.5,
        0.5,
    );
    // 190 bytes that never change and cannot be packed alone, then 10 that always change.
    let state = |_, random: &mut _| {
        [
            noise(&mut fastrand::Rng::with_seed(0), 190..191),
            noise(random, 10..11),
        ]
        .concat()
    };
    for (method, least, most) in [
        ("lz4", 1.0, 1.0),
        ("deflate", 1.0, 1.0),
        ("code-table", 0.85, 1.0),
        ("dictionary", 0.16, 0.25),
        ("delta", 0.16, 0.25),
        ("snapshot", 0.24, 0.33),
    ] {
        let kept = kept(&whatif(&format!("--compress {method}"), state), "kbit_s")
            .as_f64()
            .unwrap();
        assert!((least..=most).contains(&kept), "{method} keeps {kept}");
    }
    let sealed = whatif("--compress dictionary", random_97);
    assert!(
        sealed["saving_kbit_s"].is_null()
            && sealed["links"][0]["not_measured"]
                .as_str()
                .unwrap()
                .contains("encrypted")
    );
}

#[test]
fn senseless_levers_are_refused() {
    let desk = Desk::with_match();
    for lever in [
        "--coalesce-ms 0",
        "--coalesce-ms -1",
        "--coalesce-ms nan",
        "--quorum 1",
        "--send-hz 1e9",
        "--link 0",
        "--players 0",
        "--max-payload 1",
        "--link 9 --buffer 0",
    ] {
        desk.run(&format!("whatif match.pcapng {lever}"))
            .assert_refused("must");
    }
}

#[test]
fn the_byte_map_shows_counters_padding_and_long_names() {
    let map = |analysis: &wiregrove::analysis::Analysis| {
        ByteMap::of(analysis, typical_links(analysis)[0], None).unwrap()
    };
    assert_eq!(
        map(&recorded("openarena_clean.pcapng")).runs(ByteKind::Counter),
        [(0, 1)]
    );
    assert_eq!(
        map(&recorded("websocket_before.pcap")).strings[0]
            .text
            .as_deref(),
        Some("RotationalVelocity")
    );
    let mut game = Match::new(1);
    game.stream(server(), player(1), 20.0, 0.0..30.0, |tick, random| {
        [
            &[0, 9, tick as u8, 0, (tick / 100) as u8 + 1][..],
            &noise(random, 1..2),
            b"\0grenade\0",
        ]
        .concat()
    });
    let letters: String = map(&analyse(&game.pcap(), ""))
        .offsets
        .iter()
        .map(|offset| offset.kind.letter())
        .collect();
    assert_eq!(letters, "0=+0-#0TTTTTTT0");
}

#[test]
fn compare_shows_the_fall_and_gates_the_rise() {
    let (desk, before, after) = (
        Desk::new(),
        recording("websocket_before.pcap"),
        recording("websocket_after.pcap"),
    );
    let fall = desk.run_with("compare --max-increase 5 --format json", &[&before, &after]);
    assert_eq!(fall.status, 0);
    assert_near(&fall.json()["links"][0]["before"]["kbit_s"], 310.0, 3.0);
    assert_near(&fall.json()["links"][0]["after"]["kbit_s"], 175.0, 3.0);
    assert!(
        list(&fall.json()["fixed"])
            .iter()
            .any(|it| it["rule"] == "high-packet-rate")
    );
    desk.run_with("report -o after.json", &[&after]);
    assert_eq!(
        desk.run_with("compare --max-increase 5 after.json", &[&before])
            .status,
        1
    );
}

#[test]
fn compare_pairs_players_whatever_their_addresses() {
    let (desk, mut other) = (Desk::with_match(), Match::new(2));
    other
        .plays(at("10.9.0.9:1111"), at("10.9.0.5:8000"), 0.0..25.0)
        .plays(at("10.9.0.7:2222"), at("10.9.0.5:8000"), 3.0..25.0);
    desk.put("other.pcapng", other.pcap());
    let comparison = desk
        .run("compare match.pcapng other.pcapng --format json")
        .json();
    assert_eq!(
        list(&comparison["links"])
            .iter()
            .filter(|pair| pair["change_percent"]
                .as_f64()
                .is_some_and(|change| change.abs() < 2.0))
            .count(),
        4
    );
}

#[test]
fn a_version_1_report_still_compares() {
    let files = ["tests/stored/report-v1.json", "samples/openarena.pcap"]
        .map(|file| in_project(file).display().to_string());
    let comparison = Desk::new()
        .run_with(
            "compare --max-increase 0 --format json",
            &[&files[0], &files[1]],
        )
        .json();
    assert_eq!(
        (
            comparison["change_percent"].as_f64(),
            list(&comparison["links"]).len()
        ),
        (Some(0.0), 2)
    );
}

#[test]
fn projection_fits_the_growth_and_prices_it() {
    let desk = Desk::new();
    for players in [2, 4] {
        let mut game = Match::new(1);
        for number in 1..=players {
            game.stream(player(number), server(), 10.0, 0.0..100.0, |_, random| {
                noise(random, 22..23)
            });
            game.stream(server(), player(number), 10.0, 0.01..100.0, |_, random| {
                noise(
                    random,
                    97 + 50 * usize::from(players)..98 + 50 * usize::from(players),
                )
            });
        }
        desk.put(&format!("{players}.pcapng"), game.pcap());
    }
    // A client gets 10 kbit/s, and 4 more for each player.
    let fitted = desk
        .run("project 2.pcapng 4.pcapng --players 16 --concurrent 100 --price 0.1 --format json")
        .json();
    assert_near(&fitted["chosen"]["server_up"], 16.0 * 74.0, 0.2);
    assert_near(&fitted["chosen"]["peer_each_way"], 15.0 * 4.0, 0.2);
    assert_near(
        &fitted["monthly_bill"],
        74.0 * 0.000_45 * 730.0 * 100.0 * 0.1,
        0.2,
    );
    assert_near(
        &desk.run("whatif 2.pcapng --players 8 --format json").json()["after"]["kbit_s"],
        8.0 * (18.0 + 4.0),
        0.2,
    );
}

#[test]
fn a_player_who_reconnects_counts_once() {
    let (desk, mut game) = (Desk::with_match(), Match::new(1));
    game.plays(player(1), server(), 0.0..40.0)
        .plays(player(2), server(), 0.1..20.0)
        .plays(at("10.0.0.12:50999"), server(), 23.0..40.0);
    desk.put("again.pcapng", game.pcap());
    assert_eq!(
        desk.run("compare match.pcapng again.pcapng --max-increase 2")
            .status,
        0
    );
    // 15 packets of 227.5 IP bytes.
    assert_near(
        &desk.run("project again.pcapng --format json").json()["chosen"]["client_down"],
        27.3,
        1.5,
    );
}

#[test]
fn more_players_change_the_verdict() {
    let desk = Desk::with_match();
    for (players, verdict) in [(3, "pass"), (4, "inconclusive"), (64, "fail")] {
        let words = format!("whatif match.pcapng --server-up 200 --players {players}");
        assert_eq!(
            desk.run(&format!("{words} --format json")).json()["verdict"],
            verdict
        );
        assert!(desk.run(&words).out.starts_with(&verdict.to_uppercase()));
    }
}

#[test]
fn a_fragmented_datagram_is_replayed_as_one_message() {
    let (desk, mut game) = (Desk::new(), Match::new(1));
    (0..600).for_each(|tick| {
        _ = game
            .udp(
                f64::from(tick) / 20.0,
                server(),
                player(1),
                &[tick as u8; 2000],
            )
            .fragment_last(1480)
    });
    desk.put("match.pcapng", game.pcap());
    let answer = desk
        .run("whatif match.pcapng --send-hz 5 --keep-newest --format json")
        .json();
    ["kbit_s", "pkt_s"]
        .into_iter()
        .for_each(|key| assert_near(&kept(&answer, key), 0.25, 1.0));
}

#[test]
fn a_message_in_fragments_is_dropped_with_its_fragments() {
    let (desk, mut game) = (Desk::new(), Match::new(1));
    let position = |_, random: &mut _| [vec![1], noise(random, 96..97)].concat();
    game.stream(server(), player(1), 10.0, 0.0..60.0, position);
    game.udp(0.01, player(1), server(), &[1; 9]);
    for tick in 0..599 {
        let inventory = [vec![2], noise(&mut game.random, 1999..2000)].concat();
        let time = 0.05 + f64::from(tick) / 10.0;
        game.udp(time, server(), player(1), &inventory)
            .fragment_last(1480);
    }
    desk.put("match.pcapng", game.pcap());
    desk.put("ours.toml", INVENTORY);
    let outcome =
        desk.run("whatif match.pcapng --profile ours.toml --drop-message inventory --format json");
    // Ten positions of 125 IP bytes a second are left.
    assert_near(&outcome.json()["after"]["kbit_s"], 10.0, 1.0);
    assert_eq!(outcome.status, 0);
}
