//! Each transport, against real implementations and against headers built from its specification.

use serde_json::Value;
use wiregrove::headers::Tcp;

use crate::support::*;

/// A header for a datagram's number and the last number received, with room for 60 bytes after it.
type Header = fn(bool, u32, u32) -> Vec<u8>;

/// The player's datagrams 100, 200 and 300 are lost, and 150 comes after 151. It answers 60 ms after the server sends.
fn exchange(header: Header) -> Match {
    let mut game = Match::new(1);
    for tick in 1..400 {
        let (time, body) = (f64::from(tick) / 10.0, noise(&mut game.random, 60..61));
        game.udp(
            time,
            server(),
            player(1),
            &[header(false, tick, tick - 1), body].concat(),
        );
        if tick % 100 != 0 {
            let body = noise(&mut game.random, 60..61);
            game.udp(
                time + if tick == 150 { 0.17 } else { 0.06 },
                player(1),
                server(),
                &[header(true, tick, tick), body].concat(),
            );
        }
    }
    game
}

fn quakeworld(_: bool, number: u32, ack: u32) -> Vec<u8> {
    [number | u32::from(number.is_multiple_of(7)) << 31, ack]
        .map(u32::to_le_bytes)
        .concat()
}

const HEADERS: [(&str, Header); 7] = [
    ("quakeworld", quakeworld),
    ("quake3", |is_client, number, _| {
        [
            &number.to_le_bytes()[..],
            if is_client { &[0x39, 0x30] } else { &[] },
        ]
        .concat()
    }),
    ("netcode", |_, number, _| {
        if number < 256 {
            vec![0x15, number as u8]
        } else {
            vec![0x25, number as u8, (number >> 8) as u8]
        }
    }),
    ("gns", |is_client, number, _| {
        [
            &[0x80, is_client.into(), 9, 9, 9][..],
            &(number as u16).wrapping_add(65_400).to_le_bytes(),
        ]
        .concat()
    }),
    ("dtls", |_, number, _| {
        [
            &[23, 0xfe, 0xfd, 0, 1, 0, 0][..],
            &number.to_be_bytes(),
            &[0, 60],
        ]
        .concat()
    }),
    ("rtp", |is_client, number, _| {
        [
            &[0x80, 111][..],
            &(number as u16).to_be_bytes(),
            &(number * 960).to_be_bytes(),
            &[is_client.into(); 4],
        ]
        .concat()
    }),
    ("raknet", |_, number, _| {
        [
            &[0x84][..],
            &number.to_le_bytes()[..3],
            &[0],
            &480_u16.to_be_bytes(),
        ]
        .concat()
    }),
];

/// A match for each of them.
pub(crate) fn built_matches() -> impl Iterator<Item = Match> {
    HEADERS.into_iter().map(|(_, header)| exchange(header))
}

#[test]
fn numbered_headers_give_loss_and_reordering() {
    for (name, header) in HEADERS {
        let report = exchange(header).json();
        let (up, down) = (link(&report, ".11", ".1"), link(&report, ".1", ".11"));
        assert_eq!(up["protocol"], name);
        assert_eq!(
            [&up["lost"], &up["reordered"], &down["lost"]],
            [3, 1, 0],
            "{name}"
        );
    }
    assert_near(
        &link(&exchange(quakeworld).json(), ".1", ".11")["rtt_ms"],
        60.0,
        0.1,
    );
}

