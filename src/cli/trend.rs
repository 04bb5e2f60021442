//! The `trend` command.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::common::{OutputArgs, ScopeArgs};
use crate::report::schema::JsonReport;
use crate::rules::Severity;
use crate::tools::trend::Trend;
use crate::tools::{self};

/// The arguments of `trend`.
#[derive(Args)]
#[command(after_help = "Example:\n  wiregrove trend reports -o trend.html")]
pub(super) struct TrendArgs {
    /// Saved JSON reports, folders of them, or captures
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    scope: ScopeArgs,
}

impl TrendArgs {
    pub(super) fn run(self) -> Result<()> {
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
