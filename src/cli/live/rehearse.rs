//! `wiregrove rehearse`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use super::conditions::PlaceArgs;
use super::relay::{Patience, Relayed, relay};
use super::{Stopper, check_outputs};
use crate::cli::ExitStatus;
use crate::cli::common::ScopeArgs;
use crate::cli::gate::FailOnArgs;
use crate::cli::output::{deliver, tell};
use crate::live::TempRecording;
use crate::rehearsal::{
    CLEAN, LADDER, Network, PlaytestEnding, Reaction, Rehearsal, RelayFacts, Run, Search, Sought,
};
use crate::relay::{RelayRequest, Schedule};
use crate::report::{Report, ReportFormat};

/// A playtest hangs if it takes so many times as long as on the clean network, and a timeout's length more.
const LONGEST_RUN: (u32, Duration) = (3, Duration::from_secs(45));

/// The arguments of `rehearse`.
#[derive(Args)]
#[command(mut_arg("range_end", |it| it.long("until")), after_help = "\
Examples:
  wiregrove rehearse --to 127.0.0.1:7777 --listen 7778 -- ./playtest --bots 4
  wiregrove rehearse --to 127.0.0.1:7777 --listen 7778 --networks unity-4g,outage -o rehearsal.xml -- ./playtest
  wiregrove rehearse --to 127.0.0.1:7777 --listen 7778 --find bandwidth -- ./playtest

The command runs once for each network, and is to connect its players to the port in WIREGROVE_PORT.
Half a minute of play leaves time for each fault and its recovery. Only UDP is forwarded.")]
pub(crate) struct RehearseArgs {
    #[command(flatten)]
    place: PlaceArgs,
    /// After the clean run: rungs of the ladder, presets, or TOML schedules
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', default_values = LADDER)]
    networks: Vec<PathBuf>,
    /// In place of those, search for the least bandwidth, or the most loss, that the game survives
    #[arg(long, conflicts_with = "networks", num_args = 0..=1, default_missing_value = "bandwidth")]
    find: Option<Sought>,
    /// Keep each run's capture in this folder
    #[arg(short, long, value_name = "FOLDER")]
    write: Option<PathBuf>,
    /// The playtest, with its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    /// By default text, or what the file's name ends in
    #[arg(long)]
    format: Option<ReportFormat>,
    /// Write to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    gate: FailOnArgs,
    #[command(flatten)]
    scope: ScopeArgs,
}

impl RehearseArgs {
    pub(crate) fn run(self) -> Result<ExitStatus> {
        let stopper = Stopper::install(Some(super::record::INTERRUPTED));
        let (networks, limits) = (self.check()?, self.scope.profile()?.file.rehearsal);
        let started = Instant::now();
        let (mut runs, mut found) = (Vec::new(), None);
        runs.extend(self.play(
            &stopper,
            CLEAN,
            Schedule::default(),
            None,
            |report, measured, _| Run::clean(report, measured),
        )?);
        let longest = LONGEST_RUN.0 * started.elapsed() + LONGEST_RUN.1;
        if let Some(clean) = runs.first().and_then(|it: &Run| it.measured.clone()) {
            let play = |name: &str, schedule: Schedule| {
                self.play(
                    &stopper,
                    name,
                    schedule.clone(),
                    Some((&clean, longest)),
                    |report, measured, ending| {
                        Run::judged(
                            name,
                            &schedule,
                            report,
                            measured,
                            ending,
                            (&clean, limits.of(name)),
                        )
                    },
                )
            };
            let mut search = self.find.map(|it| Search::new(it, &clean));
            for network in networks.iter().filter(|_| search.is_none()) {
                runs.extend(play(&network.name, network.schedule(&clean))?);
            }
            while let Some(search) = &mut search
                && let Some((name, schedule)) = search.next(&clean)
                && let Some(mut run) = play(&name, schedule)?
            {
                search.take(&mut run, limits.of(&name));
                runs.push(run);
            }
            found = search.map(Search::finish);
        }
        let rehearsal = Rehearsal::new(runs, found, &limits, stopper.is_asked());
        let format = self
            .format
            .or(self.output.as_deref().and_then(ReportFormat::of_path));
        deliver(self.output.as_deref(), |out, is_styled| {
            rehearsal.write(format.unwrap_or(ReportFormat::Text), is_styled, out)
        })?;
        self.write
            .iter()
            .for_each(|it| tell(&format!("The captures are in {}.", it.display())));
        ensure!(
            !stopper.is_asked(),
            "the rehearsal was stopped before its end"
        );
        Ok(self.gate.status(rehearsal.verdict))
    }

