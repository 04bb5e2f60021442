//! `wiregrove relay`, and the one run through a relay that `rehearse` repeats.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use super::conditions::{ConditionArgs, PlaceArgs};
use super::{Ended, RingArgs, Stopper, check_outputs, with_temporary_file};
use crate::base::units::Nanos;
use crate::cli::ExitStatus;
use crate::cli::common::ScopeArgs;
use crate::cli::gate::FailOnArgs;
use crate::cli::output::tell;
use crate::cli::report::ReportOutput;
use crate::formats::CaptureSource;
use crate::live::{LiveSource, Playtest, WatchOptions, Watcher};
use crate::relay::{Relay, RelayControl, RelayRequest};

/// The arguments of `relay`.
#[derive(Args)]
#[command(mut_arg("range_end", |it| it.long("until")), after_help = format!("\
Examples:
  wiregrove relay --to 127.0.0.1:7777 --listen 7778 --network xbox-minimum -w match.pcapng
  wiregrove relay --to 127.0.0.1:7777 --listen 7778 --rtt-ms 175 --loss 2 -- ./playtest --bots 8

Point the players at the port that it listens on. A command finds that in WIREGROVE_PORT. Only UDP is forwarded.

{}", crate::render::text(&crate::page::relay::presets(), false)))]
pub(crate) struct RelayArgs {
    #[command(flatten)]
    place: PlaceArgs,
    /// Keep what the server's end saw in this new pcapng file
    #[arg(short, long, value_name = "FILE")]
    write: Option<PathBuf>,
    #[command(flatten)]
    ring: RingArgs,
    /// End once nothing has come for so long
    #[arg(long, value_name = "SECONDS", value_parser = super::watch::duration)]
    idle_exit: Option<Duration>,
    /// The playtest, with its arguments. Without one, it runs until Ctrl-C
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    output: ReportOutput,
    #[command(flatten)]
    gate: FailOnArgs,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    conditions: ConditionArgs,
}

/// When a run through the relay is to end, other than with its command.
#[derive(Clone, Copy, Default)]
pub(super) struct Patience {
    pub idle: Option<Duration>,
    pub in_all: Option<Duration>,
    /// What the command leaves running is ended with it.
    pub ends_leftovers: bool,
}

/// A run through the relay that has ended.
pub(super) struct Relayed {
    pub ended: Ended,
    pub control: RelayControl,
    /// `None` without a command, and for one that we ended.
    pub exit: Option<std::process::ExitStatus>,
    /// Since 1970.
    pub playtest_end: Nanos,
}

/// `ring` is its length, with the options for analysing it as it runs.
pub(super) fn relay(
    stopper: &Stopper,
    request: RelayRequest,
    path: &Path,
    command: &[OsString],
    patience: Patience,
    ring: Option<(Nanos, WatchOptions)>,
) -> Result<Relayed> {
    let words = request.schedule.words();
    let relay = Relay::open(request)?;
    let (control, started) = (relay.control(), Instant::now());
    let recording = stopper.start(LiveSource::Relay(relay), path, ring.as_ref().map(|it| it.0))?;
    let notices = recording.on_notice(tell);
    let watcher = ring.map(|(_, options)| Watcher::start(&recording, options, drop));
    tell(&format!(
        "Relaying from {} to {}: {words}.",
        control.address, control.server
    ));
    let first = control.now();
    let must_stop = || {
        let quiet = Duration::from_nanos(
            (control.now() - control.last_heard().unwrap_or(first)).max(0) as u64,
        );
        stopper.is_asked()
            || recording.status().ending.is_some()
            || patience.idle.is_some_and(|it| quiet >= it)
            || patience.in_all.is_some_and(|it| started.elapsed() >= it)
    };
    let mut playtest_end = None;
    let exit = match command.split_first().filter(|_| !stopper.is_asked()) {
        Some((program, arguments)) => Playtest::start(
            program,
            arguments,
            &[("WIREGROVE_PORT", control.address.port().to_string())],
        )
        .and_then(|mut playtest| {
            let exit = playtest.wait(must_stop);
            playtest_end = Some(control.now());
            patience.ends_leftovers.then(|| playtest.end());
            exit
        }),
        None => {
            while !must_stop() {
                std::thread::sleep(Duration::from_millis(50));
            }
            Ok(None)
        }
    };
    recording.stop();
    recording.wait_for_end(None);
    let ended = Ended::of(recording, watcher.and_then(Watcher::finish), notices)?;
    match exit {
        Ok(exit) => Ok(Relayed {
            ended,
            exit,
            playtest_end: playtest_end.unwrap_or(control.now()),
            control,
        }),
        Err(error) => {
            ended.discard();
            Err(error).context(format!("cannot run {}", command[0].display()))
        }
    }
}

impl RelayArgs {
    pub(crate) fn run(self) -> Result<ExitStatus> {
        let stopper =
            Stopper::install((!self.command.is_empty()).then_some(super::record::INTERRUPTED));
        check_outputs(self.write.as_deref(), self.output.output.as_deref())?;
        let name = self.write.as_ref().map_or("relay".to_owned(), |it| {
            CaptureSource::from_argument(it).name()
        });
        let options = WatchOptions {
            fail_on: self.gate.terms(&self.scope).least_failing(),
            ..self.scope.watch_options(name.clone())?
        };
        let request = self
            .place
            .request(self.conditions.schedule()?, &self.scope)?;

        let run = |path: &Path| {
            let patience = Patience {
                idle: self.idle_exit,
                ..Patience::default()
            };
            let Relayed { ended, exit, .. } = relay(
                &stopper,
                request,
                path,
                &self.command,
                patience,
                self.ring.length().map(|it| (it, options)),
            )?;
            Ok((ended, exit))
        };
        let report = |ended: &mut Ended, exit: Option<std::process::ExitStatus>| {
            if let Some(exit) = exit.filter(|it| !it.success()) {
                bail!(
                    "{} failed ({exit}), so there is no verdict",
                    self.command[0].display()
                );
            }
            let mut report = ended.judge(&self.scope, self.gate)?;
            self.output.deliver(&mut report)?;
            Ok(self.gate.status(report.verdict))
        };
        let status = match &self.write {
            Some(path) => {
                let (ended, outcome) = run(path)?;
                ended
                    .conclude(|ended| report(ended, outcome))
                    .inspect(|_| tell(&format!("The capture is in {}.", path.display())))
            }
            None => with_temporary_file(&name, run, report),
        }?;
        ensure!(
            self.command.is_empty() || !stopper.is_asked(),
            "the relay was stopped before the playtest ended"
        );
        Ok(status)
    }
}
