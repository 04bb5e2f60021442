//! The JSON that scripts read. Lists are streamed, since a capture may have a million links.

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::ser::{Formatter, PrettyFormatter};
use serde_json::{Value, json};

use super::Report;
use crate::analysis::Analysis;
use crate::capture::LinkId;
use crate::game::{Class, HostId, Role};
use crate::headers::Endpoint;
use crate::metrics::{Direction, Play, Traffic};
use crate::report::saved::{CURVE_COLUMNS, REPORT_SCHEMA};
use crate::rules::{Finding, Severity, Subject};
use crate::story::{IdleFloor, Incident, Phase};
use crate::units::seconds;

/// Indented, with figures to six decimal places.
struct Rounding(PrettyFormatter<'static>);

macro_rules! delegate {
    ($($method:ident($($flag:ident)?)),*) => {$(
        fn $method<W: ?Sized + Write>(&mut self, writer: &mut W $(, $flag: bool)?) -> io::Result<()> {
            self.0.$method(writer $(, $flag)?)
        }
    )*};
}

impl Formatter for Rounding {
    fn write_f64<W: ?Sized + Write>(&mut self, writer: &mut W, value: f64) -> io::Result<()> {
        self.0.write_f64(
            writer,
            if value.abs() < 1e9 {
                (value * 1e6).round() / 1e6 + 0.0
            } else {
                value
            },
        )
    }

    delegate!(
        begin_array(),
        end_array(),
        begin_array_value(first),
        end_array_value(),
        begin_object(),
        end_object()
    );
    delegate!(
        begin_object_key(first),
        begin_object_value(),
        end_object_value()
    );
}

pub fn write(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(
        &mut *out,
        Rounding(PrettyFormatter::new()),
    ))?;
    writeln!(out)
}

struct Streamed<I>(I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Streamed<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

#[derive(Serialize)]
struct Document<Hosts, Links, Findings> {
    schema: u32,
    verdict: crate::analysis::Verdict,
    doubts: Vec<crate::analysis::Doubt>,
    fail_on: &'static str,
    label: Option<String>,
    profile: String,
    range: Value,
    filter: Option<String>,
    byte_layer: &'static str,
    architecture: Option<crate::game::Architecture>,
    capture: Value,
    play: Play,
    hosts: Hosts,
    links: Links,
    findings: Findings,
    ignored: Vec<Value>,
    not_checked: Vec<Value>,
    rules_off: Vec<&'static str>,
    ranges: Vec<Value>,
    markers: Vec<Value>,
    phases: Vec<Value>,
    idle_floor: Option<Value>,
    incidents: Vec<Value>,
    game_kbit_s_over_time: crate::metrics::series::Line,
}

#[derive(Serialize)]
struct TrafficRecord {
    packets: u64,
    ip_bytes: u64,
    payload_bytes: u64,
    frame_bytes: u64,
    pkt_s: f64,
    kbit_s: f64,
    peak_pkt_s: f64,
    peak_kbit_s: f64,
    voice_kbit_s: Option<f64>,
}

impl From<&Traffic> for TrafficRecord {
    fn from(traffic: &Traffic) -> Self {
        let Traffic {
            packets,
            ip_bytes,
            payload_bytes,
            frame_bytes,
            ..
        } = *traffic;
        let (pkt_s, kbit_s, voice_kbit_s) =
            (traffic.pkt_s(), traffic.kbit_s(), traffic.voice_kbit_s());
        Self {
            packets,
            ip_bytes,
            payload_bytes,
            frame_bytes,
            pkt_s,
            kbit_s,
            peak_pkt_s: traffic.peak_pkt_s(),
            peak_kbit_s: traffic.peak_kbit_s(),
            voice_kbit_s,
        }
    }
}

#[derive(Serialize)]
struct MessageRecord {
    name: String,
    count: u32,
    bytes: u64,
    packets: u32,
    pkt_s: f64,
    kbit_s: f64,
}

#[derive(Serialize)]
struct HostTraffic {
    #[serde(flatten)]
    traffic: TrafficRecord,
    budget_kbit_s: Option<f64>,
    headroom_kbit_s: Option<f64>,
}

#[derive(Serialize)]
struct HostRecord {
    id: HostId,
    #[serde(flatten)]
    end: Endpoint,
    name: String,
    role: Role,
    why: &'static str,
    rtt_ms: Option<f64>,
    rtt_inferred: bool,
    out: HostTraffic,
    r#in: HostTraffic,
    game: Option<GameTraffic>,
}

#[derive(Serialize)]
struct GameTraffic {
    out: TrafficRecord,
    r#in: TrafficRecord,
}

#[derive(Serialize)]
struct LinkRecord<'a> {
    from: Endpoint,
    to: Endpoint,
    from_host: HostId,
    to_host: HostId,
    transport: String,
    class: Class,
    why: String,
    protocol: Option<&'a str>,
    layers: Vec<&'a str>,
    process: Option<&'a str>,
    start_s: f64,
    end_s: f64,
    tick_hz: Option<f64>,
    jitter_ms: Option<f64>,
    packets_per_tick: Option<f64>,
    lost: Option<u64>,
    lost_later: Option<u64>,
    reordered: Option<u64>,
    resent: Option<u64>,
    rtt_ms: Option<f64>,
    inferred: bool,
    messages: Option<u64>,
    #[serde(flatten)]
    traffic: TrafficRecord,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    message_types: Vec<MessageRecord>,
}

