//! Forwards UDP between players and one server, over a network that is as bad as the user asks.
//!
//! This is the only part of wiregrove that opens a socket. One thread of [`forward`] reads datagrams onto each player's
//! [`line`]s, and another sends them when they are due. The thread that runs the [`Relay`] keeps its [`conductor`]'s
//! schedule, and has the [`recorder`] write what the server's end saw.

mod change;
mod conditions;
mod conductor;
mod forward;
mod line;
mod presets;
mod recorder;
mod schedule;
mod sockets;
mod switchboard;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::base::units::{Nanos, TimeRange};
use crate::formats::RelaySocket;
pub use change::Change;
pub use conditions::{Conditions, Setting};
use conductor::Conductor;
use forward::Shared;
pub use line::{Line, Outgoing};
pub use presets::{PRESETS, Preset};
use recorder::Recorder;
pub use schedule::{Schedule, Step};
pub use sockets::{Listen, MOST_CONNECTIONS, server_address};

/// How often the schedule is looked at, and the packets are written.
const TICK: Duration = Duration::from_millis(10);
/// After a stop, what is on its way has so long to arrive.
const TIME_TO_DRAIN: Duration = Duration::from_secs(1);

/// What a relay is to do.
#[derive(Clone)]
pub struct RelayRequest {
    pub server: SocketAddr,
    pub listen: Listen,
    pub schedule: Schedule,
    /// So many new sockets in a row are one player, unless each port is one.
    pub sockets_per_player: u32,
    /// Keeps what players sent and the server never got, which no capture holds, for [`RelayControl::take_dropped`].
    pub keeps_dropped: bool,
}

/// A datagram of a player's that was dropped.
pub struct Dropped {
    pub socket: RelaySocket,
    /// Since 1970.
    pub offered: Nanos,
    pub payload: Vec<u8>,
}

/// A relay whose ports are open. It forwards while it [runs](Relay::run).
pub struct Relay {
    poll: mio::Poll,
    control: RelayControl,
}

/// Steers a relay from any thread, and tells how it stands. Times are since 1970.
#[derive(Clone)]
pub struct RelayControl {
    /// The first that players can send to.
    pub address: SocketAddr,
    pub server: SocketAddr,
    shared: Arc<Shared>,
    conductor: Arc<Mutex<Conductor>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Relay {
    pub fn open(request: RelayRequest) -> Result<Self> {
        let poll = mio::Poll::new()?;
        let listeners = request.listen.open(request.server)?;
        let address = listeners[0].socket.local_addr()?;
        let shared = Shared::new(&request, listeners, poll.registry().try_clone()?)?;
        let conductor = Conductor::new(request.schedule, &mut lock(&shared.board));
        let control = RelayControl {
            address,
            server: request.server,
            shared: Arc::new(shared),
            conductor: Arc::new(Mutex::new(conductor)),
        };
        Ok(Self { poll, control })
    }

    pub fn control(&self) -> RelayControl {
        self.control.clone()
    }

    /// Until it `must_stop`, or its recording cannot be written. `write` gets pcapng, and why packets are missing if any are.
    pub fn run(
        self,
        must_stop: impl Fn() -> bool,
        mut write: impl FnMut(&[u8], Option<&str>) -> Result<(), String>,
    ) -> Result<(), String> {
        let Self { poll, control } = self;
        let shared = &*control.shared;
        let mut recorder = Recorder::new().map_err(|it| it.to_string())?;
        let mut record = |is_last: bool| {
            let (events, gap) = lock(&shared.board).take_events();
            let markers = lock(&control.conductor).take_markers();
            let gap = gap.or_else(|| {
                is_last.then(|| lock(&control.conductor).shortfall(&lock(&shared.board)))?
            });
            let until = if is_last {
                Nanos::MAX
            } else {
                shared.clock.now()
            };
            let unread = || shared.unread_drops();
            write(
                &recorder
                    .take(events, markers, until, unread)
                    .map_err(|it| it.to_string())?,
                gap,
            )
        };
        let outcome = std::thread::scope(|scope| {
            let reader = scope.spawn(|| shared.read(poll));
            scope.spawn(|| shared.send());
            let mut outcome = Ok(());
            while outcome.is_ok() && !must_stop() && !reader.is_finished() {
                outcome = record(false);
                control.conduct(|_, _| {});
                std::thread::sleep(TICK);
            }
            shared.stop_reading();
            let read = reader
                .join()
                .unwrap_or(Ok(()))
                .map_err(|it| format!("the relay cannot read ({it})"));
            let stopped = Instant::now();
            while stopped.elapsed() < TIME_TO_DRAIN && !lock(&shared.board).is_idle() {
                std::thread::sleep(TICK);
            }
            shared.stop_sending();
            outcome.and(read)
        });
        lock(&shared.board).abandon();
        let outcome = outcome.and_then(|()| record(true));
        // A control may live on, and the next relay needs the ports.
        lock(&shared.board).close();
        outcome
    }
}

impl RelayControl {
    /// Does something to the schedule, and then what is due.
    fn conduct(&self, act: impl FnOnce(&mut Conductor, Nanos)) {
        let (mut conductor, now) = (lock(&self.conductor), self.shared.clock.now());
        act(&mut conductor, now);
        conductor.tick(&mut lock(&self.shared.board), now);
        self.shared.wake_sender();
    }

    /// From now on, or for a while.
    pub fn change(&self, change: Change, length: Option<Nanos>) {
        self.conduct(|conductor, now| conductor.add(change, now, length));
    }

    /// By [`Way`](crate::formats::Way). With `None`, those of a player for whom nothing else was asked.
    pub fn conditions(&self, player: Option<u32>) -> [Conditions; 2] {
        lock(&self.shared.board).conditions(player)
    }

    /// Those who are there now, each with the socket that the server sees.
    pub fn players(&self) -> Vec<RelaySocket> {
        lock(&self.shared.board).players()
    }

    /// Every change so far, in words.
    pub fn markers(&self) -> Vec<(Nanos, String)> {
        lock(&self.conductor).markers.clone()
    }

    pub fn steady_play(&self) -> Option<Nanos> {
        lock(&self.conductor).steady_play
    }

    /// From the schedule's first step to the end of its last, once play is steady.
    pub fn steps(&self) -> Option<TimeRange> {
        lock(&self.conductor).span_of_steps()
    }

    pub fn now(&self) -> Nanos {
        self.shared.clock.now()
    }

    /// When a datagram last came, from either side.
    pub fn last_heard(&self) -> Option<Nanos> {
        lock(&self.shared.board).activity.last_heard
    }

    /// `None` unless they were asked for, and all fitted in memory.
    pub fn take_dropped(&self) -> Option<Vec<Dropped>> {
        lock(&self.shared.board).dropped.take().map(|it| it.0)
    }
}
