//! `wiregrove messages`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::common::{Needs, ScopeArgs};
use super::output::OutputArgs;
use crate::base::show;
use crate::page::parts::push_table;
use crate::page::tables;
use crate::render::Block;

/// The arguments of `messages`.
#[derive(Args)]
#[command(after_help = "\
Adds up all players. Choose one with a filter:
  wiregrove messages match.pcapng --filter 'host == \"Player 2\"'")]
pub(super) struct MessagesArgs {
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    scope: ScopeArgs,
}

impl MessagesArgs {
    pub(super) fn run(self) -> Result<()> {
        let analysis = self.scope.needing(Needs::Bytes).analyse(&self.captures)?;
        analysis.require_game()?;
        let links: Vec<_> = analysis.judged_links();
        let types = analysis.message_types(&links);
        let ranges = tables::messages_by_range(&analysis, &links);
        let keys = self
            .output
            .is_json()
            .then(|| analysis.json_keys(&links, &types));
        analysis.capture().check_unchanged()?;

        let mut layers: Vec<String> = links
            .iter()
            .map(|&link| analysis.capture().protocols(link).join(", "))
            .filter(|layers| !layers.is_empty())
            .collect();
        layers.sort_unstable();
        layers.dedup();
        let read_as = if layers.is_empty() {
            String::new()
        } else {
            format!(", read as {}", layers.join("; "))
        };
        let mut page = vec![Block::Heading(format!(
            "Messages on {}, {}{read_as}",
            show::counted(links.len(), "link"),
            show::range(analysis.range)
        ))];
        push_table(
            &mut page,
            tables::messages(&types, &ranges),
            types.len(),
            "type",
        );
        let has_types = types.iter().any(|it| it.is_message);
        let advice = "No type of message can be read here. Declare the game's header under [[protocols]] in a profile.";
        page.extend(
            analysis
                .why_unread(&links)
                .or((!has_types).then(|| advice.to_owned()))
                .map(Block::Remark),
        );
        let ranges: Vec<_> = ranges
            .iter()
            .map(|(name, types)| json!({ "name": name, "messages": types }))
            .collect();
        self.output.deliver(
            "Messages",
            &page,
            &json!({ "total": analysis.total(), "messages": types, "ranges": ranges, "json_keys": keys }),
        )
    }
}