#[derive(Serialize)]
struct FindingRecord {
    rule: &'static str,
    severity: Severity,
    inferred: bool,
    from: Option<Endpoint>,
    to: Option<Endpoint>,
    from_host: Option<HostId>,
    to_host: Option<HostId>,
    start_s: f64,
    end_s: f64,
    measured: f64,
    limit: f64,
    unit: &'static str,
    message: String,
    advice: &'static str,
    saving_kbit_s: Option<f64>,
    packets: Vec<u32>,
}

fn host(analysis: &Analysis, id: HostId) -> HostRecord {
    let [out, r#in] = Direction::BOTH.map(|direction| HostTraffic {
        traffic: (&analysis.rates.host(id, direction)).into(),
        budget_kbit_s: analysis.study.budget(id, direction),
        headroom_kbit_s: analysis.headroom(id, direction),
    });
    let host = analysis.game().host(id);
    let in_game = |direction| {
        analysis
            .rates
            .game(id, direction)
            .as_ref()
            .map(TrafficRecord::from)
    };
    let game = in_game(Direction::Out)
        .zip(in_game(Direction::In))
        .map(|(out, r#in)| GameTraffic { out, r#in });
    HostRecord {
        id,
        end: host.end,
        name: host.name(),
        role: host.role,
        why: host.why,
        rtt_ms: analysis.rtt_ms(id),
        rtt_inferred: analysis.healths.is_round_trip_inferred(id),
        out,
        r#in,
        game,
    }
}

fn link(analysis: &Analysis, id: LinkId) -> LinkRecord<'_> {
    let (link, route, health) = (
        analysis.capture().link(id),
        analysis.game().route(id),
        analysis.health(id),
    );
    let rows = if analysis.capture().ledger(id).is_some() {
        analysis.message_rows(id)
    } else {
        Vec::new()
    };
    let layers = analysis.capture().protocols(id);
    let messages = (layers.contains(&"websocket") && !rows.is_empty())
        .then(|| rows.iter().map(|row| u64::from(row.tally.count)).sum());
    let traffic = analysis.rates.link(id);
    let message_type = |row: crate::metrics::messages::MessageRow| MessageRecord {
        count: row.tally.count,
        bytes: row.tally.bytes().round() as u64,
        packets: row.tally.packets,
        pkt_s: traffic.per_second(row.tally.packets.into()),
        kbit_s: crate::units::kbit(traffic.per_second(row.tally.bytes())),
        name: row.name,
    };
    LinkRecord {
        from: link.from,
        to: link.to,
        from_host: route.from,
        to_host: route.to,
        transport: link.transport.to_string(),
        class: route.class,
        why: analysis
            .game()
            .classing(analysis.capture(), id)
            .evidence
            .words(),
        protocol: analysis.capture().protocol(id),
        process: analysis.capture().process(id),
        start_s: seconds(analysis.rates.link(id).span.start),
        end_s: seconds(analysis.rates.link(id).span.end),
        tick_hz: health.tick.map(|tick| tick.hz),
        jitter_ms: health.tick.map(|tick| tick.jitter_ms),
        packets_per_tick: health.tick.map(|tick| tick.packets_per_tick),
        lost: health.lost,
        reordered: health.reordered,
        resent: health.resent,
        rtt_ms: health.rtt_ms,
        inferred: health.is_inferred,
        messages,
        layers,
        lost_later: health.lost_later,
        traffic: analysis.rates.link(id).into(),
        message_types: rows.into_iter().map(message_type).collect(),
    }
}

