//! One packet's layers and bytes.

use std::collections::HashSet;
use std::ops::Range;

use egui::{Align2, Rect, Response, Role, Sense, Ui, WidgetInfo, pos2, vec2};

use super::values::SEPARATOR;
use crate::base::bytes::{Field, within};
use crate::base::show;
use crate::capture::{Capture, PacketId, StoredFrame};
use crate::gui::scene::Scene;
use crate::gui::theme::{self, colours};
use crate::gui::widgets::text_width;
use crate::gui::widgets::{self, copy_item, filter_items, fitted};
use crate::headers::HeaderLayer;
use crate::page::packet::packet_remarks;

const LINE: f32 = 17.0;

/// The inspector's view of one packet.
pub(super) struct PacketView {
    id: PacketId,
    /// Which frame that was. In a live capture, an id does not last.
    number: Option<u32>,
    frame: Option<StoredFrame>,
    layers: Vec<HeaderLayer>,
    messages: super::message_bar::MessageBar,
    /// By name, so that they stay open from packet to packet.
    expanded: HashSet<String>,
    marked: Range<usize>,
    scrolls_to_mark: bool,
}

impl PacketView {
    pub(super) fn of(capture: &Capture, id: PacketId, previous: Option<Self>) -> Self {
        let expanded = match previous {
            Some(previous) if previous.id == id && previous.number == capture.number(id) => {
                return previous;
            }
            other => other.map(|previous| previous.expanded).unwrap_or_default(),
        };
        let frame = capture
            .frame(capture.packet(id))
            .filter(|_| capture.check_unchanged().is_ok());
        let layers = frame
            .as_ref()
            .map(|frame| capture.layers(capture.packet(id), frame))
            .unwrap_or_default();
        Self {
            id,
            number: capture.number(id),
            frame,
            layers,
            messages: super::message_bar::MessageBar::of(capture, capture.packet(id)),
            expanded,
            marked: 0..0,
            scrolls_to_mark: false,
        }
    }

    /// `values` are the layers of its messages.
    pub(super) fn show(&mut self, ui: &mut Ui, scene: &Scene, values: &[HeaderLayer]) {
        let Some(frame) = self.frame.take() else {
            return widgets::empty(
                ui,
                "The file has changed since it was read. Reload it with Ctrl+R.",
            );
        };
        ui.spacing_mut().item_spacing.y = 0.0;
        let start = frame.payload.start;
        if let Some(bytes) = self.messages.show(
            ui,
            &(self.marked.start.saturating_sub(start)..self.marked.end.saturating_sub(start)),
        ) {
            self.marked = start + bytes.start..start + bytes.end;
            self.scrolls_to_mark = true;
        }
        egui::ScrollArea::vertical()
            .id_salt("layers")
            .max_height(ui.available_height() * 0.62)
            .auto_shrink([false, true])
            .show(ui, |ui| self.show_layers(ui, &frame, values, scene));
        ui.add_space(6.0);
        egui::ScrollArea::vertical()
            .id_salt("bytes")
            .min_scrolled_height(20.0)
            .auto_shrink(false)
            .show(ui, |ui| self.show_bytes(ui, &frame, values));
        self.frame = Some(frame);
    }

