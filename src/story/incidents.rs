//! Signals that come together in one match are one incident, told in a sentence.

use std::collections::{BTreeMap, BTreeSet};

use super::explain::{LEAD_IN, changes};
use super::signals::{Signal, SignalKind};
use crate::analysis::Analysis;
use crate::base::show;
use crate::base::show::brief;
use crate::base::units::{MILLISECOND, Nanos, TimeRange, from_millis};
use crate::capture::LinkId;
use crate::game::HostId;
use crate::metrics::lag;

/// What starts within this time of another's end follows from it.
const TOGETHER: Nanos = 1500 * MILLISECOND;

/// Trouble that comes to other players later than this has another cause.
const LONGEST_SHARED: Nanos = 5000 * MILLISECOND;

/// Spikes, loss, lag, stalls and disconnects that came together.
#[derive(Clone)]
pub struct Incident {
    pub range: TimeRange,
    /// The players that it hit.
    pub hosts: Vec<HostId>,
    pub kinds: Vec<SignalKind>,
    pub message: String,
    /// The types that grew, the most first.
    pub message_types: Vec<String>,
    /// Where it showed first, and how.
    pub link: LinkId,
    pub first_kind: SignalKind,
    /// The even gap at which the same comes again, and whether this is not its first time.
    pub period: Option<Nanos>,
    pub is_repeat: bool,
}

impl Incident {
    /// Whether players felt something in it that no rule warns of.
    pub fn is_beyond_rules(&self) -> bool {
        (self.kinds.iter()).any(|it| matches!(it, SignalKind::Backlog | SignalKind::Starved))
    }

    /// "Spike, loss and latency".
    pub fn title(&self) -> String {
        let words: Vec<String> = self
            .kinds
            .iter()
            .map(|&kind| {
                [
                    "spike",
                    "loss",
                    "lag",
                    "stall",
                    "disconnect",
                    "no state",
                    "backlog",
                ][kind as usize]
                    .to_owned()
            })
            .collect();
        show::capitalised(&show::listed(&words))
    }
}

fn ends(analysis: &Analysis, link: LinkId) -> [HostId; 2] {
    let route = analysis.game().route(link);
    [route.from, route.to]
}

pub(super) fn gather(analysis: &Analysis, mut signals: Vec<Signal>) -> Vec<Incident> {
    // Trouble lasts until the reliable messages that it held up have arrived.
    for signal in signals
        .iter_mut()
        .filter(|it| matches!(it.kind, SignalKind::Loss | SignalKind::Stall))
    {
        let ends = waits(analysis, signal.link, signal.range).map(|it| it.end);
        signal.range.end = ends.fold(signal.range.end, Nanos::max);
    }
    // A sender that was silent is behind by about as much, and that is told once.
    const ABOUT: f64 = 1.25;
    let stalls: Vec<Signal> = signals
        .iter()
        .copied()
        .filter(|it| it.kind == SignalKind::Stall)
        .collect();
    signals.retain(|it| {
        let explains = |stall: &Signal| {
            stall.link == it.link
                && !stall.range.intersection(it.range).is_empty()
                && stall.worst * ABOUT >= it.worst
        };
        it.kind != SignalKind::Backlog || !stalls.iter().any(explains)
    });
    signals.sort_by_key(|signal| (signal.range.start, signal.kind, signal.link));
    let mut groups: Vec<(TimeRange, Vec<Signal>)> = Vec::new();
    let mut latest: foldhash::HashMap<HostId, usize> = Default::default();
    for signal in signals {
        let hosts = ends(analysis, signal.link);
        // One player's long trouble does not take in all that happens to the others meanwhile.
        let open = |host: &HostId| {
            let (group, is_hub) = (
                *latest.get(host)?,
                analysis.game().host(*host).role.is_hub(),
            );
            let range = groups[group].0;
            let end = if is_hub {
                range.end.min(range.start + LONGEST_SHARED)
            } else {
                range.end
            };
            (signal.range.start <= end + TOGETHER).then_some((is_hub, group))
        };
        let group = hosts
            .iter()
            .filter_map(open)
            .min()
            .map_or(groups.len(), |it| it.1);
        if group == groups.len() {
            groups.push((signal.range, Vec::new()));
        }
        groups[group].0 = groups[group].0.union(signal.range);
        groups[group].1.push(signal);
        latest.extend(hosts.map(|host| (host, group)));
    }
    let tell = |(range, signals): &(_, Vec<_>)| tell(analysis, *range, signals);
    let mut incidents: Vec<Incident> = groups.iter().map(tell).collect();
    find_periods(&mut incidents);
    incidents
}

