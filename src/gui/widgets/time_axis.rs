//! The capture's clock across a rectangle, and the gestures that every picture of time shares.

use egui::{Align2, Color32, Painter, PointerButton, Rect, Response, Stroke, Ui, pos2};

use crate::gui::action::{Action, Dialog, Prompt};
use crate::gui::clock::TimeFormat;
use crate::gui::scene::Scene;
use crate::gui::state::{ViewChange, whole};
use crate::gui::theme::colours;
use crate::gui::widgets::legend;

use crate::base::units::{Nanos, TimeRange, from_seconds, seconds};

/// Left of the graph and the timeline alike, so that their times line up. It holds an IPv4 address.
pub(crate) const GUTTER: f32 = 94.0;
pub(crate) const LABEL_HEIGHT: f32 = 16.0;

/// A stretch of time laid across a rectangle.
#[derive(Clone, Copy)]
pub(crate) struct TimeAxis {
    pub rect: Rect,
    pub view: TimeRange,
}

impl TimeAxis {
    /// Times far outside are drawn just outside.
    pub(crate) fn x(&self, time: Nanos) -> f32 {
        self.rect.left()
            + self.rect.width()
                * ((time - self.view.start) as f64 / self.view.len() as f64).clamp(-1.0, 2.0) as f32
    }

    pub(crate) fn time(&self, x: f32) -> Nanos {
        self.view.start
            + (f64::from(((x - self.rect.left()) / self.rect.width()).clamp(0.0, 1.0))
                * self.view.len() as f64) as Nanos
    }

    /// At least two points wide.
    pub(crate) fn band(&self, range: TimeRange) -> Rect {
        let left = self.x(range.start);
        Rect::from_x_y_ranges(
            left..=self.x(range.end).max(left + 2.0),
            self.rect.y_range(),
        )
    }

    /// Enough decimals to tell one pixel from the next.
    pub(crate) fn places(&self) -> u32 {
        (-(seconds(self.view.len()) / f64::from(self.rect.width())).log10())
            .ceil()
            .clamp(0.0, 6.0) as u32
    }

    /// Under the rectangle.
    pub(crate) fn paint_labels(&self, ui: &Ui, clock: &TimeFormat) {
        let is_long =
            self.places() > 3 || self.view.end > from_seconds(3600.0) || clock.0.is_some();
        let room = if is_long { 110.0 } else { 70.0 };
        for (time, label) in clock.ticks(self.view, f64::from(self.rect.width() / room)) {
            let x = self.x(time);
            let align = if x > self.rect.right() - 24.0 {
                Align2::RIGHT_TOP
            } else {
                Align2::CENTER_TOP
            };
            legend(ui, pos2(x, self.rect.bottom() + 3.0), align, label);
        }
    }

    /// The range that is being dragged out, on round times.
    pub(crate) fn dragged_range(&self, ui: &Ui, response: &Response) -> Option<TimeRange> {
        // The last move may come with the release, when egui has already forgotten the press.
        let from = match ui.input(|input| input.pointer.press_origin()) {
            Some(origin) if response.dragged_by(PointerButton::Primary) => {
                ui.data_mut(|data| data.insert_temp(response.id, origin));
                origin
            }
            _ if response.drag_stopped() => {
                ui.data_mut(|data| data.remove_temp::<egui::Pos2>(response.id))?
            }
            _ => return None,
        };
        let to = ui.input(|input| input.pointer.interact_pos())?;
        let grain = crate::base::units::SECOND / 10_i64.pow(self.places());
        let time = |x: f32| {
            if x >= self.rect.right() {
                self.view.end
            } else {
                (self.time(x) + grain / 2) / grain * grain
            }
        };
        ((to.x - from.x).abs() > 3.0)
            .then(|| TimeRange::new(time(from.x.min(to.x)), time(from.x.max(to.x))))
    }

    /// The time at which the menu was opened.
    pub(crate) fn menu_time(&self, response: &Response) -> Nanos {
        let clicked = response
            .interact_pointer_pos()
            .filter(|_| response.secondary_clicked());
        response.ctx.data_mut(|data| {
            let time = data.get_temp_mut_or_default::<Nanos>(response.id);
            *time = clicked.map_or(*time, |pointer| self.time(pointer.x));
            *time
        })
    }

