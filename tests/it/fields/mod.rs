//! Fields: read, inferred, priced, and planned with. The truth is that of the senders in `arena`.

pub(crate) mod arena;
mod engines;
mod inference;
mod plans;
mod reading;
mod streams;

use serde_json::Value;

use crate::support::*;

/// The JSON of a command on a capture, which it calls `match.pcapng`.
fn run(game: &Match, words: &str, profile: &str) -> Value {
    let desk = Desk::new();
    desk.put("match.pcapng", game.pcap());
    desk.put("game.toml", format!("version = 1\n{profile}"));
    desk.run(&format!(
        "{words} match.pcapng --profile game.toml --format json"
    ))
    .json()
}

#[track_caller]
fn field<'a>(data: &'a Value, path: &str) -> &'a Value {
    let found = list(&data["fields"])
        .iter()
        .find(|it| it["path"] == path && it["direction"] == "to players");
    found.unwrap_or_else(|| panic!("no {path} in {:?}", paths(data)))
}

fn paths(data: &Value) -> Vec<&str> {
    list(&data["fields"])
        .iter()
        .filter_map(|it| it["path"].as_str())
        .collect()
}
