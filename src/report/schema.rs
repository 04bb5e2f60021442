//! The JSON report's keys, in their order. The same structs write a report and read it back.
//!
//! To add a key, add a field and fill it in just below. Older reports lack it, so make it an `Option` or give it
//! `#[serde(default)]`. A figure that may be NaN is written as `null`, so it is an `Option` too.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use super::sessions::SessionRecord;
use super::{Report, ReportOptions};
use crate::analysis::{Analysis, Doubt, RangeSummary, Verdict};
use crate::base::units::{TimeRange, kbit, seconds};
use crate::capture::{LinkId, Note};
use crate::game::{Architecture, Class, HostId, Role};
use crate::headers::Endpoint;
use crate::metrics::messages::MessageRow;
use crate::metrics::series::Line;
use crate::metrics::{Direction, Play, Traffic};
use crate::rules::{Finding, Severity, Subject};
use crate::story::{IdleFloor, Incident, Phase};

pub(crate) const REPORT_SCHEMA: u32 = 1;
/// Points in a report's graph of all game links.
const CURVE_COLUMNS: usize = 240;

/// A JSON report. Its long lists are vectors when it is read, and iterators when it is written, since a capture may
/// have a million links.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct JsonReport<
    Hosts = Vec<HostRecord>,
    Links = Vec<LinkRecord>,
    Findings = Vec<FindingRecord>,
> {
    schema: u32,
    verdict: Verdict,
    #[serde(default)]
    pub doubts: Vec<Doubt>,
    fail_on: String,
    pub label: Option<String>,
    pub profile: String,
    pub range: RangeRecord,
    pub filter: Option<String>,
    byte_layer: String,
    architecture: Option<Architecture>,
    pub capture: CaptureRecord,
    pub play: Option<Play>,
    /// A report from before 0.3 has none, and its figures of play were worked out otherwise.
    pub sessions: Option<Vec<SessionRecord>>,
    /// The mean of the streams that only a guess keeps out of the game.
    pub passed_over_kbit_s: Option<f64>,
    /// What was judged, where only weak signs say that it is the game.
    weak_guess: Option<String>,
    pub hosts: Hosts,
    pub links: Links,
    #[serde(default)]
    pub fields: Vec<super::fields::FieldRecord>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    relay: Option<super::relay::RelayRecord>,
    pub findings: Findings,
    pub ignored: Vec<RuleRecord>,
    pub not_checked: Vec<RuleRecord>,
    #[serde(default)]
    pub rules_off: Vec<String>,
    #[serde(flatten, skip_deserializing)]
    timeline: TimelineRecord,
    pub game_kbit_s_over_time: Line,
}

impl<Hosts, Links, Findings> JsonReport<Hosts, Links, Findings> {
    /// All but the label and the timeline, which only a [`Report`] has.
    pub(super) fn new(
        analysis: &Analysis,
        terms: ReportOptions,
        hosts: Hosts,
        links: Links,
        findings: Findings,
    ) -> Self {
        let (profile, judgement) = (&analysis.study.profile, &analysis.judgement);
        let ignored = judgement.ignored.iter().map(|(it, reason)| RuleRecord {
            rule: it.rule.id.to_string(),
            message: Some(it.message(analysis.game())),
            reason: reason.clone(),
            links: None,
        });
        let not_checked = judgement.unchecked.iter().map(|it| RuleRecord {
            rule: it.rule.id.to_string(),
            message: None,
            reason: it.blind_spot.reason().to_owned(),
            links: Some(it.count),
        });
        let curve = analysis
            .game_links()
            .next()
            .map(|_| analysis.game_bandwidth(CURVE_COLUMNS));
        Self {
            schema: REPORT_SCHEMA,
            verdict: analysis.verdict(terms.least_failing()),
            doubts: analysis.doubts(terms.least_failing()),
            fail_on: terms.fail_on.map_or("never", Severity::name).to_owned(),
            label: None,
            profile: profile.description(),
            range: analysis.range.into(),
            filter: analysis.shown.as_ref().map(|shown| shown.filter.clone()),
            byte_layer: "ip".to_owned(),
            architecture: analysis.game().architecture,
            capture: CaptureRecord::new(analysis),
            play: Some(analysis.play()),
            sessions: Some(
                analysis
                    .sessions()
                    .map(|it| SessionRecord::new(analysis, terms, it))
                    .collect(),
            ),
            passed_over_kbit_s: Some(analysis.passed_over_kbit_s()).filter(|it| it.is_finite()),
            fields: super::fields::records(analysis),
            relay: super::relay::record(analysis),
            weak_guess: analysis.game().weak_guess(analysis.capture()),
            hosts,
            links,
            findings,
            ignored: ignored.collect(),
            not_checked: not_checked.collect(),
            rules_off: profile.policy.rules_off().map(str::to_owned).collect(),
            timeline: TimelineRecord::default(),
            game_kbit_s_over_time: curve.unwrap_or_default(),
        }
    }
}

