//! One open capture: keeps its analysis in step with the profile, the filter and the range.

use std::sync::Arc;

use anyhow::Result;

use super::action::{Action, Opening};
use super::clock::TimeFormat;
use super::jobs::{ByAddress, Jobs, Latest};
use super::live::Live;
use super::scene::{Actions, CaptureStory, Colouring, Digest, Scene};
use super::settings::{Annotations, ColourRule};
use super::state::{ViewChange, ViewState};
use super::theme;
use crate::analysis::{Analysis, AppliedFilter, Measurement, Study};
use crate::base::progress::Progress;
use crate::base::units::TimeRange;
use crate::capture::Marker;
use crate::filter::Filter;
use crate::formats::CaptureSource;
use crate::ingest::{self, LoadOptions};
use crate::profile::Profile;
use crate::sample::SAMPLES;
use crate::story::Story;
use crate::transports::encrypted::Keys;

impl Opening {
    pub fn sources(&self) -> Result<Vec<CaptureSource>> {
        Ok(match self {
            Self::Files(paths) => paths
                .iter()
                .map(|path| CaptureSource::from_argument(path))
                .collect(),
            Self::Sample(sample) => {
                vec![CaptureSource::memory(
                    &self.name(),
                    SAMPLES[*sample].1.pcapng()?,
                )]
            }
        })
    }

    pub fn analyse(&self, profile: Profile, progress: &Progress) -> Result<Analysis> {
        self.analyse_start(profile, Keys::default(), None, progress)
    }

    pub fn analyse_start(
        &self,
        profile: Profile,
        keys: Keys,
        first_bytes: Option<u64>,
        progress: &Progress,
    ) -> Result<Analysis> {
        let options = LoadOptions {
            as_captured: false,
            keys,
            decoder_settings: profile.decoder_settings.clone(),
            first_bytes,
        };
        let capture = ingest::load(&self.sources()?, &options, progress)?;
        let study = Study::of(capture, profile, progress)?;
        // The packet list needs the index in its first frame.
        rayon::join(
            || study.analyse(None, "", progress),
            || study.capture.index_packets(),
        )
        .0
    }

    /// How much to read next, after so many bytes. `None` for all. A large file is shown in a few steps, each read anew
    /// from its start, which together add a seventh to the time.
    pub fn next_step(&self, bytes_shown: Option<u64>) -> Option<u64> {
        /// Read and judged in a twentieth of a second.
        const FIRST_STEP: u64 = 16 << 20;
        const GROWTH: u64 = 8;
        /// A step is not worth it for a file that is only so many times as large.
        const LEAST_REST: u64 = 4;
        let Self::Files(paths) = self else {
            return None;
        };
        let len = |path: &std::path::PathBuf| {
            path.metadata()
                .ok()
                .filter(|about| about.is_file())
                .map(|about| about.len())
        };
        let total: u64 = paths.iter().map(len).sum::<Option<u64>>()?;
        Some(bytes_shown.map_or(FIRST_STEP, |shown| shown * GROWTH))
            .filter(|step| step * LEAST_REST < total)
    }

    /// For files, the first one's path, which is what its annotations are remembered by.
    pub fn name(&self) -> String {
        match self {
            Self::Files(paths) => paths
                .first()
                .map(|path| path.display().to_string())
                .unwrap_or_default(),
            Self::Sample(sample) => format!("{}.pcapng", SAMPLES[*sample].0),
        }
    }
}

type Filtered = (Study, Option<Arc<AppliedFilter>>);

/// One open capture, with its analyses and the jobs that renew them.
pub(super) struct OpenCapture {
    pub opening: Opening,
    /// The chosen profile, and the same with this capture's annotations.
    pub profile: Profile,
    pub annotated: ByAddress<Profile>,
    pub state: ViewState,
    pub measured: ByAddress<Measurement>,
    pub judged: ByAddress<Analysis>,
    /// The analysis of the whole capture, as opened. Until something changes, no job need run.
    opened: Option<ByAddress<Analysis>>,
    filtering: Latest<(Study, ByAddress<Profile>, String), ByAddress<Filtered>>,
    measuring: Latest<(ByAddress<Filtered>, Option<TimeRange>), ByAddress<Measurement>>,
    judging: Latest<ByAddress<Measurement>, ByAddress<Analysis>>,
    colouring: Latest<(Study, Vec<ColourRule>), ByAddress<Colouring>>,
    uncoloured: ByAddress<Colouring>,
    /// The last analysis that had no range and no filter.
    whole: ByAddress<Analysis>,
    digest: Digest,
    is_measuring: bool,
    telling: Latest<(ByAddress<Analysis>, Study), ByAddress<CaptureStory>>,

