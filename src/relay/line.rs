//! One direction of one player's network: first what drops a datagram, then the queue at the cap, then the delay.
//!
//! It has no clock and no socket, so a test can run an hour through it.

use super::conditions::MOST_HELD_BYTES;
use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;

use super::{Conditions, Setting};
use crate::base::units::{MILLISECOND, Nanos, SECOND, from_millis};
use crate::formats::{DropCause, Way};

/// A reordered datagram leaves after the next one, or after this long if none comes.
const LONGEST_REORDERING: Nanos = 250 * MILLISECOND;

/// A datagram that leaves a line.
#[derive(Clone)]
pub struct Outgoing<T> {
    pub contents: T,
    pub ip_len: u32,
    pub offered: Nanos,
    pub due: Nanos,
    /// How long it waited at the cap, behind others.
    pub queued: Nanos,
    pub is_copy: bool,
}

/// Each datagram takes as many throws, so the nth has the same luck whatever befell the others.
struct Dice {
    loss: f64,
    jitter: f64,
    duplicate: f64,
    reorder: f64,
}

/// The datagrams on their way in one direction.
pub struct Line<T> {
    conditions: Conditions,
    random: Rng,
    is_in_burst: bool,
    /// Before the cap, with their bytes. The first has been going through it since `busy_since`.
    queue: VecDeque<(Outgoing<T>, Dice)>,
    queue_bytes: usize,
    busy_since: Nanos,
    /// Past the cap, by when they are due, and then in order.
    flight: BTreeMap<(Nanos, u64), Outgoing<T>>,
    serial: u64,
    last_due: Nanos,
    /// The one in flight that the next is to pass.
    held_back: Option<(Nanos, u64)>,
    held_bytes: usize,
}

impl<T: Clone> Line<T> {
    pub fn new(conditions: Conditions, seed: u64, player: u32, way: Way) -> Self {
        let own = twox_hash::XxHash32::oneshot(player << 1 | way as u32, &seed.to_le_bytes());
        Self {
            conditions,
            random: Rng::with_seed(seed.rotate_left(32) ^ u64::from(own)),
            is_in_burst: false,
            queue: VecDeque::new(),
            queue_bytes: 0,
            busy_since: 0,
            flight: BTreeMap::new(),
            serial: 0,
            last_due: 0,
            held_back: None,
            held_bytes: 0,
        }
    }

    /// What waits at the cap goes on at the new rate.
    pub fn set(&mut self, conditions: Conditions, now: Nanos) {
        self.advance(now);
        if conditions[Setting::Link] != self.conditions[Setting::Link] {
            self.busy_since = now;
        }
        self.conditions = conditions;
    }

    /// Gilbert's model: a burst ends with a fixed chance, and begins as often as gives the share.
    fn is_lost(&mut self, throw: f64) -> bool {
        let (share, burst) = (
            self.conditions[Setting::Loss] / 100.0,
            self.conditions[Setting::Burst],
        );
        // Chance alone makes runs of this length, and no shorter ones give the share.
        let burst = burst.max(1.0 / (1.0 - share));
        self.is_in_burst = match self.is_in_burst {
            _ if share == 0.0 || share == 1.0 => share == 1.0,
            true => throw < 1.0 - 1.0 / burst,
            false => throw < share / (burst * (1.0 - share)),
        };
        self.is_in_burst
    }

    /// Gives back what it drops.
    pub fn offer(&mut self, contents: T, ip_len: u32, now: Nanos) -> Result<(), (T, DropCause)> {
        self.advance(now);
        let [loss, jitter, duplicate, reorder] = [(); 4].map(|()| self.random.f64());
        let (dice, len) = (
            Dice {
                loss,
                jitter,
                duplicate,
                reorder,
            },
            ip_len as usize,
        );
        let causes = [
            (self.conditions[Setting::Outage] > 0.0, DropCause::Outage),
            (
                f64::from(ip_len) > self.conditions[Setting::Mtu],
                DropCause::Mtu,
            ),
            (self.is_lost(dice.loss), DropCause::Loss),
            (
                !self.queue.is_empty()
                    && (self.queue_bytes + len) as f64 > self.conditions[Setting::Buffer],
                DropCause::Queue,
            ),
            (self.held_bytes + len > MOST_HELD_BYTES, DropCause::Overload),
        ];
        if let Some((_, cause)) = causes.into_iter().find(|it| it.0) {
            return Err((contents, cause));
        }
        if self.queue.is_empty() {
            self.busy_since = now;
        }
        self.queue.push_back((
            Outgoing {
                contents,
                ip_len,
                offered: now,
                due: now,
                queued: 0,
                is_copy: false,
            },
            dice,
        ));
        (self.queue_bytes, self.held_bytes) = (self.queue_bytes + len, self.held_bytes + len);
        self.advance(now);
        Ok(())
    }

    /// When the first of the queue will have passed the cap.
    fn passes_cap(&self) -> Option<Nanos> {
        let bits = 8.0 * f64::from(self.queue.front()?.0.ip_len);
        Some(
            self.busy_since
                + (bits / (1000.0 * self.conditions[Setting::Link]) * SECOND as f64) as Nanos,
        )
    }

    fn advance(&mut self, now: Nanos) {
        while let Some(passed) = self.passes_cap().filter(|&it| it <= now)
            && let Some((mut datagram, dice)) = self.queue.pop_front()
        {
            self.queue_bytes -= datagram.ip_len as usize;
            datagram.queued = std::mem::replace(&mut self.busy_since, passed) - datagram.offered;
            let delay_ms = self.conditions[Setting::RttMs] / 2.0
                + (2.0 * dice.jitter - 1.0) * self.conditions[Setting::JitterMs];
            self.last_due = self.last_due.max(passed + from_millis(delay_ms.max(0.0)));
            datagram.due = self.last_due;
            if 100.0 * dice.duplicate < self.conditions[Setting::Duplicate] {
                self.held_bytes += datagram.ip_len as usize;
                self.launch(datagram.clone());
                datagram.is_copy = true;
            }
            if self.held_back.is_none() && 100.0 * dice.reorder < self.conditions[Setting::Reorder]
            {
                self.held_back = Some(self.launch(Outgoing {
                    due: datagram.due + LONGEST_REORDERING,
                    ..datagram
                }));
                continue;
            }
            self.launch(datagram);
            if let Some(overtaken) = self
                .held_back
                .take()
                .and_then(|key| self.flight.remove(&key))
            {
                self.launch(Outgoing {
                    due: overtaken.due.min(self.last_due),
                    ..overtaken
                });
            }
        }
    }

    fn launch(&mut self, datagram: Outgoing<T>) -> (Nanos, u64) {
        self.serial += 1;
        let key = (datagram.due, self.serial);
        self.flight.insert(key, datagram);
        key
    }

    /// When something next happens. `None` if it holds nothing.
    pub fn next_time(&self) -> Option<Nanos> {
        self.flight
            .keys()
            .next()
            .map(|it| it.0)
            .into_iter()
            .chain(self.passes_cap())
            .min()
    }

    pub fn take_due(&mut self, now: Nanos) -> Option<Outgoing<T>> {
        self.advance(now);
        let datagram = self
            .flight
            .first_entry()
            .filter(|it| it.key().0 <= now)?
            .remove();
        self.held_bytes -= datagram.ip_len as usize;
        Some(datagram)
    }

    pub(super) fn take_all(&mut self) -> impl Iterator<Item = Outgoing<T>> {
        (self.held_bytes, self.queue_bytes) = (0, 0);
        std::mem::take(&mut self.flight)
            .into_values()
            .chain(self.queue.drain(..).map(|it| it.0))
    }
}
