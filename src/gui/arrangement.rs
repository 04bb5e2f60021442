//! Turns a layout into a rectangle for each pane, for this capture and this window.

use egui::{Rect, Ui};

use super::layout::{Pane, PaneColumn, PaneLayout, PaneSlot};
use super::scene::Scene;
use super::state::{Selection, Tab};
use super::widgets::GAP;
use super::widgets::split::{Claim, split};
use super::widgets::table::ROW_HEIGHT;

/// The height of the tabs and of a folded pane, and the width of a column in which all are folded.
pub(super) const BAR: f32 = 30.0;

/// The rectangles of the tabs and the panes in one frame.
pub(super) struct Arrangement {
    pub tabs: Option<Rect>,
    /// With whether each is folded.
    pub panes: Vec<(Pane, Rect, bool)>,
}

pub(super) fn cut(rect: Rect, height: f32) -> (Rect, Rect) {
    (
        rect.with_max_y(rect.top() + height),
        rect.with_min_y(rect.top() + height + GAP),
    )
}

/// Whether one side column has room for all four side panes.
pub(super) fn is_sparse(scene: &Scene) -> bool {
    let analysis = scene.whole;
    analysis.game().cast_len() <= 2
        && analysis.judgement.entries().count() <= 5
        && analysis.game().hosts.len() <= 4
        && scene.live.is_none()
        && !analysis.capture().is_partial()
}

/// The height beyond which a pane would stay empty.
fn useful_height(pane: Pane, scene: &Scene) -> f32 {
    const HEADER: f32 = 40.0;
    let (analysis, state) = (scene.judged, scene.state);
    let has_no_entries = || {
        analysis.judgement.groups.is_empty()
            && scene.incidents().is_empty()
            && scene.live.is_none()
            && scene.digest.doubts.is_empty()
    };
    match pane {
        Pane::Warnings if has_no_entries() => HEADER + 50.0,
        // A packet's values need the room more.
        Pane::Warnings
            if state.packet.is_some() && state.warning.is_none() && state.incident.is_none() =>
        {
            HEADER + 260.0
        }
        Pane::Inspector if state.selection == Selection::Nothing && state.packet.is_none() => {
            HEADER + 110.0
        }
        Pane::Topology if analysis.game().hosts.len() <= 2 => HEADER + 100.0,
        Pane::Hosts if analysis.game().has_cast() => {
            HEADER + 28.0 + ROW_HEIGHT * analysis.game().cast_len() as f32
        }
        Pane::Hosts => HEADER + 28.0 + ROW_HEIGHT * analysis.game().hosts.len() as f32,
        Pane::Timeline => HEADER + 64.0 * analysis.capture().conversations.len() as f32,
        _ => f32::INFINITY,
    }
}

fn stack(
    ui: &mut Ui,
    rect: Rect,
    column: &mut PaneColumn,
    scene: &Scene,
) -> Vec<(Pane, Rect, bool)> {
    const LEAST_HEIGHT: f32 = 88.0;
    /// Enough for a title on its side.
    const ON_A_RAIL: f32 = 120.0;
    let claim = |slot: &PaneSlot| match slot.is_folded {
        true => Claim::fixed(if rect.width() <= BAR { ON_A_RAIL } else { BAR }),
        false if column.is_sized => Claim {
            share: slot.share,
            least: LEAST_HEIGHT,
            most: f32::INFINITY,
        },
        false => Claim {
            share: slot.share,
            least: LEAST_HEIGHT,
            most: useful_height(slot.pane, scene),
        },
    };
    let claims: Vec<Claim> = column.slots.iter().map(claim).collect();
    let (rects, dragged) = ui
        .push_id(column.slots[0].pane, |ui| split(ui, rect, 1, &claims))
        .inner;
    column.is_sized |= dragged.is_some();
    for (slot, share) in column
        .slots
        .iter_mut()
        .zip(dragged.unwrap_or_default())
        .filter(|(slot, _)| !slot.is_folded)
    {
        slot.share = share;
    }
    column
        .slots
        .iter()
        .zip(rects)
        .map(|(slot, rect)| (slot.pane, rect, slot.is_folded))
        .collect()
}

pub(super) fn arrange(
    ui: &mut Ui,
    rect: Rect,
    layout: &mut PaneLayout,
    scene: &Scene,
) -> Arrangement {
    let pane = scene.state.pane();
    match scene.state.is_filled {
        true if pane.is_central() => {
            let (tabs, rest) = cut(rect, BAR);
            return Arrangement {
                tabs: Some(tabs),
                panes: vec![(pane, rest, false)],
            };
        }
        true => {
            return Arrangement {
                tabs: None,
                panes: vec![(pane, rect, false)],
            };
        }
        false => {}
    }
    let claim = |column: &PaneColumn| match column.is_central() {
        true => Claim {
            share: column.share,
            least: 540.0,
            most: f32::INFINITY,
        },
        false if column.slots.iter().all(|slot| slot.is_folded) => Claim::fixed(BAR),

        false => Claim {
            share: column.share,
            least: 256.0,
            most: f32::INFINITY,
        },
    };
    let claims: Vec<Claim> = layout.columns.iter().map(claim).collect();
    let (rects, dragged) = split(ui, rect, 0, &claims);
    let mut arrangement = Arrangement {
        tabs: None,
        panes: Vec::new(),
    };
    for (at, (column, mut rect)) in layout.columns.iter_mut().zip(rects).enumerate() {
        if let Some(shares) = dragged.as_ref().filter(|_| !claims[at].is_fixed()) {
            column.share = shares[at];
        }
        if column.is_central() {
            let (tabs, rest) = cut(rect, BAR);
            (arrangement.tabs, rect) = (Some(tabs), rest);
        }
        if column.is_central() && scene.state.tab != Tab::Traffic {
            arrangement.panes.push((Pane::Graph, rect, false));
        } else {
            arrangement.panes.extend(stack(ui, rect, column, scene));
        }
    }
    arrangement
}
