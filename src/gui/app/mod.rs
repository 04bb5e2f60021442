//! The application: what it holds, and one frame of it.

mod apply;
mod editing;
mod input;
mod live;
mod loading;
mod profiles;
mod sharing;

use std::path::PathBuf;

use egui::{Context, Rect, Ui};

use crate::analysis::Analysis;
use crate::gui::action::{Action, Opening};
use crate::gui::dialogs::Dialogs;
use crate::gui::history::History;
use crate::gui::jobs::{Jobs, Task, sentence};
use crate::gui::panes::{live_bar, monitor, status, top_bar::TopBar, trend::TrendView, welcome};
use crate::gui::scene::{Actions, Scene};
use crate::gui::session::OpenCapture;
use crate::gui::settings::{Annotations, Settings};
use crate::gui::state::ViewState;
use crate::gui::tutorial::Tutorial;
use crate::gui::typed_ahead::TypedAhead;
use crate::gui::workbench::{self, Workbench};
use crate::gui::{Desktop, Start, keyboard, theme};
use crate::live::TempRecording;
use crate::profile::Profile;
use crate::transports::encrypted::Keys;

/// The whole window and its state.
pub struct App {
    settings: Settings,
    /// The file, and what was last read from it or written to it. `None` if it must be left alone.
    stored: Option<(PathBuf, Settings)>,
    /// For the user's captures. The samples have their own.
    profile: Profile,
    /// The user chose it for the capture that they open next.
    is_profile_for_next: bool,
    /// The last capture's profile, where the open one has only a built-in one.
    passed_over: Option<PathBuf>,
    /// The key logs, and what they held when they were chosen. Neither is remembered past this run.
    key_logs: Vec<PathBuf>,
    keys: Keys,
    loading: Option<loading::Loading>,
    session: Option<OpenCapture>,
    capturing: live::Capturing,
    workbench: Workbench,
    trend: Option<TrendView>,
    dialogs: Dialogs,
    tutorial: Option<Tutorial>,
    /// Each with what follows once its file is written.
    writing: Vec<(Task<()>, Action)>,
    /// It gives a line on what was written, and perhaps a caution.
    sharing: Option<Task<(String, Option<String>)>>,
    history: History,
    /// Where the focused pane was last drawn.
    focused_pane: Rect,
    notice: status::Notice,
    were_keys_free: bool,
    typed_ahead: TypedAhead,
    jobs: Jobs,
    actions: Actions,
}

impl App {
    pub fn new(ctx: &Context, start: Start, desktop: Desktop) -> Self {
        theme::install(ctx);
        let actions = Actions::default();
        let stored = desktop.settings_file.and_then(|path| {
            let complain = |error: &anyhow::Error| {
                actions.push(Action::Fail(format!(
                    "{error:#}. Nothing will be remembered until that file is removed"
                )))
            };
            Settings::load(&path)
                .inspect_err(complain)
                .ok()
                .map(|settings| (path, settings))
        });
        let settings = stored
            .as_ref()
            .map(|(_, settings)| settings.clone())
            .unwrap_or_default();
        actions.push(Action::SetTheme(settings.theme));
        ctx.set_zoom_factor(settings.zoom.clamp(0.5, 4.0));
        let remembered = settings
            .profile
            .as_deref()
            .filter(|_| start.profile.is_none())
            .map(Profile::find);
        let remembered = remembered.and_then(|it| {
            it.inspect_err(|error| actions.push(Action::Fail(format!("{error:#}"))))
                .ok()
        });
        if !start.key_logs.is_empty() {
            actions.push(Action::UseKeyLogs(start.key_logs.clone()));
        }
        match start {
            Start { tutorial: true, .. } => actions.push(Action::StartTutorial),
            Start { sample: true, .. } => actions.push(Action::Open(Opening::Sample(0))),
            Start { ref captures, .. } if !captures.is_empty() => {
                actions.push(Action::Open(Opening::Files(captures.clone())))
            }
            _ => {}
        }
        let mut app = Self {
            settings,
            stored,
            is_profile_for_next: start.profile.is_some(),
            passed_over: None,
            profile: start.profile.or(remembered).unwrap_or_default(),
            key_logs: Vec::new(),
            keys: Keys::default(),
            loading: None,
            session: None,
            capturing: live::Capturing::new(desktop.recordings.clone()),
            workbench: Workbench::default(),
            dialogs: Dialogs::new(desktop.has_file_dialogs),
            tutorial: None,
            trend: None,
            writing: Vec::new(),
            sharing: None,
            history: History::default(),
            focused_pane: Rect::NOTHING,
            notice: status::Notice::default(),
            were_keys_free: true,
            typed_ahead: TypedAhead::default(),
            jobs: Jobs::new(ctx),
            actions,
        };
        let recordings = desktop.recordings.as_deref();
        app.dialogs.abandoned = recordings.map(TempRecording::abandoned).unwrap_or_default();
        app.apply_all(ctx);
        app
    }

    /// Takes effect with the next frame.
    pub fn act(&self, action: impl Into<Action>) {
        self.actions.push(action);
    }

    pub fn is_busy(&self) -> bool {
        !self.jobs.running().is_empty()
    }

    /// When it stops rising, the window has settled.
    pub fn jobs_started(&self) -> usize {
        self.jobs.started.load(std::sync::atomic::Ordering::Relaxed)
    }

    pub fn analysis(&self) -> Option<&Analysis> {
        self.session.as_ref().map(|session| &*session.judged)
    }

