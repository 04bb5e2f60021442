//! Captures that are read while they are made.

mod following;
mod keeping;
#[cfg(unix)]
mod tool;

use std::io::{Cursor, Write};
use std::process::{Child, Stdio};
use std::sync::{Arc, mpsc};

use fastrand::Rng;
use serde_json::Value;
use wiregrove::analysis::Verdict;
use wiregrove::base::units::{Nanos, SECOND};
use wiregrove::formats::write::Writer;
use wiregrove::formats::{LinkType, PartWriter, Spool};
use wiregrove::headers::wire::EPOCH;
use wiregrove::live::{CaptureEnding, LiveSource, Recording, Update, WatchOptions, Watcher};
use wiregrove::profile::Profile;

use crate::support::*;

pub(crate) fn as_pcap(frames: &[(Nanos, Vec<u8>)]) -> Vec<u8> {
    let mut file = Vec::new();
    let mut writer = Writer::pcap(&mut file).unwrap();
    for (time, frame) in frames {
        writer
            .frame(EPOCH + time, LinkType::ETHERNET, frame, frame.len() as u32)
            .unwrap();
    }
    file
}

fn write_in_odd_pieces(mut bytes: &[u8], out: &mut dyn Write) {
    let mut random = Rng::with_seed(7);
    while !bytes.is_empty() {
        let most = [3, 40, 9000][random.usize(..3)];
        let (piece, rest) = bytes.split_at(random.usize(1..most).min(bytes.len()));
        out.write_all(piece).unwrap();
        bytes = rest;
        if random.u8(..12) == 0 {
            std::thread::sleep(std::time::Duration::from_millis(15));
        }
    }
}

