//! One real packet, coloured by the draft, in which bytes and bits can be selected.

use std::ops::Range;

use egui::{Align2, Color32, Rect, Response, Role, Sense, Stroke, Ui, WidgetInfo, vec2};

use crate::base::bytes::within;
use crate::base::show;
use crate::capture::{Capture, LinkId, Packet};
use crate::gui::scene::Scene;
use crate::gui::theme::{self, colours};
use crate::gui::widgets::{choice, number};
use crate::messages::MessageKind;
use crate::render::Tint;
use crate::tools::protocol::{BitSelection, DeclarationTrial, Draft, is_readable};

const BYTES_ACROSS: usize = 16;
const BYTE_CELL: egui::Vec2 = vec2(24.0, 20.0);
const BITS_ACROSS: usize = 32;
const BIT_CELL: egui::Vec2 = vec2(12.0, 20.0);
/// For the offsets at the left.
const MARGIN: f32 = 40.0;
/// Below the bytes, for the selection.
const CONTROLS_HEIGHT: f32 = 190.0;

/// The protocol editor's view of one packet.
#[derive(Default)]
pub(super) struct PacketPicker {
    shown: Option<(Packet, Vec<u8>)>,
    wanted: Option<Packet>,
    selection: Option<BitSelection>,
    is_big_endian: bool,
    refusal: Option<&'static str>,
}

/// Bytes that belong together.
struct ByteGroup {
    bytes: Range<usize>,
    name: String,
    colour: Color32,
}

impl PacketPicker {
    pub(super) fn go_to(&mut self, packet: Packet) {
        self.wanted = Some(packet);
    }

    pub(super) fn show(
        &mut self,
        ui: &mut Ui,
        scene: &Scene,
        link: LinkId,
        draft: &mut Draft,
        trial: Option<&DeclarationTrial>,
    ) {
        let capture = scene.capture();
        if self.shown.is_none() && self.wanted.is_none() {
            // The first packets are a handshake, so play is the better example.
            let packets = capture.packets_of(link);
            let selected = scene
                .state
                .packet
                .map(|id| capture.packet(id))
                .filter(|packet| packet.link == link);
            let mut candidates = selected
                .into_iter()
                .chain(packets.slice(packets.len() / 2..packets.len()).iter())
                .chain(packets.iter());
            self.wanted = candidates.find(|&packet| is_own(capture, draft, packet));
            self.is_big_endian = draft
                .declaration
                .fields
                .iter()
                .any(|field| field.is_big_endian);
        }
        if let Some(packet) = self.wanted.take() {
            self.shown = Some((
                packet,
                capture
                    .body(packet, capture.payloads(&[packet]).get(0))
                    .payload
                    .into_owned(),
            ));
        }
        let Some((packet, payload)) = self.shown.take() else {
            return drop(ui.weak("This link has no payload."));
        };
        self.selection
            .take_if(|selection| selection.bytes.end > payload.len());
        self.navigation(ui, scene, draft, packet);
        let stretches = stretches(ui, packet, &payload, draft, trial);
        let area = egui::ScrollArea::vertical()
            .id_salt("payload")
            .max_height(ui.available_height() - CONTROLS_HEIGHT);
        area.auto_shrink(false)
            .scroll_source(
                egui::scroll_area::ScrollSource::SCROLL_BAR
                    | egui::scroll_area::ScrollSource::MOUSE_WHEEL,
            )
            .show(ui, |ui| self.bytes(ui, &payload, &stretches));
        ui.separator();
        self.typed_selection(ui, payload.len());
        self.selected(ui, packet, &payload, draft, trial);
        self.shown = Some((packet, payload));
    }

