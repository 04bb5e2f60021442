//! What the commands share: which packets to look at, where results go, and the progress bar.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Args, ValueEnum};

use crate::analysis::{Analysis, Study, Verdict};
use crate::base::progress::Progress;
use crate::base::show;
use crate::base::units::{END_OF_TIME, TimeRange};
use crate::base::wall::Moment;
use crate::capture::Capture;
use crate::files;
use crate::filter::Filter;
use crate::formats::CaptureSource;
use crate::game::{GameNames, HostPattern};
use crate::ingest::{self, LoadOptions};
use crate::live::WatchOptions;
use crate::metrics::budget::Budget;
use crate::profile::Profile;
use crate::render::Block;
use crate::report::{self, ReportOptions, json};
use crate::rules::{RuleId, Severity};
use crate::transports::encrypted::Keys;

/// The flags that choose the profile, the game, the range and the filter.
#[derive(Args, Clone, Default)]
pub(super) struct ScopeArgs {
    /// default, competitive, xbox-minimum, xbox-live-2009, or a TOML file
    #[arg(long, value_name = "NAME|FILE")]
    profile: Option<PathBuf>,
    /// What the game is, in place of a guess. Can be repeated
    #[arg(long, value_name = "PORT|ADDRESS|ADDRESS:PORT|PROCESS")]
    game: Vec<String>,
    /// The end that serves, in place of a guess. Repeat it for a server with several sockets
    #[arg(long, value_name = "ADDRESS|ADDRESS:PORT")]
    server: Vec<HostPattern>,
    /// How many sockets each player has, where players share an address
    #[arg(long, value_name = "N")]
    sockets_per_player: Option<u32>,
    /// A TLS key log (SSLKEYLOGFILE), to read inside TLS and QUIC. Can be repeated
    #[arg(long, value_name = "FILE")]
    keys: Vec<PathBuf>,
    /// A .proto file, a descriptor set or a Godot scene, which names the fields of messages. Can be repeated
    #[arg(long, value_name = "FILE")]
    schema: Vec<PathBuf>,
    /// Start of the range: seconds from the first packet, m:ss, or a time of day
    #[arg(long, value_name = "TIME")]
    from: Option<Moment>,
    /// End of the range
    #[arg(id = "range_end", long = "to", value_name = "TIME")]
    to: Option<Moment>,
    /// Only packets that match, in Wireshark's syntax
    #[arg(long, value_name = "EXPR")]
    filter: Option<String>,
    /// Wireshark's numbers: keep duplicates, super-frames and tunnels as they are
    #[arg(long)]
    as_captured: bool,
    /// Quote payload text, and give the name of every host
    #[arg(long)]
    pub include_private: bool,
    /// The verdict is inconclusive if fewer played at once, or one was lost
    #[arg(long, value_name = "N", help_heading = "Expectations")]
    expect_players: Option<u32>,
    /// How long that many must have played at once, in all
    #[arg(long, value_name = "S", value_parser = time, help_heading = "Expectations")]
    expect_seconds: Option<f64>,
    /// Each player's upload budget
    #[arg(long, value_name = "KBIT", help_heading = "Budgets")]
    player_up: Option<f64>,
    /// Each player's download budget
    #[arg(long, value_name = "KBIT", help_heading = "Budgets")]
    player_down: Option<f64>,
    /// The server's upload budget
    #[arg(long, value_name = "KBIT", help_heading = "Budgets")]
    server_up: Option<f64>,
    /// The server's download budget
    #[arg(long, value_name = "KBIT", help_heading = "Budgets")]
    server_down: Option<f64>,
    /// Fail if a player takes longer to join
    #[arg(long, value_name = "S", help_heading = "Budgets")]
    max_join_seconds: Option<f64>,
    /// Fail if a player is sent more as it joins
    #[arg(long, value_name = "KB", help_heading = "Budgets")]
    max_join_kb: Option<f64>,
    #[arg(skip)]
    needs: Needs,
}

/// How much of an analysis a command prints, and so pays for.
#[derive(Clone, Copy, Default)]
pub(super) enum Needs {
    Bytes,
    /// The links' health, and these rules.
    Health(&'static [RuleId]),
    #[default]
    Verdict,
}

pub(super) fn percent(text: &str) -> Result<f64, &'static str> {
    text.trim_end_matches('%')
        .parse()
        .ok()
        .filter(|percent: &f64| percent.is_finite() && *percent >= 0.0)
        .ok_or("write a percentage of 0 or more")
}

