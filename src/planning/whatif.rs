//! Replays the game's real packets through fixes and slow links.

use std::collections::BTreeMap;

use anyhow::Result;
use rayon::prelude::*;

use super::trial::{LinkTrial, TrialResult, step_answers};
use super::{PlanStep, StepResult};
use crate::analysis::{Analysis, Doubt, DoubtKind, Total};
use crate::base::progress::Progress;
use crate::base::units::{MICROSECOND, Nanos, SECOND, TimeRange, kbit, millis};
use crate::capture::{LinkId, OffloadPieces, Packet, Track, TraitsTable};
use crate::fields::{Depth, FieldLever, OwnEntity};
use crate::fixes::queue::{Bottleneck, Queue};
use crate::fixes::{Fix, ReplayedPacket};
use crate::game::{Class, HostId};
use crate::headers::ETHERNET_MTU;
use crate::metrics::Scope;
use crate::metrics::series::{Line, Measure, SeriesSpec};
use crate::metrics::{Direction, messages};
use crate::rules::{Finding, Judgement, ReplayedLink, RuleId, RuleInput, Subject};

/// The fixes and slow links that a what-if tries.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WhatIf {
    pub steps: Vec<PlanStep>,
    /// A last step, on every game link.
    pub levers: Fix,
    /// Each player's uplink and downlink.
    pub player_link: Option<Bottleneck>,
    pub server_link: Option<Bottleneck>,
}

impl WhatIf {
    pub fn all_steps(&self) -> Vec<PlanStep> {
        let last = (self.levers != Fix::NONE).then(|| PlanStep::everywhere(self.levers.clone()));
        self.steps.iter().cloned().chain(last).collect()
    }

    pub fn check(&self) -> Result<()> {
        self.all_steps().iter().try_for_each(|it| it.fix.check())?;
        let mut links = self.player_link.iter().chain(&self.server_link);
        links.try_for_each(Bottleneck::check)
    }
}

/// One link's play before and after a replay.
pub struct LinkResult {
    pub link: LinkId,
    pub before: Total,
    pub after: Total,
    /// The packets and the IP bytes that `after` is the mean of.
    sent_in_play: [u64; 2],
    pub longest_wait: Nanos,
    /// Why the payload levers could not be tried on it.
    pub obstacle: Option<&'static str>,
    /// What the levers on payloads and on messages save by themselves, in kbit/s.
    payload_saving: f64,
    cuts_inferred_fields: bool,
    replayed: ReplayedLink,
    told: Vec<TrialResult>,
    sent: Track,
    /// How long each packet of `sent` waited for its batch. Only a queue needs that.
    waits_micros: Vec<u32>,
}

/// One direction of one host: game and voice.
pub struct HostResult {
    pub host: HostId,
    pub direction: Direction,
    pub budget: Option<f64>,
    /// The busiest second of play, before and after.
    pub peaks: [f64; 2],
    pub stays_over_budget: bool,
    pub queue: Option<Queue>,
    /// The same without the joins. A real download would slow down to fit the link, but its replay cannot.
    play_queue: Option<Queue>,
    /// A packet's wait for its batch and in the queue together.
    longest_delay: Nanos,
    /// In kbit/s before and after, then the queueing delay in ms. Only the first hosts have them.
    pub curves: Option<[Line; 3]>,
}

/// The result of a what-if.
pub struct WhatIfResult {
    pub question: WhatIf,
    pub before: Total,
    pub after: Total,
    /// The most that it could save, where `after` is only the worst case.
    pub best_saving_kbit_s: Option<f64>,
    pub max_added_delay_ms: f64,
    pub steps: Vec<StepResult>,
    pub links: Vec<LinkResult>,
    pub hosts: Vec<HostResult>,
    /// The replayed packets, with the rules run on them again.
    pub replayed: Analysis,
}

const HOSTS_WITH_CURVES: HostId = HostId(17);
const COLUMNS: usize = 500;

pub fn ask(analysis: &Analysis, question: &WhatIf, progress: &Progress) -> Result<WhatIfResult> {
    ask_at(analysis, question, Depth::Pricing, progress)
}

/// The most that the steps could save, where it is not known which entity is a player's own. The replay takes the least.
fn best_case(analysis: &Analysis, steps: &[PlanStep], depth: Depth) -> Option<f64> {
    let mut lucky = steps.to_vec();
    for fix in lucky.iter_mut().flat_map(|it| &mut it.fix.fields) {
        if let FieldLever::Interest(_, own @ OwnEntity::MostCrowded) = &mut fix.lever {
            *own = OwnEntity::LeastCrowded;
        }
    }
    let saving = |link: LinkId| {
        let trial = LinkTrial::new(analysis, link, TimeRange::ALL, depth);
        trial.outcome(&[]).kbit_s - trial.outcome(&lucky).kbit_s
    };
    (lucky != steps).then(|| analysis.game_links().map(saving).sum())
}

