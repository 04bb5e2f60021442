//! Many nights' runs side by side, and the night that stepped out of the usual spread.

pub(crate) mod page;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::compare::{self, ComparedRun};
use crate::base::show;
use crate::formats::CaptureSource;
use crate::metrics::Direction;
use crate::report::saved::RunInput;
use crate::report::schema::JsonReport;

/// A night steps out when it is so many deviations from the level before it, and at least this share.
const DEVIATIONS: f64 = 4.0;
const LEAST_BAND: f64 = 0.03;
/// With fewer runs there is no telling the spread, and this share stands in.
const FEWEST_FOR_A_SPREAD: usize = 4;
const ASSUMED_BAND: f64 = 0.05;
/// The level is that of so many nights before.
const REMEMBERED: usize = 7;

/// One run of a trend. Rates are in kbit/s.
pub(crate) struct TrendRun {
    pub name: String,
    pub start: Option<jiff::Timestamp>,
    /// All game and voice, and the same for each second that a player played.
    pub kbit_s: f64,
    pub per_player: f64,
    /// Each player's mean, in joining order, by [`Direction`].
    pub players: Vec<[f64; 2]>,
    /// The busiest second of any player, and of any server.
    pub peaks: [Option<f64>; 2],
    /// For the mean link, by type and direction.
    pub messages: BTreeMap<String, f64>,
    /// Why it does not count toward the level.
    pub doubt: Option<&'static str>,
    /// The level that it was held against, for each player.
    pub level: f64,
}

/// A run that left the usual spread.
pub(crate) struct TrendStep {
    /// A position among the nights.
    pub night: usize,
    pub change_percent: f64,
    /// The type that changed most in the same way, with its change for each player.
    pub message: Option<(String, f64)>,
    /// The next night was back at the old level.
    pub is_passing: bool,
}

/// Many runs in order, and the steps among them.
pub(crate) struct Trend {
    pub nights: Vec<TrendRun>,
    /// The usual spread, as a share on each side of the level.
    pub band: f64,
    pub knows_spread: bool,
    pub steps: Vec<TrendStep>,
}

/// Each folder stands for the JSON files in it, by name.
pub(crate) fn files_in(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let entries = path
            .read_dir()
            .with_context(|| format!("cannot read {}", path.display()))?
            .flatten()
            .map(|entry| entry.path());
        let mut reports: Vec<PathBuf> = entries
            .filter(|file| {
                file.is_file()
                    && file
                        .extension()
                        .is_some_and(|it| it.eq_ignore_ascii_case("json"))
            })
            .collect();
        ensure!(
            !reports.is_empty(),
            "the folder {} holds no JSON report. Save one each night with `wiregrove report CAPTURE -o NAME.json`",
            path.display()
        );
        reports.sort();
        files.extend(reports);
    }
    Ok(files)
}

/// Of two in the middle it takes the lower, so that steps among few runs do not widen the spread.
fn lower_median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values
        .get(values.len().saturating_sub(1) / 2)
        .copied()
        .unwrap_or(0.0)
}

impl TrendRun {
    /// `by_play` is false where some run is from 0.1.0, which has figures only for whole links.
    fn of(file_name: String, run: &JsonReport, by_play: bool) -> Self {
        let players = || run.hosts.iter().filter(|host| host.role.is_player());

        let peak = |is_player: bool| {
            let hosts = run
                .hosts
                .iter()
                .filter(|host| host.role.is_player() == is_player);
            hosts
                .flat_map(|host| Direction::BOTH.map(|way| host.traffic(way, true).peak_kbit_s))
                .flatten()
                .reduce(f64::max)
        };
        let play = ComparedRun::new(run, by_play).play();
        let kbit_s = play.kbit_s;
        let means = compare::message_means(run, by_play).into_iter();
        let named = means.filter(|((_, name), _)| *name != "(unknown)");
        let messages = named
            .map(|((heading, name), kbit_s)| (format!("{} {heading}", show::inert(name)), kbit_s))
            .collect();
        Self {
            name: show::inert(run.label.as_ref().unwrap_or(&file_name)),
            start: run
                .capture
                .start
                .as_ref()
                .and_then(|start| start.parse().ok()),
            kbit_s,
            per_player: play.kbit_s_with_all() / f64::from(play.players.max(1)),
            players: players()
                .map(|host| {
                    Direction::BOTH.map(|way| host.traffic(way, true).kbit_s.unwrap_or(f64::NAN))
                })
                .collect(),
            peaks: [peak(true), peak(false)],
            messages,
            doubt: run
                .doubts
                .first()
                .map(|doubt| doubt.kind.summary())
                .or((kbit_s <= 0.0).then_some("no play")),
            level: f64::NAN,
        }
    }
}

