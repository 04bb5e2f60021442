//! Two runs of a game, paired by role and order.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::change_percent;
use crate::analysis::{Analysis, Total};
use crate::capture;
use crate::files;
use crate::game::{Class, HostId, Role};
use crate::metrics::Direction;
use crate::metrics::series::Line;
use crate::rules::Severity;
use crate::units::{TimeRange, seconds, show};

pub const REPORT_SCHEMA: u32 = 1;
/// Points in a report's graph of all game links.
pub const CURVE_COLUMNS: usize = 240;

/// What a comparison needs of one run. The fields have the names that they have in a JSON report.
#[derive(Clone, Deserialize)]
pub struct Run {
    capture: RunCapture,
    hosts: Vec<RunHost>,
    links: Vec<RunLink>,
    findings: Vec<RunFinding>,
    game_kbit_s_over_time: Line,
}

#[derive(Clone, Deserialize)]
struct RunCapture {
    name: String,
}

#[derive(Clone, Deserialize)]
struct RunHost {
    id: HostId,
    name: String,
    role: Role,
    out: RunTraffic,
    r#in: RunTraffic,
}

#[derive(Clone, Copy, Deserialize)]
struct RunTraffic {
    packets: u64,
    payload_bytes: u64,
    pkt_s: Option<f64>,
    kbit_s: Option<f64>,
    peak_kbit_s: Option<f64>,
}

#[derive(Clone, Deserialize)]
struct RunLink {
    from_host: HostId,
    to_host: HostId,
    class: Class,
    tick_hz: Option<f64>,
    start_s: f64,
    end_s: f64,
    #[serde(flatten)]
    traffic: RunTraffic,
}

#[derive(Clone, Deserialize)]
struct RunFinding {
    rule: String,
    severity: Severity,
    from_host: Option<HostId>,
    to_host: Option<HostId>,
    message: String,
}

/// A role, and a place in the joining order.
type Seat = (Role, usize);

