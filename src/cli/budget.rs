//! The `budget` command.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::common::{Needs, ScopeArgs};
use super::output::OutputArgs;
use crate::tools::worksheet::{Inputs, Worksheet};

/// The arguments of `budget`.
#[derive(Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "Example:\n  wiregrove budget --link 226 --reserve 30 --players 8 match.pcapng"
)]
pub(super) struct BudgetArgs {
    /// A capture to hold against the worksheet
    #[arg(value_name = "CAPTURE")]
    captures: Vec<PathBuf>,
    /// The host's uplink
    #[arg(long, value_name = "KBIT")]
    link: f64,
    /// Kept free, as for voice
    #[arg(long, value_name = "KBIT", default_value_t = 0.0)]
    reserve: f64,
    /// The host included
    #[arg(long, value_name = "N")]
    players: u32,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    scope: ScopeArgs,
}

impl BudgetArgs {
    pub(super) fn run(self) -> Result<()> {
        let analysis = (!self.captures.is_empty())
            .then(|| self.scope.needing(Needs::Bytes).analyse(&self.captures))
            .transpose()?;
        let sheet = Worksheet::new(
            Inputs {
                link: self.link,
                reserve: self.reserve,
                players: self.players,
            },
            analysis.as_deref(),
        )?;
        self.output.deliver(
            "Budget",
            &crate::tools::worksheet::page::page(&sheet, analysis.as_deref()),
            &sheet,
        )
    }
}
