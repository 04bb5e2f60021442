//! Parts a rectangle into a row or a column, at handles that push their neighbours.

use egui::{CursorIcon, Rect, Sense, Ui};

use super::GAP;
use crate::gui::theme::colours;

/// What one part asks for, along the axis.
#[derive(Clone, Copy)]
pub(crate) struct Claim {
    pub share: f32,
    pub least: f32,
    /// More would stay empty. If it equals `least`, the part has a fixed size.
    pub most: f32,
}

impl Claim {
    pub(crate) fn fixed(size: f32) -> Self {
        Self {
            share: 0.0,
            least: size,
            most: size,
        }
    }

    pub(crate) fn is_fixed(self) -> bool {
        self.share == 0.0
    }
}

/// Shares out the room. What a part cannot use goes to the others, and to all alike if none can use it.
fn sizes(claims: &[Claim], room: f32) -> Vec<f32> {
    let can_fill = claims.iter().map(|claim| claim.most).sum::<f32>() >= room;
    let size = |claim: &Claim, scale: f32| match can_fill || claim.is_fixed() {
        true => (claim.share * scale).min(claim.most).max(claim.least),
        false => (claim.share * scale).max(claim.most),
    };
    let total = |scale: f32| claims.iter().map(|claim| size(claim, scale)).sum::<f32>();
    // The total rises with the scale, so halving finds the one that fills the room.
    let (mut low, mut high) = (0.0, 100.0 * room);
    for _ in 0..30 {
        let middle = (low + high) / 2.0;
        *(if total(middle) > room {
            &mut high
        } else {
            &mut low
        }) = middle;
    }
    let squeeze = (room / total(low)).min(1.0);
    claims
        .iter()
        .map(|claim| (size(claim, low) * squeeze).round())
        .collect()
}

/// Moves the handle after part `before`. The parts in its way shrink in turn, each down to its least.
fn push(sizes: &mut [f32], claims: &[Claim], before: usize, by: f32) {
    let free = |at: &usize| !claims[*at].is_fixed();
    let (earlier, later): (Vec<usize>, Vec<usize>) = (
        (0..=before).rev().filter(free).collect(),
        (before + 1..sizes.len()).filter(free).collect(),
    );
    let (growing, shrinking) = if by > 0.0 {
        (earlier, later)
    } else {
        (later, earlier)
    };
    let Some(&grows) = growing.first() else {
        return;
    };
    let mut left = by.abs();
    for at in shrinking {
        let taken = left.min((sizes[at] - claims[at].least).max(0.0));
        sizes[at] -= taken;
        sizes[grows] += taken;
        left -= taken;
    }
}

/// `axis` is 0 for a row and 1 for a column. Returns the parts, and their new shares if a handle was dragged.
pub(crate) fn split(
    ui: &Ui,
    rect: Rect,
    axis: usize,
    claims: &[Claim],
) -> (Vec<Rect>, Option<Vec<f32>>) {
    let room = (rect.size()[axis] - GAP * (claims.len() - 1) as f32).max(1.0);
    let sizes = sizes(claims, room);
    let (mut parts, mut dragged, mut start) = (Vec::new(), None, rect.min[axis]);
    for (at, &size) in sizes.iter().enumerate() {
        let (mut part, mut handle) = (rect, rect);
        (part.min[axis], part.max[axis]) = (start, (start + size).min(rect.max[axis]).max(start));
        (handle.min[axis], handle.max[axis]) = (start + size, start + size + GAP);
        start += size + GAP;
        parts.push(part);
        if [&claims[..=at], &claims[at + 1..]]
            .iter()
            .any(|side| side.iter().all(|claim| claim.is_fixed()))
        {
            continue;
        }
        let cursor = [CursorIcon::ResizeHorizontal, CursorIcon::ResizeVertical][axis];
        let response = ui
            .interact(handle, ui.scope_id().with(("split", at)), Sense::DRAG)
            .on_hover_and_drag_cursor(cursor);
        if let Some(pointer) = response
            .interact_pointer_pos()
            .filter(|_| response.dragged())
        {
            let mut moved = sizes.clone();
            push(
                &mut moved,
                claims,
                at,
                pointer[axis] - handle.center()[axis],
            );
            dragged = Some(
                moved
                    .iter()
                    .map(|size| (size / room).clamp(0.01, 1.0))
                    .collect(),
            );
        }
        if response.hovered() || response.dragged() {
            ui.painter()
                .rect_filled(handle.shrink(2.0), 1, colours(ui).accent);
        }
    }
    (parts, dragged)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PART: Claim = Claim {
        share: 0.3,
        least: 100.0,
        most: f32::INFINITY,
    };

    #[test]
    fn a_part_with_little_to_show_gives_its_room_to_the_others() {
        assert_eq!(
            sizes(
                &[
                    Claim {
                        most: 120.0,
                        ..PART
                    },
                    Claim::fixed(30.0),
                    PART,
                    PART
                ],
                750.0
            ),
            [120.0, 30.0, 300.0, 300.0]
        );
    }

    #[test]
    fn a_handle_pushes_the_next_one_and_skips_a_folded_part() {
        let mut sizes = [200.0, 200.0, 30.0, 200.0];
        push(
            &mut sizes,
            &[PART, PART, Claim::fixed(30.0), PART],
            0,
            150.0,
        );
        assert_eq!(sizes, [350.0, 100.0, 30.0, 150.0]);
    }
}
