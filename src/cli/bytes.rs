//! The `bytes` command.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::common::{Needs, ScopeArgs, find_message};
use super::output::OutputArgs;
use crate::tools::byte_map::{ByteMap, typical_links};

/// The arguments of `bytes`.
#[derive(Args)]
#[command(after_help = "\
Maps the busiest game link between each two roles. Choose another with a filter:
  wiregrove bytes match.pcapng --filter 'host.dst == \"Player 2\"' --message snapshot")]
pub(super) struct BytesArgs {
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,
    /// Only this message type or channel, by any part of its name
    #[arg(long, value_name = "NAME")]
    message: Option<String>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    scope: ScopeArgs,
}

impl BytesArgs {
    pub(super) fn run(self) -> Result<()> {
        let analysis = self.scope.needing(Needs::Bytes).analyse(&self.captures)?;
        analysis.require_game()?;
        let links = typical_links(&analysis);
        let known = || {
            links
                .iter()
                .flat_map(|&it| analysis.message_names(it))
                .collect()
        };
        let kind = self
            .message
            .map(|it| find_message(&it, known()))
            .transpose()?;
        let (mut page, mut maps) = (Vec::new(), Vec::new());
        for link in links {
            if kind
                .as_ref()
                .is_none_or(|it| analysis.message_names(link).contains(it))
            {
                let name = analysis.game().link_name(link);
                let mut map = ByteMap::of(&analysis, link, kind.as_deref());
                if let Ok(map) = &mut map
                    && !self.scope.include_private
                {
                    map.forget_text();
                }
                page.extend(crate::tools::byte_map::page::page(&name, &map));
                maps.push(map.map_or_else(
                    |unreadable| json!({ "link": name, "not_measured": unreadable.reason() }),
                    |map| json!(map),
                ));
            }
        }
        analysis.capture().check_unchanged()?;
        self.output
            .deliver(&analysis.capture().name, &page, &json!({ "maps": maps }))
    }
}
