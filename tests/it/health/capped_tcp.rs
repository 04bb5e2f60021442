//! A full queue slows a TCP sender and drops its large segments. Neither is the server's tick, or the path's MTU.

use wiregrove::headers::Tcp;

use super::felt;
use crate::support::*;

const TROUBLE: std::ops::Range<f64> = 20.0..45.0;

/// At the server. `sends` gives each segment's time and length, and whether it vanishes and is sent again in halves.
fn rules(queue_s: f64, sends: impl Iterator<Item = (f64, u32, bool)>) -> Vec<&'static str> {
    let (mut game, mut next) = (Match::new(1), 1);
    let (down, up) = ([server(), player(1)], [player(1), server()]);
    game.tcp(0.0, up, [0, 0], Tcp::SYN, &[])
        .tcp(0.001, down, [0, 1], Tcp::SYN | Tcp::ACK, &[])
        .tcp(0.03, up, [1, 1], Tcp::ACK, &[]);
    let mut answers = Vec::new();
    for (mut time, len, vanishes) in sends {
        let round_trip = 0.03
            + if TROUBLE.contains(&time) {
                queue_s
            } else {
                0.0
            };
        game.tcp(time, down, [next, 1], Tcp::ACK, &vec![7; len as usize]);
        if vanishes {
            time += 0.04;
            for start in [next, next + len / 2] {
                game.tcp(time, down, [start, 1], Tcp::ACK, &vec![7; len as usize / 2]);
            }
        }
        next += len;
        answers.push((time + round_trip, next));
    }
    let mut latest = 0.0_f64;
    for ((time, acknowledged), number) in answers.into_iter().zip(0..) {
        latest = time.max(latest + 0.001);
        game.tcp(
            latest,
            up,
            [1 + 20 * number, acknowledged],
            Tcp::ACK,
            &[3; 20],
        );
    }
    felt(&game.json())
}

#[test]
fn a_slower_pace_is_a_tick_drop_only_without_a_queue() {
    let next = |time: &f64| Some(time + if TROUBLE.contains(time) { 0.078 } else { 0.05 });
    let times = std::iter::successors(Some(0.1), next).take_while(|&it| it < 65.0);
    let drops =
        |queue_s| rules(queue_s, times.clone().map(|it| (it, 300, false))).contains(&"tick-drop");
    assert_eq!([0.0, 0.3].map(drops), [true, false]);
}

#[test]
fn the_loss_of_large_segments_is_blamed_on_their_size_only_without_a_queue() {
    let sends = (2..1300).map(|tick| {
        let time = f64::from(tick) / 20.0;
        let is_large = tick % 10 == 0 && TROUBLE.contains(&time);
        (time, if is_large { 1400 } else { 300 }, is_large)
    });
    let blames = |queue_s| rules(queue_s, sends.clone()).contains(&"size-dependent-loss");
    assert_eq!([0.0, 0.3].map(blames), [true, false]);
}
