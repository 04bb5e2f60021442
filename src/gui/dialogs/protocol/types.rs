//! The types that a draft finds, to be named and, where they carry no length, given a size.

use std::collections::BTreeMap;

use egui::Ui;

use super::{section, text_box};
use crate::base::show;
use crate::gui::theme;
use crate::gui::widgets::number;
use crate::messages::MessageTally;
use crate::tools::protocol::DeclarationTrial;
use crate::transports::declared::{Declaration, FieldRole, RunRole};

/// A draft that is wrong finds hundreds.
const MOST_ROWS: usize = 64;

pub(super) fn show(ui: &mut Ui, declaration: &mut Declaration, trial: Option<&DeclarationTrial>) {
    let in_messages = declaration.messages.as_mut().and_then(|run| {
        let field = run
            .fields
            .iter_mut()
            .find(|field| field.role == Some(RunRole::Type))?;
        Some((&mut field.names, Some(&mut run.sizes)))
    });
    let in_header = declaration
        .fields
        .iter_mut()
        .find(|field| field.role == Some(FieldRole::Type));
    let Some((names, mut sizes)) = in_messages.or(in_header.map(|field| (&mut field.names, None)))
    else {
        return section(ui, "Types", "Give a field the role \"type\" to see them.");
    };
    let mut rows: BTreeMap<u64, MessageTally> =
        trial.map(|trial| trial.types.clone()).unwrap_or_default();
    let declared = names
        .keys()
        .chain(sizes.iter().flat_map(|sizes| sizes.keys()));
    for &value in declared {
        rows.entry(value).or_default();
    }
    let remark = if rows.len() > MOST_ROWS {
        format!(
            "The first {MOST_ROWS} of {}. So many suggest that the field is not the type.",
            show::count(rows.len())
        )
    } else {
        "Over all links that were tried.".to_owned()
    };
    section(ui, "Types", &remark);
    egui::Grid::new("types")
        .min_col_width(0.0)
        .spacing([12.0, 4.0])
        .show(ui, |ui| {
            for title in ["Value", "Name", "Count", "Mean bytes"] {
                ui.label(theme::remark(title));
            }
            ui.end_row();
            for (&value, tally) in rows.iter().take(MOST_ROWS) {
                ui.label(value.to_string());
                let mut name = names.remove(&value).unwrap_or_default();
                text_box(
                    ui,
                    &format!("Name of type {value}"),
                    "unnamed",
                    &mut name,
                    150.0,
                );
                names.extend((!name.is_empty()).then_some((value, name)));
                ui.label(show::count(tally.count));
                ui.label(show::decimal(
                    (tally.count > 0)
                        .then(|| tally.first_bits as f64 / 8.0 / f64::from(tally.count)),
                ));
                if let Some(sizes) = &mut sizes {
                    ui.horizontal(|ui| fixed_size(ui, value, sizes));
                }
                ui.end_row();
            }
        });
}

fn fixed_size(ui: &mut Ui, value: u64, sizes: &mut BTreeMap<u64, u64>) {
    let size = sizes.remove(&value);
    let (mut is_fixed, mut bytes) = (size.is_some(), size.unwrap_or(0));
    ui.checkbox(&mut is_fixed, theme::remark("Fixed size"))
        .accessible_name(format!("Type {value} has a fixed size"))
        .on_hover_text("The bytes after the fields, for a type that carries no length");
    if is_fixed {
        number(
            ui,
            &format!("Size of type {value}"),
            &mut bytes,
            0..=65_000,
            "bytes",
        );
        sizes.insert(value, bytes);
    }
}
