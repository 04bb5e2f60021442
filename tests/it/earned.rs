//! A pass is earned: what a check could not see, the runners-up of guesses, facts, and the other gates.

use std::net::SocketAddr;

use fastrand::Rng;
use serde_json::Value;
use wiregrove::formats::{LinkType, SocketOwner};

use crate::support::*;

fn sized(len: usize) -> impl Fn(u32, &mut Rng) -> Vec<u8> {
    move |_, random| noise(random, len..len + 1)
}

const TYPES: &str = "[[protocols]]\nname = 'ours'\nports = [7777]\n[protocols.messages]\noffset = 0\n\
    fields = [{ name = 'kind', width = 1, role = 'type', names = { 1 = 'state', 2 = 'score' } }]";

fn typed(kind: u8, len: usize) -> impl Fn(u32, &mut Rng) -> Vec<u8> {
    move |_, random| [vec![kind], noise(random, len - 1..len)].concat()
}

/// 20 Hz both ways for 20 s.
fn plays(
    game: &mut Match,
    player: SocketAddr,
    server: SocketAddr,
    start: f64,
    [up, down]: [usize; 2],
) {
    game.stream(player, server, 20.0, start..20.0, sized(up));
    game.stream(server, player, 20.0, start + 0.01..20.0, sized(down));
}

/// The verdict, and the kind and words of its first doubt.
fn outcome(report: &Value) -> [&str; 3] {
    let doubt = &report["doubts"][0];
    [&report["verdict"], &doubt["kind"], &doubt["message"]].map(|it| it.as_str().unwrap_or(""))
}

fn run(file: impl AsRef<[u8]>, words: &str) -> Value {
    let desk = Desk::new();
    desk.put("match.pcapng", file);
    desk.run(&format!("{words} match.pcapng --format json"))
        .json()
}

#[test]
fn a_few_drops_are_a_doubt_only_where_they_could_break_a_budget() {
    // 20 packets of 500 IP bytes a second are 80 kbit/s. 0.75% of 20 s, put into 5 s, are 3% more.
    let mut game = Match::new(1);
    plays(&mut game, player(1), server(), 0.0, [50, 472]);
    let statistics = [5, 40, 0, 0, 0, 8 << 16 | 5, 6, 0, 0, 40]
        .map(u32::to_le_bytes)
        .concat();
    let file = [game.pcap(), statistics].concat();
    let kinds = [79, 82, 83]
        .map(|it| outcome(&run(&file, &format!("report --player-down {it}")))[..2].join(" "));
    assert_eq!(kinds, ["fail ", "inconclusive unchecked", "pass "]);
}

#[test]
fn a_filter_is_a_doubt_only_where_it_hides_a_fault_of_a_host_that_it_shows() {
    let mut game = Match::new(1);
    plays(&mut game, player(1), server(), 0.0, [50, 100]);
    plays(&mut game, player(2), server(), 0.2, [50, 100]);
    game.stream(server(), player(2), 20.0, 0.22..20.0, sized(1000));
    let kind = |flags: &str| outcome(&run(game.pcap(), &format!("report {flags}")))[..2].join(" ");
    assert_eq!(
        kind("--filter payload.len<400 --player-down 100"),
        "inconclusive unchecked"
    );
    assert_eq!(kind("--filter payload.len<400 --player-down 300"), "pass ");
    assert_eq!(
        kind("--filter ip.addr==10.0.0.11 --player-down 100"),
        "pass "
    );
    assert_eq!(
        kind("--filter ip.addr==10.0.0.11 --server-up 100"),
        "inconclusive unchecked"
    );
}

#[test]
fn a_rule_that_the_user_set_must_be_checked_and_the_others_need_not() {
    let headers = pcapng(LinkType::ETHERNET, &Match::clean(1).sorted(), 50);
    assert_eq!(outcome(&json(&headers, ""))[0], "pass");
    for rule in ["text-payloads", "packet-loss"] {
        let report = json(&headers, &format!("[rules.{rule}]\nseverity = 'error'"));
        assert!(outcome(&report)[1] == "unchecked" && outcome(&report)[2].starts_with(rule));
    }
}