    fn navigation(&mut self, ui: &mut Ui, scene: &Scene, draft: &Draft, packet: Packet) {
        let capture = scene.capture();
        let packets = capture.packets_of(packet.link);
        let position = packets.position_of(packet.id);
        let readable = |packet: &Packet| is_own(capture, draft, *packet);
        ui.horizontal(|ui| {
            if ui.button("Previous").clicked() {
                self.wanted = packets.slice(0..position).iter().rev().find(readable);
            }
            if ui.button("Next").clicked() {
                self.wanted = packets
                    .slice(position + 1..packets.len())
                    .iter()
                    .find(readable);
            }
            if let Some(reverse) = capture.reverse(packet.link)
                && ui.button("Other direction").clicked()
            {
                let others = capture.packets_of(reverse);
                self.wanted = others
                    .iter_from(packet.time)
                    .chain(others.iter())
                    .find(readable);
            }
        });
        ui.label(theme::remark(title(
            capture,
            packet,
            &scene.game().link_name(packet.link),
        )));
    }

    fn bytes(&mut self, ui: &mut Ui, payload: &[u8], stretches: &[ByteGroup]) {
        let grid = Cells::allocate(ui, "Payload bytes", payload.len(), BYTES_ACROSS, BYTE_CELL);
        if let Some((anchor, other)) = grid.picked(ui) {
            self.selection = Some(BitSelection::between(anchor, other, self.is_big_endian));
            self.refusal = None;
        }
        let stretch_at = |at: usize| stretches.iter().find(|stretch| stretch.bytes.contains(&at));
        for (at, byte) in payload
            .iter()
            .enumerate()
            .filter(|(at, _)| ui.is_rect_visible(grid.cell(*at)))
        {
            if at % BYTES_ACROSS == 0 {
                grid.label_row(ui, at, at);
            }
            let is_selected = self
                .selection
                .as_ref()
                .is_some_and(|it| it.bytes.contains(&at));
            grid.paint(
                ui,
                at,
                format!("{byte:02x}"),
                stretch_at(at).map(|stretch| stretch.colour),
                is_selected,
            );
        }
        if let Some(at) = grid
            .response
            .hover_pos()
            .map(|pointer| grid.index_at(pointer))
        {
            let name =
                stretch_at(at).map_or(String::new(), |stretch| format!(": {}", stretch.name));
            crate::gui::widgets::tooltip(&grid.response, |ui| {
                drop(ui.label(format!("Byte {at}{name}")))
            });
        }
    }

    /// The same as a drag, for the keyboard.
    fn typed_selection(&mut self, ui: &mut Ui, len: usize) {
        let before = self
            .selection
            .as_ref()
            .map_or((0, 0), |it| (it.bytes.start, it.bytes.len()));
        let ((mut offset, mut width), was_big_endian) = (before, self.is_big_endian);
        ui.horizontal(|ui| {
            ui.weak("From byte");
            number(
                ui,
                "Offset of the selection",
                &mut offset,
                0..=len.saturating_sub(1),
                "",
            );
            ui.weak("width");
            number(
                ui,
                "Width of the selection",
                &mut width,
                0..=BitSelection::MOST_BYTES,
                "",
            );
            choice(
                ui,
                &mut self.is_big_endian,
                &[(false, "little-endian"), (true, "big-endian")],
            );
        });
        if (offset, width) != before || was_big_endian != self.is_big_endian && width > 0 {
            let last = (offset + width.max(1)).min(len).saturating_sub(1);
            self.selection = Some(BitSelection::between(offset, last, self.is_big_endian));
        }
    }

