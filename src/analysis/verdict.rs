//! Pass, fail, or "cannot tell". Having nothing left to judge is never a pass.

use serde::{Deserialize, Serialize};

use crate::base::show;

/// The outcome of a gate: pass, fail, or cannot tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Inconclusive,
    Fail,
}

impl Verdict {
    pub fn of(fails: bool, doubts: &[Doubt]) -> Self {
        match (fails, doubts) {
            (true, _) => Self::Fail,
            (false, []) => Self::Pass,
            (false, _) => Self::Inconclusive,
        }
    }

    /// Findings that only a guess brings about do not fail it.
    pub fn of_findings(fails: bool, doubts: &[Doubt]) -> Self {
        let is_guess = doubts.iter().any(|it| it.kind == DoubtKind::Ambiguous);
        Self::of(fails && !is_guess, doubts)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Inconclusive => "inconclusive",
            Self::Fail => "fail",
        }
    }
}

/// The kind of reason for which a pass cannot be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DoubtKind {
    NoGame,
    Damaged,
    Incomplete,
    Unchecked,
    Unmatched,
    Expectation,
    Ambiguous,
    NotComparable,
}

impl DoubtKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::NoGame => "no-game",
            Self::Damaged => "damaged",
            Self::Incomplete => "incomplete",
            Self::Unchecked => "unchecked",
            Self::Unmatched => "unmatched",
            Self::Expectation => "expectation",
            Self::Ambiguous => "ambiguous",
            Self::NotComparable => "not-comparable",
        }
    }

    pub fn summary(self) -> &'static str {
        match self {
            Self::NoGame => "no game traffic to check",
            Self::Damaged => "the file is damaged",
            Self::Incomplete => "the capture is incomplete",
            Self::Unchecked => "a limit could not be checked",
            Self::Unmatched => "a setting matches nothing",
            Self::Expectation => "less play than expected",
            Self::Ambiguous => "it turns on a guess",
            Self::NotComparable => "the runs are not alike",
        }
    }
}

/// A reason not to trust a pass, and what to do about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Doubt {
    pub kind: DoubtKind,
    pub message: String,
}

impl Doubt {
    pub fn new(kind: DoubtKind, message: &str) -> Self {
        let message = show::inert(message);
        Self { kind, message }
    }
}