#[test]
fn first_fragments_alone_give_the_rate_of_all() {
    let mut game = Match::new(1);
    game.stream(player(1), server(), 20.0, 0.0..20.0, sized(50));
    for tick in 0..400 {
        game.udp(
            0.01 + f64::from(tick) / 20.0,
            server(),
            player(1),
            &[7; 2500],
        )
        .fragment_last(1480);
    }
    let whole = game.json();
    game.frames
        .retain(|(_, frame)| frame[20] & 0x1f == 0 && frame[21] == 0);
    let firsts = json(
        &game.pcap(),
        "[budget]\nplayer_down = 300\n[rules.ip-fragmentation]\nseverity = 'off'",
    );
    assert_eq!(
        link(&firsts, ".1", ".11")["ip_bytes"],
        400 * (2500 + 8 + 2 * 20)
    );
    assert_eq!(
        link(&firsts, ".1", ".11")["ip_bytes"],
        link(&whole, ".1", ".11")["ip_bytes"]
    );
    assert_eq!(outcome(&firsts)[0], "fail");
}

#[test]
fn what_any_real_path_would_fragment_fails_on_loopback_too() {
    let verdict = |len: usize| {
        let mut game = Match::new(1);
        plays(
            &mut game,
            at("127.0.0.1:50000"),
            at("127.0.0.1:7777"),
            0.0,
            [50, len],
        );
        findings(&game.json(), "ip-fragmentation").len()
    };
    assert_eq!([1472, 1473, 3000].map(verdict), [0, 1, 1]);
}

#[test]
fn each_ambiguous_doubt_names_the_flag_that_settles_it() {
    let mut runaway = Match::new(1);
    plays(
        &mut runaway,
        at("10.0.0.20:27005"),
        at("10.0.0.5:27015"),
        0.0,
        [1000, 100],
    );
    let mut two_sockets = Match::new(1);
    for socket in 0..4_u16 {
        let (own, port) = (50_000 + socket, 7777 + socket % 2);
        let [own, server] = [own, port].map(|port| SocketAddr::from(([127, 0, 0, 1], port)));
        plays(&mut two_sockets, own, server, 0.0, [50, 472]);
    }
    let mut on_the_web = Match::new(1);
    plays(
        &mut on_the_web,
        at("192.168.1.10:52000"),
        at("198.51.100.1:9987"),
        0.0,
        [80, 80],
    );
    let state = |part: u32| {
        (
            0.1 + f64::from(part / 3) / 20.0,
            1,
            vec![9; if part % 3 == 2 { 900 } else { 1400 }],
        )
    };
    on_the_web.connection(
        [at("192.168.1.10:51000"), at("203.0.113.3:443")],
        (0..1200).map(state).chain([(0.05, 0, vec![1; 40])]),
    );
    for (game, budget, fails, passes) in [
        (
            runaway,
            "--player-up 100",
            "--server 10.0.0.5:27015",
            "--server 10.0.0.20:27005",
        ),
        (
            two_sockets,
            "--player-down 100",
            "--sockets-per-player 2",
            "--sockets-per-player 1",
        ),
        (
            on_the_web,
            "--player-down 300",
            "--game 203.0.113.3:443",
            "--game 198.51.100.1:9987",
        ),
    ] {
        let report = run(game.pcap(), &format!("report {budget}"));
        let [verdict, kind, words] = outcome(&report);
        assert_eq!([verdict, kind], ["inconclusive", "ambiguous"], "{budget}");
        assert!(words.contains(fails) && words.contains(passes), "{words}");
        let settled = [fails, passes, ""].map(|flag| {
            let budget = if flag.is_empty() { "" } else { budget };
            outcome(&run(game.pcap(), &format!("report {budget} {flag}")))[0].to_owned()
        });
        assert_eq!(settled, ["fail", "pass", "pass"], "{budget}");
        // A fix that is too small for one reading earns no pass either.
        assert_eq!(
            run(game.pcap(), &format!("whatif --coalesce-ms 1 {budget}"))["verdict"],
            "inconclusive"
        );
    }
}

