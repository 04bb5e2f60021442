//! Many nights' runs side by side, with their steps and their creep.

mod changes;
pub(crate) mod page;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use self::changes::{FEWEST_FOR_A_SPREAD, lower_median};
use super::compare::{self, ComparedRun};
use crate::analysis::{Doubt, DoubtKind, Heading, Verdict};
use crate::base::show;
use crate::formats::CaptureSource;
use crate::metrics::Direction;
use crate::report::saved::RunInput;
use crate::report::schema::JsonReport;

/// One run of a trend. Rates are in kbit/s.
pub(crate) struct TrendRun {
    pub name: String,
    pub start: Option<jiff::Timestamp>,
    /// All game and voice, and the same for each second that a player played.
    pub kbit_s: f64,
    pub per_player: f64,
    /// The two parts of that which a player sends and gets.
    pub by_direction: [f64; 2],
    /// Each player's mean, in joining order, by [`Direction`].
    pub players: Vec<[f64; 2]>,
    /// The busiest second of any player, and of any server.
    pub peaks: [Option<f64>; 2],
    /// For the mean link, by type and direction.
    pub messages: BTreeMap<(Heading, String), f64>,
    fields: Vec<crate::report::fields::FieldRecord>,
    /// Why it does not count toward the level.
    pub doubt: Option<&'static str>,
    /// The level that it was held against, for each player.
    pub level: f64,
}

/// A run that left the usual spread.
pub(crate) struct TrendStep {
    /// A position among the nights.
    pub night: usize,
    /// `None` for both together.
    pub direction: Option<Direction>,
    /// The level that it left, and its own rate.
    pub kbit_s: [f64; 2],
    pub change_percent: f64,
    /// The type that changed most in the same way, with its change for each player.
    pub message: Option<Culprit>,
    /// The next night was back at the old level.
    pub is_passing: bool,
}

/// The growth from the first run to the last that no step explains.
pub(crate) struct Creep {
    /// `None` for both together.
    pub direction: Option<Direction>,
    pub percent: f64,
    /// It is more than runs differ by chance.
    pub is_plain: bool,
    /// The type that grew most in the same way, with its change for each player.
    pub message: Option<Culprit>,
}

/// By how many percent a trend may grow.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct TrendLimits {
    pub max_creep: Option<f64>,
    pub max_step: Option<f64>,
}

/// Many runs in order, and how they changed.
pub(crate) struct Trend {
    pub nights: Vec<TrendRun>,
    /// The usual spread, as a share on each side of the level.
    pub band: f64,
    pub knows_spread: bool,
    /// One for each run that stepped out: in both directions together, or else in one.
    pub steps: Vec<TrendStep>,
    /// The largest that lasts, in either direction or both.
    largest_step_percent: f64,
    /// Of both directions together, and then of each. Empty where too few runs count.
    pub creeps: Vec<Creep>,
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
            .map(|((heading, name), kbit_s)| ((heading, show::inert(name)), kbit_s))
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
            by_direction: [play.player_out_kbit_s, play.player_in_kbit_s],
            players: players()
                .map(|host| {
                    Direction::BOTH.map(|way| host.traffic(way, true).kbit_s.unwrap_or(f64::NAN))
                })
                .collect(),
            peaks: [peak(true), peak(false)],
            messages,
            fields: run.fields.clone(),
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
        let sound: Vec<usize> = (0..nights.len())
            .filter(|&night| nights[night].doubt.is_none())
            .collect();
        let rates: Vec<f64> = sound
            .iter()
            .map(|&night| nights[night].per_player)
            .collect();
        let changes = changes::find(&rates);
        for (&night, &level) in sound.iter().zip(&changes.levels) {
            nights[night].level = level;
        }
        let runs: Vec<&TrendRun> = sound.iter().map(|&night| &nights[night]).collect();
        let directions = [None, Some(Direction::In), Some(Direction::Out)];
        let mut steps: Vec<TrendStep> = directions
            .into_iter()
            .flat_map(|it| steps(&runs, &sound, it))
            .collect();
        let lasting = steps.iter().filter(|it| !it.is_passing);
        let largest_step_percent = lasting.map(|it| it.change_percent).fold(0.0, f64::max);
        steps.sort_by_key(|it| it.night);
        steps.dedup_by_key(|it| it.night);
        Self {
            band: changes.band,
            knows_spread: sound.len() >= FEWEST_FOR_A_SPREAD,
            steps,
            largest_step_percent,
            creeps: directions
                .into_iter()
                .filter_map(|it| creep(&runs, it))
                .collect(),
            nights,
        }
    }

    /// `None` without a limit.
    pub(crate) fn judge(&self, limits: TrendLimits) -> Option<(Verdict, Vec<Doubt>)> {
        let is_above = |percent: f64, most: Option<f64>| most.is_some_and(|most| percent > most);
        let creeps = || {
            self.creeps
                .iter()
                .filter(|it| is_above(it.percent, limits.max_creep))
        };
        let fails =
            creeps().any(|it| it.is_plain) || is_above(self.largest_step_percent, limits.max_step);
        let is_noisy = creeps().next().filter(|_| !fails);
        let noisy = is_noisy.map(|_| "The creep is above the limit, but runs differ by as much from night to night. More runs will tell.".to_owned());
        let needed = if limits.max_creep.is_some() {
            FEWEST_FOR_A_SPREAD
        } else {
            2
        };
        let sound = self.nights.iter().filter(|it| it.doubt.is_none()).count();
        let too_few = (sound < needed)
            .then(|| format!("The limit needs {needed} runs that count, and there are {sound}."));
        let newest = self.nights.last().filter(|it| it.doubt.is_some());
        let newest = newest.map(|it| {
            format!(
                "The newest run, {}, is in doubt, so nothing is known of it.",
                it.name
            )
        });
        let doubts = too_few.into_iter().chain(newest).chain(noisy);
        let doubts: Vec<Doubt> = doubts
            .map(|it| Doubt::new(DoubtKind::NotComparable, &it))
            .collect();
        (limits != TrendLimits::default()).then(|| (Verdict::of(fails, &doubts), doubts))
    }
}

