//! Why it was laggy: simulated games on simulated paths, whose truth is known.

mod capped_tcp;
mod headers;
mod path;
mod ticks;

use fastrand::Rng;
use path::{Game, Path, Resending};
use serde_json::Value;
use wiregrove::formats::LinkType;

use crate::support::*;

const ACKED: &str = "[[protocols]]\nname = 'ours'\nports = [7777]\nbyte_order = 'little'\nfields = [
  { name = 'n', offset = 0, width = 2, role = 'sequence' }, { name = 'ack', offset = 2, width = 2, role = 'ack' },
  { name = 'bits', offset = 4, width = 4, role = 'ack-bits' }]";

const FELT: [&str; 8] = [
    "packet-loss",
    "size-dependent-loss",
    "needless-resends",
    "resend-storm",
    "high-latency",
    "saturated-link",
    "stall",
    "tick-drop",
];

fn felt(report: &Value) -> Vec<&'static str> {
    FELT.into_iter()
        .filter(|rule| !findings(report, rule).is_empty())
        .collect()
}

#[track_caller]
fn assert_within(value: &Value, expected: f64, margin: f64) {
    assert!(
        value
            .as_f64()
            .is_some_and(|it| (it - expected).abs() <= margin),
        "{value} for {expected}"
    );
}

fn said(report: &Value, rule: &str) -> String {
    findings(report, rule)[0]["message"]
        .as_str()
        .unwrap()
        .to_owned()
}

/// The number that follows these words.
fn after(text: &str, words: &str) -> f64 {
    let rest = text.split_once(words).unwrap().1;
    rest.split([' ', '%'])
        .next()
        .unwrap()
        .trim_end_matches('.')
        .replace(',', "")
        .parse()
        .unwrap()
}

/// Adds a third player on KCP, whose path or timer sets the rule off, or nearly does.
pub(crate) fn on_kcp(game: &mut Match, rule: &str, fires: bool) {
    let capped = |kbit_s: f64| Path {
        cap_from: Some((15.0, if fires { kbit_s } else { 65.0 })),
        ..Path::default()
    };
    let (path, timeout) = match rule {
        "size-dependent-loss" => (
            Path {
                mtu: if fires { 720 } else { 800 },
                ..Path::default()
            },
            2.0,
        ),
        "needless-resends" => (Path::default(), if fires { 0.03 } else { 0.1 }),
        "resend-storm" => (capped(40.0), 0.3),
        _ => (capped(40.0), 5.0),
    };
    let sizes = if path.mtu < usize::MAX {
        100..750
    } else {
        190..211
    };
    game.frames.extend(
        Game {
            player: 3,
            sizes,
            ..Game::default()
        }
        .kcp(&path, timeout)
        .0
        .frames,
    );
}

#[test]
fn the_range_holds_the_paths_round_trip_and_only_a_proven_one_warns() {
    for seed in 0..40 {
        let mut random = Rng::with_seed(seed);
        let rates = [5.0, 10.0, 20.0, 30.0, 60.0];
        let game = Game {
            seed,
            hz: [0, 1].map(|_| rates[random.usize(..5)]),
            seconds: 20.0,
            ..Game::default()
        };
        let rtt = [1.0, 20.0, 80.0, 160.0, 450.0][random.usize(..5)];
        let report = json(
            &game
                .acked(&Path {
                    rtt_ms: rtt,
                    ..Path::default()
                })
                .0
                .pcap(),
            ACKED,
        );
        let range = &host(&report, ".11")["network_rtt_ms"];
        let [least, most] = [0, 1].map(|at| range[at].as_f64().unwrap());
        assert!(
            least <= rtt && rtt <= most + 0.1,
            "seed {seed}: {range} for {rtt}"
        );
        assert!(
            most - least <= 1000.0 / game.hz[0] + 1000.0 / game.hz[1] + 10.0,
            "seed {seed}: {range}"
        );
        assert_eq!(
            felt(&report),
            if rtt > 400.0 {
                vec!["high-latency"]
            } else {
                vec![]
            },
            "seed {seed}"
        );
        assert!(list(&report["incidents"]).is_empty(), "seed {seed}");
    }
}

