//! Why a verdict cannot be trusted. A pass is earned: every required check saw enough, and every guess agrees.

mod capture;
mod coverage;
mod expectation;
mod readings;
mod settings;

use std::sync::{Arc, OnceLock};

use super::{Analysis, Doubt, DoubtKind, Measurement, Verdict};
use crate::base::progress::{Cancelled, Progress};
use crate::rules::Severity;

/// The doubts of one analysis.
#[derive(Clone)]
pub(super) struct Doubts {
    /// Those that hold whatever fails the verdict.
    always: Vec<Doubt>,
    /// All, by the least severity that fails. Each may cost a few more runs of the rules.
    by_severity: [OnceLock<Vec<Doubt>>; 3],
    /// For a replay, the analysis of the real packets. It sees no more than they do.
    original: Option<Arc<Analysis>>,
}

impl Doubts {
    pub(super) fn of(measured: &Measurement) -> Self {
        let mut always = capture::doubts(measured);
        if !has_no_game(&always) {
            always.extend(settings::doubts(measured));
            always.extend(expectation::doubt(measured));
        }
        Self {
            always,
            by_severity: Default::default(),
            original: None,
        }
    }

    pub(super) fn of_replay(original: &Analysis) -> Self {
        Self {
            always: original.doubts.always.clone(),
            by_severity: Default::default(),
            original: Some(Arc::new(original.clone())),
        }
    }

    pub(super) fn add(&mut self, doubt: Option<Doubt>) {
        self.always.extend(doubt);
        self.reopen();
    }

    /// After the findings have changed.
    pub(super) fn reopen(&mut self) {
        self.by_severity = Default::default();
    }
}

fn has_no_game(doubts: &[Doubt]) -> bool {
    doubts.iter().any(|it| it.kind == DoubtKind::NoGame)
}

impl Analysis {
    /// `fail_on` is the least severity that fails.
    pub fn verdict(&self, fail_on: Severity) -> Verdict {
        Verdict::of_findings(self.judgement.fails(fail_on), &self.doubts(fail_on))
    }

    pub fn doubts(&self, fail_on: Severity) -> Vec<Doubt> {
        // Nothing can cancel a progress of its own.
        let doubts = self.work_out_doubts(fail_on, &Progress::default());
        doubts.map(<[Doubt]>::to_vec).unwrap_or_default()
    }

    pub(super) fn work_out_doubts(
        &self,
        fail_on: Severity,
        progress: &Progress,
    ) -> Result<&[Doubt], Cancelled> {
        let known = &self.doubts.by_severity[fail_on as usize];
        if let Some(doubts) = known.get() {
            return Ok(doubts);
        }
        let mut doubts = self.doubts.always.clone();
        if !has_no_game(&doubts) {
            if !self.judgement.fails(fail_on) {
                let real = self.doubts.original.as_deref().unwrap_or(self);
                doubts.extend(coverage::doubts(real, fail_on, progress)?);
            }
            let is_replay = self.doubts.original.is_some();
            doubts.extend(readings::doubt(self, fail_on, is_replay, progress)?);
        }
        Ok(known.get_or_init(|| doubts))
    }
}
