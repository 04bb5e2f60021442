//! What a comparison needs of one run, from a capture or from a saved JSON report.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::analysis::{Analysis, Doubt, DoubtKind};
use crate::files;
use crate::formats::{self, Source};
use crate::game::{Class, HostId, Role};
use crate::metrics::series::Line;
use crate::metrics::{Direction, Play, Traffic};
use crate::rules::{Finding, Severity};
use crate::units::{SECOND, TimeRange, seconds};

pub const REPORT_SCHEMA: u32 = 1;
/// Points in a report's graph of all game links.
pub const CURVE_COLUMNS: usize = 240;

/// The fields have the names that they have in a JSON report. Those with a default are not in one from 0.1.0.
#[derive(Clone, Deserialize)]
pub struct Run {
    #[serde(default)]
    pub(crate) label: Option<String>,
    pub(crate) profile: String,
    pub(crate) range: RunRange,
    pub(crate) filter: Option<String>,
    pub(crate) capture: RunCapture,
    #[serde(default)]
    pub(crate) doubts: Vec<Doubt>,
    #[serde(default)]
    pub(crate) play: Option<Play>,
    pub(crate) hosts: Vec<RunHost>,
    pub(crate) links: Vec<RunLink>,
    pub(crate) findings: Vec<RunFinding>,
    pub(crate) ignored: Vec<RunRule>,
    pub(crate) not_checked: Vec<RunRule>,
    #[serde(default)]
    pub(crate) rules_off: Vec<String>,
    pub(crate) game_kbit_s_over_time: Line,
}

#[derive(Clone, Copy, Deserialize)]
pub(crate) struct RunRange {
    pub start_s: f64,
    pub end_s: f64,
}

#[derive(Clone, Deserialize)]
pub(crate) struct RunCapture {
    pub name: String,
    pub duration_s: Option<f64>,
    #[serde(default)]
    pub start: Option<String>,
}

/// As RFC 3339 writes it, in UTC.
pub(super) fn start_of(capture: &crate::capture::Capture) -> Option<String> {
    Some(
        jiff::Timestamp::from_nanosecond(capture.epoch?.into())
            .ok()?
            .to_string(),
    )
}

#[derive(Clone, Deserialize)]
pub(crate) struct RunHost {
    pub id: HostId,
    pub name: String,
    pub role: Role,
    #[serde(flatten)]
    pub all: BothWays,
    #[serde(default)]
    pub game: Option<BothWays>,
}

#[derive(Clone, Copy, Deserialize)]
pub(crate) struct BothWays {
    out: RunTraffic,
    r#in: RunTraffic,
}

impl BothWays {
    pub fn way(self, direction: Direction) -> RunTraffic {
        if direction == Direction::Out {
            self.out
        } else {
            self.r#in
        }
    }
}

#[derive(Clone, Copy, Deserialize)]
pub(crate) struct RunTraffic {
    pub packets: u64,
    pub payload_bytes: u64,
    pub pkt_s: Option<f64>,
    pub kbit_s: Option<f64>,
    pub peak_kbit_s: Option<f64>,
    #[serde(default)]
    pub budget_kbit_s: Option<f64>,
}

impl RunTraffic {
    fn new(traffic: &Traffic, budget_kbit_s: Option<f64>) -> Self {
        Self {
            packets: traffic.packets,
            payload_bytes: traffic.payload_bytes,
            pkt_s: Some(traffic.pkt_s()),
            kbit_s: Some(traffic.kbit_s()),
            peak_kbit_s: Some(traffic.peak_kbit_s()),
            budget_kbit_s,
        }
    }
}

#[derive(Clone, Deserialize)]
pub(crate) struct RunLink {
    pub from_host: HostId,
    pub to_host: HostId,
    pub class: Class,
    pub tick_hz: Option<f64>,
    #[serde(default)]
    pub message_types: Vec<RunMessage>,
    start_s: f64,
    end_s: f64,
    #[serde(flatten)]
    pub traffic: RunTraffic,
}

#[derive(Clone, Deserialize)]
pub(crate) struct RunMessage {
    pub name: String,
    /// A report from 0.1.0 has none, and charged each datagram whole to one type.
    #[serde(default)]
    pub count: Option<u32>,
    pub kbit_s: Option<f64>,
}

