//! Encodings that describe themselves, schemas, layouts, filters, and what stays private.

use super::arena::*;
use super::*;

const RECORDS: usize = 9 * TICKS as usize;

#[test]
fn json_fields_have_their_bytes_changes_and_roles() {
    let data = run(&Fixes::default().play(1), "fields", "");
    let ships = worlds(1).concat();
    let health = field(&data, "ships[].health");
    let bytes: usize = ships
        .iter()
        .map(|it| format!(r#""health":{},"#, it.health).len())
        .sum();
    assert!(
        health["count"] == RECORDS
            && health["bytes"] == bytes
            && health["max"] == 100.0
            && health["inferred"] == false,
        "{health}"
    );
    assert_near(
        &health["changed_percent"],
        changed_percent(1, |it| it.health),
        0.01,
    );
    assert_near(
        &field(&data, "ships[].y")["changed_percent"],
        changed_percent(1, |it| it.position[1]),
        0.01,
    );
    let roles = ["id", "z", "vx", "heading"]
        .map(|name| field(&data, &format!("ships[].{name}"))["role"].as_str());
    assert_eq!(
        roles,
        [Some("id"), Some("position"), Some("velocity"), None]
    );
    // No byte counts twice, and none is left out.
    let down = list(&data["fields"])
        .iter()
        .filter(|it| it["direction"] == "to players");
    assert_eq!(
        down.filter_map(|it| it["bytes"].as_u64()).sum::<u64>(),
        Fixes::default().snapshots(1).concat().len() as u64
    );
    assert!(MODELS.iter().all(|it| !data.to_string().contains(it)));
}

#[test]
fn message_pack_and_cbor_are_read_as_tables_and_as_tuples() {
    // The first bytes of a map, a list, a text, a float and a 16-bit number.
    for [map, list, text, float, number] in [
        [0x80, 0x90, 0xa0, 0xca, 0xcd],
        [0xa0, 0x80, 0x60, 0xfa, 0x19],
    ] {
        let floats = |ship: &Ship| {
            ship.position
                .iter()
                .flat_map(|&it| [&[float][..], &(it as f32).to_be_bytes()].concat())
                .collect::<Vec<u8>>()
        };
        let id = |ship: &Ship| [&[number][..], &(ship.id + 300).to_be_bytes()].concat();
        let by_id = |ship: &Ship| {
            [
                &id(ship)[..],
                &[map + 1, text + 3],
                b"pos",
                &[list + 3],
                &floats(ship),
            ]
            .concat()
        };
        let tuple = |ship: &Ship| [&[list + 4][..], &floats(ship), &id(ship)].concat();
        for (first, record, path) in [
            (map, &by_id as &dyn Fn(&Ship) -> Vec<u8>, "ships.*.pos[1]"),
            (list, &tuple, "ships[][1]"),
        ] {
            let head = [&[map + 1, text + 5][..], b"ships", &[first + 9]].concat();
            let data = run(
                &on_udp(2, |_, ships| {
                    head.iter()
                        .copied()
                        .chain(ships.iter().flat_map(record))
                        .collect()
                }),
                "fields",
                "",
            );
            let row = field(&data, path);
            assert!(
                row["count"] == RECORDS && row["bytes"] == 5 * RECORDS && row["type"] == "f32",
                "{row}"
            );
            assert_near(
                &row["changed_percent"],
                changed_percent(2, |it| it.position[1] as f32),
                0.01,
            );
        }
    }
}

fn protobuf() -> Match {
    let delimited = |tag: u8, body: Vec<u8>| [vec![tag, body.len() as u8], body].concat();
    on_udp(3, |tick, ships| {
        let ship = |ship: &Ship| {
            let floats = |values: [f64; 3]| {
                (1..)
                    .zip(values)
                    .filter(|it| it.1 != 0.0)
                    .flat_map(|(number, it)| {
                        [&[number << 3 | 5][..], &(it as f32).to_le_bytes()].concat()
                    })
                    .collect()
            };
            let parts = [
                vec![8, ship.id as u8],
                delimited(0x12, floats(ship.position)),
                delimited(0x1a, floats(ship.velocity)),
                delimited(0x22, MODELS[ship.model].into()),
            ];
            delimited(0x12, parts.concat())
        };
        [8, 1 + tick as u8 % 100]
            .into_iter()
            .chain(ships.iter().flat_map(ship))
            .collect()
    })
}

#[test]
fn protobuf_is_named_by_a_schema_as_windows_saves_it_and_numbered_without() {
    let desk = Desk::new();
    desk.put("match.pcapng", protobuf().pcap());
    desk.put(
        "vector.proto",
        "syntax = 'proto3'; message Vector { float x = 1; float y = 2; float z = 3; }",
    );
    let schema = "syntax = 'proto3';\r\nimport 'vector.proto';\r\nmessage Ship { uint32 id = 1; Vector at = 2; Vector speed = 3; string model = 4; }\r\n\
                  message Snapshot { uint32 tick = 1; repeated Ship ships = 2; }";
    desk.put(
        "game.proto",
        format!("\u{feff}{schema}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    let moving = worlds(3)
        .concat()
        .iter()
        .filter(|it| it.velocity[0] != 0.0)
        .count();
    for (flag, path, is_inferred) in [
        ("--schema game.proto", "ships[].speed.x", false),
        ("", "2[].3.1", true),
    ] {
        let data = desk
            .run(&format!("fields match.pcapng {flag} --format json"))
            .json();
        let row = field(&data, path);
        assert!(
            row["count"] == moving
                && row["bytes"] == 5 * moving
                && row["inferred"] == is_inferred
                && row["role"] == "velocity",
            "{row}"
        );
        assert_near(
            &row["changed_percent"],
            changed_percent(3, |it| it.velocity[0] as f32),
            0.01,
        );
    }
    desk.put(
        "bad.proto",
        "syntax = 'proto3';\nmessage Ship { Vector at = 2; }",
    );
    desk.run("fields match.pcapng --schema bad.proto")
        .assert_refused("Vector");
    desk.run("fields match.pcapng --schema match.pcapng")
        .assert_refused("is no .proto file");
    desk.run("fields match.pcapng --schema game.proto -o game.proto")
        .assert_refused("game.proto");
}

pub(super) const LAYOUT: &str = r#"
[[layouts]]
message = "datagram 7"
byte_order = "big"
offset = 1
fields = [
  { name = "count", type = "u8" },
  { name = "ships", count = "count", fields = [
    { name = "id", type = "u16", role = "id" },
    { name = "place", type = "f32", count = 3, role = "position" },
    { name = "damage", type = "i16" },
    { name = "len", type = "u8" },
    { name = "model", type = "text", width = "len" },
  ] },
]"#;

pub(super) fn in_layout() -> Match {
    on_udp(4, |_, ships| {
        let ship = |it: &Ship| {
            let place = it.position.map(|it| (it as f32).to_be_bytes()).concat();
            [
                &it.id.to_be_bytes()[..],
                &place,
                &(it.health - 100).to_be_bytes(),
                &[MODELS[it.model].len() as u8],
                MODELS[it.model].as_bytes(),
            ]
            .concat()
        };
        [7, ships.len() as u8]
            .into_iter()
            .chain(ships.iter().flat_map(ship))
            .collect()
    })
}

#[test]
fn a_declared_layout_has_records_signed_numbers_and_text() {
    let (data, ships) = (run(&in_layout(), "fields", LAYOUT), worlds(4).concat());
    assert_eq!(
        field(&data, "ships[].damage")["min"],
        f64::from(ships.iter().map(|it| it.health - 100).min().unwrap())
    );
    assert_eq!(
        field(&data, "ships[].model")["bytes"],
        ships.iter().map(|it| MODELS[it.model].len()).sum::<usize>()
    );
    assert!(
        field(&data, "ships[].place[2]")["role"] == "position"
            && field(&data, "count")["inferred"] == false
    );
    let desk = Desk::with_match();
    for (from, to, cause) in [
        ("count = \"count\"", "count = \"cuont\"", "no earlier field"),
        ("i16", "int16", "unknown value"),
        ("\"len\", type", "\"id\", type", "name of its own"),
    ] {
        desk.put("game.toml", LAYOUT.replace(from, to));
        desk.run("fields match.pcapng --profile game.toml")
            .assert_refused(cause);
    }
}

#[test]
fn a_filter_tests_values() {
    let analysis = analyse(&in_layout().pcap(), LAYOUT);
    type Test = fn(&Ship) -> bool;
    let tests: [(&str, Test); 4] = [
        ("field.damage <= -2", |it| it.health <= 98),
        ("field.ships.place.1 > 450.5", |it| it.position[1] > 450.5),
        ("field.id in {11..12}", |it| (11..=12).contains(&it.id)),
        ("field.model == \"Freighter\"", |it| it.model == 1),
    ];
    for (filter, test) in tests {
        let shown = analysis
            .study
            .analyse(None, filter, &Default::default())
            .unwrap();
        let packets: u64 = shown.links().map(|it| shown.rates.link(it).packets).sum();
        assert_eq!(
            packets as usize,
            worlds(4).iter().filter(|it| it.iter().any(test)).count(),
            "{filter}"
        );
    }
}

#[test]
fn a_packets_values_lie_on_their_bytes_across_segments() {
    let analysis = analyse(&Fixes::default().play(1).pcap(), "");
    let capture = analysis.capture();
    let link = analysis
        .game_links()
        .max_by_key(|&it| analysis.rates.link(it).ip_bytes)
        .unwrap();
    for packet in capture.packets_of(link).iter().skip(40).take(4) {
        let payloads = capture.payloads(&[packet]);
        let values: Vec<_> = wiregrove::fields::packet_messages(capture, packet)
            .into_iter()
            .flat_map(|it| it.values)
            .collect();
        assert!(values.len() > 5);
        // The first and the last may be cut by a segment's end.
        for value in &values[1..values.len() - 1] {
            let text =
                String::from_utf8_lossy(&payloads.get(0)[value.bytes.clone()]).replace('"', "");
            assert_eq!(
                text.trim_end_matches(','),
                format!("{}:{}", value.path.rsplit('.').next().unwrap(), value.value)
            );
        }
    }
}

#[test]
fn names_secrets_and_numbers_that_could_be_one_stay_private() {
    let game = on_udp(5, |tick, ships| {
        let players = ["zoltan", "wilhelmina", "Xq7Lm2Pz9Kd4"]
            .into_iter()
            .zip(ships);
        let players = players.map(|(name, ship)| (name.to_owned(), serde_json::json!({ "x": ship.position[0], "y": ship.position[1], "pin": 4711, "mail": "z@example.org" })));
        serde_json::json!({ "account": 76_561_198_000 + u64::from(tick), "near": players.collect::<serde_json::Map<_, _>>(), "kills": { "zoltan": 1, "wilhelmina": tick / 50 } }).to_string().into()
    });
    for command in ["fields", "report", "plan", "messages"] {
        let output = run(&game, &format!("{command} --player-down 10"), "").to_string();
        for private in [
            "zoltan",
            "wilhelmina",
            "Xq7Lm",
            ":4711",
            "example.org",
            "76561198",
        ] {
            assert!(!output.contains(private), "{private} in {command}");
        }
    }
    assert_eq!(
        field(&run(&game, "fields --include-private", ""), "near.*.pin")["min"],
        4711.0
    );
}

#[test]
fn compare_and_trend_name_the_field_that_grew() {
    let desk = Desk::new();
    for (night, has_skins) in [false, false, false, false, true, true]
        .into_iter()
        .enumerate()
    {
        desk.put(
            &format!("{night}.pcapng"),
            Fixes {
                has_skins,
                ..Fixes::default()
            }
            .play(1)
            .pcap(),
        );
        desk.run(&format!("report {night}.pcapng -o {night}.json"));
    }
    assert_eq!(
        desk.run("compare 0.json 5.pcapng --format json").json()["messages"][0]["field"],
        "ships[].skin"
    );
    assert!(
        desk.run("compare 0.json 1.pcapng --format json").json()["messages"][0]["field"].is_null()
    );
    let trend = desk
        .run("trend 0.json 1.json 2.json 3.json 4.json 5.json --format json")
        .json();
    assert_eq!(trend["steps"][0]["field"], "ships[].skin");
}

#[test]
fn damaged_messages_never_panic_under_any_lever() {
    use wiregrove::fields::{FieldLever::*, OwnEntity};
    let recorded = |name: &str| {
        let mut file = Vec::new();
        let packed =
            std::fs::File::open(in_project(&format!("tests/engines/{name}.pcap.gz"))).unwrap();
        std::io::copy(&mut flate2::read::GzDecoder::new(packed), &mut file).unwrap();
        file
    };
    let levers = [
        ChangedOnly,
        ShortKeys,
        TextAsNumbers,
        Quantise("*".into(), 0.01),
        DeadReckon {
            distance: 1.0,
            refresh_seconds: 1.0,
        },
        Interest(99.0, OwnEntity::MostCrowded),
    ];
    let question = wiregrove::planning::whatif::WhatIf {
        levers: wiregrove::fixes::Fix::on_fields(levers.map(Into::into)),
        ..Default::default()
    };
    for file in [
        recorded("colyseus"),
        recorded("godot3"),
        recorded("godot4"),
        recorded("socketio"),
        protobuf().pcap(),
        in_layout().pcap(),
    ] {
        for seed in seeds("DAMAGE", 0..2) {
            let (mut file, mut random) = (file.clone(), fastrand::Rng::with_seed(seed));
            for _ in 0..150 {
                let at = random.usize(file.len() / 3..file.len());
                file[at] = [0, 0x7f, 0xff, random.u8(..)][random.usize(..4)];
            }
            let analysis = analyse(&file, LAYOUT);
            let answer =
                wiregrove::planning::whatif::ask(&analysis, &question, &Default::default())
                    .unwrap();
            assert!(answer.after.kbit_s <= answer.before.kbit_s + 1e-9);
        }
    }
}
