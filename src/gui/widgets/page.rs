//! Draws the pages that the command line prints, so that the two cannot disagree.

use egui::{Align2, Rect, RichText, Sense, Ui, vec2};

use super::table::TableWidget;
use super::{chart, copy_item, empty, tooltip};
use crate::gui::jobs::{Latest, unmarked};
use crate::gui::scene::PageContext;
use crate::gui::theme::{self, colours};
use crate::gui::widgets::legend;
use crate::payloads::byte_map::{ByteKind, Offset};
use crate::render::palette;
use crate::render::{Block, Chart, Page};

/// The latest page, faded while a newer one is on its way, or else the reason why there is none.
pub(crate) fn show_latest<'s, K: Clone + PartialEq + Send + 'static>(
    ui: &mut Ui,
    latest: &mut Latest<K, Page>,
    stage: impl Into<PageContext<'s>>,
) {
    if let Some(error) = latest.error().map(str::to_owned) {
        empty(ui, &error);
        if error.starts_with("Cancelled")
            && ui
                .vertical_centered(|ui| ui.button("Try again"))
                .inner
                .clicked()
        {
            latest.forget();
        }
    } else if let Some(page) = latest.value() {
        ui.scope(|ui| {
            ui.multiply_opacity(if latest.fresh().is_some() { 1.0 } else { 0.5 });
            show(ui, page, stage.into());
        });
    } else {
        ui.weak("Working…");
    }
}

pub(crate) fn show(ui: &mut Ui, page: &[Block], stage: PageContext) {
    for (position, block) in page.iter().enumerate() {
        ui.push_id(position, |ui| self::block(ui, block, stage));
    }
}

fn text(ui: &mut Ui, words: &str, style: impl FnOnce(String) -> RichText) {
    let text = style(unmarked(words));
    let copy = text.text().to_owned();
    ui.add(egui::Label::new(text).wrap().sense(Sense::CLICK))
        .context_menu(|ui| copy_item(ui, "Copy", || copy));
}

fn block(ui: &mut Ui, block: &Block, stage: PageContext) {
    match block {
        Block::Headline(verdict, headline) => {
            ui.horizontal_wrapped(|ui| {
                if let Some(verdict) = *verdict {
                    ui.heading(
                        RichText::new(verdict.name().to_uppercase())
                            .color(colours(ui).verdict(verdict)),
                    );
                }
                text(ui, headline, |words| RichText::new(words).heading());
            });
        }
        Block::Doubt(doubt) => {
            let amber = colours(ui).warning;
            text(ui, doubt, |words| RichText::new(words).color(amber));
        }
        Block::Heading(heading) => {
            ui.add_space(4.0);
            text(ui, heading, theme::title);
        }
        Block::Paragraph(paragraph) => text(ui, paragraph, RichText::new),
        Block::Remark(remark) => text(ui, remark, theme::remark),
        Block::Table(rows) => {
            let table = TableWidget::of("Table", rows);
            ui.add_space(4.0);
            ui.allocate_ui(vec2(ui.available_width(), table.full_height()), |ui| {
                table.show(ui, stage)
            });
        }
        Block::Bytes(offsets) => byte_map(ui, offsets),
        Block::Charts(all) => charts(ui, all, stage),
        // The main report's. The window has panes for these.
        Block::Entry(_) | Block::Topology(..) | Block::Lines(_) | Block::PageBreak => {}
    }
}

fn charts(ui: &mut Ui, charts: &[Chart], stage: PageContext) {
    let most = ((ui.available_width() / 280.0) as usize).clamp(1, charts.len().max(1));
    let columns = (1..=most)
        .rev()
        .find(|&columns| charts.len().is_multiple_of(columns) && columns * 2 > most)
        .unwrap_or(most)
        .min(if [4, 6].contains(&charts.len()) { 2 } else { 3 });
    let width = (ui.available_width() + 12.0) / columns as f32;
    for row in charts.chunks(columns) {
        let (_, rect) = ui.allocate_space(vec2(
            ui.available_width(),
            (width * 0.55).clamp(180.0, ui.ctx().content_rect().height().max(720.0) * 0.29),
        ));
        for (chart, column) in row.iter().zip(0_u8..) {
            let place = Rect::from_min_size(
                rect.min + vec2(width * f32::from(column), 6.0),
                vec2(width - 12.0, rect.height() - 6.0),
            );
            chart::show(ui, place, chart, stage);
        }
    }
}

fn byte_map(ui: &mut Ui, offsets: &[Offset]) {
    const MARGIN: f32 = 36.0;
    let colours = colours(ui);
    let square = |painter: &egui::Painter, place: Rect, kind: ByteKind| {
        painter.rect_filled(
            place.shrink(0.75),
            2,
            theme::rgb(palette::byte(kind, colours.is_dark)),
        );
        painter.text(
            place.center(),
            Align2::CENTER_CENTER,
            kind.letter(),
            theme::MONO,
            theme::DARK.backdrop,
        );
    };
    ui.horizontal_wrapped(|ui| {
        for kind in ByteKind::ALL {
            let text =
                ui.painter()
                    .layout_no_wrap(kind.meaning().to_owned(), theme::SMALL, colours.weak);
            let (_, place) = ui.allocate_space(vec2(text.size().x + 22.0, 15.0));
            square(ui.painter(), place.with_max_x(place.left() + 15.0), kind);
            ui.painter()
                .galley(place.min + vec2(19.0, 0.5), text, colours.weak);
        }
    });
    let across = if offsets.len() > 256 && ui.available_width() > 780.0 {
        64
    } else {
        32
    };
    let side = ((ui.available_width() - MARGIN) / across as f32)
        .floor()
        .min(if offsets.len() > 512 { 15.0 } else { 22.0 });
    let (rect, response) = ui.allocate_exact_size(
        vec2(
            ui.available_width(),
            side * offsets.len().div_ceil(across) as f32,
        ),
        Sense::hover(),
    );
    for (at, offset) in offsets.iter().enumerate() {
        let place = Rect::from_min_size(
            rect.min
                + vec2(
                    MARGIN + (at % across) as f32 * side,
                    (at / across) as f32 * side,
                ),
            vec2(side, side),
        );
        if at % across == 0 {
            legend(
                ui,
                place.left_center() - vec2(6.0, 0.0),
                Align2::RIGHT_CENTER,
                at,
            );
        }
        square(ui.painter(), place, offset.kind);
        if response
            .hover_pos()
            .is_some_and(|pointer| place.contains(pointer))
        {
            tooltip(&response, |ui| {
                ui.label(format!("Byte {at} {}", offset.kind.meaning()));
                ui.weak(format!(
                    "{} in {}",
                    crate::base::show::counted(offset.distinct_values, "value"),
                    crate::base::show::counted(offset.present, "packet")
                ));
            });
        }
    }
}
