//! The same match gives the same figures, whatever the capture tool did to it.

use wiregrove::base::units::{MICROSECOND, SECOND};
use wiregrove::formats::LinkType;
use wiregrove::headers::Tcp;
use wiregrove::headers::wire::EPOCH;

use crate::formats::{figures, short_match};
use crate::support::*;

#[test]
fn each_mess_and_all_together_give_the_same_figures_and_a_note() {
    for seed in 0..4 {
        let (frames, mut random) = (short_match(seed), fastrand::Rng::with_seed(seed));
        let expected = figures(&json(&pcapng(LinkType::ETHERNET, &frames, usize::MAX), ""));
        for mess in ["snaplen", "duplicates", "out-of-order", "truncated", "all"] {
            let has = |kind: &str| mess == kind || mess == "all";
            let copies = if has("duplicates") {
                random.i64(2..6)
            } else {
                1
            };
            let mut messy: Vec<_> = frames
                .iter()
                .flat_map(|(time, frame)| {
                    (0..copies).map(move |copy| (time + copy * 7 * MICROSECOND, frame.clone()))
                })
                .collect();
            if has("out-of-order") {
                random.shuffle(&mut messy);
            }
            messy.extend(has("truncated").then(|| frames[0].clone()));
            let mut file = pcapng(
                LinkType::ETHERNET,
                &messy,
                if has("snaplen") { 54 } else { usize::MAX },
            );
            file.truncate(
                file.len()
                    - if has("truncated") {
                        random.usize(1..60)
                    } else {
                        0
                    },
            );
            let report = json(&file, "");
            assert_eq!(figures(&report), expected, "{mess}, seed {seed}");
            assert!(mess == "all" || has_note(&report, mess), "{mess}");
            assert_eq!(
                report["capture"]["duplicates"],
                frames.len() as i64 * (copies - 1)
            );
        }
    }
}

#[test]
fn a_games_own_resends_are_not_duplicates() {
    for (from, to) in [
        (player(1), server()),
        (at("[fd00::2]:5000"), at("[fd00::1]:7777")),
    ] {
        let mut game = Match::new(1);
        game.plays(from, to, 0.0..10.0);
        for second in 1..9 {
            game.udp(f64::from(second) + 0.01, from, to, b"fire").udp(
                f64::from(second) + 0.0101,
                from,
                to,
                b"fire",
            );
        }
        assert_eq!(game.json()["capture"]["duplicates"], 0);
    }
}

#[test]
fn fragments_count_toward_their_link_and_icmp_errors_do_not() {
    let mut game = Match::clean(1);
    let before = link(&game.json(), ".1", ".11")["ip_bytes"]
        .as_u64()
        .unwrap();
    game.udp(5.0, server(), player(1), &[7; 2000])
        .fragment_last(1480);
    let quoted = game.frames[0].1[14..42].to_vec();
    game.udp(6.0, server(), player(1), &quoted)
        .frames
        .last_mut()
        .unwrap()
        .1[23] = 1;
    let report = game.json();
    assert_eq!(
        link(&report, ".1", ".11")["ip_bytes"],
        before + 2000 + 8 + 2 * 20
    );
    assert!(has_note(&report, "fragments") && has_note(&report, "icmp-errors"));
}

#[test]
fn a_super_frame_counts_as_its_segments_unless_as_captured() {
    let (mut game, desk) = (Match::new(1), Desk::new());
    game.tcp(0.0, [server(), player(1)], [1, 1], Tcp::ACK, &[1; 4000]);
    desk.put("big.pcapng", game.pcap());
    let sent = |flag: &str| {
        let report = desk
            .run(&format!("report big.pcapng --format json {flag}"))
            .json();
        ["packets", "ip_bytes"].map(|key| report["links"][0][key].as_u64().unwrap())
    };
    assert_eq!((sent(""), sent("--as-captured")), ([3, 4120], [1, 4040]));
}

#[test]
fn players_behind_one_nat_or_on_system_link_are_separate_hosts() {
    let mut nat = Match::new(1);
    nat.plays(at("198.51.100.7:1001"), server(), 0.0..10.0)
        .plays(at("198.51.100.7:1002"), server(), 1.0..10.0);
    let mut consoles = Match::clean(1);
    for (_, frame) in &mut consoles.frames {
        frame[26..34].copy_from_slice(&[0, 0, 0, 1, 0, 0, 0, 1]);
    }
    for report in [nat.json(), consoles.json()] {
        let names: Vec<_> = list(&report["hosts"])
            .iter()
            .map(|host| host["name"].as_str().unwrap())
            .collect();
        assert_eq!(names, ["Server", "Player 1", "Player 2"]);
        assert!(has_note(&report, "shared-address"));
    }
}

#[test]
fn a_gap_of_decades_costs_nothing() {
    let mut game = Match::clean(1);
    let expected = link(&game.json(), ".1", ".11").clone();
    for packet in 0..6 {
        game.udp(0.0, at("10.9.9.9:1"), at("10.9.9.8:1"), &[1])
            .frames
            .last_mut()
            .unwrap()
            .0 = (40 * 365 * 86_400 + packet) * SECOND;
    }
    let analysis = analyse(&game.pcap(), "");
    let report = json_of(&analysis);
    assert!(
        has_note(&report, "time-gap")
            && written(&analysis, wiregrove::report::ReportFormat::Html).len() < 500_000
    );
    assert_eq!(*link(&report, ".1", ".11"), expected);
}

#[test]
fn a_match_stretched_over_a_century_is_still_counted() {
    const STRETCH: i64 = 140 * 365 * 86_400 * SECOND;
    let expected = link(&Match::clean(1).json(), ".1", ".11")["ip_bytes"].clone();
    // The clock starts in 1970, and goes wrong from some packet on, in one leap or in many.
    for (sound_share, leaps) in [
        (0, 1),
        (0, 3),
        (0, 10),
        (0, 100),
        (0, 10_000),
        (50, 2),
        (50, 20),
        (90, 10_000),
    ] {
        let mut game = Match::clean(1);
        game.frames.sort_by_key(|frame| frame.0);
        let sound = game.frames.len() * sound_share / 100;
        let wrong = (game.frames.len() - sound) as i64;
        for (place, frame) in game.frames.iter_mut().enumerate() {
            let leaps_made = (place.saturating_sub(sound) as i64 * (leaps + 1) / wrong).min(leaps);
            frame.0 += STRETCH / leaps * leaps_made + SECOND - EPOCH;
        }
        assert_eq!(
            link(&game.json(), ".1", ".11")["ip_bytes"],
            expected,
            "{sound_share}% sound, {leaps} leaps"
        );
    }
}