    /// The study that the others are derived from, so that a change costs one step and not a chain.
    base: Study,
    has_changed_on_disk: bool,
    /// When the file was last looked at, on egui's clock.
    file_checked_at: f64,
}

impl OpenCapture {
    pub(super) fn new(opening: Opening, profile: Profile, analysis: Analysis) -> Self {
        let analysis = ByAddress::new(analysis);
        Self {
            opening,
            profile,
            annotated: ByAddress(analysis.study.profile.clone()),
            state: ViewState::new(&analysis),
            base: analysis.study.clone(),
            measured: ByAddress(analysis.measurement.clone()),
            opened: Some(analysis.clone()),
            whole: analysis.clone(),
            digest: Digest::of(&analysis),
            is_measuring: false,
            telling: Latest::default(),
            judged: analysis,
            filtering: Latest::default(),
            measuring: Latest::default(),
            judging: Latest::default(),
            colouring: Latest::default(),
            uncoloured: ByAddress(Arc::default()),

            has_changed_on_disk: false,
            file_checked_at: f64::MIN,
        }
    }

    /// Returns whether the capture must be read again, because the profile declares other protocols.
    pub(super) fn set_profile(
        &mut self,
        profile: Profile,
        annotations: &Annotations,
    ) -> Result<bool> {
        self.annotated = ByAddress::new(annotations.over(&profile)?);
        (self.profile, self.opened) = (profile, None);
        Ok(self.profile.decoder_settings != self.base.capture.decoder_settings)
    }

    /// Goes on to another part of the same live capture. `viewed` is `analysis` under the filter.
    pub(super) fn replace(
        &mut self,
        analysis: Arc<Analysis>,
        viewed: Option<Arc<Analysis>>,
        jobs: &mut Jobs,
    ) {
        let shown = ByAddress(viewed.unwrap_or(analysis.clone()));
        self.state.carry_over(&self.judged, &shown);
        self.base = analysis.study.clone();
        self.opened =
            Arc::ptr_eq(&analysis.study.profile, &self.annotated.0).then_some(ByAddress(analysis));
        self.measured = ByAddress(shown.measurement.clone());
        self.judged = shown;
        (self.filtering, self.measuring, self.judging) = Default::default();
        jobs.generation += 1;
    }

    pub(super) fn change(&mut self, change: ViewChange) {
        self.state.apply(change, &self.judged);
    }

    fn told(&self) -> Option<&ByAddress<CaptureStory>> {
        self.telling
            .value()
            .filter(|told| Arc::ptr_eq(&told.analysis.study.game, &self.judged.study.game))
    }

    /// Goes to the incident that is so many after the open one. Returns false if there is none at all.
    pub(super) fn step_incident(&mut self, step: isize) -> bool {
        let incidents = self.told().map_or(&[][..], |told| &told.story.incidents);
        let open = incidents
            .iter()
            .position(|it| Some(it.range) == self.state.incident);
        let Some(next) = super::state::stepped(open, step, incidents.len()) else {
            return false;
        };
        self.change(ViewChange::OpenIncident(incidents[next].clone()));
        true
    }

    fn tell(&mut self, jobs: &Jobs) {
        if self.judged.shown.is_none() && self.judged.range == self.judged.capture().span() {
            self.whole = self.judged.clone();
        }
        let key = (self.whole.clone(), self.judged.study.clone());
        self.telling.want(
            jobs,
            "Finding incidents",
            key,
            |(whole, study), progress| {
                let analysis = match whole.study == *study {
                    true => whole.clone(),
                    false => ByAddress::new(study.analyse(None, "", progress)?),
                };
                Ok(ByAddress::new(CaptureStory {
                    story: Story::of(&analysis),
                    analysis,
                }))
            },
        );
    }

    /// Only when a frame is drawn anyway, so that an idle window stays idle.
    pub(super) fn watch_file(&mut self, now: f64) {
        const SECONDS_APART: f64 = 0.5;
        if now - self.file_checked_at >= SECONDS_APART {
            self.file_checked_at = now;
            self.has_changed_on_disk = self.base.capture.check_unchanged().is_err();
        }
    }

    pub(super) fn check_again(&mut self) {
        self.judging.forget();
    }

    pub(super) fn advance(&mut self, jobs: &Jobs, colour_rules: &[ColourRule], actions: &Actions) {
        self.catch_up(jobs, actions);
        if self.digest.analysis != self.judged {
            self.digest = Digest::of(&self.judged);
        }
        if !jobs.is_following {
            self.tell(jobs);
        }
        self.colouring.want_current(
            jobs,
            "Colouring",
            (self.judged.study.clone(), colour_rules.to_vec()),
            colour,
        );
    }

