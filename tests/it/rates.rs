//! Means and peaks, against arithmetic and against a slow count.

use wiregrove::base::units::{SECOND, TimeRange};
use wiregrove::metrics::series::SeriesSpec;
use wiregrove::metrics::{Direction, Layer};

use crate::support::*;

#[test]
fn a_late_player_is_not_reported_at_half_rate() {
    let mut game = Match::clean(1);
    game.stream(player(3), server(), 10.0, 20.0..30.05, |_, random| {
        noise(random, 97..98)
    });
    let report = game.json();
    // 101 packets of 125 IP bytes, over 10 s.
    assert_near(&host(&report, ".13")["out"]["kbit_s"], 10.1, 0.0);
    assert_near(&host(&report, ".13")["out"]["peak_kbit_s"], 10.0, 0.0);
    assert_eq!(link(&report, ".13", ".1")["payload_bytes"], 101 * 97);
}

#[test]
fn a_burst_across_a_second_boundary_is_one_peak() {
    let mut game = Match::new(1);
    game.udp(0.0, player(1), server(), &[0; 97]).stream(
        player(1),
        server(),
        100.0,
        4.9..5.1,
        |_, random| noise(random, 97..98),
    );
    assert_near(&link(&game.json(), ".11", ".1")["peak_kbit_s"], 20.0, 0.0);
}

#[test]
fn peaks_equal_a_slow_count_in_any_range() {
    for seed in 0..8 {
        let mut game = Match::new(seed);
        for _ in 0..400 {
            let (time, from, payload) = (
                f64::from(game.random.u8(..200)) / 20.0,
                game.random.u8(1..4),
                noise(&mut game.random, 1..900),
            );
            game.udp(time, player(from), server(), &payload);
        }
        game.udp(0.0, player(1), server(), &[1]);
        let range = TimeRange::from_seconds(game.random.f64() * 4.0, 5.0 + game.random.f64() * 4.0);
        let inside: Vec<_> = game
            .frames
            .iter()
            .filter(|(time, _)| range.contains(*time))
            .collect();
        let second_to = |end| {
            inside
                .iter()
                .filter(|(time, _)| *time <= end && *time > end - SECOND)
                .map(|(_, frame)| frame.len() - 14)
                .sum::<usize>()
        };
        let expected = inside
            .iter()
            .map(|(time, _)| second_to(*time))
            .max()
            .unwrap() as f64
            / 125.0;

        let analysis = analyse(&game.pcap(), "").study.measure(Some(range), None);
        let host = analysis.game().host_called("10.0.0.1").unwrap();
        assert_eq!(
            analysis.rates.host(host, Direction::In).peak_kbit_s(),
            expected
        );
        assert_eq!(
            analysis.rates.host(host, Direction::In).packets,
            inside.len() as u64
        );
        // However few its columns, the graph reaches the same peak.
        let analysis = analysis.study.measure(None, None);
        let line = SeriesSpec::bandwidth(analysis.range, 3)
            .of_links(analysis.scope(), Layer::Ip, 1, &[Some(0); 3])
            .remove(0);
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
        desk.command("report many.pcap --format json")
            .env("RAYON_NUM_THREADS", threads)
            .output()
            .unwrap()
            .stdout
    };
    let alone = report("1");
    assert!(alone.len() > 10_000 && alone == report("3"));
}

#[test]
fn peaks_in_any_range_equal_a_plain_count() {
    let (analysis, mut random) = (
        recorded("enet_loss_delay.pcap"),
        fastrand::Rng::with_seed(1),
    );
    for _ in 0..6 {
        let range = TimeRange::from_seconds(random.f64() * 30.0 - 5.0, 30.0 + random.f64() * 40.0);
        let part = analysis.study.measure(Some(range), None);
        for host in part.hosts() {
            let mut sent: Vec<_> = part
                .game()
                .links_from(host)
                .iter()
                .flat_map(|&link| part.capture().packets_of(link).iter())
                .filter(|packet| range.contains(packet.time))
                .collect();
            sent.sort_by_key(|packet| packet.time);
            let second = |end: usize| {
                sent[..=end]
                    .iter()
                    .rev()
                    .take_while(|old| old.time > sent[end].time - 1_000_000_000)
                    .map(|old| old.ip_len())
                    .sum::<u32>()
            };
            let peak = (0..sent.len()).map(second).max().unwrap();
            let traffic = part.rates.host(host, wiregrove::metrics::Direction::Out);
            assert_eq!(
                (traffic.packets, traffic.peak_kbit_s()),
                (sent.len() as u64, f64::from(peak) / 125.0)
            );
        }
    }
}