    fn selected(
        &mut self,
        ui: &mut Ui,
        packet: Packet,
        payload: &[u8],
        draft: &mut Draft,
        trial: Option<&DeclarationTrial>,
    ) {
        let Some((selection, whole)) = self
            .selection
            .as_mut()
            .and_then(|it| it.whole(payload).map(|whole| (it, whole)))
        else {
            return drop(ui.weak("Nothing is selected."));
        };
        // As a number is written: the most significant bit first.
        let count = selection.bytes.len() * 8;
        let grid = Cells::allocate(ui, "Bits", count, BITS_ACROSS, BIT_CELL);
        if let Some((anchor, other)) = grid.picked(ui) {
            selection.bits = count - 1 - anchor.max(other)..count - anchor.min(other);
        }
        for (at, bit) in (0..count).rev().enumerate() {
            if at % BITS_ACROSS == 0 {
                grid.label_row(ui, at, bit);
            }
            let ground = (at / 8 % 2 == 0).then_some(colours(ui).raised);
            grid.paint(
                ui,
                at,
                (whole >> bit & 1).to_string(),
                ground,
                selection.bits.contains(&bit),
            );
        }
        let (mut lowest, mut bits) = (selection.bits.start, selection.bits.len());
        ui.horizontal(|ui| {
            ui.weak("From bit");
            number(
                ui,
                "Lowest bit of the selection",
                &mut lowest,
                0..=count - 1,
                "",
            );
            ui.weak("width");
            number(ui, "Bits of the selection", &mut bits, 1..=count, "");
            selection.bits = lowest..(lowest + bits).min(count);
            let value = selection.value(payload).unwrap_or(0);
            ui.label(format!("= {value} ({value:#x})"));
        });
        let holds = |(part, starts): &(Range<usize>, bool)| {
            *starts && part.contains(&selection.bytes.start)
        };
        let Some((part, _)) = draft
            .own_parts(packet, payload.len())
            .into_iter()
            .find(holds)
        else {
            return drop(
                ui.weak("These bytes are the transport's, or go on from an earlier packet."),
            );
        };
        let (declaration, own) = (&mut draft.declaration, selection.from_byte(part.start));
        ui.horizontal(|ui| {
            if ui.button("Add to the header").clicked() {
                own.add_to_header(declaration);
            }
            if ui.button("Add to each message").clicked() {
                let messages = trial
                    .into_iter()
                    .flat_map(|trial| trial.spans(packet))
                    .map(|(span, _)| span);
                let around = messages
                    .filter(|span| {
                        span.message_bits > 0 && span.bits.start as usize / 8 < selection.bytes.end
                    })
                    .last();
                let taken = around
                    .filter(|_| declaration.messages.is_some())
                    .map(|span| {
                        [span.bits.start, span.body_bit]
                            .map(|bit| (bit as usize).saturating_sub(part.start * 8))
                    })
                    .map(|[start, end]| start..end);
                self.refusal = own.add_to_messages(declaration, taken).err();
            }
        });
        if let Some(refusal) = self.refusal {
            ui.label(theme::remark(refusal).color(colours(ui).warning));
        }
    }
}

/// Whether the packet holds something of the game's own.
fn is_own(capture: &Capture, draft: &Draft, packet: Packet) -> bool {
    is_readable(capture, packet) && !draft.own_parts(packet, 1).is_empty()
}

fn title(capture: &Capture, packet: Packet, link_name: &str) -> String {
    format!(
        "Packet {} at {}, {link_name}, {}",
        show::count_if_known(capture.number(packet.id).map(u64::from)),
        show::clock(packet.time, 3),
        show::counted(capture.datagram_len(packet), "byte")
    )
}