/// The report as it is written.
pub(super) fn streamed(report: &Report) -> impl Serialize {
    let analysis = &report.analysis;
    let hosts = Streamed(analysis.hosts().map(|id| HostRecord::new(analysis, id)));
    let links = Streamed(analysis.links().map(|id| LinkRecord::new(analysis, id)));
    let findings = analysis.judgement.findings.iter();
    let findings = Streamed(findings.map(|it| FindingRecord::new(analysis, it)));
    JsonReport {
        label: report.label.clone(),
        timeline: TimelineRecord::new(report),
        ..JsonReport::new(analysis, report.terms, hosts, links, findings)
    }
}

struct Streamed<I>(I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Streamed<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

/// A stretch of time, in seconds from the first packet.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct RangeRecord {
    pub start_s: f64,
    pub end_s: f64,
}

impl From<TimeRange> for RangeRecord {
    fn from(range: TimeRange) -> Self {
        Self {
            start_s: seconds(range.start),
            end_s: seconds(range.end),
        }
    }
}

/// The file that a report is about.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CaptureRecord {
    pub name: String,
    format: String,
    /// As RFC 3339 writes it, in UTC.
    pub start: Option<String>,
    lost_bytes: Option<u64>,
    packets: u64,
    pub duration_s: Option<f64>,
    duplicates: u64,
    as_captured: bool,
    #[serde(skip_deserializing)]
    notes: Vec<Note>,
}

impl CaptureRecord {
    fn new(analysis: &Analysis) -> Self {
        let capture = analysis.capture();
        let start = capture
            .epoch
            .and_then(|epoch| jiff::Timestamp::from_nanosecond(epoch.into()).ok());
        Self {
            name: capture.name.clone(),
            format: capture.format.to_string(),
            start: start.map(|start| start.to_string()),
            lost_bytes: Some(capture.files.iter().map(|file| file.lost_bytes).sum()),
            packets: capture.frames,
            duration_s: capture.epoch.map(|_| seconds(capture.duration)),
            duplicates: capture.duplicates,
            as_captured: capture.as_captured,
            notes: analysis.notes(),
        }
    }
}

/// The sums and rates of a link, or of a host in one direction.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct TrafficRecord {
    pub packets: u64,
    pub ip_bytes: u64,
    pub payload_bytes: u64,
    frame_bytes: u64,
    pub pkt_s: Option<f64>,
    pub kbit_s: Option<f64>,
    peak_pkt_s: Option<f64>,
    pub peak_kbit_s: Option<f64>,
    voice_kbit_s: Option<f64>,
}

