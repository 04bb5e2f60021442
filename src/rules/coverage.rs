//! What a check could not see. A check that matters passes only if that part could not have broken its limit.

use super::{Policy, Rule, RuleId, Severity};
use crate::payloads::Unreadable;

/// Why a check has no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BlindSpot {
    NoTimes,
    Filter,
    MissingPackets,
    UnreadMessages,
    Payloads(Unreadable),
    Offload,
    NoAcknowledgements,
    NoSequenceNumbers,
    LaterLoss,
    Relay,
}

impl BlindSpot {
    pub fn reason(self) -> &'static str {
        match self {
            Self::NoTimes => "the capture has no times",
            Self::Filter => "the filter hides part of the link",
            Self::MissingPackets => "the packets that the capture lacks could break the budget",
            Self::UnreadMessages => "the bytes whose type cannot be read could break the budget",
            Self::Payloads(unreadable) => unreadable.reason(),
            Self::Offload => "offload hides the sizes on the wire",
            Self::NoAcknowledgements => "no acknowledgement can be read",
            Self::NoSequenceNumbers => "no sequence number can be read",
            Self::LaterLoss => "loss after the capture point cannot be seen",
            Self::Relay => {
                "it is above one player's budget, but may be a relay with several players behind it"
            }
        }
    }

    /// What the user can do about it.
    pub fn remedy(self) -> &'static str {
        match self {
            Self::NoTimes => "Capture again with a tool that records them.",
            Self::Filter => "Leave the filter out.",
            Self::MissingPackets => "Capture again, with a capture filter for the game's port.",
            Self::UnreadMessages | Self::Payloads(Unreadable::Cut | Unreadable::Encrypted) => {
                "Capture whole packets, and give `--keys` or turn encryption off for the playtest."
            }
            Self::Payloads(_) => "Choose fewer links with `--game`.",
            Self::Offload => "Turn offload off, as the note says, and capture again.",
            Self::NoAcknowledgements | Self::NoSequenceNumbers => {
                "Declare the header under [[protocols]] in the profile."
            }
            Self::LaterLoss => {
                "Capture at a player, or turn the rule off for the server under [[ignore]]."
            }
            Self::Relay => "Give it budgets of its own under [[hosts]] in a profile.",
        }
    }
}

/// A rule that the capture could not answer for some links or hosts.
#[derive(Clone)]
pub struct Unchecked {
    pub rule: &'static Rule,
    pub blind_spot: BlindSpot,
    pub count: usize,
    /// The first of them.
    pub example: super::Subject,
}

impl Unchecked {
    /// Such as "4 links".
    pub fn subjects(&self) -> String {
        let is_link = matches!(self.example, super::Subject::Link(_));
        crate::base::show::counted(self.count, if is_link { "link" } else { "host" })
    }
}

impl Policy {
    /// The gravest finding that the rule can give.
    fn gravest(&self, id: RuleId) -> Option<Severity> {
        let has_error_limit = match id {
            RuleId::LargePayloads => self.threshold(id, "error_bytes") < f64::from(u16::MAX),
            RuleId::SlowJoin => self.budget.limits_joins(),
            _ => false,
        };
        let severity = self.severity(id)?;
        Some(if has_error_limit {
            Severity::Error
        } else {
            severity
        })
    }

    /// Whether a pass needs the rule's answer: it can fail the verdict, and is an error or was set by the profile. The
    /// rest is advice, of which an encrypted game simply gets less.
    pub fn is_required(&self, id: RuleId, fail_on: Severity) -> bool {
        let gravest = self.gravest(id);
        gravest >= Some(fail_on)
            && (gravest == Some(Severity::Error) || self.settings[id as usize].is_stated)
    }

    /// With only the rules that can fail the verdict.
    pub fn failing(&self, fail_on: Severity) -> Self {
        self.keeping(|rule| self.gravest(rule.id) >= Some(fail_on))
    }
}
