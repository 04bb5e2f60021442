//! A host's or a link's figures, and the corrections that the user can make to it.

use egui::Ui;

use crate::base::show;
use crate::capture::LinkId;
use crate::game::{Class, Confidence, HostId, HostPattern, LinkCorrection, Role};
use crate::gui::action::{Action, Dialog, Prompt};
use crate::gui::corrections::Correction;
use crate::gui::keyboard;
use crate::gui::scene::Scene;
use crate::gui::settings::Annotations;
use crate::gui::theme::{self, colours};
use crate::gui::widgets::legend;
use crate::gui::widgets::{self, drop_down};
use crate::metrics::Direction;
use crate::page::tables::{self, TableColumn};

fn scrolled(ui: &mut Ui, contents: impl FnOnce(&mut Ui)) {
    ui.style_mut().override_font_id = Some(egui::FontId::proportional(12.0));
    ui.spacing_mut().item_spacing = egui::vec2(5.0, 4.0);
    let area = egui::ScrollArea::vertical().auto_shrink(false);
    keyboard::scrolled(ui, area, contents);
}

/// A row for each figure, and a column for each direction.
fn figures(ui: &mut Ui, headers: [&str; 2], rows: impl IntoIterator<Item = (String, [String; 2])>) {
    let (colours, width) = (colours(ui), ui.available_width());
    let header = (String::new(), headers.map(str::to_owned));
    for (position, (name, values)) in [header].into_iter().chain(rows).enumerate() {
        let (rect, response) =
            ui.allocate_exact_size(egui::vec2(width, 13.0), egui::Sense::hover());
        let label = || format!("{name}: {}", values.join(", "));
        response.widget_info(|| egui::WidgetInfo::labeled(egui::Role::Label, true, label()));
        legend(ui, rect.left_center(), egui::Align2::LEFT_CENTER, name);
        for (value, edge) in values.into_iter().zip([0.68, 0.98]) {
            let at = rect.left_center() + egui::vec2(width * edge, 0.0);
            widgets::fitted(
                ui.painter(),
                at,
                egui::Align2::RIGHT_CENTER,
                value,
                theme::SMALL,
                if position == 0 {
                    colours.weak
                } else {
                    colours.text
                },
                width * 0.29,
            );
        }
    }
}

/// Why it is what it is, and for what the user has set, the way back to the guess.
fn confidence(
    ui: &mut Ui,
    confidence: Confidence,
    why: &str,
    about_it: impl Fn(&Correction) -> bool,
    scene: &Scene,
) {
    ui.label(match confidence {
        Confidence::Weak => {
            theme::remark(format!("A weak guess: {why}")).color(colours(ui).warning)
        }
        _ => theme::remark(format!("Why: {why}")),
    });
    for correction in Correction::all(&scene.profile().file)
        .into_iter()
        .filter(about_it)
    {
        let name = match &correction {
            Correction::Merge(other, _) => format!("Split off {other} again"),
            _ => "Back to the guess".to_owned(),
        };
        if ui.button(name).clicked() {
            correction.take_back(scene.actions);
        }
    }
}

pub(super) fn host(ui: &mut Ui, id: HostId, scene: &Scene) {
    let (analysis, game) = (scene.measured, scene.game());
    let (host, end) = (game.host(id), game.host(id).end);
    scrolled(ui, |ui| {
        ui.horizontal_wrapped(|ui| {
            ui.label(theme::title(host.name()).color(colours(ui).host(host.hue)));
            ui.weak(if host.name() == end.to_string() {
                String::new()
            } else {
                end.to_string()
            });
        });
        ui.horizontal_wrapped(|ui| {
            let mut role = host.role;
            let roles = Role::ALL.map(|role| (role, role.name()));
            if drop_down(ui, "Role", &mut role, &roles) {
                scene.act(Action::annotate(move |annotations| {
                    annotations.host_mut(end).role = Some(role)
                }));
            }
            scene.on_click(ui.button("Rename…"), Prompt::HostName(id));
            ui.menu_button("Merge", |ui| merge_menu(ui, id, scene))
                .response
                .on_hover_text("For two hosts that are one player");
        });
        let is_inferred = scene.judged.healths.is_round_trip_inferred(id);
        let mark = if is_inferred { ", inferred" } else { "" };
        let network = scene
            .judged
            .healths
            .network_rtt_ms(id)
            .map(crate::page::players::network_words);
        let network = network.map_or(String::new(), |it| {
            format!(" The network alone takes {it} ms.")
        });
        let why = match scene.judged.rtt_ms(id) {
            Some(ms) => format!(
                "{}. Round trip {} ms{mark}.{network}",
                host.why,
                show::decimal(ms)
            ),
            None => format!("{}.", host.why),
        };
        let about_it = |correction: &Correction| matches!(correction, Correction::Role(own, _) | Correction::Merge(_, own) if own.matches(end));
        confidence(ui, game.host_confidence(id), &why, about_it, scene);
        let row = |name: &str, figure: &dyn Fn(Direction) -> Option<f64>| {
            let both = Direction::BOTH.map(|direction| show::decimal(figure(direction)));
            (name.to_owned(), both)
        };
        let traffic = |direction: Direction| analysis.leading(id, direction);
        let other = |way| {
            host.role
                .is_in_game()
                .then(|| analysis.other_kbit_s(id, way))
        };
        let rows = [
            row("Mean, kbit/s", &|way| Some(traffic(way).kbit_s())),
            row("Peak, kbit/s", &|way| Some(traffic(way).peak_kbit_s())),
            row("Mean, pkt/s", &|way| Some(traffic(way).pkt_s())),
            row("Voice, kbit/s", &|way| traffic(way).voice_kbit_s()),
            row("Budget, kbit/s", &|way| analysis.study.budget(id, way)),
            row("Headroom, kbit/s", &|way| analysis.headroom(id, way)),
            row("Not the game's, kbit/s", &other),
        ];
        figures(ui, ["Out", "In"], rows);
    });
}

