//! The captures that the benchmark reads, made from the project's recordings.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::BufWriter;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use wiregrove::capture::write::Writer;
use wiregrove::capture::{self, LinkType, Source};
use wiregrove::progress::Progress;
use wiregrove::synth::wire::{EPOCH, udp_frame};
use wiregrove::units::{MICROSECOND, MILLISECOND, Nanos};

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
pub enum Shape {
    ServerBox,
    OneLink,
    MillionLinks,
    Shuffled,
    Duplicated,
    EveryPacketFires,
}

type Emit<'a> = &'a mut dyn FnMut(Nanos, &[u8]) -> Result<()>;

/// Made once, and kept under `target`.
pub fn file(name: &str, shape: Shape, packets: usize) -> Result<PathBuf> {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{packets}-{name}"));
    if path.exists() {
        return Ok(path);
    }
    let draft = path.with_extension("part");
    let mut writer = Writer::for_path(&path, BufWriter::with_capacity(1 << 20, File::create(&draft)?))?;
    let mut write =
        |time: Nanos, frame: &[u8]| Ok(writer.frame(EPOCH + time, LinkType::ETHERNET, frame, frame.len() as u32)?);
    let mut random = fastrand::Rng::with_seed(1);
    match shape {
        Shape::ServerBox => server_box(packets, &mut write),
        Shape::Duplicated => {
            server_box(packets / 2, &mut |time, frame| write(time, frame).and(write(time + MICROSECOND, frame)))
        }
        // The whole file's times in random order, which leaves no locality to the sort or to the reads after it.
        Shape::Shuffled => {
            let mut frames = Vec::new();
            server_box(packets, &mut |time, frame| {
                frames.push((time, frame.to_vec()));
                Ok(())
            })?;
            random.shuffle(&mut frames);
            frames.iter().try_for_each(|(time, frame)| write(*time, frame))
        }
        Shape::OneLink => flows(packets, &mut write, |at| (at as Nanos * 8 * MILLISECOND, 0, 100), true),
        Shape::MillionLinks => flows(
            packets,
            &mut write,
            |at| (at as Nanos * 50 * MICROSECOND, (at / 10_000 * 1000 + at % 1000) as u32, 100),
            true,
        ),
        // Tiny, all zeros, repeated, in bursts, at 120 packets a second.
        Shape::EveryPacketFires => {
            flows(packets, &mut write, |at| (at as Nanos / 2 * 66 * MICROSECOND, (at / 2 % 250) as u32, 24), false)
        }
    }?;
    drop(writer);
    std::fs::rename(draft, &path)?;
    Ok(path)
}

/// `packet` gives each one's time, client and payload length.
fn flows(packets: usize, emit: Emit, packet: fn(usize) -> (Nanos, u32, usize), is_random: bool) -> Result<()> {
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
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/recordings/{name}.gz"));
    let mut frames = Vec::new();
    capture::read(&[Source::Path(path)], &Progress::default(), 1.0, &mut |frame| {
        frames.extend(
            frame.record.time.filter(|_| frame.bytes[12..14] == [8, 0]).map(|time| (time, frame.bytes.to_vec())),
        );
    })?;
    frames.sort_by_key(|(time, _)| *time);
    let start = frames[0].0;
    frames.iter_mut().for_each(|(time, _)| *time -= start);
    Ok(frames)
}

/// When a match ends the next begins, each on a network of its own.
fn server_box(packets: usize, emit: Emit) -> Result<()> {
    let recordings: Vec<_> = RECORDINGS.into_iter().map(recording).collect::<Result<_>>()?;
    // Each running match's next time, number, start and next packet.
    let first = |number: usize, start: Nanos| Reverse((start, number, start, 0));
    let mut running: BinaryHeap<_> =
        (0..MATCHES_AT_ONCE).map(|number| first(number, number as Nanos * 137 * MILLISECOND)).collect();
    let (mut started, mut frame) = (MATCHES_AT_ONCE, Vec::new());
    for _ in 0..packets {
        let Some(Reverse((time, number, start, at))) = running.pop() else { break };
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
