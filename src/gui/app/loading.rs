//! Opens captures in the background, a large one in steps.

use std::path::PathBuf;

use anyhow::Result;
use egui::Context;

use super::App;
use crate::analysis::Analysis;
use crate::formats;
use crate::gui::action::{Action, Opening};
use crate::gui::jobs::Task;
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
    /// `None` for all.
    first_bytes: Option<u64>,
    /// With the file that turned out to be the other end of the same match, and no part of the capture.
    pub task: Task<(Analysis, Option<PathBuf>)>,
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
                self.load(
                    Opening::Files(paths.into_iter().map(absolute).collect()),
                    self.profile.clone(),
                )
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
            first_bytes,
            task,
        });
        Ok(())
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
            && let Some(Loading {
                opening,
                profile,
                first_bytes,
                task,
            }) = self.loading.take()
        {
            match outcome {
                Ok((analysis, Some(other_end))) if let Opening::Files(paths) = &opening => {
                    self.begin(
                        OpenCapture::new(Opening::Files(paths[..1].to_vec()), profile, analysis),
                        ctx,
                    );
                    self.act(Action::JoinWith(vec![other_end]));
                }
                Ok((analysis, _)) => {
                    if analysis.capture().is_partial()
                        && let Err(error) = self.load_start(
                            opening.clone(),
                            profile.clone(),
                            opening.next_step(first_bytes),
                        )
                    {
                        self.dialogs.fail(error.to_string());
                    }
                    self.begin(OpenCapture::new(opening, profile, analysis), ctx);
                }
                Err(_) if task.was_cancelled() => {}
                Err(message) => self.dialogs.fail(message),
            }
        }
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
                .captures
                .insert(session.opening.name(), annotations);
        }
        // The file may have changed, so only what names no packet or link is kept.
        if let Some(old) = self
            .session
            .take()
            .filter(|old| old.opening == session.opening)
        {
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
        (self.workbench, self.notice) = (self.workbench.successor(), status::Notice::default());
        self.dialogs.forget_capture();
        self.trend = None;
        self.expect_growth(&session, ctx);
        self.session = Some(session);
    }
}