#[test]
fn a_weak_guess_is_named_in_the_first_lines() {
    let first_lines = |game: &Match| {
        let text = written(
            &analyse(&game.pcap(), ""),
            wiregrove::report::ReportFormat::Text,
        );
        text.lines().take(6).collect::<String>()
    };
    let mut alone = Match::new(1);
    alone.plays(player(1), server(), 0.0..20.0);
    assert!(first_lines(&alone).contains("udp 10.0.0.1:7777"));
    assert!(!first_lines(&Match::clean(1)).contains("7777"));
}

#[test]
fn the_sockets_of_one_process_are_one_player_unless_it_runs_all_the_bots() {
    let local = |port: u16| SocketAddr::from(([127, 0, 0, 1], port));
    let with_owners = |ports: u16, process_of: fn(u16) -> u32| {
        let mut game = Match::new(1);
        let owner = |port: u16, process_id: u32, program: &str| SocketOwner {
            socket: local(port),
            remote: None,
            is_tcp: Some(false),
            process_id,
            program: program.to_owned(),
        };
        let mut owners = vec![
            owner(7777, 1, "Our Server.exe"),
            owner(7778, 1, "Our Server.exe"),
            owner(9000, 2, "diary.exe"),
        ];
        for bot in 0..6 {
            plays(
                &mut game,
                local(50_000 + bot),
                local(7777 + bot / 3 % ports),
                0.3 * f64::from(bot),
                [50, 472],
            );
            owners.push(owner(50_000 + bot, process_of(bot), "bot.exe"));
        }
        game.udp(1.0, local(9000), local(9001), b"hello");
        [game.pcap(), SocketOwner::block(&owners)].concat()
    };
    let three_bots = with_owners(2, |socket| 100 + u32::from(socket % 3));
    for flags in ["", "--game BOT"] {
        let report = run(&three_bots, &format!("report --player-down 100 {flags}"));
        assert_eq!(
            (outcome(&report)[0], &report["play"]["players"]),
            ("fail", &3.into())
        );
        assert!(
            report.to_string().contains("Our Server.exe") && !report.to_string().contains("diary")
        );
    }
    assert!(
        run(&three_bots, "report --include-private")
            .to_string()
            .contains("diary.exe")
    );
    let harness = run(with_owners(1, |_| 100), "report --player-down 100");
    assert_eq!(
        (outcome(&harness)[0], &harness["play"]["players"]),
        ("pass", &6.into())
    );
}

#[test]
fn init_keeps_a_profile_and_its_limits_and_refuses_a_doubtful_run() {
    let desk = Desk::with_match();
    desk.put(
        "ours.toml",
        "version = 1\n# Agreed with the platform.\n[budget]\nplayer_up = 13\n",
    );
    assert_eq!(
        desk.run("init match.pcapng --profile ours.toml --headroom 50 -o new.toml")
            .status,
        0
    );
    let (text, made) = (
        desk.text("new.toml"),
        desk.text("new.toml").parse::<toml::Table>().unwrap(),
    );
    assert!(
        text.contains("# Agreed with the platform.") && text.contains("# the run held"),
        "{text}"
    );
    assert_eq!(made["budget"]["player_up"].as_integer(), Some(13));
    // 15 packets of 228 IP bytes a second are 27 kbit/s, and some 5 s are a little above the mean.
    assert!(
        (41..=45).contains(&made["budget"]["player_down"].as_integer().unwrap()),
        "{text}"
    );
    assert_eq!(
        (
            made["expect"]["players"].as_integer(),
            made["game"]["ports"][0].as_integer()
        ),
        (Some(2), Some(7777))
    );
    desk.run("init match.pcapng -o new.toml")
        .assert_refused("exists");
    desk.run("init match.pcapng --expect-players 3")
        .assert_refused("cannot stand for a good one");
    assert_eq!(desk.text("new.toml"), text);
}

