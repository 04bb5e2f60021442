//! Runs every rule on every link and host.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use rayon::prelude::*;

use super::ReplayedLink;
use super::{
    BlindSpot, Check, CheckResult, Finding, FindingGroup, HostCase, Limits, LinkCase, Policy,
    RULES, Rule, RuleId, RuleInput, SessionCase, Severity, Subject, Unchecked,
};
use crate::base::progress::{Cancelled, Progress};
use crate::base::show;
use crate::capture::LinkId;
use crate::fixes::Replay;
use crate::game::{Class, Game, HostId};
use crate::metrics::{Direction, Health, HealthTable, Rates, Scope};

/// The result of running the rules.
#[derive(Clone, Default)]
pub struct Judgement {
    /// By severity, then what players feel, then saving.
    pub findings: Vec<Finding>,
    pub groups: Vec<FindingGroup>,
    /// Findings that the profile turns off for their host, with its reason.
    pub ignored: Vec<(Finding, String)>,
    pub unchecked: Vec<Unchecked>,
}

/// What one conversation or host yields.
#[derive(Default)]
struct SubjectFindings {
    findings: Vec<Finding>,
    skipped: Vec<(RuleId, BlindSpot, Subject)>,
}

impl SubjectFindings {
    /// `kbit_s` is the subject's mean.
    fn record(
        &mut self,
        policy: &Policy,
        rule: &'static Rule,
        subject: Subject,
        kbit_s: f64,
        check: impl FnOnce(Limits) -> CheckResult,
    ) {
        let Some(severity) = policy.severity(rule.id) else {
            return;
        };
        let fault = match check(policy.limits(rule.id)) {
            Ok(Some(fault)) => fault,
            Ok(None) => return,
            Err(blind_spot) => return self.skipped.push((rule.id, blind_spot, subject)),
        };
        let is_stated = policy.settings[rule.id as usize].is_severity_stated;
        let severity = match severity {
            _ if fault.is_inferred => Severity::Info,
            _ if fault.is_grave => Severity::Error,
            Severity::Warning if !is_stated && fault.saves_little(kbit_s) => Severity::Info,
            severity => severity,
        };
        // A finding is large, and most of a server box's thousands of links have one or two.
        self.findings.reserve_exact(1);
        self.findings.push(Finding {
            rule,
            severity,
            subject,
            fault,
        });
    }
}

impl Finding {
    /// Whether it would be found on a link of which a filter hides a part.
    pub fn needs_whole_link(&self) -> bool {
        !matches!(self.rule.check, Check::EachDatagram(_))
    }
}

impl Judgement {
    /// `budgets` are those of the game's hosts.
    pub fn reach(
        scope: Scope,
        rates: &Rates,
        healths: &HealthTable,
        budgets: &[[Option<f64>; 2]],
        policy: &Policy,
        progress: &Progress,
    ) -> Result<Self, Cancelled> {
        let judge = |&link: &LinkId| {
            progress.check()?;
            Ok(judge_link(scope, rates, healths, policy, link, None))
        };
        if RULES
            .iter()
            .any(|it| it.reads == RuleInput::Fields && policy.severity(it.id).is_some())
        {
            scope.field_sample();
        }
        let mut links = scope.game.judged_links.clone();
        links.retain(|&link| rates.link(link).packets > 0);
        // The two directions read each other's packets, which are then still in the cache.
        links.sort_by_key(|&link| scope.capture.link(link).conversation);
        let mut parts: Vec<SubjectFindings> =
            links.par_iter().map(judge).collect::<Result<_, _>>()?;
        progress.reach(0.97)?;
        parts.extend(judge_hosts(scope, rates, budgets, policy));
        parts.push(judge_sessions(scope, rates, policy));
        let mut judgement = Self::default();
        judgement.add(parts, scope.game, policy);
        Ok(judgement)
    }

