//! The built-in samples: one five-player match with planted faults, and the same match mended.

use std::io;
use std::net::SocketAddr;

use fastrand::Rng;

use crate::base::units::{MICROSECOND, MILLISECOND, Nanos, SECOND, TimeRange, seconds};
use crate::formats::write::Writer;
use crate::headers::wire::Wire;
use crate::profile::Profile;

pub const SAMPLES: [(&str, Skirmish); 2] = [
    ("skirmish", Skirmish::FAULTY),
    ("skirmish-fixed", Skirmish::FIXED),
];

/// Names, ranges, a budget and the declared header of the match.
pub fn profile() -> Profile {
    Profile::parse("skirmish.toml", include_str!("../samples/skirmish.toml"))
        .expect("the sample's profile is valid")
}

/// The sample match, in which a player hosts four others for 90 s: a lobby, a calm stretch, a battle, and calm again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Skirmish {
    pub host_hz: i64,
    /// Of the host's ticks, so many a second carry a snapshot.
    pub snapshot_hz: i64,
    pub input_hz: i64,
    /// Puts a tick's three messages in one packet.
    pub coalesces: bool,
    /// The size of snapshots, against those of the faulty match.
    pub snapshot_percent: u32,
    /// Player 3 loses packets, and the host's link to Player 4 stalls.
    pub has_bad_links: bool,
}

const END: Nanos = 90 * SECOND;
const LOBBY_END: Nanos = 15 * SECOND;
const BATTLE: TimeRange = TimeRange::new(42 * SECOND, 68 * SECOND);
const STALL: TimeRange = TimeRange::new(74 * SECOND, 75 * SECOND + 200 * MILLISECOND);
const ONE_WAY: [Nanos; 4] = [
    9 * MILLISECOND,
    16 * MILLISECOND,
    38 * MILLISECOND,
    24 * MILLISECOND,
];
const HEADER: usize = 8;

#[derive(Clone, Copy)]
enum Message {
    Snapshot = 1,
    Events,
    Score,
    Input,
}

/// A datagram as the host's capture sees it.
struct SampleDatagram {
    time: Nanos,
    player: usize,
    is_from_host: bool,
    number: u32,
    body: Vec<u8>,
}

fn message(kind: Message, len: usize, random: &mut Rng) -> Vec<u8> {
    [kind as u8]
        .into_iter()
        .chain((1..len).map(|_| random.u8(..)))
        .collect()
}

/// Lays units over a snapshot's random bytes, as `skirmish.toml` declares them. The rest stands for packed bits.
fn write_units(snapshot: &mut [u8], time: f64) {
    const UNIT_LEN: usize = 24;
    let (head, units) = snapshot.split_at_mut(2);
    head[1] = (units.len() / UNIT_LEN) as u8;
    for (unit, id) in units.chunks_exact_mut(UNIT_LEN).zip(1_u8..) {
        let angle = time * (0.5 + f64::from(id) / 9.0);
        let [x, y] =
            [angle.cos(), (1.3 * angle).sin()].map(|it| ((it * 2000.0) as i16).to_le_bytes());
        let health = 100 - (time * f64::from(id) / 4.0 % 90.0) as u8;
        unit[..6].copy_from_slice(&[id, x[0], x[1], y[0], y[1], health]);
    }
}

impl Skirmish {
    pub const FAULTY: Self = Self {
        host_hz: 20,
        snapshot_hz: 20,
        input_hz: 60,
        coalesces: false,
        snapshot_percent: 100,
        has_bad_links: true,
    };
    pub const FIXED: Self = Self {
        host_hz: 15,
        snapshot_hz: 15,
        input_hz: 15,
        coalesces: true,
        snapshot_percent: 80,
        has_bad_links: false,
    };

    pub fn pcapng(&self) -> io::Result<Vec<u8>> {
        let mut datagrams: Vec<SampleDatagram> = (0..4)
            .flat_map(|player| {
                self.snapshots(player)
                    .into_iter()
                    .chain(self.inputs(player))
            })
            .collect();
        datagrams.sort_by_key(|datagram| datagram.time);
        let host = SocketAddr::from(([192, 168, 1, 2], 3074));
        let mut file = Vec::new();
        let mut wire = Wire::new(Writer::pcapng(&mut file)?);
        let mut noise = background().into_iter().peekable();
        // For each player, the host's packets on their way, and the last number that each end has received.
        let mut in_flight = [(); 4].map(|()| std::collections::VecDeque::new());
        let mut received = [[0; 2]; 4];
        for SampleDatagram {
            time,
            player,
            is_from_host,
            number,
            body,
        } in datagrams
        {
            while let Some((time, from, to, payload)) = noise.next_if(|packet| packet.0 <= time) {
                wire.udp(time, from, to, &payload)?;
            }
            let guest = SocketAddr::from(([192, 168, 1, 11 + player as u8], 3074));
            let [by_host, by_guest] = &mut received[player];
            let (from, to, ack) = if is_from_host {
                in_flight[player].push_back((time, number));
                (host, guest, *by_host)
            } else {
                while let Some((_, number)) =
                    in_flight[player].pop_front_if(|(sent, _)| *sent + 2 * ONE_WAY[player] <= time)
                {
                    *by_guest = number;
                }
                *by_host = number;
                (guest, host, *by_guest)
            };
            wire.udp(
                time,
                from,
                to,
                &[&number.to_le_bytes()[..], &u32::to_le_bytes(ack), &body].concat(),
            )?;
        }
        Ok(file)
    }

