//! `wiregrove [CAPTURE]`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{Args, CommandFactory};

use crate::base::show;

/// The arguments that open the window.
#[derive(Args)]
pub(super) struct WindowArgs {
    /// A capture to open in the window, or the parts of one
    #[arg(value_name = "CAPTURE")]
    captures: Vec<PathBuf>,
    /// The profile to open it with
    #[arg(long, value_name = "NAME|FILE")]
    profile: Option<PathBuf>,
    /// A TLS key log (SSLKEYLOGFILE), to read inside TLS and QUIC. Can be repeated
    #[arg(long, value_name = "FILE")]
    keys: Vec<PathBuf>,
    /// Open the built-in sample
    #[arg(long, conflicts_with = "captures")]
    sample: bool,
    /// Open the built-in sample, and start the tutorial
    #[arg(long, conflicts_with = "captures")]
    tutorial: bool,
}

const WITHOUT_WINDOW: &str = "`wiregrove report CAPTURE` gives the same results without a window";

impl WindowArgs {
    pub(super) fn open(self) -> Result<()> {
        if let Some(word) = self
            .captures
            .first()
            .filter(|path| !path.exists() && path.extension().is_none() && path.as_os_str() != "-")
            .and_then(|path| path.to_str())
        {
            let command = super::Arguments::command();
            if let Some(nearest) = show::nearest(
                word,
                command
                    .get_subcommands()
                    .filter(|it| !it.is_hide_set())
                    .map(clap::Command::get_name),
            ) {
                bail!("there is no command or file `{word}`. Did you mean `{nearest}`?");
            }
        }
        self.run()
    }

    #[cfg(feature = "gui")]
    fn run(self) -> Result<()> {
        let profile = self
            .profile
            .as_deref()
            .map(crate::profile::Profile::find)
            .transpose()?;
        crate::transports::encrypted::Keys::read(&self.keys)?;
        let start = crate::gui::Start {
            key_logs: self.keys.clone(),
            captures: self.captures.clone(),
            profile,
            sample: self.sample,
            tutorial: self.tutorial,
        };
        crate::gui::run(start).map_err(|cause| {
            let missing = self
                .captures
                .iter()
                .find(|path| !path.exists())
                .map(|path| format!("There is also no file {}. ", path.display()));
            anyhow::anyhow!(
                "cannot open the window: {cause}. {}{WITHOUT_WINDOW}",
                missing.unwrap_or_default()
            )
        })?;
        // An export may still be running.
        crate::files::exit_without_drafts(0)
    }

    #[cfg(not(feature = "gui"))]
    fn run(self) -> Result<()> {
        bail!("this build has no window, and needs no display. {WITHOUT_WINDOW}")
    }
}
