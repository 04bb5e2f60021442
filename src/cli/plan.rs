//! The `plan` command.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::ExitStatus;
use super::common::ScopeArgs;
use super::gate::FailOnArgs;
use super::output::{OutputArgs, with_progress_bar};
use crate::base::show;
use crate::planning::{self, PlanConstraints, USUAL_MAX_DELAY_MS, whatif};
use crate::render::Block;
use crate::tools::{self};

/// The arguments of `plan`.
#[derive(Args)]
#[command(
    after_help = "Example:\n  wiregrove plan match.pcapng --player-down 49 --max-delay-ms 35"
)]
pub(super) struct PlanArgs {
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,
    /// The most delay that the fixes may add to any link
    #[arg(long, value_name = "MS", default_value_t = USUAL_MAX_DELAY_MS, value_parser = delay)]
    max_delay_ms: f64,
    /// Rule out a kind of fix. Can be repeated, or be a list with commas
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    without: Vec<planning::FixKind>,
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
    pub(super) fn run(self) -> Result<ExitStatus> {
        let fail_on = self.gate.terms(&self.scope).least_failing();
        let analysis = self.scope.analyse(&self.captures)?;
        let answer = with_progress_bar(|progress| {
            let question = planning::plan(
                &analysis,
                PlanConstraints {
                    max_delay_ms: self.max_delay_ms,
                    fail_on,
                    without: self.without.clone(),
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
