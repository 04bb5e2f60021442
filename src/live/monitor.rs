//! What lasts from one update to the next: each host's peak, and the findings whose packets have left the newest minute.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;

use crate::analysis::{Analysis, Doubt, Verdict};
use crate::base::units::{HOUR, Nanos, SECOND, TimeRange, kbit};
use crate::capture::{LinkId, Seat};
use crate::game::{Game, HostColour, HostId, Role};
use crate::metrics::{Direction, Scope};
use crate::rules::{Finding, Severity};
use crate::transports::Marks;

/// The round trip and the loss on a meter are those of this much time.
const LATELY: Nanos = 2 * SECOND;
/// Of hosts outside the game, so many of the busiest are told each second. A new player is one for its first seconds.
const MOST_BYSTANDERS: usize = 16;
/// A longer silence gets no line for each of its seconds.
const LONGEST_TOLD_SILENCE: Nanos = HOUR;
/// On a server that thousands pass through, the mildest and oldest are forgotten first.
const MOST_EARLIER: usize = 200;
/// Peaks are first kept at this length, well before the excerpt is full and its start slides away.
const KEEP_PEAKS_FROM: Nanos = 40 * SECOND;

/// Why an update is made.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum UpdateReason {
    CaughtUp,
    /// The next packet has this time, and would push unseen ones out.
    Behind(Nanos),
    Silence,
    End,
}

/// One server or player, now. Pairs are by [`Direction`].
#[derive(Clone)]
pub struct HostMeter {
    pub name: String,
    pub hue: HostColour,
    /// Game and voice in the last second.
    pub kbit_s: [f64; 2],
    /// The busiest second of play since the capture began.
    pub peak_kbit_s: [f64; 2],
    pub budget: [Option<f64>; 2],
    pub rtt_ms: Option<f64>,
    /// Datagrams lost lately, in either direction. `None` where loss cannot be seen.
    pub lost: Option<u64>,
    /// Its round trip and loss rest on an inferred header.
    pub is_inferred: bool,
}

/// A finding of a live capture, in a form that outlasts its packets.
#[derive(Clone, Serialize)]
pub struct LiveFinding {
    pub rule: &'static str,
    pub severity: Severity,
    pub message: String,
    #[serde(skip)]
    pub title: &'static str,
    #[serde(skip)]
    pub range: TimeRange,
    /// Of the sender and the receiver. Findings of one rule between the same roles count as one.
    #[serde(skip)]
    pub roles: [Option<Role>; 2],
}

impl LiveFinding {
    pub fn of(finding: &Finding, game: &Game) -> Self {
        Self {
            rule: finding.rule.id.name(),
            severity: finding.severity,
            message: finding.message(game),
            title: finding.rule.title,
            range: finding.fault.range,
            roles: finding
                .subject
                .hosts(game)
                .map(|host| host.map(|host| game.host(host).role)),
        }
    }
}

/// How the capture stands so far.
#[derive(Clone)]
pub struct LiveSummary {
    /// The time of the newest packet.
    pub now: Nanos,
    pub verdict: Verdict,
    /// Why it cannot be a pass, where no finding is the reason.
    pub doubt: Option<&'static str>,
    pub meters: Vec<HostMeter>,
    /// The gravest first.
    pub findings: Vec<LiveFinding>,
    /// Those of them that the newest minute no longer shows.
    pub earlier: Vec<LiveFinding>,
}

/// One host's rates in one second.
#[derive(Serialize)]
pub struct HostSecond {
    pub address: String,
    pub port: Option<u16>,
    pub name: String,
    pub out_kbit_s: f64,
    pub in_kbit_s: f64,
}

/// The verdict, rates and findings of one second of a live capture.
#[derive(Serialize)]
pub struct SecondSummary {
    /// When it starts.
    pub time_s: i64,
    pub verdict: Verdict,
    pub doubts: Vec<Doubt>,
    pub hosts: Vec<HostSecond>,
    pub findings: Vec<LiveFinding>,
}

