//! What else runs beside a game, and the ways in which servers are deployed.

use fastrand::Rng;
use serde_json::Value;

use crate::support::*;

fn roles(report: &Value) -> Vec<&str> {
    let roles = list(&report["hosts"])
        .iter()
        .filter_map(|host| host["role"].as_str());
    let mut roles: Vec<_> = roles
        .filter(|role| !["other", "service", "group"].contains(role))
        .collect();
    roles.sort_unstable();
    roles
}

type Header = fn(u8, u32) -> Vec<u8>;

/// A heavy, steady exchange of player 1 with a host on the internet. The header gets the side and a counter.
fn with_exchange(mut game: Match, port: u16, header: Header) -> Match {
    let ends = [at("10.0.0.11:61000"), at(&format!("203.0.113.5:{port}"))];
    for side in 0..2 {
        game.stream(
            ends[side],
            ends[1 - side],
            50.0,
            0.004 * side as f64..40.0,
            |tick, random| {
                let mut payload = header(side as u8, tick + 1);
                payload.extend(noise(random, 900..901));
                payload.truncate(16 * random.usize(30..50));
                payload
            },
        );
    }
    game
}

#[test]
fn vpns_and_calls_are_known_by_their_bytes_and_fail_no_gate() {
    let others: [(&str, u16, Header); 5] = [
        ("wireguard", 40_000, |side, number| {
            [
                &[4, 0, 0, 0, side, 7, 7, 7][..],
                &u64::from(number).to_le_bytes(),
            ]
            .concat()
        }),
        ("openvpn", 40_000, |_, number| {
            [[0x48, 0, 0, 3], number.to_be_bytes()].concat()
        }),
        ("ipsec", 4500, |side, number| {
            [[0xc1, side, 5, 6], number.to_be_bytes()].concat()
        }),
        ("zoom", 40_000, |side, number| {
            [
                &[5][..],
                &(number as u16).to_be_bytes(),
                &[1, 2, 3, 4, side * 4],
            ]
            .concat()
        }),
        ("dds", 40_000, |_, _| b"RTPS\x02\x03".to_vec()),
    ];
    for (name, port, header) in others {
        let beside = with_exchange(Match::clean(1), port, header).json();
        assert_eq!(link(&beside, ".11", "113.5")["protocol"], name);
        assert_eq!(
            (roles(&beside), beside["verdict"].as_str()),
            (vec!["client", "client", "server"], Some("pass")),
            "{name}"
        );

        let alone = with_exchange(Match::new(1), port, header).json();
        assert_eq!(alone["doubts"][0]["kind"], "no-game", "{name}");
        let is_vpn = !["zoom", "dds"].contains(&name);
        assert_eq!(
            alone["doubts"].to_string().contains("VPN's own adapter"),
            is_vpn,
            "{name}"
        );
    }
}

#[test]
fn remote_desktops_and_brokers_on_any_port_are_no_game() {
    let openings: [(&str, &[u8]); 4] = [
        ("vnc", b"RFB 003.008\n"),
        ("mqtt", b"\x10\x0c\0\x04MQTT\x04\x02\0\x3c\0\0"),
        ("amqp", b"AMQP\0\0\x09\x01"),
        ("nats", b"INFO {\"port\":1}\r\n"),
    ];
    for (name, opening) in openings {
        let mut random = Rng::with_seed(1);
        let steady = (1..800).map(|tick| {
            (
                1.0 + f64::from(tick) / 40.0,
                tick as usize % 2,
                noise(&mut random, 40..90),
            )
        });
        let mut game = Match::new(1);
        game.connection(
            [player(1), server()],
            [(1.0, 0, opening.to_vec())].into_iter().chain(steady),
        );
        let report = game.json();
        assert_eq!(
            [
                &report["links"][0]["protocol"],
                &report["doubts"][0]["kind"]
            ],
            [name, "no-game"]
        );
    }
}

#[test]
fn a_packet_before_and_after_a_containers_nat_counts_once() {
    let (mut plain, mut both) = (Match::new(1), Match::new(1));
    for number in 1..=2 {
        plain.plays(player(number), server(), f64::from(number) * 0.11..30.0);
    }
    for (time, frame) in &plain.frames {
        let mut inside = frame.clone();
        let is_inbound = frame[33] == 1;
        let server_at = if is_inbound { 30 } else { 26 };
        inside[server_at..server_at + 4].copy_from_slice(&[172, 17, 0, 2]);
        both.frames.extend([
            (*time, frame.clone()),
            (time + if is_inbound { 20_000 } else { -20_000 }, inside),
        ]);
    }
    let (expected, report) = (plain.json(), both.json());
    assert_eq!(roles(&report), ["client", "client", "server"]);
    assert_eq!(
        host(&report, ".11")["out"]["ip_bytes"],
        host(&expected, ".11")["out"]["ip_bytes"]
    );
}

