//! The commands that capture, and what they share: starting, stopping, and never losing the packets.

mod conditions;
mod display;
mod record;
mod rehearse;
mod relay;
mod watch;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;

use super::ExitStatus;
use super::common::ScopeArgs;
use super::gate::FailOnArgs;
use super::output::{OutputArgs, tell};
use crate::base::units::{MINUTE, Nanos};
use crate::capture::Capture;
use crate::formats::CaptureSource;
use crate::ingest;
use crate::live::{
    self, CaptureEnding, CaptureRequest, LiveSource, Recording, Status, TempRecording, Tool,
};
use crate::report::Report;
pub(super) use record::RecordArgs;
pub(super) use rehearse::RehearseArgs;
pub(super) use relay::RelayArgs;
pub(super) use watch::WatchArgs;

#[derive(Args)]
struct CaptureArgs {
    /// Only packets that match, in tcpdump's syntax
    #[arg(long, value_name = "BPF", requires = "interface")]
    capture_filter: Option<String>,
    /// Also capture other machines' packets, as from a mirror port
    #[arg(long, requires = "interface")]
    promiscuous: bool,
}

impl CaptureArgs {
    fn feed(&self, interface: &str) -> Result<LiveSource> {
        let request = CaptureRequest {
            interface: interface.to_owned(),
            filter: self.capture_filter.clone().unwrap_or_default(),
            is_promiscuous: self.promiscuous,
        };
        Ok(LiveSource::Interface(Tool::find()?, request))
    }
}

#[derive(Args)]
struct RingArgs {
    /// Keep only the newest so many minutes on disk, and the minute around each incident. The verdict covers all
    #[arg(long, value_name = "MINUTES", requires = "write", value_parser = clap::value_parser!(u16).range(1..))]
    ring: Option<u16>,
}

impl RingArgs {
    fn length(&self) -> Option<Nanos> {
        self.ring.map(|minutes| Nanos::from(minutes) * MINUTE)
    }
}

/// Refuses now what would otherwise fail after the playtest.
fn check_outputs(capture: Option<&Path>, report: Option<&Path>) -> Result<()> {
    capture
        .map(|path| crate::files::check_ending(path, &["pcapng", "pcap", "cap"]))
        .transpose()?;
    let absolute = |path: Option<&Path>| path.and_then(|path| std::path::absolute(path).ok());
    ensure!(
        capture.is_none() || absolute(capture) != absolute(report),
        "-w and -o name the same file"
    );
    report
        .filter(|path| *path != Path::new("-"))
        .map_or(Ok(()), crate::files::check_writable)
}

/// Hears of Ctrl-C and its like from the command's first moment, and stops the recording once there is one.
#[derive(Clone)]
struct Stopper(Arc<Mutex<StopperState>>);

struct StopperState {
    is_asked: bool,
    recording: Option<Arc<Recording>>,
}

impl Stopper {
    /// With a `gap`, a recording that is stopped this way is incomplete, for that reason.
    fn install(gap: Option<&'static str>) -> Self {
        let stopper = Self(Arc::new(Mutex::new(StopperState {
            is_asked: false,
            recording: None,
        })));
        let own = stopper.clone();
        super::interrupt::wind_down_with(move || {
            let mut state = own.state();
            state.is_asked = true;
            if let Some(recording) = &state.recording {
                // One that is ending anyway has all that it was meant to.
                if let Some(gap) = gap.filter(|_| !recording.status().is_stopping) {
                    recording.note_gap(gap);
                }
                recording.stop();
            }
        });
        stopper
    }

    fn state(&self) -> MutexGuard<'_, StopperState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_asked(&self) -> bool {
        self.state().is_asked
    }

    fn start(&self, feed: LiveSource, path: &Path, ring: Option<Nanos>) -> Result<Arc<Recording>> {
        let mut state = self.state();
        ensure!(!state.is_asked, "the capture was stopped before it began");
        let recording = Arc::new(Recording::start(feed, path, ring)?);
        Ok(state.recording.insert(recording).clone())
    }
}

/// A recording that has ended.
struct Ended {
    recording: Arc<Recording>,
    status: Status,
    /// All of a ring's packets, most of which are no longer on disk.
    whole: Option<Capture>,
}