/// The waits of the conversation's reliable messages that touch the range.
fn waits(analysis: &Analysis, link: LinkId, range: TimeRange) -> impl Iterator<Item = TimeRange> {
    let capture = analysis.capture();
    let all = capture
        .conversation_of(link)
        .links()
        .filter_map(|it| capture.waits(it))
        .flatten();
    all.copied()
        .filter(move |it| it.start <= range.end && it.end >= range.start)
}

/// The same trouble for the same players, at even gaps, has one cause.
fn find_periods(incidents: &mut [Incident]) {
    /// More times than these are summed up.
    const LISTED: usize = 12;
    let mut alike: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (at, incident) in incidents.iter().enumerate() {
        alike
            .entry((incident.hosts.clone(), incident.first_kind))
            .or_default()
            .push(at);
    }
    for members in alike.into_values() {
        let starts: Vec<Nanos> = members
            .iter()
            .map(|&at| incidents[at].range.start)
            .collect();
        let Some(period) = lag::period(&starts) else {
            continue;
        };
        let mut later: Vec<String> = starts[1..]
            .iter()
            .take(LISTED)
            .map(|&it| show::clock(it, 0))
            .collect();
        later.extend(
            (starts.len() > LISTED + 1)
                .then(|| show::counted(starts.len() - LISTED - 1, "more time")),
        );
        for (position, &at) in members.iter().enumerate() {
            let (incident, every) = (&mut incidents[at], show::duration(period));
            (incident.period, incident.is_repeat) = (Some(period), position > 0);
            incident.message += &match position {
                0 => format!(
                    " It comes again every {every}: at {}.",
                    show::listed(&later)
                ),
                _ => format!(" It comes every {every}."),
            };
        }
    }
}

/// The types that each make up a fifth or more of a spike's rise, the most first.
fn grown_types(analysis: &Analysis, spike: &Signal) -> Vec<String> {
    let before = TimeRange::new(spike.range.start - LEAD_IN, spike.range.start - 1);
    let mut grown = changes(analysis, &[spike.link], before, spike.range);
    let whole: f64 = grown.iter().map(|change| change.rise().max(0.0)).sum();
    grown.retain(|change| change.rise() >= whole / 5.0);
    grown.into_iter().filter_map(|it| it.message_type).collect()
}