#[test]
fn compare_gates_on_one_message_and_on_packets_when_asked() {
    let desk = Desk::new();
    desk.put("ours.toml", TYPES);
    let put = |name: &str, hz: f64, [state, score]: [usize; 2]| {
        let mut game = Match::new(1);
        game.stream(player(1), server(), hz, 0.0..20.0, typed(9, 16));
        game.stream(server(), player(1), 20.0, 0.01..20.0, typed(1, state));
        game.stream(server(), player(1), 20.0, 0.02..20.0, typed(2, score));
        desk.put(name, game.pcap());
    };
    put("base.pcapng", 20.0, [500, 40]);
    put("score.pcapng", 20.0, [470, 70]);
    put("packets.pcapng", 30.0, [500, 40]);
    let status = |after: &str, flags: &str| {
        desk.run(&format!(
            "compare base.pcapng {after}.pcapng --profile ours.toml {flags}"
        ))
        .status
    };
    let flags = [
        "--max-increase 5",
        "--max-message-increase score=10",
        "--max-message-increase 10",
        "--max-message-increase state=10",
        "--max-message-increase scor=10",
    ];
    assert_eq!(flags.map(|it| status("score", it)), [0, 1, 1, 0, 3]);
    assert_eq!(
        [("packets", 40), ("packets", 60), ("score", 5)]
            .map(|(run, most)| status(run, &format!("--max-packet-increase {most}"))),
        [1, 0, 0]
    );
}

#[test]
fn trend_tells_creep_by_direction_and_message_and_can_fail() {
    let desk = Desk::new();
    desk.put("ours.toml", TYPES);
    for night in 0..8 {
        let mut game = Match::new(1);
        let len = (500.0 * 1.05_f64.powi(night)) as usize - 28;
        game.stream(player(1), server(), 10.0, 0.0..8.0, typed(9, 16));
        game.stream(server(), player(1), 10.0, 0.01..8.0, typed(1, len));
        desk.put(&format!("{night}.pcapng"), game.pcap());
    }
    let nights: String = (0..8).map(|night| format!(" {night}.pcapng")).collect();
    let trend = desk
        .run(&format!("trend{nights} --profile ours.toml --format json"))
        .json();
    assert!(list(&trend["steps"]).is_empty());
    assert_near(
        &trend["creeps"][0]["creep_percent"],
        100.0 * (1.05_f64.powi(7) - 1.0),
        3.0,
    );
    assert_eq!(trend["creeps"][0]["message_type"], "state to players");
    assert!(trend["creeps"][1]["creep_percent"].as_f64().unwrap().abs() < 0.1);
    assert_eq!(
        [30, 50].map(|most| desk
            .run(&format!("trend{nights} --max-creep {most}"))
            .status),
        [1, 0]
    );
    assert_eq!(desk.run("trend 0.pcapng 7.pcapng --max-creep 50").status, 3);
}

#[test]
fn whatif_fails_a_link_that_cannot_carry_the_game() {
    let mut game = Match::new(1);
    plays(&mut game, player(1), server(), 0.0, [50, 472]);
    let verdict = |flags: &str| run(game.pcap(), &format!("whatif {flags}"))["verdict"].clone();
    assert_eq!(
        [
            "--link 64 --buffer 4000",
            "--link 64",
            "--link 90 --buffer 4000"
        ]
        .map(verdict),
        ["fail", "fail", "pass"]
    );
}

