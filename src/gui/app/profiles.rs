//! Which profile is in use, and what becomes of changes to it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::App;
use crate::gui::action::{Action, Opening};
use crate::profile::Profile;
use crate::tools::init;

impl App {
    /// The sample's own profile, while the sample is open and that has been edited.
    pub(super) fn edited_sample_profile(&self) -> Option<&Profile> {
        let session = self
            .session
            .as_ref()
            .filter(|session| matches!(session.opening, Opening::Sample(_)))?;
        session.profile.is_edited().then_some(&session.profile)
    }

    /// The profile whose changes the action would lose.
    pub(super) fn put_at_risk_by(&self, action: &Action) -> Option<&Profile> {
        match action {
            Action::Quit | Action::UseProfile(_) => self
                .edited_sample_profile()
                .or(self.profile.is_edited().then_some(&self.profile)),
            _ if super::live::leaves_the_capture(action) => self.edited_sample_profile(),
            _ => None,
        }
    }

    /// Saves the edited profile that was asked about, or else drops its changes.
    pub(super) fn settle_edits(&mut self, save_to: Option<&Path>) -> Result<()> {
        let settle = |profile: &Profile| {
            save_to.map_or_else(|| profile.without_edits(), |path| profile.save(path))
        };
        if let Some(profile) = self.edited_sample_profile() {
            return self.set_profile(settle(profile)?);
        }
        let settled = settle(&self.profile)?;
        self.remember_profile(&settled)?;
        let is_in_use = self
            .session
            .as_ref()
            .is_some_and(|session| matches!(session.opening, Opening::Files(_)));
        if is_in_use {
            self.set_profile(settled)
        } else {
            Ok(())
        }
    }

    pub(super) fn pin_run(&mut self, path: PathBuf) -> Result<()> {
        let session = self
            .session
            .as_ref()
            .context("open a capture of a good run first")?;
        ensure!(
            !session.judged.capture().is_live(),
            "stop the capture first, so that the whole run is judged"
        );
        let (study, target) = (session.judged.study.clone(), path.clone());
        // The whole run, whatever is in view.
        let job = move |progress: &_| {
            let pinned = init::pin(&study.analyse(None, "", progress)?, init::USUAL_HEADROOM)?;
            crate::files::write_bytes(&target, pinned.text.as_bytes())
        };
        let task = self.jobs.spawn("Making the profile", job);
        self.writing.push((task, Action::UsePinned(path)));
        Ok(())
    }

    pub(super) fn remember_profile(&mut self, profile: &Profile) -> Result<()> {
        let location = profile
            .path
            .as_ref()
            .map_or(Ok(PathBuf::from(&profile.name)), std::path::absolute)?;
        self.settings.profile = location.to_str().map(PathBuf::from);
        self.profile = profile.clone();
        Ok(())
    }

    pub(super) fn use_profile(&mut self, profile: Profile) -> Result<()> {
        self.remember_profile(&profile)?;
        self.set_profile(profile)
    }

    pub(super) fn set_profile(&mut self, profile: Profile) -> Result<()> {
        let Some(opening) = self.session.as_ref().map(|session| session.opening.clone()) else {
            return Ok(());
        };
        if matches!(opening, Opening::Files(_)) {
            self.profile = profile.clone();
        }
        let annotations = self.annotations(&opening);
        if self
            .session
            .as_mut()
            .map(|session| session.set_profile(profile, &annotations))
            .transpose()?
            == Some(true)
        {
            self.act(Action::Reload);
        }
        Ok(())
    }
}
