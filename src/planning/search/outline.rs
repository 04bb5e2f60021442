//! The plan that a report leads with.

use anyhow::Result;

use super::{PlanConstraints, PlanSearch, USUAL_MAX_DELAY_MS};
use crate::analysis::{Analysis, Verdict};
use crate::base::progress::Progress;
use crate::base::units::TimeRange;
use crate::fields::Depth;
use crate::planning::StepResult;
use crate::planning::whatif::{self, WhatIf};
use crate::rules::Severity;

const PACKETS_FOR_A_REPORT: usize = 30_000;
/// A report replays all packets through its plan only up to so many.
const REPLAYED_FOR_A_REPORT: usize = 150_000;

/// A plan as a report tells it.
pub struct PlanSummary {
    pub steps: Vec<StepResult>,
    pub before_kbit_s: f64,
    /// With all rules run again. `None` where the figures are those of a sample.
    pub verdict: Option<Verdict>,
    /// The links and the time of that sample.
    pub sample: (usize, TimeRange),
}

/// Costs about as much however large the capture is. `None` where there is nothing to fix.
pub fn outline(
    analysis: &Analysis,
    fail_on: Severity,
    depth: Depth,
) -> Result<Option<PlanSummary>> {
    let progress = &Progress::default();
    if analysis.require_game().is_err() {
        return Ok(None);
    }
    let links = analysis.game().judged_links.iter();
    let packets: u64 = links.map(|&link| analysis.rates.link(link).packets).sum();
    let is_small = packets as usize <= REPLAYED_FOR_A_REPORT;
    let most_packets = if is_small {
        REPLAYED_FOR_A_REPORT
    } else {
        PACKETS_FOR_A_REPORT
    };
    let wanted = PlanConstraints {
        max_delay_ms: USUAL_MAX_DELAY_MS,
        fail_on,
        without: Vec::new(),
    };
    let mut search = PlanSearch::new(analysis, wanted, most_packets, depth, progress);
    let (mut steps, sample) = (search.steps()?, (search.trials.len(), search.range));
    if is_small {
        search.keep_in_time(&mut steps);
    }
    if steps.is_empty() {
        return Ok(None);
    }
    if is_small {
        let question = WhatIf {
            steps,
            ..WhatIf::default()
        };
        let answer = whatif::ask_at(analysis, &question, depth, progress)?;
        return Ok(Some(PlanSummary {
            steps: answer.steps,
            before_kbit_s: answer.before.kbit_s,
            verdict: Some(answer.replayed.verdict(fail_on)),
            sample,
        }));
    }
    let (steps, after_kbit_s) = search.tell(&steps);
    let before_kbit_s = after_kbit_s + steps.iter().map(|step| step.saving_kbit_s).sum::<f64>();
    Ok(Some(PlanSummary {
        steps,
        before_kbit_s,
        verdict: None,
        sample,
    }))
}
