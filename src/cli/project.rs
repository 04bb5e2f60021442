//! The `project` command.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::common::{Needs, ScopeArgs};
use super::output::OutputArgs;
use crate::tools::projection::{self, GrowthModel, PlayerRates};

/// The arguments of `project`.
#[derive(Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "\
Examples:
  wiregrove project match.pcapng --growth quadratic --players 24
  wiregrove project two.pcapng four.pcapng eight.pcapng --concurrent 5000 --price 0.05"
)]
pub(super) struct ProjectArgs {
    /// One capture, or several at different player counts to fit the growth to
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,
    /// How traffic grows with players, if there is one capture. By default what it shows, or else both
    #[arg(long)]
    growth: Option<GrowthArg>,
    /// How many played in the match, for a capture at one of its players
    #[arg(long, value_name = "N")]
    match_players: Option<u32>,
    /// The match size to price. By default, that of the first capture
    #[arg(long, value_name = "N")]
    players: Option<u32>,
    /// Players online, on average over the month
    #[arg(long, value_name = "N", default_value_t = projection::ProjectionOptions::default().concurrent)]
    concurrent: f64,
    /// Of one GB sent, in dollars
    #[arg(long, default_value_t = projection::ProjectionOptions::default().price_per_gb)]
    price: f64,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    scope: ScopeArgs,
}

impl ProjectArgs {
    pub(super) fn run(self) -> Result<()> {
        let measured: Vec<PlayerRates> = self
            .captures
            .chunks(1)
            .map(|capture| {
                PlayerRates::of(
                    &self
                        .scope
                        .needing(Needs::Bytes)
                        .analyse(capture)?
                        .measurement,
                )
            })
            .collect::<Result<_>>()?;
        let plan = projection::ProjectionOptions {
            growth: self.growth.map(Into::into),
            match_players: self.match_players,
            players: self.players,
            concurrent: self.concurrent,
            price_per_gb: self.price,
        };
        let budget = self.scope.profile()?.policy.budget;
        let projection = projection::project(&measured, plan, budget)?;
        self.output.deliver(
            "Projection",
            &crate::tools::projection::page::page(&projection, budget),
            &projection,
        )
    }
}

/// The kinds of growth that `--growth` can name.
#[derive(Clone, Copy, ValueEnum)]
pub(super) enum GrowthArg {
    /// Each player's link stays as measured
    Linear,
    /// Snapshots describe every player
    Quadratic,
}

impl From<GrowthArg> for GrowthModel {
    fn from(assumed: GrowthArg) -> Self {
        match assumed {
            GrowthArg::Linear => Self::Linear,
            GrowthArg::Quadratic => Self::Quadratic,
        }
    }
}
