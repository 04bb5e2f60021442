//! The first line that the eye meets: the verdict, why, and what to do.

use crate::gui::state::FieldsFocus;
use egui::{Align, Color32, Layout, Rect, RichText, Ui, UiBuilder, vec2};

use crate::analysis::{Analysis, Verdict};
use crate::base::show;
use crate::base::units::seconds;
use crate::gui::action::{Action, Dialog};
use crate::gui::corrections::Correction;
use crate::gui::jobs::{ByAddress, Latest, unmarked};
use crate::gui::layout::Pane;
use crate::gui::scene::Scene;
use crate::gui::state::{List, Selection, ViewChange};
use crate::gui::theme::{self, colours};
use crate::gui::widgets::icons::Icon;
use crate::gui::widgets::shortened;
use crate::metrics::messages;
use crate::planning;
use crate::report;
use crate::rules::{Finding, Severity, Subject};

/// Enough for the caption, an IPv4 address and its port.
const GUESS_WIDTH: f32 = 330.0;

/// The line with the verdict, its cause and the plan.
#[derive(Default)]
pub(crate) struct Summary {
    advice: Latest<ByAddress<Analysis>, Advice>,
}

/// What takes too long to work out in a frame.
struct Advice {
    /// The type that makes up most of the worst budget's traffic, in words.
    costliest: Option<String>,
    plan: Option<String>,
}

fn worst(analysis: &Analysis) -> Option<usize> {
    Some(analysis.judgement.groups.first()?.members[0])
}

fn costliest(analysis: &Analysis, finding: &Finding) -> Option<String> {
    let Subject::Host(host, Some(direction)) = finding.subject else {
        return None;
    };
    let (game, range) = (analysis.game(), finding.fault.range);
    let links = direction.judged_links_of(game, host);
    let (name, bits) = *messages::costliest(analysis.scope(), &links, |link| {
        analysis.game().budgeted(link, range).collect()
    })
    .first()?;
    Some(format!(
        "{} takes {} kbit/s",
        show::inert(name),
        show::brief(bits as f64 / 1000.0 / seconds(range.len().max(1)))
    ))
}

fn advise(analysis: &Analysis) -> anyhow::Result<Advice> {
    let plan = planning::outline(analysis, Severity::Error, crate::fields::Depth::Pricing)?.map(
        |outline| {
            let saving: f64 = outline.steps.iter().map(|step| step.saving_kbit_s).sum();
            let fixes = if outline.steps.len() == 1 {
                "1 fix saves".to_owned()
            } else {
                format!("{} fixes save", outline.steps.len())
            };
            let Some(verdict) = outline.verdict else {
                let share = show::percent(saving / outline.before_kbit_s);
                return format!("{fixes} {share} on a sample");
            };
            let outcome = match (analysis.judgement.worst(), verdict) {
                (Some(Severity::Error), Verdict::Pass) => ", and it passes",
                (Some(Severity::Error), _) => ", which is not enough",
                _ => "",
            };
            format!("{fixes} {} kbit/s{outcome}", show::brief(saving))
        },
    );
    Ok(Advice {
        costliest: worst(analysis)
            .and_then(|at| costliest(analysis, &analysis.judgement.findings[at])),
        plan,
    })
}

/// The verdict to show, and its words.
fn headline(scene: &Scene) -> (Verdict, String) {
    let (analysis, verdict) = (scene.judged, scene.verdict());
    let earlier = scene
        .standing()
        .and_then(|it| it.earlier.first())
        .filter(|it| it.severity == Severity::Error && verdict != Verdict::Fail);
    if analysis.capture().is_partial() {
        let read = show::clock(analysis.capture().duration, 0);
        let words = format!("Only the first {read} is read");
        return (Verdict::Inconclusive, words);
    }
    if let Some(earlier) = earlier {
        let title = earlier.title.to_lowercase();
        let time = scene.clock.time(earlier.range.start, 0);
        return (Verdict::Fail, format!("FAIL · {title} at {time}"));
    }
    let reason = match worst(analysis).map(|at| &analysis.judgement.findings[at]) {
        Some(Finding {
            subject: Subject::Host(host, Some(direction)),
            severity: Severity::Error,
            fault,
            ..
        }) if verdict == Verdict::Fail => {
            let name = shortened(&analysis.game().name(*host), 20);
            format!(
                "{name} {} {} of {} kbit/s",
                direction.noun(),
                show::brief(fault.measured),
                show::brief(fault.limit)
            )
        }
        _ => report::cause(analysis, verdict, &scene.digest.doubts),
    };
    let part = match (&analysis.shown, scene.state.range, scene.live) {
        (Some(_), ..) => " filtered",
        (_, Some(_), _) => " in range",
        (.., Some(_)) => " so far",
        _ => "",
    };
    let name = verdict.name().to_uppercase();
    (verdict, format!("{name}{part} · {reason}"))
}