fn finding(analysis: &Analysis, finding: &Finding) -> FindingRecord {
    let (capture, game, fault) = (analysis.capture(), analysis.game(), &finding.fault);
    let [from_host, to_host] = finding.subject.hosts(game);
    let [from, to] = match finding.subject {
        Subject::Link(link) => [Some(capture.link(link).from), Some(capture.link(link).to)],
        Subject::Host(..) => [from_host, to_host].map(|host| host.map(|host| game.host(host).end)),
    };
    FindingRecord {
        rule: finding.rule.id.name(),
        severity: finding.severity,
        inferred: fault.is_inferred,
        from,
        to,
        from_host,
        to_host,
        start_s: seconds(fault.range.start),
        end_s: seconds(fault.range.end),
        measured: fault.measured,
        limit: fault.limit,
        unit: finding.rule.unit,
        message: finding.message(game),
        advice: finding.advice(),
        saving_kbit_s: fault.saving_kbit_s,
        packets: finding.packet_numbers(capture),
    }
}

pub fn phase(phase: &Phase) -> Value {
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
        "message": incident.message, "message_types": incident.message_types,
    })
}

pub(super) fn document<'a>(report: &'a Report) -> impl Serialize + 'a {
    let analysis = &report.analysis;
    let (capture, judgement) = (analysis.capture(), &analysis.judgement);
    let range = |it: &crate::analysis::RangeSummary| {
        let busiest = it
            .busiest
            .map(|(host, kbit_s, peak_kbit_s)| json!({ "host": host, "kbit_s": kbit_s, "peak_kbit_s": peak_kbit_s }));
        json!({
            "name": it.name, "start_s": seconds(it.range.start), "end_s": seconds(it.range.end), "kbit_s": it.total.kbit_s, "pkt_s": it.total.pkt_s,
            "busiest_upload": busiest, "errors": it.errors, "warnings": it.warnings,
        })
    };
    Document {
        schema: REPORT_SCHEMA,
        verdict: report.verdict,
        doubts: report.doubts.clone(),
        fail_on: report.terms.fail_on.map_or("never", Severity::name),
        label: report.label.clone(),
        profile: analysis.study.profile.description(),
        play: Play::measure(analysis.scope(), &analysis.rates).0,
        rules_off: analysis.study.profile.policy.rules_off().collect(),
        range: json!({ "start_s": seconds(analysis.range.start), "end_s": seconds(analysis.range.end) }),
        filter: analysis.shown.as_ref().map(|shown| shown.filter.clone()),
        byte_layer: "ip",
        architecture: analysis.game().architecture,
        capture: json!({
            "name": capture.name, "format": capture.format, "start": super::saved::start_of(capture),
            "lost_bytes": capture.files.iter().map(|file| file.lost_bytes).sum::<u64>(), "packets": capture.frames, "duration_s": capture.epoch.map(|_| seconds(capture.duration)),
            "duplicates": capture.duplicates, "as_captured": capture.as_captured, "notes": analysis.notes(),
        }),
        hosts: Streamed(analysis.hosts().map(|id| host(analysis, id))),
        links: Streamed(analysis.links().map(|id| link(analysis, id))),
        findings: Streamed(judgement.findings.iter().map(|it| finding(analysis, it))),
        ignored: judgement
            .ignored
            .iter()
            .map(|(it, reason)| json!({ "rule": it.rule.id.name(), "message": it.message(analysis.game()), "reason": reason }))
            .collect(),
        not_checked: judgement
            .unchecked
            .iter()
            .map(|it| json!({ "rule": it.rule.id.name(), "reason": it.reason, "links": it.links }))
            .collect(),
        ranges: report.ranges.iter().map(range).collect(),
        markers: report.markers.iter().map(|it| json!({ "name": it.name, "at_s": it.at })).collect(),
        phases: report.story.phases.iter().map(phase).collect(),
        idle_floor: report.story.idle_floor.as_ref().map(idle_floor),
        incidents: report.story.incidents.iter().map(|it| incident(analysis, it)).collect(),
        game_kbit_s_over_time: if analysis.game_links().next().is_some() {
            analysis.game_bandwidth(CURVE_COLUMNS)
        } else {
            Vec::new()
        },
    }
}
