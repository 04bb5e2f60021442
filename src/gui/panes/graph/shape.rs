//! Sizes or gaps of the selection, in the graph's place.

use egui::Ui;

use crate::analysis::Measurement;
use crate::gui::jobs::{ByAddress, Latest};
use crate::gui::scene::Scene;
use crate::gui::state::Selection;
use crate::gui::theme;
use crate::gui::widgets::{chart, empty};
use crate::metrics::distribution::TrafficShape;
use crate::page::shape::{self, Spread};
use crate::render::Chart;

/// A sentence, and the charts.
type Shape = (String, Vec<Chart>);

#[derive(Default)]
pub(super) struct ShapeView(Latest<(ByAddress<Measurement>, Selection, Spread), Shape>);

fn measure(analysis: &Measurement, selection: Selection, spread: Spread) -> Shape {
    let game = analysis.game();
    let (subject, links): (String, Vec<_>) = match selection {
        Selection::Link(link) => (game.link_name(link), vec![link]),
        Selection::Host(host) => (
            format!("Sent by {}", game.name(host)),
            analysis
                .links()
                .filter(|&link| game.route(link).from == host)
                .collect(),
        ),
        Selection::Nothing if game.architecture.is_some() => {
            ("All game links".to_owned(), analysis.game_links().collect())
        }
        Selection::Nothing => ("All links".to_owned(), analysis.links().collect()),
    };
    let (words, charts) = shape::charts(
        spread,
        &TrafficShape::measure(analysis.scope(), &links),
        &analysis.study.profile.policy,
    );
    (format!("{subject}: {words}"), charts)
}

impl ShapeView {
    pub(super) fn show(&mut self, ui: &mut Ui, spread: Spread, scene: &Scene) {
        let key = (scene.measured.clone(), scene.state.selection, spread);
        let shown = self.0.want(
            scene.jobs,
            "Counting sizes",
            key,
            |(analysis, selection, spread), _| Ok(measure(analysis, *selection, *spread)),
        );
        let Some((words, charts)) = shown else { return };
        if charts.is_empty() {
            return empty(ui, words);
        }
        ui.add(egui::Label::new(theme::remark(words)).truncate());
        let (left, right) = ui
            .available_rect_before_wrap()
            .split_left_right_at_fraction(0.5);
        for (rect, chart) in [left, right].into_iter().zip(charts) {
            chart::show(ui, rect, chart, scene.into());
        }
    }
}
