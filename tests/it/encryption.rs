//! TLS and QUIC with a key log. What the recordings hold is stated in tests/encryption/record.py.

use std::io::Read;

use serde_json::{Value, json};
use wiregrove::analysis::{Analysis, Study};
use wiregrove::base::progress::Progress;
use wiregrove::base::units::{MICROSECOND, Nanos, SECOND};
use wiregrove::formats::{CaptureSource, LinkType};
use wiregrove::profile::Profile;
use wiregrove::report::ReportFormat;
use wiregrove::transports::encrypted::Keys;

use crate::support::*;

const TLS: [&str; 5] = [
    "tls12_aes128",
    "tls12_aes256",
    "tls12_chacha",
    "tls13_aes256",
    "tls13_chacha",
];
const QUIC: [&str; 3] = ["webtransport", "webtransport_v2_retry", "quic_own_protocol"];

type Frames = Vec<(Nanos, Vec<u8>)>;

fn key_log(name: &str) -> String {
    std::fs::read_to_string(in_project(&format!("tests/encryption/{name}.keys"))).unwrap()
}

/// IP packets, with times from the first.
fn frames(name: &str) -> Frames {
    let (mut file, mut frames) = (Vec::new(), Frames::new());
    let packed =
        std::fs::File::open(in_project(&format!("tests/encryption/{name}.pcap.gz"))).unwrap();
    flate2::read::GzDecoder::new(packed)
        .read_to_end(&mut file)
        .unwrap();
    let mut reader = pcap_file::pcap::PcapReader::new(&file[..]).unwrap();
    while let Some(packet) = reader.next_packet() {
        let packet = packet.unwrap();
        frames.push((
            packet.timestamp().as_micros() as Nanos * MICROSECOND,
            packet.data().to_vec(),
        ));
    }
    let start = frames[0].0;
    frames
        .into_iter()
        .map(|(time, frame)| (time - start, frame))
        .collect()
}

fn file(frames: &Frames) -> Vec<u8> {
    pcapng(LinkType::RAW_IP, frames, usize::MAX)
}

/// With a secrets block after the packets.
fn with_secrets(name: &str) -> Vec<u8> {
    let mut log = key_log(name).into_bytes();
    let log_len = log.len() as u32;
    log.resize(log.len().next_multiple_of(4), 0);
    let len = log.len() as u32 + 20;
    let head = [10, len, 0x544c_534b, log_len]
        .map(u32::to_le_bytes)
        .concat();
    [file(&frames(name)), head, log, len.to_le_bytes().to_vec()].concat()
}

fn unlocked(file: &[u8], log: &str) -> Analysis {
    let (mut keys, progress) = (Keys::default(), Progress::default());
    keys.add(log);
    let study = Study::open_with_keys(
        &[CaptureSource::memory("match", file)],
        Profile::default(),
        false,
        keys,
        &progress,
    );
    study.unwrap().analyse(None, "", &progress).unwrap()
}

fn report(frames: &Frames, log: &str) -> Value {
    json_of(&unlocked(&file(frames), log))
}

/// To the player, and from the player.
fn both_links(report: &Value) -> [&Value; 2] {
    [link(report, ".1", ".11"), link(report, ".11", ".1")]
}

fn rows(link: &Value) -> &[Value] {
    link["message_types"].as_array().map_or(&[], Vec::as_slice)
}

/// A type's count and bytes.
fn row(link: &Value, name: &str) -> [u64; 2] {
    let row = rows(link).iter().find(|row| row["name"] == name);
    ["count", "bytes"].map(|key| row.map_or(0, |row| row[key].as_u64().unwrap()))
}

#[track_caller]
fn assert_adds_up(link: &Value) {
    let sum: u64 = rows(link)
        .iter()
        .map(|row| row["bytes"].as_u64().unwrap())
        .sum();
    assert!(rows(link).is_empty() || link["ip_bytes"] == sum, "{link}");
}

fn key_note(report: &Value) -> &str {
    let note = list(&report["capture"]["notes"])
        .iter()
        .find(|note| note["kind"] == "encrypted");
    note.map_or("", |note| note["message"].as_str().unwrap())
}

fn secrets(log: &str) -> impl Iterator<Item = &str> {
    log.lines().filter_map(|line| line.split(' ').nth(2))
}

#[test]
fn websocket_messages_are_named_under_every_cipher() {
    for name in TLS {
        let report = report(&frames(name), &key_log(name));
        let [down, up] = both_links(&report);
        // Each has its WebSocket header: two bytes, two more if it is long, and a client's mask.
        assert_eq!(row(down, "snapshot"), [240, 240 * 52], "{name}");
        assert_eq!(row(down, "score"), [6, 6 * 1504], "{name}");
        assert_eq!(row(up, "input"), [240, 240 * 46], "{name}");
        assert_eq!(
            (&down["layers"], &down["class"]),
            (&json!(["tls", "websocket"]), &json!("game"))
        );
        assert_eq!(key_note(&report), "");
        for link in [down, up] {
            assert_adds_up(link);
            assert_eq!(row(link, "(unknown)")[1], 0, "{name}");
        }
    }
}

