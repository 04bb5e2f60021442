//! Starts, follows and ends a live capture, and sees that none is lost.

use crate::gui::panes::network_bar::NetworkBar;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use egui::Context;

use super::App;
use crate::base::units::{Nanos, TimeRange};
use crate::formats::Remark;
use crate::gui::action::{Action, LiveAction, Opening, Prompt};
use crate::gui::jobs::Task;
use crate::gui::live::Live;
use crate::gui::session::OpenCapture;
use crate::gui::settings;
use crate::gui::state::{ViewChange, whole};
use crate::live::{CaptureEnding, GrowthCheck, LiveSource, TempRecording, WatchOptions};
use crate::transports::encrypted::Keys;

/// A followed file that has not grown for this long is taken as finished. If it grows again, it is followed again.
const FILE_AT_REST: Duration = Duration::from_secs(60);
/// How often an open file is asked for its length.
const GROWTH_POLL: Duration = Duration::from_millis(500);

/// The window's live capture: the one that runs, or one that has ended and is not saved.
#[derive(Default)]
pub(super) struct Capturing {
    pub root: Option<PathBuf>,
    pub live: Option<Live>,
    /// While that is a relay.
    pub network: Option<NetworkBar>,
    /// A capture that has ended, and lies only in our own folder.
    pub unsaved: Option<TempRecording>,
    saving: Option<Saving>,
    /// Is set once the open file has grown. Dropping it ends the thread that looks.
    growth: Option<Arc<OnceLock<()>>>,
    /// The user stopped following these files.
    left_alone: Option<Opening>,
    /// Whether the view is to take in the whole of the history, once that is read.
    shows_all: bool,
    /// The TLS secrets that came with the last recording, and are not in its file.
    pub keys: Keys,
}

struct Saving {
    path: PathBuf,
    task: Task<()>,
    then: Option<Box<Action>>,
}

impl Capturing {
    pub(super) fn new(root: Option<PathBuf>) -> Self {
        Self {
            root,
            ..Self::default()
        }
    }

    /// The capture that would be lost now.
    pub(super) fn at_risk(&self) -> Option<&TempRecording> {
        let running = self
            .live
            .as_ref()
            .filter(|live| !live.is_copy && live.recording.status().len > 0);
        running.map(|live| &live.kept).or(self.unsaved.as_ref())
    }
}

impl App {
    /// Returns the action unless it must wait for the user to say what becomes of the capture.
    pub(super) fn spare_the_capture(&mut self, action: Action) -> Option<Action> {
        if !leaves_the_capture(&action) {
            return Some(action);
        }
        if let Some(kept) = self.capturing.at_risk() {
            self.dialogs.ask_to_keep(kept, Some(action));
            return None;
        }
        self.discard_recording();
        self.capturing.growth = None;
        Some(action)
    }

    pub(super) fn watch(&mut self, feed: LiveSource, ctx: &Context) -> Result<()> {
        let root = self
            .capturing
            .root
            .clone()
            .unwrap_or_else(tempfile::env::temp_dir);
        let network = match &feed {
            LiveSource::Relay(relay) => Some(NetworkBar::new(relay.control())),
            _ => None,
        };
        let mut live = Live::start(feed, &root, ctx, |opening, name| {
            let profile = self.annotations(opening).over(&self.profile)?;
            Ok(WatchOptions {
                key_logs: self.key_logs.clone(),
                ..WatchOptions::new(name, profile.into())
            })
        })?;
        match self
            .session
            .as_ref()
            .filter(|session| session.opening == live.opening)
        {
            // The user is looking at something in the file.
            Some(session) => {
                live.is_following =
                    session.state.view == whole(&session.judged) && session.state.range.is_none()
            }
            None => self.close(ctx),
        }
        self.loading = None;
        (self.capturing.live, self.capturing.network) = (Some(live), network);
        Ok(())
    }