impl Run {
    pub fn of(analysis: &Analysis) -> Result<Self> {
        analysis.require_game()?;
        let game = analysis.game();
        let traffic = |it: &crate::metrics::Traffic| RunTraffic {
            packets: it.packets,
            payload_bytes: it.payload_bytes,
            pkt_s: Some(it.pkt_s()),
            kbit_s: Some(it.kbit_s()),
            peak_kbit_s: Some(it.peak_kbit_s()),
        };
        let host = |id: HostId| {
            let [out, r#in] = Direction::BOTH.map(|direction| traffic(analysis.rates.host(id, direction)));
            RunHost { id, name: game.name(id), role: game.host(id).role, out, r#in }
        };
        let link = |link| {
            let (route, tick_hz) = (game.route(link), analysis.health(link).tick.map(|tick| tick.hz));
            RunLink {
                from_host: route.from,
                to_host: route.to,
                class: route.class,
                tick_hz,
                start_s: seconds(analysis.rates.link(link).span.start),
                end_s: seconds(analysis.rates.link(link).span.end),
                traffic: traffic(analysis.rates.link(link)),
            }
        };
        let finding = |finding: &crate::rules::Finding| {
            let [from_host, to_host] = finding.subject.hosts(game);
            RunFinding {
                rule: finding.rule.id.to_owned(),
                severity: finding.severity,
                from_host,
                to_host,
                message: finding.message(game),
            }
        };
        Ok(Self {
            capture: RunCapture { name: analysis.capture().name.clone() },
            hosts: analysis.cast().map(host).collect(),
            links: analysis.game_links().map(link).collect(),
            findings: analysis.judgement.findings.iter().map(finding).collect(),
            game_kbit_s_over_time: analysis.game_bandwidth(CURVE_COLUMNS),
        }
        .with_stints_joined())
    }

    /// `None` if the file is no JSON, and so may be a capture.
    pub fn saved(path: &Path) -> Result<Option<Self>> {
        const MAX_BYTES: u64 = 2 << 30;
        if !path.is_file() || capture::is_capture(path) {
            return Ok(None);
        }
        let json = files::read_text(path, MAX_BYTES).ok().filter(|text| text.trim_start().starts_with(['{', '[']));
        json.map(|json| Self::from_report(&json).with_context(|| format!("cannot read {}", path.display()))).transpose()
    }

    fn from_report(json: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            schema: u32,
        }
        let Header { schema } = serde_json::from_str(json).context("it is not a JSON report of wiregrove")?;
        ensure!(
            schema == REPORT_SCHEMA,
            "the report has schema {schema}, and this wiregrove reads schema {REPORT_SCHEMA}"
        );
        let mut run: Self = serde_json::from_str(json).context("the report is damaged")?;
        run.links.retain(|link| link.class == Class::Game);
        run.hosts.retain(|host| host.role.is_in_game());
        ensure!(run.total().kbit_s > 0.0, "the report has no game traffic");
        Ok(run.with_stints_joined())
    }

    fn with_stints_joined(mut self) -> Self {
        let spans: Vec<_> = self
            .links
            .iter()
            .map(|link| ([link.from_host, link.to_host], TimeRange::from_seconds(link.start_s, link.end_s)))
            .collect();
        for (link, weight) in self.links.iter_mut().zip(super::stint_weights(&spans)) {
            [&mut link.traffic.kbit_s, &mut link.traffic.pkt_s].into_iter().flatten().for_each(|rate| *rate *= weight);
        }
        self
    }

    fn total(&self) -> Total {
        self.links
            .iter()
            .map(|link| Total { kbit_s: link.traffic.kbit_s.unwrap_or(0.0), pkt_s: link.traffic.pkt_s.unwrap_or(0.0) })
            .sum()
    }

    fn seats(&self) -> BTreeMap<HostId, Seat> {
        let mut taken: BTreeMap<Role, usize> = BTreeMap::new();
        let mut seat = |host: &RunHost| {
            let role = if host.role.is_player() { Role::Client } else { Role::Server };
            (host.id, (role, *taken.entry(role).and_modify(|count| *count += 1).or_default()))
        };
        self.hosts.iter().map(&mut seat).collect()
    }

    fn names(&self) -> BTreeMap<HostId, String> {
        self.hosts.iter().map(|host| (host.id, show::inert(&host.name))).collect()
    }

    /// Each host's upload and download.
    fn host_rows(&self) -> BTreeMap<(Seat, Direction), (String, Figures)> {
        let seats = self.seats();
        let rows = |host: &RunHost| {
            let ways = [(Direction::Out, host.out), (Direction::In, host.r#in)];
            ways.map(|(way, traffic)| {
                (
                    (seats[&host.id], way),
                    (format!("{} {}", show::inert(&host.name), way.noun()), Figures::of(&[(traffic, None)])),
                )
            })
        };
        self.hosts.iter().flat_map(rows).collect()
    }

    /// All game links from one host to another, as one.
    fn link_rows(&self) -> BTreeMap<(Seat, Seat), (String, Figures)> {
        let (seats, names) = (self.seats(), self.names());
        let mut pairs: BTreeMap<(HostId, HostId), Vec<_>> = BTreeMap::new();
        self.links.iter().for_each(|link| {
            pairs.entry((link.from_host, link.to_host)).or_default().push((link.traffic, link.tick_hz))
        });
        let row = |((from, to), links): ((HostId, HostId), Vec<_>)| {
            Some((
                (*seats.get(&from)?, *seats.get(&to)?),
                (format!("{} to {}", names[&from], names[&to]), Figures::of(&links)),
            ))
        };
        pairs.into_iter().filter_map(row).collect()
    }

    /// Its findings that the other run lacks.
    fn findings_beyond(&self, other: &Self) -> Vec<Difference> {
        let keys = |run: &Self| {
            let seats = run.seats();
            let seat = |host: Option<HostId>| seats.get(&host?).copied();
            run.findings.iter().map(|it| (it.rule.clone(), seat(it.from_host), seat(it.to_host))).collect::<Vec<_>>()
        };
        let theirs: BTreeSet<_> = keys(other).into_iter().collect();
        let own = self.findings.iter().zip(keys(self)).filter(|(_, key)| !theirs.contains(key));
        own.map(|(it, _)| Difference {
            rule: show::inert(&it.rule),
            severity: it.severity,
            message: show::inert(&it.message),
        })
        .collect()
    }

    /// From its first game packet.
    fn curve(&self) -> Line {
        let points = || self.game_kbit_s_over_time.iter().skip_while(|point| point[1] == 0.0);
        let start = points().next().map_or(0.0, |point| point[0]);
        points().map(|point| [point[0] - start, point[1]]).collect()
    }
}

#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Figures {
    pub kbit_s: f64,
    pub pkt_s: f64,
    /// Of the busiest link, as is the tick.
    pub peak_kbit_s: Option<f64>,
    pub mean_payload: f64,
    pub tick_hz: Option<f64>,
}

impl Figures {
    fn of(links: &[(RunTraffic, Option<f64>)]) -> Self {
        let sum = |figure: fn(&RunTraffic) -> f64| links.iter().map(|(traffic, _)| figure(traffic)).sum::<f64>();
        let busiest = links.iter().max_by_key(|(traffic, _)| traffic.payload_bytes);
        Self {
            kbit_s: sum(|it| it.kbit_s.unwrap_or(0.0)),
            pkt_s: sum(|it| it.pkt_s.unwrap_or(0.0)),
            peak_kbit_s: busiest.and_then(|(traffic, _)| traffic.peak_kbit_s),
            mean_payload: sum(|it| it.payload_bytes as f64) / sum(|it| it.packets as f64),
            tick_hz: busiest.and_then(|(_, tick_hz)| *tick_hz),
        }
    }
}

/// A side is `None` where only the other run has this host or link.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Pair {
    pub name: String,
    pub before: Option<Figures>,
    pub after: Option<Figures>,
    pub change_percent: Option<f64>,
}

#[derive(Clone, Debug, serde::Serialize)]
pub struct Difference {
    pub rule: String,
    pub severity: Severity,
    pub message: String,
}

#[derive(Clone, Debug, serde::Serialize)]
pub struct Comparison {
    pub names: [String; 2],
    pub players: [usize; 2],
    pub before: Total,
    pub after: Total,
    pub change_percent: f64,
    pub hosts: Vec<Pair>,
    pub links: Vec<Pair>,
    pub fixed: Vec<Difference>,
    pub new: Vec<Difference>,
    #[serde(skip)]
    pub curves: [Line; 2],
}

fn paired<K: Ord + Copy>([before, after]: [BTreeMap<K, (String, Figures)>; 2]) -> Vec<Pair> {
    let pair = |key: K| {
        let (old, new) = (before.get(&key), after.get(&key));
        let change_percent = old.zip(new).and_then(|(old, new)| change_percent(old.1.kbit_s, new.1.kbit_s));
        Some(Pair {
            name: new.or(old)?.0.clone(),
            before: old.map(|it| it.1),
            after: new.map(|it| it.1),
            change_percent,
        })
    };
    before.keys().chain(after.keys()).copied().collect::<BTreeSet<K>>().into_iter().filter_map(pair).collect()
}

impl Comparison {
    pub fn new(before: &Run, after: &Run) -> Self {
        let runs = [before, after];
        // A saved report's figures are rounded, which must not count as an increase.
        let change = change_percent(before.total().kbit_s, after.total().kbit_s).unwrap_or(0.0);
        Self {
            names: runs.map(|run| show::inert(&run.capture.name)),
            players: runs.map(|run| run.hosts.iter().filter(|host| host.role.is_player()).count()),
            before: before.total(),
            after: after.total(),
            change_percent: (change * 1000.0).round() / 1000.0 + 0.0,
            hosts: paired(runs.map(Run::host_rows)),
            links: paired(runs.map(Run::link_rows)),
            fixed: before.findings_beyond(after),
            new: after.findings_beyond(before),
            curves: runs.map(Run::curve),
        }
    }

    pub fn passes(&self, max_increase_percent: Option<f64>) -> bool {
        max_increase_percent.is_none_or(|most| self.change_percent <= most)
    }
}
