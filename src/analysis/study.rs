//! A capture as a profile sees it, from which each analysis is measured.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;

use crate::base::progress::Progress;
use crate::capture::Capture;
use crate::formats::CaptureSource;
use crate::game::{Corrections, Game, HostId, Reading};
use crate::ingest::{self, LoadOptions};
use crate::metrics::{Direction, PacketSet, Rates};
use crate::profile::{NamedRange, Profile};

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
    pub(super) whole: Arc<std::sync::OnceLock<Arc<Rates>>>,
    pub(super) fields: Arc<crate::fields::GameFields>,
    readings: Arc<OtherReadings>,
}

/// The game under the runners-up of its guesses, each found when it is first asked for.
struct OtherReadings {
    /// The real packets, also where the study is of a replay.
    capture: Arc<Capture>,
    games: Mutex<Vec<(Reading, Arc<Game>)>>,
}

impl OtherReadings {
    fn new(capture: &Arc<Capture>) -> Arc<Self> {
        Arc::new(Self {
            capture: capture.clone(),
            games: Mutex::default(),
        })
    }

    fn game(&self, corrections: &Corrections, reading: Reading) -> Arc<Game> {
        let games = || self.games.lock().unwrap_or_else(PoisonError::into_inner);
        let known = games().iter().find(|it| it.0 == reading).cloned();
        known.map(|it| it.1).unwrap_or_else(|| {
            let game = Arc::new(Game::find(&self.capture, corrections, reading));
            games().push((reading, game.clone()));
            game
        })
    }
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
        let (capture, profile) = (Arc::new(capture), profile.into());
        let game = find_game(&capture, &profile);
        progress.reach(0.85)?;
        Ok(Self {
            budgets: profile.policy.budget.allot(&game).into(),
            readings: OtherReadings::new(&capture),
            capture,
            game,
            profile,
            whole: Arc::default(),
            fields: Arc::default(),
        })
    }

    /// A profile that declares other protocols needs [`Study::open`] instead.
    pub fn with_profile(&self, profile: Arc<Profile>) -> Self {
        let (game, whole, readings) = match profile.corrections == self.game.corrections {
            true => (self.game.clone(), self.whole.clone(), self.readings.clone()),
            false => (
                find_game(&self.capture, &profile),
                Arc::default(),
                OtherReadings::new(&self.capture),
            ),
        };
        Self {
            budgets: profile.policy.budget.allot(&game).into(),
            capture: self.capture.clone(),
            fields: if Arc::ptr_eq(&game, &self.game) {
                self.fields.clone()
            } else {
                Arc::default()
            },
            game,
            profile,
            whole,
            readings,
        }
    }

    pub(super) fn with_reading(&self, reading: Reading) -> Self {
        let game = self.readings.game(&self.profile.corrections, reading);
        Self {
            budgets: self.profile.policy.budget.allot(&game).into(),
            game,
            whole: Arc::default(),
            fields: Arc::default(),
            ..self.clone()
        }
    }

    /// The same game and budgets, over other packets on the same links.
    pub fn with_capture(&self, capture: Capture) -> Self {
        Self {
            capture: Arc::new(capture),
            whole: Arc::default(),
            fields: Arc::default(),
            ..self.clone()
        }
    }

    pub fn budget(&self, host: HostId, direction: Direction) -> Option<f64> {
        self.budgets.get(host.index())?[direction as usize]
    }
}

fn find_game(capture: &Capture, profile: &Profile) -> Arc<Game> {
    Arc::new(Game::find(capture, &profile.corrections, Reading::BEST))
}
