//! The filter's text box, with completions and errors.

use egui::text::{CCursor, CCursorRange, LayoutJob};
use egui::{Id, Key, Modifiers, Stroke, TextEdit, TextFormat, Ui, vec2};

use crate::analysis::Study;
use crate::filter::{self, Completion, Filter};
use crate::gui::jobs::{Latest, sentence};
use crate::gui::scene::Scene;
use crate::gui::state::ViewChange;
use crate::gui::theme::{self, colours};

#[derive(Clone, Default)]
struct FilterHint {
    text: String,
    error: Option<filter::FilterError>,
    completions: Vec<Completion>,
}

/// The filter's text box.
#[derive(Default)]
pub(crate) struct FilterBox {
    text: String,
    /// The filter in force when the text was last set from it.
    applied: String,
    highlighted: Option<usize>,
    /// Enter was pressed, and the text is applied as soon as it is known to be sound.
    is_submitted: bool,
    shows_error: bool,
    was_offering: bool,
    advice: Latest<(Study, String), FilterHint>,
}

fn id() -> Id {
    Id::unique("filter")
}

impl FilterBox {
    pub(crate) fn focus(&mut self, ctx: &egui::Context) {
        ctx.memory_mut(|memory| memory.request_focus(id()));
        let mut state = TextEdit::load_state(ctx, id()).unwrap_or_default();
        state
            .cursor
            .set_char_range(Some(CCursorRange::one(CCursor::end_of_str(&self.text))));
        TextEdit::store_state(ctx, id(), state);
    }

    pub(crate) fn show(&mut self, ui: &mut Ui, width: f32, scene: &Scene) {
        if self.applied != scene.state.filter {
            (self.text, self.applied) = (scene.state.filter.clone(), scene.state.filter.clone());
        }
        let advice = self.advise(scene);
        let (has_focus, colours) = (ui.memory(|memory| memory.has_focus(id())), colours(ui));
        let offered = advice
            .as_ref()
            .map_or(&[][..], |advice| &advice.completions);
        if has_focus && !offered.is_empty() {
            self.take_keys(ui, offered);
        }
        let current = advice.as_ref().filter(|advice| advice.text == self.text);
        let error = current.and_then(|advice| advice.error.as_ref());
        // An unfinished filter is no mistake while it is being typed.
        let error = error.filter(|error| {
            self.shows_error || !has_focus || offered.is_empty() && error.span.end < self.text.len()
        });

        let mut layouter = |ui: &Ui, text: &dyn egui::TextBuffer, _: f32| {
            ui.painter()
                .layout_job(underlined(ui, text.as_str(), error))
        };
        let is_in_force = !self.applied.is_empty() && self.applied == self.text.trim();
        let clears = !self.text.is_empty()
            && ui
                .button("×")
                .accessible_name("Clear the filter")
                .on_hover_text("Clear the filter")
                .clicked();
        let field = TextEdit::singleline(&mut self.text)
            .id(id())
            .hint_text("Filter:  udp.port == 3074 && payload.len < 50")
            .margin(vec2(8.0, 4.0));
        let field = field
            .background_color(if is_in_force {
                colours.selected
            } else {
                colours.pane
            })
            .lock_focus(!offered.is_empty())
            .layouter(&mut layouter);
        let width = width - if self.applied.is_empty() { 0.0 } else { 32.0 };
        let response = ui.add_sized([width, 26.0], field).accessible_name("Filter");
        if response.changed() {
            (self.highlighted, self.shows_error, self.is_submitted) = (None, false, false);
        }
        self.is_submitted |=
            response.lost_focus() && ui.input(|input| input.key_pressed(Key::Enter));
        if clears || response.changed() && self.text.trim().is_empty() {
            self.text.clear();
            scene.act(ViewChange::SetFilter(String::new()));
        }
        if let Some(advice) = advice
            .as_ref()
            .filter(|advice| self.is_submitted && advice.text == self.text)
        {
            (self.is_submitted, self.shows_error) = (false, advice.error.is_some());
            match advice.error {
                Some(_) => self.focus(ui.ctx()),
                None => scene.act(ViewChange::SetFilter(self.text.clone())),
            }
        }
        // Pressing on a completion takes the focus away before the click ends.
        self.was_offering = has_focus
            || self.was_offering
                && ui.input(|input| input.pointer.any_down() || input.pointer.any_released());
        if self.was_offering && !offered.is_empty()
            || error.is_some() && (has_focus || response.hovered())
        {
            self.drop_down(&response, error, offered);
        }
        if error.is_some() {
            ui.painter().rect_stroke(
                response.rect,
                5,
                Stroke::new(1.0, colours.error),
                egui::StrokeKind::Inside,
            );
        }
        self.advise(scene);
    }

