//! The entities as one player was told of them, at the playhead.

use egui::{Align2, Rect, Stroke, Ui, pos2, vec2};

use crate::analysis::{Analysis, Heading};
use crate::base::show;
use crate::base::units::{Nanos, SECOND, TimeRange, from_seconds, seconds};
use crate::capture::LinkId;
use crate::fields::{Depth, EntityTrack, FieldSample};
use crate::gui::jobs::{ByAddress, Latest};
use crate::gui::scene::Scene;
use crate::gui::state::{Selection, ViewChange};
use crate::gui::tabs::controls;
use crate::gui::theme::colours;
use crate::gui::widgets::{drop_down, empty, legend, picture, tooltip};
use crate::render::{Tint, tick_label, ticks};

/// So much time is read at once, which is little enough to be read whole.
const BLOCK: Nanos = 30 * SECOND;
const TRAIL: Nanos = 2 * SECOND;
const MOST_OFFERED: usize = 200;

/// The view with the map.
#[derive(Default)]
pub(super) struct EntityMap {
    /// The last part of the key is the number of the block.
    world: Latest<(ByAddress<Analysis>, LinkId, Nanos), World>,
}

struct World {
    /// By their positions in the sample.
    types: Vec<String>,
    tracks: Vec<EntityTrack>,
    /// Of three axes, the two over which entities spread most. Each has its number and its limits.
    axes: [(usize, [f64; 2]); 2],
}

fn world(analysis: &Analysis, link: LinkId, block: Nanos) -> World {
    let range = TimeRange::new(block * BLOCK - TRAIL, (block + 1) * BLOCK);
    let sample = FieldSample::read(
        analysis.capture(),
        analysis.game(),
        &[link],
        range,
        Depth::Full,
    );
    let tracks: Vec<EntityTrack> = sample
        .types
        .iter()
        .enumerate()
        .flat_map(|(position, it)| it.tracks(position))
        .collect();
    let points = || {
        tracks
            .iter()
            .flat_map(|it| &it.points)
            .filter_map(|it| it.1)
    };
    let mut axes = [0, 1, 2].map(|axis| {
        (
            axis,
            points().fold([f64::MAX, f64::MIN], |[low, high], it| {
                [low.min(it[axis]), high.max(it[axis])]
            }),
        )
    });
    axes.sort_by(|a, b| (b.1[1] - b.1[0]).total_cmp(&(a.1[1] - a.1[0])));
    axes[..2].sort_by_key(|it| it.0);
    World {
        types: sample.types.iter().map(|it| it.name.to_string()).collect(),
        tracks,
        axes: [axes[0], axes[1]],
    }
}

fn paint(ui: &Ui, scene: &Scene, rect: Rect, world: &World, time: Nanos) {
    let (colours, [(across, xs), (up, ys)]) = (colours(ui), world.axes);
    // Both axes have one scale, so that distances look as they are.
    let scale = 0.94
        * (f64::from(rect.width()) / (xs[1] - xs[0]))
            .min(f64::from(rect.height()) / (ys[1] - ys[0]))
            .min(1e6);
    let middle = [xs, ys].map(|[low, high]| (low + high) / 2.0);
    let place = |x: f64, y: f64| {
        rect.center()
            + vec2(
                ((x - middle[0]) * scale) as f32,
                ((middle[1] - y) * scale) as f32,
            )
    };
    let marks = |middle: f64, len: f32| {
        ticks(
            [-0.5, 0.5].map(|side| middle + side * f64::from(len) / scale),
            f64::from(len / 70.0),
            false,
        )
    };
    let ((columns, x_step), (rows, y_step), grid) = (
        marks(middle[0], rect.width()),
        marks(middle[1], rect.height()),
        Stroke::new(1.0, colours.line),
    );
    for x in columns {
        ui.painter().vline(place(x, 0.0).x, rect.y_range(), grid);
        legend(
            ui,
            pos2(place(x, 0.0).x, rect.bottom() + 3.0),
            Align2::CENTER_TOP,
            tick_label(x, x_step, false),
        );
    }
    for y in rows {
        ui.painter().hline(rect.x_range(), place(0.0, y).y, grid);
        legend(
            ui,
            pos2(rect.left() - 7.0, place(0.0, y).y),
            Align2::RIGHT_CENTER,
            tick_label(y, y_step, false),
        );
    }
    let (painter, response, mut count, mut pointed) = (
        ui.painter_at(rect),
        picture(ui, rect, "Map of entities"),
        0_usize,
        None,
    );
    for (track, point) in world
        .tracks
        .iter()
        .filter_map(|it| Some((it, it.at(time)?)))
    {
        let colour = colours.tint(Tint::of_message(
            scene.capture(),
            &world.types[track.of_type],
        ));
        let recent = track
            .points
            .iter()
            .filter(|it| (time - TRAIL..=time).contains(&it.0))
            .filter_map(|it| it.1);
        let trail: Vec<_> = recent.map(|it| place(it[across], it[up])).collect();
        // A jump across the world is a respawn or a wrap, and no path.
        for stretch in trail.chunk_by(|a, b| a.distance(*b) < rect.height() / 4.0) {
            painter.line(
                stretch.to_vec(),
                Stroke::new(1.5, colour.gamma_multiply(0.4)),
            );
        }
        let at = place(point[across], point[up]);
        painter.circle_filled(at, 3.5, colour);
        pointed = pointed.or(response
            .hover_pos()
            .filter(|it| it.distance(at) < 8.0)
            .map(|_| (track, point)));
        count += 1;
    }
    let names = ["x", "y", "z"];
    let entities = if count == 1 {
        "1 entity".to_owned()
    } else {
        format!("{} entities", show::count(count))
    };
    legend(
        ui,
        rect.right_top() - vec2(0.0, 3.0),
        Align2::RIGHT_BOTTOM,
        format!("{entities}, {} across and {} up", names[across], names[up]),
    );
    if let Some((track, point)) = pointed {
        tooltip(&response, |ui| {
            ui.label(format!(
                "Entity {} of {}",
                track.id, world.types[track.of_type]
            ));
            ui.weak(
                [across, up]
                    .map(|axis| {
                        format!(
                            "{} {}",
                            names[axis],
                            tick_label(point[axis], x_step / 1000.0, false)
                        )
                    })
                    .join(", "),
            );
        });
    }
}

