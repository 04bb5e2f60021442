//! No wrong verdict on random playtests. `PLAYTESTS=1000..3000 cargo test playtests` tries other seeds.

mod generator;

use std::ops::Range;

use fastrand::Rng;
use generator::{Carrier, Flaw, PROTOCOL, Party, Playtest, Script, Shape};
use wiregrove::analysis::Verdict::{self, Fail, Inconclusive, Pass};
use wiregrove::rules::Severity;

use crate::support::*;

/// Enough for headers, and for a WebSocket's upgrade.
const SNAP_LEN: usize = 160;

fn scripts(usual: Range<u64>) -> impl Iterator<Item = Script> {
    seeds("PLAYTESTS", usual).map(Script::new)
}

/// With the doubts in words.
fn judge(capture: &[u8], profile: &str) -> (Verdict, String) {
    let analysis = analyse(capture, profile);
    let doubts = analysis
        .doubts(Severity::Error)
        .into_iter()
        .map(|it| it.message);
    let findings = analysis
        .judgement
        .groups
        .iter()
        .take(1)
        .map(|it| it.message.clone());
    (
        analysis.verdict(Severity::Error),
        doubts.chain(findings).collect(),
    )
}

/// A budget well clear of the truth on one side, and the right verdict.
fn question(playtest: &Playtest, dice: &mut Rng) -> (String, Verdict) {
    let script = &playtest.script;
    let of_players = |way| {
        (0..script.players)
            .map(|it| playtest.busiest(Party::Player(it), way))
            .fold(0.0, f64::max)
    };
    let mut loads = vec![("player_up", of_players(0)), ("player_down", of_players(1))];
    if script.shape != Shape::Mesh {
        loads.extend([
            ("server_up", playtest.busiest(Party::Server, 0)),
            ("server_down", playtest.busiest(Party::Server, 1)),
        ]);
    }
    let ((name, kbit_s), is_met) = (dice.choice(loads).unwrap(), dice.bool());
    let loose = ["player_up", "player_down"]
        .into_iter()
        .filter(|&it| it != name);
    let loose: String = loose.map(|it| format!("{it} = 1e5\n")).collect();
    let budget = kbit_s * if is_met { 1.15 } else { 0.87 };
    (
        format!("[budget]\n{loose}{name} = {budget:.2}\n"),
        if is_met { Pass } else { Fail },
    )
}

#[test]
fn no_verdict_is_wrong_and_a_doubt_has_a_cause_that_facts_settle() {
    let mut faults = Vec::new();
    for script in scripts(0..150) {
        let playtest = script.play();
        let (capture, (budget, truth)) = (
            playtest.capture(SNAP_LEN),
            question(&playtest, &mut Rng::with_seed(!script.seed)),
        );
        // Behind a relay, no fact shows what each player gets.
        let is_blind = script.flaw == Flaw::OneDirection
            || script.shape == Shape::HostBehindRelay && !budget.contains("server");
        let mut check = |profile: &str, may_doubt: bool| {
            let (verdict, why) = judge(&capture, profile);
            if verdict != truth && !(verdict == Inconclusive && may_doubt) {
                faults.push(format!(
                    "{verdict:?} for {truth:?}: {script:?} {profile:?} {why}"
                ));
            }
            verdict
        };
        if check(&budget, is_blind || script.is_open()) == Inconclusive {
            check(&(script.facts() + &budget), is_blind);
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_message_budget_passes_only_where_its_message_can_be_read() {
    let is_read = |it: &Script| {
        it.carrier == Carrier::Udp
            && matches!(it.shape, Shape::Lan | Shape::Loopback | Shape::TwoMatches)
    };
    for script in scripts(0..60)
        .filter(is_read)
        .filter(|it| it.flaw != Flaw::OneDirection)
    {
        let playtest = script.play();
        let verdict = |snap_len: usize, factor: f64| {
            let budget = playtest.inventory_kbit_s() * factor;
            judge(
                &playtest.capture(snap_len),
                &format!("{PROTOCOL}[message_budgets]\ninventory = {budget}"),
            )
            .0
        };
        assert_eq!(
            [1.15, 0.87].map(|it| verdict(usize::MAX, it)),
            [Pass, Fail],
            "{script:?}"
        );
        // A small state leaves the inventory within the snap length, and a large one does not.
        assert_ne!(verdict(70 + script.state_len, 0.87), Pass, "{script:?}");
    }
}

fn is_whole(script: &Script) -> bool {
    script.flaw != Flaw::OneDirection && script.shape != Shape::HostBehindRelay
}

#[test]
fn under_the_profile_of_a_good_run_no_worse_night_passes() {
    for script in scripts(0..24).filter(is_whole) {
        let desk = Desk::new();
        desk.put("good.pcapng", script.play().capture(SNAP_LEN));
        let made = desk.run("init good.pcapng");
        assert_eq!(made.status, 0, "{script:?} {}", made.err);
        let night = |change: &dyn Fn(&mut Script)| {
            let mut script = Script {
                night: 1,
                ..script.clone()
            };
            change(&mut script);
            judge(&script.play().capture(SNAP_LEN), &made.out)
        };
        let about = format!("{script:?}\n{}", made.out);
        assert_eq!(night(&|_| {}).0, Pass, "{about} {}", night(&|_| {}).1);
        assert_ne!(night(&|it| it.players -= 1).0, Pass, "{about}");
        assert_ne!(night(&|it| it.seconds *= 0.7).0, Pass, "{about}");
        assert_eq!(night(&|it| it.tick_hz *= 2.0).0, Fail, "{about}");
        let mut call = Match::new(1);
        call.plays(at("10.0.0.10:50000"), at("203.0.113.5:9987"), 0.0..30.0);
        assert_eq!(judge(&call.pcap(), &made.out).0, Inconclusive, "{about}");
    }
}

#[test]
fn compare_passes_another_night_and_never_a_heavier_one_however_long_it_idles() {
    for script in scripts(100..116)
        .filter(is_whole)
        .filter(|it| it.carrier != Carrier::UdpAndTcp)
    {
        let desk = Desk::new();
        desk.put("before.pcapng", script.play().capture(SNAP_LEN));
        let status = |state_len: usize, idle_seconds: f64| {
            let after = Script {
                night: 1,
                state_len,
                idle_seconds,
                ..script.clone()
            };
            desk.put("after.pcapng", after.play().capture(SNAP_LEN));
            desk.run("compare before.pcapng after.pcapng --max-increase 5")
                .status
        };
        assert_eq!(status(script.state_len, 0.0), 0, "{script:?}");
        assert_ne!(status(script.state_len, 20.0), 1, "{script:?}");
        assert_eq!(status(script.state_len * 13 / 10, 0.0), 1, "{script:?}");
        assert_ne!(
            status(
                script.state_len * 13 / 10,
                f64::from(script.seed as u8 % 30 + 3)
            ),
            0,
            "{script:?}"
        );
    }
}
