//! How each kind of cell looks.

use egui::{Align2, Color32, Painter, Rect, Ui, vec2};

use crate::analysis::Verdict;
use crate::base::show::NOT_MEASURED;
use crate::game::Confidence;
use crate::gui::redaction::note_private;
use crate::gui::scene::PageContext;
use crate::gui::theme::Colours;
use crate::gui::widgets::fitted;
use crate::gui::widgets::icons::{self, Icon};
use crate::render::Cell;

const FONT: egui::FontId = egui::FontId::proportional(12.5);
/// The room of a dot or an icon before the text.
const MARK: f32 = 14.0;
/// Right of a share's bar.
const PERCENT: f32 = 38.0;

pub(super) fn width(ui: &Ui, cell: &Cell) -> f32 {
    let text = crate::gui::widgets::text_width(ui, &cell.to_string(), FONT).ceil();
    match cell {
        Cell::Host(..) | Cell::Load(Some(_)) | Cell::Judged(..) => MARK + text,
        Cell::Share(_) => 60.0 + PERCENT,
        _ => text,
    }
}

pub(super) fn paint(
    painter: &Painter,
    rect: Rect,
    cell: &Cell,
    colours: &Colours,
    bar_colour: Color32,
    stage: PageContext,
) {
    let text = cell.to_string();
    let mut colour = if text == NOT_MEASURED {
        colours.weak
    } else {
        colours.text
    };
    let mut left = rect.left_center();
    let mut judge = |verdict: Verdict| {
        Icon::of(verdict).paint(painter, left + vec2(4.0, 0.0), colours.verdict(verdict));
        if verdict != Verdict::Pass {
            colour = colours.verdict(verdict);
        }
    };
    match *cell {
        Cell::Host(id, hue, _) => {
            // The table may still show the hosts from before a merge.
            let game = stage
                .scene
                .map(|scene| scene.game())
                .filter(|game| id.index() < game.hosts.len());
            painter.add(icons::dot(
                left + vec2(4.0, 0.0),
                colours.host(hue),
                game.map_or(Confidence::Firm, |game| game.host_confidence(id)),
            ));
            left.x += MARK;
        }
        Cell::Share(share) => {
            let width = (rect.width() - PERCENT) * share.min(1.0) as f32;
            painter.rect_filled(
                Rect::from_min_size(left - vec2(0.0, 4.0), vec2(width.max(1.5), 8.0)),
                2,
                bar_colour,
            );
        }
        Cell::Load(Some(share)) => judge(if share > 1.0 {
            Verdict::Fail
        } else {
            Verdict::Pass
        }),
        Cell::Judged(verdict, _) => {
            judge(verdict);
            left.x += MARK;
        }
        Cell::Private(ref text, ref stand_in) => note_private(painter.ctx(), text, stand_in),
        _ => {}
    }
    if cell.is_text() {
        let width = rect.right() - left.x + 1.0;
        fitted(
            painter,
            left,
            Align2::LEFT_CENTER,
            text,
            FONT,
            colour,
            width,
        );
    } else {
        painter.text(
            rect.right_center(),
            Align2::RIGHT_CENTER,
            text,
            FONT,
            colour,
        );
    }
}

/// A row's tooltip, where the table cannot show all of it.
pub(super) fn in_full(ui: &mut Ui, headers: &[String], cells: &[Cell]) {
    egui::Grid::new("row")
        .min_row_height(14.0)
        .spacing([12.0, 1.0])
        .show(ui, |ui| {
            for (header, cell) in headers.iter().zip(cells) {
                ui.weak(header.replace('\n', " "));
                ui.label(cell.to_string());
                ui.end_row();
            }
        });
}