fn tell(analysis: &Analysis, range: TimeRange, signals: &[Signal]) -> Incident {
    let game = analysis.game();
    let involved: BTreeSet<HostId> = signals
        .iter()
        .flat_map(|signal| ends(analysis, signal.link))
        .collect();
    let hosts: Vec<HostId> = involved
        .iter()
        .copied()
        .filter(|&host| !game.host(host).role.is_hub())
        .collect();
    let of_kind = |kind: SignalKind| signals.iter().filter(move |signal| signal.kind == kind);
    let worst = |kind: SignalKind| of_kind(kind).max_by(|a, b| a.worst.total_cmp(&b.worst));

    let message_types = worst(SignalKind::Spike).map_or(Vec::new(), |it| grown_types(analysis, it));
    let clause = |kind: SignalKind| {
        let signal = worst(kind)?;
        let link = game.link_name(signal.link);
        let (usual, worst) = (brief(signal.usual.round()), brief(signal.worst.round()));
        let lost = brief(of_kind(SignalKind::Loss).map(|it| it.worst).sum());
        let guess = if analysis.health(signal.link).is_inferred {
            " (inferred)"
        } else {
            ""
        };
        Some(match kind {
            SignalKind::Spike if message_types.is_empty() => {
                format!("{link} rose from {usual} to {worst} kbit/s")
            }
            SignalKind::Spike => format!(
                "{} took {link} from {usual} to {worst} kbit/s",
                show::listed(&message_types)
            ),
            SignalKind::Latency => format!(
                "the round trip rose from {usual} to {worst} ms{guess} for {}",
                show::duration(signal.range.len())
            ),
            SignalKind::Loss if of_kind(kind).all(|other| other.link == signal.link) => {
                format!("{link} lost {lost} packets{guess}")
            }
            SignalKind::Loss => format!("{lost} packets were lost{guess}"),
            SignalKind::Disconnect => {
                let session = &game.sessions[signal.usual as usize];
                let who = match of_kind(kind).count() {
                    1 => game.name(session.player),
                    several => show::counted(several, "player"),
                };
                let what = if session.outcome.has_failed {
                    "could not connect"
                } else {
                    "lost the connection"
                };
                format!("{who} {what} ({})", session.ending_words())
            }
            SignalKind::Starved => format!(
                "{link} carried only keep-alives for {}",
                show::duration(from_millis(signal.worst))
            ),
            SignalKind::Backlog => format!(
                "{link} fell at least {} behind its tick",
                show::duration(from_millis(signal.worst))
            ),
            SignalKind::Stall => format!(
                "{link} fell silent for {}",
                show::duration(from_millis(signal.worst))
            ),
        })
    };
    let mut kinds: Vec<SignalKind> = Vec::new();
    signals
        .iter()
        .for_each(|signal| kinds.extend((!kinds.contains(&signal.kind)).then_some(signal.kind)));
    let clauses: Vec<String> = kinds.iter().filter_map(|&kind| clause(kind)).collect();
    let then = if clauses.len() > 1 {
        format!(", and then {}", show::listed(&clauses[1..]))
    } else {
        String::new()
    };
    let longest_wait = signals
        .iter()
        .flat_map(|it| waits(analysis, it.link, range))
        .map(|it| it.len())
        .max();
    let waited = longest_wait.map_or(String::new(), |it| {
        format!(" Reliable messages waited up to {}.", show::duration(it))
    });
    let present = players_present(analysis, range, &involved, &hosts);
    // A slow server would have been late for everybody.
    let cause = match kinds.contains(&SignalKind::Backlog) && hosts.len() < present {
        true => " TCP held it back, since the path or the receiver did not keep up.",
        false => "",
    };
    Incident {
        message: format!(
            "At {}, {}{then}.{cause}{waited}{}",
            show::clock(range.start, 0),
            clauses[0],
            // A lone disconnect has already named its player.
            if signals.len() == 1 && kinds == [SignalKind::Disconnect] {
                String::new()
            } else {
                whom(analysis, &hosts, present)
            }
        ),
        hosts: if hosts.is_empty() {
            involved.into_iter().collect()
        } else {
            hosts
        },
        range,
        kinds,
        message_types,
        link: signals[0].link,
        first_kind: signals[0].kind,
        period: None,
        is_repeat: false,
    }
}

/// How many played in the match at the time.
fn players_present(
    analysis: &Analysis,
    range: TimeRange,
    involved: &BTreeSet<HostId>,
    hit: &[HostId],
) -> usize {
    let game = analysis.game();
    let links = involved
        .iter()
        .flat_map(|&host| game.links_from(host).iter().chain(game.links_to(host)));
    let playing = links.filter(|&&link| {
        game.joins_cast(link) && !game.route(link).play.intersection(range).is_empty()
    });
    let present: BTreeSet<HostId> = playing
        .flat_map(|&link| ends(analysis, link))
        .chain(hit.iter().copied())
        .filter(|&host| game.host(host).role.is_player())
        .collect();
    present.len()
}

/// Whether it hit one of the match's players or all.
fn whom(analysis: &Analysis, hit: &[HostId], present: usize) -> String {
    const NAMED: usize = 3;
    let game = analysis.game();
    let names = || show::listed(&hit.iter().map(|&host| game.name(host)).collect::<Vec<_>>());
    match (hit.len(), present) {
        (0, _) | (_, ..=1) => String::new(),
        _ if !hit.iter().all(|&host| game.is_in_cast(host)) => String::new(),
        (2, 2) => " It hit both players.".to_owned(),
        (hit, all) if hit == all => format!(" It hit all {all} players."),
        (..=NAMED, all) => format!(" It hit only {}, of {all} players.", names()),
        (hit, all) => format!(" It hit {hit} of {all} players."),
    }
}
