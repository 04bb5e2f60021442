//! One run's verdict: its reaction against the clean run's, and against the profile's limits.

use serde::Serialize;

use super::Reaction;
use super::reaction::{LinkReaction, Stay};
use crate::analysis::{Doubt, DoubtKind, Verdict};
use crate::base::show;
use crate::base::units::{Nanos, SECOND, millis, seconds};
use crate::profile::ReactionLimits;
use crate::report::Report;

/// From this amplification on, a game makes its bad network worse.
const STORM: f64 = 1.4;
/// A rate counts as a reaction only if it is this far beyond all that the clean run had.
const BEYOND_CLEAN: f64 = 1.15;
/// A player who lost contact this much sooner before the playtest's end than on the clean run was disconnected.
const SLACK: Nanos = 3 * SECOND / 2;
/// A queue of so many seconds is what players notice first.
const LONG_QUEUE_S: f64 = 0.5;

/// How the user's command ended.
#[derive(Clone, Copy, PartialEq)]
pub enum PlaytestEnding {
    Well,
    Failed(std::process::ExitStatus),
    /// It took far longer than on the clean network, and was ended.
    Hung,
}

/// One playtest on one network. Each figure is that of the worst player and direction.
#[derive(Serialize)]
pub struct Run {
    pub network: String,
    pub conditions: String,
    pub verdict: Verdict,
    /// Why it failed.
    pub faults: Vec<String>,
    pub doubts: Vec<Doubt>,
    pub kbit_s: Option<f64>,
    pub amplification: Option<f64>,
    /// "storm", "backs off", "queues" or "steady".
    pub reaction: Option<&'static str>,
    pub longest_queue_s: Option<f64>,
    pub longest_wait_s: Option<f64>,
    pub behind_s: Option<f64>,
    pub recovery_s: Option<f64>,
    /// `None` where no fault ended.
    pub recovered: Option<bool>,
    pub disconnects: usize,
    /// The players' numbers.
    pub disconnected: Vec<u32>,
    pub late_ms: Option<f64>,
    pub links: Vec<LinkReaction>,
    #[serde(skip)]
    pub measured: Option<Reaction>,
}

fn highest(values: impl Iterator<Item = f64>) -> Option<f64> {
    values.filter(|it| it.is_finite()).reduce(f64::max)
}

/// Bots may leave early by design, so each stay that ends early is matched with one of the clean run's.
fn disconnected(own: &Reaction, clean: &Reaction) -> Vec<u32> {
    let absence = |run: &Reaction, time: Option<Nanos>| run.playtest_end - time.unwrap_or(0);
    let briefest = clean
        .stays
        .iter()
        .map(|it| absence(clean, it.last_contact))
        .min()
        .unwrap_or(0);
    let mut leavers: Vec<&Stay> = clean
        .stays
        .iter()
        .filter(|it| absence(clean, it.last_contact) > briefest)
        .collect();
    leavers.sort_by_key(|it| it.last_sent);
    let mut players = Vec::new();
    for stay in own
        .stays
        .iter()
        .filter(|it| absence(own, it.last_contact) > briefest + SLACK)
    {
        // One that left as it did then may have had its last words dropped.
        let is_like = |usual: &&Stay| {
            let is_on_time =
                (absence(own, Some(stay.last_sent)) - absence(clean, Some(usual.last_sent))).abs()
                    <= SLACK
                    && own.steps.is_some_and(|it| it.contains(stay.last_sent));
            is_on_time
                || absence(own, stay.last_contact) <= absence(clean, usual.last_contact) + SLACK
        };
        match leavers.iter().rposition(is_like) {
            Some(at) => _ = leavers.remove(at),
            None => players.push(stay.player),
        }
    }
    if clean.stays.iter().all(|it| !it.has_rejoined) {
        players.extend(
            own.stays
                .iter()
                .filter(|it| it.has_rejoined)
                .map(|it| it.player),
        );
    }
    players.sort_unstable();
    players.dedup();
    players
}

fn is_beyond(link: &LinkReaction, clean: &Reaction) -> bool {
    let usual = clean
        .links
        .iter()
        .filter(|it| it.direction == link.direction);
    link.is_major && Some(link.peak_kbit_s / BEYOND_CLEAN) > highest(usual.map(|it| it.peak_kbit_s))
}

