//! The line that changes the network while a relay runs, for one player or for everyone.

use egui::{Align, Layout, Rect, Ui, UiBuilder, vec2};
use std::cell::Cell;

use crate::base::show;
use crate::base::units::{Nanos, SECOND};
use crate::formats::{RelaySocket, Way};
use crate::game::Game;
use crate::gui::widgets::{self, GAP};
use crate::relay::{Change, PRESETS, Preset, RelayControl, Setting};

const HEIGHT: f32 = 32.0;
/// Long enough to show, and shorter than the usual timeouts.
const CUT: Nanos = 3 * SECOND;
/// The cap's slider stands for no cap at its end.
const NO_CAP: f64 = 20_000.0;

/// Each with its name, its unit and the ends of its slider.
const SLIDERS: [(Setting, &str, &str, [f64; 2]); 4] = [
    (Setting::RttMs, "Round trip", " ms", [0.0, 1100.0]),
    (Setting::JitterMs, "Jitter", " ms", [0.0, 100.0]),
    (Setting::Loss, "Loss", "%", [0.0, 30.0]),
    (Setting::Link, "Cap", " kbit/s", [4.0, NO_CAP]),
];

/// The controls of a relay that runs.
pub(crate) struct NetworkBar {
    pub control: RelayControl,
    /// How many of the relay's markers are on the strip.
    pub markers_shown: usize,
    /// `None` for everyone.
    player: Cell<Option<u32>>,
    /// A slider takes effect when it is let go, so that one drag is one change and one marker.
    dragged: Cell<Option<(Setting, f64)>>,
}

/// Returns the preset that was clicked.
pub(crate) fn choose_preset(ui: &mut Ui, current: &str) -> Option<&'static Preset> {
    let mut chosen = None;
    let list = egui::ComboBox::from_id_salt("network")
        .selected_text(current)
        .height(400.0)
        .show_ui(ui, |ui| {
            for preset in &PRESETS {
                let row = ui.selectable_label(preset.name == current, preset.name);
                chosen = chosen.or(row
                    .on_hover_text(format!("{}\n{}", preset.figures(), preset.source))
                    .clicked()
                    .then_some(preset));
            }
        });
    list.response.accessible_name("Network");
    chosen
}

impl NetworkBar {
    pub(crate) fn new(control: RelayControl) -> Self {
        Self {
            control,
            markers_shown: 0,
            player: Cell::default(),
            dragged: Cell::default(),
        }
    }

    /// Returns what it leaves of `rect`. `game` gives the players' names.
    pub(crate) fn show(&self, ui: &mut Ui, rect: Rect, game: Option<&Game>) -> Rect {
        let bar = rect.with_max_y(rect.top() + HEIGHT);
        widgets::card(ui, bar, "Network conditions", |ui| {
            let row = UiBuilder::new()
                .max_rect(bar.shrink2(vec2(10.0, 0.0)))
                .layout(Layout::left_to_right(Align::Center));
            self.controls(&mut ui.new_child(row), game);
        });
        rect.with_min_y(bar.bottom() + GAP)
    }

    fn choose_player(&self, ui: &mut Ui, game: Option<&Game>) {
        let name = |socket: &RelaySocket| {
            let is_own = |host: &&crate::game::Host| {
                host.end.address == socket.address.ip().into()
                    && host.end.port.is_none_or(|it| it == socket.address.port())
            };
            let host = game.and_then(|it| {
                it.hosts
                    .iter()
                    .filter(|it| it.role.is_player())
                    .find(is_own)
            });
            (
                Some(socket.player),
                host.map_or_else(|| format!("Player {}", socket.player), |it| it.name()),
            )
        };
        let all: Vec<(Option<u32>, String)> = [(None, "Everyone".to_owned())]
            .into_iter()
            .chain(self.control.players().iter().map(name))
            .collect();
        let mut player = self
            .player
            .get()
            .filter(|&player| all.iter().any(|it| it.0 == Some(player)));
        let all: Vec<_> = all
            .iter()
            .map(|(player, name)| (*player, name.as_str()))
            .collect();
        widgets::drop_down(ui, "Whose network", &mut player, &all);
        self.player.set(player);
    }

