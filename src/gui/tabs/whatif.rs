//! The plan, and the levers that the user adds to it.

use clap::ValueEnum;
use egui::Ui;

use crate::analysis::Analysis;
use crate::base::show;
use crate::fields::{FieldFix, FieldLever, OwnEntity};
use crate::fixes::Fix;
use crate::fixes::messages::MessageLever;
use crate::fixes::queue::Bottleneck;
use crate::game::HostId;
use crate::gui::export;
use crate::gui::jobs::{ByAddress, Latest};
use crate::gui::scene::Scene;
use crate::gui::state::ViewChange;
use crate::gui::widgets::page::show_latest;
use crate::gui::widgets::{drop_down, labelled, number, optional};
use crate::payloads::method::Method;
use crate::planning::whatif::{self, WhatIf};
use crate::planning::{self, FixKind, PlanConstraints, PlanStep};
use crate::render::Page;
use crate::rules::Severity;
use crate::tools::whatif::page;

/// The state of the what-if tab.
pub(crate) struct WhatIfTab {
    max_delay_ms: f64,
    without: Vec<FixKind>,
    shows_levers: bool,
    /// The lever on one type that is being put together.
    message: usize,
    lever: MessageLever,
    plan: Latest<(ByAddress<Analysis>, PlanConstraints), WhatIf>,
    /// What the plan that is under way is for. A live capture moves on faster than a plan is made.
    planned: Option<ByAddress<Analysis>>,
    pub page: Latest<(ByAddress<Analysis>, WhatIf, Option<HostId>), Page>,
}

impl Default for WhatIfTab {
    fn default() -> Self {
        Self {
            max_delay_ms: planning::USUAL_MAX_DELAY_MS,
            without: Vec::new(),
            shows_levers: false,
            message: 0,
            lever: MessageLever::OnChange,
            plan: Latest::default(),
            planned: None,
            page: Latest::default(),
        }
    }
}

impl WhatIfTab {
    fn show_plan_controls(&mut self, ui: &mut Ui, question: &mut WhatIf, scene: &Scene) {
        let before = (self.max_delay_ms, self.without.clone());
        let is_clicked = ui
            .button("Make a plan")
            .on_hover_text("Chooses the fixes that get within budget with the least loss and delay")
            .clicked();
        labelled(
            ui,
            "Delay at most",
            &mut self.max_delay_ms,
            0.0..=10_000.0,
            "ms",
        );
        ui.menu_button("Rule out fixes", |ui| {
            for &kind in FixKind::value_variants() {
                let mut is_out = self.without.contains(&kind);
                if ui.checkbox(&mut is_out, kind.words()).changed() {
                    self.without.retain(|&it| it != kind);
                    self.without.extend(is_out.then_some(kind));
                }
            }
        });
        if is_clicked || (self.max_delay_ms, &self.without) != (before.0, &before.1) {
            scene.act(ViewChange::MakePlan);
        }
        ui.toggle_value(&mut self.shows_levers, "Try levers");
        ui.add_enabled_ui(*question != WhatIf::default(), |ui| {
            ui.menu_button("Remove a step", |ui| {
                question
                    .steps
                    .retain(|step| !ui.button(step.words(scene.judged)).clicked());
                if ui.button("Every step and lever").clicked() {
                    *question = WhatIf::default();
                }
            })
        });
        export::page_button(ui, "Plan", &self.page, scene.actions);
    }

