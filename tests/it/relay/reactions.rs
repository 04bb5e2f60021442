//! A small game on KCP's framing, played through the relay's lines on a clock of the test's own. It knows its own waits.

use std::collections::BTreeMap;

use wiregrove::base::progress::Progress;
use wiregrove::base::units::{MILLISECOND, Nanos, SECOND, TimeRange, seconds};
use wiregrove::formats::{Fate, FateBatch, Passage, RelaySocket, Way, comments_block};
use wiregrove::headers::wire::EPOCH;
use wiregrove::profile::ReactionLimits;
use wiregrove::rehearsal::{PlaytestEnding, Reaction, RelayFacts, Run};
use wiregrove::relay::Setting::{self, *};
use wiregrove::relay::{Dropped, Line, Schedule};
use wiregrove::report::Report;

use super::lines::conditions;
use crate::support::*;

const FAULT: TimeRange = TimeRange::new(5 * SECOND, 12 * SECOND);
const END: Nanos = 30 * SECOND;

#[derive(Clone, Copy, PartialEq)]
enum Habit {
    /// Sends all again on a fixed timer.
    Storms,
    /// Sends nothing new while much is unacknowledged.
    BacksOff,
    /// Keeps what is new in a queue while much is unacknowledged.
    HoldsBack,
    /// The same, and makes ten more messages every five seconds.
    HoldsBackBursts,
    /// Gives up after two seconds without an answer.
    TimesOut,
}

#[derive(Default)]
struct End {
    /// By number, when it was first and last sent.
    unacknowledged: BTreeMap<u32, [Nanos; 2]>,
    /// When the game made each message, and how many of them have left.
    made: Vec<Nanos>,
    begun: usize,
    came: std::collections::BTreeSet<u32>,
    next_usable: u32,
    heard: Nanos,
}

fn segment(command: u8, number: u32, stamp: u32, len: u32) -> Vec<u8> {
    [
        &[9, 0, 0, 0, command, 0, 128, 0][..],
        &[stamp, number, 0, len].map(u32::to_le_bytes).concat(),
        &vec![1; len as usize],
    ]
    .concat()
}

