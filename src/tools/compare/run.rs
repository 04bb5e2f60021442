//! One run, as a comparison sees it.

use crate::rules::Severity;
use std::collections::BTreeMap;

use super::{Figures, RunSummary, UsualJoin};
use crate::analysis::Doubt;
use crate::base::show;
use crate::base::units::{SECOND, from_seconds, kbit, mean_seconds, median, merge_ranges, seconds};
use crate::game::{Class, Headcount, HostId, Role};
use crate::metrics::series::Line;
use crate::metrics::{Direction, Play};
use crate::report::schema::{FindingRecord, HostRecord, JsonReport, LinkRecord};
use crate::rules::RuleId;

/// A hub or a player, and a place in the joining order.
pub(super) type HostPosition = (Role, usize);

fn seat_role(host: &HostRecord) -> Role {
    if host.role.is_player() {
        Role::Client
    } else {
        Role::Server
    }
}

/// A run, as one comparison sees it.
pub(crate) struct ComparedRun<'a> {
    pub(super) run: &'a JsonReport,
    /// A report from 0.2.0 or before has no sessions, and so no like figures for play. Then neither side's are used.
    pub(super) has_play: bool,
    pub(super) seats: BTreeMap<HostId, HostPosition>,
}

impl<'a> ComparedRun<'a> {
    pub(crate) fn new(run: &'a JsonReport, has_play: bool) -> Self {
        let mut taken: BTreeMap<Role, usize> = BTreeMap::new();
        let mut seats = BTreeMap::new();
        for host in &run.hosts {
            let place = taken.entry(seat_role(host)).or_default();
            seats.insert(host.id, (seat_role(host), *place));
            *place += 1;
        }
        Self {
            run,
            has_play,
            seats,
        }
    }

    fn is_player(&self, host: HostId) -> bool {
        self.seats
            .get(&host)
            .is_some_and(|(role, _)| *role == Role::Client)
    }

    pub(crate) fn play(&self) -> Play {
        self.run
            .play
            .filter(|_| self.has_play)
            .unwrap_or_else(|| self.play_from_links())
    }

    /// From the links' bytes and spans, which every report has. The joins are then part of it.
    fn play_from_links(&self) -> Play {
        let links = &self.run.links;
        let game = links.iter().filter(|link| link.class == Class::Game);
        let ends =
            game.flat_map(|link| [link.from_host, link.to_host].map(|host| (host, link.span())));
        let headcount = Headcount::of(ends.filter(|&(host, _)| self.is_player(host)));
        let player_seconds = headcount.player_time() / SECOND as f64;
        let whole = mean_seconds(&merge_ranges(links.iter().map(LinkRecord::span), 0));
        let kbit_of = |is_wanted: &dyn Fn(&LinkRecord) -> bool| {
            kbit(
                links
                    .iter()
                    .filter(|it| is_wanted(it))
                    .map(|it| it.traffic.ip_bytes)
                    .sum::<u64>() as f64,
            )
        };
        Play {
            players: headcount.most_at_once(),
            seconds: seconds(headcount.time_with(1)),
            player_seconds,
            kbit_s: kbit_of(&|_| true) / whole,
            pkt_s: links.iter().map(|it| it.traffic.packets).sum::<u64>() as f64 / whole,
            player_out_kbit_s: kbit_of(&|it| self.is_player(it.from_host))
                / player_seconds.max(1.0),
            player_in_kbit_s: kbit_of(&|it| self.is_player(it.to_host)) / player_seconds.max(1.0),
        }
    }

    /// The mean player's packets a second, from its rate and the mean size of its packets.
    pub(super) fn player_pkt_s(&self, direction: Direction) -> f64 {
        let players = self.run.hosts.iter().filter(|host| self.is_player(host.id));
        let traffic = players.map(|host| host.traffic(direction, self.has_play));
        let (packets, bytes) =
            traffic.fold((0, 0), |sum, it| (sum.0 + it.packets, sum.1 + it.ip_bytes));
        let play = self.play();
        let kbit_s = [play.player_out_kbit_s, play.player_in_kbit_s][direction as usize];
        kbit_s * packets as f64 / kbit(bytes as f64)
    }

    /// The median join, of those that were seen and got in.
    fn join(&self) -> Option<UsualJoin> {
        let sessions = self.run.sessions.iter().flatten().filter(|_| self.has_play);
        let joins = sessions.filter_map(|it| Some((from_seconds(it.join_s?), it.join_bytes?)));
        let (mut times, mut bytes): (Vec<_>, Vec<_>) = joins.unzip();
        Some(UsualJoin {
            joins: times.len(),
            seconds: seconds(median(&mut times)?),
            bytes: median(&mut bytes)?,
        })
    }

    /// Each host's upload and download.
    pub(super) fn host_rows(&self) -> BTreeMap<(HostPosition, Direction), (String, Figures)> {
        let mut rows = BTreeMap::new();
        for host in &self.run.hosts {
            for direction in Direction::BOTH {
                let name = format!("{} {}", show::inert(&host.name), direction.noun());
                let figures = Figures::of(&[(host.traffic(direction, self.has_play), None)]);
                rows.insert((self.seats[&host.id], direction), (name, figures));
            }
        }
        rows
    }

