//! The `compare` command.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::ExitStatus;
use super::common::{ScopeArgs, percent};
use super::gate::FailOnArgs;
use super::output::OutputArgs;
use crate::formats::CaptureSource;
use crate::report::saved::RunInput;
use crate::report::schema::JsonReport;
use crate::tools::compare::{Comparison, MessageLimit, Tolerance, USUAL_PEAK_INCREASE, page};

/// The arguments of `compare`.
#[derive(Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "Example:\n  wiregrove compare baseline.json tonight.pcapng --max-increase 5"
)]
pub(super) struct CompareArgs {
    before: PathBuf,
    after: PathBuf,
    /// Fail if game and voice during play rose by more than this, in total or for the mean player
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    max_increase: Option<f64>,
    /// Fail if a host's busiest second rose by more than this. With another limit it is 100 unless given
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    max_peak_increase: Option<f64>,
    /// Fail if packets a second during play rose by more than this, in total or for the mean player
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    max_packet_increase: Option<f64>,
    /// Fail if this type of message grew by more than this, or without a name any type. Can be repeated
    #[arg(long, value_name = "[MESSAGE=]PERCENT", value_parser = message_limit)]
    max_message_increase: Vec<MessageLimit>,
    /// Every host, link, message and finding, in place of what fits in 70 lines
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    gate: FailOnArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    scope: ScopeArgs,
}

fn message_limit(text: &str) -> Result<MessageLimit, &'static str> {
    let (name, most) = text.rsplit_once('=').unzip();
    Ok(MessageLimit {
        name: name.map(crate::base::show::inert),
        percent: percent(most.unwrap_or(text))?,
    })
}

impl CompareArgs {
    pub(super) fn run(self) -> Result<ExitStatus> {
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
        let percents = [
            self.max_increase,
            self.max_peak_increase,
            self.max_packet_increase,
        ];
        let is_gate = percents != [None; 3] || !self.max_message_increase.is_empty();
        let limits = is_gate.then(|| Tolerance {
            max_increase: self.max_increase,
            max_peak_increase: self.max_peak_increase.unwrap_or(USUAL_PEAK_INCREASE),
            max_packet_increase: self.max_packet_increase,
            max_message_increases: self.max_message_increase.clone(),
            fail_on,
        });
        let comparison = Comparison::new(&before?, &after?, limits);
        let page = match self.full || self.output.is_html() {
            true => page::full(&comparison),
            false => page::brief(&comparison),
        };
        self.output.deliver("Comparison", &page, &comparison)?;
        Ok(if is_gate {
            self.gate.status(comparison.verdict)
        } else {
            0
        })
    }
}