impl RunLink {
    pub fn span(&self) -> TimeRange {
        TimeRange::from_seconds(self.start_s, self.end_s)
    }
}

#[derive(Clone, Deserialize)]
pub(crate) struct RunFinding {
    pub rule: String,
    pub severity: Severity,
    pub from_host: Option<HostId>,
    pub to_host: Option<HostId>,
    pub start_s: f64,
    pub limit: Option<f64>,
    pub message: String,
}

#[derive(Clone, Deserialize)]
pub(crate) struct RunRule {
    pub rule: String,
}

/// What was given as one side of a comparison.
pub enum Given {
    Saved(Box<Run>),
    Capture(Source),
}

impl Given {
    /// A report may be piped or packed, as a capture may.
    pub fn open(source: &Source) -> Result<Self> {
        const MAX_BYTES: u64 = 2 << 30;
        const LEADING_BYTES: u64 = 256;
        let source = formats::unpacked(source)?;
        let mut head = Vec::new();
        encoding_rs_io::DecodeReaderBytesBuilder::new()
            .strip_bom(true)
            .build(source.stream())
            .take(LEADING_BYTES)
            .read_to_end(&mut head)?;
        if source.is_capture() || !matches!(head.trim_ascii_start(), [b'{' | b'[', ..]) {
            return Ok(Self::Capture(source.into()));
        }
        let read = || Run::from_report(&files::decode_text(source.stream().take(MAX_BYTES))?);
        Ok(Self::Saved(Box::new(read().with_context(|| {
            format!("cannot read {}", source.name())
        })?)))
    }
}

impl Run {
    pub fn of(analysis: &Analysis, fail_on: Severity) -> Self {
        let (capture, game, judgement) = (analysis.capture(), analysis.game(), &analysis.judgement);
        let host = |id: HostId| {
            let both_ways = |traffic: &dyn Fn(Direction) -> Option<Traffic>| {
                let way = |direction| {
                    Some(RunTraffic::new(
                        &traffic(direction)?,
                        analysis.study.budget(id, direction),
                    ))
                };
                Some(BothWays {
                    out: way(Direction::Out)?,
                    r#in: way(Direction::In)?,
                })
            };
            let all = both_ways(&|direction| Some(analysis.rates.host(id, direction)))?;
            let game_alone = both_ways(&|direction| analysis.rates.game(id, direction));
            Some(RunHost {
                id,
                name: game.name(id),
                role: game.host(id).role,
                all,
                game: game_alone,
            })
        };
        let link = |link| {
            let (route, traffic) = (game.route(link), analysis.rates.link(link));
            RunLink {
                from_host: route.from,
                to_host: route.to,
                class: route.class,
                message_types: if capture.ledger(link).is_none() {
                    Vec::new()
                } else {
                    let message = |row: crate::metrics::messages::MessageRow| RunMessage {
                        count: Some(row.tally.count),
                        kbit_s: Some(crate::units::kbit(traffic.per_second(row.tally.bytes()))),
                        name: row.name,
                    };
                    analysis
                        .message_rows(link)
                        .into_iter()
                        .map(message)
                        .collect()
                },
                tick_hz: analysis.health(link).tick.map(|tick| tick.hz),
                start_s: seconds(traffic.span.start),
                end_s: seconds(traffic.span.end),
                traffic: RunTraffic::new(traffic, None),
            }
        };
        let finding = |finding: &Finding| {
            let [from_host, to_host] = finding.subject.hosts(game);
            RunFinding {
                rule: finding.rule.id.to_string(),
                severity: finding.severity,
                from_host,
                to_host,
                start_s: seconds(finding.fault.range.start),
                limit: Some(finding.fault.limit),
                message: finding.message(game),
            }
        };
        let rule = |id: &str| RunRule {
            rule: id.to_owned(),
        };
        let run = Self {
            label: None,
            profile: analysis.study.profile.description(),
            range: RunRange {
                start_s: seconds(analysis.range.start),
                end_s: seconds(analysis.range.end),
            },
            filter: analysis.shown.as_ref().map(|shown| shown.filter.clone()),
            capture: RunCapture {
                name: capture.name.clone(),
                duration_s: Some(seconds(capture.duration)),
                start: start_of(capture),
            },
            doubts: analysis.doubts(fail_on),
            play: Some(Play::measure(analysis.scope(), &analysis.rates).0),
            hosts: analysis.cast().filter_map(host).collect(),
            links: analysis.judged_links().into_iter().map(link).collect(),
            findings: judgement.findings.iter().map(finding).collect(),
            ignored: judgement
                .ignored
                .iter()
                .map(|(finding, _)| rule(finding.rule.id.name()))
                .collect(),
            not_checked: judgement
                .unchecked
                .iter()
                .map(|unchecked| rule(unchecked.rule.id.name()))
                .collect(),
            rules_off: analysis
                .study
                .profile
                .policy
                .rules_off()
                .map(str::to_owned)
                .collect(),
            game_kbit_s_over_time: analysis.game_bandwidth(CURVE_COLUMNS),
        };
        run.with_stints_joined()
    }

