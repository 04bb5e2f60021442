//! The limits of a comparison, and how two runs fare under them.

use serde::Serialize;

use super::difference::Difference;
use super::likeness::unlikeness;
use super::messages::MessageChange;
use super::run::ComparedRun;
use crate::analysis::{Doubt, DoubtKind};
use crate::base::show;
use crate::game::Role;
use crate::metrics::Direction;
use crate::rules::Severity;
use crate::tools::change_percent;

/// By how many percent a host's busiest second may rise, unless the user says. Peaks vary far more than means.
pub(crate) const USUAL_PEAK_INCREASE: f64 = 100.0;
/// A limit on every message leaves out those that grow by less than this share of their direction, since a rare
/// message's rate is chance.
const LEAST_MESSAGE_SHARE: f64 = 0.01;

/// What a comparison allows. Increases are in percent.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Tolerance {
    pub max_increase: Option<f64>,
    pub max_peak_increase: f64,
    pub max_packet_increase: Option<f64>,
    pub max_message_increases: Vec<MessageLimit>,
    /// The least severity of a new finding that fails.
    pub fail_on: Severity,
}

/// By how many percent a type of message may grow.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct MessageLimit {
    /// `None` for every type.
    pub name: Option<String>,
    pub percent: f64,
}

/// Each way in which the new run passes a limit, and each reason why that cannot be told.
#[derive(Default)]
pub(super) struct Gate {
    pub failures: Vec<String>,
    pub doubts: Vec<Doubt>,
}

/// A saved report's figures are rounded, which must not count as an increase.
pub(super) fn rise(before: f64, after: f64) -> Option<f64> {
    change_percent(before, after).map(|change| (change * 1000.0).round() / 1000.0 + 0.0)
}

/// A sentence, if it rose by more than `most` percent.
fn excess(what: &str, [before, after]: [f64; 2], unit: &str, most: f64) -> Option<String> {
    let rise = rise(before, after).filter(|&rise| rise > most)?;
    let [rise, most] = [rise, most].map(|percent| show::change(Some(percent)));
    let [before, after] = [before, after].map(show::decimal);
    Some(format!(
        "{what} went from {before} to {after} {unit}: {rise}, against at most {most}."
    ))
}

impl Gate {
    /// `totals` are the runs' means. With `is_recast`, their hosts cannot be paired.
    pub(super) fn hold(
        runs: &[ComparedRun; 2],
        totals: [f64; 2],
        is_recast: bool,
        messages: &[MessageChange],
        added: &[Difference],
        limits: &Tolerance,
    ) -> Self {
        let mut gate = Self::default();
        gate.hold_means(runs, totals, is_recast, limits);
        for limit in &limits.max_message_increases {
            gate.hold_messages(messages, limit);
        }
        gate.hold_like_against_like(runs, totals, limits);
        if let Some(most) = limits.max_increase.filter(|_| gate.failures.is_empty()) {
            gate.hold_other_streams(runs, totals, most);
        }
        if !is_recast {
            gate.hold_peaks(runs, limits.max_peak_increase);
        }
        for it in added.iter().filter(|it| it.severity >= limits.fail_on) {
            let severity = it.severity.name();
            gate.failures
                .push(format!("A new {severity}, {}. {}", it.rule, it.message));
        }
        gate
    }

    fn hold_means(
        &mut self,
        runs: &[ComparedRun; 2],
        totals: [f64; 2],
        is_recast: bool,
        limits: &Tolerance,
    ) {
        let plays = runs.each_ref().map(ComparedRun::play);
        if let Some(most) = limits.max_increase {
            let means = [
                ("Game and voice in total", totals),
                (
                    "The mean player's upload",
                    plays.map(|it| it.player_out_kbit_s),
                ),
                (
                    "The mean player's download",
                    plays.map(|it| it.player_in_kbit_s),
                ),
            ];
            let held = means.into_iter().take(if is_recast { 1 } else { 3 });
            self.failures
                .extend(held.filter_map(|(what, both)| excess(what, both, "kbit/s", most)));
        }
        if let Some(most) = limits.max_packet_increase {
            let rates = [0, 1].map(|run| plays[run].pkt_s * totals[run] / plays[run].kbit_s);
            self.failures
                .extend(excess("The packet rate in total", rates, "pkt/s", most));
            for direction in Direction::BOTH.into_iter().filter(|_| !is_recast) {
                let what = format!("The packet rate of the mean player's {}", direction.noun());
                let rates = runs.each_ref().map(|run| run.player_pkt_s(direction));
                self.failures.extend(excess(&what, rates, "pkt/s", most));
            }
        }
    }

