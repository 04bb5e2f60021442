//! A file for a colleague has the figures of its original, and no more than was asked for.

use std::net::{Ipv6Addr, SocketAddr};

use serde_json::{Value, json};
use wiregrove::analysis::Analysis;
use wiregrove::base::progress::Progress;
use wiregrove::base::units::{SECOND, TimeRange};
use wiregrove::capture::Marker;
use wiregrove::formats::Remark;
use wiregrove::tools::share::{self, ShareOutcome, ShareRequest};

use crate::support::*;

fn shared(desk: &Desk, analysis: &Analysis, request: &ShareRequest) -> ShareOutcome {
    share::write(
        &analysis.study,
        request,
        &desk.path("shared.pcapng"),
        &Progress::default(),
    )
    .unwrap()
}

fn cut(from: i64, to: i64) -> ShareRequest {
    ShareRequest {
        cut: Some(TimeRange::new(from * SECOND, to * SECOND)),
        ..ShareRequest::default()
    }
}

/// What a reader compares, from the command line's JSON.
fn figures(report: &Value) -> Value {
    let hosts = list(&report["hosts"])
        .iter()
        .filter(|it| it["role"] == "server" || it["role"] == "client");
    let mut hosts: Vec<Value> = hosts
        .map(|it| json!([it["name"], it["game"], it["rtt_ms"]]))
        .collect();
    hosts.sort_by_key(Value::to_string);
    let links = list(&report["links"])
        .iter()
        .filter(|it| it["class"] == "game");
    let mut links: Vec<Value> = links
        .map(|it| {
            json!([
                it["packets"],
                it["ip_bytes"],
                it["lost"],
                it["resent"],
                it["protocol"]
            ])
        })
        .collect();
    links.sort_by_key(Value::to_string);
    json!([report["verdict"], report["range"], hosts, links])
}

#[test]
fn a_cut_keeps_the_clock_the_names_the_profile_and_every_figure() {
    for (name, from, to) in [
        ("enet_loss_delay.pcap", 20, 30),
        ("openarena_loss_delay.pcap", 31, 39),
        ("websocket_after.pcap", 25, 40),
    ] {
        let (desk, profile) = (Desk::new(), "[budget]\nserver_up = 20");
        desk.put("tight.toml", profile);
        let original = open(
            &[wiregrove::formats::CaptureSource::Path(
                recording(name).into(),
            )],
            profile,
        )
        .unwrap();
        let markers = vec![Marker {
            name: "lag here".to_owned(),
            at: to as f64 - 1.0,
        }];
        let outcome = shared(
            &desk,
            &original,
            &ShareRequest {
                markers,
                replaces_addresses: true,
                ..cut(from, to)
            },
        );
        assert_eq!(outcome.difference, None, "{name}");
        let range = format!("--from {from} --to {to} --format json");
        let own = desk
            .run_with(
                &format!("report --profile tight.toml {range}"),
                &[&recording(name)],
            )
            .json();
        let theirs = desk.run(&format!("report shared.pcapng {range}")).json();
        assert_eq!(figures(&theirs), figures(&own), "{name}");
        assert_eq!(
            (&theirs["verdict"], &theirs["markers"][0]["at_s"]),
            (&json!("fail"), &json!(to as f64 - 1.0))
        );
        assert!(
            theirs["capture"]["packets"].as_u64() < own["capture"]["packets"].as_u64(),
            "{name}"
        );
    }
}

#[test]
fn a_player_keeps_their_number_though_the_first_left_before_the_cut() {
    let (desk, mut game) = (Desk::new(), Match::new(1));
    game.plays(player(1), server(), 0.0..10.0)
        .plays(player(2), server(), 1.0..60.0)
        .plays(player(3), server(), 2.0..60.0);
    let outcome = shared(&desk, &analyse(&game.pcap(), ""), &cut(30, 40));
    assert!(!outcome.is_widened && outcome.packets == TimeRange::new(25 * SECOND, 45 * SECOND));
    assert_eq!(
        host(
            &desk.run("report shared.pcapng --format json").json(),
            "10.0.0.13"
        )["name"],
        "Player 3"
    );
}

