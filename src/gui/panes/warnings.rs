//! What is wrong, where, what to do, and what the fix would save.

use egui::{Rect, Role, Sense, Stroke, Ui, WidgetInfo, vec2};

use crate::analysis::Doubt;
use crate::base::show;
use crate::gui::action::{Action, Dialog, Prompt};
use crate::gui::jobs::unmarked;
use crate::gui::keyboard;
use crate::gui::scene::Scene;
use crate::gui::state::{Selection, ViewChange};
use crate::gui::theme::{self, colours};
use crate::gui::widgets::{self, copy_item};
use crate::planning::PlanStep;
use crate::report;
use crate::rules::{FindingGroup, Severity};

/// The rest are marked on the strip.
const MOST_INCIDENTS: usize = 5;
/// The usual height of an entry with its message.
const WHOLE_ENTRY: f32 = 68.0;

pub(crate) fn show(ui: &mut Ui, scene: &Scene) {
    let (analysis, judgement) = (scene.judged, &scene.judged.judgement);
    widgets::pane_header(ui, widgets::titled("Warnings"), |ui| {
        match scene.judging_error {
            Some(error) if scene.is_judging() => {
                let button = ui.button("Out of date: check again");
                scene.on_click(button.on_hover_text(error), Action::CheckAgain);
            }
            _ if judgement.groups.is_empty() => {}
            _ => drop(ui.weak(report::tally(analysis))),
        }
    });
    if keyboard::is_in_focused_pane(ui) {
        let step = keyboard::take(ui, egui::Key::ArrowDown) as isize
            - keyboard::take(ui, egui::Key::ArrowUp) as isize;
        (step != 0).then(|| scene.act(ViewChange::StepWarning(step)));
    }
    let open = scene.state.open_warning(analysis);
    // Where the whole entries would not fit, or one is open, the others take a line each.
    let entries = judgement.entries().count() + scene.incidents().len().min(MOST_INCIDENTS);
    let is_brief = open.is_some()
        || scene.state.incident.is_some()
        || entries as f32 * WHOLE_ENTRY > ui.available_height();
    let shows_first_whole = open.is_none() && scene.state.incident.is_none();
    keyboard::scrolled(ui, egui::ScrollArea::vertical().auto_shrink(false), |ui| {
        ui.spacing_mut().item_spacing.y = 3.0;
        // What the start of a file lacks may well be in the rest.
        if scene.capture().is_partial() {
            ui.weak("Still reading. These are of the first part.");
        } else {
            scene.digest.doubts.iter().for_each(|it| doubt_card(ui, it));
        }
        let (errors, others): (Vec<_>, Vec<_>) = judgement
            .entries()
            .partition(|it| it.1.severity == Severity::Error);
        let open_entry = scene.state.open_entry(analysis);
        let entry = |ui: &mut Ui, (position, _): (usize, _)| {
            let open = open.filter(|_| open_entry == Some(position));
            let is_brief = is_brief && !(position == 0 && shows_first_whole);
            ui.push_id(position, |ui| card(ui, position, open, is_brief, scene));
        };
        errors.into_iter().for_each(|it| entry(ui, it));
        incidents(ui, scene);
        others.into_iter().for_each(|it| entry(ui, it));
        report::page::warnings::overlap(analysis).map(|caution| ui.label(theme::remark(caution)));
        let earlier = scene
            .standing()
            .map_or(&[][..], |standing| &standing.earlier);
        earlier_findings(ui, earlier, scene);
        if judgement.groups.is_empty() && earlier.is_empty() {
            ui.weak(match analysis.game_links().next() {
                None => "No rule was checked. If a link is the game, select it and set its class to game.",
                Some(_) => "Nothing to mend: no rule fires here.",
            });
        }
        let unchecked: std::collections::BTreeSet<_> =
            judgement.unchecked.iter().map(|it| it.rule.id).collect();
        let mut left_out = Vec::new();
        if !unchecked.is_empty() {
            let rules = show::counted(unchecked.len(), "rule");
            left_out.push(format!("{rules} not checked on some links"));
        }
        if !judgement.ignored.is_empty() {
            left_out.push(show::counted(judgement.ignored.len(), "finding") + " ignored");
        }
        let left_out = left_out.join(", ");
        if !left_out.is_empty() && ui.link(egui::RichText::new(left_out).small()).clicked() {
            scene.act(Action::Show(Dialog::Notes));
        }
    });
}

/// Those of a live capture whose packets have left the view.
fn earlier_findings(ui: &mut Ui, earlier: &[crate::live::LiveFinding], scene: &Scene) {
    const MOST: usize = 12;
    if !earlier.is_empty() {
        ui.label(theme::remark("Earlier in this capture"));
    }
    for noted in earlier.iter().take(MOST) {
        let title = egui::RichText::new(format!("{}, {}", noted.title, show::range(noted.range)))
            .color(colours(ui).severity(noted.severity));
        if ui.link(title).on_hover_text(&noted.message).clicked() {
            scene.act(ViewChange::Frame(None));
        }
    }
}

