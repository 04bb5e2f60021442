//! Recordings of real engines, held to counts that wiregrove had no part in. See tests/engines/README.md.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use wiregrove::formats::CaptureSource;

use crate::support::*;

type Rows = BTreeMap<String, [u64; 2]>;

#[derive(Deserialize)]
struct EngineTruth {
    layers: Vec<String>,
    links: Vec<LinkTruth>,
}

#[derive(Deserialize)]
struct LinkTruth {
    from: String,
    to: String,
    packets: u64,
    ip_bytes: u64,
    /// Of reliable datagrams that came again, which count toward their types' bytes.
    resent_bytes: u64,
    /// Of TCP segments behind a lost one whose resend comes after the cut. Nothing else may stay unread.
    stranded_bytes: u64,
    /// The count and the bytes of each type, without those.
    messages: Rows,
}

fn count_and_bytes(row: &Value) -> (String, [u64; 2]) {
    let figures = ["count", "bytes"].map(|key| row[key].as_u64().unwrap());
    (row["name"].as_str().unwrap().to_owned(), figures)
}

/// A type that is seen once or twice may share a row with others, so all such are added up.
fn with_rare_types_pooled(rows: &Rows, truth: &Rows) -> Rows {
    let mut pooled = Rows::new();
    for (name, [count, bytes]) in rows.iter().filter(|(name, _)| !name.starts_with('(')) {
        let is_common = truth.get(name).is_some_and(|[count, _]| *count > 2);
        let name = if is_common { name } else { "rare types" };
        let sums = pooled.entry(name.to_owned()).or_default();
        *sums = [sums[0] + count, sums[1] + bytes];
    }
    pooled
}

fn assert_link(found: &Value, truth: &LinkTruth) {
    let place = format!("{} to {}", truth.from, truth.to);
    assert_eq!(found["class"], "game", "{place}");
    assert_eq!(found["packets"], truth.packets, "{place}");
    assert_eq!(found["ip_bytes"], truth.ip_bytes, "{place}");

    let rows = list(&found["message_types"]).iter().map(count_and_bytes);
    let rows: Rows = rows.collect();
    // Each row is rounded to whole bytes.
    let sum: u64 = rows.values().map(|[_, bytes]| bytes).sum();
    assert!(sum.abs_diff(truth.ip_bytes) <= rows.len() as u64, "{place}");
    // The sum would hold even if no message were read, since this row takes the rest.
    let unknown = rows.get("(unknown)").map_or(0, |[_, bytes]| *bytes);
    assert!(unknown <= truth.stranded_bytes, "{place}: {unknown} unread");

    let [found, expected] =
        [&rows, &truth.messages].map(|it| with_rare_types_pooled(it, &truth.messages));
    let both = format!("{place}: {found:?} against {expected:?}");
    assert!(found.keys().eq(expected.keys()), "{both}");
    let mut excess = 0;
    for (found, expected) in found.values().zip(expected.values()) {
        assert!(found[0] == expected[0] && found[1] >= expected[1], "{both}");
        excess += found[1] - expected[1];
    }
    assert!(excess <= truth.resent_bytes, "{both}");
}

fn assert_engine(name: &str) {
    let text = std::fs::read_to_string(in_project("tests/engines/truth.json")).unwrap();
    let truths: BTreeMap<String, EngineTruth> = serde_json::from_str(&text).unwrap();
    let file = in_project(&format!("tests/engines/{name}.pcap.gz"));
    let report = json_of(&open(&[CaptureSource::Path(file)], "").unwrap());
    assert_eq!(truths[name].links.len(), 4);
    for truth in &truths[name].links {
        let found = link(&report, &truth.from, &truth.to);
        assert_eq!(found["layers"], json!(truths[name].layers));
        assert_link(found, truth);
    }
}

macro_rules! engines {
    ($($name:ident),*) => {
        $(#[test]
        fn $name() {
            assert_engine(stringify!($name));
        })*
    };
}

engines! { colyseus, godot3, godot4, lidgren, litenetlib1, litenetlib2, mirror, signalr, socketio, unreal_utcp }
