//! Files as ordinary tools write them.

use std::process::Stdio;

use wiregrove::formats::{CaptureSource, LinkType};

use crate::formats::{figures, gzip, lz4, plain, rewrapped, short_match, wifi, zstd};
use crate::support::*;

#[test]
fn skippable_frames_are_skipped() {
    let file = plain(&short_match(1));
    let skippable = [0x50, 0x2a, 0x4d, 0x18, 3, 0, 0, 0, 1, 2, 3];
    let (first, second) = file.split_at(file.len() / 2);
    for pack in [zstd, lz4] {
        let packed = [
            &skippable[..],
            &pack(first),
            &skippable,
            &pack(second),
            &skippable,
        ]
        .concat();
        let report = json(&packed, "");
        assert!(figures(&report) == figures(&json(&file, "")) && !has_note(&report, "truncated"));
    }
}

#[test]
fn raw_ip_under_an_ethernet_label_is_read() {
    let frames = short_match(1);
    assert_eq!(
        figures(&json(&plain(&rewrapped(&frames, |_, ip| ip.to_vec())), "")),
        figures(&json(&plain(&frames), ""))
    );
}

#[test]
fn wifi_retries_count_once_and_aggregates_in_full() {
    let frames = short_match(1);
    let mut retried = Vec::new();
    for (number, (time, mut frame)) in rewrapped(&frames, wifi).into_iter().enumerate() {
        frame[22..24].copy_from_slice(&((number as u16) << 4).to_le_bytes());
        retried.push((time, frame.clone()));
        frame[1] |= 0x08;
        retried.extend((number % 5 == 0).then_some((time + 5_000_000, frame)));
    }
    assert_eq!(
        figures(&json(&pcapng(LinkType::WIFI, &retried, usize::MAX), "")),
        figures(&json(&plain(&frames), ""))
    );

    let subframe = |ip: &[u8]| {
        [
            &[2; 12][..],
            &(ip.len() as u16 + 8).to_be_bytes(),
            &[0xaa, 0xaa, 3, 0, 0, 0, 8, 0],
            ip,
        ]
        .concat()
    };
    let aggregates: Vec<_> = frames
        .chunks_exact(2)
        .map(|pair| {
            let mut first = subframe(&pair[0].1[14..]);
            first.resize(first.len().next_multiple_of(4), 0);
            (
                pair[1].0,
                [
                    &[0x88, 0x01][..],
                    &[2; 22],
                    &[0x80, 0],
                    &first,
                    &subframe(&pair[1].1[14..]),
                ]
                .concat(),
            )
        })
        .collect();
    let report = json(&pcapng(LinkType::WIFI, &aggregates, usize::MAX), "");
    assert_eq!(
        list(&report["links"])
            .iter()
            .filter_map(|link| link["packets"].as_u64())
            .sum::<u64>(),
        2 * aggregates.len() as u64
    );
}

#[test]
fn udp_super_frames_are_not_blamed_for_their_size() {
    let mut game = Match::new(1);
    game.stream(player(1), server(), 15.0, 0.0..20.0, |_, random| {
        noise(random, 60..80)
    });
    game.stream(server(), player(1), 15.0, 0.03..20.0, |_, random| {
        noise(random, 3600..3601)
    });
    let report = game.json();
    assert!(has_note(&report, "offload") && findings(&report, "large-payloads").is_empty());
    assert_eq!(link(&report, ".1", ".11")["packets"], 900);
}

#[test]
fn a_note_says_when_most_frames_are_not_ip() {
    let frames = short_match(1);
    let foreign = rewrapped(&frames, |frame, _| {
        [&frame[..12], &[0x88, 0xb5], &[7; 50]].concat()
    });
    assert!(has_note(
        &json(&plain(&[&frames[..9], &foreign[9..]].concat()), ""),
        "undecoded"
    ));
}