/// What cut the capture off, if anything did.
fn fault(status: &Status) -> Result<()> {
    match &status.ending {
        Some(CaptureEnding::Fault(fault)) => bail!("{fault}"),
        _ => Ok(()),
    }
}

impl Ended {
    /// `notices` is the thread that told them while it ran. A capture that failed before its first packet leaves no file.
    fn of(
        recording: Arc<Recording>,
        whole: Option<Capture>,
        notices: JoinHandle<usize>,
    ) -> Result<Self> {
        let told = notices.join().unwrap_or(0);
        let status = recording.status();
        status.notices[told..].iter().for_each(|it| tell(it));
        let ended = Self {
            recording,
            status,
            whole,
        };
        if let Err(fault) = fault(&ended.status)
            && ended.status.packets == 0
        {
            ended.discard();
            return Err(fault);
        }
        Ok(ended)
    }

    fn discard(self) {
        self.recording.join_ring().ok();
        std::fs::remove_file(&self.recording.path).ok();
    }

    fn judge(&mut self, scope: &ScopeArgs, gate: FailOnArgs) -> Result<Report> {
        let (status, path) = (&self.status, &self.recording.path);
        let is_ring = self.recording.ring.is_some() && status.packets > 0;
        let paths = (status.originals.clone()).unwrap_or_else(|| vec![path.clone()]);
        let sources: Vec<CaptureSource> = paths.into_iter().map(CaptureSource::Path).collect();
        let analysis = scope.analyse_loaded(|mut options, progress| {
            options.keys = options.keys.and(&status.keys);
            let mut capture = if is_ring {
                let whole = self.whole.take();
                let mut whole = whole.context("the ring was not analysed to its end")?;
                whole.name = sources[0].name();
                whole
            } else {
                ingest::load(&sources, &options, progress)?
            };
            if status.originals.is_none() {
                capture.set_gap(status.gap.clone());
            }
            Ok(capture)
        })?;
        super::report::judge(&analysis, scope, gate)
    }

    /// For packets in a file of the user's: makes the report, and says where they are if that fails.
    fn conclude(
        mut self,
        report: impl FnOnce(&mut Self) -> Result<ExitStatus>,
    ) -> Result<ExitStatus> {
        let outcome = report(&mut self);
        self.recording.join_ring()?;
        let path = self.recording.path.display();
        let exit = outcome.map_err(|error| anyhow!("{error:#}\nThe capture is kept in {path}"))?;
        fault(&self.status).map(|()| exit)
    }
}

/// For a user who gave no `-w`. The packets are deleted after the report, unless that fails and they are the only copy.
fn with_temporary_file<T>(
    name: &str,
    record: impl FnOnce(&Path) -> Result<(Ended, T)>,
    report: impl FnOnce(&mut Ended, T) -> Result<ExitStatus>,
) -> Result<ExitStatus> {
    let kept = TempRecording::create(&tempfile::env::temp_dir(), name)?.into_draft();
    let (mut ended, more) = match record(&kept.path) {
        Ok(recorded) => recorded,
        Err(error) => {
            kept.discard();
            return Err(error);
        }
    };
    let (outcome, status) = (report(&mut ended, more), ended.status.clone());
    drop(ended);
    let is_only_copy = status.originals.is_none() && status.packets > 0;
    match outcome {
        Err(error) if is_only_copy => Err(anyhow!(
            "{error:#}\nThe packets are kept in {}",
            kept.rescue().display()
        )),
        Ok(exit) if is_only_copy && fault(&status).is_err() => {
            tell(&format!(
                "The packets are kept in {}.",
                kept.rescue().display()
            ));
            fault(&status).map(|()| exit)
        }
        outcome => {
            kept.discard();
            fault(&status).and(outcome)
        }
    }
}

/// The arguments of `interfaces`.
#[derive(Args)]
pub(super) struct InterfacesArgs {
    #[command(flatten)]
    output: OutputArgs,
}

impl InterfacesArgs {
    pub(super) fn run(self) -> Result<()> {
        let interfaces = live::interfaces(&Tool::find()?)?;
        self.output.deliver(
            "Interfaces",
            &live::page::interfaces(&interfaces),
            &serde_json::json!({ "interfaces": interfaces }),
        )
    }
}
