//! Plans, phases, incidents, trends and both ends of the wire.

use serde_json::Value;
use wiregrove::analysis::{Analysis, Verdict};
use wiregrove::base::units::MILLISECOND;
use wiregrove::fixes::messages::MessageLever;
use wiregrove::planning::{self, PlanConstraints, whatif};
use wiregrove::report::ReportFormat;
use wiregrove::rules::Severity;
use wiregrove::sample::Skirmish;

use crate::support::*;

const SAMPLE_PROFILE: &str = include_str!("../../samples/skirmish.toml");
/// One byte says whether it is a position or a ragdoll.
pub(crate) const TYPED: &str = "[[protocols]]\nname = \"ours\"\nports = [7777]\nfields = [{ name = \"kind\", offset = 0, width = 1, role = \"type\", names = { 1 = \"position\", 2 = \"ragdoll\" } }]\n";

fn skirmish(variant: Skirmish) -> Analysis {
    analyse(&variant.pcapng().unwrap(), SAMPLE_PROFILE)
}

fn typed(kind: u8, len: usize, random: &mut fastrand::Rng) -> Vec<u8> {
    [vec![kind], noise(random, len - 5..len + 5)].concat()
}

/// Three players for 60 s, whose positions take so many bytes at each second.
fn typed_match(seed: u64, position_len: fn(u32) -> usize) -> Match {
    let mut game = Match::new(seed);
    for number in 1..=3 {
        let start = f64::from(number) * 0.013;
        game.stream(player(number), server(), 10.0, start..60.0, |_, random| {
            typed(1, 40, random)
        });
        game.stream(
            server(),
            player(number),
            10.0,
            start + 0.004..60.0,
            |tick, random| typed(1, position_len(tick / 10), random),
        );
    }
    game
}

/// At 0:30, Player 2 gets 20 ragdolls of 1,000 bytes a second, for two seconds.
pub(crate) fn with_ragdolls() -> Match {
    let mut game = typed_match(1, |_| 200);
    game.stream(server(), player(2), 20.0, 30.01..32.01, |_, random| {
        typed(2, 972, random)
    });
    game
}

#[test]
fn the_samples_plan_adds_up_and_saves_what_it_promised_when_carried_out() {
    let (before, progress) = (skirmish(Skirmish::FAULTY), &Default::default());
    let question = planning::plan(
        &before,
        PlanConstraints {
            max_delay_ms: 50.0,
            fail_on: Severity::Error,
            without: Vec::new(),
        },
        progress,
    )
    .unwrap();
    let answer = whatif::ask(&before, &question, progress).unwrap();
    assert_near(
        &answer
            .steps
            .iter()
            .map(|step| step.saving_kbit_s)
            .sum::<f64>()
            .into(),
        answer.saving_kbit_s(),
        0.1,
    );
    assert_eq!(answer.replayed.verdict(Severity::Error), Verdict::Pass);

    let mut mended = Skirmish::FAULTY;
    for step in &question.steps {
        match &step.fix.messages[..] {
            [(name, MessageLever::AtMost(hz))] if name == "snapshot" => {
                mended.snapshot_hz = *hz as i64
            }
            [] if step.fix.coalesce_ms.is_some() => mended.coalesces = true,
            _ => panic!("the generator cannot carry out {step:?}"),
        }
    }
    let after = skirmish(mended);
    assert_near(
        &(before.total().kbit_s - after.total().kbit_s).into(),
        answer.saving_kbit_s(),
        10.0,
    );
    assert_eq!(after.verdict(Severity::Error), Verdict::Pass);
}

#[test]
fn a_plan_that_cannot_reach_the_budget_says_how_far_short_it_falls() {
    let desk = Desk::new();
    desk.put("match.pcapng", typed_match(1, |_| 200).pcap());
    desk.put("ours.toml", TYPED);
    let outcome = desk
        .run("plan match.pcapng --profile ours.toml --server-up 10 --max-delay-ms 0 --format json");
    let shortfall = outcome.json()["shortfall"].as_str().unwrap().to_owned();
    assert!(
        outcome.status == 1
            && shortfall.contains("falls short by 45")
            && shortfall.contains("position"),
        "{shortfall}"
    );
}

#[test]
fn levers_on_one_type_save_what_arithmetic_says() {
    let desk = Desk::new();
    desk.put("match.pcapng", typed_match(1, |_| 200).pcap());
    desk.put("ours.toml", TYPED);
    // Each of three players has 10 packets a second each way, of 28 + 200.5 and 28 + 40.5 bytes.
    let all = 3.0 * 10.0 * (228.5 + 68.5) * 8.0 / 1000.0;
    // A link that would fall silent keeps one packet of headers a second.
    let kept = 6.0 * 28.0 * 8.0 / 1000.0;
    for (lever, saving) in [
        ("--message-hz position=5", all / 2.0),
        ("--drop-message position", all - kept),
        ("--on-change position", 0.0),
    ] {
        assert_near(
            &desk
                .run(&format!(
                    "whatif match.pcapng --profile ours.toml --format json {lever}"
                ))
                .json()["saving_kbit_s"],
            saving,
            1.0,
        );
    }
}

