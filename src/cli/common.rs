//! The flags and values by which commands are told what to look at.

use std::io::{self};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;

use super::output::with_progress_bar;
use crate::analysis::{Analysis, Study};
use crate::base::progress::Progress;
use crate::base::show;
use crate::base::units::{END_OF_TIME, TimeRange};
use crate::base::wall::Moment;
use crate::capture::Capture;
use crate::filter::Filter;
use crate::formats::CaptureSource;
use crate::game::{GameNames, HostPattern};
use crate::ingest::{self, LoadOptions};
use crate::live::WatchOptions;
use crate::metrics::budget::Budget;
use crate::profile::Profile;
use crate::rules::RuleId;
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