#[test]
fn quic_gives_loss_round_trip_and_types() {
    for name in QUIC {
        let report = report(&frames(name), &key_log(name));
        let [down, up] = both_links(&report);
        // Beside the seven that were dropped, aioquic discards one packet that crosses its key update. tshark too
        // shows eight that are never acknowledged.
        assert_eq!(
            (&up["lost"], &down["lost_later"]),
            (&json!(7), &json!(8)),
            "{name}"
        );
        assert_eq!(
            [row(down, "type 1")[0], row(up, "type 5")[0]],
            [240, 233],
            "{name}"
        );
        assert!(row(down, "one-way streams")[1] >= 24 * 30);
        assert_near(&down["rtt_ms"], 40.0, 1.0);
        assert_eq!(
            list(&down["layers"]).contains(&json!("webtransport")),
            name.starts_with("web")
        );
        assert_eq!((&down["class"], key_note(&report)), (&json!("game"), ""));
        for link in [down, up] {
            assert_adds_up(link);
            // Only HTTP/3's request and its answer stay unread.
            let most = if name.starts_with("web") { 200 } else { 0 };
            assert!(row(link, "(unknown)")[1] <= most, "{name}: {link}");
        }
    }
}

#[test]
fn without_keys_quic_has_its_handshakes_round_trip_and_no_loss() {
    for name in QUIC {
        let report = crate::support::json(&file(&frames(name)), "");
        let [down, up] = both_links(&report);
        assert_near(&down["rtt_ms"], 40.0, 5.0);
        assert!(up["lost"].is_null() && key_note(&report).contains("--keys"));
    }
}

#[test]
fn a_note_says_which_connection_stayed_shut_and_why() {
    for name in ["tls13_chacha", "webtransport"] {
        let (frames, log) = (frames(name), key_log(name));
        let wrong = secrets(&log).fold(log.clone(), |log, secret| {
            log.replace(secret, &"ab".repeat(secret.len() / 2))
        });
        let late: Frames = frames
            .iter()
            .filter(|(time, _)| *time > SECOND)
            .cloned()
            .collect();
        let cut = json_of(&unlocked(&pcapng(LinkType::RAW_IP, &frames, 100), &log));
        for (report, why) in [
            (report(&frames, ""), "has no secret"),
            (report(&frames, &key_log("tls12_aes128")), "has no secret"),
            (report(&frames, &wrong), "does not fit"),
            (
                report(&frames, &log.replace("CLIENT_TRAFFIC", "#")),
                "only one direction",
            ),
            (report(&late, &log), "lacks the handshake"),
            (cut, "cut the packets"),
        ] {
            let note = key_note(&report);
            assert!(
                note.contains(why) && note.contains("10.0.0.11:50001"),
                "{name}: `{why}` in: {note}"
            );
            let [down, up] = both_links(&report);
            assert!(up["class"] == "game" && up["lost"].as_u64().unwrap_or(0) == 0);
            assert!(down["lost_later"].is_null());
        }
    }
}

#[test]
fn reading_goes_on_after_segments_that_the_capture_lacks() {
    for name in TLS {
        let mut frames = frames(name);
        // The snapshots and inputs of ticks 10 to 19.
        frames.retain(|(time, _)| !(995_000_000..1_495_000_000).contains(time));
        let report = report(&frames, &key_log(name));
        let [down, up] = both_links(&report);
        assert_eq!(
            [row(down, "snapshot")[0], row(up, "input")[0]],
            [230, 230],
            "{name}"
        );
    }
}

#[test]
fn a_short_visit_is_no_game_once_opened() {
    for name in ["tls13_aes256", "webtransport"] {
        let mut frames = frames(name);
        frames.retain(|(time, _)| *time < 2 * SECOND);
        let playing = Match::new(1)
            .plays(player(2), server(), 0.0..40.0)
            .sorted()
            .into_iter()
            .map(|(time, frame)| (time, frame[14..].to_vec()));
        frames.extend(playing);
        frames.sort_by_key(|(time, _)| *time);
        for log in [key_log(name), String::new()] {
            let report = report(&frames, &log);
            let mut web = list(&report["links"])
                .iter()
                .filter(|link| link["to"]["port"] == 443);
            assert_eq!(
                (&web.next().unwrap()["class"], key_note(&report)),
                (&json!("service"), "")
            );
        }
    }
}