    /// Looks out for the file that has just been read to grow.
    pub(super) fn expect_growth(&mut self, session: &OpenCapture, ctx: &Context) {
        let capture = session.judged.capture();
        self.capturing.growth = None;
        let is_wanted = !capture.is_partial()
            && self.capturing.live.is_none()
            && self.capturing.unsaved.is_none()
            && self.capturing.left_alone.as_ref() != Some(&session.opening);
        let Opening::Files(paths) = &session.opening else {
            return;
        };
        // A part that was still empty is not among the files.
        let len = capture
            .files
            .get(paths.len() - 1)
            .map_or(0, |file| file.len);
        let last_time = capture.epoch.map(|epoch| epoch + capture.duration);
        let Some(mut growth) = paths
            .last()
            .filter(|_| is_wanted)
            .and_then(|path| GrowthCheck::of(path, len, last_time))
        else {
            return;
        };
        let has_come = Arc::downgrade(self.capturing.growth.insert(Arc::default()));
        let ctx = ctx.clone();
        std::thread::spawn(move || {
            while has_come.strong_count() > 0 && !growth.has_come() {
                std::thread::sleep(GROWTH_POLL);
            }
            has_come.upgrade().inspect(|has_come| {
                has_come.set(()).ok();
                ctx.request_repaint();
            });
        });
    }

    pub(super) fn take_live(&mut self, ctx: &Context) {
        if self
            .capturing
            .growth
            .take_if(|growth| growth.get().is_some())
            .is_some()
            && let Some(session) = &self.session
            && let Opening::Files(paths) = &session.opening
            && session.judged.capture().check_unchanged().is_ok()
        {
            self.act(Action::Watch(LiveSource::Files(paths.clone())));
        }
        self.take_saved();
        self.take_update(ctx);
        if let Some(live) = &mut self.capturing.live {
            let status = live.recording.status();
            for notice in &status.notices[live.notices_shown..] {
                self.actions.push(Action::Tell(notice.clone()));
            }
            live.notices_shown = status.notices.len();
            let epoch = self
                .session
                .as_ref()
                .and_then(|it| it.judged.capture().epoch);
            if let Some((bar, epoch)) = self.capturing.network.as_mut().zip(epoch) {
                for (time, name) in bar.control.markers().into_iter().skip(bar.markers_shown) {
                    bar.markers_shown += 1;
                    self.actions.push(Action::annotate(move |it| {
                        it.mark((time - epoch).max(0), Some(name))
                    }));
                }
            }
            if live.is_copy {
                let left = FILE_AT_REST.saturating_sub(status.last_growth.elapsed());
                if left.is_zero() {
                    live.recording.stop()
                } else {
                    ctx.request_repaint_after(left)
                }
            }
            if status.ending.is_some()
                && let Err(error) = self.conclude()
            {
                self.act(Action::Fail(format!("{error:#}")));
            }
        }
        let shows_excerpt = self
            .session
            .as_ref()
            .is_some_and(|session| session.judged.capture().is_live());
        self.jobs.is_following = shows_excerpt
            && self
                .capturing
                .live
                .as_ref()
                .is_some_and(|live| live.is_following);
    }

    fn take_update(&mut self, ctx: &Context) {
        let Some(live) = &mut self.capturing.live else {
            return;
        };
        if let Some(session) = &mut self.session {
            live.wish(&session.annotated.0, &session.state.filter, &self.key_logs);
        }
        // Menus, drags and editors hold ids of the capture that is shown.
        let is_held = egui::Popup::is_any_open(ctx)
            || ctx.input(|input| input.pointer.any_down())
            || self.dialogs.holds_ids();
        if let Some(session) = &mut self.session
            && !is_held
            && let Some(history) = live.history.as_ref().and_then(Task::take)
        {
            live.history = None;
            match history {
                Ok(analysis) => session.replace(Arc::new(analysis), None, &mut self.jobs),
                Err(message) => self.actions.push(Action::Tell(message)),
            }
            if std::mem::take(&mut self.capturing.shows_all) {
                session.change(ViewChange::Frame(None));
            }
        }
        let Some(update) = live.newest.get() else {
            return;
        };
        live.update = Some(update.clone());
        if !live.is_following || is_held {
            return;
        }
        let Some(session) = &mut self.session else {
            let session = OpenCapture::new(
                live.opening.clone(),
                self.profile.clone(),
                (*update.analysis).clone(),
            );
            return self.begin(session, ctx);
        };
        let viewed = match &update.viewed {
            Some((filter, Err(error))) if *filter == session.state.filter => {
                self.actions.push(Action::Tell(format!(
                    "The filter was taken off. {}",
                    error.lines().next().unwrap_or_default()
                )));
                session.state.filter.clear();
                None
            }
            Some((_, viewed)) => viewed.clone().ok(),
            None => None,
        };
        if !Arc::ptr_eq(
            &session.judged.0,
            viewed.as_ref().unwrap_or(&update.analysis),
        ) {
            session.replace(update.analysis.clone(), viewed, &mut self.jobs);
            session.change(ViewChange::Frame(None));
        }
    }

