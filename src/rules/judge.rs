//! Runs every rule on every link and host.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use rayon::prelude::*;

use super::{Check, Finding, Group, HostCase, Limits, LinkCase, Outcome, Policy, RULES, Rule, Severity, Subject};
use crate::game::{Class, Game, HostId};
use crate::metrics::{Direction, Health, Rates, Scope};
use crate::capture::{Conversation, LinkId, Packet, Packets};
use crate::progress::{Cancelled, Progress};

/// A rule that the capture could not answer for some links.
#[derive(Clone)]
pub struct Unchecked {
    pub rule: &'static Rule,
    pub reason: &'static str,
    pub links: usize,
}

#[derive(Clone, Default)]
pub struct Judgement {
    /// Of the links that have any, in order.
    health: Vec<(LinkId, Health)>,
    round_trips_ms: BTreeMap<HostId, f64>,
    /// By severity, then what players feel, then saving.
    pub findings: Vec<Finding>,
    pub groups: Vec<Group>,
    /// Findings that the profile turns off for their host, with its reason.
    pub ignored: Vec<(Finding, String)>,
    pub unchecked: Vec<Unchecked>,
}

/// What one conversation or host yields.
#[derive(Default)]
struct Part {
    health: Vec<(LinkId, Health)>,
    findings: Vec<Finding>,
    skipped: Vec<(usize, &'static str)>,
}

impl Part {
    /// `kbit_s` is the subject's mean.
    fn record(
        &mut self,
        policy: &Policy,
        rule: usize,
        subject: Subject,
        kbit_s: f64,
        check: impl FnOnce(Limits) -> Outcome,
    ) {
        let setting = &policy.settings[rule];
        let Some(severity) = setting.severity else { return };
        match check(Limits(&setting.thresholds)) {
            Ok(Some(fault)) => {
                let severity = match severity {
                    _ if fault.is_grave => Severity::Error,
                    Severity::Warning if !setting.is_severity_stated && fault.saves_little(kbit_s) => Severity::Info,
                    severity => severity,
                };
                self.findings.push(Finding { rule: &RULES[rule], severity, subject, fault });
            }
            Ok(None) => {}
            Err(reason) => self.skipped.push((rule, reason)),
        }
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
        budgets: &[[Option<f64>; 2]],
        policy: &Policy,
        progress: &Progress,
    ) -> Result<Self, Cancelled> {
        let is_telling = |conversation: &&Conversation| {
            conversation.decoder.is_some() || scope.game.route(conversation.first).class.is_judged()
        };
        let conversations: Vec<&Conversation> = scope.capture.conversations.iter().filter(is_telling).collect();
        let mut parts: Vec<Part> = (conversations.par_iter())
            .map_init(Default::default, |buffers, conversation| {
                progress.check().map(|()| judge_conversation(scope, rates, policy, conversation, buffers))
            })
            .collect::<Result<_, _>>()?;
        progress.reach(0.97)?;
        parts.extend(judge_hosts(scope, rates, budgets, policy));

        let mut judgement = Self::default();
        let mut skipped: BTreeMap<(usize, &str), usize> = BTreeMap::new();
        let ignores: Vec<_> =
            policy.ignores.iter().filter_map(|it| Some((it, scope.game.host_called(&it.host)?))).collect();
        for part in parts {
            judgement.health.extend(part.health);
            part.skipped.into_iter().for_each(|key| *skipped.entry(key).or_default() += 1);
            for finding in part.findings {
                let hosts = finding.subject.hosts(scope.game);
                match ignores
                    .iter()
                    .find(|(ignore, host)| ignore.rule == finding.rule.id && hosts.contains(&Some(*host)))
                {
                    Some((ignore, _)) => judgement.ignored.push((finding, crate::units::show::inert(&ignore.reason))),
                    None => judgement.findings.push(finding),
                }
            }
        }
        judgement.health.sort_unstable_by_key(|(link, _)| *link);
        judgement.arrange(scope.game);
        let mut links: Vec<LinkId> = scope.game.game_links().collect();
        links.sort_by_key(|&link| rates.link(link).packets);
        for link in links {
            let none = Health::default();
            let [there, back] = [Some(link), scope.capture.reverse(link)]
                .map(|link| link.and_then(|link| judgement.health(link)).unwrap_or(&none));
            let (route, whole) = (scope.game.route(link), there.whole_rtt_ms(back));
            let players = [route.from, route.to].into_iter().filter(|&host| scope.game.host(host).role.is_player());
            judgement.round_trips_ms.extend(players.filter_map(|host| Some((host, whole?))));
        }
        judgement.unchecked = skipped
            .into_iter()
            .map(|((rule, reason), links)| Unchecked { rule: &RULES[rule], reason, links })
            .collect();
        Ok(judgement)
    }

    /// Sorts and groups the findings, after any change to them.
    pub fn arrange(&mut self, game: &Game) {
        let saving = |finding: &Finding| finding.fault.saving_kbit_s.unwrap_or(0.0);
        self.findings.sort_by(|a, b| {
            (b.severity, b.rule.is_felt()).cmp(&(a.severity, a.rule.is_felt())).then(saving(b).total_cmp(&saving(a)))
        });
        self.groups = Group::all(&self.findings, game);
    }

