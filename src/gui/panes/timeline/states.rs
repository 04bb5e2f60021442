//! The states of a lane's sessions, behind its packets. Play is left bare.

use egui::{Align2, Stroke, Ui, pos2};

use super::lanes::Lane;
use crate::game::{Ending, Session, SessionState};
use crate::gui::scene::Scene;
use crate::gui::theme::{self, colours};
use crate::gui::widgets::chart::paint_band;
use crate::gui::widgets::time_axis::TimeAxis;

fn sessions<'a>(lane: &Lane, scene: &'a Scene) -> impl Iterator<Item = &'a Session> {
    let all = &scene.judged.game().sessions;
    lane.sessions
        .iter()
        .filter_map(|&position| all.get(position))
}

pub(super) fn paint(ui: &Ui, axis: TimeAxis, lane: &Lane, scene: &Scene) {
    let colours = colours(ui);
    for session in sessions(lane, scene) {
        for (state, range) in session.states() {
            let colour = match state {
                SessionState::Playing => continue,
                SessionState::Connecting | SessionState::Joining => {
                    colours.accent.gamma_multiply(0.2)
                }
                SessionState::Idle => colours.weak.gamma_multiply(0.14),
                SessionState::Unanswered => colours.error.gamma_multiply(0.16),
            };
            paint_band(
                ui,
                axis.band(range)
                    .intersect(axis.rect.shrink2(egui::vec2(0.0, 1.0))),
                colour,
                state.into(),
                Align2::CENTER_BOTTOM,
            );
        }
        let outcome = &session.outcome;
        if outcome.ending == Ending::Open {
            continue;
        }
        let is_fault = outcome.is_dropped || outcome.has_failed;
        let (painter, colour) = (
            ui.painter_at(axis.rect),
            if is_fault {
                colours.error
            } else {
                colours.weak
            },
        );
        painter.vline(
            axis.x(outcome.end),
            axis.rect.y_range().shrink(2.0),
            Stroke::new(1.5, colour),
        );
        // The words go where the lane is empty: after the last packet, if no other session follows.
        let (at, words) = (
            pos2(axis.x(session.span.end) + 6.0, axis.rect.center().y),
            session.ending_words(),
        );
        let fits = painter
            .layout_no_wrap(words.clone(), theme::SMALL, colour)
            .size()
            .x
            < axis.rect.right() - at.x;
        if fits
            && sessions(lane, scene)
                .last()
                .is_some_and(|last| std::ptr::eq(last, session))
        {
            painter.text(at, Align2::LEFT_BOTTOM, words, theme::SMALL, colour);
        }
    }
}

/// What the lane's session is doing at that time.
pub(super) fn words(lane: &Lane, time: crate::base::units::Nanos, scene: &Scene) -> Option<String> {
    let (session, number) = sessions(lane, scene)
        .zip(&lane.sessions)
        .find(|it| it.0.span.contains(time))?;
    let (state, _) = session
        .states()
        .into_iter()
        .find(|it| it.1.contains(time))?;
    Some(format!("Session {}: {}", number + 1, <&str>::from(state)))
}