#[test]
fn a_change_of_level_is_a_phase_and_no_incident() {
    let steady = Match::clean(1).json();
    assert_eq!(
        (
            list(&steady["phases"]).len(),
            list(&steady["incidents"]).len()
        ),
        (1, 0)
    );
    let report = json(
        &typed_match(
            1,
            |second| if (20..40).contains(&second) { 900 } else { 100 },
        )
        .pcap(),
        TYPED,
    );
    let phases: Vec<_> = list(&report["phases"])
        .iter()
        .map(|it| {
            (
                it["name"].as_str().unwrap(),
                it["start_s"].as_f64().unwrap().round(),
            )
        })
        .collect();
    assert_eq!(phases, [("quiet", 0.0), ("busy", 20.0), ("quiet", 40.0)]);
    assert!(list(&report["incidents"]).is_empty());
    assert_near(
        &report["idle_floor"]["kbit_s"],
        3.0 * 10.0 * (128.5 + 68.5) * 0.008,
        3.0,
    );
}

#[test]
fn a_burst_is_an_incident_that_names_its_player_and_its_message_and_is_found_by_the_time_of_day() {
    let desk = Desk::new();
    desk.put("match.pcapng", with_ragdolls().pcap());
    desk.put("ours.toml", TYPED);
    let report = json(&desk.get("match.pcapng"), TYPED);
    let [incident] = list(&report["incidents"]) else {
        panic!("{}", report["incidents"])
    };
    assert_eq!(
        (&incident["hosts"][0], &incident["message_types"][0]),
        (&"10.0.0.12".into(), &"ragdoll".into())
    );
    assert_near(&incident["start_s"], 30.0, 2.0);
    let explained = desk
        .run("explain match.pcapng --profile ours.toml --at 00:00:31Z --format json")
        .json();
    assert_eq!(explained["changes"][0]["message_type"], "ragdoll");
    assert_near(
        &explained["changes"][0]["during_kbit_s"],
        20.0 * 972.0 * 0.008,
        6.0,
    );
    desk.run("explain match.pcapng --at 500")
        .assert_refused("outside the capture");
}

/// Ten nights, of which the last four send half as much again.
pub(crate) fn put_nights(desk: &Desk) {
    std::fs::create_dir(desk.path("nights")).unwrap();
    for night in 0..10 {
        let mut game = typed_match(night, if night < 6 { |_| 200 } else { |_| 350 });
        game.frames
            .iter_mut()
            .for_each(|(time, _)| *time += night as i64 * 86_400_000 * MILLISECOND);
        desk.put(
            &format!("nights/{}.json", 20 - night),
            written(&analyse(&game.pcap(), TYPED), ReportFormat::Json),
        );
    }
}

#[test]
fn a_trend_names_the_night_and_the_message() {
    let desk = Desk::new();
    put_nights(&desk);
    let trend = desk.run("trend nights --format json").json();
    let [step] = list(&trend["steps"]) else {
        panic!("{trend}")
    };
    assert_eq!(
        (&trend["runs"][0]["name"], &step["name"]),
        (&"20.json".into(), &"14.json".into())
    );
    assert_near(&step["change_percent"], 100.0 * 150.0 / 297.0, 2.0);
    assert!(
        desk.run("trend nights")
            .out
            .replace('\n', " ")
            .contains("position to players made up")
    );
    let old = in_project("tests/stored/report-v1.json");
    assert_eq!(
        list(
            &desk
                .run_with("trend --format json", &[old.to_str().unwrap(); 2])
                .json()["runs"]
        )
        .len(),
        2
    );
}

/// As the server and as the player behind a NAT saw it. The player's clock is 500 s ahead. Each way takes 20 ms, and
/// every tenth packet toward the server is lost.
pub(crate) fn put_both_ends(desk: &Desk) {
    let (mut at_server, mut at_player, behind_nat) =
        (Match::new(1), Match::new(1), at("192.168.0.5:40000"));
    let mut random = fastrand::Rng::with_seed(5);
    for tick in 0..600 {
        let (time, up, down) = (
            f64::from(tick) / 20.0,
            noise(&mut random, 40..60),
            noise(&mut random, 100..200),
        );
        at_player.udp(500.0 + time, behind_nat, server(), &up).udp(
            500.03 + time,
            server(),
            behind_nat,
            &down,
        );
        at_server.udp(time + 0.01, server(), player(1), &down);
        if tick % 10 != 5 {
            at_server.udp(time + 0.02, player(1), server(), &up);
        }
    }
    desk.put("server.pcapng", at_server.pcap());
    desk.put("player.pcapng", at_player.pcap());
}

