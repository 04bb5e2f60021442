//! Keys, dropped files and the close button.

use std::path::PathBuf;

use egui::Context;

use super::App;
use crate::base::units::from_seconds;
use crate::gui::action::{Action, Opening};
use crate::gui::state::ViewChange;
use crate::gui::{commands, keyboard};
use crate::transports::encrypted::Keys;

impl App {
    pub(super) fn take_input(&mut self, ctx: &Context) {
        let has_something_to_lose = self.put_at_risk_by(&Action::Quit).is_some()
            || self.capturing.live.is_some()
            || self.capturing.unsaved.is_some();
        if ctx.input(|input| input.viewport().close_requested()) && has_something_to_lose {
            ctx.send_viewport_cmd(egui::ViewportCommand::CancelClose);
            self.act(Action::Quit);
        }
        self.take_keys(ctx);
        self.take_dropped(ctx.input(|input| {
            input
                .raw
                .dropped_files
                .iter()
                .map(|file| file.path().to_owned())
                .collect()
        }));
        if self.state().is_some_and(|state| state.is_playing) {
            self.act(ViewChange::Advance(from_seconds(
                ctx.input(|input| input.stable_dt).min(0.2).into(),
            )));
        }
    }

    fn take_keys(&mut self, ctx: &Context) {
        let is_box_coming = self.dialogs.awaits_text() && !ctx.text_edit_focused();
        self.typed_ahead
            .release(ctx, is_box_coming || !self.actions.is_empty());
        self.dialogs.take_escape(ctx);
        let letters = keyboard::letters_are_free(ctx) && !self.dialogs.asks_for_text();
        if letters {
            self.typed_ahead.hold_after(ctx, &commands::ASKING);
        }
        // Escape takes the focus from a widget before we see the key, so the last frame counts too.
        let all = letters && keyboard::all_are_free(ctx) && self.were_keys_free;
        commands::take_keys(ctx, commands::Free { letters, all }, &self.actions);
        if let Some(tutorial) = self.tutorial.as_mut().filter(|_| all) {
            tutorial.take_keys(ctx);
        }
        if self.session.is_some() || self.trend.is_some() {
            keyboard::steer_focus(ctx);
        }
    }

    fn take_dropped(&self, dropped: Vec<PathBuf>) {
        let (key_logs, dropped): (Vec<_>, Vec<_>) =
            dropped.into_iter().partition(|path| Keys::is_log(path));
        if !key_logs.is_empty() {
            self.act(Action::UseKeyLogs(key_logs));
        }
        let (schemas, dropped): (Vec<_>, Vec<_>) = dropped
            .into_iter()
            .partition(|path| crate::profile::schemas::is_schema(path));
        if !schemas.is_empty() {
            self.act(Action::edit_profile(|file| {
                file.fields.schemas.extend(schemas)
            }));
        }
        let (profiles, captures): (Vec<_>, Vec<_>) = dropped.into_iter().partition(|path| {
            path.extension()
                .is_some_and(|it| it.eq_ignore_ascii_case("toml"))
        });
        if !captures.is_empty() {
            self.act(Action::Open(Opening::Files(captures)));
        }
        profiles
            .into_iter()
            .for_each(|path| self.act(Action::UseProfile(path)));
    }
}