    fn advise(&mut self, scene: &Scene) -> Option<FilterHint> {
        let key = (scene.judged.study.clone(), self.text.clone());
        let advice = self
            .advice
            .want(scene.jobs, "Reading the filter", key, |(study, text), _| {
                let error = Filter::compile(text, &study.capture, &study.game)
                    .err()
                    .filter(|_| !text.trim().is_empty());
                Ok(FilterHint {
                    text: text.clone(),
                    error,
                    completions: filter::complete(text, &study.capture, &study.game),
                })
            });
        advice.cloned()
    }

    fn take_keys(&mut self, ui: &Ui, offered: &[Completion]) {
        let pressed = |key: Key| ui.input_mut(|input| input.consume_key(Modifiers::NONE, key));
        if pressed(Key::ArrowDown) {
            self.highlighted = Some(self.highlighted.map_or(0, |at| (at + 1) % offered.len()));
        }
        if pressed(Key::ArrowUp) {
            let before = self.highlighted.and_then(|at| at.checked_sub(1));
            self.highlighted = before.or(Some(offered.len() - 1));
        }
        if pressed(Key::Tab) || self.highlighted.is_some() && pressed(Key::Enter) {
            let at = self.highlighted.unwrap_or(0).min(offered.len() - 1);
            self.accept(&offered[at], ui.ctx());
        }
    }

    fn accept(&mut self, completion: &Completion, ctx: &egui::Context) {
        (self.text, self.highlighted, self.shows_error) = (completion.filter.clone(), None, false);
        self.focus(ctx);
    }

    fn drop_down(
        &mut self,
        field: &egui::Response,
        error: Option<&filter::FilterError>,
        offered: &[Completion],
    ) {
        let area = egui::Area::new(id().with("advice"))
            .order(egui::Order::Foreground)
            .fixed_pos(field.rect.left_bottom() + vec2(0.0, 4.0));
        area.show(&field.ctx, |ui| {
            egui::Frame::popup(ui.style()).show(ui, |ui| {
                ui.set_width(field.rect.width().max(380.0));
                if let Some(error) = error {
                    ui.colored_label(colours(ui).error, sentence(&error.message));
                }
                ui.spacing_mut().item_spacing.y = 0.0;
                for (at, completion) in offered.iter().enumerate() {
                    let row =
                        egui::Button::selectable(self.highlighted == Some(at), &completion.word)
                            .right_text(theme::remark(&completion.meaning));
                    let row = row.min_size(vec2(ui.available_width(), 0.0));
                    if ui.add(row.sense(egui::Sense::CLICK)).clicked() {
                        self.accept(completion, ui.ctx());
                    }
                }
                if !offered.is_empty() {
                    ui.label(theme::remark("  Tab completes, and Enter applies."));
                }
            });
        });
    }
}

/// The text, with the place of its error marked.
fn underlined(ui: &Ui, text: &str, error: Option<&filter::FilterError>) -> LayoutJob {
    let plain = TextFormat::simple(theme::BODY, colours(ui).text);
    let mut marked = TextFormat::simple(theme::BODY, colours(ui).error);
    marked.underline = Stroke::new(1.5, marked.color);
    let span = error.map(|error| error.span.clone());
    let span = span
        .filter(|it| text.get(it.clone()).is_some())
        .unwrap_or(0..0);
    let mut job = LayoutJob::default();
    job.append(&text[..span.start], 0.0, plain.clone());
    job.append(&text[span.clone()], 0.0, marked);
    job.append(&text[span.end..], 0.0, plain);
    job
}
