//! Loss only where a header proves it, and the tick of senders that are not quite regular.

use serde_json::Value;
use wiregrove::headers::Tcp;

use crate::support::*;

const NUMBERED: &str = "[[protocols]]\nname = 'ours'\nports = [7777]\nbyte_order = 'little'\nfields = [{ name = 'n', offset = 0, width = 2, role = 'sequence' }]";

/// The server sends at the given times, while the player sends at 15 Hz.
fn sending_at(times: impl IntoIterator<Item = f64>) -> Value {
    let mut game = Match::new(1);
    game.stream(player(1), server(), 15.0, 0.0..60.0, |_, random| {
        noise(random, 60..80)
    });
    for time in times {
        let payload = noise(&mut game.random, 150..250);
        game.udp(0.01 + time, server(), player(1), &payload);
    }
    game.json()
}

#[test]
fn the_tick_is_the_senders_loop() {
    let mut random = fastrand::Rng::with_seed(3);
    let at_20_hz = || (0..1200).map(|tick| f64::from(tick) / 20.0);
    let cases: [(&str, Vec<f64>, f64); 4] = [
        (
            "skips ticks",
            at_20_hz().filter(|_| random.f64() < 0.45).collect(),
            20.0,
        ),
        (
            "rides a 64 Hz timer",
            (0..3000)
                .map(|tick| (f64::from(tick) / 50.0 * 64.0).ceil() / 64.0)
                .collect(),
            50.0,
        ),
        (
            "has a slower message on top",
            at_20_hz()
                .chain((0..120).map(|tick| 0.021 + f64::from(tick) / 2.0))
                .collect(),
            20.0,
        ),
        (
            "loses every other for a while",
            (0..1200)
                .filter(|tick| !(560..640).contains(tick) || tick % 2 == 0)
                .map(|tick| f64::from(tick) / 20.0)
                .collect(),
            20.0,
        ),
    ];
    for (name, times, hz) in cases {
        let tick = link(&sending_at(times), ".1", ".11")["tick_hz"].as_f64();
        assert!(
            tick.is_some_and(|tick| (tick - hz).abs() < 0.3),
            "a sender that {name}: {tick:?}"
        );
    }
}

#[test]
fn quiet_spells_are_no_stall_where_they_are_the_senders_habit() {
    let ticks = || (0..1200).map(|tick| f64::from(tick) / 20.0);
    let has_news = |time: &f64| time % 4.0 > [0.2, 0.3, 0.4, 0.9][(time / 4.0) as usize % 4];
    assert!(findings(&sending_at(ticks().filter(has_news)), "stall").is_empty());
    assert_eq!(
        findings(
            &sending_at(ticks().filter(|time| !(30.0..32.0).contains(time))),
            "stall"
        )
        .len(),
        1
    );
}

#[test]
fn a_bad_few_seconds_fire_and_are_the_findings_time() {
    let mut game = Match::new(1);
    let numbered = |tick: u32, random: &mut fastrand::Rng| {
        [
            (tick as u16).to_le_bytes().to_vec(),
            noise(random, 100..150),
        ]
        .concat()
    };
    game.stream(player(1), server(), 20.0, 0.0..300.0, numbered);
    // 40 of 6,000 are lost, which is 0.7%.
    game.stream(server(), player(1), 20.0, 0.02..300.0, |tick, random| {
        if (2000..2080).contains(&tick) && tick % 2 == 1 {
            Vec::new()
        } else {
            numbered(tick, random)
        }
    });
    let report = json(&game.pcap(), NUMBERED);
    let finding = findings(&report, "packet-loss")[0];
    assert_near(&finding["start_s"], 100.0, 0.2);
    assert_near(&finding["end_s"], 104.0, 0.2);
    assert_near(&finding["measured"], 50.0, 3.0);
}

#[test]
fn a_segment_that_only_the_capture_missed_is_not_lost() {
    let mut game = Match::new(1);
    for tick in 0..200 {
        let (time, sequence) = (f64::from(tick) / 10.0, 1 + tick * 100);
        if tick % 10 != 5 {
            game.tcp(
                time,
                [server(), player(1)],
                [sequence, 1],
                Tcp::ACK,
                &[tick as u8; 100],
            );
        }
        game.tcp(
            time + 0.04,
            [player(1), server()],
            [1, sequence + 100],
            Tcp::ACK,
            &[],
        );
    }
    let report = game.json();
    assert!(
        link(&report, ".1", ".11")["lost"].as_u64().unwrap_or(0) == 0
            && findings(&report, "packet-loss").is_empty()
    );
}

/// An ENet server that pings and sends unreliable state, of which every tenth is missing.
fn enet_with_gaps(is_path_lossy: bool) -> Value {
    let mut game = Match::new(1);
    for tick in 1..600_u16 {
        let (time, [high, low]) = (f64::from(tick) / 20.0, tick.to_be_bytes());
        let state = [
            &[0, 0, 7, 0, 0, 0, high, low, 0, 100][..],
            &noise(&mut game.random, 100..101),
        ]
        .concat();
        if tick % 10 != 0 {
            game.udp(time, server(), player(1), &state);
        }
        game.udp(time + 0.01, player(1), server(), &state);
        if tick % 10 != 3 || !is_path_lossy {
            game.udp(
                time + 0.02,
                server(),
                player(1),
                &[0x80, 0, high, low, 0x85, 0xff, high, low],
            );
            game.udp(
                time + 0.03,
                player(1),
                server(),
                &[0, 0, 1, 0xff, high, low, high, low, high, low],
            );
        }
        game.udp(
            time + 0.035,
            player(1),
            server(),
            &[0x80, 0, high, low, 0x85, 0xff, high, low],
        );
        if tick % 10 != 7 || !is_path_lossy {
            game.udp(
                time + 0.04,
                server(),
                player(1),
                &[0, 0, 1, 0xff, high, low, high, low, high, low],
            );
        }
    }
    game.json()
}

#[test]
fn what_enets_throttle_discards_is_not_lost() {
    assert_eq!(link(&enet_with_gaps(false), ".1", ".11")["lost"], 0);
    assert!(link(&enet_with_gaps(true), ".1", ".11")["lost"].as_u64() >= Some(59));
}

#[test]
fn a_small_saving_is_info_unless_the_profile_says_otherwise() {
    let mut game = Match::new(1);
    game.stream(player(1), server(), 6.0, 0.0..40.0, |_, random| {
        noise(random, 20..30)
    });
    game.stream(server(), player(1), 15.0, 0.03..40.0, |_, random| {
        noise(random, 150..250)
    });
    // Pairing 6 packets a second saves 3 headers of 28 bytes: 0.67 kbit/s.
    let severity =
        |profile| findings(&json(&game.pcap(), profile), "tiny-payloads")[0]["severity"].clone();
    assert_eq!(
        [
            severity(""),
            severity("[rules.tiny-payloads]\nseverity = 'warning'")
        ],
        ["info", "warning"]
    );
}
