//! What a recording holds, and what it says of itself.

use super::*;

fn names_in(desk: &Desk) -> Vec<String> {
    let entries = desk.path("").read_dir().unwrap();
    let mut names: Vec<String> = entries
        .map(|it| it.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

#[test]
fn the_limit_stops_the_capture_with_all_before_kept() {
    let (desk, frames) = (Desk::new(), Match::clean(5).sorted());
    let path = desk.path("x");
    let mut spool = Spool::new(PartWriter::single(
        std::fs::File::create(&path).unwrap(),
        &path,
    ));
    spool.most_packets = 1000;
    let feed = LiveSource::Pipe(Box::new(Cursor::new(as_pcap(&frames))));
    let ending = Recording::start_into(feed, spool, &path)
        .unwrap()
        .wait_for_end(None)
        .ending;
    assert!(
        matches!(ending, Some(CaptureEnding::Fault(fault)) if fault.contains("kept (1,000 packets)"))
    );
    let report = json(&desk.get("x"), "");
    assert_eq!(report["capture"]["packets"], 1000);
    assert_incomplete(&report, "limit of 1,000 packets");
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_named() {
    let path = std::path::Path::new("/dev/full");
    let file = std::fs::File::options().write(true).open(path).unwrap();
    let outcome = Spool::new(PartWriter::single(file, path)).take(&Match::clean(1).pcap());
    assert_eq!(outcome, Err("the disk is full".to_owned()));
}

#[test]
fn a_recording_that_was_never_ended_is_no_pass() {
    let desk = Desk::new();
    let mut child = spawn(&desk, "watch - -w x.pcapng");
    let file = Match::clean(1).pcap();
    child.stdin.as_mut().unwrap().write_all(&file).unwrap();
    eventually(|| {
        desk.path("x.pcapng")
            .metadata()
            .is_ok_and(|it| it.len() >= file.len() as u64)
    });
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_incomplete(&json(&desk.get("x.pcapng"), ""), "killed");
}

#[test]
fn a_stream_is_read_on_past_damage_and_is_no_pass() {
    let frames = Match::clean(5).sorted();
    let as_pcapng = |frames: &[_]| pcapng(LinkType::ETHERNET, frames, usize::MAX);
    for seed in 0..12 {
        let (desk, mut random) = (Desk::new(), Rng::with_seed(seed));
        let write = |frames: &[_]| {
            if seed % 2 == 0 {
                as_pcap(frames)
            } else {
                as_pcapng(frames)
            }
        };
        let (mut stream, at) = (
            write(&frames),
            write(&frames[..random.usize(50..2000)]).len(),
        );
        let garbage = match seed % 3 {
            0 => b"Connection to server closed.\r\n".to_vec(),
            1 => vec![0; 4096],
            _ => noise(&mut random, 20..300_000),
        };
        stream.splice(at..at, garbage);
        let mut child = spawn(&desk, "watch - --format json -w x.pcapng -o live.json");
        let (mut pipe, piece) = (child.stdin.take().unwrap(), random.usize(500..50_000));
        let writer = std::thread::spawn(move || {
            stream
                .chunks(piece)
                .for_each(|it| pipe.write_all(it).unwrap())
        });
        let (status, lines) = lines(child);
        writer.join().unwrap();
        let report = saved(&desk, "live.json");
        assert_eq!(
            (status, &report["capture"]["packets"]),
            (3, &frames.len().into()),
            "seed {seed}"
        );
        assert_incomplete(&report, "damaged");
        assert_incomplete(lines.last().unwrap(), "damaged");
    }
}

#[test]
fn a_pipe_that_closes_inside_a_packet_is_no_pass() {
    let (desk, file) = (Desk::new(), Match::clean(1).pcap());
    assert_eq!(
        piped(&desk, "-o live.json", &file[..file.len() - 9]).status,
        3
    );
    assert_incomplete(&saved(&desk, "live.json"), "middle of a packet");
}

#[test]
fn packets_are_kept_when_the_report_fails() {
    let (desk, game) = (Desk::new(), Match::clean(1));
    let outcome = piped(&desk, "--filter host==Nobody", &game.pcap());
    let kept = names_in(&desk).pop().unwrap();
    outcome.assert_refused("there is no host `Nobody`");
    assert!(
        kept.starts_with("wiregrove-") && outcome.err.contains(&kept),
        "{}",
        outcome.err
    );
    assert_eq!(
        json(&desk.get(&kept), "")["capture"]["packets"],
        game.frames.len()
    );
}

#[test]
fn secrets_in_a_stream_are_used_and_not_written() {
    let keys = std::fs::read(in_project("tests/encryption/tls13_aes256.keys")).unwrap();
    let capture = in_project("tests/encryption/tls13_aes256.pcap.gz");
    let desk = Desk::new();
    piped(&desk, "-w plain.pcapng", &std::fs::read(capture).unwrap());
    let mut body = [&b"KSLT"[..], &(keys.len() as u32).to_le_bytes(), &keys].concat();
    body.resize(body.len().next_multiple_of(4), 0);
    let len = (body.len() as u32 + 12).to_le_bytes();
    let mut with_secrets = desk.get("plain.pcapng");
    with_secrets.extend([&10_u32.to_le_bytes()[..], &len, &body, &len].concat());
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(&with_secrets).unwrap();

    let opened = json(&with_secrets, "")["links"].clone();
    assert!(opened != json(&desk.get("plain.pcapng"), "")["links"]);
    for (name, stream) in [
        ("a.pcapng", with_secrets),
        ("b.pcapng", packed.finish().unwrap()),
    ] {
        piped(&desk, &format!("-w {name} -o live.json"), &stream);
        assert_eq!(saved(&desk, "live.json")["links"], opened);
        let file = desk.get(name);
        assert!(
            file.starts_with(b"\n\r\r\n") && !String::from_utf8_lossy(&file).contains("_SECRET")
        );
    }
}

#[test]
fn a_ring_keeps_the_newest_minutes_and_each_incident_and_judges_the_whole_night() {
    let (desk, mut game) = (Desk::new(), Match::new(3));
    game.plays(player(1), server(), 0.0..600.0)
        .plays(player(2), server(), 0.2..600.0);
    game.stream(server(), player(2), 30.0, 150.01..162.0, |_, _| {
        vec![7; 972]
    });
    let flags = "--player-down 100 --expect-players 2 --expect-seconds 590";
    let outcome = piped(
        &desk,
        &format!("-w soak.pcapng --ring 2 -o live.json {flags}"),
        &game.pcap(),
    );
    let (live, whole) = (
        saved(&desk, "live.json"),
        desk.run(&format!("report stream --format json {flags}"))
            .json(),
    );
    assert!(
        outcome.status == 1 && findings(&live, "over-budget").len() == 1,
        "{}",
        outcome.err
    );
    for key in [
        "verdict",
        "doubts",
        "play",
        "hosts",
        "links",
        "incidents",
        "phases",
    ] {
        assert_eq!(live[key], whole[key], "{key}");
    }

    let names = names_in(&desk);
    assert!(
        names.len() == 4
            && names[1].starts_with("soak-at-0h02m")
            && outcome.err.contains(&names[1]),
        "{names:?}"
    );
    // Parts are 15 s long, so each end may hold that much more.
    for (name, from, to) in [(&*names[1], 120, 180), ("soak.pcapng", 480, 599)] {
        let analysis = analyse(&desk.get(name), "");
        let start = (analysis.capture().epoch.unwrap() - EPOCH) / SECOND;
        let end = start + analysis.capture().duration / SECOND;
        assert!(
            (from - 20..=from).contains(&start) && (to - 1..to + 20).contains(&end),
            "{name}: {start} to {end}"
        );
        assert_eq!(analysis.capture().gap(), None);
    }
}

#[test]
fn a_stream_with_a_damaged_header_still_gives_a_recording() {
    let (desk, game) = (Desk::new(), Match::clean(1));
    let path = desk.path("live.pcapng");
    let file = std::fs::File::create_new(&path).unwrap();
    let mut spool = Spool::new(PartWriter::single(file, &path));
    let mut stream = game.pcap();
    // The length that ends the section's header.
    stream[24] ^= 0xff;
    spool.take(&stream).unwrap();
    spool.finish();
    assert!(spool.gap().is_some());
    let report = crate::support::json(&desk.get("live.pcapng"), "");
    assert_eq!(report["capture"]["packets"], game.frames.len());
}
