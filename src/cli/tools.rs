//! `budget`, `bytes`, `compare` and `project`.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::{Args, ValueEnum};
use serde_json::json;

use super::ExitStatus;
use super::common::{FailOnArgs, OutputArgs, ScopeArgs};
use crate::formats::CaptureSource;
use crate::report::saved::RunInput;
use crate::report::schema::JsonReport;
use crate::tools::byte_map::{ByteMap, typical_links};
use crate::tools::compare::{Comparison, Tolerance, USUAL_PEAK_INCREASE};
use crate::tools::projection::{self, GrowthModel, PlayerRates};
use crate::tools::worksheet::{Inputs, Worksheet};
use crate::units::show;

/// The arguments of `budget`.
#[derive(Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "Example:\n  wiregrove budget --link 226 --reserve 30 --players 8 match.pcapng"
)]
pub struct BudgetArgs {
    /// A capture to hold against the worksheet
    #[arg(value_name = "CAPTURE")]
    captures: Vec<PathBuf>,
    /// The host's uplink
    #[arg(long, value_name = "KBIT")]
    link: f64,
    /// Kept free, as for voice
    #[arg(long, value_name = "KBIT", default_value_t = 0.0)]
    reserve: f64,
    /// The host included
    #[arg(long, value_name = "N")]
    players: u32,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    scope: ScopeArgs,
}

impl BudgetArgs {
    pub fn run(self) -> Result<()> {
        let analysis = (!self.captures.is_empty())
            .then(|| self.scope.analyse(&self.captures))
            .transpose()?;
        let sheet = Worksheet::new(
            Inputs {
                link: self.link,
                reserve: self.reserve,
                players: self.players,
            },
            analysis.as_deref(),
        )?;
        self.output.deliver(
            "Budget",
            &crate::tools::worksheet::page::page(&sheet, analysis.as_deref()),
            &sheet,
        )
    }
}

/// The kinds of growth that `--growth` can name.
#[derive(Clone, Copy, ValueEnum)]
pub(super) enum GrowthArg {
    /// Each player's link stays as measured
    Linear,
    /// Snapshots describe every player
    Quadratic,
}

impl From<GrowthArg> for GrowthModel {
    fn from(assumed: GrowthArg) -> Self {
        match assumed {
            GrowthArg::Linear => Self::Linear,
            GrowthArg::Quadratic => Self::Quadratic,
        }
    }
}

/// The arguments of `bytes`.
#[derive(Args)]
#[command(after_help = "\
Maps the busiest game link between each two roles. Choose another with a filter:
  wiregrove bytes match.pcapng --filter 'host.dst == \"Player 2\"' --message snapshot")]
pub struct BytesArgs {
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

pub(super) fn no_such_message(wanted: &str, mut known: Vec<String>) -> anyhow::Error {
    known.sort_unstable();
    known.dedup();
    match &known.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => anyhow!(
            "the game's links have no message types. Declare them under [[protocols]] in a profile"
        ),
        known => anyhow!(
            "there is no message `{wanted}`. {}",
            show::suggestion(wanted, known)
        ),
    }
}

impl BytesArgs {
    pub fn run(self) -> Result<()> {
        let analysis = self.scope.analyse(&self.captures)?;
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

/// The arguments of `compare`.
#[derive(Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "Example:\n  wiregrove compare baseline.json tonight.pcapng --max-increase 5"
)]
pub struct CompareArgs {
    before: PathBuf,
    after: PathBuf,
    /// Fail if game and voice during play rose by more than this, in total or for the mean player
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    max_increase: Option<f64>,
    /// Fail if a host's busiest second rose by more than this. With --max-increase it is 100 unless given
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    max_peak_increase: Option<f64>,
    #[command(flatten)]
    gate: FailOnArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    scope: ScopeArgs,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    text.trim_end_matches('%')
        .parse()
        .ok()
        .filter(|percent: &f64| percent.is_finite() && *percent >= 0.0)
        .ok_or("write a percentage of 0 or more")
}

impl CompareArgs {
    pub fn run(self) -> Result<ExitStatus> {
        let fail_on = self.gate.terms(&self.scope).least_failing();
        let [before, after] = [&self.before, &self.after]
            .map(|path| RunInput::open(&CaptureSource::from_argument(path)));
        let given = [before?, after?];
        let scope = given.iter().find_map(|given| match given {
            RunInput::Saved(run) => Some(self.scope.like(run)),
            RunInput::Capture(_) => None,
        });
        let scope = scope.as_ref().unwrap_or(&self.scope);
        let [before, after] = given.map(|given| match given {
            RunInput::Saved(mut run) => {
                if !scope.include_private {
                    run.forget_quotes();
                }
                Ok(*run)
            }
            RunInput::Capture(source) => scope
                .analyse_sources(&[source])
                .map(|analysis| JsonReport::of(&analysis, fail_on)),
        });
        let limits = self
            .max_increase
            .or(self.max_peak_increase)
            .map(|_| Tolerance {
                max_increase: self.max_increase,
                max_peak_increase: self.max_peak_increase.unwrap_or(USUAL_PEAK_INCREASE),
                fail_on,
            });
        let comparison = Comparison::new(&before?, &after?, limits);
        self.output.deliver(
            "Comparison",
            &crate::tools::compare::page::page(&comparison),
            &comparison,
        )?;
        Ok(if limits.is_some() {
            self.gate.status(comparison.verdict)
        } else {
            0
        })
    }
}

/// The arguments of `project`.
#[derive(Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "\
Examples:
  wiregrove project match.pcapng --growth quadratic --players 24
  wiregrove project two.pcapng four.pcapng eight.pcapng --concurrent 5000 --price 0.05"
)]
pub struct ProjectArgs {
    /// One capture, or several at different player counts to fit the growth to
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,
    /// How traffic grows with players, if there is one capture
    #[arg(long, default_value = "linear")]
    growth: GrowthArg,
    /// The match size to price. By default, that of the first capture
    #[arg(long, value_name = "N")]
    players: Option<u32>,
    /// Players online, on average over the month
    #[arg(long, value_name = "N", default_value_t = projection::ProjectionOptions::default().concurrent)]
    concurrent: f64,
    /// Of one GB sent, in dollars
    #[arg(long, default_value_t = projection::ProjectionOptions::default().price_per_gb)]
    price: f64,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    scope: ScopeArgs,
}

impl ProjectArgs {
    pub fn run(self) -> Result<()> {
        let measured: Vec<PlayerRates> = self
            .captures
            .chunks(1)
            .map(|capture| PlayerRates::of(&self.scope.analyse(capture)?.measurement))
            .collect::<Result<_>>()?;
        let plan = projection::ProjectionOptions {
            growth: self.growth.into(),
            players: self.players,
            concurrent: self.concurrent,
            price_per_gb: self.price,
        };
        let budget = self.scope.profile()?.policy.budget;
        let projection = projection::project(&measured, plan, budget)?;
        self.output.deliver(
            "Projection",
            &crate::tools::projection::page::page(&projection, budget),
            &projection,
        )
    }
}