    fn ticks(player: usize, hz: i64, delay: Nanos) -> impl Iterator<Item = Nanos> {
        let mut random = Rng::with_seed(player as u64 + delay as u64);
        let joined = SECOND + player as Nanos * 1700 * MILLISECOND;
        (0..)
            .map(move |tick| joined + delay + tick * SECOND / hz + random.i64(0..900) * MICROSECOND)
            .take_while(|&time| time < END)
    }

    fn snapshots(&self, player: usize) -> Vec<SampleDatagram> {
        let mut random = Rng::with_seed(100 + player as u64);
        let mut datagrams = Vec::new();
        for (time, tick) in Self::ticks(player, self.host_hz, 30 * MILLISECOND).zip(0..) {
            let level = if time < LOBBY_END {
                50.0
            } else if BATTLE.contains(time) {
                300.0
            } else {
                125.0
            };
            let swell = 1.0
                + 0.07 * (seconds(time) * 0.8).sin()
                + 0.04 * (seconds(time) * 0.5 + player as f64).cos();
            let len = (level * swell * (0.85 + 0.3 * random.f64())) as usize
                * self.snapshot_percent as usize
                / 100;
            let messages = [
                (Message::Snapshot, len),
                (Message::Events, random.usize(9..16)),
                (Message::Score, 12),
            ];
            let mut bodies = messages
                .map(|(kind, len)| message(kind, len, &mut random))
                .to_vec();
            write_units(&mut bodies[0], seconds(time));
            if tick * self.snapshot_hz % self.host_hz >= self.snapshot_hz {
                bodies.remove(0);
            }
            if self.coalesces {
                // Each message keeps the room of its own header, so that only the IP and UDP headers are saved.
                let spacer: Vec<u8> = (0..HEADER)
                    .map(|at| time.to_le_bytes()[at % 4].wrapping_mul(at as u8 * 2 + 1))
                    .collect();
                bodies = vec![bodies.join(&spacer[..])];
            }
            for (body, place) in bodies
                .into_iter()
                .zip(0..)
                .filter(|_| !(self.has_bad_links && player == 3 && STALL.contains(time)))
            {
                datagrams.push(SampleDatagram {
                    time: time + place * 180 * MICROSECOND,
                    player,
                    is_from_host: true,
                    number: datagrams.len() as u32 + 1,
                    body,
                });
            }
        }
        datagrams
    }

    fn inputs(&self, player: usize) -> Vec<SampleDatagram> {
        const SAMPLES_A_SECOND: i64 = 60;
        let mut random = Rng::with_seed(200 + player as u64);
        let input = |(time, number): (Nanos, u32)| {
            let len = 1
                + (0..SAMPLES_A_SECOND / self.input_hz)
                    .map(|_| random.usize(11..14))
                    .sum::<usize>();
            let is_lost = random.f64() < 0.05 && self.has_bad_links && player == 2 && number > 1;
            (!is_lost).then_some(SampleDatagram {
                time,
                player,
                is_from_host: false,
                number,
                body: message(Message::Input, len, &mut random),
            })
        };
        Self::ticks(player, self.input_hz, 0)
            .zip(1..)
            .filter_map(input)
            .collect()
    }
}

/// A little of what else a home network carries: time checks and a television's announcements.
fn background() -> Vec<(Nanos, SocketAddr, SocketAddr, Vec<u8>)> {
    let host = SocketAddr::from(([192, 168, 1, 2], 49_200));
    let clock = SocketAddr::from(([203, 0, 113, 9], 123));
    let television = SocketAddr::from(([192, 168, 1, 40], 1900));
    let group = SocketAddr::from(([239, 255, 255, 250], 1900));
    let time_check = |mode: u8| [&[0x20 | mode][..], &[0; 47]].concat();
    let round = |start: Nanos| {
        [
            (start, host, clock, time_check(3)),
            (start + 21 * MILLISECOND, clock, host, time_check(4)),
            (
                start + 11 * SECOND,
                television,
                group,
                b"NOTIFY * HTTP/1.1\r\nHOST: 239.255.255.250:1900\r\nNTS: ssdp:alive\r\n\r\n"
                    .to_vec(),
            ),
        ]
    };
    (0..3)
        .flat_map(|number| round(number * 32 * SECOND))
        .collect()
}