#[test]
fn a_proxy_is_a_relay_between_one_server_and_its_players() {
    for inner_address in ["10.0.0.1", "10.0.9.1"] {
        let (mut game, behind) = (Match::new(1), at("10.0.9.9:9000"));
        for number in 1..=2 {
            let socket = at(&format!("{inner_address}:{}", 41_000 + u16::from(number)));
            for tick in 0..450 {
                let time = f64::from(tick) / 15.0 + f64::from(number) * 0.011;
                let (input, state) = (
                    noise(&mut game.random, 60..80),
                    noise(&mut game.random, 150..250),
                );
                game.udp(time, player(number), server(), &input).udp(
                    time + 0.0002,
                    socket,
                    behind,
                    &input,
                );
                game.udp(time + 0.03, behind, socket, &state).udp(
                    time + 0.0302,
                    server(),
                    player(number),
                    &state,
                );
            }
        }
        let report = game.json();
        assert_eq!(roles(&report), ["client", "client", "relay", "server"]);
        assert_eq!(
            [
                &host(&report, ".0.1")["role"],
                &host(&report, ".9.9")["role"]
            ],
            ["relay", "server"]
        );
    }
}

#[test]
fn a_server_with_a_socket_for_each_player_is_one_server() {
    let mut game = Match::new(1);
    for number in 1..=3 {
        let socket = at(&format!("10.0.0.1:{}", 52_000 + u16::from(number)));
        // In ICE, either end may speak first.
        game.udp(f64::from(number), socket, player(number), &[0; 20])
            .plays(player(number), socket, f64::from(number) + 0.1..30.0);
    }
    assert_eq!(
        roles(&game.json()),
        ["client", "client", "client", "server"]
    );
}

#[test]
fn two_ends_that_give_no_sign_of_hosting_are_peers_and_say_why() {
    let mut game = Match::new(1);
    game.stream(player(1), player(2), 15.0, 0.0..30.0, |_, random| {
        noise(random, 60..80)
    });
    game.stream(player(2), player(1), 15.0, 0.02..30.0, |_, random| {
        noise(random, 60..80)
    });
    let report = game.json();
    assert_eq!(roles(&report), ["peer", "peer"]);
    assert_eq!(
        host(&report, ".11")["why"],
        "neither end shows that it hosts"
    );
}

#[test]
fn a_players_row_agrees_with_their_link_whatever_came_before() {
    let mut game = Match::new(1);
    game.udp(0.0, player(1), at("10.0.0.53:53"), &[0; 30])
        .plays(player(1), server(), 20.0..50.0);
    let report = game.json();
    assert_near(
        &host(&report, ".11")["game"]["out"]["kbit_s"],
        link(&report, ".11", ".0.1")["kbit_s"].as_f64().unwrap(),
        0.2,
    );
}

#[test]
fn tcp_and_udp_to_one_port_are_one_player() {
    let mut game = Match::new(1);
    let updates = (0..600).map(|tick| {
        (
            1.0 + f64::from(tick) / 20.0,
            tick as usize % 2,
            vec![tick as u8; 300],
        )
    });
    game.plays(player(1), server(), 0.0..30.0)
        .connection([at("10.0.0.11:60000"), server()], updates);
    assert_eq!(roles(&game.json()), ["client", "server"]);
}

#[test]
fn a_dual_stack_server_is_one_server() {
    let mut game = Match::clean(1);
    game.plays(at("[fd00::13]:50003"), at("[fd00::1]:7777"), 0.0..40.0);
    let report = game.json();
    assert!(
        roles(&report) == ["client", "client", "client", "server"]
            && has_note(&report, "shared-address")
    );
}

#[test]
fn a_player_who_becomes_the_host_keeps_a_players_budget_until_then() {
    let mut game = Match::clean(1);
    game.stream(player(1), server(), 15.0, 0.02..40.0, |_, random| {
        noise(random, 400..420)
    });
    game.plays(at("10.0.0.12:52000"), at("10.0.0.11:7777"), 42.0..55.0);
    let report = json(&game.pcap(), "[budget]\nplayer_up = 32\nserver_up = 256");
    assert_eq!(roles(&report), ["client", "client", "server", "server"]);
    assert_eq!(
        findings(&report, "over-budget")[0]["from"]["address"],
        "10.0.0.11"
    );
}

#[test]
fn players_on_two_zone_servers_are_no_mesh() {
    let mut game = Match::clean(1);
    for number in 1..=2 {
        game.plays(player(number), at("10.0.0.2:7777"), 0.2..40.0);
    }
    assert_eq!(
        roles(&game.json()),
        ["client", "client", "server", "server"]
    );
}

#[test]
fn multicast_snapshots_count_toward_the_servers_budget() {
    let mut game = Match::clean(1);
    game.stream(
        at("10.0.0.1:7780"),
        at("239.1.1.1:7780"),
        20.0,
        0.0..40.0,
        |_, random| noise(random, 1000..1001),
    );
    let report = json(&game.pcap(), "[budget]\nserver_up = 128");
    assert_eq!(
        (roles(&report), findings(&report, "over-budget").len()),
        (vec!["client", "client", "server"], 1)
    );
}
