//! Carries out the actions that a frame asked for.

use super::App;
use crate::gui::action::{Action, Dialog, Opening, Prompt};
use crate::gui::jobs::sentence;
use crate::gui::layout::Pane;
use crate::gui::panes::{status, trend::TrendView};
use crate::gui::settings::Theme;
use crate::gui::state::{CompareMode, ViewChange};
use crate::gui::tutorial::Tutorial;
use crate::gui::{export, picture};
use crate::profile::Profile;
use anyhow::Result;
use egui::Context;
use std::path::{Path, PathBuf};

impl App {
    pub(super) fn apply_all(&mut self, ctx: &Context) {
        for action in self.actions.take() {
            // egui closes a menu only on a click.
            if !matches!(action, Action::Change(ViewChange::Point(_)))
                && ctx.input(|input| input.key_pressed(egui::Key::Enter))
            {
                egui::Popup::close_all(ctx);
            }
            if let Err(error) = self.apply(action, ctx) {
                self.dialogs.fail(sentence(&format!("{error:#}")));
            }
            ctx.request_repaint();
        }
    }

    pub(super) fn apply(&mut self, action: Action, ctx: &Context) -> Result<()> {
        if let Some(profile) = self.put_at_risk_by(&action).cloned() {
            self.dialogs.ask_to_save(&profile, action);
            return Ok(());
        }
        let Some(action) = self.spare_the_capture(action) else {
            return Ok(());
        };
        if let Action::Change(change) = &action
            && !self.heed_change(change)
        {
            return Ok(());
        }
        if let Action::Change(change) = &action
            && let Some(pane) = change.pane().filter(|&pane| pane != Pane::Graph)
        {
            self.layout().set_folded(pane, false);
        }
        let shown = self.session.as_ref().map(|it| (&*it.judged, &it.state));
        match action {
            Action::Watch(feed) => self.watch(feed, ctx)?,
            Action::Live(action) => self.apply_live(action, ctx)?,
            Action::Mark => {
                if let Some(time) = self.moment() {
                    self.act(Action::annotate(move |annotations| {
                        annotations.mark(time, None)
                    }));
                    self.act(Prompt::MarkerName(time));
                }
            }
            Action::Open(opening) => self.open(opening)?,
            Action::ShowTrend(paths) => {
                self.trend = (!paths.is_empty()).then(|| TrendView::of(paths))
            }
            Action::ToggleTimeOfDay => self.settings.shows_time_of_day ^= true,
            Action::CancelOpening => self.loading = None,
            Action::Close => self.close(ctx),
            Action::UseProfile(name) => self.use_profile(Profile::find(&name)?)?,
            Action::UseKeyLogs(paths) => self.use_key_logs(paths)?,
            Action::SaveThen(path, then) => {
                self.settle_edits(Some(&path))?;
                self.act(*then);
            }
            Action::DiscardThen(then) => {
                self.settle_edits(None)?;
                self.act(*then);
            }
            Action::Show(dialog) => self.dialogs.open(dialog, shown),
            Action::ChooseFile(request) => self.dialogs.files.ask(request),
            Action::Write(path, write) => {
                self.protect_inputs(&path)?;
                let then = Action::Tell(format!("Wrote {}.", path.display()));
                let job = move |progress: &_| write(&path, progress);
                self.writing.push((self.jobs.spawn("Writing", job), then));
            }
            Action::Share(path, request) => self.share(path, request)?,
            Action::PinRun(path) => self.pin_run(path)?,
            Action::UsePinned(path) => {
                let profile = Profile::load(&path)?;
                let summary = crate::tools::init::summary(&profile.file);
                self.use_profile(profile)?;
                self.act(Action::Tell(format!("Wrote {}. {summary}", path.display())));
            }
            Action::SaveImage(rect) => self.act(picture::save(ctx, rect, shown)),
            Action::SavePane => self.act(Action::SaveImage(self.focused_pane)),
            Action::ExportPlan => self.act(match self.workbench.tabs.whatif.page.fresh() {
                Some(Ok(page)) => export::page("Plan", page.clone()),
                _ => Action::Tell("Make a plan first: press P.".to_owned()),
            }),
            Action::SetTheme(theme) => self.set_theme(theme, ctx),
            Action::Undo => self.step_history(true, ctx)?,
            Action::Redo => self.step_history(false, ctx)?,
            Action::StepPane(step) => self.step_pane(step, ctx),
            Action::Fold(pane) => self.fold(pane),
            Action::UsePreset(preset) => self.use_preset(preset),
            Action::UseLayout(layout) => self.use_layout(layout),
            Action::RememberLayout(name) => {
                let layout = self.layout().clone();
                self.settings.layouts.insert(name, layout);
            }
            Action::ForgetLayout(name) => drop(self.settings.layouts.remove(&name)),
            Action::StartTutorial => {
                (self.session, self.tutorial) = (None, Some(Tutorial::default()));
                self.open(Opening::Sample(0))?;
            }
            Action::Tell(message) => self.notice = status::Notice::new(message, ctx),
            Action::Fail(message) => self.dialogs.fail(sentence(&message)),
            Action::Quit => ctx.send_viewport_cmd(egui::ViewportCommand::Close),
            Action::Change(_)
            | Action::Reload
            | Action::ReadProfileAgain
            | Action::EditProfile(_)
            | Action::Annotate(_)
            | Action::SaveProfile(_)
            | Action::RemoveRange(_)
            | Action::StepIncident(_)
            | Action::ExplainHere
            | Action::JoinWith(_)
            | Action::CheckAgain
            | Action::CompareWith(_)
            | Action::ProjectWith(_)
            | Action::DeclareProtocol
            | Action::FindNext
            | Action::FocusFilter => self.apply_to_capture(action, ctx)?,
        }
        Ok(())
    }