    /// All game and voice links from one host to another, as one.
    pub(super) fn link_rows(&self) -> BTreeMap<(HostPosition, HostPosition), (String, Figures)> {
        let names: BTreeMap<HostId, String> = self
            .run
            .hosts
            .iter()
            .map(|host| (host.id, show::inert(&host.name)))
            .collect();
        let mut pairs: BTreeMap<(HostId, HostId), Vec<_>> = BTreeMap::new();
        for link in &self.run.links {
            pairs
                .entry((link.from_host, link.to_host))
                .or_default()
                .push((link.traffic, link.tick_hz));
        }
        let row = |((from, to), links): ((HostId, HostId), Vec<_>)| {
            let seats = (*self.seats.get(&from)?, *self.seats.get(&to)?);
            let name = format!("{} to {}", names[&from], names[&to]);
            Some((seats, (name, Figures::of(&links))))
        };
        pairs.into_iter().filter_map(row).collect()
    }

    /// The busiest seconds of one kind of host, the highest first.
    pub(super) fn peaks(&self, role: Role, direction: Direction) -> Vec<(f64, &HostRecord)> {
        let hosts = self.run.hosts.iter().filter(|host| seat_role(host) == role);
        let mut peaks: Vec<_> = hosts
            .filter_map(|host| Some((host.traffic(direction, self.has_play).peak_kbit_s?, host)))
            .collect();
        peaks.sort_by(|a, b| b.0.total_cmp(&a.0));
        peaks
    }

    pub(super) fn seats_of(&self, finding: &FindingRecord) -> [Option<HostPosition>; 2] {
        [finding.from_host, finding.to_host].map(|host| self.seats.get(&host?).copied())
    }

    /// Its findings that the other run lacks. Players join in any order, so a finding that only moved to another
    /// player is the same one.
    pub(super) fn findings_beyond(&self, other: &Self) -> Vec<&'a FindingRecord> {
        let kind = |side: &Self, finding: &FindingRecord| {
            let roles = side.seats_of(finding).map(|seat| Some(seat?.0));
            (finding.rule.clone(), finding.severity, roles)
        };
        let mut theirs: BTreeMap<_, Vec<[Option<HostPosition>; 2]>> = BTreeMap::new();
        for finding in &other.run.findings {
            theirs
                .entry(kind(other, finding))
                .or_default()
                .push(other.seats_of(finding));
        }
        let mut beyond: Vec<&FindingRecord> = self.run.findings.iter().collect();
        for needs_same_seats in [true, false] {
            beyond.retain(|finding| {
                let Some(seats) = theirs.get_mut(&kind(self, finding)) else {
                    return true;
                };
                let found = seats
                    .iter()
                    .position(|seats| !needs_same_seats || *seats == self.seats_of(finding));
                found.map(|position| seats.swap_remove(position)).is_none()
            });
        }
        beyond
    }

    /// The severity that this run gives to the same fault between the same hosts.
    pub(super) fn severity_of(&self, other: &Self, finding: &FindingRecord) -> Option<Severity> {
        let seats = other.seats_of(finding);
        let is_same =
            |own: &&FindingRecord| own.rule == finding.rule && self.seats_of(own) == seats;
        Some(self.run.findings.iter().find(is_same)?.severity)
    }

    /// Why this run could not have shown a finding of the earlier one, if it could not.
    pub(super) fn blind_spot(
        &self,
        earlier: &Self,
        finding: &FindingRecord,
    ) -> Option<&'static str> {
        let run = self.run;
        let seats = earlier.seats_of(finding);
        let host_in =
            |seat: HostPosition| run.hosts.iter().find(|host| self.seats[&host.id] == seat);
        let is_skipped = run.rules_off.contains(&finding.rule)
            || run
                .not_checked
                .iter()
                .chain(&run.ignored)
                .any(|it| it.rule == finding.rule);
        let has_no_such_budget = || {
            let mut budgets = seats
                .iter()
                .zip(Direction::BOTH)
                .filter_map(|(seat, way)| Some(host_in((*seat)?)?.all.way(way).budget_kbit_s));
            budgets
                .any(|budget| budget.is_none() || budget > finding.limit.map(|limit| limit * 1.001))
        };
        if seats.iter().flatten().any(|&seat| host_in(seat).is_none()) {
            Some("the new run has no such host")
        } else if is_skipped {
            Some("the new run did not check the rule everywhere")
        } else if run.profile != earlier.run.profile {
            Some("the runs have different profiles")
        } else if finding.start_s > run.range.end_s {
            Some("the new run ended before that time")
        } else if finding.rule.parse().is_ok_and(RuleId::is_about_budget) && has_no_such_budget() {
            Some("the new run has a looser budget, or none")
        } else if self.severity_of(earlier, finding).is_some() {
            Some("it is still there, with another severity")
        } else {
            None
        }
    }

    /// From its first game packet.
    pub(super) fn curve(&self) -> Line {
        let line = &self.run.game_kbit_s_over_time;
        let points = line.iter().skip_while(|point| point[1] == 0.0);
        let start = points.clone().next().map_or(0.0, |point| point[0]);
        points.map(|point| [point[0] - start, point[1]]).collect()
    }

    pub(super) fn outline(&self) -> RunSummary {
        let [from_s, to_s] = self.run.cut_at();
        let filter = self.run.filter.as_deref().map(show::inert);
        let doubts = self
            .run
            .doubts
            .iter()
            .map(|doubt| Doubt {
                kind: doubt.kind,
                message: show::inert(&doubt.message),
            })
            .collect();
        RunSummary {
            name: show::inert(&self.run.capture.name),
            play: self.play(),
            join: self.join(),
            from_s,
            to_s,
            filter,
            doubts,
        }
    }
}