#[test]
fn a_path_that_turns_bad_is_slow_but_not_saturated() {
    let path = Path {
        slow: |time| if time > 12.0 { 0.5 } else { 0.0 },
        ..Path::default()
    };
    let report = json(&Game::default().acked(&path).0.pcap(), ACKED);
    assert!(felt(&report).contains(&"high-latency") && !felt(&report).contains(&"saturated-link"));
    assert!(said(&report, "high-latency").contains("from 0:12 to the end"));
    assert!(list(&report["incidents"]).last().unwrap()["end_s"].as_f64() > Some(39.0));
}

#[test]
fn spells_that_recur_are_all_listed_with_their_period() {
    let path = Path {
        slow: |time| if time % 20.0 > 16.0 { 0.35 } else { 0.0 },
        ..Path::default()
    };
    let report = json(
        &Game {
            seconds: 110.0,
            ..Game::default()
        }
        .acked(&path)
        .0
        .pcap(),
        ACKED,
    );
    let incidents = list(&report["incidents"]);
    assert_eq!(incidents.len(), 5);
    for (incident, start) in incidents.iter().zip([16.0, 36.0, 56.0, 76.0, 96.0]) {
        assert_within(&incident["start_s"], start, 0.5);
        assert_within(&incident["period_s"], 20.0, 0.2);
    }
}

#[test]
fn a_saturated_link_says_what_it_carries_from_either_end() {
    for (seed, cap, is_at_player) in [
        (1, 32.0, false),
        (2, 44.0, false),
        (3, 32.0, true),
        (4, 20.0, true),
    ] {
        // 30 packets a second of 200 + 8 + 28 bytes are 56.6 kbit/s.
        let game = Game {
            seed,
            is_at_player,
            ..Game::default()
        };
        let report = json(
            &game
                .acked(&Path {
                    cap_from: Some((10.0, cap)),
                    ..Path::default()
                })
                .0
                .pcap(),
            ACKED,
        );
        let message = said(&report, "saturated-link");
        assert!(message.starts_with("Server to Player 1"), "{message}");
        assert!(
            (after(&message, ": ") / 56.6 - 1.0).abs() < 0.1,
            "{message}"
        );
        assert!(
            (after(&message, "about ") / cap - 1.0).abs() < 0.1,
            "{message} for {cap}"
        );
    }
}

#[test]
fn ack_bits_count_the_downloads_loss_at_the_server() {
    for seed in 0..12 {
        let game = Game {
            seed,
            hz: [[30.0, 30.0], [60.0, 10.0], [20.0, 60.0]][seed as usize % 3],
            bits_start_at_ack: seed % 2 == 1,
            ..Game::default()
        };
        let (capture, lost) = game.acked(&Path {
            loss: [0.01, 0.05, 0.2][seed as usize / 4],
            ..Path::default()
        });
        for profile in [ACKED, ""] {
            let report = json(&capture.pcap(), profile);
            let counted = link(&report, ".1", ".11")["lost_later"].as_u64();
            assert_eq!(
                counted,
                Some(lost),
                "seed {seed}, declared: {}",
                !profile.is_empty()
            );
            assert!(findings(&report, "size-dependent-loss").is_empty());
        }
    }
}

#[test]
fn the_size_at_which_packets_vanish_is_named() {
    let game = Game {
        sizes: 100..1200,
        ..Game::default()
    };
    let report = json(
        &game
            .acked(&Path {
                mtu: 1000,
                loss: 0.02,
                ..Path::default()
            })
            .0
            .pcap(),
        ACKED,
    );
    let size = after(&said(&report, "size-dependent-loss"), "payloads of ");
    assert!((995.0..1010.0).contains(&size), "{size}");
}

#[test]
fn a_resend_is_needless_exactly_if_an_earlier_copy_arrived() {
    for seed in 0..12 {
        let (timeout, loss) = (
            [0.03, 0.1, 0.3][seed as usize % 3],
            [0.0, 0.08][seed as usize / 6],
        );
        let (capture, truth) = Game {
            seed,
            ..Game::default()
        }
        .kcp(
            &Path {
                rtt_ms: 120.0,
                loss,
                ..Path::default()
            },
            timeout,
        );
        let (
            report,
            Resending {
                resent,
                needless,
                longest_wait,
            },
        ) = (capture.json(), truth);
        let down = link(&report, ".1", ".11");
        assert_eq!(
            (down["resent"].as_u64(), down["needless_resends"].as_u64()),
            (Some(resent), Some(needless)),
            "seed {seed}"
        );
        assert_within(&down["longest_wait_s"], longest_wait, 0.001);
        assert_eq!(
            felt(&report).contains(&"packet-loss"),
            loss > 0.0,
            "seed {seed}"
        );
        assert_eq!(
            felt(&report).contains(&"needless-resends"),
            timeout < 0.12,
            "seed {seed}"
        );
        assert!(!felt(&report).contains(&"resend-storm"), "seed {seed}");
    }
}