    /// Refuses now what would otherwise fail after some runs. Returns the networks that follow the clean one.
    fn check(&self) -> Result<Vec<Network>> {
        self.scope.watch_options(String::new())?;
        self.place.request(Schedule::default(), &self.scope)?;
        let mut networks: Vec<Network> = self
            .networks
            .iter()
            .map(|it| Network::find(it))
            .collect::<Result<_>>()?;
        networks.retain(|it| it.name != CLEAN);
        for (at, network) in networks.iter().enumerate() {
            ensure!(
                networks[..at]
                    .iter()
                    .all(|it| !it.name.eq_ignore_ascii_case(&network.name)),
                "two networks are called {}",
                network.name
            );
        }
        if let Some(folder) = &self.write {
            let entries = std::fs::create_dir_all(folder)
                .and_then(|()| folder.read_dir())
                .with_context(|| format!("cannot write to {}", folder.display()))?;
            let is_ours = |name: &str| {
                name == CLEAN
                    || networks.iter().any(|it| it.name == name)
                    || self.find.is_some()
                        && (name.starts_with("cap-") || name.starts_with("loss-"))
            };
            if let Some(taken) = entries.flatten().find(|it| {
                it.file_name()
                    .to_string_lossy()
                    .strip_suffix(".pcapng")
                    .is_some_and(is_ours)
            }) {
                bail!(
                    "{} exists, and wiregrove never overwrites a capture. Choose another folder",
                    taken.path().display()
                );
            }
        }
        check_outputs(None, self.output.as_deref())?;
        Ok(networks)
    }

    /// One run. `clean` is what the first showed, with the time after which this one hangs. `None` if the user stopped it.
    fn play(
        &self,
        stopper: &Stopper,
        name: &str,
        schedule: Schedule,
        clean: Option<(&Reaction, Duration)>,
        judge: impl FnOnce(&Report, Option<Reaction>, PlaytestEnding) -> Run,
    ) -> Result<Option<Run>> {
        if stopper.is_asked() {
            return Ok(None);
        }
        tell(&format!("Rehearsing on {name}."));
        let request = RelayRequest {
            keeps_dropped: true,
            ..self.place.request(schedule, &self.scope)?
        };
        let file = format!("{name}.pcapng");
        let play = |path: &Path| {
            let patience = Patience {
                in_all: clean.map(|it| it.1),
                ends_leftovers: true,
                idle: None,
            };
            let Relayed {
                mut ended,
                control,
                exit,
                playtest_end,
            } = relay(stopper, request, path, &self.command, patience, None)?;
            super::fault(&ended.status)?;
            let ending = match exit {
                _ if stopper.is_asked() => return Ok(None),
                Some(exit) if exit.success() => PlaytestEnding::Well,
                Some(exit) if clean.is_none() => bail!(
                    "{} failed on a clean network ({exit}), so there is no verdict",
                    self.command[0].display()
                ),
                Some(exit) => PlaytestEnding::Failed(exit),
                None => PlaytestEnding::Hung,
            };
            let report = ended.judge(&self.scope, self.gate)?;
            let facts = RelayFacts {
                steady_play: control.steady_play(),
                steps: control.steps(),
                playtest_end,
                dropped: control.take_dropped(),
            };
            Ok(Some(judge(
                &report,
                Reaction::measure(&report.analysis, &facts, clean.map(|it| it.0)),
                ending,
            )))
        };
        if let Some(folder) = &self.write {
            return play(&folder.join(file));
        }
        let kept = TempRecording::create(&tempfile::env::temp_dir(), &file)?.into_draft();
        let run = play(&kept.path);
        kept.discard();
        run
    }
}
