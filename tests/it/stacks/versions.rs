//! Versions and forms that have no recording here, laid out from their sources.

use flate2::{Compress, Compression, FlushCompress};
use twox_hash::XxHash32;

use super::*;
use crate::messages::{exchange, filler, row};

/// A packet of Unity Transport 2 with one batch of messages, each a type and a body.
pub(crate) fn ngo_packet(tick: u32, messages: &[(u8, Vec<u8>)]) -> Vec<u8> {
    let message = |(kind, body): &(u8, Vec<u8>)| {
        [
            &[kind << 3 | 1][..],
            &((body.len() as u16) << 3 | 2).to_le_bytes(),
            body,
        ]
        .concat()
    };
    let messages_bytes: Vec<u8> = messages.iter().flat_map(message).collect();
    let len = (16 + messages_bytes.len() as u32).to_le_bytes();
    let head = [
        &[1, 9, 8, 7, 6, 5, 4, 3, 2, 1][..],
        &(0xc000 | tick as u16).to_le_bytes(),
    ]
    .concat();
    [
        &head[..],
        &len,
        &[0x60, 0x11, messages.len() as u8, 0],
        &len,
        &[0; 8],
        &messages_bytes,
    ]
    .concat()
}

#[test]
fn ngos_transform_and_proxy_are_named_by_version_on_either_carrier() {
    let method = XxHash32::oneshot(0, b"Game.dll / System.Void Gun::JumpRpc()").to_le_bytes();
    // One target, a delivery, a sender, an object, a behaviour and the method.
    let proxy = [
        &[1, 0, 0, 0][..],
        &[7; 8],
        &[3 << 3 | 1, 0x11, 0x71, 1, 5],
        &method,
    ]
    .concat();
    for (version, transform, proxied) in [
        ("1.8", 0, 12),
        ("1.9", 12, 15),
        ("1.15", 12, 15),
        ("2.13.1", 12, 15),
    ] {
        let packet = |tick| {
            ngo_packet(
                tick,
                &[(transform, filler(tick, 30)), (proxied, proxy.clone())],
            )
        };
        let profile = format!(
            "[names]\nngo_version = '{version}'\nhashed = ['Game.dll / System.Void Gun::JumpRpc()']"
        );
        let web = on_websocket("/", |tick| vec![ws_frame(0x82, &packet(tick))], &[3; 9]);
        for (game, count) in [(exchange(|tick, _| packet(tick)), 300), (web, 200)] {
            let first = if transform == 0 {
                "ConnectionApproved"
            } else {
                "NetworkTransform"
            };
            assert_counts(
                down(&json(&game.pcap(), &profile)),
                &[(first, count), ("Proxy Gun::JumpRpc", count)],
            );
        }
    }
}

#[test]
fn ngos_join_gives_its_types_without_a_version() {
    let names = [
        "ConnectionApproved",
        "ConnectionRequest",
        "TimeSync",
        "OfALaterVersion",
        "NetworkTransform",
    ];
    let listed = names.map(|name| {
        [
            &XxHash32::oneshot(0, format!("Unity.Netcode.{name}Message").as_bytes()).to_le_bytes()
                [..],
            &[1],
        ]
        .concat()
    });
    let game = exchange(|tick, is_server| match (tick, is_server) {
        (0, false) => ngo_packet(
            0,
            &[(1, [&[5 << 3 | 1][..], &listed.concat(), &[0; 9]].concat())],
        ),
        _ => ngo_packet(tick, &[(4, filler(tick, 30)), (3, filler(tick, 9))]),
    });
    assert_counts(
        down(&game.json()),
        &[("NetworkTransform", 300), ("message 3", 300)],
    );
}

#[test]
fn mirrors_methods_are_named_in_old_versions_on_websocket_and_tcp() {
    const METHOD: &str = "System.Void Player::RpcMove(UnityEngine.Vector3)";
    let fnv = METHOD.bytes().fold(0x811c_9dc5_u32, |hash, it| {
        (hash ^ u32::from(it)).wrapping_mul(0x0100_0193)
    });
    for (hash, is_before_90) in [
        ((fnv >> 16 ^ fnv) as u16, false),
        (fnv as u16, false),
        (fnv as u16, true),
    ] {
        let batch = |tick: u32| {
            let number = |value: u8| {
                if is_before_90 {
                    vec![value, 0, 0, 0]
                } else {
                    vec![value]
                }
            };
            let rpc = [
                &[0x2e, 0x9d][..],
                &number(7),
                &[0],
                &hash.to_le_bytes(),
                &number(13),
                &filler(tick, 12),
            ]
            .concat();
            [&f64::from(tick).to_le_bytes()[..], &[rpc.len() as u8], &rpc].concat()
        };
        let telepathy =
            |tick| [&(batch(tick).len() as u32).to_be_bytes()[..], &batch(tick)].concat();
        for game in [
            on_websocket("/", |tick| vec![ws_frame(0x82, &batch(tick))], &batch(1)),
            on_tcp(&[], |tick| vec![telepathy(tick)], telepathy),
        ] {
            assert_counts(
                down(&json(
                    &game.pcap(),
                    &format!("[names]\nhashed = ['{METHOD}']"),
                )),
                &[("Rpc Player::RpcMove", 200)],
            );
        }
    }
}

