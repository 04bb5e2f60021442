//! Small shapes, drawn with lines so that they are sharp at any scale.

use egui::{
    Color32, Painter, Pos2, Rect, Response, Role, Sense, Shape, Stroke, Ui, WidgetInfo, vec2,
};

use crate::analysis::Verdict;
use crate::game::Confidence;
use crate::gui::theme::colours;

/// A small painted symbol.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) enum Icon {
    Fold,
    Unfold,
    Expand,
    Shrink,
    More,
    Tick,
    Cross,
    Dash,
}

impl Icon {
    pub(crate) fn of(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Pass => Self::Tick,
            Verdict::Fail => Self::Cross,
            Verdict::Inconclusive => Self::Dash,
        }
    }

    pub(crate) fn paint(self, painter: &Painter, centre: Pos2, colour: Color32) {
        let lines: &[&[[f32; 2]]] = match self {
            Self::Fold => &[&[[-3.5, -1.5], [0.0, 2.0], [3.5, -1.5]]],
            Self::Unfold => &[&[[-1.5, -3.5], [2.0, 0.0], [-1.5, 3.5]]],
            Self::Expand => &[
                &[[0.5, -4.0], [4.0, -4.0], [4.0, -0.5]],
                &[[-4.0, 0.5], [-4.0, 4.0], [-0.5, 4.0]],
            ],
            Self::Shrink => &[
                &[[1.0, -4.5], [1.0, -1.0], [4.5, -1.0]],
                &[[-4.5, 1.0], [-1.0, 1.0], [-1.0, 4.5]],
            ],
            Self::More => &[
                &[[0.0, -4.8], [0.0, -3.2]],
                &[[0.0, -0.8], [0.0, 0.8]],
                &[[0.0, 3.2], [0.0, 4.8]],
            ],
            Self::Tick => &[&[[-4.0, 0.0], [-1.5, 3.0], [4.0, -3.5]]],
            Self::Cross => &[&[[-3.5, -3.5], [3.5, 3.5]], &[[-3.5, 3.5], [3.5, -3.5]]],
            Self::Dash => &[&[[-4.0, 0.0], [4.0, 0.0]]],
        };
        for line in lines {
            painter.line(
                line.iter().map(|&[x, y]| centre + vec2(x, y)).collect(),
                Stroke::new(1.6, colour),
            );
        }
    }
}

pub(crate) fn button(ui: &Ui, centre: Pos2, icon: Icon, name: &str) -> Response {
    let rect = Rect::from_center_size(centre, vec2(18.0, 18.0));
    let colours = colours(ui);
    let response = ui.interact(
        rect,
        ui.scope_id().with((std::mem::discriminant(&icon), "icon")),
        Sense::click(),
    );
    response.widget_info(|| WidgetInfo::labeled(Role::Button, true, name));
    if response.hovered() {
        ui.painter().rect_filled(rect, 4, colours.control);
    }
    icon.paint(
        ui.painter(),
        centre,
        if response.hovered() {
            colours.text
        } else {
            colours.weak
        },
    );
    response
}

/// A host's dot: solid for a firm guess, hollow for a weak one, and a diamond where the user has corrected it.
pub(crate) fn dot(centre: Pos2, colour: Color32, confidence: Confidence) -> Shape {
    match confidence {
        Confidence::Firm => Shape::circle_filled(centre, 3.5, colour),
        Confidence::Weak => Shape::circle_stroke(centre, 3.0, Stroke::new(1.3, colour)),
        Confidence::Corrected => {
            let corners = [
                vec2(0.0, -5.0),
                vec2(5.0, 0.0),
                vec2(0.0, 5.0),
                vec2(-5.0, 0.0),
            ];
            Shape::convex_polygon(
                corners.map(|corner| centre + corner).to_vec(),
                colour,
                Stroke::NONE,
            )
        }
    }
}
