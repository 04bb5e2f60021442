//! Shares the followers' work among threads. The router's own thread joins in whenever the others fall behind, so all cores
//! stay busy whether the time goes into reading or into decoding.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::Thread;

use super::follower::{Follower, RoutedBatch};

/// Enough for the router to take over a fair part, and few enough that each gets many packets at a time.
const FOLLOWERS_A_THREAD: usize = 6;
/// The router is about so many batches ahead. Fewer would leave a thread idle, and more would push their bytes out of the cache.
const LEAD: usize = 6;

/// A follower, and what waits for it.
struct Seat<'a> {
    follower: Mutex<Follower<'a>>,
    waiting: Mutex<Vec<RoutedBatch>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Seat<'_> {
    fn backlog(&self) -> usize {
        lock(&self.waiting).len()
    }

    /// Returns whether anything was waiting.
    fn catch_up(&self, follower: &mut Follower) -> bool {
        let waiting = std::mem::take(&mut *lock(&self.waiting));
        waiting.iter().for_each(|parcel| follower.take(parcel));
        !waiting.is_empty()
    }

    /// The same, unless another thread is at it.
    fn try_catch_up(&self) -> bool {
        self.follower
            .try_lock()
            .is_ok_and(|mut it| self.catch_up(&mut it))
    }
}

/// What the router hands its parcels to: each thread, with its seats.
pub(super) struct Crew<'s, 'a>(Vec<(Thread, &'s [Seat<'a>])>);

/// Sends the threads home, also after a panic.
struct Closing<'s, 'a>(Crew<'s, 'a>, &'s AtomicBool);

impl Drop for Closing<'_, '_> {
    fn drop(&mut self) {
        self.1.store(true, Ordering::Release);
        self.0.0.iter().for_each(|it| it.0.unpark());
    }
}

impl<'a> Crew<'_, 'a> {
    pub(super) fn followers(&self) -> usize {
        self.0.iter().map(|it| it.1.len()).sum()
    }

    /// One parcel for each follower.
    pub(super) fn take(&self, parcels: Vec<RoutedBatch>) {
        let seats = self.0.iter().flat_map(|it| it.1);
        seats
            .zip(parcels)
            .for_each(|(seat, parcel)| lock(&seat.waiting).push(parcel));
        self.0.iter().for_each(|it| it.0.unpark());
        for (_, seats) in &self.0 {
            // From the end, so that a follower's state mostly stays in one core's cache.
            if seats.iter().any(|it| it.backlog() > LEAD) {
                seats
                    .iter()
                    .rev()
                    .filter(|it| it.backlog() > LEAD / 2)
                    .any(Seat::try_catch_up);
            }
            for seat in seats.iter().filter(|it| it.backlog() > 2 * LEAD) {
                seat.catch_up(&mut lock(&seat.follower));
            }
        }
    }

    /// Runs `route` with so many more threads, and returns the followers once they have taken all.
    pub(super) fn run<T>(
        threads: usize,
        new_follower: impl Fn() -> Follower<'a>,
        route: impl FnOnce(&Crew<'_, 'a>) -> T,
    ) -> (T, Vec<Follower<'a>>) {
        let seat = |_| Seat {
            follower: Mutex::new(new_follower()),
            waiting: Mutex::default(),
        };
        let (seats, is_closed): (Vec<Seat>, _) = (
            (0..threads * FOLLOWERS_A_THREAD).map(seat).collect(),
            &AtomicBool::new(false),
        );
        let work = |own: &[Seat]| {
            while !is_closed.load(Ordering::Acquire) {
                if own.iter().filter(|it| it.try_catch_up()).count() == 0 {
                    std::thread::park();
                }
            }
        };
        let outcome = std::thread::scope(|scope| {
            let start = |own| (scope.spawn(move || work(own)).thread().clone(), own);
            route(
                &Closing(
                    Crew(seats.chunks(FOLLOWERS_A_THREAD).map(start).collect()),
                    is_closed,
                )
                .0,
            )
        });
        seats.iter().for_each(|it| _ = it.try_catch_up());
        (
            outcome,
            seats
                .into_iter()
                .map(|it| {
                    it.follower
                        .into_inner()
                        .unwrap_or_else(PoisonError::into_inner)
                })
                .collect(),
        )
    }
}