    fn from_report(json: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            schema: u32,
        }
        let Header { schema } =
            serde_json::from_str(json).context("it is not a JSON report of wiregrove")?;
        ensure!(
            schema == REPORT_SCHEMA,
            "the report has schema {schema}, and this wiregrove reads schema {REPORT_SCHEMA}"
        );
        let mut run: Self = serde_json::from_str(json).context("the report is damaged")?;
        run.links.retain(|link| link.class.is_judged());
        run.hosts.retain(|host| host.role.is_in_game());
        if run.doubts.is_empty() && !run.links.iter().any(|link| link.class == Class::Game) {
            let message =
                "The report has no game traffic. Save it again from a capture that has.".to_owned();
            run.doubts.push(Doubt {
                kind: DoubtKind::NoGame,
                message,
            });
        }
        Ok(run.with_stints_joined())
    }

    /// A saved report may quote payloads: one from 0.1.0 always does.
    pub fn forget_quotes(&mut self) {
        for finding in self
            .findings
            .iter_mut()
            .filter(|finding| finding.rule == crate::rules::RuleId::TextPayloads.name())
        {
            const LAST_WORDS: &str = "bytes are text";
            if let Some(at) = finding.message.find(LAST_WORDS) {
                finding.message.replace_range(at + LAST_WORDS.len().., ".");
            }
        }
    }

    /// The seconds at which it was cut, where that is not the capture's own start or end.
    pub fn cut_at(&self) -> [Option<f64>; 2] {
        /// A report's figures are rounded.
        const ROUNDING: f64 = 1e-5;
        let RunRange { start_s, end_s } = self.range;
        [
            (start_s > 0.0).then_some(start_s),
            (end_s + ROUNDING < self.capture.duration_s.unwrap_or(0.0)).then_some(end_s),
        ]
    }

    pub fn filter(&self) -> Option<&str> {
        self.filter.as_deref()
    }

    fn with_stints_joined(mut self) -> Self {
        let spans: Vec<_> = self
            .links
            .iter()
            .map(|link| ([link.from_host, link.to_host], link.span()))
            .collect();
        for (link, weight) in self.links.iter_mut().zip(stint_weights(&spans)) {
            for rate in [&mut link.traffic.kbit_s, &mut link.traffic.pkt_s]
                .into_iter()
                .flatten()
            {
                *rate *= weight;
            }
        }
        self
    }
}

/// What each link's mean counts for. A player who reconnects from a new port has links one after another, which are
/// averaged by their lengths where others are added. `links` are their two hosts and their spans.
pub(crate) fn stint_weights(links: &[([HostId; 2], TimeRange)]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..links.len()).collect();
    order.sort_by_key(|&at| (links[at].0, links[at].1.start));
    let mut weights = vec![1.0; links.len()];
    for pair in order.chunk_by(|&a, &b| links[a].0 == links[b].0) {
        let mut chains: Vec<Vec<usize>> = Vec::new();
        for &at in pair {
            let has_ended = |chain: &&mut Vec<usize>| {
                chain.last().is_some_and(|&last| {
                    links[last].1.end < links[at].1.start + SECOND.min(links[at].1.len() / 4)
                })
            };
            match chains.iter_mut().find(has_ended) {
                Some(chain) => chain.push(at),
                None => chains.push(vec![at]),
            }
        }
        for chain in chains {
            let seconds: f64 = chain.iter().map(|&at| links[at].1.mean_seconds()).sum();
            chain
                .into_iter()
                .for_each(|at| weights[at] = links[at].1.mean_seconds() / seconds);
        }
    }
    weights
}
