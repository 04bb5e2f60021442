//! How far each guess about a host or a link can be trusted.

use super::evidence::{ClassSignal, PLAUSIBLE};
use super::sides::WEAK_REASONS;
use super::{Class, Game, HostId};
use crate::capture::{Capture, LinkId};

/// How far a guessed class or role can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Confidence {
    Firm,
    Weak,
    Corrected,
}

/// Steady sending, and at most one lesser sign besides.
const WEAK_UP_TO: i32 = PLAUSIBLE + 2;

impl Confidence {
    /// The text, with a sign of what it rests on.
    pub fn mark(self, text: &str) -> String {
        format!("{text}{}", ["", "?", " (set)"][self as usize])
    }
}

impl Game {
    /// Of its class.
    pub fn link_confidence(&self, capture: &Capture, link: LinkId) -> Confidence {
        let classification = self.classification(capture, link);
        let is_barely_a_game = classification.class == Class::Game
            && classification.is_play
            && classification.evidence.weight() <= WEAK_UP_TO;
        match classification.evidence {
            evidence if evidence.has(ClassSignal::Corrected) => Confidence::Corrected,
            evidence if evidence.has(ClassSignal::Named) => Confidence::Firm,
            _ if classification.is_also_steady || is_barely_a_game => Confidence::Weak,
            _ => Confidence::Firm,
        }
    }

    /// Of its role, and of its being one host.
    pub fn host_confidence(&self, id: HostId) -> Confidence {
        let host = self.host(id);
        let is_merged = self
            .corrections
            .hosts
            .iter()
            .any(|other| other.same_as.is_some_and(|target| target.matches(host.end)));
        if is_merged || self.stated_role(id).is_some() {
            Confidence::Corrected
        } else if WEAK_REASONS.contains(&host.why) {
            Confidence::Weak
        } else {
            Confidence::Firm
        }
    }
}
