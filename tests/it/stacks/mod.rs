//! Stacks as people run them: other versions, other carriers, and a game's own messages inside those.

mod own;
mod recorded;
pub(crate) mod versions;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::*;

/// By name, how many of each message the links have.
fn counts<'a>(links: impl IntoIterator<Item = &'a Value>) -> BTreeMap<String, u64> {
    let rows = links
        .into_iter()
        .filter_map(|it| it["message_types"].as_array())
        .flatten();
    let row = |it: &Value| {
        (
            it["name"].as_str().unwrap().to_owned(),
            it["count"].as_u64().unwrap(),
        )
    };
    rows.map(row).filter(|it| !it.0.starts_with('(')).collect()
}

#[track_caller]
fn assert_counts(found: BTreeMap<String, u64>, expected: &[(&str, u64)]) {
    assert_eq!(
        found,
        expected
            .iter()
            .map(|&(name, count)| (name.to_owned(), count))
            .collect()
    );
}

fn down(report: &Value) -> BTreeMap<String, u64> {
    counts([link(report, ".1", ".11")])
}

pub(crate) fn ws_frame(first: u8, body: &[u8]) -> Vec<u8> {
    match body.len() {
        len @ ..126 => [&[first, len as u8], body].concat(),
        len => [&[first, 126][..], &(len as u16).to_be_bytes(), body].concat(),
    }
}

/// 200 ticks of a TCP connection. The server writes each of a tick's pieces by itself, and the player answers.
fn on_tcp(
    opening: &[&[u8]],
    pieces: impl FnMut(u32) -> Vec<Vec<u8>>,
    answer: impl Fn(u32) -> Vec<u8>,
) -> Match {
    let mut sends: Vec<_> = opening
        .iter()
        .enumerate()
        .map(|(side, it)| (0.5 + side as f64 / 100.0, side, it.to_vec()))
        .collect();
    for (tick, pieces) in (0..200).zip((0..200).map(pieces)) {
        let time = 1.0 + f64::from(tick) / 20.0;
        sends.extend(
            pieces
                .into_iter()
                .enumerate()
                .map(|(at, it)| (time + at as f64 / 1e5, 1, it)),
        );
        sends.push((time + 0.02, 0, answer(tick)));
    }
    let mut game = Match::new(1);
    game.connection([player(1), server()], sends);
    game
}

/// The same with whole WebSocket frames from the server, after a request for `path`.
pub(crate) fn on_websocket(
    path: &str,
    frames: impl FnMut(u32) -> Vec<Vec<u8>>,
    answer: &[u8],
) -> Match {
    let request = format!("GET {path} HTTP/1.1\r\nSec-WebSocket-Key: a\r\n\r\n");
    let opening = [
        request.as_bytes(),
        b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n",
    ];
    let first = if answer.is_ascii() && answer[0] >= b' ' {
        0x81
    } else {
        0x82
    };
    on_tcp(&opening, frames, |_| ws_frame(first, answer))
}