#[test]
fn no_real_address_is_left_in_headers_stun_the_profile_or_the_view() {
    let (desk, mut game) = (Desk::new(), Match::new(1));
    let ends: [SocketAddr; 4] = [
        "93.184.216.34:7777",
        "81.2.69.142:50001",
        "[2a02:26f0:9d00:385::1aca]:7777",
        "[2a00:1450:4001:82b::200e]:50002",
    ]
    .map(at);
    game.plays(ends[1], ends[0], 0.0..20.0)
        .plays(ends[3], ends[2], 0.0..20.0);
    // A STUN answer that tells the player of 151.101.65.69, which no header has.
    let (seen_as, cookie) = ([151_u8, 101, 65, 69], [0x21, 0x12, 0xa4, 0x42]);
    let masked: Vec<u8> = seen_as.iter().zip(cookie).map(|(a, b)| a ^ b).collect();
    game.udp(
        1.0,
        ends[0],
        ends[1],
        &[
            &[1, 1, 0, 12][..],
            &cookie,
            &[7; 12],
            &[0, 0x20, 0, 8, 0, 1, 9, 9],
            &masked,
        ]
        .concat(),
    );
    game.udp(
        2.0,
        at("192.168.7.3:5353"),
        at("192.168.7.1:53"),
        b"my-clinic.example",
    );
    game.udp(
        2.5,
        ends[1],
        ends[0],
        b"GET /play HTTP/1.1\r\nHost: 93.184.216.34:7777\r\n\r\n",
    );
    let tls_hello = [
        &[22, 3, 1, 0, 72, 1, 0, 0, 68, 3, 3][..],
        &[7; 32],
        &[0, 0, 2, 0x13, 1, 1, 0, 0, 25, 0, 0, 0, 21, 0, 19, 0, 0, 16],
        b"secret-title.dev",
    ];
    game.connection([ends[1], ends[0]], [(2.6, 0, tls_hello.concat())]);
    let [server_v6, player_v6, router] = [ends[2], ends[3], at("[2a03:2880:f12f:83::25de]:0")]
        .map(|it| it.ip().to_string().parse::<Ipv6Addr>().unwrap().octets());
    // A datagram that names a hop in a routing header, and a neighbour's advertisement of its own address.
    let routed = [
        &[17, 2, 4, 0, 0, 0, 0, 0][..],
        &router,
        &[0xc3, 0x52, 0x1e, 0x61, 0, 9, 0, 0, 1],
    ];
    let advertisement = [&[136, 0, 0, 0, 0x60, 0, 0, 0][..], &player_v6];
    for (next_header, rest) in [(43, routed.concat()), (58, advertisement.concat())] {
        let headers = [
            0x86,
            0xdd,
            0x60,
            0,
            0,
            0,
            0,
            rest.len() as u8,
            next_header,
            64,
        ];
        let frame = [&[2; 12][..], &headers, &player_v6, &server_v6, &rest];
        game.frames.push((3 * SECOND, frame.concat()));
    }
    let profile = "[[hosts]]\naddress = '81.2.69.142'\nname = 'Tester'\n[game]\naddresses = ['93.184.216.34:7777', '[2a02:26f0:9d00:385::1aca]:7777']";
    let view = json!({ "filter": "ip.addr == 81.2.69.142" });
    let outcome = shared(
        &desk,
        &analyse(&game.pcap(), profile),
        &ShareRequest {
            replaces_addresses: true,
            view,
            markers: vec![Marker {
                name: "ping 81.2.69.142".to_owned(),
                at: 3.0,
            }],
            ..ShareRequest::default()
        },
    );
    assert_eq!(outcome.difference, None);
    let mut secrets = vec![
        masked,
        b"my-clinic".to_vec(),
        b"secret-title".to_vec(),
        router.to_vec(),
    ];
    for ip in ends.map(|it| it.ip()) {
        secrets.push(ip.to_string().into_bytes());
        secrets.push(match ip {
            std::net::IpAddr::V4(ip) => ip.octets().to_vec(),
            std::net::IpAddr::V6(ip) => ip.octets()[..8].to_vec(),
        });
    }
    let file = desk.get("shared.pcapng");
    for secret in secrets {
        assert!(
            !file.windows(secret.len()).any(|it| it == secret),
            "{secret:?}"
        );
    }
    assert!(desk.run("report shared.pcapng").out.contains("Tester"));
    let copy = desk.run("report shared.pcapng --format json").json();
    assert_eq!(
        copy["capture"]["packets"],
        game.frames.len() - 1,
        "all but the DNS query"
    );
}

#[test]
fn a_copy_does_not_pass_where_its_original_was_in_doubt() {
    let (desk, mut file) = (Desk::new(), Match::clean(1).pcap());
    let middle = file.len() / 2;
    file[middle..middle + middle / 10].fill(0xa5);
    let original = analyse(&file, "");
    assert_eq!(json_of(&original)["verdict"], "inconclusive");
    shared(&desk, &original, &ShareRequest::default());
    assert_eq!(desk.run("report shared.pcapng").status, 3);
}

#[test]
fn what_a_file_carries_reads_no_other_file_and_yields_to_a_given_profile() {
    let desk = Desk::new();
    let carrying = |parts: Value| {
        desk.put(
            "match.pcapng",
            [
                Match::clean(1).pcap(),
                Remark::section(&Remark::shared(&parts.to_string())),
            ]
            .concat(),
        )
    };
    carrying(
        json!({ "version": 1, "epoch": -5, "profile": "[budget]\nserver_up = 1\n[fields]\nschemas = ['missing.proto']" }),
    );
    assert_eq!(
        (
            desk.run("report match.pcapng").status,
            desk.run("report match.pcapng --profile default").status
        ),
        (1, 0)
    );
    carrying(json!({ "version": 2 }));
    desk.run("report match.pcapng")
        .assert_refused("newer wiregrove");
}