#[test]
fn both_ends_give_exact_loss_and_delay_through_a_nat_and_another_clock() {
    let desk = Desk::with_match();
    put_both_ends(&desk);
    let joined = desk
        .run("join server.pcapng player.pcapng --format json")
        .json();
    assert_near(&joined["clock_offset_s"], 500.0, 0.001);
    let way = |from: &str| {
        list(&joined["links"])
            .iter()
            .find(|link| link["from"]["address"] == from)
            .unwrap()
    };
    assert_eq!(
        [&way("10.0.0.11")["lost"], &way("10.0.0.1")["lost"]],
        [&Value::from(60), &Value::from(0)]
    );
    assert_near(&way("10.0.0.1")["delay_ms"], 20.0, 1.0);
    desk.run("join server.pcapng match.pcapng")
        .assert_refused("no packets in common");
}

/// Every peer sends to every other, 40 bytes for each player in the match.
fn mesh(players: u8) -> Vec<u8> {
    let mut game = Match::new(players.into());
    let peer = |number: u8| at(&format!("10.0.0.{}:6112", 10 + number));
    for (from, to) in (1..=players)
        .flat_map(|from| (1..=players).map(move |to| (from, to)))
        .filter(|(from, to)| from != to)
    {
        let (len, start) = (40 * usize::from(players), f64::from(from * 7 + to) / 1000.0);
        game.stream(peer(from), peer(to), 10.0, start..20.0, |_, random| {
            noise(random, len - 4..len + 5)
        });
    }
    game.pcap()
}

#[test]
fn a_model_by_players_interpolates_and_generates_a_mesh() {
    let desk = Desk::new();
    desk.put("three.pcapng", mesh(3));
    desk.put("five.pcapng", mesh(5));
    assert_eq!(
        desk.run("model fit --by-players five.pcapng three.pcapng -o fitted.json")
            .status,
        0
    );
    desk.put(
        "stored.json",
        std::fs::read(in_project("tests/stored/model-v2.json")).unwrap(),
    );
    for model in ["fitted.json", "stored.json"] {
        desk.run(&format!(
            "model generate {model} --players 4 --seconds 30 -o {model}.pcap"
        ));
        let made = analyse(&desk.get(&format!("{model}.pcap")), "");
        assert_eq!(made.game_links().count(), 12);
        assert_near(
            &made.total().kbit_s.into(),
            12.0 * 10.0 * (28.0 + 160.0) * 0.008,
            4.0,
        );
    }
}

#[test]
fn a_report_leads_with_the_verdict_and_the_plan_and_names_stay_text_in_markdown() {
    let profile = SAMPLE_PROFILE.replace("\"snapshot\"", "\"<b>|*snap*\"");
    let text = written(
        &analyse(&Skirmish::FAULTY.pcapng().unwrap(), &profile),
        ReportFormat::Markdown,
    );
    let places = [
        "FAIL",
        "captured 20",
        "# Players",
        "# Plan",
        "# Incidents",
        "# Warnings",
    ]
    .map(|words| text.find(words).expect(words));
    assert!(places.is_sorted() && !text.contains("<b>|*snap*"), "{text}");
}

#[test]
fn a_named_range_counts_the_loss_that_lies_in_it() {
    let profile = "[[ranges]]\nname = \"all of it\"\nfrom = 0\nto = 1000\n";
    let report = json_of(
        &open(
            &[wiregrove::formats::CaptureSource::Path(
                recording("enet_loss_delay.pcap").into(),
            )],
            profile,
        )
        .unwrap(),
    );
    let whole = json_of(&recorded("enet_loss_delay.pcap"));
    assert!(!findings(&whole, "packet-loss").is_empty());
    let analysis = recorded("enet_loss_delay.pcap");
    let warnings = analysis
        .judgement
        .entries()
        .filter(|(_, group)| group.severity == Severity::Warning)
        .count();
    assert_eq!(report["ranges"][0]["warnings"], warnings);
}

#[test]
fn dropping_one_type_does_not_cure_the_text_of_another() {
    let (desk, mut game) = (Desk::new(), typed_match(1, |_| 10));
    for (kind, entries, start) in [(2, 20, 0.03), (3, 8, 0.06)] {
        game.stream(server(), player(1), 10.0, start..60.0, |_, random| {
            let entry = |_| format!("{{\"height\":{}}},", random.u32(100..999));
            let text: String = (0..entries).map(entry).collect();
            [vec![kind], text.into_bytes()].concat()
        });
    }
    desk.put("match.pcapng", game.pcap());
    desk.put("ours.toml", TYPED);
    let answer = desk
        .run("whatif match.pcapng --profile ours.toml --drop-message ragdoll --format json")
        .json();
    assert!(!findings(&answer, "text-payloads").is_empty(), "{answer}");
}

