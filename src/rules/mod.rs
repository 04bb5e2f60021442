//! The warnings: what each rule is, how a profile tunes it, and running them all.

mod cases;
mod checks;
mod coverage;
mod finding;
mod group;
mod judge;
mod load;

use serde::{Deserialize, Serialize};

use crate::base::show;
use crate::base::units::{TimeRange, millis};
use crate::fixes::queue::Queue;
use crate::game::{Game, HostId};
use crate::metrics::Direction;
use crate::metrics::budget::Budget;
pub use cases::ReplayedLink;
use cases::{HostCase, LinkCase, SessionCase};
pub use checks::{RULES, RuleId};
pub use coverage::{BlindSpot, Unchecked};
use finding::Fault;
pub use finding::{Finding, Subject};
pub use group::FindingGroup;
pub use judge::Judgement;

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Info,
    Warning,
    Error,
}

impl Severity {
    pub const ALL: [Self; 3] = [Self::Error, Self::Warning, Self::Info];

    pub fn name(self) -> &'static str {
        ["info", "warning", "error"][self as usize]
    }
}

/// The one text of a rule, for the window, the command line and the docs, and its check.
pub struct Rule {
    pub id: RuleId,
    pub title: &'static str,
    pub severity: Severity,
    /// When it fires, and why that matters.
    pub summary: &'static str,
    pub advice: &'static str,
    /// Of a finding's measured value and limit.
    pub unit: &'static str,
    pub thresholds: &'static [Threshold],
    pub reads: RuleInput,
    check: Check,
}

impl RuleId {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn rule(self) -> &'static Rule {
        &RULES[self as usize]
    }

    /// Whether it holds a host's traffic against its budget.
    pub fn is_about_budget(self) -> bool {
        matches!(self, Self::OverBudget | Self::BandwidthSpike)
    }

    pub fn is_about_sessions(self) -> bool {
        matches!(self.rule().check, Check::Session(_))
    }

    /// Whether players feel its fault.
    pub fn is_felt(self) -> bool {
        self.is_about_sessions()
            || matches!(
                self,
                Self::PacketLoss
                    | Self::SizeDependentLoss
                    | Self::ResendStorm
                    | Self::HighLatency
                    | Self::SaturatedLink
                    | Self::Stall
                    | Self::TickDrop
            )
    }
}

impl std::str::FromStr for RuleId {
    /// A message with the nearest name.
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let ids = || RULES.iter().map(|rule| rule.id);
        ids().find(|id| id.name() == name).ok_or_else(|| {
            let nearest = show::suggestion(name, &ids().map(Self::name).collect::<Vec<_>>());
            format!("there is no rule `{}`. {nearest}", show::inert(name))
        })
    }
}

/// What a rule looks at, which tells whether a replay can change its finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuleInput {
    /// The times and sizes of the game's sends.
    Sends,
    /// The tallies of its types of message.
    Messages,
    Payloads,
    /// A sample of the values in its messages.
    Fields,
    /// What the network, the peer or other programs did.
    Path,
}

/// A number of a rule that a profile can set.
pub struct Threshold {
    pub name: &'static str,
    pub default: f64,
    pub meaning: &'static str,
}

impl Threshold {
    const fn new(name: &'static str, default: f64, meaning: &'static str) -> Self {
        Self {
            name,
            default,
            meaning,
        }
    }

    /// As its name states it.
    pub fn unit(&self) -> &'static str {
        let units = [
            ("_percent", "%"),
            ("_seconds", "s"),
            ("_ms", "ms"),
            ("_bytes", "bytes"),
            ("_pkt_s", "pkt/s"),
            ("_kbit_s", "kbit/s"),
        ];
        units
            .into_iter()
            .find(|(suffix, _)| self.name.ends_with(suffix))
            .map_or("", |(_, unit)| unit)
    }

    pub fn allowed(&self) -> std::ops::RangeInclusive<f64> {
        match self.unit() {
            "%" => 0.0..=100.0,
            "s" => 1.0..=3600.0,
            _ => 0.0..=1e6,
        }
    }
}

/// A fault, none, or the reason why the capture cannot tell.
type CheckResult = Result<Option<Fault>, BlindSpot>;

enum Check {
    GameLink(fn(&LinkCase, Limits) -> CheckResult),
    GameOrVoiceLink(fn(&LinkCase, Limits) -> CheckResult),
    /// On game and voice links, and still right where a filter hides some of their packets.
    EachDatagram(fn(&LinkCase, Limits) -> CheckResult),
    Session(fn(&SessionCase, Limits) -> CheckResult),
    Host(fn(&HostCase, Limits) -> CheckResult),
    HostEachWay(fn(&HostCase, Direction, Limits) -> CheckResult),
}

/// A rule's thresholds, as a profile sets them.
#[derive(Clone, Copy)]
struct Limits<'a> {
    declared: &'static [Threshold],
    values: &'a [f64],
}

impl Limits<'_> {
    fn get(self, name: &str) -> f64 {
        let position = self.declared.iter().position(|it| it.name == name);
        self.values[position.expect("a rule is asked only for its own thresholds")]
    }
}

