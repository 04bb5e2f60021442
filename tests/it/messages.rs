//! Bytes by message. Engines with a recording in ../shared are held against that by `.ci/run`; these are built by hand
//! from the layouts.

use serde_json::Value;

use crate::support::*;

/// The count and bytes of one row.
#[track_caller]
pub(crate) fn row(link: &Value, name: &str) -> (u64, u64) {
    let found = list(&link["message_types"])
        .iter()
        .find(|row| row["name"] == name);
    let found = found.unwrap_or_else(|| panic!("no {name} in {}", link["message_types"]));
    (
        found["count"].as_u64().unwrap(),
        found["bytes"].as_u64().unwrap(),
    )
}

/// 300 datagrams each way, from the tick and whether the server sends it.
pub(crate) fn exchange(datagram: impl Fn(u32, bool) -> Vec<u8>) -> Match {
    let mut game = Match::new(1);
    game.stream(player(1), server(), 15.0, 0.0..20.0, |tick, _| {
        datagram(tick, false)
    });
    game.stream(server(), player(1), 15.0, 0.03..20.03, |tick, _| {
        datagram(tick, true)
    });
    game
}

pub(crate) fn filler(tick: u32, len: usize) -> Vec<u8> {
    noise(&mut fastrand::Rng::with_seed(tick.into()), len..len + 1)
}

#[test]
fn enets_counts_are_those_that_the_program_logged() {
    let report = json_of(&recorded("enet_loss_delay.pcap"));
    let count = |from, to, name| row(link(&report, from, to), name).0;
    assert_eq!(
        ["channel 0", "channel 1", "channel 2"].map(|name| count(".1", ".13", name)),
        [1857, 299, 5]
    );
    assert_eq!(
        [
            count(".12", ".1", "channel 0"),
            count(".12", ".1", "channel 1")
        ],
        [3536, 228]
    );
}

#[test]
fn every_byte_is_in_one_row_in_any_range_and_filter() {
    for name in ["enet_loss_delay.pcap", "websocket_before.pcap"] {
        let whole = recorded(name);
        for (range, filter) in [
            (None, ""),
            (
                Some(wiregrove::base::units::TimeRange::from_seconds(7.3, 19.1)),
                "payload.len > 30",
            ),
        ] {
            let part = whole
                .study
                .analyse(range, filter, &Default::default())
                .unwrap();
            for link in part.game_links() {
                let rows = part.message_rows(link);
                assert_eq!(
                    rows.iter().map(|row| row.tally.bits).sum::<u64>(),
                    part.rates.link(link).ip_bytes * 8
                );
                assert!(
                    rows[0].is_message && rows.iter().all(|row| row.name != "(unknown)"),
                    "{name}: {rows:?}"
                );
            }
        }
    }
}

/// Netcode for GameObjects, whose first message comes only after a long handshake.
pub(crate) fn late_netcode() -> Match {
    exchange(|tick, is_server| match tick {
        // A heartbeat.
        ..40 => vec![3, 9, 8, 7, 6, 5, 4, 3, 2],
        150 if !is_server => Vec::new(),
        _ => ngo_datagram(tick),
    })
}

/// A ClientRpc of 15 bytes and a message of type 13 with 42, on Unity Transport 2's fragmenting pipeline.
fn ngo_datagram(tick: u32) -> Vec<u8> {
    let method = twox_hash::XxHash32::oneshot(0, b"Game.dll / System.Void Gun::FireClientRpc()")
        .to_le_bytes();
    let rpc = [
        &[5 << 3 | 1, 13 << 3 | 1, 7 << 4 | 1, 1, 5][..],
        &method,
        &filler(tick, 6),
    ]
    .concat();
    let delta = [&[13 << 3 | 1, 0x42, 0x01][..], &filler(tick, 40)[..]].concat();
    let len = 80_u32.to_le_bytes();
    let batch = [
        &len[..],
        &[0x60, 0x11, 2, 0],
        &len,
        &[0; 8],
        &rpc,
        &delta,
        &[0; 6],
    ]
    .concat();
    [
        &[1, 9, 8, 7, 6, 5, 4, 3, 2, 1][..],
        &(0xc000 | tick as u16).to_le_bytes(),
        &batch,
    ]
    .concat()
}