    /// It may be ahead of [`App::analysis`].
    pub fn rates(&self) -> Option<&crate::analysis::Measurement> {
        self.session.as_ref().map(|session| &*session.measured)
    }

    /// Whether a live capture is running, and whether the view follows it.
    pub fn is_following(&self) -> Option<bool> {
        self.capturing.live.as_ref().map(|live| live.is_following)
    }

    pub fn state(&self) -> Option<&ViewState> {
        self.session.as_ref().map(|session| &session.state)
    }

    fn annotations(&self, opening: &Opening) -> Annotations {
        let known = self.settings.captures.get(&opening.name());
        known.cloned().unwrap_or_default()
    }

    fn take_results(&mut self, ctx: &Context) {
        self.take_loaded(ctx);
        self.take_live(ctx);
        self.take_shared();
        for (task, then) in std::mem::take(&mut self.writing) {
            match task.take() {
                None => self.writing.push((task, then)),
                Some(Ok(())) => self.actions.push(then),
                Some(Err(_)) if task.was_cancelled() => {
                    self.act(Action::Tell("Cancelled. Nothing was written.".to_owned()))
                }
                Some(Err(message)) => self.act(Action::Fail(message)),
            }
        }
    }

    fn remember(&mut self, ctx: &Context) {
        self.settings.zoom = ctx.zoom_factor();
        let is_dragging = ctx.input(|input| input.pointer.any_down());
        if let Some((path, saved)) = self
            .stored
            .as_mut()
            .filter(|(_, saved)| !is_dragging && *saved != self.settings)
        {
            if let Err(error) = self.settings.save(path, saved) {
                self.actions
                    .push(Action::Tell(sentence(&format!("{error:#}"))));
            }
            *saved = self.settings.clone();
        }
    }
}

impl eframe::App for App {
    /// One capture's scroll positions mean nothing to the next. What should last is in the settings.
    fn persist_egui_memory(&self) -> bool {
        false
    }

    fn ui(&mut self, ui: &mut Ui, window: &mut eframe::Frame) {
        let ctx = ui.ctx().clone();
        self.take_results(&ctx);
        self.take_input(&ctx);
        if let Some(session) = &mut self.session {
            session.watch_file(ctx.time());
            session.advance(&self.jobs, &self.settings.colour_rules, &self.actions);
        }
        let live = self.capturing.live.as_ref();
        let annotations = self
            .session
            .as_ref()
            .and_then(|session| self.settings.captures.get(&session.opening.name()));
        let markers = annotations
            .map(|annotations| annotations.markers.clone())
            .unwrap_or_default();
        let scene = self.session.as_ref().map(|session| Scene {
            next_undo: self.history.next_undo(),
            passed_over: self.passed_over.as_deref(),
            ..session.scene(
                &markers,
                live,
                self.settings.shows_time_of_day,
                &self.jobs,
                &self.actions,
            )
        });
        let profile = self
            .session
            .as_ref()
            .map_or(&self.profile, |session| &session.profile);
        ui.painter()
            .rect_filled(ctx.content_rect(), 0, theme::colours(ui).backdrop);
        let [top, middle, bottom] = workbench::bands(ui.max_rect());
        let unsaved = self.capturing.unsaved.as_ref();
        let middle = live_bar::show(ui, middle, live, unsaved, &self.actions);
        let game = scene.as_ref().map(|it| it.judged.game());
        let middle = self
            .capturing
            .network
            .as_ref()
            .map_or(middle, |bar| bar.show(ui, middle, game));
        if let Some(live) = live.filter(|live| live.shows_monitor) {
            let question = self.dialogs.question();
            let typed = monitor::show(&ctx, live, question, &self.actions);
            self.typed_ahead.add(typed, &ctx);
        }
        let top_bar = TopBar {
            scene: scene.as_ref(),
            profile,
            settings: &self.settings,
            history: &self.history,
            actions: &self.actions,
        };
        top_bar.show(ui, top, &mut self.workbench.filter);
        match &scene {
            _ if let Some(trend) = &mut self.trend => {
                trend.show(ui, middle, &self.jobs, &self.actions)
            }
            Some(scene) => {
                let places = self
                    .workbench
                    .show(ui, middle, scene, &mut self.settings.layout);
                self.focused_pane = places.of(scene.state.pane());
                self.tutorial
                    .take_if(|tutorial| !tutorial.show(ui, scene, &places));
            }
            None if live.is_some() => live_bar::waiting(
                ui,
                middle,
                self.capturing.network.as_ref().map(|it| &it.control),
            ),
            None if self.loading.is_none() => {
                welcome::show(ui, middle, &self.settings.recent, &self.actions)
            }
            None => {}
        }
        // Once its start is shown, the status bar tells how far reading has come.
        let is_partial = scene.as_ref().is_some_and(|it| it.capture().is_partial());
        if let Some(loading) = self.loading.as_ref().filter(|_| !is_partial) {
            let name = loading.opening.name();
            welcome::loading(ui, &name, &loading.task.progress, &self.actions);
        }
        welcome::drop_hint(ui);
        status::show(ui, bottom, scene.as_ref(), &self.notice, &self.jobs);
        self.dialogs.show(
            &ctx,
            scene.as_ref(),
            profile,
            &mut self.settings,
            &self.jobs,
            &self.actions,
        );
        keyboard::paint_ring(ui);
        self.were_keys_free = keyboard::all_are_free(&ctx);
        self.apply_all(&ctx);
        self.dialogs.files.start_wanted(&ctx, window);
        self.note_edits(&ctx);
        self.remember(&ctx);
    }
}
