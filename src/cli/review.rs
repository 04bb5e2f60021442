//! `plan`, `explain`, `phases`, `trend` and `join`.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use clap::Args;
use serde_json::json;

use super::ExitStatus;
use super::common::{FailOnArgs, OutputArgs, ScopeArgs, with_progress_bar};
use crate::page::{self, Block};
use crate::planning::{self, PlanConstraints, USUAL_MAX_DELAY_MS, whatif};
use crate::report::schema::JsonReport;
use crate::rules::Severity;
use crate::story::{self, Story};
use crate::tools::trend::Trend;
use crate::tools::{self, join};
use crate::units::wall::Moment;
use crate::units::{seconds, show};

/// The arguments of `plan`.
#[derive(Args)]
#[command(
    after_help = "Example:\n  wiregrove plan match.pcapng --player-down 49 --max-delay-ms 35"
)]
pub struct PlanArgs {
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,
    /// The most delay that the fixes may add to any link
    #[arg(long, value_name = "MS", default_value_t = USUAL_MAX_DELAY_MS, value_parser = delay)]
    max_delay_ms: f64,
    #[command(flatten)]
    gate: FailOnArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    scope: ScopeArgs,
}

fn delay(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|ms| (0.0..=10_000.0).contains(ms))
        .ok_or("write milliseconds from 0 to 10,000")
}

impl PlanArgs {
    pub fn run(self) -> Result<ExitStatus> {
        let fail_on = self.gate.terms(&self.scope).least_failing();
        let analysis = self.scope.analyse(&self.captures)?;
        let answer = with_progress_bar(|progress| {
            let question = planning::plan(
                &analysis,
                PlanConstraints {
                    max_delay_ms: self.max_delay_ms,
                    fail_on,
                },
                progress,
            )?;
            whatif::ask(&analysis, &question, progress)
        })?;
        let mut page = tools::whatif::page(&analysis, &answer, fail_on, None);
        if let Some(Block::Headline(_, headline)) = page
            .first_mut()
            .filter(|_| answer.steps.is_empty() && !answer.links.is_empty())
        {
            *headline = match analysis.judgement.worst() >= Some(fail_on) {
                true => format!(
                    "No fix helps within {} ms of delay",
                    show::brief(self.max_delay_ms)
                ),
                false => "There is nothing to fix".to_owned(),
            };
        }
        self.output.deliver(
            &analysis.capture().name,
            &page,
            &tools::whatif::json(&analysis, &answer, fail_on, None),
        )?;
        Ok(self.gate.status(answer.replayed.verdict(fail_on)))
    }
}

/// The arguments of `explain`.
#[derive(Args)]
#[command(
    after_help = "Examples:\n  wiregrove explain match.pcapng --at 1:09\n  wiregrove explain match.pcapng --at 14:14:30"
)]
pub struct ExplainArgs {
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,
    /// Seconds from the first packet, m:ss, or a time of day
    #[arg(long, value_name = "TIME")]
    at: Moment,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    scope: ScopeArgs,
}

impl ExplainArgs {
    pub fn run(self) -> Result<()> {
        let analysis = self.scope.analyse(&self.captures)?;
        let capture = analysis.capture();
        let at = self
            .at
            .on(capture.wall_clock().as_ref(), capture.duration)
            .with_context(|| format!("{} has no times", capture.name))?;
        let explanation = story::explain(&analysis, &Story::of(&analysis), at)?;
        let change = |it: &story::RateChange| {
            let link = capture.link(it.link);
            json!({ "from": link.from, "to": link.to, "message_type": it.message_type, "before_kbit_s": it.before_kbit_s, "during_kbit_s": it.during_kbit_s })
        };
        let data = json!({ "time_s": seconds(at), "message": explanation.message, "changes": explanation.changes.iter().map(change).collect::<Vec<_>>() });
        self.output.deliver(
            &capture.name,
            &page::story::explanation(&analysis, &explanation),
            &data,
        )
    }
}

/// The arguments of `phases`.
#[derive(Args)]
#[command(after_help = "Example:\n  wiregrove phases match.pcapng --compare quiet busy")]
pub struct PhasesArgs {
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,
    /// Two phases or named ranges, to set side by side by message
    #[arg(long, num_args = 2, value_names = ["FIRST", "SECOND"], action = clap::ArgAction::Set)]
    compare: Vec<String>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    scope: ScopeArgs,
}

impl PhasesArgs {
    pub fn run(self) -> Result<()> {
        let analysis = self.scope.analyse(&self.captures)?;
        analysis.require_game()?;
        let (story, name) = (Story::of(&analysis), &analysis.capture().name);
        let [first, second] = &self.compare[..] else {
            let phases: Vec<_> = story
                .phases
                .iter()
                .map(crate::report::schema::phase)
                .collect();
            return self.output.deliver(
                name,
                &page::story::phases(&story),
                &json!({ "phases": phases }),
            );
        };
        let stretches = story.stretches(&analysis);
        let find = |wanted: &String| {
            let found = stretches
                .iter()
                .find(|(name, _)| name == wanted)
                .or(stretches
                    .iter()
                    .find(|(name, _)| name.eq_ignore_ascii_case(wanted)));
            let known: Vec<&str> = stretches.iter().map(|(name, _)| name.as_str()).collect();
            found.ok_or_else(|| {
                anyhow!(
                    "there is no phase or range `{wanted}`. Choose from {}",
                    known.join(", ")
                )
            })
        };
        let (first, second) = (find(first)?, find(second)?);
        let changes = page::story::type_changes(&analysis, [first.1, second.1]);
        self.output.deliver(
            name,
            &page::story::comparison([&first.0, &second.0], &changes),
            &json!({ "message_types": changes }),
        )
    }
}

/// The arguments of `trend`.
#[derive(Args)]
#[command(after_help = "Example:\n  wiregrove trend reports -o trend.html")]
pub struct TrendArgs {
    /// Saved JSON reports, folders of them, or captures
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    scope: ScopeArgs,
}

impl TrendArgs {
    pub fn run(self) -> Result<()> {
        let files = tools::trend::files_in(&self.runs)?;
        self.output.protect(&files)?;
        let trend = Trend::of_files(&files, |capture| {
            Ok(JsonReport::of(
                &self.scope.analyse_sources(&[capture])?,
                Severity::Error,
            ))
        })?;
        self.output.deliver(
            "Trend",
            &tools::trend::page::page(&trend),
            &tools::trend::page::json(&trend),
        )
    }
}

/// The arguments of `join`.
#[derive(Args)]
#[command(after_help = "Example:\n  wiregrove join server.pcapng client.pcapng")]
pub struct JoinArgs {
    /// A capture from one end. Names, addresses, the range and the filter go by this one
    #[arg(value_name = "CAPTURE")]
    first: PathBuf,
    /// A capture of the same match from the other end
    #[arg(value_name = "CAPTURE")]
    second: PathBuf,
    /// Both were taken by one clock, so that each direction gets its true delay
    #[arg(long)]
    same_clock: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    scope: ScopeArgs,
}

impl JoinArgs {
    pub fn run(self) -> Result<()> {
        let first = self.scope.analyse(&[self.first])?;
        let second = self.scope.whole().analyse(&[self.second])?;
        let both = [&first, &second];
        let joined = with_progress_bar(|progress| join::join(both, self.same_clock, progress))?;
        self.output.deliver(
            "Both ends",
            &join::page::page(both, &joined),
            &join::page::json(both, &joined),
        )
    }
}
