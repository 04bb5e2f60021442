//! A capture as a profile sees it, from which each analysis is measured.

use std::sync::Arc;

use anyhow::Result;

use crate::base::progress::Progress;
use crate::capture::Capture;
use crate::formats::CaptureSource;
use crate::game::{Game, GameSelection, HostId};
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
    pub(super) fn with_selection(&self, game_selection: GameSelection) -> Self {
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
}

fn find_game(capture: &Capture, profile: &Profile, game_selection: GameSelection) -> Arc<Game> {
    Arc::new(Game::find(capture, &profile.corrections, game_selection))
}
