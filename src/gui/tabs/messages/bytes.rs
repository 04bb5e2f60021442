//! The byte map of one link, or of one kind of its messages.

use egui::Ui;

use crate::analysis::Analysis;
use crate::capture::LinkId;
use crate::gui::action::{Action, Dialog};
use crate::gui::jobs::{ByAddress, Latest};
use crate::gui::scene::Scene;
use crate::gui::state::{Selection, ViewChange};
use crate::gui::tabs::controls;
use crate::gui::widgets::page::show_latest;
use crate::gui::widgets::{drop_down, empty};
use crate::render::Page;
use crate::tools::byte_map::ByteMap;

/// The view with the byte map.
#[derive(Default)]
pub(super) struct BytesTab {
    /// Its place among `names`.
    message: Option<usize>,
    names: Latest<(ByAddress<Analysis>, LinkId), Vec<String>>,
    page: Latest<(ByAddress<Analysis>, LinkId, Option<String>), Page>,
}

/// The selected link, or else the busiest that the selected host or the game sends on.
fn chosen_link(scene: &Scene) -> Option<LinkId> {
    let (analysis, game) = (scene.judged, scene.game());
    let busyness = |&link: &LinkId| analysis.rates.link(link).payload_bytes;
    match scene.state.selection {
        Selection::Link(link) => Some(link),
        Selection::Host(host) => analysis
            .links()
            .filter(|&link| game.route(link).from == host)
            .max_by_key(busyness),
        Selection::Nothing => analysis.game_links().max_by_key(busyness),
    }
}

impl BytesTab {
    /// `choose_view` starts its row of controls.
    pub(super) fn show(&mut self, ui: &mut Ui, scene: &Scene, choose_view: impl FnOnce(&mut Ui)) {
        const MAX_OFFERED: usize = 200;
        let (analysis, game) = (scene.judged, scene.game());
        let Some(mut link) = chosen_link(scene) else {
            controls(ui, choose_view);
            return empty(
                ui,
                "There is no game link here. Select a link in the Links table to map its payloads.",
            );
        };
        let names = self
            .names
            .want(
                scene.jobs,
                "Listing messages",
                (analysis.clone(), link),
                |(analysis, link), _| Ok(analysis.message_names(*link)),
            )
            .cloned()
            .unwrap_or_default();
        let kinds: Vec<(Option<usize>, String)> = (0..)
            .map(Some)
            .zip(names.iter().take(MAX_OFFERED).cloned())
            .collect();
        self.message = self.message.filter(|&place| place < kinds.len());
        controls(ui, |ui| {
            choose_view(ui);
            let mut links: Vec<LinkId> = analysis
                .game_links()
                .take(MAX_OFFERED)
                .filter(|&other| other != link)
                .chain([link])
                .collect();
            links.sort_by_key(|&link| game.route(link).order());
            let links: Vec<_> = links.iter().map(|&it| (it, game.link_name(it))).collect();
            if drop_down(ui, "Link", &mut link, &links) {
                scene.act(ViewChange::Select(Selection::Link(link)));
            }
            if !kinds.is_empty() {
                drop_down(
                    ui,
                    "Message type",
                    &mut self.message,
                    &[vec![(None, "all messages".to_owned())], kinds].concat(),
                );
            }
            if analysis.capture().link(link).from.port.is_some()
                && ui.button("Declare the protocol…").clicked()
            {
                scene.act(Action::Show(Dialog::Protocol(link)));
            }
        });
        let message = self.message.map(|place| names[place].clone());
        self.show_map(ui, scene, link, message);
    }

    pub(super) fn show_map(
        &mut self,
        ui: &mut Ui,
        scene: &Scene,
        link: LinkId,
        message: Option<String>,
    ) {
        self.page.want(
            scene.jobs,
            "Mapping the bytes",
            (scene.judged.clone(), link, message),
            |(analysis, link, message), _| {
                let map = ByteMap::of(analysis, *link, message.as_deref());
                analysis.capture().check_unchanged()?;
                Ok(crate::tools::byte_map::page::page(
                    &analysis.game().link_name(*link),
                    &map,
                ))
            },
        );
        show_latest(ui, &mut self.page, scene);
    }
}
