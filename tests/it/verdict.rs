//! The gate cannot be fooled: each way in which traffic once left judgement, and the verdict's invariants.

use std::net::SocketAddr;

use fastrand::Rng;
use serde_json::Value;

use crate::support::*;

fn full(_: u32, random: &mut Rng) -> Vec<u8> {
    noise(random, 1200..1201)
}

fn input(_: u32, random: &mut Rng) -> Vec<u8> {
    noise(random, 60..80)
}

/// 8 full packets a tick at 15 Hz: 1,179 kbit/s, against the default budget of 1,000.
fn floods(game: &mut Match, from: SocketAddr, to: SocketAddr, seconds: std::ops::Range<f64>) {
    for packet in 0..8 {
        game.stream(
            from,
            to,
            15.0,
            seconds.start + 0.03 + f64::from(packet) * 1e-4..seconds.end,
            full,
        );
    }
}

fn doubts(report: &Value) -> Vec<&str> {
    list(&report["doubts"])
        .iter()
        .map(|doubt| doubt["kind"].as_str().unwrap())
        .collect()
}

/// Headers are enough for budgets, and keep heavy matches small.
fn headers(game: &Match) -> Vec<u8> {
    pcapng(wiregrove::formats::LinkType::ETHERNET, &game.sorted(), 64)
}

fn verdict(game: &Match) -> Value {
    json(&headers(game), "")["verdict"].clone()
}

fn status(game: &Match, flags: &str) -> i32 {
    let desk = Desk::new();
    desk.put("match.pcapng", headers(game));
    desk.run(&format!("report match.pcapng {flags}")).status
}

#[test]
fn a_heavy_exchange_that_keeps_a_beat_is_a_game() {
    for hz in [144.0, 240.0] {
        let mut game = Match::new(1);
        game.stream(server(), player(1), hz, 0.0..12.0, full)
            .stream(player(1), server(), 30.0, 0.0..12.0, input);
        assert_eq!(verdict(&game), "fail", "{hz} Hz");
    }
    for port in [25_565, 443] {
        let mut game = Match::new(1);
        let tick = |tick: u32| {
            let time = 1.0 + f64::from(tick) / 20.0;
            let state = (0..7).map(move |part| {
                (
                    time + f64::from(part) * 1e-4,
                    1,
                    vec![9; if part == 6 { 400 } else { 1400 }],
                )
            });
            state.chain([(time + 0.02, 0, vec![9; 30])])
        };
        game.connection(
            [player(1), (server().ip(), port).into()],
            (0..300).flat_map(tick),
        );
        assert_eq!(verdict(&game), "fail", "TCP port {port}");
    }
}

#[test]
fn whatever_uses_the_games_socket_counts_whatever_its_port_or_rhythm() {
    for port in [53, 443, 3389, 5900] {
        let mut game = Match::clean(1);
        for burst in 0..10 {
            let start = 20.0 + f64::from(burst);
            game.stream(
                server(),
                (player(3).ip(), port).into(),
                2000.0,
                start..start + 0.1,
                full,
            );
        }
        assert_eq!(verdict(&game), "fail", "port {port}");
    }
}

#[test]
fn a_query_to_the_games_socket_counts_but_makes_no_player() {
    let mut game = Match::clean(1);
    game.udp(5.0, player(9), server(), b"status?")
        .udp(5.01, server(), player(9), b"two players");
    let report = game.json();
    assert_eq!(
        (
            link(&report, ".19", ".1")["class"].as_str(),
            report["play"]["players"].as_u64()
        ),
        (Some("game"), Some(2))
    );
}

#[test]
fn a_data_channel_beside_rtp_is_a_game() {
    let mut game = Match::new(1);
    for (from, to, stream) in [(server(), player(1), 1), (player(1), server(), 2)] {
        game.stream(from, to, 50.0, 0.003..10.0, |number, random| {
            rtp(number, stream, noise(random, 70..71))
        });
        game.stream(from, to, 30.0, 0.0..10.0, |number, random| {
            [
                &[23, 0xfe, 0xfd, 0, 1, 0, 0][..],
                &(number + 1).to_be_bytes(),
                &[1, 0],
                &noise(random, 256..257),
            ]
            .concat()
        });
    }
    let report = game.json();
    assert_eq!(link(&report, ".1", ".11")["class"], "game");
    assert_near(
        &link(&report, ".1", ".11")["voice_kbit_s"],
        50.0 * 110.0 / 125.0,
        1.0,
    );
}