    fn show_layers(
        &mut self,
        ui: &mut Ui,
        frame: &StoredFrame,
        values: &[HeaderLayer],
        scene: &Scene,
    ) {
        let (capture, colours) = (scene.capture(), colours(ui));
        let mut clicked = None;
        for (position, layer) in self.layers.iter().chain(values).enumerate() {
            // A message's values are what the user came for, so they start open.
            let is_message = position >= self.layers.len();
            let is_open = self.expanded.contains(&layer.name) != is_message;
            let response = line(
                ui,
                &layer.name,
                &layer.summary,
                true,
                self.marked == layer.bytes,
            );
            let tip = response.rect.left_center() + vec2(5.0, 0.0);
            let corners = if is_open {
                [vec2(-3.5, -2.0), vec2(3.5, -2.0), vec2(0.0, 2.5)]
            } else {
                [vec2(-2.0, -3.5), vec2(2.5, 0.0), vec2(-2.0, 3.5)]
            };
            if !layer.fields.is_empty() {
                ui.painter().add(egui::Shape::convex_polygon(
                    corners.map(|corner| tip + corner).into(),
                    colours.weak,
                    egui::Stroke::NONE,
                ));
            }
            response.context_menu(|ui| {
                copy_item(ui, "Copy as hex", || {
                    const_hex::encode(within(&frame.bytes, layer.bytes.clone()))
                })
            });
            if response.clicked() {
                clicked = Some(layer.bytes.clone());
                if !self.expanded.remove(&layer.name) {
                    self.expanded.insert(layer.name.clone());
                }
            }
            for field in layer.fields.iter().filter(|_| is_open) {
                let response = line(
                    ui,
                    &field.name,
                    &field.value,
                    false,
                    self.marked == field.bytes,
                );
                clicked = clicked.or(response.clicked().then(|| field.bytes.clone()));
                response.context_menu(|ui| {
                    if let Some(filter) = if is_message {
                        super::values::filter(field)
                    } else {
                        field_filter(capture, layer, field)
                    } {
                        filter_items(ui, scene, "this value", &filter);
                    }
                    copy_item(ui, "Copy the value", || {
                        field.value.split(SEPARATOR).take(1).collect()
                    });
                });
            }
        }
        let kept = within(&frame.bytes, frame.payload.clone()).len();
        let cut = if kept < frame.payload.len() {
            format!(", {kept} captured")
        } else {
            String::new()
        };
        let payload = line(
            ui,
            "Payload",
            &format!("{}{cut}", show::counted(frame.payload.len(), "byte")),
            true,
            self.marked == frame.payload,
        );
        if let Some(bytes) = clicked.or(payload.clicked().then(|| frame.payload.clone())) {
            (self.marked, self.scrolls_to_mark) = (bytes, true);
        }
        let remarks = packet_remarks(capture, &capture.packet(self.id));
        if !remarks.is_empty() {
            line(ui, "Info", &remarks.join(", "), true, false).on_hover_text(remarks.join("\n"));
        }
    }

    /// Paints only the lines in view, since a frame may have 64 KB.
    fn show_bytes(&mut self, ui: &mut Ui, frame: &StoredFrame, values: &[HeaderLayer]) {
        let (colours, letter) = (colours(ui), text_width(ui, "0", theme::MONO));
        let across: usize = if ui.available_width() > letter * 71.0 {
            16
        } else {
            8
        };
        let height = frame.bytes.len().div_ceil(across) as f32 * 15.0;
        let (rect, response) =
            ui.allocate_exact_size(vec2(ui.available_width(), height), Sense::CLICK);
        response.widget_info(|| {
            let told = Some(self.marked.clone()).filter(|marked| !marked.is_empty());
            let hex = const_hex::encode(within(&frame.bytes, told.unwrap_or(0..64)));
            WidgetInfo::labeled(Role::Label, true, format!("Bytes {hex}"))
        });
        let cells = |at: usize| {
            let column = (at % across) as f32;
            let top = rect.top() + (at / across) as f32 * 15.0;
            let cell = |left: f32, width: f32| {
                let corner = pos2(rect.left() + left * letter, top);
                Rect::from_min_size(corner, vec2(width * letter, 15.0))
            };
            [
                cell(5.0 + column * 3.0, 3.0),
                cell(6.0 + across as f32 * 3.0 + column, 1.0),
            ]
        };
        let row_at = |y: f32| ((y - rect.top()) / 15.0).max(0.0) as usize * across;
        for at in row_at(ui.clip_rect().top())
            ..(row_at(ui.clip_rect().bottom()) + across).min(frame.bytes.len())
        {
            let (byte, [digits, character]) = (frame.bytes[at], cells(at));
            if at % across == 0 {
                ui.painter().text(
                    pos2(rect.left(), digits.center().y),
                    Align2::LEFT_CENTER,
                    format!("{at:04x}"),
                    theme::MONO,
                    colours.weak.gamma_multiply(0.7),
                );
            }
            let colour = if frame.payload.contains(&at) || self.marked.contains(&at) {
                colours.text
            } else {
                colours.weak
            };
            let shown = if byte.is_ascii_graphic() {
                char::from(byte)
            } else {
                '·'
            };
            for (cell, text) in [
                (digits, format!("{byte:02x}")),
                (character, shown.to_string()),
            ] {
                if self.marked.contains(&at) {
                    ui.painter()
                        .rect_filled(cell, 0, colours.accent.gamma_multiply(0.32));
                }
                let align = Align2::CENTER_CENTER;
                ui.painter()
                    .text(cell.center(), align, text, theme::MONO, colour);
                let pointer = response.interact_pointer_pos();
                if response.clicked() && pointer.is_some_and(|pointer| cell.contains(pointer)) {
                    self.mark_field_at(at, values);
                }
            }
        }
        if std::mem::take(&mut self.scrolls_to_mark) {
            ui.scroll_to_rect(cells(self.marked.start)[0], None);
        }
        response.context_menu(|ui| {
            let payload = within(&frame.bytes, frame.payload.clone());
            copy_item(ui, "Copy the payload as hex", || const_hex::encode(payload));
            copy_item(ui, "Copy the payload as text", || {
                show::inert(&String::from_utf8_lossy(payload))
            });
            copy_item(ui, "Copy the frame as hex", || {
                const_hex::encode(&frame.bytes)
            });
        });
    }

