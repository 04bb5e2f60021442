//! The captures that the benchmark reads, made from the project's recordings.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use wiregrove::base::progress::Progress;
use wiregrove::base::units::{MICROSECOND, MILLISECOND, Nanos, SECOND};
use wiregrove::formats::write::Writer;
use wiregrove::formats::{CaptureSource, Files, LinkType};
use wiregrove::headers::wire::{EPOCH, udp_frame};

const RECORDINGS: [&str; 6] = [
    "openarena_clean.pcapng",
    "enet_loss_delay.pcap",
    "teeworlds_clean.pcapng",
    "openarena_voice_at_client1.pcap",
    "websocket_after.pcap",
    "openarena_loss_delay.pcap",
];
const MATCHES_AT_ONCE: usize = 48;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    ServerBox,
    WebSocket,
    Ipv6,
    ShortConnections,
    Soak,
    HundredPlayers,
    Mesh,
    OneLink,
    MillionLinks,
    Shuffled,
    Duplicated,
    EveryPacketFires,
    /// The Ethernet and IPv4 capture at this path, replayed as the main capture's recordings are.
    Replayed(&'static str),
}

type Emit<'a> = &'a mut dyn FnMut(Nanos, &[u8]) -> Result<()>;

/// Made once, and kept under `target`.
pub(crate) fn file(name: &str, shape: Shape, packets: usize) -> Result<PathBuf> {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{packets}-{name}"));
    if path.exists() {
        return Ok(path);
    }
    let draft = path.with_extension("part");
    let mut out = BufWriter::with_capacity(1 << 20, File::create(&draft)?);
    type WriteFrame = Box<dyn FnMut(Nanos, &[u8]) -> Result<()>>;
    let mut write: WriteFrame = match path.extension().and_then(|ending| ending.to_str()) {
        Some("ncf") => Box::new(move |time, frame| Ok(out.write_all(&ncf_record(time, frame))?)),
        Some("txt") => {
            Box::new(move |time, frame| Ok(out.write_all(log_line(time, frame).as_bytes())?))
        }
        _ => {
            let mut writer = Writer::for_path(&path, out)?;
            Box::new(move |time, frame| {
                Ok(writer.frame(EPOCH + time, LinkType::ETHERNET, frame, frame.len() as u32)?)
            })
        }
    };
    let mut random = fastrand::Rng::with_seed(1);
    match shape {
        Shape::ServerBox => server_box(packets, &mut write),
        Shape::WebSocket => replay(
            &["websocket_after.pcap", "websocket_before.pcap"],
            MATCHES_AT_ONCE,
            None,
            packets,
            &mut write,
        ),
        Shape::Replayed(path) => replay(&[path], MATCHES_AT_ONCE, None, packets, &mut write),
        Shape::Ipv6 => server_box(packets, &mut |time, frame| write(time, &as_ipv6(frame))),
        Shape::ShortConnections => replay(
            &RECORDINGS,
            MATCHES_AT_ONCE,
            Some(6 * SECOND),
            packets,
            &mut write,
        ),
        Shape::Soak => ticking(
            &star(2),
            86_400 * SECOND / (packets as Nanos / 4),
            packets,
            &mut write,
        ),
        Shape::HundredPlayers => ticking(&star(100), SECOND / 30, packets, &mut write),
        Shape::Mesh => {
            let pairs: Vec<_> = (0..64)
                .flat_map(|a| {
                    (0..64)
                        .filter(move |&b| b != a)
                        .map(move |b| [player(a), player(b)])
                })
                .collect();
            ticking(&pairs, SECOND / 20, packets, &mut write)
        }
        Shape::Duplicated => server_box(packets / 2, &mut |time, frame| {
            write(time, frame).and(write(time + MICROSECOND, frame))
        }),
        // The whole file's times in random order, which leaves no locality to the sort or to the reads after it.
        Shape::Shuffled => {
            let mut frames = Vec::new();
            server_box(packets, &mut |time, frame| {
                frames.push((time, frame.to_vec()));
                Ok(())
            })?;
            random.shuffle(&mut frames);
            frames
                .iter()
                .try_for_each(|(time, frame)| write(*time, frame))
        }
        Shape::OneLink => flows(
            packets,
            &mut write,
            |at| (at as Nanos * 8 * MILLISECOND, 0, 100),
            true,
        ),
        Shape::MillionLinks => flows(
            packets,
            &mut write,
            |at| {
                (
                    at as Nanos * 50 * MICROSECOND,
                    (at / 10_000 * 1000 + at % 1000) as u32,
                    100,
                )
            },
            true,
        ),
        // Tiny, all zeros, repeated, in bursts, at 120 packets a second.
        Shape::EveryPacketFires => flows(
            packets,
            &mut write,
            |at| {
                (
                    at as Nanos / 2 * 66 * MICROSECOND,
                    (at / 2 % 250) as u32,
                    24,
                )
            },
            false,
        ),
    }?;
    drop(write);
    std::fs::rename(draft, &path)?;
    Ok(path)
}

fn clock(time: Nanos) -> [Nanos; 3] {
    let seconds = time / SECOND;
    [seconds / 3600 % 24, seconds / 60 % 60, seconds % 60]
}

fn ncf_record(time: Nanos, frame: &[u8]) -> Vec<u8> {
    let len = (frame.len() as u16).to_le_bytes();
    let micros = ((time % SECOND / MICROSECOND) as u32).to_le_bytes();
    [
        &len[..],
        &len,
        &[0],
        &2020_u16.to_le_bytes(),
        &[1, 1],
        &clock(time).map(|part| part as u8),
        &micros,
        &[0; 8],
        frame,
    ]
    .concat()
}