#[test]
fn netcode_for_gameobjects_is_named_also_through_a_relay() {
    let profile =
        "[names]\nngo_version = '2.1'\nhashed = ['Game.dll / System.Void Gun::FireClientRpc()']";
    let relayed = |inner: Vec<u8>| {
        [
            &[0xda, 0x72, 0, 10][..],
            &[3; 32],
            &(inner.len() as u16).to_be_bytes(),
            &inner,
        ]
        .concat()
    };
    let turned =
        |inner: Vec<u8>| [&[0x40, 1][..], &(inner.len() as u16).to_be_bytes(), &inner].concat();
    type Wrap<'a> = &'a dyn Fn(Vec<u8>) -> Vec<u8>;
    let wrappers: [(Wrap, &str); 3] = [
        (&|inner| inner, "unity-transport"),
        (&relayed, "unity-relay"),
        (&turned, "turn"),
    ];
    for (wrap, outermost) in wrappers {
        let game = exchange(|tick, is_server| {
            if tick == 150 && !is_server {
                Vec::new()
            } else {
                wrap(ngo_datagram(tick))
            }
        });
        let report = json(&game.pcap(), profile);
        let down = link(&report, ".1", ".11");
        assert!(down["layers"][0] == outermost && list(&down["layers"]).last().unwrap() == "ngo");
        assert_eq!(
            [
                row(down, "ClientRpc Gun::FireClientRpc"),
                row(down, "NetworkVariableDelta"),
                row(down, "(padding)")
            ],
            [(300, 4500), (300, 12_900), (0, 1800)]
        );
        assert_eq!(link(&report, ".11", ".1")["lost"], 1);
    }
}

#[test]
fn ngos_types_are_named_only_by_its_version() {
    let file = exchange(|tick, _| ngo_datagram(tick)).pcap();
    for (version, fifth, thirteenth) in [
        ("", "message 5", "message 13"),
        ("ngo_version = '1.7'", "DestroyObject", "TimeSync"),
        (
            "ngo_version = '1.11'",
            "ClientConnected",
            "NetworkVariableDelta",
        ),
    ] {
        let report = json(&file, &format!("[names]\n{version}"));
        let counts = [fifth, thirteenth].map(|name| row(link(&report, ".1", ".11"), name).0);
        assert_eq!(counts, [300, 300]);
    }
}

#[test]
fn unitys_sequenced_fragments_and_wide_windows_are_read() {
    let word = |value: u32| (value as u16).to_le_bytes();
    let datagram = |pipeline: u8, stages: &[&[u8]]| {
        [&[1, 9, 8, 7, 6, 5, 4, 3, 2, pipeline][..], &stages.concat()].concat()
    };
    let game = exchange(|tick, is_server| {
        let batch = &ngo_datagram(tick / 2)[12..];
        match (is_server, tick % 2) {
            (true, 0) => datagram(2, &[&word(tick), &word(0x8000 | tick), &batch[..50]]),
            (true, _) => datagram(2, &[&word(tick), &word(0x4000 | tick), &batch[50..]]),
            // A mask of 3 bytes.
            (false, _) => datagram(3, &[&[0, 3, 0, 0], &word(tick), &[0, 0], &[0xff; 3], batch]),
        }
    });
    let report = game.json();
    let (down, up) = (link(&report, ".1", ".11"), link(&report, ".11", ".1"));
    assert_eq!(
        [row(down, "message 13"), row(up, "message 13")],
        [(150, 150 * 43), (300, 300 * 43)]
    );
    assert!(
        list(&up["message_types"])
            .iter()
            .all(|row| row["name"] != "(unknown)")
    );
}

