//! Who gets the keys, and how that shows.

use egui::{Context, FocusDirection, Id, Key, Modifiers, Stroke, StrokeKind, Ui};

use super::theme;

/// Whether letters are commands, and not text or the business of a menu or a dialog.
pub(super) fn letters_are_free(ctx: &Context) -> bool {
    !ctx.text_edit_focused()
        && ctx.memory(|memory| memory.top_modal_layer().is_none())
        && !egui::Popup::is_any_open(ctx)
}

/// The same for Space, Enter, Escape and the arrows, which a focused widget uses too.
pub(super) fn all_are_free(ctx: &Context) -> bool {
    letters_are_free(ctx) && ctx.memory(|memory| memory.focused().is_none())
}

#[derive(Clone, Copy, Default)]
struct State {
    /// Tab was pressed with nothing focused, and the focused pane has yet to be drawn.
    tab_waits: bool,
    is_in_focused_pane: bool,
}

fn state<R>(ctx: &Context, use_it: impl FnOnce(&mut State) -> R) -> R {
    ctx.data_mut(|data| use_it(data.get_temp_mut_or_default(Id::unique("keyboard"))))
}

/// Keeps the first Tab for the pane or the dialog that the user is in, and the arrows within an open menu.
pub(super) fn steer_focus(ctx: &Context) {
    let tab_waits = all_are_free(ctx)
        && ctx.input(|input| input.key_pressed(Key::Tab) && input.modifiers.is_none());
    if tab_waits {
        ctx.memory_mut(|memory| memory.move_focus(FocusDirection::None));
    }
    // egui's arrows go to the nearest widget, even one that lies under the menu.
    if egui::Popup::is_any_open(ctx) && !ctx.text_edit_focused() {
        for (key, direction) in [
            (Key::ArrowDown, FocusDirection::Next),
            (Key::ArrowUp, FocusDirection::Previous),
        ] {
            if ctx.input(|input| input.key_pressed(key)) {
                ctx.memory_mut(|memory| memory.move_focus(direction));
            }
        }
    }
    state(ctx, |state| {
        *state = State {
            tab_waits,
            is_in_focused_pane: false,
        }
    });
}

/// Says whether what is drawn next has the keys. If so, a waiting Tab goes to its first widget.
pub(super) fn enter_pane(ui: &Ui, is_focused: bool) {
    let is_focused = is_focused && !is_dialog_open(ui.ctx());
    enter(ui, is_focused);
}

pub(super) fn enter(ui: &Ui, is_focused: bool) {
    let takes_tab = state(ui.ctx(), |state| {
        state.is_in_focused_pane = is_focused;
        is_focused && std::mem::take(&mut state.tab_waits)
    });
    if takes_tab {
        ui.memory_mut(|memory| memory.move_focus(FocusDirection::Next));
    }
}

fn is_dialog_open(ctx: &Context) -> bool {
    ctx.memory(|memory| {
        memory
            .areas()
            .visible_layer_ids()
            .iter()
            .any(|layer| layer.order == egui::Order::Middle)
    })
}

/// For a menu that a key opened: its first item takes the focus.
pub(super) fn focus_next_widget(ui: &Ui) {
    ui.memory_mut(|memory| {
        if memory.focused().is_none() && !ui.is_sizing_pass() {
            memory.move_focus(FocusDirection::Next);
        }
    });
}

pub(super) fn is_in_focused_pane(ui: &Ui) -> bool {
    state(ui.ctx(), |state| state.is_in_focused_pane)
}

pub(super) fn take(ui: &Ui, key: Key) -> usize {
    if all_are_free(ui.ctx()) {
        ui.input_mut(|input| input.count_and_consume_key(Modifiers::NONE, key))
    } else {
        0
    }
}

/// How many rows the arrows, the page keys, Home and End ask to move by.
pub(super) fn row_steps(ui: &Ui, page: i64) -> i64 {
    const ALL_THE_WAY: i64 = 1 << 40;
    let keys = [
        (Key::ArrowDown, 1),
        (Key::ArrowUp, -1),
        (Key::PageDown, page),
        (Key::PageUp, -page),
        (Key::End, ALL_THE_WAY),
        (Key::Home, -ALL_THE_WAY),
    ];
    keys.into_iter()
        .map(|(key, step)| step * take(ui, key) as i64)
        .sum()
}

/// An area that scrolls by the arrows while its pane has the focus, and keeps the focused widget in view.
pub(super) fn scrolled<R>(
    ui: &mut Ui,
    area: egui::ScrollArea,
    contents: impl FnOnce(&mut Ui) -> R,
) -> R {
    const ROW: f32 = 40.0;
    let page = (ui.available_height() / ROW - 1.0).max(1.0) as i64;
    let shown = area.show(ui, |ui| {
        let result = contents(ui);
        if is_in_focused_pane(ui) {
            let rows = row_steps(ui, page).clamp(-1000, 1000);
            if rows != 0 {
                ui.scroll_with_delta(egui::vec2(0.0, -ROW * rows as f32));
            }
        }
        let is_new = |id: Id| !ui.memory(|memory| memory.had_focus_last_frame(id));
        if let Some(focused) = focused(ui.ctx()).filter(|it| {
            is_new(it.id)
                && it.layer_id == ui.layer_id()
                && ui.min_rect().contains(it.rect.center())
        }) {
            ui.scroll_to_rect(focused.rect.expand(8.0), None);
        }
        result
    });
    shown.inner
}

/// Reading its response instead would take the focus from it after a click elsewhere.
fn focused(ctx: &Context) -> Option<egui::WidgetRect> {
    let id = ctx.memory(|memory| memory.focused())?;
    ctx.viewport(|viewport| viewport.this_pass.widgets.get(id).copied())
}

/// One ring for every kind of widget.
pub(super) fn paint_ring(ui: &Ui) {
    if let Some(focused) = focused(ui.ctx())
        .filter(|it| it.interact_rect.is_positive() && !ui.ctx().text_edit_focused())
    {
        let painter = ui.ctx().layer_painter(focused.layer_id);
        painter.rect_stroke(
            focused.interact_rect.expand(1.0),
            5,
            Stroke::new(2.0, theme::colours(ui).accent),
            StrokeKind::Outside,
        );
    }
}
