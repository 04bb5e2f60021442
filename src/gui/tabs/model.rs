//! A traffic model of the selection: how well it fits, what it generates, and how it loads a router.

use egui::Ui;

use crate::analysis::Analysis;
use crate::files;
use crate::fixes::queue::Bottleneck;
use crate::formats::write::Writer;
use crate::game::HostId;
use crate::gui::action::Action;
use crate::gui::jobs::{ByAddress, Latest};
use crate::gui::scene::Scene;
use crate::gui::theme;
use crate::gui::widgets::page::{self, show_latest};
use crate::gui::widgets::{choice, empty, labelled};
use crate::render::Page;
use crate::tools::MAX_PLAYERS;
use crate::tools::traffic_model::fit::{ModelledLinks, fit};
use crate::tools::traffic_model::generate::{self, GenerateOptions};
use crate::tools::traffic_model::{Model, TrafficSource, fidelity, router};

/// With the page on its errors.
type Fitted = (ByAddress<Model>, Page);

/// The tab with the traffic model.
pub(super) struct ModelTab {
    request: GenerateOptions,
    shows_load: bool,
    link_kbit_s: f64,
    buffer_bytes: u64,
    fitted: Latest<(ByAddress<Analysis>, Option<HostId>), Fitted>,
    load: Latest<(ByAddress<Model>, Bottleneck), Page>,
}

impl Default for ModelTab {
    fn default() -> Self {
        Self {
            request: GenerateOptions {
                seconds: 60.0,
                players: 8,
                seed: 1,
            },
            shows_load: false,
            link_kbit_s: 1544.0,
            buffer_bytes: router::USUAL_BUFFER,
            fitted: Latest::default(),
            load: Latest::default(),
        }
    }
}

impl ModelTab {
    pub(super) fn show(&mut self, ui: &mut Ui, scene: &Scene) {
        let player = scene.state.selection.player(scene.judged);
        self.fitted.want(
            scene.jobs,
            "Fitting the model",
            (scene.judged.clone(), player),
            |(analysis, player), _| {
                let selection = ModelledLinks::new(analysis, *player)?;
                let model = fit(analysis, &selection)?;
                let page = crate::tools::traffic_model::page::fidelity(&fidelity::try_model(
                    analysis, &selection, &model, 1,
                ));
                Ok((ByAddress::new(model), page))
            },
        );
        let Some((model, fidelity)) = self.fitted.value() else {
            return empty(ui, self.fitted.error().unwrap_or("Fitting…"));
        };
        ui.horizontal_wrapped(|ui| {
            ui.label(theme::title(
                player.map_or("A model of the usual player".to_owned(), |host| {
                    format!("A model of {}", scene.game().name(host))
                }),
            ));
            ui.weak(&model.description);
            if ui.button("Save the model…").clicked() {
                let model = model.clone();
                scene.act(Action::save(
                    "Save the model",
                    format!("{}-model.json", scene.stem()),
                    move |path, _| files::write_bytes(path, model.to_json()?.as_bytes()),
                ));
            }
        });
        super::controls(ui, |ui| {
            labelled(
                ui,
                "Players",
                &mut self.request.players,
                1..=MAX_PLAYERS,
                "",
            );
            labelled(ui, "Length", &mut self.request.seconds, 1.0..=1e8, "s");
            labelled(ui, "Seed", &mut self.request.seed, 0..=u32::MAX.into(), "");
            if ui.button("Generate a capture…").clicked() {
                let (source, request) = (TrafficSource::from(&**model), self.request);
                scene.act(Action::save(
                    "Generate a capture",
                    "generated.pcapng".to_owned(),
                    move |path, progress| {
                        request.check(&source)?;
                        files::write(path, |file| {
                            generate::write(
                                &source,
                                request,
                                Writer::for_path(path, file)?,
                                progress,
                            )
                            .map(drop)
                        })
                    },
                ));
            }
        });
        ui.horizontal_wrapped(|ui| {
            choice(
                ui,
                &mut self.shows_load,
                &[(false, "Real against generated"), (true, "Router load")],
            );
            if self.shows_load {
                labelled(ui, "Link", &mut self.link_kbit_s, 1.0..=1e8, "kbit/s");
                labelled(ui, "Buffer", &mut self.buffer_bytes, 64..=1 << 32, "bytes");
            }
        });
        if !self.shows_load {
            return page::show(ui, fidelity, scene.into());
        }
        let link = Bottleneck {
            kbit_s: self.link_kbit_s,
            buffer_bytes: Some(self.buffer_bytes),
        };
        self.load.want(
            scene.jobs,
            "Loading the router",
            (model.clone(), link),
            |(model, link), progress| {
                Ok(crate::tools::traffic_model::page::capacity(
                    &router::capacity(&TrafficSource::from(&**model), *link, None, 1, progress)?,
                ))
            },
        );
        show_latest(ui, &mut self.load, scene);
    }
}
