//! The line under the menus that says what is being captured, or that a capture is not saved.

use crate::relay::RelayControl;
use egui::{Align, Layout, Rect, Ui, UiBuilder, vec2};

use crate::base::show;
use crate::gui::action::{Action, LiveAction};
use crate::gui::commands::{self, MenuCommand};
use crate::gui::live::Live;
use crate::gui::scene::Actions;
use crate::gui::theme::{self, colours};
use crate::gui::widgets::{self, GAP};
use crate::live::TempRecording;

const HEIGHT: f32 = 32.0;

/// Returns what it leaves of `rect`.
pub(crate) fn show(
    ui: &mut Ui,
    rect: Rect,
    live: Option<&Live>,
    unsaved: Option<&TempRecording>,
    actions: &Actions,
) -> Rect {
    if live.is_none() && unsaved.is_none() {
        return rect;
    }
    let bar = rect.with_max_y(rect.top() + HEIGHT);
    widgets::card(ui, bar, "Live capture", |ui| {
        let row = UiBuilder::new()
            .max_rect(bar.shrink2(vec2(10.0, 0.0)))
            .layout(Layout::right_to_left(Align::Center));
        let ui = &mut ui.new_child(row);
        match (live, unsaved) {
            (Some(live), _) => running(ui, live, actions),
            (None, Some(kept)) => ended(ui, kept, actions),
            (None, None) => {}
        }
    });
    rect.with_min_y(bar.bottom() + GAP)
}

fn keyed(ui: &mut Ui, name: &str, is_on: bool, command: &MenuCommand, actions: &Actions) {
    let button = egui::Button::new(name)
        .selected(is_on)
        .shortcut_text(command.keys_text(ui.ctx()));
    if ui
        .add(button)
        .accessible_name(name)
        .on_hover_text(command.name)
        .clicked()
    {
        actions.push((command.action)());
    }
}

fn running(ui: &mut Ui, live: &Live, actions: &Actions) {
    let stop = if live.is_copy {
        "Stop following"
    } else {
        "Stop"
    };
    if ui.button(stop).clicked() {
        actions.push(LiveAction::Stop);
    }
    keyed(
        ui,
        "Monitor",
        live.shows_monitor,
        &commands::MONITOR,
        actions,
    );
    ui.add_enabled_ui(live.update.is_some(), |ui| {
        let is_open = live.open_range.is_some();
        keyed(
            ui,
            if is_open {
                "End the range"
            } else {
                "Start a range"
            },
            is_open,
            &commands::LIVE_RANGE,
            actions,
        );
        keyed(ui, "Marker", false, &commands::MARK, actions);
        if live.is_following {
            keyed(ui, "Pause", false, &commands::PLAY, actions);
        } else {
            keyed(ui, "Back to live", true, &commands::FOLLOW, actions);
        }
    });
    let packets = show::counted(live.recording.status().packets, "packet");
    let so_far = live.update.as_ref().map_or(packets.clone(), |update| {
        format!("{}, {packets}", show::clock(update.standing.now, 0))
    });
    let shown = live
        .update
        .as_ref()
        .map(|update| update.analysis.capture().span())
        .filter(|span| span.start > 0);
    let view = match shown {
        _ if !live.is_following => ". The view is paused, and the capture goes on.".to_owned(),
        Some(span) => format!(
            ". The figures are for the last {:.0} s.",
            crate::base::units::seconds(span.len())
        ),
        None => String::new(),
    };
    say(
        ui,
        colours(ui).error,
        &live.activity,
        &format!("{so_far}{view}"),
    );
}

fn ended(ui: &mut Ui, kept: &TempRecording, actions: &Actions) {
    if ui.button("Close…").clicked() {
        actions.push(Action::Close);
    }
    if ui.button("Save the capture…").clicked() {
        actions.push(Action::save_recording(kept.name(), None));
    }
    say(
        ui,
        colours(ui).warning,
        "The capture has ended",
        "It is not saved yet.",
    );
}

fn say(ui: &mut Ui, dot: egui::Color32, title: &str, rest: &str) {
    ui.with_layout(Layout::left_to_right(Align::Center), |ui| {
        let (_, place) = ui.allocate_space(vec2(10.0, 10.0));
        ui.painter().circle_filled(place.center(), 4.5, dot);
        ui.add(egui::Label::new(theme::title(widgets::shortened(title, 40))).truncate());
        ui.add(egui::Label::new(egui::RichText::new(rest).weak()).truncate());
    });
}

pub(crate) fn waiting(ui: &mut Ui, rect: Rect, relay: Option<&RelayControl>) {
    let words = match relay {
Some(relay) => format!("Waiting for a player. Point the game at {}, and it will reach the server at {}. Only UDP is forwarded. Steam's relays, WebRTC, matchmakers and netcode.io's tokens choose their own addresses, and go around a relay.", relay.address, relay.server),
None => "Waiting for the first packet. If the game is running, check the interface and the capture filter. From a pipe, tcpdump needs -U to send each packet at once.".to_owned(),
};
    widgets::card(ui, rect, "Waiting", |ui| widgets::empty(ui, &words));
}
