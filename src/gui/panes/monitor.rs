//! A small window that stays on top of the game: each host's rates against its budget, its round trip and its loss.

use egui::{Align2, Context, Rect, Role, Sense, Stroke, Ui, WidgetInfo, pos2, vec2};

use crate::base::show;
use crate::gui::action::{Action, LiveAction};
use crate::gui::commands;
use crate::gui::live::{Live, monitor_id};
use crate::gui::scene::Actions;
use crate::gui::theme::{self, colours};
use crate::gui::typed_ahead;
use crate::gui::widgets::{fitted, legend};
use crate::live::{HostMeter, LiveSummary};
use crate::rules::RuleId;

const ROW: f32 = 36.0;
const NAME_WIDTH: f32 = 92.0;
/// For the rate and the peak, right of each bar.
const FIGURE_WIDTH: f32 = 50.0;

/// What the user did in the monitor, which is drawn apart from the main window.
#[derive(Clone)]
enum MonitorAction {
    /// A key for the name of a marker or a range.
    Type(egui::Event),
    Close,
    Mark,
    Range,
}

/// `question` is the one that the main window asks, if any. Returns what was typed here in answer to it.
pub(crate) fn show(
    ctx: &Context,
    live: &Live,
    question: Option<String>,
    actions: &Actions,
) -> Vec<egui::Event> {
    let (actions_id, mut typed) = (egui::Id::unique("monitor actions"), Vec::new());
    for wish in ctx
        .data_mut(|data| data.remove_temp::<Vec<MonitorAction>>(actions_id))
        .unwrap_or_default()
    {
        match wish {
            MonitorAction::Type(key) => typed.push(key),
            MonitorAction::Close => actions.push(LiveAction::ToggleMonitor),
            MonitorAction::Mark => actions.push(Action::Mark),
            MonitorAction::Range => actions.push(LiveAction::ToggleRange),
        }
    }
    let is_naming = question.is_some() || !actions.is_empty();
    let shown = egui::Id::unique("monitor question");
    if ctx.data(|data| data.get_temp(shown)) != Some((question.clone(), is_naming)) {
        ctx.data_mut(|data| data.insert_temp(shown, (question.clone(), is_naming)));
        ctx.request_repaint_of(monitor_id());
    }
    let window = egui::ViewportBuilder::default()
        .with_title("Monitor")
        .with_always_on_top()
        .with_inner_size([380.0, 60.0 + 6.0 * ROW])
        .with_min_inner_size([300.0, 60.0 + ROW]);
    let newest = live.newest.clone();
    ctx.show_viewport_deferred(monitor_id(), window, move |ui, class| {
        // Where it is drawn inside the main window, that takes the keys itself.
        let mut keys = Vec::new();
        if class == egui::ViewportClass::Deferred {
            let has_asked =
                ui.data(|data| data.get_temp::<Vec<MonitorAction>>(actions_id).is_some());
            keys = if is_naming || has_asked {
                typed_ahead::take_all(ui.ctx())
            } else {
                typed_ahead::take_after(ui.ctx(), &commands::ASKING)
            };
        }
        let pressed = |command: &commands::MenuCommand| {
            command
                .keys
                .is_some_and(|keys| ui.input_mut(|input| input.consume_shortcut(&keys)))
        };
        let closes =
            pressed(&commands::MONITOR) || ui.input(|input| input.viewport().close_requested());
        let asked = [
            (closes, MonitorAction::Close),
            (pressed(&commands::MARK), MonitorAction::Mark),
            (pressed(&commands::LIVE_RANGE), MonitorAction::Range),
        ];
        let asked = asked
            .into_iter()
            .filter_map(|(is_asked, wish)| is_asked.then_some(wish));
        for wish in asked.chain(keys.into_iter().map(MonitorAction::Type)) {
            ui.data_mut(|data| {
                data.get_temp_mut_or_default::<Vec<MonitorAction>>(actions_id)
                    .push(wish)
            });
            ui.ctx().request_repaint_of(egui::ViewportId::ROOT);
        }
        egui::Frame::new()
            .fill(colours(ui).pane)
            .inner_margin(8)
            .show(ui, |ui| {
                ui.set_min_size(ui.available_size());
                if let Some(question) = &question {
                    ui.add(
                        egui::Label::new(theme::title(question).color(colours(ui).accent))
                            .truncate(),
                    );
                }
                match newest.get() {
                    Some(update) => contents(ui, &update.standing),
                    None => drop(ui.weak("Waiting for the first packet.")),
                }
            });
    });
    typed
}

