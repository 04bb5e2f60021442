//! `wiregrove watch`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::display::{Display, WatchFormat, write_line};
use super::{CaptureArgs, Ended, RingArgs, Stopper, check_outputs, with_temporary_file};
use crate::cli::ExitStatus;
use crate::cli::common::ScopeArgs;
use crate::cli::gate::FailOnArgs;
use crate::cli::report::ReportOutput;
use crate::formats::CaptureSource;
use crate::live::{self, LiveSource, SecondSummary, WatchOptions, Watcher};
use crate::report::Report;

/// The arguments of `watch`.
#[derive(Args)]
#[command(after_help = "\
Examples:
  wiregrove watch --interface eth0 --capture-filter 'udp port 7777' -w playtest.pcapng
  ssh server tcpdump -U -w - udp | wiregrove watch -
  wiregrove watch growing.pcapng --idle-exit 30 --format json")]
pub(crate) struct WatchArgs {
    /// A capture that is being written, or - for standard input
    #[arg(
        value_name = "FILE",
        required_unless_present = "interface",
        conflicts_with = "interface"
    )]
    file: Option<PathBuf>,
    /// Capture on this interface. `wiregrove interfaces` lists them
    #[arg(short, long, value_name = "NAME")]
    interface: Option<String>,
    #[command(flatten)]
    capture: CaptureArgs,
    /// Keep the packets in this new pcapng file
    #[arg(short, long, value_name = "FILE")]
    write: Option<PathBuf>,
    #[command(flatten)]
    ring: RingArgs,
    /// End once nothing has come for so long
    #[arg(long, value_name = "SECONDS", value_parser = duration)]
    idle_exit: Option<Duration>,
    /// A monitor and then the report, or a line of JSON for each second
    #[arg(long, default_value = "text")]
    format: WatchFormat,
    /// Write the final report to this file, in the format that its name ends in
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    gate: FailOnArgs,
    #[command(flatten)]
    scope: ScopeArgs,
}

pub(super) fn duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = crate::base::units::parse_time(text).filter(|&seconds| seconds > 0.0);
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("write seconds above 0, like 30")
}

/// Opening a named pipe waits for its writer, so that is left to the thread that reads it.
struct NamedPipe {
    path: PathBuf,
    file: Option<File>,
}

impl Read for NamedPipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.file {
            Some(file) => file.read(buffer),
            None => self.file.insert(File::open(&self.path)?).read(buffer),
        }
    }
}

impl WatchArgs {
    pub(crate) fn run(self) -> Result<ExitStatus> {
        let stopper = Stopper::install(None);
        check_outputs(self.write.as_deref(), self.output.as_deref())?;
        let name = match &self.file {
            Some(path) => CaptureSource::from_argument(path).name(),
            None => "live capture".to_owned(),
        };
        let watch_options = WatchOptions {
            fail_on: self.gate.terms(&self.scope).least_failing(),
            ..self.scope.watch_options(name.clone())?
        };
        let feed = self.feed()?;
        if let Some(path) = &self.write {
            let (ended, last) = self.watch(&stopper, feed, path, watch_options)?;
            return ended.conclude(|ended| self.report(ended, last));
        }

        with_temporary_file(
            &name,
            |path| self.watch(&stopper, feed, path, watch_options),
            |ended, last| self.report(ended, last),
        )
    }

    fn feed(&self) -> Result<LiveSource> {
        let path = match (&self.interface, &self.file) {
            (Some(interface), _) => return self.capture.feed(interface),
            (None, Some(path)) if path != Path::new("-") => path.clone(),
            (None, _) => return Ok(LiveSource::Pipe(Box::new(io::stdin()))),
        };
        Ok(if path.is_file() || !path.exists() {
            LiveSource::Files(vec![path])
        } else {
            LiveSource::Pipe(Box::new(NamedPipe { path, file: None }))
        })
    }

    /// Shows the capture until it ends. With JSON, it also returns the last second, which waits for the verdict.
    fn watch(
        &self,
        stopper: &Stopper,
        feed: LiveSource,
        path: &Path,
        watch_options: WatchOptions,
    ) -> Result<(Ended, Option<SecondSummary>)> {
        let recording = stopper.start(feed, path, self.ring.length())?;
        let display = Arc::new(Mutex::new(Display::new(self.format)));
        let (shown, told, stoppable) = (display.clone(), display.clone(), recording.clone());
        let notices = recording.on_notice(move |notice| lock(&told).tell(notice));
        let watcher = Watcher::start(&recording, watch_options, move |update| {
            // Whoever read our lines has seen enough.
            if lock(&shown).show(update).is_err() {
                stoppable.stop();
            }
        });
        recording.wait_for_end(self.idle_exit);
        let whole = watcher.finish();
        let last = match std::mem::replace(&mut *lock(&display), Display::Log(None)) {
            Display::Terminal(bar) => {
                bar.finish_and_clear();
                None
            }
            Display::Log(_) => None,
            Display::Json(last) => last,
        };
        let mut ended = Ended::of(recording, whole, notices)?;
        ended.status.originals.take_if(|_| self.write.is_some());
        Ok((ended, last))
    }

    fn report(&self, ended: &mut Ended, last: Option<SecondSummary>) -> Result<ExitStatus> {
        let mut report = ended.judge(&self.scope, self.gate)?;
        let to = |output: Option<PathBuf>| ReportOutput {
            format: None,
            output,
            label: None,
            full: false,
        };
        // The file comes first, since the terminal may have been closed.
        let written = (self.output.clone()).map(|path| to(Some(path)).deliver(&mut report));
        let is_printed = self.output.as_deref() == Some(Path::new("-"));
        let printed = match self.format {
            WatchFormat::Json => match last.map(|last| write_line(&concluded(last, &report))) {
                Some(Err(error)) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
                _ => Ok(()),
            },
            WatchFormat::Text if is_printed => Ok(()),
            WatchFormat::Text => to(None).deliver(&mut report),
        };
        written.unwrap_or(printed)?;
        Ok(self.gate.status(report.verdict))
    }
}

fn lock(display: &Mutex<Display>) -> std::sync::MutexGuard<'_, Display> {
    display.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The last second, with the verdict and the findings of the whole capture.
fn concluded(last: SecondSummary, report: &Report) -> SecondSummary {
    let analysis = &report.analysis;
    let findings = analysis.judgement.findings.iter();
    SecondSummary {
        verdict: report.verdict,
        doubts: report.doubts.clone(),
        findings: findings
            .map(|finding| live::LiveFinding::of(finding, analysis.game()))
            .collect(),
        ..last
    }
}
