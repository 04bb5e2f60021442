//! What a plan may leave out. It never throws away an event or an input: only what is declared or shown to be state.

use super::PlanSearch;
use crate::analysis::Heading;
use crate::fields::row_of;
use crate::fixes::Fix;
use crate::fixes::messages::MessageLever;
use crate::messages::names::{Meaning, meaning};
use crate::payloads::PayloadSample;
use crate::payloads::continuity::is_continuous;
use crate::planning::trial::LinkTrial;

/// What the profile's `state` calls the payloads of a link that has no types.
const UNTYPED: &str = "datagram";
const SAMPLED: usize = 480;

impl PlanSearch<'_> {
    fn is_declared_state(&self, name: &str) -> bool {
        self.analysis
            .capture()
            .decoder_settings
            .schemas
            .state
            .iter()
            .any(|it| it.eq_ignore_ascii_case(name))
    }

    fn busiest(&self, direction: Heading) -> Option<&LinkTrial<'_>> {
        self.going(direction)
            .map(|it| &self.trials[it])
            .max_by_key(|it| it.replay.packets.len())
    }

    /// Whether it comes on a timer, as state does, and not when something happens.
    fn is_regular(&self, direction: Heading, name: &str) -> bool {
        let cadences: Vec<_> = self
            .going(direction)
            .filter_map(|it| self.trials[it].cadence(name))
            .collect();
        cadences.iter().filter(|it| it.is_regular).count() * 2 > cadences.len()
    }

    /// Whether each message replaces the one before.
    pub(super) fn is_state(&self, direction: Heading, name: &str) -> bool {
        let meaning = meaning(name);
        if self.is_declared_state(name) {
            return true;
        }
        if direction == Heading::FromPlayers
            || meaning.is_some_and(|it| it != Meaning::State)
            || !self.is_regular(direction, name)
        {
            return false;
        }
        let read = self
            .scope
            .field_sample()
            .types
            .iter()
            .find(|it| it.heading == direction && row_of(&it.name) == name);
        // A peer's input moves as smoothly as its state.
        let follows_on = || {
            let trial = self
                .busiest(direction)
                .filter(|_| direction != Heading::BetweenPeers);
            let sample = trial.and_then(|it| {
                PayloadSample::of_message(
                    self.analysis.capture(),
                    it.link,
                    it.replay.packets,
                    SAMPLED,
                    name,
                )
                .ok()
            });
            sample.is_some_and(|it| is_continuous(&it))
        };
        match read {
            Some(read) if read.holds_events() => false,
            _ => {
                meaning == Some(Meaning::State)
                    || read.is_some_and(|it| it.is_state())
                    || follows_on()
            }
        }
    }

    /// The same for all that links with no known types send.
    pub(super) fn is_all_state(&self, direction: Heading) -> bool {
        let Some(trial) = self.busiest(direction) else {
            return false;
        };
        let capture = self.analysis.capture();
        let has_types = capture
            .ledger(trial.link)
            .is_some_and(|it| it.has_messages())
            && !capture.is_inferred(trial.link);
        let is_shown = || {
            let sample = self.scope.field_sample();
            let read: Vec<_> = sample
                .types
                .iter()
                .filter(|it| it.heading == direction && !it.is_inferred)
                .collect();
            let by_fields = !read.is_empty()
                && read.iter().all(|it| it.is_state())
                && sample.unread.iter().all(|it| it.0 != direction);
            direction == Heading::ToPlayers
                && !read.iter().any(|it| it.holds_events())
                && (by_fields || trial.replay.sample().as_ref().is_ok_and(is_continuous))
        };
        !has_types && (self.is_declared_state(UNTYPED) || is_shown())
    }

    /// What a server sends on a timer with the same contents is state. What a player sends twice may be two shots.
    fn may_skip_repeats(&self, direction: Heading, name: &str) -> bool {
        let is_servers = matches!(direction, Heading::ToPlayers | Heading::BetweenServers);
        self.is_state(direction, name)
            || is_servers
                && meaning(name).is_none_or(|it| it == Meaning::State)
                && self.is_regular(direction, name)
                && !self.scope.field_sample().types.iter().any(|it| {
                    it.heading == direction && row_of(&it.name) == name && it.names_events()
                })
    }

    pub(super) fn is_safe(&self, direction: Heading, fix: &Fix) -> bool {
        let of_message = |(name, lever): &(String, MessageLever)| match lever {
            MessageLever::OnChange => self.may_skip_repeats(direction, name),
            MessageLever::AtMost(_) => self.is_state(direction, name),
            MessageLever::Never => false,
        };
        let may_drop_repeats = || {
            let Some(link) = self.busiest(direction).map(|it| it.link) else {
                return false;
            };
            let rows = self.analysis.play_message_rows(link);
            let mut repeated = rows.iter().filter(|it| {
                it.is_message
                    && it.tally.unchanged > 0
                    && !self.analysis.capture().is_inferred(link)
            });
            let is_on_timer =
                direction == Heading::ToPlayers && self.analysis.health(link).tick.is_some();
            (is_on_timer || self.is_declared_state(UNTYPED))
                && repeated.all(|it| self.may_skip_repeats(direction, &it.name))
        };
        fix.messages.iter().all(of_message)
            && (!fix.keep_newest || self.is_all_state(direction))
            && (!fix.drop_repeats || may_drop_repeats())
    }
}