#[test]
fn the_report_is_the_same_however_the_bytes_arrive() {
    use std::io::Write;
    use std::process::Stdio;
    let (desk, mut random) = (Desk::new(), fastrand::Rng::with_seed(2));
    let file = std::fs::read(recording("enet_loss_delay.pcap")).unwrap();
    let mut report = |threads: &str, longest_piece: usize| {
        let mut command = desk.command("report - --format json");
        let mut child = command
            .env("RAYON_NUM_THREADS", threads)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (mut input, mut rest) = (child.stdin.take().unwrap(), &file[..]);
        while let Some(piece) = rest
            .split_off(..random.usize(1..=longest_piece).min(rest.len()))
            .filter(|piece| !piece.is_empty())
        {
            input.write_all(piece).unwrap();
        }
        drop(input);
        child.wait_with_output().unwrap().stdout
    };
    let whole = report("2", usize::MAX);
    assert!(whole.len() > 10_000 && whole == report("1", 9) && whole == report("7", 5000));
}

#[test]
fn frames_in_any_disorder_give_the_same_figures() {
    let mut game = Match::new(1);
    for number in 1..=40 {
        game.plays(player(number), server(), f64::from(number) * 0.0013..12.0);
    }
    let (sorted, mut random) = (game.sorted(), fastrand::Rng::with_seed(3));
    let figures = |frames: &[_]| crate::formats::figures(&json(&crate::formats::plain(frames), ""));
    let expected = figures(&sorted);
    // Within a batch, across a few, and over the whole file.
    for reach in [50, 5000, sorted.len()] {
        let mut frames = sorted.clone();
        frames[7..]
            .chunks_mut(reach)
            .for_each(|chunk| random.shuffle(chunk));
        assert!(figures(&frames) == expected, "{reach}");
    }
}

#[test]
fn jitter_packets_per_tick_and_headroom_are_as_worked_out() {
    let mut game = Match::new(1);
    game.stream(player(1), server(), 10.0, 0.0..30.0, |_, random| {
        noise(random, 97..98)
    });
    for tick in 0..600 {
        // Every gap is 2 ms off 50 ms.
        let time = 0.01 + f64::from(tick) / 20.0 + f64::from(tick % 2) * 0.002;
        game.udp(time, server(), player(1), &[1; 200]).udp(
            time + 0.0001,
            server(),
            player(1),
            &[2; 200],
        );
    }
    let report = json(&game.pcap(), "[budget]\nplayer_up = 25");
    assert_near(&link(&report, ".1", ".11")["jitter_ms"], 2.0, 3.0);
    assert_near(&link(&report, ".1", ".11")["packets_per_tick"], 2.0, 0.1);
    assert_near(
        &host(&report, ".11")["out"]["headroom_kbit_s"],
        25.0 - 10.0,
        0.1,
    );
}

#[test]
fn the_start_of_a_file_alone_is_never_a_pass() {
    use wiregrove::ingest::{LoadOptions, load};
    let (file, progress) = (Match::clean(1).pcap(), Default::default());
    let options = LoadOptions {
        first_bytes: Some(file.len() as u64 / 2),
        ..Default::default()
    };
    let capture = load(
        &[wiregrove::formats::CaptureSource::memory("match", file)],
        &options,
        &progress,
    )
    .unwrap();
    let study =
        wiregrove::analysis::Study::of(capture, wiregrove::profile::Profile::default(), &progress)
            .unwrap();
    let report = json_of(&study.analyse(None, "", &progress).unwrap());
    assert_near(&report["capture"]["duration_s"], 20.0, 2.0);
    assert!(report["verdict"] == "inconclusive" && !has_note(&report, "truncated"));
}
