//! The `explain` command.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use serde_json::json;

use super::common::{Needs, ScopeArgs};
use super::output::OutputArgs;
use crate::base::units::seconds;
use crate::base::wall::Moment;
use crate::page;
use crate::story::{self, Story};

/// The arguments of `explain`.
#[derive(Args)]
#[command(
    after_help = "Examples:\n  wiregrove explain match.pcapng --at 1:09\n  wiregrove explain match.pcapng --at 14:14:30"
)]
pub(super) struct ExplainArgs {
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,
    /// Seconds from the first packet, m:ss, or a time of day
    #[arg(long, value_name = "TIME")]
    at: Moment,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    scope: ScopeArgs,
}

impl ExplainArgs {
    pub(super) fn run(self) -> Result<()> {
        let analysis = self
            .scope
            .needing(Needs::Health(crate::story::RULES_READ))
            .analyse(&self.captures)?;
        let capture = analysis.capture();
        let at = self
            .at
            .on(capture.wall_clock().as_ref(), capture.duration)
            .with_context(|| format!("{} has no times", capture.name))?;
        let explanation = story::explain(&analysis, &Story::of(&analysis), at)?;
        let change = |it: &story::RateChange| {
            let link = capture.link(it.link);
            json!({ "from": link.from, "to": link.to, "message_type": it.message_type, "before_kbit_s": it.before_kbit_s, "during_kbit_s": it.during_kbit_s })
        };
        let data = json!({ "time_s": seconds(at), "message": explanation.message, "changes": explanation.changes.iter().map(change).collect::<Vec<_>>() });
        self.output.deliver(
            &capture.name,
            &page::story::explanation(&analysis, &explanation),
            &data,
        )
    }
}
