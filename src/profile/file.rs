//! A profile as the user writes it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use toml::Value;

use super::protocols::ProtocolEntry;
use super::{Problem, VERSION};
use crate::base::show;
use crate::base::units::TimeRange;
use crate::game::{GameNames, HostCorrection, LinkCorrection};
use crate::metrics::budget::Budget;
use crate::rules::{Ignore, Policy, RuleId, Setting, Severity};
use crate::transports::declared::Declaration;

/// The contents of a profile, as its TOML states them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProfileFile {
    pub version: u32,
    pub extends: Option<String>,
    pub description: Option<String>,
    pub game: GameNames,
    pub expect: Expectation,
    pub budget: Budget,
    pub rehearsal: super::RehearsalLimits,
    pub message_budgets: BTreeMap<String, f64>,
    pub names: crate::messages::Vocabulary,
    /// By rule, its severity and thresholds.
    pub(super) rules: BTreeMap<String, BTreeMap<String, Value>>,
    pub ignore: Vec<Ignore>,
    pub hosts: Vec<HostCorrection>,
    pub links: Vec<LinkCorrection>,
    pub ranges: Vec<NamedRange>,
    pub(super) protocols: Vec<ProtocolEntry>,
    pub fields: super::schemas::FieldSettings,
    pub layouts: Vec<crate::messages::schemas::Layout>,
}

impl Default for ProfileFile {
    fn default() -> Self {
        Self {
            version: VERSION,
            extends: None,
            description: None,
            game: GameNames::default(),
            expect: Expectation::default(),
            budget: Budget::default(),
            rehearsal: Default::default(),
            message_budgets: BTreeMap::new(),
            names: Default::default(),
            rules: BTreeMap::new(),
            ignore: Vec::new(),
            hosts: Vec::new(),
            links: Vec::new(),
            ranges: Vec::new(),
            protocols: Vec::new(),
            fields: Default::default(),
            layouts: Vec::new(),
        }
    }
}

/// What a playtest that ran to its end would show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expectation {
    /// At one time.
    pub players: Option<u32>,
    pub seconds: Option<f64>,
}

/// A stretch of time with a name, in seconds from the start of the capture.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NamedRange {
    pub name: String,
    pub from: f64,
    pub to: f64,
}

impl NamedRange {
    pub fn new(name: &str, range: TimeRange) -> Self {
        Self {
            name: name.to_owned(),
            from: crate::base::units::seconds(range.start),
            to: crate::base::units::seconds(range.end),
        }
    }

    pub fn range(&self) -> TimeRange {
        TimeRange::from_seconds(self.from, self.to)
    }
}

impl ProfileFile {
    pub fn set_severity(&mut self, rule: RuleId, severity: Option<Severity>) {
        self.set_key(rule, "severity", severity.map_or("off", Severity::name));
    }

    pub fn set_key(&mut self, rule: RuleId, key: &str, value: impl Into<Value>) {
        let entries = self.rules.entry(rule.to_string()).or_default();
        entries.insert(key.to_owned(), value.into());
    }

    pub(super) fn apply(&self, policy: &mut Policy) -> Result<(), Problem> {
        policy.budget = self.budget.or(policy.budget);
        self.check_budget(policy.budget)?;
        for (id, entries) in &self.rules {
            let rule: RuleId = id
                .parse()
                .map_err(|message| Problem::at(&[&"rules", id], message))?;
            for (key, value) in entries {
                set(rule, &mut policy.settings[rule as usize], key, value)
                    .map_err(|message| Problem::at(&[&"rules", id, key], message))?;
            }
        }
        for (position, ignore) in self.ignore.iter().enumerate() {
            (ignore.rule.parse::<RuleId>())
                .map_err(|message| Problem::at(&[&"ignore", &position, &"rule"], message))?;
            if ignore.reason.trim().is_empty() {
                return Err(Problem::at(
                    &[&"ignore", &position, &"reason"],
                    "say why the rule is off for this host",
                ));
            }
        }
        policy.ignores.extend(self.ignore.iter().cloned());
        Ok(())
    }

    /// `whole` has what the base profile adds.
    fn check_budget(&self, whole: Budget) -> Result<(), Problem> {
        let own = self.budget;
        if own
            .join_seconds
            .is_some_and(|seconds| !(0.0..=3600.0).contains(&seconds))
        {
            return Err(Problem::at(
                &[&"budget", &"join_seconds"],
                "the download at joining may take from 0 to 3,600 seconds",
            ));
        }
        for (key, limit) in [
            ("max_join_seconds", own.max_join_seconds),
            ("max_join_kb", own.max_join_kb),
        ] {
            if limit.is_some_and(|limit| !(limit > 0.0 && limit.is_finite())) {
                return Err(Problem::at(
                    &[&"budget", &key],
                    "a limit on joining must be above 0",
                ));
            }
        }
        for (key, value) in [
            ("player_up", own.player_up),
            ("player_down", own.player_down),
            ("player_mean_up", own.player_mean_up),
            ("player_mean_down", own.player_mean_down),
            ("server_up", own.server_up),
            ("server_down", own.server_down),
        ] {
            check_rate(&[&"budget", &key], value)?;
        }
        let narrowest = whole.server().into_iter().flatten().reduce(f64::min);
        match (whole.reserve, narrowest) {
            (Some(_), None) if own.reserve.is_some() => Err(Problem::at(
                &[&"budget", &"reserve"],
                "a reserve is taken from the server's link, so set `server_up` too",
            )),
            (Some(reserve), Some(link)) if !(0.0..link).contains(&reserve) => Err(Problem::at(
                &[&"budget", &"reserve"],
                format!(
                    "the reserve must be from 0 to below the server's {} kbit/s",
                    show::brief(link)
                ),
            )),
            _ if own.players.is_some_and(|players| players < 2) => Err(Problem::at(
                &[&"budget", &"players"],
                "a game has 2 players or more, the host included",
            )),
            _ => Ok(()),
        }
    }

