//! This capture against another, or against a saved report.

use egui::Ui;

use crate::analysis::{Analysis, Study};
use crate::gui::action::{Action, Opening};
use crate::gui::jobs::{ByAddress, Latest};
use crate::gui::scene::Scene;
use crate::gui::widgets::page::show_latest;
use crate::gui::widgets::{choice, empty};
use crate::profile::Profile;
use crate::render::Page;
use crate::report::saved::RunInput;
use crate::report::schema::JsonReport;
use crate::rules::Severity;
use crate::tools::compare::Comparison;
use crate::transports::encrypted::Keys;

/// The view that compares this capture with another run.
#[derive(Default)]
pub(crate) struct CompareTab {
    pub other: Option<Opening>,
    /// The run that the user said this of. Any other goes by when it was captured.
    stated_order: Option<(Opening, bool)>,
    run: Latest<(Opening, ByAddress<Profile>, Keys), ByAddress<JsonReport>>,
    page: Latest<(ByAddress<Analysis>, ByAddress<JsonReport>, bool), Page>,
}

impl CompareTab {
    pub(crate) fn show(&mut self, ui: &mut Ui, scene: &Scene) {
        // Each sample starts out against the other.
        if let Some(own) = (0..2).find(|&sample| {
            self.other.is_none() && Opening::Sample(sample).name() == scene.capture().name
        }) {
            self.other = Some(Opening::Sample(1 - own));
            self.stated_order = Some((Opening::Sample(1 - own), own == 0));
        }
        let stated = self
            .stated_order
            .as_ref()
            .filter(|it| Some(&it.0) == self.other.as_ref());
        let start = self
            .run
            .value()
            .and_then(|it| it.capture.start.as_ref()?.parse::<jiff::Timestamp>().ok());
        let began_later = start
            .zip(scene.capture().epoch)
            .is_some_and(|(other, own)| other.as_nanosecond() > own.into());
        let is_later = stated.map_or(began_later, |it| it.1);
        super::controls(ui, |ui| {
            if ui.button("Choose a capture or a JSON report…").clicked() {
                scene.act(Action::pick("Compare with", |paths| {
                    Action::CompareWith(Opening::Files(paths))
                }));
            }
            if let Some(other) = &self.other {
                let mut chosen = is_later;
                ui.weak("It came");
                choice(ui, &mut chosen, &[(false, "before"), (true, "after")]);
                if chosen != is_later {
                    self.stated_order = Some((other.clone(), chosen));
                }
            }
        });
        let Some(other) = self.other.clone() else {
            return empty(
                ui,
                "Choose another run of the game, to see what changed. Players are paired by role and joining order.",
            );
        };
        self.run.want(
            scene.jobs,
            "Opening the other run",
            (
                other,
                ByAddress(scene.profile().clone()),
                scene.capture().keys.clone(),
            ),
            |(other, profile, keys), progress| {
                let mut sources = other.sources()?;
                let run = match RunInput::open(&sources[0])? {
                    RunInput::Saved(run) => *run,
                    RunInput::Capture(source) => {
                        sources[0] = source;
                        let study = Study::open_with_keys(
                            &sources,
                            Profile::clone(profile),
                            false,
                            keys.clone(),
                            progress,
                        )?;
                        JsonReport::of(&study.analyse(None, "", progress)?, Severity::Error)
                    }
                };
                Ok(ByAddress::new(run))
            },
        );
        match self.run.fresh() {
            Some(Ok(run)) => {
                self.page.want(
                    scene.jobs,
                    "Comparing",
                    (scene.judged.clone(), run.clone(), is_later),
                    |(analysis, other, is_later), _| {
                        let own = JsonReport::of(analysis, Severity::Error);
                        let (before, after) = if *is_later {
                            (&own, &**other)
                        } else {
                            (&**other, &own)
                        };
                        Ok(crate::tools::compare::page::full(&Comparison::new(
                            before, after, None,
                        )))
                    },
                );
                if scene.state.range.is_some() || !scene.state.filter.is_empty() {
                    ui.label(crate::gui::theme::remark(
                        "The range and the filter apply to this capture only. The other is taken whole.",
                    ));
                }
                show_latest(ui, &mut self.page, scene);
            }
            Some(Err(error)) => empty(ui, error),
            None => empty(ui, "Opening the other run…"),
        }
    }
}