    /// The recording has ended, so its file is opened as any other is.
    fn conclude(&mut self) -> Result<()> {
        let Some(live) = self.end_recording() else {
            return Ok(());
        };
        let status = live.recording.status();
        if let Some(CaptureEnding::Fault(fault)) = &status.ending {
            self.act(Action::Fail(fault.clone()));
        }
        if live.kept.bytes() == 0 || status.packets == 0 && status.len > 0 {
            self.act(Action::Tell("No packets came.".to_owned()));
            live.kept.discard();
            return Ok(());
        }
        let opening = Opening::Files(
            status
                .originals
                .clone()
                .unwrap_or_else(|| vec![live.kept.path.clone()]),
        );
        self.rename_capture(&live.opening, &opening, false);
        if status.originals.is_some() {
            if self.capturing.left_alone.is_some() {
                self.capturing.left_alone = Some(opening.clone());
            }
            live.kept.discard();
        } else {
            let kept = self.capturing.unsaved.insert(live.kept);
            if status.ending == Some(CaptureEnding::Stopped) && !self.dialogs.asks_to_keep() {
                self.dialogs.ask_to_keep(kept, None);
            }
        }
        self.load(opening, self.profile.clone())
    }

    /// Waits for its last packets, which takes under a second.
    fn end_recording(&mut self) -> Option<Live> {
        let mut live = self.capturing.live.take()?;
        self.capturing.network = None;
        live.recording.stop();
        self.capturing.keys = live.recording.wait_for_end(None).keys;
        if let Some((start, end)) = live
            .open_range
            .take()
            .zip(live.newest.now())
            .filter(|(start, end)| end > start)
        {
            self.settings
                .captures
                .entry(live.opening.name())
                .or_default()
                .name_range(TimeRange::new(start, end), None);
        }
        Some(live)
    }

    /// The same packets are now in another file, and their markers and ranges go with them.
    fn rename_capture(&mut self, old: &Opening, new: &Opening, forgets_old: bool) {
        let annotations = self.annotations(old);
        if forgets_old {
            self.settings.captures.remove(&old.name());
        }
        self.settings.captures.insert(new.name(), annotations);
        if let Some(session) = self
            .session
            .as_mut()
            .filter(|session| session.opening == *old)
        {
            session.opening = new.clone();
        }
    }

    /// The open capture's markers and ranges, for its file.
    fn remarks(&self) -> Vec<Remark> {
        let of_session = |session: &OpenCapture| {
            let epoch = session.judged.capture().epoch?;
            let own = self.annotations(&session.opening);
            Some(settings::remarks(epoch, &own.markers, &own.ranges))
        };
        self.session
            .as_ref()
            .and_then(of_session)
            .unwrap_or_default()
    }

    fn discard_recording(&mut self) {
        let running = self.end_recording().map(|live| live.kept);
        for kept in running.into_iter().chain(self.capturing.unsaved.take()) {
            self.settings
                .captures
                .remove(&Opening::Files(vec![kept.path.clone()]).name());
            kept.discard();
        }
    }

    fn take_saved(&mut self) {
        let Some(outcome) = self
            .capturing
            .saving
            .as_ref()
            .and_then(|saving| saving.task.take())
        else {
            return;
        };
        let Some(Saving { path, then, .. }) = self.capturing.saving.take() else {
            return;
        };
        let (Ok(()), Some(kept)) = (&outcome, &self.capturing.unsaved) else {
            outcome
                .err()
                .into_iter()
                .for_each(|message| self.act(Action::Fail(message)));
            return self.act(Action::Reload);
        };
        let saved = Opening::Files(vec![path.clone()]);
        self.rename_capture(&Opening::Files(vec![kept.path.clone()]), &saved, true);
        self.discard_recording();
        self.settings.note_opened(&path);
        self.act(then.map_or(Action::Open(saved), |then| *then));
    }

