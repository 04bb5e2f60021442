//! `wiregrove init`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};

use super::common::ScopeArgs;
use super::output::{deliver, tell};
use crate::rules::Severity;
use crate::tools::init::{self, USUAL_HEADROOM};

/// The arguments of `init`.
#[derive(Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "Example:\n  wiregrove init good.pcapng -o wiregrove.toml"
)]
pub(super) struct InitArgs {
    /// A run that went as it should, or the parts of one
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,
    /// Write the profile to this new file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// By how much a later run may be heavier or shorter
    #[arg(long, value_name = "PERCENT", default_value_t = USUAL_HEADROOM, value_parser = super::common::percent)]
    headroom: f64,
    /// By default toml, or what the file's name ends in
    #[arg(long)]
    format: Option<ProfileFormat>,
    #[command(flatten)]
    scope: ScopeArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum ProfileFormat {
    #[value(alias = "text")]
    Toml,
    Json,
}

impl InitArgs {
    pub(super) fn run(self) -> Result<()> {
        let path = self.output.as_deref();
        let is_json = match self.format {
            Some(format) => format == ProfileFormat::Json,
            None => path
                .and_then(|it| it.extension())
                .is_some_and(|it| it == "json"),
        };
        // A profile holds the user's own work.
        if let Some(path) = path.filter(|_| !is_json) {
            let is_taken = path.metadata().is_ok_and(|it| it.is_file() && it.len() > 0);
            ensure!(
                !is_taken,
                "{0} exists. To keep what it says, give it as `--profile {0}` and write to another name",
                path.display()
            );
        }
        let analysis = self.scope.analyse(&self.captures)?;
        let pinned = init::pin(&analysis, self.headroom)?;
        deliver(path, |out, _| match is_json {
            true => Ok(crate::report::json::write(out, &pinned.file)?),
            false => Ok(out.write_all(pinned.text.as_bytes())?),
        })?;
        if let Some(path) = path {
            tell(&format!(
                "Wrote {}. {}",
                path.display(),
                init::summary(&pinned.file)
            ));
        }
        let profile = analysis.study.profile.edited(|file| *file = pinned.file)?;
        let study = analysis.study.with_profile(profile.into());
        let run = study.measure(analysis.asked, analysis.shown.clone());
        let run = run.judged(&Default::default())?;
        if let Some(error) = run
            .judgement
            .groups
            .iter()
            .find(|it| it.severity == Severity::Error)
        {
            tell(&format!(
                "This run still fails it. {}. {}",
                error.rule.title, error.message
            ));
        }
        Ok(())
    }
}