/// A caption and a sentence that can be clicked, in at most `width`.
fn part(ui: &mut Ui, caption: &str, text: &str, colour: Color32, width: f32) -> bool {
    let (_, rect) = ui.allocate_space(vec2(10.0, 20.0));
    let right = rect.left() + width;
    Icon::Unfold.paint(
        ui.painter(),
        rect.center(),
        colours(ui).weak.gamma_multiply(0.6),
    );
    ui.weak(caption);
    let button = egui::Button::new(RichText::new(text).color(colour))
        .frame_when_inactive(false)
        .truncate();
    ui.scope(|ui| {
        ui.set_max_width(
            (right - ui.cursor().left())
                .min(ui.available_width())
                .max(0.0),
        );
        ui.add(button)
            .accessible_name(format!("{caption}: {text}"))
            .clicked()
    })
    .inner
}

impl Summary {
    pub(crate) fn show(&mut self, ui: &mut Ui, rect: Rect, scene: &Scene) {
        if !scene.jobs.is_following && !scene.capture().is_partial() {
            self.advice.want(
                scene.jobs,
                "Planning",
                scene.judged.clone(),
                |analysis, _| advise(analysis),
            );
        }
        let advice = self
            .advice
            .fresh()
            .and_then(|advice| advice.as_ref().ok())
            .filter(|_| !scene.jobs.is_following);
        let row = |layout: Layout| UiBuilder::new().max_rect(rect.shrink(4.0)).layout(layout);
        let mut right = ui.new_child(row(Layout::right_to_left(Align::Center)));
        corrections(&mut right, scene);
        offer_a_profile(&mut right, scene);
        let ui = &mut ui.new_child(
            row(Layout::left_to_right(Align::Center)).max_rect(right.available_rect_before_wrap()),
        );
        ui.spacing_mut().item_spacing.x = 4.0;
        let verdict = badge(ui, scene);
        if scene.capture().is_partial() {
            return;
        }
        if let Some(judged) = &scene.digest.weak_guess
            && part(
                ui,
                "Judged, as a guess",
                judged,
                colours(ui).warning,
                GUESS_WIDTH,
            )
        {
            scene.act(ViewChange::ShowList(List::Links));
        }
        let plan = advice.and_then(|advice| advice.plan.as_deref());
        // The plan's words hold a figure, so they are never the ones to be cut.
        let needed = |plan: &str| crate::gui::widgets::text_width(ui, plan, theme::BODY) + 90.0;
        let width = ui.available_width() - plan.map_or(0.0, needed);
        let costliest = advice.and_then(|advice| advice.costliest.as_deref());
        why(ui, verdict, costliest, width.max(120.0), scene);
        if plan.is_some_and(|plan| part(ui, "To do", plan, colours(ui).accent, f32::INFINITY)) {
            scene.act(ViewChange::MakePlan);
        }
    }
}

fn badge(ui: &mut Ui, scene: &Scene) -> Verdict {
    let (verdict, text) = headline(scene);
    let colour = colours(ui).verdict(verdict);
    let button = egui::Button::new(theme::title(text).color(colour))
        .fill(colour.gamma_multiply(0.16))
        .min_size(vec2(0.0, 28.0));
    let response = ui.scope(|ui| {
        ui.spacing_mut().button_padding.x = 26.0;
        ui.add(button)
    });
    let response = response
        .inner
        .on_hover_text(format!("Any error fails. {}", report::DISCLAIMER));
    Icon::of(verdict).paint(
        ui.painter(),
        response.rect.left_center() + vec2(14.0, 0.0),
        colour,
    );
    if let Some(at) = worst(scene.judged).filter(|_| response.clicked()) {
        scene.act(ViewChange::OpenWarning(at));
    }
    verdict
}

