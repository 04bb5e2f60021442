//! Feeds a capture through a pipe at the pace of its own clock, and times how soon each piece is shown.

use std::io::Write;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::Result;
use wiregrove::base::units::{MILLISECOND, Nanos, SECOND, quantile};
use wiregrove::formats::LinkType;
use wiregrove::formats::write::Writer;
use wiregrove::headers::wire::{EPOCH, udp_frame};
use wiregrove::live::{LiveSource, Recording, Update, WatchOptions, Watcher};

/// Each player and its server send at 50 Hz.
const TICK: Nanos = 20 * MILLISECOND;
const PLAYERS_A_SERVER: u16 = 50;

/// The processor time of this process, where Linux tells it.
fn cpu_seconds() -> Option<f64> {
    let stat = std::fs::read_to_string("/proc/self/stat").ok()?;
    let ticks = stat.rsplit(')').next()?.split_whitespace().skip(11).take(2);
    Some(
        ticks
            .filter_map(|ticks| ticks.parse::<f64>().ok())
            .sum::<f64>()
            / 100.0,
    )
}

fn write_tick(
    writer: &mut Writer<impl Write>,
    tick: i64,
    players: u16,
    random: &mut fastrand::Rng,
) -> Result<()> {
    let (mut frame, mut payload) = (Vec::new(), [0; 160]);
    for place in 0..2 * players {
        let [high, low] = (place / 2).to_be_bytes();
        let mut ends = [
            ([10, 1, high, low], 50_000).into(),
            ([10, 0, 0, 1 + (place / 2 / PLAYERS_A_SERVER) as u8], 7777).into(),
        ];
        ends.rotate_left(usize::from(place % 2));
        random.fill(&mut payload);
        payload[..2].copy_from_slice(&(tick as u16).to_be_bytes());
        frame.clear();
        udp_frame(
            &mut frame,
            tick as u16 | 1,
            ends[0],
            ends[1],
            &payload[..random.usize(40..160)],
        )?;
        writer.frame(
            EPOCH + tick * TICK + TICK * i64::from(place) / i64::from(2 * players),
            LinkType::ETHERNET,
            &frame,
            frame.len() as u32,
        )?;
    }
    Ok(())
}

/// First `head_start` of capture time at once, and then twenty seconds in real time.
fn follow(name: &str, players: u16, head_start: Nanos) -> Result<()> {
    const TIMED_TICKS: i64 = 20 * SECOND / TICK;
    let (folder, (reader, pipe)) = (
        tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?,
        std::io::pipe()?,
    );
    let recording = Recording::start(
        LiveSource::Pipe(Box::new(reader)),
        &folder.path().join("live.pcapng"),
        None,
    )?;
    let (send, shown) = mpsc::channel();
    let publish = move |update: Update| {
        send.send((update.standing.now, Instant::now(), update.cost))
            .unwrap_or(())
    };
    let _watcher = Watcher::start(
        &recording,
        WatchOptions::new(name.to_owned(), Arc::default()),
        publish,
    );
    let mut writer = Writer::pcapng(std::io::BufWriter::new(pipe))?;
    let mut random = fastrand::Rng::with_seed(1);
    let mut send_tick = |tick: i64| -> Result<()> {
        write_tick(&mut writer, tick, players, &mut random)?;
        Ok(writer.file_mut().map_or(Ok(()), Write::flush)?)
    };
    let first = head_start / TICK;
    (0..first).try_for_each(&mut send_tick)?;
    shown.iter().find(|(now, ..)| *now >= head_start - TICK);

    let (started, cpu_before, mut sent) = (Instant::now(), cpu_seconds(), Vec::new());
    for tick in 0..TIMED_TICKS {
        std::thread::sleep(
            Duration::from_nanos((tick * TICK) as u64).saturating_sub(started.elapsed()),
        );
        send_tick(first + tick)?;
        sent.push(((first + tick) * TICK, Instant::now()));
    }
    let cpu_since = |before: Option<f64>| {
        cpu_seconds()
            .zip(before)
            .map_or(f64::NAN, |(now, before)| now - before)
    };
    let busy = cpu_since(cpu_before) / started.elapsed().as_secs_f64();
    std::thread::sleep(Duration::from_secs(3));
    let cpu_before = cpu_seconds();
    std::thread::sleep(Duration::from_secs(3));

    let shown: Vec<_> = shown.try_iter().collect();
    let wait = |&(time, at): &(Nanos, Instant)| {
        Some(
            shown
                .iter()
                .find(|(now, ..)| *now >= time)?
                .1
                .saturating_duration_since(at),
        )
    };
    let mut waits: Vec<Duration> = sent.iter().filter_map(wait).collect();
    let mut costs: Vec<Duration> = shown.iter().map(|(.., cost)| *cost).collect();
    let ms = |values: &mut [Duration], share: f64| {
        quantile(values, share).unwrap_or_default().as_secs_f64() * 1000.0
    };
    println!(
        "  {name:<28} update {:>5.1} ms, shown after {:>3.0} ms (99% {:>3.0} ms), {busy:.2} cores, idle {:.2} s in 3 s",
        ms(&mut costs, 0.5),
        ms(&mut waits, 0.5),
        ms(&mut waits, 0.99),
        cpu_since(cpu_before)
    );
    Ok(())
}

pub(crate) fn run() -> Result<()> {
    println!("Live, with the sender's own processor time");
    follow("4 players, after a minute", 4, 60 * SECOND)?;
    follow("4 players, after nine hours", 4, 9 * 3600 * SECOND)?;
    follow("100,000 packets a second", 1000, 10 * SECOND)
}
