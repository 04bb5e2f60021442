//! The byte map of one link, or of one kind of its messages.

use egui::Ui;

use crate::analysis::Analysis;
use crate::capture::LinkId;
use crate::gui::action::{Action, Dialog};
use crate::gui::jobs::{ByAddress, Latest};
use crate::gui::scene::Scene;
use crate::gui::state::{Selection, ViewChange};
use crate::gui::widgets::page::show_latest;
use crate::gui::widgets::{drop_down, empty};
use crate::render::Page;
use crate::tools::byte_map::ByteMap;

/// The tab with the byte map.
#[derive(Default)]
pub(super) struct BytesTab {
    /// Its place among `names`.
    message: Option<usize>,
    names: Latest<(ByAddress<Analysis>, LinkId), Vec<String>>,
    page: Latest<(ByAddress<Analysis>, LinkId, Option<String>), Page>,
}

impl BytesTab {
    pub(super) fn show(&mut self, ui: &mut Ui, scene: &Scene) {
        const MAX_OFFERED: usize = 200;
        let (analysis, game) = (scene.judged, scene.game());
        let chosen = match scene.state.selection {
            Selection::Link(link) => Some(link),
            Selection::Host(host) => analysis
                .links()
                .filter(|&link| game.route(link).from == host)
                .max_by_key(|&link| analysis.rates.link(link).payload_bytes),
            Selection::Nothing => analysis
                .game_links()
                .max_by_key(|&link| analysis.rates.link(link).payload_bytes),
        };
        let Some(mut link) = chosen else {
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
        super::controls(ui, |ui| {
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
        self.page.want(
            scene.jobs,
            "Mapping the bytes",
            (analysis.clone(), link, message),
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
