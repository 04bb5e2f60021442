//! Less to read: what fits on a screen, and sentences that make sense.

use wiregrove::report::ReportFormat;
use wiregrove::sample::Skirmish;

use crate::support::*;

/// Forty players who each send too often. The last gets four times as much, and the seventh is cut off at 8 s.
fn crowd(heavy: usize) -> Match {
    let mut game = Match::new(3);
    for number in 1..=40 {
        let (start, size) = (
            f64::from(number) / 100.0,
            if number == 40 { heavy } else { 100 },
        );
        let end = if number == 7 { 8.0 } else { 16.0 };
        game.stream(player(number), server(), 25.0, start..end, |_, random| {
            noise(random, 20..30)
        });
        game.stream(server(), player(number), 10.0, start..16.0, |_, random| {
            noise(random, size..size + 20)
        });
    }
    game
}

#[test]
fn a_crowd_fits_in_70_lines_and_keeps_the_players_who_matter() {
    let desk = Desk::new();
    desk.put("before.pcapng", crowd(100).pcap());
    desk.put("after.pcapng", crowd(400).pcap());
    let brief = desk.run("report after.pcapng --player-down 20").out;
    let row = |name: &str, cell: &str| {
        brief
            .lines()
            .any(|it| it.starts_with(name) && it.contains(cell))
    };
    assert!(brief.lines().count() <= 70, "{brief}");
    assert!(
        row("Player 40 ", "%") && row("Player 7 ", "fell silent") && row("And ", "more hosts"),
        "{brief}"
    );
    let full = desk.run("report after.pcapng --player-down 20 --full").out;
    assert!(
        (1..=40).all(|it| full.contains(&format!("Player {it} ")))
            && full.contains("Bytes by layer")
    );

    let compared = desk
        .run("compare before.pcapng after.pcapng --max-increase 1")
        .out;
    assert!(
        compared.lines().count() <= 70 && compared.contains("Player 40 download"),
        "{compared}"
    );
    assert!(
        desk.run("compare before.pcapng after.pcapng --full")
            .out
            .lines()
            .count()
            > 140
    );
}

#[test]
fn three_signs_of_too_many_packets_are_one_entry_and_stay_three_findings() {
    let analysis = analyse(&Skirmish::FAULTY.pcapng().unwrap(), "");
    let text = written(&analysis, ReportFormat::Text);
    let entries: Vec<&str> = text
        .lines()
        .filter(|it| it.contains("uncoalesced-sends"))
        .collect();
    assert!(
        matches!(entries[..], [only] if only.contains("high-packet-rate") && only.contains("tiny-payloads") && only.matches("saves").count() == 1),
        "{text}"
    );
    let report = json_of(&analysis);
    assert_eq!(
        ["high-packet-rate", "tiny-payloads", "uncoalesced-sends"]
            .map(|it| findings(&report, it).len()),
        [8, 8, 4]
    );
}

#[test]
fn the_html_opens_with_five_lines_that_name_who_was_dropped_and_the_bill() {
    let mut game = Match::new(1);
    for (number, end) in [(1, 30.0), (2, 12.0)] {
        game.stream(player(number), server(), 10.0, 0.0..end, |_, random| {
            noise(random, 60..61)
        });
        game.stream(server(), player(number), 10.0, 0.02..30.0, |_, random| {
            noise(random, 972..973)
        });
    }
    let html = written(&analyse(&game.pcap(), ""), ReportFormat::Html);
    let lines = html
        .split("<ul class=\"lines\">")
        .nth(1)
        .unwrap()
        .split("</ul>")
        .next()
        .unwrap();
    assert_eq!(lines.matches("<li>").count(), 5);
    assert!(lines.contains("Player 2 was dropped"), "{lines}");
    // 10 packets of 1,000 IP bytes a second, for 730 hours and 1,000 players, at $0.09 a GB.
    let bill: f64 = lines
        .split('$')
        .nth(1)
        .unwrap()
        .split(' ')
        .next()
        .unwrap()
        .replace(',', "")
        .parse()
        .unwrap();
    assert_near(
        &bill.into(),
        1e4 * 3600.0 * 730.0 * 1000.0 / 1e9 * 0.09,
        1.0,
    );
}