#[test]
fn real_implementations_give_the_relays_counts() {
    let truth: Value =
        serde_json::from_slice(&std::fs::read(in_project("tests/transports/truth.json")).unwrap())
            .unwrap();
    for truth in list(&truth) {
        let report = json(
            &std::fs::read(in_project("tests/transports").join(truth["file"].as_str().unwrap()))
                .unwrap(),
            "",
        );
        let (up, down) = (link(&report, ".11", ".1"), link(&report, ".1", ".11"));
        assert_eq!(up["protocol"], truth["protocol"]);
        let (protocol, numbered) = (
            truth["protocol"].as_str().unwrap(),
            truth["dropped_numbered"].as_f64().unwrap(),
        );
        match protocol {
            "stun" | "turn" => assert!(up["lost"].is_null(), "{up}"),
            // A repair that shares a datagram with new data leaves no gap.
            "kcp" => assert_near(&up["lost"], numbered, 15.0),
            _ => assert_near(&up["lost"], numbered, 0.0),
        }
        assert!(down["lost"].is_null() || down["lost"] == 0, "{truth}");
        match protocol {
            // The relay adds 50 ms, and the peer waits up to 10 ms for its next update.
            "kcp" | "raknet" => assert_near(&down["rtt_ms"], 57.0, 12.0),
            "stun" => assert!(up["rtt_ms"].as_f64().is_some_and(|rtt| rtt < 5.0)),
            _ => {}
        }
    }
}

#[test]
fn rtcp_reports_give_the_round_trip_without_the_time_that_they_were_held() {
    let mut game = Match::new(1);
    for second in 1..12_u32 {
        let sender_report = [0x80c8_0006, 1, second, 0, 0, 0, 0]
            .map(u32::to_be_bytes)
            .concat();
        // Echoes the middle of the sender's clock, and was held for a quarter of a second.
        let receiver_report = [0x81c9_0007, 2, 1, 0, 0, 0, second << 16, 1 << 14]
            .map(u32::to_be_bytes)
            .concat();
        game.udp(second.into(), server(), player(1), &sender_report)
            .udp(
                f64::from(second) + 0.32,
                player(1),
                server(),
                &receiver_report,
            );
    }
    assert_near(&link(&game.json(), ".1", ".11")["rtt_ms"], 70.0, 0.1);
}

#[test]
fn random_bytes_stay_unknown() {
    for seed in 0..60 {
        let mut game = Match::new(seed);
        game.plays(player(1), server(), 0.0..4.0);
        let report = game.json();
        assert!(
            ["protocol", "lost", "rtt_ms"]
                .iter()
                .all(|key| report["links"][0][key].is_null()),
            "seed {seed}"
        );
    }
}

#[test]
fn tcp_counts_holes_and_resends_and_times_acknowledgements() {
    let mut game = Match::new(1);
    for tick in 0..200 {
        let (time, sequence) = (f64::from(tick) / 10.0, 1 + tick * 100);
        // Segment 50 is lost before the capture point and 120 after it. Both are sent again.
        let sends = [
            (tick != 50).then_some(0.0),
            [50, 120].contains(&tick).then_some(0.15),
        ];
        for delay in sends.into_iter().flatten() {
            game.tcp(
                time + delay,
                [server(), player(1)],
                [sequence, 1],
                Tcp::ACK,
                &[tick as u8; 100],
            );
        }
        let received = [50, 120]
            .into_iter()
            .find(|lost| (*lost..lost + 2).contains(&tick))
            .unwrap_or(tick + 1);
        game.tcp(
            time + 0.04,
            [player(1), server()],
            [1, 1 + received * 100],
            Tcp::ACK,
            &[],
        );
    }
    let report = game.json();
    assert_eq!(
        [
            &link(&report, ".1", ".11")["lost"],
            &link(&report, ".1", ".11")["resent"]
        ],
        [1, 2]
    );
    assert_near(&link(&report, ".1", ".11")["rtt_ms"], 40.0, 0.1);
}

