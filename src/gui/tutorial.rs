//! A walk through the built-in sample, from its faults to the mended match.

use egui::{Key, Rect, Stroke, StrokeKind, Ui, pos2, vec2};

use super::action::{Action, Opening};
use super::layout::Pane;
use super::scene::Scene;
use super::state::{List, Selection, Tab, ViewChange};
use super::theme;
use super::workbench::PaneRects;
use crate::rules::{RuleId, Severity, Subject};

struct TutorialStep {
    title: &'static str,
    text: &'static str,
    place: fn(&PaneRects) -> Rect,
    task: Option<Exercise>,
}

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

const STEPS: [TutorialStep; 16] = [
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
        "Every figure and warning is now for your range. The last column holds each host's busiest second against its budget. Ctrl+Z takes back a range, as it does a correction.",
    ),
    try_it(
        look(
            "Which message?",
            |at| at.of(Pane::Tables),
            "Open the Messages table (Alt+4). It splits every byte by type, and sets the named ranges side by side. The graph can stack by message too.",
        ),
        |scene| scene.state.list == List::Messages,
        |scene| scene.act(ViewChange::ShowList(List::Messages)),
    ),
    try_it(
        look(
            "Who loses packets?",
            |at| at.of(Pane::Tables),
            "Open the Links table, click the Loss header to sort by it, and click the link at the top.",
        ),
        |scene| matches!(scene.state.selection, Selection::Link(link) if scene.judged.health(link).lost > Some(0)),
        |scene| {
            let worst = scene
                .judged
                .game_links()
                .max_by_key(|&link| scene.judged.health(link).lost);
            scene.act(ViewChange::ShowList(List::Links));
            scene.act(ViewChange::Select(
                worst.map_or(Selection::Nothing, Selection::Link),
            ));
        },
    ),
    try_it(
        look(
            "What happened at 1:14?",
            |at| at.overview,
            "Only Player 3 loses packets, so that is their connection. The triangle on the strip marks an incident. Click it, or press I.",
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
            "Room to work",
            |at| at.of(Pane::Graph),
            "Double-click a pane's header, or press Z, and it fills the window. F6 goes from pane to pane, and the View menu has layouts.",
        ),
        |scene| scene.state.is_filled,
        |scene| scene.act(ViewChange::Fill(Some(Pane::Graph))),
    ),
    try_it(
        look(
            "What to do",
            |at| at.summary,
            "Click the fixes at the end of this line, or press P, for a plan.",
        ),
        |scene| scene.state.tab == Tab::WhatIf,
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
    look(
        "Everything by name",
        |at| at.of(Pane::Graph),
        "Ctrl+Shift+P finds any action, host or message. Try \"capture\" there to watch a playtest live, \"trend\" for your nightly reports, or \"declare\" on a link for your own protocol.",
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