pub(crate) fn pun() -> Match {
    let rpc = [0xf3, 4, 200, 1, 245, 21, 2, 3, 0, 9, 2, 3, 5, 3, 1];
    exchange(|tick, _| {
        let command = [
            &[6, 0, 1, 0][..],
            &27_u32.to_be_bytes(),
            &(tick + 1).to_be_bytes(),
            &rpc,
        ]
        .concat();
        [
            &[0, 1, 0, 1][..],
            &(tick * 66).to_be_bytes(),
            &[9, 8, 7, 6],
            &command,
        ]
        .concat()
    })
}

#[test]
fn puns_rpcs_are_named_from_the_profile() {
    let game = pun();
    assert_eq!(
        row(
            link(
                &json(&game.pcap(), "[names]\npun_rpcs = ['Chat', 'Shoot']"),
                ".1",
                ".11"
            ),
            "RPC Shoot"
        ),
        (300, 300 * 27)
    );
}

pub(crate) fn fishnet() -> Match {
    exchange(|tick, _| {
        if tick == 2 {
            // LiteNetLib's answer to a peer that it does not know.
            return vec![14];
        }
        let part = [&[0][..], &tick.to_le_bytes(), &[15, 0], &filler(tick, 20)].concat();
        [
            &[12, 27, 0][..],
            &part,
            &[3, 0, 3],
            &(tick as u16).to_le_bytes(),
        ]
        .concat()
    })
}

#[test]
fn fishnet_goes_by_each_bundles_first_message() {
    let game = fishnet();
    assert_eq!(
        row(link(&game.json(), ".1", ".11"), "Replicate first"),
        (299, 299 * 22)
    );
}

/// Fields of so many bits, the lowest first.
#[derive(Default)]
struct BitWriter(Vec<bool>);

impl BitWriter {
    fn put(&mut self, fields: &[(u64, usize)]) -> &mut Self {
        self.0.extend(
            fields
                .iter()
                .flat_map(|&(value, bits)| (0..bits).map(move |bit| value >> bit & 1 == 1)),
        );
        self
    }

    fn bytes(&self) -> Vec<u8> {
        self.0
            .chunks(8)
            .map(|bits| {
                bits.iter()
                    .rev()
                    .fold(0, |byte, &bit| byte << 1 | u8::from(bit))
            })
            .collect()
    }
}

/// One actor of this archetype is spawned, and then updated.
pub(crate) fn unreal_match(archetype: &str) -> Match {
    exchange(|tick, is_server| {
        let mut payload = BitWriter::default();
        let opens = tick == 0 && is_server;
        if opens {
            let name = format!("{archetype}\0");
            // One export with id 9 and no outer object, then actor 4 of that archetype.
            payload.put(&[
                (0, 1),
                (1, 32),
                (9 << 1, 8),
                (1, 8),
                (0, 8),
                (name.len() as u64, 32),
            ]);
            payload
                .put(
                    &name
                        .bytes()
                        .map(|letter| (letter.into(), 8))
                        .collect::<Vec<_>>(),
                )
                .put(&[(4 << 1, 8), (9 << 1, 8)]);
        }
        payload.put(&[(u64::from(tick) * 0x9e37_79b9, 45)]);
        // The player never gets the server's packets 20, 40, 60 and so on.
        let acknowledged = u64::from(tick + 99 + u32::from(is_server));
        let history = if is_server {
            u64::MAX
        } else {
            (0..32)
                .map(|age| u64::from(!(acknowledged - age).is_multiple_of(20)) << age)
                .sum()
        };
        let mut packet = BitWriter::default();
        packet.put(&[
            (0, 6),
            (0, 4),
            (acknowledged, 14),
            (u64::from(tick) + 100, 14),
            (history, 32),
            (0, 1),
        ]);
        packet
            .put(if opens { &[(0b011, 3)] } else { &[(0, 1)] })
            .put(&[(0, 2), (5 << 1, 8), (opens.into(), 3)]);
        packet
            .put(if opens { &[(1, 1), (102 << 1, 8)] } else { &[] })
            .put(&[(payload.0.len() as u64, 13)]);
        packet.0.extend(payload.0);
        packet.put(&[(0b11, 2)]).bytes()
    })
}

