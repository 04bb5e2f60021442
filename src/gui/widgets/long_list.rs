//! Scrolling for any number of rows. egui's own position is an `f32`, which stops moving after a few million.

use std::ops::Range;

use egui::{Rect, Sense, Ui};

use crate::gui::theme::colours;

pub(crate) const BAR: f32 = 7.0;

/// The scroll position in a list of any number of rows.
#[derive(Clone, Copy, Default)]
pub(crate) struct LongList {
    /// In rows.
    top: f64,
}

impl LongList {
    /// Takes the wheel while the pointer is in `wheel_area`. Returns the visible rows, and where the first one starts.
    pub(crate) fn show(
        &mut self,
        ui: &Ui,
        rect: Rect,
        wheel_area: Rect,
        rows: usize,
        row_height: f32,
    ) -> (Range<usize>, f32) {
        let visible = f64::from(rect.height().max(0.0) / row_height);
        let last_top = (rows as f64 - visible).max(0.0);
        if last_top > 0.01 {
            if ui.rect_contains_pointer(wheel_area) {
                self.top -= f64::from(
                    ui.input_mut(|input| std::mem::take(&mut input.smooth_scroll_delta.y))
                        / row_height,
                );
            }
            let track = rect
                .with_min_x(rect.right() + 1.0)
                .with_max_x(rect.right() + 1.0 + BAR);
            scroll_bar(ui, track, 1, &mut self.top, visible, rows as f64);
        }
        self.top = self.top.clamp(0.0, last_top);
        let rows = self.top as usize..((self.top + visible).ceil() as usize).min(rows);
        (
            rows,
            (rect.top() - self.top.fract() as f32 * row_height).round(),
        )
    }

    /// Scrolls a near row just into view, and a far one to the middle.
    pub(crate) fn reveal(&mut self, row: usize, visible_rows: f32) {
        let (row, visible) = (row as f64, f64::from(visible_rows).max(1.0));
        let nearest = self.top.clamp(row + 1.0 - visible, row);
        self.top = if (nearest - self.top).abs() > visible {
            (row - visible / 2.0).ceil()
        } else {
            nearest
        };
    }
}

/// `axis` is 0 for a level bar and 1 for an upright one.
pub(crate) fn scroll_bar(
    ui: &Ui,
    track: Rect,
    axis: usize,
    position: &mut f64,
    visible: f64,
    total: f64,
) {
    let length = track.size()[axis];
    let handle_length = (length * (visible / total) as f32)
        .max(24.0)
        .min(length - 1.0);
    let per_point = (total - visible) / f64::from(length - handle_length);
    let response = ui.interact(
        track.expand(1.0),
        ui.scope_id().with(("scroll", axis)),
        Sense::CLICK | Sense::DRAG,
    );
    let handle_start =
        |position: f64| track.min[axis] + (position.clamp(0.0, total - visible) / per_point) as f32;
    if let Some(pointer) = response.interact_pointer_pos() {
        let within = pointer[axis] - handle_start(*position);
        if ui.input(|input| input.pointer.any_pressed()) && !(0.0..=handle_length).contains(&within)
        {
            *position += f64::from(within - handle_length / 2.0) * per_point;
        }
        *position += f64::from(response.drag_delta()[axis]) * per_point;
    }
    let mut handle = track;
    (handle.min[axis], handle.max[axis]) = (
        handle_start(*position),
        handle_start(*position) + handle_length,
    );
    let strength = if response.hovered() || response.dragged() {
        0.9
    } else {
        0.4
    };
    ui.painter().rect_filled(
        handle.shrink(1.0),
        3,
        colours(ui).weak.gamma_multiply(strength),
    );
}
