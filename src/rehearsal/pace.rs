//! A sender whose window is full holds its messages back, and no packet shows that wait. But the clean run shows when the
//! game makes its messages, and a sender that holds some back sends them only as acknowledgements come.

use super::waits::Wait;
use crate::base::units::{MILLISECOND, Nanos, SECOND, TimeRange};
use crate::formats::Fate;

/// A sender with a full window sends within one update of an acknowledgement.
const PROMPT: Nanos = 25 * MILLISECOND;
/// After so many sends in a row that no acknowledgement prompted, nothing is held back. Fewer can be a late update.
const FREE_SENDS: usize = 3;
/// Datagrams closer together are one send.
const ONE_SEND: Nanos = 3 * MILLISECOND;
/// A game that asks and waits for the answer slows down with the round trip. Under one in so many of its messages overlap.
const FEWEST_OVERLAPS: usize = 50;
/// A handshake takes longer on a slow network, so the same burst can come this much sooner after it.
const MOST_AHEAD: Nanos = 250 * MILLISECOND;
/// A sender that stays as late, to within a tenth, for so long after a fault is not catching up. It left messages out.
const KEEPS_PACE: Nanos = 2 * SECOND;
/// In a steady game, each second has the mean count of messages to within this share, and one message.
const STEADY_WITHIN: f64 = 0.25;
/// A link that sent less than this share of another's was not the same player's.
const SAME_PLAYER: f64 = 0.8;

/// The reliable messages of one direction, in the order of their first sends.
#[derive(Clone)]
pub(super) struct Pace {
    messages: Vec<Wait>,
    /// Its first datagram, at which two runs are laid side by side.
    origin: Nanos,
    /// The sum of their sizes, by which each player is set against every other.
    total: f64,
}

impl Pace {
    pub(super) fn new(waits: &[Wait], origin: Nanos) -> Self {
        let mut messages = waits.to_vec();
        messages.sort_by_key(|it| it.offered);
        let total = waits.iter().map(|it| it.size as f64).sum();
        Self {
            messages,
            origin,
            total,
        }
    }

    /// Players may come in another order on each run, so this is the lightest that sent about as much, or else the heaviest.
    pub(super) fn like<'a>(&self, all: impl Iterator<Item = &'a Self>) -> Option<&'a Self> {
        let mut all: Vec<&Self> = all.collect();
        all.sort_by(|a, b| a.total.total_cmp(&b.total));
        let least = SAME_PLAYER * self.total;
        all.iter()
            .find(|it| it.total >= least)
            .or(all.last())
            .copied()
    }

    fn is_steady(&self) -> bool {
        let second = |time: Nanos| ((time - self.origin) / SECOND).max(0) as usize;
        let mut counts = vec![0.0; second(self.end()) + 1];
        for message in &self.messages {
            counts[second(message.offered)] += 1.0;
        }
        // The first has the handshake, and the last is not whole.
        let whole = counts.get(1..counts.len() - 1).unwrap_or_default();
        let mean = whole.iter().sum::<f64>() / whole.len() as f64;
        whole
            .iter()
            .all(|it| (it - mean).abs() <= STEADY_WITHIN * mean + 1.0)
    }

    fn takes_turns(&self) -> bool {
        let pairs = self.messages.windows(2);
        let overlaps = pairs.filter(|it| it[0].usable > Some(it[1].offered));
        overlaps.count() * FEWEST_OVERLAPS < self.messages.len()
    }

    /// For each message, whether its sender plainly had room for it. `answers` are the other direction's, as offered.
    fn freedom(&self, answers: &[&Fate]) -> Vec<bool> {
        let acknowledged = |it: &Wait| {
            let usable = it.usable?;
            let later = &answers[answers.partition_point(|it| it.offered < usable)..];
            later.iter().find_map(|it| it.delivered())
        };
        let mut prompts: Vec<Nanos> = self.messages.iter().filter_map(acknowledged).collect();
        prompts.sort_unstable();
        let (mut send, mut unprompted) = (None, 0);
        let is_free = |message: &Wait| {
            let time = message.offered;
            if send.is_none_or(|it| time - it > ONE_SEND) {
                let prompt = prompts[..prompts.partition_point(|&it| it <= time)].last();
                let is_prompted = prompt.is_some_and(|it| time - it <= PROMPT);
                (send, unprompted) = (Some(time), if is_prompted { 0 } else { unprompted + 1 });
            }
            unprompted >= FREE_SENDS
        };
        self.messages.iter().map(is_free).collect()
    }

    /// How late each message was first sent, if the game made them as on the clean run. A free sender starts afresh.
    fn lateness(&self, clean: &Self, is_free: &[bool]) -> Vec<Nanos> {
        let made_at = |it: &Wait| it.offered - clean.origin + self.origin;
        let sums = clean.messages.iter().scan(0, |sum, it| {
            *sum += it.size;
            Some(*sum)
        });
        let made_before: Vec<usize> = [0].into_iter().chain(sums).collect();
        let made_by =
            |time: Nanos| made_before[clean.messages.partition_point(|it| made_at(it) <= time)];
        let mut sent = 0;
        let late = |(message, &is_free): (&Wait, &bool)| {
            let twin = clean
                .messages
                .get(made_before[1..].partition_point(|&it| it <= sent));
            let late = twin.map_or(0, |it| (message.offered - made_at(it)).max(0));
            let least = if is_free { made_by(message.offered) } else { 0 };
            sent = (sent + message.size).clamp(least, made_by(message.offered + MOST_AHEAD));
            late
        };
        self.messages.iter().zip(is_free).map(late).collect()
    }

    /// The greatest age at which a message became usable. `may_end_behind` is told how much later the last seconds made it.
    fn worst_age(
        &self,
        clean: &Self,
        is_free: &[bool],
        may_end_behind: impl Fn(Nanos) -> bool,
    ) -> Nanos {
        let lateness = self.lateness(clean, is_free);
        let (mut worst, mut in_spell) = (0, 0);
        for ((message, &late), &is_free) in self.messages.iter().zip(&lateness).zip(is_free) {
            if late == 0 || is_free {
                // What was still to be made up when the sender was free again had never been made.
                (worst, in_spell) = (worst.max(in_spell - late), 0);
            } else {
                in_spell = in_spell.max(late + message.range(message.offered).len());
            }
        }
        let since = self.end() - KEEPS_PACE;
        let lately = &lateness[self.messages.partition_point(|it| it.offered < since)..];
        let [earlier, left] = [lately.first(), lately.last()].map(|it| *it.unwrap_or(&0));
        if !may_end_behind(left - earlier) {
            in_spell -= left;
        }
        worst.max(in_spell)
    }

    fn end(&self) -> Nanos {
        self.messages.last().map_or(self.origin, |it| it.offered)
    }

    /// About how late its messages were at worst, with their wait inside the sender. `fault` is `None` for a
    /// network that was the same throughout.
    pub(super) fn behind(
        &self,
        clean: &Self,
        answers: &[&Fate],
        fault: Option<TimeRange>,
    ) -> Option<Nanos> {
        let is_over = fault.is_some_and(|it| it.end < self.end() - KEEPS_PACE);
        let may_end_behind = |change: Nanos| !is_over || change.abs() > KEEPS_PACE / 10;
        let prompted = (!self.takes_turns())
            .then(|| self.worst_age(clean, &self.freedom(answers), may_end_behind));
        // A sender with slow updates never looks prompted. But a steady game has no rush of its own.
        let made_up = clean
            .is_steady()
            .then(|| self.worst_age(clean, &vec![false; self.messages.len()], |_| false));
        prompted.max(made_up)
    }
}
