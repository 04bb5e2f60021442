//! Opens captures in the background, a large one in steps.

use crate::capture::Capture;
use std::path::PathBuf;

use anyhow::Result;
use egui::Context;

use super::App;
use crate::analysis::Analysis;
use crate::formats;
use crate::gui::action::{Action, Opening};
use crate::gui::jobs::{Task, sentence};
use crate::gui::panes::status;
use crate::gui::session::OpenCapture;
use crate::gui::state::{ViewChange, ViewState};
use crate::live::LiveSource;
use crate::profile::Profile;
use crate::sample;
use crate::transports::encrypted::Keys;

/// A capture that is being read in the background.
pub(super) struct Loading {
    pub opening: Opening,
    profile: Profile,
    /// What it is yet to take from a shared file.
    takes: SharedWishes,
    /// `None` for all.
    first_bytes: Option<u64>,
    /// With the file that turned out to be the other end of the same match, and no part of the capture.
    pub task: Task<(Analysis, Option<PathBuf>)>,
}

/// A file that is only read again keeps what the user has made of it since.
#[derive(Clone, Copy, Default)]
struct SharedWishes {
    profile: bool,
    view: bool,
}

/// Whether standard input may bring more later. A file that the shell has opened for us is whole.
fn is_piped() -> bool {
    !same_file::Handle::stdin()
        .and_then(|input| input.as_file().metadata())
        .is_ok_and(|about| about.is_file() && about.len() > 0)
}

fn holds_reports(path: &std::path::Path) -> bool {
    path.is_dir()
        || path
            .extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("json"))
}

/// Whether every id in the one stands for the same in the other.
fn is_start_of(start: &Capture, all: &Capture) -> bool {
    let keys = |capture: &Capture| Vec::from_iter(capture.links.iter().map(|it| it.key()));
    start.is_partial()
        && start.packet_count <= all.packet_count
        && keys(all).starts_with(&keys(start))
}

impl App {
    pub(super) fn open(&mut self, opening: Opening) -> Result<()> {
        match opening {
            Opening::Sample(_) => self.load(opening, sample::profile()),
            Opening::Files(paths) if paths == [PathBuf::from("-")] && is_piped() => {
                self.act(Action::Watch(LiveSource::Pipe(Box::new(std::io::stdin()))));
                Ok(())
            }
            Opening::Files(paths) if paths.iter().all(|path| holds_reports(path)) => {
                self.act(Action::ShowTrend(paths));
                Ok(())
            }
            Opening::Files(paths) => {
                let absolute = |path: PathBuf| {
                    std::path::absolute(&path)
                        .ok()
                        .filter(|_| path.as_os_str() != "-")
                        .unwrap_or(path)
                };
                let paths: Vec<PathBuf> = paths.into_iter().map(absolute).collect();
                let opening = Opening::Files(paths.clone());
                let is_chosen = self.take_profile_for(&opening, &paths[0]);
                self.load(opening, self.profile.clone())?;
                self.wish(SharedWishes {
                    profile: !is_chosen,
                    view: true,
                });
                Ok(())
            }
        }
    }

    pub(super) fn load(&mut self, opening: Opening, profile: Profile) -> Result<()> {
        if let Some(live) = &self.capturing.live {
            // The watcher reads again by itself, and a paused view needs its history again.
            if !live.is_following {
                self.pause();
            }
            return Ok(());
        }
        let is_reload = self
            .session
            .as_ref()
            .is_some_and(|session| session.opening == opening);
        let first_bytes = opening.next_step(None).filter(|_| !is_reload);
        self.load_start(opening, profile, first_bytes)
    }

    pub(super) fn load_start(
        &mut self,
        opening: Opening,
        profile: Profile,
        first_bytes: Option<u64>,
    ) -> Result<()> {
        let (source, annotated) = (opening.clone(), self.annotations(&opening).over(&profile)?);
        let (key_logs, chosen_keys) = (self.key_logs.clone(), self.keys.clone());
        let recorded_keys = self.capturing.keys.clone();
        let task = self.jobs.spawn("Opening", move |progress| {
            // A log grows while its program runs, and a careful user deletes it soon after.
            let keys = Keys::read(&key_logs)
                .unwrap_or(chosen_keys)
                .and(&recorded_keys);
            match (
                source.analyse_start(annotated.clone(), keys.clone(), first_bytes, progress),
                &source,
            ) {
                (Err(error), Opening::Files(paths))
                    if paths.len() == 2
                        && matches!(
                            error.downcast_ref(),
                            Some(formats::ReadError::TwoViews(_))
                        ) =>
                {
                    let first = Opening::Files(paths[..1].to_vec())
                        .analyse_start(annotated, keys, None, progress)?;
                    Ok((first, paths.last().cloned()))
                }
                (outcome, _) => Ok((outcome?, None)),
            }
        });
        self.loading = Some(Loading {
            opening,
            profile,
            takes: SharedWishes::default(),
            first_bytes,
            task,
        });
        Ok(())
    }