#[test]
fn only_a_download_is_left_out_and_for_no_longer_than_the_profile_says() {
    let joins = |download_seconds: f64| {
        let mut game = Match::new(1);
        game.udp(0.0, player(1), server(), b"hello")
            .stream(server(), player(1), 400.0, 0.01..download_seconds, full)
            .plays(player(1), server(), download_seconds..60.0);
        headers(&game)
    };
    let short = json(&joins(8.0), "");
    assert!(short["verdict"] == "pass" && has_note(&short, "join-download"));
    assert_eq!(json(&joins(25.0), "")["verdict"], "fail");
    assert_eq!(
        json(&joins(25.0), "[budget]\njoin_seconds = 30")["verdict"],
        "pass"
    );
    assert_eq!(
        json(&joins(8.0), "[budget]\njoin_seconds = 0")["verdict"],
        "fail"
    );
}

#[test]
fn a_range_shorter_than_the_window_is_judged_over_the_range() {
    // 20 packets of 750 IP bytes a second are 120 kbit/s.
    let mut game = Match::new(1);
    game.stream(server(), player(1), 20.0, 0.0..20.0, |_, random| {
        noise(random, 722..723)
    });
    game.stream(player(1), server(), 10.0, 0.01..20.0, input);
    for range in ["--from 5 --to 8", "--from 5 --to 5.5"] {
        assert_eq!(
            [115, 125].map(|budget| status(&game, &format!("--server-up {budget} {range}"))),
            [1, 0],
            "{range}"
        );
    }
    let mut quick = Match::new(1);
    quick.stream(server(), player(1), 30.0, 0.0..20.0, |_, random| {
        noise(random, 100..200)
    });
    assert_eq!(status(&quick, "--from 5 --to 8 --fail-on warning"), 1);
}

#[test]
fn nothing_to_judge_is_inconclusive_in_every_format() {
    let desk = Desk::with_match();
    desk.put("none.pcapng", Match::new(1).pcap());
    desk.put("zero.pcap", "");
    desk.put("typo.toml", "[[hosts]]\naddress = '10.0.0.99'\nup = 10");
    desk.put(
        "late.toml",
        "[[ranges]]\nname = 'Battle'\nfrom = 100\nto = 200",
    );
    for (words, kind) in [
        ("none.pcapng", "no-game"),
        ("zero.pcap", "no-game"),
        ("match.pcapng --filter udp.port==1", "no-game"),
        ("match.pcapng --from 900", "no-game"),
        ("match.pcapng --game 1234", "no-game"),
        ("match.pcapng --profile typo.toml", "unmatched"),
        ("match.pcapng --profile late.toml", "unmatched"),
        ("match.pcapng --expect-players 3", "expectation"),
        ("match.pcapng --expect-seconds 45", "expectation"),
    ] {
        let run = |format: &str| desk.run(&format!("report {words} --format {format}"));
        assert_eq!(
            (run("json").status, doubts(&run("json").json())),
            (3, vec![kind]),
            "{words}"
        );
        assert!(
            run("text").out.starts_with("INCONCLUSIVE")
                && run("html").out.contains("headline inconclusive")
        );
        assert!(
            run("csv")
                .out
                .lines()
                .nth(1)
                .unwrap()
                .contains(",inconclusive")
        );
        assert!(
            run("junit")
                .out
                .contains(&format!("<error type=\"{kind}\""))
        );
        assert_eq!(
            desk.run(&format!("report {words} --fail-on never")).status,
            0
        );
        assert_eq!(
            desk.run(&format!("whatif {words} --coalesce-ms 5")).status,
            3
        );
    }
    assert!(desk.run("report zero.pcap").out.contains("etl2pcap"));
    assert_eq!(
        desk.run("report match.pcapng --expect-players 2 --expect-seconds 40")
            .status,
        0
    );
    assert_eq!(
        desk.run("report match.pcapng --expect-players 3 --server-up 1")
            .status,
        1,
        "a failure outranks a doubt"
    );
}

