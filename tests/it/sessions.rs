//! Sessions, joins, endings and the one total, against matches whose truth is known.

use std::net::SocketAddr;

use fastrand::Rng;
use serde_json::{Value, json};
use wiregrove::base::progress::Progress;
use wiregrove::headers::Tcp;

use crate::support::*;
use wiregrove::capture::ConnectionEvent;

fn endings(report: &Value) -> Value {
    let sessions = list(&report["sessions"]).iter();
    sessions
        .map(|it| json!([it["ending"], it["ended_by"]]))
        .collect()
}

fn said(report: &Value, rule: &str) -> String {
    findings(report, rule)
        .iter()
        .map(|it| it["message"].as_str().unwrap())
        .collect()
}

fn state(_: u32, random: &mut Rng) -> Vec<u8> {
    noise(random, 150..250)
}

fn input(_: u32, random: &mut Rng) -> Vec<u8> {
    noise(random, 60..80)
}

/// A hello, and then 1,228 IP bytes a piece, `window` pieces a round trip. Returns when the last piece was sent.
fn download(
    game: &mut Match,
    who: SocketAddr,
    start: f64,
    [pieces, window]: [u32; 2],
    round_trip: f64,
) -> f64 {
    game.udp(start, who, server(), b"hello");
    let mut time = start + 0.05;
    for piece in 0..pieces {
        time += if piece % window == 0 {
            round_trip
        } else {
            0.0002
        };
        let body = noise(&mut game.random, 1200..1201);
        game.udp(time, server(), who, &body)
            .udp(time + 0.004, who, server(), &piece.to_be_bytes());
    }
    time
}

/// Ticks of `bytes`, cut into packets.
fn ticks(
    game: &mut Match,
    who: SocketAddr,
    hz: f64,
    seconds: std::ops::Range<f64>,
    bytes: impl Fn(f64) -> usize,
) {
    for tick in (seconds.start * hz) as u32 + 1..(seconds.end * hz) as u32 {
        let time = f64::from(tick) / hz;
        let body = noise(
            &mut game.random,
            bytes(time) * 9 / 10..bytes(time) * 11 / 10,
        );
        for (part, at) in body.chunks(1200).zip(0..) {
            game.udp(time + f64::from(at) * 0.0001, server(), who, part);
        }
    }
}

#[test]
fn random_playtests_give_their_true_sessions_and_total() {
    for seed in 0..24 {
        let (mut game, mut random) = (Match::new(seed), Rng::with_seed(seed));
        let (hz, calm) = (
            [2.0, 10.0, 20.0, 30.0][seed as usize % 4],
            random.usize(150..700),
        );
        let level = [random.u32(80..300), random.u32(6..40)];
        let fight_start = random.f64() * 20.0;
        let fight = fight_start..fight_start + 9.0;
        let (mut truth, mut plays) = (Vec::new(), Vec::new());
        for number in 1..=3 {
            let who = match seed % 3 {
                0 => SocketAddr::from(([10, 0, 0, 99], 40_000 + u16::from(number))),
                _ => player(number),
            };
            let start = f64::from(number - 1) * (3.0 + 2.0 * random.f64());
            let joined = download(&mut game, who, start, level, 0.01 + 0.07 * random.f64());
            let ending =
                ["open", "silent", "timeout"][if number == 3 { random.usize(..3) } else { 0 }];
            let end = if ending == "open" { 45.0 } else { 30.0 };
            let gives_up = end + if ending == "timeout" { 8.0 } else { 0.0 };
            ticks(&mut game, who, hz, joined + 0.02..gives_up, |time| {
                calm * if fight.contains(&time) { 5 } else { 1 }
            });
            game.stream(who, server(), hz.min(15.0), joined + 0.02..end, input);
            truth.push((who.port(), joined, end, ending));
            plays.push((who.port(), joined + 0.01..end));
        }
        let report = json(&game.pcap(), "[budget]\nplayer_down = 100000");
        assert_eq!(list(&report["sessions"]).len(), 3, "seed {seed}");
        for (session, (port, joined, end, ending)) in list(&report["sessions"]).iter().zip(truth) {
            let is_near =
                |key: &str, value: f64| (session[key].as_f64().unwrap() - value).abs() < 1.1;
            assert!(
                session["port"] == port && session["ending"] == ending,
                "seed {seed}: {session}"
            );
            assert!(
                is_near("play_s", joined) && is_near("end_s", end),
                "seed {seed}: {session}"
            );
            assert_near(&session["join_bytes"], f64::from(level[0]) * 1228.0, 5.0);
            assert_eq!(session["join_bound"], "window", "seed {seed}");
        }
        let is_play = |(time, frame): &&(i64, Vec<u8>)| {
            let ports = [34, 36].map(|at| u16::from_be_bytes([frame[at], frame[at + 1]]));
            plays
                .iter()
                .any(|(port, play)| ports.contains(port) && play.contains(&(*time as f64 / 1e9)))
        };
        let bytes: usize = game
            .frames
            .iter()
            .filter(is_play)
            .map(|it| it.1.len() - 14)
            .sum();
        let first = plays.iter().map(|it| it.1.start).fold(f64::MAX, f64::min);
        assert_near(
            &report["play"]["kbit_s"],
            bytes as f64 / 125.0 / (45.0 - first),
            3.0,
        );
        assert_eq!(report["play"]["players"], 3, "seed {seed}");
    }
}

