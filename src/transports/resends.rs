//! One sender's reliable messages, from their first copy to their acknowledgement. It tells which copies were lost,
//! which resends were needless, and how long a message waited for the copy that arrived.

use std::collections::VecDeque;

use super::Marks;
use crate::base::units::{MILLISECOND, Nanos, SECOND, TimeRange};

/// Packets that are sent closer together than this may be acknowledged in any order.
const REORDERING: Nanos = 5 * MILLISECOND;
/// More than any game's transport keeps in flight.
const MOST_PENDING: usize = 1024;
const MOST_COPIES: usize = 64;
const MOST_RECOVERED: usize = 32;
/// A message that is neither acknowledged nor sent again for so long had an acknowledgement that could not be read.
const PATIENCE: Nanos = 20 * SECOND;

/// One send of a message.
#[derive(Clone, Copy)]
pub(super) struct Transmission {
    pub time: Nanos,
    pub packet: u32,
    /// What an acknowledgement of this copy alone names: its send time, or its datagram's number.
    pub stamp: Option<u64>,
}

struct Pending {
    key: u64,
    first: Transmission,
    resends: Vec<Transmission>,
    /// So many of its copies, from the first on, are known to be lost.
    lost: usize,
    /// The receiver has asked for it.
    is_missed: bool,
}

/// What has been found out about the sender's earlier packets.
#[derive(Default)]
pub(super) struct Fates {
    pub marks: Vec<(u32, Marks)>,
    /// Marks that have turned out wrong.
    pub cleared: Vec<(u32, Marks)>,
    /// From a message's first copy to each one that it needed.
    pub waits: Vec<TimeRange>,
}

/// The messages that wait for their acknowledgement, in the order of their first copies.
#[derive(Default)]
pub(super) struct Resends {
    pending: VecDeque<Pending>,
    /// The last messages that were settled with a lost copy, which may yet turn out to have been overtaken.
    recovered: VecDeque<Pending>,
    /// When the latest copy that is known to have arrived was sent.
    newest_arrived: Option<Nanos>,
    quickest: Option<Nanos>,
    /// The longest of the recent round trips.
    slowest: Nanos,
    /// A message was given up, so one that is not pending need not have been acknowledged.
    has_given_up: bool,
    /// Its acknowledgements may be held up by an earlier hole, so a late one says nothing of which copy arrived.
    is_stream: bool,
    pub has_read_ack: bool,
    pub fates: Fates,
}

impl Pending {
    fn copies(&self) -> impl DoubleEndedIterator<Item = &Transmission> + Clone {
        std::iter::once(&self.first).chain(&self.resends)
    }

    /// Takes the first `count` copies for lost, which makes the resend of each a needed one.
    fn lose(&mut self, count: usize, fates: &mut Fates) {
        let pairs = self.copies().zip(&self.resends).take(count).skip(self.lost);
        for (lost, resend) in pairs {
            fates.marks.push((lost.packet, Marks::UNANSWERED));
            fates.marks.push((resend.packet, Marks::NEEDED));
            fates
                .waits
                .push(TimeRange::new(self.first.time, resend.time));
        }
        self.lost = self.lost.max(count);
    }

    /// The copy at this position has arrived after all, so no resend from it on was needed.
    fn find(&mut self, position: usize, fates: &mut Fates) {
        let pairs = self.copies().zip(&self.resends).take(self.lost);
        for (found, resend) in pairs.skip(position) {
            fates.cleared.push((found.packet, Marks::UNANSWERED));
            fates.cleared.push((resend.packet, Marks::NEEDED));
            fates.marks.push((resend.packet, Marks::NEEDLESS));
        }
        self.lost = self.lost.min(position);
    }

    fn position_of(&self, stamp: Option<u64>) -> Option<usize> {
        stamp.and_then(|_| self.copies().position(|it| it.stamp == stamp))
    }
}

impl Resends {
    /// Takes a message that has not passed the capture point before.
    #[inline]
    pub(super) fn sent(&mut self, key: u64, first: Transmission) {
        let is_stale =
            |it: &Pending| first.time - it.resends.last().unwrap_or(&it.first).time > PATIENCE;
        if self.pending.len() == MOST_PENDING || self.pending.front().is_some_and(is_stale) {
            self.pending.pop_front();
            self.has_given_up = true;
        }
        self.pending.push_back(Pending {
            key,
            first,
            resends: Vec::new(),
            lost: 0,
            is_missed: false,
        });
    }

    pub(super) fn resent(&mut self, key: u64, copy: Transmission) {
        let Some(message) = self.pending.iter_mut().rfind(|it| it.key == key) else {
            // Its acknowledgement has passed already.
            let is_known = self.has_read_ack && !self.has_given_up;
            return self
                .fates
                .marks
                .extend(is_known.then_some((copy.packet, Marks::NEEDLESS)));
        };
        if message.resends.len() == MOST_COPIES {
            return;
        }
        let is_overtaken = |it: &&Transmission| Some(it.time + REORDERING) < self.newest_arrived;
        let overtaken = message.copies().take_while(is_overtaken).count();
        let missed = usize::from(std::mem::take(&mut message.is_missed));
        message.resends.push(copy);
        message.lose(overtaken.max(missed), &mut self.fates);
    }

