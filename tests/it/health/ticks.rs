//! The tick over rates, jitter and patterns of heavy ticks, and a tick that sinks.

use fastrand::Rng;

use super::assert_within;
use crate::support::*;

fn served(sends: impl IntoIterator<Item = (f64, usize)>, seconds: f64) -> Match {
    let mut game = Match::new(1);
    game.stream(player(1), server(), 15.0, 0.0..seconds, |_, random| {
        noise(random, 60..80)
    });
    for (time, len) in sends {
        let payload = noise(&mut game.random, len..len + len / 8 + 1);
        game.udp(time, server(), player(1), &payload);
    }
    game
}

#[test]
fn heavy_ticks_and_jitter_do_not_hide_the_tick() {
    let mut wrong = Vec::new();
    for seed in seeds("TICKS", 0..120) {
        let mut random = Rng::with_seed(seed);
        let hz = [10.0, 15.0, 20.0, 30.0, 40.0, 50.0, 60.0, 64.0][random.usize(..8)];
        let (every, jitter) = (
            random.u32(2..=6),
            [0.0, 0.05, 0.15, 0.3, 0.45][random.usize(..5)],
        );
        let light = [40, 90, 200][random.usize(usize::from(every == 2)..3)];
        // A heavy tick is one large packet or several. In the last pattern, the others often have no news.
        let pattern = random.usize(..if jitter <= 0.05 && every <= 3 { 3 } else { 2 });
        let mut sends = Vec::new();
        for tick in 0..(20.0 * hz) as u32 {
            let time = 0.1 + (f64::from(tick) + jitter * random.f64()) / hz;
            match (tick % every, pattern) {
                (0, 1) => sends.extend((0..3).map(|at| (time + f64::from(at) * 1e-4, 1000))),
                (0, _) => sends.push((time, 900)),
                (_, 2) if random.f64() < 0.6 => {}
                _ => sends.push((time, light)),
            }
        }
        let found = link(&served(sends, 20.0).json(), ".1", ".11")["tick_hz"].as_f64();
        if !found.is_some_and(|it| (it / hz - 1.0).abs() < 0.03) {
            wrong.push(format!("seed {seed}: {found:?} for {hz}, every {every}, jitter {jitter}, {light} bytes, pattern {pattern}"));
        }
    }
    // Chance can give news the even pace of a timer that rides on a quicker one.
    assert!(wrong.len() <= 1, "{}", wrong.join("\n"));
}

#[test]
fn acknowledgements_between_ticks_are_no_ticks() {
    let mut wrong = Vec::new();
    for seed in seeds("TICKS", 0..60) {
        let mut random = Rng::with_seed(seed);
        let (hz, answers) = (
            [10.0, 20.0, 30.0][random.usize(..3)],
            [20.0, 30.0, 60.0][random.usize(..3)],
        );
        let phase = random.f64() / answers;
        let ticks = (0..(20.0 * hz) as u32).map(|at| (f64::from(at) / hz, 300));
        let acks = (0..(20.0 * answers) as u32).map(|at| (phase + f64::from(at) / answers, 8));
        let found = link(&served(ticks.chain(acks), 20.0).json(), ".1", ".11")["tick_hz"].as_f64();
        if !found.is_some_and(|it| (it / hz - 1.0).abs() < 0.03) {
            wrong.push(format!(
                "seed {seed}: {found:?} for {hz}, with {answers} acknowledgements from {phase}"
            ));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn at_rate(hz: fn(f64) -> f64) -> Match {
    let times = std::iter::successors(Some(0.01), |time| Some(time + 1.0 / hz(*time)));
    served(
        times
            .take_while(|&time| time < 90.0)
            .map(|time| (time, 200)),
        90.0,
    )
}

#[test]
fn a_tick_that_sinks_warns_and_one_that_is_halved_or_rises_does_not() {
    let sinking = at_rate(|time| 30.0 - (time - 30.0).clamp(0.0, 40.0) * 0.3).json();
    assert_within(&findings(&sinking, "tick-drop")[0]["measured"], 40.0, 2.0);
    let sound: [fn(f64) -> f64; 3] = [
        |time| if time < 45.0 { 30.0 } else { 15.0 },
        |time| if time < 45.0 { 20.0 } else { 30.0 },
        |time| {
            if (40.0..44.0).contains(&time) {
                17.0
            } else {
                30.0
            }
        },
    ];
    for hz in sound {
        assert!(findings(&at_rate(hz).json(), "tick-drop").is_empty());
    }
}

#[test]
fn a_tick_that_falls_to_about_half_warns_unless_a_timer_keeps_it() {
    let uneven = |time: f64| {
        if time < 45.0 {
            30.0
        } else {
            1.0 / (1.0 / 15.0 + 0.012 * (time * 1e3).sin())
        }
    };
    for hz in [uneven, |time| if time < 45.0 { 30.0 } else { 14.5 }] {
        assert_within(
            &findings(&at_rate(hz).json(), "tick-drop")[0]["measured"],
            51.0,
            3.0,
        );
    }
}

#[test]
fn a_player_who_answers_each_tick_of_a_slowing_server_is_no_poll_loop() {
    let mut game = Match::new(1);
    let hz = |time: f64| {
        if (30.0..60.0).contains(&time) {
            22.0
        } else {
            30.0
        }
    };
    for time in std::iter::successors(Some(0.01), |time| Some(time + 1.0 / hz(*time))).take(2400) {
        let (down, up) = (
            noise(&mut game.random, 150..250),
            noise(&mut game.random, 60..80),
        );
        game.udp(time, server(), player(1), &down)
            .udp(time + 0.002, player(1), server(), &up);
    }
    assert!(findings(&game.json(), "poll-loop").is_empty());
}

#[test]
fn a_spell_in_the_middle_does_not_set_a_links_tick() {
    for (hz, in_spell, length) in [
        (60.0, 22.0, 120.0),
        (40.0, 28.0, 120.0),
        (30.0, 64.0, 120.0),
        (20.0, 60.0, 30.0),
    ] {
        let mut game = Match::new(5);
        let (start, end) = (0.45 * length, 0.55 * length);
        for (hz, time) in [(hz, 0.0..start), (in_spell, start..end), (hz, end..length)] {
            game.stream(server(), player(1), hz, time, |_, random| {
                noise(random, 90..110)
            });
        }
        game.stream(player(1), server(), 20.0, 0.0..length, |_, random| {
            noise(random, 20..30)
        });
        let report = game.json();
        let from_server = list(&report["links"])
            .iter()
            .find(|it| it["from"]["port"] == server().port());
        assert_near(&from_server.unwrap()["tick_hz"], hz, 6.0);
    }
}