fn doubt_card(ui: &mut Ui, doubt: &Doubt) {
    let amber = colours(ui).warning;
    let frame = egui::Frame::new()
        .fill(amber.gamma_multiply(0.12))
        .corner_radius(6)
        .inner_margin(egui::Margin::symmetric(11, 6));
    frame.show(ui, |ui| {
        ui.set_width(ui.available_width());
        ui.spacing_mut().item_spacing.y = 2.0;
        ui.label(theme::title(format!("In doubt: {}", doubt.kind.summary())).color(amber));
        ui.add(
            egui::Label::new(egui::RichText::new(unmarked(&doubt.message)).size(12.0))
                .selectable(true),
        );
        if doubt.kind == crate::analysis::DoubtKind::Ambiguous {
            ui.label(theme::remark(
                "Here, select the link or the host, and set its class or role.",
            ));
        }
    });
}

/// The first few, and the open one.
fn incidents(ui: &mut Ui, scene: &Scene) {
    for (position, incident) in scene.incidents().iter().enumerate() {
        let is_open = scene.state.incident == Some(incident.range);
        if position >= MOST_INCIDENTS && !is_open {
            continue;
        }
        let title = format!(
            "{} at {}",
            incident.title(),
            scene.clock.time(incident.range.start, 0)
        );
        let look = WarningRow {
            title: &title,
            subject: "",
            side: theme::remark("incident"),
            stripe: colours(ui).warning,
            is_open,
        };
        let response = ui.push_id(("incident", position), |ui| {
            look.show(ui, |ui| {
                if is_open {
                    ui.label(egui::RichText::new(&incident.message).size(12.0));
                    if ui.button("Explain it").clicked() {
                        scene.act(Action::Show(Dialog::Explanation(incident.range.start)));
                    }
                }
            })
        });
        response.inner.widget_info(|| {
            WidgetInfo::selected(Role::Button, true, is_open, format!("Incident: {title}"))
        });
        if response.inner.clicked() {
            scene.act(if is_open {
                ViewChange::Select(Selection::Nothing)
            } else {
                ViewChange::OpenIncident(incident.clone())
            });
        }
    }
}

/// A warning or an incident.
struct WarningRow<'a> {
    title: &'a str,
    /// Follows the title where there is room.
    subject: &'a str,
    side: egui::RichText,
    stripe: egui::Color32,
    is_open: bool,
}

impl WarningRow<'_> {
    fn show(self, ui: &mut Ui, contents: impl FnOnce(&mut Ui)) -> egui::Response {
        let colours = colours(ui);
        let card = ui.scope_builder(egui::UiBuilder::new().sense(Sense::click()), |ui| {
            let edge = match (self.is_open, ui.response().hovered()) {
                (true, _) => colours.accent,
                (_, true) => colours.weak.gamma_multiply(0.5),
                _ => colours.raised,
            };
            let margin = egui::Margin {
                left: 11,
                right: 8,
                top: 2,
                bottom: 3,
            };
            egui::Frame::new()
                .fill(colours.raised)
                .stroke(Stroke::new(1.0, edge))
                .corner_radius(6)
                .inner_margin(margin)
                .show(ui, |ui| {
                    (
                        ui.spacing_mut().item_spacing,
                        ui.spacing_mut().interact_size.y,
                    ) = (vec2(5.0, 2.0), 18.0);
                    let title = |ui: &mut Ui| {
                        let size = if self.subject.is_empty() { 13.0 } else { 12.0 };
                        ui.label(egui::RichText::new(self.title).font(theme::bold(size)));
                        if ui.available_width() > 24.0 && !self.subject.is_empty() {
                            ui.label(theme::remark(self.subject));
                        }
                    };
                    egui::Sides::new()
                        .height(18.0)
                        .shrink_left()
                        .truncate()
                        .show(ui, title, |ui| ui.label(self.side));
                    contents(ui);
                });
        });
        let response = card.response;
        let size = vec2(3.0, response.rect.height() - 10.0);
        let stripe = Rect::from_min_size(response.rect.min + vec2(1.0, 5.0), size);
        ui.painter().rect_filled(stripe, 2, self.stripe);
        // Scrolls once, when it opens, so that its buttons are in sight.
        let was_open = ui.data_mut(|data| {
            std::mem::replace(
                data.get_temp_mut_or_default::<bool>(response.id),
                self.is_open,
            )
        });
        if self.is_open && !was_open {
            response.scroll_to_me(None);
        }
        response
    }
}

