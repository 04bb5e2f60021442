//! Which verdicts fail a command, and the exit status of each.

use clap::{Args, ValueEnum};

use super::common::ScopeArgs;
use crate::analysis::Verdict;
use crate::report::ReportOptions;
use crate::rules::Severity;

#[derive(Clone, Copy, ValueEnum)]
enum FailOn {
    Error,
    Warning,
    Never,
}

/// How a verdict becomes an exit status.
#[derive(Args, Clone, Copy)]
pub(super) struct FailOnArgs {
    /// The least severity that fails. With never, the exit status is 0 whatever the verdict
    #[arg(long, default_value = "error")]
    fail_on: FailOn,
}

impl FailOnArgs {
    pub(super) fn terms(self, scope: &ScopeArgs) -> ReportOptions {
        let fail_on = match self.fail_on {
            FailOn::Error => Some(Severity::Error),
            FailOn::Warning => Some(Severity::Warning),
            FailOn::Never => None,
        };
        ReportOptions {
            fail_on,
            include_private: scope.include_private,
        }
    }

    pub(super) fn status(self, verdict: Verdict) -> u8 {
        match self.fail_on {
            FailOn::Never => 0,
            _ => status_of(verdict),
        }
    }
}

pub(super) fn status_of(verdict: Verdict) -> u8 {
    match verdict {
        Verdict::Pass => 0,
        Verdict::Fail => 1,
        Verdict::Inconclusive => 3,
    }
}