#[test]
fn an_outage_is_a_stall_though_the_sender_is_slow_to_resume() {
    let mut game = Match::new(1);
    game.stream(player(1), server(), 20.0, 0.0..40.0, |_, random| {
        noise(random, 60..80)
    });
    for seconds in [0.01..12.0, 17.0..17.01, 17.45..17.46, 17.9..40.0] {
        game.stream(server(), player(1), 25.0, seconds, |_, random| {
            noise(random, 150..250)
        });
    }
    let report = game.json();
    assert_within(&findings(&report, "stall")[0]["measured"], 5000.0, 50.0);
    assert_within(&report["incidents"][0]["end_s"], 17.7, 0.3);
}

#[test]
fn keep_alives_without_state_are_an_incident() {
    let mut game = Match::new(1);
    game.stream(player(1), server(), 20.0, 0.0..90.0, |_, random| {
        noise(random, 60..80)
    })
    .stream(server(), player(1), 20.0, 0.01..30.0, |_, random| {
        noise(random, 150..250)
    })
    .stream(server(), player(1), 1.0, 30.0..60.0, |_, random| {
        noise(random, 8..9)
    })
    .stream(server(), player(1), 20.0, 60.0..90.0, |_, random| {
        noise(random, 150..250)
    });
    let report = game.json();
    let incident = &list(&report["incidents"])[0];
    assert!(
        incident["message"]
            .as_str()
            .unwrap()
            .contains("keep-alives")
    );
    assert_within(&incident["start_s"], 30.0, 2.5);
    assert_within(&incident["end_s"], 60.0, 2.5);
}

#[test]
fn only_steady_growth_without_new_players_is_a_leak() {
    type Size = fn(f64) -> f64;
    let shapes: [(Size, u8, bool); 5] = [
        (|time| 200.0 + time / 5.0, 1, true),
        (|_| 200.0, 1, false),
        (|time| if time < 250.0 { 200.0 } else { 300.0 }, 1, false),
        (|time| 250.0 + 50.0 * (time / 40.0).sin(), 1, false),
        (|time| 200.0 + 12.0 * (time / 40.0).floor(), 10, false),
    ];
    for (at, (size, players, is_leak)) in shapes.into_iter().enumerate() {
        let mut game = Match::new(1);
        for number in 0..players {
            let start = 40.0 * f64::from(number);
            game.stream(
                player(number + 1),
                server(),
                5.0,
                start..400.0,
                |_, random| noise(random, 60..80),
            );
            game.stream(
                server(),
                player(number + 1),
                10.0,
                start + 0.01..400.0,
                |tick, random| {
                    let len = size(start + f64::from(tick) / 10.0) as usize;
                    noise(random, len - 20..len + 20)
                },
            );
        }
        let report = game.json();
        let found = findings(&report, "growing-traffic");
        assert_eq!(found.len(), usize::from(is_leak), "shape {at}");
        // From 228 IP bytes a packet to 308.
        found
            .iter()
            .for_each(|it| assert_within(&it["measured"], 35.0, 2.0));
    }
}

/// Both ends of a match with 30 ms each way. `outside` is the player as the server sees it, and `clock` the player's.
fn joined(outside: fn(f64) -> u16, clock: fn(f64) -> f64) -> Value {
    let (mut at_server, mut at_player) = (Match::new(1), Match::new(1));
    for tick in 0..1200 {
        let (time, mut random) = (f64::from(tick) / 20.0, Rng::with_seed(tick as u64));
        let public = std::net::SocketAddr::from(([203, 0, 113, 9], outside(time)));
        let (up, down) = (noise(&mut random, 60..80), noise(&mut random, 150..250));
        at_player.udp(clock(time), player(1), server(), &up).udp(
            clock(time + 0.062),
            server(),
            player(1),
            &down,
        );
        at_server.udp(time + 0.03, public, server(), &up).udp(
            time + 0.032,
            server(),
            public,
            &down,
        );
    }
    let desk = Desk::new();
    desk.put("server.pcapng", at_server.pcap());
    // In the order of capture, whatever the clock said.
    let mut frames: Vec<_> = at_player.frames.into_iter().enumerate().collect();
    frames.sort_by_key(|(at, _)| at / 2 * 50 + at % 2 * 62);
    let frames: Vec<_> = frames.into_iter().map(|it| it.1).collect();
    desk.put(
        "player.pcapng",
        pcapng(LinkType::ETHERNET, &frames, usize::MAX),
    );
    desk.run("join server.pcapng player.pcapng --format json")
        .json()
}

