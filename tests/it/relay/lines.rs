//! What a line does to datagrams, on a clock of the test's own.

use wiregrove::base::units::{MILLISECOND, Nanos, SECOND};
use wiregrove::formats::{DropCause, Way};
use wiregrove::relay::Setting::{self, *};
use wiregrove::relay::{Conditions, Line, Outgoing, Schedule};

use crate::support::*;

pub(super) fn conditions(settings: &[(Setting, f64)]) -> Conditions {
    settings
        .iter()
        .fold(Conditions::default(), |all, &(setting, value)| {
            all.with(setting, value)
        })
}

/// Offers 100-byte datagrams 10 ms apart. Returns what left in order, and what was dropped.
fn run(
    settings: &[(Setting, f64)],
    seed: u64,
    count: i64,
) -> (Vec<Outgoing<i64>>, Vec<(i64, DropCause)>) {
    let (mut line, mut left, mut dropped) = (
        Line::new(conditions(settings), seed, 1, Way::Up),
        Vec::new(),
        Vec::new(),
    );
    for number in 0..count {
        dropped.extend(line.offer(number, 100, number * 10 * MILLISECOND).err());
        left.extend(std::iter::from_fn(|| {
            line.take_due(number * 10 * MILLISECOND)
        }));
    }
    left.extend(std::iter::from_fn(|| line.take_due(Nanos::MAX / 2)));
    (left, dropped)
}

#[test]
fn loss_has_its_share_and_its_bursts() {
    for seed in seeds("LINES", 0..8) {
        let mut random = fastrand::Rng::with_seed(seed);
        let (percent, burst) = (
            f64::from(random.u8(5..40)),
            [1.0, 3.0, 6.0][random.usize(..3)],
        );
        let (left, dropped) = run(&[(Loss, percent), (Burst, burst)], seed, 100_000);
        let runs = dropped.chunk_by(|a, b| b.0 == a.0 + 1).count() as f64;
        assert_eq!(left.len() + dropped.len(), 100_000);
        assert_near(&dropped.len().into(), 1000.0 * percent, 12.0);
        assert_near(
            &(dropped.len() as f64 / runs).into(),
            burst.max(100.0 / (100.0 - percent)),
            10.0,
        );
    }
    assert_eq!(run(&[(Loss, 100.0)], 0, 100).1.len(), 100);
}

#[test]
fn a_seed_fixes_each_datagrams_luck_whatever_else_is_set() {
    let lost = |seed, more: &[(Setting, f64)]| run(&[&[(Loss, 10.0)], more].concat(), seed, 1000).1;
    assert_eq!(
        lost(1, &[]),
        lost(1, &[(JitterMs, 30.0), (Duplicate, 20.0), (RttMs, 100.0)])
    );
    assert_ne!(lost(1, &[]), lost(2, &[]));
}

#[test]
fn jitter_spreads_the_delay_and_keeps_the_order() {
    let left = run(&[(RttMs, 100.0), (JitterMs, 20.0)], 1, 5000).0;
    let delays = || left.iter().map(|it| (it.due - it.offered) / MILLISECOND);
    assert!(left.is_sorted_by_key(|it| it.contents));
    assert_eq!((delays().min(), delays().max()), (Some(30), Some(69)));
}

#[test]
fn a_cap_passes_its_rate_and_its_buffer_bounds_the_queue() {
    // 80 kbit/s are offered for a minute. A datagram takes 20 ms at 40, and 50 of them fill the buffer.
    let (left, dropped) = run(&[(Link, 40.0), (Buffer, 5000.0)], 1, 6000);
    assert!(
        left.windows(2)
            .all(|it| it[1].due - it[0].due == 20 * MILLISECOND)
    );
    assert_eq!(
        left.iter().map(|it| it.queued).max(),
        Some(49 * 20 * MILLISECOND)
    );
    assert!(
        dropped.len().abs_diff(3000 - 50) <= 1 && dropped.iter().all(|it| it.1 == DropCause::Queue)
    );
}

#[test]
fn a_queue_drains_at_once_when_its_cap_is_lifted() {
    let mut line = Line::new(conditions(&[(Link, 1.0)]), 0, 1, Way::Down);
    (0..10).for_each(|it| line.offer(it, 1000, 0).unwrap());
    assert!(line.take_due(SECOND).is_none());
    line.set(Conditions::default(), SECOND);
    assert_eq!(std::iter::from_fn(|| line.take_due(SECOND)).count(), 10);
}

#[test]
fn copies_reordering_the_mtu_and_an_outage() {
    let doubled = run(&[(Duplicate, 10.0)], 1, 20_000).0;
    assert_near(
        &doubled.iter().filter(|it| it.is_copy).count().into(),
        2000.0,
        10.0,
    );
    let shuffled = run(&[(Reorder, 5.0), (RttMs, 80.0)], 1, 20_000).0;
    assert_near(
        &shuffled
            .windows(2)
            .filter(|it| it[1].contents < it[0].contents)
            .count()
            .into(),
        1000.0,
        12.0,
    );
    assert_eq!(shuffled.len(), 20_000);
    assert_eq!(
        [run(&[(Mtu, 100.0)], 1, 1).1, run(&[(Mtu, 99.0)], 1, 1).1],
        [vec![], vec![(0, DropCause::Mtu)]]
    );
    assert_eq!(run(&[(Outage, 1.0)], 1, 1).1, [(0, DropCause::Outage)]);
}

#[test]
fn a_line_holds_a_bounded_amount() {
    let mut line = Line::new(conditions(&[(RttMs, 10_000.0)]), 0, 1, Way::Up);
    assert_eq!(
        (0..10_000)
            .filter(|_| line.offer((), 1024, 0).is_ok())
            .count(),
        4096
    );
}

#[test]
fn a_schedule_is_read_and_each_mistake_has_its_line() {
    let text = "network = 'xbox-average'\n[[players]]\nplayer = 2\ndown = { link = 64 }\n[[steps]]\nat = 5\nseconds = 2.5\noutage = true\n";
    let schedule = Schedule::parse(text).unwrap();
    assert_eq!(
        schedule.words(),
        "xbox-average; 64 kbit/s down for player 2, then an outage"
    );
    assert_eq!(
        (schedule.steps[0].at, schedule.steps[0].length),
        (5 * SECOND, Some(2500 * MILLISECOND))
    );
    for (old, new, message) in [
        (
            "link = 64",
            "lnk = 64",
            "line 4: unknown key `lnk`. Did you mean",
        ),
        ("link = 64", "loss = '5%'", "line 4: `loss` takes a number"),
        ("link = 64", "loss = 101", "from 0 to 100"),
        ("link = 64", "loss = nan", "from 0 to 100"),
        ("average", "avarage", "line 1: there is no network"),
        ("at = 5", "", "needs `at`"),
        ("[[steps]]", "[steps]", "under [[steps]]"),
        ("outage = true", "", "changes nothing"),
        (text, "# nothing", "is empty"),
    ] {
        let error = Schedule::parse(&text.replace(old, new)).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}
