//! Engines' own encodings, laid out from their sources, and Colyseus from a recording.

use super::*;
use crate::messages::exchange;
use crate::stacks::versions::ngo_packet;
use crate::stacks::{on_websocket, ws_frame};

fn floats(tick: u32, count: u32) -> Vec<u8> {
    (0..count)
        .flat_map(|axis| (tick as f32 / 4.0 + axis as f32).to_le_bytes())
        .collect()
}

#[track_caller]
fn assert_field(data: &Value, path: &str, [count, bytes]: [u64; 2], max: f64) {
    let row = field(data, path);
    assert!(
        row["count"] == count
            && row["bytes"] == count * bytes
            && row["max"] == max
            && row["inferred"] == false,
        "{row}"
    );
}

#[test]
fn godots_properties_are_named_by_a_scene() {
    let path = [&[1][..], &[b'a'; 32], &[0, 5, 0, 0, 0], b"World/Ball\0"].concat();
    // A Vector3, an int in its short form, and a dictionary with one string.
    let values = |tick: u32| {
        [
            &[9, 0, 0, 0][..],
            &floats(tick, 3),
            &[2, tick as u8 % 100],
            &[27, 0, 0, 0, 1, 0, 0, 0, 4, 0, 0, 0, 2, 0, 0, 0],
            b"hp\0\0",
            &[2, 0, 0, 0, tick as u8, 0, 0, 0],
        ]
        .concat()
    };
    let sync = |tick: u32| {
        [
            &[
                6,
                tick as u8,
                0,
                5,
                0,
                0,
                0x80,
                values(tick).len() as u8,
                0,
                0,
                0,
            ][..],
            &values(tick),
        ]
        .concat()
    };
    let delta = |tick: u32| {
        [
            &[0x16, 5, 0, 0, 0x80][..],
            &2_u64.to_le_bytes(),
            &[1, 0, 0, 0, 1 | (tick as u8) << 7],
        ]
        .concat()
    };
    let frames = |tick| {
        [vec![9, 9, 9, 9], path.clone(), sync(tick), delta(tick)][if tick == 0 { 0 } else { 2 }..]
            .iter()
            .map(|it| ws_frame(0x82, it))
            .collect()
    };
    let desk = Desk::new();
    desk.put(
        "match.pcapng",
        on_websocket("/", frames, &[0x80, 1, 0]).pcap(),
    );
    let property = |(number, (name, mode)): (usize, (&str, u8))| {
        format!(
            "properties/{number}/path = NodePath(\".:{name}\")\r\nproperties/{number}/spawn = true\r\nproperties/{number}/replication_mode = {mode}\r\n"
        )
    };
    let properties: String = [
        ("position", 1),
        ("is_hot", 2),
        ("colour", 0),
        ("spin", 1),
        ("is_wet", 2),
        ("stats", 1),
    ]
    .into_iter()
    .enumerate()
    .map(property)
    .collect();
    desk.put("ball.tscn", format!("[gd_scene format=3]\r\n\r\n[sub_resource type=\"SceneReplicationConfig\" id=\"1\"]\r\n{properties}\r\n[node name=\"Ball\" type=\"Node3D\"]\r\n"));
    assert_field(
        &desk.run("fields match.pcapng --format json").json(),
        "vector3_0",
        [200, 16],
        51.75,
    );
    let data = desk
        .run("fields match.pcapng --schema ball.tscn --format json")
        .json();
    assert_field(&data, "position", [200, 16], 51.75);
    assert_field(&data, "spin", [200, 2], 99.0);
    assert_field(&data, "stats.hp", [200, 20], 199.0);
    assert_field(&data, "is_wet", [200, 1], 1.0);
}

