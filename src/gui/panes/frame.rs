//! What every pane has around its contents: a way to fold it, a way to fill the window with it, and the sign of focus.

use egui::{Rect, Sense, Stroke, StrokeKind, Ui, epaint::TextShape, vec2};

use crate::gui::action::Action;
use crate::gui::arrangement::BAR;
use crate::gui::layout::Pane;
use crate::gui::scene::Scene;
use crate::gui::state::ViewChange;
use crate::gui::theme::{self, colours};
use crate::gui::widgets::icons::{self, Icon};

/// The border and buttons around a pane.
pub(crate) struct PaneFrame<'a> {
    pub pane: Pane,
    pub name: &'a str,
    pub is_folded: bool,
    pub can_fold: bool,
}

/// It comes before the contents, so that their widgets lie over the header.
pub(crate) fn show(ui: &mut Ui, rect: Rect, frame: PaneFrame, scene: &Scene) {
    let (pane, name, is_folded) = (frame.pane, frame.name, frame.is_folded);
    let (state, colours) = (scene.state, colours(ui));
    if state.pane() == pane && state.shows_focus {
        ui.painter().rect_stroke(
            rect,
            7,
            Stroke::new(1.5, colours.accent),
            StrokeKind::Inside,
        );
    }
    if ui.rect_contains_pointer(rect)
        && ui.input(|input| input.pointer.any_pressed())
        && (state.pane() != pane || state.shows_focus)
    {
        scene.act(ViewChange::PointAt(pane));
    }
    let header = if is_folded {
        rect
    } else {
        rect.with_max_y(rect.top() + BAR)
    };
    let response = ui.interact(header, ui.scope_id().with("header"), Sense::CLICK);
    response.widget_info(|| {
        egui::WidgetInfo::labeled(egui::Role::TitleBar, true, format!("Header of {name}"))
    });
    if is_folded && response.clicked() {
        scene.act(Action::Fold(Some(pane)));
    } else if response.double_clicked() {
        scene.act(ViewChange::Fill(Some(pane)));
    }

    let middle = if is_folded { BAR / 2.0 } else { 17.0 };
    if frame.can_fold && !state.is_filled {
        let (icon, verb) = if is_folded {
            (Icon::Unfold, "Unfold")
        } else {
            (Icon::Fold, "Fold")
        };
        let at = rect.min + vec2(14.0, middle);
        let button = icons::button(ui, at, icon, &format!("{verb} {name}"));
        let button = button.on_hover_text(format!("{verb} (C)"));
        scene.on_click(button, Action::Fold(Some(pane)));
    }
    if is_folded {
        let title = ui
            .painter()
            .layout_no_wrap(name.to_owned(), theme::bold(13.0), colours.weak);
        ui.painter().add(match rect.width() <= BAR {
            true => TextShape::new(rect.min + vec2(23.0, BAR), title, colours.weak)
                .with_angle(std::f32::consts::FRAC_PI_2),
            false => TextShape::new(
                rect.min + vec2(26.0, middle - title.size().y / 2.0),
                title,
                colours.weak,
            ),
        });
        return;
    }
    let (icon, label, hint) = match state.is_filled {
        true => (
            Icon::Shrink,
            "Bring the other panes back".to_owned(),
            "Bring the other panes back (Z or Esc)",
        ),
        false => (
            Icon::Expand,
            format!("Fill the window with {name}"),
            "Fill the window (Z, or double-click the header)",
        ),
    };
    let button = icons::button(ui, rect.right_top() + vec2(-15.0, middle), icon, &label);
    scene.on_click(button.on_hover_text(hint), ViewChange::Fill(Some(pane)));
}
