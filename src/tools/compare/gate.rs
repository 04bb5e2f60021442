//! The limits of a comparison, and how two runs fare under them.

use serde::Serialize;

use super::difference::Difference;
use super::likeness::{Unlikeness, unlikeness};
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

const REMEDY: &str = "Play both alike, or cut both to the same part with --from and --to.";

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
            let noise = LEAST_MESSAGE_SHARE * beside().map(|it| it.before_kbit_s).sum::<f64>();
            let mut allowed = it.before_kbit_s * (1.0 + limit.percent / 100.0);
            if limit.name.is_none() {
                allowed = allowed.max(it.before_kbit_s + noise);
            }
            let unread = beside().find(|it| it.name == "(unknown)");
            let more_unread = unread.map_or(0.0, |it| it.after_kbit_s - it.before_kbit_s);
            // A capture that misses the join has other names for the same messages.
            let gone = beside().filter(|it| it.after_kbit_s == 0.0 && !it.name.starts_with('('));
            let new = beside().filter(|it| it.before_kbit_s == 0.0 && !it.name.starts_with('('));
            let [gone, new] = [
                gone.map(|it| it.before_kbit_s).sum::<f64>(),
                new.map(|it| it.after_kbit_s).sum(),
            ];
            let is_in_one_run = it.before_kbit_s == 0.0 || it.after_kbit_s == 0.0;
            let may_be_renamed = is_in_one_run && gone > noise && new + more_unread > noise;
            if may_be_renamed
                || more_unread.abs() > noise && it.after_kbit_s + more_unread.max(0.0) > allowed
            {
                is_hidden = true;
            } else if it.after_kbit_s > allowed {
                let what = format!("{} {}", it.name, it.direction);
                let grown = excess(
                    &what,
                    [it.before_kbit_s, it.after_kbit_s],
                    "kbit/s",
                    limit.percent,
                );
                let new = || {
                    format!(
                        "{what} is new, at {} kbit/s.",
                        show::decimal(it.after_kbit_s)
                    )
                };
                self.failures
                    .extend(grown.or_else(|| (it.before_kbit_s == 0.0).then(new)));
            }
        }
        if is_hidden {
            let message = "The runs' messages are not read alike: one has other names, or more bytes of no known type. \
                           Capture both whole and from before the join, with the same profile and keys.";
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
        let unlike = unlikeness(runs.each_ref().map(|it| (it.run, it.play().seconds)));
        let Some((most, unlike)) = of_means.reduce(f64::min).zip(unlike) else {
            return;
        };
        if unlike.is_fill_alike {
            return self.hold_levels(&unlike, totals, most);
        }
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
             {REMEDY}"
        );
        self.doubts
            .push(Doubt::new(DoubtKind::NotComparable, &message));
    }

    /// A longer run has more or less of the calm between its fights, which moves a mean and no level.
    fn hold_levels(&mut self, unlike: &Unlikeness, totals: [f64; 2], most: f64) {
        let has_grown = |[before, after]: [f64; 2]| rise(before, after) > Some(most);
        let disagree = match self.failures.is_empty() {
            true => has_grown(unlike.usual_kbit_s),
            false => {
                has_grown(totals)
                    && !has_grown(unlike.usual_kbit_s)
                    && !has_grown(unlike.top_kbit_s)
            }
        };
        if disagree {
            self.failures.clear();
            let [mean, usual] = [totals, unlike.usual_kbit_s]
                .map(|[before, after]| show::change(rise(before, after)));
            let message = format!(
                "The runs differ in length, which moves their means: the mean changed by {mean}, and the median second by {usual}. {REMEDY}"
            );
            self.doubts
                .push(Doubt::new(DoubtKind::NotComparable, &message));
        }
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