#[test]
fn a_fight_and_the_start_of_a_capture_are_never_excused() {
    let profile = "[budget]\nplayer_down = 200";
    for (start, input_hz) in [(0.0, 15.0), (3.0, 15.0), (3.0, 30.0)] {
        let mut game = Match::clean(1);
        ticks(&mut game, player(3), 20.0, start..40.0, |time| {
            if time < 12.0 { 3000 } else { 300 }
        });
        game.stream(player(3), server(), input_hz, start..12.0, input)
            .stream(player(3), server(), 15.0, 12.0..40.0, input);
        assert_eq!(
            json(&game.pcap(), profile)["verdict"],
            "fail",
            "{start} {input_hz}"
        );
    }
    let mut game = Match::new(1);
    game.stream(server(), player(1), 400.0, 0.0..6.0, |_, random| {
        noise(random, 1200..1201)
    })
    .plays(player(1), server(), 6.0..40.0);
    let report = json(&game.pcap(), profile);
    assert!(
        report["doubts"][0]["kind"] == "ambiguous" && report["sessions"][0]["join_bytes"].is_null()
    );
    assert_eq!(
        json(&game.pcap(), &format!("{profile}\njoin_seconds = 0"))["verdict"],
        "fail"
    );
}

#[test]
fn every_command_shows_the_same_total_however_often_players_reconnect() {
    // 20 packets of 300 IP bytes and 10 of 100 are 56 kbit/s. Each of two players has four sessions.
    let mut game = Match::new(1);
    for (number, round) in (1..=2).flat_map(|number| (0..4).map(move |round| (number, round))) {
        let who = SocketAddr::new(player(number).ip(), 40_000 + round);
        let joined = download(&mut game, who, f64::from(round) * 15.0, [100, 50], 0.01) + 0.01;
        let end = f64::from(round) * 15.0 + 14.0;
        game.stream(server(), who, 20.0, joined..end, |_, random| {
            noise(random, 272..273)
        })
        .stream(who, server(), 10.0, joined..end, |_, random| {
            noise(random, 72..73)
        });
    }
    let desk = Desk::new();
    desk.put("a.pcapng", game.pcap());
    let run = |words: &str| desk.run(&format!("{words} --format json")).json();
    let report = run("report a.pcapng");
    assert_eq!(
        (list(&report["sessions"]).len(), &report["play"]["players"]),
        (8, &json!(2))
    );
    let total = report["play"]["kbit_s"].as_f64().unwrap();
    assert_near(&json!(total), 112.0, 1.0);
    let messages = run("messages a.pcapng");
    let rows: f64 = list(&messages["messages"])
        .iter()
        .map(|it| it["kbit_s"].as_f64().unwrap())
        .sum();
    let (whatif, compared) = (
        run("whatif a.pcapng --coalesce-ms 1"),
        run("compare a.pcapng a.pcapng"),
    );
    for figure in [
        &json!(rows),
        &whatif["before"]["kbit_s"],
        &run("plan a.pcapng")["before"]["kbit_s"],
        &compared["after"]["kbit_s"],
    ] {
        assert_near(figure, total, 0.01);
    }
    for way in list(&report["hosts"])
        .iter()
        .flat_map(|it| [&it["game"]["out"], &it["game"]["in"]])
    {
        assert!(
            way["kbit_s"].as_f64() <= way["peak_kbit_s"].as_f64(),
            "{way}"
        );
    }
}