#[test]
fn a_quiet_phase_is_never_busier_than_a_busy_one() {
    for seed in 0..12 {
        let (mut game, mut random) = (Match::new(seed), fastrand::Rng::with_seed(seed));
        let sizes = [0; 4].map(|_| random.usize(60..900));
        for number in 1..=3 {
            let stay = 0.0..if number == 1 {
                60.0
            } else {
                f64::from(random.u8(20..=60))
            };
            game.stream(player(number), server(), 5.0, stay.clone(), |_, random| {
                noise(random, 60..70)
            });
            game.stream(server(), player(number), 5.0, stay, |tick, random| {
                noise(
                    random,
                    sizes[tick as usize / 75]..sizes[tick as usize / 75] + 9,
                )
            });
        }
        let report = game.json();
        let mut phases = list(&report["phases"]).to_vec();
        phases.sort_by(|a, b| {
            a["kbit_s"]
                .as_f64()
                .partial_cmp(&b["kbit_s"].as_f64())
                .unwrap()
        });
        let ranks = phases.iter().filter_map(|it| {
            ["quiet", "moderate", "busy"]
                .iter()
                .position(|name| it["name"].as_str().unwrap().starts_with(name))
        });
        assert!(ranks.is_sorted(), "seed {seed}: {phases:?}");
    }
}

#[test]
fn one_pair_of_hosts_is_named_once_and_no_game_comes_with_ports() {
    let (desk, mut game) = (Desk::new(), Match::new(1));
    for port in [7777, 7778] {
        let socket = at(&format!("10.0.0.1:{port}"));
        game.stream(player(1), socket, 10.0, 0.0..20.0, |_, random| {
            noise(random, 60..70)
        });
        game.stream(socket, player(1), 10.0, 0.02..20.0, |_, random| {
            noise(random, 1300..1400)
        });
    }
    desk.put("two.pcapng", game.pcap());
    let text = desk
        .run("report two.pcapng --full --game 7777 --game 7778")
        .out;
    let entry = text
        .split("[large-payloads]")
        .nth(1)
        .unwrap()
        .split("Fix:")
        .next()
        .unwrap();
    assert_eq!(entry.matches("Player 1").count(), 1, "{entry}");

    desk.put(
        "none.pcapng",
        Match::new(1)
            .udp(0.0, player(1), at("10.0.0.1:4242"), b"hi")
            .pcap(),
    );
    let text = desk.run("report none.pcapng").out;
    assert!(
        text.contains("--game PORT") && text.contains(" to 4242"),
        "{text}"
    );
}

#[test]
fn a_changed_severity_is_not_called_new_and_gone() {
    let desk = Desk::new();
    desk.put("match.pcapng", crowd(100).pcap());
    desk.put(
        "strict.toml",
        "[rules.high-packet-rate]\nseverity = 'error'",
    );
    desk.run("report match.pcapng -o before.json");
    let text = desk
        .run("compare before.json match.pcapng --profile strict.toml --max-increase 5")
        .out;
    assert!(
        text.starts_with("FAIL") && !text.lines().next().unwrap().contains('%'),
        "{text}"
    );
    assert!(
        text.contains("(error, was warning)")
            && !text.contains("New findings")
            && !text.contains("to be fixed"),
        "{text}"
    );
}

#[test]
fn a_part_of_a_name_finds_a_message_whose_reliability_is_not_invented() {
    let desk = Desk::new();
    desk.put("match.pcapng", crate::review::with_ragdolls().pcap());
    desk.put("ours.toml", crate::review::TYPED);
    let run = |words: &str| desk.run(&format!("{words} match.pcapng --profile ours.toml"));
    assert_eq!(
        run("bytes --message RAGD").out,
        run("bytes --message ragdoll").out
    );
    run("bytes --message o").assert_refused("several messages");
    let types = run("messages --format json").json();
    assert!(
        list(&types["messages"])
            .iter()
            .all(|it| it["reliable_percent"].is_null())
    );
}

#[test]
fn the_help_has_every_command_once_and_the_usual_five_first() {
    let desk = Desk::new();
    let help = desk.run("--help").out;
    let listing = help.split("To open the window").next().unwrap().lines();
    let mut listed: Vec<&str> = listing
        .filter_map(|it| it.strip_prefix("  ")?.split(' ').next())
        .filter(|it| !it.is_empty())
        .collect();
    assert_eq!(listed[..5], ["report", "init", "record", "compare", "plan"]);
    let script = desk.run("completions fish").out;
    let offered = script
        .lines()
        .filter(|it| it.contains("needs_command"))
        .filter_map(|it| it.split("-a \"").nth(1)?.split('"').next());
    let mut known: Vec<&str> = offered
        .filter(|it| !["help", "man-pages"].contains(it) && !it.contains("guard"))
        .collect();
    known.sort_unstable();
    listed.sort_unstable();
    assert_eq!(listed, known);
}