    /// Adds what the rules on messages find after a replay. `scope` and `rates` are those of the real packets, which
    /// alone have messages to point at, and `healths` are the replay's.
    pub fn add_replayed(
        &mut self,
        scope: Scope,
        rates: &Rates,
        healths: &HealthTable,
        policy: &Policy,
        links: &[&ReplayedLink],
    ) {
        let policy = &policy.keeping(|rule| rule.reads == RuleInput::Messages);
        let judge =
            |&it: &&ReplayedLink| judge_link(scope, rates, healths, policy, it.link, Some(it));
        self.add(links.par_iter().map(judge).collect(), scope.game, policy);
    }

    fn add(&mut self, parts: Vec<SubjectFindings>, game: &Game, policy: &Policy) {
        let mut skipped: BTreeMap<(RuleId, BlindSpot), Unchecked> = BTreeMap::new();
        let ignores: Vec<_> = policy.ignored(game).collect();
        let reason_to_ignore = |id: RuleId, subject: Subject| {
            let mut own = ignores.iter().filter(|it| it.0 == id);
            Some(
                own.find(|(_, host, _)| subject.hosts(game).contains(&Some(*host)))?
                    .2,
            )
        };
        for part in parts {
            for (id, blind_spot, example) in part.skipped {
                if reason_to_ignore(id, example).is_none() {
                    let (rule, count) = (id.rule(), 0);
                    let first = Unchecked {
                        rule,
                        blind_spot,
                        count,
                        example,
                    };
                    skipped.entry((id, blind_spot)).or_insert(first).count += 1;
                }
            }
            for finding in part.findings {
                match reason_to_ignore(finding.rule.id, finding.subject) {
                    Some(reason) => self.ignored.push((finding, show::inert(reason))),
                    None => self.findings.push(finding),
                }
            }
        }
        self.arrange(game);
        self.unchecked.extend(skipped.into_values());
    }

    /// Sorts and groups the findings, after any change to them.
    pub fn arrange(&mut self, game: &Game) {
        // Cached keys spare a copy of the findings. The bits of positive floats sort as their values do.
        self.findings.sort_by_cached_key(|it| {
            let saving = it.fault.saving_kbit_s.filter(|&saving| saving > 0.0);
            Reverse((it.severity, it.rule.id.is_felt(), saving.map(f64::to_bits)))
        });
        self.groups = FindingGroup::all(&self.findings, game);
    }

    pub fn has_quotes(&self) -> bool {
        let ignored = self.ignored.iter().map(|(finding, _)| finding);
        let mut all = self.findings.iter().chain(ignored);
        all.any(|finding| finding.fault.quote.is_some())
    }

    pub fn forget_quotes(&mut self, game: &Game) {
        let ignored = self.ignored.iter_mut().map(|(finding, _)| finding);
        self.findings
            .iter_mut()
            .chain(ignored)
            .for_each(|finding| finding.fault.quote = None);
        self.arrange(game);
    }

    /// `fail_on` is the least severity that fails.
    pub fn fails(&self, fail_on: Severity) -> bool {
        self.worst() >= Some(fail_on)
    }

    pub fn worst(&self) -> Option<Severity> {
        self.findings.first().map(|finding| finding.severity)
    }

    /// Entries, as the window and the text report show them.
    pub fn count(&self, severity: Severity) -> usize {
        self.entries()
            .filter(|it| it.1.severity == severity)
            .count()
    }

    /// The first group of each cause, with its position.
    pub fn entries(&self) -> impl Iterator<Item = (usize, &FindingGroup)> {
        self.groups
            .iter()
            .enumerate()
            .filter(|it| it.1.shown_with.is_none())
    }

    /// The other groups of the entry at this position.
    pub fn shown_with(&self, entry: usize) -> impl Iterator<Item = &FindingGroup> {
        self.groups
            .iter()
            .filter(move |it| it.shown_with == Some(entry))
    }
}

