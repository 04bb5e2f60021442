//! Parts that several panes use.

pub(crate) mod chart;
pub(crate) mod icons;
pub(crate) mod long_list;
pub(super) mod page;
pub(crate) mod split;
pub(crate) mod table;
pub(crate) mod time_axis;

use egui::{
    Align, Color32, FontId, Layout, Pos2, Rect, Response, Role, Sense, Stroke, Ui, UiBuilder,
    WidgetInfo, vec2,
};

use super::scene::Scene;
use super::state::ViewChange;
use super::theme::{self, colours};

/// Between panes.
pub(super) const GAP: f32 = 6.0;

/// A pane's rounded ground, with its contents clipped to it.
pub(super) fn card<R>(
    ui: &mut Ui,
    rect: Rect,
    name: &str,
    contents: impl FnOnce(&mut Ui) -> R,
) -> R {
    ui.painter().rect_filled(rect, 7, colours(ui).pane);
    let builder = UiBuilder::new()
        .id_salt(name)
        .max_rect(rect.shrink2(vec2(10.0, 6.0)))
        .accessibility_label(name);
    let mut inner = ui.new_child(builder);
    inner.set_clip_rect(rect);
    contents(&mut inner)
}

/// A pane's first line, between the buttons that fold it and fill the window with it.
pub(super) fn pane_header(
    ui: &mut Ui,
    title: impl FnOnce(&mut Ui),
    controls: impl FnOnce(&mut Ui),
) {
    const BUTTON: f32 = 16.0;
    let (_, line) = ui.allocate_space(vec2(ui.available_width(), 22.0));
    let inside = UiBuilder::new().max_rect(line.shrink2(vec2(BUTTON, 0.0)));
    header(&mut ui.new_child(inside), title, controls);
}

/// `controls` are added from the right.
pub(super) fn header(ui: &mut Ui, title: impl FnOnce(&mut Ui), controls: impl FnOnce(&mut Ui)) {
    egui::Sides::new()
        .height(22.0)
        .shrink_left()
        .truncate()
        .show(ui, title, |ui| {
            ui.style_mut().override_font_id = Some(theme::SMALL);
            ui.spacing_mut().button_padding = vec2(6.0, 2.0);
            ui.spacing_mut().interact_size.y = 20.0;
            ui.spacing_mut().item_spacing.x = 6.0;
            controls(ui);
        });
}

/// Figures fade while newer ones are on their way. A short wait passes almost unseen.
pub(super) fn fade_if(ui: &mut Ui, what: &str, is_stale: bool) {
    let id = ui.scope_id().with(("stale", what));
    let seconds = if is_stale { 0.3 } else { 0.0 };
    let staleness = ui.ctx().animate_bool_with_time(id, is_stale, seconds);
    ui.set_opacity(ui.opacity().min(1.0 - 0.55 * staleness));
}

pub(super) fn titled(title: &str) -> impl FnOnce(&mut Ui) {
    move |ui| drop(ui.label(theme::title(title)))
}

/// Says why the rest of a pane is empty.
pub(super) fn empty(ui: &mut Ui, reason: &str) {
    let rect = ui.available_rect_before_wrap();
    let rect = rect
        .shrink2(vec2((rect.width() / 2.0 - 210.0).max(8.0), 0.0))
        .with_min_y(rect.top() + (rect.height() / 2.0 - 30.0).clamp(0.0, 160.0));
    let centred = UiBuilder::new().layout(Layout::top_down(Align::Center));
    ui.scope_builder(centred.max_rect(rect), |ui| ui.weak(reason));
}