fn why(ui: &mut Ui, verdict: Verdict, costliest: Option<&str>, width: f32, scene: &Scene) {
    let judgement = &scene.judged.judgement;
    let first = judgement
        .groups
        .first()
        .map(|group| (group, group.members[0]));
    let (caption, words, changes) = match (
        verdict,
        scene.digest.doubts.first(),
        first,
        scene.incidents().first(),
    ) {
        (Verdict::Inconclusive, Some(doubt), ..) => (
            "Why",
            doubt.message.clone(),
            vec![ViewChange::Focus(Pane::Warnings)],
        ),
        (Verdict::Fail, _, Some((group, at)), _) => match (costliest, &judgement.findings[at]) {
            (
                Some(costliest),
                Finding {
                    subject: Subject::Host(host, _),
                    fault,
                    ..
                },
            ) => {
                let [from, to] =
                    [fault.range.start, fault.range.end].map(|time| scene.clock.time(time, 0));
                (
                    "Why",
                    format!("{costliest}, from {from} to {to}"),
                    vec![
                        ViewChange::Select(Selection::Host(*host)),
                        ViewChange::ShowFields(FieldsFocus::of_types()),
                    ],
                )
            }
            _ => (
                "Why",
                group.message.clone(),
                vec![ViewChange::OpenWarning(at)],
            ),
        },
        (.., Some(incident)) => (
            "Incident",
            incident.message.clone(),
            vec![ViewChange::OpenIncident(incident.clone())],
        ),
        (_, _, Some((group, at)), _) => (
            group.rule.title,
            group.message.clone(),
            vec![ViewChange::OpenWarning(at)],
        ),
        _ => return,
    };
    if part(ui, caption, &unmarked(&words), colours(ui).text, width) {
        changes.into_iter().for_each(|change| scene.act(change));
    }
}

/// A pass under a built-in profile says little. The run can be the measure of later ones.
fn offer_a_profile(ui: &mut Ui, scene: &Scene) {
    if let Some(last) = scene.passed_over {
        let name = shortened(&last.file_name().unwrap_or_default().to_string_lossy(), 24);
        let button =
            ui.button(RichText::new(format!("Use {name} again")).color(colours(ui).warning));
        let hint = format!(
            "No wiregrove.toml lies beside this capture, so it is judged by a built-in profile. The last one used {}.",
            last.display()
        );
        return scene.on_click(
            button.on_hover_text(hint),
            Action::UseProfile(last.to_owned()),
        );
    }
    let is_whole =
        scene.live.is_none() && scene.state.range.is_none() && scene.judged.shown.is_none();
    if is_whole
        && scene.verdict() == Verdict::Pass
        && scene.profile().path.is_none()
        && scene.capture().shared.is_none()
    {
        let hint = "Pins its game, its players, and budgets with headroom, to hold later runs to.";
        if ui.button("Make a profile…").on_hover_text(hint).clicked() {
            scene.act(crate::gui::commands::pin_run());
        }
    }
}

/// A verdict that rests on corrections says so, with the way back beside it.
fn corrections(ui: &mut Ui, scene: &Scene) {
    let count = Correction::all(&scene.profile().file)
        .iter()
        .filter(|it| it.can_change_the_verdict())
        .count();
    if count == 0 {
        return;
    }
    if let Some(step) = scene
        .next_undo
        .filter(|step| !["range", "change to the plan"].contains(step))
        && ui
            .button(format!("Undo the {step}"))
            .on_hover_text("Ctrl+Z")
            .clicked()
    {
        scene.act(Action::Undo);
    }
    let amber = colours(ui).warning;
    let chip = egui::Button::new(RichText::new(show::counted(count, "correction")).color(amber))
        .fill(amber.gamma_multiply(0.14));
    let hint = "The verdict rests on these. Click to see them.";
    let chip = ui.add(chip).on_hover_text(hint);
    scene.on_click(chip, Action::Show(Dialog::Corrections));
}