impl Trend {
    /// `analyse` makes a run of a file that is a capture.
    pub(crate) fn of_files(
        paths: &[PathBuf],
        analyse: impl Fn(CaptureSource) -> Result<JsonReport>,
    ) -> Result<Self> {
        let read = |path: &PathBuf| {
            let source = CaptureSource::from_argument(path);
            let run = match RunInput::open(&source)? {
                RunInput::Saved(run) => *run,
                RunInput::Capture(capture) => analyse(capture)?,
            };
            Ok((source.name(), run))
        };
        let runs = files_in(paths)?
            .iter()
            .map(read)
            .collect::<Result<Vec<_>>>()?;
        let by_play = runs.iter().all(|(_, run)| run.sessions.is_some());
        let mut filters: BTreeMap<Option<&str>, usize> = BTreeMap::new();
        for (_, run) in &runs {
            *filters.entry(run.filter.as_deref()).or_default() += 1;
        }
        // In a tie, having no filter is what is usual.
        let usual_filter = filters
            .iter()
            .rev()
            .max_by_key(|(_, count)| **count)
            .and_then(|(filter, _)| *filter);
        let night = |(name, run): &(String, JsonReport)| {
            let mut night = TrendRun::of(name.clone(), run, by_play);
            let is_unlike = run.filter.as_deref() != usual_filter;
            night.doubt = night
                .doubt
                .or(is_unlike.then_some("its filter is not that of the other runs"));
            night
        };
        let mut nights: Vec<TrendRun> = runs.iter().map(night).collect();
        // Those with no start keep their order, before all others.
        nights.sort_by_key(|night| night.start);
        Ok(Self::of(nights))
    }

    fn of(mut nights: Vec<TrendRun>) -> Self {
        /// Turns the median distance between two draws into the deviation of one.
        const TO_DEVIATION: f64 = 1.048;
        let sound: Vec<usize> = (0..nights.len())
            .filter(|&night| nights[night].doubt.is_none())
            .collect();
        let distances = sound.windows(2).map(|pair| {
            (nights[pair[1]].per_player / nights[pair[0]].per_player)
                .ln()
                .abs()
        });
        let knows_spread = sound.len() >= FEWEST_FOR_A_SPREAD;
        let band = if knows_spread {
            (DEVIATIONS * TO_DEVIATION * lower_median(distances))
                .exp_m1()
                .max(LEAST_BAND)
        } else {
            ASSUMED_BAND
        };
        let is_out = |value: f64, level: f64| (value / level).ln().abs() > band.ln_1p();

        let (mut steps, mut usual): (Vec<TrendStep>, Vec<usize>) = (Vec::new(), Vec::new());
        for (position, &night) in sound.iter().enumerate() {
            let recent = &usual[usual.len().saturating_sub(REMEMBERED)..];
            let own = nights[night].per_player;
            let level = if recent.is_empty() {
                own
            } else {
                lower_median(recent.iter().map(|&earlier| nights[earlier].per_player))
            };
            nights[night].level = level;
            if is_out(own, level) {
                let is_passing = sound
                    .get(position + 1)
                    .is_some_and(|&next| !is_out(nights[next].per_player, level));
                steps.push(TrendStep {
                    night,
                    change_percent: 100.0 * (own / level - 1.0),
                    message: culprit(&nights, recent, night, own - level),
                    is_passing,
                });
                if is_passing {
                    continue;
                }
                usual.clear();
            }
            usual.push(night);
        }
        Self {
            nights,
            band,
            knows_spread,
            steps,
        }
    }
}

/// The type that makes up most of the change, if one makes up a fair part of it.
fn culprit(
    nights: &[TrendRun],
    before: &[usize],
    night: usize,
    change: f64,
) -> Option<(String, f64)> {
    const FAIR_PART: f64 = 0.25;
    let known: Vec<&TrendRun> = before
        .iter()
        .map(|&earlier| &nights[earlier])
        .filter(|earlier| !earlier.messages.is_empty())
        .collect();
    let rate = |night: &TrendRun, name: &String| night.messages.get(name).copied().unwrap_or(0.0);
    let names = nights[night]
        .messages
        .keys()
        .chain(known.last()?.messages.keys());
    let changes = names.map(|name| {
        (
            name.clone(),
            rate(&nights[night], name)
                - lower_median(known.iter().map(|earlier| rate(earlier, name))),
        )
    });
    let most = changes.max_by(|a, b| (a.1 / change).total_cmp(&(b.1 / change)));
    most.filter(|(_, own)| own / change >= FAIR_PART && !nights[night].messages.is_empty())
}