#[test]
fn the_manuals_nightly_job_goes_red_for_a_playtest_that_went_wrong() {
    let manual = std::fs::read_to_string(in_project("docs/reports.md")).unwrap();
    let gate = manual
        .lines()
        .find_map(|line| line.trim().strip_prefix("- run: wiregrove report "))
        .unwrap();
    // Each bot stops sending at its own time, and the server at its own. The other end keeps trying.
    let playtest = |bots: &[f64], server_end: f64| {
        let mut game = Match::new(1);
        for (number, &end) in (1..).zip(bots) {
            game.stream(player(number), server(), 5.0, f64::from(number)..end, input);
            game.stream(
                server(),
                player(number),
                5.0,
                f64::from(number) + 0.03..server_end,
                |_, random| noise(random, 150..250),
            );
        }
        let desk = Desk::new();
        desk.put("tonight.pcapng", headers(&game));
        desk.put("wiregrove.toml", "version = 1");
        desk.run(&format!("report {gate}")).status
    };
    assert_eq!(playtest(&[310.0; 8], 310.0), 0);
    assert_eq!(playtest(&[], 310.0), 3, "never started");
    assert_eq!(playtest(&[310.0; 8], 40.0), 3, "the server crashed");
    assert_eq!(
        playtest(&[310.0, 310.0, 20.0, 20.0, 20.0, 20.0, 20.0, 20.0], 310.0),
        3,
        "six bots were lost"
    );
}

#[test]
fn a_stray_timestamp_changes_no_mean_and_two_views_are_refused() {
    let frames = Match::clean(1).sorted();
    let rate = |frames: &[(i64, Vec<u8>)]| {
        let report = json(
            &pcapng(wiregrove::formats::LinkType::ETHERNET, frames, usize::MAX),
            "",
        );
        (
            report["play"]["kbit_s"].clone(),
            host(&report, ".1")["out"]["kbit_s"].clone(),
            has_note(&report, "stray-times"),
        )
    };
    let clean = rate(&frames);
    for (position, seconds) in [
        (0, -86_400),
        (0, 500),
        (700, 100),
        (700, -1_500_000_000),
        (frames.len() - 1, 7200),
    ] {
        let mut strayed = frames.clone();
        strayed[position].0 += seconds * wiregrove::base::units::SECOND;
        let (play, server, is_noted) = rate(&strayed);
        assert_near(&play, clean.0.as_f64().unwrap(), 0.1);
        assert_near(&server, clean.1.as_f64().unwrap(), 0.1);
        assert!(is_noted, "{position}, {seconds}");
    }

    let desk = Desk::with_match();
    let part = |frames| pcapng(wiregrove::formats::LinkType::ETHERNET, frames, usize::MAX);
    desk.put("first.pcapng", part(&frames[..1000]));
    desk.put("second.pcapng", part(&frames[1000..]));
    desk.run("report match.pcapng second.pcapng")
        .assert_refused("two views");
    assert_eq!(
        desk.run("report second.pcapng first.pcapng --format json")
            .json()["capture"]["packets"],
        frames.len()
    );
}

#[test]
fn an_unrelated_steady_stream_is_listed_and_doubted_only_where_it_matters() {
    let with_call = |size: usize| {
        let mut game = Match::new(1);
        game.plays(at("192.168.1.5:50000"), at("203.0.113.7:7777"), 0.0..20.0);
        let ends = [at("192.168.1.5:58000"), at("198.51.100.8:9999")];
        for way in 0..2 {
            game.stream(ends[way], ends[1 - way], 100.0, 0.0..20.0, |_, random| {
                noise(random, size..size + 50)
            });
        }
        game
    };
    let light = json(&headers(&with_call(620)), "");
    assert!(light["verdict"] == "pass" && has_note(&light, "also-steady"));
    let heavy = json(&headers(&with_call(1100)), "");
    assert_eq!(doubts(&heavy), ["ambiguous"]);
    assert!(
        heavy["doubts"][0]["message"]
            .as_str()
            .unwrap()
            .contains("--game 203.0.113.7:7777")
    );
    let settled = [
        "--game 203.0.113.7:7777",
        "--game 7777",
        "--game 9999",
        "--game 7777 --game 198.51.100.8",
    ];
    assert_eq!(
        settled.map(|flags| status(&with_call(1100), flags)),
        [0, 0, 1, 1]
    );
}