#[test]
fn photons_values_are_read_in_both_protocols() {
    let vector = |tick: u32| {
        floats(tick, 3)
            .chunks(4)
            .flat_map(|it| it.iter().rev())
            .copied()
            .collect::<Vec<u8>>()
    };
    // A list of a vector and a number, which in the newer protocol has a type for its size and sign.
    let old = |tick: u32| {
        [
            &[0, 1, 245, b'z', 0, 2, b'c', b'V', 0, 12][..],
            &vector(tick),
            &[b'k', 0, tick as u8],
        ]
        .concat()
    };
    let new = |tick: u32| {
        [
            &[1, 245, 23, 2, 0x80 + b'V', 12][..],
            &vector(tick),
            &[11, tick as u8],
        ]
        .concat()
    };
    for (parameters, lens) in [(&old as &dyn Fn(u32) -> Vec<u8>, [16, 3]), (&new, [14, 2])] {
        let game = exchange(|tick, _| {
            let event = [&[0xf3, 4, 201][..], &parameters(tick)].concat();
            [
                &[0, 1, 0, 1][..],
                &(tick * 66).to_be_bytes(),
                &[9, 8, 7, 6, 6, 0, 1, 0],
                &(12 + event.len() as u32).to_be_bytes(),
                &(tick + 1).to_be_bytes(),
                &event,
            ]
            .concat()
        });
        let data = run(&game, "fields", "");
        assert_field(&data, "data[0]", [300, lens[0]], 76.75);
        assert_field(&data, "data[1]", [300, lens[1]], 255.0);
    }
}

#[test]
fn mirrors_transforms_are_read() {
    let batch = |tick: u32| {
        // Position x and z, and a packed rotation.
        let unreliable = [
            &[0x2e, 0x9d, 7, 0, 0x68, 0xe0, 14, 0b0001_1101][..],
            &floats(tick, 2),
            &tick.to_le_bytes(),
        ]
        .concat();
        // The second component: three steps, and a packed rotation.
        let reliable = [
            &[0x33, 0x30, 8, 10, 2, 7, tick as u8 % 8 * 2, 1, 0][..],
            &tick.to_le_bytes(),
        ]
        .concat();
        [
            &f64::from(tick).to_le_bytes()[..],
            &[unreliable.len() as u8],
            &unreliable,
            &[reliable.len() as u8],
            &reliable,
        ]
        .concat()
    };
    let data = run(
        &on_websocket("/", |tick| vec![ws_frame(0x82, &batch(tick))], &batch(1)),
        "fields",
        "",
    );
    assert_field(&data, "position.z", [200, 4], 50.75);
    assert_field(&data, "object_1.position_step.x", [200, 1], 7.0);
    assert!(
        !paths(&data).contains(&"position.y") && field(&data, "packed_rotation")["bytes"] == 800
    );
}

#[test]
fn ngos_transform_is_read() {
    // An object, a behaviour, the flags of position x and y and of rotation y, and a tick.
    let transform = |tick: u32| {
        [
            &[0x71, 1][..],
            &(0b10_0110_u16 << 3 | 2).to_le_bytes(),
            &((tick as u16 * 2) << 3 | 2).to_le_bytes(),
            &floats(tick, 3),
        ]
        .concat()
    };
    let data = run(
        &exchange(|tick, _| ngo_packet(tick, &[(12, transform(tick))])),
        "fields",
        "[names]\nngo_version = '2.1'",
    );
    assert_field(&data, "position.y", [300, 4], 75.75);
    assert_field(&data, "rotation.y", [300, 4], 76.75);
    assert_field(&data, "tick", [300, 2], 299.0);
}

#[test]
fn colyseus_is_named_by_its_join_and_every_byte_of_a_patch_is_in_a_field() {
    let json = |command: &str| {
        Desk::new()
            .run_with(
                &format!("{command} --format json"),
                &[in_project("tests/engines/colyseus.pcap.gz")
                    .to_str()
                    .unwrap()],
            )
            .json()
    };
    let (data, messages) = (json("fields"), json("messages"));
    let patches = list(&messages["messages"])
        .iter()
        .find(|it| it["name"] == "state patch")
        .unwrap();
    let bytes: u64 = list(&data["fields"])
        .iter()
        .filter(|it| it["message"] == "state patch")
        .filter_map(|it| it["bytes"].as_u64())
        .sum();
    // WebSocket's header has two bytes or four.
    let headers = patches["bytes"].as_u64().unwrap() - bytes;
    assert!((2..=4).contains(&headers.div_ceil(patches["count"].as_u64().unwrap())));
    assert!(
        field(&data, "mobs.*.x")["role"] == "position" && field(&data, "mobs.*.y")["type"] == "f32"
    );
}
