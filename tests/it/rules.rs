//! Each rule fires on a third player's fault, blames nobody else, and lets a near miss pass.

use fastrand::Rng;
use wiregrove::rules::RULES;
use wiregrove::sample;
use wiregrove::sample::Skirmish;

use crate::health::on_kcp;
use crate::support::*;

/// Adds the third player: with the fault if `fires`, and else just short of it.
type Scenario = fn(&mut Match, bool);

fn usual(_: u32, random: &mut Rng) -> Vec<u8> {
    noise(random, 150..250)
}

fn sends(game: &mut Match, hz: f64, payload: impl FnMut(u32, &mut Rng) -> Vec<u8>) {
    game.stream(player(3), server(), hz, 0.5..40.0, payload)
        .stream(server(), player(3), 15.0, 0.52..40.0, usual);
}

/// JSON from the third player, with three entities.
fn of_entities(game: &mut Match, members: impl Fn(u32, u32, &mut Rng) -> String) {
    // Fields are read from a few players, who stand for all.
    *game = Match::new(1);
    sends(game, 15.0, |tick, random| {
        let entities =
            [1, 2, 3].map(|id| format!(r#"{{"id":{id},{}}}"#, members(id, tick, random)));
        format!(r#"{{"tick":{tick},"all":[{}]}}"#, entities.join(",")).into()
    });
}

fn plays(game: &mut Match) -> &mut Match {
    game.plays(player(3), server(), 0.5..40.0)
}

/// QuakeWorld's header. The player acknowledges what the server sent `lag` ticks ago.
fn numbered(game: &mut Match, lag: u32, loses_every: u32) {
    let packet = |number: u32, ack: u32, random: &mut Rng| {
        [
            [number + 99, ack + 99 - 50].map(u32::to_le_bytes).concat(),
            noise(random, 80..120),
        ]
        .concat()
    };
    game.stream(server(), player(3), 15.0, 0.52..40.0, |tick, random| {
        packet(tick, tick + 50, random)
    });
    game.stream(player(3), server(), 15.0, 0.5..40.0, |tick, random| {
        if tick % loses_every == 9 {
            Vec::new()
        } else {
            packet(tick, tick + 50 - lag, random)
        }
    });
}

/// Lidgren messages of type 1 with 100 bytes in all: 12 kbit/s at 15 Hz.
fn lidgren(
    game: &mut Match,
    hz: f64,
    delivery: u8,
    mut body: impl FnMut(u32, &mut Rng) -> Vec<u8>,
) {
    let header = |delivery: u8, tick: u32| {
        [
            &[delivery][..],
            &((tick as u16 % 1024) << 1).to_le_bytes(),
            &760_u16.to_le_bytes(),
        ]
        .concat()
    };
    game.stream(player(3), server(), hz, 0.5..40.0, |tick, random| {
        [header(delivery, tick), vec![1], body(tick, random)].concat()
    });
    game.stream(server(), player(3), 15.0, 0.52..40.0, |tick, random| {
        [header(1, tick), vec![2], noise(random, 94..95)].concat()
    });
}

/// The server sends the third player so many bytes at each tick.
fn sends_for(game: &mut Match, hz: f64, seconds: std::ops::Range<f64>, len: impl Fn(u32) -> u32) {
    game.stream(player(3), server(), 15.0, seconds.clone(), usual)
        .stream(server(), player(3), hz, seconds, |tick, random| {
            noise(random, len(tick) as usize..len(tick) as usize + 1)
        });
}

fn pick<T>(fires: bool, faulty: T, near_miss: T) -> T {
    if fires { faulty } else { near_miss }
}

fn check(rule: &str, scenario: Scenario) {
    let profile = "[[hosts]]\naddress = '10.0.0.13'\nup = 100";
    for fires in [true, false] {
        let mut game = Match::clean(1);
        scenario(&mut game, fires);
        let profile = if rule == "message-budget" {
            "[message_budgets]\n'type 1' = 12"
        } else {
            profile
        };
        let report = json(
            &game.pcap(),
            if rule.contains("budget") || rule.contains("spike") {
                profile
            } else {
                ""
            },
        );
        let found = findings(&report, rule);
        assert_eq!(!found.is_empty(), fires, "{rule}: {:#}", report["findings"]);
        assert!(
            found
                .iter()
                .all(|finding| !list(&finding["packets"]).is_empty()
                    && finding["end_s"].as_f64() >= finding["start_s"].as_f64())
        );
        let is_innocent = |end: &serde_json::Value| {
            end["address"] == "10.0.0.11" || end["address"] == "10.0.0.12"
        };
        assert!(
            !list(&report["findings"])
                .iter()
                .any(|finding| is_innocent(&finding["from"]) || is_innocent(&finding["to"])),
            "{rule} blames another player"
        );
    }
}

macro_rules! scenarios {
    ($($name:ident: $scenario:expr,)*) => {
        $(#[test] fn $name() { check(&stringify!($name).replace('_', "-"), $scenario); })*

        #[test]
        fn every_rule_has_a_scenario() {
            assert_eq!([$(stringify!($name).replace('_', "-")),*].to_vec(), RULES.iter().map(|rule| rule.id.name()).collect::<Vec<_>>());
            assert!(RULES.iter().all(|rule| rule.id.rule().id == rule.id && rule.id.name().parse() == Ok(rule.id)));
        }
    };
}

scenarios! {
    // 15 packets of 833 IP bytes are 99.96 kbit/s.
    over_budget: |game, fires| sends(game, 15.0, |_, random| noise(random, pick(fires, 830..831, 805..806))),
    message_budget: |game, fires| lidgren(game, pick(fires, 15.2, 14.8), 1, |_, random| noise(random, 94..95)),
bandwidth_spike: |game, fires| sends(game, 15.0, |tick, random| noise(random, if (300..315).contains(&tick) { pick(fires, 830..831, 805..806) } else { 60..90 })),
    high_packet_rate: |game, fires| sends(game, pick(fires, 22.5, 21.8), usual),
    tiny_payloads: |game, fires| sends(game, 15.0, |_, random| noise(random, pick(fires, 40..50, 50..60))),
    large_payloads: |game, fires| _ = plays(game).udp(9.01, server(), player(3), &vec![1; pick(fires, 1265, 1264)]),
    ip_fragmentation: |game, fires| {
        plays(game).udp(9.01, at(pick(fires, "10.0.0.1:7777", "10.0.0.1:53")), pick(fires, player(3), at("10.0.0.13:5353")), &[1; 2000]).fragment_last(1480);
    },
    uncoalesced_sends: |game, fires| {
        sends(game, 8.0, usual);
        game.stream(player(3), server(), 8.0, pick(fires, 0.5015, 0.503)..40.0, usual);
    },
    repeated_payloads: |game, fires| {
        let mut state = Vec::new();
        sends(game, 15.0, |tick, random| {
            if tick % 10 < pick(fires, 7, 8) {
                state = noise(random, 90..91);
            }
            [&tick.to_be_bytes()[..], &state].concat()
        });
    },
    unchanged_message: |game, fires| lidgren(game, 15.0, 1, |tick, _| noise(&mut Rng::with_seed((tick / pick(fires, 5, 3)).into()), 94..95)),
reliable_at_tick_rate: |game, fires| lidgren(game, 15.0, pick(fires, 67, 2), |_, random| noise(random, 94..95)),
compressible_payloads: |game, fires| sends(game, 15.0, |_, random| [noise(random, 100..101), vec![7; pick(fires, 70, 35)]].concat()),
    text_payloads: |game, fires| sends(game, 15.0, |tick, random| [format!("{{\"position\":{tick:05},\"name\":\"a player name\"}}").into(), noise(random, pick(fires, 60..61, 110..111))].concat()),
    constant_fields: |game, fires| of_entities(game, |id, tick, random| format!(r#""level":{},"hash":"{}""#, 10_000_000 * id + pick(fires, 0, tick), const_hex::encode(noise(random, 30..31)))),
    long_floats: |game, fires| of_entities(game, |id, tick, _| format!(r#""x":{:.*}"#, pick(fires, 14, 3), (f64::from(id + tick) / 9.0).sin())),
    string_for_number: |game, fires| of_entities(game, |_, tick, random| format!(r#""mode":"walking_{}""#, pick(fires, tick % 3, random.u32(..)))),
    zero_padding: |game, fires| sends(game, 15.0, |_, random| [noise(random, 40..41), vec![0; pick(fires, 30, 24)], noise(random, 40..41)].concat()),
    cipher_padding: |game, fires| sends(game, 15.0, |_, random| {
        let len = 64 + random.usize(..12) * pick(fires, 16, 12);
        noise(random, len..len + 1)
    }),
    tcp_gameplay: |game, fires| {
        let messages: Vec<_> = (10..pick(fires, 600, 16)).flat_map(|tick| [0, 1].map(|side| (f64::from(tick) / 15.0 + side as f64 * 0.03, side, usual(0, &mut Rng::with_seed(tick as u64 * 2 + side as u64))))).collect();
        plays(game).connection([at("10.0.0.13:50100"), at("10.0.0.1:7778")], messages);
    },
    poll_loop: |game, fires| {
        let mut time = 0.5;
        // The near miss answers each request at once too, but the requests follow a clock.
        for tick in 0..300 {
            time = pick(fires, time + 0.09 + game.random.f64() * 0.03, 0.5 + f64::from(tick) * 0.1 + game.random.f64() * 0.01);
            let (request, update) = (noise(&mut game.random, 60..70), noise(&mut game.random, 200..300));
            game.udp(time, player(3), server(), &request).udp(time + 0.001, server(), player(3), &update);
        }
    },
    growing_traffic: |game, fires| sends_for(game, 10.0, 0.5..300.0, |tick| 200 + tick / pick(fires, 75, 100)),
    packet_loss: |game, fires| numbered(game, 1, pick(fires, 40, 60)),
    size_dependent_loss: |game, fires| on_kcp(game, "size-dependent-loss", fires),
    needless_resends: |game, fires| on_kcp(game, "needless-resends", fires),
    resend_storm: |game, fires| on_kcp(game, "resend-storm", fires),
    // 247 ms and 180 ms, of which a tick of 67 may be the player's wait.
    high_latency: |game, fires| numbered(game, pick(fires, 4, 3), 9),
    saturated_link: |game, fires| on_kcp(game, "saturated-link", fires),
    stall: |game, fires| sends(game, 15.0, |tick, random| if (300..pick(fires, 310, 308)).contains(&tick) { Vec::new() } else { usual(tick, random) }),
    tick_drop: |game, fires| {
        sends_for(game, 20.0, 0.5..20.0, |_| 200);
        sends_for(game, pick(fires, 15.5, 16.5), 20.0..40.0, |_| 200)
    },
    disconnected: |game, fires| _ = game.plays(player(3), server(), 0.5..20.0).stream(server(), player(3), 15.0, 20.03..pick(fires, 22.2, 21.7), usual),
    failed_connection: |game, fires| _ = game.stream(player(3), server(), 1.0, 5.0..pick(fires, 8.0, 7.0), |_, random| noise(random, 40..41)),
    slow_join: |game, fires| {
        let joined = pick(fires, 16.5, 15.5);
        game.udp(1.0, player(3), server(), b"hello").stream(server(), player(3), 8.0, 1.1..joined, |_, random| noise(random, 1200..1201)).plays(player(3), server(), joined..40.0);
    },
    nat_timeout: |game, fires| _ = game.plays(player(3), server(), 0.5..4.5).plays(player(3), server(), pick(fires, 35.0, 34.0)..40.0),
    muted_voice: |game, fires| {
        let speech = |tick, random: &mut Rng| rtp(tick, 3, noise(random, if (500..pick(fires, 760, 730)).contains(&tick) { 3..4 } else { 50..90 }));
        plays(game).stream(at("10.0.0.13:5004"), at("10.0.0.1:5004"), 50.0, 1.0..40.0, speech);
    },
    voice_via_host: |game, fires| {
        plays(game);
        for tick in 0..1000 {
            let (time, speech) = (1.0 + f64::from(tick) / 50.0, rtp(tick, 3, noise(&mut game.random, 50..90)));
            let passed_on = pick(fires, speech.clone(), rtp(tick, 1, noise(&mut game.random, 50..90)));
            game.udp(time, at("10.0.0.13:5004"), at("10.0.0.1:5004"), &speech).udp(time + 0.001, at("10.0.0.1:5004"), at("10.0.0.11:5004"), &passed_on);
        }
    },
    service_traffic: |game, fires| {
        let upload = (0..pick(fires, 120, 80)).map(|at| (10.0 + f64::from(at) / 10.0, 0, vec![at as u8; 1400]));
        plays(game).connection([at("10.0.0.13:50100"), at("203.0.113.5:443")], upload);
    },
    broadcast_chatter: |game, fires| _ = plays(game).stream(at("10.0.0.13:4000"), at("255.255.255.255:4000"), pick(fires, 1.0, 0.8), 1.0..40.0, usual),
}

#[test]
fn a_well_behaved_game_gets_no_finding_for_joining_or_leaving() {
    for seed in 0..6 {
        let mut game = Match::clean(seed);
        game.stream(server(), player(3), 400.0, 5.05..6.5, |_, random| {
            noise(random, 1200..1201)
        });
        game.udp(5.0, player(3), server(), b"hello")
            .plays(player(3), server(), 6.6..25.0)
            .udp(27.0, server(), player(3), b"gone?");
        assert_eq!(
            list(&game.json()["findings"]),
            [] as [serde_json::Value; 0],
            "seed {seed}"
        );
    }
}

#[test]
fn the_sample_fails_and_its_fix_has_no_finding() {
    let findings = |skirmish: Skirmish| {
        let source =
            wiregrove::formats::CaptureSource::memory("sample", skirmish.pcapng().unwrap());
        let study = wiregrove::analysis::Study::open(
            &[source],
            sample::profile(),
            false,
            &Default::default(),
        )
        .unwrap();
        let analysis = study.analyse(None, "", &Default::default()).unwrap();
        analysis
            .judgement
            .findings
            .iter()
            .map(|finding| finding.rule.id.name())
            .collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(
        findings(Skirmish::FAULTY),
        [
            "high-packet-rate",
            "over-budget",
            "packet-loss",
            "stall",
            "tiny-payloads",
            "uncoalesced-sends"
        ]
        .into()
    );
    assert!(findings(Skirmish::FIXED).is_empty());
}

#[test]
fn rules_that_need_cut_bytes_are_reported_as_not_checked() {
    let mut game = Match::clean(1);
    sends(&mut game, 15.0, |_, _| {
        b"{\"position\": 1000, \"name\": \"a player name\", \"team\": 1}".to_vec()
    });
    let report = json(
        &pcapng(wiregrove::formats::LinkType::ETHERNET, &game.sorted(), 54),
        "",
    );
    assert!(
        findings(&report, "text-payloads").is_empty()
            && !findings(&game.json(), "text-payloads").is_empty()
    );
    assert!(
        list(&report["not_checked"])
            .iter()
            .any(|it| it["rule"] == "text-payloads" && it["links"] == 6)
    );
}

#[test]
fn a_saving_is_the_headers_that_go() {
    let mut game = Match::clean(1);
    sends(&mut game, 8.0, usual);
    game.stream(player(3), server(), 8.0, 0.501..40.0, usual);
    assert_near(
        &findings(&game.json(), "uncoalesced-sends")[0]["saving_kbit_s"],
        8.0 * 28.0 / 125.0,
        0.5,
    );
}

#[test]
fn a_hitch_at_both_ends_is_a_stall_and_no_poll_loop_even_early_on() {
    for start in [2.0, 20.0] {
        let mut game = Match::new(1);
        for (from, to, delay) in [(player(1), server(), 0.0), (server(), player(1), 0.005)] {
            game.stream(from, to, 15.0, delay..start, usual).stream(
                from,
                to,
                15.0,
                start + 1.0 + delay..30.0,
                usual,
            );
        }
        assert_eq!(
            list(&game.json()["findings"])
                .iter()
                .map(|it| it["rule"].as_str().unwrap())
                .collect::<Vec<_>>(),
            ["stall"; 2]
        );
    }
}

#[test]
fn a_filter_that_thins_a_link_makes_no_faults() {
    let analysis = recorded("enet_loss_delay.pcap")
        .study
        .analyse(None, "payload.len > 1000", &Default::default())
        .unwrap();
    assert!(
        analysis
            .judgement
            .findings
            .iter()
            .map(|finding| finding.rule.id.name())
            .eq(["large-payloads"; 4])
    );
}

#[test]
fn a_reliable_message_is_judged_again_at_its_new_rate() {
    let (desk, mut game) = (Desk::new(), Match::new(1));
    lidgren(&mut game, 15.0, 67, |_, random| noise(random, 94..95));
    desk.put("match.pcapng", game.pcap());
    for (levers, left) in [
        ("--compress lz4", 1),
        ("--send-hz 12 --keep-newest", 1),
        ("--send-hz 5 --keep-newest", 0),
    ] {
        let answer = desk
            .run(&format!("whatif match.pcapng --format json {levers}"))
            .json();
        assert_eq!(
            findings(&answer, "reliable-at-tick-rate").len(),
            left,
            "{levers}"
        );
    }
}
