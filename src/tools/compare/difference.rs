//! A finding that only one of two runs has.

use serde::Serialize;

use crate::base::show;
use crate::report::schema::FindingRecord;
use crate::rules::Severity;

/// A finding that only one of the runs has.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Difference {
    pub rule: String,
    pub severity: Severity,
    pub message: String,
    /// Why the new run could not have shown it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'static str>,
    /// The other run has it too, with this severity.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_severity: Option<Severity>,
}

impl Difference {
    pub(super) fn new(
        finding: &FindingRecord,
        reason: Option<&'static str>,
        other_severity: Option<Severity>,
    ) -> Self {
        Self {
            rule: show::inert(&finding.rule),
            severity: finding.severity,
            message: show::inert(&finding.message),
            reason,
            other_severity,
        }
    }
}