impl From<Traffic> for TrafficRecord {
    fn from(traffic: Traffic) -> Self {
        Self {
            packets: traffic.packets,
            ip_bytes: traffic.ip_bytes,
            payload_bytes: traffic.payload_bytes,
            frame_bytes: traffic.frame_bytes,
            pkt_s: Some(traffic.pkt_s()),
            kbit_s: Some(traffic.kbit_s()),
            peak_pkt_s: Some(traffic.peak_pkt_s()),
            peak_kbit_s: Some(traffic.peak_kbit_s()),
            voice_kbit_s: traffic.voice_kbit_s(),
        }
    }
}

/// A value for a host's upload, and one for its download.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct BothWays<T> {
    out: T,
    r#in: T,
}

impl<T> BothWays<T> {
    pub(crate) fn way(self, direction: Direction) -> T {
        match direction {
            Direction::Out => self.out,
            Direction::In => self.r#in,
        }
    }
}

/// All of a host's traffic in one direction, with its budget.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct BudgetedTraffic {
    #[serde(flatten)]
    traffic: TrafficRecord,
    pub budget_kbit_s: Option<f64>,
    headroom_kbit_s: Option<f64>,
}

/// One host in a report.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct HostRecord {
    pub id: HostId,
    #[serde(flatten, skip_deserializing)]
    end: Endpoint,
    pub name: String,
    pub role: Role,
    why: Option<Cow<'static, str>>,
    rtt_ms: Option<f64>,
    network_rtt_ms: Option<[f64; 2]>,
    rtt_inferred: Option<bool>,
    #[serde(flatten)]
    pub all: BothWays<BudgetedTraffic>,
    game: Option<BothWays<TrafficRecord>>,
}

impl HostRecord {
    pub(super) fn new(analysis: &Analysis, id: HostId) -> Self {
        let host = analysis.game().host(id);
        let [out, r#in] = Direction::BOTH.map(|direction| BudgetedTraffic {
            traffic: analysis.rates.host(id, direction).into(),
            budget_kbit_s: analysis.study.budget(id, direction),
            headroom_kbit_s: analysis.headroom(id, direction),
        });
        let game = |direction| analysis.rates.game(id, direction).map(TrafficRecord::from);
        let game = game(Direction::Out).zip(game(Direction::In));
        Self {
            id,
            end: host.end,
            name: host.name(),
            role: host.role,
            why: Some(host.why.into()),
            rtt_ms: analysis.rtt_ms(id),
            network_rtt_ms: analysis.healths.network_rtt_ms(id),
            rtt_inferred: Some(analysis.healths.is_round_trip_inferred(id)),
            all: BothWays { out, r#in },
            game: game.map(|(out, r#in)| BothWays { out, r#in }),
        }
    }

    /// With `game_alone`, its game and voice where the report has them apart, which one from 0.1.0 does not.
    pub(crate) fn traffic(&self, direction: Direction, game_alone: bool) -> TrafficRecord {
        match self.game {
            Some(game) if game_alone => game.way(direction),
            _ => self.all.way(direction).traffic,
        }
    }
}

/// One link in a report.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct LinkRecord {
    #[serde(skip_deserializing)]
    from: Endpoint,
    #[serde(skip_deserializing)]
    to: Endpoint,
    pub from_host: HostId,
    pub to_host: HostId,
    transport: String,
    pub class: Class,
    why: Option<String>,
    protocol: Option<String>,
    #[serde(default)]
    layers: Vec<String>,
    process: Option<String>,
    start_s: f64,
    end_s: f64,
    pub tick_hz: Option<f64>,
    jitter_ms: Option<f64>,
    packets_per_tick: Option<f64>,
    lost: Option<u64>,
    lost_later: Option<u64>,
    reordered: Option<u64>,
    resent: Option<u64>,
    needless_resends: Option<u64>,
    longest_wait_s: Option<f64>,
    rtt_ms: Option<f64>,
    inferred: Option<bool>,
    messages: Option<u64>,
    #[serde(flatten)]
    pub traffic: TrafficRecord,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub message_types: Vec<MessageRecord>,
}

impl LinkRecord {
    pub(super) fn new(analysis: &Analysis, id: LinkId) -> Self {
        let (capture, game, health) = (analysis.capture(), analysis.game(), analysis.health(id));
        let (link, route, traffic) = (capture.link(id), game.route(id), analysis.rates.link(id));
        let rows = capture.ledger(id).map(|_| analysis.message_rows(id));
        let (rows, layers) = (rows.unwrap_or_default(), capture.protocols(id));
        let messages = (layers.contains(&"websocket") && !rows.is_empty())
            .then(|| rows.iter().map(|row| u64::from(row.tally.count)).sum());
        let in_play = capture
            .ledger(id)
            .map(|_| analysis.play_message_rows(id))
            .unwrap_or_default();
        let play_bytes: BTreeMap<&str, f64> = in_play
            .iter()
            .map(|it| (&*it.name, it.tally.bytes()))
            .collect();
        let message_types = rows.into_iter().map(|row| {
            let bytes = play_bytes.get(&*row.name).copied().unwrap_or(0.0);
            MessageRecord::new(
                row,
                traffic,
                kbit(bytes) / analysis.rates.link_play(id).seconds(),
            )
        });
        Self {
            from: link.from,
            to: link.to,
            from_host: route.from,
            to_host: route.to,
            transport: link.transport.to_string(),
            class: route.class,
            why: Some(game.classification(capture, id).evidence.words()),
            protocol: capture.protocol(id).map(str::to_owned),
            layers: layers.into_iter().map(str::to_owned).collect(),
            process: game.program(capture, id).map(str::to_owned),
            start_s: seconds(traffic.span.start),
            end_s: seconds(traffic.span.end),
            tick_hz: health.tick.map(|tick| tick.hz),
            jitter_ms: health.tick.map(|tick| tick.jitter_ms),
            packets_per_tick: health.tick.map(|tick| tick.packets_per_tick),
            lost: health.lost,
            lost_later: health.lost_later,
            reordered: health.reordered,
            resent: health.resent,
            needless_resends: health.needless_resends,
            longest_wait_s: health.longest_wait.map(seconds),
            rtt_ms: health.rtt_ms,
            inferred: Some(health.is_inferred),
            messages,
            traffic: (*traffic).into(),
            message_types: message_types.collect(),
        }
    }