    pub fn forget_quotes(&mut self, game: &Game) {
        let ignored = self.ignored.iter_mut().map(|(finding, _)| finding);
        self.findings.iter_mut().chain(ignored).for_each(|finding| finding.fault.quote = None);
        self.arrange(game);
    }

    pub fn round_trip_ms(&self, player: HostId) -> Option<f64> {
        self.round_trips_ms.get(&player).copied()
    }

    pub fn worst(&self) -> Option<Severity> {
        self.findings.first().map(|finding| finding.severity)
    }

    /// Entries, as the window and the text report show them.
    pub fn count(&self, severity: Severity) -> usize {
        self.groups.iter().filter(|group| group.severity == severity).count()
    }

    pub fn health(&self, link: LinkId) -> Option<&Health> {
        self.health.binary_search_by_key(&link, |(link, _)| *link).ok().map(|at| &self.health[at].1)
    }
}

fn judge_conversation(
    scope: Scope,
    rates: &Rates,
    policy: &Policy,
    conversation: &Conversation,
    buffers: &mut [Vec<Packet>; 2],
) -> Part {
    let Scope { capture, game, .. } = scope;
    let mut part = Part::default();
    let links = [Some(conversation.first), conversation.answer];
    let shown = links.into_iter().flatten().map(|link| rates.link(link).span).reduce(crate::units::TimeRange::union);
    let Some(shown) = shown.filter(|span| !span.is_empty()) else { return part };
    // A filter may hide one direction, whose acknowledgements still time the other.
    let in_scope = |link: LinkId| {
        if rates.link(link).packets > 0 { rates.packets(capture, link) } else { capture.packets_of(link).within(shown) }
    };
    let [first, second] = buffers;
    let packets = [
        in_scope(conversation.first).gathered(first),
        conversation.answer.map_or(Packets::default(), in_scope).gathered(second),
    ];
    let class = game.route(conversation.first).class;
    let measure = |side: usize| {
        links[side].map(|link| Health::measure(capture, link, game.route(link), packets[side], packets[1 - side]))
    };
    let [mut there, mut back] = [0, 1].map(|side| measure(side).unwrap_or_default());
    there.forget_unseen_loss(&back);
    back.forget_unseen_loss(&there);
    let health = [there, back];

    let sides = || (0..2).filter_map(|side| Some((side, links[side].filter(|&link| rates.link(link).packets > 0)?)));
    for (side, id) in sides().filter(|_| class.is_judged()) {
        // A query or a heartbeat on the game's socket has no habits to judge.
        let is_incidental = class == Class::Game && !game.classing(capture, id).is_play;
        // What is left would show rates, stalls and loss that never were.
        let is_thinned = rates.is_thinned(capture, id);
        let case = LinkCase {
            scope,
            rates,
            id,
            packets: packets[side],
            play: packets[side].within(game.route(id).play),
            health: &health[side],
            answers: packets[1 - side],
            answers_health: &health[1 - side],
            sample: OnceCell::new(),
        };
        for (position, rule) in RULES.iter().enumerate() {
            let check = match rule.check {
                Check::GameLink(_) | Check::GameOrVoiceLink(_) if is_incidental => continue,
                Check::GameLink(check) if class == Class::Game => check,
                Check::GameOrVoiceLink(check) | Check::EachDatagram(check) => check,
                _ => continue,
            };
            let checked = |limits: Limits| match rule.check {
                Check::EachDatagram(_) => check(&case, limits),
                _ if capture.epoch.is_none() => Err("the capture has no times"),
                _ if is_thinned => Err("the filter hides part of the link"),
                _ => check(&case, limits),
            };
            part.record(policy, position, Subject::Link(id), rates.link(id).kbit_s(), checked);
        }
    }
    part.health = sides().map(|(side, id)| (id, health[side].clone())).collect();
    part
}

fn judge_hosts(scope: Scope, rates: &Rates, budgets: &[[Option<f64>; 2]], policy: &Policy) -> Vec<Part> {
    let mut links: Vec<[Vec<LinkId>; 2]> = vec![Default::default(); budgets.len()];
    for (link, route) in scope.game.routes().filter(|(link, _)| rates.link(*link).packets > 0) {
        for direction in Direction::BOTH {
            if let Some(links) = links.get_mut(direction.host_of(route) as usize) {
                links[direction as usize].push(link);
            }
        }
    }
    let sustained_seconds = policy.sustained_seconds();
    let judge = |id: HostId| {
        let (links, budget) = (&links[id as usize], budgets[id as usize]);
        let kbit_s = rates.host(id, Direction::Out).kbit_s();
        let case = HostCase { scope, rates, id, links, budget, sustained_seconds, overloads: Default::default() };
        let mut part = Part::default();
        for (position, rule) in RULES.iter().enumerate() {
            match rule.check {
                Check::Host(check) => {
                    part.record(policy, position, Subject::Host(id, None), kbit_s, |limits| check(&case, limits))
                }
                Check::HostEachWay(check) => {
                    for way in Direction::BOTH {
                        part.record(policy, position, Subject::Host(id, Some(way)), kbit_s, |limits| {
                            check(&case, way, limits)
                        });
                    }
                }
                _ => {}
            }
        }
        part
    };
    (0..budgets.len() as HostId).into_par_iter().map(judge).collect()
}
