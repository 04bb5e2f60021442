//! The recordings in tests/stacks, against what their programs counted.

use pcap_file::pcap::PcapReader;
use wiregrove::base::units::{MICROSECOND, Nanos};
use wiregrove::formats::LinkType;
use wiregrove::headers::wire::udp_frame;

use super::*;

/// With `match.pcap.gz`, and its `keys.log` if it has one.
pub(super) fn desk(name: &str) -> Desk {
    let (desk, read) = (Desk::new(), |end: &str| {
        std::fs::read(in_project(&format!("tests/stacks/{name}.{end}")))
    });
    desk.put("match.pcap.gz", read("pcap.gz").unwrap());
    desk.put(
        "keys.log",
        read("keys")
            .or_else(|_| std::fs::read(in_project("tests/stacks/tls_framed.keys")))
            .unwrap(),
    );
    desk
}

pub(super) fn report(desk: &Desk, more: &str) -> Value {
    desk.run(&format!(
        "report match.pcap.gz --keys keys.log --format json --fail-on never {more}"
    ))
    .json()
}

#[test]
fn every_message_is_counted_under_its_name() {
    let truth: Value =
        serde_json::from_slice(&std::fs::read(in_project("tests/stacks/truth.json")).unwrap())
            .unwrap();
    let number = |name: &str| {
        ["state", "score", "input", "chat", "map"]
            .iter()
            .position(|it| *it == name)
            .unwrap()
            + 1
    };
    for (stack, truth) in truth.as_object().unwrap() {
        let shown = |name: &str| match &**stack {
            "godot3_websocket" => format!("RPC Game:{name}"),
            "tls_framed" | "quic_streams" => format!("type {}", number(name)),
            "minecraft" => format!("type {}", u8::from_str_radix(&name[2..4], 16).unwrap()),
            "enet_types" if name == "entity" => "channel 1".to_owned(),
            "enet_types" => format!(
                "channel 0 type {}",
                number(&name.replace("event", "map").replace("ready", "map"))
                    + usize::from(name == "ready")
            ),
            _ => name.to_owned(),
        };
        let report = report(&desk(stack), "");
        for (way, sender) in [
            ("server_to_client", "10.77.0.1"),
            ("client_to_server", "10.77.0.2"),
        ] {
            let mut found = counts(
                list(&report["links"])
                    .iter()
                    .filter(|it| it["from"]["address"] == sender),
            );
            // The login's last packet is compressed like those of play.
            found.retain(|name, count| stack != "minecraft" || (&**name, *count) != ("type 2", 1));
            let sent = truth[way]
                .as_object()
                .unwrap()
                .iter()
                .map(|(name, count)| (shown(name), count.as_u64().unwrap()));
            assert_eq!(found, sent.collect(), "{stack}, {way}");
        }
        assert!(!has_note(&report, "unread"), "{stack}");
    }
}

#[test]
fn quic_is_read_whatever_its_fixed_bit() {
    let report = report(&desk("quic_grease"), "");
    assert!(
        list(&report["links"])
            .iter()
            .all(|it| it["protocol"] == "quic")
            && !has_note(&report, "encrypted")
    );
    assert!(!counts(list(&report["links"])).is_empty());
}

/// Each datagram of `quic_streams`: its time, whether the server sent it, and its payload.
fn quic_datagrams() -> Vec<(Nanos, bool, Vec<u8>)> {
    let file = std::fs::File::open(in_project("tests/stacks/quic_streams.pcap.gz")).unwrap();
    let (mut reader, mut all) = (
        PcapReader::new(flate2::read::GzDecoder::new(file)).unwrap(),
        Vec::new(),
    );
    while let Some(packet) = reader.next_packet() {
        let packet = packet.unwrap();
        all.push((
            packet.timestamp().as_micros() as Nanos * MICROSECOND,
            packet.data()[29] == 1,
            packet.data()[42..].to_vec(),
        ));
    }
    let start = all[0].0;
    all.into_iter()
        .map(|(time, is_down, bytes)| (time - start, is_down, bytes))
        .collect()
}

fn quic_report(datagrams: Vec<(Nanos, bool, Vec<u8>)>, port: impl Fn(Nanos) -> u16) -> Value {
    let frame = |(time, is_down, bytes): (Nanos, bool, Vec<u8>)| {
        let ends = [
            std::net::SocketAddr::new(player(1).ip(), port(time)),
            server(),
        ];
        let (from, to) = (ends[usize::from(is_down)], ends[usize::from(!is_down)]);
        let mut frame = Vec::new();
        udp_frame(&mut frame, 0, from, to, &bytes).unwrap();
        (time, frame)
    };
    let desk = desk("quic_streams");
    desk.put(
        "match.pcap.gz",
        pcapng(
            LinkType::ETHERNET,
            &datagrams.into_iter().map(frame).collect::<Vec<_>>(),
            usize::MAX,
        ),
    );
    report(&desk, "")
}

fn states(report: &Value) -> u64 {
    list(&report["links"])
        .iter()
        .filter_map(|it| counts([it]).get("type 1").copied())
        .sum()
}

#[test]
fn decryption_goes_on_from_a_new_port() {
    let report = quic_report(quic_datagrams(), |time| {
        if time < 3_000_000 * MICROSECOND {
            50_000
        } else {
            50_777
        }
    });
    assert_eq!(
        (states(&report), has_note(&report, "encrypted")),
        (120, false)
    );
}

#[test]
fn offloaded_batches_are_cut_where_the_keys_say() {
    let whole = quic_datagrams();
    let mut batched: Vec<(Nanos, bool, Vec<u8>)> = Vec::new();
    let mut open: Option<usize> = None;
    for (at, (time, is_down, bytes)) in whole.iter().cloned().enumerate() {
        match open
            .take_if(|_| is_down)
            .filter(|&first| batched[first].2.len() >= bytes.len())
        {
            Some(first) => batched[first].2.extend(bytes),
            None => {
                open = (is_down && at > 30).then_some(batched.len()).or(open);
                batched.push((time, is_down, bytes));
            }
        }
    }
    assert!(batched.len() + 50 < whole.len());
    let report = quic_report(batched, |_| 50_000);
    assert_eq!(
        (
            states(&report),
            list(&report["links"])
                .iter()
                .map(|it| it["packets"].as_u64())
                .sum()
        ),
        (120, Some(whole.len() as u64))
    );
}

#[test]
fn decrypted_text_is_filtered_judged_and_compressed() {
    let desk = desk("signalr_h2");
    for (word, sender) in [("score", "10.77.0.1"), ("input", "10.77.0.2")] {
        let filter = format!("payload contains \"{word}\" && ip.src == {sender}");
        let shown = desk
            .run_with(
                "report match.pcap.gz --keys keys.log --format json --fail-on never --filter",
                &[&filter],
            )
            .json();
        let packets: u64 = list(&shown["links"])
            .iter()
            .map(|it| it["packets"].as_u64().unwrap())
            .sum();
        assert!(
            packets >= if word == "score" { 12 } else { 120 } && packets < 130,
            "{word}: {packets}"
        );
    }
    assert!(!findings(&report(&desk, ""), "text-payloads").is_empty());
    let saving = |method: &str| {
        desk.run(&format!(
            "whatif match.pcap.gz --keys keys.log --format json --fail-on never --compress {method}"
        ))
        .json()["saving_kbit_s"]
            .as_f64()
            .unwrap()
    };
    assert!(saving("stream") > 2.0 * saving("deflate") && saving("stream") > 10.0);
}
