//! Classes, roles, names and ticks, from behaviour alone.

use serde_json::Value;

use crate::support::*;

fn roles(report: &Value) -> Vec<&str> {
    list(&report["hosts"])
        .iter()
        .map(|host| host["role"].as_str().unwrap())
        .collect()
}

pub(crate) fn dns_answer(name: &str, address: [u8; 4]) -> Vec<u8> {
    let labels: Vec<u8> = name
        .split('.')
        .flat_map(|label| [&[label.len() as u8], label.as_bytes()].concat())
        .collect();
    [
        &[0, 1, 0x81, 0x80, 0, 1, 0, 1, 0, 0, 0, 0][..],
        &labels,
        &[0, 0, 1, 0, 1, 0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 9, 0, 4],
        &address,
    ]
    .concat()
}

fn tls_hello(name: &str) -> Vec<u8> {
    let len = name.len() as u8;
    [
        &[22, 3, 1, 0, 99, 1][..],
        &[0; 37],
        &[
            0,
            0,
            2,
            0x13,
            1,
            1,
            0,
            0,
            99,
            0,
            0,
            0,
            len + 5,
            0,
            len + 3,
            0,
            0,
            len,
        ],
        name.as_bytes(),
    ]
    .concat()
}

#[test]
fn the_game_is_found_from_a_players_side_among_desktop_noise() {
    let mut game = Match::new(1);
    game.plays(at("192.168.1.5:61000"), at("203.0.113.9:40111"), 0.0..30.0);
    game.udp(
        1.0,
        at("192.168.1.1:53"),
        at("192.168.1.5:5000"),
        &dns_answer("video.example.com", [203, 0, 113, 20]),
    );
    for chunk in (2..28).step_by(4).map(f64::from) {
        game.stream(
            at("203.0.113.20:443"),
            at("192.168.1.5:61001"),
            900.0,
            chunk..chunk + 0.6,
            |_, random| noise(random, 1250..1251),
        );
        game.stream(
            at("192.168.1.5:61001"),
            at("203.0.113.20:443"),
            90.0,
            chunk..chunk + 0.6,
            |_, random| noise(random, 30..40),
        );
    }
    let download = (0..3000).map(|at| (3.1 + f64::from(at) / 600.0, 1, vec![at as u8; 1400]));
    game.connection(
        [at("192.168.1.5:61002"), at("203.0.113.30:443")],
        download.chain([(3.0, 0, tls_hello("patch.example.com"))]),
    );
    game.stream(
        at("192.168.1.5:1900"),
        at("239.255.255.250:1900"),
        6.0,
        0.0..30.0,
        |_, random| noise(random, 100..120),
    );
    let desk = Desk::new();
    desk.put("match.pcapng", game.pcap());
    let report = desk
        .run("report match.pcapng --include-private --format json")
        .json();
    assert_eq!(
        list(&report["links"])
            .iter()
            .filter(|link| link["class"] == "game")
            .count(),
        2
    );
    assert_eq!(
        [".9", ".5", ".20", ".30"].map(|address| host(&report, address)["name"].clone()),
        [
            "Server",
            "Player 1",
            "video.example.com",
            "patch.example.com"
        ]
    );
    assert_eq!(
        [".20", ".250"].map(|address| host(&report, address)["role"].clone()),
        ["service", "group"]
    );
}

#[test]
fn a_mesh_is_peer_to_peer() {
    let mut game = Match::new(1);
    for (from, to) in (1..=4)
        .flat_map(|from| (1..=4).map(move |to| (from, to)))
        .filter(|(from, to)| from != to)
    {
        game.stream(
            player(from),
            player(to),
            15.0,
            f64::from(from) / 100.0..10.0,
            |_, random| noise(random, 60..90),
        );
    }
    let report = game.json();
    assert_eq!(
        (report["architecture"].as_str(), roles(&report)),
        (Some("peer-to-peer"), vec!["peer"; 4])
    );
}

#[test]
fn a_hub_that_only_forwards_is_a_relay() {
    let mut game = Match::new(1);
    for tick in 0..300 {
        let (time, from, payload) = (
            f64::from(tick) / 30.0,
            tick % 2,
            noise(&mut game.random, 60..200),
        );
        game.udp(time, player(1 + from as u8), server(), &payload)
            .udp(
                time + 0.001,
                server(),
                player(2 - from as u8),
                &payload[4..],
            );
    }
    assert_eq!(game.json()["architecture"], "relayed");
    assert_eq!(Match::clean(1).json()["architecture"], "client-server");
}

#[test]
fn a_profile_corrects_classes_and_names_and_merges_hosts() {
    let mut game = Match::clean(1);
    game.plays(player(3), server(), 20.0..40.0).stream(
        player(1),
        at("10.0.0.12:9000"),
        25.0,
        1.0..40.0,
        |_, random| noise(random, 50..70),
    );
    let profile = "[[links]]\nport = 9000\nclass = 'voice'\n[[hosts]]\naddress = '10.0.0.13'\nsame_as = '10.0.0.12'\n[[hosts]]\naddress = '10.0.0.12'\nname = 'Dev kit'";
    let report = json(&game.pcap(), profile);
    assert_eq!(list(&report["hosts"]).len(), 3);
    assert_eq!(
        [
            &host(&report, ".12")["name"],
            &link(&report, ".11", ".12")["class"]
        ],
        ["Dev kit", "voice"]
    );
    assert_eq!(host(&report, ".12")["out"]["packets"], 597 + 300);
    assert!(host(&report, ".11")["out"]["voice_kbit_s"].as_f64() > Some(15.0));
}