#[test]
fn a_new_port_is_the_same_session_and_a_second_socket_too() {
    let (mut game, moved) = (Match::clean(1), SocketAddr::new(player(3).ip(), 61_000));
    let fixed = |_, random: &mut Rng| noise(random, 70..71);
    game.stream(player(3), server(), 15.0, 2.0..20.0, fixed)
        .stream(server(), player(3), 15.0, 2.03..20.0, state);
    game.stream(moved, server(), 15.0, 20.0..40.0, fixed)
        .stream(server(), moved, 15.0, 20.03..40.0, state);
    game.plays(
        SocketAddr::new(player(1).ip(), 40_000),
        at("10.0.0.1:7778"),
        1.0..40.0,
    );
    let open = json!(["open", null]);
    assert_eq!(endings(&game.json()), json!([open, open, open]));
}

#[test]
fn a_server_that_stops_drops_all_together_but_the_end_of_a_playtest_is_no_fault() {
    let stops_at = |end: f64| {
        let mut game = Match::new(1);
        for number in 1..=3 {
            game.stream(player(number), server(), 15.0, 0.0..40.0, input)
                .stream(server(), player(number), 15.0, 0.03..end, state);
        }
        game.json()
    };
    let (crash, timeout) = (stops_at(25.0), json!(["timeout", "server"]));
    assert_eq!(endings(&crash), json!([timeout, timeout, timeout]));
    assert!(said(&crash, "disconnected").contains("Everybody was dropped together, 3 players"));
    assert_eq!(crash["incidents"][0]["kinds"], json!(["disconnect"]));
    assert_eq!(said(&stops_at(37.5), "disconnected"), "");
}

#[test]
fn a_server_that_stops_acknowledging_is_told_of() {
    // QuakeWorld's header: a number, and the last one heard. The server hears nothing new from 20 s on.
    let mut game = Match::clean(1);
    let packet = |number: u32, ack: u32, random: &mut Rng| {
        [
            [number + 99, ack + 99].map(u32::to_le_bytes).concat(),
            noise(random, 80..120),
        ]
        .concat()
    };
    game.stream(player(3), server(), 15.0, 0.5..34.0, |tick, random| {
        packet(tick + 1, tick.min(440), random)
    })
    .stream(server(), player(3), 15.0, 0.52..30.0, |tick, random| {
        packet(tick + 1, tick.min(292) + 1, random)
    });
    let words = said(&game.json(), "disconnected");
    assert!(words.contains("stopped acknowledging at 0:19.9"), "{words}");
}