/// Returns the report, the facts, and the longest wait as the game saw it.
fn play(
    habit: Habit,
    fault: &[(Setting, f64)],
    during: TimeRange,
    seed: u64,
) -> (Report, RelayFacts, Nanos) {
    let socket = RelaySocket {
        player: 1,
        connection: 1,
        address: player(1),
        server: server(),
        is_whole_path: true,
    };
    let (usual, bad) = (
        conditions(&[(RttMs, 50.0)]),
        conditions(&[&[(RttMs, 50.0)], fault].concat()),
    );
    let mut lines = Way::BOTH.map(|way| Line::<Vec<u8>>::new(usual, seed, 1, way));
    let (mut ends, mut fates): ([End; 2], [Vec<Fate>; 2]) = Default::default();
    let (mut game, mut dropped, mut longest) = (Match::new(seed), Vec::new(), 0);
    let mut outboxes: [Vec<Vec<u8>>; 2] = Default::default();
    for now in (0..END).step_by(10 * MILLISECOND as usize) {
        for (at, way) in Way::BOTH.into_iter().enumerate() {
            let (end, line, stamp) = (&mut ends[at], &mut lines[at], (now / MILLISECOND) as u32);
            line.set(if during.contains(now) { bad } else { usual }, now);
            if now % (40 * MILLISECOND) == 0
                && (habit != Habit::BacksOff || end.unacknowledged.len() < 6)
            {
                end.made.push(now);
            }
            if habit == Habit::HoldsBackBursts && now % (5 * SECOND) == 2 * SECOND {
                end.made.extend([now; 10]);
            }
            let holds_back = matches!(habit, Habit::HoldsBack | Habit::HoldsBackBursts);
            while end.begun < end.made.len() && (!holds_back || end.unacknowledged.len() < 4) {
                end.unacknowledged.insert(end.begun as u32, [now, -SECOND]);
                end.begun += 1;
            }
            let timer = if habit == Habit::Storms {
                400 * MILLISECOND
            } else {
                SECOND
            };
            for (&number, times) in end
                .unacknowledged
                .iter_mut()
                .filter(|it| now - it.1[1] >= timer)
                .take(4)
            {
                times[1] = now;
                outboxes[at].push(segment(81, number, stamp, [20, 200][at]));
            }
            let payload = std::mem::take(&mut outboxes[at]).concat();
            let has_given_up = habit == Habit::TimesOut && now - end.heard > 2 * SECOND;
            if !payload.is_empty() && !has_given_up {
                let ip_len = payload.len() as u32 + 28;
                if way == Way::Down {
                    game.udp(seconds(now), server(), player(1), &payload);
                }
                if let Err((payload, cause)) = line.offer(payload, ip_len, now) {
                    fates[at].push(Fate {
                        offered: EPOCH + now,
                        ip_len,
                        outcome: Err(cause),
                    });
                    dropped.extend((way == Way::Up).then_some(Dropped {
                        socket,
                        offered: EPOCH + now,
                        payload,
                    }));
                }
            }
            let mut time = now;
            while let Some(datagram) = line.take_due(now) {
                time += 1000;
                let passage = Passage {
                    held: ((time - datagram.offered) / 1000) as u32,
                    queued: (datagram.queued / 1000) as u32,
                    late: 0,
                    is_copy: false,
                };
                fates[at].push(Fate {
                    offered: EPOCH + datagram.offered,
                    ip_len: datagram.ip_len,
                    outcome: Ok(passage),
                });
                if way == Way::Up {
                    game.udp(seconds(time), player(1), server(), &datagram.contents);
                }
                let [sender, receiver] = ends.get_disjoint_mut([at, 1 - at]).unwrap();
                if habit == Habit::TimesOut && now - receiver.heard > 2 * SECOND {
                    continue;
                }
                let mut rest = &datagram.contents[..];
                while !rest.is_empty() {
                    let [stamp, number, len] = [8, 12, 20]
                        .map(|at| u32::from_le_bytes(rest[at..at + 4].try_into().unwrap()));
                    if rest[4] == 81 {
                        receiver.came.insert(number);
                        outboxes[1 - at].push(segment(82, number, stamp, 0));
                    } else {
                        receiver.unacknowledged.remove(&number);
                    }
                    rest = &rest[24 + len as usize..];
                }
                while receiver.came.contains(&receiver.next_usable) {
                    longest = longest.max(time - sender.made[receiver.next_usable as usize]);
                    receiver.next_usable += 1;
                }
                receiver.heard = now;
            }
        }
    }
    let comments = Way::BOTH.into_iter().zip(fates).flat_map(|(way, fates)| {
        FateBatch { socket, way, fates }
            .comments()
            .collect::<Vec<_>>()
    });
    let analysis = analyse(
        &[game.pcap(), comments_block(&comments.collect::<Vec<_>>())].concat(),
        "",
    );
    let steps = (!fault.is_empty() && during == FAULT)
        .then_some(TimeRange::new(EPOCH + FAULT.start, EPOCH + FAULT.end));
    let facts = RelayFacts {
        steady_play: Some(EPOCH + FAULT.start),
        steps,
        playtest_end: EPOCH + END,
        dropped: Some(dropped),
    };
    (
        Report::new(&analysis, Default::default(), &Progress::default()).unwrap(),
        facts,
        longest,
    )
}