/// A seeded match of three phases, of which one may be a battle that is over budget.
#[derive(Clone)]
struct Plot {
    seed: u64,
    server: SocketAddr,
    players: Vec<SocketAddr>,
    /// Each phase's seconds, and whether the first player is flooded in it.
    phases: [(f64, bool); 3],
}

impl Plot {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let phases = [false, seed.is_multiple_of(2), false]
            .map(|is_battle| (f64::from(random.u8(7..14)), is_battle));
        Self {
            seed,
            server: server(),
            players: (1..=random.u8(1..4)).map(player).collect(),
            phases,
        }
    }

    fn expected(&self) -> &'static str {
        if self.seed.is_multiple_of(2) {
            "fail"
        } else {
            "pass"
        }
    }

    fn game(&self) -> Match {
        let mut game = Match::new(self.seed);
        let mut start = 0.0;
        for (seconds, is_battle) in self.phases {
            for &client in &self.players {
                game.plays(client, self.server, start..start + seconds);
            }
            if is_battle {
                floods(
                    &mut game,
                    self.server,
                    self.players[0],
                    start..start + seconds,
                );
            }
            start += seconds;
        }
        game
    }
}

#[test]
fn the_verdict_holds_when_phases_are_reordered_or_ports_and_addresses_change() {
    for plot in (0..8).map(Plot::new) {
        let mut random = Rng::with_seed(plot.seed);
        for turns in 0..3 {
            let mut other = plot.clone();
            other.phases.rotate_left(turns);
            let mut socket = || {
                let port = if random.bool() {
                    [443, 1194, 3074, 5900, 8801][random.usize(..5)]
                } else {
                    random.u16(1024..)
                };
                SocketAddr::from((
                    [
                        [10, 192, 203][random.usize(..3)],
                        168,
                        random.u8(..),
                        random.u8(1..250),
                    ],
                    port,
                ))
            };
            if turns > 0 {
                other.server = socket();
                other
                    .players
                    .iter_mut()
                    .for_each(|client| *client = socket());
            }
            // A machine at home that sends much to one on the internet may host through a relay.
            let is_at_home = |it: &SocketAddr| !it.to_string().starts_with("203");
            let may_be_relayed = is_at_home(&other.server)
                && other.players.len() == 1
                && !is_at_home(&other.players[0]);
            let verdict = verdict(&other.game());
            assert!(
                verdict == plot.expected() || verdict == "inconclusive" && may_be_relayed,
                "seed {}, {} and {:?}",
                plot.seed,
                other.server,
                other.players
            );
        }
    }
}

#[test]
fn the_verdict_holds_when_services_are_added_and_more_game_never_passes() {
    for plot in (0..8).map(Plot::new) {
        let mut game = plot.game();
        let download = (0..4000).map(|at| (2.0 + f64::from(at) / 600.0, 1, vec![0; 1400]));
        game.connection(
            [(player(1).ip(), 61_000).into(), at("203.0.113.30:443")],
            download,
        );
        let desktop = (0..600).flat_map(|at| {
            [
                (1.0 + f64::from(at) / 30.0, 0, vec![1; 50]),
                (1.01 + f64::from(at) / 30.0, 1, vec![1; 900]),
            ]
        });
        game.connection(
            [at("10.0.0.77:61000"), (server().ip(), 3389).into()],
            desktop,
        );
        game.stream(
            at("10.0.0.11:1900"),
            at("239.255.255.250:1900"),
            6.0,
            0.0..20.0,
            input,
        );
        assert_eq!(verdict(&game), plot.expected(), "seed {}", plot.seed);

        for _ in (0..3).filter(|_| plot.expected() == "fail") {
            let (hz, start) = (
                f64::from(game.random.u16(5..500)),
                f64::from(game.random.u8(..15)),
            );
            let (to, seconds) = (
                player(game.random.u8(1..5)),
                f64::from(game.random.u8(1..6)),
            );
            game.stream(server(), to, hz, start..start + seconds, full);
            assert_eq!(
                verdict(&game),
                "fail",
                "seed {}: {hz} Hz to {to} from {start} s",
                plot.seed
            );
        }
    }
}