    /// `picture` is what "Save as an image" takes.
    pub(crate) fn context_menu(&self, response: &Response, scene: &Scene, picture: Rect) {
        let moment = self.menu_time(response);
        response.context_menu(|ui| {
            explain_item(ui, scene, moment);
            menu(ui, scene, picture);
        });
    }

    /// Returns the time under the pointer.
    pub(crate) fn gestures(&self, ui: &Ui, response: &Response, scene: &Scene) -> Option<Nanos> {
        let pans = response.dragged()
            && (!response.dragged_by(PointerButton::Primary)
                || ui.input(|input| input.modifiers.shift));
        if pans {
            scene.act(ViewChange::Pan(f64::from(
                -response.drag_delta().x / self.rect.width(),
            )));
        } else if let Some(range) = self.dragged_range(ui, response) {
            scene.act(ViewChange::SetRange(Some(range)));
        }
        if response.double_clicked() {
            scene.act(ViewChange::Frame(None));
        }
        let pointed = self.time(response.hover_pos()?.x);
        let (scroll, pinch) = ui.input(|input| (input.smooth_scroll_delta(), input.zoom_delta()));
        if scroll.y != 0.0 || pinch != 1.0 {
            scene.act(ViewChange::Zoom(
                f64::from((-scroll.y * 0.006).exp() / pinch),
                Some(pointed),
            ));
        }
        if scroll.x != 0.0 {
            scene.act(ViewChange::Pan(f64::from(-scroll.x / self.rect.width())));
        }
        Some(pointed)
    }

    /// Veils what lies outside the range, and draws the cursor and the playhead.
    pub(crate) fn paint_overlay(&self, ui: &Ui, scene: &Scene) {
        let (painter, colours) = (ui.painter_at(self.rect.expand(1.0)), colours(ui));
        if let Some(range) = scene.state.range {
            let band = self.band(range);
            for outside in [
                self.rect.with_max_x(band.left()),
                self.rect.with_min_x(band.right()),
            ]
            .into_iter()
            .filter(Rect::is_positive)
            {
                painter.rect_filled(outside, 0, colours.pane.gamma_multiply(0.62));
            }
            [range.start, range.end].into_iter().for_each(|edge| {
                self.paint_line(&painter, Some(edge), colours.accent.gamma_multiply(0.7))
            });
        }
        for marker in scene.markers {
            self.paint_line(
                &painter,
                Some(marker.time()),
                colours.text.gamma_multiply(0.5),
            );
        }
        self.paint_line(&painter, scene.state.cursor, colours.weak);
        self.paint_line(&painter, scene.state.playhead, colours.good);
    }

    pub(crate) fn paint_line(&self, painter: &Painter, time: Option<Nanos>, colour: Color32) {
        if let Some(time) = time.filter(|&time| self.view.contains(time)) {
            painter.vline(self.x(time), self.rect.y_range(), Stroke::new(1.0, colour));
        }
    }
}

pub(crate) fn explain_item(ui: &mut Ui, scene: &Scene, moment: Nanos) {
    if ui
        .add(egui::Button::new("Explain this moment").shortcut_text("X"))
        .clicked()
    {
        scene.act(Action::Show(Dialog::Explanation(moment)));
    }
}

fn menu(ui: &mut Ui, scene: &Scene, picture: Rect) {
    let state = scene.state;
    let items = [
        state
            .range
            .map(|range| ("Zoom to the range", ViewChange::SetView(range).into())),
        state
            .range
            .map(|range| ("Name the range…", Prompt::RangeName(range).into())),
        (state.view != whole(scene.measured)).then(|| {
            (
                "Use the view as the range",
                ViewChange::SetRange(Some(state.view)).into(),
            )
        }),
        Some(("Type a range…", Prompt::Range.into())),
        Some(("Whole capture", ViewChange::Frame(None).into())),
        Some(("Save as an image…", Action::SaveImage(picture))),
    ];
    for (name, action) in items.into_iter().flatten() {
        if ui.button(name).clicked() {
            scene.act(action);
        }
    }
}