#[test]
fn join_follows_a_new_port_and_a_clock_that_steps() {
    let reports = [
        joined(
            |time| if time < 35.0 { 40_000 } else { 40_777 },
            |time| time + 3.0,
        ),
        joined(
            |_| 40_000,
            |time| time + if time < 25.0 { 3.0 } else { 3.2 },
        ),
        joined(
            |_| 40_000,
            |time| time + if time < 25.0 { 3.0 } else { 2.99 },
        ),
        joined(
            |time| if time < 40.0 { 40_000 } else { 40_777 },
            |time| time + if time < 50.0 { 3.0 } else { 3.2 },
        ),
        joined(
            |_| 40_000,
            |time| time + if time < 30.0 { 0.0 } else { 3600.0 },
        ),
        joined(
            |_| 40_000,
            |time| time + if time < 25.0 { 3.0 } else { 1.0 },
        ),
    ];
    for (at, report) in reports.iter().enumerate() {
        let links = list(&report["links"]);
        assert_eq!(
            links
                .iter()
                .map(|it| it["sent"].as_u64().unwrap())
                .sum::<u64>(),
            2400,
            "{at}"
        );
        for link in links {
            assert_eq!(link["lost"], 0, "{at}");
            assert_within(&link["least_delay_ms"], 30.0, 0.5);
            assert_within(&link["delay_ms"], 30.0, 0.5);
        }
    }
    let notes = reports[5]["notes"].to_string();
    assert!(
        notes.contains("set back by 2") && !notes.contains("stepped"),
        "{notes}"
    );
}

#[test]
fn an_inferred_round_trip_is_right_however_slow() {
    for (rtt_ms, hz) in [
        (600.0, [30.0, 20.0]),
        (1200.0, [30.0; 2]),
        (2400.0, [60.0, 30.0]),
    ] {
        let path = Path {
            rtt_ms,
            ..Path::default()
        };
        let report = Game {
            hz,
            ..Game::default()
        }
        .acked(&path)
        .0
        .json();
        assert_within(&host(&report, ".11")["rtt_ms"], rtt_ms + 40.0, 40.0);
        assert_eq!(felt(&report), ["high-latency"], "{rtt_ms}");
    }
}

#[test]
fn a_queue_on_the_lighter_way_back_is_blamed_on_that_way() {
    // The player gets less than it sends. 20 packets a second of 15 + 8 + 28 bytes are 8.2 kbit/s.
    for is_at_player in [false, true] {
        let game = Game {
            hz: [20.0, 60.0],
            sizes: 10..21,
            is_at_player,
            ..Game::default()
        };
        let path = Path {
            cap_from: Some((15.0, 7.6)),
            ..Path::default()
        };
        let report = json(&game.acked(&path).0.pcap(), ACKED);
        let sender = host(&report, ".1")["name"].as_str().unwrap();
        assert!(
            said(&report, "saturated-link").starts_with(sender),
            "{is_at_player}"
        );
    }
}

#[test]
fn a_tcp_player_who_comes_back_after_an_outage_was_never_disconnected() {
    let sends = |hz: u32, silence: std::ops::Range<f64>, side: usize, len: usize| {
        let times = (1..40 * hz).map(move |tick| f64::from(tick) / f64::from(hz));
        times
            .filter(move |time| !silence.contains(time))
            .map(move |time| (time, side, vec![7; len]))
    };
    let mut game = Match::new(1);
    game.connection(
        [player(1), server()],
        sends(20, 18.0..27.0, 0, 60).chain(sends(25, 22.0..27.0, 1, 300)),
    );
    assert!(findings(&game.json(), "disconnected").is_empty());
}