/// Returns the one that was clicked.
pub(super) fn tabs<T: Copy + PartialEq>(ui: &mut Ui, current: T, all: &[(T, &str)]) -> Option<T> {
    let colours = colours(ui);
    let texts: Vec<_> = all
        .iter()
        .map(|(_, name)| {
            ui.painter()
                .layout_no_wrap((*name).to_owned(), theme::bold(13.0), Color32::PLACEHOLDER)
        })
        .collect();
    let spare = ui.available_width() - texts.iter().map(|text| text.size().x).sum::<f32>();
    ui.spacing_mut().item_spacing.x = (spare / all.len() as f32).clamp(4.0, 18.0);
    let mut clicked = None;
    for (&(tab, name), text) in all.iter().zip(texts) {
        let (rect, response) = ui.allocate_exact_size(vec2(text.size().x, 22.0), Sense::click());
        response.widget_info(|| WidgetInfo::selected(Role::Tab, true, tab == current, name));
        let colour = if tab == current || response.hovered() || response.has_focus() {
            colours.text
        } else {
            colours.weak
        };
        let at = rect.left_center() - vec2(0.0, text.size().y / 2.0);
        ui.painter().galley(at, text, colour);
        if tab == current {
            let stroke = Stroke::new(2.0, colours.accent);
            ui.painter().hline(rect.x_range(), rect.bottom(), stroke);
        }
        clicked = clicked.or(response.clicked().then_some(tab));
    }
    clicked
}

/// A few values side by side, in reading order whichever way the row runs.
pub(super) fn choice<T: Copy + PartialEq>(ui: &mut Ui, value: &mut T, all: &[(T, &str)]) {
    let gap = std::mem::replace(&mut ui.spacing_mut().item_spacing.x, 1.0);
    let mut all = all.to_vec();
    if ui.layout().prefer_right_to_left() {
        all.reverse();
    }
    for (option, name) in all {
        ui.selectable_value(value, option, name);
    }
    ui.add_space(gap);
    ui.spacing_mut().item_spacing.x = gap;
}

/// Returns whether the value changed.
pub(super) fn drop_down<T: Copy + PartialEq>(
    ui: &mut Ui,
    name: &str,
    value: &mut T,
    all: &[(T, impl AsRef<str>)],
) -> bool {
    let before = *value;
    let current = all
        .iter()
        .find(|(option, _)| option == value)
        .map_or(name, |(_, text)| text.as_ref());
    let list = egui::ComboBox::from_id_salt(name)
        .width(0.0)
        .selected_text(current)
        .show_ui(ui, |ui| {
            for (option, text) in all {
                if ui.selectable_value(value, *option, text.as_ref()).clicked() {
                    ui.close();
                }
            }
        });
    list.response.accessible_name(name);
    *value != before
}

pub(super) fn number<T: egui::emath::Numeric>(
    ui: &mut Ui,
    name: &str,
    value: &mut T,
    range: std::ops::RangeInclusive<T>,
    unit: &str,
) -> Response {
    let speed = (value.to_f64().abs() / 100.0).max(if T::INTEGRAL { 0.1 } else { 0.01 });
    let text = |value: f64, _| ((value * 1000.0).round() / 1000.0).to_string();
    let field = egui::DragValue::new(value)
        .range(range)
        .clamp_existing_to_range(false)
        .speed(speed)
        .custom_formatter(text)
        .update_while_editing(false);
    ui.add(if unit.is_empty() {
        field
    } else {
        field.suffix(format!(" {unit}"))
    })
    .accessible_name(name)
}

/// A label and its number, kept on one line of a wrapping row.
pub(super) fn labelled<T: egui::emath::Numeric>(
    ui: &mut Ui,
    name: &str,
    value: &mut T,
    range: std::ops::RangeInclusive<T>,
    unit: &str,
) {
    if ui.available_size_before_wrap().x < 7.0 * (name.len() + unit.len()) as f32 + 70.0 {
        ui.end_row();
    }
    ui.weak(name);
    number(ui, name, value, range, unit);
    ui.add_space(6.0);
}

/// A number that can be off. `usual` is what it starts at.
pub(super) fn optional<T: egui::emath::Numeric>(
    ui: &mut Ui,
    name: &str,
    value: &mut Option<T>,
    usual: T,
    range: std::ops::RangeInclusive<T>,
    unit: &str,
) {
    let (mut is_on, mut amount) = (value.is_some(), value.unwrap_or(usual));
    ui.checkbox(&mut is_on, name);
    ui.add_enabled_ui(is_on, |ui| {
        number(ui, &format!("{name}, amount"), &mut amount, range, unit)
    });
    *value = is_on.then_some(amount);
}