fn time(text: &str) -> Result<f64, &'static str> {
    crate::base::units::parse_time(text)
        .ok_or("write seconds from 0 up, like 73.5, or a time like 1:13.5")
}

impl ScopeArgs {
    pub(super) fn profile(&self) -> Result<Profile> {
        let profile = self
            .profile
            .as_deref()
            .map_or_else(|| Ok(Profile::default()), Profile::find)?;
        self.with_flags(profile)
    }

    fn with_flags(&self, profile: Profile) -> Result<Profile> {
        let mut named = GameNames::default();
        self.game
            .iter()
            .try_for_each(|word| named.add(word))
            .map_err(anyhow::Error::msg)?;
        let schemas = self
            .schema
            .iter()
            .map(std::path::absolute)
            .collect::<io::Result<Vec<_>>>()?;
        profile.edited(|file| {
            file.fields.schemas.extend(schemas);
            file.budget = Budget {
                player_up: self.player_up,
                player_down: self.player_down,
                server_up: self.server_up,
                server_down: self.server_down,
                max_join_seconds: self.max_join_seconds,
                max_join_kb: self.max_join_kb,
                ..Budget::default()
            }
            .or(file.budget);
            file.expect.players = self.expect_players.or(file.expect.players);
            file.expect.seconds = self.expect_seconds.or(file.expect.seconds);
            if !named.is_empty() {
                file.game.ports = named.ports;
                file.game.addresses = named.addresses;
                file.game.processes = named.processes;
            }
            if !self.server.is_empty() {
                file.game.servers.clone_from(&self.server);
            }
            file.game.sockets_per_player = self.sockets_per_player.or(file.game.sockets_per_player);
        })
    }

    /// With a saved run's range and filter, where no flag says otherwise.
    pub(super) fn like(&self, saved: &crate::report::schema::JsonReport) -> Self {
        let [from, to] = if self.from.is_some() || self.to.is_some() {
            [self.from.clone(), self.to.clone()]
        } else {
            saved.cut_at().map(|seconds| seconds.map(Moment::from))
        };
        Self {
            from,
            to,
            filter: self.filter.clone().or(saved.filter.clone()),
            ..self.clone()
        }
    }

    /// With no range and no filter.
    pub(super) fn whole(&self) -> Self {
        Self {
            from: None,
            to: None,
            filter: None,
            ..self.clone()
        }
    }

    pub(super) fn needing(&self, needs: Needs) -> Self {
        Self {
            needs,
            ..self.clone()
        }
    }

    /// Several files are the parts of one capture.
    pub(super) fn analyse(&self, captures: &[PathBuf]) -> Result<Analysis> {
        let sources = captures
            .iter()
            .map(|path| CaptureSource::from_argument(path));
        self.analyse_sources(&sources.collect::<Vec<_>>())
    }

    /// For a capture that is watched. It checks every flag that can be checked without packets.
    pub(super) fn watch_options(&self, name: String) -> Result<WatchOptions> {
        Keys::read(&self.keys)?;
        let profile = self.profile()?;
        if let Some(filter) = self.filter.as_ref().filter(|it| !it.trim().is_empty()) {
            Filter::check(filter, &profile.decoder_settings)
                .map_err(|error| anyhow!("in the filter, {}", error.pointing_at(filter)))?;
        }
        self.range(&Capture::starting_now(&profile.decoder_settings))?;
        Ok(WatchOptions {
            key_logs: self.keys.clone(),
            as_captured: self.as_captured,
            filter: self.filter.clone().unwrap_or_default(),
            includes_private: self.include_private,
            ..WatchOptions::new(name, profile.into())
        })
    }

    fn range(&self, capture: &Capture) -> Result<Option<TimeRange>> {
        let (wall, from) = (capture.wall_clock(), self.from.as_ref());
        let start = from.map_or(Some(0), |from| from.on(wall.as_ref(), capture.duration));
        let end = self.to.as_ref().map_or(Some(END_OF_TIME), |to| {
            to.as_end(from, wall.as_ref(), capture.duration)
        });
        let (start, end) = start
            .zip(end)
            .with_context(|| format!("{} has no times, so it has no time of day", capture.name))?;
        let range = from
            .or(self.to.as_ref())
            .map(|_| TimeRange::new(start, end));
        ensure!(
            range.is_none_or(|range| range.end > range.start),
            "--to must be after --from"
        );
        Ok(range)
    }

