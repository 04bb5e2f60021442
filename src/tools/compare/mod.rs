//! Two runs of a game: play against play, with their hosts paired by role and order.

mod difference;
mod gate;
mod likeness;
mod messages;
pub(crate) mod page;
mod run;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use self::difference::Difference;
use self::gate::{Gate, rise};
pub(crate) use self::gate::{MessageLimit, Tolerance, USUAL_PEAK_INCREASE};
pub(super) use self::messages::means as message_means;
pub(super) use self::run::ComparedRun;
use super::change_percent;
use crate::analysis::{Doubt, DoubtKind, Total, Verdict};
use crate::base::show;
use crate::metrics::Play;
use crate::metrics::series::Line;
use crate::report::schema::{JsonReport, TrafficRecord};
use crate::rules::RuleId;

/// The rates of a host or a link in one run.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Figures {
    pub kbit_s: f64,
    pub pkt_s: f64,
    /// Of the busiest link, as is the tick.
    pub peak_kbit_s: Option<f64>,
    pub mean_payload: f64,
    pub tick_hz: Option<f64>,
}

impl Figures {
    fn of(links: &[(TrafficRecord, Option<f64>)]) -> Self {
        let sum =
            |figure: fn(&TrafficRecord) -> f64| links.iter().map(|it| figure(&it.0)).sum::<f64>();
        let busiest = links
            .iter()
            .max_by_key(|(traffic, _)| traffic.payload_bytes);
        Self {
            kbit_s: sum(|it| it.kbit_s.unwrap_or(0.0)),
            pkt_s: sum(|it| it.pkt_s.unwrap_or(0.0)),
            peak_kbit_s: busiest.and_then(|(traffic, _)| traffic.peak_kbit_s),
            mean_payload: sum(|it| it.payload_bytes as f64) / sum(|it| it.packets as f64),
            tick_hz: busiest.and_then(|(_, tick_hz)| *tick_hz),
        }
    }
}

/// One host or link in both runs. A side is `None` where only the other run has it.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct ComparedRow {
    pub name: String,
    pub before: Option<Figures>,
    pub after: Option<Figures>,
    pub change_percent: Option<f64>,
}

/// One run's length, players, scope and doubts.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct RunSummary {
    pub name: String,
    pub play: Play,
    pub join: Option<UsualJoin>,
    pub from_s: Option<f64>,
    pub to_s: Option<f64>,
    pub filter: Option<String>,
    pub doubts: Vec<Doubt>,
}

/// The median of one run's joins.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct UsualJoin {
    pub joins: usize,
    pub seconds: f64,
    pub bytes: u64,
}

/// What changed between two runs, and the verdict on it.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Comparison {
    pub verdict: Verdict,
    /// Each way in which the new run passes a limit.
    pub failures: Vec<String>,
    pub doubts: Vec<Doubt>,
    pub limits: Option<Tolerance>,
    pub runs: [RunSummary; 2],
    /// False where a report from 0.1.0 has only whole links to compare.
    pub by_play: bool,
    pub names: [String; 2],
    pub players: [u32; 2],
    pub before: Total,
    pub after: Total,
    pub change_percent: Option<f64>,
    pub hosts: Vec<ComparedRow>,
    pub links: Vec<ComparedRow>,
    pub messages: Vec<messages::MessageChange>,
    pub fixed: Vec<Difference>,
    pub new: Vec<Difference>,
    /// Findings that are gone, but that the new run could not have shown.
    pub not_shown: Vec<Difference>,
    #[serde(skip)]
    pub curves: [Line; 2],
}

fn paired<K: Ord + Copy>([before, after]: [BTreeMap<K, (String, Figures)>; 2]) -> Vec<ComparedRow> {
    let pair = |key: K| {
        let (old, new) = (before.get(&key), after.get(&key));
        let change_percent = old
            .zip(new)
            .and_then(|(old, new)| change_percent(old.1.kbit_s, new.1.kbit_s));
        Some(ComparedRow {
            name: new.or(old)?.0.clone(),
            before: old.map(|it| it.1),
            after: new.map(|it| it.1),
            change_percent,
        })
    };
    let keys: BTreeSet<K> = before.keys().chain(after.keys()).copied().collect();
    keys.into_iter().filter_map(pair).collect()
}

