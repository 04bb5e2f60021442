//! A packet as a bar of its messages.

use std::ops::Range;

use egui::{Rect, Sense, Ui, vec2};

use crate::capture::{Capture, Packet};
use crate::gui::theme::{self, colours};
use crate::render::{Tint, palette};

const HEIGHT: f32 = 22.0;

struct BarSegment {
    name: String,
    tint: Tint,
    bits: Range<u32>,
}

/// One packet's messages, drawn as a bar.
#[derive(Default)]
pub(super) struct MessageBar {
    stretches: Vec<BarSegment>,
    payload_bits: u32,
}

impl MessageBar {
    pub(super) fn of(capture: &Capture, packet: Packet) -> Self {
        let spans = capture.named_spans(packet);
        let stretches = spans.map(|(span, name)| BarSegment {
            name: name.to_owned(),
            tint: Tint::of_message(capture, name),
            bits: span.bits.clone(),
        });
        Self {
            stretches: stretches.collect(),
            payload_bits: capture.datagram_len(packet) * 8,
        }
    }

    /// Returns the payload bytes of a message that was clicked. `marked` are those that are selected.
    pub(super) fn show(&self, ui: &mut Ui, marked: &Range<usize>) -> Option<Range<usize>> {
        if self.stretches.is_empty() {
            return None;
        }
        let (bar, _) = ui.allocate_exact_size(vec2(ui.available_width(), HEIGHT), Sense::hover());
        ui.add_space(6.0);
        ui.painter()
            .rect_filled(bar, 3, colours(ui).weak.gamma_multiply(0.15));
        let x = |bit: u32| bar.left() + bar.width() * bit as f32 / self.payload_bits.max(1) as f32;
        let mut clicked = None;
        for (position, stretch) in self.stretches.iter().enumerate() {
            let bytes = stretch.bits.start as usize / 8..stretch.bits.end.div_ceil(8) as usize;
            let left = x(stretch.bits.start);
            let rect = Rect::from_x_y_ranges(
                left..=(x(stretch.bits.end) - 1.0).max(left + 1.0),
                bar.y_range(),
            );
            let name = || format!("Message {}", stretch.name);
            let response = crate::gui::widgets::hotspot(ui, rect, ("message", position), name);
            let colour = theme::rgb(palette::tint(stretch.tint, ui.visuals().dark_mode));
            let is_lit = *marked == bytes || response.hovered();
            ui.painter().rect_filled(
                rect,
                2,
                colour.gamma_multiply(if is_lit { 0.75 } else { 0.45 }),
            );
            let label =
                ui.painter()
                    .layout_no_wrap(stretch.name.clone(), theme::SMALL, colours(ui).text);
            if label.size().x + 6.0 < rect.width() {
                ui.painter()
                    .galley(rect.center() - label.size() / 2.0, label, colours(ui).text);
            }
            if response.clicked() {
                clicked = Some(bytes);
            }
            response.on_hover_text(format!(
                "{}\n{} bits, from bit {} of the payload",
                stretch.name,
                stretch.bits.len(),
                stretch.bits.start
            ));
        }
        clicked
    }
}