fn spawn(desk: &Desk, words: &str) -> Child {
    desk.command(words)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

fn lines(child: Child) -> (i32, Vec<Value>) {
    let output = child.wait_with_output().unwrap();
    let lines = String::from_utf8(output.stdout).unwrap();
    (
        output.status.code().unwrap(),
        lines
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect(),
    )
}

/// Every update of a capture that comes all at once.
fn updates(file: Vec<u8>, profile: &str) -> Vec<Update> {
    let desk = Desk::new();
    let recording = Recording::start(
        LiveSource::Pipe(Box::new(Cursor::new(file))),
        &desk.path("live.pcapng"),
        None,
    )
    .unwrap();
    let (send, updates) = mpsc::channel();
    let watch_options = WatchOptions::new(
        "live".to_owned(),
        Arc::new(Profile::parse("test.toml", profile).unwrap()),
    );
    Watcher::start(&recording, watch_options, move |update| {
        send.send(update).unwrap()
    })
    .finish();
    updates.into_iter().collect()
}

#[test]
fn a_pipe_in_odd_pieces_gives_each_second_and_the_report_of_the_saved_file() {
    let game = Match::clean(1);
    for file in [as_pcap(&game.sorted()), game.pcap()] {
        let desk = Desk::new();
        let mut child = spawn(&desk, "watch - --format json -w saved.pcapng -o live.json");
        write_in_odd_pieces(&file, &mut child.stdin.take().unwrap());
        let (status, lines) = lines(child);
        assert_eq!(
            (status, lines.len(), &lines[39]["verdict"]),
            (0, 40, &"pass".into())
        );
        assert_eq!(
            desk.text("live.json"),
            desk.run("report saved.pcapng --format json").out
        );

        let frames = game.sorted();
        for (second, line) in (0..).zip(&lines) {
            let sent = frames.iter().filter(|(time, frame)| {
                (time - frames[0].0) / SECOND == second && frame[26..30] == [10, 0, 0, 1]
            });
            let bytes: usize = sent.map(|(_, frame)| frame.len() - 14).sum();
            assert_eq!(line["time_s"], second);
            assert_near(
                &host(line, "10.0.0.1")["out_kbit_s"],
                bytes as f64 / 125.0,
                0.0,
            );
        }
    }
}

#[test]
fn a_growing_file_is_followed_into_its_ring_buffers_next_part() {
    let frames = Match::clean(2).sorted();
    for names in [
        ["ring.pcap", "ring.pcap1"],
        [
            "ring_00001_20270102061500.pcap",
            "ring_00002_20270102061520.pcap",
        ],
    ] {
        let desk = Desk::new();
        desk.put(names[0], []);
        let child = spawn(
            &desk,
            &format!(
                "watch {} --idle-exit 2 --player-down 10 --format json -o live.json",
                names[0]
            ),
        );
        for (name, part) in names.iter().zip(frames.chunks(frames.len() / 2 + 1)) {
            let mut file = std::fs::File::options()
                .append(true)
                .create(true)
                .open(desk.path(name))
                .unwrap();
            write_in_odd_pieces(&as_pcap(part), &mut file);
        }
        let (status, lines) = lines(child);
        assert_eq!(
            (
                status,
                lines.len(),
                findings(&lines[20], "over-budget").len()
            ),
            (1, 40, 2)
        );
        let report = desk.run(&format!(
            "report {} --player-down 10 --format json",
            names.join(" ")
        ));
        assert_eq!(desk.text("live.json"), report.out);
    }
}

#[test]
fn names_colours_peaks_and_errors_outlast_the_newest_minute() {
    let mut game = Match::new(3);
    game.plays(player(1), server(), 0.0..50.0)
        .plays(player(2), server(), 5.0..240.0)
        .plays(player(3), server(), 150.0..240.0);
    // This one speaks first, and then only listens.
    game.udp(1.0, player(9), at("10.0.0.99:5000"), &[1]).stream(
        at("10.0.0.99:5000"),
        player(9),
        0.1,
        2.0..240.0,
        |_, _| vec![2],
    );
    game.stream(server(), player(2), 30.0, 30.01..40.0, |_, _| vec![7; 972]);
    let updates = updates(game.pcap(), "[budget]\nplayer_down = 100");
    let (early, last) = (&updates[1].standing, &updates.last().unwrap().standing);
    let names: Vec<&str> = last.meters.iter().map(|meter| &*meter.name).collect();
    assert_eq!(names, ["Server", "Player 2", "Player 3"]);
    assert_eq!(
        (&*early.meters[2].name, early.meters[2].hue),
        ("Player 2", last.meters[1].hue)
    );
    // 30 packets of 1000 bytes a second, on top of about 27 kbit/s.
    assert!(
        (260.0..275.0).contains(&last.meters[1].peak_kbit_s[1]) && last.meters[1].kbit_s[1] < 35.0
    );
    assert_eq!(
        (
            updates[0].standing.verdict,
            last.verdict,
            last.earlier[0].rule
        ),
        (Verdict::Pass, Verdict::Fail, "over-budget")
    );
    assert!(
        updates
            .iter()
            .all(|update| update.analysis.capture().span().len() <= 61 * SECOND)
    );
}

#[test]
fn a_download_at_joining_is_no_failure_while_it_lasts() {
    let mut game = Match::new(4);
    game.plays(player(1), server(), 0.0..40.0)
        .plays(player(2), server(), 20.0..40.0);
    let mut time = 20.2;
    while time < 24.0 {
        time += game.random.f64() / 150.0;
        game.udp(time, server(), player(2), &[9; 1200]);
    }
    for until in [21, 22, 24, 25, 26, 28, 33, 40] {
        let frames: Vec<_> = game
            .sorted()
            .into_iter()
            .filter(|(time, _)| *time < until * SECOND)
            .collect();
        let last = updates(as_pcap(&frames), "[budget]\nplayer_down = 100")
            .pop()
            .unwrap();
        assert_ne!(last.standing.verdict, Verdict::Fail, "at {until} s");
        // Nothing acknowledges it and its player plays on, so only the profile can say that it is no fight.
        let stated = "[budget]\nplayer_down = 100\njoin_seconds = 15";
        let last = updates(as_pcap(&frames), stated).pop().unwrap();
        assert_eq!(last.standing.verdict, Verdict::Pass, "at {until} s");
    }
}

#[test]
fn a_dropped_player_is_announced_within_three_seconds() {
    let announces = |now: f64| {
        let mut game = Match::new(4);
        game.plays(player(1), server(), 0.0..now)
            .plays(player(2), server(), 0.0..20.0);
        game.stream(server(), player(2), 15.0, 20.03..now, |_, random| {
            noise(random, 150..250)
        });
        let last = updates(as_pcap(&game.sorted()), "").pop().unwrap();
        last.standing
            .findings
            .iter()
            .any(|it| it.rule == "disconnected" && it.message.starts_with("Player 2"))
    };
    assert_eq!([21.5, 22.3].map(announces), [false, true]);
}

#[test]
fn the_newest_minute_has_the_loss_and_messages_of_the_file() {
    for name in [
        "enet_loss_delay.pcap",
        "openarena_loss_delay.pcap",
        "websocket_before.pcap",
    ] {
        let mut file = Vec::new();
        std::io::copy(
            &mut flate2::read::GzDecoder::new(std::fs::File::open(recording(name)).unwrap()),
            &mut file,
        )
        .unwrap();
        let live = updates(file, "").pop().unwrap().analysis;
        let whole = recorded(name)
            .study
            .analyse(Some(live.range), "", &Default::default())
            .unwrap();
        let figures = |analysis: &wiregrove::analysis::Analysis| {
            let of = |link| {
                let key = analysis.capture().link(link).key();
                (
                    key.from,
                    key.to,
                    analysis.rates.link(link).ip_bytes,
                    analysis.health(link).lost,
                    analysis.message_names(link),
                )
            };
            analysis
                .game_links()
                .map(of)
                .collect::<std::collections::BTreeSet<_>>()
        };
        assert!(!figures(&whole).is_empty());
        assert_eq!(figures(&live), figures(&whole), "{name}");
    }
}

#[test]
fn what_cannot_be_watched_is_refused() {
    let desk = Desk::with_match();
    desk.put("notes.txt", "no capture");
    desk.run("watch missing.pcap")
        .assert_refused("no such file");
    desk.run("watch notes.txt --idle-exit 0.1")
        .assert_refused("not a capture");
    desk.run("watch - -w match.pcapng")
        .assert_refused("never overwrites");
    assert_eq!(desk.run("watch -").status, 3);
}

fn saved(desk: &Desk, name: &str) -> Value {
    serde_json::from_str(&desk.text(name)).unwrap()
}

/// Gives `watch` the bytes on standard input.
fn piped(desk: &Desk, flags: &str, bytes: &[u8]) -> Outcome {
    desk.put("stream", bytes);
    let stream = std::fs::File::open(desk.path("stream")).unwrap();
    Outcome::of(desk.command(&format!("watch - {flags}")).stdin(stream))
}

#[track_caller]
fn assert_incomplete(report: &Value, cause: &str) {
    let doubt = &report["doubts"][0];
    assert!(
        report["verdict"] == "inconclusive"
            && doubt["kind"] == "incomplete"
            && doubt["message"].as_str().unwrap().contains(cause),
        "{}, {doubt}",
        report["verdict"]
    );
}
