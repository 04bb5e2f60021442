//! A capture and a profile in, one immutable result out. The window and every report read that result.

mod doubts;
mod fields;
mod hosting;
mod json_keys;
mod keys;
mod measurement;
mod messages;
mod notes;
mod privacy;
mod ranges;
mod relayed;
mod study;
mod unread;
mod verdict;

use std::sync::Arc;

use anyhow::Result;

use crate::base::progress::{Cancelled, Progress};
use crate::capture::LinkId;
pub use crate::game::Heading;
use crate::game::HostId;
pub use crate::metrics::Total;
use crate::metrics::{Direction, Health, HealthTable};
use crate::rules::{Judgement, Policy, RuleId, Severity};
pub use fields::FieldRow;
pub use hosting::{Hosting, PairMeans};
pub use json_keys::JsonKey;
pub use measurement::Measurement;
pub use messages::MessageType;
pub use ranges::RangeSummary;
pub use relayed::RelayedLink;
pub use study::{AppliedFilter, Study};
pub use verdict::{Doubt, DoubtKind, Verdict};

/// A [`Measurement`] that has been held against the rules. Only this has a verdict.
#[derive(Clone)]
pub struct Analysis {
    pub measurement: Arc<Measurement>,
    pub healths: Arc<HealthTable>,
    pub judgement: Arc<Judgement>,
    doubts: doubts::Doubts,
}

impl std::ops::Deref for Analysis {
    type Target = Measurement;

    fn deref(&self) -> &Measurement {
        &self.measurement
    }
}

impl Measurement {
    /// Adds the links' health, the findings and the doubts, which take far longer than the rates.
    pub fn judged(self, progress: &Progress) -> Result<Analysis> {
        progress.reach(0.9)?;
        let healths = Arc::new(self.measure_healths());
        let judgement = self.check(&healths, &self.study.profile.policy, progress)?;
        let analysis = Analysis {
            doubts: doubts::Doubts::of(&self),
            measurement: Arc::new(self),
            healths,
            judgement: Arc::new(judgement),
        };
        // The window asks for these in a frame.
        analysis.work_out_doubts(Severity::Error, progress)?;
        analysis.capture().check_unchanged()?;
        Ok(analysis)
    }

    /// For a command that gives no verdict, and so needs only some rules, or none.
    pub fn judged_by(self, rules: &[RuleId], progress: &Progress) -> Result<Analysis> {
        let healths = Arc::new(self.measure_healths());
        let judgement = self.check(
            &healths,
            &self
                .study
                .profile
                .policy
                .keeping(|it| rules.contains(&it.id)),
            progress,
        )?;
        self.capture().check_unchanged()?;
        Ok(Analysis {
            doubts: doubts::Doubts::of(&self),
            measurement: Arc::new(self),
            healths,
            judgement: Arc::new(judgement),
        })
    }

    /// For a command that shows only bytes: no tick, loss or finding.
    pub fn unjudged(self) -> Analysis {
        Analysis {
            doubts: doubts::Doubts::of(&self),
            measurement: Arc::new(self),
            healths: Arc::default(),
            judgement: Arc::default(),
        }
    }

    /// For a live view, with what was found a moment ago in place of new findings. `Err` if the links or the hosts have changed.
    pub fn judged_as(self, earlier: &Analysis) -> Result<Analysis, Self> {
        let (capture, old) = (self.capture(), earlier.capture());
        let are_same = capture
            .links
            .iter()
            .map(|it| it.key())
            .eq(old.links.iter().map(|it| it.key()))
            && self
                .game()
                .hosts
                .iter()
                .map(|it| (it.end, it.role))
                .eq(earlier.game().hosts.iter().map(|it| (it.end, it.role)))
            && self.game().judged_links == earlier.game().judged_links;
        if !are_same {
            return Err(self);
        }
        let (gone, mut judgement) = (
            capture.packets_before() - old.packets_before(),
            Judgement::clone(&earlier.judgement),
        );
        for finding in judgement
            .findings
            .iter_mut()
            .chain(judgement.ignored.iter_mut().map(|it| &mut it.0))
        {
            finding
                .fault
                .examples
                .retain_mut(|id| id.0.checked_sub(gone).map(|new| id.0 = new).is_some());
        }
        Ok(Analysis {
            measurement: Arc::new(self),
            judgement: Arc::new(judgement),
            ..earlier.clone()
        })
    }

    /// For a replay of `original`'s packets, which is no more certain than they are and so keeps their doubts.
    pub fn judged_like(
        self,
        original: &Analysis,
        policy: &Policy,
        progress: &Progress,
    ) -> Result<Analysis, Cancelled> {
        let healths = Arc::new(self.measure_healths());
        let judgement = self.check(&healths, policy, progress)?;
        Ok(Analysis {
            measurement: Arc::new(self),
            healths,
            judgement: Arc::new(judgement),
            doubts: doubts::Doubts::of_replay(original),
        })
    }

    pub fn measure_healths(&self) -> HealthTable {
        HealthTable::measure(self.scope(), &self.rates)
    }

    /// The findings alone, for where no verdict is given.
    fn check_rules(&self, policy: &Policy, progress: &Progress) -> Result<Judgement, Cancelled> {
        let healths = policy.needs_health().then(|| self.measure_healths());
        self.check(&healths.unwrap_or_default(), policy, progress)
    }

    fn check(
        &self,
        healths: &HealthTable,
        policy: &Policy,
        progress: &Progress,
    ) -> Result<Judgement, Cancelled> {
        let budgets = &self.study.budgets;
        Judgement::reach(
            self.scope(),
            &self.rates,
            healths,
            budgets,
            policy,
            progress,
        )
    }
}

impl Analysis {
    /// With one more reason not to trust a pass.
    pub fn with_doubt(mut self, doubt: Option<Doubt>) -> Self {
        self.doubts.add(doubt);
        self
    }

    /// With other findings in place of its own.
    pub fn with_judgement(mut self, judgement: Judgement) -> Self {
        self.judgement = Arc::new(judgement);
        self.doubts.reopen();
        self
    }

    pub fn health(&self, link: LinkId) -> &Health {
        static UNKNOWN: std::sync::LazyLock<Health> = std::sync::LazyLock::new(Health::default);
        self.healths.of(link).unwrap_or(&UNKNOWN)
    }

    /// A player's whole round trip, over its busiest game conversation that shows one.
    pub fn rtt_ms(&self, host: HostId) -> Option<f64> {
        self.healths.round_trip_ms(host)
    }

    /// The host and direction of the first finding on a budget, which is the one that the verdict names.
    pub fn first_over_budget(&self) -> Option<(HostId, Direction)> {
        let group = self
            .judgement
            .groups
            .iter()
            .find(|it| it.rule.id.is_about_budget())?;
        match self.judgement.findings[group.members[0]].subject {
            crate::rules::Subject::Host(host, direction) => Some((host, direction?)),
            crate::rules::Subject::Link(_) => None,
        }
    }
}
