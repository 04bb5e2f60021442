//! How late the relay delivers, by the clock of the program that sends and receives, and whether it drops any.

use std::net::UdpSocket;
use std::time::{Duration, Instant};

use anyhow::Result;
use wiregrove::base::units::quantile;
use wiregrove::live::{LiveSource, Recording};
use wiregrove::relay::{Change, Relay, RelayRequest, Schedule, Setting};

const SECONDS: u64 = 5;
const DELAY: Duration = Duration::from_millis(50);
const PLAYERS: usize = 8;

fn at_rate(a_second: u64) -> Result<()> {
    let (server, folder) = (UdpSocket::bind("127.0.0.1:0")?, tempfile::tempdir()?);
    socket2::SockRef::from(&server).set_recv_buffer_size(4 << 20)?;
    server.set_read_timeout(Some(Duration::from_secs(1)))?;
    let schedule = Schedule::of(Change::of(&[(
        Setting::RttMs,
        2.0 * DELAY.as_millis() as f64,
    )]));
    let relay = Relay::open(RelayRequest {
        server: server.local_addr()?,
        listen: "0".parse().map_err(anyhow::Error::msg)?,
        schedule,
        keeps_dropped: false,
        sockets_per_player: 1,
    })?;
    let (address, start) = (relay.control().address, Instant::now());
    let recording = Recording::start(
        LiveSource::Relay(relay),
        &folder.path().join("relay.pcapng"),
        None,
    )?;
    let receiver = std::thread::spawn(move || {
        let (mut buffer, mut late) = ([0; 256], Vec::new());
        while let (Ok(_), Some(&sent)) = (server.recv(&mut buffer), buffer.first_chunk()) {
            late.push(
                start
                    .elapsed()
                    .saturating_sub(Duration::from_nanos(u64::from_le_bytes(sent)) + DELAY),
            );
        }
        late
    });
    let players: Vec<UdpSocket> = (0..PLAYERS)
        .map(|_| UdpSocket::bind("127.0.0.1:0"))
        .collect::<Result<_, _>>()?;
    let (mut payload, count) = ([0; 200], SECONDS * a_second);
    for (number, player) in (0..count).zip(players.iter().cycle()) {
        std::thread::sleep(
            Duration::from_nanos(number * 1_000_000_000 / a_second).saturating_sub(start.elapsed()),
        );
        payload[..8].copy_from_slice(&(start.elapsed().as_nanos() as u64).to_le_bytes());
        player.send_to(&payload, address)?;
    }
    let mut late = receiver.join().unwrap_or_default();
    recording.stop();
    recording.wait_for_end(None);
    let [median, high] =
        [0.5, 0.99].map(|it| quantile(&mut late, it).unwrap_or_default().as_secs_f64() * 1000.0);
    println!(
        "  {a_second:>6} a second: late by {median:.2} ms, 99% under {high:.2} ms, and {} of {count} dropped",
        count - late.len() as u64
    );
    Ok(())
}

pub(crate) fn run() -> Result<()> {
    println!(
        "The relay, with {PLAYERS} players whose datagrams of 200 bytes are held {DELAY:?} and recorded"
    );
    [60, 5000, 50_000].into_iter().try_for_each(at_rate)
}