#[test]
fn project_takes_the_growth_that_a_capture_shows_and_else_gives_both() {
    // Each player is told of all: 28 + 50 x players bytes at 20 Hz.
    let told_of_all = |join_every: f64| {
        let mut game = Match::new(1);
        for number in 0..4 {
            let start = join_every * f64::from(number);
            game.stream(player(number), server(), 20.0, start..20.0, sized(40));
            game.stream(
                server(),
                player(number),
                20.0,
                start + 0.01..20.0,
                |tick, random| {
                    let time = start + 0.01 + f64::from(tick) / 20.0;
                    sized(50 * (1 + (time / join_every) as usize).min(4))(tick, random)
                },
            );
        }
        game
    };
    let at_16 = 16.0 * 20.0 * (28.0 + 50.0 * 16.0) / 125.0;
    let shown = run(told_of_all(3.0).pcap(), "project --players 16");
    assert_near(&shown["chosen"]["server_up"], at_16, 2.0);
    let open = run(told_of_all(0.001).pcap(), "project --players 16");
    assert_near(
        &open["chosen"]["server_up"],
        16.0 * 20.0 * 228.0 / 125.0,
        2.0,
    );
    assert_near(&open["if_quadratic"]["chosen"]["server_up"], at_16, 2.0);
    let whatif = |flags: &str| {
        run(
            told_of_all(0.001).pcap(),
            &format!("whatif --players 16 {flags}"),
        )["verdict"]
            .clone()
    };
    assert_eq!(
        [
            "--server-up 1000",
            "--server-up 1000 --growth linear",
            "--server-up 3000",
            "--server-up 400"
        ]
        .map(whatif),
        ["inconclusive", "pass", "pass", "fail"]
    );

    let mut two_matches = Match::new(1);
    for number in 0..8 {
        plays(
            &mut two_matches,
            player(number),
            (server().ip(), 7777 + u16::from(number % 2)).into(),
            0.0,
            [40, 200],
        );
    }
    assert_near(
        &run(
            two_matches.pcap(),
            "project --players 16 --growth quadratic",
        )["chosen"]["server_up"],
        at_16,
        2.0,
    );
    let mut at_client = Match::new(1);
    plays(&mut at_client, player(1), server(), 0.0, [40, 200]);
    assert!(run(at_client.pcap(), "project --players 16")["measured"][0]["match_size"].is_null());
    assert_near(
        &run(at_client.pcap(), "project --players 16 --match-players 4")["if_quadratic"]["chosen"]
            ["server_up"],
        at_16,
        2.0,
    );
}