    pub(super) fn analyse_sources(&self, sources: &[CaptureSource]) -> Result<Analysis> {
        // A shared file may have to be read twice, which a pipe cannot be.
        let kept = |source: &CaptureSource| match source {
            CaptureSource::StandardInput => crate::formats::unpacked(source).map(Into::into),
            other => Ok(other.clone()),
        };
        self.profile()?;
        let sources: Vec<CaptureSource> = sources.iter().map(kept).collect::<Result<_, _>>()?;
        self.analyse_loaded(|options, progress| Ok(ingest::load(&sources, &options, progress)?))
    }

    /// `load` is given the options that the flags ask for.
    pub(super) fn analyse_loaded(
        &self,
        mut load: impl FnMut(LoadOptions, &Progress) -> Result<Capture>,
    ) -> Result<Analysis> {
        let (mut profile, filter) = (self.profile()?, self.filter.as_deref().unwrap_or_default());
        let options = LoadOptions {
            as_captured: self.as_captured,
            decoder_settings: profile.decoder_settings.clone(),
            keys: Keys::read(&self.keys)?,
            first_bytes: None,
        };
        let analysis = with_progress_bar(|progress| {
            let mut capture = load(options.clone(), progress)?;
            if self.profile.is_none()
                && let Some(carried) = Profile::carried_by(&capture)?
            {
                profile = self.with_flags(carried)?;
                let decoder_settings = profile.decoder_settings.clone();
                if decoder_settings != options.decoder_settings {
                    capture = load(
                        LoadOptions {
                            decoder_settings,
                            ..options
                        },
                        progress,
                    )?;
                }
            }
            let study = Study::with_own_ranges(capture, profile, progress)?;
            let measured =
                study.measure(self.range(&study.capture)?, study.show(filter, progress)?);
            match self.needs {
                Needs::Bytes => Ok(measured.unjudged()),
                Needs::Health(rules) => measured.judged_by(rules, progress),
                Needs::Verdict => measured.judged(progress),
            }
        })?;
        Ok(if self.include_private {
            analysis
        } else {
            analysis.without_private()
        })
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum FailOn {
    Error,
    Warning,
    Never,
}

/// How a verdict becomes an exit status.
#[derive(Args, Clone, Copy)]
pub(super) struct FailOnArgs {
    /// The least severity that fails. With never, the exit status is 0 whatever the verdict
    #[arg(long, default_value = "error")]
    fail_on: FailOn,
}

impl FailOnArgs {
    pub(super) fn terms(self, scope: &ScopeArgs) -> ReportOptions {
        let fail_on = match self.fail_on {
            FailOn::Error => Some(Severity::Error),
            FailOn::Warning => Some(Severity::Warning),
            FailOn::Never => None,
        };
        ReportOptions {
            fail_on,
            include_private: scope.include_private,
        }
    }

    pub(super) fn status(self, verdict: Verdict) -> u8 {
        match self.fail_on {
            FailOn::Never => 0,
            _ => status_of(verdict),
        }
    }
}

pub(super) fn status_of(verdict: Verdict) -> u8 {
    match verdict {
        Verdict::Pass => 0,
        Verdict::Fail => 1,
        Verdict::Inconclusive => 3,
    }
}

/// The bar shows only on a terminal, and only once a job has taken a moment.
pub(super) fn with_progress_bar<T>(job: impl FnOnce(&Progress) -> T) -> T {
    let progress = &Progress::default();
    let (done, waiting) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let mut bar = None;
            while waiting.recv_timeout(Duration::from_millis(200))
                == Err(mpsc::RecvTimeoutError::Timeout)
            {
                let style = || {
                    indicatif::ProgressStyle::with_template("{bar:40} {percent}%")
                        .unwrap_or(indicatif::ProgressStyle::default_bar())
                };
                bar.get_or_insert_with(|| indicatif::ProgressBar::new(1000).with_style(style()))
                    .set_position((progress.fraction() * 1000.0) as u64);
            }
            bar.inspect(indicatif::ProgressBar::finish_and_clear);
        });
        let _ends_the_bar = done;
        job(progress)
    })
}

