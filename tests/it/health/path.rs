//! A server and one player, who answer each other over a path with faults on the way to the player.

use std::collections::BTreeSet;
use std::ops::Range;

use fastrand::Rng;

use crate::support::*;

pub(super) struct Path {
    pub rtt_ms: f64,
    /// More delay, in seconds, by the time of sending.
    pub slow: fn(f64) -> f64,
    pub loss: f64,
    /// The longest payload that passes.
    pub mtu: usize,
    /// From when, and in kbit/s. Its queue holds two seconds.
    pub cap_from: Option<(f64, f64)>,
}

impl Default for Path {
    fn default() -> Self {
        Self {
            rtt_ms: 40.0,
            slow: |_| 0.0,
            loss: 0.0,
            mtu: usize::MAX,
            cap_from: None,
        }
    }
}

#[derive(Clone)]
pub(super) struct Game {
    pub seed: u64,
    pub player: u8,
    /// The server's tick, and the player's.
    pub hz: [f64; 2],
    pub seconds: f64,
    pub sizes: Range<usize>,
    pub is_at_player: bool,
    pub bits_start_at_ack: bool,
}

impl Default for Game {
    fn default() -> Self {
        Self {
            seed: 1,
            player: 1,
            hz: [30.0; 2],
            seconds: 40.0,
            sizes: 190..211,
            is_at_player: false,
            bits_start_at_ack: false,
        }
    }
}

/// What the server really did.
#[derive(Default)]
pub(super) struct Resending {
    pub resent: u64,
    pub needless: u64,
    pub longest_wait: f64,
}

struct Wire<'a> {
    game: &'a Game,
    path: &'a Path,
    capture: Match,
    free_at: f64,
    /// By receiver, with their times of arrival.
    flying: [Vec<(f64, Vec<u8>)>; 2],
}

impl Wire<'_> {
    /// Side 0 is the server. Returns whether the packet will arrive. None is lost in the first and last seconds.
    fn send(&mut self, side: usize, time: f64, payload: Vec<u8>) -> bool {
        let (path, mut arrival) = (self.path, time + self.path.rtt_ms / 2000.0);
        let mut arrives = true;
        if side == 0 {
            arrival += (path.slow)(time);
            let is_lost = self.capture.random.f64() < path.loss || payload.len() > path.mtu;
            arrives = !is_lost || !(2.0..self.game.seconds - 3.0).contains(&time);
            if let Some((_, kbit_s)) = path.cap_from.filter(|it| time >= it.0) {
                arrives &= self.free_at - time < 2.0;
                if arrives {
                    self.free_at =
                        self.free_at.max(time) + (payload.len() + 28) as f64 / 125.0 / kbit_s;
                    arrival += self.free_at - time;
                }
            }
        }
        let ends = [server(), player(self.game.player)];
        let is_own = side == usize::from(self.game.is_at_player);
        if is_own || arrives && arrival < self.game.seconds {
            self.capture.udp(
                if is_own { time } else { arrival },
                ends[side],
                ends[1 - side],
                &payload,
            );
        }
        self.flying[1 - side].extend(arrives.then_some((arrival, payload)));
        arrives
    }

    fn receive(&mut self, side: usize, time: f64) -> Vec<Vec<u8>> {
        self.flying[side]
            .extract_if(.., |it| it.0 <= time)
            .map(|it| it.1)
            .collect()
    }
}

impl Game {
    fn wire<'a>(&'a self, path: &'a Path) -> Wire<'a> {
        Wire {
            game: self,
            path,
            capture: Match::new(self.seed),
            free_at: 0.0,
            flying: Default::default(),
        }
    }

    /// Both sides' ticks in order, each up to a millisecond late.
    fn ticks(&self) -> Vec<(f64, usize)> {
        let mut random = Rng::with_seed(self.seed + 99);
        let mut ticks = Vec::new();
        for (side, hz) in self.hz.into_iter().enumerate() {
            let phase = random.f64();
            ticks.extend(
                (0..(self.seconds * hz) as u32)
                    .map(|at| ((f64::from(at) + phase) / hz + random.f64() / 1000.0, side)),
            );
        }
        ticks.sort_by(|a, b| a.0.total_cmp(&b.0));
        ticks
    }

    /// With a sequence number, an acknowledgement and its bits. Also gives how many of the server's packets were lost.
    pub(super) fn acked(&self, path: &Path) -> (Match, u64) {
        let (mut wire, mut lost) = (self.wire(path), 0);
        let (mut next, mut got): ([u16; 2], [BTreeSet<u16>; 2]) =
            ([1000, 20_000], Default::default());
        for (time, side) in self.ticks() {
            got[side].extend(
                wire.receive(side, time)
                    .iter()
                    .map(|it| u16::from_le_bytes([it[0], it[1]])),
            );
            let ack = got[side].last().copied().unwrap_or(0);
            let has = |back: u16| {
                got[side].contains(&ack.wrapping_sub(back + u16::from(!self.bits_start_at_ack)))
            };
            let bits: u32 = (0..32).map(|back| u32::from(has(back)) << back).sum();
            let body = noise(
                &mut wire.capture.random,
                if side == 0 {
                    self.sizes.clone()
                } else {
                    50..60
                },
            );
            let payload = [
                &next[side].to_le_bytes()[..],
                &ack.to_le_bytes(),
                &bits.to_le_bytes(),
                &body,
            ]
            .concat();
            next[side] += 1;
            lost += u64::from(!wire.send(side, time, payload));
        }
        (wire.capture, lost)
    }

    /// KCP, with a message each tick and a fixed timeout. The last seconds only finish what is on its way.
    pub(super) fn kcp(&self, path: &Path, timeout: f64) -> (Match, Resending) {
        let segment = |command: u8, stamp: u32, number: u32, body: &[u8]| {
            let words = [stamp, number, 0, body.len() as u32]
                .map(u32::to_le_bytes)
                .concat();
            [&[7, 0, 0, 0, command, 0, 32, 0][..], &words, body].concat()
        };
        let word =
            |bytes: &[u8], at: usize| u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap());
        let (mut wire, mut truth, mut next) = (self.wire(path), Resending::default(), 0);
        // Each message's number, first and last send, and whether a copy has got through.
        let mut pending: Vec<(u32, f64, f64, bool)> = Vec::new();
        for (time, side) in self.ticks() {
            let (received, stamp) = (wire.receive(side, time), (time * 1000.0) as u32);
            if side == 1 {
                let acks = received
                    .iter()
                    .flat_map(|it| segment(82, word(it, 8), word(it, 12), &[]));
                let probe = segment(84, stamp, 0, &[]);
                wire.send(1, time, acks.chain(probe).collect());
                continue;
            }
            for ack in received
                .iter()
                .flat_map(|it| it.chunks(24))
                .filter(|it| it[4] == 82)
            {
                pending.retain(|it| it.0 != word(ack, 12));
            }
            if time < self.seconds - 2.0 {
                pending.push((next, time, f64::MIN, false));
                next += 1;
            }
            for (number, first, last, is_through) in
                pending.iter_mut().filter(|it| time - it.2 > timeout)
            {
                let body = noise(&mut wire.capture.random, self.sizes.clone());
                truth.resent += u64::from(time > *first);
                truth.needless += u64::from(*is_through);
                if wire.send(0, time, segment(81, stamp, *number, &body)) && !*is_through {
                    truth.longest_wait = truth.longest_wait.max(time - *first);
                    *is_through = true;
                }
                *last = time;
            }
        }
        (wire.capture, truth)
    }
}