#[test]
fn losing_the_part_that_failed_never_gives_a_pass() {
    for plot in [0, 2, 4].map(Plot::new) {
        let (file, desk) = (headers(&plot.game()), Desk::new());
        let seconds: f64 = plot.phases.iter().map(|(seconds, _)| seconds).sum();
        let mut random = Rng::with_seed(plot.seed);
        let (mut zeroed, mut garbled) = (file.clone(), file.clone());
        zeroed[file.len() / 12..file.len() * 11 / 12].fill(0);
        garbled[file.len() / 12..].fill_with(|| random.u8(..));
        let expects = format!("--expect-seconds {seconds}");
        for (damaged, flags) in [
            (zeroed, ""),
            (garbled, ""),
            (file[..file.len() / 12].to_vec(), &expects[..]),
            (file.clone(), "--filter udp.port!=7777"),
            (file.clone(), "--filter ip.dst==10.0.0.1 --player-down 1000"),
        ] {
            desk.put("match.pcapng", damaged);
            assert!(
                [1, 3].contains(&desk.run(&format!("report match.pcapng {flags}")).status),
                "seed {}, {flags}",
                plot.seed
            );
        }
    }
}

#[test]
fn compare_gates_on_play_voice_peaks_and_likeness() {
    let desk = Desk::with_match();
    desk.run("report match.pcapng -o base.json");
    let against = |change: &dyn Fn(&mut Match)| {
        let mut game = Match::new(2);
        change(&mut game);
        desk.put("new.pcapng", game.pcap());
        let outcome = desk.run("compare base.json new.pcapng --max-increase 5 --format json");
        assert_eq!(
            desk.run("compare match.pcapng new.pcapng --max-increase 5")
                .status,
            outcome.status
        );
        outcome.status
    };
    let both = |game: &mut Match, end: f64| {
        _ = game
            .plays(player(1), server(), 0.0..end)
            .plays(player(2), server(), 0.0..end)
    };
    assert_eq!(against(&|game| both(game, 40.0)), 0);
    assert_eq!(against(&|game| both(game, 8.0)), 3, "a crash");
    assert_eq!(against(&|_| {}), 3, "no game");
    assert_eq!(
        against(&|game| _ = game.plays(player(1), server(), 0.0..40.0)),
        3,
        "a lost bot"
    );
    let replaced = |game: &mut Match| {
        game.plays(player(1), server(), 0.0..40.0)
            .plays(player(2), server(), 0.0..20.0)
            .plays(player(3), server(), 20.0..40.0);
    };
    assert_eq!(against(&replaced), 0, "never more than two at once");
    let downloads = |game: &mut Match| {
        game.udp(0.0, player(1), server(), b"hello")
            .stream(server(), player(1), 400.0, 0.01..3.0, full)
            .plays(player(1), server(), 3.0..40.0)
            .plays(player(2), server(), 0.0..40.0);
    };
    assert_eq!(against(&downloads), 0, "a download is not play");
    let talks = |game: &mut Match| {
        both(game, 40.0);
        game.stream(
            at("10.0.0.11:5004"),
            at("10.0.0.1:5004"),
            10.0,
            0.0..40.0,
            |number, random| rtp(number, 1, noise(random, 50..90)),
        );
    };
    assert_eq!(against(&talks), 1, "voice counts");
    let spikes = |game: &mut Match| {
        both(game, 40.0);
        game.stream(server(), player(1), 10.0, 20.0..20.5, full);
    };
    assert_eq!(against(&spikes), 1, "the busiest second more than doubles");
}

