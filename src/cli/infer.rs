//! `wiregrove infer`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use serde_json::json;

use super::common::{Needs, ScopeArgs};
use super::output::deliver;
use crate::base::show;
use crate::profile::protocols::ProtocolEntry;
use crate::profile::protocols_to_toml;
use crate::profile::schemas::layout_to_toml;
use crate::report::headers::{self, InferredHeader};
use crate::report::{self, json};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum InferFormat {
    Toml,
    Json,
}

/// The arguments of `infer`.
#[derive(Args)]
#[command(after_help = "\
Check the block against the game's code, then paste it into a profile:
  wiregrove infer match.pcapng -o game.toml
  wiregrove report match.pcapng --profile game.toml")]
pub(super) struct InferArgs {
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,
    /// By default TOML, or what the file's name ends in
    #[arg(long)]
    format: Option<InferFormat>,
    /// Write to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    scope: ScopeArgs,
}

impl InferArgs {
    pub(super) fn run(self) -> Result<()> {
        let analysis = self.scope.needing(Needs::Bytes).analyse(&self.captures)?;
        let headers = headers::inferred(&analysis);
        let sample = analysis.sample_fields(
            &analysis.game_links().collect::<Vec<_>>(),
            crate::fields::Depth::Pricing,
        );
        let mut layouts: Vec<_> = sample
            .types
            .iter()
            .filter_map(|it| it.layout_to_declare())
            .collect();
        // A layout goes by a name, whatever the direction.
        let names: Vec<String> = layouts.iter().map(|it| it.message.clone()).collect();
        layouts.retain(|it| names.iter().filter(|name| **name == it.message).count() == 1);
        layouts
            .iter_mut()
            .for_each(|it| it.message = it.message.trim_start_matches("inferred ").to_owned());
        let path = self.output.as_deref();
        let is_json = self.format.map_or(
            path.and_then(report::ReportFormat::of_path) == Some(report::ReportFormat::Json),
            |format| format == InferFormat::Json,
        );
        if let Some(path) = path.filter(|path| !is_json && path.is_file()) {
            let is_empty = path.metadata().is_ok_and(|file| file.len() == 0);
            anyhow::ensure!(
                is_empty,
                "{} exists, and may be a profile. Write to a new file, and paste the block from there",
                path.display()
            );
        }
        deliver(path, |out, _| {
            if !is_json {
                out.write_all(text(&headers).as_bytes())?;
                for layout in &layouts {
                    write!(
                        out,
                        "\n# Inferred from the values. Check it against the game's code, and name its fields.\n{}",
                        layout_to_toml(layout)?
                    )?;
                }
                return Ok(());
            }
            let protocols: Vec<_> = headers
                .iter()
                .map(|it| ProtocolEntry::from(&it.declaration))
                .collect();
            let evidence: Vec<_> = headers
                .iter()
                .map(|it| json!({ "name": it.declaration.name, "conversations": it.conversations, "agreeing": it.agreeing }))
                .collect();
            Ok(json::write(
                out,
                &json!({ "protocols": protocols, "evidence": evidence, "layouts": layouts }),
            )?)
        })
    }
}

fn text(headers: &[InferredHeader]) -> String {
    if headers.is_empty() {
        return "# No header was inferred: no link has a number that goes up by one with each datagram, or types of its own.\n".to_owned();
    }
    let block = |header: &InferredHeader| {
        let agreeing = show::count(header.agreeing);
        let all = show::counted(header.conversations, "conversation");
        let caution = if header.agreeing < header.conversations {
            "# It applies to the others too, where its gaps may not be loss.\n"
        } else {
            ""
        };
        let toml = protocols_to_toml(std::slice::from_ref(&header.declaration));
        format!(
            "# Inferred from {agreeing} of {all} on this port. Check it against the game's code.\n{caution}{toml}"
        )
    };
    headers.iter().map(block).collect::<Vec<_>>().join("\n")
}
