//! The `phases` command.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::Args;
use serde_json::json;

use super::common::{Needs, ScopeArgs};
use super::output::OutputArgs;
use crate::page;
use crate::story::Story;

/// The arguments of `phases`.
#[derive(Args)]
#[command(after_help = "Example:\n  wiregrove phases match.pcapng --compare quiet busy")]
pub(super) struct PhasesArgs {
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,
    /// Two phases or named ranges, to set side by side by message
    #[arg(long, num_args = 2, value_names = ["FIRST", "SECOND"], action = clap::ArgAction::Set)]
    compare: Vec<String>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    scope: ScopeArgs,
}

impl PhasesArgs {
    pub(super) fn run(self) -> Result<()> {
        let analysis = self
            .scope
            .needing(Needs::Health(crate::story::RULES_READ))
            .analyse(&self.captures)?;
        analysis.require_game()?;
        let (story, name) = (Story::of(&analysis), &analysis.capture().name);
        let [first, second] = &self.compare[..] else {
            let phases: Vec<_> = story
                .phases
                .iter()
                .map(crate::report::schema::phase)
                .collect();
            return self.output.deliver(
                name,
                &page::story::phases(&analysis, &story),
                &json!({ "phases": phases }),
            );
        };
        let stretches = story.stretches(&analysis);
        let find = |wanted: &String| {
            let found = stretches
                .iter()
                .find(|(name, _)| name == wanted)
                .or(stretches
                    .iter()
                    .find(|(name, _)| name.eq_ignore_ascii_case(wanted)));
            let known: Vec<&str> = stretches.iter().map(|(name, _)| name.as_str()).collect();
            found.ok_or_else(|| {
                anyhow!(
                    "there is no phase or range `{wanted}`. Choose from {}",
                    known.join(", ")
                )
            })
        };
        let (first, second) = (find(first)?, find(second)?);
        let changes = page::story::type_changes(&analysis, [first.1, second.1]);
        self.output.deliver(
            name,
            &page::story::comparison([&first.0, &second.0], &changes),
            &json!({ "message_types": changes }),
        )
    }
}