#[test]
fn godot_4_is_read_on_websocket() {
    let path = [&[1][..], &[b'a'; 32], &[0, 5, 0, 0, 0], b"World/Ball\0"].concat();
    let sync = |tick: u32| {
        [
            &[6, tick as u8, 0, 5, 0, 0, 0x80, 16, 0, 0, 0][..],
            &filler(tick, 16),
        ]
        .concat()
    };
    let frames = |tick| {
        [vec![9, 9, 9, 9], path.clone(), sync(tick)][if tick == 0 { 0 } else { 2 }..]
            .iter()
            .map(|it| ws_frame(0x82, it))
            .collect()
    };
    assert_counts(
        down(&on_websocket("/", frames, &[0x80, 1, 0]).json()),
        &[("sync World/Ball", 200)],
    );
}

#[test]
fn socket_io_keeps_spaces_and_charges_attachments_to_their_event() {
    let binary = br#"451-["state",{"_placeholder":true,"num":0}]"#;
    let frames = |tick| {
        vec![
            ws_frame(0x81, br#"42["game over",1]"#),
            ws_frame(0x81, binary),
            ws_frame(0x82, &filler(tick, 100)),
        ]
    };
    let report = on_websocket("/socket.io/?EIO=4", frames, br#"42["input",1]"#).json();
    assert_counts(down(&report), &[("game over", 200), ("state", 200)]);
    assert_eq!(
        row(link(&report, ".1", ".11"), "state").1,
        200 * (binary.len() as u64 + 104)
    );
}

#[test]
fn colyseus_is_told_by_its_messages_and_not_by_its_url() {
    let patches = |tick| vec![ws_frame(0x82, &[&[0x8f][..], &filler(tick, 20)].concat())];
    assert_counts(
        down(&on_websocket("/a/b?sessionId=x", patches, &[19, 0x80, 1]).json()),
        &[("state patch", 200)],
    );
    let states = |_| vec![ws_frame(0x81, br#"{"type":"state"}"#)];
    assert_counts(
        down(&on_websocket("/a?sessionId=x", states, br#"{"type":"input"}"#).json()),
        &[("state", 200)],
    );
}

#[test]
fn a_compressed_stream_that_is_joined_late_invents_no_type_and_says_why() {
    let mut stream = Compress::new(Compression::default(), false);
    let frames = |tick: u32| {
        let mut packed = Vec::with_capacity(400);
        stream
            .compress_vec(
                &[&[7; 20][..], &filler(tick, 10)].concat(),
                &mut packed,
                FlushCompress::Sync,
            )
            .unwrap();
        vec![ws_frame(0xc2, &packed[..packed.len() - 4])]
    };
    let mut game = on_websocket("/", frames, &[1, 2]);
    assert_counts(down(&game.json()), &[("type 7", 200)]);
    game.frames
        .retain(|it| it.0 > 3 * wiregrove::base::units::SECOND);
    let report = game.json();
    assert!(
        down(&report).keys().all(|name| name == "type 7"),
        "{:?}",
        down(&report)
    );
    assert!(
        report["capture"]["notes"]
            .to_string()
            .contains("lacks the connection's start")
    );
}

#[test]
fn photon_voice_is_no_instantiate() {
    // Event 202, whose data is a byte.
    let event = [0xf3, 4, 202, 1, 245, 3, 7];
    let game = exchange(|tick, _| {
        [
            &[0, 1, 0, 1][..],
            &(tick * 66).to_be_bytes(),
            &[9, 8, 7, 6, 6, 0, 1, 0],
            &19_u32.to_be_bytes(),
            &(tick + 1).to_be_bytes(),
            &event,
        ]
        .concat()
    });
    assert_counts(down(&game.json()), &[("Photon Voice", 300)]);
}

#[test]
fn fishnet_is_found_at_an_idle_client_and_despite_an_odd_datagram() {
    for odd in [vec![11, 1, 2, 3], vec![8, 7], vec![16; 30], vec![31; 9]] {
        let game = exchange(|tick, is_server| {
            let id = if tick % 15 == 0 { 14 } else { 40 };
            let part = [&[0][..], &tick.to_le_bytes(), &[id, 0], &filler(tick, 20)].concat();
            match tick == 3 && !is_server {
                true => odd.clone(),
                false => [
                    &[12, 27, 0][..],
                    &part,
                    &[3, 0, 3],
                    &(tick as u16).to_le_bytes(),
                ]
                .concat(),
            }
        });
        assert_eq!(
            link(&game.json(), ".1", ".11")["layers"],
            serde_json::json!(["litenetlib", "fishnet"]),
            "{odd:?}"
        );
    }
}
