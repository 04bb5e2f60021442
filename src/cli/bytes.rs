//! The `bytes` command.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::common::{Needs, OutputArgs, ScopeArgs, no_such_message};
use crate::tools::byte_map::{ByteMap, typical_links};

/// The arguments of `bytes`.
#[derive(Args)]
#[command(after_help = "\
Maps the busiest game link between each two roles. Choose another with a filter:
  wiregrove bytes match.pcapng --filter 'host.dst == \"Player 2\"' --message snapshot")]
pub(super) struct BytesArgs {
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,
    /// Only this message type or channel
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
        let (mut page, mut maps, mut known) = (Vec::new(), Vec::new(), Vec::new());
        for link in typical_links(&analysis) {
            let kinds = analysis.message_names(link);
            let wanted = self.message.as_ref();
            let is_wanted = |name: &&String| wanted.is_some_and(|it| it.eq_ignore_ascii_case(name));
            let kind = kinds.iter().find(is_wanted).cloned();
            known.extend(kinds);
            if kind.is_some() || self.message.is_none() {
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
        if let Some(wanted) = self.message.filter(|_| maps.is_empty()) {
            return Err(no_such_message(&wanted, known));
        }
        self.output
            .deliver(&analysis.capture().name, &page, &json!({ "maps": maps }))
    }
}
