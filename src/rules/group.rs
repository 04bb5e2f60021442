//! The same fault on many players as one group, and the groups that have one cause as one entry.

use std::collections::{BTreeMap, BTreeSet};

use super::{Finding, Rule, RuleId, Severity, Subject};
use crate::base::show;
use crate::base::units::TimeRange;
use crate::game::{Game, HostId, Role};

/// The signs of each cause that has several, which one fix ends: sending too often, and sending text.
const CAUSES: [&[RuleId]; 2] = [
    &[
        RuleId::HighPacketRate,
        RuleId::TinyPayloads,
        RuleId::UncoalescedSends,
    ],
    &[RuleId::CompressiblePayloads, RuleId::TextPayloads],
];

/// One rule's findings between the same two roles.
#[derive(Clone)]
pub struct FindingGroup {
    pub rule: &'static Rule,
    pub severity: Severity,
    /// Positions among the findings, the worst first.
    pub members: Vec<usize>,
    /// "Server to 4 players".
    pub subject: String,
    pub message: String,
    pub advice: &'static str,
    pub range: TimeRange,
    /// What all members together take off the game's total.
    pub saving_kbit_s: Option<f64>,
    /// The position of the earlier group that has the same cause, in whose entry this one is told.
    pub shown_with: Option<usize>,
}

impl FindingGroup {
    /// By severity, then the budgets, then what players feel, then saving.
    pub(super) fn all(findings: &[Finding], game: &Game) -> Vec<Self> {
        let mut kinds: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (position, finding) in findings.iter().enumerate() {
            let hosts = finding.subject.hosts(game);
            let roles = hosts.map(|host| host.map(|host| game.host(host).role));
            let kind = (finding.rule.id, finding.severity, roles);
            kinds.entry(kind).or_default().push(position);
        }
        // A link on which a fix saves too little for a warning is told with those on which it saves more.
        let infos = kinds.keys().filter(|it| it.1 == Severity::Info);
        for info @ (rule, _, roles) in Vec::from_iter(infos.copied()) {
            let warning = (rule, Severity::Warning, roles);
            let is_proven = kinds[&info]
                .iter()
                .all(|&it| !findings[it].fault.is_inferred);
            if is_proven && kinds.contains_key(&warning) {
                let members = kinds.remove(&info).unwrap_or_default();
                kinds.entry(warning).or_default().extend(members);
            }
        }
        let mut groups: Vec<Self> = kinds
            .into_values()
            .map(|members| Self::new(members, findings, game))
            .collect();
        let saving = |group: &Self| group.saving_kbit_s.unwrap_or(0.0);
        let key = |group: &Self| {
            let [from, to] = findings[group.members[0]].subject.hosts(game);
            // Text says why payloads compress, so it leads their entry.
            let is_vague = group.rule.id == RuleId::CompressiblePayloads;
            (is_vague, group.rule.id.name(), from.or(to))
        };
        let weight = |it: &Self| {
            (
                it.severity,
                it.rule.id == RuleId::OverBudget,
                it.rule.id.is_felt(),
            )
        };
        groups.sort_by(|a, b| {
            let by_rule_and_host = key(a).cmp(&key(b));
            weight(b)
                .cmp(&weight(a))
                .then(saving(b).total_cmp(&saving(a)))
                .then(by_rule_and_host)
        });
        for at in 0..groups.len() {
            let leads_it = |other: &Self| {
                other.shown_with.is_none() && other.has_same_cause(&groups[at], findings)
            };
            groups[at].shown_with = groups[..at].iter().position(leads_it);
        }
        groups
    }

    fn has_same_cause(&self, other: &Self, findings: &[Finding]) -> bool {
        let subjects = |group: &Self| -> BTreeSet<Subject> {
            group
                .members
                .iter()
                .map(|&it| findings[it].subject)
                .collect()
        };
        CAUSES
            .iter()
            .any(|signs| signs.contains(&self.rule.id) && signs.contains(&other.rule.id))
            && !subjects(self).is_disjoint(&subjects(other))
    }

    /// What tells its members apart, the worst first and each once: "Player 4", where all are links from one server.
    pub fn member_names(&self, findings: &[Finding], game: &Game) -> Vec<String> {
        let subjects = || self.members.iter().map(|&it| findings[it].subject);
        let worst = findings[self.members[0]].subject.hosts(game);
        let varies = [0, 1].map(|end| subjects().any(|it| it.hosts(game)[end] != worst[end]));
        let name = |subject: Subject| match (varies, subject.hosts(game)) {
            ([true, false], [Some(host), _]) | ([false, true], [_, Some(host)]) => game.name(host),
            _ => subject.name(game),
        };
        let mut seen = BTreeSet::new();
        subjects()
            .filter(|it| seen.insert(it.hosts(game)))
            .map(name)
            .collect()
    }

    fn new(mut members: Vec<usize>, findings: &[Finding], game: &Game) -> Self {
        let measured = |member: usize| findings[member].fault.measured;
        members.sort_by(|&a, &b| measured(b).total_cmp(&measured(a)));
        let all = || members.iter().map(|&member| &findings[member]);
        let worst = &findings[members[0]];
        let end = |end: usize| {
            let hosts: BTreeSet<HostId> = all()
                .filter_map(|finding| finding.subject.hosts(game)[end])
                .collect();
            let &first = hosts.first()?;
            let noun = match game.host(first).role {
                Role::Client | Role::Peer => "player",
                role @ (Role::Server | Role::Relay) => role.name(),
                _ => "host",
            };
            Some(if hosts.len() == 1 {
                game.name(first)
            } else {
                show::counted(hosts.len(), noun)
            })
        };
        let ends: Vec<String> = (0..2).filter_map(end).collect();
        let subject = ends.join(" to ");
        let mut group = Self {
            rule: worst.rule,
            severity: all().map(|it| it.severity).fold(worst.severity, Ord::max),
            subject,
            message: worst.message(game),
            shown_with: None,
            advice: worst.advice(),
            range: all()
                .map(|finding| finding.fault.range)
                .fold(worst.fault.range, TimeRange::union),
            saving_kbit_s: all()
                .filter_map(|it| Some(it.fault.saving_kbit_s? * it.fault.time_share.unwrap_or(1.0)))
                .reduce(|a, b| a + b),
            members,
        };
        let (subject, words) = (&group.subject, worst.words());
        match (&group.member_names(findings, game)[..], group.members.len()) {
            (_, 1) => {}
            ([_], count) => group.message = format!("{subject}, at the worst of {count}: {words}"),
            (names, _) => group.message = format!("{subject}. Worst is {}: {words}", names[0]),
        }
        group
    }
}
