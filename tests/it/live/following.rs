//! The live view under odd clocks and offload, and files that are parts of a ring or only look so.

use std::time::Duration;

use wiregrove::base::units::{DAY, HOUR, MILLISECOND};

use super::*;

/// The server's upload in each second.
fn uploads(frames: &[(Nanos, Vec<u8>)]) -> Vec<f64> {
    let seconds = updates(as_pcap(frames), "")
        .into_iter()
        .flat_map(|it| it.seconds);
    let upload = |hosts: &[wiregrove::live::HostSecond]| {
        hosts
            .iter()
            .find(|it| it.address == "10.0.0.1")
            .map_or(0.0, |it| it.out_kbit_s)
    };
    seconds.map(|second| upload(&second.hosts)).collect()
}

#[test]
fn a_stray_time_or_a_clock_set_back_changes_no_rate() {
    let clean = Match::clean(1).sorted();
    let truth = uploads(&clean);
    for seed in 0..18 {
        let (mut frames, mut random) = (clean.clone(), Rng::with_seed(seed));
        let at = if seed < 2 {
            0
        } else {
            random.usize(10..frames.len() - 10)
        };
        let (len, by) = match seed % 6 {
            0 => (1, DAY),
            1 => (1, -DAY),
            2 => (3, 20 * SECOND),
            3 => (usize::MAX, -HOUR),
            4 => (usize::MAX, -3 * SECOND),
            _ => (usize::MAX, -700 * MILLISECOND),
        };
        frames[at..]
            .iter_mut()
            .take(len)
            .for_each(|frame| frame.0 += by);
        let rates = uploads(&frames);
        // A mended packet may move into the next second: one of thirty.
        let mut pairs = rates.iter().zip(&truth).take(39);
        assert!(
            rates.len() == 40 && pairs.all(|(rate, truth)| (rate / truth - 1.0).abs() < 0.12),
            "seed {seed}: {rates:?}"
        );
    }
}

#[test]
fn a_pause_is_no_stray_time() {
    let mut frames = Match::clean(1).sorted();
    let at = frames.partition_point(|frame| frame.0 < 20 * SECOND);
    frames[at..]
        .iter_mut()
        .for_each(|frame| frame.0 += 30 * SECOND);
    let rates = uploads(&frames);
    assert!(rates.len() == 70 && rates[21..49].iter().all(|&rate| rate == 0.0));
}

#[test]
fn offload_frames_are_split_as_a_files_are() {
    let mut game = Match::new(1);
    game.plays(player(1), server(), 0.0..20.0);
    game.stream(server(), player(1), 5.0, 0.01..20.0, |tick, random| {
        let len = 1000 * (2 + tick as usize % 3);
        noise(random, len..len + 1)
    });
    let live = json_of(&updates(game.pcap(), "").pop().unwrap().analysis);
    // 300 small datagrams, and 100 frames of 2, 3 and 4 in turn.
    assert_eq!(link(&live, ".1", ".11")["packets"], 300 + 299);
    assert_eq!(
        link(&live, ".1", ".11")["ip_bytes"],
        link(&game.json(), ".1", ".11")["ip_bytes"]
    );
}

/// The report on two files, of which the first is watched. The second starts so much later than it should.
fn watch_two(names: [&str; 2], later_by: Nanos) -> (Value, String) {
    let (desk, mut frames) = (Desk::new(), Match::clean(2).sorted());
    frames[1000..]
        .iter_mut()
        .for_each(|frame| frame.0 += later_by);
    desk.put(names[0], as_pcap(&frames[..1000]));
    desk.put(names[1], as_pcap(&frames[1000..]));
    let outcome = desk.run(&format!("watch {} --idle-exit 0.1 -o live.json", names[0]));
    (saved(&desk, "live.json"), outcome.err)
}

#[test]
fn a_next_part_must_continue_the_last_in_time() {
    let all = Match::clean(2).frames.len();
    let summer_time_ends = ["r_00004_20261025025950.pcap", "r_00005_20261025020005.pcap"];
    let dated = ["at-2027-01-02_23-59.pcap", "at-2027-01-03_00-00.pcap"];
    for (names, later_by, packets) in [
        (summer_time_ends, 0, all),
        (summer_time_ends, -DAY, 1000),
        (dated, 0, all),
        (dated, HOUR, 1000),
        (["1798776360", "1798776420"], 0, all),
        (["ring.pcap09", "ring.pcap00"], 0, all),
        (["ring.pcap", "ring.pcap1"], 30 * SECOND, all),
        (["night1", "night2"], DAY, 1000),
        (["night1", "night2"], 30 * SECOND, 1000),
        (["night1", "night2"], -10 * SECOND, 1000),
        (["eth0-1400.pcap", "eth1-1401.pcap"], 0, 1000),
    ] {
        let (report, said) = watch_two(names, later_by);
        assert_eq!(
            report["capture"]["packets"], packets,
            "{names:?}, {later_by}"
        );
        assert_eq!(
            said.contains("is left out"),
            later_by > 0 && packets < all,
            "{names:?}: {said}"
        );
        assert!(list(&report["doubts"]).is_empty());
    }
}

