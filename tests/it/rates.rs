//! Means and peaks, against arithmetic and against a slow count.

use wiregrove::metrics::series::Plan;
use wiregrove::metrics::{Direction, Layer};
use wiregrove::units::{SECOND, TimeRange};

use crate::support::*;

#[test]
fn a_late_player_is_not_reported_at_half_rate() {
    let mut game = Match::clean(1);
    game.stream(player(3), server(), 10.0, 20.0..30.05, |_, random| noise(random, 97..98));
    let report = game.json();
    // 101 packets of 125 IP bytes, over 10 s.
    assert_near(&host(&report, ".13")["out"]["kbit_s"], 10.1, 0.0);
    assert_near(&host(&report, ".13")["out"]["peak_kbit_s"], 10.0, 0.0);
    assert_eq!(link(&report, ".13", ".1")["payload_bytes"], 101 * 97);
}

#[test]
fn a_burst_across_a_second_boundary_is_one_peak() {
    let mut game = Match::new(1);
    game.udp(0.0, player(1), server(), &[0; 97])
        .stream(player(1), server(), 100.0, 4.9..5.1, |_, random| noise(random, 97..98));
    assert_near(&link(&game.json(), ".11", ".1")["peak_kbit_s"], 20.0, 0.0);
}

#[test]
fn peaks_equal_a_slow_count_in_any_range() {
    for seed in 0..8 {
        let mut game = Match::new(seed);
        for _ in 0..400 {
            let (time, from, payload) =
                (f64::from(game.random.u8(..200)) / 20.0, game.random.u8(1..4), noise(&mut game.random, 1..900));
            game.udp(time, player(from), server(), &payload);
        }
        game.udp(0.0, player(1), server(), &[1]);
        let range = TimeRange::from_seconds(game.random.f64() * 4.0, 5.0 + game.random.f64() * 4.0);
        let inside: Vec<_> = game.frames.iter().filter(|(time, _)| range.contains(*time)).collect();
        let second_to = |end| {
            inside
                .iter()
                .filter(|(time, _)| *time <= end && *time > end - SECOND)
                .map(|(_, frame)| frame.len() - 14)
                .sum::<usize>()
        };
        let expected = inside.iter().map(|(time, _)| second_to(*time)).max().unwrap() as f64 / 125.0;

        let analysis = analyse(&game.pcap(), "").study.measure(Some(range), None);
        let host = analysis.game().host_called("10.0.0.1").unwrap();
        assert_eq!(analysis.rates.host(host, Direction::In).peak_kbit_s(), expected);
        assert_eq!(analysis.rates.host(host, Direction::In).packets, inside.len() as u64);
        // However few its columns, the graph reaches the same peak.
        let analysis = analysis.study.measure(None, None);
        let line = Plan::bandwidth(analysis.range, 3).of_links(analysis.scope(), Layer::Ip, 1, &[Some(0); 3]).remove(0);
        assert_eq!(
            line.iter().map(|point| point[1]).fold(0.0, f64::max),
            analysis.rates.host(host, Direction::In).peak_kbit_s()
        );
    }
}

#[test]
fn the_thread_count_changes_no_byte() {
    let desk = Desk::new();
    desk.run("model generate teeworlds --players 40 --seconds 90 -o many.pcap");
    let report = |threads| {
        desk.command("report many.pcap --format json").env("RAYON_NUM_THREADS", threads).output().unwrap().stdout
    };
    let alone = report("1");
    assert!(alone.len() > 10_000 && alone == report("3"));
}

#[test]
fn preparing_for_ranges_changes_no_figure() {
    let (plain, prepared, mut random) =
        (recorded("enet_loss_delay.pcap"), recorded("enet_loss_delay.pcap"), fastrand::Rng::with_seed(1));
    prepared.study.prepare_for_ranges();
    for _ in 0..12 {
        let range = TimeRange::from_seconds(random.f64() * 30.0, 30.0 + random.f64() * 40.0);
        let [plain, prepared] = [&plain, &prepared].map(|analysis| analysis.study.measure(Some(range), None).rates);
        assert_eq!(format!("{:?}", (&plain.links, &plain.hosts)), format!("{:?}", (&prepared.links, &prepared.hosts)));
    }
}