#[test]
fn a_declared_header_gives_loss_round_trip_message_types_and_voice() {
    let profile = r#"[[protocols]]
name = "ours"
ports = [7777]
byte_order = "big"
fields = [
  { name = "kind", offset = 0, width = 2, mask = 0xf000, role = "type", names = { 1 = "state", 2 = "chat" } },
  { name = "number", offset = 0, width = 2, mask = 0x00ff, role = "sequence" },
  { name = "ack", offset = 2, width = 1, role = "ack" },
  { name = "length", offset = 3, width = 2, byte_order = "little", role = "game-length" },
]"#;
    let game = exchange(|_, number, ack| {
        vec![
            if number % 4 == 0 { 0x20 } else { 0x10 },
            number as u8,
            ack as u8,
            35,
            0,
        ]
    });
    let report = json(&game.pcap(), profile);
    let down = link(&report, ".1", ".11");
    assert_eq!(link(&report, ".11", ".1")["lost"], 3);
    assert_near(&down["rtt_ms"], 60.0, 0.1);
    assert_eq!(
        [
            &down["message_types"][1]["name"],
            &down["message_types"][1]["packets"]
        ],
        [&Value::from("chat"), &99.into()]
    );
    assert_near(&down["voice_kbit_s"], 399.0 * 25.0 / 125.0 / 39.8, 0.01);
}

/// A record of DTLS 1.3 with a 16-bit number and a length, in epoch 3.
fn unified_record(number: [u8; 2], random: &mut fastrand::Rng) -> Vec<u8> {
    [&[0x2f][..], &number, &[0, 60], &noise(random, 60..61)].concat()
}

/// Every second the server sends a check, which is answered in 70 ms. The fourth is lost, and sent again.
fn add_checks(game: &mut Match) {
    for second in 1..20 {
        let stun =
            |kind: u8| [&[kind, 1, 0, 0, 0x21, 0x12, 0xa4, 0x42][..], &[second; 12]].concat();
        let mut time = f64::from(second);
        if second >= 4 {
            game.udp(time, server(), player(1), &stun(0));
            time += 0.5;
        }
        game.udp(time, server(), player(1), &stun(0)).udp(
            time + 0.07,
            player(1),
            server(),
            &stun(1),
        );
    }
}

#[test]
fn stuns_checks_give_round_trips_beside_dtls_and_rtp() {
    type Datagram = fn(u32, &mut fastrand::Rng) -> Vec<u8>;
    let datagrams: [(&str, Datagram); 3] = [
        ("dtls", |_, random| {
            unified_record([random.u8(..), random.u8(..)], random)
        }),
        ("rtp", |tick, random| rtp(tick, 1, noise(random, 60..61))),
        ("with-rtp", |tick, random| match tick % 2 {
            0 => rtp(tick / 2, 1, noise(random, 60..61)),
            _ => unified_record([random.u8(..), random.u8(..)], random),
        }),
    ];
    for (name, datagram) in datagrams {
        let mut game = Match::new(1);
        game.stream(player(1), server(), 30.0, 0.0..20.0, datagram);
        game.stream(server(), player(1), 30.0, 0.01..20.0, datagram);
        add_checks(&mut game);
        let report = game.json();
        let down = link(&report, ".1", ".11");
        assert_eq!(down["protocol"], name);
        assert_eq!(down["lost"].is_null(), name != "rtp");
        assert_near(&down["rtt_ms"], 70.0, 0.1);
    }
}

#[test]
fn a_games_type_number_and_length_are_not_dtls() {
    let report =
        exchange(|_, number, _| vec![0x2f, (number >> 8) as u8, number as u8, 0, 60]).json();
    assert_ne!(link(&report, ".1", ".11")["protocol"], "dtls");
}

#[test]
fn enets_goodbye_takes_a_number_and_is_no_loss() {
    let mut game =
        exchange(|_, number, _| vec![0, 0, 7, 0, 0, 0, (number >> 8) as u8, number as u8, 0, 60]);
    game.udp(
        39.95,
        server(),
        player(1),
        &[0x80, 0, 0, 1, 0x85, 0xff, 0, 5],
    );
    let goodbye = [
        0x80, 0, 0, 2, 0x44, 0xff, 0, 6, 0, 0, 0, 0, 0x85, 0xff, 0, 7,
    ];
    let report = game.udp(40.0, server(), player(1), &goodbye).json();
    assert_eq!(
        [
            &link(&report, ".1", ".11")["lost"],
            &link(&report, ".11", ".1")["lost"]
        ],
        [0, 3]
    );
}