    pub(super) fn check_message_budgets(&self) -> Result<(), Problem> {
        if let Some((name, _)) = self.message_budgets.iter().find(|it| !is_positive(*it.1)) {
            return Err(Problem::at(
                &[&"message_budgets", name],
                "a message's budget is in kbit/s, and must be above 0",
            ));
        }
        Ok(())
    }

    /// The game, the expectation, the hosts, the links and the ranges.
    pub(super) fn check_entries(&self) -> Result<(), Problem> {
        if (self.game.sockets_per_player).is_some_and(|count| !(1..=64).contains(&count)) {
            return Err(Problem::at(
                &[&"game", &"sockets_per_player"],
                "a player has from 1 to 64 sockets",
            ));
        }
        if self.expect.players == Some(0) {
            return Err(Problem::at(
                &[&"expect", &"players"],
                "the expected players must be 1 or more",
            ));
        }
        if !self.expect.seconds.is_none_or(is_positive) {
            return Err(Problem::at(
                &[&"expect", &"seconds"],
                "the expected seconds must be above 0",
            ));
        }
        for (position, host) in self.hosts.iter().enumerate() {
            check_rate(&[&"hosts", &position, &"up"], host.up)?;
            check_rate(&[&"hosts", &position, &"down"], host.down)?;
            if host.name.as_deref().map(str::trim) == Some("") {
                return Err(Problem::at(
                    &[&"hosts", &position, &"name"],
                    "the name is empty",
                ));
            }
        }
        if let Some(position) = self
            .links
            .iter()
            .position(|link| link.port.is_none() && link.address.or(link.peer).is_none())
        {
            return Err(Problem::at(
                &[&"links", &position],
                "say which links are meant, with `port` or `address`",
            ));
        }
        match self
            .ranges
            .iter()
            .position(|range| !(range.from >= 0.0 && range.to > range.from))
        {
            Some(position) => Err(Problem::at(
                &[&"ranges", &position, &"to"],
                "`from` must be 0 or more, and `to` must be after it",
            )),
            None => Ok(()),
        }
    }
}

fn is_positive(number: f64) -> bool {
    number > 0.0 && number.is_finite()
}

fn check_rate(path: &[&dyn ToString], kbit_s: Option<f64>) -> Result<(), Problem> {
    match kbit_s {
        Some(kbit_s) if !(kbit_s > 0.0 && kbit_s <= 1e9) => Err(Problem::at(
            path,
            "a budget must be above 0 and at most 1,000,000,000 kbit/s",
        )),
        _ => Ok(()),
    }
}

fn set(rule: RuleId, setting: &mut Setting, key: &str, value: &Value) -> Result<(), String> {
    setting.is_stated = true;
    if key == "severity" {
        let word = value.as_str().unwrap_or_default();
        setting.is_severity_stated = true;
        setting.severity = Severity::ALL
            .into_iter()
            .find(|severity| severity.name() == word);
        if setting.severity.is_none() && word != "off" {
            return Err(format!(
                "{value} is not a severity. {}",
                show::suggestion(word, &["error", "warning", "info", "off"])
            ));
        }
        return Ok(());
    }
    let thresholds = rule.rule().thresholds;
    let Some(position) = thresholds.iter().position(|it| it.name == key) else {
        let names = thresholds.iter().map(|it| it.name);
        let nearest = show::suggestion(key, &names.chain(["severity"]).collect::<Vec<_>>());
        return Err(format!("unknown key `{key}` for {rule}. {nearest}"));
    };
    let allowed = thresholds[position].allowed();
    let number = value
        .as_float()
        .or(value.as_integer().map(|integer| integer as f64))
        .filter(|number| allowed.contains(number));
    setting.thresholds[position] = number.ok_or_else(|| {
        format!(
            "`{key}` must be a number from {} to {}, without quotes or unit",
            show::brief(*allowed.start()),
            show::brief(*allowed.end())
        )
    })?;
    Ok(())
}

impl ProfileFile {
    /// In the place of the protocol named `replaced`, or else before all others, so that it is the one that applies.
    pub fn set_protocol(&mut self, replaced: Option<&str>, declaration: &Declaration) {
        let is_replaced = |entry: &&mut ProtocolEntry| Some(&*entry.name) == replaced;
        match self.protocols.iter_mut().find(is_replaced) {
            Some(entry) => *entry = declaration.into(),
            None => self.protocols.insert(0, declaration.into()),
        }
    }
}

/// `[[protocols]]` blocks, to be pasted into a profile.
pub fn protocols_to_toml(declarations: &[Declaration]) -> String {
    let file = ProfileFile {
        protocols: declarations.iter().map(Into::into).collect(),
        ..ProfileFile::default()
    };
    let text = file.to_toml("").unwrap_or_default();
    text.find("[[protocols]]")
        .map_or_else(String::new, |start| text[start..].to_owned())
}
