//! The profile's named ranges, side by side.

use super::{Measurement, Total};
use crate::base::progress::{Cancelled, Progress};
use crate::base::show;
use crate::base::units::TimeRange;
use crate::game::HostId;
use crate::metrics::Direction;
use crate::rules::Severity;

/// The totals and the count of findings in one named range.
#[derive(Clone)]
pub struct RangeSummary {
    pub name: String,
    pub range: TimeRange,
    pub total: Total,
    /// The game's host that uploads most, with its mean and peak in kbit/s.
    pub busiest: Option<(HostId, f64, f64)>,
    pub errors: usize,
    pub warnings: usize,
}

impl Measurement {
    pub fn named_ranges(&self, progress: &Progress) -> Result<Vec<RangeSummary>, Cancelled> {
        let summarise = |named: &crate::profile::NamedRange| {
            let part = self.study.measure(Some(named.range()), self.shown.clone());
            let judgement = part.check_rules(&self.study.profile.policy, progress)?;
            let upload = |host: HostId| part.rates.host(host, Direction::Out);
            let busiest = part.cast().max_by_key(|&host| upload(host).ip_bytes);
            Ok(RangeSummary {
                name: show::inert(&named.name),
                range: named.range(),
                total: part.total(),
                busiest: busiest
                    .map(|host| (host, upload(host).kbit_s(), upload(host).peak_kbit_s())),
                errors: judgement.count(Severity::Error),
                warnings: judgement.count(Severity::Warning),
            })
        };
        self.study
            .profile
            .file
            .ranges
            .iter()
            .map(summarise)
            .collect()
    }
}