fn contents(ui: &mut Ui, standing: &LiveSummary) {
    let colours = colours(ui);
    ui.spacing_mut().item_spacing.y = 0.0;
    let verdict = theme::title(format!(
        "{} so far · {}",
        standing.verdict.name().to_uppercase(),
        standing.cause()
    ))
    .color(colours.verdict(standing.verdict));
    egui::Sides::new().shrink_left().truncate().show(
        ui,
        |ui| ui.label(verdict),
        |ui| ui.weak(show::clock(standing.now, 0)),
    );
    let drops = standing
        .findings
        .iter()
        .filter(|it| it.rule == RuleId::Disconnected.name());
    if let Some(newest) = drops.max_by_key(|it| it.range.start) {
        ui.add(
            egui::Label::new(egui::RichText::new(&newest.message).color(colours.error)).truncate(),
        );
    }
    let (_, head) = ui.allocate_space(vec2(ui.available_width(), 18.0));
    let at = |x: f32| pos2(x, head.center().y);
    let (bars, rates) = (head.left() + NAME_WIDTH, head.right() - FIGURE_WIDTH);
    legend(ui, at(bars), Align2::LEFT_CENTER, "The line is the budget");
    legend(ui, at(rates), Align2::RIGHT_CENTER, "kbit/s");
    legend(ui, at(head.right()), Align2::RIGHT_CENTER, "peak");
    let area = egui::ScrollArea::vertical().auto_shrink(false);
    area.show_rows(ui, ROW, standing.meters.len(), |ui, rows| {
        for meter in &standing.meters[rows] {
            row(ui, meter);
        }
    });
}

fn row(ui: &mut Ui, meter: &HostMeter) {
    let (colours, painter) = (colours(ui), ui.painter().clone());
    let (rect, response) = ui.allocate_exact_size(vec2(ui.available_width(), ROW), Sense::hover());
    let lost = meter.lost.filter(|&lost| lost > 0);
    // It lights at once, and fades.
    let flash = ui.ctx().animate_bool_with_time(
        ui.scope_id().with(&meter.name),
        lost.is_some(),
        if lost.is_some() { 0.0 } else { 0.5 },
    );
    let fill = colours.error.gamma_multiply(0.28 * flash);
    painter.rect_filled(rect.expand2(vec2(3.0, -1.0)), 4, fill);

    let mark = if meter.is_inferred { "~" } else { "" };
    let health = [
        meter.rtt_ms.map(|ms| format!("{mark}{ms:.0} ms")),
        lost.map(|lost| format!("{mark}{} lost", show::count(lost))),
    ];
    let health = health.into_iter().flatten().collect::<Vec<_>>().join(", ");
    response.widget_info(|| {
        WidgetInfo::labeled(Role::Row, true, format!("Meter {} {health}", meter.name))
    });
    let left = rect.left_center() + vec2(4.0, 0.0);
    fitted(
        &painter,
        left,
        Align2::LEFT_BOTTOM,
        meter.name.clone(),
        theme::bold(12.5),
        colours.host(meter.hue),
        NAME_WIDTH - 8.0,
    );
    fitted(
        &painter,
        left,
        Align2::LEFT_TOP,
        health,
        theme::SMALL,
        if lost.is_some() {
            colours.text
        } else {
            colours.weak
        },
        NAME_WIDTH - 6.0,
    );

    for way in 0..2 {
        bar(ui, rect, meter, way);
    }
}

/// One direction's rate and peak against its budget.
fn bar(ui: &Ui, rect: Rect, meter: &HostMeter, way: usize) {
    let (colours, painter) = (colours(ui), ui.painter());
    let y = rect.center().y + [-7.5, 7.5][way];
    let (now, peak, budget) = (meter.kbit_s[way], meter.peak_kbit_s[way], meter.budget[way]);
    let is_over = |kbit_s: f64| budget.is_some_and(|budget| kbit_s > budget);
    let at = pos2(rect.left() + NAME_WIDTH, y);
    legend(ui, at, Align2::LEFT_CENTER, ["out", "in"][way]);
    let track = Rect::from_x_y_ranges(
        rect.left() + NAME_WIDTH + 24.0..=rect.right() - 2.0 * FIGURE_WIDTH,
        y - 3.5..=y + 3.5,
    );
    // The budget stands at the same place in every row, with room to see by how much it is passed.
    let full = budget.map_or(peak.max(now).max(1.0), |budget| budget * 1.25);
    let x = |kbit_s: f64| track.left() + track.width() * (kbit_s / full).min(1.0) as f32;
    let fill = if is_over(now) {
        colours.error
    } else if budget.is_some() {
        colours.good
    } else {
        colours.weak
    };
    painter.rect_filled(track, 2, colours.control);
    painter.rect_filled(
        track.with_max_x(x(peak)),
        2,
        if is_over(peak) { colours.error } else { fill }.gamma_multiply(0.3),
    );
    painter.rect_filled(track.with_max_x(x(now)), 2, fill);
    if let Some(budget) = budget {
        let stroke = Stroke::new(1.5, colours.text);
        painter.vline(x(budget), track.y_range().expand(3.0), stroke);
    }
    for (kbit_s, right, usual) in [
        (now, rect.right() - FIGURE_WIDTH, colours.text),
        (peak, rect.right(), colours.weak),
    ] {
        painter.text(
            pos2(right, y),
            Align2::RIGHT_CENTER,
            show::brief(kbit_s.round()),
            theme::SMALL,
            if is_over(kbit_s) {
                colours.error
            } else {
                usual
            },
        );
    }
}