/// The type of message that makes up most of a change.
#[derive(Clone)]
pub(crate) struct Culprit {
    /// With its direction.
    pub name: String,
    pub kbit_s: f64,
    /// The one that makes up most of that.
    pub field: Option<String>,
}

/// A type of message with its direction, and by how many kbit/s it changed.
type MessageChanges = BTreeMap<(Heading, String), f64>;

/// Each player's rate in each run, and what it did. `None` unless all are above 0.
fn series(
    runs: &[&TrendRun],
    direction: Option<Direction>,
) -> Option<(Vec<f64>, changes::Changes)> {
    let rate =
        |run: &&TrendRun| direction.map_or(run.per_player, |way| run.by_direction[way as usize]);
    let rates = Some(runs.iter().map(rate).collect::<Vec<_>>());
    let rates = rates.filter(|rates| rates.iter().all(|&it| it > 0.0))?;
    let changes = changes::find(&rates);
    Some((rates, changes))
}

/// `nights` are the runs' positions among all.
fn steps(runs: &[&TrendRun], nights: &[usize], direction: Option<Direction>) -> Vec<TrendStep> {
    let Some((rates, changes)) = series(runs, direction) else {
        return Vec::new();
    };
    let step = |step: &changes::Step| {
        let (level, own) = (changes.levels[step.position], rates[step.position]);
        let messages = message_changes(runs, &step.before, &[step.position]);
        TrendStep {
            night: nights[step.position],
            direction,
            kbit_s: [level, own],
            change_percent: 100.0 * (own / level - 1.0),
            message: culprit(
                messages,
                direction,
                own - level,
                [
                    runs[step.before.last().copied().unwrap_or(0)],
                    runs[step.position],
                ],
            ),
            is_passing: step.is_passing,
        }
    };
    changes.steps.iter().map(step).collect()
}

fn creep(runs: &[&TrendRun], direction: Option<Direction>) -> Option<Creep> {
    let (rates, changes) = series(runs, direction)?;
    let share = changes.creep?;
    let mut grown = message_changes(runs, &[0], &[runs.len() - 1]);
    let mut stepped = 0.0;
    for step in changes.steps.iter().filter(|it| !it.is_passing) {
        stepped += rates[step.position] - rates[step.position - 1];
        for (name, change) in message_changes(runs, &[step.position - 1], &[step.position]) {
            *grown.entry(name).or_default() -= change;
        }
    }
    Some(Creep {
        direction,
        percent: 100.0 * share,
        is_plain: share.ln_1p().abs() > changes.band.ln_1p(),
        message: culprit(
            grown,
            direction,
            rates[runs.len() - 1] - rates[0] - stepped,
            [runs[0], runs[runs.len() - 1]],
        ),
    })
}

/// From the median of some runs to that of others. Empty unless both have types.
fn message_changes(runs: &[&TrendRun], before: &[usize], after: &[usize]) -> MessageChanges {
    let [before, after] = [before, after].map(|positions| {
        let all = positions.iter().map(|&it| &runs[it].messages);
        all.filter(|it| !it.is_empty()).collect::<Vec<_>>()
    });
    let names = before.last().zip(after.last()).into_iter();
    let names = names.flat_map(|(before, after)| before.keys().chain(after.keys()));
    let change = |name| {
        let usual = |runs: &[&MessageChanges]| {
            lower_median(runs.iter().map(|it| *it.get(name).unwrap_or(&0.0)))
        };
        usual(&after) - usual(&before)
    };
    names.map(|name| (name.clone(), change(name))).collect()
}

/// The type that makes up most of the change, if one makes up a fair part of it.
fn culprit(
    mut changes: MessageChanges,
    direction: Option<Direction>,
    change: f64,
    ends: [&TrendRun; 2],
) -> Option<Culprit> {
    const FAIR_PART: f64 = 0.25;
    changes.retain(|(heading, _), _| match direction {
        Some(Direction::Out) => *heading != Heading::ToPlayers,
        Some(Direction::In) => *heading != Heading::FromPlayers,
        None => true,
    });
    let most = changes
        .into_iter()
        .max_by(|a, b| (a.1 / change).total_cmp(&(b.1 / change)));
    let ((heading, name), own) = most.filter(|(_, own)| own / change >= FAIR_PART)?;
    let key = (heading, name.clone());
    let field = crate::report::fields::most_changed(
        heading,
        &name,
        ends.map(|run| {
            (
                &run.fields[..],
                run.messages.get(&key).copied().unwrap_or(0.0),
            )
        }),
    );
    Some(Culprit {
        name: format!("{name} {heading}"),
        kbit_s: own,
        field,
    })
}
