//! What `watch` shows while the capture runs.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use clap::ValueEnum;

use crate::cli::output::tell;
use crate::live::{self, SecondSummary, Update};
use crate::rules::RuleId;

/// The format in which `watch` prints its updates.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum WatchFormat {
    Text,
    Json,
}

/// The terminal's view of a live capture, which shows updates as they come.
pub(super) enum Display {
    /// Redrawn in place.
    Terminal(indicatif::ProgressBar),
    /// A page now and then, or as soon as a player is dropped: when it was last written, and how many were by then.
    Log(Option<(Instant, usize)>),
    /// The last line waits for the final verdict.
    Json(Option<SecondSummary>),
}

impl Display {
    pub(super) fn new(format: WatchFormat) -> Self {
        if format == WatchFormat::Json {
            Self::Json(None)
        } else if io::stderr().is_terminal() {
            let style = indicatif::ProgressStyle::with_template("{msg}")
                .unwrap_or(indicatif::ProgressStyle::default_bar());
            Self::Terminal(
                indicatif::ProgressBar::no_length()
                    .with_style(style)
                    .with_message("Waiting for packets. Ctrl-C ends the capture."),
            )
        } else {
            Self::Log(None)
        }
    }

    /// A line that stays, above the monitor.
    pub(super) fn tell(&self, notice: &str) {
        match self {
            Self::Terminal(bar) => bar.suspend(|| tell(notice)),
            Self::Log(_) | Self::Json(_) => tell(notice),
        }
    }

    pub(super) fn show(&mut self, update: Update) -> io::Result<()> {
        /// With the lines around them, they fit a terminal of 24.
        const MOST_HOSTS: usize = 9;
        const LOG_EVERY: Duration = Duration::from_secs(10);
        let page = |is_styled| {
            crate::render::text(
                &live::page::monitor(&update.standing, MOST_HOSTS),
                is_styled,
            )
        };
        let findings = update.standing.findings.iter();
        let drops = findings
            .filter(|it| it.rule == RuleId::Disconnected.name())
            .count();
        let is_due = |(time, told): (Instant, usize)| time.elapsed() >= LOG_EVERY || drops > told;
        match self {
            Self::Terminal(bar) => bar.set_message(page(
                anstream::AutoStream::choice(&io::stderr()) != anstream::ColorChoice::Never,
            )),
            Self::Log(last) if !update.is_behind && last.is_none_or(is_due) => {
                *last = Some((Instant::now(), drops));
                writeln!(io::stderr(), "{}", page(false))?;
            }
            Self::Log(_) => {}
            Self::Json(last) => {
                for second in update.seconds {
                    let is_unfinished = (second.time_s + 1) * crate::base::units::SECOND
                        > update.standing.now
                        && !update.is_behind;
                    let written = if is_unfinished {
                        Ok(())
                    } else {
                        write_line(&second)
                    };
                    // One that could not be written is tried again at the end, where the failure is told.
                    if is_unfinished || written.is_err() {
                        *last = Some(second);
                    }
                    written?;
                }
            }
        }
        Ok(())
    }
}

pub(super) fn write_line(second: &SecondSummary) -> io::Result<()> {
    let mut out = io::stdout().lock();
    writeln!(out, "{}", serde_json::to_string(second)?)?;
    out.flush()
}