/// Levers on fields are priced on the sample of that depth.
pub(super) fn ask_at(
    analysis: &Analysis,
    question: &WhatIf,
    depth: Depth,
    progress: &Progress,
) -> Result<WhatIfResult> {
    question.check()?;
    let scope = Scope {
        depth,
        ..analysis.scope()
    };

    let game = analysis.game();
    let (table, steps) = (TraitsTable::default(), question.all_steps());
    // Once, before the links' threads all ask for the same.
    if let Some(link) = analysis
        .game_links()
        .next()
        .filter(|_| steps.iter().any(|it| !it.fix.fields.is_empty()))
    {
        scope.field_sample();
        LinkTrial::new(analysis, link, TimeRange::NEVER, depth).outcome(&steps);
    }
    let replay = |table: &mut TraitsTable, &link: &LinkId| {
        progress.check()?;
        Ok(replay_link(
            analysis,
            question,
            &steps,
            LinkTrial::new(analysis, link, TimeRange::ALL, depth),
            table,
        ))
    };
    let mut links: Vec<LinkResult> = analysis
        .judged_links()
        .par_iter()
        .map_init(|| table.clone(), replay)
        .collect::<Result<_>>()?;
    let mut tracks = vec![Track::default(); analysis.capture().links.len()];
    for link in &mut links {
        tracks[link.link.index()] = std::mem::take(&mut link.sent);
    }
    // Another reading may take these for the game.
    for link in analysis.links() {
        if game.classification(analysis.capture(), link).is_also_steady {
            let mut table = table.clone();
            for packet in analysis.scope().merged(analysis.scope().whole(&[link])) {
                tracks[link.index()].push(&packet, &mut table);
            }
        }
    }
    let replayed = analysis
        .study
        .with_capture(analysis.capture().with_tracks(tracks, &table)?)
        .measure(Some(analysis.range), None)
        .judged_like(
            analysis,
            &analysis
                .study
                .profile
                .policy
                .keeping(|rule| rule.reads == RuleInput::Sends),
            progress,
        )?;

    let mut by_host: BTreeMap<(HostId, Direction), Vec<&LinkResult>> = BTreeMap::new();
    for link in &links {
        for direction in Direction::BOTH {
            let host = direction.host_of(game.route(link.link));
            by_host.entry((host, direction)).or_default().push(link);
        }
    }
    by_host.retain(|(host, _), _| game.is_in_cast(*host));
    let runs = [analysis, &replayed];
    let load = |(&(host, direction), links): (&(HostId, Direction), &Vec<&LinkResult>)| {
        progress.check()?;
        Ok(load_host(runs, question, host, direction, links))
    };
    let mut hosts: Vec<HostResult> = by_host.par_iter().map(load).collect::<Result<_>>()?;
    let waits = links.iter().map(|link| link.longest_wait);
    let longest_delay = waits.chain(hosts.iter().map(|it| it.longest_delay)).max();
    for link in &mut links {
        link.waits_micros = Vec::new();
    }
    let judgement = judge_again(analysis, scope, &replayed, &links, &hosts);
    for host in &mut hosts {
        let subject = Subject::Host(host.host, Some(host.direction));
        let ignored = judgement.ignored.iter().map(|(finding, _)| finding);
        host.stays_over_budget = (judgement.findings.iter().chain(ignored))
            .any(|it| it.subject == subject && it.rule.id == RuleId::OverBudget);
    }
    analysis.capture().check_unchanged()?;

    let sent = |figure: usize| links.iter().map(|link| link.sent_in_play[figure]).sum();
    let after = analysis.rates.play.total_of(sent(0), sent(1));
    links.retain(|link| game.route(link.link).class == Class::Game);
    let mends = judgement.worst() < analysis.judgement.worst();
    let doubt = (mends && links.iter().any(|it| it.cuts_inferred_fields)).then(|| {
        let message = "The saving rests on inferred fields. Declare them with `wiregrove infer`, or give `--schema`.";
        Doubt::new(DoubtKind::Unchecked, message)
    });
    Ok(WhatIfResult {
        question: question.clone(),
        steps: step_answers(analysis, &steps, links.iter().map(|link| &link.told)),
        before: analysis.total(),
        after,
        best_saving_kbit_s: best_case(analysis, &steps, depth),
        max_added_delay_ms: millis(longest_delay.unwrap_or(0)),
        replayed: replayed.with_judgement(judgement).with_doubt(doubt),
        links,
        hosts,
    })
}