    fn hold_messages(&mut self, messages: &[MessageChange], limit: &MessageLimit) {
        let is_meant = |it: &&MessageChange| match &limit.name {
            Some(name) => it.name.eq_ignore_ascii_case(name),
            None => !it.name.starts_with('('),
        };
        let mut meant = messages.iter().filter(is_meant).peekable();
        if meant.peek().is_none() {
            let name = limit
                .name
                .as_ref()
                .map_or("types of message".to_owned(), |it| format!("message {it}"));
            let message = format!(
                "The two runs do not both show the {name}. `wiregrove messages` lists the names."
            );
            self.doubts.push(Doubt::new(DoubtKind::Unmatched, &message));
        }
        let mut is_hidden = false;
        for it in meant {
            let beside = || {
                messages
                    .iter()
                    .filter(|other| other.direction == it.direction)
            };
            let whole: f64 = beside().map(|other| other.before_kbit_s).sum();
            let noise = if limit.name.is_some() {
                0.0
            } else {
                LEAST_MESSAGE_SHARE * whole
            };
            let allowed =
                (it.before_kbit_s * (1.0 + limit.percent / 100.0)).max(it.before_kbit_s + noise);
            let what = format!("{} {}", it.name, it.direction);
            if it.after_kbit_s > allowed {
                let new = || {
                    format!(
                        "{what} is new, at {} kbit/s.",
                        show::decimal(it.after_kbit_s)
                    )
                };
                let rates = [it.before_kbit_s, it.after_kbit_s];
                self.failures.extend(match it.before_kbit_s > 0.0 {
                    true => excess(&what, rates, "kbit/s", limit.percent),
                    false => Some(new()),
                });
            }
            let unread = beside().find(|other| other.name == "(unknown)");
            let more_unread = unread.map_or(0.0, |it| it.after_kbit_s - it.before_kbit_s);
            is_hidden |= more_unread > LEAST_MESSAGE_SHARE * whole
                && it.after_kbit_s + more_unread > allowed;
        }
        if is_hidden {
            let message = "The new run has more bytes whose type cannot be read, which could break the limit on a message. \
                           Capture it as the baseline was, with the same profile and keys.";
            self.doubts.push(Doubt::new(DoubtKind::Unchecked, message));
        }
    }

    /// Where one run idles more than the other, its means are lower for that alone. So their busy parts are held too.
    fn hold_like_against_like(
        &mut self,
        runs: &[ComparedRun; 2],
        totals: [f64; 2],
        limits: &Tolerance,
    ) {
        let of_means = limits.max_message_increases.iter().map(|it| it.percent);
        let of_means = of_means
            .chain(limits.max_increase)
            .chain(limits.max_packet_increase);
        let unlike = unlikeness([0, 1].map(|run| (runs[run].run, totals[run])));
        let Some((most, unlike)) = of_means.reduce(f64::min).zip(unlike) else {
            return;
        };
        let what = format!(
            "Game and voice in their busiest {} s",
            show::brief(unlike.seconds.round())
        );
        let grown = excess(&what, unlike.busy_kbit_s, "kbit/s", most);
        let (is_plain, has_failed) = (
            unlike.is_busy_time_alike && limits.max_increase.is_some(),
            !self.failures.is_empty(),
        );
        match grown {
            Some(failure) if has_failed || is_plain => return self.failures.push(failure),
            // One script took as long in both, so the difference is the build's.
            None if unlike.is_length_alike => return,
            None if has_failed && !unlike.is_baseline_emptier => return,
            _ => self.failures.clear(),
        }
        let emptier = if unlike.is_baseline_emptier {
            "baseline"
        } else {
            "new run"
        };
        let [before, after] = unlike.busy_kbit_s.map(show::decimal);
        let message = format!(
            "The {emptier} is quiet for more of its time, which lowers its means. {what} went from {before} to {after} kbit/s. \
             Play both alike, or cut both to the same part with --from and --to."
        );
        self.doubts
            .push(Doubt::new(DoubtKind::NotComparable, &message));
    }

    /// The streams that only a guess keeps out of the game may be what grew.
    fn hold_other_streams(&mut self, runs: &[ComparedRun; 2], totals: [f64; 2], most: f64) {
        let [Some(before), Some(after)] = runs.each_ref().map(|it| it.run.passed_over_kbit_s)
        else {
            return;
        };
        let what = "With the streams that were passed over, the total";
        if let Some(grown) = excess(
            what,
            [totals[0] + before, totals[1] + after],
            "kbit/s",
            most,
        ) {
            let message =
                format!("{grown} The report's notes name them. Say which is the game with --game.");
            self.doubts.push(Doubt::new(DoubtKind::Ambiguous, &message));
        }
    }

    /// The busiest is held against the busiest, and so on down, since who joins first is chance.
    fn hold_peaks(&mut self, [old, new]: &[ComparedRun; 2], most: f64) {
        for role in [Role::Server, Role::Client] {
            for direction in Direction::BOTH {
                let pairs = std::iter::zip(old.peaks(role, direction), new.peaks(role, direction));
                for ((before, _), (after, host)) in pairs {
                    let (name, noun) = (show::inert(&host.name), direction.noun());
                    let what = format!("The busiest second of {name}'s {noun}");
                    self.failures
                        .extend(excess(&what, [before, after], "kbit/s", most));
                }
            }
        }
    }
}