impl EntityMap {
    /// `choose_view` starts its row of controls.
    pub(super) fn show(&mut self, ui: &mut Ui, scene: &Scene, choose_view: impl FnOnce(&mut Ui)) {
        let (analysis, state) = (scene.judged, scene.state);
        let mut links: Vec<LinkId> = analysis
            .game_links()
            .filter(|&it| analysis.heading_of(it) != Heading::FromPlayers)
            .collect();
        links.sort_by_key(|&it| scene.game().route(it).order());
        let chosen = links
            .iter()
            .copied()
            .filter(|&it| state.selection.covers(analysis, it))
            .min_by_key(|&it| std::cmp::Reverse(analysis.rates.link(it).payload_bytes));
        let Some(mut link) = chosen.or(links.first().copied()) else {
            controls(ui, choose_view);
            return empty(ui, "Nothing is sent to a player here.");
        };
        let span = scene
            .capture()
            .packets_of(link)
            .span()
            .unwrap_or(analysis.range);
        let resting = if scene.jobs.is_following {
            span.end
        } else {
            (span.start + span.end) / 2
        };
        let time = state
            .playhead
            .or(state.packet.map(|id| scene.capture().packet(id).time))
            .unwrap_or(resting);
        controls(ui, |ui| {
            choose_view(ui);
            let offered: Vec<_> = links
                .iter()
                .take(MOST_OFFERED)
                .map(|&it| (it, scene.game().link_name(it)))
                .collect();
            if drop_down(ui, "Link", &mut link, &offered) {
                scene.act(ViewChange::Select(Selection::Link(link)));
            }
            scene.on_click(
                ui.button(if state.is_playing { "Pause" } else { "Play" }),
                ViewChange::TogglePlay,
            );
            let (mut at, range) = (
                seconds(time),
                seconds(analysis.range.start)..=seconds(analysis.range.end),
            );
            ui.spacing_mut().slider_width = (ui.available_size_before_wrap().x - 80.0).max(80.0);
            if ui
                .add(
                    egui::Slider::new(&mut at, range)
                        .show_value(false)
                        .clamping(egui::SliderClamping::Edits),
                )
                .accessible_name("Time")
                .changed()
            {
                scene.act(ViewChange::Seek(Some(from_seconds(at))));
            }
            ui.weak(scene.clock.time(time, 1));
        });
        let read = |(analysis, link, block): &(ByAddress<Analysis>, LinkId, Nanos), _: &_| {
            Ok(world(analysis, *link, *block))
        };
        match self.world.want(
            scene.jobs,
            "Reading positions",
            (analysis.clone(), link, time / BLOCK),
            read,
        ) {
            None => drop(ui.weak("Working…")),
            Some(world) if world.tracks.iter().all(|it| it.points.is_empty()) => empty(
                ui,
                "No position was found in what this player is sent around this time. A layout in the profile can name one.",
            ),
            Some(world) => {
                let (_, rect) = ui.allocate_space(vec2(
                    ui.available_width(),
                    (ui.clip_rect().bottom() - ui.cursor().top() - 8.0).max(220.0),
                ));
                paint(
                    ui,
                    scene,
                    Rect::from_min_max(rect.min + vec2(52.0, 18.0), rect.max - vec2(10.0, 20.0)),
                    world,
                    time,
                );
            }
        }
    }
}
