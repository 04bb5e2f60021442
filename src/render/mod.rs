//! A result as a list of blocks, which the terminal, the HTML page and the window each draw their own way.

mod chart;
mod html;
mod markdown;
pub(crate) mod palette;
mod svg;
mod text;
pub(crate) mod topology;

pub use chart::{Chart, Series, Tint, tick_label, tick_places, tick_step, ticks};
pub use html::html;
pub use markdown::markdown;
pub use text::text;

use crate::analysis::Verdict;
use crate::base::show;
use crate::game::{HostColour, HostId};
use crate::payloads::byte_map::Offset;
use crate::render::topology::Topology;
use crate::rules::Severity;

/// One part of a page. Nothing in it is markup.
#[derive(Clone)]
pub enum Block {
    /// With `None`, a headline that is no verdict.
    Headline(Option<Verdict>, String),
    /// Why the verdict cannot be a pass, and what to do next.
    Doubt(String),
    Heading(String),
    Paragraph(String),
    /// A few sentences, each under a label.
    Lines(Vec<(&'static str, String)>),
    /// Small print.
    Remark(String),
    Table(Table),
    Entry(WarningEntry),
    Bytes(Vec<Offset>),
    /// These three are left out of text.
    PageBreak,
    Charts(Vec<Chart>),
    /// With each node's name and address.
    Topology(Topology, Vec<[String; 2]>),
}

/// All that a command prints or a tab shows.
pub type Page = Vec<Block>;

/// A warning as a report tells it.
#[derive(Clone)]
pub struct WarningEntry {
    pub severity: Severity,
    pub title: String,
    pub rule: String,
    pub saving: Option<String>,
    pub message: String,
    pub evidence: String,
    pub advice: String,
}

/// One value in a table. NaN stands for what cannot be measured.
#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    Text(String),
    /// Text whose start matters most, and which may wrap.
    Sentence(String),
    Host(HostId, HostColour, String),
    /// Text from a payload, and what an export holds in its place.
    Private(String, String),
    Count(Option<u64>),
    /// With so many decimal places.
    Figure(f64, usize),
    Percent(f64),
    /// In percent, with its sign.
    Change(Option<f64>),
    /// A share of a budget.
    Load(Option<f64>),
    /// A part of a whole, which the window draws as a bar.
    Share(f64),
    /// A word for how something stands against its budget.
    Judged(Verdict, &'static str),
    /// Figures in words, such as "310.2 to 175.0".
    Figures(String),
}

impl Cell {
    pub fn text(text: impl ToString) -> Self {
        Self::Text(text.to_string())
    }

    pub fn decimal(value: impl Into<Option<f64>>) -> Self {
        Self::Figure(value.into().unwrap_or(f64::NAN), 1)
    }

    pub fn count(count: impl TryInto<u64>) -> Self {
        Self::Count(count.try_into().ok())
    }

    pub fn is_text(&self) -> bool {
        matches!(
            self,
            Self::Text(_)
                | Self::Sentence(_)
                | Self::Host(..)
                | Self::Private(..)
                | Self::Judged(..)
        )
    }

    /// Figures in words go by their first, and what cannot be measured comes lowest.
    pub fn sort_number(&self) -> f64 {
        let in_words = || {
            crate::base::units::parse_time(&self.to_string().split(' ').next()?.replace(',', ""))
        };
        self.number().or_else(in_words).unwrap_or(f64::MIN)
    }

    pub fn number(&self) -> Option<f64> {
        let number = match *self {
            Self::Sentence(_)
            | Self::Text(_)
            | Self::Host(..)
            | Self::Private(..)
            | Self::Judged(..)
            | Self::Figures(_) => None,
            Self::Count(count) => count.map(|count| count as f64),
            Self::Figure(value, _) | Self::Percent(value) => Some(value),
            Self::Change(percent) => percent,
            Self::Share(share) => Some(100.0 * share),
            Self::Load(share) => share.map(|share| 100.0 * share),
        };
        number.filter(|number| number.is_finite())
    }
}

impl std::fmt::Display for Cell {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&match *self {
            Self::Text(ref text)
            | Self::Sentence(ref text)
            | Self::Host(_, _, ref text)
            | Self::Private(ref text, _)
            | Self::Figures(ref text) => text.clone(),
            Self::Judged(_, word) => word.to_owned(),
            Self::Count(count) => show::count_if_known(count),
            Self::Figure(value, places) => show::fixed(value, places),
            Self::Percent(percent) => show::percent(percent / 100.0),
            Self::Change(percent) => show::change(percent),
            Self::Share(share) => show::percent(share),
            Self::Load(share) => show::percent(share.unwrap_or(f64::NAN)),
        })
    }
}

/// Headers, and rows of cells.
#[derive(Clone, Default)]
pub struct Table {
    /// A line break parts a name from its unit.
    pub headers: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
}

impl Table {
    pub fn new(headers: &[&str], rows: impl IntoIterator<Item = Vec<Cell>>) -> Self {
        Self {
            headers: headers.iter().map(|&header| header.to_owned()).collect(),
            rows: rows.into_iter().collect(),
        }
    }

    pub fn is_text(&self, column: usize) -> bool {
        self.rows.first().is_none_or(|row| row[column].is_text())
    }
}