fn reaction(own: &Reaction, clean: &Reaction) -> &'static str {
    let backs_off = |link: &LinkReaction| {
        let mut usual = clean
            .links
            .iter()
            .filter(|it| it.direction == link.direction)
            .map(|it| it.baseline_kbit_s)
            .chain([link.baseline_kbit_s]);
        link.is_major && usual.all(|it| link.settled_kbit_s * BEYOND_CLEAN < it)
    };
    let busiest = own
        .links
        .iter()
        .max_by(|a, b| a.baseline_kbit_s.total_cmp(&b.baseline_kbit_s));
    if own
        .links
        .iter()
        .any(|it| it.amplification() >= STORM && is_beyond(it, clean))
    {
        "storm"
    } else if busiest.is_some_and(backs_off) {
        "backs off"
    } else if own
        .links
        .iter()
        .any(|it| it.longest_queue_s >= LONG_QUEUE_S)
    {
        "queues"
    } else {
        "steady"
    }
}

impl Run {
    fn new(network: &str, conditions: String, report: &Report, measured: Option<Reaction>) -> Self {
        let links = measured
            .as_ref()
            .map(|it| it.links.clone())
            .unwrap_or_default();
        Self {
            network: network.to_owned(),
            conditions,
            verdict: report.verdict,
            faults: Vec::new(),
            doubts: Vec::new(),
            kbit_s: Some(report.analysis.play().kbit_s).filter(|it| it.is_finite()),
            amplification: highest(
                links
                    .iter()
                    .filter(|it| it.is_major)
                    .map(LinkReaction::amplification),
            ),
            reaction: None,
            longest_queue_s: highest(links.iter().map(|it| it.longest_queue_s)),
            longest_wait_s: highest(links.iter().filter_map(|it| it.longest_wait_s)),
            behind_s: highest(links.iter().filter_map(|it| it.behind_s)),
            recovery_s: None,
            recovered: None,
            disconnects: 0,
            disconnected: Vec::new(),
            late_ms: report.analysis.capture().relay.late(0.99).map(millis),
            links,
            measured,
        }
    }

    /// It has the verdict of its report, so budgets and expectations are held on this run alone.
    pub fn clean(report: &Report, measured: Option<Reaction>) -> Self {
        let failing = report
            .analysis
            .judgement
            .groups
            .iter()
            .filter(|it| it.severity >= report.terms.least_failing());
        let mut run = Self {
            faults: failing
                .map(|it| format!("{}. {}", it.rule.title, it.message))
                .collect(),
            doubts: report.doubts.clone(),
            ..Self::new(super::CLEAN, "nothing imposed".to_owned(), report, measured)
        };
        if run.measured.is_none() && run.verdict == Verdict::Pass {
            run.doubt(
                DoubtKind::NoGame,
                "No player was answered through the relay.",
            );
            run.verdict = Verdict::Inconclusive;
        }
        run
    }

    pub fn judged(
        network: &str,
        schedule: &crate::relay::Schedule,
        report: &Report,
        measured: Option<Reaction>,
        ending: PlaytestEnding,
        (clean, limits): (&Reaction, ReactionLimits),
    ) -> Self {
        let mut run = Self::new(network, conditions(schedule), report, measured.clone());
        run.faults.extend(match ending {
            PlaytestEnding::Well => None,
            PlaytestEnding::Failed(status) => Some(format!("The playtest failed ({status}).")),
            PlaytestEnding::Hung => Some("The playtest did not end, and was stopped.".to_owned()),
        });
        let capture = report.analysis.capture();
        if capture.gap().is_some() || capture.missing_share() > crate::capture::TOLERATED_LOSS {
            run.doubts.extend(
                report
                    .doubts
                    .iter()
                    .filter(|it| it.kind == DoubtKind::Incomplete)
                    .cloned(),
            );
        }
        match &measured {
            Some(own) => {
                run.compare(own, clean, !schedule.steps.is_empty());
                run.hold_to(limits, own, clean);
            }
            None if capture.relay.fates().any(|it| it.is_lost()) => {
                run.disconnects = clean.stays.len();
                run.faults.push("No player got through.".to_owned());
            }
            None => run.doubt(DoubtKind::NoGame, "No player was answered, though the relay dropped nothing. Check that the playtest can run twice in a row."),
        }
        run.verdict = Verdict::of(!run.faults.is_empty(), &run.doubts);
        run
    }

    fn doubt(&mut self, kind: DoubtKind, message: &str) {
        self.doubts.push(Doubt::new(kind, message));
    }