#[test]
fn a_closed_port_and_an_answer_to_another_port_are_told_apart() {
    let mut game = Match::clean(1);
    game.plays(player(3), server(), 1.0..20.0).stream(
        server(),
        player(3),
        15.0,
        20.03..25.0,
        state,
    );
    let quoted = game.frames.last().unwrap().1[14..42].to_vec();
    let builder = etherparse::PacketBuilder::ethernet2([2; 6], [4; 6]).ipv4(
        [10, 0, 0, 13],
        [10, 0, 0, 1],
        64,
    );
    let mut error = Vec::new();
    builder
        .icmpv4_raw(3, 3, [0; 4])
        .write(&mut error, &quoted)
        .unwrap();
    game.frames.push((20_040_000_000, error));
    game.stream(at("10.0.0.14:61000"), server(), 15.0, 5.0..40.0, input)
        .stream(server(), at("10.0.0.14:4000"), 15.0, 5.03..40.0, state);
    let report = game.json();
    assert_eq!(
        list(&endings(&report))[2..],
        [json!(["closed", "player"]), json!(["unanswered", null])]
    );
    assert_eq!(report["sessions"][2]["reason"], "port unreachable");
    assert!(said(&report, "failed-connection").contains("NAT") && report["play"]["players"] == 3);
}

fn websocket_match() -> Match {
    let mut game = Match::new(1);
    for (number, end) in [(1, 30), (2, 15), (3, 20)] {
        let frame = |random: &mut Rng| [vec![0x82, 60], noise(random, 60..61)].concat();
        let mut messages = vec![
            (
                0.1,
                0,
                b"GET / HTTP/1.1\r\nSec-WebSocket-Key: a\r\n\r\n".to_vec(),
            ),
            (0.11, 1, b"HTTP/1.1 101 OK\r\n\r\n".to_vec()),
        ];
        for (tick, side) in (2..end * 10).flat_map(|tick| [(tick, 0), (tick, 1)]) {
            messages.push((
                f64::from(tick) / 10.0 + side as f64 * 0.03,
                side,
                frame(&mut game.random),
            ));
        }
        messages.extend((number == 2).then(|| {
            (
                15.0,
                1,
                [&[0x88, 12, 0x0f, 0xa1][..], b"bye, alice"].concat(),
            )
        }));
        game.connection([player(number), server()], messages);
    }
    game.tcp(20.0, [player(3), server()], [0, 0], Tcp::RST, &[]);
    game
}

#[test]
fn a_close_code_is_no_fault_and_its_text_is_private() {
    let desk = Desk::new();
    desk.put("a.pcapng", websocket_match().pcap());
    let report = desk.run("report a.pcapng --format json").json();
    assert_eq!(
        endings(&report),
        json!([["open", null], ["closed", "server"], ["closed", "player"]])
    );
    assert_eq!(
        [1, 2].map(|at| &report["sessions"][at]["reason"]),
        ["code 4001", "reset"]
    );
    assert!(findings(&report, "disconnected").len() == 1 && !report.to_string().contains("alice"));
    let private = desk
        .run("report a.pcapng --format json --include-private")
        .json();
    assert_eq!(private["sessions"][1]["reason"], "code 4001: bye, alice");
}

#[test]
fn filters_find_a_session_and_tcp_flags() {
    let study = analyse(&websocket_match().pcap(), "").study.clone();
    let count = |filter| {
        study
            .analyse(None, filter, &Progress::default())
            .unwrap()
            .scope()
            .packet_count()
    };
    assert_eq!(
        [
            "tcp.flags.reset == 1",
            "tcp.flags == 0x12",
            "tcp.flags.syn == 1"
        ]
        .map(count),
        [1, 3, 6]
    );
    // Two for the handshake, two for the upgrade, 148 ticks each way, and the close.
    assert_eq!(count("session == 2"), 301);
}

#[test]
fn limits_on_joining_fail_a_build() {
    let mut game = Match::clean(1);
    let joined = download(&mut game, player(3), 2.0, [160, 8], 0.2);
    game.plays(player(3), server(), joined + 0.1..40.0);
    let desk = Desk::new();
    desk.put("a.pcapng", game.pcap());
    desk.put("running.pcapng", Match::clean(1).pcap());
    // 20 round trips of 0.2 s, and 196.5 kB.
    let limits = ["seconds 3.9", "seconds 4.3", "kb 190", "kb 200"];
    assert_eq!(
        limits.map(|limit| desk
            .run(&format!("report a.pcapng --max-join-{limit}"))
            .status),
        [1, 0, 1, 0]
    );
    assert!(
        desk.run("report a.pcapng --max-join-kb 1")
            .out
            .replace("\n  ", " ")
            .contains("a window of 8 packets")
    );
    assert_eq!(desk.run("report running.pcapng --max-join-kb 1").status, 3);
}

