//! Replays the game's real packets through fixes and slow links.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use rayon::prelude::*;

use crate::analysis::{Analysis, Total};
use crate::content::Sample;
use crate::game::{Class, HostId};
use crate::metrics::series::{Line, Measure, Plan};
use crate::metrics::{Direction, Excess};
use crate::model::LinkId;
use crate::progress::Progress;
use crate::replay::queue::{Bottleneck, Queue};
use crate::replay::{self, Levers, Replay};
use crate::rules::{Group, Severity, Subject};
use crate::units::{MICROSECOND, Nanos, SECOND, TimeRange, from_seconds, kbit, millis};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Question {
    pub levers: Levers,
    /// The links that the levers apply to, in order. `None` means every game link.
    pub only: Option<Vec<LinkId>>,
    /// Each player's uplink and downlink.
    pub player_link: Option<Bottleneck>,
    pub server_link: Option<Bottleneck>,
}

impl Question {
    /// The fix of some warnings, on their links alone, so that it saves what they state.
    pub fn fixing<'a>(analysis: &Analysis, groups: impl IntoIterator<Item = &'a Group>) -> Option<Self> {
        let findings: Vec<_> =
            groups.into_iter().flat_map(|group| &group.members).map(|&at| &analysis.judgement.findings[at]).collect();
        let mut links: Vec<LinkId> = findings
            .iter()
            .filter_map(|it| if let Subject::Link(link) = it.subject { Some(link) } else { None })
            .collect();
        links.sort_unstable();
        Some(Self { levers: findings.first()?.fault.fix?, only: Some(links), ..Self::default() })
    }

    pub fn check(&self) -> Result<()> {
        self.levers.check()?;
        [self.player_link, self.server_link].iter().flatten().try_for_each(Bottleneck::check)
    }
}

pub struct LinkAnswer {
    pub link: LinkId,
    pub before: Total,
    pub after: Total,
    pub longest_wait: Nanos,
    /// Why the payload levers could not be tried on it.
    pub obstacle: Option<&'static str>,
    sent: Vec<Departure>,
}

/// One direction of one host: game and voice.
pub struct HostAnswer {
    pub host: HostId,
    pub direction: Direction,
    pub budget: Option<f64>,
    /// The busiest second of play, before and after.
    pub peaks: [f64; 2],
    pub stays_over_budget: bool,
    pub queue: Option<Queue>,
    /// A packet's wait for its batch and in the queue together.
    longest_delay: Nanos,
    /// In kbit/s before and after, then the queueing delay in ms. Only the first hosts have them.
    pub curves: Option<[Line; 3]>,
}

pub struct Answer {
    pub question: Question,
    pub before: Total,
    pub after: Total,
    pub max_added_delay_ms: f64,
    pub links: Vec<LinkAnswer>,
    pub hosts: Vec<HostAnswer>,
    /// Errors that no lever touches, by rule.
    pub lasting_errors: Vec<&'static str>,
    /// Budgets are checked again on the replayed packets. Other errors stand.
    pub passes: bool,
}

#[derive(Clone, Copy)]
struct Departure {
    time: Nanos,
    ip_len: u32,
    waited_micros: u32,
}

const HOSTS_WITH_CURVES: HostId = 17;
const COLUMNS: usize = 500;

pub fn ask(analysis: &Analysis, question: &Question, progress: &Progress) -> Result<Answer> {
    question.check()?;
    analysis.require_game()?;
    let game = analysis.game();
    let replay = |&link: &LinkId| progress.check().map(|()| replay_link(analysis, question, link));
    let mut links: Vec<LinkAnswer> = analysis.judged_links().par_iter().map(replay).collect::<Result<_, _>>()?;

    let mut by_host: BTreeMap<(HostId, Direction), Vec<&LinkAnswer>> = BTreeMap::new();
    for (link, direction) in links.iter().flat_map(|link| Direction::BOTH.map(|direction| (link, direction))) {
        by_host.entry((direction.host_of(game.route(link.link)), direction)).or_default().push(link);
    }
    by_host.retain(|(host, _), _| game.cast().contains(host));
    let load = |(&(host, direction), links): (&(HostId, Direction), &Vec<&LinkAnswer>)| {
        progress.check().map(|()| load_host(analysis, question, host, direction, links))
    };
    let hosts: Vec<HostAnswer> = by_host.par_iter().map(load).collect::<Result<_, _>>()?;
    ensure!(!hosts.is_empty(), "the game has no players");

    links.retain(|link| game.route(link.link).class == Class::Game);
    links.iter_mut().for_each(|link| link.sent = Vec::new());
    let errors = || analysis.judgement.findings.iter().filter(|finding| finding.severity == Severity::Error);
    let is_fixed = |finding: &&crate::rules::Finding| {
        finding.rule.id == "over-budget" || finding.fault.fix == Some(question.levers)
    };
    let lasting: std::collections::BTreeSet<_> =
        errors().filter(|finding| !is_fixed(finding)).map(|finding| finding.rule.id).collect();
    let longest_delay =
        links.iter().map(|link| link.longest_wait).chain(hosts.iter().map(|host| host.longest_delay)).max();
    let policy = &analysis.study.profile.policy;
    let fails_budget = |host: &HostAnswer| {
        host.stays_over_budget && policy.severity_for("over-budget", game, host.host) == Some(Severity::Error)
    };
    Ok(Answer {
        question: question.clone(),
        before: links.iter().map(|link| link.before).sum(),
        after: links.iter().map(|link| link.after).sum(),
        max_added_delay_ms: millis(longest_delay.unwrap_or(0)),
        passes: lasting.is_empty() && !hosts.iter().any(fails_budget),
        lasting_errors: lasting.into_iter().collect(),
        links,
        hosts,
    })
}