/// A rule, and the names of the sender and the receiver.
type FindingName = (&'static str, [Option<String>; 2]);

/// The peaks and findings that last from one update to the next.
#[derive(Default)]
pub(super) struct Monitor {
    /// The last update's findings, each with whether new packets ever bore it out.
    current: BTreeMap<FindingName, (LiveFinding, bool)>,
    earlier: BTreeMap<FindingName, LiveFinding>,
    peaks: HashMap<Seat, [f64; 2]>,
    peaks_kept_at: Nanos,
    /// The start of the first second that has not been told.
    told_until: Nanos,
}

impl Monitor {
    /// Whether a packet at this time comes more than `most` after a second that is still to be told.
    pub(super) fn is_left_behind(&self, time: Nanos, most: Nanos) -> bool {
        time - self.told_until > most
    }

    pub(super) fn take(
        &mut self,
        analysis: &Analysis,
        fail_on: Severity,
        occasion: UpdateReason,
    ) -> (LiveSummary, Vec<SecondSummary>) {
        self.take_findings(analysis);
        self.keep_peaks(analysis);
        let only_earlier = self.earlier.iter().filter(|(name, old)| {
            self.current
                .get(name)
                .is_none_or(|(new, _)| new.severity < old.severity)
        });
        let mut earlier: Vec<LiveFinding> = only_earlier.map(|(_, noted)| noted.clone()).collect();
        let mut findings: Vec<LiveFinding> = self
            .current
            .values()
            .map(|(noted, _)| noted)
            .chain(&earlier)
            .cloned()
            .collect();
        for list in [&mut findings, &mut earlier] {
            list.sort_by_key(|noted| std::cmp::Reverse(noted.severity));
        }
        let doubts = analysis.doubts(fail_on);
        let verdict = |findings: &[LiveFinding]| {
            Verdict::of_findings(
                findings.iter().any(|noted| noted.severity >= fail_on),
                &doubts,
            )
        };

        let now = analysis.capture().duration;
        let whole_until = match occasion {
            UpdateReason::Behind(next) => next.max(now),
            UpdateReason::End => now + SECOND,
            UpdateReason::CaughtUp | UpdateReason::Silence => now,
        };
        let mut told = Vec::new();
        while self.told_until + SECOND <= whole_until {
            if self.told_until > now && whole_until - now > LONGEST_TOLD_SILENCE {
                self.told_until = whole_until / SECOND * SECOND;
                break;
            }
            let second = TimeRange::new(self.told_until, self.told_until + SECOND - 1);
            let findings: Vec<LiveFinding> = findings
                .iter()
                .filter(|noted| noted.range.start <= second.end)
                .cloned()
                .collect();
            told.push(SecondSummary {
                time_s: second.start / SECOND,
                verdict: verdict(&findings),
                doubts: doubts.clone(),
                hosts: hosts_in(analysis, second),
                findings,
            });
            self.told_until += SECOND;
        }
        let standing = LiveSummary {
            now,
            verdict: verdict(&findings),
            doubt: doubts.first().map(|doubt| doubt.kind.summary()),
            meters: self.meters(analysis, occasion == UpdateReason::Silence),
            findings,
            earlier,
        };
        (standing, told)
    }

    /// A finding that goes because its packets leave the excerpt is kept. One that later packets disprove is not, nor is
    /// one that only arose from cutting a conversation at the excerpt's start.
    fn take_findings(&mut self, analysis: &Analysis) {
        let (game, span) = (analysis.game(), analysis.capture().span());
        let older_third = span.start + span.len() / 3;
        let mut previous = std::mem::take(&mut self.current);
        let mut keep = |name: FindingName, (old, is_borne_out): (LiveFinding, bool)| {
            let is_leaving = span.start > 0 && old.range.start < older_third;
            if is_borne_out
                && is_leaving
                && self
                    .earlier
                    .get(&name)
                    .is_none_or(|known| known.severity < old.severity)
            {
                self.earlier.insert(name, old);
            }
        };
        let mut last_whole = BTreeMap::new();
        for finding in &analysis.judgement.findings {
            let name = (
                finding.rule.id.name(),
                finding
                    .subject
                    .hosts(game)
                    .map(|host| host.map(|host| game.name(host))),
            );
            let old = previous.remove(&name);
            let is_borne_out = span.start == 0
                || finding.fault.range.end >= older_third
                || old.as_ref().is_some_and(|old| old.1);
            // It is kept in the words that it had before its first packets left.
            if let Some(old) = old.filter(|(old, _)| {
                old.range.start < span.start && old.range.end < older_third
                    || old.severity > finding.severity
            }) {
                last_whole.insert(name.clone(), old);
            }
            self.current
                .insert(name, (LiveFinding::of(finding, game), is_borne_out));
        }
        last_whole
            .into_iter()
            .chain(previous)
            .for_each(|(name, old)| keep(name, old));
        while self.earlier.len() > MOST_EARLIER {
            let mildest = self
                .earlier
                .iter()
                .min_by_key(|(_, noted)| (noted.severity, noted.range.start));
            mildest
                .map(|(name, _)| name.clone())
                .and_then(|name| self.earlier.remove(&name));
        }
    }

    /// Only the older half of the excerpt counts for good: a peak in the newer may yet prove to be a download.
    fn keep_peaks(&mut self, analysis: &Analysis) {
        let span = analysis.capture().span();
        let is_about_to_slide = span.start > 0 || span.len() >= KEEP_PEAKS_FROM;
        if !is_about_to_slide || span.end - self.peaks_kept_at < span.len() / 8 {
            return;
        }
        self.peaks_kept_at = span.end;
        let older = analysis.study.measure(
            Some(TimeRange::new(span.start, span.start + span.len() / 2)),
            analysis.shown.clone(),
        );
        for host in older.cast() {
            if let Some(seat) = analysis.game().host(host).seat {
                self.peaks.insert(seat, self.peaks_of(&older, host));
            }
        }
    }

    fn peaks_of(&self, analysis: &crate::analysis::Measurement, host: HostId) -> [f64; 2] {
        let kept = analysis
            .game()
            .host(host)
            .seat
            .and_then(|seat| self.peaks.get(&seat))
            .copied()
            .unwrap_or_default();
        Direction::BOTH.map(|direction| {
            analysis
                .rates
                .host(host, direction)
                .peak_play_kbit_s()
                .max(kept[direction as usize])
        })
    }

    fn meters(&self, analysis: &Analysis, is_silent: bool) -> Vec<HostMeter> {
        let (capture, game) = (analysis.capture(), analysis.game());
        let last = |length: Nanos| {
            if is_silent {
                TimeRange::NEVER
            } else {
                TimeRange::new(capture.duration - length + 1, capture.duration)
            }
        };
        let lately = analysis
            .study
            .measure(Some(last(LATELY)), analysis.shown.clone())
            .measure_healths();
        let mut cast: Vec<HostId> = analysis.cast().collect();
        cast.sort_by_key(|&host| game.host(host).seat);
        let meter = |host: HostId| {
            let links = game
                .links_from(host)
                .iter()
                .chain(game.links_to(host))
                .copied();
            let counted = links.filter(|&link| {
                game.route(link).class.is_judged()
                    && analysis
                        .health(link)
                        .lost
                        .or(analysis.health(link).lost_later)
                        .is_some()
            });
            let lost_on = |link: LinkId| {
                let is_counted = analysis.health(link).lost.is_some();
                let packets = capture.packets_of(link).within(last(LATELY)).iter();
                packets
                    .map(|packet| {
                        u64::from(packet.delivery().lost) * u64::from(is_counted)
                            + u64::from(packet.marks().contains(Marks::LOST_LATER))
                    })
                    .sum::<u64>()
            };
            HostMeter {
                name: game.name(host),
                hue: game.hue(host),
                kbit_s: rates_in(analysis.scope(), host, last(SECOND)),
                peak_kbit_s: self.peaks_of(analysis, host),
                budget: Direction::BOTH.map(|direction| analysis.study.budget(host, direction)),
                rtt_ms: lately.round_trip_ms(host).filter(|_| !is_silent),
                is_inferred: counted
                    .clone()
                    .any(|link| analysis.health(link).is_inferred),
                lost: counted.map(lost_on).reduce(|a, b| a + b),
            }
        };
        cast.into_iter().map(meter).collect()
    }
}

/// In kbit/s over one second: game and voice for the game's hosts, and everything for the others.
fn rates_in(scope: Scope, host: HostId, second: TimeRange) -> [f64; 2] {
    let game = scope.game;
    Direction::BOTH.map(|direction| {
        let links = direction
            .links_of(game, host)
            .iter()
            .filter(|&&link| !game.is_in_cast(host) || game.route(link).class.is_judged());
        let packets = links.flat_map(|&link| scope.capture.packets_of(link).within(second).iter());
        let bytes: u64 = packets
            .filter(|packet| scope.shows(packet.id))
            .map(|packet| u64::from(packet.ip_len()))
            .sum();
        kbit(bytes as f64)
    })
}

fn hosts_in(analysis: &Analysis, second: TimeRange) -> Vec<HostSecond> {
    let rated = |host: HostId| (host, rates_in(analysis.scope(), host, second));
    let has_joined =
        |&host: &HostId| analysis.rates.host(host, Direction::Out).span.start <= second.end;
    let others = analysis
        .hosts()
        .filter(|&host| !analysis.game().is_in_cast(host));
    let mut others: Vec<_> = others
        .map(rated)
        .filter(|(_, rates)| *rates != [0.0; 2])
        .collect();
    others.sort_by(|a, b| (b.1[0] + b.1[1]).total_cmp(&(a.1[0] + a.1[1])));
    others.truncate(MOST_BYSTANDERS);
    let told = |(host, [out_kbit_s, in_kbit_s]): (HostId, [f64; 2])| {
        let host = analysis.game().host(host);
        HostSecond {
            address: host.end.address.ip().to_string(),
            port: host.end.port,
            name: host.name(),
            out_kbit_s,
            in_kbit_s,
        }
    };
    analysis
        .cast()
        .filter(has_joined)
        .map(rated)
        .chain(others)
        .map(told)
        .collect()
}