#[test]
fn expected_players_must_play_and_stay() {
    let verdict = |third: &dyn Fn(&mut Match)| {
        let mut game = Match::clean(1);
        third(&mut game);
        json(&game.pcap(), "[expect]\nplayers = 3")["verdict"].clone()
    };
    let ping = |_, random: &mut Rng| noise(random, 8..9);
    assert_eq!(
        verdict(&|game| _ = game.plays(player(3), server(), 10.0..37.0)),
        "pass"
    );
    assert_eq!(
        verdict(&|game| _ = game.plays(player(3), server(), 0.0..20.0)),
        "inconclusive"
    );
    let idles = |game: &mut Match| {
        game.stream(player(3), server(), 1.0, 0.0..40.0, ping)
            .stream(server(), player(3), 1.0, 0.1..40.0, ping);
    };
    assert_eq!(verdict(&idles), "inconclusive");
    let freezes = |game: &mut Match| {
        game.stream(server(), player(3), 15.0, 0.0..40.0, state)
            .stream(player(3), server(), 15.0, 0.0..15.0, input)
            .stream(player(3), server(), 15.0, 23.0..40.0, input);
    };
    assert_eq!(verdict(&freezes), "inconclusive");
}

#[test]
fn a_lag_box_counts_each_packet_once() {
    let (mut game, plain) = (Match::clean(1), Match::clean(1).json());
    for (time, mut frame) in game.frames.clone() {
        frame[22] -= 1;
        game.frames.push((time + 40_000_000, frame));
    }
    assert_eq!(game.json()["play"], plain["play"]);
}

#[test]
fn a_baseline_without_sessions_still_compares_with_its_own_capture() {
    let mut game = Match::clean(1);
    let joined = download(&mut game, player(3), 5.0, [200, 8], 0.02);
    game.plays(player(3), server(), joined + 0.1..20.0).stream(
        server(),
        player(3),
        15.0,
        20.03..28.0,
        state,
    );
    let mut old = game.json();
    old.as_object_mut().unwrap().remove("sessions");
    (old["findings"], old["play"]["kbit_s"]) = (json!([]), json!(1.0));
    let desk = Desk::new();
    desk.put("a.pcapng", game.pcap());
    desk.put("old.json", old.to_string());
    let outcome = desk.run("compare old.json a.pcapng --max-increase 0 --max-peak-increase 0 --fail-on warning --format json");
    assert_eq!(
        (outcome.status, &outcome.json()["change_percent"]),
        (0, &json!(0.0))
    );
}

#[test]
fn a_large_message_early_in_play_is_no_join() {
    let mut game = Match::clean(1);
    game.plays(player(3), server(), 1.0..40.0);
    for (second, piece) in (4..40)
        .step_by(5)
        .flat_map(|second| (0..20).map(move |piece| (second, piece)))
    {
        game.udp(
            f64::from(second) + 0.01 + f64::from(piece) * 0.0001,
            server(),
            player(3),
            &[7; 1200],
        );
    }
    assert!(game.json()["sessions"][2]["join_bound"].is_null());
}

/// Each recording's first packets are its library's handshake, so all of its sessions have a join.
#[test]
fn real_handshakes_are_named() {
    for name in ["dtls", "gns", "netcode", "raknet"] {
        let file = std::fs::read(in_project(&format!("tests/transports/{name}.pcap.gz"))).unwrap();
        let analysis = analyse(&file, "");
        let sessions = &analysis.game().sessions;
        assert_eq!(sessions.len(), 2, "{name}");
        for session in sessions {
            let first = analysis.capture().packets_of(session.links[0][0]).at(0);
            assert!(
                first.event() == Some(ConnectionEvent::Handshake) && session.join.is_some(),
                "{name}"
            );
        }
    }
}

