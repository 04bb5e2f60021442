//! One match, written in every format and on every kind of link, gives the same figures.

use std::io::Write;

use serde_json::Value;
use wiregrove::base::units::{MILLISECOND, Nanos, SECOND};
use wiregrove::formats::{CaptureSource, LinkType};
use wiregrove::headers::wire::{EPOCH, udp_frame};

use crate::support::*;

type Frames = [(Nanos, Vec<u8>)];

/// On whole milliseconds, which is all that some formats hold.
pub(crate) fn short_match(seed: u64) -> Vec<(Nanos, Vec<u8>)> {
    let mut game = Match::new(seed);
    for number in 1..=game.random.u8(1..4) {
        let start = f64::from(number) * 0.2 + game.random.f64() / 10.0;
        game.plays(player(number), server(), start..8.0);
    }
    game.sorted()
        .into_iter()
        .map(|(time, frame)| (time - time % MILLISECOND, frame))
        .collect()
}

/// All that does not depend on the link layer.
pub(crate) fn figures(report: &Value) -> Vec<Value> {
    let keys = [
        "from",
        "to",
        "class",
        "packets",
        "ip_bytes",
        "payload_bytes",
        "pkt_s",
        "kbit_s",
        "peak_kbit_s",
        "tick_hz",
    ];
    let links = list(&report["links"])
        .iter()
        .flat_map(|link| keys.map(|key| link[key].clone()));
    links
        .chain(
            list(&report["hosts"])
                .iter()
                .map(|host| host["name"].clone()),
        )
        .collect()
}

pub(crate) fn plain(frames: &Frames) -> Vec<u8> {
    pcapng(LinkType::ETHERNET, frames, usize::MAX)
}

fn records(frames: &Frames, record: impl Fn(Nanos, &[u8]) -> Vec<u8>) -> Vec<u8> {
    frames
        .iter()
        .flat_map(|(time, frame)| record(*time, frame))
        .collect()
}

fn pcap(frames: &Frames, magic: u32, word: fn(u32) -> [u8; 4]) -> Vec<u8> {
    let (tick, extra) = (
        if magic == 0xa1b2_3c4d { 1 } else { 1000 },
        if magic == 0xa1b2_cd34 { 8 } else { 0 },
    );
    let record = |time: Nanos, frame: &[u8]| {
        let head = [
            ((EPOCH + time) / SECOND) as u32,
            (time % SECOND / tick) as u32,
            frame.len() as u32,
            frame.len() as u32,
        ];
        [&head.map(word).concat(), &[0; 8][..extra], frame].concat()
    };
    [
        [magic, 0x0004_0002, 0, 0, 65_535, 1].map(word).concat(),
        records(frames, record),
    ]
    .concat()
}

/// The first of May 2020, at noon plus the time.
fn commview_time(time: Nanos) -> Vec<u8> {
    [
        &2020_u16.to_le_bytes()[..],
        &[5, 1, 12, 0, (time / SECOND) as u8],
        &((time % SECOND / 1000) as u32).to_le_bytes(),
    ]
    .concat()
}

fn ncf(frames: &Frames, flags: u8) -> Vec<u8> {
    records(frames, |time, frame| {
        let mut packer = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        packer.write_all(frame).unwrap();
        let body = if flags & 0x40 != 0 {
            packer.finish().unwrap()
        } else {
            frame.to_vec()
        };
        let lengths = [body.len(), frame.len()]
            .map(|len| (len as u16).to_le_bytes())
            .concat();
        [
            lengths,
            vec![0],
            commview_time(time),
            vec![flags, 0, 0, 0, 0, 0, 0, 0],
            body,
        ]
        .concat()
    })
}

fn ncfx(frames: &Frames, is_wifi: bool) -> Vec<u8> {
    records(frames, |time, frame| {
        let radio = if is_wifi {
            [&[20][..], &[0; 19]].concat()
        } else {
            Vec::new()
        };
        let len = (20 + radio.len() + frame.len()) as u32;
        [
            &len.to_le_bytes()[..],
            &commview_time(time),
            &[is_wifi.into(), 0, 0, 0, 0],
            &radio,
            frame,
        ]
        .concat()
    })
}

/// Starts four seconds before midnight.
fn text_log(frames: &Frames) -> Vec<u8> {
    records(frames, |time, frame| {
        let (second, milli) = (
            (86_396 + time / SECOND) % 86_400,
            time % SECOND / MILLISECOND,
        );
        format!(
            "#2{:04X}{:04X}{milli:04X}{:04X}76{}#\r\n",
            second / 60 % 60,
            second / 3600,
            second % 60,
            const_hex::encode_upper(frame)
        )
        .into_bytes()
    })
}

