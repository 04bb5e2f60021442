//! `wiregrove report`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::ExitStatus;
use super::common::{Gate, ScopeArgs, deliver, with_progress_bar};
use crate::report::{self, Format};

#[derive(Args)]
#[command(after_help = "\
Examples:
  wiregrove report match.pcapng --profile xbox-minimum
  wiregrove report match.pcapng --from 60 --to 90 --filter 'host == \"Player 2\"'
  wiregrove report match.pcapng --fail-on warning --format junit -o wiregrove.xml
  wiregrove -report Results.txt match.cap")]
pub struct ReportArgs {
    /// A capture, the parts of one, or - for standard input
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,
    /// By default text, or what the file's name ends in
    #[arg(long)]
    format: Option<Format>,
    /// Write to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    gate: Gate,
    #[command(flatten)]
    scope: ScopeArgs,
}

impl ReportArgs {
    pub fn run(self) -> Result<ExitStatus> {
        let format = self
            .format
            .or(self.output.as_deref().and_then(Format::of_path))
            .unwrap_or(Format::Text);
        let analysis = self.scope.analyse(&self.captures)?;
        let report = with_progress_bar(|progress| {
            report::Report::new(&analysis, self.gate.terms(&self.scope), progress)
        })?;
        deliver(self.output.as_deref(), |out, is_styled| {
            report.write(format, is_styled, out)
        })?;

        // The process is about to end, which frees a large capture far faster than dropping it does.
        std::mem::forget(analysis);
        Ok(self.gate.status(report.verdict))
    }
}
