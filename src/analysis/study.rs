//! A capture as a profile sees it, from which each analysis is measured.

use std::sync::Arc;

use anyhow::{Result, anyhow};

use super::{Analysis, Measurement};
use crate::base::progress::{Cancelled, Progress};
use crate::capture::Capture;
use crate::filter::Filter;
use crate::formats::CaptureSource;
use crate::game::{Game, GameSelection, HostId};
use crate::ingest::{self, LoadOptions};
use crate::metrics::{Direction, PacketSet, Rates, Scope};
use crate::profile::{NamedRange, Profile};

use crate::base::show;
use crate::base::units::TimeRange;
use crate::transports::encrypted::Keys;

/// A capture as a profile sees it. Cheap to clone.
#[derive(Clone)]
pub struct Study {
    pub capture: Arc<Capture>,
    pub game: Arc<Game>,
    pub profile: Arc<Profile>,
    /// Of the game's hosts, by [`Direction`].
    pub(super) budgets: Arc<[[Option<f64>; 2]]>,
    /// The rates of the whole capture, once measured. They make those of a range quick.
    whole: Arc<std::sync::OnceLock<Arc<Rates>>>,
}

/// Only a clone is equal.
impl PartialEq for Study {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.game, &other.game) && Arc::ptr_eq(&self.profile, &other.profile)
    }
}

/// A filter, and the packets that it lets through.
pub struct AppliedFilter {
    pub filter: String,
    pub packets: PacketSet,
}

impl Study {
    pub fn open(
        sources: &[CaptureSource],
        profile: Profile,
        as_captured: bool,
        progress: &Progress,
    ) -> Result<Self> {
        Self::open_with_keys(sources, profile, as_captured, Keys::default(), progress)
    }

    pub fn open_with_keys(
        sources: &[CaptureSource],
        profile: Profile,
        as_captured: bool,
        keys: Keys,
        progress: &Progress,
    ) -> Result<Self> {
        let options = LoadOptions {
            as_captured,
            keys,
            decoder_settings: profile.decoder_settings.clone(),
            first_bytes: None,
        };
        let capture = ingest::load(sources, &options, progress)?;
        Self::with_own_ranges(capture, profile, progress)
    }

    /// The ranges that were marked in the capture join those of the profile.
    pub fn with_own_ranges(
        capture: Capture,
        profile: Profile,
        progress: &Progress,
    ) -> Result<Self> {
        let mut marked = capture.named_ranges();
        marked.retain(|(name, _)| profile.file.ranges.iter().all(|it| it.name != *name));
        let marked = marked
            .iter()
            .map(|&(name, range)| NamedRange::new(name, range));
        let profile = profile.edited(|file| file.ranges.extend(marked))?;
        Self::of(capture, profile, progress)
    }

    pub fn of(
        capture: Capture,
        profile: impl Into<Arc<Profile>>,
        progress: &Progress,
    ) -> Result<Self> {
        let profile = profile.into();
        let game = find_game(&capture, &profile, GameSelection::BestSupported);
        progress.reach(0.85)?;
        Ok(Self {
            budgets: profile.policy.budget.allot(&game).into(),
            capture: Arc::new(capture),
            game,
            profile,
            whole: Arc::default(),
        })
    }

    /// A profile that declares other protocols needs [`Study::open`] instead.
    pub fn with_profile(&self, profile: Arc<Profile>) -> Self {
        let (game, whole) = match profile.corrections == self.game.corrections {
            true => (self.game.clone(), self.whole.clone()),
            false => (
                find_game(&self.capture, &profile, GameSelection::BestSupported),
                Arc::default(),
            ),
        };
        Self {
            budgets: profile.policy.budget.allot(&game).into(),
            capture: self.capture.clone(),
            game,
            profile,
            whole,
        }
    }

    /// With another guess at which streams are the game.
    pub(super) fn game_selection(&self, game_selection: GameSelection) -> Self {
        let game = find_game(&self.capture, &self.profile, game_selection);
        Self {
            budgets: self.profile.policy.budget.allot(&game).into(),
            game,
            whole: Arc::default(),
            ..self.clone()
        }
    }

    /// The same game and budgets, over other packets on the same links.
    pub fn with_capture(&self, capture: Capture) -> Self {
        Self {
            capture: Arc::new(capture),
            whole: Arc::default(),
            ..self.clone()
        }
    }

    pub fn budget(&self, host: HostId, direction: Direction) -> Option<f64> {
        self.budgets.get(host.index())?[direction as usize]
    }

    pub fn select(&self, filter: &Filter, progress: &Progress) -> Result<PacketSet, Cancelled> {
        let unfiltered = filter
            .needs_findings()
            .then(|| self.measure(None, None).check_rules(progress))
            .transpose()?;
        let findings = unfiltered.map(|it| it.findings).unwrap_or_default();
        filter.select(&self.capture, &self.game, &findings, progress)
    }

    /// `None` for an empty filter.
    pub fn show(&self, text: &str, progress: &Progress) -> Result<Option<Arc<AppliedFilter>>> {
        if text.trim().is_empty() {
            return Ok(None);
        }
        let filter = Filter::compile(text, &self.capture, &self.game)
            .map_err(|error| anyhow!("in the filter, {}", error.pointing_at(text)))?;
        Ok(Some(Arc::new(AppliedFilter {
            filter: show::inert(text.trim()),
            packets: self.select(&filter, progress)?,
        })))
    }

    /// The rates alone, which come quickly. [`Measurement::judged`] adds the rest.
    pub fn measure(
        &self,
        asked: Option<TimeRange>,
        shown: Option<Arc<AppliedFilter>>,
    ) -> Measurement {
        let span = self.capture.span();
        let range = asked.unwrap_or(TimeRange::ALL).intersection(span);
        let range = TimeRange::new(range.start, range.end.max(range.start));
        let scope = Scope {
            capture: &self.capture,
            game: &self.game,
            range,
            shown: shown.as_ref().map(|shown| &shown.packets),
        };
        let is_whole = shown.is_none() && range == span;
        let rates = match self.whole.get().filter(|_| shown.is_none()) {
            Some(whole) if is_whole => whole.clone(),
            whole => Arc::new(Rates::measure(scope, whole.map(Arc::as_ref))),
        };
        if is_whole {
            self.whole.set(rates.clone()).ok();
        }
        Measurement {
            study: self.clone(),
            asked,
            range,
            shown,
            rates,
        }
    }

    pub fn analyse(
        &self,
        range: Option<TimeRange>,
        filter: &str,
        progress: &Progress,
    ) -> Result<Analysis> {
        self.measure(range, self.show(filter, progress)?)
            .judged(progress)
    }
}

fn find_game(capture: &Capture, profile: &Profile, game_selection: GameSelection) -> Arc<Game> {
    Arc::new(Game::find(capture, &profile.corrections, game_selection))
}
