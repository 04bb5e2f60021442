//! Real games, against what was known when they were recorded: see tests/recordings/README.md.

use serde_json::Value;

use crate::support::*;

fn report(name: &str) -> Value {
    json_of(&recorded(name))
}

fn blamed(report: &Value, rule: &str) -> Vec<String> {
    let last = |end: &Value| {
        end["address"]
            .as_str()
            .unwrap()
            .rsplit('.')
            .next()
            .unwrap()
            .to_owned()
    };
    let mut links: Vec<_> = findings(report, rule)
        .iter()
        .map(|finding| format!("{}>{}", last(&finding["from"]), last(&finding["to"])))
        .collect();
    links.sort();
    links
}

#[test]
fn openarena_counts_and_rates_equal_tsharks() {
    let whole = report("openarena_clean.pcapng");
    assert_eq!(
        [
            &link(&whole, ".1", ".11")["packets"],
            &link(&whole, ".1", ".11")["frame_bytes"]
        ],
        [1491, 228_031]
    );
    assert!(blamed(&whole, "packet-loss").is_empty());
    let part = Desk::new()
        .run_with(
            "report --from 15 --to 55 --format json",
            &[&recording("openarena_clean.pcapng")],
        )
        .json();
    // tshark's 28.1 kbit/s include 14 bytes of Ethernet on each of 50 packets.
    assert_near(
        &link(&part, ".11", ".1")["kbit_s"],
        28.1 - 50.0 * 14.0 / 125.0,
        0.5,
    );
}

#[test]
fn openarena_loses_88_packets_at_the_server_and_none_at_the_player() {
    let at_server = report("openarena_loss_delay.pcap");
    assert_near(&link(&at_server, ".1", ".12")["tick_hz"], 20.0, 1.0);
    assert_eq!(link(&at_server, ".12", ".1")["lost"], 88);
    assert_eq!(blamed(&at_server, "packet-loss"), ["12>1"]);
    let at_player = json(
        &std::fs::read(in_project("samples/openarena.pcap")).unwrap(),
        "",
    );
    assert_eq!(
        [
            &link(&at_player, ".12", ".1")["lost"],
            &host(&at_player, ".1")["role"]
        ],
        [&Value::from(0), &"server".into()]
    );
}

#[test]
fn enet_gives_ticks_round_trips_and_loss() {
    let report = report("enet_loss_delay.pcap");
    for client in [".11", ".12", ".13", ".14"] {
        assert_near(&link(&report, ".1", client)["tick_hz"], 30.0, 3.0);
        assert_near(&link(&report, client, ".1")["tick_hz"], 60.0, 3.0);
    }
    assert_near(&link(&report, ".1", ".13")["rtt_ms"], 80.0, 5.0);
    assert_near(&link(&report, ".1", ".14")["rtt_ms"], 51.0, 5.0);
    assert_near(&link(&report, ".12", ".1")["lost"], 205.0, 15.0);
    assert_eq!(link(&report, ".11", ".1")["lost"], 0);
    assert_eq!(blamed(&report, "packet-loss"), ["12>1", "1>14"]);
}

#[test]
fn teeworlds_on_loopback_has_a_server_and_three_players() {
    let report = report("teeworlds_loopback.pcap");
    let roles: Vec<_> = list(&report["hosts"])
        .iter()
        .map(|host| host["role"].as_str().unwrap())
        .collect();
    assert_eq!(roles, ["server", "client", "client", "client"]);
    assert_eq!(report["hosts"][0]["port"], 8303);
    assert!(report["links"][0]["protocol"].is_null() && report["links"][0]["lost"].is_null());
}

#[test]
fn voice_is_apart_from_the_game_and_only_one_speaker_sends_silence() {
    let report = report("openarena_voice_at_client1.pcap");
    let senders = list(&report["hosts"])
        .iter()
        .filter(|host| host["out"]["voice_kbit_s"].as_f64() > Some(10.0));
    assert_eq!(senders.count(), 3);
    assert!(host(&report, ".1")["out"]["voice_kbit_s"].is_null());
    assert_eq!(blamed(&report, "muted-voice"), ["12>11"]);
    assert_near(&findings(&report, "muted-voice")[0]["start_s"], 29.9, 3.0);
}

#[test]
fn websocket_games_draw_their_three_warnings() {
    for name in [
        "websocket_before.pcap",
        "websocket_after.pcap",
        "websocket_before_offload.pcap",
    ] {
        let report = report(name);
        for rule in ["tcp-gameplay", "text-payloads", "poll-loop"] {
            assert!(
                blamed(&report, rule).contains(&"1>11".to_owned()),
                "{rule} in {name}"
            );
        }
        assert_near(&link(&report, ".1", ".11")["rtt_ms"], 100.0, 3.0);
    }
}

#[test]
fn offload_does_not_change_the_packet_rate() {
    let (plain, offloaded) = (
        report("websocket_before.pcap"),
        report("websocket_before_offload.pcap"),
    );
    assert_near(
        &link(&offloaded, ".1", ".11")["pkt_s"],
        link(&plain, ".1", ".11")["pkt_s"].as_f64().unwrap(),
        5.0,
    );
    assert_eq!(link(&plain, ".11", ".1")["messages"], 570);
}

#[test]
fn reordered_reliable_messages_are_no_loss_before_or_past_the_capture_point() {
    for name in ["enet_reordered.pcap", "kcp_reordered.pcap"] {
        let analysis = recorded(name);
        for link in analysis.game_links() {
            assert_eq!(
                analysis.health(link).loss_share().unwrap_or(0.0),
                0.0,
                "{name}"
            );
        }
        assert!(
            findings(&json_of(&analysis), "packet-loss").is_empty(),
            "{name}"
        );
    }
}

#[test]
fn a_burst_of_lost_enet_commands_counts_in_full_and_against_its_own_direction() {
    let report = report("enet_bursts_at_client.pcap");
    let [finding] = &findings(&report, "packet-loss")[..] else {
        panic!("{}", report["findings"])
    };
    assert!(
        finding["message"]
            .as_str()
            .unwrap()
            .starts_with("Server to")
    );
    assert_near(&finding["measured"], 100.0 * 95.0 / 1689.0, 10.0);
}

#[test]
fn a_sender_too_slow_to_show_gaps_is_not_said_to_lose_nothing() {
    let report = report("kcp_slow_sender.pcap");
    let links = list(&report["links"]);
    assert!(
        links.len() == 2
            && links
                .iter()
                .all(|it| it["protocol"] == "kcp" && it["lost"].is_null())
    );
}
