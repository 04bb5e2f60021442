//! Undo and redo, and changes to the layout.

use crate::gui::state::FieldsFocus;
use anyhow::Result;
use egui::Context;

use super::App;
use crate::gui::action::Action;
use crate::gui::history::Edits;
use crate::gui::layout::{Pane, PaneLayout, Preset};
use crate::gui::state::{List, Tab, ViewChange, stepped};

impl App {
    /// Once the pointer is up, so that a whole drag is one step.
    pub(super) fn note_edits(&mut self, ctx: &Context) {
        if let Some(session) = self
            .session
            .as_ref()
            .filter(|_| !ctx.input(|input| input.pointer.any_down()))
        {
            let edits = Edits {
                profile: session.profile.file.clone(),
                annotations: self.annotations(&session.opening),
                range: session.state.range,
                plan: session.state.question.clone(),
            };
            self.history.note(
                (session.opening.name(), session.profile.name.clone()),
                edits,
            );
        }
    }

    pub(super) fn step_history(&mut self, goes_back: bool, ctx: &Context) -> Result<()> {
        let step = if goes_back {
            self.history.undo()
        } else {
            self.history.redo()
        };
        let (Some((name, edits)), Some(session)) = (step, &self.session) else {
            self.act(Action::Tell(format!(
                "There is nothing to {}.",
                if goes_back { "undo" } else { "redo" }
            )));
            return Ok(());
        };
        let profile = session.profile.edited(|file| *file = edits.profile)?;
        let has_other_plan = session.state.question != edits.plan;
        let has_other_range = session.state.range != edits.range;
        self.settings
            .captures
            .insert(session.opening.name(), edits.annotations);
        self.set_profile(profile)?;
        if has_other_range {
            self.apply(ViewChange::Frame(edits.range).into(), ctx)?;
        }
        if has_other_plan {
            self.apply(ViewChange::Ask(edits.plan).into(), ctx)?;
        }
        self.act(Action::Tell(format!(
            "{} the {name}.",
            if goes_back { "Undid" } else { "Redid" }
        )));
        Ok(())
    }

    pub(super) fn layout(&mut self) -> &mut PaneLayout {
        self.workbench.layout(&mut self.settings.layout)
    }

    pub(super) fn use_layout(&mut self, layout: PaneLayout) {
        self.settings.layout = layout;
        self.workbench.drop_own_layout();
        if self.state().is_some_and(|state| state.is_filled) {
            self.act(ViewChange::Fill(None));
        }
    }

    pub(super) fn use_preset(&mut self, preset: Preset) {
        self.use_layout(preset.layout());
        match preset {
            Preset::Review | Preset::Live => self.act(ViewChange::ShowTab(Tab::Traffic)),
            Preset::Packets => self.act(ViewChange::ShowList(List::Packets)),
            Preset::Messages => self.act(ViewChange::ShowFields(FieldsFocus::of_types())),
        }
    }

    pub(super) fn step_pane(&mut self, step: isize, ctx: &Context) {
        let Some((current, tab)) = self.state().map(|state| (state.pane(), state.tab)) else {
            return;
        };
        let mut panes = self.layout().panes();
        panes.retain(|pane| tab == Tab::Traffic || !matches!(pane, Pane::Timeline | Pane::Tables));
        if let Some(next) = stepped(
            panes.iter().position(|&pane| pane == current),
            step,
            panes.len(),
        ) {
            self.act(ViewChange::Focus(panes[next]));
        }
        ctx.memory_mut(|memory| {
            memory
                .focused()
                .map(|widget| memory.surrender_focus(widget))
        });
    }

    pub(super) fn fold(&mut self, pane: Option<Pane>) {
        let Some(state) = self.state() else { return };
        let pane = pane.unwrap_or(state.pane());
        if !state.is_filled && (state.tab == Tab::Traffic || !pane.is_central()) {
            let is_folded = self.layout().is_folded(pane);
            self.layout().set_folded(pane, !is_folded);
        }
    }
}
