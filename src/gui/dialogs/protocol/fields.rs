//! The declaration's own name and ports, and its fields, as rows to edit.

use egui::Ui;

use super::{section, text_box};
use crate::gui::theme;
use crate::gui::widgets::{drop_down, number};
use crate::transports::declared::{
    BitOrder, Declaration, DeclaredField, FieldRole, FieldSize, Length, RunField, RunRole, Sender,
    full_mask,
};

const NAME_WIDTH: f32 = 104.0;

/// Returns whether the ports are numbers.
pub(super) fn identity(ui: &mut Ui, declaration: &mut Declaration, ports: &mut String) -> bool {
    ui.horizontal(|ui| {
        ui.weak("Name");
        text_box(ui, "Protocol name", "", &mut declaration.name, NAME_WIDTH);
        ui.weak(format!(
            "Server's {} ports",
            declaration.transport.to_string().to_uppercase()
        ));
        text_box(ui, "Ports", "", ports, NAME_WIDTH);
        if let Some(carrier) = declaration.inside {
            ui.weak(format!("Inside {carrier}"));
        }
    });
    let words = ports.split([',', ' ']).filter(|word| !word.is_empty());
    let numbers: Result<Vec<u16>, _> = words.map(str::parse::<u16>).collect();
    numbers.map(|numbers| declaration.ports = numbers).is_ok()
}

fn name(ui: &mut Ui, row: &str, name: &mut String) {
    text_box(ui, &format!("Name of {row}"), "", name, NAME_WIDTH);
}

fn is_removed(ui: &mut Ui, name: &str) -> bool {
    ui.button("×")
        .accessible_name(format!("Remove {name}"))
        .on_hover_text("Remove")
        .clicked()
}

fn place(field: &DeclaredField) -> String {
    let mut text = match (field.width, field.is_big_endian) {
        (1, _) => format!("byte {}", field.offset),
        (_, true) => format!("bytes {}–{}, big", field.offset, field.end() - 1),
        (_, false) => format!("bytes {}–{}, little", field.offset, field.end() - 1),
    };
    if field.mask != full_mask(field.width) {
        text += &format!(", mask {:#x}", field.mask);
    }
    if let Some(when) = &field.when {
        text += &format!(", by byte {}", when.offset);
    }
    text
}

pub(super) fn header(ui: &mut Ui, declaration: &mut Declaration) {
    const ROLES: [(Option<FieldRole>, &str); 6] = [
        (None, "no role"),
        (Some(FieldRole::Sequence), "sequence"),
        (Some(FieldRole::Ack), "ack"),
        (Some(FieldRole::AckBits), "ack bits"),
        (Some(FieldRole::Type), "type"),
        (Some(FieldRole::GameLength), "game length"),
    ];
    const SENDERS: [(Option<Sender>, &str); 3] = [
        (None, "both ends"),
        (Some(Sender::Server), "server"),
        (Some(Sender::Client), "client"),
    ];
    if declaration.fields.is_empty() {
        return section(ui, "Header", "No field yet.");
    }
    let whole = if declaration.inside.is_some() {
        "message"
    } else {
        "packet"
    };
    section(ui, "Header", &format!("At the start of each {whole}."));
    let mut rows = 1..;
    egui::Grid::new("header").min_col_width(0.0).show(ui, |ui| {
        declaration.fields.retain_mut(|field| {
            let row = format!("header field {}", rows.next().unwrap_or(0));
            name(ui, &row, &mut field.name);
            drop_down(ui, &format!("Role of {row}"), &mut field.role, &ROLES);
            drop_down(ui, &format!("Sender of {row}"), &mut field.sender, &SENDERS);
            ui.label(theme::remark(place(field)));
            let is_removed = is_removed(ui, &row);
            ui.end_row();
            !is_removed
        });
    });
}

pub(super) fn messages(ui: &mut Ui, declaration: &mut Declaration) {
    let is_on_stream = declaration.is_on_stream();
    let Some(run) = &mut declaration.messages else {
        return section(
            ui,
            "Messages",
            "If a packet holds several, add the first one's type and length.",
        );
    };
    section(
        ui,
        "Messages",
        "Each starts with these fields, one after another.",
    );
    ui.horizontal(|ui| {
        ui.weak(if is_on_stream {
            "In the stream, the first starts after"
        } else {
            "The first starts after"
        });
        number(
            ui,
            "Offset of the messages",
            &mut run.offset,
            0..=65_000,
            "bytes",
        );
        let orders = [
            (BitOrder::LowFirst, "low bits first"),
            (BitOrder::HighFirst, "high bits first"),
        ];
        drop_down(ui, "Bit order", &mut run.bit_order, &orders);
    });
    let mut rows = 1..;
    egui::Grid::new("messages")
        .min_col_width(0.0)
        .show(ui, |ui| {
            run.fields.retain_mut(|field| {
                let row = format!("message field {}", rows.next().unwrap_or(0));
                name(ui, &row, &mut field.name);
                role(ui, &row, field);
                ui.horizontal(|ui| size(ui, &row, &mut field.size));
                let is_removed = is_removed(ui, &row);
                ui.end_row();
                !is_removed
            });
        });
    if run.type_field().is_none() {
        run.sizes.clear();
    }
    for field in &mut run.fields {
        if let Some(RunRole::Length(length)) = &mut field.role {
            ui.horizontal_wrapped(|ui| {
                ui.weak("The length");
                ui.checkbox(&mut length.includes_header, "includes these fields");
                if !length.includes_header {
                    ui.checkbox(&mut length.includes_later_fields, "includes those after it");
                }
                ui.checkbox(&mut length.is_in_bits, "counts bits");
                if !run.sizes.is_empty() {
                    ui.checkbox(
                        &mut length.is_always_present,
                        "is sent for types with a size too",
                    );
                }
            });
        }
    }
    declaration.messages.take_if(|run| run.fields.is_empty());
}

fn role(ui: &mut Ui, row: &str, field: &mut RunField) {
    let length = match field.role {
        Some(RunRole::Length(length)) => length,
        _ => Length::default(),
    };
    let roles = [
        (None, "no role"),
        (Some(RunRole::Type), "type"),
        (Some(RunRole::Length(length)), "length"),
    ];
    drop_down(ui, &format!("Role of {row}"), &mut field.role, &roles);
}

fn size(ui: &mut Ui, row: &str, size: &mut FieldSize) {
    let bytes = |is_big_endian| FieldSize::Bytes {
        width: size.bits().div_ceil(8),
        is_big_endian,
    };
    let units = [
        (FieldSize::Bits(size.bits()), "bits"),
        (bytes(false), "bytes, little-endian"),
        (bytes(true), "bytes, big-endian"),
        (FieldSize::Varint, "varint"),
    ];
    let name = format!("Size of {row}");
    let mut edited = *size;
    match &mut edited {
        FieldSize::Bits(bits) => drop(number(ui, &name, bits, 1..=64, "")),
        FieldSize::Bytes { width, .. } => drop(number(ui, &name, width, 1..=8, "")),
        FieldSize::Varint => {}
    }
    if !drop_down(ui, &format!("Unit of {row}"), size, &units) {
        *size = edited;
    }
}
