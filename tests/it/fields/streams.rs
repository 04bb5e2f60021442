//! Snapshots that take several TCP segments, with their parts as the arguments of a call.

use super::{field, paths, run};
use crate::support::*;

const SEGMENT: usize = 1448;

/// Lines of JSON for 30 s. The first segment of each changes, and the food that fills the others does not.
fn snapshots(hz: f64, delivery: impl Fn(f64) -> f64) -> Match {
    let food: Vec<String> = (0..90)
        .map(|id| {
            format!(
                r#"{{"id":{id},"x":{},"y":{},"hue":{}}}"#,
                1000 + id * 37,
                4000 - id * 29,
                id * 3
            )
        })
        .collect();
    let mut messages = Vec::new();
    for tick in 0..(30.0 * hz) as u32 {
        let (time, x) = (1.0 + f64::from(tick) / hz, 1000 + tick * 3);
        let text = format!(
            r#"["state",{{"x":{x},"mass":10}},[{{"id":7,"x":{x},"name":"ann"}}],[{}]]"#,
            food.join(",")
        ) + "\n";
        messages.extend(
            text.as_bytes()
                .chunks(SEGMENT)
                .map(|it| (delivery(time), 1, it.to_vec())),
        );
        messages.push((
            time + 0.004,
            0,
            format!("[\"input\",{}]\n", tick * 7919 % 360).into_bytes(),
        ));
    }
    let mut game = Match::new(1);
    game.connection([player(1), server()], messages);
    game
}

#[test]
fn a_calls_arguments_keep_their_places_and_their_entities() {
    let data = run(&snapshots(10.0, |it| it), "fields", "");
    let changes =
        ["[1].x", "[2][0].x", "[3][].x"].map(|path| field(&data, path)["changed_percent"].as_f64());
    assert_eq!(
        changes,
        [Some(100.0), Some(100.0), Some(0.0)],
        "{:?}",
        paths(&data)
    );
}

#[test]
fn a_piece_of_a_message_that_changes_is_no_repeat() {
    assert!(findings(&snapshots(10.0, |it| it).json(), "repeated-payloads").is_empty());
}

#[test]
fn a_stream_that_catches_up_was_behind_and_a_flurry_was_not() {
    for (hz, behind) in [(10.0, 2.0), (20.0, 3.0), (15.0, 4.0)] {
        // From 10 s on, the path takes 6 s to carry what was sent in `6 - behind`. Then all that waits comes at once.
        let pace = 6.0 / (6.0 - behind);
        let delivery = |time: f64| match time {
            10.0..16.0 => (10.0 + (time - 10.0) * pace).min(15.99 + time / 1600.0),
            _ => time,
        };
        let report = snapshots(hz, delivery).json();
        let incident = list(&report["incidents"])
            .iter()
            .find(|it| list(&it["kinds"]).contains(&"backlog".into()));
        let message = incident.unwrap_or_else(|| panic!("{}", report["incidents"]))["message"]
            .as_str()
            .unwrap();
        let told: f64 = message
            .split("at least ")
            .nth(1)
            .unwrap()
            .split(' ')
            .next()
            .unwrap()
            .parse()
            .unwrap();
        assert_near(&told.into(), behind, 10.0);
    }
    // Four seconds' worth in one, with nothing missing before it.
    let report = snapshots(10.0, |time| {
        if time < 14.0 {
            time
        } else {
            (14.0 + (time - 14.0) / 4.0).max(time - 3.0)
        }
    })
    .json();
    assert_eq!(
        report["incidents"][0]["kinds"],
        serde_json::json!(["spike"])
    );
}

#[test]
fn a_server_that_hitches_has_stalled_and_its_path_is_not_blamed() {
    let report = snapshots(20.0, |time| {
        if (12.0..16.0).contains(&time) {
            15.99 + time / 1600.0
        } else {
            time
        }
    })
    .json();
    assert_eq!(
        report["incidents"][0]["kinds"],
        serde_json::json!(["stall"])
    );
}

#[test]
fn arguments_with_the_same_keys_are_no_list_of_entities() {
    let line = |tick: u32| {
        format!("[\"boss\",{{\"hp\":100}},{{\"hp\":{}}}]\n", tick / 2 % 50).into_bytes()
    };
    let mut game = Match::new(1);
    game.connection(
        [player(1), server()],
        (0..800).map(|at| (1.0 + f64::from(at) / 40.0, at as usize % 2, line(at / 2))),
    );
    let data = run(&game, "fields --server 10.0.0.1:7777", "");
    assert_eq!(field(&data, "[1].hp")["changed_percent"], 0.0);
    assert_near(&field(&data, "[2].hp")["changed_percent"], 50.0, 2.0);
}

#[cfg(feature = "gui")]
#[test]
fn the_players_tab_tells_a_backlog_that_no_rule_warns_of() {
    let delivery = |time: f64| match time {
        10.0..16.0 => (10.0 + (time - 10.0) * 2.0).min(15.99 + time / 1600.0),
        _ => time,
    };
    let desk = Desk::new();
    desk.put("match.pcapng", snapshots(20.0, delivery).pcap());
    let html = desk.run("report match.pcapng --format html").out;
    assert!(html.contains("Player 1 had trouble: backlog"), "{html}");
    let mut window = crate::window::Window::on(desk.path("match.pcapng"));
    window.click("Players");
    assert!(window.shows("behind its tick") && !window.shows("No lag, loss or drop"));
}