fn rehearse(
    habit: Habit,
    fault: &[(Setting, f64)],
    during: TimeRange,
    seed: u64,
    limits: ReactionLimits,
) -> (Run, f64) {
    let (report, facts, _) = play(habit, &[], during, seed);
    let clean = Reaction::measure(&report.analysis, &facts, None).unwrap();
    let (report, facts, longest) = play(habit, fault, during, seed);
    let measured = Reaction::measure(&report.analysis, &facts, Some(&clean));
    (
        Run::judged(
            "test",
            &Schedule::default(),
            &report,
            measured,
            PlaytestEnding::Well,
            (&clean, limits),
        ),
        seconds(longest),
    )
}

#[test]
fn the_longest_wait_is_the_games_own() {
    for seed in seeds("REACTIONS", 0..6) {
        let mut random = fastrand::Rng::with_seed(seed);
        let fault = [
            (Loss, f64::from(random.u8(3..30))),
            (Link, f64::from(random.u8(40..60))),
            (Outage, 1.0),
        ][seed as usize % 3];
        let (run, truth) = rehearse(
            [Habit::Storms, Habit::BacksOff][random.usize(..2)],
            &[fault],
            FAULT,
            seed,
            Default::default(),
        );
        assert!(
            (run.longest_wait_s.unwrap() - truth).abs() < 0.011,
            "seed {seed}: {:?} for {truth}",
            run.longest_wait_s
        );
        assert_eq!(
            (run.disconnects, run.recovered, run.behind_s),
            (0, Some(true), None),
            "seed {seed}"
        );
    }
}

#[test]
fn a_wait_inside_the_sender_does_not_pass() {
    let limits = ReactionLimits {
        max_wait_s: Some(1.5),
        ..Default::default()
    };
    for seed in seeds("REACTIONS", 0..6) {
        let mut random = fastrand::Rng::with_seed(seed);
        let (fault, during) = [
            ((Link, f64::from(random.u8(20..36))), FAULT),
            ((RttMs, f64::from(random.u16(300..600))), FAULT),
            (
                (RttMs, f64::from(random.u16(200..400))),
                TimeRange::new(0, END),
            ),
        ][seed as usize % 3];
        let habit = [Habit::HoldsBack, Habit::HoldsBackBursts][seed as usize % 2];
        let (run, truth) = rehearse(habit, &[fault], during, seed, limits);
        assert!(run.longest_wait_s < Some(1.0) && truth > 1.5, "seed {seed}");
        assert!(
            (run.behind_s.unwrap() / truth - 1.0).abs() < 0.1,
            "seed {seed}: {:?} for {truth}",
            run.behind_s
        );
        assert_eq!(run.verdict.name(), "inconclusive", "seed {seed}");
    }
}

#[test]
fn a_storm_is_told_from_backing_off_and_limits_gate_it() {
    let limits = ReactionLimits {
        max_amplification: Some(1.3),
        max_wait_s: Some(2.0),
        ..Default::default()
    };
    let [storm, calm] = [Habit::Storms, Habit::BacksOff]
        .map(|it| rehearse(it, &[(Link, 40.0)], FAULT, 1, limits).0);
    assert_eq!(
        [storm.reaction, calm.reaction],
        [Some("storm"), Some("backs off")]
    );
    assert_eq!(
        (storm.faults.len(), calm.verdict.name()),
        (2, "pass"),
        "{:?}",
        calm.faults
    );
    let slight = rehearse(Habit::Storms, &[(JitterMs, 5.0)], FAULT, 1, limits).0;
    assert_eq!(
        (slight.reaction, slight.recovery_s),
        (Some("steady"), Some(0.0))
    );
}

#[test]
fn a_timeout_is_a_disconnect_and_fails_unless_it_is_allowed() {
    let verdict = |max_disconnects| {
        let run = rehearse(
            Habit::TimesOut,
            &[(Outage, 1.0)],
            FAULT,
            1,
            ReactionLimits {
                max_disconnects,
                ..Default::default()
            },
        )
        .0;
        (run.disconnected, run.verdict.name())
    };
    assert_eq!(
        [verdict(None), verdict(Some(1))],
        [(vec![1], "fail"), (vec![1], "pass")]
    );
}