impl Comparison {
    /// Without a tolerance nothing fails.
    pub(crate) fn new(before: &JsonReport, after: &JsonReport, limits: Option<Tolerance>) -> Self {
        let by_play = before.sessions.is_some() && after.sessions.is_some();
        let sides = [before, after].map(|run| ComparedRun::new(run, by_play));
        let [old, new] = &sides;
        let runs = sides.each_ref().map(ComparedRun::outline);
        // An older version may have told the hosts of the same links apart otherwise. Then only the total is comparable.
        let cast = |run: &JsonReport| run.hosts.iter().map(|it| it.role).collect::<Vec<_>>();
        let is_recast =
            !by_play && before.links.len() == after.links.len() && cast(before) != cast(after);
        let mut doubts = doubts(&runs, is_recast);
        let [old_kbit_s, new_kbit_s] = runs.each_ref().map(|it| {
            if is_recast {
                it.play.kbit_s
            } else {
                it.play.kbit_s_with_all()
            }
        });

        let spoiling = [
            DoubtKind::NotComparable,
            DoubtKind::NoGame,
            DoubtKind::Damaged,
        ];
        let is_unlike = doubts.iter().any(|doubt| spoiling.contains(&doubt.kind));
        let reason = |finding| {
            new.blind_spot(old, finding)
                .or(is_unlike.then_some("the runs are not alike"))
        };
        let gone = old.findings_beyond(new).into_iter().map(|finding| {
            Difference::new(finding, reason(finding), new.severity_of(old, finding))
        });
        let (not_shown, fixed) = gone.partition(|difference| difference.reason.is_some());
        let added: Vec<Difference> = new
            .findings_beyond(old)
            .into_iter()
            // An older baseline could not have had these.
            .filter(|it| {
                before.sessions.is_some() || !it.rule.parse().is_ok_and(RuleId::is_about_sessions)
            })
            .map(|finding| {
                Difference::new(
                    finding,
                    None,
                    old.severity_of(new, finding)
                        .filter(|&it| it != finding.severity),
                )
            })
            .collect();
        let messages = messages::changes(old.run, new.run, by_play);
        let totals = [old_kbit_s, new_kbit_s];
        let hold = |limits| Gate::hold(&sides, totals, is_recast, &messages, &added, limits);
        let gate = limits.as_ref().map(hold).unwrap_or_default();
        doubts.extend(gate.doubts.into_iter().filter(|_| !is_unlike));

        let [before, after] = runs.each_ref().map(|run| Total {
            kbit_s: run.play.kbit_s,
            pkt_s: run.play.pkt_s,
        });
        Self {
            messages,
            verdict: Verdict::of(!gate.failures.is_empty(), &doubts),
            failures: gate.failures,
            doubts,
            limits,
            by_play,
            names: runs.each_ref().map(|run| run.name.clone()),
            players: runs.each_ref().map(|run| run.play.players),
            change_percent: rise(old_kbit_s, new_kbit_s),
            runs,
            before,
            after,
            hosts: paired(sides.each_ref().map(ComparedRun::host_rows)),
            links: paired(sides.each_ref().map(ComparedRun::link_rows)),
            fixed,
            new: added,
            not_shown,
            curves: sides.each_ref().map(ComparedRun::curve),
        }
    }
}

fn doubts([before, after]: &[RunSummary; 2], is_recast: bool) -> Vec<Doubt> {
    let mut doubts = Vec::new();
    for run in [before, after] {
        doubts.extend(run.doubts.iter().map(|doubt| Doubt {
            kind: doubt.kind,
            message: format!("In {}: {}", run.name, doubt.message),
        }));
    }
    if doubts.iter().any(|doubt| doubt.kind == DoubtKind::NoGame) {
        return doubts;
    }
    let mut unlike = |message: String| {
        doubts.push(Doubt {
            kind: DoubtKind::NotComparable,
            message,
        })
    };
    // A run that ends before the other's range does was not cut, and the length of its play speaks for it.
    let differ =
        |a: Option<f64>, b: Option<f64>| (a.unwrap_or(0.0) - b.unwrap_or(0.0)).abs() > 1e-3;
    let cuts_less = |cut: &RunSummary, whole: &RunSummary| {
        cut.to_s
            .is_some_and(|end| whole.from_s.unwrap_or(0.0) + whole.play.seconds > end + 1.0)
    };
    let ends_differ = before
        .to_s
        .zip(after.to_s)
        .is_some_and(|(a, b)| differ(Some(a), Some(b)))
        || cuts_less(before, after)
        || cuts_less(after, before);
    if before.filter != after.filter || differ(before.from_s, after.from_s) || ends_differ {
        unlike("The runs have different filters or ranges. Leave out --filter, --from and --to to use the baseline's, or save the baseline again.".to_owned());
    }
    if before.play.players != after.play.players && !is_recast {
        let [before, after] = [before, after].map(|run| show::counted(run.play.players, "player"));
        unlike(format!(
            "The baseline has {before} at once, and the new run {after}. Run both with the same number."
        ));
    }
    if after.play.seconds * 2.0 < before.play.seconds {
        let [before, after] = [before, after].map(|run| show::brief(run.play.seconds));
        unlike(format!(
            "The new run has {after} s of play, against the baseline's {before}. Look for a crash, and run it again."
        ));
    }
    doubts
}
