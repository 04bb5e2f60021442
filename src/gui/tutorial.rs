//! A walk through the built-in sample, from its faults to the mended match.

use crate::gui::state::FieldsFocus;
use egui::{Key, Rect, Stroke, StrokeKind, Ui, pos2, vec2};

use super::action::{Action, Dialog, Opening};
use super::layout::Pane;
use super::scene::Scene;
use super::state::{Selection, Tab, ViewChange};
use super::theme;
use super::workbench::PaneRects;
use crate::rules::{RuleId, Severity, Subject};

struct TutorialStep {
    title: &'static str,
    text: &'static str,
    place: fn(&PaneRects) -> Rect,
    task: Option<Exercise>,
    /// A button that the user may try or pass by.
    offer: Option<Offer>,
}

/// A button's label, and what it does.
type Offer = (&'static str, fn() -> Action);

/// Something for the user to do. The step ends when it is done, by them or by the button.
struct Exercise {
    is_done: fn(&Scene) -> bool,
    button: &'static str,
    perform: fn(&Scene),
}

const fn look(
    title: &'static str,
    place: fn(&PaneRects) -> Rect,
    text: &'static str,
) -> TutorialStep {
    TutorialStep {
        title,
        text,
        place,
        task: None,
        offer: None,
    }
}

const fn try_it(
    step: TutorialStep,
    is_done: fn(&Scene) -> bool,
    perform: fn(&Scene),
) -> TutorialStep {
    TutorialStep {
        task: Some(Exercise {
            is_done,
            button: "Do it for me",
            perform,
        }),
        ..step
    }
}

const HOSTS_UPLOAD: Subject =
    Subject::Host(crate::game::HostId(0), Some(crate::metrics::Direction::Out));

const STEPS: [TutorialStep; 18] = [
    look(
        "The verdict",
        |at| at.summary,
        "One player hosts four others in this match, on a 2009 console's uplink. This line says that it fails, why, and what to do. We will follow it from left to right.",
    ),
    look(
        "Who talks to whom",
        |at| at.of(Pane::Topology),
        "Each line has its sender's colour, and is wider for more kbit/s. Click a host or a line, and every pane follows. A badge counts its warnings.",
    ),
    try_it(
        look(
            "The warnings",
            |at| at.of(Pane::Warnings),
            "Errors come first, then what would save most. Click the first one, about the host's upload, or press N.",
        ),
        |scene| scene.state.warning == Some((RuleId::OverBudget, HOSTS_UPLOAD)),
        |scene| {
            let found = scene
                .judged
                .judgement
                .findings
                .iter()
                .position(|finding| finding.subject == HOSTS_UPLOAD);
            scene.act(found.map_or(ViewChange::Frame(None), ViewChange::OpenWarning));
        },
    ),
    look(
        "When it happens",
        |at| at.of(Pane::Graph),
        "The graph went to the fault: the host's upload is in the red, above its dashed budget, all through the battle. Scroll to zoom, and drag with the right button to pan.",
    ),
    try_it(
        look(
            "Choose a range",
            |at| at.overview,
            "This strip is the whole capture, with the phases that were found in it. Click \"busy\", or drag across the hump of the battle.",
        ),
        |scene| scene.state.range.is_some(),
        |scene| {
            scene.act(ViewChange::Frame(
                scene
                    .profile()
                    .file
                    .ranges
                    .last()
                    .map(|battle| battle.range()),
            ))
        },
    ),
    look(
        "Figures for the range",
        |at| at.of(Pane::Hosts),
        "Every figure and warning is now for your range. The Budget column holds each host's busiest second against its budget. Ctrl+Z takes back a range, as it does a correction.",
    ),
    try_it(
        look(
            "Who lagged?",
            |at| at.of(Pane::Graph),
            "Open the Players tab, or press 2. It has each player's round trip and loss, and how they left.",
        ),
        |scene| scene.state.tab == Tab::Players,
        |scene| scene.act(ViewChange::ShowTab(Tab::Players)),
    ),
    try_it(
        look(
            "One player",
            |at| at.of(Pane::Graph),
            "Only Player 3 loses packets, so that is their own connection. Click their row, and the charts are theirs.",
        ),
        |scene| scene.state.selection.player(scene.judged).is_some(),
        |scene| {
            let lossiest = scene
                .judged
                .game_links()
                .max_by_key(|&link| scene.judged.health(link).lost);
            let player = lossiest.and_then(|link| Selection::Link(link).player(scene.judged));
            scene.act(ViewChange::Select(
                player.map_or(Selection::Nothing, Selection::Host),
            ));
        },
    ),
    try_it(
        look(
            "What happened at 1:14?",
            |at| at.overview,
            "The triangle on the strip marks an incident. Click it, or press I.",
        ),
        |scene| scene.state.incident.is_some(),
        |scene| scene.act(Action::StepIncident(1)),
    ),
    look(
        "An incident",
        |at| at.of(Pane::Warnings),
        "It says when, to whom and what followed. For any other moment, point at the graph and press X. T shows the time of day, to match a tester's report.",
    ),
    try_it(
        look(
            "Which message?",
            |at| at.of(Pane::Graph),
            "Open the Messages tab, or press 3. It splits every byte by type, and sets the named ranges side by side.",
        ),
        |scene| scene.state.tab == Tab::Messages,
        |scene| {
            scene.act(ViewChange::Select(Selection::Nothing));
            scene.act(ViewChange::ShowFields(FieldsFocus::of_types()));
        },
    ),
    try_it(
        look(
            "Which field?",
            |at| at.of(Pane::Graph),
            "The snapshot costs most. Click its row, to see what its bytes are spent on and how often each changes.",
        ),
        |scene| scene.state.fields.message.is_some(),
        |scene| {
            scene.act(ViewChange::ShowFields(FieldsFocus {
                direction: Some(crate::game::Heading::ToPlayers),
                message: Some("snapshot".to_owned()),
                ..FieldsFocus::default()
            }))
        },
    ),
    try_it(
        look(
            "What to do",
            |at| at.summary,
            "Of the snapshot's fields, health seldom changes, and x needs 12 of its 16 bits. To see which fixes get the game within budget, click the end of this line, or press P.",
        ),
        |scene| scene.state.tab == Tab::Plan,
        |scene| scene.act(ViewChange::MakePlan),
    ),
    TutorialStep {
        task: Some(Exercise {
            is_done: |scene| scene.capture().name == Opening::Sample(1).name(),
            button: "Open the fixed match",
            perform: |scene| scene.act(Action::Open(Opening::Sample(1))),
        }),
        ..look(
            "What it would save",
            |at| at.of(Pane::Graph),
            "These are the real packets, replayed through the plan. Its savings add up, and a warning's \"Try the fix\" adds a step. The studio coalesced its sends, lowered both rates and trimmed its snapshots.",
        )
    },
    try_it(
        look(
            "It passes",
            |at| at.summary,
            "The same match, mended. To see by how much, open Compare (5).",
        ),
        |scene| {
            scene.state.tab == Tab::Compare
                && scene.judged.verdict(Severity::Error) == crate::analysis::Verdict::Pass
        },
        |scene| scene.act(ViewChange::ShowTab(Tab::Compare)),
    ),
    TutorialStep {
        offer: Some(("Show the relay", || Action::Show(Dialog::Relay))),
        ..look(
            "And on a bad network?",
            |at| at.of(Pane::Graph),
            "File > Relay stands between your players and your server. It records with no driver, and its sliders add delay and loss while they play.",
        )
    },
    look(
        "Everything by name",
        |at| at.of(Pane::Graph),
        "Ctrl+Shift+P finds any action, host or message. Try \"share\" there to pass a view on, or \"declare\" for your own protocol. Z fills the window with a pane.",
    ),
    look(
        "Your turn",
        |at| at.of(Pane::Graph),
        "Drop a capture of your own on the window. In a nightly build, \"wiregrove report match.pcapng\" gives the same verdict as its exit status.",
    ),
];

/// The user's place in the tutorial.
#[derive(Default)]
pub(super) struct Tutorial {
    step: usize,
    /// The user went back, so a task that is already done must not end its step.
    is_revisiting: bool,
    /// The key of one of its buttons, if it was pressed in this frame.
    key: Option<Key>,
}

impl Tutorial {
    pub(super) fn take_keys(&mut self, ctx: &egui::Context) {
        self.key = [Key::Enter, Key::Backspace, Key::Q]
            .into_iter()
            .find(|&key| ctx.input_mut(|input| input.consume_key(egui::Modifiers::NONE, key)));
    }

    /// Returns whether it goes on.
    pub(super) fn show(&mut self, ui: &Ui, scene: &Scene, places: &PaneRects) -> bool {
        let (step, colours, ctx) = (&STEPS[self.step], theme::colours(ui), ui.ctx());
        let target = (step.place)(places);
        ui.painter().rect_stroke(
            target,
            7,
            Stroke::new(2.0, colours.accent),
            StrokeKind::Outside,
        );
        let is_done = step.task.as_ref().is_none_or(|task| (task.is_done)(scene));
        let mut goes_on = true;
        let key = self.key.take();
        let button = |ui: &mut Ui, name: &str, own: Key| {
            ui.add(egui::Button::new(name).shortcut_text(theme::remark(own.name())))
                .accessible_name(name)
                .clicked()
                || key == Some(own)
        };
        let mut advances = is_done
            && step.task.is_some()
            && !self.is_revisiting
            && !ctx.input(|input| input.pointer.any_down());
        let area = egui::Area::new(egui::Id::unique("tutorial")).order(egui::Order::Foreground);
        area.fixed_pos(beside(target, ctx.content_rect()))
            .show(ctx, |ui| {
                egui::Frame::window(ui.style())
                    .fill(colours.raised)
                    .stroke(Stroke::new(1.0, colours.accent))
                    .show(ui, |ui| {
                        ui.set_width(WIDTH);
                        ui.label(theme::remark(format!(
                            "Tutorial, step {} of {}",
                            self.step + 1,
                            STEPS.len()
                        )));
                        ui.heading(step.title);
                        ui.label(step.text);
                        ui.add_space(4.0);
                        ui.horizontal_wrapped(|ui| {
                            let is_last = self.step + 1 == STEPS.len();
                            match step.task.as_ref().filter(|_| !is_done) {
                                Some(task) if button(ui, task.button, Key::Enter) => {
                                    (task.perform)(scene);
                                    self.is_revisiting = false;
                                }
                                Some(_) => {}
                                None => {
                                    advances |= button(
                                        ui,
                                        if is_last { "Finish" } else { "Next" },
                                        Key::Enter,
                                    )
                                }
                            }
                            if let Some((name, action)) = step.offer {
                                scene.on_click(ui.button(name), action());
                            }
                            if self.step > 0 && button(ui, "Back", Key::Backspace) {
                                (self.step, self.is_revisiting) = (self.step - 1, true);
                            }
                            goes_on = is_last || !button(ui, "Leave", Key::Q);
                        });
                    });
            });
        if advances {
            (self.step, self.is_revisiting) = (self.step + 1, false);
            ctx.request_repaint();
        }
        goes_on && self.step < STEPS.len()
    }
}

const WIDTH: f32 = 330.0;

/// Under the right end of a low target, and else on the side that has more room.
fn beside(target: Rect, window: Rect) -> egui::Pos2 {
    let outer = WIDTH + 42.0;
    match target {
        _ if target.height() < 60.0 => pos2(window.right() - outer, target.bottom() + 12.0),
        _ if target.right() < window.center().x => target.right_top() + vec2(12.0, 0.0),
        _ if target.left() > outer => target.left_top() - vec2(outer, 0.0),
        _ => pos2(
            window.right() - outer,
            target.center().y.min(window.bottom() - 230.0),
        ),
    }
}