    fn show_message_lever(&mut self, ui: &mut Ui, question: &mut WhatIf, scene: &Scene) {
        let names = scene.judged.capture().type_names();
        let Some(name) = names.get(self.message).or(names.first()) else {
            return;
        };
        ui.weak("Send");
        let shown: Vec<_> = names.iter().map(|it| show::inert(it)).enumerate().collect();
        drop_down(ui, "Message", &mut self.message, &shown);
        let at_most = match self.lever {
            MessageLever::AtMost(_) => self.lever,
            _ => MessageLever::AtMost(10.0),
        };
        let levers = [
            (MessageLever::OnChange, "only when it changes"),
            (at_most, "at most"),
            (MessageLever::Never, "not at all"),
        ];
        drop_down(ui, "How often", &mut self.lever, &levers);
        if let MessageLever::AtMost(hz) = &mut self.lever {
            number(ui, "The message's rate", hz, 0.01..=1000.0, "Hz");
        }
        if ui.button("Add to the plan").clicked() {
            let fix = Fix::on_message(name, self.lever);
            question.steps.push(PlanStep::everywhere(fix));
        }
    }

    pub(crate) fn show(&mut self, ui: &mut Ui, scene: &Scene) {
        let mut question = scene.state.question.clone();
        super::controls(ui, |ui| self.show_plan_controls(ui, &mut question, scene));
        if self.shows_levers {
            egui::Grid::new("levers")
                .spacing([8.0, 4.0])
                .show(ui, |ui| levers(ui, &mut question));
            ui.horizontal_wrapped(|ui| {
                compression(ui, &mut question.levers.compression);
                ui.checkbox(&mut question.levers.drop_repeats, "Drop repeats");
            });
            ui.horizontal_wrapped(|ui| field_levers(ui, &mut question.levers.fields));
            super::controls(ui, |ui| self.show_message_lever(ui, &mut question, scene));
        }
        if scene.state.wants_plan && question == scene.state.question {
            let wanted = PlanConstraints {
                max_delay_ms: self.max_delay_ms,
                fail_on: Severity::Error,
                without: self.without.clone(),
            };
            let planned = self
                .planned
                .take()
                .filter(|_| scene.jobs.is_following)
                .unwrap_or(scene.judged.clone());
            self.plan.want(
                scene.jobs,
                "Planning",
                (planned.clone(), wanted),
                |(analysis, wanted), progress| planning::plan(analysis, wanted.clone(), progress),
            );
            match self.plan.fresh() {
                Some(Ok(plan)) => scene.act(ViewChange::Ask(WhatIf {
                    steps: plan.steps.clone(),
                    ..question
                })),
                Some(Err(error)) => {
                    scene.act(crate::gui::action::Action::Tell(error.clone()));
                    scene.act(ViewChange::Ask(question));
                    self.plan.forget();
                }
                None => {
                    self.planned = Some(planned);
                    ui.weak("Working out a plan…");
                }
            }
            return;
        }
        let focus = scene.state.selection.host(scene.judged);
        self.page.want(
            scene.jobs,
            "Replaying",
            (scene.judged.clone(), question.clone(), focus),
            |(analysis, question, focus), progress| {
                let answer = whatif::ask(analysis, question, progress)?;
                Ok(page(analysis, &answer, Severity::Error, *focus))
            },
        );
        if question != scene.state.question {
            scene.act(ViewChange::Ask(question));
        }
        show_latest(ui, &mut self.page, scene);
    }
}