fn merge_menu(ui: &mut Ui, id: HostId, scene: &Scene) {
    let game = scene.game();
    egui::ScrollArea::vertical()
        .max_height(300.0)
        .show(ui, |ui| {
            for other in HostId::first(game.hosts.len())
                .filter(|&other| other != id && game.host(other).role != Role::Group)
                .take(200)
            {
                if ui
                    .button(format!("Count as {}", game.name(other)))
                    .clicked()
                {
                    scene.act(Action::merge(game, id, other));
                }
            }
        });
}

pub(super) fn link(ui: &mut Ui, id: LinkId, scene: &Scene) {
    let (analysis, link) = (scene.judged, *scene.capture().link(id));
    scrolled(ui, |ui| {
        ui.label(theme::title(analysis.game().link_name(id)));
        let process = analysis
            .capture()
            .program(id)
            .map(|process| format!(", {process}"))
            .unwrap_or_default();
        ui.label(theme::remark(format!(
            "{} to {}, {}{process}",
            link.from,
            link.to,
            analysis.capture().protocol_name(id)
        )));
        let mut class = analysis.game().route(id).class;
        ui.add_enabled_ui(link.from.port.is_some(), |ui| {
            ui.horizontal(|ui| {
                ui.weak("Class");
                let classes = Class::ALL.map(|class| (class, class.name()));
                widgets::choice(ui, &mut class, &classes);
            });
        });
        let (game, capture) = (analysis.game(), analysis.capture());
        let why = game.classification(capture, id).evidence.words() + ".";
        let about_it = |correction: &Correction| matches!(correction, Correction::Class(own) if own.matches(&link));
        confidence(ui, game.link_confidence(capture, id), &why, about_it, scene);
        if class != analysis.game().route(id).class {
            let correction = LinkCorrection {
                port: None,
                address: Some(HostPattern(link.from)),
                peer: Some(HostPattern(link.to)),
                class,
            };
            scene.act(Action::annotate(move |annotations: &mut Annotations| {
                annotations.links.retain(|earlier| !earlier.matches(&link));
                annotations.links.push(correction);
            }));
        }
        let sides = [Some(id), analysis.capture().reverse(id)];
        if sides
            .into_iter()
            .flatten()
            .any(|side| analysis.health(side).is_inferred)
        {
            ui.horizontal_wrapped(|ui| {
                ui.label(theme::remark("The header is inferred."));
                let hint = "Saving it to the profile accepts it";
                let button = ui.button("Review it…").on_hover_text(hint);
                scene.on_click(button, Action::Show(Dialog::Protocol(id)));
            });
        }
        let row = |column: &TableColumn<LinkId>| {
            let value = |side: Option<LinkId>| {
                side.map_or(show::NOT_MEASURED.to_owned(), |link| {
                    (column.cell)(analysis, link).to_string()
                })
            };
            (
                column.header.replace("\na ", " a ").replace('\n', ", "),
                sides.map(value),
            )
        };
        figures(
            ui,
            ["This way", "Back"],
            tables::LINKS
                .iter()
                .filter(|column| !(column.cell)(analysis, id).is_text())
                .map(row),
        );
    });
}

/// What the inspector shows while nothing is selected.
pub(super) fn capture(ui: &mut Ui, scene: &Scene) {
    let (analysis, capture) = (scene.measured, scene.capture());
    let total = analysis.game_links().next().map(|_| analysis.total());
    let facts = [
        ("Format", capture.format.to_owned()),
        (
            "Start",
            capture
                .wall_clock()
                .map_or(show::NOT_MEASURED.to_owned(), |wall| wall.date(0)),
        ),
        ("Range", scene.clock.range(analysis.range)),
        ("IP packets", show::count(analysis.scope().packet_count())),
        (
            "Total in play",
            total.map_or("none".to_owned(), |it| {
                format!(
                    "{} kbit/s, {} pkt/s",
                    show::decimal(it.kbit_s),
                    show::decimal(it.pkt_s)
                )
            }),
        ),
    ];
    scrolled(ui, |ui| {
        egui::Grid::new("capture")
            .min_row_height(15.0)
            .spacing([14.0, 4.0])
            .show(ui, |ui| {
                for (name, value) in facts {
                    ui.weak(name);
                    ui.label(value);
                    ui.end_row();
                }
            });
    });
}