/// One rule's severity and thresholds under a profile.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    /// `None` turns the rule off.
    pub severity: Option<Severity>,
    /// A profile set the severity, so a small saving does not lower it.
    pub is_severity_stated: bool,
    /// A profile set the severity or a threshold.
    pub is_stated: bool,
    pub thresholds: Vec<f64>,
}

/// An exemption of one host and its links from one rule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ignore {
    pub rule: String,
    /// A name or an address.
    pub host: String,
    pub reason: String,
}

/// What a profile asks of the rules.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub budget: Budget,
    /// By the type's name, in kbit/s on one link.
    pub message_budgets: std::collections::BTreeMap<String, f64>,
    /// In the order of [`RULES`].
    pub settings: Vec<Setting>,
    pub ignores: Vec<Ignore>,
}

impl Default for Policy {
    fn default() -> Self {
        let setting = |rule: &Rule| Setting {
            severity: Some(rule.severity),
            is_severity_stated: false,
            is_stated: false,
            thresholds: rule.thresholds.iter().map(|it| it.default).collect(),
        };
        Self {
            budget: Budget::default(),
            message_budgets: Default::default(),
            settings: RULES.iter().map(setting).collect(),
            ignores: Vec::new(),
        }
    }
}

impl Policy {
    /// How long a host must stay above its budget.
    pub fn sustained_seconds(&self) -> f64 {
        self.threshold(RuleId::OverBudget, "window_seconds")
    }

    pub fn rules_off(&self) -> impl Iterator<Item = &'static str> {
        let ids = RULES.iter().map(|rule| rule.id);
        ids.filter(|&id| self.severity(id).is_none())
            .map(RuleId::name)
    }

    /// With every other rule turned off.
    pub fn keeping(&self, is_kept: impl Fn(&Rule) -> bool) -> Self {
        let mut policy = self.clone();
        for rule in RULES.iter().filter(|rule| !is_kept(rule)) {
            policy.settings[rule.id as usize].severity = None;
        }
        policy
    }

    /// Whether a rule that is on reads the links' health, which takes long to measure.
    pub fn needs_health(&self) -> bool {
        let mut on = RULES.iter().filter(|rule| self.severity(rule.id).is_some());
        on.any(|rule| {
            matches!(
                rule.check,
                Check::GameLink(_) | Check::GameOrVoiceLink(_) | Check::Host(_)
            )
        })
    }

    /// An error for a slow link that cannot carry the host's play: it drops more than `packet-loss` allows, or holds
    /// packets for seconds.
    pub fn judge_queue(
        &self,
        game: &Game,
        host: HostId,
        direction: Direction,
        queue: &Queue,
        range: TimeRange,
    ) -> Option<Finding> {
        /// No game is playable with its packets this late.
        const LONGEST_QUEUE_MS: f64 = 1000.0;
        let (noun, dropped) = (direction.noun(), 100.0 * queue.drop_share());
        let most_dropped = self.threshold(RuleId::PacketLoss, "max_percent");
        let (id, fault) = if dropped > most_dropped {
            let (share, limit) = (show::percent(queue.drop_share()), show::brief(most_dropped));
            let detail =
                format!("the slow link drops {share} of its {noun} in play, against {limit}%.");
            (
                RuleId::PacketLoss,
                Fault::new(range, dropped, most_dropped, detail),
            )
        } else {
            let delay = Some(millis(queue.longest_delay)).filter(|&it| it > LONGEST_QUEUE_MS)?;
            let time = show::duration(queue.longest_delay);
            let detail = format!("the slow link holds its {noun} for up to {time} in play.");
            (
                RuleId::HighLatency,
                Fault::new(range, delay, LONGEST_QUEUE_MS, detail),
            )
        };
        if self.ignored(game).any(|it| (it.0, it.1) == (id, host)) {
            return None;
        }
        let is_stated = self.settings[id as usize].is_severity_stated;
        Some(Finding {
            rule: id.rule(),
            severity: if is_stated {
                self.severity(id)?
            } else {
                Severity::Error
            },
            subject: Subject::Host(host, Some(direction)),
            fault,
        })
    }

    /// Each rule that is off for one of the game's hosts, with the reason.
    fn ignored(&self, game: &Game) -> impl Iterator<Item = (RuleId, HostId, &str)> {
        let ignores = self.ignores.iter();
        ignores.filter_map(|it| {
            Some((
                it.rule.parse().ok()?,
                game.host_called(&it.host)?,
                &*it.reason,
            ))
        })
    }

    fn severity(&self, id: RuleId) -> Option<Severity> {
        self.settings[id as usize].severity
    }

    fn limits(&self, id: RuleId) -> Limits<'_> {
        Limits {
            declared: id.rule().thresholds,
            values: &self.settings[id as usize].thresholds,
        }
    }

    /// `name` must be one of the rule's thresholds.
    pub fn threshold(&self, id: RuleId, name: &str) -> f64 {
        self.limits(id).get(name)
    }
}
