//! Takes out of a picture the text that a report would leave out.

use std::collections::BTreeMap;

use egui::text::LayoutJob;
use egui::{Context, Id, Shape};

use crate::analysis::Analysis;
use crate::game::HostId;

/// It stands for a quote from a payload, and ends a name that a pane has shortened.
const ELLIPSIS: char = '…';
/// Of a shortened name. Fewer letters may be the end of any other word.
const SHORTEST_START: usize = 6;

/// The private cells that were drawn in one pass, each with its stand-in.
#[derive(Clone, Default)]
struct PrivateCells {
    pass: u64,
    cells: BTreeMap<String, String>,
}

/// Tells of a cell with payload text that is being drawn.
pub(super) fn note_private(ctx: &Context, text: &str, stand_in: &str) {
    let pass = ctx.cumulative_pass_nr();
    ctx.data_mut(|data| {
        let drawn = data.get_temp_mut_or_default::<PrivateCells>(Id::NULL);
        if std::mem::replace(&mut drawn.pass, pass) != pass {
            drawn.cells.clear();
        }
        drawn.cells.insert(text.to_owned(), stand_in.to_owned());
    });
}

/// Private texts, each with what takes its place.
#[derive(Default)]
pub(super) struct Redaction {
    /// Wherever they stand. The longest is first, since one host's name may be part of another's.
    phrases: Vec<(String, String)>,
    /// Only as a whole text.
    cells: BTreeMap<String, String>,
}

impl Redaction {
    pub(super) fn of(analysis: &Analysis, ctx: &Context) -> Self {
        let hosts = (analysis.game().hosts.iter().zip(HostId::counting()))
            .filter(|&(_, id)| !analysis.may_name(id))
            .map(|(host, _)| (host.name(), host.end.to_string()));
        let judgement = &analysis.judgement;
        let quotes = (judgement.findings.iter())
            .chain(judgement.ignored.iter().map(|(finding, _)| finding))
            .filter_map(|finding| finding.fault.quote.as_ref())
            .map(|quote| (format!("\"{quote}\""), format!("\"{ELLIPSIS}\"")));
        let mut phrases: Vec<_> = hosts.chain(quotes).collect();
        phrases.sort_by_key(|(private, _)| std::cmp::Reverse(private.len()));
        let drawn = ctx.data(|data| data.get_temp::<PrivateCells>(Id::NULL));
        Self {
            phrases,
            cells: drawn.unwrap_or_default().cells,
        }
    }

    fn public(&self, text: &str) -> String {
        let text = self.cells.get(text).map_or(text, String::as_str);
        let mut text = text.to_owned();
        for (private, public) in &self.phrases {
            text = text.replace(private, public);
            if text.contains(ELLIPSIS) {
                for (end, _) in private.char_indices().skip(SHORTEST_START) {
                    text = text.replace(&format!("{}{ELLIPSIS}", &private[..end]), public);
                }
            }
        }
        text
    }

    /// It goes by a text as it was written, since what was drawn may be wrapped or cut short within a name.
    pub(super) fn apply(&self, ctx: &Context, shape: &mut Shape) {
        match shape {
            Shape::Vec(shapes) => shapes.iter_mut().for_each(|it| self.apply(ctx, it)),
            Shape::Text(text) => {
                let old = &text.galley.job;
                let public = self.public(&old.text);
                if let Some(first) = old.sections.first().filter(|_| public != old.text) {
                    let job = LayoutJob {
                        wrap: old.wrap,
                        halign: old.halign,
                        ..LayoutJob::single_section(public, first.format.clone())
                    };
                    text.galley = ctx.fonts_mut(|fonts| fonts.layout_job(job));
                }
            }
            _ => {}
        }
    }
}