/// To the file, or else to standard output. `write` is told whether it may use colour.
pub(super) fn deliver(
    path: Option<&Path>,
    write: impl FnOnce(&mut dyn Write, bool) -> Result<()>,
) -> Result<()> {
    if let Some(path) =
        path.filter(|&path| path != Path::new("-") && path != Path::new("/dev/stdout"))
    {
        return files::write(path, |file| write(file, false));
    }
    let is_styled = anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never;
    let choice = if is_styled {
        anstream::ColorChoice::Always
    } else {
        anstream::ColorChoice::AlwaysAnsi
    };
    let mut out = BufWriter::new(anstream::AutoStream::new(io::stdout().lock(), choice));
    match write(&mut out, is_styled).and_then(|()| Ok(out.flush()?)) {
        // The reader has seen enough, as `head` does.
        Err(error)
            if error
                .chain()
                .filter_map(|cause| cause.downcast_ref::<io::Error>())
                .any(|cause| cause.kind() == io::ErrorKind::BrokenPipe) =>
        {
            Ok(())
        }
        result => result,
    }
}

pub(super) fn print_page(page: &[Block]) -> Result<()> {
    deliver(None, |out, is_styled| {
        Ok(out.write_all(crate::render::text(page, is_styled).as_bytes())?)
    })
}

/// A line about a file that was written.
pub(super) fn tell(message: &str) {
    writeln!(io::stderr(), "{}", show::inert(message)).ok();
}

#[derive(Clone, Copy, ValueEnum)]
enum PageFormat {
    Text,
    Json,
    Html,
    #[value(alias = "md")]
    Markdown,
}

/// The flags that say where a page goes, and in which format.
#[derive(Args)]
pub(super) struct OutputArgs {
    /// By default text, or what the file's name ends in
    #[arg(long)]
    format: Option<PageFormat>,
    /// Write to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl OutputArgs {
    /// For inputs that no argument names, such as the files in a folder.
    pub(super) fn protect(&self, inputs: &[PathBuf]) -> Result<()> {
        self.output.iter().try_for_each(|output| {
            files::protect_inputs(output, inputs.iter().map(PathBuf::as_path))
        })
    }

    pub(super) fn is_json(&self) -> bool {
        matches!(self.format(), PageFormat::Json)
    }

    pub(super) fn is_html(&self) -> bool {
        matches!(self.format(), PageFormat::Html)
    }

    fn format(&self) -> PageFormat {
        let by_name = match self
            .output
            .as_deref()
            .and_then(report::ReportFormat::of_path)
        {
            Some(report::ReportFormat::Json) => PageFormat::Json,
            Some(report::ReportFormat::Markdown) => PageFormat::Markdown,
            Some(report::ReportFormat::Html) => PageFormat::Html,
            _ => PageFormat::Text,
        };
        self.format.unwrap_or(by_name)
    }

    pub(super) fn deliver(
        &self,
        title: &str,
        page: &[Block],
        data: &impl serde::Serialize,
    ) -> Result<()> {
        deliver(self.output.as_deref(), |out, is_styled| {
            Ok(match self.format() {
                PageFormat::Text => out.write_all(crate::render::text(page, is_styled).as_bytes()),
                PageFormat::Html => out.write_all(crate::render::html(title, page).as_bytes()),
                PageFormat::Markdown => out.write_all(crate::render::markdown(page).as_bytes()),
                PageFormat::Json => json::write(out, data),
            }?)
        })
    }
}

/// The one known message that has this name, or else has it as a part of its name.
pub(super) fn find_message(wanted: &str, mut known: Vec<String>) -> Result<String> {
    known.sort_unstable();
    known.dedup();
    ensure!(
        !known.is_empty(),
        "the game's links have no message types. Declare them under [[protocols]] in a profile"
    );
    if let Some(whole) = known.iter().find(|it| it.eq_ignore_ascii_case(wanted)) {
        return Ok(whole.clone());
    }
    let part = wanted.to_lowercase();
    let holding: Vec<String> = known
        .iter()
        .filter(|it| !part.is_empty() && it.to_lowercase().contains(&part))
        .cloned()
        .collect();
    match &holding[..] {
        [only] => Ok(only.clone()),
        [] => bail!(
            "there is no message `{wanted}`. {}",
            show::suggestion(wanted, &Vec::from_iter(known.iter().map(String::as_str)))
        ),
        several => bail!(
            "`{wanted}` is in the names of several messages: {}",
            show::listed(several)
        ),
    }
}
