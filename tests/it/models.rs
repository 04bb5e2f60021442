//! Traffic models: fitted, generated, exported and loaded.

use crate::support::*;

/// Mean and deviation of the bytes in each whole second, and the sorted payload sizes, counted from the packets alone.
fn portrait(
    analysis: &wiregrove::analysis::Analysis,
    from: &str,
    to: &str,
) -> (f64, f64, Vec<u32>) {
    let link = analysis
        .game_links()
        .find(|&link| analysis.game().link_name(link) == format!("{from} to {to}"))
        .unwrap();
    let packets = analysis.capture().packets_of(link);
    let mut seconds = vec![0.0; (packets.span().unwrap().len() / 1_000_000_000) as usize];
    for packet in packets.iter() {
        seconds
            .get_mut(((packet.time - packets.at(0).time) / 1_000_000_000) as usize)
            .into_iter()
            .for_each(|bytes| *bytes += f64::from(packet.ip_len()));
    }
    let mean = seconds.iter().sum::<f64>() / seconds.len() as f64;
    let mut sizes: Vec<u32> = packets.iter().map(|packet| packet.payload_len()).collect();
    sizes.sort_unstable();
    (
        mean,
        (seconds
            .iter()
            .map(|bytes| (bytes - mean).powi(2))
            .sum::<f64>()
            / seconds.len() as f64)
            .sqrt(),
        sizes,
    )
}

#[test]
fn generated_files_match_the_recordings() {
    for name in [
        "openarena_loss_delay.pcap",
        "teeworlds_clean.pcapng",
        "enet_loss_delay.pcap",
        "websocket_after.pcap",
    ] {
        let desk = Desk::new();
        desk.run_with(
            "model fit -o model.json --player",
            &["Player 2", &recording(name)],
        );
        assert!(
            desk.get("model.json").len() <= 64_000 && !desk.text("model.json").contains("192.168")
        );
        desk.run("model generate model.json --seconds 1500 -o made.pcap");
        let (real, made) = (recorded(name), analyse(&desk.get("made.pcap"), ""));
        let pairs = [
            (["Server", "Player 2"], ["Server", "Player 1"]),
            (["Player 2", "Server"], ["Player 1", "Server"]),
        ];
        for (real, made) in
            pairs.map(|([a, b], [c, d])| (portrait(&real, a, b), portrait(&made, c, d)))
        {
            assert_near(&made.0.into(), real.0, 3.0);
            assert_near(&made.1.into(), real.1, 20.0);
            let below = |sizes: &[u32], size: u32| {
                sizes.partition_point(|&other| other <= size) as f64 / sizes.len() as f64
            };
            assert!(
                (0..1500).all(|size| (below(&real.2, size) - below(&made.2, size)).abs() <= 0.05),
                "{name}"
            );
        }
    }
}

#[test]
fn the_seed_decides_the_file() {
    let desk = Desk::new();
    let [first, again, other] =
        [(1, "a.pcapng"), (1, "b.pcapng"), (2, "c.pcapng")].map(|(seed, name)| {
            desk.run(&format!(
                "model generate openarena --seconds 20 --players 5 --seed {seed} -o {name}"
            ));
            desk.get(name)
        });
    assert!(first == again && first != other);
    let report = json(&first, "");
    assert_eq!(
        (
            list(&report["hosts"]).len(),
            &report["capture"]["format"],
            &link(&report, ".0.1", ".11")["from"]["port"]
        ),
        (6, &"pcapng".into(), &27960.into())
    );
    assert_near(&link(&report, ".0.1", ".11")["tick_hz"], 20.0, 3.0);
}

#[test]
fn the_counter_strike_round_steps_down() {
    let desk = Desk::new();
    desk.run("model generate counter-strike --seconds 100 -o round.pcap");
    for (from, middle) in [(0, 505.0), (40, 400.0), (80, 300.0)] {
        let report = desk
            .run(&format!(
                "report round.pcap --from {from} --to {} --format json",
                from + 20
            ))
            .json();
        let link = &report["links"][0];
        assert_near(
            &(link["payload_bytes"].as_f64().unwrap() / link["packets"].as_f64().unwrap()).into(),
            middle,
            5.0,
        );
        assert_near(&link["tick_hz"], 10.0, 1.0);
    }
}

#[test]
fn ns2_files_go_out_and_come_in() {
    let (desk, mut game) = (Desk::new(), Match::new(1));
    game.stream(server(), player(1), 20.0, 0.0..30.0, |_, random| {
        noise(random, 132..133)
    })
    .stream(player(1), server(), 10.0, 0.0..30.0, |_, random| {
        noise(random, 20..21)
    });
    desk.put("match.pcapng", game.pcap());
    desk.run("model export match.pcapng -o ns2");
    assert_eq!(
        [desk.text("ns2/size.bkt"), desk.text("ns2/time.bkt")],
        ["132, 600\n", "0.05, 599\n"]
    );
    desk.put("typed.txt", "\u{feff}132, 0.05\r\n132,0.05\r\n\r\n");
    for (input, output) in [("ns2", "a.pcap"), ("typed.txt", "b.pcap")] {
        desk.run(&format!("model generate {input} --seconds 10 -o {output}"));
        assert_eq!(
            link(&json(&desk.get(output), ""), ".0.1", ".11")["payload_bytes"],
            200 * 132
        );
    }
}

#[test]
fn a_router_carries_as_many_steady_players_as_its_rate_holds() {
    let desk = Desk::new();
    // 10 kbit/s a player.
    desk.put("steady.txt", "97, 0.1\n");
    let load = desk
        .run("model load steady.txt --link 405 --buffer 4000 --format json")
        .json();
    assert_eq!(load["most_players"], 40);
    let last = list(&load["loads"]).last().unwrap();
    assert_near(
        &last["loss_percent"],
        100.0 * (1.0 - 40.5 / last["players"].as_f64().unwrap()),
        3.0,
    );
}

#[test]
fn what_cannot_be_fitted_or_read_says_so() {
    let (desk, mut brief) = (Desk::with_match(), Match::new(1));
    desk.put(
        "none.pcapng",
        brief.clone().udp(0.0, player(1), server(), b"hi").pcap(),
    );
    desk.put(
        "brief.pcapng",
        brief.plays(player(1), server(), 0.0..2.0).pcap(),
    );
    desk.run("model fit none.pcapng -o m.json")
        .assert_refused("no game traffic");
    desk.run("model fit brief.pcapng -o m.json")
        .assert_refused("too little");
    desk.run("model fit match.pcapng -o m.json");
    let model = desk.text("m.json");
    for (text, cause) in [
        (model[..500].to_owned(), "damaged"),
        (model.replace("\"version\":1", "\"version\":3"), "newer"),
        (model.replace("\"seconds\":1", "\"seconds\":0"), "damaged"),
    ] {
        desk.put("bad.json", text);
        desk.run("model generate bad.json -o x.pcap")
            .assert_refused(cause);
    }
    assert!(!desk.path("x.pcap").exists());
}

#[test]
fn a_version_1_model_opens_whole() {
    let path = in_project("tests/stored/model-v1.json");
    let model = wiregrove::tools::traffic_model::Model::find(&path).unwrap();
    assert_eq!(
        model.to_json().unwrap(),
        std::fs::read_to_string(path).unwrap().replace("\r\n", "\n")
    );
    assert_near(
        &wiregrove::tools::traffic_model::TrafficSource::from(&model)
            .rates(0)
            .1
            .into(),
        20.0,
        3.0,
    );
}