#[test]
fn compare_takes_the_baselines_scope_and_calls_nothing_fixed_that_it_did_not_check() {
    let desk = Desk::with_match();
    desk.run("report match.pcapng --from 10 --to 30 --filter ip.src==10.0.0.1 --server-up 20 -o base.json");
    let same = desk
        .run("compare base.json match.pcapng --max-increase 0 --format json")
        .json();
    assert_eq!(
        (same["verdict"].as_str(), same["change_percent"].as_f64()),
        (Some("pass"), Some(0.0))
    );
    assert_eq!(
        (
            list(&same["fixed"]).len(),
            same["not_shown"][0]["rule"].as_str()
        ),
        (0, Some("over-budget"))
    );
    assert_eq!(
        desk.run("compare base.json match.pcapng --from 5 --max-increase 50")
            .status,
        3
    );
}

#[test]
fn whatif_runs_the_rules_again_and_exits_by_its_verdict() {
    let (desk, mut game) = (Desk::new(), Match::new(1));
    game.stream(server(), player(1), 60.0, 0.0..20.0, |tick, random| {
        noise(random, if tick % 2 == 0 { 97..98 } else { 222..223 })
    });
    game.udp(0.01, player(1), server(), b"hello");
    desk.put("match.pcapng", game.pcap());
    desk.put(
        "strict.toml",
        "[rules.high-packet-rate]\nseverity = 'error'",
    );
    let status = |levers: &str| {
        desk.run(&format!(
            "whatif match.pcapng --profile strict.toml {levers}"
        ))
        .status
    };
    assert_eq!(
        ["--send-hz 10", "--send-hz 40", "--coalesce-ms 60"].map(status),
        [0, 1, 0]
    );
    assert_eq!(
        status("--coalesce-ms 300 --max-payload 4000"),
        1,
        "batches that long are fragmented"
    );
    let filtered = desk
        .run("whatif match.pcapng --filter payload.len>100 --quorum 2 --format json")
        .json();
    assert_near(&filtered["before"]["kbit_s"], 60.0, 0.5);
    assert_near(&filtered["after"]["kbit_s"], 15.0 * 472.0 / 125.0, 0.5);
}

#[test]
fn dropping_repeats_keeps_a_packet_a_second_and_the_acknowledgements() {
    let (desk, mut game) = (Desk::new(), Match::new(1));
    let state = noise(&mut Rng::with_seed(0), 90..91);
    game.stream(server(), player(1), 20.0, 0.0..30.0, |tick, _| {
        [&tick.to_le_bytes()[..], &state].concat()
    });
    game.stream(player(1), server(), 20.0, 0.01..30.0, |tick, _| {
        [&[7][..], &tick.to_le_bytes()].concat()
    });
    desk.put("match.pcapng", game.pcap());
    let answer = desk
        .run("whatif match.pcapng --drop-repeats --format json")
        .json();
    assert_near(&answer["links"][0]["after"]["pkt_s"], 1.0, 1.0);
    assert_near(&answer["links"][1]["after"]["pkt_s"], 20.0, 1.0);
}

#[test]
fn budget_and_projection_fit_by_the_measure_of_the_verdict() {
    let desk = Desk::new();
    desk.put("ours.toml", include_str!("../../samples/skirmish.toml"));
    for (sample, fits) in [("skirmish", false), ("skirmish-fixed", true)] {
        desk.run(&format!("sample {sample} -o {sample}.pcapng"));
        let run = |words: &str| {
            desk.run(&format!(
                "{words} {sample}.pcapng --profile ours.toml --format json"
            ))
            .json()
        };
        assert_eq!(run("report")["verdict"] == "pass", fits);
        assert_eq!(run("project")["chosen"]["client_server_fits"], fits);
        assert_eq!(
            run("budget --link 226 --reserve 30 --players 5")["measured"]["most_players"].as_u64()
                >= Some(5),
            fits
        );
    }
}