/// Rules on sends run on the replayed packets, and rules on messages on the replay's tallies. Other findings stand,
/// unless a lever or a queue bears on them.
fn judge_again(
    analysis: &Analysis,
    scope: Scope,
    replayed: &Analysis,
    links: &[LinkResult],
    hosts: &[HostResult],
) -> Judgement {
    let (game, policy) = (analysis.game(), &analysis.study.profile.policy);
    let mut judgement = replayed.judgement.as_ref().clone();
    judgement.findings.retain(|finding| match finding.subject {
        Subject::Link(link) => {
            !finding.needs_whole_link() || !analysis.rates.is_thinned(analysis.capture(), link)
        }
        Subject::Host(..) => true,
    });
    let by_link: foldhash::HashMap<LinkId, &LinkResult> =
        links.iter().map(|answer| (answer.link, answer)).collect();
    let stands = |finding: &&Finding| match (finding.rule.reads, finding.subject) {
        (RuleInput::Sends | RuleInput::Messages, _) => false,
        (RuleInput::Payloads | RuleInput::Fields, Subject::Link(link)) => !by_link
            .get(&link)
            .is_some_and(|answer| answer.cures(finding)),
        _ => true,
    };
    judgement
        .findings
        .extend(analysis.judgement.findings.iter().filter(stands).cloned());
    for it in hosts {
        let judge = |queue| policy.judge_queue(game, it.host, it.direction, queue, analysis.range);
        judgement
            .findings
            .extend(it.play_queue.as_ref().and_then(judge));
    }
    let links: Vec<&ReplayedLink> = links.iter().map(|link| &link.replayed).collect();
    judgement.add_replayed(scope, &analysis.rates, &replayed.healths, policy, &links);
    judgement
}

impl LinkResult {
    /// Whether the link's fix is of the kind that a finding on payloads calls for, and saves most of what it states.
    /// A replay has the payloads' new lengths but not their bytes, so these rules cannot run again.
    fn cures(&self, finding: &Finding) -> bool {
        /// Another method of compression than the best leaves a little, which is no fault.
        const ENOUGH: f64 = 0.8;
        let fix = &self.replayed.fix;
        let compresses = fix.compression.is_some() && self.obstacle.is_none();
        let is_its_kind = match finding.rule.id {
            // Leaving one type out says nothing of what the others hold.
            RuleId::RepeatedPayloads => fix.skips_unchanged(),
            RuleId::ZeroPadding => compresses || fix.drop_zeros || !fix.fields.is_empty(),
            RuleId::CipherPadding => compresses || fix.cipher_padding > 0,
            _ => compresses || !fix.fields.is_empty(),
        };
        is_its_kind && self.payload_saving >= ENOUGH * finding.fault.saving_kbit_s.unwrap_or(0.0)
    }
}

/// A replayed packet as a row of a capture. A datagram is in fragments if it is longer than the path is known to carry.
fn as_packet(first: Packet, sent: ReplayedPacket, longest_whole: u32) -> Packet {
    let is_fragmented = !first.is_tcp()
        && first.starts_datagram()
        && first.header_len() + sent.payload > longest_whole;
    let header_len = if is_fragmented {
        sent.header
    } else {
        first.header_len()
    };
    first.resent(sent.time, header_len, sent.payload, is_fragmented)
}

