//! `wiregrove fields`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::common::{Needs, ScopeArgs, find_message};
use super::output::OutputArgs;
use crate::analysis::FieldRow;
use crate::fields::{Depth, row_of};
use crate::page::fields;
use crate::page::parts::push_table;
use crate::render::Block;

/// The arguments of `fields`.
#[derive(Args)]
#[command(after_help = "\
Examples:
  wiregrove fields match.pcapng --message snapshot
  wiregrove fields match.pcapng --schema game.proto")]
pub(super) struct FieldsArgs {
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,
    /// Only this type of message, by any part of its name
    #[arg(long, value_name = "TYPE")]
    message: Option<String>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    scope: ScopeArgs,
}

impl FieldsArgs {
    pub(super) fn run(self) -> Result<()> {
        /// In kbit/s. A type that costs less is in the JSON, and is shown when it is asked for.
        const LEAST_SHOWN: f64 = 0.05;
        let analysis = self.scope.needing(Needs::Bytes).analyse(&self.captures)?;
        analysis.require_game()?;
        let links: Vec<_> = analysis.game_links().collect();
        let (sample, mut types) = (
            analysis.sample_fields(&links, Depth::Full),
            analysis.message_types(&links),
        );
        let mut rows = analysis.field_rows(&sample, &types);
        analysis.capture().check_unchanged()?;
        if let Some(wanted) = &self.message {
            let known: Vec<String> = rows
                .iter()
                .map(|it| &it.message)
                .chain(types.iter().filter(|it| it.is_message).map(|it| &it.name))
                .cloned()
                .collect();
            let wanted = &find_message(wanted, known)?;
            rows.retain(|it| it.message.eq_ignore_ascii_case(wanted));
            types.retain(|it| it.name.eq_ignore_ascii_case(row_of(wanted)));
        }
        if !self.scope.include_private {
            rows.iter_mut().for_each(FieldRow::forget_private);
        }
        let mut page = Vec::new();
        for own in rows.chunk_by(|a, b| a.place.0 == b.place.0) {
            if page.is_empty()
                || self.message.is_some()
                || own.iter().map(|it| it.kbit_s).sum::<f64>() >= LEAST_SHOWN
            {
                page.push(Block::Heading(fields::heading(&sample, own)));
                push_table(&mut page, fields::table(own, false), own.len(), "field");
            }
        }
        if rows.is_empty() {
            page.push(Block::Paragraph(format!(
                "No field can be read here. {}",
                analysis
                    .why_unread(&links)
                    .unwrap_or("Nothing is claimed in packed bits or in noise.".to_owned())
            )));
        }
        page.extend(
            fields::remarks(&sample, &rows, &types)
                .into_iter()
                .map(Block::Remark),
        );
        self.output.deliver(
            "Fields",
            &page,
            &json!({ "total": analysis.total(), "fields": rows }),
        )
    }
}