fn log_line(time: Nanos, frame: &[u8]) -> String {
    let [hour, minute, second] = clock(time);
    format!(
        "#2{minute:04X}{hour:04X}{:04X}{second:04X}00{}#\r\n",
        time % SECOND / MILLISECOND,
        const_hex::encode_upper(frame)
    )
}

/// An Ethernet frame of IPv4 without options, as IPv6.
fn as_ipv6(frame: &[u8]) -> Vec<u8> {
    let len = (u16::from_be_bytes([frame[16], frame[17]]) - 20).to_be_bytes();
    let network = [0xfd, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    [
        &frame[..12],
        &[0x86, 0xdd, 0x60, 0, 0, 0],
        &len,
        &[frame[23], 64],
        &network,
        &frame[26..30],
        &network,
        &frame[30..],
    ]
    .concat()
}

fn player(number: u8) -> SocketAddr {
    SocketAddr::from(([10, 1, 0, number + 1], 50_000))
}

/// Both directions between a server and each of its players.
fn star(players: u8) -> Vec<[SocketAddr; 2]> {
    let server = SocketAddr::from(([10, 0, 0, 1], 7777));
    (0..players)
        .flat_map(|number| [[player(number), server], [server, player(number)]])
        .collect()
}

/// Each pair's first sends to its second once in every period.
fn ticking(pairs: &[[SocketAddr; 2]], period: Nanos, packets: usize, emit: Emit) -> Result<()> {
    let (mut frame, mut payload, mut random) = (Vec::new(), [0; 160], fastrand::Rng::with_seed(3));
    for at in 0..packets {
        let [from, to] = pairs[at % pairs.len()];
        random.fill(&mut payload);
        frame.clear();
        udp_frame(
            &mut frame,
            (at % 65_535) as u16 + 1,
            from,
            to,
            &payload[..random.usize(50..160)],
        )?;
        emit(at as Nanos * period / pairs.len() as Nanos, &frame)?;
    }
    Ok(())
}

/// `packet` gives each one's time, client and payload length.
fn flows(
    packets: usize,
    emit: Emit,
    packet: fn(usize) -> (Nanos, u32, usize),
    is_random: bool,
) -> Result<()> {
    let (mut frame, mut payload, mut random) = (Vec::new(), [0; 100], fastrand::Rng::with_seed(2));
    for at in 0..packets {
        let (time, client, len) = packet(at);
        if is_random {
            random.fill(&mut payload);
        }
        frame.clear();
        let client = SocketAddr::from(((0x0a01_0000 + client).to_be_bytes(), 50_000));
        udp_frame(
            &mut frame,
            (at % 65_535) as u16 + 1,
            SocketAddr::from(([10, 0, 0, 1], 7777)),
            client,
            &payload[..len],
        )?;
        emit(time, &frame)?;
    }
    Ok(())
}

fn recording(name: &str) -> Result<Vec<(Nanos, Vec<u8>)>> {
    let path = match Path::new(name) {
        path if path.is_file() => path.to_owned(),
        _ => Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/recordings/{name}.gz")),
    };
    let mut frames = Vec::new();
    Files::open(&[CaptureSource::Path(path)], None, &Progress::default())?.read(
        &|_| Ok(()),
        &mut |batch| {
            let all = batch
                .frames
                .iter()
                .map(|frame| (frame.time, batch.bytes(frame).to_vec()));
            frames.extend(all.filter(|(_, bytes)| bytes[12..14] == [8, 0]));
            Ok(())
        },
    )?;
    frames.sort_by_key(|(time, _)| *time);
    let start = frames[0].0;
    frames.iter_mut().for_each(|(time, _)| *time -= start);
    Ok(frames)
}

fn server_box(packets: usize, emit: Emit) -> Result<()> {
    replay(&RECORDINGS, MATCHES_AT_ONCE, None, packets, emit)
}

/// When a match ends, or has run for `longest`, the next begins, each on a network of its own.
fn replay(
    names: &[&str],
    at_once: usize,
    longest: Option<Nanos>,
    packets: usize,
    emit: Emit,
) -> Result<()> {
    let mut recordings: Vec<_> = names
        .iter()
        .copied()
        .map(recording)
        .collect::<Result<_>>()?;
    for frames in &mut recordings {
        frames.retain(|(time, _)| longest.is_none_or(|longest| *time < longest));
    }
    // Each running match's next time, number, start and next packet.
    let first = |number: usize, start: Nanos| Reverse((start, number, start, 0));
    let mut running: BinaryHeap<_> = (0..at_once)
        .map(|number| first(number, number as Nanos * 137 * MILLISECOND))
        .collect();
    let (mut started, mut frame) = (at_once, Vec::new());
    for _ in 0..packets {
        let Some(Reverse((time, number, start, at))) = running.pop() else {
            break;
        };
        let frames = &recordings[number % recordings.len()];
        frame.clone_from(&frames[at].1);
        for address in [26, 30] {
            frame[address..address + 3].copy_from_slice(&[10, (number >> 8) as u8, number as u8]);
        }
        emit(time, &frame)?;
        running.push(frames.get(at + 1).map_or_else(
            || {
                started += 1;
                first(started - 1, time)
            },
            |(next, _)| Reverse((start + next, number, start, at + 1)),
        ));
    }
    Ok(())
}
