//! `wiregrove report`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::ExitStatus;
use super::common::ScopeArgs;
use super::gate::FailOnArgs;
use super::output::{deliver, with_progress_bar};
use crate::analysis::Analysis;
use crate::report::{Report, ReportFormat};

/// The arguments of `report`.
#[derive(Args)]
#[command(after_help = "\
Examples:
  wiregrove report match.pcapng --profile xbox-minimum
  wiregrove report match.pcapng --from 60 --to 90 --filter 'host == \"Player 2\"'
  wiregrove report match.pcapng --fail-on warning --format junit -o wiregrove.xml
  wiregrove -report Results.txt match.cap")]
pub(super) struct ReportArgs {
    /// A capture, the parts of one, or - for standard input
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,
    #[command(flatten)]
    output: ReportOutput,
    #[command(flatten)]
    gate: FailOnArgs,
    #[command(flatten)]
    scope: ScopeArgs,
}

/// The flags that say where a report goes, in which format and under what label.
#[derive(Args)]
pub(super) struct ReportOutput {
    /// By default text, or what the file's name ends in
    #[arg(long)]
    pub format: Option<ReportFormat>,
    /// Write to this file
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// What a trend calls this run, such as a build number
    #[arg(long, value_name = "TEXT")]
    pub label: Option<String>,
    /// Every table and all evidence, in place of what fits in 70 lines
    #[arg(long)]
    pub full: bool,
}

impl ReportOutput {
    pub(super) fn deliver(&self, report: &mut Report) -> Result<()> {
        report.label = self.label.as_deref().map(crate::base::show::inert);
        report.is_full = self.full;
        let format = self
            .format
            .or(self.output.as_deref().and_then(ReportFormat::of_path))
            .unwrap_or(ReportFormat::Text);
        deliver(self.output.as_deref(), |out, is_styled| {
            report.write(format, is_styled, out)
        })
    }
}

pub(super) fn judge(analysis: &Analysis, scope: &ScopeArgs, gate: FailOnArgs) -> Result<Report> {
    with_progress_bar(|progress| Report::new(analysis, gate.terms(scope), progress))
}

impl ReportArgs {
    pub(super) fn run(self) -> Result<ExitStatus> {
        let analysis = self.scope.analyse(&self.captures)?;
        let mut report = judge(&analysis, &self.scope, self.gate)?;
        self.output.deliver(&mut report)?;
        let status = self.gate.status(report.verdict);
        // The process is about to end, which frees a large capture far faster than dropping it does.
        std::mem::forget((report, analysis));
        Ok(status)
    }
}