#[test]
fn a_key_log_is_read_as_people_save_it() {
    let (desk, log) = (Desk::new(), key_log("tls13_aes256"));
    desk.put("match.pcapng", file(&frames("tls13_aes256")));
    let traffic = log
        .lines()
        .find(|line| line.starts_with("SERVER_TRAFFIC_SECRET_0"))
        .unwrap();
    let windows = format!(
        "\u{feff}# saved on Windows\r\n\r\n{}",
        log.replace('\n', " \r\n")
    );
    for saved in [
        windows.clone().into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        log.to_uppercase().replace(' ', "\t").into_bytes(),
        // Cut where a secret of 48 bytes looks like one of 32, and in the middle of a byte.
        format!("{log}{}", &traffic[..traffic.len() - 32]).into_bytes(),
        format!("{log}{}", &traffic[..traffic.len() - 3]).into_bytes(),
    ] {
        desk.put("keys.log", saved);
        let report = desk
            .run("report match.pcapng --keys keys.log --format json")
            .json();
        assert_eq!(row(both_links(&report)[0], "snapshot")[0], 240);
    }
    desk.put("server.pem", "-----BEGIN PRIVATE KEY-----\nhunter2\n");
    let refused = desk.run("report match.pcapng --keys server.pem");
    refused.assert_refused("is not a key log");
    assert!(!refused.err.contains("hunter2"));
    desk.run("report match.pcapng --keys none.log")
        .assert_refused("none.log");
    desk.run("report match.pcapng --keys match.pcapng")
        .assert_refused("is a capture");
    desk.run("report match.pcapng --keys keys.log -o keys.log")
        .assert_refused("never overwrites");
}

#[test]
fn a_secrets_block_opens_its_capture_and_reaches_no_report() {
    let (analysis, log) = (
        analyse(&with_secrets("webtransport"), ""),
        key_log("webtransport"),
    );
    assert_eq!(row(both_links(&json_of(&analysis))[0], "type 1")[0], 240);
    for format in ReportFormat::ALL {
        let text = written(&analysis, format).to_lowercase();
        assert!(secrets(&log).all(|secret| !text.contains(&secret[..16])));
    }
}

#[test]
fn damaged_connections_never_panic_and_still_add_up() {
    let mut random = fastrand::Rng::with_seed(17);
    for name in TLS.into_iter().chain(QUIC) {
        let (mut sound, log) = (frames(name), key_log(name));
        sound.truncate(120);
        for _ in 0..25 {
            let mut frames = sound.clone();
            for _ in 0..random.usize(1..6) {
                // Half the time in the handshake, and mostly in a header.
                let reach = if random.bool() { 8 } else { frames.len() };
                let (place, other) = (random.usize(..reach), random.usize(..reach));
                let frame = &mut frames[place].1;
                let last = frame.len().min(if random.bool() { 64 } else { 200 });
                frame[random.usize(24..last)] = random.u8(..);
                if random.u8(..4) == 0 {
                    frames[place].1 = frames[other].1.clone();
                }
            }
            list(&report(&frames, &log)["links"])
                .iter()
                .for_each(assert_adds_up);
        }
    }
}

#[cfg(feature = "gui")]
#[test]
fn the_window_takes_a_dropped_key_log_and_keeps_no_key() {
    use egui_kittest::{Harness, kittest::Queryable};
    use wiregrove::gui::{App, Desktop, Start};

    #[derive(Debug)]
    struct Dropped(std::path::PathBuf);
    impl egui::DroppedFile for Dropped {
        fn path(&self) -> &std::path::Path {
            &self.0
        }
        fn bytes(&self) -> Result<Vec<u8>, String> {
            Err("only the path is used".to_owned())
        }
    }
    fn settle(window: &mut Harness<App>) {
        for _ in 0..8 {
            window.step();
            while window.state().is_busy() {
                std::thread::yield_now();
            }
        }
    }
    // The capture has secrets of its own, but for another connection than the one that it holds.
    let (desk, log, other) = (
        Desk::new(),
        key_log("tls13_chacha"),
        key_log("webtransport"),
    );
    let block = with_secrets("webtransport").split_off(file(&frames("webtransport")).len());
    desk.put(
        "match.pcapng",
        [file(&frames("tls13_chacha")), block].concat(),
    );
    desk.put("keys.txt", &log);
    let start = Start {
        captures: vec![desk.path("match.pcapng")],
        ..Start::default()
    };
    let desktop = Desktop {
        settings_file: Some(desk.path("settings.json")),
        ..Desktop::default()
    };
    let mut window = Harness::builder()
        .with_size([1440.0, 900.0])
        .build_eframe(|creation| App::new(&creation.egui_ctx, start, desktop));
    let snapshots = |window: &mut Harness<App>| {
        settle(window);
        row(
            both_links(&json_of(window.state().analysis().unwrap()))[0],
            "snapshot",
        )[0]
    };
    assert_eq!(snapshots(&mut window), 0);
    window
        .input_mut()
        .dropped_files
        .push(std::sync::Arc::new(Dropped(desk.path("keys.txt"))));
    assert_eq!(snapshots(&mut window), 240);

    for label in ["File", "Export the shown packets…"] {
        window.query_all_by_label(label).last().unwrap().click();
        settle(&mut window);
    }
    window.key_press_modifiers(egui::Modifiers::COMMAND, egui::Key::A);
    window.event(egui::Event::Text(
        desk.path("part.pcapng").display().to_string(),
    ));
    settle(&mut window);
    window.key_press(egui::Key::Enter);
    settle(&mut window);
    for written in ["part.pcapng", "settings.json"].map(|name| desk.get(name)) {
        let text = String::from_utf8_lossy(&written);
        assert!(
            secrets(&log)
                .chain(secrets(&other))
                .all(|secret| !text.contains(secret))
        );
    }
}