#[test]
fn more_parts_than_open_files_with_an_empty_one_are_one_capture() {
    let (desk, frames) = (Desk::new(), Match::clean(1).sorted());
    let parts = frames.chunks(2).map(plain).chain([Vec::new()]);
    let sources: Vec<CaptureSource> = parts
        .enumerate()
        .map(|(number, part)| {
            let name = format!("{number}.pcapng");
            desk.put(&name, if number % 50 == 1 { gzip(&part) } else { part });
            CaptureSource::Path(desk.path(&name))
        })
        .collect();
    assert!(sources.len() > 1100);
    assert_eq!(
        figures(&json_of(&open(&sources, "").unwrap())),
        figures(&json(&plain(&frames), ""))
    );
}

#[test]
fn a_baseline_may_be_gzipped_or_piped() {
    let desk = Desk::with_match();
    desk.run("report match.pcapng -o base.json");
    desk.put("base.json.gz", gzip(&desk.get("base.json")));
    assert_eq!(
        desk.run("compare base.json.gz match.pcapng --max-increase 1")
            .status,
        0
    );
    let baseline = std::fs::File::open(desk.path("base.json")).unwrap();
    let mut piped = desk.command("compare - match.pcapng --max-increase 1");
    assert!(
        piped
            .stdin(baseline)
            .stdout(Stdio::null())
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn what_cannot_be_meant_is_refused() {
    let desk = Desk::with_match();
    desk.put("empty.toml", "\n");
    desk.run("report match.pcapng --profile empty.toml")
        .assert_refused("empty");
    desk.run("report match.pcapng -o report.pdf")
        .assert_refused(".pdf");
}

#[test]
#[cfg(unix)]
fn a_failing_temporary_folder_is_named() {
    let desk = Desk::new();
    desk.put("match.gz", gzip(&Match::clean(1).pcap()));
    let output = desk
        .command("report match.gz")
        .env("TMPDIR", desk.path("missing"))
        .output()
        .unwrap();
    assert!(
        output.status.code() == Some(2)
            && String::from_utf8(output.stderr)
                .unwrap()
                .contains("missing")
    );
}

#[test]
fn an_ns2_trace_may_have_a_header_row_and_tabs() {
    let desk = Desk::new();
    let generated = |trace: &str| {
        desk.put("trace.txt", trace);
        let outcome = desk.run("model generate trace.txt -o out.pcapng");
        assert_eq!(outcome.status, 0, "{}", outcome.err);
        let file = desk.get("out.pcapng");
        std::fs::remove_file(desk.path("out.pcapng")).unwrap();
        file
    };
    assert!(
        generated("size\tgap\r\n100\t0.05\r\n120\t0.04\r\n") == generated("100 0.05\n120 0.04\n")
    );
}

#[test]
fn paths_may_hold_spaces_and_other_scripts() {
    let desk = Desk::new();
    std::fs::create_dir(desk.path("夜間 тест")).unwrap();
    desk.put("夜間 тест/é 1.pcapng", Match::clean(1).pcap());
    let [capture, report] = ["夜間 тест/é 1.pcapng", "夜間 тест/ü 2.json"]
        .map(|name| desk.path(name).display().to_string());
    for _ in ["written", "replaced"] {
        assert_eq!(
            desk.run_with("report", &[&capture, "-o", &report]).status,
            0
        );
    }
    assert!(desk.text("夜間 тест/ü 2.json").contains("é 1.pcapng"));
}

#[cfg(windows)]
#[test]
fn files_that_another_program_holds_are_read_and_never_half_replaced() {
    use std::os::windows::fs::OpenOptionsExt;
    const OTHERS_MAY_ONLY_READ: u32 = 1;
    let desk = Desk::with_match();
    desk.put("report.csv", "last night's");
    let hold = |name: &str| {
        std::fs::File::options()
            .append(true)
            .share_mode(OTHERS_MAY_ONLY_READ)
            .open(desk.path(name))
            .unwrap()
    };
    let _held = [hold("match.pcapng"), hold("report.csv")];
    assert!(desk.run("report *.pcapng").out.starts_with("PASS"));
    assert_eq!(desk.run("report match.pcapng -o NUL").status, 0);
    desk.run("report match.pcapng -o report.csv")
        .assert_refused("another program may have it open");
    assert_eq!(
        (
            &desk.text("report.csv")[..],
            std::fs::read_dir(desk.path("")).unwrap().count()
        ),
        ("last night's", 2)
    );
}