    pub(crate) fn span(&self) -> TimeRange {
        TimeRange::from_seconds(self.start_s, self.end_s)
    }
}

/// One type of message on one link.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct MessageRecord {
    pub name: String,
    /// A report from 0.1.0 has none, and charged each datagram whole to one type.
    pub count: Option<u32>,
    bytes: Option<u64>,
    packets: Option<u32>,
    pkt_s: Option<f64>,
    pub kbit_s: Option<f64>,
    /// The mean over the link's play.
    pub play_kbit_s: Option<f64>,
}

impl MessageRecord {
    fn new(MessageRow { name, tally, .. }: MessageRow, link: &Traffic, play_kbit_s: f64) -> Self {
        Self {
            play_kbit_s: Some(play_kbit_s),
            name,
            count: Some(tally.count),
            bytes: Some(tally.bytes().round() as u64),
            packets: Some(tally.packets),
            pkt_s: Some(link.per_second(tally.packets.into())),
            kbit_s: Some(kbit(link.per_second(tally.bytes()))),
        }
    }
}

/// One finding in a report.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct FindingRecord {
    pub rule: String,
    pub severity: Severity,
    inferred: Option<bool>,
    #[serde(skip_deserializing)]
    from: Option<Endpoint>,
    #[serde(skip_deserializing)]
    to: Option<Endpoint>,
    pub from_host: Option<HostId>,
    pub to_host: Option<HostId>,
    pub start_s: f64,
    end_s: f64,
    measured: Option<f64>,
    pub limit: Option<f64>,
    unit: Cow<'static, str>,
    pub message: String,
    advice: Cow<'static, str>,
    saving_kbit_s: Option<f64>,
    packets: Vec<u32>,
}