/// `opened` is the group and the finding that are selected, if the entry is open.
fn card(
    ui: &mut Ui,
    entry: usize,
    opened: Option<(&FindingGroup, usize)>,
    is_brief: bool,
    scene: &Scene,
) {
    let (analysis, colours) = (scene.judged, colours(ui));
    let (group, open) = (&analysis.judgement.groups[entry], opened.map(|it| it.1));
    let is_brief = is_brief && open.is_none();
    let side = match report::page::warnings::saving(group.saving_kbit_s) {
        Some(saving) if is_brief => {
            theme::remark(saving.replace("saves ", "-")).color(colours.good)
        }
        Some(saving) => theme::remark(saving).color(colours.good),
        None => theme::remark(group.severity.name()).color(colours.severity(group.severity)),
    };
    let subject = if is_brief { &group.subject[..] } else { "" };
    let look = WarningRow {
        title: group.rule.title,
        subject,
        side,
        stripe: colours.severity(group.severity),
        is_open: open.is_some(),
    };
    let response = look.show(ui, |ui| {
        let message = match open.filter(|&at| at != group.members[0]) {
            Some(at) => analysis.judgement.findings[at].message(analysis.game()),
            None => group.message.clone(),
        };
        if !is_brief {
            ui.label(egui::RichText::new(unmarked(&message)).size(12.0).weak());
        }
        let others = analysis.judgement.shown_with(entry);
        let others: std::collections::BTreeSet<String> = others
            .filter(|it| it.rule.id != group.rule.id)
            .map(|it| it.rule.title.to_lowercase())
            .collect();
        if !is_brief && !others.is_empty() {
            ui.label(theme::remark(format!(
                "The same cause gives {}.",
                show::listed(&Vec::from_iter(others))
            )));
        }
        open.inspect(|&at| details(ui, entry, at, scene));
    });
    let response = if is_brief {
        response.on_hover_text(unmarked(&group.message))
    } else {
        response
    };
    let name = || format!("{}: {}", group.rule.title, group.subject);
    response.widget_info(|| WidgetInfo::selected(Role::Button, true, open.is_some(), name()));
    if response.clicked() {
        scene.act(if open.is_some() {
            ViewChange::Select(Selection::Nothing)
        } else {
            ViewChange::OpenWarning(group.members[0])
        });
    }
    response.context_menu(|ui| {
        copy_item(ui, "Copy", || {
            format!(
                "{} [{}]: {} {}",
                group.rule.title, group.rule.id, group.message, group.advice
            )
        });
        let filter = format!("rule == {}", group.rule.id);
        widgets::filter_items(ui, scene, "its packets", &filter);
        let hosts = analysis.judgement.findings[open.unwrap_or(group.members[0])]
            .subject
            .hosts(analysis.game());
        for host in hosts.into_iter().flatten() {
            let button = ui.button(format!("Ignore for {}…", analysis.game().name(host)));
            scene.on_click(button, Prompt::WhyIgnore(group.rule.id, host));
        }
    });
}

fn details(ui: &mut Ui, entry: usize, open: usize, scene: &Scene) {
    const MAX_LISTED: usize = 64;
    let analysis = scene.judged;
    let group = &analysis.judgement.groups[entry];
    ui.add_space(4.0);
    ui.label(egui::RichText::new(unmarked(group.advice)).size(12.0))
        .on_hover_text(format!(
            "{}: {}",
            group.rule.id,
            unmarked(group.rule.summary)
        ));
    ui.add_space(4.0);
    ui.spacing_mut().item_spacing = vec2(5.0, 4.0);
    ui.style_mut().override_font_id = Some(egui::FontId::proportional(12.0));
    ui.horizontal_wrapped(|ui| {
        scene.on_click(ui.button("Show packets"), ViewChange::ListBlamed);
        if analysis.judgement.findings[group.members[0]]
            .fault
            .can_be_tried()
            && ui
                .button("Try the fix")
                .on_hover_text("Adds it to the plan")
                .clicked()
        {
            scene.act(ViewChange::AddSteps(PlanStep::fixing(analysis, group)));
        }
    });
    let name = |&at: &usize| {
        let finding = &analysis.judgement.findings[at];
        let subject = finding.subject.name(analysis.game());
        (
            at,
            if finding.rule.id == group.rule.id {
                subject
            } else {
                format!("{subject}: {}", finding.rule.title.to_lowercase())
            },
        )
    };
    let groups = [group]
        .into_iter()
        .chain(analysis.judgement.shown_with(entry));
    let members: Vec<_> = groups
        .flat_map(|it| it.members.iter().take(MAX_LISTED))
        .map(name)
        .collect();
    if members.len() > 1 {
        let mut chosen = open;
        if widgets::drop_down(ui, "Affected", &mut chosen, &members) {
            scene.act(ViewChange::OpenWarning(chosen));
        }
    }
}