/// The first that holds a byte gives it its colour. A message's own fields are stronger than its body.
fn stretches(
    ui: &Ui,
    packet: Packet,
    payload: &[u8],
    draft: &Draft,
    trial: Option<&DeclarationTrial>,
) -> Vec<ByteGroup> {
    let colours = colours(ui);
    let (mut all, mut at) = (Vec::new(), 0);
    let end = (payload.len()..payload.len(), false);
    for (part, starts) in draft
        .own_parts(packet, payload.len())
        .into_iter()
        .chain([end])
    {
        all.extend(draft.declaration.inside.map(|carrier| ByteGroup {
            bytes: at..part.start,
            name: format!("read as {carrier}"),
            colour: colours.weak.gamma_multiply(0.14),
        }));
        at = part.end;
        let message = within(payload, part.clone());
        let in_header = draft
            .declaration
            .fields
            .iter()
            .filter(|field| starts && field.value(message).is_some());
        all.extend(
            in_header
                .zip([0.42, 0.26].into_iter().cycle())
                .map(|(field, strength)| ByteGroup {
                    bytes: part.start + field.offset..part.start + field.end(),
                    name: field.name.clone(),
                    colour: colours.weak.gamma_multiply(strength),
                }),
        );
    }
    for (span, name) in trial.into_iter().flat_map(|trial| trial.spans(packet)) {
        let colour = match span.kind {
            MessageKind::UNKNOWN => colours.error,
            kind if kind.is_message() => colours.tint(Tint::Message(kind.index())),
            _ => colours.weak,
        };
        for (end, strength) in [(span.body_bit, 0.5), (span.bits.end, 0.18)] {
            all.push(ByteGroup {
                bytes: span.bits.start as usize / 8..end.div_ceil(8) as usize,
                name: name.to_owned(),
                colour: colour.gamma_multiply(strength),
            });
        }
    }
    all
}

/// Rows of cells that can be clicked or dragged over.
struct Cells {
    response: Response,
    count: usize,
    across: usize,
    size: egui::Vec2,
}

impl Cells {
    fn allocate(ui: &mut Ui, name: &str, count: usize, across: usize, size: egui::Vec2) -> Self {
        let whole = vec2(
            MARGIN + size.x * across as f32,
            size.y * count.div_ceil(across) as f32,
        );
        let response = ui.allocate_response(whole, Sense::CLICK | Sense::DRAG);
        response.widget_info(|| WidgetInfo::labeled(Role::Label, true, name));
        Self {
            response,
            count,
            across,
            size,
        }
    }

    fn cell(&self, at: usize) -> Rect {
        let place = vec2((at % self.across) as f32, (at / self.across) as f32) * self.size;
        Rect::from_min_size(
            self.response.rect.min + vec2(MARGIN, 0.0) + place,
            self.size,
        )
    }

    fn index_at(&self, pointer: egui::Pos2) -> usize {
        let place = (pointer - self.cell(0).min) / self.size;
        (place.y as usize * self.across + (place.x as usize).min(self.across - 1))
            .min(self.count.saturating_sub(1))
    }

    /// Where the press began, and where the pointer is.
    fn picked(&self, ui: &Ui) -> Option<(usize, usize)> {
        let is_picking = self.response.clicked() || self.response.is_pointer_button_down_on();
        let pointer = self
            .response
            .interact_pointer_pos()
            .filter(|_| is_picking && self.count > 0)?;
        let origin = ui
            .input(|input| input.pointer.press_origin())
            .unwrap_or(pointer);
        Some((self.index_at(origin), self.index_at(pointer)))
    }

    fn label_row(&self, ui: &Ui, first: usize, label: usize) {
        let place = self.cell(first).left_center() - vec2(8.0, 0.0);
        ui.painter().text(
            place,
            Align2::RIGHT_CENTER,
            label,
            theme::MONO,
            colours(ui).weak,
        );
    }

    fn paint(&self, ui: &Ui, at: usize, text: String, ground: Option<Color32>, is_selected: bool) {
        let (cell, painter) = (self.cell(at).shrink2(vec2(0.0, 1.0)), ui.painter());
        painter.rect_filled(cell, 0, ground.unwrap_or_default());
        if is_selected {
            let accent = colours(ui).accent;
            painter.rect_filled(cell, 0, accent.gamma_multiply(0.3));
            for y in [cell.top(), cell.bottom()] {
                painter.hline(cell.x_range(), y, Stroke::new(1.5, accent));
            }
        }
        painter.text(
            cell.center(),
            Align2::CENTER_CENTER,
            text,
            theme::MONO,
            colours(ui).text,
        );
    }
}
