//! The two threads that move datagrams.
//!
//! On Windows, every wait with a timeout follows a tick of 15.6 ms, and only `sleep` has a finer timer. So the reader waits
//! for sockets alone, and the sender takes short naps while it holds anything.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use mio::{Events, Poll, Registry, Token, Waker};

use super::sockets::{self, Listener};
use super::switchboard::{Departure, Event, Source, Switchboard};
use super::{RelayRequest, lock};
use crate::base::units::{MICROSECOND, Nanos};
use crate::formats::{DropCause, Fate, Passage, Way};

/// A nap cannot be cut short, so a datagram that is due at once may be late by this.
const LONGEST_NAP: Nanos = 250 * MICROSECOND;
/// Each socket gets so many reads in its turn.
const READS_A_TURN: usize = 32;
/// Windows refuses a read into less than the datagram.
const LONGEST_DATAGRAM: usize = 1 << 16;
const WAKE: Token = Token(usize::MAX);

/// Time since 1970 in whole microseconds, which does not follow the system's clock when that is set.
pub(super) struct Clock(Instant, Nanos);

impl Clock {
    pub(super) fn now(&self) -> Nanos {
        self.1 + self.0.elapsed().as_micros() as Nanos * MICROSECOND
    }

    /// A time of its own for each datagram, by which its fate is found.
    fn stamp(&self, last: &mut Nanos) -> Nanos {
        *last = self.now().max(*last + MICROSECOND);
        *last
    }
}

pub(super) struct Shared {
    pub board: Mutex<Switchboard>,
    pub clock: Clock,
    has_work: Condvar,
    waker: Waker,
    is_reading: AtomicBool,
    is_sending: AtomicBool,
}

/// A send to a closed port makes a later call on that socket fail, though it is some other datagram's fault.
fn is_echo_of_earlier(error: &io::Error) -> bool {
    use io::ErrorKind::*;
    matches!(
        error.kind(),
        ConnectionReset | ConnectionRefused | HostUnreachable | NetworkUnreachable | Interrupted
    )
}

impl Shared {
    pub(super) fn new(
        request: &RelayRequest,
        listeners: Vec<Listener>,
        registry: Registry,
    ) -> io::Result<Self> {
        Ok(Self {
            waker: Waker::new(&registry, WAKE)?,
            board: Mutex::new(Switchboard::new(request, listeners, registry)?),
            clock: Clock(
                Instant::now(),
                jiff::Timestamp::now().as_microsecond() * MICROSECOND,
            ),
            has_work: Condvar::new(),
            is_reading: true.into(),
            is_sending: true.into(),
        })
    }

    pub(super) fn stop_reading(&self) {
        self.is_reading.store(false, Ordering::Relaxed);
        self.waker.wake().ok();
    }

    pub(super) fn stop_sending(&self) {
        // Under the lock, or the sender could go to sleep between its look and our call.
        let _board = lock(&self.board);
        self.is_sending.store(false, Ordering::Relaxed);
        self.wake_sender();
    }

    pub(super) fn wake_sender(&self) {
        self.has_work.notify_one();
    }

    pub(super) fn unread_drops(&self) -> u64 {
        let addresses = lock(&self.board).addresses();
        sockets::unread_drops(&addresses)
    }

    pub(super) fn read(&self, mut poll: Poll) -> io::Result<()> {
        let (mut events, mut ready) = (Events::with_capacity(1024), Vec::new());
        let (mut buffer, mut last) = (vec![0; LONGEST_DATAGRAM], 0);
        while self.is_reading.load(Ordering::Relaxed) {
            match poll.poll(&mut events, (!ready.is_empty()).then_some(Duration::ZERO)) {
                Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
                _ => ready.extend(events.iter().map(|it| it.token())),
            }
            ready.sort_unstable();
            ready.dedup();
            ready.retain(|&token| {
                let source = lock(&self.board).source(token);
                source.is_some_and(|it| self.read_some(&it, &mut buffer, &mut last))
            });
        }
        Ok(())
    }

    /// Returns whether the socket may have more.
    fn read_some(&self, source: &Source, buffer: &mut [u8], last: &mut Nanos) -> bool {
        let socket = match source {
            Source::Players(_, socket) => &**socket,
            Source::Server(upstream) => &upstream.socket,
        };
        let (mut came, mut has_more) = (Vec::new(), true);
        for _ in 0..READS_A_TURN {
            match socket.recv_from(buffer) {
                Ok((len, sender)) => {
                    came.push((sender, Arc::from(&buffer[..len]), self.clock.stamp(last)))
                }
                Err(error) => has_more = error.kind() != io::ErrorKind::WouldBlock,
            }
            if !has_more {
                break;
            }
        }
        let mut board = lock(&self.board);
        came.into_iter()
            .for_each(|(sender, payload, time)| board.offer(source, sender, payload, time));
        drop(board);
        self.wake_sender();
        has_more
    }

    pub(super) fn send(&self) {
        let (mut due, mut sent, mut last) = (Vec::new(), Vec::new(), 0);
        let mut board = lock(&self.board);
        while self.is_sending.load(Ordering::Relaxed) {
            let now = self.clock.now();
            let next = board.take_due(now, &mut due);
            if due.is_empty() && next.is_none() {
                board = self
                    .has_work
                    .wait(board)
                    .unwrap_or_else(PoisonError::into_inner);
                continue;
            }
            drop(board);
            if let Some(next) = next.filter(|_| due.is_empty()) {
                std::thread::sleep(Duration::from_nanos(
                    (next - now).clamp(0, LONGEST_NAP) as u64
                ));
            }
            for departure in due.drain(..) {
                // Before the send, so that no answer is stamped earlier than its question.
                last = last.max(departure.datagram.offered);
                let time = self.clock.stamp(&mut last);
                sent.push((transmit(&departure).is_ok().then_some(time), departure));
            }
            board = lock(&self.board);
            sent.drain(..)
                .for_each(|(time, departure)| settle(&mut board, departure, time));
        }
    }
}

fn transmit(departure: &Departure) -> io::Result<usize> {
    let ((upstream, payload), (listener, client)) =
        (&departure.datagram.contents, &departure.player);
    let payload = &payload.bytes;
    let send = || match departure.way {
        Way::Up if upstream.id.server.ip().is_loopback() => {
            upstream.socket.send_to(payload, upstream.id.server)
        }
        Way::Up => upstream.socket.send(payload),
        Way::Down => listener.send_to(payload, *client),
    };
    send().or_else(|error| {
        if is_echo_of_earlier(&error) {
            send()
        } else {
            Err(error)
        }
    })
}

/// `time` is `None` if the system refused it.
fn settle(
    board: &mut Switchboard,
    Departure { way, datagram, .. }: Departure,
    time: Option<Nanos>,
) {
    let (socket, payload) = (datagram.contents.0.id, datagram.contents.1);
    let micros = |time: Nanos| (time / MICROSECOND).clamp(0, u32::MAX.into()) as u32;
    let passage = |time: Nanos| Passage {
        held: micros(time - datagram.offered),
        queued: micros(datagram.queued),
        late: micros(time - datagram.due),
        is_copy: datagram.is_copy,
    };
    let fate = Fate {
        offered: datagram.offered,
        ip_len: datagram.ip_len,
        outcome: time.map(passage).ok_or(DropCause::Overload),
    };
    match time {
        Some(time) => {
            if way == Way::Up {
                board.log(Event::Seen(time, way, socket, payload));
            }
            board.log(Event::Settled(way, socket, fate));
        }
        None if datagram.is_copy => {}
        None => board.drop_datagram(way, socket, &payload.bytes, fate),
    }
}