pub(super) fn shortened(text: &str, most: usize) -> String {
    if text.chars().count() > most {
        text.chars().take(most - 1).chain(['…']).collect()
    } else {
        text.to_owned()
    }
}

/// A narrowing that is in force. Clicking it lifts it.
pub(super) fn chip(ui: &mut Ui, text: &str, hint: &str) -> bool {
    let short = shortened(text, 30);
    ui.add(egui::Button::new(format!("{short}  ×")).fill(colours(ui).selected))
        .on_hover_text(hint)
        .clicked()
}

/// Text on one line, cut with an ellipsis. Returns where it went.
pub(super) fn fitted(
    painter: &egui::Painter,
    at: Pos2,
    align: egui::Align2,
    text: String,
    font: FontId,
    colour: Color32,
    width: f32,
) -> Rect {
    let mut job = egui::text::LayoutJob::simple_singleline(text, font, colour);
    job.wrap = egui::text::TextWrapping::truncate_at_width(width);
    let galley = painter.layout_job(job);
    let rect = align.anchor_size(at, galley.size());
    painter.galley(rect.min, galley, colour);
    rect
}

/// Shows at once, since it follows the pointer over a picture.
pub(super) fn tooltip(response: &Response, contents: impl FnOnce(&mut Ui)) {
    if !response.context_menu_opened() {
        let tip = egui::Tooltip::always_open(
            response.ctx.clone(),
            response.layer_id,
            response.id,
            egui::PopupAnchor::Pointer,
        );
        tip.gap(16.0).show(|ui| {
            ui.style_mut().wrap_mode = Some(egui::TextWrapMode::Extend);
            ui.spacing_mut().item_spacing.y = 2.0;
            contents(ui);
        });
    }
}

pub(super) fn copy_item(ui: &mut Ui, name: &str, text: impl FnOnce() -> String) {
    if ui.button(name).clicked() {
        ui.ctx().copy_text(text());
        ui.close();
    }
}

/// Menu items that set the filter, or narrow it.
pub(super) fn filter_items(ui: &mut Ui, scene: &Scene, what: &str, filter: &str) {
    let current = &scene.state.filter;
    let joined = |test: String| {
        if current.is_empty() {
            test
        } else {
            format!("({current}) && {test}")
        }
    };
    for (verb, filter) in [
        ("Filter on", joined(filter.to_owned())),
        ("Filter out", joined(format!("!({filter})"))),
    ] {
        let button = ui.button(format!("{verb} {what}")).on_hover_text(&filter);
        scene.on_click(button, ViewChange::SetFilter(filter));
    }
}

/// A picture that can be clicked and dragged on.
pub(super) fn picture(ui: &Ui, rect: Rect, name: &str) -> Response {
    let response = ui.interact(rect, ui.scope_id().with(name), Sense::CLICK | Sense::DRAG);
    response.widget_info(|| WidgetInfo::labeled(Role::Image, true, name));
    response
}

/// A part of a picture that acts as a button. `id` tells it from the others, and `name` is for screen readers.
pub(super) fn hotspot(
    ui: &Ui,
    rect: Rect,
    id: impl egui::AsIdSalt,
    name: impl Fn() -> String,
) -> Response {
    let response = ui.interact(rect, ui.scope_id().with(id), Sense::CLICK);
    response.widget_info(|| WidgetInfo::labeled(Role::Button, true, name()));
    response
}

/// A line of widgets from left to right, laid over `rect`.
pub(super) fn row(ui: &mut Ui, rect: Rect) -> Ui {
    let layout = Layout::left_to_right(Align::Center);
    ui.new_child(UiBuilder::new().max_rect(rect).layout(layout))
}

/// Small, weak text on a picture. Returns where it went.
pub(super) fn legend(ui: &Ui, at: Pos2, align: egui::Align2, text: impl ToString) -> Rect {
    let colour = colours(ui).weak;
    ui.painter().text(at, align, text, theme::SMALL, colour)
}

pub(super) fn text_width(ui: &Ui, text: &str, font: FontId) -> f32 {
    let galley = ui
        .painter()
        .layout_no_wrap(text.to_owned(), font, Color32::PLACEHOLDER);
    galley.size().x
}