impl FindingRecord {
    pub(super) fn new(analysis: &Analysis, finding: &Finding) -> Self {
        let (capture, game, fault) = (analysis.capture(), analysis.game(), &finding.fault);
        let [from_host, to_host] = finding.subject.hosts(game);
        let [from, to] = match finding.subject {
            Subject::Link(link) => [Some(capture.link(link).from), Some(capture.link(link).to)],
            Subject::Host(..) => {
                [from_host, to_host].map(|host| host.map(|host| game.host(host).end))
            }
        };

        Self {
            rule: finding.rule.id.to_string(),
            severity: finding.severity,
            inferred: Some(fault.is_inferred),
            from,
            to,
            from_host,
            to_host,
            start_s: seconds(fault.range.start),
            end_s: seconds(fault.range.end),
            measured: Some(fault.measured),
            limit: Some(fault.limit),
            unit: finding.rule.unit.into(),
            message: finding.message(game),
            advice: finding.advice().into(),
            saving_kbit_s: fault.saving_kbit_s,
            packets: finding.packet_numbers(capture),
        }
    }
}

/// A rule that was not applied everywhere: a finding that the profile ignores, or links that could not be checked.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RuleRecord {
    pub rule: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    links: Option<usize>,
}

/// What happened when. Nothing reads it back.
#[derive(Clone, Default, Serialize)]
struct TimelineRecord {
    ranges: Vec<Value>,
    markers: Vec<Value>,
    phases: Vec<Value>,
    idle_floor: Option<Value>,
    incidents: Vec<Value>,
}

impl TimelineRecord {
    fn new(report: &Report) -> Self {
        let (story, markers) = (&report.story, report.markers.iter());
        let incidents = story.incidents.iter();
        Self {
            ranges: report.ranges.iter().map(range).collect(),
            markers: markers
                .map(|it| json!({ "name": it.name, "at_s": it.at }))
                .collect(),
            phases: story.phases.iter().map(phase).collect(),
            idle_floor: story.idle_floor.as_ref().map(idle_floor),
            incidents: incidents.map(|it| incident(&report.analysis, it)).collect(),
        }
    }
}

fn range(it: &RangeSummary) -> Value {
    let busiest = it
        .busiest
        .map(|(host, mean, peak)| json!({ "host": host, "kbit_s": mean, "peak_kbit_s": peak }));
    json!({
        "name": it.name, "start_s": seconds(it.range.start), "end_s": seconds(it.range.end), "kbit_s": it.total.kbit_s, "pkt_s": it.total.pkt_s,
        "busiest_upload": busiest, "errors": it.errors, "warnings": it.warnings,
    })
}

pub(crate) fn phase(phase: &Phase) -> Value {
    json!({ "name": phase.name, "start_s": seconds(phase.range.start), "end_s": seconds(phase.range.end), "kbit_s": phase.kbit_s })
}

fn idle_floor(floor: &IdleFloor) -> Value {
    let types: Vec<Value> = floor
        .messages
        .iter()
        .map(|(name, kbit_s)| json!({ "name": name, "kbit_s": kbit_s }))
        .collect();
    json!({ "start_s": seconds(floor.range.start), "end_s": seconds(floor.range.end), "kbit_s": floor.kbit_s, "message_types": types })
}

fn incident(analysis: &Analysis, incident: &Incident) -> Value {
    let hosts: Vec<String> = incident
        .hosts
        .iter()
        .map(|&host| analysis.game().host(host).end.address.ip().to_string())
        .collect();
    json!({
        "start_s": seconds(incident.range.start), "end_s": seconds(incident.range.end), "hosts": hosts, "kinds": incident.kinds,
        "message": incident.message, "message_types": incident.message_types, "period_s": incident.period.map(seconds),
    })
}