    fn wish(&mut self, takes: SharedWishes) {
        self.loading.iter_mut().for_each(|it| it.takes = takes);
    }

    /// Opens again, with the keys, whatever is open or on its way.
    pub(super) fn use_key_logs(&mut self, paths: Vec<PathBuf>) -> Result<()> {
        (self.keys, self.key_logs) = (Keys::read(&paths)?, paths);
        let loading = self
            .loading
            .as_ref()
            .map(|it| (it.opening.clone(), it.profile.clone()));
        let open = self
            .session
            .as_ref()
            .map(|it| (it.opening.clone(), it.profile.clone()));
        match loading.or(open) {
            Some((opening, profile)) => self.load(opening, profile)?,
            None => self.act(Action::Tell(
                "The key log will be used for the captures that you open.".to_owned(),
            )),
        }
        Ok(())
    }

    pub(super) fn take_loaded(&mut self, ctx: &Context) {
        if let Some(outcome) = self
            .loading
            .as_ref()
            .and_then(|loading| loading.task.take())
            && let Some(loading) = self.loading.take()
        {
            let failure = match outcome {
                Ok((analysis, other_end)) => self
                    .go_on(loading, analysis, other_end, ctx)
                    .err()
                    .map(|error| sentence(&format!("{error:#}"))),
                Err(message) => Some(message).filter(|_| !loading.task.was_cancelled()),
            };
            failure.into_iter().for_each(|it| self.dialogs.fail(it));
        }
    }

    /// Shows what was read, and starts on what is left.
    fn go_on(
        &mut self,
        loading: Loading,
        analysis: Analysis,
        other_end: Option<PathBuf>,
        ctx: &Context,
    ) -> Result<()> {
        let Loading {
            mut opening,
            profile,
            takes,
            first_bytes,
            ..
        } = loading;
        if takes.profile
            && let Some(carried) = Profile::carried_by(analysis.capture())?
        {
            (self.profile, self.passed_over) = (carried.clone(), None);
            self.load_start(opening, carried, first_bytes)?;
            self.wish(SharedWishes {
                profile: false,
                ..takes
            });
            return Ok(());
        }
        if let (Some(other_end), Opening::Files(paths)) = (other_end, &mut opening) {
            paths.truncate(1);
            self.act(Action::JoinWith(vec![other_end]));
        }
        if analysis.capture().is_partial() {
            self.load_start(
                opening.clone(),
                profile.clone(),
                opening.next_step(first_bytes),
            )?;
            self.wish(takes);
        }
        self.begin(OpenCapture::new(opening, profile, analysis), ctx);
        if takes.view && self.loading.is_none() {
            self.show_shared_view();
        }
        Ok(())
    }

    pub(super) fn close(&mut self, ctx: &Context) {
        (self.session, self.tutorial, self.workbench) = (None, None, self.workbench.successor());
        self.dialogs.forget_capture();
        ctx.send_viewport_cmd(egui::ViewportCommand::Title(crate::gui::APP_ID.to_owned()));
    }

    pub(super) fn begin(&mut self, mut session: OpenCapture, ctx: &Context) {
        if let Opening::Files(paths) = &session.opening {
            self.tutorial = None;
            paths
                .iter()
                .filter(|path| paths.len() == 1 && path.is_file())
                .filter(|path| {
                    self.capturing
                        .at_risk()
                        .is_none_or(|kept| kept.path != **path)
                })
                .for_each(|path| self.settings.note_opened(path));
        }
        let mut annotations = self.annotations(&session.opening);
        if annotations.adopt(session.judged.capture())
            && session
                .set_profile(session.profile.clone(), &annotations)
                .is_ok()
        {
            self.settings
                .adopted
                .insert(session.opening.name(), annotations.clone());
            self.settings
                .captures
                .insert(session.opening.name(), annotations);
        }
        let old = self
            .session
            .take()
            .filter(|old| old.opening == session.opening);
        // The panes then keep what they show until they have drawn the rest.
        let goes_on = old
            .as_ref()
            .is_some_and(|old| is_start_of(old.judged.capture(), session.judged.capture()));
        // The file may have changed, so only what names no packet or link is kept.
        if let Some(old) = old {
            let ViewState {
                range,
                filter,
                tab,
                list,
                ..
            } = old.state;
            [
                ViewChange::Frame(range),
                ViewChange::SetFilter(filter),
                ViewChange::ShowList(list),
                ViewChange::ShowTab(tab),
            ]
            .into_iter()
            .for_each(|change| session.change(change));
        }
        ctx.send_viewport_cmd(egui::ViewportCommand::Title(format!(
            "{} - wiregrove",
            session.judged.capture().name
        )));
        if !goes_on {
            (self.workbench, self.notice) = (self.workbench.successor(), status::Notice::default());
        }
        self.dialogs.forget_capture();
        self.trend = None;
        self.expect_growth(&session, ctx);
        self.session = Some(session);
    }
}