    /// The moment that a marker is for: now in a live view, and else the one that the user points at.
    pub(super) fn moment(&self) -> Option<Nanos> {
        let now = self
            .capturing
            .live
            .as_ref()
            .filter(|live| live.is_following)
            .and_then(|live| live.newest.now());
        let OpenCapture { state, judged, .. } = self.session.as_ref()?;
        let selected = state.packet.map(|id| judged.capture().packet(id).time);
        now.or(state.playhead)
            .or(state.cursor)
            .or(selected)
            .or(Some(state.view.end))
    }

    /// Returns whether the change is still to be applied.
    pub(super) fn heed_change(&mut self, change: &ViewChange) -> bool {
        let Some(live) = &self.capturing.live else {
            return true;
        };
        if matches!(change, ViewChange::TogglePlay) {
            self.act(if live.is_following {
                LiveAction::Pause
            } else {
                LiveAction::Follow
            });
            return false;
        }
        if change.holds_the_view() {
            self.capturing.shows_all = matches!(change, ViewChange::Frame(None));
            if live.is_following {
                self.pause();
            }
        }
        true
    }

    pub(super) fn pause(&mut self) {
        if let Some((live, session)) = self.capturing.live.as_mut().zip(self.session.as_ref()) {
            live.pause(session.annotated.0.clone(), &self.jobs);
            self.jobs.is_following = false;
        }
    }

    pub(super) fn apply_live(&mut self, action: LiveAction, ctx: &Context) -> Result<()> {
        match (action, &mut self.capturing.live) {
            (LiveAction::Save(path, then), _) => {
                if let Some(live) = self.end_recording() {
                    self.capturing.unsaved = Some(live.kept);
                }
                if let Some(kept) = &self.capturing.unsaved {
                    let path = std::path::absolute(if path.extension().is_some() {
                        path
                    } else {
                        path.with_extension("pcapng")
                    })?;
                    let (from, to) = (kept.path.clone(), path.clone());
                    let remarks = self.remarks();
                    let save = move |_: &_| TempRecording::save(&from, &to, &remarks);
                    let task = self.jobs.spawn("Saving the capture", save);
                    self.capturing.saving = Some(Saving { path, task, then });
                }
            }
            (LiveAction::Discard(then), _) => {
                self.loading = None;
                self.discard_recording();
                self.close(ctx);
                then.into_iter().for_each(|then| self.act(*then));
            }
            (LiveAction::Recover(kept), _) => {
                let opening = Opening::Files(vec![kept.path.clone()]);
                self.capturing.unsaved = Some(kept);
                self.load(opening, self.profile.clone())?;
            }
            (_, None) => {}
            (LiveAction::Follow, Some(live)) => {
                live.is_following = true;
                live.history = None;
            }
            (LiveAction::Pause, Some(_)) => self.pause(),
            (LiveAction::ToggleMonitor, Some(live)) => live.shows_monitor ^= true,
            (LiveAction::Stop, Some(live)) => {
                self.capturing.left_alone = live.is_copy.then(|| live.opening.clone());
                live.recording.stop();
            }
            (LiveAction::ToggleRange, Some(live)) => {
                match (live.open_range.take(), live.newest.now()) {
                    (Some(start), Some(end)) if end > start => {
                        let range = TimeRange::new(start, end);
                        self.act(Action::annotate(move |annotations| {
                            annotations.name_range(range, None)
                        }));
                        self.act(Prompt::RangeName(range));
                    }
                    (_, now) => live.open_range = now,
                }
            }
        }
        Ok(())
    }
}

pub(super) fn leaves_the_capture(action: &Action) -> bool {
    use Action::*;
    matches!(
        action,
        Quit | Close | Open(_) | Watch(_) | StartTutorial | Live(LiveAction::Recover(_))
    )
}