#[test]
fn a_ring_that_runs_ahead_is_read_on_and_is_no_pass() {
    let (report, _) = watch_two(
        ["r_00001_20270102061500.pcap", "r_00003_20270102061520.pcap"],
        5 * SECOND,
    );
    assert_eq!(report["capture"]["packets"], Match::clean(2).frames.len());
    assert_incomplete(&report, "overwritten");

    // tcpdump writes its first part anew, no shorter, before the second has been looked at.
    let (desk, frames) = (Desk::new(), Match::clean(2).sorted());
    desk.put("ring0", as_pcap(&frames[..500]));
    let recording = Recording::start(
        LiveSource::Files(vec![desk.path("ring0")]),
        &desk.path("x.pcapng"),
        None,
    )
    .unwrap();
    eventually(|| recording.status().packets == 500);
    desk.put("ring1", as_pcap(&frames[2000..]));
    let mut first = std::fs::File::options()
        .write(true)
        .open(desk.path("ring0"))
        .unwrap();
    first.write_all(&as_pcap(&frames[1300..2000])).unwrap();
    recording.wait_for_end(Some(Duration::from_secs(1)));
    let report = json(&desk.get("x.pcapng"), "");
    assert_eq!(report["capture"]["packets"], frames.len() - 800);
    assert_incomplete(&report, "overwritten");
}

/// Wine removes no file that is open.
#[cfg(unix)]
#[test]
fn a_dated_part_that_was_packed_away_unread_is_a_gap() {
    for (skipped, verdict) in [(0, "pass"), (900, "inconclusive")] {
        let (desk, frames) = (Desk::new(), Match::clean(2).sorted());
        desk.put("at-1400.pcap", as_pcap(&frames[..600]));
        let feed = LiveSource::Files(vec![desk.path("at-1400.pcap")]);
        let recording = Recording::start(feed, &desk.path("x.pcapng"), None).unwrap();
        eventually(|| recording.status().packets == 600);
        std::fs::remove_file(desk.path("at-1400.pcap")).unwrap();
        desk.put("at-1402.pcap", as_pcap(&frames[600 + skipped..]));
        recording.wait_for_end(Some(Duration::from_secs(1)));
        let report = json(&desk.get("x.pcapng"), "");
        assert!(
            report["verdict"] == verdict && report["capture"]["packets"] == frames.len() - skipped
        );
    }
}

#[test]
fn a_quiet_ring_is_idle() {
    let desk = Desk::new();
    let name = |number: u32| format!("r_{number:05}_20270102061500.pcap");
    desk.put(&name(1), as_pcap(&Match::clean(1).sorted()));
    let mut child = spawn(
        &desk,
        &format!("watch {} --idle-exit 0.5 -o live.json", name(1)),
    );
    let mut number = 1;
    eventually(|| {
        number += 1;
        desk.put(&name(number), as_pcap(&[]));
        // No ring turns faster, and a slow machine must be able to keep up.
        std::thread::sleep(std::time::Duration::from_millis(200));
        child.try_wait().unwrap().is_some()
    });
    assert_eq!(saved(&desk, "live.json")["verdict"], "pass");
}

#[cfg(unix)]
#[test]
fn a_named_pipe_with_no_writer_is_idle() {
    let desk = Desk::new();
    let made = std::process::Command::new("mkfifo")
        .arg(desk.path("pipe"))
        .status();
    assert!(made.unwrap().success());
    assert_eq!(desk.run("watch pipe --idle-exit 0.1").status, 3);
}

#[test]
fn what_goes_wrong_in_the_watcher_is_told() {
    let desk = Desk::new();
    let feed = LiveSource::Pipe(Box::new(Cursor::new(Match::clean(1).pcap())));
    let recording = Recording::start(feed, &desk.path("x.pcapng"), None).unwrap();
    let watch_options = WatchOptions {
        key_logs: vec![desk.path("deleted.log")],
        ..WatchOptions::new("live".to_owned(), Arc::default())
    };
    Watcher::start(&recording, watch_options, drop).finish();
    let notices = recording.status().notices;
    assert!(
        notices.len() == 1 && notices[0].contains("deleted.log"),
        "{notices:?}"
    );
}