    /// For a stream, whose sender may cut its bytes up anew: the key of the last pending message that passes the test.
    pub(super) fn last_key(&self, test: impl Fn(u64) -> bool) -> Option<u64> {
        self.pending.iter().map(|it| it.key).rfind(|&it| test(it))
    }

    /// The receiver has something later, and lacks this.
    pub(super) fn missed(&mut self, key: u64, now: Nanos) {
        let least = self.quickest.unwrap_or(0);
        if let Some(message) = self.pending.front_mut().filter(|it| it.key == key) {
            message.is_missed |= now - message.first.time >= least;
        }
    }

    #[inline]
    pub(super) fn timed(&mut self, round_trip: Nanos) {
        self.quickest = Some(self.quickest.map_or(round_trip, |it| it.min(round_trip)));
        self.slowest = round_trip.max(self.slowest - self.slowest / 16);
    }

    /// `stamp` names the copy, where the acknowledgement does.
    #[inline]
    pub(super) fn acknowledged(&mut self, key: u64, stamp: Option<u64>, now: Nanos) {
        let position = self.pending.iter().position(|it| it.key == key);
        if let Some(message) = position.and_then(|at| self.pending.remove(at)) {
            let named = message.position_of(stamp);
            self.settle(message, named, now);
        } else if let Some(message) = self.recovered.iter_mut().rfind(|it| it.key == key)
            && let Some(position) = message.position_of(stamp)
        {
            message.find(position, &mut self.fates);
        }
    }

    /// For an acknowledgement of everything up to some number.
    #[inline]
    pub(super) fn acknowledged_while(&mut self, has_arrived: impl Fn(u64) -> bool, now: Nanos) {
        while let Some(message) = self.pending.pop_front_if(|it| has_arrived(it.key)) {
            self.settle(message, None, now);
        }
    }

    /// The same for TCP.
    #[inline]
    pub(super) fn acknowledged_bytes(&mut self, has_arrived: impl Fn(u64) -> bool, now: Nanos) {
        self.is_stream = true;
        self.acknowledged_while(has_arrived, now);
    }

    /// For a list of the messages that have arrived.
    pub(super) fn acknowledged_keys(&mut self, has_arrived: impl Fn(u64) -> bool, now: Nanos) {
        self.settle_all(|it| has_arrived(it.key).then_some(None), now);
    }

    /// For a list of the datagrams that have arrived.
    pub(super) fn acknowledged_stamps(&mut self, has_arrived: impl Fn(u64) -> bool, now: Nanos) {
        let arrived = |it: &Pending| {
            it.copies()
                .position(|it| it.stamp.is_some_and(&has_arrived))
        };
        self.settle_all(|it| arrived(it).map(Some), now);
    }

    fn settle_all(&mut self, arrival: impl Fn(&Pending) -> Option<Option<usize>>, now: Nanos) {
        let mut at = 0;
        while let Some(message) = self.pending.get(at) {
            match arrival(message).and_then(|copy| Some((self.pending.remove(at)?, copy))) {
                Some((message, copy)) => {
                    // Such lists come unasked, so the transport may have no other round trips than its pings.
                    if message.resends.is_empty() {
                        self.timed(now - message.first.time);
                    }
                    self.settle(message, copy, now)
                }
                None => at += 1,
            }
        }
    }

    #[inline]
    fn settle(&mut self, mut message: Pending, named: Option<usize>, now: Nanos) {
        self.has_read_ack = true;
        self.has_given_up &= !self.pending.is_empty();
        if message.resends.is_empty() {
            self.newest_arrived = self.newest_arrived.max(Some(message.first.time));
            return;
        }
        let arrived = named.unwrap_or_else(|| self.likeliest_copy(&message, now));
        let sent_at = message.copies().nth(arrived).map_or(now, |it| it.time);
        self.newest_arrived = self.newest_arrived.max(Some(sent_at));
        message.lose(arrived, &mut self.fates);
        message.find(arrived, &mut self.fates);
        let is_sure = |it: &&Transmission| !self.is_stream || Some(now - it.time) < self.quickest;
        let needless = message.resends.iter().skip(arrived).filter(is_sure);
        self.fates
            .marks
            .extend(needless.map(|it| (it.packet, Marks::NEEDLESS)));
        if message.lost > 0 {
            if self.recovered.len() == MOST_RECOVERED {
                self.recovered.pop_front();
            }
            self.recovered.push_back(message);
        }
    }

    /// The first copy that an acknowledgement at `now` answers in a usual time. If it is late for all, the path has
    /// become slower, and that is no sign of loss.
    fn likeliest_copy(&mut self, message: &Pending, now: Nanos) -> usize {
        let usual = self.quickest.unwrap_or(0) * 3 / 4..=self.slowest * 5 / 4 + REORDERING;
        let mut candidates = message.copies().enumerate().skip(message.lost);
        let first = candidates.clone().next().map_or(now, |it| it.1.time);
        match candidates.find(|(_, it)| usual.contains(&(now - it.time))) {
            Some((position, _)) if self.quickest.is_some() => position,
            _ => {
                self.slowest = self.slowest.max(now - first);
                message.lost
            }
        }
    }
}