fn netmon(frames: &Frames, [major, minor]: [u8; 2], has_table: bool) -> Vec<u8> {
    let start = [1_u16, 2020, 5, 5, 1, 12, 0, 0, 0]
        .map(u16::to_le_bytes)
        .concat();
    let mut file = [
        if major == 1 { &b"RTSS"[..] } else { b"GMBU" },
        &[minor, major],
        &start,
        &[0; 104],
    ]
    .concat();
    let mut table = Vec::new();
    for (time, frame) in frames {
        table.extend((file.len() as u32).to_le_bytes());
        file.extend(match major {
            1 => [
                &((time / MILLISECOND) as u32).to_le_bytes()[..],
                &[(frame.len() as u16).to_le_bytes(); 2].concat(),
            ]
            .concat(),
            _ => [
                &(time / 1000).to_le_bytes()[..],
                &[(frame.len() as u32).to_le_bytes(); 2].concat(),
            ]
            .concat(),
        });
        let trailer = [&[1][..], &[0; 14]].concat();
        file.extend(
            [
                frame,
                &trailer[..if major == 1 {
                    0
                } else {
                    [0, 2, 6, 15][usize::from(minor)]
                }],
            ]
            .concat(),
        );
    }
    if has_table {
        let place = [file.len(), table.len()]
            .map(|number| (number as u32).to_le_bytes())
            .concat();
        file[24..32].copy_from_slice(&place);
        file.extend(table);
    }
    file
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

pub(crate) fn lz4(bytes: &[u8]) -> Vec<u8> {
    let mut packer = lz4_flex::frame::FrameEncoder::new(Vec::new());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

pub(crate) fn zstd(bytes: &[u8]) -> Vec<u8> {
    ruzstd::encoding::compress_to_vec(bytes, ruzstd::encoding::CompressionLevel::Fastest)
}

pub(crate) fn rewrapped(
    frames: &Frames,
    wrap: impl Fn(&[u8], &[u8]) -> Vec<u8>,
) -> Vec<(Nanos, Vec<u8>)> {
    frames
        .iter()
        .map(|(time, frame)| (*time, wrap(frame, &frame[14..])))
        .collect()
}

pub(crate) fn wifi(_: &[u8], ip: &[u8]) -> Vec<u8> {
    [
        &[0x08, 0x01][..],
        &[2; 22],
        &[0xaa, 0xaa, 3, 0, 0, 0, 8, 0],
        ip,
    ]
    .concat()
}

pub(crate) fn every_format(frames: &Frames) -> Vec<(&'static str, Vec<u8>)> {
    let half = plain(frames).len() / 2;
    let in_two = |pack: fn(&[u8]) -> Vec<u8>| {
        [pack(&plain(frames)[..half]), pack(&plain(frames)[half..])].concat()
    };
    let utf16 = [0xff, 0xfe]
        .into_iter()
        .chain(text_log(frames).into_iter().flat_map(|byte| [byte, 0]))
        .collect();
    vec![
        ("pcap", pcap(frames, 0xa1b2_c3d4, u32::to_le_bytes)),
        ("pcap", pcap(frames, 0xa1b2_3c4d, u32::to_be_bytes)),
        ("pcap", pcap(frames, 0xa1b2_cd34, u32::to_le_bytes)),
        (
            "pcapng",
            [
                plain(&frames[..frames.len() / 2]),
                plain(&frames[frames.len() / 2..]),
            ]
            .concat(),
        ),
        ("ncf", ncf(frames, 0)),
        ("ncf", ncf(frames, 0x40)),
        ("ncf", ncf(&rewrapped(frames, wifi), 1)),
        ("ncfx", ncfx(frames, false)),
        ("ncfx", ncfx(&rewrapped(frames, wifi), true)),
        ("commview-log", text_log(frames)),
        ("commview-log", utf16),
        ("netmon", netmon(frames, [1, 1], true)),
        ("netmon", netmon(frames, [2, 0], true)),
        ("netmon", netmon(frames, [2, 1], true)),
        ("netmon", netmon(frames, [2, 2], true)),
        ("netmon", netmon(frames, [2, 3], true)),
        ("netmon", netmon(frames, [2, 3], false)),
        ("ncf", gzip(&ncf(frames, 0))),
        ("pcapng", in_two(gzip)),
        ("pcapng", in_two(lz4)),
        ("pcapng", in_two(zstd)),
    ]
}

#[test]
fn every_format_gives_the_same_figures() {
    for seed in 0..3 {
        let frames = short_match(seed);
        let expected = json(&plain(&frames), "");
        let bytes: u64 = list(&expected["links"])
            .iter()
            .map(|link| link["ip_bytes"].as_u64().unwrap())
            .sum();
        assert_eq!(
            bytes as usize,
            frames
                .iter()
                .map(|(_, frame)| frame.len() - 14)
                .sum::<usize>()
        );
        for (position, (format, file)) in every_format(&frames).into_iter().enumerate() {
            let analysis = analyse(&file, "");
            assert_eq!(
                (analysis.capture().format, figures(&json_of(&analysis))),
                (format, figures(&expected)),
                "file {position}"
            );
            assert!(
                frames[7].1.ends_with(
                    analysis
                        .capture()
                        .payloads(&[analysis.scope().packets().nth(7).unwrap()])
                        .get(0)
                ),
                "file {position}"
            );
        }
    }
}

#[test]
fn every_link_type_and_tunnel_gives_the_same_figures() {
    fn in_udp(port: u16, header: &[u8], inner: &[u8]) -> Vec<u8> {
        let mut frame = Vec::new();
        udp_frame(
            &mut frame,
            0,
            at("172.16.0.1:999"),
            ([172, 16, 0, 2], port).into(),
            &[header, inner].concat(),
        )
        .unwrap();
        frame
    }
    fn in_gre(header: &[u8], inner: &[u8]) -> Vec<u8> {
        let mut frame = in_udp(1, &[], &[header, inner].concat()[8..]);
        frame[23] = 47;
        [&frame[..34], header, inner].concat()
    }
    type Wrap = fn(&[u8], &[u8]) -> Vec<u8>;
    let links: [(u16, Wrap); 18] = [
        (1, |frame, ip| {
            [&frame[..12], &[0x88, 0xa8, 0, 5, 0x81, 0, 0, 6, 8, 0], ip].concat()
        }),
        (1, |frame, ip| {
            [
                &frame[..12],
                &[0x88, 0x64, 0x11, 0, 0, 1, 0, 0, 0, 0x21],
                ip,
            ]
            .concat()
        }),
        (1, |frame, _| [frame, &[0; 9]].concat()),
        (0, |_, ip| [&[2, 0, 0, 0], ip].concat()),
        (101, |_, ip| ip.to_vec()),
        (113, |_, ip| {
            [&[0, 0, 3, 4, 0, 6][..], &[0; 8], &[8, 0], ip].concat()
        }),
        (276, |_, ip| [&[8, 0][..], &[0; 18], ip].concat()),
        (9, |_, ip| [&[0xff, 3, 0, 0x21], ip].concat()),
        (105, wifi),
        (1, wifi),
        (127, |frame, ip| {
            [vec![0, 0, 8, 0, 0, 0, 0, 0], wifi(frame, ip)].concat()
        }),
        (192, |frame, ip| {
            [vec![0, 0, 8, 0, 105, 0, 0, 0], wifi(frame, ip)].concat()
        }),
        (258, |frame, _| {
            [&[108, 0, 0, 0, 1, 0, 0, 0, 1][..], &[0; 99], frame].concat()
        }),
        (239, |_, ip| {
            [
                &[2, 0, 0, 0][..],
                &(ip.len() as u16 + 4).to_le_bytes(),
                &[9, 0],
                ip,
            ]
            .concat()
        }),
        (1, |frame, _| in_udp(4789, &[8, 0, 0, 0, 0, 0, 1, 0], frame)),
        (1, |frame, _| {
            in_udp(6081, &[0, 0, 0x65, 0x58, 0, 0, 1, 0], frame)
        }),
        (1, |_, ip| in_gre(&[0, 0, 8, 0], ip)),
        (1, |frame, _| {
            in_gre(
                &[0x10, 0, 0x88, 0xbe, 0, 0, 0, 1, 0x10, 0, 0, 1, 0, 0, 0, 0],
                frame,
            )
        }),
    ];
    let frames = short_match(5);
    let expected = figures(&json(&plain(&frames), ""));
    for (position, (link_type, wrap)) in links.into_iter().enumerate() {
        assert_eq!(
            figures(&json(
                &pcapng(LinkType(link_type), &rewrapped(&frames, wrap), usize::MAX),
                ""
            )),
            expected,
            "link {position}"
        );
    }
}

#[test]
fn the_real_commview_line_is_read() {
    let line = "#2002F000C01EA00397600045A4187C3005004261D9F080045000041488700008011229782D7E4F782D7E4E76987697D002D04567E140000E52E008017957879E8BE1F7AF91348B66C42391E221851432E10982C2C400F9D00#";
    let analysis = analyse(line.as_bytes(), "");
    let (capture, link) = (
        analysis.capture(),
        analysis.capture().link(Default::default()),
    );
    assert_eq!(
        capture.epoch.unwrap() % (86_400 * SECOND),
        (12 * 3600 + 47 * 60 + 57) * SECOND + 490 * MILLISECOND
    );
    assert_eq!(
        format!(
            "{} {} {}",
            link.from,
            link.to,
            capture.packet(Default::default()).payload_len()
        ),
        "130.215.228.247:27015 130.215.228.231:27005 37"
    );
}

#[test]
fn ring_buffer_parts_are_one_capture_in_any_order() {
    let frames = short_match(1);
    let parts: Vec<CaptureSource> = frames
        .chunks(70)
        .rev()
        .map(|part| CaptureSource::memory("part", plain(part)))
        .collect();
    assert_eq!(
        figures(&json_of(&open(&parts, "").unwrap())),
        figures(&json(&plain(&frames), ""))
    );
}

#[test]
fn what_cannot_be_decoded_is_noted_and_the_rest_opens() {
    let frames = short_match(1);
    let sealed = rewrapped(&frames[..9], |_, ip| {
        [&[0x08, 0x41][..], &[2; 22], ip].concat()
    });
    let report = json(
        &[
            pcapng(LinkType(220), &frames[..5], 99),
            pcapng(LinkType::WIFI, &sealed, 99),
            plain(&frames),
        ]
        .concat(),
        "",
    );
    let notes = report["capture"]["notes"].to_string();
    assert!(
        notes.contains("5 frames of link type 220")
            && notes.contains("9 frames of encrypted Wi-Fi"),
        "{notes}"
    );
    assert_eq!(figures(&report), figures(&json(&plain(&frames), "")));
}

#[test]
fn a_damaged_length_costs_one_packet() {
    let frames = short_match(1);
    for claimed in [0xf000_0000_u32, 200_000, 5000] {
        let mut file = pcap(&frames, 0xa1b2_c3d4, u32::to_le_bytes);
        file[32..36].copy_from_slice(&claimed.to_le_bytes());
        let report = json(&file, "");
        assert_eq!(
            [
                &report["capture"]["packets"],
                &report["capture"]["lost_bytes"]
            ],
            [frames.len() - 1, 16 + frames[0].1.len()]
        );
    }
}

#[test]
fn every_format_is_read_on_past_damage() {
    let frames = short_match(1);
    for (name, file) in every_format(&frames)
        .into_iter()
        .filter(|(_, file)| file.len() > frames.len() * 150)
    {
        for fill in [0, 0xa5] {
            let mut damaged = file.clone();
            let page = file.len() / 3..file.len() / 3 + 4096;
            damaged[page].fill(fill);
            let analysis = match open(&[CaptureSource::memory("match", damaged)], "") {
                // Nothing comes out of an archive whose first block is damaged.
                Err(error) if error.to_string().contains("does not unpack") => continue,
                outcome => outcome.unwrap(),
            };
            let report = json_of(&analysis);
            // A frame has 102 bytes or more, so a page holds parts of 42 at most.
            let is_archive = analysis.capture().files[0].corruption.is_some();
            assert!(
                is_archive
                    || report["capture"]["packets"].as_u64() >= Some(frames.len() as u64 - 42),
                "{name}, {fill}"
            );
            assert!(has_note(&report, "damaged"), "{name}, {fill}");
            assert!(
                report["verdict"] == "inconclusive" || 4096 * 100 < file.len(),
                "{name}, {fill}"
            );
        }
    }
}

#[test]
fn damage_anywhere_gives_a_result_or_a_message() {
    let (mut random, mut outcomes) = (fastrand::Rng::with_seed(9), [0; 2]);
    for (_, file) in every_format(&short_match(2)[..40]) {
        for _ in 0..25 {
            let mut file = file[..random.usize(1..=file.len() * 2).min(file.len())].to_vec();
            for _ in 0..random.usize(1..6) {
                let reach = if random.bool() {
                    file.len().min(160)
                } else {
                    file.len()
                };
                file[random.usize(..reach)] = [0, 0xff, 0x80, random.u8(..)][random.usize(..4)];
            }
            outcomes[usize::from(
                open(&[CaptureSource::memory("match", file)], "")
                    .map(|it| json_of(&it))
                    .is_ok(),
            )] += 1;
        }
    }
    assert!(outcomes[0] > 20 && outcomes[1] > 200, "{outcomes:?}");
}

/// Writes the fuzzer's first inputs: see tests/fuzz/run.
#[test]
#[ignore]
fn write_fuzz_seeds() {
    let folder = in_project("tests/fuzz/corpus/capture");
    std::fs::create_dir_all(&folder).unwrap();
    for (position, (_, file)) in every_format(&short_match(2)[..6]).into_iter().enumerate() {
        std::fs::write(folder.join(format!("seed-{position}")), file).unwrap();
    }
}