#[test]
fn a_token_in_an_unreal_class_is_hidden() {
    let report = unreal_match("Default__Pawn_9f8e7d6c5b4a").json();
    assert_eq!(row(link(&report, ".1", ".11"), "Pawn_*").0, 299);
    assert!(!report.to_string().contains("9f8e7d"));
}

#[test]
fn unreals_channels_take_their_actors_class_and_its_history_shows_later_loss() {
    let report = unreal_match("Default__BP_Tank_C").json();
    let down = link(&report, ".1", ".11");
    assert_eq!(
        (row(down, "BP_Tank_C").0, &down["lost"], &down["lost_later"]),
        (299, &0.into(), &15.into())
    );
    assert_eq!(row(down, "spawn BP_Tank_C").0, 1);
    assert_eq!(findings(&report, "packet-loss").len(), 1);
}

#[test]
fn a_first_byte_that_behaves_like_no_type_names_nothing() {
    let game = exchange(|tick, _| {
        [
            &[1][..],
            &((tick as u16) << 1).to_le_bytes(),
            &[160, 0],
            &filler(tick, 20),
        ]
        .concat()
    });
    assert_eq!(
        row(link(&game.json(), ".1", ".11"), "untyped"),
        (300, 300 * 25)
    );
}

#[test]
fn findings_comparisons_filters_and_budgets_name_messages() {
    let desk = Desk::new();
    desk.run("sample skirmish -o before.pcapng");
    desk.run("sample skirmish-fixed -o after.pcapng");
    let profile = std::fs::read_to_string(in_project("samples/skirmish.toml")).unwrap();
    desk.put("ours.toml", &profile);
    desk.put("typo.toml", profile + "\n[message_budgets]\nsnapshoot = 5");
    let report = desk
        .run("report before.pcapng --profile ours.toml --format json")
        .json();
    assert!(
        findings(&report, "over-budget")[0]["message"]
            .as_str()
            .unwrap()
            .contains("Costliest then: snapshot (")
    );
    let change = &desk
        .run("compare before.pcapng after.pcapng --profile ours.toml --format json")
        .json()["messages"][0];
    assert!(change["after_kbit_s"].as_f64() < change["before_kbit_s"].as_f64());
    let only = desk
        .run("messages before.pcapng --profile ours.toml --filter message==score --format json")
        .json();
    assert!(
        list(&only["messages"])
            .iter()
            .all(|row| row["name"] == "score" || row["name"] == "(headers)")
    );
    assert_eq!(
        desk.run("report after.pcapng --profile typo.toml --format json")
            .json()["doubts"][0]["kind"],
        "unmatched"
    );
}

/// What `wiregrove messages` makes of so many rounds of text from a WebSocket server.
fn web_messages(rounds: u32, texts: impl Fn(u32) -> Vec<String>) -> Value {
    let frame = |text: &str| [&[0x81, text.len() as u8], text.as_bytes()].concat();
    let (mut game, desk, mut messages) = (Match::new(1), Desk::new(), Vec::new());
    for round in 0..rounds {
        let time = 1.0 + f64::from(round) / 20.0;
        messages.push((time, 0, vec![0x82, 0x82, 0, 0, 0, 0, 1, round as u8]));
        messages.extend(
            texts(round)
                .iter()
                .map(|text| (time + 0.02, 1, frame(text))),
        );
    }
    desk.put(
        "web.pcapng",
        game.connection([player(1), server()], messages).pcap(),
    );
    desk.run("messages web.pcapng --format json").json()
}