    fn mark_field_at(&mut self, at: usize, values: &[HeaderLayer]) {
        let fields = self
            .layers
            .iter()
            .chain(values)
            .flat_map(|layer| layer.fields.iter().map(move |field| (layer, field)));
        let narrowest = fields
            .filter(|(_, field)| field.bytes.contains(&at))
            .min_by_key(|(_, field)| field.bytes.len());
        self.marked = narrowest.map_or(at..at + 1, |(_, field)| field.bytes.clone());
        // A message's layer is open unless it is named there.
        match narrowest.map(|it| it.0) {
            Some(layer) if values.iter().any(|it| std::ptr::eq(it, layer)) => {
                _ = self.expanded.remove(&layer.name)
            }
            layer => self.expanded.extend(layer.map(|it| it.name.clone())),
        }
    }
}

fn line(ui: &mut Ui, name: &str, value: &str, is_layer: bool, is_marked: bool) -> Response {
    let (rect, response) = ui.allocate_exact_size(vec2(ui.available_width(), LINE), Sense::CLICK);
    let colours = colours(ui);
    response.widget_info(|| {
        WidgetInfo::selected(Role::TreeItem, true, is_marked, format!("{name}: {value}"))
    });
    if is_marked || response.hovered() {
        ui.painter().rect_filled(
            rect,
            3,
            if is_marked {
                colours.selected
            } else {
                colours.raised
            },
        );
    }
    let (indent, column, font) = if is_layer {
        (13.0, 82.0, theme::bold(12.0))
    } else {
        (22.0, 124.0, theme::SMALL)
    };
    let name_colour = if is_layer { colours.text } else { colours.weak };
    fitted(
        ui.painter(),
        rect.left_center() + vec2(indent, 0.0),
        Align2::LEFT_CENTER,
        name.to_owned(),
        font,
        name_colour,
        column - indent - 3.0,
    );
    let value_colour = if is_layer { colours.weak } else { colours.text };
    let (value, bytes) = value.split_once(SEPARATOR).unwrap_or((value, ""));
    let shown = fitted(
        ui.painter(),
        rect.left_center() + vec2(column, 0.0),
        Align2::LEFT_CENTER,
        value.to_owned(),
        theme::SMALL,
        value_colour,
        rect.width() - column,
    );
    if !bytes.is_empty() && shown.right() + text_width(ui, bytes, theme::MONO) + 16.0 < rect.right()
    {
        ui.painter().text(
            rect.right_center() - vec2(10.0, 0.0),
            Align2::RIGHT_CENTER,
            bytes,
            theme::MONO,
            colours.weak,
        );
    }
    response
}

/// For the fields that the filter language knows.
fn field_filter(capture: &Capture, layer: &HeaderLayer, field: &Field) -> Option<String> {
    if capture
        .decoder_settings
        .declarations
        .iter()
        .any(|declaration| declaration.name == layer.name)
    {
        return Some(format!(
            "{}.{} == {}",
            layer.name,
            field.name,
            crate::filter::quoted(&field.value)
        ));
    }
    let suffix = match field.name.as_str() {
        "Source" => "src",
        "Destination" => "dst",
        "Total length" => "len",
        "Source port" => "srcport",
        "Destination port" => "dstport",
        "Length" => "length",
        _ => return None,
    };
    let name = format!(
        "{}.{suffix}",
        layer.name.to_lowercase().replace("ipv4", "ip")
    );
    crate::filter::FIELDS
        .iter()
        .any(|known| known.name == name)
        .then(|| format!("{name} == {}", field.value))
}
