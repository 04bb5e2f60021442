//! Results as people and programs read them.

pub mod csv;
pub(crate) mod fields;
pub mod headers;
pub(crate) mod json;
pub(crate) mod junit;
pub mod page;
mod pictures;
mod relay;
pub(crate) mod saved;
pub(crate) mod schema;
pub(crate) mod sessions;

use std::io::Write;
use std::path::Path;

use anyhow::Result;

use crate::analysis::{Analysis, Doubt, Measurement, RangeSummary, Verdict};
use crate::base::progress::Progress;
use crate::base::show;
use crate::capture::Marker;
use crate::render::{html, markdown, text};
use crate::rules::Severity;
use crate::story::Story;

pub const DISCLAIMER: &str =
    "Profiles follow public guidance. A pass is not a platform's certification.";

/// A file format for the report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum ReportFormat {
    Text,
    Json,
    Csv,
    Html,
    Junit,
    #[value(alias = "md")]
    Markdown,
}

impl ReportFormat {
    pub const ALL: [Self; 6] = [
        Self::Html,
        Self::Text,
        Self::Markdown,
        Self::Json,
        Self::Csv,
        Self::Junit,
    ];

    pub fn name(self) -> &'static str {
        ["Text", "JSON", "CSV", "HTML", "JUnit XML", "Markdown"][self as usize]
    }

    pub fn extension(self) -> &'static str {
        ["txt", "json", "csv", "html", "xml", "md"][self as usize]
    }

    pub fn of_path(path: &Path) -> Option<Self> {
        let ending = path.extension()?.to_ascii_lowercase();
        Self::ALL
            .into_iter()
            .find(|format| ending == format.extension())
            .or((ending == "htm").then_some(Self::Html))
    }
}

/// How a report is to be judged and told.
#[derive(Clone, Copy, Debug)]
pub struct ReportOptions {
    /// The least severity that fails. With `None` errors fail the verdict, though not the command.
    pub fail_on: Option<Severity>,
    pub include_private: bool,
}

impl Default for ReportOptions {
    fn default() -> Self {
        Self {
            fail_on: Some(Severity::Error),
            include_private: false,
        }
    }
}

impl ReportOptions {
    pub fn least_failing(self) -> Severity {
        self.fail_on.unwrap_or(Severity::Error)
    }
}

/// An analysis with its verdict and its story, ready to be written in any format.
pub struct Report {
    pub analysis: Analysis,
    pub terms: ReportOptions,
    pub verdict: Verdict,
    pub doubts: Vec<Doubt>,
    /// Such as a build number. A trend names the run by it.
    pub label: Option<String>,
    /// Text and Markdown have every table, and not only what fits on a screen.
    pub is_full: bool,
    /// Those of the capture's file, unless the window has others.
    pub markers: Vec<Marker>,
    ranges: Vec<RangeSummary>,
    story: Story,
}

impl Report {
    pub fn new(analysis: &Analysis, terms: ReportOptions, progress: &Progress) -> Result<Self> {
        let ranges = analysis.named_ranges(progress)?;
        let analysis = &if terms.include_private {
            analysis.clone()
        } else {
            analysis.clone().without_private()
        };
        let story = Story::of(analysis);
        analysis.capture().check_unchanged()?;
        Ok(Self {
            analysis: analysis.clone(),
            label: None,
            is_full: false,
            markers: analysis.capture().markers(),
            story,
            terms,
            verdict: analysis.verdict(terms.least_failing()),
            doubts: analysis.doubts(terms.least_failing()),
            ranges,
        })
    }

    /// Text has colour codes only with `is_styled`.
    pub fn write(&self, format: ReportFormat, is_styled: bool, out: &mut dyn Write) -> Result<()> {
        match format {
            ReportFormat::Text => {
                out.write_all(text(&page::page(self, false)?, is_styled).as_bytes())?
            }
            ReportFormat::Markdown => {
                out.write_all(markdown(&page::page(self, false)?).as_bytes())?
            }
            ReportFormat::Html => out.write_all(
                html(&self.analysis.capture().name, &page::page(self, true)?).as_bytes(),
            )?,
            ReportFormat::Json => json::write(out, &schema::streamed(self))?,
            ReportFormat::Csv => csv::write_report(self, out)?,
            ReportFormat::Junit => junit::write(self, out)?,
        }
        Ok(())
    }

    /// What the figures are for.
    fn basis(&self) -> Vec<(&'static str, String)> {
        let analysis = &self.analysis;
        let mut basis = vec![
            ("profile", analysis.study.profile.description()),
            ("range", show::range(analysis.range)),
            (
                "bytes",
                crate::metrics::Layer::Ip.name().to_owned()
                    + if analysis.capture().as_captured {
                        ", as captured"
                    } else {
                        ""
                    },
            ),
        ];
        basis.extend(
            analysis
                .shown
                .as_ref()
                .map(|shown| ("filter", shown.filter.clone())),
        );
        basis
    }
}

/// What follows the verdict: the first doubt where that is the cause, and else the findings.
pub fn cause(analysis: &Analysis, verdict: Verdict, doubts: &[Doubt]) -> String {
    match (verdict, doubts) {
        (Verdict::Inconclusive, [first, ..]) => first.kind.summary().to_owned(),
        _ => tally(analysis),
    }
}

/// "1 error, 3 warnings".
pub fn tally(analysis: &Analysis) -> String {
    let part = |severity: Severity| match (severity, analysis.judgement.count(severity)) {
        (_, 0) => None,
        (Severity::Info, count) => Some(format!("{} info", show::count(count))),
        (_, count) => Some(show::counted(count, severity.name())),
    };
    match Severity::ALL
        .into_iter()
        .filter_map(part)
        .collect::<Vec<_>>()
        .join(", ")
    {
        tally if !tally.is_empty() => tally,
        _ if analysis.game_links().next().is_none() => "no game traffic to check".to_owned(),
        _ => "no findings".to_owned(),
    }
}

/// "1:18, 3 players, client-server, 11,574 packets", in parts.
pub fn outline(analysis: &Measurement) -> Vec<String> {
    let (capture, game) = (analysis.capture(), analysis.game());
    let players = game
        .cast()
        .filter(|&host| game.host(host).role.is_player())
        .count();
    let noun = if game.architecture == Some(crate::game::Architecture::ClientServer) {
        "client"
    } else {
        "player"
    };
    let cast = game.architecture.map(|_| show::counted(players, noun));
    let length = if capture.duration < 10 * crate::base::units::SECOND {
        show::duration(capture.duration)
    } else {
        show::clock(capture.duration, 0)
    };
    [
        capture.epoch.map(|_| length),
        cast,
        Some(show::counted(capture.frames, "packet")),
    ]
    .into_iter()
    .flatten()
    .collect()
}