fn replay_link(
    analysis: &Analysis,
    question: &WhatIf,
    steps: &[PlanStep],
    trial: LinkTrial,
    table: &mut TraitsTable,
) -> LinkResult {
    let link = trial.link;
    let (replay, fix) = (&trial.replay, trial.fix(steps));
    let is_split = |packet: &Packet| packet.pieces().contains(OffloadPieces::FIRST_FRAGMENT);
    let path_mtu = replay.packets.iter().find(is_split).map(Packet::ip_len);
    let lens = replay.packets.iter().map(Packet::ip_len);
    let longest_whole = lens.fold(path_mtu.unwrap_or(ETHERNET_MTU), u32::max);

    let has_queue = question.player_link.or(question.server_link).is_some();
    let (mut sent, mut waits_micros) = (Track::default(), Vec::new());
    let (mut count, mut bytes, mut last_time) = (0, 0, 0);
    let outcome = trial.run(steps, |packets, departure| {
        let first = packets.at(departure.first as usize);
        let mut packet = as_packet(first, departure, longest_whole);
        // A batch may leave a little after the range's last packet, but the range stays what it was.
        packet.time = packet.time.min(analysis.range.end).max(last_time);
        last_time = packet.time;
        if replay.is_play(&departure) {
            count += u64::from(if packet.is_fragment() {
                departure.packets
            } else {
                1
            });
            bytes += u64::from(packet.ip_len());
        }
        let wait_micros = (departure.time - departure.ready) / MICROSECOND;
        if has_queue {
            waits_micros.push(wait_micros.try_into().unwrap_or(u32::MAX));
        }
        sent.push(&packet, table);
    });
    sent.trim();
    let play = analysis.rates.link_play(link);
    let after = Total {
        kbit_s: kbit(bytes as f64) / play.seconds(),
        pkt_s: count as f64 / play.seconds(),
    };
    LinkResult {
        link,
        before: play.mean(),
        after,
        sent_in_play: [count, bytes],
        longest_wait: outcome.delay,
        obstacle: replay.obstacle(&fix),
        payload_saving: replay.saving(&Fix::NONE, &fix.clone().on_contents()),
        cuts_inferred_fields: replay.cuts_inferred_fields(&fix),
        told: trial.tell(steps, outcome),
        replayed: ReplayedLink {
            link,
            messages: messages::named(analysis.capture(), link, &replay.tallies(&fix)),
            fix,
            kbit_s: after.kbit_s,
        },
        sent,
        waits_micros,
    }
}

fn load_host(
    [analysis, replayed]: [&Analysis; 2],
    question: &WhatIf,
    host: HostId,
    direction: Direction,
    links: &[&LinkResult],
) -> HostResult {
    let game = analysis.game();
    let link = if game.host(host).role.is_player() {
        question.player_link
    } else {
        question.server_link
    };
    let mut queue = link.map(Queue::new);
    let ids: Vec<LinkId> = links.iter().map(|link| link.link).collect();
    let (mut longest_delay, mut delays) = (0, Vec::new());
    if let Some(queue) = &mut queue {
        let mut waits: foldhash::HashMap<LinkId, _> = links
            .iter()
            .map(|link| (link.link, link.waits_micros.iter()))
            .collect();
        for packet in replayed.scope().merged(replayed.scope().whole(&ids)) {
            let wait = waits.get_mut(&packet.link).and_then(Iterator::next);
            let wait = wait.map_or(0, |&micros| Nanos::from(micros) * MICROSECOND);
            if let Some(delay) = queue.offer(packet.time, packet.ip_len()) {
                longest_delay = longest_delay.max(delay + wait);
                if host < HOSTS_WITH_CURVES {
                    delays.push((packet.time, 0, (delay / MICROSECOND) as u64));
                }
            }
        }
    }
    let mut play_queue = link.map(Queue::new);
    if let Some(queue) = &mut play_queue {
        for (time, ip_len) in replayed.scope().loads(replayed.scope().budgeted(&ids)) {
            queue.offer(time, ip_len);
        }
    }
    let curves = (host < HOSTS_WITH_CURVES).then(|| {
        // The first second's windows are not yet full.
        let start = analysis.range.start + SECOND.min(analysis.range.len() / 3);
        let plan = SeriesSpec::bandwidth(TimeRange::new(start, analysis.range.end), COLUMNS);
        let [before, after] = [analysis, replayed].map(|run| {
            let loads = run.scope().loads(run.scope().whole(&ids));
            plan.draw(1, loads.map(|(time, len)| (time, 0, len.into())))
        });
        let of_delays = SeriesSpec {
            measure: Measure::RoundTrip,
            window: SECOND / 4,
            ..plan
        };
        [before, after, of_delays.draw(1, delays.into_iter())].map(|mut lines| lines.remove(0))
    });
    HostResult {
        host,
        direction,
        budget: analysis.study.budget(host, direction),
        peaks: [analysis, replayed].map(|run| run.rates.host(host, direction).peak_play_kbit_s()),
        stays_over_budget: false,
        queue,
        play_queue,
        longest_delay,
        curves,
    }
}

impl WhatIfResult {
    pub fn saving_kbit_s(&self) -> f64 {
        self.before.kbit_s - self.after.kbit_s
    }

    /// Each reason why payload levers could not be tried, with the number of links.
    pub fn obstacles(&self) -> BTreeMap<&'static str, usize> {
        let mut reasons = BTreeMap::new();
        for reason in self.links.iter().filter_map(|link| link.obstacle) {
            *reasons.entry(reason).or_default() += 1;
        }
        reasons
    }

    /// Only payload levers were asked for, and no link could try them.
    pub fn is_unmeasured(&self) -> bool {
        !self.obstacles().is_empty()
            && self.before == self.after
            && self.links.iter().all(|link| link.obstacle.is_some())
    }
}
