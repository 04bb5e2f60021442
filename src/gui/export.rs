//! Files that the window writes. Each asks where, then runs in the background.

use std::sync::Arc;

use anyhow::{Context, ensure};

use super::action::Action;
use super::jobs::{ByAddress, Latest};
use super::scene::{Actions, Scene, listed_packets};
use crate::analysis::{Analysis, Measurement};
use crate::capture::Marker;
use crate::files;
use crate::formats::Remark;
use crate::formats::write::Writer;
use crate::metrics::Scope;
use crate::render::{Cell, Page};
use crate::report::{Report, ReportFormat, ReportOptions, csv};

pub(super) fn report(scene: &Scene, format: ReportFormat) -> Action {
    let measured = scene.measured.clone();
    let terms = ReportOptions {
        include_private: scene.state.exports_private,
        ..ReportOptions::default()
    };
    let mut markers = scene.markers.to_vec();
    markers.sort_by_key(Marker::time);
    Action::save(
        "Export the report",
        format!("{}.{}", scene.stem(), format.extension()),
        move |path, progress| {
            let analysis = Measurement::clone(&measured).judged(progress)?;
            let mut report = Report::new(&analysis, terms, progress)?;
            report.markers.clone_from(&markers);
            report.is_full = true;
            files::write(path, |file| {
                report.write(ReportFormat::of_path(path).unwrap_or(format), false, file)
            })
        },
    )
}

/// Offers to write a page as HTML or, by the ending of the name that is chosen, as Markdown or text.
pub(super) fn page_button<K: Clone + PartialEq + Send + 'static>(
    ui: &mut egui::Ui,
    title: &'static str,
    latest: &Latest<K, Page>,
    actions: &Actions,
) {
    let page = latest.fresh().and_then(|page| page.as_ref().ok());
    let button = ui.add_enabled(
        page.is_some(),
        egui::Button::new(format!("Export the {}…", title.to_lowercase())),
    );
    if let Some(page) = page.filter(|_| button.on_hover_text("As .html, .md or .txt").clicked()) {
        actions.push(self::page(title, page.clone()));
    }
}

pub(super) fn page(title: &'static str, page: Page) -> Action {
    Action::save(
        "Export as HTML, Markdown or text",
        format!("{}.html", title.to_lowercase()),
        move |path, _| {
            let text = match ReportFormat::of_path(path) {
                Some(ReportFormat::Html) | None => crate::render::html(title, &page),
                Some(ReportFormat::Markdown) => crate::render::markdown(&page),
                Some(ReportFormat::Text) => crate::render::text(&page, false),
                Some(other) => anyhow::bail!(
                    "a page cannot be written as {}. End its name in .html, .md or .txt",
                    other.name()
                ),
            };
            files::write_bytes(path, text.as_bytes())
        },
    )
}

/// The findings that narrow the packet list.
pub(super) fn blaming(scene: &Scene) -> Vec<usize> {
    let open = scene
        .state
        .open_warning(scene.judged)
        .filter(|_| scene.state.lists_blamed);
    open.map(|(group, _)| group.members.clone())
        .unwrap_or_default()
}

/// The section that carries the range's markers and named ranges into an export, and any gap in the recording.
fn remarks_in_range(scene: &Scene) -> Vec<u8> {
    let (capture, range) = (scene.capture(), scene.judged.range);
    let mut markers = scene.markers.to_vec();
    markers.retain(|it| range.contains(it.time()));
    let mut ranges = scene.profile().file.ranges.clone();
    ranges.retain(|it| !it.range().intersection(range).is_empty());
    let mut remarks = super::settings::remarks(capture.epoch.unwrap_or(0), &markers, &ranges);
    remarks.extend(capture.gap().map(|it| Remark::Incomplete(it.to_owned())));
    Remark::section(&remarks)
}

/// Those in the packet list.
pub(super) fn packets(scene: &Scene) -> Action {
    let (analysis, selection, blaming): (ByAddress<Analysis>, _, _) =
        (scene.judged.clone(), scene.state.selection, blaming(scene));
    let remarks = remarks_in_range(scene);
    Action::save(
        "Export the shown packets",
        format!("{}-part.pcapng", scene.stem()),
        move |path, progress| {
            let listed = listed_packets(&analysis, selection, &blaming, progress)?;
            let scope = Scope {
                shown: Some(&listed),
                ..analysis.scope()
            };
            let capture = analysis.capture();
            ensure!(scope.packet_count() > 0, "no packets are shown");
            files::write(path, |file| {
                let mut writer = Writer::pcapng(&mut *file)?;
                for packet in scope.packets().filter(capture.once_for_each_frame()) {
                    progress.reach(
                        (packet.time - scope.range.start) as f64 / scope.range.len().max(1) as f64,
                    )?;
                    let frame = capture
                        .frame(packet)
                        .context("the capture has changed on disk. Reload it")?;
                    writer.frame(
                        capture.epoch.unwrap_or(0) + packet.time,
                        frame.link_type,
                        &frame.bytes,
                        frame.wire_len,
                    )?;
                }
                file.write_all(&remarks)?;
                Ok(capture.check_unchanged()?)
            })
        },
    )
}

/// A cell as a report would have it.
fn public(analysis: &Analysis, cell: Cell) -> Cell {
    match cell {
        Cell::Private(_, stand_in) => Cell::Text(stand_in),
        // The table may still show the hosts from before a merge, so its name is what counts.
        Cell::Host(id, hue, name) => match analysis.game().hosts.get(id.index()) {
            Some(host) if !analysis.may_name(id) || host.name() != name => {
                Cell::Host(id, hue, host.end.to_string())
            }
            Some(_) => Cell::Host(id, hue, name),
            None => Cell::text(""),
        },
        other => other,
    }
}

pub(super) fn table(
    scene: Option<&Scene>,
    name: &str,
    headers: Vec<String>,
    rows: usize,
    row: Arc<dyn Fn(usize) -> Vec<Cell> + Send + Sync>,
) -> Action {
    let to_protect = scene
        .filter(|scene| !scene.state.exports_private)
        .map(|scene| scene.judged.clone());
    let row = move |at: usize| -> Vec<Cell> {
        row(at)
            .into_iter()
            .map(|cell| match &to_protect {
                Some(analysis) => public(analysis, cell),
                None => cell,
            })
            .collect()
    };
    Action::save(
        "Export the table",
        format!("{}.csv", name.to_lowercase().replace(' ', "-")),
        move |path, progress| {
            files::write(path, |file| {
                let rows =
                    (0..rows).take_while(|&at| progress.reach(at as f64 / rows as f64).is_ok());
                csv::write_table(&headers, rows.map(&row), file)?;
                Ok(progress.check()?)
            })
        },
    )
}