#[test]
fn errors_that_do_not_fit_are_called_errors_and_a_budget_comes_first() {
    let desk = Desk::new();
    let rules = [
        "high-packet-rate",
        "tiny-payloads",
        "text-payloads",
        "repeated-payloads",
        "large-payloads",
        "zero-padding",
    ];
    desk.put(
        "strict.toml",
        rules
            .map(|it| format!("[rules.{it}]\nseverity = 'error'\n"))
            .concat(),
    );
    let mut game = crowd(1300);
    game.stream(server(), player(41), 30.0, 0.0..16.0, |_, _| {
        b"the same words, again and again and again".repeat(3)
    });
    game.stream(player(41), server(), 30.0, 0.0..16.0, |tick, _| {
        [&tick.to_le_bytes()[..], &[0; 90]].concat()
    });
    desk.put("match.pcapng", game.pcap());
    let text = desk
        .run("report match.pcapng --profile strict.toml --player-down 20")
        .out;
    assert!(
        text.contains("Warnings\nerror: Over budget") && text.contains(" more errors"),
        "{text}"
    );
}

/// A tenth of what goes to Player 4 is dropped past the capture point, and a twentieth of what Player 2 sends before it.
#[test]
fn the_players_table_and_the_graph_show_loss_that_only_resends_prove() {
    use wiregrove::metrics::Layer;
    use wiregrove::metrics::series::{Measure, SeriesSpec};
    let desk = Desk::new();
    desk.put(
        "match.pcap.gz",
        std::fs::read(recording("enet_loss_delay.pcap")).unwrap(),
    );
    let text = desk.run("report match.pcap.gz").out;
    let players = text.split_once("\nPlayers").unwrap().1;
    for (name, truth) in [("1", 0.0), ("2", 5.0), ("3", 0.0), ("4", 10.0)] {
        let row = players
            .lines()
            .find(|it| it.trim_start().starts_with(&format!("Player {name} ")));
        let loss: f64 = row
            .unwrap()
            .split_whitespace()
            .nth(8)
            .unwrap()
            .parse()
            .unwrap();
        assert!((loss - truth).abs() <= 0.15 * truth, "{players}");
    }

    let analysis = recorded("enet_loss_delay.pcap");
    let spec = SeriesSpec {
        measure: Measure::Loss,
        window: analysis.range.len(),
        ..SeriesSpec::bandwidth(analysis.range, 50)
    };
    for (name, truth) in [("Server to Player 2", 0.0), ("Server to Player 4", 10.0)] {
        let link = analysis
            .game_links()
            .find(|&it| analysis.game().link_name(it) == name);
        let mut line_of = vec![None; analysis.capture().links.len()];
        line_of[link.unwrap().index()] = Some(0);
        let line = spec
            .of_links(analysis.scope(), Layer::Ip, 1, &line_of)
            .remove(0);
        assert!(
            (line[48][1] - truth).abs() <= 0.15 * truth,
            "{name}: {line:?}"
        );
    }
}

#[test]
fn a_fault_that_saves_little_on_one_link_is_still_one_entry() {
    let mut game = Match::new(7);
    // Sharing headers saves much of a light link, and little of a heavy one.
    for (number, size) in [(1, 60), (2, 620)] {
        game.stream(server(), player(number), 30.0, 0.0..30.0, |_, random| {
            noise(random, size..size + 9)
        });
        game.stream(player(number), server(), 10.0, 0.0..30.0, |_, random| {
            noise(random, 60..70)
        });
    }
    let report = game.json();
    let mut severities = Vec::from_iter(
        findings(&report, "high-packet-rate")
            .iter()
            .map(|it| it["severity"].to_string()),
    );
    severities.sort();
    assert_eq!(severities, ["\"info\"", "\"warning\""]);
    let desk = Desk::new();
    desk.put("match.pcapng", game.pcap());
    let text = desk.run("report match.pcapng").out;
    assert!(
        text.starts_with("PASS  1 warning\n") && text.contains("Server to 2 players"),
        "{text}"
    );
}
