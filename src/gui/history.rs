//! Undo and redo. It compares what the user has set from frame to frame, so no kind of edit can be missed.

use super::settings::Annotations;
use crate::base::units::TimeRange;
use crate::planning::whatif::WhatIf;
use crate::profile::ProfileFile;

const MOST_STEPS: usize = 200;

/// A snapshot of all that can be undone.
#[derive(Clone, PartialEq)]
pub(super) struct Edits {
    pub profile: ProfileFile,
    pub annotations: Annotations,
    pub range: Option<TimeRange>,
    pub plan: WhatIf,
}

impl Edits {
    /// What to call the step between the two.
    fn difference(&self, other: &Self) -> &'static str {
        let [own, theirs] = [self, other].map(|edits| (&edits.annotations, &edits.profile));
        let merges = |(annotations, profile): (&Annotations, &ProfileFile)| {
            annotations
                .hosts
                .iter()
                .chain(&profile.hosts)
                .filter(|host| host.same_as.is_some())
                .count()
        };
        let names = [
            (merges(own) != merges(theirs), "merge"),
            (own.0.hosts != theirs.0.hosts, "change to a host"),
            (own.0.links != theirs.0.links, "change of class"),
            (own.0.ranges != theirs.0.ranges, "named range"),
            (own.0.markers != theirs.0.markers, "marker"),
            (own.1.ignore != theirs.1.ignore, "ignore"),
            (own.1 != theirs.1, "profile edit"),
            (self.plan != other.plan, "change to the plan"),
        ];
        names
            .into_iter()
            .find(|(differs, _)| *differs)
            .map_or("range", |(_, name)| name)
    }
}

/// The steps to undo and to redo.
#[derive(Default)]
pub(super) struct History {
    /// The capture and the profile that it is the history of.
    subject: (String, String),
    /// The last is the present.
    done: Vec<Edits>,
    undone: Vec<Edits>,
}

impl History {
    pub(super) fn note(&mut self, subject: (String, String), now: Edits) {
        if self.subject != subject {
            *self = Self {
                subject,
                ..Self::default()
            };
        }
        if self.done.last() != Some(&now) {
            self.done.push(now);
            self.done
                .drain(..self.done.len().saturating_sub(MOST_STEPS));
            self.undone.clear();
        }
    }

    pub(super) fn next_undo(&self) -> Option<&'static str> {
        self.done
            .last_chunk()
            .map(|[before, now]| before.difference(now))
    }

    pub(super) fn next_redo(&self) -> Option<&'static str> {
        Some(self.undone.last()?.difference(self.done.last()?))
    }

    /// Returns the step's name, and what to go back to.
    pub(super) fn undo(&mut self) -> Option<(&'static str, Edits)> {
        let name = self.next_undo()?;
        self.undone.extend(self.done.pop());
        Some((name, self.done.last()?.clone()))
    }

    pub(super) fn redo(&mut self) -> Option<(&'static str, Edits)> {
        let name = self.next_redo()?;
        self.done.extend(self.undone.pop());
        Some((name, self.done.last()?.clone()))
    }
}