    fn compare(&mut self, own: &Reaction, clean: &Reaction, has_steps: bool) {
        /// Of the clean run's play. Matches differ in length, but a playtest that loses its bots may simply end.
        const SHORTEST: f64 = 0.6;
        self.disconnected = disconnected(own, clean);
        self.disconnects = self.disconnected.len();
        let stays = |it: &&LinkReaction| {
            !self.disconnected.contains(&it.player) && it.baseline_kbit_s > 0.0
        };
        if let Some(steps) = own.steps.filter(|it| it.end < own.play.end) {
            // A player who left by design before the fault's end has nothing to recover from.
            let was_there = |link: &&LinkReaction| {
                own.stays
                    .iter()
                    .any(|it| it.player == link.player && it.last_contact > Some(steps.end))
            };
            let times: Option<Vec<f64>> = own
                .links
                .iter()
                .filter(stays)
                .filter(was_there)
                .filter(|it| it.is_major || it.recovery_s.is_some() || it.longest_wait_s.is_some())
                .map(|it| it.recovery_s)
                .collect();
            self.recovered = times
                .as_ref()
                .map_or(Some(false), |it| (!it.is_empty()).then_some(true));
            self.recovery_s = times.and_then(|it| highest(it.into_iter()));
        }
        self.reaction =
            Some(reaction(own, clean)).filter(|&it| self.disconnects == 0 || it == "storm");
        let players = |it: &Reaction| {
            it.stays
                .iter()
                .filter(|it| it.last_contact.is_some())
                .count()
        };
        if self.disconnects > 0 {
            return;
        }
        if has_steps
            && own.steps.is_none_or(|it| {
                own.play.end
                    < if it.len() > crate::base::units::DAY * 8 {
                        it.start
                    } else {
                        it.end
                    }
            })
        {
            self.doubt(
                DoubtKind::Expectation,
                "The playtest ended before the fault did. Let it play for longer.",
            );
        } else if (own.play.end as f64) < SHORTEST * clean.play.end as f64 {
            let [own, clean] = [own, clean].map(|it| show::duration(it.play.end));
            self.doubt(DoubtKind::Expectation, &format!("Play ended after {own}, and on the clean network after {clean}. The players may have given up."));
        } else if players(own) < players(clean) {
            self.doubt(
                DoubtKind::Expectation,
                &format!(
                    "{} came, and {} on the clean network.",
                    show::counted(players(own), "player"),
                    players(clean)
                ),
            );
        }
    }

    fn hold_to(&mut self, limits: ReactionLimits, own: &Reaction, clean: &Reaction) {
        if self.disconnects > limits.max_disconnects.unwrap_or(0) as usize {
            let numbers: Vec<String> = self.disconnected.iter().map(u32::to_string).collect();
            self.faults.push(match numbers.len() {
                1 => format!("Player {} was disconnected.", numbers[0]),
                2..=8 => format!("Players {} were disconnected.", show::listed(&numbers)),
                count => format!("{count} players were disconnected."),
            });
        }
        let worst = highest(
            own.links
                .iter()
                .filter(|it| is_beyond(it, clean))
                .map(LinkReaction::amplification),
        );
        if let Some((worst, limit)) = worst
            .zip(limits.max_amplification)
            .filter(|(worst, limit)| worst > limit)
        {
            self.faults.push(format!(
                "The game sent {worst:.2} times its usual rate, and the limit is {limit}."
            ));
        }
        match (limits.max_wait_s, self.longest_wait_s) {
            (Some(limit), Some(wait)) if wait > limit => self.faults.push(format!("A reliable message waited {wait:.2} s, and the limit is {limit} s.")),
            (Some(_), None) => self.doubt(DoubtKind::Unchecked, "`max_wait_s` cannot be checked, since no reliable message could be read. It needs a transport that wiregrove knows."),
            (Some(limit), _) if self.behind_s > Some(limit) => self.doubt(DoubtKind::Unchecked, &format!("`max_wait_s` of {limit} cannot be checked, since no packet shows a wait inside the sender. Send less, or raise the limit for this network.")),
            _ => {}
        }
        let time_left = own.steps.map_or(0.0, |it| seconds(own.play.end - it.end));
        match (limits.max_recovery_s, self.recovered, self.recovery_s) {
            (Some(limit), _, Some(time)) if time > limit => self.faults.push(format!("Recovery took {time:.2} s, and the limit is {limit} s.")),
            (Some(limit), Some(false), _) if time_left > limit => self.faults.push(format!("It had not recovered {time_left:.1} s after the fault, and the limit is {limit} s.")),
            (Some(_), Some(false), _) => self.doubt(DoubtKind::Unchecked, "The playtest ended before the game had recovered, and before `max_recovery_s` was up. Let it play for longer."),
            _ => {}
        }
    }
}

/// "10% loss for 8 s".
fn conditions(schedule: &crate::relay::Schedule) -> String {
    match (&schedule.start[..], &schedule.steps[..]) {
        (_, [step]) => {
            step.change.words()
                + &step.length.map_or(String::new(), |it| {
                    format!(" for {} s", show::brief(seconds(it)))
                })
        }
        ([only], []) if only.settings.is_empty() => only
            .preset
            .map_or_else(|| schedule.words(), |it| it.figures()),
        _ => schedule.words(),
    }
}