fn levers(ui: &mut Ui, question: &mut WhatIf) {
    let levers = &mut question.levers;
    let links = [&mut question.player_link, &mut question.server_link];
    let mut rates = [0, 1].map(|at| links[at].map(|link| link.kbit_s));
    let mut buffer = links.iter().find_map(|link| link.as_ref()?.buffer_bytes);

    optional(
        ui,
        "Aggregate for",
        &mut levers.coalesce_ms,
        10.0,
        0.1..=10_000.0,
        "ms",
    );
    optional(
        ui,
        "Send at most",
        &mut levers.send_hz,
        20.0,
        0.1..=1000.0,
        "Hz",
    );
    ui.end_row();
    optional(
        ui,
        "Aggregate up to",
        &mut levers.quorum,
        3,
        2..=1000,
        "messages",
    );
    ui.add_enabled(
        levers.send_hz.is_some(),
        egui::Checkbox::new(&mut levers.keep_newest, "Only the newest"),
    )
    .on_hover_text("A payload replaces the ones before it");
    ui.end_row();
    ui.weak("Largest payload");
    number(
        ui,
        "Largest payload",
        &mut levers.max_payload,
        64..=65_507,
        "bytes",
    );
    optional(
        ui,
        "Players' link",
        &mut rates[0],
        256.0,
        1.0..=1e8,
        "kbit/s",
    );
    ui.end_row();
    optional(
        ui,
        "Server's link",
        &mut rates[1],
        1000.0,
        1.0..=1e8,
        "kbit/s",
    );
    // A buffer is that of a slow link, so asking for one brings the other.
    let had_buffer = buffer.is_some();
    optional(
        ui,
        "Link buffer",
        &mut buffer,
        16_000,
        64..=1 << 32,
        "bytes",
    );
    if buffer.is_some() && !had_buffer && rates == [None; 2] {
        rates[0] = Some(256.0);
    }
    ui.end_row();
    for (link, rate) in links.into_iter().zip(rates) {
        *link = rate.map(|kbit_s| Bottleneck {
            kbit_s,
            buffer_bytes: buffer,
        });
    }
}

fn field_levers(ui: &mut Ui, fixes: &mut Vec<FieldFix>) {
    let flags = [
        (FieldLever::ConstantsOnce, "Constants once"),
        (FieldLever::ChangedOnly, "Changed fields"),
        (FieldLever::TextAsNumbers, "Strings as numbers"),
        (FieldLever::ShortKeys, "Short keys"),
    ];
    let mut figures = [None; 3];
    for fix in &*fixes {
        match fix.lever {
            FieldLever::Quantise(_, step) => figures[0] = Some(step),
            FieldLever::DeadReckon { distance, .. } => figures[1] = Some(distance),
            FieldLever::Interest(radius, _) => figures[2] = Some(radius),
            _ => {}
        }
    }
    let is_on = |(lever, name): &(FieldLever, &str)| {
        let mut is_on = fixes.iter().any(|it| it.lever == *lever);
        ui.checkbox(&mut is_on, *name);
        is_on
    };
    let chosen: Vec<FieldLever> = flags.into_iter().filter(is_on).map(|it| it.0).collect();
    ui.end_row();
    for (figure, (name, usual)) in figures.iter_mut().zip([
        ("Round positions to", 0.1),
        ("Dead reckoning within", 1.0),
        ("Interest radius", 100.0),
    ]) {
        optional(ui, name, figure, usual, 0.001..=1e6, "units");
    }
    let [step, distance, radius] = figures;
    *fixes = (chosen.into_iter())
        .chain(step.map(|step| FieldLever::Quantise("position".to_owned(), step)))
        .chain(distance.map(|distance| FieldLever::DeadReckon {
            distance,
            refresh_seconds: 1.0,
        }))
        .chain(radius.map(|radius| FieldLever::Interest(radius, OwnEntity::MostCrowded)))
        .map(FieldFix::from)
        .collect();
}

fn compression(ui: &mut Ui, method: &mut Option<Method>) {
    let every = if let Some(Method::Snapshot(every)) = *method {
        every
    } else {
        10
    };
    let methods = [
        (None, "No compression"),
        (Some(Method::Best), "Best quick compression"),
        (Some(Method::Lz4), "LZ4, each packet alone"),
        (Some(Method::Deflate), "Deflate, each packet alone"),
        (Some(Method::Stream), "Deflate across messages"),
        (Some(Method::Dictionary), "LZ4 with a trained dictionary"),
        (Some(Method::CodeTable), "Trained code table"),
        (Some(Method::Delta), "Delta against the previous"),
        (Some(Method::Snapshot(every)), "Delta against a snapshot"),
    ];
    drop_down(ui, "Compression", method, &methods);
    if let Some(Method::Snapshot(every)) = method {
        labelled(ui, "every", every, 2..=1000, "packets");
    }
}