fn replay_link(analysis: &Analysis, question: &Question, link: LinkId) -> LinkAnswer {
    let (capture, game) = (analysis.capture(), analysis.game());
    let is_chosen = game.route(link).class == Class::Game
        && question.only.as_ref().is_none_or(|only| only.binary_search(&link).is_ok());
    let levers = if is_chosen { question.levers } else { Levers::NONE };
    let (packets, play) = (analysis.rates.packets(capture, link), game.route(link).play);
    let sample = levers.needs_payloads().then(|| Sample::take(capture, game, link, packets.within(play)));
    let obstacle = sample.as_ref().and_then(|sample| replay::obstacle(sample, &levers));
    let levers = Levers { compression: levers.compression.filter(|_| obstacle.is_none()), ..levers };

    let (mut sent, mut count) = (Vec::with_capacity(packets.len()), 0);
    Replay { packets, play, sample: sample.as_ref().and_then(|sample| sample.as_ref().ok()) }.run(&levers, |packet| {
        let waited_micros = ((packet.time - packet.ready) / MICROSECOND).try_into().unwrap_or(u32::MAX);
        count += packet.packets as usize;
        sent.push(Departure { time: packet.time, ip_len: packet.ip_len(), waited_micros });
    });
    let traffic = analysis.rates.link(link);
    let total = |count: usize, bytes: u64| Total {
        kbit_s: kbit(traffic.per_second(bytes as f64)),
        pkt_s: traffic.per_second(count as f64),
    };
    LinkAnswer {
        link,
        before: total(packets.len(), packets.ip_bytes()),
        after: total(count, sent.iter().map(|packet| u64::from(packet.ip_len)).sum()),
        longest_wait: Nanos::from(sent.iter().map(|packet| packet.waited_micros).max().unwrap_or(0)) * MICROSECOND,
        obstacle,
        sent,
    }
}

fn load_host(
    analysis: &Analysis,
    question: &Question,
    host: HostId,
    direction: Direction,
    links: &[&LinkAnswer],
) -> HostAnswer {
    let (capture, game) = (analysis.capture(), analysis.game());
    let mut sent: Vec<(Departure, bool)> = Vec::new();
    for link in links {
        let play = game.route(link.link).play;
        sent.extend(
            link.sent
                .iter()
                .map(|&packet| (packet, play.contains(packet.time - Nanos::from(packet.waited_micros) * MICROSECOND))),
        );
    }
    sent.sort_by_key(|(packet, _)| packet.time);
    let in_play = || sent.iter().filter(|(_, is_play)| *is_play).map(|(packet, _)| (packet.time, packet.ip_len));
    let budget = analysis.study.budget(host, direction);
    let window = from_seconds(analysis.study.profile.policy.sustained_seconds());

    let link = if game.host(host).role.is_player() { question.player_link } else { question.server_link };
    let mut queue = link.map(Queue::new);
    let (mut longest_delay, mut delays) = (0, Vec::new());
    for (packet, _) in &sent {
        if let Some(delay) = queue.as_mut().and_then(|queue| queue.offer(packet.time, packet.ip_len)) {
            longest_delay = longest_delay.max(delay + Nanos::from(packet.waited_micros) * MICROSECOND);
            delays.extend((host < HOSTS_WITH_CURVES).then_some((packet.time, 0, (delay / MICROSECOND) as u64)));
        }
    }
    let curves = (host < HOSTS_WITH_CURVES).then(|| {
        // The first second's windows are not yet full.
        let plan = Plan::bandwidth(
            TimeRange::new(analysis.range.start + SECOND.min(analysis.range.len() / 3), analysis.range.end),
            COLUMNS,
        );
        let ids: Vec<LinkId> = links.iter().map(|link| link.link).collect();
        let real = crate::metrics::Scope { shown: None, ..analysis.scope() }
            .merged(&ids, |link| analysis.rates.link(link).span);
        [
            plan.draw(
                1,
                real.iter().map(|&id| capture.packet(id)).map(|packet| (packet.time, 0, packet.ip_len().into())),
            ),
            plan.draw(1, sent.iter().map(|(packet, _)| (packet.time, 0, packet.ip_len.into()))),
            Plan { measure: Measure::RoundTrip, window: SECOND / 4, ..plan }.draw(1, delays.into_iter()),
        ]
        .map(|mut lines| lines.remove(0))
    });
    HostAnswer {
        host,
        direction,
        budget,
        peaks: [
            analysis.rates.host(host, direction).peak_play_kbit_s(),
            Excess::find(in_play(), SECOND, 0.0).map_or(0.0, |it| it.highest_kbit_s),
        ],
        stays_over_budget: budget.is_some_and(|budget| Excess::find(in_play(), window, budget).is_some()),
        queue,
        longest_delay,
        curves,
    }
}

impl Answer {
    pub fn saving_kbit_s(&self) -> f64 {
        self.before.kbit_s - self.after.kbit_s
    }

    /// Each reason why payload levers could not be tried, with the number of links.
    pub fn obstacles(&self) -> BTreeMap<&'static str, usize> {
        let mut reasons = BTreeMap::new();
        self.links.iter().filter_map(|link| link.obstacle).for_each(|reason| *reasons.entry(reason).or_default() += 1);
        reasons
    }

    /// Only payload levers were asked for, and no link could try them.
    pub fn is_unmeasured(&self) -> bool {
        !self.obstacles().is_empty()
            && self.before == self.after
            && self.links.iter().all(|link| link.obstacle.is_some())
    }
}
