//! `wiregrove messages`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::common::{OutputArgs, ScopeArgs};
use crate::base::show;
use crate::page::parts::push_table;
use crate::page::{json_keys, tables};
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
        let analysis = self.scope.analyse(&self.captures)?;
        analysis.require_game()?;
        let links: Vec<_> = analysis.judged_links();
        let types = analysis.message_types(&links);
        let ranges = tables::messages_by_range(&analysis, &links);
        let keys = analysis.json_keys(&links, &types);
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
        if !types.iter().any(|it| it.is_message) {
            page.push(Block::Remark(
                "No type of message can be read here. Declare the game's header under [[protocols]] in a profile."
                    .to_owned(),
            ));
        }
        if !keys.is_empty() {
            page.push(Block::Heading("JSON keys".to_owned()));
            page.push(Block::Paragraph(json_keys::summary(&keys)));
            push_table(&mut page, json_keys::table(&keys), keys.len(), "key");
        }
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