    fn catch_up(&mut self, jobs: &Jobs, actions: &Actions) {
        self.is_measuring = false;
        // The watcher applies the profile and the filter.
        if jobs.is_following {
            return;
        }
        if let Some(opened) = self
            .opened
            .as_ref()
            .filter(|_| self.state.range.is_none() && self.state.filter.is_empty())
        {
            (self.measured, self.judged) = (ByAddress(opened.measurement.clone()), opened.clone());
            return;
        }
        self.is_measuring = true;
        let key = (
            self.base.clone(),
            self.annotated.clone(),
            self.state.filter.clone(),
        );
        self.filtering.want(
            jobs,
            "Filtering",
            key,
            |(base, profile, filter), progress| {
                let study = if Arc::ptr_eq(&base.profile, &profile.0) {
                    base.clone()
                } else {
                    base.with_profile(profile.0.clone())
                };
                let shown = study.show(filter, progress)?;
                Ok(ByAddress::new((study, shown)))
            },
        );
        let filtered = match self.filtering.fresh() {
            Some(Ok(filtered)) => filtered.clone(),
            Some(Err(error)) => {
                actions.push(Action::Tell(format!(
                    "The filter was taken off. {}",
                    error.lines().next().unwrap_or_default()
                )));
                self.state.filter.clear();
                return self.filtering.forget();
            }
            None => return,
        };
        if !Arc::ptr_eq(&filtered.0.0.game, &self.base.game) {
            self.base = filtered.0.0.clone();
        }
        let measured = self.measuring.want(
            jobs,
            "Measuring",
            (filtered, self.state.range),
            |(filtered, range), _| {
                let (study, shown) = &**filtered;
                Ok(ByAddress::new(study.measure(*range, shown.clone())))
            },
        );
        let Some(measured) = measured.cloned() else {
            return;
        };
        let is_settled = self.measuring.fresh().is_some();
        let opened = self
            .opened
            .as_ref()
            .map(|it| ByAddress(it.measurement.clone()));
        if Arc::ptr_eq(&measured.study.game, &self.judged.study.game)
            && (is_settled || opened.as_ref() != Some(&self.measured))
        {
            self.measured = measured.clone();
        }
        if !is_settled {
            return;
        }
        self.judging.want(
            jobs,
            "Checking the rules",
            measured.clone(),
            |measured, progress| {
                Ok(ByAddress::new(
                    Measurement::clone(measured).judged(progress)?,
                ))
            },
        );
        if let Some(Ok(judged)) = self.judging.fresh() {
            if !Arc::ptr_eq(&judged.study.game, &self.judged.study.game) {
                self.state.carry_over(&self.judged, judged);
            }
            (self.measured, self.judged) = (measured.clone(), judged.clone());
        }
        self.is_measuring = self.measured != measured;
    }

    pub(super) fn scene<'a>(
        &'a self,
        markers: &'a [Marker],
        live: Option<&'a Live>,
        shows_time_of_day: bool,
        jobs: &'a Jobs,
        actions: &'a Actions,
    ) -> Scene<'a> {
        Scene {
            markers,
            live,
            measured: &self.measured,
            judged: &self.judged,
            judging_error: self.judging.error(),
            told: self.told(),
            digest: &self.digest,
            whole: &self.whole,
            is_measuring: self.is_measuring,
            next_undo: None,
            passed_over: None,
            clock: TimeFormat(
                self.judged
                    .capture()
                    .wall_clock()
                    .filter(|_| shows_time_of_day),
            ),
            has_changed_on_disk: self.has_changed_on_disk,
            state: &self.state,
            colouring: self.colouring.value().unwrap_or(&self.uncoloured),
            jobs,
            actions,
        }
    }
}

/// A rule that names what this capture lacks colours nothing. The dialog shows why.
fn colour(
    (study, rules): &(Study, Vec<ColourRule>),
    progress: &Progress,
) -> Result<ByAddress<Colouring>> {
    let compiled = rules.iter().filter_map(|rule| {
        Some((
            rule.colour,
            Filter::compile(&rule.filter, &study.capture, &study.game).ok()?,
        ))
    });
    let sets =
        compiled.map(|(colour, filter)| Ok((theme::rgb(colour), study.select(&filter, progress)?)));
    Ok(ByAddress::new(Colouring(sets.collect::<Result<_>>()?)))
}