#[test]
fn the_tick_is_the_loops_whatever_bursts_and_acks_go_with_it() {
    for (seed, hz) in [(1, 10.0), (2, 20.0), (3, 30.0), (4, 64.0), (5, 128.0)] {
        let mut game = Match::new(seed);
        game.stream(player(1), server(), 15.0, 0.0..20.0, |_, random| {
            noise(random, 60..80)
        });
        for tick in 0..(hz * 20.0) as u32 {
            let time = (f64::from(tick) + game.random.f64() * 0.05) / hz;
            for packet in 0..3 {
                let payload = noise(&mut game.random, 200..400);
                game.udp(
                    time + f64::from(packet) * 0.0002,
                    server(),
                    player(1),
                    &payload,
                );
            }
            if game.random.f64() < 0.5 {
                let (later, ack) = (game.random.f64() / hz, noise(&mut game.random, 8..9));
                game.udp(time + later, server(), player(1), &ack);
            }
        }
        assert_near(&link(&game.json(), ".1", ".11")["tick_hz"], hz, 2.0);
    }
}

fn servers_tick(game: &Match) -> Value {
    link(&game.json(), ".1", ".11")["tick_hz"].clone()
}

#[test]
fn a_timer_that_fires_on_frames_keeps_its_own_rate() {
    for (hz, fps) in [(25, 60), (24, 60), (40, 60), (45, 60), (30, 72), (20, 30)] {
        let mut game = Match::new(1);
        let on_timer = |frame: u32, random: &mut _| {
            noise(
                random,
                if (frame + 1) * hz / fps > frame * hz / fps {
                    90..120
                } else {
                    0..1
                },
            )
        };
        game.stream(server(), player(1), fps.into(), 0.0..20.0, on_timer);
        assert_near(&servers_tick(&game), hz.into(), 1.0);
    }
}

#[test]
fn an_ack_for_each_input_or_a_level_download_is_not_the_tick() {
    for (hz, inputs) in [(30.0, 20.0), (20.0, 30.0), (20.0, 60.0)] {
        let mut game = Match::new(1);
        game.stream(server(), player(1), hz, 0.0..20.0, |_, random| {
            noise(random, 150..250)
        });
        assert_near(
            &servers_tick(
                game.stream(server(), player(1), inputs, 0.007..20.0, |_, random| {
                    noise(random, 10..11)
                }),
            ),
            hz,
            1.0,
        );
    }
    let mut game = Match::new(1);
    game.stream(server(), player(1), 300.0, 0.0..4.0, |_, random| {
        noise(random, 1200..1201)
    })
    .plays(player(1), server(), 4.0..30.0);
    assert_near(&servers_tick(&game), 15.0, 1.0);
}

#[test]
fn a_link_that_skips_most_odd_ticks_has_the_tick_of_its_servers_other_links() {
    // With no send between, it is held to half the rate on purpose.
    for (odd_one_in, hz) in [(10, 15.0), (u32::MAX, 7.5)] {
        let mut game = Match::new(1);
        game.plays(player(2), server(), 0.0..40.0).stream(
            player(1),
            server(),
            15.0,
            0.0..40.0,
            |_, random| noise(random, 60..80),
        );
        game.stream(
            server(),
            player(1),
            15.0,
            0.03..40.0,
            |tick, random| match tick % 2 == 0 || tick / 2 % odd_one_in == odd_one_in - 1 {
                true => noise(random, 150..250),
                false => Vec::new(),
            },
        );
        assert_near(&link(&game.json(), ".1", ".11")["tick_hz"], hz, 1.0);
    }
}

fn speech(number: u32, random: &mut fastrand::Rng) -> Vec<u8> {
    [
        &[0x80, 111][..],
        &(number as u16).to_be_bytes(),
        &(number * 960).to_be_bytes(),
        &[7; 4],
        &noise(random, 85..86),
    ]
    .concat()
}

#[test]
fn a_voice_server_is_no_player() {
    let mut game = Match::clean(1);
    for number in 1..=2 {
        game.stream(
            (player(number).ip(), 6000).into(),
            at("10.0.0.2:6000"),
            50.0,
            1.0..30.0,
            speech,
        );
    }
    assert_eq!(
        roles(&game.json()),
        ["server", "client", "client", "service"]
    );
}

#[test]
fn voice_on_the_games_socket_is_told_apart() {
    let report = Match::clean(1)
        .stream(player(1), server(), 50.0, 0.115..40.0, speech)
        .json();
    assert_near(&host(&report, ".11")["out"]["voice_kbit_s"], 50.0, 1.0);
    assert_near(&link(&report, ".11", ".1")["tick_hz"], 15.0, 1.0);
    assert!(
        host(&report, ".11")["role"] == "client" && list(&report["findings"]).is_empty(),
        "{:#}",
        report["findings"]
    );
}