    fn controls(&self, ui: &mut Ui, game: Option<&Game>) {
        /// What the names, the figures, the lists and the buttons take.
        const FIXED_WIDTH: f32 = 950.0;
        ui.spacing_mut().slider_width =
            ((ui.available_width() - FIXED_WIDTH) / SLIDERS.len() as f32).clamp(24.0, 160.0);
        self.choose_player(ui, game);
        let (player, now) = (
            self.player.get(),
            self.control.conditions(self.player.get()),
        );
        let is_current = |preset: &&Preset| {
            Way::BOTH.map(|way| preset.conditions(way))
                == now.map(|it| it.with(Setting::Outage, 0.0))
        };
        if let preset @ Some(_) = choose_preset(
            ui,
            PRESETS
                .iter()
                .find(is_current)
                .map_or("custom", |it| it.name),
        ) {
            self.control.change(
                Change {
                    player,
                    preset,
                    ..Change::default()
                },
                None,
            );
        }
        let down = now[Way::Down as usize];
        for slider in SLIDERS {
            if let Some(value) = self.slider(ui, slider, down[slider.0]) {
                self.control.change(
                    Change {
                        player,
                        ..Change::of(&[(slider.0, value)])
                    },
                    None,
                );
            }
        }
        ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
            if ui
                .button("New port")
                .on_hover_text("The server sees another port, as when a NAT forgets its mapping")
                .clicked()
            {
                self.control.change(
                    Change {
                        player,
                        new_port: true,
                        ..Change::default()
                    },
                    None,
                );
            }
            let is_cut = down[Setting::Outage] > 0.0;
            if ui
                .add(egui::Button::new(format!("Cut for {} s", CUT / SECOND)).selected(is_cut))
                .clicked()
                && !is_cut
            {
                self.control.change(
                    Change {
                        player,
                        ..Change::of(&[(Setting::Outage, 1.0)])
                    },
                    Some(CUT),
                );
            }
            if is_cut {
                ui.ctx().request_repaint_after_secs(0.1);
            }
        });
    }

    /// Returns the new value once it is settled.
    fn slider(
        &self,
        ui: &mut Ui,
        (setting, name, unit, [least, most]): (Setting, &str, &'static str, [f64; 2]),
        current: f64,
    ) -> Option<f64> {
        let is_cap = setting == Setting::Link;
        let shown = if current.is_infinite() {
            NO_CAP
        } else {
            current
        };
        let mut value = self
            .dragged
            .get()
            .filter(|it| it.0 == setting)
            .map_or(shown, |it| it.1);
        ui.add_space(4.0);
        let label = ui.weak(name);
        let words = move |value: f64, _| {
            if is_cap && value == NO_CAP {
                "none".to_owned()
            } else {
                show::brief(value) + unit
            }
        };
        let number = |text: &str| match text.trim() {
            "none" => Some(NO_CAP),
            text => text
                .trim_end_matches(unit.trim())
                .replace(',', "")
                .trim()
                .parse()
                .ok(),
        };
        let slider = egui::Slider::new(&mut value, least..=most)
            .logarithmic(is_cap)
            .clamping(egui::SliderClamping::Edits)
            .update_while_editing(false);
        let response = ui
            .add(
                slider
                    .max_decimals(usize::from(setting == Setting::Loss))
                    .custom_formatter(words)
                    .custom_parser(number),
            )
            .labelled_by(label.id);
        if response.dragged() {
            self.dragged.set(Some((setting, value)));
            return None;
        }
        let is_let_go = self.dragged.get().is_some_and(|it| it.0 == setting);
        self.dragged.update(|it| it.filter(|_| !is_let_go));
        let is_settled = is_let_go || response.changed();
        (is_settled && value != shown).then_some(if is_cap && value == NO_CAP {
            f64::INFINITY
        } else {
            value
        })
    }
}
