//! Finds the next packet by filter, text or hex.

use anyhow::{Context as _, anyhow};
use egui::Context;

use crate::analysis::{AppliedFilter, Study};
use crate::base::show;
use crate::filter::{self, Filter};
use crate::gui::action::Action;
use crate::gui::jobs::{ByAddress, Latest};
use crate::gui::scene::Scene;
use crate::gui::state::ViewChange;
use crate::gui::theme::{self, colours};
use crate::gui::widgets::choice;
use crate::metrics::{PacketSet, Scope};

#[derive(Clone, Copy, Default, PartialEq)]
enum Mode {
    #[default]
    Filter,
    Text,
    Hex,
}

/// With the filter that is in force, and the text.
type PacketSearch = (Study, Option<ByAddress<AppliedFilter>>, Mode, String);

/// The window that searches for a packet.
#[derive(Default)]
pub(crate) struct Find {
    pub is_open: bool,
    wants_focus: bool,
    mode: Mode,
    text: String,
    /// A step forward or back that waits for the search.
    pending: Option<bool>,
    outcome: String,
    found: Latest<PacketSearch, PacketSet>,
}

impl Find {
    pub(crate) fn open(&mut self) {
        (self.is_open, self.wants_focus) = (true, true);
    }

    pub(crate) fn next(&mut self) {
        if self.text.is_empty() {
            self.open()
        } else {
            self.pending = Some(true)
        }
    }

    pub(crate) fn show(&mut self, ctx: &Context, scene: &Scene) {
        if self.is_open {
            self.is_open = super::window(ctx, "Find a packet", 400.0, |ui| self.controls(ui));
        }
        let Some(is_forward) = self.pending else {
            return;
        };
        let shown = scene.measured.shown.clone().map(ByAddress);
        self.found.want_current(
            scene.jobs,
            "Searching",
            (
                scene.measured.study.clone(),
                shown,
                self.mode,
                self.text.clone(),
            ),
            |(study, shown, mode, text), progress| {
                let filter = match mode {
                    Mode::Filter => Filter::compile(text, &study.capture, &study.game)
                        .map_err(|error| anyhow!(error))?,
                    Mode::Text => Filter::containing(text.as_bytes()),
                    Mode::Hex => Filter::containing_in_frame(
                        &filter::hex_bytes(text).context("type whole bytes, like de ad be ef")?,
                    ),
                };
                Ok(study
                    .select(&filter, progress)?
                    .among(shown.as_ref().map(|shown| &shown.packets)))
            },
        );
        match self.found.fresh() {
            Some(Ok(found)) => {
                self.outcome = step(
                    Scope {
                        shown: Some(found),
                        ..scene.measured.scope()
                    },
                    is_forward,
                    scene,
                )
            }
            Some(Err(error)) => {
                (self.outcome, self.is_open) = (error.clone(), true);
                self.found.forget();
            }
            None => return,
        }
        self.pending = None;
        scene.act(Action::Tell(self.outcome.clone()));
    }

    fn controls(&mut self, ui: &mut egui::Ui) {
        let hint = [
            "payload.len > 1000",
            "Text in the payload",
            "Bytes anywhere in the frame: de ad be ef",
        ][self.mode as usize];
        let field = ui
            .add(
                egui::TextEdit::singleline(&mut self.text)
                    .hint_text(hint)
                    .desired_width(f32::INFINITY)
                    .margin(egui::vec2(6.0, 4.0)),
            )
            .accessible_name("Search for");
        let is_entered =
            field.lost_focus() && ui.input(|input| input.key_pressed(egui::Key::Enter));
        ui.horizontal(|ui| {
            let mode = self.mode;
            choice(
                ui,
                &mut self.mode,
                &[
                    (Mode::Filter, "Filter"),
                    (Mode::Text, "Text"),
                    (Mode::Hex, "Hex"),
                ],
            );
            self.wants_focus |= mode != self.mode;
            let steps = [("Previous", false), ("Next", true)]
                .map(|(name, is_forward)| ui.button(name).clicked().then_some(is_forward));
            self.pending = steps
                .into_iter()
                .flatten()
                .next()
                .or(is_entered.then_some(true))
                .filter(|_| !self.text.is_empty())
                .or(self.pending);
        });
        if (self.wants_focus || is_entered) && !ui.is_sizing_pass() {
            field.request_focus();
            self.wants_focus = false;
        }
        ui.label(
            theme::remark(if self.pending.is_some() {
                "Searching…"
            } else {
                &self.outcome
            })
            .color(colours(ui).text),
        );
    }
}

/// Goes round at the ends. Returns what to tell the user.
fn step(matches: Scope, is_forward: bool, scene: &Scene) -> String {
    let count = matches.packet_count();
    let row = match scene.state.packet {
        Some(id) if is_forward => matches
            .row_of(crate::capture::PacketId(id.0 + 1))
            .min(count),
        Some(id) => matches.row_of(id).min(count) + count.max(1) - 1,
        None => 0,
    };
    let Some((row, id)) = row
        .checked_rem(count)
        .and_then(|row| Some((row, matches.packet_at(row)?)))
    else {
        return "No packet in the range and the filter matches.".to_owned();
    };
    scene.act(ViewChange::RevealPacket(id));
    format!("Match {} of {}.", show::count(row + 1), show::count(count))
}
