//! Which profile is in use, and what becomes of changes to it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::App;
use crate::gui::action::{Action, Opening};
use crate::profile::{self, Profile};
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
            Action::Open(opening @ Opening::Files(_))
                if self.profile.is_edited() && !self.keeps_profile_for(opening) =>
            {
                self.edited_sample_profile().or(Some(&self.profile))
            }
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
        self.remember_profile(&settled);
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

    fn keeps_profile_for(&self, opening: &Opening) -> bool {
        self.is_profile_for_next
            || self
                .session
                .as_ref()
                .is_some_and(|it| it.opening == *opening)
    }

    /// Takes the profile that the user chose for these files, or else the one beside them. Another game's is never
    /// inherited. Returns whether it was the user's choice.
    pub(super) fn take_profile_for(&mut self, opening: &Opening, first: &Path) -> bool {
        if self.keeps_profile_for(opening) {
            let is_chosen = std::mem::take(&mut self.is_profile_for_next);
            self.settings.profiles.extend(
                self.profile
                    .location()
                    .filter(|_| is_chosen)
                    .map(|it| (opening.name(), it)),
            );
            return true;
        }
        let chosen = self.settings.profiles.get(&opening.name()).cloned();
        let beside = Some(first.with_file_name(profile::USUAL_NAME)).filter(|it| it.is_file());
        let complain = |error: &anyhow::Error| self.act(Action::Fail(format!("{error:#}")));
        let own = chosen
            .iter()
            .chain(&beside)
            .find_map(|it| Profile::find(it).inspect_err(complain).ok());
        self.passed_over = self
            .passed_over
            .take()
            .or(self.profile.path.clone())
            .filter(|_| own.is_none());
        let built_in = Profile::built_in(&self.profile.name);
        self.profile = own.or(built_in).unwrap_or_default();
        chosen.is_some()
    }

    /// It becomes that of the open capture from now on, or else that of the next.
    fn remember_profile(&mut self, profile: &Profile) {
        let opening = self
            .loading
            .as_ref()
            .map(|it| &it.opening)
            .or(self.session.as_ref().map(|it| &it.opening));
        let files = opening.filter(|it| matches!(it, Opening::Files(_)));
        // JSON holds only Unicode paths.
        if let Some(location) = profile.location().filter(|it| it.to_str().is_some()) {
            self.settings
                .profiles
                .extend(files.map(|it| (it.name(), location.clone())));
            self.settings.profile = Some(location);
        }
        (self.is_profile_for_next, self.passed_over) = (opening.is_none(), None);
        self.profile = profile.clone();
    }

    pub(super) fn use_profile(&mut self, profile: Profile) -> Result<()> {
        self.remember_profile(&profile);
        match self.loading.as_ref().map(|it| it.opening.clone()) {
            Some(opening) => self.load(opening, profile),
            None => self.set_profile(profile),
        }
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
