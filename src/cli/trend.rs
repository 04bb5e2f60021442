//! The `trend` command.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::ExitStatus;
use super::common::{ScopeArgs, percent};
use super::gate::status_of;
use super::output::OutputArgs;
use crate::report::schema::JsonReport;
use crate::rules::Severity;
use crate::tools::trend::{Trend, TrendLimits};
use crate::tools::{self};

/// The arguments of `trend`.
#[derive(Args)]
#[command(after_help = "Example:\n  wiregrove trend reports -o trend.html")]
pub(super) struct TrendArgs {
    /// Saved JSON reports, folders of them, or captures
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// Fail if each player's bandwidth, in all or in one direction, grew by more than this beside its steps
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    max_creep: Option<f64>,
    /// Fail if it rose by more than this in one step, and stayed there
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    max_step: Option<f64>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    scope: ScopeArgs,
}

impl TrendArgs {
    pub(super) fn run(self) -> Result<ExitStatus> {
        let files = tools::trend::files_in(&self.runs)?;
        self.output.protect(&files)?;
        let trend = Trend::of_files(&files, |capture| {
            Ok(JsonReport::of(
                &self.scope.analyse_sources(&[capture])?,
                Severity::Error,
            ))
        })?;
        let limits = TrendLimits {
            max_creep: self.max_creep,
            max_step: self.max_step,
        };
        self.output.deliver(
            "Trend",
            &tools::trend::page::page(&trend, limits),
            &tools::trend::page::json(&trend, limits),
        )?;
        Ok(trend
            .judge(limits)
            .map_or(0, |(verdict, _)| status_of(verdict)))
    }
}