    /// Refuses to write over a file that the window reads.
    pub(super) fn protect_inputs(&self, path: &Path) -> Result<()> {
        let compared = match &self.workbench.tabs.compare.other {
            Some(Opening::Files(paths)) => &paths[..],
            _ => &[],
        };
        let profile = self
            .session
            .as_ref()
            .map_or(&self.profile, |it| &it.profile);
        let inputs = compared
            .iter()
            .chain(&profile.path)
            .chain(&self.workbench.tabs.join.paths)
            .chain(self.trend.iter().flat_map(|trend| &trend.paths))
            .chain(&self.key_logs);
        crate::files::protect_inputs(path, inputs.map(PathBuf::as_path))
    }

    fn set_theme(&mut self, theme: Theme, ctx: &Context) {
        self.settings.theme = theme;
        ctx.set_theme(match theme {
            Theme::Dark => egui::ThemePreference::Dark,
            Theme::Light => egui::ThemePreference::Light,
            Theme::System => egui::ThemePreference::System,
        });
    }

    /// The actions that mean nothing while no capture is open.
    fn apply_to_capture(&mut self, action: Action, ctx: &Context) -> Result<()> {
        let Some(session) = &mut self.session else {
            return Ok(());
        };
        match action {
            Action::Change(change) => session.change(change),
            Action::Reload => {
                let (opening, profile) = (session.opening.clone(), session.profile.read_again()?);
                if matches!(opening, Opening::Files(_)) {
                    self.profile = profile.clone();
                }
                self.load(opening, profile)?;
            }
            Action::ReadProfileAgain => {
                let profile = session.profile.read_again()?;
                self.set_profile(profile)?;
            }
            Action::EditProfile(edit) => match session.profile.edited(edit) {
                Ok(edited) => self.set_profile(edited)?,
                Err(error) => self.act(Action::Tell(sentence(&format!("{error:#}")))),
            },
            Action::Annotate(edit) => {
                let captures = &mut self.settings.captures;
                let annotations = captures.entry(session.opening.name()).or_default();
                let mut edited = annotations.clone();
                edit(&mut edited);
                session.set_profile(session.profile.clone(), &edited)?;
                *annotations = edited;
            }
            Action::SaveProfile(path) => {
                let (profile, opening) = (session.profile.clone(), session.opening.clone());
                let saved = self.annotations(&opening).over(&profile)?.save(&path)?;
                // Saving the sample's profile must not cost the user's own its unsaved changes.
                if matches!(opening, Opening::Sample(_)) && self.profile.is_edited() {
                    self.set_profile(saved)?;
                } else {
                    self.use_profile(saved)?;
                }
                self.act(Action::Tell(format!("Saved {}.", path.display())));
            }
            Action::RemoveRange(name) => {
                let ranges = &session.profile.file.ranges;
                if let Some(at) = ranges.iter().position(|range| range.name == name) {
                    self.act(Action::edit_profile(move |file| {
                        drop(file.ranges.remove(at))
                    }));
                }
                self.act(Action::annotate(move |annotations| {
                    annotations.ranges.retain(|range| range.name != name)
                }));
            }
            Action::StepIncident(step) => {
                let has_any = session.step_incident(step);
                if !has_any {
                    self.act(Action::Tell("There is no incident.".to_owned()));
                }
            }
            Action::ExplainHere => {
                let state = &session.state;
                let moment = state
                    .cursor
                    .or(state.playhead)
                    .or(state.incident.map(|incident| incident.start))
                    .unwrap_or(state.view.start + state.view.len() / 2);
                self.act(Action::Show(Dialog::Explanation(moment)));
            }
            Action::JoinWith(paths) => {
                session.change(ViewChange::Compare(CompareMode::OtherEnd));
                self.workbench.tabs.join.paths = paths;
            }
            Action::CheckAgain => session.check_again(),
            Action::CompareWith(other) => self.workbench.tabs.compare.other = Some(other),
            Action::ProjectWith(paths) => self.workbench.tabs.projection.others.extend(paths),
            Action::DeclareProtocol => {
                let link = session.state.selection.link_to_declare(&session.judged);
                self.act(link.map_or(
                    Action::Tell("There is no link to declare a protocol on.".to_owned()),
                    |it| Action::Show(Dialog::Protocol(it)),
                ));
            }
            Action::FindNext => self.dialogs.find.next(),
            Action::FocusFilter => self.workbench.filter.focus(ctx),
            // `apply` has carried out the rest.
            _ => {}
        }
        Ok(())
    }
}
