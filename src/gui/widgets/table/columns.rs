//! Fits a table's columns into its width. Long text gives way first, and then whole columns. A figure is never cut.

use egui::{Color32, Rangef, Rect, Ui};

use super::cells;
use crate::gui::theme;
use crate::gui::widgets::long_list::{BAR, scroll_bar};
use crate::render::Cell;

const PADDING: f32 = 4.0;
pub(super) const LEAST_GAP: f32 = 9.0;
const WIDEST_GAP: f32 = 36.0;
/// Text is cut no shorter than this, which holds an IPv4 address with its dot.
const LEAST_TEXT: f32 = 124.0;

/// One column's place across a table.
pub(super) struct ColumnSpan {
    pub column: usize,
    pub x: Rangef,
    pub is_squeezed: bool,
}

/// The widths of a table's columns, kept from frame to frame.
#[derive(Clone, Default)]
pub(super) struct ColumnWidths {
    /// They only grow, so that columns hold still while the rows scroll.
    widths: Vec<f32>,
    /// The user would rather scroll than lose a column.
    pub shows_all: bool,
    scrolled: f64,
    pub folded: usize,
}

impl ColumnWidths {
    /// Returns the columns that are wholly in view.
    pub(super) fn lay_out(
        &mut self,
        ui: &Ui,
        rect: Rect,
        headers: &[String],
        keeps: &[&str],
        rows: &[Vec<Cell>],
    ) -> Vec<ColumnSpan> {
        self.widths.resize(headers.len(), 0.0);
        for (column, (known, header)) in self.widths.iter_mut().zip(headers).enumerate() {
            let header = ui
                .painter()
                .layout_no_wrap(header.clone(), theme::SMALL, Color32::PLACEHOLDER)
                .size()
                .x
                .ceil();
            *known = rows
                .iter()
                .map(|row| cells::width(ui, &row[column]))
                .fold(known.max(header), f32::max);
        }
        let least = |column: usize| match rows.first().map(|row| &row[column]) {
            Some(Cell::Sentence(_)) => self.widths[column].min(2.0 * LEAST_TEXT),
            Some(cell) if cell.is_text() => self.widths[column].min(LEAST_TEXT),
            _ => self.widths[column],
        };
        let room = rect.width() - 2.0 * PADDING;
        let needed = |shown: &[usize]| {
            shown
                .iter()
                .map(|&column| least(column) + LEAST_GAP)
                .sum::<f32>()
                - LEAST_GAP
        };

        let mut shown: Vec<usize> = (0..headers.len()).collect();
        shown.sort_by_key(|&column| {
            keeps
                .iter()
                .position(|kept| *kept == headers[column])
                .unwrap_or(keeps.len())
        });
        while !self.shows_all && shown.len() > 1 && needed(&shown) > room {
            shown.pop();
        }
        shown.sort_unstable();
        self.folded = headers.len() - shown.len();

        let total = needed(&shown);
        let slack = shown
            .iter()
            .map(|&column| self.widths[column] - least(column))
            .sum::<f32>();
        let given_back = ((room - total) / slack.max(1.0)).clamp(0.0, 1.0);
        let gap = (LEAST_GAP + (room - total - slack) / (shown.len().max(2) - 1) as f32)
            .clamp(LEAST_GAP, WIDEST_GAP);
        if total > room + 1.0 {
            if ui.rect_contains_pointer(rect) {
                self.scrolled -= f64::from(
                    ui.input_mut(|input| std::mem::take(&mut input.smooth_scroll_delta.x)),
                );
            }
            let track = Rect::from_x_y_ranges(
                rect.x_range(),
                rect.bottom() - 1.0..=rect.bottom() - 1.0 + BAR,
            );
            scroll_bar(ui, track, 0, &mut self.scrolled, room.into(), total.into());
        }
        self.scrolled = self.scrolled.clamp(0.0, (total - room).max(0.0).into());

        let mut left = rect.left() + PADDING - self.scrolled as f32;
        let place = |column: usize| {
            let width = least(column) + (self.widths[column] - least(column)) * given_back;
            let x = Rangef::new(left, left + width);
            left += width + gap;
            ColumnSpan {
                column,
                x,
                is_squeezed: width < self.widths[column] - 0.5,
            }
        };
        shown
            .into_iter()
            .map(place)
            .filter(|span| span.x.min >= rect.left() && span.x.max <= rect.right())
            .collect()
    }
}
