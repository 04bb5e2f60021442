//! Nested tiles whose areas are their kbit/s.

use egui::{Align2, Color32, Rect, Ui, pos2, vec2};

use crate::base::show;
use crate::gui::state::FieldsFocus;
use crate::gui::theme::{self, colours};
use crate::gui::widgets::{fitted, hotspot, tooltip};

const TITLE_HEIGHT: f32 = 17.0;
/// A narrower tile has no room for a word.
const LEAST_LABELLED: f32 = 28.0;

/// A direction, a type of message or a field.
pub(super) struct Tile {
    pub name: String,
    pub kbit_s: f64,
    pub colour: Color32,
    /// What a click on it opens.
    pub focus: FieldsFocus,
    /// The costliest first.
    pub inner: Vec<Tile>,
}

/// Lays the sizes, the largest first, in rows along the shorter side. A row takes tiles while they get squarer.
fn squarify(sizes: &[f32], mut rect: Rect) -> Vec<Rect> {
    let (mut places, mut rest) = (Vec::new(), sizes);
    while !rest.is_empty() {
        let (scale, side) = (
            rect.area() / rest.iter().sum::<f32>(),
            rect.size().min_elem(),
        );
        let depth = |count: usize| rest[..count].iter().sum::<f32>() * scale / side;
        let worst = |count: usize| {
            (rest[0] * scale / depth(count).powi(2))
                .max(depth(count).powi(2) / (rest[count - 1] * scale))
        };
        let count = (1..rest.len())
            .find(|&it| worst(it + 1) > worst(it))
            .unwrap_or(rest.len());
        let (depth, is_wide, mut along) = (depth(count), rect.width() >= rect.height(), 0.0);
        for size in &rest[..count] {
            let len = size * scale / depth;
            let (offset, size) = if is_wide {
                (vec2(0.0, along), vec2(depth, len))
            } else {
                (vec2(along, 0.0), vec2(len, depth))
            };
            places.push(Rect::from_min_size(rect.min + offset, size));
            along += len;
        }
        rect.min += if is_wide {
            vec2(depth, 0.0)
        } else {
            vec2(0.0, depth)
        };
        rest = &rest[count..];
    }
    places
}

/// Returns what was clicked.
pub(super) fn show<'a>(
    ui: &Ui,
    rect: Rect,
    tiles: &'a [Tile],
    chosen: &FieldsFocus,
) -> Option<&'a FieldsFocus> {
    let sizes: Vec<f32> = tiles
        .iter()
        .map(|it| it.kbit_s as f32)
        .take_while(|&it| it > 0.0)
        .collect();
    let (colours, mut clicked) = (colours(ui), None);
    for (position, (tile, place)) in tiles.iter().zip(squarify(&sizes, rect)).enumerate() {
        let place = place.shrink(0.75);
        if !place.is_finite() || place.size().min_elem() < 1.0 {
            continue;
        }
        let is_open = !tile.inner.is_empty()
            && place.height() > 3.0 * TITLE_HEIGHT
            && place.width() > 2.0 * LEAST_LABELLED;
        let own = if is_open {
            place.with_max_y(place.top() + TITLE_HEIGHT)
        } else {
            place
        };
        let id = (
            tile.focus.direction,
            &tile.focus.message,
            &tile.name,
            position,
        );
        let response = hotspot(ui, own, id, || format!("Tile {}", tile.name));
        let is_lit = response.hovered() || tile.focus == *chosen;
        let strength = if is_open { 0.14 } else { 0.4 } + if is_lit { 0.25 } else { 0.0 };
        ui.painter()
            .rect_filled(place, 2, tile.colour.gamma_multiply(strength));
        let (corner, width) = (own.left_top() + vec2(4.0, 2.0), own.width() - 7.0);
        if own.width() >= LEAST_LABELLED && own.height() >= TITLE_HEIGHT - 1.0 {
            let name = fitted(
                ui.painter(),
                corner,
                Align2::LEFT_TOP,
                tile.name.clone(),
                theme::SMALL,
                colours.text,
                width,
            );
            let at = if own.height() > 2.0 * TITLE_HEIGHT {
                name.left_bottom()
            } else {
                pos2(name.right() + 6.0, name.top())
            };
            if own.right() - at.x >= LEAST_LABELLED {
                fitted(
                    ui.painter(),
                    at,
                    Align2::LEFT_TOP,
                    show::brief(tile.kbit_s),
                    theme::SMALL,
                    colours.text.gamma_multiply(0.7),
                    own.right() - at.x - 3.0,
                );
            }
        }
        if response.hovered() {
            tooltip(&response, |ui| {
                drop(ui.label(format!(
                    "{}: {} kbit/s",
                    tile.focus.path.as_ref().unwrap_or(&tile.name),
                    show::brief(tile.kbit_s)
                )))
            });
        }
        let inside = place.with_min_y(own.bottom()).shrink2(vec2(1.5, 0.75));
        clicked = clicked
            .or(response.clicked().then_some(&tile.focus))
            .or(is_open
                .then(|| show(ui, inside, &tile.inner, chosen))
                .flatten());
    }
    clicked
}
