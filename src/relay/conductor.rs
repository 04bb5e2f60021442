//! Waits for steady play, and then makes each change of the schedule at its time.

use std::collections::VecDeque;

use super::switchboard::{Activity, Switchboard};
use super::{Change, Schedule, Step};
use crate::base::show;
use crate::base::units::{END_OF_TIME, Nanos, SECOND, TimeRange};

/// Play is steady when two seconds in a row carry this nearly the same, with no new player.
const MOST_SWING: f64 = 0.25;
/// A game that is never so even has finished loading by now.
const LONGEST_LOADING: Nanos = 20 * SECOND;

/// A change with its time.
struct Planned {
    range: TimeRange,
    change: Change,
    has_begun: bool,
}

pub(super) struct Conductor {
    schedule: Schedule,
    /// Those that have not ended. The later lie over the earlier.
    planned: Vec<Planned>,
    /// How things stood at each tick of the last two seconds.
    recent: VecDeque<(Nanos, Activity)>,
    pub steady_play: Option<Nanos>,
    pub markers: Vec<(Nanos, String)>,
    markers_taken: usize,
}

impl Conductor {
    pub(super) fn new(schedule: Schedule, board: &mut Switchboard) -> Self {
        board.impose(schedule.start.clone(), 0);
        Self {
            schedule,
            planned: Vec::new(),
            recent: VecDeque::new(),
            steady_play: None,
            markers: Vec::new(),
            markers_taken: 0,
        }
    }

    pub(super) fn add(&mut self, change: Change, start: Nanos, length: Option<Nanos>) {
        let range = TimeRange::new(start, length.map_or(END_OF_TIME, |it| start + it));
        self.planned.push(Planned {
            range,
            change,
            has_begun: false,
        });
        self.planned.sort_by_key(|it| it.range.start);
    }

    pub(super) fn span_of_steps(&self) -> Option<TimeRange> {
        let start = self.steady_play?;
        let span = |step: &Step| {
            let is_instant = step.change.preset.is_none() && step.change.settings.is_empty();
            TimeRange::new(
                start + step.at,
                step.length
                    .or(is_instant.then_some(0))
                    .map_or(END_OF_TIME, |it| start + step.at + it),
            )
        };
        self.schedule
            .steps
            .iter()
            .map(span)
            .reduce(TimeRange::union)
    }

    /// Why the players did not have the network that was asked for, if they did not.
    pub(super) fn shortfall(&self, board: &Switchboard) -> Option<&'static str> {
        let changes = self
            .schedule
            .start
            .iter()
            .chain(self.schedule.steps.iter().map(|it| &it.change));
        let is_absent = |change: &Change| {
            change
                .player
                .is_some_and(|it| !board.seen_players.contains(&it))
        };
        let waits = !self.schedule.steps.is_empty()
            && (self.steady_play.is_none() || self.planned.iter().any(|it| !it.has_begun));
        board.activity.first_answer?;
        match changes.filter(|it| !it.is_empty()).any(is_absent) {
true => Some("its conditions name a player who never came"),
false => waits.then_some("it ended before a step of its schedule began. Play for longer, or give `start_after`"),
}
    }

    pub(super) fn take_markers(&mut self) -> Vec<(Nanos, String)> {
        self.markers[std::mem::replace(&mut self.markers_taken, self.markers.len())..].to_vec()
    }

    fn is_steady(&mut self, activity: Activity, now: Nanos) -> bool {
        let Some(since) = activity.first_answer.map(|it| now - it) else {
            return false;
        };
        if let Some(stated) = self.schedule.start_after {
            return since >= stated;
        }
        self.recent.push_back((now, activity));
        while self
            .recent
            .get(1)
            .is_some_and(|it| now - it.0 >= 2 * SECOND)
        {
            self.recent.pop_front();
        }
        let ((oldest, first), (_, middle)) = (
            self.recent[0],
            self.recent[self.recent.partition_point(|it| now - it.0 > SECOND)],
        );
        let bytes = |from: Activity, to: Activity| {
            [0, 1].map(|way| (to.bytes[way] - from.bytes[way]) as f64)
        };
        let (earlier, later) = (bytes(first, middle), bytes(middle, activity));
        let [before, after] = [earlier, later].map(|it| it[0] + it[1]);
        let is_even = now - oldest >= 2 * SECOND
            && first.connections == activity.connections
            && !later.contains(&0.0)
            && (after - before).abs() <= MOST_SWING * before.max(after);
        let is_usual = self.schedule.usual_kbit_s.is_none_or(|usual| {
            (crate::base::units::kbit(before + after) / 2.0 - usual).abs() <= MOST_SWING * usual
        });
        // A game that is known to send in bursts need not be even.
        let is_even = if self.schedule.usual_kbit_s.is_some() {
            is_usual && now - oldest >= 2 * SECOND && first.connections == activity.connections
        } else {
            is_even
        };
        since >= self.schedule.not_before
            && (is_even || since >= self.schedule.not_before + LONGEST_LOADING)
    }

    pub(super) fn tick(&mut self, board: &mut Switchboard, now: Nanos) {
        board.expire(now);
        if self.steady_play.is_none() && self.is_steady(board.activity, now) {
            self.steady_play = Some(now);
            for step in self.schedule.steps.clone() {
                self.add(step.change, now + step.at, step.length);
            }
        }
        if self.markers.is_empty() && board.activity.connections > 0 {
            let start = self.schedule.start.iter().filter(|it| !it.is_empty());
            self.markers
                .extend(start.map(|it| (now, show::capitalised(&it.words()))));
        }
        let mut is_changed = false;
        for planned in self
            .planned
            .iter_mut()
            .filter(|it| !it.has_begun && it.range.start <= now)
        {
            (planned.has_begun, is_changed) = (true, true);
            self.markers
                .push((now, show::capitalised(&planned.change.words())));
            if planned.change.new_port {
                board.change_port(planned.change.player);
            }
        }
        for ended in self.planned.extract_if(.., |it| it.range.end <= now) {
            self.markers.push((
                now,
                format!(
                    "End of {}",
                    ended.change.words().replace("an outage", "the outage")
                ),
            ));
            is_changed = true;
        }
        if is_changed {
            let begun = self
                .planned
                .iter()
                .filter(|it| it.has_begun)
                .map(|it| &it.change);
            board.impose(
                self.schedule.start.iter().chain(begun).cloned().collect(),
                now,
            );
        }
    }
}