#[track_caller]
fn find<'a>(rows: &'a Value, field: &str, name: &str) -> &'a Value {
    let found = list(rows).iter().find(|row| row[field] == name);
    found.unwrap_or_else(|| panic!("no {name} in {rows}"))
}

#[test]
fn json_keys_are_counted_by_type_and_name_no_player() {
    let report = web_messages(300, |round| {
        let chat = format!(
            r#"{{"who":"alice","Q":"chat","text":"secret","{}":1}}"#,
            ["once", "sent"][round.min(1) as usize]
        );
        let state =
            r#"{"who":"alice","Q":"state","all":{"bob":{"hp":10},"eve":{"hp":7}},"x9Kq2LmZ":0}"#;
        vec![chat, state.to_owned()]
    });
    assert_eq!(
        ["chat", "state"].map(|name| &find(&report["messages"], "name", name)["count"]),
        [300, 300]
    );
    let hp = find(&report["json_keys"], "key", "hp");
    assert_eq!(
        [&hp["count"], &hp["key_bytes"], &hp["value_bytes"]],
        [600, 600 * 5, 300 * 3]
    );
    assert!(hp["message"] == "state" && hp["is_estimate"] == false);
    // Of 79 bytes of text and 2 of framing.
    assert_near(&hp["share_percent"], 100.0 * 13.0 / 81.0, 0.1);
    for private in ["alice", "bob", "secret", "once", "x9Kq2LmZ"] {
        assert!(!report.to_string().contains(private), "{private}");
    }
}

#[test]
fn a_long_connections_keys_are_estimated_from_a_sample() {
    let report = web_messages(9000, |round| {
        let bonus = if round % 2 == 0 { r#","bonus":1"# } else { "" };
        vec![format!(r#"{{"type":"state","position":[{:1<80}]{bonus}}}"#, ""); 4]
    });
    let bonus = find(&report["json_keys"], "key", "bonus");
    assert_eq!(bonus["is_estimate"], true);
    assert_near(&bonus["count"], 18_000.0, 5.0);
}

#[test]
fn keys_are_counted_in_inflated_text_and_share_the_bytes_on_the_wire() {
    let mut deflater = flate2::Compress::new(flate2::Compression::default(), false);
    let mut messages = Vec::new();
    for round in 0..200 {
        let text = format!(r#"{{"type":"state","velocity":{}}}"#, 1000 + round);
        let mut body = Vec::with_capacity(100);
        deflater
            .compress_vec(text.as_bytes(), &mut body, flate2::FlushCompress::Sync)
            .unwrap();
        body.truncate(body.len() - 4);
        let time = 1.0 + f64::from(round) / 20.0;
        messages.push((time, 0, vec![0x82, 0x82, 0, 0, 0, 0, 1, round as u8]));
        messages.push((
            time + 0.02,
            1,
            [&[0xc1, body.len() as u8], &body[..]].concat(),
        ));
    }
    let desk = Desk::new();
    desk.put(
        "web.pcapng",
        Match::new(1)
            .connection([player(1), server()], messages)
            .pcap(),
    );
    let report = desk.run("messages web.pcapng --format json").json();
    let key = find(&report["json_keys"], "key", "velocity");
    assert_eq!(
        [&key["count"], &key["key_bytes"], &key["value_bytes"]],
        [200, 2200, 800]
    );
    assert_eq!(key["is_compressed"], true);
    assert_near(&key["share_percent"], 100.0 * 15.0 / 32.0, 2.0);
}

#[test]
fn a_value_that_tells_nothing_of_a_message_is_no_type() {
    let report = web_messages(300, |round| {
        vec![format!(
            r#"{{"from":"{}","x":{round}}}"#,
            ["alice", "bob"][round as usize % 2]
        )]
    });
    assert_eq!(
        find(&report["messages"], "name", "other JSON")["count"],
        300
    );
}
