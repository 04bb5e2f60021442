//! `wiregrove record`.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use super::{CaptureArgs, Ended, RingArgs, Stopper, check_outputs};
use crate::cli::ExitStatus;
use crate::cli::common::ScopeArgs;
use crate::cli::gate::FailOnArgs;
use crate::cli::output::tell;
use crate::cli::report::ReportOutput;
use crate::formats::CaptureSource;
use crate::live::{Playtest, WatchOptions, Watcher};

/// The arguments of `record`.
#[derive(Args)]
#[command(after_help = "\
Example:
  wiregrove record --interface lo -w tonight.pcapng --capture-filter 'udp port 7777' -- ./playtest --bots 8

The command's own output goes to standard error. If it fails, the exit status is 2, and the capture is kept.")]
pub(crate) struct RecordArgs {
    /// Capture on this interface. `wiregrove interfaces` lists them
    #[arg(short, long, value_name = "NAME")]
    interface: String,
    #[command(flatten)]
    capture: CaptureArgs,
    /// The new pcapng file for the packets
    #[arg(short, long, value_name = "FILE")]
    write: PathBuf,
    #[command(flatten)]
    ring: RingArgs,
    /// The playtest, with its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    output: ReportOutput,
    #[command(flatten)]
    gate: FailOnArgs,
    #[command(flatten)]
    scope: ScopeArgs,
}

pub(super) const INTERRUPTED: &str = "it was stopped before the playtest ended";

impl RecordArgs {
    pub(crate) fn run(self) -> Result<ExitStatus> {
        let stopper = Stopper::install(Some(INTERRUPTED));
        check_outputs(Some(&self.write), self.output.output.as_deref())?;
        let watch_options = WatchOptions {
            fail_on: self.gate.terms(&self.scope).least_failing(),
            ..self
                .scope
                .watch_options(CaptureSource::from_argument(&self.write).name())?
        };
        let feed = self.capture.feed(&self.interface)?;
        let recording = stopper.start(feed, &self.write, self.ring.length())?;
        let notices = recording.on_notice(tell);
        // Only a ring needs analysing while it runs.
        let watcher = (recording.ring).map(|_| Watcher::start(&recording, watch_options, drop));

        let program = self.command[0].display();
        let is_capturing = !recording.wait_until_ready().is_stopping && !stopper.is_asked();
        let playtest =
            is_capturing.then(|| Playtest::start(&self.command[0], &self.command[1..], &[]));
        let exit = playtest.map(|playtest| playtest?.wait(|| stopper.is_asked()));
        recording.stop();
        recording.wait_for_end(None);
        let ended = Ended::of(recording, watcher.and_then(Watcher::finish), notices)?;
        let exit = match exit {
            Some(Ok(exit)) => exit,
            Some(Err(error)) => {
                ended.discard();
                return Err(error).context(format!("cannot run {program}"));
            }
            None => {
                let fault = super::fault(&ended.status);
                ended.discard();
                fault?;
                bail!("the capture was stopped before {program} could start");
            }
        };

        let status = ended.conclude(|ended| {
            if let Some(exit) = exit.filter(|exit| !exit.success()) {
                bail!("{program} failed ({exit}), so there is no verdict");
            }
            let mut report = ended.judge(&self.scope, self.gate)?;
            self.output.deliver(&mut report)?;
            Ok(self.gate.status(report.verdict))
        })?;
        tell(&format!("The capture is in {}.", self.write.display()));
        ensure!(
            exit.is_some(),
            "the capture was stopped before {program} ended"
        );
        Ok(status)
    }
}