#[test]
fn a_filter_on_one_direction_leaves_the_delays_of_a_join_as_they_are() {
    let desk = Desk::new();
    put_both_ends(&desk);
    let joined = desk
        .run("join server.pcapng player.pcapng --filter ip.src==10.0.0.1 --format json")
        .json();
    for link in list(&joined["links"]) {
        assert_near(&link["delay_ms"], 20.0, 1.0);
    }
}

#[test]
fn a_tcp_stream_that_each_end_cuts_differently_is_not_lost() {
    const ACK: u8 = 0x10;
    let (desk, mut at_server, mut at_player) = (Desk::new(), Match::new(1), Match::new(1));
    let (mut random, up, down) = (
        fastrand::Rng::with_seed(5),
        [player(1), server()],
        [server(), player(1)],
    );
    for tick in 0..300 {
        let (time, asked, told) = (f64::from(tick) / 20.0, tick * 50, tick * 1000);
        let (input, state) = (noise(&mut random, 50..51), noise(&mut random, 1000..1001));
        at_server
            .tcp(time + 0.02, up, [asked, told], ACK, &input)
            .tcp(time + 0.021, down, [told, asked + 50], ACK, &state);
        at_player
            .tcp(time, up, [asked, told], ACK, &input)
            .tcp(time + 0.041, down, [told, asked + 50], ACK, &state[..600])
            .tcp(
                time + 0.0411,
                down,
                [told + 600, asked + 50],
                ACK,
                &state[600..],
            );
    }
    desk.put("server.pcapng", at_server.pcap());
    desk.put("player.pcapng", at_player.pcap());
    let joined = desk
        .run("join server.pcapng player.pcapng --format json")
        .json();
    assert_eq!(list(&joined["links"]).len(), 2);
    for link in list(&joined["links"]) {
        assert_eq!(link["lost"], 0);
        assert_near(&link["delay_ms"], 20.0, 1.0);
    }
}

#[test]
fn explain_claims_nothing_of_what_it_did_not_see() {
    let desk = Desk::new();
    desk.put("match.pcapng", with_ragdolls().pcap());
    let explain = |words: &str| {
        desk.run(&format!("explain match.pcapng --format json {words}"))
            .json()
    };
    assert!(list(&explain("--at 0.501")["changes"]).is_empty());
    let outside = explain("--at 31 --to 20")["message"].to_string();
    assert!(outside.contains("outside the range"), "{outside}");
}

#[test]
fn compared_phases_count_a_seat_once_when_its_player_is_replaced() {
    let (desk, mut game) = (Desk::new(), typed_match(1, |_| 200));
    for (number, time) in [(4, 0.05..30.0), (5, 30.05..60.0)] {
        game.stream(player(number), server(), 10.0, time.clone(), |_, random| {
            typed(1, 40, random)
        });
        game.stream(server(), player(number), 10.0, time, |_, random| {
            typed(1, 200, random)
        });
    }
    desk.put("match.pcapng", game.pcap());
    let compared = desk
        .run("phases match.pcapng --compare steady steady --format json")
        .json();
    let rates = list(&compared["message_types"])
        .iter()
        .map(|it| it["after_kbit_s"].as_f64().unwrap());
    assert_near(
        &rates.sum::<f64>().into(),
        4.0 * 10.0 * (228.5 + 68.5) * 0.008,
        2.0,
    );
}

#[test]
fn a_run_with_another_filter_is_no_step_of_a_trend() {
    let desk = Desk::with_match();
    desk.run("report match.pcapng -o 1.json");
    desk.run("report match.pcapng --filter ip.src==10.0.0.1 -o 2.json");
    let trend = desk.run("trend 1.json 2.json --format json").json();
    assert!(list(&trend["steps"]).is_empty());
    assert!(trend["runs"][0]["doubt"].is_null() && trend["runs"][1]["doubt"].is_string());
    assert!(desk.run("trend 1.json 2.json").out.contains("no trend"));
}

#[test]
fn sending_only_the_newest_state_counts_its_ageing_as_delay() {
    let answer = Desk::with_match()
        .run("whatif match.pcapng --send-hz 1 --keep-newest --format json")
        .json();
    assert_near(&answer["max_added_delay_ms"], 1000.0 - 1000.0 / 15.0, 1.0);
}

#[test]
fn a_model_is_not_fitted_to_packets_that_the_filter_hides() {
    Desk::with_match()
        .run_with(
            "model fit match.pcapng -o m.json --filter",
            &["payload.len > 200"],
        )
        .assert_refused("whole links");
}