/// A goodbye, as the library's source lays it out, is put after a recording of that library.
#[test]
fn goodbyes_close_a_session_with_their_reasons() {
    let goodbyes: [(&str, &[u8], Option<&str>); 8] = [
        (
            "transports/netcode",
            &[
                0x16, 200, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16,
            ],
            None,
        ),
        (
            "transports/gns",
            &[36, 7, 0, 0x12, 2, b'n', b'o', 0x18, 0xe9, 0x07],
            Some("code 1001"),
        ),
        ("transports/raknet", &[0x84, 0, 1, 0, 0, 0, 8, 0x15], None),
        (
            "transports/dtls",
            &[21, 0xfe, 0xfd, 0, 1, 0, 0, 0, 0, 9, 0, 0, 2, 1, 0],
            None,
        ),
        (
            "engines/godot4",
            &[0, 0, 0x44, 0xff, 0, 0, 0, 0, 0, 42],
            Some("code 42"),
        ),
        ("engines/litenetlib2", &[8, 0, 0, 0, 0, 0, 0, 0, 0], None),
        (
            "engines/lidgren",
            &[135, 0, 0, 24, 0, 2, b'n', b'o'],
            Some("with a message"),
        ),
        ("engines/mirror", &[2, 0, 0, 0, 0, 5], None),
    ];
    for (name, goodbye, reason) in goodbyes {
        let source = analyse(
            &std::fs::read(in_project(&format!("tests/{name}.pcap.gz"))).unwrap(),
            "",
        );
        let (capture, mut game) = (source.capture(), Match::new(1));
        let down = source.game().sessions[0].links[1][0];
        let mut last = 0.0;
        capture.revisit(capture.conversation_of(down), |packet, seen| {
            let ends = if packet.link == down {
                [server(), player(1)]
            } else {
                [player(1), server()]
            };
            last = packet.time as f64 / 1e9;
            game.udp(last, ends[0], ends[1], seen.payload);
        });
        let report = game.udp(last + 0.01, server(), player(1), goodbye).json();
        assert_eq!(endings(&report), json!([["closed", "server"]]), "{name}");
        assert_eq!(report["sessions"][0]["reason"].as_str(), reason, "{name}");
    }
}

#[test]
fn a_level_may_come_after_a_lobby_or_over_tcp_and_may_break_off() {
    let mut game = Match::clean(1);
    let ping = |_, random: &mut Rng| noise(random, 8..9);
    game.stream(player(3), server(), 1.0, 1.0..18.0, ping)
        .stream(server(), player(3), 1.0, 1.1..18.0, ping);
    let joined = download(&mut game, player(3), 18.0, [400, 8], 0.02);
    game.plays(player(3), server(), joined + 0.1..40.0);
    let level = (0..300).map(|piece| (2.0 + f64::from(piece) / 100.0, 1, vec![7; 1400]));
    game.connection([player(4), at("10.0.0.1:7900")], level)
        .plays(player(4), server(), 5.5..40.0);
    download(&mut game, player(5), 10.0, [150, 8], 0.02);
    let report = json(&game.pcap(), "[budget]\nplayer_down = 100");
    let [lobby, tcp, broken] = [2, 3, 4].map(|at| &report["sessions"][at]);
    assert_near(&lobby["join_bytes"], 400.0 * 1228.0, 1.0);
    assert_near(&tcp["join_bytes"], 300.0 * 1440.0, 1.0);
    assert!(
        lobby["join_s"].as_f64() < Some(1.5) && broken["play_s"].is_null(),
        "{lobby} {broken}"
    );
    assert_eq!(
        (&report["verdict"], &report["play"]["players"]),
        (&json!("pass"), &json!(4))
    );
}