fn judge_link(
    scope: Scope,
    rates: &Rates,
    healths: &HealthTable,
    policy: &Policy,
    id: LinkId,
    replayed: Option<&ReplayedLink>,
) -> SubjectFindings {
    let Scope { capture, game, .. } = scope;
    let mut part = SubjectFindings::default();
    let packets =
        HealthTable::packets(scope, rates, capture.conversation_of(id)).unwrap_or_default();
    let side = capture.link(id).side;
    let class = game.route(id).class;
    // A query or a heartbeat on the game's socket has no habits to judge.
    let is_incidental = class == Class::Game && !game.classification(capture, id).is_play;
    // What is left would show rates, stalls and loss that never were.
    let is_thinned = rates.is_thinned(capture, id);
    let none = Health::default();
    let health = |link: Option<LinkId>| link.and_then(|link| healths.of(link)).unwrap_or(&none);
    let kbit_s = replayed.map_or(rates.link_play(id).mean().kbit_s, |it| it.kbit_s);
    let case = LinkCase {
        scope,
        rates,
        id,
        packets: packets[side],
        play: packets[side].within(game.route(id).play),
        health: health(Some(id)),
        answers: packets[!side],
        answers_health: health(capture.reverse(id)),
        replay: Replay::new(scope, rates, id, packets[side]),
        replayed,
        messages: OnceCell::new(),
        message_samples: OnceCell::new(),
        message_budgets: &policy.message_budgets,
    };
    for rule in RULES {
        let check = match rule.check {
            Check::GameLink(_) | Check::GameOrVoiceLink(_) if is_incidental => continue,
            Check::GameLink(check) if class == Class::Game => check,
            Check::GameOrVoiceLink(check) | Check::EachDatagram(check) => check,
            _ => continue,
        };
        let checked = |limits: Limits| match rule.check {
            Check::EachDatagram(_) => check(&case, limits),
            _ if capture.epoch.is_none() => Err(BlindSpot::NoTimes),
            _ if is_thinned => Err(BlindSpot::Filter),
            _ => check(&case, limits),
        };
        part.record(policy, rule, Subject::Link(id), kbit_s, checked);
    }
    part.findings
        .iter_mut()
        .for_each(|it| it.fault.time_share = Some(rates.play.time_share(id)));
    part
}

fn judge_hosts(
    scope: Scope,
    rates: &Rates,
    budgets: &[[Option<f64>; 2]],
    policy: &Policy,
) -> Vec<SubjectFindings> {
    let sustained_seconds = policy.sustained_seconds();
    let judge = |id: HostId| {
        let in_scope = |direction: Direction| {
            let links = direction.links_of(scope.game, id).iter().copied();
            links.filter(|&link| rates.link(link).packets > 0).collect()
        };
        let (links, budget) = (&Direction::BOTH.map(in_scope), budgets[id.index()]);
        let kbit_s = rates.host(id, Direction::Out).kbit_s();
        let is_player = scope.game.host(id).role.is_player();
        let case = HostCase {
            scope,
            rates,
            id,
            links,
            budget,
            mean_budget: policy
                .budget
                .player_mean()
                .map(|it| it.filter(|_| is_player)),
            sustained_seconds,
            overloads: Default::default(),
        };
        let mut part = SubjectFindings::default();
        for rule in RULES {
            match rule.check {
                Check::Host(check) => {
                    let subject = Subject::Host(id, None);
                    part.record(policy, rule, subject, kbit_s, |limits| check(&case, limits));
                }
                Check::HostEachWay(check) => {
                    for way in Direction::BOTH {
                        let subject = Subject::Host(id, Some(way));
                        part.record(policy, rule, subject, kbit_s, |it| check(&case, way, it));
                    }
                }
                _ => {}
            }
        }
        let time_share = rates.host(id, Direction::Out).span.mean_seconds() / rates.play.seconds;
        part.findings
            .iter_mut()
            .for_each(|it| it.fault.time_share = Some(time_share.min(1.0)));
        part
    };
    (0..budgets.len())
        .into_par_iter()
        .map(HostId::new)
        .map(judge)
        .collect()
}

fn judge_sessions(scope: Scope, rates: &Rates, policy: &Policy) -> SubjectFindings {
    let mut part = SubjectFindings::default();
    for (_, session) in rates
        .play
        .sessions(scope)
        .filter(|_| scope.capture.epoch.is_some())
    {
        let case = SessionCase {
            scope,
            session,
            budget: &policy.budget,
        };
        for rule in RULES {
            if let Check::Session(check) = rule.check {
                let subject = Subject::Host(session.player, None);
                part.record(policy, rule, subject, 0.0, |limits| check(&case, limits));
            }
        }
    }
    part
}
