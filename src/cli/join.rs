//! The `join` command.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::common::{Needs, ScopeArgs};
use super::output::{OutputArgs, with_progress_bar};
use crate::tools::join;

/// The arguments of `join`.
#[derive(Args)]
#[command(after_help = "Example:\n  wiregrove join server.pcapng client.pcapng")]
pub(super) struct JoinArgs {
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
    pub(super) fn run(self) -> Result<()> {
        let first = self.scope.needing(Needs::Bytes).analyse(&[self.first])?;
        let second = self
            .scope
            .whole()
            .needing(Needs::Bytes)
            .analyse(&[self.second])?;
        let both = [&first, &second];
        let joined = with_progress_bar(|progress| join::join(both, self.same_clock, progress))?;
        self.output.deliver(
            "Both ends",
            &join::page::page(both, &joined),
            &join::page::json(both, &joined),
        )
    }
}