#[test]
fn a_link_with_many_rare_types_keeps_the_names_of_its_common_ones() {
    let messages = (0..400).map(|tick| {
        let kind = if tick < 60 {
            format!("event_{}{}", (b'a' + tick as u8 % 26) as char, tick / 26)
        } else {
            "state".to_owned()
        };
        let text = format!(r#"{{"type":"{kind}","x":{tick}}}"#);
        (
            1.0 + f64::from(tick) / 20.0,
            1,
            [&[0x81, text.len() as u8], text.as_bytes()].concat(),
        )
    });
    let upgrade = "Upgrade: websocket\r\nConnection: Upgrade\r\n\r\n";
    let opening = [
        (0.9, 0, format!("GET / HTTP/1.1\r\n{upgrade}")),
        (0.91, 1, format!("HTTP/1.1 101 OK\r\n{upgrade}")),
    ];
    let mut game = Match::new(1);
    game.connection(
        [player(1), server()],
        opening
            .map(|(time, side, text)| (time, side, text.into_bytes()))
            .into_iter()
            .chain(messages),
    );
    let report = json(&game.pcap(), "[game]\nports = [7777]");
    let state = list(&link(&report, ".1", ".11")["message_types"])
        .iter()
        .find(|it| it["name"] == "state");
    assert_eq!(state.unwrap()["count"], 340);
}

#[test]
fn a_proxy_that_delays_packets_counts_once() {
    for delay in [0.02, 0.04, 0.3] {
        let mut game = Match::new(1);
        let local = |port: u16| SocketAddr::from(([127, 0, 0, 1], port));
        for (bot, tick) in (0..3).flat_map(|bot| (0..400).map(move |tick| (bot, tick))) {
            let time = 0.21 * f64::from(bot) + f64::from(tick) / 20.0;
            let (own, proxied) = (local(50_000 + bot), local(40_000 + bot));
            let (input, state) = (
                noise(&mut game.random, 40..41),
                noise(&mut game.random, 422..523),
            );
            game.udp(time, own, local(7778), &input).udp(
                time + delay,
                proxied,
                local(7777),
                &input,
            );
            game.udp(time + delay + 0.01, local(7777), proxied, &state);
            if game.random.u8(..20) > 0 {
                game.udp(time + 2.0 * delay + 0.01, local(7778), own, &state);
            }
        }
        let report = run(
            game.pcap(),
            "report --server-up 260 --player-down 90 --expect-players 3",
        );
        assert_eq!(
            (outcome(&report)[0], &report["play"]["players"]),
            ("pass", &3.into()),
            "{delay}"
        );
        assert_near(&report["play"]["player_in_kbit_s"], 80.0, 2.0);
    }
}

#[test]
fn under_inits_profile_no_new_port_no_growth_beneath_a_peak_and_no_starved_bot_passes() {
    let night = |state_len: usize, change: &dyn Fn(&mut Match)| {
        let mut game = Match::new(1);
        plays(&mut game, player(1), server(), 0.0, [50, state_len]);
        game.stream(server(), player(1), 100.0, 12.0..13.0, sized(1200));
        game.stream(player(2), server(), 20.0, 0.0..20.0, sized(50));
        change(&mut game);
        game.pcap()
    };
    let feeds =
        |game: &mut Match| _ = game.stream(server(), player(2), 20.0, 0.01..20.0, sized(200));
    let desk = Desk::new();
    desk.put("good.pcapng", night(200, &feeds));
    let profile = desk.run("init good.pcapng").out;
    let kind = |file: Vec<u8>| outcome(&json(&file, &profile))[..2].join(" ");
    assert_eq!(kind(night(200, &feeds)), "pass ");
    assert_eq!(kind(night(400, &feeds)), "fail ");
    let new_port = |game: &mut Match| {
        feeds(game);
        game.stream(
            at("10.0.0.1:7778"),
            at("10.0.0.11:51000"),
            20.0,
            0.0..20.0,
            sized(1000),
        );
    };
    assert_eq!(kind(night(200, &new_port)), "inconclusive ambiguous");
    let starves =
        |game: &mut Match| _ = game.stream(server(), player(2), 1.0, 0.01..20.0, sized(8));
    assert_eq!(kind(night(200, &starves)), "inconclusive expectation");
}

#[test]
fn compare_is_moved_neither_by_a_lobby_nor_by_a_runs_length() {
    let desk = Desk::new();
    let put = |name: &str, factor: f64, calm: f64, lobby: f64| {
        let mut game = Match::new(1);
        let len = |tick: u32, random: &mut Rng| {
            sized((factor * if tick < 100 { 600.0 } else { 300.0 }) as usize)(tick, random)
        };
        game.stream(player(1), server(), 10.0, 0.0..calm, sized(20))
            .stream(server(), player(1), 10.0, 0.01..calm, len);
        for (from, to) in [(player(1), server()), (server(), player(1))] {
            game.stream(from, to, 1.0, calm..calm + lobby, sized(8));
        }
        desk.put(name, game.pcap());
    };
    put("base.pcapng", 1.0, 60.0, 0.0);
    let status = |factor: f64, calm: f64, lobby: f64| {
        put("new.pcapng", factor, calm, lobby);
        desk.run("compare base.pcapng new.pcapng --max-increase 5")
            .status
    };
    assert_eq!([status(1.0, 60.0, 25.0), status(1.15, 60.0, 25.0)], [0, 1]);
    assert_eq!(
        [
            status(1.0, 35.0, 0.0),
            status(1.1, 150.0, 0.0),
            status(1.0, 150.0, 0.0)
        ],
        [3, 3, 0]
    );
}
